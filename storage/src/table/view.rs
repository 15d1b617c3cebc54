//! What a statement reads of a table, pinned from planning to its last batch.

use std::collections::HashSet;
use std::sync::Arc;

use super::Table;
use crate::Result;
use crate::spec::{DataField, DataType, Snapshot, TypeKind};

#[derive(Debug, Clone)]
pub enum Contents {
    /// The merged rows of a snapshot. `None` is a table without commits.
    Snapshot(Option<Arc<Snapshot>>),
    /// The merged rows of those files of a snapshot that have these names.
    Files(Arc<Snapshot>, Arc<HashSet<String>>),
    /// The rows that these snapshots added, unmerged.
    Deltas(Vec<Arc<Snapshot>>),
    /// The changelog rows of these snapshots.
    Changelogs(Vec<Arc<Snapshot>>),
    /// The rows of `after` that are new or changed since `before`. It is read by comparing its [`TableView::sides`].
    Difference { before: Arc<Snapshot>, after: Arc<Snapshot> },
}

#[derive(Debug, Clone)]
pub struct TableView {
    /// Rows are read under this table's schema.
    pub table: Table,
    pub contents: Contents,
    /// Puts a `rowkind` column first, and keeps the retractions of unmerged rows.
    pub audit_log: bool,
}

impl TableView {
    /// With at least every commit from before the table was loaded.
    pub async fn latest(mut table: Table) -> Result<Self> {
        table.loaded.is_recent_enough = true;
        let snapshot = table.latest_snapshot().await?;
        table.loaded.is_recent_enough = false;
        // A table that has gone would seem empty, and one that replaced it would be read under the wrong schema.
        if table.keeper().is_none()
            && table.layout().is_none()
            && (snapshot.is_none() || table.is_local())
            && let Some(error) = table.disappearance().await
        {
            return Err(error);
        }
        Ok(Self { table, contents: Contents::Snapshot(snapshot), audit_log: false })
    }

    /// The columns of the view. Projections and filters count these.
    pub fn fields(&self) -> Vec<DataField> {
        let kind = || DataField::new(DataField::ROW_KIND_ID, "rowkind", DataType::required(TypeKind::STRING));
        self.audit_log.then(kind).into_iter().chain(self.table.schema().fields.iter().cloned()).collect()
    }
}
