//! CREATE, ALTER and DROP DATABASE.

use super::entry::{self, Entry};
use super::metastore::fields::Parameters;
use super::{HiveCatalog, names};
use crate::catalog::folders::holds_files;
use crate::catalog::names::check_new_database;
use crate::catalog::refusals::{check_droppable, not_empty};
use crate::catalog::{Catalog, LOCATION_OPTION};
use crate::{Error, Result};

impl HiveCatalog {
    pub(super) async fn add_database(&self, name: &str, mut properties: Parameters) -> Result<()> {
        let name = name.to_lowercase();
        let dir = match properties.remove(LOCATION_OPTION) {
            Some(location) => self.given_location(&location)?,
            None => self.folders.database_dir(&name),
        };
        self.add_database_at(&name, &dir, properties).await
    }

    pub(super) async fn add_database_at(&self, name: &str, dir: &str, properties: Parameters) -> Result<()> {
        check_new_database(name)?;
        let record = entry::with_properties(entry::new_database(name, dir, self.style), properties);
        Ok(self.metastore.create_database(record).await?)
    }

    pub(super) async fn change_database(&self, name: &str, set: &[(String, String)], unset: &[String]) -> Result<()> {
        if set.iter().any(|(key, _)| key == LOCATION_OPTION) {
            return Err(Error::unsupported("changing the 'location' of a database is not supported"));
        }
        let record = names::database(&self.metastore, name).await?;
        let mut database = entry::database(&record);
        database.properties.retain(|key, _| !unset.contains(key));
        database.properties.extend(set.iter().cloned());
        Ok(self.metastore.alter_database(&database.name, entry::with_properties(record, database.properties)).await?)
    }

    /// The metastore's own cascade would delete the whole folder, with any external table that lies in it.
    pub(super) async fn remove_database(&self, name: &str, cascade: bool) -> Result<()> {
        let database = self.get_database(name).await?;
        let name = &database.name;
        check_droppable(name)?;
        let entries = self.metastore.tables(name, |record| Some(Entry(record))).await?;
        if let Some(foreign) = entries.iter().find(|entry| !entry.is_paimon() && !entry.is_view()) {
            return Err(Error::invalid(format!(
                "database `{name}` holds `{}`, which is not a Paimon table; drop that with Hive or Spark first",
                foreign.name().table
            )));
        }
        if let Some(entry) = entries.first().filter(|_| !cascade) {
            return Err(not_empty(name, &entry.name().table));
        }
        for entry in &entries {
            self.remove(entry).await?;
        }
        self.metastore.drop_database(name).await?;
        let dir = self.stored_location(&database.location)?;
        // A folder that a LOCATION named may have other uses.
        if dir == self.folders.database_dir(name) && !holds_files(&self.io, &dir).await? {
            self.io.delete_dir(&dir).await?;
        }
        Ok(())
    }
}
