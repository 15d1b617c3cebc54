//! `spark_catalog`: the plain Parquet and ORC tables of a metastore, for reading only.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use super::metastore::Metastore;
use super::{entry, names, plain, settings};
use crate::catalog::{Catalog, CreateMode, Database, Identifier, StagedTable, TableDefinition};
use crate::io::FileIo;
use crate::spec::{Options, SchemaChange};
use crate::{Error, Result, Storage, Table};

pub const SPARK_CATALOG: &str = "spark_catalog";

#[derive(Debug)]
pub struct SparkCatalog {
    storage: Arc<Storage>,
    io: FileIo,
    metastore: Metastore,
}

impl SparkCatalog {
    /// The catalog, if `options` or `hive-site.xml` name a metastore. It connects when it is first used.
    pub fn open(storage: Arc<Storage>, options: &Options) -> Result<Option<Self>> {
        let access = settings::HiveSettings::load(options).and_then(|settings| settings.access());
        let access = match access.map_err(|error| error.context(format!("catalog `{SPARK_CATALOG}`"))) {
            // A file that the environment happens to have must not keep the server from starting.
            Err(error) if options.get("hadoop.hive.metastore.uris").is_none() => {
                tracing::warn!(%error, "hive-site.xml is not used");
                None
            }
            access => access?,
        };
        Ok(access.map(|access| Self { io: storage.file_io(options), storage, metastore: Metastore::new(access) }))
    }
}

fn read_only<T>() -> Result<T> {
    Err(Error::unsupported(format!(
        "`{SPARK_CATALOG}` is read-only, and has no Paimon tables; CREATE TABLE ... AS SELECT copies one into Paimon"
    )))
}

#[async_trait]
impl Catalog for SparkCatalog {
    fn name(&self) -> &str {
        SPARK_CATALOG
    }

    fn options(&self) -> Options {
        Options::default()
    }

    async fn list_databases(&self) -> Result<Vec<String>> {
        self.metastore.databases().await
    }

    async fn get_database(&self, name: &str) -> Result<Database> {
        Ok(entry::database(&names::database(&self.metastore, name).await?))
    }

    /// Those that cannot be read too, so that a query can tell why.
    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        self.metastore.table_names(&self.get_database(database).await?.name).await
    }

    async fn resolve_table(&self, name: &Identifier) -> Result<Identifier> {
        Ok(names::entry(&self.metastore, name).await?.name())
    }

    async fn read_table(&self, name: &Identifier) -> Result<Table> {
        let entry = names::entry(&self.metastore, name).await?;
        plain::table(self.storage.clone(), self.io.clone(), &self.metastore, &entry)
    }

    async fn table_at(&self, _: &str) -> Result<Option<Table>> {
        Ok(None)
    }

    async fn get_table(&self, _: &Identifier) -> Result<Table> {
        read_only()
    }

    async fn create_database(&self, _: &str, _: BTreeMap<String, String>) -> Result<()> {
        read_only()
    }

    async fn alter_database(&self, _: &str, _: &[(String, String)], _: &[String]) -> Result<()> {
        read_only()
    }

    async fn drop_database(&self, _: &str, _: bool) -> Result<()> {
        read_only()
    }

    async fn stage_table(
        &self,
        _: &Identifier,
        _: TableDefinition,
        _: CreateMode,
    ) -> Result<Option<Box<dyn StagedTable>>> {
        read_only()
    }

    async fn alter_table(&self, _: &Identifier, _: &[SchemaChange]) -> Result<()> {
        read_only()
    }

    async fn rename_table(&self, _: &Identifier, _: &Identifier) -> Result<()> {
        read_only()
    }

    async fn drop_table(&self, _: &Identifier) -> Result<()> {
        read_only()
    }
}
