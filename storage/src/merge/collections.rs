//! `collect`, `merge_map` and `nested_update`. A value is a list of positions among the column's elements.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, UInt32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use indexmap::IndexMap;

use super::aggregate::{Aggregate, Function};
use super::fold::ColumnFold;
use crate::{Error, Result};

pub(super) fn fold(fold: &ColumnFold, values: &ArrayRef) -> Result<ArrayRef> {
    let function = &fold.rule.function;
    let (offsets, elements): (_, ArrayRef) = match values.as_map_opt() {
        Some(map) => (map.offsets(), Arc::new(map.entries().clone())),
        None => (values.as_list::<i32>().offsets(), values.as_list::<i32>().values().clone()),
    };
    let identity = match function {
        Function::MergeMap => vec![elements.as_struct().column(0).clone()],
        Function::NestedUpdate { key } if !key.is_empty() => {
            key.iter().map(|&field| elements.as_struct().column(field).clone()).collect()
        }
        _ => vec![elements.clone()],
    };
    let converter =
        RowConverter::new(identity.iter().map(|array| SortField::new(array.data_type().clone())).collect())?;
    let identities = converter.convert_columns(&identity)?;
    let lists = fold.run(Elements { function, lists: values, offsets, elements: &elements, identities })?;

    let picked = take(&elements, &UInt32Array::from_iter_values(lists.iter().flatten().flatten().copied()), None)?;
    let offsets = OffsetBuffer::from_lengths(lists.iter().map(|list| list.as_ref().map_or(0, Vec::len)));
    let nulls = Some(lists.iter().map(Option::is_some).collect::<NullBuffer>());
    match values.data_type() {
        DataType::List(field) => Ok(Arc::new(ListArray::try_new(field.clone(), offsets, picked, nulls)?)),
        DataType::Map(field, sorted) => {
            Ok(Arc::new(MapArray::try_new(field.clone(), offsets, picked.as_struct().clone(), nulls, *sorted)?))
        }
        other => Err(Error::internal(format!("{other} is not a collection"))),
    }
}

struct Elements<'a> {
    function: &'a Function,
    lists: &'a ArrayRef,
    offsets: &'a OffsetBuffer<i32>,
    elements: &'a ArrayRef,
    /// What makes two elements the same: a key, or all of their value.
    identities: Rows,
}

impl Elements<'_> {
    /// Keeps the last of each identity, in the place of its first.
    fn unique(&self, list: Vec<u32>) -> Vec<u32> {
        let by_identity = list.into_iter().map(|element| (self.identities.row(element as usize), element));
        by_identity.collect::<IndexMap<_, _>>().into_values().collect()
    }

    fn tidy(&self, mut list: Vec<u32>) -> Vec<u32> {
        if matches!(self.function, Function::NestedUpdate { .. }) {
            list.retain(|&element| self.elements.is_valid(element as usize));
        }
        match self.function {
            Function::Collect { distinct: false } => list,
            Function::NestedUpdate { key } if key.is_empty() => list,
            _ => self.unique(list),
        }
    }
}

impl Aggregate for Elements<'_> {
    type Value = Vec<u32>;

    fn value(&self, version: usize) -> Result<Option<Vec<u32>>> {
        Ok(self
            .lists
            .is_valid(version)
            .then(|| (self.offsets[version] as u32..self.offsets[version + 1] as u32).collect()))
    }

    fn combine(&mut self, mut earlier: Vec<u32>, later: Vec<u32>) -> Result<Option<Vec<u32>>> {
        earlier.extend(later);
        Ok(Some(self.tidy(earlier)))
    }

    fn add(&mut self, earlier: Option<Vec<u32>>, later: Option<Vec<u32>>) -> Result<Option<Vec<u32>>> {
        match (earlier, later) {
            (Some(earlier), Some(later)) => self.combine(earlier, later),
            (a, b) if *self.function == (Function::Collect { distinct: true }) => {
                Ok(a.or(b).map(|list| self.unique(list)))
            }
            (a, b) => Ok(a.or(b)),
        }
    }

    fn retract(&mut self, state: Option<Vec<u32>>, value: Option<Vec<u32>>) -> Result<Option<Vec<u32>>> {
        let (Some(retracted), Some(mut list)) = (value, state.clone()) else { return Ok(state) };
        let identity = |element: &u32| self.identities.row(*element as usize);
        if matches!(self.function, Function::Collect { .. }) {
            // Each retracted element takes one equal element with it.
            let mut owed = HashMap::new();
            retracted.iter().for_each(|element| *owed.entry(identity(element)).or_insert(0usize) += 1);
            list.retain(|element| {
                owed.get_mut(&identity(element)).filter(|owed| **owed > 0).map(|owed| *owed -= 1).is_none()
            });
            return Ok(Some(list));
        }
        let retracted: HashSet<_> =
            retracted.iter().filter(|&&e| self.elements.is_valid(e as usize)).map(identity).collect();
        list.retain(|element| !retracted.contains(&identity(element)));
        Ok(Some(self.tidy(list)))
    }
}
