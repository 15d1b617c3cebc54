//! The orders that a sort compaction can give rows, so that statistics skip more of them.
//!
//! A curve runs over each column's rank in a sample, not over its bits. Every column then gets the same share of
//! the order, whatever its type, range or skew.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::row::{OwnedRow, RowConverter, SortField};
use futures::TryStreamExt;
use paimon_storage::Table;
use paimon_storage::spec::{BucketMode, find_field};

use crate::engine::bind::{Typed, kernel};
use crate::{Error, Result, Rows};

const SAMPLE_ROWS: usize = 16_384;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Curve {
    Z,
    Hilbert,
}

pub(super) struct Order {
    /// Without one, rows are sorted by the columns in turn.
    pub curve: Option<Curve>,
    pub columns: Vec<usize>,
}

impl Order {
    pub fn parse(table: &Table, strategy: Option<&str>, columns: Option<&str>) -> Result<Option<Self>> {
        let schema = table.schema();
        let curve = match strategy.map(|name| name.trim().to_ascii_lowercase()).as_deref() {
            None | Some("none") if columns.is_none() => return Ok(None),
            None | Some("none") => return Err(Error::invalid("`order_by` needs an `order_strategy`")),
            Some("order") => None,
            Some("zorder") => Some(Curve::Z),
            Some("hilbert") => Some(Curve::Hilbert),
            Some(other) => {
                return Err(Error::invalid(format!(
                    "`order_strategy` is 'order', 'zorder', 'hilbert' or 'none', not '{other}'"
                )));
            }
        };
        if schema.bucket_mode()? != BucketMode::Unaware {
            return Err(Error::invalid("Only a table without a primary key or buckets can be given a sort order"));
        }
        let position = |name: &str| {
            let position = find_field(&schema.fields, name.trim().trim_matches('`'))?;
            let field = &schema.fields[position];
            if schema.partition_keys.contains(&field.name) || field.data_type.kind.is_nested() {
                let name = &field.name;
                return Err(Error::invalid(format!("Cannot order by `{name}`: it is a partition column or nested")));
            }
            Ok(position)
        };
        let columns = columns.ok_or_else(|| Error::invalid("`order_strategy` needs the columns in `order_by`"))?;
        let columns: Vec<usize> = columns.split(',').map(position).collect::<Result<_>>()?;
        Ok(Some(Self { curve: curve.filter(|_| columns.len() > 1), columns }))
    }
}

/// One column's sampled values, in order.
struct Ranks {
    converter: RowConverter,
    sample: Vec<OwnedRow>,
}

impl Ranks {
    fn of(&self, values: &ArrayRef) -> Result<Vec<u16>> {
        let rank = |value| self.sample.partition_point(|sampled| sampled.row() < value);
        let rows = self.converter.convert_columns(std::slice::from_ref(values))?;
        Ok(rows.iter().map(|value| ((rank(value) << u16::BITS) / (self.sample.len() + 1)) as u16).collect())
    }
}

impl Curve {
    /// A row's place on the curve through `columns`. `values` are those columns of about `row_count` rows.
    pub async fn sort_key(self, columns: Vec<Typed>, mut values: Rows, row_count: usize) -> Result<Typed> {
        let mut ranks = Vec::new();
        for column in &columns {
            let converter = RowConverter::new(vec![SortField::new(column.data_type.clone())])?;
            ranks.push(Ranks { converter, sample: Vec::new() });
        }
        let (stride, mut next) = (row_count / SAMPLE_ROWS + 1, 0);
        while let Some(batch) = values.stream.try_next().await? {
            let rows: UInt32Array = (next..batch.num_rows()).step_by(stride).map(|row| row as u32).collect();
            next = next + rows.len() * stride - batch.num_rows();
            for (ranks, column) in ranks.iter_mut().zip(batch.columns()) {
                let sampled = ranks.converter.convert_columns(&[take(column, &rows, None)?])?;
                ranks.sample.extend(sampled.iter().map(|row| row.owned()));
            }
        }
        ranks.iter_mut().for_each(|ranks| ranks.sample.sort_unstable());
        Ok(kernel("curve", columns, DataType::Binary, move |columns| {
            let axes = ranks.iter().zip(columns).map(|(ranks, values)| ranks.of(values)).collect::<Result<Vec<_>>>()?;
            let (rows, width) = (axes[0].len(), size_of::<u16>() * axes.len());
            let (mut keys, mut point) = (vec![0; rows * width], vec![0; axes.len()]);
            for (row, key) in keys.chunks_exact_mut(width).enumerate() {
                point.iter_mut().zip(&axes).for_each(|(coordinate, axis)| *coordinate = axis[row]);
                self.place(&mut point, key);
            }
            let offsets = OffsetBuffer::from_lengths(std::iter::repeat_n(width, rows));
            Ok(Arc::new(BinaryArray::try_new(offsets, keys.into(), None)?))
        }))
    }

    /// Sets the bits of `key`, most significant first, to the point's distance along the curve.
    fn place(self, point: &mut [u16], key: &mut [u8]) {
        if self == Self::Hilbert {
            untangle(point);
        }
        let bits =
            (0..u16::BITS).rev().flat_map(|bit| point.iter().map(move |coordinate| (coordinate >> bit) as u8 & 1));
        bits.enumerate().for_each(|(index, bit)| key[index / 8] |= bit << (7 - index % 8));
    }
}

/// Skilling's transform, after which the interleaved bits of a point are its distance along the Hilbert curve.
fn untangle(point: &mut [u16]) {
    let levels = || (1..u16::BITS).rev().map(|bit| 1u16 << bit);
    for level in levels() {
        for axis in 0..point.len() {
            if point[axis] & level != 0 {
                point[0] ^= level - 1;
            } else {
                let differing = (point[0] ^ point[axis]) & (level - 1);
                point[0] ^= differing;
                point[axis] ^= differing;
            }
        }
    }
    (1..point.len()).for_each(|axis| point[axis] ^= point[axis - 1]);
    let last = point[point.len() - 1];
    let flips = levels().filter(|level| last & level != 0).fold(0, |flips, level| flips ^ (level - 1));
    point.iter_mut().for_each(|coordinate| *coordinate ^= flips);
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    fn walk(curve: Curve, axes: usize, side: u16) -> Vec<Vec<u16>> {
        let points = std::iter::repeat_n(0..side, axes).multi_cartesian_product();
        let key = |point: &Vec<u16>| {
            let mut key = vec![0; 2 * axes];
            curve.place(&mut point.clone(), &mut key);
            key
        };
        points.sorted_by_key(key).collect()
    }

    #[test]
    fn each_step_of_a_hilbert_curve_goes_to_a_neighbour() {
        for axes in 2..=4 {
            for (from, to) in walk(Curve::Hilbert, axes, 8).iter().tuple_windows() {
                assert_eq!(from.iter().zip(to).map(|(a, b)| a.abs_diff(*b)).sum::<u16>(), 1, "{from:?} to {to:?}");
            }
        }
    }

    #[test]
    fn a_z_curve_finishes_one_quarter_before_the_next() {
        assert_eq!(walk(Curve::Z, 2, 4)[..6], [[0, 0], [0, 1], [1, 0], [1, 1], [0, 2], [0, 3]]);
    }
}
