//! COMMIT. One table takes one ordinary snapshot. Several take three steps:
//!
//! 1. Each table is reserved with a [`Mark`], and the snapshot that is to follow the mark is prepared.
//! 2. One [`Record`] decides. From then on the transaction is committed, whatever happens to this process.
//! 3. The prepared snapshots are published.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt, stream};

use super::draft::Draft;
use super::mark::Mark;
use super::record::{Part, Record};
use super::tip::Tip;
use crate::commit::{self, Contention, Effect, Published, publish_snapshot, snapshot_of};
use crate::compact::Written;
use crate::spec::{CommitKind, Snapshot};
use crate::write::{NewFiles, TableWriter, WriteMode};
use crate::{Error, ErrorKind, Result, Table};

const FILES_CHECKED_AT_ONCE: usize = 32;
/// A commit that others took for abandoned asks for twice the time on its next try, up to so many times.
const MOST_DOUBLINGS: u32 = 8;

pub(super) async fn commit(mut drafts: Vec<Draft>) -> Result<()> {
    let outcome = match &drafts[..] {
        // Such a transaction can share a snapshot with the small writes of others.
        [draft] if draft.plain_rows().is_some() => append(draft).await,
        _ => publish(&mut drafts).await,
    };
    outcome.map_err(|error| match error.kind() {
        ErrorKind::NotFound => Error::conflict(error),
        _ => error,
    })
}

async fn append(draft: &Draft) -> Result<()> {
    let Some((table, batches)) = draft.plain_rows() else { return Ok(()) };
    let batches: Vec<_> = batches.cloned().collect();
    let mut writer = TableWriter::new(table, WriteMode::Append).await?;
    for batch in batches {
        writer.write_admitted(batch).await?;
    }
    writer.commit().await.map(drop)
}

async fn publish(drafts: &mut [Draft]) -> Result<()> {
    for draft in drafts.iter() {
        commit::give_way(&draft.table).await;
    }
    let mut holds = Vec::new();
    for draft in drafts.iter() {
        holds.push(commit::hold(&draft.table).await?);
    }
    let written = match drafts {
        [draft] => one_table(draft, &mut Contention::start()).await?.into_iter().collect(),
        _ => several_tables(drafts, &mut Contention::start()).await?,
    };
    drop(holds);
    join_all(written.into_iter().map(commit::follow_up)).await.into_iter().collect()
}

async fn one_table(draft: &mut Draft, tries: &mut Contention) -> Result<Option<Written>> {
    loop {
        let (parent, tip) = on_latest(draft).await?;
        if tip.is_empty() {
            return Ok(None);
        }
        check_files(draft, &tip).await?;
        let (table, metadata) = (as_first_written(draft), NewFiles::new(draft.table.io()));
        let snapshot = snapshot_of(&table, parent.as_deref(), tip.effect(), &metadata).await?;
        match publish_snapshot(&table, parent.as_deref(), &snapshot, &metadata).await? {
            Published::Yes => {
                tip.keep_files();
                return Ok(Some(written(draft, &tip, snapshot)));
            }
            Published::Unknown(error) => {
                tip.keep_files();
                return Err(error);
            }
            Published::No => tries.lost(&table).await?,
        }
    }
}

async fn several_tables(drafts: &mut [Draft], tries: &mut Contention) -> Result<Vec<Written>> {
    let Some((table, Some(warehouse))) = drafts.first().map(|draft| (draft.table.clone(), draft.warehouse.clone()))
    else {
        return Err(Error::internal("tables without a common warehouse were written together"));
    };
    // A catalog's lock is one table's, so it cannot stand in here.
    if !table.io().publishes_safely(&table.snapshot_path(1)).await? {
        return Err(Error::unsupported(format!(
            "a transaction that writes several tables is not supported in {warehouse}: the store ignores conditional \
             writes. Nothing was committed"
        )));
    }
    let mut attempt = 0;
    loop {
        // Most conflicts show here, before any table is touched.
        try_join_all(drafts.iter_mut().map(on_latest)).await?;
        let lease = table.storage().transaction_lease.saturating_mul(1 << MOST_DOUBLINGS.min(attempt));
        let record = Record::new(table.io(), &warehouse, uuid::Uuid::new_v4());
        let mut reserved = Vec::new();
        match prepare(drafts, &record, lease, tries, &mut reserved).await {
            Ok(true) if decide(&record, &reserved).await? => return complete(drafts, &record, reserved).await,
            Ok(_) => record.abort_quietly().await,
            Err(error) => {
                record.abort_quietly().await;
                return Err(error);
            }
        }
        tries.lost(&table).await?;
        attempt += 1;
    }
}

/// A table that has its mark.
struct Reserved {
    tip: Arc<Tip>,
    part: Part,
    /// The manifests of the part's snapshot.
    metadata: NewFiles,
}

/// Returns false if a writer that knows nothing of marks got in the way.
async fn prepare(
    drafts: &mut [Draft],
    record: &Record,
    lease: Duration,
    tries: &mut Contention,
    reserved: &mut Vec<Reserved>,
) -> Result<bool> {
    for draft in drafts.iter_mut() {
        let (mark, tip) = reserve(draft, record, lease, tries).await?;
        let metadata = NewFiles::new(draft.table.io());
        let mut snapshot = snapshot_of(&as_first_written(draft), Some(&mark), tip.effect(), &metadata).await?;
        snapshot.commit_user = record.commit_user();
        reserved.push(Reserved { tip, part: record.part(&draft.table, mark, snapshot), metadata });
    }
    // One time for all, from when the last mark stood, so that a reader who goes by time finds all or none.
    let time_millis = reserved.iter().map(|table| table.part.snapshot.time_millis).max().unwrap_or_default();
    for (draft, table) in drafts.iter().zip(reserved.iter_mut()) {
        table.part.snapshot.time_millis = time_millis;
        table.metadata.durable().await?;
        check_files(draft, &table.tip).await?;
    }
    for (draft, table) in drafts.iter().zip(reserved.iter()) {
        if draft.table.stored_latest().await?.as_deref() != Some(&table.part.mark) {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn reserve(
    draft: &mut Draft,
    record: &Record,
    lease: Duration,
    tries: &mut Contention,
) -> Result<(Snapshot, Arc<Tip>)> {
    loop {
        let (parent, tip) = on_latest(draft).await?;
        let (table, metadata) = (as_first_written(draft), NewFiles::new(draft.table.io()));
        let mut mark = snapshot_of(&table, parent.as_deref(), Effect::default(), &metadata).await?;
        // Streaming readers skip compactions.
        (mark.commit_kind, mark.commit_user) = (CommitKind::Compact, Mark::new(record, &table, lease).to_string());
        match publish_snapshot(&table, parent.as_deref(), &mark, &metadata).await? {
            Published::Yes => return Ok((mark, tip)),
            Published::No => tries.lost(&table).await?,
            // Without a record, it changes nothing either way.
            Published::Unknown(error) => {
                let message = format!("table {} could not be reserved, so nothing was committed", table.name());
                tracing::warn!(%error, message);
                return Err(Error::new(ErrorKind::Io, message));
            }
        }
    }
}

/// Returns false if another writer, tired of waiting, has aborted the attempt.
async fn decide(record: &Record, reserved: &[Reserved]) -> Result<bool> {
    let parts: Vec<Part> = reserved.iter().map(|table| table.part.clone()).collect();
    let (outcome, failure) = match record.decide(parts).await {
        Ok(parts) => (Ok(parts), None),
        // The record may exist all the same. An attempt to abort settles that.
        Err(error) => (record.decide(Vec::new()).await, Some(error)),
    };
    if outcome.as_ref().is_ok_and(Vec::is_empty) {
        return failure.map_or(Ok(false), Err);
    }
    for table in reserved {
        table.tip.keep_files();
        table.metadata.keep();
    }
    outcome.map(|_| true).map_err(commit::unknown_outcome)
}

async fn complete(drafts: &[Draft], record: &Record, reserved: Vec<Reserved>) -> Result<Vec<Written>> {
    let outcomes = join_all(drafts.iter().zip(&reserved).map(|(draft, table)| table.part.publish(&draft.table))).await;
    let (mut done, mut is_complete) = (Vec::new(), true);
    for ((draft, table), outcome) in drafts.iter().zip(reserved).zip(outcomes) {
        match outcome {
            Ok(()) => done.push(written(draft, &table.tip, table.part.snapshot)),
            Err(error) if error.kind() == ErrorKind::Corrupt => return Err(error),
            // The transaction stands, and the table's next reader or writer will publish it.
            Err(error) => {
                tracing::warn!(table = draft.table.name(), %error, "a committed transaction is not yet published");
                is_complete = false;
            }
        }
    }
    if is_complete {
        record.delete_quietly().await;
    }
    Ok(done)
}

async fn on_latest(draft: &mut Draft) -> Result<(super::Pin, Arc<Tip>)> {
    let parent = draft.table.settled_snapshot().await?;
    Ok((parent.clone(), draft.finish_on(parent).await?))
}

/// A commit checks the table's current schema against that of its writer, and the oldest is the hardest test.
fn as_first_written(draft: &Draft) -> Table {
    draft.table.with_schema(draft.first_schema.clone())
}

/// Another process does not know of an open transaction, and may have been told to remove young orphans.
async fn check_files(draft: &Draft, tip: &Tip) -> Result<()> {
    let check = |path: String| async move {
        if draft.table.io().exists(&path).await? { Ok(()) } else { Err(draft.outlived(&path)) }
    };
    stream::iter(tip.needed_files()).map(check).buffer_unordered(FILES_CHECKED_AT_ONCE).boxed().try_collect().await
}

fn written(draft: &Draft, tip: &Tip, snapshot: Snapshot) -> Written {
    let buckets = tip.added().map(|entry| (entry.partition.clone(), entry.bucket)).collect();
    // Our readers do not hide a transaction's files at level 0, so none has to be watched.
    Written { table: draft.table.clone(), snapshot, buckets, hidden: HashSet::new(), overwriting: tip.overwriting() }
}
