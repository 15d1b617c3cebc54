//! The change feed: a table's commits in order, each as the rows that it changed.
//!
//! A feed gives every snapshot from its start or fails. It never steps over one that it cannot read.

mod changes;
mod signal;
mod start;

use std::sync::Arc;
use std::time::Duration;

pub use changes::{Changes, KeyRange};
pub(crate) use signal::CommitSignals;
pub use start::{FeedRequest, FeedStart};
use tokio::sync::watch;

use crate::commit::check_same_table;
use crate::maintain::Consumer;
use crate::spec::{Snapshot, TableSchema};
use crate::{Error, ErrorKind, Result, Table, features};

/// How often to look for the commits of other processes, unless `continuous.discovery-interval` says.
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_millis(500);
const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A place in a table's history. A clone goes on from the same place by itself.
#[derive(Debug, Clone)]
pub struct Feed {
    /// Rows are read under this table's schema.
    table: Table,
    /// The snapshot whose changes come next.
    next: i64,
    /// The one before it, unless that has expired or there is none.
    previous: Option<Arc<Snapshot>>,
    /// All rows of `previous` come first.
    sends_state: bool,
    last: Option<i64>,
    follows: bool,
    /// A consumer that is to be created at this place before any row is read.
    new_consumer: Option<String>,
    commits: Option<watch::Receiver<()>>,
}

impl Feed {
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Whether it waits for snapshots that do not exist yet.
    pub fn follows(&self) -> bool {
        self.follows
    }

    /// The id and the changes of the next snapshot that may have changed a row.
    pub async fn advance(&mut self) -> Result<Option<(i64, Changes)>> {
        if let Some(id) = self.new_consumer.take() {
            let place = Consumer::at(self.next - 1, self.previous.as_deref(), self.sends_state);
            self.table.create_consumer(&id, &place).await?;
        }
        if std::mem::take(&mut self.sends_state)
            && let Some(snapshot) = &self.previous
        {
            return Ok(Some((snapshot.id, changes::state(&self.table, snapshot).await?)));
        }
        while self.last.is_none_or(|last| self.next <= last) {
            let (snapshot, is_retained) = self.wait_for_next().await?;
            self.check_columns(&snapshot).await?;
            let commit = changes::Commit { table: &self.table, snapshot: &snapshot, parent: self.previous.as_ref() };
            let changes = commit.changes(is_retained).await?;
            let id = snapshot.id;
            (self.next, self.previous) = (id + 1, is_retained.then_some(snapshot));
            if let Some(changes) = changes {
                return Ok(Some((id, changes)));
            }
            tokio::task::coop::consume_budget().await;
        }
        Ok(None)
    }

    async fn wait_for_next(&mut self) -> Result<(Arc<Snapshot>, bool)> {
        let storage = self.table.storage().clone();
        let interval = self.table.schema().options.duration("continuous.discovery-interval")?;
        let interval = interval.unwrap_or(DEFAULT_POLL_INTERVAL).max(SHORTEST_POLL_INTERVAL);
        loop {
            // Before looking, so that a commit in between ends the wait at once.
            let commits = self.commits.get_or_insert_with(|| storage.signals.subscribe(self.table.metadata_dir()));
            commits.mark_unchanged();
            if let Some(found) = self.look_for_next().await? {
                return Ok(found);
            }
            let Some(commits) = self.commits.as_mut().filter(|_| self.follows) else {
                return Err(self.rolled_back(self.next));
            };
            let wait = tokio::time::timeout(interval, commits.changed());
            if storage.signals.stopping.run_until_cancelled(wait).await.is_none() {
                return Err(Error::new(ErrorKind::Io, "the server is stopping"));
            }
        }
    }

    /// `None` if it has not been committed yet. With false, only its changelog is left of it.
    async fn look_for_next(&self) -> Result<Option<(Arc<Snapshot>, bool)>> {
        let table = &self.table;
        let next = table.snapshot(self.next).await?;
        // After that read, so that it cannot have come from another history.
        let still_there = self.check_history().await?;
        if next.is_some() || still_there {
            return Ok(next.map(|next| (next, true)));
        }
        let latest = table.latest_snapshot().await?.map_or(0, |latest| latest.id);
        if latest < self.next {
            return if latest + 1 == self.next { Ok(None) } else { Err(self.rolled_back(self.next - 1)) };
        }
        if let Some(next) = table.snapshot(self.next).await? {
            return self.check_history().await.map(|_| Some((next, true)));
        }
        // Not pinned, because the files of the whole snapshot are gone.
        match table.read_unpinned(&table.changelog_path(self.next)).await? {
            Some(changelog) => Ok(Some((Arc::new(changelog), false))),
            None => Err(self.expired().await),
        }
    }

    /// Fails if the table or the snapshot that was read last is another now. Returns whether that snapshot is listed.
    async fn check_history(&self) -> Result<bool> {
        let stored = match &self.previous {
            Some(previous) => self.table.read_unpinned(&self.table.snapshot_path(previous.id)).await?,
            None => None,
        };
        match check_same_table(&self.table).await {
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => {
                let name = self.table.name();
                return Err(Error::not_found(format!("table {name} was dropped, renamed or replaced during the feed")));
            }
            outcome => outcome?,
        }
        match stored.zip(self.previous.as_ref()) {
            Some((stored, read)) if stored.identity() != read.identity() => Err(self.rolled_back(read.id)),
            both => Ok(both.is_some()),
        }
    }

    async fn check_columns(&self, snapshot: &Snapshot) -> Result<()> {
        let ours = self.table.schema();
        if snapshot.schema_id <= ours.id {
            return Ok(());
        }
        let newer = self.table.schema_by_id(snapshot.schema_id).await?;
        features::check_read(&newer)?;
        let columns = |schema: &TableSchema| -> Vec<_> {
            schema.fields.iter().map(|field| (field.id, field.name.clone(), field.data_type.kind.clone())).collect()
        };
        if columns(ours) != columns(&newer) {
            let (name, id) = (self.table.name(), snapshot.id);
            return Err(Error::conflict(format!(
                "the columns of table {name} changed before snapshot {id}: start the feed again after snapshot {}",
                id - 1
            )));
        }
        Ok(())
    }

    fn rolled_back(&self, id: i64) -> Error {
        rolled_back(&self.table, id)
    }

    async fn expired(&self) -> Error {
        let earliest = match self.table.snapshot_ids().await {
            Ok(ids) => ids.first().copied().unwrap_or(self.next),
            Err(error) => return error,
        };
        Error::not_found(format!(
            "the changes of snapshot {} of table {} have expired, and its earliest snapshot is {earliest}: \
             start again from its full state, with a consumer to hold expiry back",
            self.next,
            self.table.name()
        ))
    }
}

pub(crate) fn rolled_back(table: &Table, id: i64) -> Error {
    Error::not_found(format!(
        "a rollback or fast-forward took snapshot {id} out of the history of table {}: \
         start again from its full state, after removing any consumer with sys.reset_consumer",
        table.name()
    ))
}
