//! Paimon's types, and the one Arrow type that stands for each.

use std::sync::Arc;

use arrow::datatypes::{DataType as ArrowType, Field, Fields, Schema, SchemaRef, TimeUnit};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct DataType {
    pub kind: TypeKind,
    pub nullable: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum TypeKind {
    Boolean,
    TinyInt,
    SmallInt,
    Int,
    BigInt,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Char(u32),
    VarChar(u32),
    Binary(u32),
    VarBinary(u32),
    Date,
    Time(u8),
    /// A wall-clock time, with its precision.
    Timestamp(u8),
    /// An instant (`TIMESTAMP WITH LOCAL TIME ZONE`), with its precision.
    TimestampLtz(u8),
    Array(Box<DataType>),
    Multiset(Box<DataType>),
    Map(Box<DataType>, Box<DataType>),
    Row(Vec<DataField>),
}

impl TypeKind {
    pub const MAX_LENGTH: u32 = i32::MAX as u32;
    pub const STRING: Self = Self::VarChar(Self::MAX_LENGTH);
    pub const BYTES: Self = Self::VarBinary(Self::MAX_LENGTH);

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Multiset(_) | Self::Map(..) | Self::Row(_))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataField {
    pub id: i32,
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: DataType,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_value: Option<String>,
}

impl DataField {
    pub fn new(id: i32, name: impl Into<String>, data_type: DataType) -> Self {
        Self { id, name: name.into(), data_type, description: None, default_value: None }
    }

    pub fn to_arrow(&self) -> Field {
        Field::new(&self.name, self.data_type.to_arrow(), self.data_type.nullable)
    }
}

pub fn arrow_schema<'a>(fields: impl IntoIterator<Item = &'a DataField>) -> SchemaRef {
    Arc::new(Schema::new(fields.into_iter().map(DataField::to_arrow).collect::<Fields>()))
}

impl DataType {
    pub fn nullable(kind: TypeKind) -> Self {
        Self { kind, nullable: true }
    }

    pub fn required(kind: TypeKind) -> Self {
        Self { kind, nullable: false }
    }

    /// Nested children are always nullable in Arrow, map keys apart: NOT NULL is checked on writing.
    pub fn to_arrow(&self) -> ArrowType {
        let unit = |precision: u8| if precision <= 6 { TimeUnit::Microsecond } else { TimeUnit::Nanosecond };
        match &self.kind {
            TypeKind::Boolean => ArrowType::Boolean,
            TypeKind::TinyInt => ArrowType::Int8,
            TypeKind::SmallInt => ArrowType::Int16,
            TypeKind::Int => ArrowType::Int32,
            TypeKind::BigInt => ArrowType::Int64,
            TypeKind::Float => ArrowType::Float32,
            TypeKind::Double => ArrowType::Float64,
            TypeKind::Decimal { precision, scale } => ArrowType::Decimal128(*precision, *scale as i8),
            TypeKind::Char(_) | TypeKind::VarChar(_) => ArrowType::Utf8,
            TypeKind::Binary(_) | TypeKind::VarBinary(_) => ArrowType::Binary,
            TypeKind::Date => ArrowType::Date32,
            TypeKind::Time(_) => ArrowType::Time32(TimeUnit::Millisecond),
            TypeKind::Timestamp(precision) => ArrowType::Timestamp(unit(*precision), None),
            TypeKind::TimestampLtz(precision) => ArrowType::Timestamp(unit(*precision), Some("UTC".into())),
            TypeKind::Array(element) => ArrowType::new_list(element.to_arrow(), true),
            TypeKind::Multiset(element) => arrow_map(element.to_arrow(), ArrowType::Int32),
            TypeKind::Map(key, value) => arrow_map(key.to_arrow(), value.to_arrow()),
            TypeKind::Row(fields) => {
                ArrowType::Struct(fields.iter().map(|field| field.to_arrow().with_nullable(true)).collect())
            }
        }
    }
}

fn arrow_map(key: ArrowType, value: ArrowType) -> ArrowType {
    let entry = Fields::from(vec![Field::new("key", key, false), Field::new("value", value, true)]);
    ArrowType::Map(Arc::new(Field::new("entries", ArrowType::Struct(entry), false)), false)
}
