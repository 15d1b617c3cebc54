//! Key columns in a form that compares quickly, in Java's key order.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, BinaryArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int32Type, Int64Type};

use crate::Result;
use crate::spec::Datum;

#[derive(Clone)]
enum Column {
    Narrow(ScalarBuffer<i64>),
    Wide(ScalarBuffer<i128>),
    Bytes(BinaryArray),
}

/// The keys of some rows, or only their first columns.
#[derive(Clone, Default)]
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
                DataType::Int32 => Column::Narrow(
                    array.as_primitive::<Int32Type>().values().iter().map(|&key| i64::from(key)).collect(),
                ),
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

    /// Orders as the key does, but may be equal for two keys. Also says whether it is the whole key.
    #[inline]
    pub fn prefix(&self, row: usize) -> (i128, bool) {
        match &self.columns[..] {
            [Column::Narrow(a), Column::Narrow(b), rest @ ..] => (pair(a[row], b[row]), rest.is_empty()),
            [Column::Narrow(a), rest @ ..] => (a[row].into(), rest.is_empty()),
            [Column::Wide(a), rest @ ..] => (a[row], rest.is_empty()),
            [Column::Bytes(a), ..] => (leading_bytes(a, row), false),
            [] => (0, true),
        }
    }

    /// The first of `rows` whose key compares above `limit` with that of the target.
    #[inline]
    pub fn find(&self, rows: Range<usize>, (target, at): (&Self, usize), limit: Ordering) -> usize {
        match (&self.columns[..], &target.columns[..]) {
            ([Column::Narrow(a), ..], [Column::Narrow(x)]) => {
                let (a, wanted) = (&a[..], x[at]);
                gallop(rows, |row| a[row].cmp(&wanted) <= limit)
            }
            ([Column::Narrow(a), Column::Narrow(b)], [Column::Narrow(x), Column::Narrow(y)]) => {
                let (a, b, wanted) = (&a[..], &b[..], pair(x[at], y[at]));
                gallop(rows, |row| pair(a[row], b[row]).cmp(&wanted) <= limit)
            }
            ([Column::Bytes(a), ..], [Column::Bytes(x), ..]) => {
                let wanted = leading_bytes(x, at);
                gallop(rows, |row| {
                    leading_bytes(a, row).cmp(&wanted).then_with(|| self.compare(row, target, at)) <= limit
                })
            }
            _ => gallop(rows, |row| self.compare(row, target, at) <= limit),
        }
    }

    pub fn len(&self) -> usize {
        self.first.as_ref().map_or(0, |first| first.len())
    }

    /// Fills `hashes` with one for each of `rows`.
    pub fn hash(&self, rows: Range<usize>, hasher: &impl BuildHasher, hashes: &mut Vec<u64>) {
        fn mix<T: Hash>(hashes: &mut [u64], hasher: &impl BuildHasher, values: impl Iterator<Item = T>) {
            hashes.iter_mut().zip(values).for_each(|(hash, value)| *hash = hasher.hash_one((*hash, value)));
        }
        hashes.clear();
        hashes.resize(rows.len(), 0);
        for column in &self.columns {
            match column {
                Column::Narrow(values) => mix(hashes, hasher, values[rows.clone()].iter()),
                Column::Wide(values) => mix(hashes, hasher, values[rows.clone()].iter()),
                Column::Bytes(values) => mix(hashes, hasher, rows.clone().map(|row| values.value(row))),
            }
        }
    }

    pub fn first_value(&self, row: usize) -> Result<Datum> {
        self.first.as_ref().map_or(Ok(Datum::Null), |array| Datum::from_array(array, row))
    }
}

#[inline]
fn pair(first: i64, second: i64) -> i128 {
    i128::from(first) << 64 | i128::from(second as u64 ^ 1 << 63)
}

/// The first 16 bytes, padded with zeros.
#[inline]
fn leading_bytes(values: &BinaryArray, row: usize) -> i128 {
    let (start, end) = (values.value_offsets()[row] as usize, values.value_offsets()[row + 1] as usize);
    let rest = &values.value_data()[start..];
    let bytes =
        rest.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).map_or(0, |byte| *byte)));
    let beyond = u128::MAX.checked_shr(8 * (end - start).min(16) as u32).unwrap_or(0);
    (u128::from_be_bytes(bytes) & !beyond ^ 1 << 127) as i128
}

/// The first of `rows` that is not `before` the target, in time logarithmic in its distance.
#[inline]
fn gallop(Range { start, end }: Range<usize>, before: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut step) = (start, 1);
    while low + step <= end && before(low + step - 1) {
        low += step;
        step *= 4;
    }
    let mut high = end.min(low + step - 1);
    while low < high {
        let middle = low.midpoint(high);
        if before(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// Orders as [`Datum::Float`] does.
fn ordered_bits(value: &f64) -> i64 {
    let bits = if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
