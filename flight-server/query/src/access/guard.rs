//! A catalog as one statement of one user may use it. This is the only place where grants on tables are enforced.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use paimon_storage::catalog::{Catalog, CreateMode, Database, Identifier, StagedTable, TableDefinition, View};
use paimon_storage::spec::{Options, SchemaChange};
use paimon_storage::{Error, ErrorKind, Result, Table};

use super::{Access, Privilege};
use crate::activity::Running;

/// The options and properties that put a table or a database in a folder of the user's choice.
const LOCATION_KEYS: [&str; 2] = ["path", "location"];

pub(crate) struct Guarded {
    pub inner: Arc<dyn Catalog>,
    pub access: Arc<Access>,
    /// What opening a table takes. A `Table` can do anything, so this goes by the kind of the statement.
    pub opening: Privilege,
    pub read_only: bool,
    pub running: Option<Arc<Running>>,
}

impl Guarded {
    /// `name` is what follows the catalog's.
    fn require(&self, privilege: Privilege, name: &[&str]) -> Result<()> {
        let name = self.qualified(name);
        if privilege > Privilege::Read {
            self.running.iter().for_each(|running| running.add_target(name.join(".")));
            if self.read_only {
                return Err(Error::new(ErrorKind::PermissionDenied, "The server is read-only"));
            }
        }
        if !self.access.allows(privilege, &name) {
            return Err(self.denied(privilege, &name));
        }
        self.running.iter().for_each(|running| running.rely_on(privilege, &name));
        Ok(())
    }

    fn require_on(&self, privilege: Privilege, name: &Identifier) -> Result<()> {
        // A table's branches and system tables go with it.
        let table = name.table.split_once('$').map_or(name.table.as_str(), |(table, _)| table);
        self.require(privilege, &[&name.database, table])
    }

    fn require_to_create(&self, name: &Identifier, mode: CreateMode) -> Result<()> {
        let replaces = matches!(mode, CreateMode::OrReplace | CreateMode::Replace);
        self.require_on(if replaces { Privilege::Admin } else { Privilege::Write }, name)
    }

    /// A folder may hold any table of the catalog, so only the catalog's admin may name one.
    fn require_to_place<'a>(&self, mut keys: impl Iterator<Item = &'a String>) -> Result<()> {
        let names_folder = keys.any(|key| LOCATION_KEYS.iter().any(|known| key.trim().eq_ignore_ascii_case(known)));
        if names_folder { self.require(Privilege::Admin, &[]) } else { Ok(()) }
    }

    fn require_sight(&self, database: &str) -> Result<()> {
        let name = self.qualified(&[database]);
        if self.access.sees(&name) { Ok(()) } else { Err(self.denied(Privilege::Read, &name)) }
    }

    fn denied(&self, privilege: Privilege, name: &[&str]) -> Error {
        Error::new(ErrorKind::PermissionDenied, self.access.refusal(privilege, name))
    }

    fn qualified<'a>(&'a self, name: &[&'a str]) -> Vec<&'a str> {
        [self.name()].into_iter().chain(name.iter().copied()).collect()
    }

    fn visible(&self, parent: &[&str], mut names: Vec<String>) -> Vec<String> {
        if !self.access.allows(Privilege::Read, &self.qualified(parent)) {
            names.retain(|name| self.access.sees(&self.qualified(&[parent, &[name]].concat())));
        }
        names
    }

    /// Drops a "Did you mean", which could name what the user may not know of.
    fn discreet<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| match error.to_string().split_once(" Did you mean") {
            Some((message, _))
                if error.kind() == ErrorKind::NotFound && !self.access.allows(Privilege::Read, &[self.name()]) =>
            {
                Error::not_found(message)
            }
            _ => error,
        })
    }
}

impl fmt::Debug for Guarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt(f)
    }
}

/// A method left to its default would answer for this wrapper instead of the catalog.
#[deny(clippy::missing_trait_methods)]
#[async_trait]
impl Catalog for Guarded {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn options(&self) -> Options {
        if self.access.sees(&[self.name()]) { self.inner.options() } else { Options::default() }
    }

    fn transaction_root(&self) -> Option<(paimon_storage::io::FileIo, String)> {
        self.inner.transaction_root()
    }

    async fn list_databases(&self) -> Result<Vec<String>> {
        if !self.access.sees(&[self.name()]) {
            return Ok(Vec::new());
        }
        Ok(self.visible(&[], self.inner.list_databases().await?))
    }

    async fn get_database(&self, name: &str) -> Result<Database> {
        self.require_sight(name)?;
        self.discreet(self.inner.get_database(name).await)
    }

    async fn create_database(&self, name: &str, properties: BTreeMap<String, String>) -> Result<()> {
        self.require(Privilege::Admin, &[name])?;
        self.require_to_place(properties.keys())?;
        self.inner.create_database(name, properties).await
    }

    async fn alter_database(&self, name: &str, set: &[(String, String)], unset: &[String]) -> Result<()> {
        self.require(Privilege::Admin, &[name])?;
        self.require_to_place(set.iter().map(|(key, _)| key))?;
        self.discreet(self.inner.alter_database(name, set, unset).await)
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        self.require(Privilege::Admin, &[name])?;
        self.discreet(self.inner.drop_database(name, cascade).await)
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        self.require_sight(database)?;
        Ok(self.visible(&[database], self.discreet(self.inner.list_tables(database).await)?))
    }

    async fn resolve_table(&self, name: &Identifier) -> Result<Identifier> {
        self.require_on(Privilege::Read, name)?;
        self.discreet(self.inner.resolve_table(name).await)
    }

    async fn get_table(&self, name: &Identifier) -> Result<Table> {
        self.require_on(self.opening, name)?;
        self.discreet(self.inner.get_table(name).await)
    }

    async fn read_table(&self, name: &Identifier) -> Result<Table> {
        self.require_on(self.opening, name)?;
        self.discreet(self.inner.read_table(name).await)
    }

    async fn repair(&self, database: Option<&str>, table: Option<&str>) -> Result<()> {
        self.require(Privilege::Admin, database.as_slice())?;
        self.discreet(self.inner.repair(database, table).await)
    }

    async fn table_at(&self, path: &str) -> Result<Option<Table>> {
        if !self.access.allows(self.opening, &[self.name()]) {
            return Ok(None);
        }
        self.require(self.opening, &[])?;
        self.inner.table_at(path).await
    }

    async fn stage_table(
        &self,
        name: &Identifier,
        definition: TableDefinition,
        mode: CreateMode,
    ) -> Result<Option<Box<dyn StagedTable>>> {
        self.require_to_create(name, mode)?;
        self.require_to_place(definition.options.0.keys())?;
        self.discreet(self.inner.stage_table(name, definition, mode).await)
    }

    async fn create_table(&self, name: &Identifier, definition: TableDefinition, mode: CreateMode) -> Result<()> {
        self.require_to_create(name, mode)?;
        self.require_to_place(definition.options.0.keys())?;
        self.discreet(self.inner.create_table(name, definition, mode).await)
    }

    async fn alter_table(&self, name: &Identifier, changes: &[SchemaChange]) -> Result<()> {
        self.require_on(Privilege::Admin, name)?;
        self.discreet(self.inner.alter_table(name, changes).await)
    }

    async fn rename_table(&self, from: &Identifier, to: &Identifier) -> Result<()> {
        self.require_on(Privilege::Admin, from)?;
        self.require_to_create(to, CreateMode::Create)?;
        self.discreet(self.inner.rename_table(from, to).await)
    }

    async fn drop_table(&self, name: &Identifier) -> Result<()> {
        self.require_on(Privilege::Admin, name)?;
        self.discreet(self.inner.drop_table(name).await)
    }

    async fn list_views(&self, database: &str) -> Result<Vec<String>> {
        self.require_sight(database)?;
        Ok(self.visible(&[database], self.discreet(self.inner.list_views(database).await)?))
    }

    async fn get_view(&self, name: &Identifier) -> Result<Option<(Identifier, View)>> {
        self.require_on(Privilege::Read, name)?;
        self.discreet(self.inner.get_view(name).await)
    }

    async fn create_view(&self, name: &Identifier, view: &View, mode: CreateMode) -> Result<()> {
        self.require_to_create(name, mode)?;
        self.discreet(self.inner.create_view(name, view, mode).await)
    }

    async fn drop_view(&self, name: &Identifier) -> Result<()> {
        self.require_on(Privilege::Admin, name)?;
        self.discreet(self.inner.drop_view(name).await)
    }
}
