//! Putting a bucket's rows in key order, with one row for each key.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::{SortOptions, cast, max, min};
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};

use super::layout::Layout;
use super::rows::{Buffer, RowId};
use crate::Result;
use crate::bounds::prefix;

/// Of the rows of one key, the one with the highest `sequence.field` stays, and among those the last to arrive.
pub(super) fn sort_unique(layout: &Layout, buffer: &Buffer, rows: &[RowId]) -> Result<Vec<RowId>> {
    if rows.len() < 2 {
        return Ok(rows.to_vec());
    }
    let order = SortOptions { descending: layout.sequence_descends, nulls_first: true };
    let sequence = match layout.sequence.positions.as_slice() {
        [] => None,
        columns => Some(comparable(&buffer.gather(columns, rows)?, order)?),
    };
    let winner = |versions: &mut dyn Iterator<Item = u32>| {
        let latest = versions.max_by_key(|&row| (sequence.as_ref().map(|sequence| sequence.row(row as usize)), row));
        latest.map(|row| rows[row as usize])
    };
    let keys = buffer.gather(&layout.key.positions, rows)?;
    // The standard sort takes one pass over rows that are already in order.
    if let Some(mut packed) = pack_integers(&keys, rows.len())? {
        packed.sort_unstable();
        let groups = packed.chunk_by(|a, b| a >> u32::BITS == b >> u32::BITS);
        return Ok(groups.filter_map(|group| winner(&mut group.iter().map(|&entry| entry as u32))).collect());
    }
    let keys = comparable(&keys, SortOptions::default())?;
    let shared = shared_prefix(&keys);
    let key = |row: u32| &keys.row(row as usize).data()[shared..];
    let mut entries: Vec<(u64, u32)> =
        (0..rows.len() as u32).map(|row| (prefix(key(row), key(row).len()), row)).collect();
    let compare = |a: &(u64, u32), b: &(u64, u32)| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1)));
    entries.sort_unstable_by(compare);
    let groups = entries.chunk_by(|a, b| compare(a, b).is_eq());
    Ok(groups.filter_map(|group| winner(&mut group.iter().map(|entry| entry.1))).collect())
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
