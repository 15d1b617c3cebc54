//! The ORC types that Java Paimon gives a table's columns.

use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{StringPair, Type};

use crate::format::nested::{item_id, item_types};
use crate::spec::{DataField, TypeKind};

/// The types of all columns, each before its children. A column's position here is its id in the file.
pub(super) fn flatten(fields: &[DataField]) -> Vec<Type> {
    let mut types = Vec::new();
    add(&TypeKind::Row(fields.to_vec()), None, 0, 0, &mut types);
    types
}

/// `field` is the id of the nearest named field, and `depth` counts the collections between it and this type.
fn add(kind: &TypeKind, id: Option<i32>, field: i32, depth: i32, types: &mut Vec<Type>) -> u32 {
    let attribute = |id: i32| StringPair { key: Some("paimon.id".into()), value: Some(id.to_string()) };
    let mut column = Type { attributes: id.map(attribute).into_iter().collect(), ..Type::default() };
    column.set_kind(orc_kind(kind));
    let position = types.len();
    types.push(Type::default());
    match kind {
        TypeKind::Char(length) | TypeKind::VarChar(length) if column.kind() != Kind::String => {
            column.maximum_length = Some(*length);
        }
        &TypeKind::Decimal { precision, scale } => {
            (column.precision, column.scale) = (Some(precision.into()), Some(scale.into()));
        }
        TypeKind::Row(fields) => {
            for field in fields {
                column.field_names.push(field.name.clone());
                column.subtypes.push(add(&field.data_type.kind, Some(field.id), field.id, 0, types));
            }
        }
        _ => {
            for (index, item) in item_types(kind).iter().enumerate() {
                let id = item_id(field, depth + 1, column.kind() == Kind::Map && index == 0);
                column.subtypes.push(add(&item.kind, Some(id), field, depth + 1, types));
            }
        }
    }
    types[position] = column;
    position as u32
}

fn orc_kind(kind: &TypeKind) -> Kind {
    match kind {
        TypeKind::Boolean => Kind::Boolean,
        TypeKind::TinyInt => Kind::Byte,
        TypeKind::SmallInt => Kind::Short,
        TypeKind::Int | TypeKind::Time(_) => Kind::Int,
        TypeKind::BigInt => Kind::Long,
        TypeKind::Float => Kind::Float,
        TypeKind::Double => Kind::Double,
        TypeKind::Decimal { .. } => Kind::Decimal,
        TypeKind::Char(_) => Kind::Char,
        TypeKind::VarChar(TypeKind::MAX_LENGTH) => Kind::String,
        TypeKind::VarChar(_) => Kind::Varchar,
        TypeKind::Binary(_) | TypeKind::VarBinary(_) => Kind::Binary,
        TypeKind::Date => Kind::Date,
        TypeKind::Timestamp(_) => Kind::Timestamp,
        TypeKind::TimestampLtz(_) => Kind::TimestampInstant,
        TypeKind::Array(_) => Kind::List,
        TypeKind::Multiset(_) | TypeKind::Map(..) => Kind::Map,
        TypeKind::Row(_) => Kind::Struct,
    }
}
