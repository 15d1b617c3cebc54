//! A copy of a write's rows as they arrived.
//!
//! Where keys can move between partitions, the data files no longer tell which rows came, or in which order. So a
//! write that has to look its keys up again starts from this copy.

use std::io::{BufReader, Seek};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use parking_lot::Mutex;
use tempfile::SpooledTempFile;
use tokio::task::spawn_blocking;

use super::layout::Layout;
use super::sink::Sink;
use crate::{Error, Result};

/// Beyond this, the rows go to a temporary file without a name, which not even a crash leaves behind.
const MEMORY_BYTES: usize = 16 << 20;

pub(super) struct Spool {
    /// `None` once it has been replayed.
    rows: Mutex<Option<StreamWriter<SpooledTempFile>>>,
    /// How many batches each buffer had.
    buffers: Vec<usize>,
}

impl Spool {
    pub fn new(layout: &Layout) -> Result<Self> {
        let rows = StreamWriter::try_new(SpooledTempFile::new(MEMORY_BYTES), &layout.row_schema)?;
        Ok(Self { rows: Mutex::new(Some(rows)), buffers: Vec::new() })
    }

    pub fn add(&mut self, buffer: &[RecordBatch]) -> Result<()> {
        let rows = self.rows.get_mut().as_mut().ok_or_else(spent)?;
        buffer.iter().try_for_each(|batch| rows.write(batch)).map_err(in_spool)?;
        self.buffers.push(buffer.len());
        Ok(())
    }

    /// Feeds all rows to `sink`, which makes a copy of its own.
    pub async fn replay(&self, layout: &Arc<Layout>, sink: &mut Sink) -> Result<()> {
        let mut file = self.rows.lock().take().ok_or_else(spent)?.into_inner().map_err(in_spool)?;
        file.rewind()?;
        let mut batches = StreamReader::try_new(BufReader::new(file), None)?;
        for &count in &self.buffers {
            // Folding is not associative once rows retract, so buffers that were apart stay apart.
            if layout.rules.folds() {
                sink.flush().await?;
            }
            for _ in 0..count {
                let batch;
                (batch, batches) = spawn_blocking(move || (batches.next(), batches)).await?;
                sink.push(batch.ok_or_else(spent)?.map_err(in_spool)?).await?;
            }
        }
        Ok(())
    }
}

fn spent() -> Error {
    Error::internal("the copy of the rows has been used up")
}

fn in_spool(error: arrow::error::ArrowError) -> Error {
    Error::from(error).context("cannot keep a copy of the rows in the temporary folder")
}

impl std::fmt::Debug for Spool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Spool").finish_non_exhaustive()
    }
}
