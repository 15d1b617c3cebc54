//! The compaction that a write sets off.

use std::collections::HashSet;
use std::sync::Arc;

use super::bucket::{Bucket, BucketId, level};
use super::round::Request;
use super::settings::Settings;
use super::{Strategy, universal};
use crate::commit::check_same_table;
use crate::merge::MergeRules;
use crate::spec::{CommitKind, FileKind, ManifestEntry, Snapshot};
use crate::{Error, ErrorKind, Result, Table};

/// How often the compaction that shows a write's rows may fail.
const MOST_TRIES: usize = 3;

/// A write that has just been committed.
#[derive(Debug)]
pub(crate) struct Written {
    pub table: Table,
    pub snapshot: Snapshot,
    pub buckets: HashSet<BucketId>,
    /// The new files, unless queries read them even at level 0.
    pub hidden: HashSet<String>,
    /// The new files, if they replaced their partitions.
    pub overwriting: HashSet<String>,
}

impl Written {
    /// Returns when the write may be acknowledged. It stands whatever happens here, so a failure is only logged,
    /// unless it leaves the write's rows hidden.
    pub async fn compact(mut self) -> Result<()> {
        self.buckets.retain(|&(_, bucket)| bucket >= 0);
        if self.buckets.is_empty() || self.snapshot.commit_kind == CommitKind::Compact {
            return Ok(());
        }
        let mut tries = 0;
        loop {
            tries += 1;
            let Err(error) = self.try_compact().await else { return Ok(()) };
            tracing::warn!(table = self.table.name(), %error, "the compaction after a write failed");
            if !self.is_hidden().await.unwrap_or(true) {
                return Ok(());
            }
            if tries == MOST_TRIES {
                let name = self.table.name();
                // Never a conflict, which would have the statement run twice.
                let message = format!(
                    "the write to table {name} is committed, so do not repeat it, but its rows stay hidden until \
                     the next write or CALL sys.compact: {error}"
                );
                return Err(Error::new(ErrorKind::Io, message));
            }
        }
    }

    /// Whether queries leave out some of the new files.
    async fn is_hidden(&self) -> Result<bool> {
        if self.hidden.is_empty() || !MergeRules::new(self.table.schema())?.hides_level_zero() {
            return Ok(false);
        }
        let buckets = Request::new(self.table.clone(), self.buckets.clone(), Strategy::Minor).load().await?;
        let mut files = buckets.iter().flat_map(|bucket| &bucket.files);
        let waits = files.any(|file| level(file) == 0 && self.hidden.contains(&file.entry.file.file_name));
        // The snapshot that shows them may be one whose commit failed before it was durable.
        self.sync_snapshots().await?;
        // A table that has gone may have been renamed.
        Ok(waits || self.table.disappearance().await.is_some_and(|error| error.kind() == ErrorKind::NotFound))
    }

    async fn sync_snapshots(&self) -> Result<()> {
        self.table.io().sync_dir(&self.table.snapshot_dir()).await
    }

    async fn try_compact(&mut self) -> Result<()> {
        self.follow_alter().await?;
        let settings = Settings::new(self.table.schema())?;
        if settings.write_only {
            return Ok(());
        }
        let mut request = Request::new(self.table.clone(), self.buckets.clone(), Strategy::Minor);
        request.unlogged.clone_from(&self.overwriting);
        let mut awaited = settings.awaited;
        if let Some(commits) = settings.full_every_commits
            && let Some(buckets) = due_for_full(&self.table, self.snapshot.clone(), commits, &settings).await?
        {
            request.buckets.extend(buckets);
            (request.strategy, awaited) = (Strategy::Full, true);
        }
        if settings.keyed && !awaited {
            let buckets = request.load_from(Arc::new(self.snapshot.clone())).await?;
            if buckets.iter().all(|bucket| universal::pick(&settings, bucket, Strategy::Minor).is_none()) {
                return Ok(());
            }
            // Writers that outrun compaction wait for it, or queries would get ever slower.
            awaited = buckets.iter().any(|bucket| universal::run_count(bucket) > settings.stop_runs);
        }
        let compactors = &self.table.storage().compactors;
        if !awaited {
            compactors.run_later(request);
            return Ok(());
        }
        compactors.run_now(request.clone()).await.inspect_err(|_| compactors.run_later(request))?;
        if !settings.rules.hides_level_zero() || self.hidden.is_empty() {
            return Ok(());
        }
        // A compaction finds nothing to do in a table that was renamed under it, or after one that is not durable yet.
        futures::try_join!(check_same_table(&self.table), self.sync_snapshots()).map(drop)
    }

    /// An ALTER that hides level 0 compacts before and after it takes effect, and a write may land later still.
    async fn follow_alter(&mut self) -> Result<()> {
        let table = &self.table;
        if table.is_local()
            && table.io().exists(&table.schema_path(self.snapshot.schema_id + 1)).await?
            && let Some(altered) = table.reload().await?
            && MergeRules::new(altered.schema())?.hides_level_zero()
        {
            self.table = altered;
        }
        Ok(())
    }
}

/// The buckets of the last `commits` writes, if the first of these writes still waits for a full compaction.
///
/// The snapshots do the counting, so that it survives restarts and includes the writes of others.
async fn due_for_full(
    table: &Table,
    latest: Snapshot,
    commits: usize,
    settings: &Settings,
) -> Result<Option<HashSet<BucketId>>> {
    let (mut writes, mut next) = (Vec::new(), Some(Arc::new(latest)));
    while let Some(snapshot) = next.take().filter(|_| writes.len() < commits) {
        if matches!(snapshot.commit_kind, CommitKind::Append | CommitKind::Overwrite) {
            writes.push(snapshot.clone());
        }
        if snapshot.id == 1 && writes.len() < commits {
            return Ok(None);
        }
        next = table.snapshot(snapshot.id - 1).await?;
    }
    let mut buckets = HashSet::new();
    for (age, write) in writes.iter().rev().enumerate() {
        let mut added = table.live_files(&table.delta_manifests(write).await?, |_| Ok(true)).await?;
        added.retain(|entry| entry.kind == FileKind::Add && entry.bucket >= 0);
        buckets.extend(added.iter().map(|entry| (entry.partition.clone(), entry.bucket)));
        if age == 0 {
            let live = Request::new(table.clone(), buckets.clone(), Strategy::Full).load().await?;
            if !live.iter().any(|bucket| added.iter().any(|entry| still_waits(settings, bucket, entry))) {
                return Ok(None);
            }
        }
    }
    Ok(Some(buckets))
}

fn still_waits(settings: &Settings, bucket: &Bucket, written: &ManifestEntry) -> bool {
    (&bucket.partition, bucket.number) == (&written.partition, written.bucket)
        && bucket.files.iter().any(|file| match settings.keyed {
            true => {
                level(file) < settings.top_level
                    && file.entry.file.min_sequence_number <= written.file.max_sequence_number
            }
            false => file.entry.file.file_name == written.file.file_name,
        })
}
