//! Writing Parquet as Java Paimon lays it out, with the columns of a row group encoded in parallel.

mod properties;
mod schema;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType as ArrowType, Field, Float32Type, Float64Type, Schema};
use parking_lot::Mutex;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnDescPtr;

use self::properties::Settings;
pub use self::properties::codec;
use self::schema::{FineTimestamps, message_type, stored_array};
use crate::format::FileWriter;
use crate::io::OutputFile;
use crate::spec::{DataField, Options};
use crate::write::{array_bytes, batch_bytes, cores};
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
        self.pending_bytes + self.leaves().map(ArrowColumnWriter::memory_size).sum::<usize>()
    }

    fn close(mut self: Box<Self>) -> Result<OutputFile> {
        self.finish_row_group()?;
        Ok(self.file.into_inner()?)
    }
}

impl ParquetWriter {
    fn leaves(&self) -> impl Iterator<Item = &ArrowColumnWriter> {
        self.columns.iter().flat_map(|column| &column.leaves)
    }

    fn encoded_bytes(&self) -> usize {
        self.leaves().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    fn start_row_group(&mut self) -> Result<()> {
        let stored = |field: &DataField| {
            let empty = stored_array(&new_empty_array(&field.data_type.to_arrow()), &field.data_type)?;
            Ok(Field::new(&field.name, empty.data_type().clone(), field.data_type.nullable))
        };
        let stored: Vec<Field> = self.fields.iter().map(stored).collect::<Result<_>>()?;
        // The encoders come from a second, discarded file, in which INT96 columns are plain bytes.
        let schema = message_type(&self.fields, FineTimestamps::Bytes)?;
        let properties = self.settings.for_row_group(self.file.schema_descr(), &self.fields, &self.pending)?;
        let model = SerializedFileWriter::new(io::sink(), schema, Arc::new(properties))?;
        let leaves = ArrowRowGroupWriterFactory::new(&model, Arc::new(Schema::new(stored.clone())));
        self.columns =
            stored.into_iter().map(|stored| ColumnEncoder { stored, leaves: Vec::new(), has_nan: false }).collect();
        for (index, leaf) in leaves.create_column_writers(0)?.into_iter().enumerate() {
            self.columns[model.schema_descr().get_column_root_idx(index)].leaves.push(leaf);
        }
        Ok(())
    }

    fn encode_pending(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        if self.columns.is_empty() {
            self.start_row_group()?;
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
        let mut descriptors = self.file.schema_descr().columns().to_vec().into_iter();
        let mut group = self.file.next_row_group()?;
        for column in self.columns.drain(..) {
            for (leaf, descriptor) in column.leaves.into_iter().zip(&mut descriptors) {
                let mut chunk = leaf.close()?;
                // Bounds that leave out NaN would make readers skip it.
                if column.has_nan || descriptor.physical_type() == parquet::basic::Type::INT96 {
                    relabel_without_statistics(&mut chunk, descriptor)?;
                }
                chunk.append_to_row_group(&mut group)?;
            }
        }
        group.close()?;
        Ok(())
    }
}

/// One top-level column of the open row group.
struct ColumnEncoder {
    stored: Field,
    leaves: Vec<ArrowColumnWriter>,
    has_nan: bool,
}

impl ColumnEncoder {
    fn encode(&mut self, array: &ArrayRef, field: &DataField) -> Result<()> {
        self.has_nan |= match array.data_type() {
            ArrowType::Float32 => array.as_primitive::<Float32Type>().values().iter().any(|value| value.is_nan()),
            ArrowType::Float64 => array.as_primitive::<Float64Type>().values().iter().any(|value| value.is_nan()),
            _ => false,
        };
        let values = compute_leaves(&self.stored, &stored_array(array, &field.data_type)?)?;
        Ok(self.leaves.iter_mut().zip(&values).try_for_each(|(leaf, values)| leaf.write(values))?)
    }
}

/// The Arrow writer cannot encode INT96, but its pages are the same as those of 12 fixed bytes.
fn relabel_without_statistics(chunk: &mut ArrowColumnChunk, descriptor: ColumnDescPtr) -> Result<()> {
    let closed = chunk.close_mut();
    let encoded = &closed.metadata;
    closed.metadata = ColumnChunkMetaData::builder(descriptor)
        .set_compression_codec(encoded.compression_codec())
        .set_encodings_mask(*encoded.encodings_mask())
        .set_num_values(encoded.num_values())
        .set_total_compressed_size(encoded.compressed_size())
        .set_total_uncompressed_size(encoded.uncompressed_size())
        .set_data_page_offset(encoded.data_page_offset())
        .set_dictionary_page_offset(encoded.dictionary_page_offset())
        .build()?;
    closed.column_index = None;
    Ok(())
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
