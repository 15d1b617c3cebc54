//! Functions of arrays, maps and structs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray, new_empty_array};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field, Fields};
use itertools::Itertools;

use super::{Function, MANY, exactly, one};
use crate::engine::bind::{Binder, Typed, kernel};
use crate::engine::kernels::collection;
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["array"], 0..=MANY, |b, a| {
        let (elements, element) = b.unify(a)?;
        Ok(kernel("array", elements, types::list(element), |arrays| match arrays {
            [] => collection::lists(OffsetBuffer::new_zeroed(1), nothing(), None),
            _ => collection::make_array(arrays),
        }))
    }),
    Function(&["map"], 0..=MANY, map),
    Function(&["named_struct"], 2..=MANY, |_, a| {
        let named =
            pairs(a)?.into_iter().map(|(name, value)| Ok((name.text("The name of a field")?.to_owned(), value)));
        make_struct(named.collect::<Result<_>>()?)
    }),
    Function(&["element_at"], 2..=2, |b, a| exactly(a).and_then(|[value, index]| b.subscript(value, index, 1))),
    Function(&["size", "cardinality", "array_size"], 1..=1, |_, a| match a[0].data_type {
        DataType::Null => Typed::null(&DataType::Int32),
        DataType::List(_) | DataType::Map(..) => {
            Ok(kernel("size", a, DataType::Int32, |a| Ok(collection::size(&a[0]))))
        }
        _ => Err(expected("an array or a map", &a[0])),
    }),
    Function(&["array_contains"], 2..=2, |b, a| {
        let [array, value] = exactly(a)?;
        let DataType::List(element) = &array.data_type else { return Err(expected("an array", &array)) };
        let common = types::common(element.data_type(), &value.data_type).filter(types::orderable);
        let common = common.ok_or_else(|| expected("a value like the array's", &value))?;
        let arguments = [b.cast(array, &types::list(common.clone()))?, b.cast(value, &common)?];
        Ok(kernel("array_contains", arguments, DataType::Boolean, |a| collection::contains(&a[0], &a[1])))
    }),
    Function(&["sort_array"], 1..=2, |_, mut a| {
        let ascending = match a.get(1).map(Typed::as_literal) {
            None => true,
            Some(Some(datafusion::common::ScalarValue::Boolean(Some(ascending)))) => *ascending,
            Some(_) => return Err(Error::invalid("The second argument must be TRUE or FALSE")),
        };
        let array = a.swap_remove(0);
        if !matches!(array.data_type, DataType::List(_)) || !types::orderable(&array.data_type) {
            return Err(expected("an array of values that have an order", &array));
        }
        let data_type = array.data_type.clone();
        Ok(kernel(format!("sort_array_{ascending}"), [array], data_type, move |a| collection::sort(&a[0], ascending)))
    }),
    Function(&["map_keys"], 1..=1, |_, a| map_side(one(a)?, 0)),
    Function(&["map_values"], 1..=1, |_, a| map_side(one(a)?, 1)),
];

fn nothing() -> ArrayRef {
    new_empty_array(&DataType::Null)
}

fn expected(what: &str, found: &Typed) -> Error {
    Error::invalid(format!("Expected {what}, but found {}", types::name(&found.data_type)))
}

fn pairs(arguments: Vec<Typed>) -> Result<Vec<(Typed, Typed)>> {
    if !arguments.len().is_multiple_of(2) {
        return Err(Error::invalid("Expected an even number of arguments"));
    }
    Ok(arguments.into_iter().tuples().collect())
}

fn map(binder: &mut Binder, arguments: Vec<Typed>) -> Result<Typed> {
    let (keys, values) = pairs(arguments)?.into_iter().unzip();
    let ((keys, key), (values, value)) = (binder.unify(keys)?, binder.unify(values)?);
    if !types::orderable(&key) {
        return Err(Error::invalid("A map cannot be the key of a map"));
    }
    Ok(kernel("map", keys.into_iter().interleave(values), types::map(key, value), |arrays| match arrays {
        [] => collection::assemble_maps(OffsetBuffer::new_zeroed(1), nothing(), nothing(), None),
        _ => collection::make_map(arrays),
    }))
}

/// The keys (0) or values (1) of each map, as an array.
fn map_side(map: Typed, side: usize) -> Result<Typed> {
    let parts = types::map_parts(&map.data_type).ok_or_else(|| expected("a map", &map))?;
    let data_type = types::list(if side == 0 { parts.0 } else { parts.1 }.clone());
    Ok(kernel(["map_keys", "map_values"][side], [map], data_type, move |arrays| {
        let maps = arrays[0].as_map();
        collection::lists(maps.offsets().clone(), maps.entries().column(side).clone(), maps.nulls().cloned())
    }))
}

pub(crate) fn make_struct(named: Vec<(String, Typed)>) -> Result<Typed> {
    if named.is_empty() {
        return Err(Error::invalid("A struct needs at least one field"));
    }
    let fields: Fields = named.iter().map(|(name, value)| Field::new(name, value.data_type.clone(), true)).collect();
    let (values, data_type) = (named.into_iter().map(|(_, value)| value), DataType::Struct(fields.clone()));
    // DataFusion tells expressions apart by name, and these differ by their fields.
    Ok(kernel(types::name(&data_type), values, data_type, move |arrays| {
        Ok(Arc::new(StructArray::try_new(fields.clone(), arrays.to_vec(), None)?))
    }))
}
