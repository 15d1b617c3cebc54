//! ALTER, RENAME and DROP TABLE. The metastore is asked first, so that the files stay as they were if it refuses.

use super::HiveCatalog;
use super::create::parent;
use super::entry::{Entry, LOCATION_PARAMETER};
use super::names::find_entry;
use super::partitions::PartitionList;
use crate::catalog::folders::{holds_files, take_away};
use crate::catalog::names::check_new_table;
use crate::catalog::table_folder::{is_table, move_in, next_schema, publish_schema, table_exists};
use crate::catalog::{Catalog, Identifier};
use crate::io::{StoreKind, split_root};
use crate::spec::{SchemaChange, TableSchema};
use crate::{Error, Result};

impl HiveCatalog {
    /// Java publishes the schema first and deletes it after a refusal, by when a writer may have used it.
    pub(super) async fn change_schema(&self, name: &Identifier, changes: &[SchemaChange]) -> Result<()> {
        let mut unpublished = Vec::new();
        let outcome = self.try_changes(name, changes, &mut unpublished).await;
        if !unpublished.is_empty() {
            let restored = async {
                let (entry, table) = self.load(name).await?;
                self.describe(entry, table.schema(), &unpublished).await
            };
            if let Err(error) = restored.await {
                tracing::warn!(%error, table = %name, "the metastore is out of step with the schema; call sys.repair");
            }
        }
        outcome
    }

    /// Leaves in `unpublished` the schemas that the entry may describe although the table does not have them.
    async fn try_changes(
        &self,
        name: &Identifier,
        changes: &[SchemaChange],
        unpublished: &mut Vec<TableSchema>,
    ) -> Result<()> {
        // Each round that fails was lost to another change, which the next one builds on.
        loop {
            let (entry, table) = self.load(name).await?;
            let Some(next) = next_schema(&table, changes).await? else { return Ok(()) };
            if table.metadata_dir() == table.location() {
                unpublished.push(TableSchema::clone(table.schema()));
                let described = self.describe(entry, &next, unpublished).await;
                unpublished.push(next.clone());
                described?;
            }
            if publish_schema(&table, changes, &next).await? {
                unpublished.clear();
                return Ok(());
            }
        }
    }

    /// Brings an entry in step with `schema`.
    pub(super) async fn describe(&self, entry: Entry, schema: &TableSchema, outdated: &[TableSchema]) -> Result<()> {
        let changed = entry.clone().describing(schema, outdated, self.style);
        if changed.is_partitioned() != entry.is_partitioned() {
            return Err(Error::invalid(
                "the metastore cannot change a table's partition keys, so 'metastore.partitioned-table' and \
                 'metastore.tag-to-partition' can only be chosen in CREATE TABLE",
            ));
        }
        if !changed.says_the_same_as(&entry) {
            self.metastore.alter_table(&entry.name(), changed.0).await?;
        }
        Ok(())
    }

    pub(super) async fn rename(&self, entry: Entry, to: &Identifier) -> Result<()> {
        check_new_table(&to.table)?;
        let from = entry.name();
        let usual = self.usual_dir(to).await?;
        if from == *to {
            return Ok(());
        }
        if find_entry(&self.metastore, to).await?.is_some() {
            return Err(table_exists(to));
        }
        if entry.is_external() {
            return Ok(self.metastore.alter_table(&from, entry.renamed(to).0).await?);
        }
        let old = self.dir_of(&entry)?;
        let can_move = |dir: &str| self.io.kind(dir) != StoreKind::Objects && split_root(dir).0 == split_root(&old).0;
        let follows = old == self.usual_dir(&from).await? && can_move(&usual);
        if follows && holds_files(&self.io, &usual).await? {
            return Err(Error::invalid(format!("table `{to}` needs the folder {usual}, which holds files")));
        }
        self.storage.compactors.stop(&old).await;
        self.metastore.alter_table(&from, entry.renamed(to).0).await?;

        // Depending on its release and settings, the metastore has moved the folder, only the location, or neither.
        let entry = self.paimon_entry(to).await?;
        let listed = self.dir_of(&entry)?;
        let wanted = if listed == old && follows { usual } else { listed.clone() };
        let is_left = wanted != old && is_table(&self.io, &old).await?;
        let has_moved = is_left && can_move(&wanted) && move_in(&self.io, &old, &wanted, to).await.is_ok();
        let dir = if is_left && !has_moved { &old } else { &wanted };
        if *dir == listed {
            return Ok(());
        }
        match self.metastore.alter_table(to, entry.located(dir, self.style).0).await {
            Err(failure) if has_moved && !failure.in_doubt => return self.io.rename(dir, &old).await,
            outcome => {
                outcome.map_err(|failure| Error::from(failure).context(format!("the files of `{to}` are in {dir}")))?
            }
        }
        let (entry, table) = self.load(to).await?;
        match PartitionList::of(&self.metastore, &entry, &table) {
            Some(partitions) => partitions.rebuild(&table, true).await,
            None => Ok(()),
        }
    }

    async fn usual_dir(&self, name: &Identifier) -> Result<String> {
        Ok(format!("{}/{}", self.stored_location(&self.get_database(&name.database).await?.location)?, name.table))
    }

    /// Drops a view or a table, with the files of a managed one.
    pub(super) async fn remove(&self, entry: &Entry) -> Result<()> {
        if entry.is_view() {
            return Ok(self.metastore.drop_table(&entry.name(), false).await?);
        }
        let (dir, is_managed) = (self.dir_of(entry)?, !entry.is_external());
        self.storage.compactors.stop(&dir).await;
        // A metastore that was not told the location made an empty folder of its own.
        let has_spare_folder = is_managed && entry.parameters().contains_key(LOCATION_PARAMETER);
        self.metastore.drop_table(&entry.name(), has_spare_folder).await?;
        if is_managed {
            self.delete_folder(&dir).await;
        }
        Ok(())
    }

    /// No entry points there any more, so a failure must not fail the statement.
    pub(super) async fn delete_folder(&self, dir: &str) {
        let deleted = async {
            if !is_table(&self.io, dir).await? {
                return Ok(());
            }
            if self.io.kind(dir) == StoreKind::Objects {
                return self.io.delete_dir(dir).await;
            }
            take_away(&self.io, parent(dir)?, dir).await?.delete().await;
            Ok(())
        };
        if let Err(error) = deleted.await {
            tracing::warn!(%error, dir, "a folder that is no longer needed was left behind");
        }
    }
}
