//! Committing: one atomic, durable step from the latest snapshot to the next.
//!
//! Each table has one committer in the process, which takes changes in turn. It checks a change against the latest
//! snapshot, whoever wrote that, and starts over if another process gets to the next snapshot first.

mod edits;
mod live;
mod manifests;
mod plan;
mod publish;
mod queue;
mod replaced;
mod snapshot;
mod vectors;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use edits::FileEdits;
pub(crate) use live::LiveBuckets;
use plan::Verdict;
pub(crate) use plan::check_same_table;
use publish::Outcome;
pub(crate) use queue::{Committers, Hold, Work, hold, submit};
pub use replaced::PartitionSpec;
pub(crate) use replaced::Replaced;

use crate::compact::Written;
use crate::scan::Predicate;
use crate::spec::{ManifestEntry, Snapshot};
use crate::write::{NewFiles, Staged, rewrite};
use crate::{Error, ErrorKind, Result};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const LONGEST_PAUSE_MILLIS: u64 = 32;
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

/// Commits a change, unless `wanted` turns false before it is published.
async fn commit(mut change: Change, wanted: &(dyn Fn() -> bool + Sync)) -> Result<Written, Failure> {
    let table = change.staged.layout().table.clone();
    let options = &table.schema().options;
    let (started, timeout) = (Instant::now(), options.duration("commit.timeout")?.unwrap_or(DEFAULT_TIMEOUT));
    let max_retries = options.parse("commit.max-retries")?.unwrap_or(u32::MAX);
    let (mut retries, mut headroom) = (0, 0);
    loop {
        let latest = table.latest_snapshot().await?;
        let metadata = NewFiles::new(table.io());
        let attempt = async {
            let Verdict::Fits(plan) = plan::plan(&change, latest.as_deref()).await? else { return Ok(None) };
            snapshot::prepare(&table, latest.as_deref(), plan, &metadata).await.map(Some)
        };
        match attempt.await {
            Ok(Some(snapshot)) => {
                let files = [change.staged.files(), &metadata];
                if let Outcome::Published =
                    publish::publish(&table, latest.as_deref(), &snapshot, files, wanted).await?
                {
                    return Ok(change.written(snapshot));
                }
                let longest = LONGEST_PAUSE_MILLIS.min(1 << retries.min(16));
                tokio::time::sleep(Duration::from_millis(rand::random_range(0..=longest))).await;
            }
            Ok(None) => {
                change.staged = rewrite(&change.staged, headroom).await?;
                headroom = HEADROOM;
            }
            // The files of a snapshot can expire once it is no longer the latest.
            Err(error) if error.kind() == ErrorKind::Corrupt && table.latest_snapshot().await? != latest => {}
            Err(error) => return Err(error.into()),
        }
        if retries >= max_retries || started.elapsed() > timeout {
            let (name, limits) = (table.name(), "'commit.max-retries' and 'commit.timeout'");
            return Err(Error::conflict(format!("other writers kept table {name} busy beyond {limits}")).into());
        }
        retries += 1;
    }
}
