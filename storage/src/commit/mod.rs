//! Committing: one atomic, durable step from the latest snapshot to the next.
//!
//! Each table has one committer in the process, which takes changes in turn. It checks a change against the latest
//! snapshot, whoever wrote that, and starts over if another process gets to the next snapshot first.

mod edits;
mod folders;
mod live;
mod manifests;
mod plan;
mod precedence;
mod publish;
mod queue;
mod replaced;
mod schema;
mod snapshot;
mod steps;
mod vectors;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use edits::FileEdits;
pub(crate) use live::LiveBuckets;
use plan::Verdict;
use precedence::Claim;
pub use precedence::Reruns;
pub(crate) use precedence::give_way;
use publish::Outcome;
pub(crate) use queue::{Committers, Hold, Work, follow_up, hold, submit};
pub use replaced::PartitionSpec;
pub(crate) use replaced::Replaced;
pub(crate) use schema::check_same_table;
pub(crate) use steps::{
    Contention, Effect, Published, effect_of, publish_snapshot, snapshot_of, timeout, unknown_outcome,
};

use crate::compact::Written;
use crate::scan::Predicate;
use crate::spec::{ManifestEntry, Snapshot};
use crate::write::{Base, NewFiles, Staged, rewrite};
use crate::{Error, ErrorKind, Result, Table};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const LONGEST_PAUSE_MILLIS: u64 = 32;
/// A commit that has started over this often asks other writers to wait.
const RETRIES_BEFORE_CLAIM: u32 = 3;
/// Sequence numbers left free when files are written for the third time, so that busy writers cannot starve them.
const HEADROOM: i64 = 1 << 30;

/// What one snapshot is to do.
#[derive(Debug)]
pub(crate) struct Change {
    pub staged: Staged,
    pub replaced: Replaced,
    /// The state of the table that the new rows were computed from, if they were.
    pub read: Option<Option<Arc<Snapshot>>>,
    /// The rows of that state which were read.
    pub read_rows: Predicate,
    pub edits: FileEdits,
    /// Set by a compaction, whose files keep their sequence numbers: all files of the buckets that it worked on.
    pub compacted: Option<Vec<Arc<ManifestEntry>>>,
    /// Rewrites all manifests, in a snapshot that changes no file.
    pub merges_manifests: bool,
    /// The name of a new statistics file, for a snapshot that changes no other.
    pub statistics: Option<String>,
}

impl Change {
    /// Adds files, and does no more.
    pub fn new(staged: Staged) -> Self {
        Self {
            staged,
            replaced: Replaced::Nothing,
            read: None,
            read_rows: Predicate::True,
            edits: FileEdits::default(),
            compacted: None,
            merges_manifests: false,
            statistics: None,
        }
    }

    fn written(&self, snapshot: Snapshot) -> Written {
        let entries = self.staged.entries.iter();
        let overwriting = entries.clone().filter(|_| !matches!(self.replaced, Replaced::Nothing));
        Written {
            table: self.staged.layout().table.clone(),
            snapshot,
            hidden: entries
                .clone()
                .filter(|_| !self.staged.layout().shows_at_once)
                .map(|entry| entry.file.file_name.clone())
                .collect(),
            buckets: entries.map(|entry| (entry.partition.clone(), entry.bucket)).collect(),
            overwriting: overwriting.map(|entry| entry.file.file_name.clone()).collect(),
        }
    }
}

/// Why a change was not acknowledged.
#[derive(Debug)]
enum Failure {
    /// The table is as it was.
    Clean(Error),
    /// The change may be in the table, so it must not be tried again, and its files stay.
    Unknown(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Clean(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Clean(error) => error,
            Failure::Unknown(error) => {
                Self::new(ErrorKind::Io, format!("the commit may or may not have taken effect: {error}"))
            }
        }
    }
}

/// Runs what need not precede an acknowledgement: in place on local disk, and otherwise in the background.
pub(crate) async fn off_the_path(table: &Table, work: impl Future<Output = ()> + Send + 'static) {
    if table.is_local() { work.await } else { drop(tokio::spawn(work)) }
}

/// Commits a change, unless `wanted` turns false before it is published.
async fn commit(change: Change, wanted: &(dyn Fn() -> bool + Sync)) -> Result<Written, Failure> {
    let table = change.staged.layout().table.clone();
    match contend(&table, change, wanted).await {
        Err(Failure::Clean(error)) => Err(table.explain(error).await.into()),
        outcome => outcome,
    }
}

async fn contend(table: &Table, mut change: Change, wanted: &(dyn Fn() -> bool + Sync)) -> Result<Written, Failure> {
    let options = &table.schema().options;
    let (started, timeout) = (Instant::now(), timeout(table)?);
    let max_retries = options.parse("commit.max-retries")?.unwrap_or(u32::MAX);
    // The first attempt reads as little as it can before it writes. If it guessed wrong, publishing finds out.
    let mut guessing = true;
    let mut latest = match table.guessed_snapshot() {
        None => table.settled_snapshot().await?,
        guess => guess,
    };
    let (mut retries, mut headroom, mut claim) = (0, 0, None);
    loop {
        let (parent, metadata) = (latest.as_deref(), NewFiles::new(table.io()));
        let attempt = async {
            let verdict = match parent {
                Some(parent) if guessing && parent.schema_id <= table.schema().id => {
                    plan::plan_under(&change, Some(parent), table.schema().id).await?
                }
                _ => plan::plan(&change, parent).await?,
            };
            let Verdict::Fits(plan) = verdict else { return Ok(None) };
            snapshot::prepare(table, parent, plan, &metadata).await.map(Some)
        };
        match attempt.await {
            Ok(Some(snapshot)) => {
                let files = [change.staged.files(), &metadata];
                let unaltered = async { Ok(!table.io().exists(&table.schema_path(snapshot.schema_id + 1)).await?) };
                if let Outcome::Published =
                    publish::publish_if(table, parent, &snapshot, files, wanted, unaltered).await?
                {
                    return Ok(change.written(snapshot));
                }
                if retries > 0 {
                    let longest = LONGEST_PAUSE_MILLIS.min(1 << retries.min(16));
                    tokio::time::sleep(Duration::from_millis(rand::random_range(0..=longest))).await;
                }
            }
            Ok(None) => {
                let is_append = matches!(change.replaced, Replaced::Nothing);
                let base = if is_append { Base::Latest { headroom } } else { Base::Empty };
                change.staged = rewrite(&change.staged, base).await?;
                headroom = HEADROOM;
            }
            Err(_) if guessing => {}
            // The files of a snapshot can expire once it is no longer the latest.
            Err(error) if error.kind() == ErrorKind::Corrupt && table.latest_snapshot().await? != latest => {}
            Err(error) => return Err(error.into()),
        }
        if !std::mem::take(&mut guessing) {
            if retries >= max_retries || started.elapsed() > timeout {
                let (name, limits) = (table.name(), "'commit.max-retries' and 'commit.timeout'");
                return Err(Error::conflict(format!("other writers kept table {name} busy beyond {limits}")).into());
            }
            retries += 1;
        }
        if retries >= RETRIES_BEFORE_CLAIM && claim.is_none() {
            claim = Claim::try_take(table).await;
        }
        latest = table.settled_snapshot().await?;
    }
}

impl Table {
    /// For work that a commit will check: what is likely the latest snapshot, if finding out would cost a round trip.
    pub(crate) fn guessed_snapshot(&self) -> Option<Arc<Snapshot>> {
        let guesses = !self.is_local() && self.keeper().is_none() && self.scope().is_none();
        self.last_seen_snapshot().filter(|seen| guesses && !crate::transaction::is_mark(seen))
    }
}
