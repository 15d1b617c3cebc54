//! Building arrays, maps and structs, and taking them apart.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, interleave, is_null, nullif, take};
use arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::utils::normalize_float_zero;

use super::items::{encode, gather};
use crate::engine::types;
use crate::{Error, Result};

/// The first row of each column, then the second of each, and so on.
pub(crate) fn row_major<'a>(columns: impl Iterator<Item = &'a ArrayRef>) -> Result<ArrayRef> {
    let columns: Vec<&dyn Array> = columns.map(AsRef::as_ref).collect();
    let (rows, width) = (columns.first().map_or(0, |column| column.len()), columns.len());
    let order: Vec<_> = (0..rows).flat_map(|row| (0..width).map(move |column| (column, row))).collect();
    Ok(interleave(&columns, &order)?)
}

pub(crate) fn lists(offsets: OffsetBuffer<i32>, values: ArrayRef, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let element = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(element, offsets, values, nulls)?))
}

pub(crate) fn make_array(elements: &[ArrayRef]) -> Result<ArrayRef> {
    lists(OffsetBuffer::from_repeated_length(elements.len(), elements[0].len()), row_major(elements.iter())?, None)
}

/// `arguments` alternate between keys and values.
pub(crate) fn make_map(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (rows, entries) = (arguments[0].len(), arguments.len() / 2);
    let keys = row_major(arguments.iter().step_by(2))?;
    let values = row_major(arguments.iter().skip(1).step_by(2))?;
    checked_maps(OffsetBuffer::from_repeated_length(entries, rows), keys, values, None)
}

/// Maps whose keys may still repeat, which is an error.
pub(crate) fn checked_maps(
    offsets: OffsetBuffer<i32>,
    keys: ArrayRef,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let (encoded, mut seen) = (encode(&keys)?, HashSet::new());
    for range in offsets.windows(2).filter(|range| range[1] - range[0] > 1) {
        seen.clear();
        if !(range[0]..range[1]).all(|key| seen.insert(encoded.row(key as usize))) {
            return Err(Error::invalid("A map cannot hold the same key twice"));
        }
    }
    assemble_maps(offsets, keys, values, nulls)
}

/// Each map as an array of structs of a key and a value.
pub(crate) fn map_entries(maps: &ArrayRef) -> Result<ArrayRef> {
    let maps = maps.as_map();
    let fields = types::entry_fields(maps.key_type().clone(), maps.value_type().clone());
    let entries = StructArray::try_new(fields, maps.entries().columns().to_vec(), None)?;
    lists(maps.offsets().clone(), Arc::new(entries), maps.nulls().cloned())
}

pub(crate) fn assemble_maps(
    offsets: OffsetBuffer<i32>,
    keys: ArrayRef,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    if keys.logical_null_count() > 0 {
        return Err(Error::invalid("A map key cannot be NULL"));
    }
    let fields = types::map_entry(keys.data_type().clone(), values.data_type().clone());
    let entry = Arc::new(Field::new("entries", DataType::Struct(fields.clone()), false));
    let entries = StructArray::try_new(fields, vec![keys, values], None)?;
    Ok(Arc::new(MapArray::try_new(entry, offsets, entries, nulls, false)?))
}

/// A field of structs, or of each struct in arrays of them.
pub(crate) fn field(array: &ArrayRef, position: usize) -> Result<ArrayRef> {
    if let Some(arrays) = array.as_list_opt::<i32>() {
        return lists(arrays.offsets().clone(), field(arrays.values(), position)?, arrays.nulls().cloned());
    }
    let column = array.as_struct().column(position);
    if array.null_count() == 0 || *column.data_type() == DataType::Null {
        return Ok(column.clone());
    }
    Ok(nullif(column, &is_null(array)?)?)
}

/// Counts from `first`. From 1, a negative index counts from the end. An index out of range is an error if `strict`.
pub(crate) fn element(arrays: &ArrayRef, indices: &ArrayRef, first: i64, strict: bool) -> Result<ArrayRef> {
    let arrays = arrays.as_list::<i32>();
    let positions = indices.as_primitive::<Int64Type>().iter().enumerate().map(|(row, index)| {
        let Some(index) = index.filter(|_| arrays.is_valid(row)) else { return Ok(None) };
        let length = i64::from(arrays.value_length(row));
        let offset = if first == 1 && index < 0 { length + index } else { index - first };
        if (0..length).contains(&offset) {
            Ok(Some(arrays.value_offsets()[row] as usize + offset as usize))
        } else if strict || (first, index) == (1, 0) {
            Err(Error::invalid(format!(
                "The index {index} is out of bounds: the array has {length} elements, counted from {first}"
            )))
        } else {
            Ok(None)
        }
    });
    gather(arrays.values(), &positions.collect::<Result<Vec<_>>>()?)
}

/// For each row, the position in `items` of the first of its items that equals its `wanted` value.
fn find(items: &ArrayRef, offsets: &[i32], wanted: &ArrayRef) -> Result<Vec<Option<i32>>> {
    let compare = make_comparator(&normalize_float_zero(items), &normalize_float_zero(wanted), SortOptions::default())?;
    let search = |(row, range): (usize, &[i32])| (range[0]..range[1]).find(|&item| compare(item as usize, row).is_eq());
    Ok(offsets.windows(2).enumerate().map(search).collect())
}

/// NULL where the key is absent.
pub(crate) fn lookup(maps: &ArrayRef, keys: &ArrayRef) -> Result<ArrayRef> {
    let maps = maps.as_map();
    let found = find(maps.keys(), maps.value_offsets(), keys)?.into_iter().enumerate();
    let positions: Int32Array = found.map(|(row, position)| position.filter(|_| maps.is_valid(row))).collect();
    Ok(take(maps.values(), &positions, None)?)
}

pub(crate) fn size(array: &ArrayRef) -> ArrayRef {
    let offsets = array.as_map_opt().map_or_else(|| array.as_list::<i32>().offsets(), MapArray::offsets);
    Arc::new(Int32Array::new(offsets.lengths().map(|length| length as i32).collect(), array.nulls().cloned()))
}
