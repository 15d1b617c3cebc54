//! Giving the rows of a postponed bucket (`'bucket' = '-2'`) their real buckets.

use arrow::array::RecordBatch;
use tokio::task::spawn_blocking;

use super::Strategy;
use super::round::Request;
use crate::commit::{self, Change, FileEdits, Work};
use crate::spec::{BinaryRow, BucketMode, DataField, Options, POSTPONED_BUCKET};
use crate::write::{Base, Layout, Sink};
use crate::{Result, Table};

const DEFAULT_BUCKETS: i32 = 4;

fn with_buckets(table: &Table, buckets: i32) -> Table {
    table.with_options(&Options([("bucket".to_owned(), buckets.to_string())].into()))
}

/// The table as the writers of its real buckets see it.
pub(super) fn with_real_buckets(table: &Table) -> Result<Table> {
    if table.schema().bucket_mode()? != BucketMode::Postponed {
        return Ok(table.clone());
    }
    Ok(with_buckets(table, table.schema().options.parse("postpone.default-bucket-num")?.unwrap_or(DEFAULT_BUCKETS)))
}

/// Replays a partition's postponed rows, in the order in which they were written, and commits them at level 0.
pub(super) async fn settle(table: &Table, partition: &BinaryRow) -> Result<()> {
    let mut request = Request::new(table.clone(), [(partition.clone(), POSTPONED_BUCKET)].into(), Strategy::Minor);
    let Some(mut files) = request.load().await?.pop().map(|bucket| bucket.files) else { return Ok(()) };
    files.sort_by_key(|file| file.entry.file.creation_time_millis);
    let table = &request.table;
    let live =
        commit::LiveBuckets::load(table, table.latest_snapshot().await?.as_deref(), |row| row == partition).await?;
    let table = match live.all().find(|entry| entry.bucket != POSTPONED_BUCKET) {
        Some(placed) => with_buckets(table, placed.total_buckets),
        None => with_real_buckets(table)?,
    };
    let layout = Layout::new(table.clone())?;
    let fields: Vec<DataField> = table.schema().fields.iter().cloned().chain([DataField::value_kind()]).collect();
    let (mut sink, mut edits) = (Sink::new(&layout, Base::Latest { headroom: 0 })?, FileEdits::default());
    for file in &files {
        let mut rows = table.read_stored(file, &fields).await?;
        while let (Some(columns), rest) = spawn_blocking(move || (rows.next(), rows)).await? {
            rows = rest;
            sink.push(RecordBatch::try_new(layout.row_schema.clone(), columns?)?).await?;
        }
        edits.remove(file);
    }
    let change = Change { edits, ..Change::new(sink.finish().await?) };
    commit::submit(&table, Work::Change(Box::new(change))).await
}
