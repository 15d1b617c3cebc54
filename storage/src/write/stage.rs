//! Turning buffered rows into data files that a commit can add.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use indexmap::IndexMap;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::bucket::{BucketWriter, Shared};
use super::budget::Reservation;
use super::hash_index::{Assigner, HashIndex};
use super::layout::Layout;
use super::locate::{Locator, Lookups};
use super::new_files::NewFiles;
use super::route::{PartitionRows, route};
use super::rows::{Buffer, RowId};
use super::run::RunWriter;
use super::spool::Spool;
use crate::commit::{LiveBuckets, check_same_table};
use crate::cores::cores;
use crate::spec::{BinaryRow, BucketMode, FileKind, ManifestEntry, POSTPONED_BUCKET, bucket_of};
use crate::{ErrorKind, Result};

/// A file stays open for the next buffer if its bucket got at least one in this many rows.
const OPEN_FILES: usize = 128;
/// Small files wait for the disk rather than for a core, so more of them are written at once.
const SMALL_FILE_ROWS: usize = 4096;
const SMALL_FILES_AT_ONCE: usize = 16;
/// So few rows are encoded in less time than it takes to wake another thread.
const IN_PLACE_BYTES: usize = 16 << 10;

/// What the new rows come on top of.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Base {
    /// The latest snapshot. `headroom` sequence numbers are left free for writers that commit sooner.
    Latest { headroom: i64 },
    /// Nothing: the partitions are overwritten.
    Empty,
}

/// Finished data files, which are deleted if this is dropped before a commit keeps them.
#[derive(Debug)]
pub(crate) struct Staged {
    /// Each bucket's files are in order of their sequence numbers.
    pub entries: Vec<ManifestEntry>,
    /// Changelog files, which the snapshot lists apart from the data.
    pub changelog: Vec<ManifestEntry>,
    /// The choices of dynamic buckets, by partition.
    pub assigners: HashMap<BinaryRow, Assigner>,
    /// Set if keys can move between partitions.
    pub lookups: Option<Lookups>,
    pub spool: Option<Arc<Spool>>,
    shared: Arc<Shared>,
}

impl Staged {
    /// No files yet. They come from [`Self::run_writer`].
    pub fn empty(layout: Arc<Layout>) -> Self {
        let shared = Shared { files: NewFiles::new(layout.table.io()), layout, cancelled: CancellationToken::new() };
        Self {
            entries: Vec::new(),
            changelog: Vec::new(),
            assigners: HashMap::new(),
            lookups: None,
            spool: None,
            shared: Arc::new(shared),
        }
    }

    /// A writer of more files, in the folder `dir`, that are kept or deleted with these.
    pub fn run_writer(&self, layout: Arc<Layout>, dir: String, first_sequence: i64) -> RunWriter {
        RunWriter { shared: self.shared.clone(), writer: BucketWriter::new(layout, dir, first_sequence) }
    }

    pub fn layout(&self) -> &Arc<Layout> {
        &self.shared.layout
    }

    pub fn files(&self) -> &NewFiles {
        &self.shared.files
    }
}

pub(crate) struct Stager {
    shared: Arc<Shared>,
    base: Base,
    /// Sequence numbers that are left to other writers.
    headroom: i64,
    partitions: IndexMap<BinaryRow, Partition>,
    open_files: Reservation,
    locator: Option<(Locator, Spool)>,
}

#[derive(Default)]
struct Partition {
    /// The highest sequence number in each bucket before this write.
    highest_sequence: HashMap<i32, i64>,
    assigner: Option<Assigner>,
    buckets: BTreeMap<i32, BucketWriter>,
}

/// One bucket's share of a buffer.
struct Job {
    partition: usize,
    bucket: i32,
    writer: BucketWriter,
    rows: Vec<RowId>,
}

impl Stager {
    pub fn new(layout: Arc<Layout>, base: Base, skipped: i64, cancelled: CancellationToken) -> Self {
        let headroom = skipped + if let Base::Latest { headroom } = base { headroom } else { 0 };
        let open_files = layout.table.storage().write_budget.reservation();
        let shared = Arc::new(Shared { files: NewFiles::new(layout.table.io()), layout, cancelled });
        Self { shared, base, headroom, partitions: IndexMap::new(), open_files, locator: None }
    }

    /// Writes rows that more will follow.
    pub async fn flush(self, buffer: Buffer) -> Result<Self> {
        self.write(buffer, false).await
    }

    /// Writes the last rows.
    pub async fn finish(self, buffer: Buffer) -> Result<Staged> {
        let Self { shared, partitions, locator, .. } = self.write(buffer, true).await?;
        let total_buckets = match shared.layout.buckets {
            BucketMode::Fixed(buckets) => buckets,
            BucketMode::Postponed => POSTPONED_BUCKET,
            _ => -1,
        };
        let (lookups, spool) = locator.map(|(locator, spool)| (locator.lookups, Arc::new(spool))).unzip();
        let mut staged =
            Staged { entries: Vec::new(), changelog: Vec::new(), assigners: HashMap::new(), lookups, spool, shared };
        for (partition, state) in partitions {
            for (bucket, writer) in state.buckets {
                let entry = |file| ManifestEntry {
                    kind: FileKind::Add,
                    partition: partition.clone(),
                    bucket,
                    total_buckets,
                    file,
                };
                staged.entries.extend(writer.finished.into_iter().map(entry));
                staged.changelog.extend(writer.changelog.into_iter().flat_map(|log| log.finished).map(entry));
            }
            staged.assigners.extend(state.assigner.map(|assigner| (partition, assigner)));
        }
        Ok(staged)
    }

    async fn write(self, buffer: Buffer, last: bool) -> Result<Self> {
        let layout = self.shared.layout.clone();
        match self.try_write(buffer, last).await {
            Err(error) => Err(layout.table.explain(error).await),
            written => written,
        }
    }

    async fn try_write(mut self, mut buffer: Buffer, last: bool) -> Result<Self> {
        let (layout, rows) = (self.shared.layout.clone(), buffer.rows());
        // A long write need not reach its commit to learn that the table has gone.
        if !last {
            check_same_table(&layout.table).await?;
        }
        if layout.buckets == BucketMode::CrossPartition && rows > 0 {
            let (locator, _) = match &mut self.locator {
                Some(locator) => locator,
                none => {
                    none.insert((Locator::new(&layout, matches!(self.base, Base::Empty)).await?, Spool::new(&layout)?))
                }
            };
            locator.look_up(&layout, &buffer).await?;
        }
        let mut locator = self.locator.take();
        let routed = compute(rows, move || {
            let routed = match &mut locator {
                Some((locator, spool)) => {
                    spool.add(buffer.batches()).and_then(|()| locator.place(&layout, &mut buffer))
                }
                None => route(&layout, &buffer),
            };
            routed.map(|routed| (routed, locator, Arc::new(buffer)))
        });
        let (routed, locator, buffer) = routed.await??;
        self.locator = locator;
        self.load_partitions(&routed).await?;
        let (mut this, jobs) = compute(buffer.rows(), move || self.jobs(routed).map(|jobs| (self, jobs))).await??;

        // Open files count against the budget, so they close if they hold too much of it.
        let close_all = last || this.open_files.bytes() > this.shared.layout.table.storage().write_budget.limit() / 4;
        let small = buffer.rows() < jobs.len() * SMALL_FILE_ROWS;
        let at_once = if small { SMALL_FILES_AT_ONCE.max(cores()) } else { cores() };
        let shared = this.shared.clone();
        let in_place = jobs.len() == 1 && buffer.bytes() <= IN_PLACE_BYTES && shared.layout.table.is_local();
        let runs = futures::stream::iter(jobs).map(move |mut job| {
            let (shared, buffer) = (shared.clone(), buffer.clone());
            let run = move || {
                let close = close_all || job.rows.len() <= buffer.rows() / OPEN_FILES;
                job.writer.write(&shared, &buffer, std::mem::take(&mut job.rows))?;
                if close { job.writer.close(&shared).map(|()| job) } else { Ok(job) }
            };
            async move { if in_place { Ok(run()) } else { spawn_blocking(run).await } }
        });
        // All jobs end before an error is returned, so that no file appears after the clean-up.
        let mut runs = runs.buffer_unordered(at_once);
        let mut failure = None;
        while let Some(run) = runs.next().await {
            match run.unwrap_or_else(|error| Err(error.into())) {
                Ok(job) => drop(this.partitions[job.partition].buckets.insert(job.bucket, job.writer)),
                Err(error) => {
                    this.shared.cancelled.cancel();
                    failure.get_or_insert(error);
                }
            }
        }
        let writers = this.partitions.values().flat_map(|partition| partition.buckets.values());
        this.open_files.resize(writers.map(BucketWriter::memory_size).sum());
        failure.map_or(Ok(this), Err)
    }

    /// Looks up the partitions that this write has not met before. The commit checks that what it saw still holds.
    async fn load_partitions(&mut self, routed: &[PartitionRows]) -> Result<()> {
        let layout = self.shared.layout.clone();
        let table = &layout.table;
        let unseen = routed.iter().map(|rows| &rows.partition).filter(|row| !self.partitions.contains_key(*row));
        let unseen: HashSet<&BinaryRow> = unseen.collect();
        let (mut live, mut indexes) = (LiveBuckets::default(), HashMap::new());
        // The files of an append table are numbered by the commit.
        if matches!(self.base, Base::Latest { .. }) && layout.is_keyed() && !unseen.is_empty() {
            let mut snapshot = match table.guessed_snapshot() {
                None => table.latest_snapshot().await?,
                guess => guess,
            };
            (live, indexes) = loop {
                let is_unseen = |row: &BinaryRow| unseen.contains(row);
                let indexed = snapshot.as_deref().filter(|_| layout.buckets == BucketMode::Dynamic);
                let loaded = futures::try_join!(
                    LiveBuckets::load(table, snapshot.as_deref(), is_unseen),
                    HashIndex::load(table, indexed, is_unseen)
                );
                match loaded {
                    // The files of a snapshot can expire once it is no longer the latest.
                    Err(error) if error.kind() == ErrorKind::Corrupt => {
                        if std::mem::replace(&mut snapshot, table.latest_snapshot().await?) == snapshot {
                            return Err(error);
                        }
                    }
                    loaded => break loaded?,
                }
            };
        }
        for row in routed.iter().map(|rows| &rows.partition).filter(|row| unseen.contains(row)) {
            let mut partition = Partition { highest_sequence: live.highest_sequences(row), ..Partition::default() };
            if layout.buckets == BucketMode::Dynamic {
                let known = indexes.remove(row).unwrap_or_default();
                partition.assigner = Some(Assigner::new(known, &table.schema().options)?);
            }
            self.partitions.insert(row.clone(), partition);
        }
        Ok(())
    }

    /// A job for each bucket that has rows to write or a file to close, the largest first.
    fn jobs(&mut self, routed: Vec<PartitionRows>) -> Result<Vec<Job>> {
        let (layout, headroom) = (&self.shared.layout, self.headroom);
        let mut jobs = Vec::new();
        for PartitionRows { partition: row, rows, hashes } in routed {
            let entry = self.partitions.entry(row.clone());
            let (partition, state) = (entry.index(), entry.or_default());
            let by_bucket = match (&mut state.assigner, layout.buckets) {
                (Some(assigner), _) => group(rows, assigner.assign(&hashes)?),
                (_, BucketMode::Fixed(count)) => group(rows, hashes.into_iter().map(|hash| bucket_of(hash, count))),
                (_, BucketMode::CrossPartition) => group(rows, hashes),
                (_, BucketMode::Postponed) => hashbrown::HashMap::from([(POSTPONED_BUCKET, rows)]),
                _ => hashbrown::HashMap::from([(0, rows)]),
            };
            for (bucket, rows) in by_bucket {
                let writer = match state.buckets.remove(&bucket) {
                    Some(writer) => writer,
                    None => {
                        let first = state.highest_sequence.get(&bucket).map_or(0, |highest| highest + 1) + headroom;
                        let dir = layout.table.bucket_dir(&row, bucket)?;
                        let mut writer = BucketWriter::new(layout.clone(), dir.clone(), first);
                        // As in Java, an overwrite leaves no changelog.
                        let logged = layout.input_changelog.clone().filter(|_| !matches!(self.base, Base::Empty));
                        writer.changelog = logged.map(|logged| Box::new(BucketWriter::new(logged, dir, first)));
                        writer
                    }
                };
                jobs.push(Job { partition, bucket, writer, rows });
            }
        }
        for (partition, state) in self.partitions.values_mut().enumerate() {
            let idle = state.buckets.extract_if(.., |_, writer| writer.is_open());
            jobs.extend(idle.map(|(bucket, writer)| Job { partition, bucket, writer, rows: Vec::new() }));
        }
        jobs.sort_by_key(|job| std::cmp::Reverse(job.rows.len()));
        Ok(jobs)
    }
}

fn group(rows: Vec<RowId>, buckets: impl IntoIterator<Item = i32>) -> hashbrown::HashMap<i32, Vec<RowId>> {
    let mut groups: hashbrown::HashMap<i32, Vec<RowId>> = hashbrown::HashMap::new();
    for (row, bucket) in rows.into_iter().zip(buckets) {
        groups.entry(bucket).or_default().push(row);
    }
    groups
}

/// Runs work on a blocking thread, unless it is over so few rows that the hop would cost more.
async fn compute<T: Send + 'static>(rows: usize, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    if rows < SMALL_FILE_ROWS { Ok(work()) } else { Ok(spawn_blocking(work).await?) }
}
