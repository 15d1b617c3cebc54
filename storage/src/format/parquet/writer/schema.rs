//! Java's Parquet schema for Paimon's types, and arrays reshaped to match it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, ListArray, MapArray, StructArray, make_array};
use arrow::datatypes::{Field, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type, TypePtr};

use crate::Result;
use crate::format::nested::item_id;
use crate::spec::{DataField, DataType, TypeKind};

const INT96_BYTES: i32 = 12;
const NANOS_PER_DAY: i64 = 86_400_000_000_000;
const JULIAN_DAY_OF_1970: i64 = 2_440_588;

/// How to declare timestamps of more than six digits.
#[derive(Clone, Copy)]
pub enum FineTimestamps {
    Int96,
    Bytes,
}

pub fn message_type(fields: &[DataField], fine: FineTimestamps) -> Result<TypePtr> {
    Ok(Arc::new(Type::group_type_builder("paimon_schema").with_fields(field_types(fields, fine)?).build()?))
}

fn field_types(fields: &[DataField], fine: FineTimestamps) -> Result<Vec<TypePtr>> {
    let node = |field: &DataField| {
        Node { name: &field.name, id: field.id, owner: field.id, depth: 0, fine }.of(&field.data_type)
    };
    fields.iter().map(node).collect()
}

/// A place in the schema, `depth` collections below the field with id `owner`.
#[derive(Clone, Copy)]
struct Node<'a> {
    name: &'a str,
    id: i32,
    owner: i32,
    depth: i32,
    fine: FineTimestamps,
}

impl Node<'_> {
    fn of(self, data_type: &DataType) -> Result<TypePtr> {
        let repetition = if data_type.nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let plain = |physical| {
            Type::primitive_type_builder(self.name, physical).with_repetition(repetition).with_id(Some(self.id))
        };
        let logical = |physical, logical| plain(physical).with_logical_type(Some(logical));
        let group = Type::group_type_builder(self.name).with_repetition(repetition).with_id(Some(self.id));
        let repeated = |name, fields| {
            let inner = Type::group_type_builder(name).with_repetition(Repetition::REPEATED).with_fields(fields);
            inner.build().map(|inner| vec![Arc::new(inner)])
        };
        let zoned = matches!(data_type.kind, TypeKind::TimestampLtz(_));
        let built = match &data_type.kind {
            TypeKind::Boolean => plain(Physical::BOOLEAN).build(),
            TypeKind::TinyInt => logical(Physical::INT32, LogicalType::integer(8, true)).build(),
            TypeKind::SmallInt => logical(Physical::INT32, LogicalType::integer(16, true)).build(),
            TypeKind::Int => plain(Physical::INT32).build(),
            TypeKind::BigInt => plain(Physical::INT64).build(),
            TypeKind::Float => plain(Physical::FLOAT).build(),
            TypeKind::Double => plain(Physical::DOUBLE).build(),
            &TypeKind::Decimal { precision, scale } => {
                let builder = match precision {
                    ..=9 => plain(Physical::INT32),
                    10..=18 => plain(Physical::INT64),
                    _ => plain(Physical::FIXED_LEN_BYTE_ARRAY).with_length(decimal_bytes(precision)),
                };
                let (precision, scale) = (precision.into(), scale.into());
                let builder = builder.with_logical_type(Some(LogicalType::decimal(scale, precision)));
                builder.with_precision(precision).with_scale(scale).build()
            }
            TypeKind::Char(_) | TypeKind::VarChar(_) => logical(Physical::BYTE_ARRAY, LogicalType::String).build(),
            TypeKind::Binary(_) | TypeKind::VarBinary(_) => plain(Physical::BYTE_ARRAY).build(),
            TypeKind::Date => logical(Physical::INT32, LogicalType::Date).build(),
            TypeKind::Time(_) => logical(Physical::INT32, LogicalType::time(true, TimeUnit::MILLIS)).build(),
            TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision) => match (precision, self.fine) {
                (..=3, _) => logical(Physical::INT64, LogicalType::timestamp(zoned, TimeUnit::MILLIS)).build(),
                (4..=6, _) => logical(Physical::INT64, LogicalType::timestamp(zoned, TimeUnit::MICROS)).build(),
                (_, FineTimestamps::Int96) => plain(Physical::INT96).build(),
                (_, FineTimestamps::Bytes) => plain(Physical::FIXED_LEN_BYTE_ARRAY).with_length(INT96_BYTES).build(),
            },
            TypeKind::Array(element) => {
                let list = repeated("list", vec![self.child("element").of(element)?])?;
                group.with_logical_type(Some(LogicalType::List)).with_fields(list).build()
            }
            TypeKind::Map(key, _) | TypeKind::Multiset(key) => {
                let (key, value) = entry_types(key, &data_type.kind);
                let entry = vec![self.child("key").of(&key)?, self.child("value").of(&value)?];
                group.with_logical_type(Some(LogicalType::Map)).with_fields(repeated("key_value", entry)?).build()
            }
            TypeKind::Row(fields) => group.with_fields(field_types(fields, self.fine)?).build(),
        };
        Ok(Arc::new(built?))
    }

    fn child(self, name: &'static str) -> Node<'static> {
        let depth = self.depth + 1;
        Node { name, id: item_id(self.owner, depth, name == "key"), owner: self.owner, depth, fine: self.fine }
    }
}

/// A multiset is stored as a map to counts, and Parquet has no NULL keys.
fn entry_types(key: &DataType, collection: &TypeKind) -> (DataType, DataType) {
    let value = match collection {
        TypeKind::Map(_, value) => (**value).clone(),
        _ => DataType::required(TypeKind::Int),
    };
    (DataType::required(key.kind.clone()), value)
}

/// The fewest bytes that hold this many digits and a sign.
fn decimal_bytes(precision: u8) -> i32 {
    let bits = u128::BITS - 10u128.saturating_pow(precision.into()).leading_zeros() + 1;
    bits.div_ceil(8) as i32
}

/// Gives timestamps their stored form, and nested fields their declared nullability, from which levels follow.
pub fn stored_array(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    // The NULLs of a required field lie under a NULL parent, where nothing reads them.
    let array = match array.nulls() {
        Some(_) if !data_type.nullable => make_array(array.to_data().into_builder().nulls(None).build()?),
        _ => array.clone(),
    };
    let child = |name: &str, array: &ArrayRef, data_type: &DataType| -> Result<(Arc<Field>, ArrayRef)> {
        let stored = stored_array(array, data_type)?;
        Ok((Arc::new(Field::new(name, stored.data_type().clone(), data_type.nullable)), stored))
    };
    let nulls = array.nulls().cloned();
    Ok(match &data_type.kind {
        TypeKind::Timestamp(..=3) | TypeKind::TimestampLtz(..=3) => {
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            Arc::new(micros.unary::<_, TimestampMillisecondType>(|micros| micros.div_euclid(1000)))
        }
        TypeKind::Timestamp(7..) | TypeKind::TimestampLtz(7..) => {
            let mut bytes = Vec::with_capacity(array.len() * INT96_BYTES as usize);
            for nanos in array.as_primitive::<TimestampNanosecondType>().values() {
                bytes.extend(nanos.rem_euclid(NANOS_PER_DAY).to_le_bytes());
                bytes.extend(((nanos.div_euclid(NANOS_PER_DAY) + JULIAN_DAY_OF_1970) as i32).to_le_bytes());
            }
            Arc::new(FixedSizeBinaryArray::try_new(INT96_BYTES, bytes.into(), nulls)?)
        }
        TypeKind::Array(element) => {
            let list = array.as_list::<i32>();
            let (field, values) = child("element", list.values(), element)?;
            Arc::new(ListArray::try_new(field, list.offsets().clone(), values, nulls)?)
        }
        TypeKind::Map(key, _) | TypeKind::Multiset(key) => {
            let (map, (key, value)) = (array.as_map(), entry_types(key, &data_type.kind));
            let entries =
                StructArray::from(vec![child("key", map.keys(), &key)?, child("value", map.values(), &value)?]);
            let field = Arc::new(Field::new("key_value", entries.data_type().clone(), false));
            Arc::new(MapArray::try_new(field, map.offsets().clone(), entries, nulls, false)?)
        }
        TypeKind::Row(fields) => {
            let children = fields.iter().zip(array.as_struct().columns());
            let children = children.map(|(field, column)| child(&field.name, column, &field.data_type));
            let (fields, columns): (Vec<_>, _) = children.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.into(), columns, nulls, array.len())?)
        }
        _ => array,
    })
}
