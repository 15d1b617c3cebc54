//! The parts that a catalog can play in the life of its tables.

use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;

use super::Table;
use crate::Result;
use crate::catalog::Identifier;
use crate::plain::Layout;
use crate::portable::Origin;
use crate::spec::{BinaryRow, FileKind, Snapshot, partition_spec};

/// A service that decides a table's history. Clients write manifests and data, and leave snapshots to it.
///
/// Each call is about the branch that `table` is.
#[async_trait]
pub trait Keeper: Debug + Send + Sync {
    async fn latest_snapshot(&self, table: &Table) -> Result<Option<Snapshot>>;

    /// Asks for `snapshot` to follow `parent`. An error means that the table is as it was.
    async fn commit(&self, table: &Table, parent: Option<&Snapshot>, snapshot: &Snapshot) -> Result<Verdict>;

    /// Without the main branch, and in no order.
    async fn branch_names(&self) -> Result<Vec<String>>;

    async fn change_history(&self, table: &Table, change: HistoryChange<'_>) -> Result<()>;
}

#[derive(Debug, Clone, Copy)]
pub enum HistoryChange<'a> {
    RollBackToSnapshot(i64),
    RollBackToTag(&'a str),
    CreateBranch { name: &'a str, tag: Option<&'a str> },
    DeleteBranch(&'a str),
    FastForward(&'a str),
}

#[derive(Debug)]
pub enum Verdict {
    Accepted,
    /// Another snapshot has the id.
    Lost,
    /// The request may yet take effect, or may have.
    Unknown(crate::Error),
}

/// Hears of each snapshot that this process commits, before the writer does.
#[async_trait]
pub trait CommitListener: Debug + Send + Sync {
    async fn committed(&self, table: &Table, snapshot: &Snapshot) -> Result<()>;
}

#[derive(Debug, Clone, Default)]
pub(super) struct Hooks {
    keeper: Option<Arc<dyn Keeper>>,
    listener: Option<Arc<dyn CommitListener>>,
    layout: Option<Arc<dyn Layout>>,
    is_external: bool,
    origin: Option<Arc<Origin>>,
}

/// What one snapshot added to a partition, less what it removed.
#[derive(Debug, Clone, Default)]
pub struct PartitionChange {
    pub partition: BinaryRow,
    /// Each partition key with its value, as in the folder's name but not escaped.
    pub spec: Vec<(String, String)>,
    pub rows: i64,
    pub bytes: i64,
    pub files: i64,
    pub last_file_millis: i64,
    pub total_buckets: i32,
}

impl Table {
    pub fn with_keeper(mut self, keeper: Arc<dyn Keeper>) -> Self {
        self.hooks.keeper = Some(keeper);
        self
    }

    pub fn with_listener(mut self, listener: Arc<dyn CommitListener>) -> Self {
        self.hooks.listener = Some(listener);
        self
    }

    pub(crate) fn with_layout(mut self, layout: Arc<dyn Layout>) -> Self {
        self.hooks.layout = Some(layout);
        self
    }

    /// Present if this is no Paimon table, but plain files. It then has no history, and must not be written.
    pub fn layout(&self) -> Option<&dyn Layout> {
        self.hooks.layout.as_deref()
    }

    pub(crate) fn with_origin(mut self, catalog: &str, name: &Identifier) -> Self {
        self.hooks.origin = Some(Arc::new(Origin { catalog: catalog.to_owned(), name: name.clone() }));
        self
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.hooks.origin.as_deref()
    }

    pub(crate) fn with_external(mut self, is_external: bool) -> Self {
        self.hooks.is_external = is_external;
        self
    }

    /// Whether its files stay when it is dropped.
    pub fn is_external(&self) -> bool {
        self.hooks.is_external
    }

    pub fn keeper(&self) -> Option<&dyn Keeper> {
        self.hooks.keeper.as_deref()
    }

    /// The snapshot stands by now, so a listener's failure must not fail the write.
    pub(crate) async fn announce(&self, snapshot: &Snapshot) {
        if let Some(listener) = &self.hooks.listener
            && let Err(error) = listener.committed(self, snapshot).await
        {
            tracing::warn!(%error, table = self.name(), snapshot = snapshot.id, "the catalog missed a commit");
        }
    }

    /// The partitions in which `snapshot` added or removed files.
    pub async fn partition_changes(&self, snapshot: &Snapshot) -> Result<Vec<PartitionChange>> {
        let mut changes: IndexMap<BinaryRow, PartitionChange> = IndexMap::new();
        for meta in self.delta_manifests(snapshot).await?.iter() {
            let manifest = self.manifest(meta).await?;
            for (index, partition) in manifest.partitions().enumerate() {
                let change = changes.entry(partition.clone()).or_default();
                for entry in manifest.decode(index)? {
                    let sign = if entry.kind == FileKind::Add { 1 } else { -1 };
                    change.rows += sign * entry.file.row_count;
                    change.bytes += sign * entry.file.file_size;
                    change.files += sign;
                    change.last_file_millis = change.last_file_millis.max(entry.file.creation_time_millis.unwrap_or(0));
                    change.total_buckets = entry.total_buckets;
                }
            }
        }
        let named = |(partition, change): (BinaryRow, PartitionChange)| {
            Ok(PartitionChange { spec: partition_spec(self.schema(), &partition)?, partition, ..change })
        };
        changes.into_iter().map(named).collect()
    }
}
