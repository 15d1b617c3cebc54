//! The upkeep that follows commits. A commit only tags and retires snapshots; all else runs in the background.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::expire::{Retention, retire_changelogs, retire_snapshots};
use super::{consumers, sweep, tags};
use crate::commit::check_same_table;
use crate::spec::{BucketMode, TableSchema};
use crate::{Result, Table};

/// Lets a burst of commits share one round.
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
/// A pause is this many times as long as the round before it, which bounds upkeep's share of the machine.
const PAUSE_FACTOR: u32 = 20;
const DEFAULT_PARTITION_CHECK_INTERVAL: Duration = Duration::from_secs(3600);

/// By the folder of a table's snapshots.
#[derive(Debug, Default)]
pub(crate) struct Schedule {
    /// The tables that have a task, each as its last commit saw it if another round is due.
    due: Mutex<HashMap<String, Option<Table>>>,
    partitions_checked: Mutex<HashMap<String, Instant>>,
}

/// The commit stands whatever happens here.
pub(crate) async fn after_commit(table: &Table, schema_id: i64) {
    let retire = async {
        // What may be deleted is for the table's current options to say, not for those that a statement ran under.
        let Some(stored) = table.io().try_read(&table.schema_path(schema_id)).await? else { return Ok(()) };
        let stored = table.with_schema(Arc::new(TableSchema::from_json(&stored)?));
        // First, so that no snapshot expires which is due for a tag.
        if let Err(error) = stored.create_automatic_tags().await {
            tracing::warn!(table = table.name(), %error, "a tag could not be created");
        }
        if !is_automatic(&stored) {
            return Ok(());
        }
        let options = &stored.schema().options;
        let keep_changelogs = Retention::of_changelogs(options)?.is_some();
        let retired = retire_snapshots(&stored, &Retention::of_snapshots(options)?, keep_changelogs).await;
        run_later(&stored);
        retired.map(drop)
    };
    if let Err(error) = retire.await {
        tracing::warn!(table = table.name(), %error, "snapshots could not be expired");
    }
}

fn is_automatic(table: &Table) -> bool {
    let schema = table.schema();
    !schema.options.is("write-only", "true")
        && !schema.options.is("write.compaction-skip", "true")
        && !matches!(schema.bucket_mode(), Ok(BucketMode::Postponed))
}

pub(super) fn run_later(table: &Table) {
    let (storage, key) = (table.storage().clone(), table.snapshot_dir());
    if storage.upkeep.due.lock().insert(key.clone(), Some(table.clone())).is_some() {
        return;
    }
    tokio::spawn(async move {
        let mut pause = SHORTEST_PAUSE;
        loop {
            tokio::time::sleep(pause).await;
            let Some(table) = storage.upkeep.take(&key) else { return };
            let started = Instant::now();
            // A table that has been dropped, replaced or renamed since is no longer ours to tend.
            if let Err(error) = round(&table).await
                && check_same_table(&table).await.is_ok()
            {
                tracing::warn!(table = table.name(), %error, "background upkeep failed");
            }
            pause = SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR);
        }
    });
}

async fn round(table: &Table) -> Result<()> {
    check_same_table(table).await?;
    // One that fails does not hold up the others.
    let mut outcomes = Vec::new();
    // The options may have been altered since the commit, and then the next commit brings the new ones.
    if is_automatic(table) && !table.io().exists(&table.schema_path(table.schema().id + 1)).await? {
        outcomes.push(consumers::expire(table).await);
        outcomes.push(tags::retire_expired(table, None).await.map(drop));
        outcomes.push(retire_changelogs(table).await);
        if table.storage().upkeep.partitions_are_due(table)? {
            outcomes.push(table.expire_partitions(chrono::Utc::now().naive_utc()).await.map(drop));
        }
    }
    if sweep::sweep(table).await? {
        table.storage().upkeep.due.lock().entry(table.snapshot_dir()).or_default().get_or_insert_with(|| table.clone());
    }
    outcomes.into_iter().collect()
}

impl Schedule {
    /// With nothing due, the table's task is to end.
    fn take(&self, key: &str) -> Option<Table> {
        let mut due = self.due.lock();
        let table = due.get_mut(key)?.take();
        if table.is_none() {
            due.remove(key);
        }
        table
    }

    /// As in a Java writer, the first check comes one interval after the first commit.
    fn partitions_are_due(&self, table: &Table) -> Result<bool> {
        let options = &table.schema().options;
        if options.get("partition.expiration-time").is_none() {
            return Ok(false);
        }
        let interval = options.duration("partition.expiration-check-interval")?;
        let mut checked = self.partitions_checked.lock();
        let checked = checked.entry(table.snapshot_dir()).or_insert_with(Instant::now);
        let is_due = checked.elapsed() >= interval.unwrap_or(DEFAULT_PARTITION_CHECK_INTERVAL)
            || options.is("end-input.check-partition-expire", "true");
        if is_due {
            *checked = Instant::now();
        }
        Ok(is_due)
    }
}
