//! The catalog that is only folders: `WAREHOUSE/DATABASE.db/TABLE`.
//!
//! Nothing is cached, so what another process creates, alters or drops shows in the next call.

use std::collections::BTreeMap;
use std::path::{Component, Path};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::folders::{Scratch, replace_folder, take_away};
use super::leftovers::clear_leftovers;
use super::names::{check_new_database, check_new_table, is_plain, split_branch};
use super::refusals::{check_droppable, missing_database, missing_entry, not_empty};
use super::table_folder::{is_table, move_in, next_schema, publish_schema, table_exists, tables_in};
use super::{Catalog, CreateMode, DEFAULT_DATABASE, Database, Identifier, StagedTable, TableDefinition};
use crate::io::{CatalogLock, FileIo, HeldLock, StoreKind, resolve, split_root};
use crate::names::{find_name, same_name};
use crate::spec::{Options, SchemaChange};
use crate::{Error, ErrorKind, Result, Storage, Table, features};

const DATABASE_SUFFIX: &str = ".db";
/// Java's filesystem catalog keeps no database properties, and ignores this file.
const PROPERTIES_FILE: &str = ".properties.json";

#[derive(Debug, Clone)]
pub struct FileSystemCatalog {
    name: Arc<str>,
    storage: Arc<Storage>,
    io: FileIo,
    warehouse: Arc<str>,
    /// Orders this process's changes, since the file system would let in two names that differ only in case.
    changing: Arc<Mutex<()>>,
}

impl FileSystemCatalog {
    /// Opens a warehouse that needs no options.
    pub async fn open(storage: Arc<Storage>, name: &str, warehouse: &str) -> Result<Self> {
        Self::open_with(storage, name, warehouse, &Options::default()).await
    }

    /// Creates the warehouse and its default database if they are missing. `warehouse` is a path or a URI.
    pub async fn open_with(storage: Arc<Storage>, name: &str, warehouse: &str, options: &Options) -> Result<Self> {
        let (mut io, mut root) = (storage.file_io(options), resolve(warehouse, None)?);
        if let Some(kind) = options.get("lock.type")
            && options.parse("lock.enabled")?.unwrap_or(io.kind(&root) == StoreKind::Objects)
        {
            io = io.with_lock(Arc::new(ForeignLock(kind.to_owned())));
        }
        if io.kind(&root) == StoreKind::Local {
            io.create_dir(&root).await?;
            let unusable = |error| Error::new(ErrorKind::Io, format!("cannot use {warehouse} as a warehouse: {error}"));
            let real = Path::new(&root).canonicalize().map_err(unusable)?.into_os_string();
            root = real.into_string().map_err(|_| Error::invalid(format!("the path of {warehouse} is not UTF-8")))?;
        }
        let catalog = Self::on(storage, io, name, &root).await?;
        if catalog.io.kind(&root) != StoreKind::Objects {
            tokio::spawn(catalog.clone().clear_all_leftovers());
        }
        Ok(catalog)
    }

    async fn clear_all_leftovers(self) {
        clear_leftovers(&self.io, &self.warehouse).await;
        for database in self.list_databases().await.unwrap_or_default() {
            clear_leftovers(&self.io, &self.database_dir(&database)).await;
        }
    }

    /// The warehouse in the folder `root` of `io`, which is a resolved location.
    pub async fn on(storage: Arc<Storage>, io: FileIo, name: &str, root: &str) -> Result<Self> {
        let catalog = Self::new(storage, io, name, root);
        // A warehouse that we may only read is still worth serving.
        let default = catalog.database_dir(DEFAULT_DATABASE);
        if !catalog.io.exists(&format!("{default}/")).await?
            && let Err(error) = catalog.io.create_dir(&default).await
        {
            tracing::warn!(%error, "the warehouse has no default database");
        }
        Ok(catalog)
    }

    /// Creates nothing.
    pub(super) fn new(storage: Arc<Storage>, io: FileIo, name: &str, root: &str) -> Self {
        Self { name: name.into(), storage, io, warehouse: root.into(), changing: Arc::default() }
    }

    pub(super) fn database_dir(&self, database: &str) -> String {
        format!("{}/{database}{DATABASE_SUFFIX}", self.warehouse)
    }

    fn table_dir(&self, name: &Identifier) -> String {
        format!("{}/{}", self.database_dir(&name.database), name.table)
    }

    async fn find_database(&self, name: &str) -> Result<Option<String>> {
        if is_plain(name) && self.io.exists(&format!("{}/", self.database_dir(name))).await? {
            return Ok(Some(name.to_owned()));
        }
        let mut names = self.list_databases().await?;
        Ok(find_name(name, names.iter().map(String::as_str))?.map(|found| names.swap_remove(found)))
    }

    async fn resolve_database(&self, name: &str) -> Result<String> {
        if let Some(found) = self.find_database(name).await? {
            return Ok(found);
        }
        Err(missing_database(name, &self.list_databases().await?))
    }

    /// The tables of a database, which must be exactly spelled, whose names pass `wanted`.
    async fn tables_where(&self, database: &str, wanted: impl Fn(&str) -> bool + Send) -> Result<Vec<String>> {
        tables_in(&self.io, &self.database_dir(database), wanted).await
    }

    /// The name as it is or would be stored, and whether a table has it. The database must exist.
    async fn locate(&self, name: &Identifier) -> Result<(Identifier, bool)> {
        let mut name = Identifier::new(self.resolve_database(&name.database).await?, &name.table);
        if is_plain(&name.table) && is_table(&self.io, &self.table_dir(&name)).await? {
            return Ok((name, true));
        }
        let mut alike = self.tables_where(&name.database, |other| same_name(other, &name.table)).await?;
        let found = find_name(&name.table, alike.iter().map(String::as_str))?;
        if let Some(found) = found {
            name.table = alike.swap_remove(found);
        }
        Ok((name, found.is_some()))
    }

    async fn no_such_table(&self, name: &Identifier) -> Error {
        let tables = self.tables_where(&name.database, |_| true).await.unwrap_or_default();
        missing_entry("table", name, &tables)
    }

    /// Where a table created under `mode` goes and whether it replaces one, or `None` if there is nothing to do.
    async fn destination(&self, name: &Identifier, mode: CreateMode) -> Result<Option<(Identifier, bool)>> {
        match (self.locate(name).await?, mode) {
            ((_, true), CreateMode::IfNotExists) => Ok(None),
            ((name, true), CreateMode::Create) => Err(table_exists(&name)),
            ((name, false), CreateMode::Replace) => Err(self.no_such_table(&name).await),
            (located, _) => Ok(Some(located)),
        }
    }

    async fn move_in(&self, from: &str, to: &Identifier) -> Result<()> {
        move_in(&self.io, from, &self.table_dir(to), to).await
    }

    async fn load(&self, name: &str, dir: &str) -> Result<Option<Table>> {
        Table::load(self.storage.clone(), self.io.clone(), name, dir).await
    }
}

#[async_trait]
impl Catalog for FileSystemCatalog {
    fn name(&self) -> &str {
        &self.name
    }

    fn options(&self) -> Options {
        Options([("warehouse".to_owned(), self.warehouse.to_string())].into())
    }

    fn transaction_root(&self) -> Option<(FileIo, String)> {
        Some((self.io.clone(), self.warehouse.to_string()))
    }

    async fn list_databases(&self) -> Result<Vec<String>> {
        let entries = self.io.list(&self.warehouse).await?;
        let names =
            entries.iter().filter(|entry| entry.is_dir).filter_map(|entry| entry.name.strip_suffix(DATABASE_SUFFIX));
        let mut names: Vec<String> = names.filter(|name| is_plain(name)).map(str::to_owned).collect();
        names.sort_unstable();
        Ok(names)
    }

    async fn get_database(&self, name: &str) -> Result<Database> {
        let name = self.resolve_database(name).await?;
        let location = self.database_dir(&name);
        let path = format!("{location}/{PROPERTIES_FILE}");
        let properties = match self.io.try_read(&path).await? {
            Some(json) => serde_json::from_slice(&json).map_err(|error| Error::corrupt(error).in_file(&path))?,
            None => BTreeMap::new(),
        };
        Ok(Database { name, location, properties })
    }

    async fn create_database(&self, name: &str, properties: BTreeMap<String, String>) -> Result<()> {
        check_new_database(name)?;
        let _changing = self.changing.lock().await;
        if let Some(existing) = self.find_database(name).await? {
            return Err(Error::already_exists(format!("database `{existing}` already exists")));
        }
        let dir = self.database_dir(name);
        if properties.is_empty() {
            return self.io.create_dir(&dir).await;
        }
        if self.io.kind(&dir) == StoreKind::Objects {
            write_properties(&self.io, &dir, &properties).await?;
            return self.io.create_dir(&dir).await;
        }
        let scratch = Scratch::inside(&self.io, &self.warehouse).await?;
        write_properties(&self.io, &scratch.content, &properties).await?;
        self.io.rename(&scratch.content, &dir).await
    }

    async fn alter_database(&self, name: &str, set: &[(String, String)], unset: &[String]) -> Result<()> {
        let _changing = self.changing.lock().await;
        let Database { location, mut properties, .. } = self.get_database(name).await?;
        properties.retain(|key, _| !unset.contains(key));
        properties.extend(set.iter().cloned());
        write_properties(&self.io, &location, &properties).await
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let changing = self.changing.lock().await;
        let name = self.resolve_database(name).await?;
        check_droppable(&name)?;
        if !cascade && let Some(table) = self.list_tables(&name).await?.first() {
            return Err(not_empty(&name, table));
        }
        self.storage.compactors.stop(&self.database_dir(&name)).await;
        let dropped = take_away(&self.io, &self.warehouse, &self.database_dir(&name)).await?;
        drop(changing);
        dropped.delete().await;
        Ok(())
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        self.tables_where(&self.resolve_database(database).await?, |_| true).await
    }

    async fn resolve_table(&self, name: &Identifier) -> Result<Identifier> {
        match self.locate(name).await? {
            (name, true) => Ok(name),
            (name, false) => Err(self.no_such_table(&name).await),
        }
    }

    async fn get_table(&self, name: &Identifier) -> Result<Table> {
        if let Some((table, branch)) = split_branch(&name.table) {
            return self.get_table(&Identifier::new(&name.database, table)).await?.branch(branch).await;
        }
        if is_plain(&name.database)
            && is_plain(&name.table)
            && let Some(table) = self.load(&name.to_string(), &self.table_dir(name)).await?
        {
            return Ok(table);
        }
        let name = self.resolve_table(name).await?;
        match self.load(&name.to_string(), &self.table_dir(&name)).await? {
            Some(table) => Ok(table),
            None => Err(self.no_such_table(&name).await),
        }
    }

    async fn table_at(&self, path: &str) -> Result<Option<Table>> {
        let (warehouse, given) = (Path::new(&*self.warehouse), resolve(path, Some(&self.warehouse))?);
        let (is_local, given) = (split_root(&given).0.is_empty(), Path::new(&given));
        let inside = |path: &Path| {
            let plain = |part| matches!(part, Component::Normal(name) if name.to_str().is_some_and(is_plain));
            let rest = path.strip_prefix(warehouse).ok().filter(|rest| rest.components().all(plain))?;
            Some(warehouse.join(rest).to_str()?.trim_end_matches('/').to_owned())
        };
        // The warehouse may be reached through a link, and may itself link to tables elsewhere.
        let real = is_local.then(|| given.canonicalize().ok()).flatten();
        let Some(dir) = real.and_then(|real| inside(&real)).or_else(|| inside(given)) else {
            return Ok(None);
        };
        let table = self.load(path, &dir).await?;
        table.map(Some).ok_or_else(|| Error::not_found(format!("there is no Paimon table at {path}")))
    }

    async fn stage_table(
        &self,
        name: &Identifier,
        definition: TableDefinition,
        mode: CreateMode,
    ) -> Result<Option<Box<dyn StagedTable>>> {
        check_new_table(&name.table)?;
        let Some((name, _)) = self.destination(name, mode).await? else { return Ok(None) };
        let schema = definition.into_schema()?;
        features::check_read(&schema)?;
        let json = schema.to_json()?;
        let scratch = Scratch::inside(&self.io, &self.database_dir(&name.database)).await?;
        let table =
            Table::new(self.storage.clone(), self.io.clone(), &name.to_string(), &scratch.content, schema.into());
        self.io.write(&table.schema_path(0), json.into()).await?;
        Ok(Some(Box::new(Staged { catalog: self.clone(), name, mode, table, scratch })))
    }

    async fn alter_table(&self, name: &Identifier, changes: &[SchemaChange]) -> Result<()> {
        self.get_table(name).await?.compact_before(changes).await?;
        let _changing = self.changing.lock().await;
        // Each round that fails was lost to another process's change, which the next one builds on.
        loop {
            let table = self.get_table(name).await?;
            let Some(next) = next_schema(&table, changes).await? else { return Ok(()) };
            if publish_schema(&table, changes, &next).await? {
                return Ok(());
            }
        }
    }

    async fn rename_table(&self, from: &Identifier, to: &Identifier) -> Result<()> {
        check_new_table(&to.table)?;
        if self.io.kind(&self.warehouse) == StoreKind::Objects {
            return Err(Error::unsupported(
                "RENAME of a table is not supported on an object store, where copying it would lose commits made \
                 meanwhile. Use CREATE TABLE ... AS SELECT and DROP TABLE, or a Hive or REST catalog",
            ));
        }
        let _changing = self.changing.lock().await;
        let from = self.resolve_table(from).await?;
        let (found, taken) = self.locate(to).await?;
        let respelled = found == from && to.table != from.table;
        if taken && !respelled {
            return Err(table_exists(&found));
        }
        self.storage.compactors.stop(&self.table_dir(&from)).await;
        self.move_in(&self.table_dir(&from), &Identifier::new(found.database, &to.table)).await
    }

    async fn drop_table(&self, name: &Identifier) -> Result<()> {
        let changing = self.changing.lock().await;
        let name = self.resolve_table(name).await?;
        self.storage.compactors.stop(&self.table_dir(&name)).await;
        let dropped = take_away(&self.io, &self.database_dir(&name.database), &self.table_dir(&name)).await?;
        drop(changing);
        dropped.delete().await;
        clear_leftovers(&self.io, &self.database_dir(&name.database)).await;
        Ok(())
    }
}

struct Staged {
    catalog: FileSystemCatalog,
    name: Identifier,
    mode: CreateMode,
    table: Table,
    scratch: Scratch,
}

#[async_trait]
impl StagedTable for Staged {
    fn table(&self) -> &Table {
        &self.table
    }

    async fn publish(self: Box<Self>) -> Result<()> {
        // In a task of its own: a caller that gave up midway would delete the folder while it is being renamed.
        tokio::spawn(self.move_into_place()).await?
    }
}

impl Staged {
    async fn move_into_place(self) -> Result<()> {
        let Self { catalog, name, mode, scratch, .. } = self;
        let changing = catalog.changing.lock().await;
        if !is_table(&catalog.io, &scratch.content).await? {
            return Err(Error::conflict(format!("the database was dropped while table `{name}` was being created")));
        }
        catalog.storage.compactors.stop(&scratch.content).await;
        match catalog.destination(&name, mode).await? {
            Some((name, true)) => {
                catalog.storage.compactors.stop(&catalog.table_dir(&name)).await;
                replace_folder(&catalog.io, &scratch.content, &catalog.table_dir(&name)).await?;
            }
            Some((name, false)) => match catalog.move_in(&scratch.content, &name).await {
                Err(error) if error.kind() == ErrorKind::AlreadyExists && mode == CreateMode::IfNotExists => {}
                outcome => outcome?,
            },
            None => {}
        }
        drop(changing);
        scratch.delete().await;
        Ok(())
    }
}

async fn write_properties(io: &FileIo, database_dir: &str, properties: &BTreeMap<String, String>) -> Result<()> {
    if properties.contains_key("location") {
        return Err(Error::invalid(
            "only in a Hive catalog can a database have a LOCATION; here it is a folder of the warehouse",
        ));
    }
    let json = serde_json::to_vec_pretty(properties).map_err(Error::internal)?;
    io.replace(&format!("{database_dir}/{PROPERTIES_FILE}"), json.into()).await
}

/// A `lock.type` that Java's writers take in this warehouse. Without it, they could overwrite our commits.
#[derive(Debug)]
struct ForeignLock(String);

#[async_trait]
impl CatalogLock for ForeignLock {
    async fn acquire(&self) -> Result<Box<dyn HeldLock>> {
        Err(Error::unsupported(format!("writing under 'lock.type' = '{}' is not supported in this catalog", self.0)))
    }
}
