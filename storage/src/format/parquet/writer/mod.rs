//! Writing Parquet as Java Paimon lays it out, with the columns of a row group encoded in parallel.

mod column;
mod flat;
mod properties;
mod schema;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use parquet::file::writer::SerializedFileWriter;

use self::column::ColumnEncoder;
use self::properties::Settings;
pub use self::properties::codec;
use self::schema::{FineTimestamps, message_type};
use crate::cores::cores;
use crate::format::FileWriter;
use crate::io::OutputFile;
use crate::spec::{DataField, Options};
use crate::write::{array_bytes, batch_bytes};
use crate::{Error, Result};

const ROW_GROUP_ROWS: usize = 1_000_000;
/// Rows wait until there are this many bytes of them, so that a thread has enough to do.
const PENDING_BYTES: usize = 16 << 20;
const PARALLEL_BYTES: usize = 1 << 20;
/// A guess at how much waiting rows will shrink.
const COMPRESSION_RATIO: usize = 4;

/// Threads that are encoding now, for any file.
static ENCODING_THREADS: AtomicUsize = AtomicUsize::new(0);

pub fn create(
    file: OutputFile,
    fields: &[DataField],
    compression: &str,
    options: &Options,
) -> Result<Box<dyn FileWriter>> {
    let settings = Settings::new(compression, options)?;
    let schema = message_type(fields, FineTimestamps::Int96)?;
    Ok(Box::new(ParquetWriter {
        file: SerializedFileWriter::new(file, schema, Arc::new(settings.for_file()))?,
        fields: fields.to_vec(),
        settings,
        pending: Vec::new(),
        pending_bytes: 0,
        columns: Vec::new(),
        group_rows: 0,
    }))
}

struct ParquetWriter {
    file: SerializedFileWriter<OutputFile>,
    fields: Vec<DataField>,
    settings: Settings,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
    /// The open row group, if any.
    columns: Vec<ColumnEncoder>,
    /// Its rows, pending ones included.
    group_rows: usize,
}

impl FileWriter for ParquetWriter {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut written = 0;
        while written < batch.num_rows() {
            let rows = batch.slice(written, (batch.num_rows() - written).min(ROW_GROUP_ROWS - self.group_rows));
            written += rows.num_rows();
            self.group_rows += rows.num_rows();
            self.pending_bytes += batch_bytes(&rows);
            self.pending.push(rows);
            if self.pending_bytes >= PENDING_BYTES.min(self.settings.row_group_bytes) {
                self.encode_pending()?;
            }
            if self.group_rows == ROW_GROUP_ROWS || self.encoded_bytes() >= self.settings.row_group_bytes {
                self.finish_row_group()?;
            }
        }
        Ok(())
    }

    fn size(&self) -> u64 {
        (self.file.bytes_written() + self.encoded_bytes() + self.pending_bytes / COMPRESSION_RATIO) as u64
    }

    fn memory_size(&self) -> usize {
        self.pending_bytes + self.columns.iter().map(ColumnEncoder::memory_size).sum::<usize>()
    }

    fn close(mut self: Box<Self>) -> Result<OutputFile> {
        self.finish_row_group()?;
        Ok(self.file.into_inner()?)
    }
}

impl ParquetWriter {
    fn encoded_bytes(&self) -> usize {
        self.columns.iter().map(ColumnEncoder::size).sum()
    }

    fn encode_pending(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        if self.columns.is_empty() {
            let properties = self.settings.for_row_group(self.file.schema_descr(), &self.fields, &self.pending)?;
            self.columns = ColumnEncoder::for_fields(&self.fields, self.file.schema_descr(), properties)?;
        }
        let (batches, bytes) = (std::mem::take(&mut self.pending), std::mem::take(&mut self.pending_bytes));
        let mut jobs: Vec<_> = self.columns.iter_mut().enumerate().collect();
        // Jobs are taken from the end, and the largest should start first.
        jobs.sort_by_cached_key(|&(index, _)| array_bytes(batches[0].column(index)));
        run_in_parallel(jobs, bytes >= PARALLEL_BYTES, |(index, column)| {
            batches.iter().try_for_each(|batch| column.encode(batch.column(index), &self.fields[index]))
        })
    }

    fn finish_row_group(&mut self) -> Result<()> {
        self.encode_pending()?;
        if std::mem::take(&mut self.group_rows) == 0 {
            return Ok(());
        }
        let mut group = self.file.next_row_group()?;
        self.columns.drain(..).try_for_each(|column| column.append_to(&mut group))?;
        group.close()?;
        Ok(())
    }
}

/// Runs the jobs on this thread and, if `share`, on the cores that no other file is being encoded on.
fn run_in_parallel<T: Send>(jobs: Vec<T>, share: bool, run: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            ENCODING_THREADS.fetch_sub(1, Ordering::Relaxed);
        }
    }
    let idle = cores().saturating_sub(ENCODING_THREADS.load(Ordering::Relaxed) + 1);
    let helpers = if share { idle.min(jobs.len().saturating_sub(1)) } else { 0 };
    let jobs = Mutex::new(jobs);
    let work = || {
        ENCODING_THREADS.fetch_add(1, Ordering::Relaxed);
        let _counted = Counted;
        std::iter::from_fn(|| jobs.lock().pop()).try_for_each(&run)
    };
    std::thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        let helpers: Vec<_> =
            (0..helpers).flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, work)).collect();
        helpers.into_iter().fold(work(), |result, helper| {
            result.and(helper.join().unwrap_or_else(|_| Err(Error::internal("a Parquet encoder failed"))))
        })
    })
}
