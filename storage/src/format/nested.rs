//! What the formats share about arrays, maps and rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType as ArrowType;

use crate::spec::{DataType, TypeKind};
use crate::{Error, Result};

/// The types that each item of a collection has: the element, or the key and the value.
pub(crate) fn item_types(kind: &TypeKind) -> Vec<DataType> {
    match kind {
        TypeKind::Array(element) => vec![(**element).clone()],
        TypeKind::Multiset(element) => vec![(**element).clone(), DataType::required(TypeKind::Int)],
        TypeKind::Map(key, value) => vec![(**key).clone(), (**value).clone()],
        _ => Vec::new(),
    }
}

/// Elements, keys and values have no id in a table's schema. In a file they get one from the nearest named `field`,
/// and from how many collections deep they lie in it.
pub(super) fn item_id(field: i32, depth: i32, is_key: bool) -> i32 {
    let distance = field.wrapping_mul(1 << 10).wrapping_add(depth);
    (i32::MAX / 4).wrapping_add(if is_key { distance.wrapping_neg() } else { distance })
}

/// A list or a map, from one array for each of its [`item_types`].
pub(crate) fn collection(
    target: &ArrowType,
    offsets: OffsetBuffer<i32>,
    items: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    match (target, &items[..]) {
        (ArrowType::List(element), [values]) => {
            Ok(Arc::new(ListArray::try_new(element.clone(), offsets, values.clone(), nulls)?))
        }
        (ArrowType::Map(entry, _), [keys, _]) => {
            if keys.null_count() > 0 {
                return Err(Error::unsupported("a map has a NULL key, which Arrow cannot hold"));
            }
            let entries = row(entry.data_type(), keys.len(), items.clone(), None)?;
            Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, nulls, false)?))
        }
        _ => Err(Error::internal(format!("{target} is not a collection"))),
    }
}

pub(crate) fn row(
    target: &ArrowType,
    rows: usize,
    columns: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<StructArray> {
    let ArrowType::Struct(fields) = target else { return Err(Error::internal(format!("{target} is not a row"))) };
    Ok(StructArray::try_new_with_length(fields.clone(), columns, nulls, rows)?)
}
