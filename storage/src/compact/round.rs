//! One compaction from end to end: choose the work on the latest snapshot, do it in parallel, and commit it as one.

use std::collections::HashSet;
use std::sync::Arc;

use super::bucket::{Bucket, BucketId, total_size};
use super::job::Outcome;
use super::pace::Control;
use super::settings::{Producer, Settings};
use super::task::{self, Action, Task};
use super::{Strategy, crew, postponed, small_files, universal};
use crate::commit::{self, Change, FileEdits, Work};
use crate::spec::{BinaryRow, Options, Snapshot};
use crate::write::Staged;
use crate::{ErrorKind, Result, Table};

/// Each lost race means that another writer changed the same files.
const MOST_LOST_RACES: usize = 16;

#[derive(Debug, Clone)]
pub(super) struct Request {
    pub table: Table,
    /// Already part of the table's schema, and kept if that has to be loaded again.
    pub options: Options,
    pub buckets: HashSet<BucketId>,
    pub strategy: Strategy,
    /// The files of an overwrite. Like the overwrite itself, their compaction leaves no changelog.
    pub unlogged: HashSet<String>,
    /// The snapshot that was loaded last, which keeps its files from expiring.
    pub pinned: Option<Arc<Snapshot>>,
}

impl Request {
    pub fn new(table: Table, buckets: HashSet<BucketId>, strategy: Strategy) -> Self {
        Self { table, options: Options::default(), buckets, strategy, unlogged: HashSet::new(), pinned: None }
    }

    pub async fn run(mut self, control: &Control) -> Result<()> {
        let mut lost = 0;
        while !self.buckets.is_empty() {
            control.check()?;
            match self.round(control).await {
                Ok(unfinished) => self.buckets = unfinished,
                Err(error) if error.kind() == ErrorKind::Conflict && lost < MOST_LOST_RACES => {
                    commit::check_same_table(&self.table).await?;
                    self.reload().await?;
                    lost += 1;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn reload(&mut self) -> Result<()> {
        let table = &self.table;
        let latest = table.reload().await?;
        if let Some(latest) = latest.filter(|latest| latest.schema().id > table.schema().id) {
            commit::check_same_table(table).await?;
            self.table = latest.with_options(&self.options);
        }
        Ok(())
    }

    /// The buckets, in the latest snapshot.
    pub async fn load(&mut self) -> Result<Vec<Bucket>> {
        let Some(snapshot) = self.table.latest_snapshot().await? else { return Ok(Vec::new()) };
        self.load_from(snapshot).await
    }

    pub async fn load_from(&mut self, snapshot: Arc<Snapshot>) -> Result<Vec<Bucket>> {
        let partitions: HashSet<&BinaryRow> = self.buckets.iter().map(|(partition, _)| partition).collect();
        let manifests = self.table.data_manifests(&snapshot).await?;
        let mut entries = self.table.live_files(&manifests, |partition| Ok(partitions.contains(partition))).await?;
        entries.retain(|entry| self.buckets.contains(&(entry.partition.clone(), entry.bucket)));
        // Rewriting a file under an older schema than its own would lose columns.
        if entries.iter().any(|entry| entry.file.schema_id > self.table.schema().id) {
            self.reload().await?;
        }
        Bucket::group(&self.table, self.pinned.insert(snapshot), entries).await
    }

    /// Returns the buckets that need another round.
    async fn round(&mut self, control: &Control) -> Result<HashSet<BucketId>> {
        let buckets = self.load().await?;
        let table = postponed::with_real_buckets(&self.table)?;
        let settings = Settings::new(table.schema())?;
        let (mut tasks, mut unfinished) = (Vec::new(), HashSet::new());
        for bucket in buckets.into_iter().filter(|_| !settings.write_only).map(Arc::new) {
            let producer = if self.is_overwritten(&bucket) { Producer::Never } else { settings.producer };
            let task = |action| Task { bucket: bucket.clone(), action, strategy: self.strategy, producer };
            if !settings.keyed {
                let packs = small_files::pick(&table, &settings, &bucket, self.strategy).await?;
                tasks.extend(packs.into_iter().map(Action::Concatenate).map(task));
            } else if let Some(unit) = universal::pick(&settings, &bucket, self.strategy) {
                unfinished.extend(unit.partial.then(|| (bucket.partition.clone(), bucket.number)));
                tasks.push(task(Action::Merge(unit)));
            }
        }
        if tasks.is_empty() {
            return Ok(unfinished);
        }
        tasks.sort_by_cached_key(|task| -total_size(task.files()));
        let (staged, outcomes) = match crew::delegate(&table, &tasks, control).await? {
            Some(done) => done,
            None => task::run_all(&table, &tasks, control).await?,
        };
        control.check()?;
        commit_outcomes(staged, &tasks, outcomes).await?;
        Ok(unfinished)
    }

    fn is_overwritten(&self, bucket: &Bucket) -> bool {
        bucket.files.iter().all(|file| self.unlogged.contains(&file.entry.file.file_name))
    }
}

async fn commit_outcomes(staged: Staged, tasks: &[Task], outcomes: Vec<Outcome>) -> Result<()> {
    let (mut edits, mut seen) = (FileEdits::default(), Vec::new());
    for (task, outcome) in tasks.iter().zip(outcomes).filter(|(_, outcome)| !outcome.removed.is_empty()) {
        outcome.removed.iter().for_each(|file| edits.remove(file));
        outcome.hidden.iter().for_each(|(file, rows)| edits.hide(file, rows.iter().map(u64::from)));
        if staged.layout().is_keyed() {
            seen.extend(task.bucket.files.iter().map(|file| file.entry.clone()));
        }
    }
    if edits.is_empty() {
        return Ok(());
    }
    let table = staged.layout().table.clone();
    let change = Change { edits, compacted: Some(seen), ..Change::new(staged) };
    commit::submit(&table, Work::Change(Box::new(change))).await
}
