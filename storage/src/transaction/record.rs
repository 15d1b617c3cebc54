//! The file that decides a commit to several tables: `WAREHOUSE/.transactions/ID`.
//!
//! It is created only if absent, so the committer and those who would abort it agree on the outcome.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::buried;
use crate::catalog::{Catalog, Identifier};
use crate::commit::{Published, publish_snapshot};
use crate::io::FileIo;
use crate::spec::Snapshot;
use crate::write::NewFiles;
use crate::{Error, ErrorKind, Result, Storage, Table};

const DIRECTORY: &str = ".transactions";
const USER_PREFIX: &str = "transaction:";
/// A record that its own committer has not deleted stays so long, in case that committer is only stalled.
const RETENTION: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug)]
pub(super) struct Record {
    io: FileIo,
    warehouse: String,
    pub id: Uuid,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    /// Empty if the transaction is aborted.
    committed: Vec<Part>,
}

/// One table's share of a transaction.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Part {
    table: String,
    /// Both are relative to the warehouse, and differ for a branch.
    location: String,
    metadata_dir: String,
    pub mark: Snapshot,
    /// What is to follow the mark.
    pub snapshot: Snapshot,
}

/// Whether a snapshot is one table's share of a commit to several.
pub(super) fn is_part(snapshot: &Snapshot) -> bool {
    snapshot.commit_user.starts_with(USER_PREFIX)
}

impl Record {
    pub fn new(io: &FileIo, warehouse: &str, id: Uuid) -> Self {
        Self { io: io.clone(), warehouse: warehouse.to_owned(), id }
    }

    /// That of the transaction's snapshots.
    pub fn commit_user(&self) -> String {
        format!("{USER_PREFIX}{}", self.id)
    }

    pub fn relative<'a>(&self, path: &'a str) -> &'a str {
        path.strip_prefix(&self.warehouse).unwrap_or(path).trim_start_matches('/')
    }

    pub fn part(&self, table: &Table, mark: Snapshot, snapshot: Snapshot) -> Part {
        let [location, metadata_dir] =
            [table.location(), table.metadata_dir()].map(|dir| self.relative(dir).to_owned());
        Part { table: table.name().to_owned(), location, metadata_dir, mark, snapshot }
    }

    /// The parts that are committed. `None` is a transaction that is undecided, or long done.
    pub async fn read(&self) -> Result<Option<Vec<Part>>> {
        let path = self.path();
        let Some(json) = self.io.try_read(&path).await? else { return Ok(None) };
        let stored: Stored = serde_json::from_slice(&json).map_err(|error| Error::corrupt(error).in_file(&path))?;
        // Whoever made the record may have died before it was durable, and nobody may act on one that can vanish.
        if !stored.committed.is_empty() {
            let dir = format!("{}/{DIRECTORY}", self.warehouse);
            futures::try_join!(self.io.sync_dir(&dir), self.io.sync_dir(&self.warehouse))?;
        }
        Ok(Some(stored.committed))
    }

    /// Commits these parts, or aborts if there are none, unless it is too late. Returns the parts that are committed.
    pub async fn decide(&self, committed: Vec<Part>) -> Result<Vec<Part>> {
        let stored = Stored { committed };
        let json = serde_json::to_vec_pretty(&stored).map_err(Error::internal)?;
        if self.io.publish(&self.path(), json.into()).await? {
            // Nor may whoever made the folder have synced its name.
            self.io.sync_dir(&self.warehouse).await?;
            return Ok(stored.committed);
        }
        Ok(self.read().await?.unwrap_or_default())
    }

    /// Spares other writers the wait for the marks to lapse.
    pub async fn abort_quietly(&self) {
        if let Err(error) = self.decide(Vec::new()).await {
            tracing::warn!(%error, "the tables of a failed commit stay reserved for a moment");
        }
    }

    pub async fn delete_quietly(&self) {
        if let Err(error) = self.io.delete(&self.path()).await {
            tracing::warn!(%error, "the record of a finished transaction stays behind");
        }
    }

    fn path(&self) -> String {
        format!("{}/{DIRECTORY}/{}", self.warehouse, self.id)
    }

    async fn carry_out(&self, storage: &Arc<Storage>, catalog: &dyn Catalog) -> Result<()> {
        let mut outcomes = Vec::new();
        for part in self.read().await?.unwrap_or_default() {
            let [location, dir] = [&part.location, &part.metadata_dir].map(|dir| format!("{}/{dir}", self.warehouse));
            // The catalog's own table has its lock, and tells it of new partitions.
            let named = match part.location.split_once(".db/") {
                Some((database, table)) => catalog.get_table(&Identifier::new(database, table)).await.ok(),
                None => None,
            };
            let main = match named.filter(|table| table.location() == location) {
                None => Table::load(storage.clone(), self.io.clone(), &part.table, &location).await?,
                named => named,
            };
            if let Some(main) = main
                && let Some(table) = main.load_history(&part.table, &dir).await?
            {
                outcomes.push(part.publish(&table).await);
            }
        }
        outcomes.into_iter().collect::<Result<()>>()?;
        let cutoff = chrono::Utc::now().timestamp_millis() - RETENTION.as_millis() as i64;
        if self.io.modified_millis(&self.path()).await?.is_some_and(|time| time < cutoff) {
            self.io.delete(&self.path()).await?;
        }
        Ok(())
    }
}

impl Part {
    /// A branch that starts from a mark has a copy of it. A table that is renamed keeps its own.
    pub fn is_for_branch_of(&self, table: &Table) -> bool {
        self.metadata_dir.strip_prefix(&self.location) == table.metadata_dir().strip_prefix(table.location())
    }

    /// Puts the part in the table's history, once, however many try. [`ErrorKind::Corrupt`] means that it never can be.
    pub async fn publish(&self, table: &Table) -> Result<()> {
        loop {
            let mut parent = None;
            while let Some(next) = table.snapshot(parent.as_deref().unwrap_or(&self.mark).id + 1).await? {
                if next.commit_user == self.snapshot.commit_user {
                    // The record may be deleted next, and the other publisher may not have synced yet.
                    return table.io().sync_dir(&table.snapshot_dir()).await;
                }
                parent = Some(next);
            }
            // Expiry passes a mark only once it is settled, and a rollback or DROP has undone the part anyway.
            if table.snapshot(self.mark.id).await?.as_deref() != Some(&self.mark)
                || !table.io().exists(&table.manifest_path(&self.snapshot.delta_manifest_list)).await?
            {
                return Ok(());
            }
            let metadata = NewFiles::new(table.io());
            let snapshot = match &parent {
                None => self.snapshot.clone(),
                Some(parent) if table.settled_snapshot().await?.as_ref() != Some(parent) => continue,
                Some(parent) => buried::rebuild(table, self, parent, &metadata).await?,
            };
            match publish_snapshot(table, Some(parent.as_deref().unwrap_or(&self.mark)), &snapshot, &metadata).await? {
                Published::Yes => return Ok(()),
                Published::No => {}
                Published::Unknown(error) => return Err(Error::new(ErrorKind::Io, error)),
            }
        }
    }
}

/// Publishes the transactions that a crashed process had committed, so that other engines see them whole too.
pub async fn recover(storage: &Arc<Storage>, catalog: &dyn Catalog) -> Result<()> {
    let Some((io, warehouse)) = catalog.transaction_root() else { return Ok(()) };
    let mut outcomes = Vec::new();
    for entry in io.list(&format!("{warehouse}/{DIRECTORY}")).await? {
        if let Ok(id) = entry.name.parse() {
            outcomes.push(Record::new(&io, &warehouse, id).carry_out(storage, catalog).await);
        }
    }
    outcomes.into_iter().collect()
}
