//! Finding each row's partition, and the hash that decides its bucket.

use hashbrown::HashMap;

use super::layout::Layout;
use super::rows::{Buffer, RowId};
use crate::Result;
use crate::spec::{BinaryRow, RowEncoder, hash_row};

/// The rows of one partition, in order of arrival.
#[derive(Default)]
pub(super) struct PartitionRows {
    pub partition: BinaryRow,
    pub rows: Vec<RowId>,
    /// One for each row, if hashes decide its bucket.
    pub hashes: Vec<i32>,
}

pub(super) fn route(layout: &Layout, buffer: &Buffer) -> Result<Vec<PartitionRows>> {
    let arity = layout.partition.positions.len();
    let mut partitions: Vec<PartitionRows> = Vec::new();
    let mut positions: HashMap<Vec<u8>, usize> = HashMap::new();
    let (mut encoded, mut previous, mut current) = (Vec::new(), Vec::new(), 0);
    for (batch, rows) in buffer.batches().iter().enumerate() {
        let partition = RowEncoder::new(&layout.partition.of(rows), &layout.partition.types)?;
        let bucket_key = RowEncoder::new(&layout.bucket_key.of(rows), &layout.bucket_key.types)?;
        for row in 0..rows.num_rows() {
            if arity > 0 || partitions.is_empty() {
                partition.encode(row, &mut encoded)?;
                if encoded != previous {
                    current = *positions.entry_ref(encoded.as_slice()).or_insert_with(|| {
                        let partition = BinaryRow::from_row(&encoded, arity);
                        partitions.push(PartitionRows { partition, ..PartitionRows::default() });
                        partitions.len() - 1
                    });
                    std::mem::swap(&mut encoded, &mut previous);
                }
            }
            let target = &mut partitions[current];
            target.rows.push(RowId { batch: batch as u32, row: row as u32 });
            if !layout.bucket_key.positions.is_empty() {
                bucket_key.encode(row, &mut encoded)?;
                target.hashes.push(hash_row(&encoded));
            }
        }
    }
    Ok(partitions)
}
