//! Catalogs: the databases and tables that exist, and where they live.
//!
//! Names ignore case and keep their spelling.

mod configured;
mod factory;
mod filesystem;
pub(crate) mod folders;
mod hive;
mod leftovers;
mod names;
mod prefixes;
mod refusals;
mod rest;
mod settings;
mod table_folder;
mod view;

use std::collections::BTreeMap;
use std::fmt::{self, Debug, Display};

use async_trait::async_trait;
pub use factory::open;
pub use filesystem::FileSystemCatalog;
pub use hive::{SPARK_CATALOG, SparkCatalog};
pub use settings::DEFAULT_DATABASE_OPTION;
pub(crate) use settings::is_store_option;
pub use view::View;

use crate::io::FileIo;
pub use crate::spec::TableDefinition;
use crate::spec::{Options, SchemaChange};
use crate::{Error, Result, Table};

/// The database that every catalog has.
pub const DEFAULT_DATABASE: &str = "default";
/// The option of a new table, or property of a new database, that holds its LOCATION.
pub const LOCATION_OPTION: &str = "location";

#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Identifier {
    pub database: String,
    pub table: String,
}

impl Identifier {
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self { database: database.into(), table: table.into() }
    }
}

impl Display for Identifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.database, self.table)
    }
}

#[derive(Debug, Clone)]
pub struct Database {
    /// As it was spelled when created.
    pub name: String,
    pub location: String,
    /// The comment is among them, as `comment`.
    pub properties: BTreeMap<String, String>,
}

/// What to do about a table that already has the name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum CreateMode {
    /// Fail.
    #[default]
    Create,
    /// Leave it alone.
    IfNotExists,
    OrReplace,
    /// Replace it, and fail if there is none.
    Replace,
}

/// Something missing is `NotFound`, and a name that is taken `AlreadyExists`.
///
/// `Configured` passes on every method, those with a default too.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    fn name(&self) -> &str;

    /// The settings that any user may see.
    fn options(&self) -> Options;

    /// Sorted.
    async fn list_databases(&self) -> Result<Vec<String>>;

    async fn get_database(&self, name: &str) -> Result<Database>;

    async fn create_database(&self, name: &str, properties: BTreeMap<String, String>) -> Result<()>;

    async fn alter_database(&self, name: &str, set: &[(String, String)], unset: &[String]) -> Result<()>;

    /// Without `cascade`, the database must hold no table.
    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()>;

    /// Sorted.
    async fn list_tables(&self, database: &str) -> Result<Vec<String>>;

    /// The name as the database and table were spelled when created.
    async fn resolve_table(&self, name: &Identifier) -> Result<Identifier>;

    /// The table with the schema that it has now, whoever changed it last. `t$branch_b` is a branch of `t`.
    async fn get_table(&self, name: &Identifier) -> Result<Table>;

    /// Like [`Self::get_table`], for a caller that only reads. It may give a table that is not Paimon's.
    async fn read_table(&self, name: &Identifier) -> Result<Table> {
        self.get_table(name).await
    }

    /// The table in the folder `path`, or `None` if that is outside the warehouse. A relative path starts there.
    async fn table_at(&self, path: &str) -> Result<Option<Table>>;

    /// Starts a table that nobody sees until it is published. `None` is `IfNotExists` meeting a table.
    async fn stage_table(
        &self,
        name: &Identifier,
        definition: TableDefinition,
        mode: CreateMode,
    ) -> Result<Option<Box<dyn StagedTable>>>;

    async fn create_table(&self, name: &Identifier, definition: TableDefinition, mode: CreateMode) -> Result<()> {
        match self.stage_table(name, definition, mode).await? {
            Some(staged) => staged.publish().await,
            None => Ok(()),
        }
    }

    /// Makes all of the changes or none. Concurrent changes apply one after the other.
    async fn alter_table(&self, name: &Identifier, changes: &[SchemaChange]) -> Result<()>;

    async fn rename_table(&self, from: &Identifier, to: &Identifier) -> Result<()>;

    /// Deletes the table's files too, unless it is external.
    async fn drop_table(&self, name: &Identifier) -> Result<()>;

    /// Brings a metastore in step with the files: of one table, of one database, or of all.
    async fn repair(&self, _database: Option<&str>, _table: Option<&str>) -> Result<()> {
        Err(Error::unsupported(format!("sys.repair is not supported in `{}`, which is no Hive catalog", self.name())))
    }

    /// The warehouse, if a file that is created there can decide a commit to several of the tables under it.
    ///
    /// Asked only after a call that reached the catalog.
    fn transaction_root(&self) -> Option<(FileIo, String)> {
        None
    }

    /// Sorted. Views share their names with tables, but the methods for tables do not see them.
    async fn list_views(&self, database: &str) -> Result<Vec<String>> {
        self.get_database(database).await.map(|_| Vec::new())
    }

    /// The view with its name as it was spelled when created, if there is one.
    async fn get_view(&self, _name: &Identifier) -> Result<Option<(Identifier, View)>> {
        Ok(None)
    }

    /// Never replaces a table.
    async fn create_view(&self, _name: &Identifier, _view: &View, _mode: CreateMode) -> Result<()> {
        Err(Error::unsupported(format!(
            "stored views are not supported in catalog `{}`: use a Hive or REST catalog, or a temporary view",
            self.name()
        )))
    }

    async fn drop_view(&self, name: &Identifier) -> Result<()> {
        Err(Error::not_found(format!("view `{name}` does not exist")))
    }
}

/// A table that can be filled before it gets its name. Dropping it deletes it.
#[async_trait]
pub trait StagedTable: Send + Sync {
    fn table(&self) -> &Table;

    /// Gives the table its name in one step, in place of the table that it replaces.
    async fn publish(self: Box<Self>) -> Result<()>;
}
