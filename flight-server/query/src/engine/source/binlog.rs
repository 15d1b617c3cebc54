//! `$binlog` over a changelog, where the two rows of an update become one.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat_batches, take};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use paimon_storage::TableView;
use paimon_storage::scan::Predicate;
use paimon_storage::spec::arrow_schema;

use crate::engine::kernels::collection::lists;
use crate::{Error, Result};

#[derive(Debug)]
struct PairedChanges {
    view: TableView,
    schema: SchemaRef,
}

pub(super) fn provider(view: TableView) -> Result<Arc<dyn TableProvider>> {
    let schema = pair(&RecordBatch::new_empty(arrow_schema(&view.fields())))?.schema();
    Ok(Arc::new(StreamingTable::try_new(schema.clone(), vec![Arc::new(PairedChanges { view, schema })])?))
}

impl PartitionStream for PairedChanges {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let view = self.view.clone();
        let batches = stream::once(async move {
            let stored = view.read((0..view.fields().len()).collect(), Predicate::True).await?;
            Ok::<_, Error>(stream::try_unfold(stored.fuse(), next_whole))
        });
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.try_flatten().map_err(Into::into)))
    }
}

type Stored = stream::Fuse<BoxStream<'static, paimon_storage::Result<RecordBatch>>>;

/// Takes batches until one does not end between the two rows of an update.
async fn next_whole(mut stored: Stored) -> Result<Option<(RecordBatch, Stored)>> {
    let mut batches = Vec::new();
    while let Some(batch) = stored.try_next().await? {
        let is_whole = batch.column(0).as_string::<i32>().iter().next_back().is_some_and(|kind| kind != Some("-U"));
        batches.push(batch);
        if is_whole {
            break;
        }
    }
    let Some(first) = batches.first() else { return Ok(None) };
    Ok(Some((pair(&concat_batches(first.schema_ref(), &batches)?)?, stored)))
}

/// Each value goes in an array, which for a `+U` starts with that of the `-U` before it.
fn pair(batch: &RecordBatch) -> Result<RecordBatch> {
    let (kinds, rows) = (batch.column(0).as_string::<i32>(), batch.num_rows());
    let goes_on = |row: usize| kinds.value(row) == "-U" && row + 1 < rows && kinds.value(row + 1) == "+U";
    let last_rows: Vec<u32> = (0..rows).filter(|&row| !goes_on(row)).map(|row| row as u32).collect();
    let offsets = OffsetBuffer::new([0].into_iter().chain(last_rows.iter().map(|&row| row as i32 + 1)).collect());
    let mut columns: Vec<ArrayRef> = vec![take(kinds, &UInt32Array::from(last_rows), None)?];
    for values in &batch.columns()[1..] {
        columns.push(lists(offsets.clone(), values.clone(), None)?);
    }
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    Ok(RecordBatch::try_from_iter_with_nullable(names.zip(columns).map(|(name, column)| (name, column, true)))?)
}
