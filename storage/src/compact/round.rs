//! One compaction from end to end: choose the work on the latest snapshot, do it in parallel, and commit it as one.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::bucket::{Bucket, BucketId, total_size};
use super::job::{Job, Outcome};
use super::merge_tree::MergeTree;
use super::pace::Control;
use super::settings::{Producer, Settings};
use super::universal::{self, Unit};
use super::{Strategy, postponed, small_files};
use crate::commit::{self, Change, FileEdits, Work};
use crate::scan::SplitFile;
use crate::spec::{BinaryRow, Options, Snapshot};
use crate::write::{Layout, Staged, cores};
use crate::{Error, ErrorKind, Result, Table};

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

enum Task {
    Merge(Unit),
    Concatenate(Vec<SplitFile>),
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
        let settings = Arc::new(Settings::new(table.schema())?);
        let (mut tasks, mut unfinished) = (Vec::new(), HashSet::new());
        for bucket in buckets.into_iter().filter(|_| !settings.write_only).map(Arc::new) {
            if !settings.keyed {
                let packs = small_files::pick(&table, &settings, &bucket, self.strategy).await?;
                tasks.extend(packs.into_iter().map(|files| (bucket.clone(), Task::Concatenate(files))));
            } else if let Some(unit) = universal::pick(&settings, &bucket, self.strategy) {
                unfinished.extend(unit.partial.then(|| (bucket.partition.clone(), bucket.number)));
                tasks.push((bucket, Task::Merge(unit)));
            }
        }
        if tasks.is_empty() {
            return Ok(unfinished);
        }
        tasks.sort_by_cached_key(|(_, Task::Merge(Unit { files, .. }) | Task::Concatenate(files))| -total_size(files));

        let staged = Arc::new(Staged::empty(Layout::new(table.clone())?));
        // A failure stops the other jobs, and so does a caller that goes away.
        let control = Control { cancelled: control.cancelled.child_token(), ..control.clone() };
        let _stop_on_drop = control.cancelled.clone().drop_guard();
        let jobs = tasks.into_iter().map(|(bucket, task)| {
            let producer = if self.is_overwritten(&bucket) { Producer::Never } else { settings.producer };
            let (table, settings, staged, control) = (table.clone(), settings.clone(), staged.clone(), control.clone());
            let (job, strategy) =
                (Job { table, settings, bucket, staged, control, runtime: Handle::current() }, self.strategy);
            move || {
                job.control.check()?;
                let outcome = match task {
                    Task::Merge(unit) => MergeTree::compact(&job, &unit, strategy, producer),
                    Task::Concatenate(files) => job.concatenate(files),
                };
                Ok((job.bucket, outcome?))
            }
        });
        let outcomes = run_all(jobs.collect(), &control).await?;
        let staged = Arc::into_inner(staged).ok_or_else(|| Error::internal("a compaction outlived its jobs"))?;
        control.check()?;
        commit_outcomes(staged, outcomes).await?;
        Ok(unfinished)
    }

    fn is_overwritten(&self, bucket: &Bucket) -> bool {
        bucket.files.iter().all(|file| self.unlogged.contains(&file.entry.file.file_name))
    }
}

/// All jobs end before an error is returned, so that no file appears after the clean-up.
async fn run_all<T: Send + 'static>(
    jobs: Vec<impl FnOnce() -> Result<T> + Send + 'static>,
    control: &Control,
) -> Result<Vec<T>> {
    let at_once = if control.hurried.is_cancelled() { cores() } else { cores().div_ceil(2) };
    let mut running = futures::stream::iter(jobs).map(spawn_blocking).buffer_unordered(at_once).boxed();
    let (mut outcomes, mut failure) = (Vec::new(), None);
    while let Some(outcome) = running.next().await {
        match outcome.unwrap_or_else(|error| Err(error.into())) {
            Ok(outcome) => outcomes.push(outcome),
            Err(error) => {
                control.cancelled.cancel();
                failure.get_or_insert(error);
            }
        }
    }
    failure.map_or(Ok(outcomes), Err)
}

async fn commit_outcomes(mut staged: Staged, outcomes: Vec<(Arc<Bucket>, Outcome)>) -> Result<()> {
    let (mut edits, mut seen) = (FileEdits::default(), Vec::new());
    for (bucket, outcome) in outcomes.into_iter().filter(|(_, outcome)| !outcome.removed.is_empty()) {
        outcome.removed.iter().for_each(|file| edits.remove(file));
        outcome.hidden.iter().for_each(|(file, rows)| edits.hide(file, rows.iter().map(u64::from)));
        staged.entries.extend(outcome.added.into_iter().map(|file| bucket.entry(file)));
        staged.changelog.extend(outcome.changelog.into_iter().map(|file| bucket.entry(file)));
        if staged.layout().is_keyed() {
            seen.extend(bucket.files.iter().map(|file| file.entry.clone()));
        }
    }
    if edits.is_empty() {
        return Ok(());
    }
    let table = staged.layout().table.clone();
    let change = Change { edits, compacted: Some(seen), ..Change::new(staged) };
    commit::submit(&table, Work::Change(Box::new(change))).await
}
