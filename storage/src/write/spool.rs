//! A copy of a write's rows as they arrived.
//!
//! Where keys can move between partitions, the data files no longer tell which rows came, or in which order. So a
//! write that has to look its keys up again starts from this copy.

use std::io::{BufReader, Read, Seek, SeekFrom};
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
/// The same for a transaction's, which can have many.
const PARKED_MEMORY_BYTES: u64 = 256 << 10;

type Rows = Arc<Mutex<StreamWriter<SpooledTempFile>>>;

pub(crate) struct Spool {
    rows: Rows,
    /// How many batches each buffer had.
    buffers: Vec<usize>,
}

impl Spool {
    pub fn new(layout: &Layout) -> Result<Self> {
        let rows = StreamWriter::try_new(SpooledTempFile::new(MEMORY_BYTES), &layout.row_schema)?;
        Ok(Self { rows: Arc::new(Mutex::new(rows)), buffers: Vec::new() })
    }

    pub fn add(&mut self, buffer: &[RecordBatch]) -> Result<()> {
        let mut rows = self.rows.lock();
        buffer.iter().try_for_each(|batch| rows.write(batch)).map_err(in_spool)?;
        self.buffers.push(buffer.len());
        Ok(())
    }

    /// Gives back its memory, for a long wait. No more rows may be added.
    pub fn park(&self) -> Result<()> {
        let mut rows = self.rows.lock();
        if rows.get_mut().seek(SeekFrom::End(0))? > PARKED_MEMORY_BYTES {
            rows.get_mut().roll()?;
        }
        Ok(())
    }

    /// Feeds all rows to `sink`, which makes a copy of its own.
    pub(super) async fn replay(&self, layout: &Arc<Layout>, sink: &mut Sink) -> Result<()> {
        let file = Replay { rows: self.rows.clone(), position: 0 };
        let mut batches = StreamReader::try_new(BufReader::new(file), None)?;
        for &count in &self.buffers {
            // Folding is not associative once rows retract, so buffers that were apart stay apart.
            if layout.rules.folds() {
                sink.flush().await?;
            }
            for _ in 0..count {
                let batch;
                (batch, batches) = spawn_blocking(move || (batches.next(), batches)).await?;
                sink.push(batch.ok_or_else(cut_short)?.map_err(in_spool)?).await?;
            }
        }
        Ok(())
    }
}

/// Each has a position of its own, so a spool can be replayed any number of times.
struct Replay {
    rows: Rows,
    position: u64,
}

impl Read for Replay {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let mut rows = self.rows.lock();
        rows.get_mut().seek(SeekFrom::Start(self.position))?;
        rows.get_mut().read(buffer).inspect(|&count| self.position += count as u64)
    }
}

fn cut_short() -> Error {
    Error::internal("the copy of the rows ends early")
}

fn in_spool(error: arrow::error::ArrowError) -> Error {
    Error::from(error).context("cannot keep a copy of the rows in the temporary folder")
}

impl std::fmt::Debug for Spool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Spool").finish_non_exhaustive()
    }
}
