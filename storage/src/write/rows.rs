//! Buffered rows. They stay in the batches they came in until they are gathered for a file.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::interleave;

use super::budget::{Reservation, batch_bytes};
use crate::Result;

/// What routing and sorting need for each row, beyond the row itself.
const ROW_OVERHEAD: usize = 24;
/// What a batch needs for each column, however few its rows.
const COLUMN_OVERHEAD: usize = 256;

/// Where a row is in a [`Buffer`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RowId {
    pub batch: u32,
    pub row: u32,
}

#[derive(Debug)]
pub(crate) struct Buffer {
    batches: Vec<RecordBatch>,
    rows: usize,
    memory: Reservation,
}

impl Buffer {
    pub fn new(memory: Reservation) -> Self {
        Self { batches: Vec::new(), rows: 0, memory }
    }

    pub fn push(&mut self, batch: RecordBatch) {
        let overhead = batch.num_rows() * ROW_OVERHEAD + batch.num_columns() * COLUMN_OVERHEAD;
        self.memory.resize(self.bytes() + batch_bytes(&batch) + overhead);
        self.rows += batch.num_rows();
        self.batches.push(batch);
    }

    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn bytes(&self) -> usize {
        self.memory.bytes()
    }

    /// These columns of these rows.
    pub(super) fn gather(&self, columns: &[usize], rows: &[RowId]) -> Result<Vec<ArrayRef>> {
        if let Some(first) = rows.first()
            && consecutive(rows) == rows.len()
        {
            let batch = &self.batches[first.batch as usize];
            return Ok(columns
                .iter()
                .map(|&column| batch.column(column).slice(first.row as usize, rows.len()))
                .collect());
        }
        // Only the batches in use are passed on, since the cost of interleaving grows with their number.
        let mut used = indexmap::IndexSet::<u32, hashbrown::DefaultHashBuilder>::default();
        let mut indices = Vec::with_capacity(rows.len());
        for run in rows.chunk_by(|a, b| a.batch == b.batch) {
            let source = used.insert_full(run[0].batch).0;
            indices.extend(run.iter().map(|id| (source, id.row as usize)));
        }
        let gather = |&column: &usize| {
            let arrays: Vec<&dyn Array> =
                used.iter().map(|&batch| &**self.batches[batch as usize].column(column)).collect();
            Ok(interleave(&arrays, &indices)?)
        };
        columns.iter().map(gather).collect()
    }
}

/// How many rows at the start follow each other in one batch.
pub(super) fn consecutive(rows: &[RowId]) -> usize {
    rows.chunk_by(|a, b| a.batch == b.batch && a.row + 1 == b.row).next().map_or(0, <[RowId]>::len)
}
