use std::io::Write;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{Stream, TryStreamExt};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::error::{Error, Result};

/// A row group is held in memory until it has this many rows or encoded bytes.
const GROUP_ROWS: usize = 1 << 20;
const GROUP_BYTES: usize = 128 << 20;
/// Batches are gathered up to this size, so that starting threads for them costs little.
const STEP_BYTES: usize = 8 << 20;

pub async fn write(
    schema: SchemaRef,
    mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    destination: impl Write + Send,
) -> Result<()> {
    let mut next = batches.try_next().await?;
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let (mut file, groups) =
        ArrowWriter::try_new(destination, schema.clone(), Some(properties))?.into_serialized_writer()?;
    while next.is_some() {
        let mut columns = groups.create_column_writers(file.flushed_row_groups().len())?;
        let mut rows = 0;
        let size = |columns: &[ArrowColumnWriter]| columns.iter().map(ArrowColumnWriter::memory_size).sum::<usize>();
        while next.is_some() && (rows == 0 || (rows < GROUP_ROWS && size(&columns) < GROUP_BYTES)) {
            let (mut step, mut bytes) = (Vec::new(), 0);
            while let Some(batch) = next.take_if(|_| bytes < STEP_BYTES) {
                rows += batch.num_rows();
                for column in batch.columns() {
                    bytes += column.to_data().get_slice_memory_size()?;
                }
                step.push(batch);
                next = batches.try_next().await?;
            }
            encode(&schema, &step, &mut columns)?;
        }
        let mut group = file.next_row_group()?;
        for column in columns {
            column.close()?.append_to_row_group(&mut group)?;
        }
        group.close()?;
    }
    file.close()?;
    Ok(())
}

/// Encodes the leaf columns side by side.
fn encode(schema: &SchemaRef, batches: &[RecordBatch], columns: &mut [ArrowColumnWriter]) -> Result<()> {
    let mut work: Vec<_> = columns.iter_mut().map(|column| (column, Vec::new())).collect();
    for batch in batches {
        let mut slots = work.iter_mut();
        for (field, array) in schema.fields().iter().zip(batch.columns()) {
            for (leaf, (_, leaves)) in compute_leaves(field, array)?.into_iter().zip(&mut slots) {
                leaves.push(leaf);
            }
        }
    }
    let share = work.len().div_ceil(super::parallelism()).max(1);
    std::thread::scope(|scope| {
        let start = |part: &'_ mut [(&mut ArrowColumnWriter, Vec<_>)]| {
            part.iter_mut().try_for_each(|(column, leaves)| leaves.iter().try_for_each(|leaf| column.write(leaf)))
        };
        let threads: Vec<_> = work.chunks_mut(share).map(|part| scope.spawn(move || start(part))).collect();
        threads.into_iter().try_for_each(|thread| match thread.join() {
            Ok(result) => result.map_err(Error::from),
            Err(panic) => std::panic::resume_unwind(panic),
        })
    })
}
