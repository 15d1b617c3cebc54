//! Upkeep: removing the history and the files that a table no longer needs.
//!
//! History goes in two steps. A snapshot or tag is first *retired*: its file moves to the folder `expiring`, where no
//! reader finds it. A *sweep* then deletes what only retired snapshots refer to, and their own files last. So whatever
//! is listed can be read whole, and the next sweep finishes one that was killed.

mod consumers;
mod expire;
mod orphans;
mod partition_time;
mod partitions;
mod pins;
mod references;
mod schedule;
mod statistics;
mod sweep;
mod tags;

use std::time::Duration;

pub(crate) use consumers::Consumer;
pub use expire::Retention;
pub use orphans::Orphans;
pub(crate) use partitions::write_success_file;
pub(crate) use pins::{Pins, RunningWrite};
pub(crate) use schedule::{Schedule, after_commit};
pub use statistics::{ColumnSummary, Statistics};
pub(crate) use sweep::retire;

use crate::commit::{self, Change, Work};
use crate::table::HistoryChange;
use crate::write::{Layout, PartitionSpec, Staged};
use crate::{Result, Table};

impl Table {
    /// Rewrites the manifests of the latest snapshot into as few as hold its live files.
    pub async fn compact_manifests(&self) -> Result<()> {
        let change = Change { merges_manifests: true, ..self.empty_change()? };
        let Some(latest) = self.latest_snapshot().await? else { return Ok(()) };
        if self.data_manifests(&latest).await?.len() <= 1 {
            return Ok(());
        }
        commit::submit(self, Work::Change(Box::new(change))).await
    }

    /// Removes all rows, history, tags, branches and consumers. The definition stays.
    pub async fn purge(&self) -> Result<()> {
        tags::check_removable(self)?;
        self.truncate(&[PartitionSpec::default()]).await?;
        self.delete_consumers(|_| true).await?;
        for dir in references::history_dirs(self).await? {
            let is_branch = dir != self.location();
            let mut files = references::tag_files(self, &dir).await?;
            files.extend(references::changelog_files(self, &dir).await?);
            if is_branch {
                files.extend(references::snapshot_files(self, &dir).await?);
            }
            sweep::retire(self, files).await?;
            match self.keeper() {
                _ if !is_branch => {}
                Some(keeper) => {
                    let branch = self.with_metadata_dir(&dir);
                    keeper.change_history(self, HistoryChange::DeleteBranch(branch.branch_name())).await?;
                }
                None => self.io().delete_dir(&dir).await?,
            }
        }
        let only_latest = Retention { min: 1, max: 1, cutoff_millis: i64::MAX, limit: i64::MAX };
        expire::retire_snapshots(self, &only_latest, false).await?;
        self.sweep().await
    }

    /// Deletes the files of what has been retired. The statement has taken effect by now, so this cannot fail it.
    pub(crate) async fn free_retired(&self) {
        if let Err(error) = self.sweep().await {
            tracing::warn!(table = self.name(), %error, "files that are no longer needed stay until the next expiry");
        }
    }

    /// Retires all that a branch held, once its folder has been moved to `dir`.
    pub(crate) async fn retire_history(&self, dir: &str) -> Result<()> {
        let mut files = references::tag_files(self, dir).await?;
        files.extend(references::changelog_files(self, dir).await?);
        files.extend(references::snapshot_files(self, dir).await?);
        retire(self, files).await.map(drop)
    }

    fn empty_change(&self) -> Result<Change> {
        Ok(Change::new(Staged::empty(Layout::new(self.clone())?)))
    }
}

fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

fn millis_ago(age: Duration) -> i64 {
    now_millis().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
}
