use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, SchemaRef};
use futures::stream::BoxStream;
use indicatif::ProgressBar;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};

use super::columns::{fold, type_name};
use super::source::{Input, in_parallel};
use crate::error::Result;

const BATCH_BYTES: i64 = 2 << 20;
const MAX_BATCH_ROWS: i64 = 32_768;

pub struct ParquetFile {
    pub input: Input,
    pub schema: SchemaRef,
}

impl ParquetFile {
    pub fn open(input: Input) -> Result<Self> {
        Ok(Self { schema: reader(&input)?.schema().clone(), input })
    }

    pub fn batches(self, schema: SchemaRef, bar: &ProgressBar) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let builder = reader(&self.input)?;
        let groups = builder.metadata().row_groups().iter();
        let row_bytes = groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).max().unwrap_or(0);
        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).clamp(1, MAX_BATCH_ROWS) as usize;
        let file_bytes_per_row = self.input.size as f64 / builder.metadata().file_metadata().num_rows().max(1) as f64;
        let names: Vec<_> = builder.schema().fields().iter().map(|field| fold(field.name())).collect();
        let positions: Vec<_> =
            schema.fields().iter().map(|field| names.iter().position(|name| *name == fold(field.name()))).collect();
        let mut batches = builder.with_batch_size(batch_rows).build().map_err(|error| self.input.error(error))?;

        let input = Arc::new(self.input);
        let (reading, bar, mut rows_read) = (input.clone(), bar.clone(), 0);
        let read = move || {
            let Some(batch) = batches.next().transpose().map_err(|error| reading.error(error))? else {
                return Ok(None);
            };
            bar.inc((batch.num_rows() as f64 * file_bytes_per_row) as u64);
            let preceding = rows_read;
            rows_read += batch.num_rows();
            Ok(Some((preceding, batch)))
        };
        Ok(in_parallel(read, move |(preceding, batch): (usize, RecordBatch)| {
            let columns = schema.fields().iter().zip(&positions).map(|(field, position)| {
                let missing = || new_null_array(field.data_type(), batch.num_rows());
                let array = position.map_or_else(missing, |position| batch.column(position).clone());
                conform(&array, field).map_err(|(row, cause)| {
                    input.error(format_args!("row {}, column `{}`: {cause}", preceding + row + 1, field.name()))
                })
            });
            Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
        }))
    }
}

/// Ignores the Arrow schema in the footer, so that equal Parquet types agree whichever library wrote them.
fn reader(input: &Input) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    ParquetRecordBatchReaderBuilder::try_new_with_options(input.open()?, options).map_err(|error| input.error(error))
}

/// The error holds the first row that does not fit.
fn conform(array: &ArrayRef, field: &Field) -> Result<ArrayRef, (usize, String)> {
    if !field.is_nullable()
        && let Some(row) = array.logical_nulls().and_then(|nulls| nulls.iter().position(|valid| !valid))
    {
        return Err((row, "the value is NULL, and the column is NOT NULL".to_owned()));
    }
    exact_cast(array, field.data_type()).ok_or_else(|| {
        let row = (0..array.len()).find(|&row| exact_cast(&array.slice(row, 1), field.data_type()).is_none());
        let (from, to) = (type_name(array.data_type()), type_name(field.data_type()));
        (row.unwrap_or(0), format!("this {from} value does not convert exactly to {to}"))
    })
}

/// An upload has one schema, so files whose types differ are brought to one here. Casting back proves nothing lost.
fn exact_cast(array: &ArrayRef, to: &DataType) -> Option<ArrayRef> {
    let from = array.data_type();
    if from == to {
        return Some(array.clone());
    }
    if array.logical_null_count() == array.len() {
        return Some(new_null_array(to, array.len()));
    }
    // Arrow would take a number for a count of days or microseconds.
    if (from.is_numeric() && to.is_temporal()) || (from.is_temporal() && to.is_numeric()) {
        return None;
    }
    let options = CastOptions { safe: false, ..Default::default() };
    let cast = cast_with_options(array, to, &options).ok()?;
    (cast_with_options(&cast, from, &options).ok()?.as_ref() == array.as_ref()).then_some(cast)
}
