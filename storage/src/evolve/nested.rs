//! Rebuilding lists, maps and rows around changed children. `target` is the canonical Arrow type of the result.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray};
use arrow::datatypes::DataType as ArrowType;

use crate::{Error, Result};

pub(super) fn list(
    list: &ListArray,
    target: &ArrowType,
    change: impl FnOnce(ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let ArrowType::List(element) = target else { return Err(mismatch(list, target)) };
    let values = change(list.values().clone())?;
    Ok(Arc::new(ListArray::try_new(element.clone(), list.offsets().clone(), values, list.nulls().cloned())?))
}

/// `array` is a map, or a list of key and value pairs, which is how Avro holds keys that are not strings.
pub(super) fn map(
    array: &dyn Array,
    target: &ArrowType,
    change_keys: impl FnOnce(ArrayRef) -> Result<ArrayRef>,
    change_values: impl FnOnce(ArrayRef) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let parts = match array.as_map_opt() {
        Some(map) => Some((map.offsets(), map.entries())),
        None => array.as_list_opt::<i32>().and_then(|list| Some((list.offsets(), list.values().as_struct_opt()?))),
    };
    let (Some((offsets, entries)), ArrowType::Map(entry, _)) = (parts, target) else {
        return Err(mismatch(array, target));
    };
    let [keys, values] = entries.columns() else { return Err(mismatch(array, target)) };
    let entries = row(entries, entry.data_type(), vec![change_keys(keys.clone())?, change_values(values.clone())?])?;
    let entries = entries.as_struct().clone();
    Ok(Arc::new(MapArray::try_new(entry.clone(), offsets.clone(), entries, array.nulls().cloned(), false)?))
}

pub(super) fn row(row: &StructArray, target: &ArrowType, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
    let ArrowType::Struct(fields) = target else { return Err(mismatch(row, target)) };
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), columns, row.nulls().cloned(), row.len())?))
}

pub(super) fn mismatch(array: &dyn Array, target: &ArrowType) -> Error {
    Error::corrupt(format!("a column holds {}, but its schema says {target}", array.data_type()))
}
