//! `sys.table_health`: which tables need compaction or expiry.

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};

use super::columns::Columns;
use crate::catalog::Identifier;
use crate::compact::Backlog;
use crate::spec::CommitKind;
use crate::{ErrorKind, Result, Table};

/// How far back the last compaction is looked for.
const SEARCHED_SNAPSHOTS: usize = 1000;
const CONCURRENT_READS: usize = 8;

#[derive(Default)]
struct Health {
    snapshots: usize,
    /// `None` for a table with a feature that is not implemented.
    backlog: Option<Backlog>,
    committed_millis: Option<i64>,
    compacted_millis: Option<i64>,
}

pub(super) async fn table_health(tables: Vec<(Identifier, Table)>) -> Result<RecordBatch> {
    let checks: Vec<_> = tables.iter().map(|(_, table)| health(table)).collect();
    let healths: Vec<_> = stream::iter(checks).buffered(CONCURRENT_READS).try_collect().await?;
    let rows: Vec<_> = tables.iter().map(|(name, _)| name).zip(healths).collect();
    Columns::of(&rows)
        .text("database_name", |row| &row.0.database)
        .text("table_name", |row| &row.0.table)
        .long("snapshots", |row| row.1.snapshots as i64)
        .long("files", |row| row.1.backlog.as_ref().map(|backlog| backlog.files as i64))
        .long("file_bytes", |row| row.1.backlog.as_ref().map(|backlog| backlog.bytes))
        .long("small_files", |row| row.1.backlog.as_ref().map(|backlog| backlog.small_files as i64))
        .long("max_sorted_runs", |row| row.1.backlog.as_ref()?.sorted_runs.map(|runs| runs as i64))
        .millis("last_commit_time", |row| row.1.committed_millis)
        .millis("last_compaction_time", |row| row.1.compacted_millis)
        .finish()
}

async fn health(table: &Table) -> Result<Health> {
    let Some(latest) = table.latest_snapshot().await? else {
        return Ok(Health { backlog: Some(Backlog::default()), ..Health::default() });
    };
    let backlog = match Backlog::of(table, &latest).await {
        Err(error) if error.kind() == ErrorKind::Unsupported => None,
        other => Some(other?),
    };
    let ids = table.snapshot_range().await?;
    let reads: Vec<_> = ids.iter().rev().take(SEARCHED_SNAPSHOTS).map(|id| table.snapshot(*id)).collect();
    let mut snapshots = stream::iter(reads).buffered(CONCURRENT_READS);
    let mut compacted_millis = None;
    while compacted_millis.is_none()
        && let Some(Some(snapshot)) = snapshots.try_next().await?
    {
        compacted_millis = (snapshot.commit_kind == CommitKind::Compact).then_some(snapshot.time_millis);
    }
    Ok(Health { snapshots: ids.len(), backlog, committed_millis: Some(latest.time_millis), compacted_millis })
}
