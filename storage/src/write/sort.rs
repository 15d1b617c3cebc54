//! Putting a bucket's rows in key order, and the versions of each key in theirs.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{SortOptions, cast, max, min};
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};

use super::layout::Layout;
use super::rows::{Buffer, RowId};
use crate::Result;
use crate::bounds::prefix;

/// Rows by key, each key's from its earliest version to its latest: by `sequence.field`, and then by arrival.
pub(super) struct Sorted {
    pub rows: Vec<RowId>,
    /// Where each key starts, and then the number of rows.
    pub offsets: Vec<u32>,
}

pub(super) fn sort(layout: &Layout, buffer: &Buffer, rows: &[RowId]) -> Result<Sorted> {
    if rows.len() < 2 {
        return Ok(Sorted { rows: rows.to_vec(), offsets: (0..=rows.len() as u32).collect() });
    }
    let (mut order, offsets) = order_by_key(&buffer.gather(&layout.key.positions, rows)?, rows.len())?;
    if offsets.len() <= rows.len() && !layout.rules.sequence_columns.is_empty() {
        let options = SortOptions { descending: layout.rules.descending, nulls_first: true };
        let sequence = comparable(&buffer.gather(&layout.rules.sequence_columns, rows)?, options)?;
        for key in offsets.windows(2) {
            order[key[0] as usize..key[1] as usize].sort_by_key(|&row| sequence.row(row as usize));
        }
    }
    Ok(Sorted { rows: order.into_iter().map(|row| rows[row as usize]).collect(), offsets })
}

/// Row numbers by key and then by number, and the offsets of the keys among them.
fn order_by_key(keys: &[ArrayRef], rows: usize) -> Result<(Vec<u32>, Vec<u32>)> {
    fn offsets<T>(sorted: &[T], same_key: impl Fn(&T, &T) -> bool) -> Vec<u32> {
        let starts = (1..sorted.len()).filter(|&row| !same_key(&sorted[row - 1], &sorted[row]));
        [0].into_iter().chain(starts).chain([sorted.len()]).map(|offset| offset as u32).collect()
    }
    // The standard sort takes one pass over rows that are already in order.
    if let Some(mut packed) = pack_integers(keys, rows)? {
        packed.sort_unstable();
        let offsets = offsets(&packed, |a, b| a >> u32::BITS == b >> u32::BITS);
        return Ok((packed.into_iter().map(|entry| entry as u32).collect(), offsets));
    }
    let keys = comparable(keys, SortOptions::default())?;
    let shared = shared_prefix(&keys);
    let key = |row: u32| &keys.row(row as usize).data()[shared..];
    let mut entries: Vec<(u64, u32)> = (0..rows as u32).map(|row| (prefix(key(row), key(row).len()), row)).collect();
    let compare = |a: &(u64, u32), b: &(u64, u32)| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1)));
    entries.sort_unstable_by(|a, b| compare(a, b).then(a.1.cmp(&b.1)));
    Ok((entries.iter().map(|entry| entry.1).collect(), offsets(&entries, |a, b| compare(a, b).is_eq())))
}

/// Each row's key and then its number in one integer, if the keys are integers whose ranges fit.
fn pack_integers(keys: &[ArrayRef], rows: usize) -> Result<Option<Vec<u128>>> {
    let is_integer = |key: &ArrayRef| key.data_type().is_integer() || key.data_type().is_temporal();
    if !keys.iter().all(is_integer) {
        return Ok(None);
    }
    let mut packed: Vec<u128> = (0..rows as u128).collect();
    let mut shift = u32::BITS;
    for key in keys.iter().rev() {
        let key = cast(key, &ArrowType::Int64)?;
        let key = key.as_primitive::<Int64Type>();
        let (low, high) = (min(key).unwrap_or_default(), max(key).unwrap_or_default());
        let bits = u64::BITS - high.abs_diff(low).leading_zeros();
        if shift + bits >= u128::BITS {
            return Ok(None);
        }
        for (entry, value) in packed.iter_mut().zip(key.values()) {
            *entry |= u128::from(value.wrapping_sub(low) as u64) << shift;
        }
        shift += bits;
    }
    Ok(Some(packed))
}

fn comparable(columns: &[ArrayRef], order: SortOptions) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new_with_options(column.data_type().clone(), order));
    Ok(RowConverter::new(fields.collect())?.convert_columns(columns)?)
}

/// How many bytes all keys start with. They would fill the prefix and decide nothing.
fn shared_prefix(keys: &Rows) -> usize {
    let first = keys.row(0).data();
    keys.iter()
        .fold(first.len(), |shared, key| first[..shared].iter().zip(key.data()).take_while(|(a, b)| a == b).count())
}
