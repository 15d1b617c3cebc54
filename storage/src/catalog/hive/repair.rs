//! `sys.repair`: making the metastore agree with the files. It adds and updates entries, and drops none.

use std::collections::HashSet;

use super::HiveCatalog;
use super::claims::Claims;
use super::create::PATH_OPTION;
use super::entry::Entry;
use super::partitions::PartitionList;
use crate::catalog::table_folder::tables_in;
use crate::catalog::{Catalog, Identifier};
use crate::names::{find_name, same_name};
use crate::{Error, ErrorKind, Result, Table};

impl HiveCatalog {
    pub(super) async fn repair_warehouse(&self) -> Result<()> {
        let mut claims = Claims::default();
        for database in self.folders.list_databases().await? {
            self.repair_database(&database, None, &mut claims).await?;
        }
        Ok(())
    }

    /// Repairs the database's tables, or `only` one.
    pub(super) async fn repair_database(&self, name: &str, only: Option<&str>, claims: &mut Claims) -> Result<()> {
        let folders = self.folders.list_databases().await?;
        let folder =
            find_name(name, folders.iter().map(String::as_str))?.map(|at| self.folders.database_dir(&folders[at]));
        if let Some(dir) = &folder
            && self.metastore.database(name).await?.is_none()
        {
            self.add_database_at(&name.to_lowercase(), dir, Default::default()).await?;
        }
        let database = self.get_database(name).await?;
        let is_wanted = |table: &str| only.is_none_or(|only| same_name(only, table));
        let entries = self.metastore.tables(&database.name, |record| Some(Entry(record))).await?;
        let mut is_found = false;
        for name in
            entries.iter().filter(|entry| entry.is_paimon()).map(Entry::name).filter(|name| is_wanted(&name.table))
        {
            match self.repair_entry(&name).await {
                Err(error) if error.kind() == ErrorKind::NotFound && only.is_none() => {}
                outcome => outcome.map_err(|error| error.context(format!("cannot repair `{name}`")))?,
            }
            is_found = true;
        }
        let mut names: HashSet<String> = entries.iter().map(|entry| entry.name().table).collect();
        for parent in [Some(self.stored_location(&database.location)?), folder].into_iter().flatten() {
            for table in tables_in(&self.io, &parent, is_wanted).await? {
                let (dir, name) = (format!("{parent}/{table}"), Identifier::new(&database.name, table.to_lowercase()));
                if !names.contains(&name.table) && !claims.cover(self, &dir).await? {
                    names.insert(name.table.clone());
                    self.add_entry(&name, &dir)
                        .await
                        .map_err(|error| error.context(format!("cannot repair `{name}`")))?;
                    is_found = true;
                }
            }
        }
        match only {
            Some(table) if !is_found => {
                Err(Error::not_found(format!("there is no Paimon table `{}.{table}` to repair", database.name)))
            }
            _ => Ok(()),
        }
    }

    async fn repair_entry(&self, name: &Identifier) -> Result<()> {
        let (entry, table) = self.load(name).await?;
        let mut outdated = Vec::new();
        for id in table.schema_ids().await? {
            outdated.push(table.schema_by_id(id).await?.as_ref().clone());
        }
        self.describe(entry, table.schema(), &outdated).await?;
        match PartitionList::of(&self.metastore, &self.paimon_entry(name).await?, &table) {
            Some(partitions) => partitions.rebuild(&table, false).await,
            None => Ok(()),
        }
    }

    async fn add_entry(&self, name: &Identifier, dir: &str) -> Result<()> {
        let Some(table) = Table::load(self.storage.clone(), self.io.clone(), &name.to_string(), dir).await? else {
            return Ok(());
        };
        let options = &table.schema().options;
        let is_external = self.makes_external(options) || options.get(PATH_OPTION).is_some();
        Ok(self.register(self.new_entry(name, &table, is_external).await?, &table).await?)
    }
}
