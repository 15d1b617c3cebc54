//! Finding databases, tables and views. The server minds letter case, so a name that it lacks is sought in its lists.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::RestCatalog;
use crate::catalog::Identifier;
use crate::catalog::names::is_plain;
use crate::catalog::refusals::{missing_database, missing_entry};
use crate::names::find_name;
use crate::{Error, ErrorKind, Result};

pub(super) const TABLES: &str = "tables";
pub(super) const VIEWS: &str = "views";

#[derive(Deserialize)]
pub(super) struct DatabaseEntry {
    pub name: String,
    pub location: Option<String>,
    pub options: Option<BTreeMap<String, String>>,
}

/// An entry with its name as the server spells it, or else the names that there are.
pub(super) type Found<T> = Result<(Identifier, T), Vec<String>>;

impl RestCatalog {
    pub(super) async fn database(&self, name: &str) -> Result<DatabaseEntry> {
        if is_plain(name)
            && let Some(entry) = self.client.find(&["databases", name]).await?
        {
            return Ok(entry);
        }
        let names = self.client.list(&["databases"]).await?;
        if let Some(found) = find_name(name, names.iter().map(String::as_str))?.filter(|_| is_plain(name)) {
            return Ok(self.client.get(&["databases", &names[found]], &[]).await?);
        }
        Err(missing_database(name, &names))
    }

    /// The database as the server spells it, and its [`TABLES`] or [`VIEWS`].
    pub(super) async fn names(&self, database: &str, kind: &str) -> Result<(String, Vec<String>)> {
        self.settled().await;
        if is_plain(database) {
            match self.client.list(&["databases", database, kind]).await {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) => {}
                names => return Ok((database.to_owned(), names?)),
            }
        }
        let database = self.database(database).await?.name;
        match self.client.list(&["databases", &database, kind]).await {
            // Not every server keeps views.
            Err(error) if kind == VIEWS && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) => {
                Ok((database, Vec::new()))
            }
            names => Ok((database, names?)),
        }
    }

    pub(super) async fn find<T: DeserializeOwned>(&self, name: &Identifier, kind: &str) -> Result<Found<T>> {
        self.settled().await;
        // To the server, a `$` would name a system table.
        let can_exist = is_plain(&name.table) && !name.table.contains('$');
        if can_exist && is_plain(&name.database) {
            match self.client.get(&["databases", &name.database, kind, &name.table], &[]).await {
                Err(failure) if failure.is(ErrorKind::NotFound) => {}
                Err(failure) if kind == VIEWS && failure.is(ErrorKind::Unsupported) => {}
                entry => return Ok(Ok((name.clone(), entry?))),
            }
        }
        let (database, names) = self.names(&name.database, kind).await?;
        if let Some(found) = find_name(&name.table, names.iter().map(String::as_str))?.filter(|_| can_exist)
            && let Some(entry) = self.client.find(&["databases", &database, kind, &names[found]]).await?
        {
            return Ok(Ok((Identifier::new(database, &names[found]), entry)));
        }
        Ok(Err(names))
    }

    pub(super) async fn existing<T: DeserializeOwned>(&self, name: &Identifier, kind: &str) -> Result<(Identifier, T)> {
        self.find(name, kind).await?.map_err(|names| missing(name, kind, &names))
    }

    /// The name as it is or would be stored, and whether one of the [`TABLES`] or [`VIEWS`] has it.
    pub(super) async fn locate(&self, name: &Identifier) -> Result<(Identifier, Option<&'static str>)> {
        let ((database, tables), (_, views)) =
            futures::try_join!(self.names(&name.database, TABLES), self.names(&name.database, VIEWS))?;
        for (kind, names) in [(TABLES, tables), (VIEWS, views)] {
            if let Some(found) = find_name(&name.table, names.iter().map(String::as_str))? {
                return Ok((Identifier::new(database, &names[found]), Some(kind)));
            }
        }
        Ok((Identifier::new(database, &name.table), None))
    }

    /// Waits until the tables of failed statements are gone.
    async fn settled(&self) {
        if *self.abandoned.borrow() > 0 {
            drop(self.abandoned.subscribe().wait_for(|&count| count == 0).await);
        }
    }
}

pub(super) fn missing(name: &Identifier, kind: &str, others: &[String]) -> Error {
    missing_entry(kind.trim_end_matches('s'), name, others)
}

pub(super) fn taken(name: &Identifier, kind: &str) -> Error {
    Error::already_exists(format!("{} `{name}` already exists", kind.trim_end_matches('s')))
}
