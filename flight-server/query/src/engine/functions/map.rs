//! Functions of maps. A key that is NULL or repeated is an error.

use arrow::array::{Array, ArrayRef, AsArray, ListArray, new_empty_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType::{self, Utf8};
use itertools::Itertools;

use super::call::expected;
use super::general::pairs;
use super::{Call, Function, array, regex};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::collection::{self, checked_maps, lists, map_entries};
use crate::engine::kernels::items::{compact, gather};
use crate::engine::kernels::regex::JavaRegex;
use crate::engine::kernels::rows::Value;
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("map", "...", |b, mut c| {
        let (keys, values) = pairs(std::mem::take(&mut c.arguments))?.into_iter().unzip();
        let ((keys, key), (values, value)) = (b.unify(keys)?, b.unify(values)?);
        let nothing = || new_empty_array(&DataType::Null);
        c.with(keys.into_iter().interleave(values).collect_vec()).arrays(map_type(key, value)?, move |a| match a {
            [] => collection::assemble_maps(OffsetBuffer::new_zeroed(1), nothing(), nothing(), None),
            _ => collection::make_map(a),
        })
    }),
    Function("map_keys", "map", |_, c| side(c, 0)),
    Function("map_values", "map", |_, c| side(c, 1)),
    Function("map_entries", "map", |_, mut c| {
        let (key, value) = c.entry(0)?;
        c.arrays(types::list(DataType::Struct(types::entry_fields(key, value))), |a| map_entries(&a[0]))
    }),
    Function("map_contains_key", "map, key", |b, mut c| {
        let [map, key] = c.take()?;
        let keys = super::call(b, "map_keys", vec![map])?;
        super::call(b, "array_contains", vec![keys, key])
    }),
    Function("map_from_arrays", "keys, values", |_, mut c| {
        let result = map_type(c.element(0)?, c.element(1)?)?;
        c.arrays(result, |a| {
            let (keys, values) = (a[0].as_list::<i32>(), a[1].as_list::<i32>());
            let differs =
                |row| keys.is_valid(row) && values.is_valid(row) && keys.value_length(row) != values.value_length(row);
            if (0..keys.len()).any(differs) {
                return Err(Error::invalid("A map needs as many values as keys"));
            }
            let sides = array::aligned(a)?;
            let keys = sides[0].as_list::<i32>();
            like(keys, keys.values().clone(), sides[1].as_list::<i32>().values().clone())
        })
    }),
    Function("map_from_entries", "entries", from_entries),
    Function("map_concat", "...", |b, c| {
        if c.arguments.is_empty() {
            let empty = super::call(b, "map", Vec::new())?;
            return b.cast(empty, &types::map(Utf8, Utf8));
        }
        let entries = c.arguments.into_iter().map(|map| super::call(b, "map_entries", vec![map])).try_collect()?;
        let entries = super::call(b, "concat", entries)?;
        super::call(b, "map_from_entries", vec![entries])
    }),
    Function("str_to_map", "text, [entry_pattern], [key_pattern]", str_to_map),
];

pub(super) fn map_type(key: DataType, value: DataType) -> Result<DataType> {
    if !types::orderable(&key) {
        return Err(Error::invalid("A map cannot be the key of a map"));
    }
    Ok(types::map(key, value))
}

/// Maps with the lengths and NULLs of `shape`.
pub(super) fn like(shape: &ListArray, keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
    checked_maps(shape.offsets().clone(), keys, values, shape.nulls().cloned())
}

/// The keys (0) or values (1) of each map, as an array.
fn side(mut call: Call, side: usize) -> Result<Typed> {
    let (key, value) = call.entry(0)?;
    call.arrays(types::list(if side == 0 { key } else { value }), move |a| {
        let maps = a[0].as_map();
        lists(maps.offsets().clone(), maps.entries().column(side).clone(), maps.nulls().cloned())
    })
}

/// NULL if an entry is.
fn from_entries(_: &mut Binder, mut call: Call) -> Result<Typed> {
    let result = match call.element(0)? {
        DataType::Struct(fields) if fields.len() == 2 => {
            map_type(fields[0].data_type().clone(), fields[1].data_type().clone())?
        }
        _ => return Err(expected("an array of structs with two fields", &call.arguments[0])),
    };
    call.arrays(result, |a| {
        let (arrays, offsets) = (a[0].as_list::<i32>(), a[0].as_list::<i32>().value_offsets());
        let is_whole =
            |row: usize| (offsets[row]..offsets[row + 1]).all(|entry| arrays.values().is_valid(entry as usize));
        let valid: NullBuffer = (0..arrays.len()).map(|row| arrays.is_valid(row) && is_whole(row)).collect();
        let arrays = compact(&lists(arrays.offsets().clone(), arrays.values().clone(), Some(valid))?)?;
        like(&arrays, arrays.values().as_struct().column(0).clone(), arrays.values().as_struct().column(1).clone())
    })
}

fn str_to_map(binder: &mut Binder, call: Call) -> Result<Typed> {
    let call = call.or(1, ",").or(2, ":");
    let (entries, key) = (call.compiled(1, JavaRegex::new)?, call.compiled(2, JavaRegex::new)?);
    // Each row's keys and values, in turn.
    let flat = call.rows(binder, &[Utf8], types::list(Utf8), move |r| {
        let mut flat = Vec::new();
        for entry in regex::split(r.text(0), &*entries.of(r)?, -1)? {
            let mut parts = regex::split(entry, &*key.of(r)?, 2)?.into_iter();
            flat.extend([parts.next(), parts.next()]);
        }
        Ok(Value::Texts(flat))
    })?;
    Call { name: "map_of_pairs", ..Call::default() }.with([flat]).arrays(types::map(Utf8, Utf8), |a| {
        let flat = compact(&a[0])?;
        let every_other =
            |first| gather(flat.values(), &(first..flat.values().len()).step_by(2).map(Some).collect_vec());
        let offsets = OffsetBuffer::new(flat.offsets().iter().map(|offset| offset / 2).collect());
        checked_maps(offsets, every_other(0)?, every_other(1)?, flat.nulls().cloned())
    })
}
