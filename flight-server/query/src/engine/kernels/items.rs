//! Functions of arrays as choices of positions: a function says which elements each row gets, and one `take` moves
//! them, whatever their type.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::Int64Type;
use arrow::row::{Row, RowConverter, Rows, SortField};
use datafusion::common::utils::normalize_float_zero;

use super::check_size;
use super::collection::lists;
use crate::Result;

/// Positions among the elements. `None` is a NULL element.
pub(crate) type Picks = Vec<Option<usize>>;

/// The elements of a call's first arguments, numbered in one sequence. The first is an array. Each of the others is
/// an array of the same type, or one more element.
pub(crate) struct Items<'a> {
    arguments: &'a [ArrayRef],
    argument_nulls: Vec<Option<NullBuffer>>,
    /// Where each argument's elements start.
    starts: Vec<usize>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
    keys: OnceCell<Rows>,
    element_size: usize,
}

/// Bytes that are equal and ordered as the values are, with NULL lowest.
pub(crate) fn encode(values: &ArrayRef) -> Result<Rows> {
    let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
    Ok(converter.convert_columns(&[normalize_float_zero(values)])?)
}

impl<'a> Items<'a> {
    /// Numbers the elements of the first `pooled` arguments.
    pub fn new(arguments: &'a [ArrayRef], pooled: usize) -> Result<Self> {
        let is_list = |argument: &ArrayRef| argument.data_type() == arguments[0].data_type();
        let parts: Vec<ArrayRef> = arguments[..pooled]
            .iter()
            .map(|argument| if is_list(argument) { used(argument.as_list()) } else { argument.clone() })
            .collect();
        let starts = parts.iter().scan(0, |next, part| Some(std::mem::replace(next, *next + part.len()))).collect();
        let values = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        Ok(Self {
            arguments,
            argument_nulls: arguments.iter().map(|argument| argument.logical_nulls()).collect(),
            starts,
            nulls: values.logical_nulls(),
            element_size: size_of::<Option<usize>>().max(mean_size(&values)?),
            values,
            keys: OnceCell::new(),
        })
    }

    pub fn rows(&self) -> usize {
        self.arguments[0].len()
    }

    pub fn width(&self) -> usize {
        self.arguments.len()
    }

    /// The elements that an argument has in a row.
    pub fn of(&self, argument: usize, row: usize) -> Range<usize> {
        let (array, start) = (&self.arguments[argument], self.starts[argument]);
        if array.data_type() != self.arguments[0].data_type() {
            return start + row..start + row + 1;
        }
        let offsets = array.as_list::<i32>().value_offsets();
        start + (offsets[row] - offsets[0]) as usize..start + (offsets[row + 1] - offsets[0]) as usize
    }

    /// A BIGINT argument.
    pub fn int(&self, argument: usize, row: usize) -> i64 {
        self.arguments[argument].as_primitive::<Int64Type>().value(row)
    }

    /// Whether any of these arguments is NULL in a row.
    pub fn lacks(&self, arguments: impl IntoIterator<Item = usize>, row: usize) -> bool {
        arguments.into_iter().any(|i| self.argument_nulls[i].as_ref().is_some_and(|nulls| nulls.is_null(row)))
    }

    pub fn is_null(&self, item: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(item))
    }

    /// Gives each element's key for comparing and hashing.
    pub fn keys<'s>(&'s self) -> Result<impl Fn(usize) -> Row<'s> + Copy + 's> {
        let keys = match self.keys.get() {
            Some(keys) => keys,
            None => encode(&self.values).map(|keys| self.keys.get_or_init(|| keys))?,
        };
        Ok(move |item| keys.row(item))
    }

    /// Refuses to pick this many elements if they would be too large.
    pub fn check_count(&self, count: usize) -> Result<()> {
        check_size(count.saturating_mul(self.element_size))
    }

    /// An array for each row: what `choose` appends, or NULL if it returns false without appending.
    pub fn arrays(&self, choose: &mut dyn FnMut(usize, &mut Picks) -> Result<bool>) -> Result<ArrayRef> {
        let (mut picks, mut offsets, mut valid) = (Picks::new(), vec![0], NullBufferBuilder::new(self.rows()));
        for row in 0..self.rows() {
            valid.append(choose(row, &mut picks)?);
            offsets.push(picks.len() as i32);
        }
        lists(OffsetBuffer::new(offsets.into()), self.take(&picks)?, valid.finish())
    }

    pub fn take(&self, picks: &[Option<usize>]) -> Result<ArrayRef> {
        gather(&self.values, picks)
    }
}

pub(crate) fn gather(values: &ArrayRef, picks: &[Option<usize>]) -> Result<ArrayRef> {
    if values.is_empty() {
        return Ok(new_null_array(values.data_type(), picks.len()));
    }
    let positions: UInt32Array = picks.iter().map(|pick| pick.map(|item| item as u32)).collect();
    Ok(take(values, &positions, None)?)
}

/// The bytes of an average value.
pub(crate) fn mean_size(values: &ArrayRef) -> Result<usize> {
    Ok(values.to_data().get_slice_memory_size()? / values.len().max(1))
}

/// The elements from the first row's to the last row's.
fn used(arrays: &ListArray) -> ArrayRef {
    let offsets = arrays.value_offsets();
    arrays.values().slice(offsets[0] as usize, (offsets[arrays.len()] - offsets[0]) as usize)
}

/// The same arrays without the elements that a slice or a NULL hides, on which nothing must be computed.
pub(crate) fn compact(array: &ArrayRef) -> Result<ListArray> {
    let arrays = array.as_list::<i32>();
    let offsets = arrays.value_offsets();
    let hides = |row| arrays.is_null(row) && arrays.value_length(row) > 0;
    let is_whole = offsets[0] == 0 && offsets[arrays.len()] as usize == arrays.values().len();
    if is_whole && (arrays.null_count() == 0 || !(0..arrays.len()).any(hides)) {
        return Ok(arrays.clone());
    }
    let arguments = [Arc::clone(array)];
    let items = Items::new(&arguments, 1)?;
    let compacted = items.arrays(&mut |row, picks| {
        picks.extend(items.of(0, row).filter(|_| arrays.is_valid(row)).map(Some));
        Ok(arrays.is_valid(row))
    })?;
    Ok(compacted.as_list::<i32>().clone())
}
