//! Writing rows that are already routed and in order: the output of a compaction, or a changelog.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};

use super::bucket::{BucketWriter, Shared};
use super::{Layout, batch_bytes};
use crate::Result;
use crate::spec::DataFileMeta;

/// It blocks, so give it a thread that may.
pub(crate) struct RunWriter {
    pub(super) shared: Arc<Shared>,
    pub(super) writer: BucketWriter,
}

impl RunWriter {
    pub fn layout(&self) -> &Layout {
        &self.writer.layout
    }

    /// `rows` have the shape of [`Layout::row_schema`]. Without `sequence` numbers, they are numbered in turn.
    pub fn write(&mut self, rows: &RecordBatch, sequence: Option<&Int64Array>) -> Result<()> {
        let row_bytes = batch_bytes(rows) / rows.num_rows().max(1) + 1;
        let piece_rows = (self.layout().target_file_bytes as usize / row_bytes).max(1);
        for start in (0..rows.num_rows()).step_by(piece_rows) {
            let count = piece_rows.min(rows.num_rows() - start);
            let sequence = sequence.map(|numbers| numbers.slice(start, count));
            self.writer.append(&self.shared, &rows.slice(start, count), sequence)?;
        }
        Ok(())
    }

    /// Closes the open file, and returns those written since the last call.
    pub fn finish(&mut self) -> Result<Vec<DataFileMeta>> {
        self.writer.close(&self.shared)?;
        Ok(std::mem::take(&mut self.writer.finished))
    }
}
