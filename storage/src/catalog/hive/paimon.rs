//! The catalog of Paimon tables whose names and locations a Hive metastore keeps.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::claims::Claims;
use super::entry::{self, Entry, Style};
use super::lock::{Patience, TableLock};
use super::metastore::Metastore;
use super::names::{self, find_entry, in_lower_case};
use super::partitions::PartitionList;
use super::settings::HiveSettings;
use super::{SPARK_CATALOG, plain};
use crate::catalog::names::{check_new_table, split_branch};
use crate::catalog::settings::add_table_defaults;
use crate::catalog::table_folder::table_exists;
use crate::catalog::{
    Catalog, CreateMode, Database, FileSystemCatalog, Identifier, StagedTable, TableDefinition, View,
};
use crate::io::{FileIo, StoreKind, resolve};
use crate::names::same_name;
use crate::spec::{Options, SchemaChange};
use crate::{Error, ErrorKind, Result, Storage, Table};

#[derive(Debug, Clone)]
pub(in crate::catalog) struct HiveCatalog {
    pub(super) storage: Arc<Storage>,
    pub(super) io: FileIo,
    pub(super) metastore: Metastore,
    pub(super) warehouse: Arc<str>,
    /// The warehouse as folders, whatever the metastore says.
    pub(super) folders: FileSystemCatalog,
    pub(super) style: Style,
    /// Whether new tables are external even without a location.
    pub(super) all_external: bool,
    /// The options that every definition is given, even that of a table which exists.
    pub(super) table_defaults: Options,
    /// `None` leaves it to the store.
    locks: Option<bool>,
    patience: Patience,
}

impl HiveCatalog {
    /// Checks the options, and asks nothing of the metastore or the store.
    pub fn new(storage: Arc<Storage>, name: &str, options: &Options) -> Result<Self> {
        let settings = HiveSettings::load(options)?;
        let unnamed = || Error::invalid("'uri' is not set, and no hive-site.xml has 'hive.metastore.uris'");
        let metastore = Metastore::new(settings.access()?.ok_or_else(unnamed)?);
        let warehouse = settings.get("warehouse").or(settings.get("hive.metastore.warehouse.dir"));
        let warehouse = warehouse.ok_or_else(|| Error::invalid("'warehouse' is not set"))?;
        let default_store = settings.get("fs.defaultFS").map(|uri| resolve(uri, None)).transpose()?;
        let warehouse = resolve(warehouse, default_store.as_deref().filter(|root| *root != "/"))?;
        let all_external = match settings.get("table.type").map(str::to_ascii_lowercase).as_deref() {
            None | Some("managed") => false,
            Some("external") => true,
            Some(other) => {
                return Err(Error::invalid(format!("'table.type' is 'managed' or 'external', not '{other}'")));
            }
        };
        let (io, mut table_defaults) = (storage.file_io(options), Options::default());
        add_table_defaults(options, &mut table_defaults);
        Ok(Self {
            folders: FileSystemCatalog::new(storage.clone(), io.clone(), name, &warehouse),
            storage,
            io,
            metastore,
            warehouse: warehouse.into(),
            style: Style {
                location_in_properties: settings.flag("location-in-properties")?.unwrap_or(false),
                sync_all_properties: settings.flag("sync-all-properties")?.unwrap_or(true),
            },
            all_external,
            table_defaults,
            locks: settings.flag("lock.enabled")?,
            patience: Patience::of(options, &settings)?,
        })
    }

    /// Every location that a statement gives passes through here. Without a scheme it is on the warehouse's store.
    pub(super) fn given_location(&self, location: &str) -> Result<String> {
        if location.trim().is_empty() {
            return Err(Error::invalid("a LOCATION cannot be empty"));
        }
        let location = resolve(location.trim(), Some(&self.warehouse))?;
        self.storage.allowed_locations.check(&location, &self.warehouse).map(|()| location)
    }

    /// A location that the metastore gives.
    pub(super) fn stored_location(&self, location: &str) -> Result<String> {
        if location.is_empty() {
            return Err(Error::corrupt("an entry in the Hive metastore has no location"));
        }
        resolve(location, Some(&self.warehouse))
    }

    pub(super) fn dir_of(&self, entry: &Entry) -> Result<String> {
        self.stored_location(&entry.location().unwrap_or_default())
    }

    /// As in Java, the lock is on by default where a store cannot rename.
    pub(super) fn io_for(&self, name: &Identifier, dir: &str) -> FileIo {
        let on_objects = || [dir, &self.warehouse].iter().any(|path| self.io.kind(path) == StoreKind::Objects);
        if !self.locks.unwrap_or_else(on_objects) {
            return self.io.clone();
        }
        let lock = TableLock { metastore: self.metastore.clone(), table: in_lower_case(name), patience: self.patience };
        self.io.with_lock(Arc::new(lock))
    }

    pub(super) async fn paimon_entry(&self, name: &Identifier) -> Result<Entry> {
        match names::entry(&self.metastore, name).await? {
            entry if entry.is_paimon() => Ok(entry),
            entry if entry.is_view() => Err(Error::not_found(format!("`{name}` is a view, not a table"))),
            _ => Err(Error::not_found(format!(
                "`{name}` is not a Paimon table; `spark_catalog` reads plain Parquet and ORC tables"
            ))),
        }
    }

    /// The table that `name` means, which may be a branch, and its entry.
    pub(super) async fn load(&self, name: &Identifier) -> Result<(Entry, Table)> {
        let parts = split_branch(&name.table);
        let table = parts.map_or(name.table.as_str(), |(table, _)| table);
        let entry = self.paimon_entry(&Identifier::new(&name.database, table)).await?;
        let (dir, label) = (self.dir_of(&entry)?, entry.name().to_string());
        // Java locks a branch under the branch's own name.
        let Some(mut table) = Table::load(self.storage.clone(), self.io_for(name, &dir), &label, &dir).await? else {
            return Err(Error::not_found(format!(
                "table `{label}` is in the metastore, but its folder {dir} has no table"
            )));
        };
        if let Some(partitions) = PartitionList::of(&self.metastore, &entry, &table) {
            table = table.with_listener(Arc::new(partitions));
        }
        let table = table.with_external(entry.is_external());
        Ok((entry, if let Some((_, branch)) = parts { table.branch(branch).await? } else { table }))
    }

    async fn names_where(&self, database: &str, wanted: fn(&Entry) -> bool) -> Result<Vec<String>> {
        let database = self.get_database(database).await?.name;
        let name = |record| Some(Entry(record)).filter(wanted).map(|entry| entry.name().table);
        let mut names = self.metastore.tables(&database, name).await?;
        names.sort_unstable();
        Ok(names)
    }

    /// Runs a change of several steps to its end, even if the caller gives up.
    async fn uninterrupted<F>(&self, change: impl FnOnce(Self) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        tokio::spawn(change(self.clone())).await?
    }
}

#[async_trait]
impl Catalog for HiveCatalog {
    fn name(&self) -> &str {
        self.folders.name()
    }

    fn options(&self) -> Options {
        self.folders.options()
    }

    fn transaction_root(&self) -> Option<(FileIo, String)> {
        self.folders.transaction_root()
    }

    async fn list_databases(&self) -> Result<Vec<String>> {
        self.metastore.databases().await
    }

    async fn get_database(&self, name: &str) -> Result<Database> {
        Ok(entry::database(&names::database(&self.metastore, name).await?))
    }

    async fn create_database(&self, name: &str, properties: BTreeMap<String, String>) -> Result<()> {
        self.add_database(name, properties).await
    }

    async fn alter_database(&self, name: &str, set: &[(String, String)], unset: &[String]) -> Result<()> {
        self.change_database(name, set, unset).await
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let name = name.to_owned();
        self.uninterrupted(|catalog| async move { catalog.remove_database(&name, cascade).await }).await
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        match same_name(self.name(), SPARK_CATALOG) {
            true => self.names_where(database, |entry| !entry.is_view()).await,
            false => self.names_where(database, Entry::is_paimon).await,
        }
    }

    async fn resolve_table(&self, name: &Identifier) -> Result<Identifier> {
        Ok(self.paimon_entry(name).await?.name())
    }

    async fn get_table(&self, name: &Identifier) -> Result<Table> {
        Ok(self.load(name).await?.1)
    }

    /// Under Spark's own name this is Paimon's `SparkGenericCatalog`, which has the plain tables too.
    async fn read_table(&self, name: &Identifier) -> Result<Table> {
        if same_name(self.name(), SPARK_CATALOG)
            && let Some(entry) = find_entry(&self.metastore, name).await?
            && !entry.is_paimon()
            && !entry.is_view()
        {
            return plain::table(self.storage.clone(), self.io.clone(), &self.metastore, &entry);
        }
        self.get_table(name).await
    }

    async fn table_at(&self, path: &str) -> Result<Option<Table>> {
        self.folders.table_at(path).await
    }

    async fn stage_table(
        &self,
        name: &Identifier,
        definition: TableDefinition,
        mode: CreateMode,
    ) -> Result<Option<Box<dyn StagedTable>>> {
        self.start_table(name, definition, mode, false).await
    }

    async fn create_table(&self, name: &Identifier, definition: TableDefinition, mode: CreateMode) -> Result<()> {
        match self.start_table(name, definition, mode, true).await? {
            Some(staged) => staged.publish().await,
            None => Ok(()),
        }
    }

    async fn alter_table(&self, name: &Identifier, changes: &[SchemaChange]) -> Result<()> {
        self.get_table(name).await?.compact_before(changes).await?;
        let (name, changes) = (name.clone(), changes.to_vec());
        self.uninterrupted(|catalog| async move { catalog.change_schema(&name, &changes).await }).await
    }

    async fn rename_table(&self, from: &Identifier, to: &Identifier) -> Result<()> {
        let (entry, to) = (self.paimon_entry(from).await?, in_lower_case(to));
        self.uninterrupted(|catalog| async move { catalog.rename(entry, &to).await }).await
    }

    async fn drop_table(&self, name: &Identifier) -> Result<()> {
        let entry = self.paimon_entry(name).await?;
        self.uninterrupted(|catalog| async move { catalog.remove(&entry).await }).await
    }

    async fn repair(&self, database: Option<&str>, table: Option<&str>) -> Result<()> {
        match database {
            Some(database) => self.repair_database(database, table, &mut Claims::default()).await,
            None => self.repair_warehouse().await,
        }
    }

    async fn list_views(&self, database: &str) -> Result<Vec<String>> {
        self.names_where(database, Entry::is_view).await
    }

    async fn get_view(&self, name: &Identifier) -> Result<Option<(Identifier, View)>> {
        let entry = find_entry(&self.metastore, name).await?.filter(Entry::is_view);
        entry.map(|entry| Ok((entry.name(), entry.to_view()?))).transpose()
    }

    async fn create_view(&self, name: &Identifier, view: &View, mode: CreateMode) -> Result<()> {
        check_new_table(&name.table)?;
        let name = Identifier::new(self.get_database(&name.database).await?.name, name.table.to_lowercase());
        let entry = Entry::of_view(&name, self.metastore.user(), view);
        let outcome = match (find_entry(&self.metastore, &name).await?, mode) {
            (None, CreateMode::Replace) => Err(no_such_view(&name)),
            (None, _) => self.metastore.create_table(entry.0).await.map_err(Error::from),
            (Some(old), _) if !old.is_view() => Err(table_exists(&name)),
            (Some(_), CreateMode::OrReplace | CreateMode::Replace) => {
                self.metastore.alter_table(&name, entry.0).await.map_err(Error::from)
            }
            (Some(_), _) => Err(Error::already_exists(format!("view `{name}` already exists"))),
        };
        match outcome {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && mode == CreateMode::IfNotExists => Ok(()),
            other => other,
        }
    }

    async fn drop_view(&self, name: &Identifier) -> Result<()> {
        let entry = find_entry(&self.metastore, name).await?.filter(Entry::is_view);
        self.remove(&entry.ok_or_else(|| no_such_view(name))?).await
    }
}

fn no_such_view(name: &Identifier) -> Error {
    Error::not_found(format!("view `{name}` does not exist"))
}
