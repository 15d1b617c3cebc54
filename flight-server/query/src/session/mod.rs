//! Sessions: the entry point for statements, ingest and metadata.

mod catalogs;
mod conf;
mod engine;
mod metadata;
mod oversight;
mod prepared;
mod settings;
mod transaction;
mod views;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
pub use engine::{Engine, EngineConfig};
pub use metadata::{TableDescription, TableName};
use paimon_storage::Table;
use paimon_storage::catalog::{Catalog, DEFAULT_DATABASE, DEFAULT_DATABASE_OPTION, Identifier};
use parking_lot::Mutex;
pub use prepared::{Prepared, StatementKind};
use settings::Settings;
pub(crate) use settings::TIME_ZONE;
pub(crate) use transaction::Role;
pub use transaction::Transaction;

use crate::activity::{Presence, Running};
use crate::cluster::Cluster;
use crate::command::ingest::{self, Ingest};
use crate::engine::bind::{Binder, Context, Parameters};
use crate::engine::executor::Executor;
use crate::engine::source::Sources;
use crate::engine::zone::Zone;
use crate::sql::ast;
use crate::{BatchStream, Error, Privilege, Progress, Result, Watcher, Work};

pub struct Session {
    engine: Arc<Engine>,
    settings: Mutex<Arc<Settings>>,
    views: views::TemporaryViews,
    transactions: Arc<Mutex<transaction::OpenTransactions>>,
    /// Set only on a fork that runs a statement in a transaction.
    joined: Option<Arc<paimon_storage::transaction::Statement>>,
    /// Set only on a fork that runs COMMIT or the like.
    current: Option<Arc<Transaction>>,
    presence: Arc<Presence>,
    /// What the statement at hand needs on each table that it opens.
    opening: Privilege,
    running: Option<Arc<Running>>,
    /// Set only on the fork that runs one statement.
    watcher: Option<Watcher>,
}

impl Session {
    /// An independent session that starts with this one's settings.
    pub(crate) fn fork(&self) -> Self {
        Self {
            engine: self.engine.clone(),
            settings: self.state().into(),
            views: self.views.clone(),
            transactions: self.transactions.clone(),
            joined: self.joined.clone(),
            current: None,
            presence: self.presence.clone(),
            opening: self.opening,
            running: self.running.clone(),
            watcher: None,
        }
    }

    pub fn current_catalog(&self) -> String {
        self.state().catalog.clone()
    }

    pub fn current_database(&self) -> String {
        self.state().database.clone()
    }

    /// Switches catalog, and to its default database unless it is already the current catalog.
    pub fn use_catalog(&self, catalog: &str) -> Result<()> {
        let catalog = self.catalog(catalog)?;
        if catalog.name() != self.state().catalog {
            self.move_to(catalog.name(), &first_database(catalog.as_ref()));
        }
        Ok(())
    }

    pub async fn use_database(&self, database: &str) -> Result<()> {
        self.use_name(&[database.to_owned()]).await
    }

    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        Arc::make_mut(&mut self.settings.lock()).set(key, value)
    }

    /// Returns to the server's value.
    pub fn reset(&self, key: &str) -> Result<()> {
        let (defaults, key) = (&self.engine.defaults, key.to_lowercase());
        let mut settings = self.settings.lock();
        let settings = Arc::make_mut(&mut settings);
        settings.values.remove(&key);
        if key.eq_ignore_ascii_case(TIME_ZONE) {
            settings.zone = defaults.zone.clone();
        }
        defaults.values.get(&key).map_or(Ok(()), |(key, value)| settings.set(key, value))
    }

    /// Every setting that has been set. The server's own configuration, which may hold secrets, is not among them.
    pub fn settings(&self) -> BTreeMap<String, String> {
        self.state().values.values().cloned().collect()
    }

    /// Writes `batches` as one commit or into `transaction`, matching columns by name. Returns the number of rows.
    pub async fn ingest(
        &self,
        ingest: Ingest,
        schema: SchemaRef,
        batches: BatchStream,
        transaction: Option<Arc<Transaction>>,
    ) -> Result<u64> {
        let (statement, session) = self
            .begin(Work::Ingest, oversight::shown_text(&format!("Ingest into {}", ingest.table.parts(self).join("."))));
        let write = async {
            let role = if transaction.is_some() { ingest::role(&session, &ingest).await } else { Role::Apart };
            let joined = session.join(transaction, role).await?;
            ingest::execute(&joined.session, ingest, &schema, batches).await
        };
        statement.complete(write, |rows| *rows).await
    }

    fn state(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    fn move_to(&self, catalog: &str, database: &str) {
        let mut settings = self.settings.lock();
        let settings = Arc::make_mut(&mut settings);
        (settings.catalog, settings.database) = (catalog.to_owned(), database.to_owned());
    }

    /// Switches to a database, which the name may qualify.
    pub(crate) async fn use_name(&self, name: &[String]) -> Result<()> {
        let (catalog, database) = self.resolve_database(name)?;
        self.move_to(catalog.name(), &catalog.get_database(&database).await?.name);
        Ok(())
    }

    pub(crate) fn setting(&self, key: &str) -> Option<String> {
        self.state().get(key).map(str::to_owned)
    }

    pub(crate) fn overwrites_dynamically(&self) -> bool {
        self.state().overwrites_dynamically()
    }

    /// What `SET spark.paimon.…` gives the table of this catalog, database and name.
    pub(crate) fn table_options(&self, table: &[String]) -> BTreeMap<String, String> {
        self.state().table_options(table)
    }

    pub(crate) fn escapes(&self) -> crate::sql::Escapes {
        self.state().escapes()
    }

    pub(crate) fn time_zone(&self) -> Zone {
        self.state().zone.clone()
    }

    pub(crate) fn report(&self, progress: &Progress) {
        if let Some(watcher) = &self.watcher {
            watcher.get_or_init(|| progress.clone());
        }
    }

    pub(crate) fn executor(&self) -> &Arc<Executor> {
        &self.engine.executor
    }

    pub(crate) fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.engine.cluster.as_ref()
    }

    pub(crate) fn context(&self) -> Context {
        let state = self.state();
        let (catalog, database) = (state.catalog.clone(), state.database.clone());
        let (user, start_micros) = (self.presence.access().user().clone(), chrono::Utc::now().timestamp_micros());
        Context { zone: state.zone.clone(), catalog, database, user, start_micros }
    }

    /// The value of an expression without columns or parameters, cast to `to`.
    pub(crate) fn constant(&self, expression: &ast::Expr, to: &DataType) -> Result<ScalarValue> {
        let none = RecordBatch::new_empty(Arc::new(arrow::datatypes::Schema::empty()));
        Binder::new(&self.context(), &Sources::default(), Parameters::Row(&none, 0)).constant(expression, to)
    }

    pub(crate) fn catalog(&self, name: &str) -> Result<Arc<dyn Catalog>> {
        Ok(self.guarded(self.engine.catalogs.find(name)?))
    }

    /// Fills in the parts that a name leaves out. Whether the database exists is not checked.
    pub(crate) fn resolve_database(&self, name: &[String]) -> Result<(Arc<dyn Catalog>, String)> {
        let state = self.state();
        let (catalog, database) = match name {
            [] => (&state.catalog, &state.database),
            [database] => (&state.catalog, database),
            [catalog, database] => (catalog, database),
            _ => return Err(Error::invalid(format!("The name `{}` has too many parts", name.join(".")))),
        };
        Ok((self.catalog(catalog)?, database.clone()))
    }

    /// A table that exists, which a temporary view must not hide: the statement would seem to act on the view.
    pub(crate) fn resolve_table(&self, name: &[String]) -> Result<(Arc<dyn Catalog>, Identifier)> {
        match name {
            [name] if self.temporary_view(name).is_some() => {
                Err(Error::invalid(format!("`{name}` is a temporary view, and this statement needs a table")))
            }
            _ => self.resolve_name(name),
        }
    }

    pub(crate) fn resolve_name(&self, name: &[String]) -> Result<(Arc<dyn Catalog>, Identifier)> {
        let (table, qualifier) = name.split_last().ok_or_else(|| Error::invalid("The table has no name"))?;
        let (catalog, database) = self.resolve_database(qualifier)?;
        Ok((catalog, Identifier::new(database, table)))
    }

    /// Waits until no other statement of this process is changing rows of the table.
    pub(crate) async fn take_turn(&self, table: &[String]) -> Result<tokio::sync::OwnedMutexGuard<()>> {
        let (catalog, name) = self.resolve_table(table)?;
        let lock = {
            let mut turns = self.engine.turns.lock();
            turns.retain(|_, lock| lock.strong_count() > 0);
            let slot = turns.entry(format!("{}.{name}", catalog.name()).to_lowercase()).or_default();
            let lock = slot.upgrade().unwrap_or_default();
            *slot = Arc::downgrade(&lock);
            lock
        };
        Ok(lock.lock_owned().await)
    }

    pub(crate) async fn table_at(&self, path: &str) -> Result<Table> {
        self.engine.catalogs.table_at(&self.current_catalog(), path, |catalog| self.guarded(catalog)).await
    }
}

/// The database that a session starts in when it enters the catalog.
fn first_database(catalog: &dyn Catalog) -> String {
    catalog.options().get(DEFAULT_DATABASE_OPTION).unwrap_or(DEFAULT_DATABASE).to_owned()
}
