//! How schema files spell types: simple ones as SQL text, nested ones as objects.

use std::fmt::{self, Display};

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{DataField, DataType, TypeKind};
use crate::{Error, Result};

const NOT_NULL: &str = " NOT NULL";

/// Java's `asSQLString`.
impl Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.kind, if self.nullable { "" } else { NOT_NULL })
    }
}

impl Display for TypeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => f.write_str("BOOLEAN"),
            Self::TinyInt => f.write_str("TINYINT"),
            Self::SmallInt => f.write_str("SMALLINT"),
            Self::Int => f.write_str("INT"),
            Self::BigInt => f.write_str("BIGINT"),
            Self::Float => f.write_str("FLOAT"),
            Self::Double => f.write_str("DOUBLE"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision}, {scale})"),
            Self::Char(length) => write!(f, "CHAR({length})"),
            Self::VarChar(Self::MAX_LENGTH) => f.write_str("STRING"),
            Self::VarChar(length) => write!(f, "VARCHAR({length})"),
            Self::Binary(length) => write!(f, "BINARY({length})"),
            Self::VarBinary(Self::MAX_LENGTH) => f.write_str("BYTES"),
            Self::VarBinary(length) => write!(f, "VARBINARY({length})"),
            Self::Date => f.write_str("DATE"),
            Self::Time(precision) => write!(f, "TIME({precision})"),
            Self::Timestamp(precision) => write!(f, "TIMESTAMP({precision})"),
            Self::TimestampLtz(precision) => write!(f, "TIMESTAMP({precision}) WITH LOCAL TIME ZONE"),
            Self::Array(element) => write!(f, "ARRAY<{element}>"),
            Self::Multiset(element) => write!(f, "MULTISET<{element}>"),
            Self::Map(key, value) => write!(f, "MAP<{key}, {value}>"),
            Self::Row(fields) => {
                let field = |field: &DataField| format!("`{}` {}", field.name.replace('`', "``"), field.data_type);
                write!(f, "ROW<{}>", fields.iter().map(field).join(", "))
            }
        }
    }
}

impl DataType {
    /// Parses a type that is not nested, such as `DECIMAL(10, 2) NOT NULL`.
    pub fn parse_simple(text: &str) -> Result<Self> {
        let unknown = || Error::unsupported(format!("type {text} is not supported"));
        let (spelling, nullable) = split_nullability(text);
        let (name, arguments) = match spelling.split_once('(') {
            Some((before, rest)) => {
                let (inside, after) = rest.split_once(')').ok_or_else(unknown)?;
                let numbers: Vec<u32> = inside.split(',').map(|n| n.trim().parse()).try_collect().or(Err(unknown()))?;
                (format!("{}{after}", before.trim_end()), numbers)
            }
            None => (spelling, Vec::new()),
        };
        let kind = match (name.as_str(), &arguments[..]) {
            ("BOOLEAN", []) => TypeKind::Boolean,
            ("TINYINT", []) => TypeKind::TinyInt,
            ("SMALLINT", []) => TypeKind::SmallInt,
            ("INT" | "INTEGER", []) => TypeKind::Int,
            ("BIGINT", []) => TypeKind::BigInt,
            ("FLOAT", []) => TypeKind::Float,
            ("DOUBLE", []) => TypeKind::Double,
            ("DECIMAL", []) => TypeKind::Decimal { precision: 10, scale: 0 },
            ("DECIMAL", &[p @ 1..=38]) => TypeKind::Decimal { precision: p as u8, scale: 0 },
            ("DECIMAL", &[p @ 1..=38, s]) if s <= p => TypeKind::Decimal { precision: p as u8, scale: s as u8 },
            ("STRING", []) => TypeKind::STRING,
            ("BYTES", []) => TypeKind::BYTES,
            ("DATE", []) => TypeKind::Date,
            ("CHAR" | "VARCHAR" | "BINARY" | "VARBINARY", [] | [1..=TypeKind::MAX_LENGTH]) => {
                let length = arguments.first().copied().unwrap_or(1);
                match name.as_str() {
                    "CHAR" => TypeKind::Char(length),
                    "VARCHAR" => TypeKind::VarChar(length),
                    "BINARY" => TypeKind::Binary(length),
                    _ => TypeKind::VarBinary(length),
                }
            }
            (_, [] | [0..=9]) => {
                let precision = arguments.first().map(|&precision| precision as u8);
                match name.as_str() {
                    "TIME" => TypeKind::Time(precision.unwrap_or(0)),
                    "TIMESTAMP" => TypeKind::Timestamp(precision.unwrap_or(6)),
                    "TIMESTAMP WITH LOCAL TIME ZONE" | "TIMESTAMP_LTZ" => {
                        TypeKind::TimestampLtz(precision.unwrap_or(6))
                    }
                    _ => return Err(unknown()),
                }
            }
            _ => return Err(unknown()),
        };
        Ok(Self { kind, nullable })
    }
}

fn split_nullability(text: &str) -> (String, bool) {
    let upper = text.trim().to_ascii_uppercase();
    match upper.strip_suffix(NOT_NULL) {
        Some(rest) => (rest.to_owned(), false),
        None => (upper, true),
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Nested {
    #[serde(rename = "type")]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    element: Option<Box<DataType>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Box<DataType>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<Box<DataType>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Vec<DataField>>,
}

impl Serialize for DataType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let named = |name: &str| Nested {
            name: format!("{name}{}", if self.nullable { "" } else { NOT_NULL }),
            ..Nested::default()
        };
        match self.kind.clone() {
            TypeKind::Array(element) => Nested { element: Some(element), ..named("ARRAY") },
            TypeKind::Multiset(element) => Nested { element: Some(element), ..named("MULTISET") },
            TypeKind::Map(key, value) => Nested { key: Some(key), value: Some(value), ..named("MAP") },
            TypeKind::Row(fields) => Nested { fields: Some(fields), ..named("ROW") },
            _ => return serializer.collect_str(self),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for DataType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TypeVisitor)
    }
}

struct TypeVisitor;

impl<'de> serde::de::Visitor<'de> for TypeVisitor {
    type Value = DataType;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Paimon type")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<DataType, E> {
        DataType::parse_simple(text).map_err(E::custom)
    }

    fn visit_map<A: serde::de::MapAccess<'de>>(self, map: A) -> Result<DataType, A::Error> {
        let nested = Nested::deserialize(serde::de::value::MapAccessDeserializer::new(map))?;
        let (name, nullable) = split_nullability(&nested.name);
        let kind = match (name.as_str(), nested) {
            ("ARRAY", Nested { element: Some(element), .. }) => TypeKind::Array(element),
            ("MULTISET", Nested { element: Some(element), .. }) => TypeKind::Multiset(element),
            ("MAP", Nested { key: Some(key), value: Some(value), .. }) => TypeKind::Map(key, value),
            ("ROW", Nested { fields: Some(fields), .. }) => TypeKind::Row(fields),
            _ => return Err(serde::de::Error::custom(format!("type {name} is not supported"))),
        };
        Ok(DataType { kind, nullable })
    }
}
