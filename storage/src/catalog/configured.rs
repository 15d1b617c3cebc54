//! What every kind of catalog gets from its options: a connection on first use, table defaults, and hidden secrets.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::OnceCell;

use super::factory::Metastore;
use super::{Catalog, CreateMode, Database, Identifier, StagedTable, TableDefinition, View, settings};
use crate::spec::{Options, SchemaChange};
use crate::{Error, ErrorKind, Result, Storage, Table};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Configured {
    storage: Arc<Storage>,
    name: String,
    metastore: Metastore,
    options: Options,
    /// Stays empty after a failure, so that the next call tries again.
    connection: OnceCell<Arc<dyn Catalog>>,
}

impl Configured {
    pub fn new(storage: Arc<Storage>, name: &str, metastore: Metastore, options: Options) -> Self {
        Self { storage, name: name.to_owned(), metastore, options, connection: OnceCell::new() }
    }

    pub async fn connected(&self) -> Result<&Arc<dyn Catalog>> {
        if let Some(catalog) = self.connection.get() {
            return Ok(catalog);
        }
        let connect = || Box::pin(self.connect());
        let late = |_| Err(Error::new(ErrorKind::Io, format!("no answer within {CONNECT_TIMEOUT:?}")));
        let outcome = tokio::time::timeout(CONNECT_TIMEOUT, self.connection.get_or_try_init(connect)).await;
        outcome.unwrap_or_else(late).map_err(|error| error.context(format!("cannot open catalog `{}`", self.name)))
    }

    /// Also finishes the commits that a crash cut short: at once on local disk, and elsewhere in the background.
    async fn connect(&self) -> Result<Arc<dyn Catalog>> {
        let connected = self.metastore.connect(self.storage.clone(), &self.name, &self.options).await?;
        let (storage, catalog) = (self.storage.clone(), connected.clone());
        let recovery = tokio::spawn(async move {
            if let Err(error) = crate::transaction::recover(&storage, catalog.as_ref()).await {
                tracing::error!(catalog = catalog.name(), %error, "a committed transaction could not be published");
            }
        });
        if connected.transaction_root().is_some_and(|(io, root)| io.kind(&root) == crate::io::StoreKind::Local) {
            let _ = tokio::time::timeout(CONNECT_TIMEOUT / 2, recovery).await;
        }
        Ok(connected)
    }

    fn with_defaults(&self, mut definition: TableDefinition) -> TableDefinition {
        settings::add_table_defaults(&self.options, &mut definition.options);
        definition
    }
}

impl fmt::Debug for Configured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Catalog").field("name", &self.name).finish_non_exhaustive()
    }
}

#[async_trait]
impl Catalog for Configured {
    fn name(&self) -> &str {
        &self.name
    }

    fn options(&self) -> Options {
        let mut options = self.options.clone();
        options.0.extend(self.connection.get().into_iter().flat_map(|catalog| catalog.options().0));
        settings::public(&options)
    }

    fn transaction_root(&self) -> Option<(crate::io::FileIo, String)> {
        self.connection.get()?.transaction_root()
    }

    async fn list_databases(&self) -> Result<Vec<String>> {
        self.connected().await?.list_databases().await
    }

    async fn get_database(&self, name: &str) -> Result<Database> {
        self.connected().await?.get_database(name).await
    }

    async fn create_database(&self, name: &str, properties: BTreeMap<String, String>) -> Result<()> {
        self.connected().await?.create_database(name, properties).await
    }

    async fn alter_database(&self, name: &str, set: &[(String, String)], unset: &[String]) -> Result<()> {
        self.connected().await?.alter_database(name, set, unset).await
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        self.connected().await?.drop_database(name, cascade).await
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        self.connected().await?.list_tables(database).await
    }

    async fn resolve_table(&self, name: &Identifier) -> Result<Identifier> {
        self.connected().await?.resolve_table(name).await
    }

    async fn get_table(&self, name: &Identifier) -> Result<Table> {
        Ok(self.connected().await?.get_table(name).await?.with_origin(&self.name, name))
    }

    async fn read_table(&self, name: &Identifier) -> Result<Table> {
        Ok(self.connected().await?.read_table(name).await?.with_origin(&self.name, name))
    }

    async fn repair(&self, database: Option<&str>, table: Option<&str>) -> Result<()> {
        self.connected().await?.repair(database, table).await
    }

    async fn table_at(&self, path: &str) -> Result<Option<Table>> {
        self.connected().await?.table_at(path).await
    }

    async fn stage_table(
        &self,
        name: &Identifier,
        definition: TableDefinition,
        mode: CreateMode,
    ) -> Result<Option<Box<dyn StagedTable>>> {
        self.connected().await?.stage_table(name, self.with_defaults(definition), mode).await
    }

    async fn create_table(&self, name: &Identifier, definition: TableDefinition, mode: CreateMode) -> Result<()> {
        self.connected().await?.create_table(name, self.with_defaults(definition), mode).await
    }

    async fn alter_table(&self, name: &Identifier, changes: &[SchemaChange]) -> Result<()> {
        self.connected().await?.alter_table(name, changes).await
    }

    async fn rename_table(&self, from: &Identifier, to: &Identifier) -> Result<()> {
        self.connected().await?.rename_table(from, to).await
    }

    async fn drop_table(&self, name: &Identifier) -> Result<()> {
        self.connected().await?.drop_table(name).await
    }

    async fn list_views(&self, database: &str) -> Result<Vec<String>> {
        self.connected().await?.list_views(database).await
    }

    async fn get_view(&self, name: &Identifier) -> Result<Option<(Identifier, View)>> {
        self.connected().await?.get_view(name).await
    }

    async fn create_view(&self, name: &Identifier, view: &View, mode: CreateMode) -> Result<()> {
        self.connected().await?.create_view(name, view, mode).await
    }

    async fn drop_view(&self, name: &Identifier) -> Result<()> {
        self.connected().await?.drop_view(name).await
    }
}
