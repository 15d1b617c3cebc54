//! Key columns in a form that compares quickly, in Java's key order.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, AsArray, BinaryArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};

use crate::Result;
use crate::spec::Datum;

enum Column {
    Narrow(ScalarBuffer<i64>),
    Wide(ScalarBuffer<i128>),
    Bytes(BinaryArray),
}

/// The keys of some rows, or only their first columns.
#[derive(Default)]
pub(in crate::read) struct Keys {
    first: Option<ArrayRef>,
    columns: Vec<Column>,
}

impl Keys {
    pub fn new(arrays: &[ArrayRef]) -> Result<Self> {
        let column = |array: &ArrayRef| {
            Ok(match array.data_type() {
                DataType::Utf8 => Column::Bytes(array.as_string::<i32>().clone().into()),
                DataType::Binary => Column::Bytes(array.as_binary::<i32>().clone()),
                DataType::Decimal128(..) => Column::Wide(array.as_primitive::<Decimal128Type>().values().clone()),
                DataType::Float32 | DataType::Float64 => {
                    let doubles = cast(array, &DataType::Float64)?;
                    Column::Narrow(doubles.as_primitive::<Float64Type>().values().iter().map(ordered_bits).collect())
                }
                _ => Column::Narrow(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone()),
            })
        };
        Ok(Self { first: arrays.first().cloned(), columns: arrays.iter().map(column).collect::<Result<_>>()? })
    }

    /// Compares the columns that both have.
    #[inline]
    pub fn compare(&self, row: usize, other: &Self, other_row: usize) -> Ordering {
        for pair in self.columns.iter().zip(&other.columns) {
            let order = match pair {
                (Column::Narrow(a), Column::Narrow(b)) => a[row].cmp(&b[other_row]),
                (Column::Wide(a), Column::Wide(b)) => a[row].cmp(&b[other_row]),
                (Column::Bytes(a), Column::Bytes(b)) => a.value(row).cmp(b.value(other_row)),
                // Both sides were read as the table's key types.
                _ => Ordering::Equal,
            };
            if order.is_ne() {
                return order;
            }
        }
        Ordering::Equal
    }

    pub fn first_value(&self, row: usize) -> Result<Datum> {
        self.first.as_ref().map_or(Ok(Datum::Null), |array| Datum::from_array(array, row))
    }
}

/// Orders as [`Datum::Float`] does.
fn ordered_bits(value: &f64) -> i64 {
    let bits = if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
