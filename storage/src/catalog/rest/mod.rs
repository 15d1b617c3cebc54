//! Paimon's REST catalog. The server owns names, schemas and the order of snapshots, and we read and write the files.
//!
//! Only data tokens are kept between calls.

mod changes;
mod client;
mod connect;
mod data_token;
mod keeper;
mod lookup;
mod staged;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::client::Client;
pub(super) use self::connect::{OPTIONS, check};
use self::data_token::DataToken;
use self::keeper::RestKeeper;
use self::lookup::{TABLES, VIEWS, missing, taken};
use self::staged::{Provisional, Staged};
use super::names::{check_new_database, check_new_table, split_branch};
use super::refusals::{check_droppable, not_empty};
use super::{Catalog, CreateMode, Database, Identifier, StagedTable, TableDefinition, View, settings};
use crate::io::{self, FileIo};
use crate::names::find_name;
use crate::spec::{Options, SchemaChange, TableSchema};
use crate::{Error, ErrorKind, Result, Storage, Table, features};

#[derive(Clone)]
pub(super) struct RestCatalog {
    name: Arc<str>,
    storage: Arc<Storage>,
    io: FileIo,
    client: Arc<Client>,
    /// Ours, over the server's defaults and under its overrides.
    options: Arc<Options>,
    /// By table and its id, if the server hands them out.
    data_tokens: Option<Arc<DataTokens>>,
    /// How many tables of failed statements are being dropped.
    abandoned: watch::Sender<usize>,
}

type DataTokens = quick_cache::sync::Cache<(Identifier, Option<String>), Arc<DataToken>>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TableEntry {
    id: Option<String>,
    created_at: Option<i64>,
    path: String,
    #[serde(default)]
    is_external: bool,
    schema_id: i64,
    schema: SchemaEntry,
}

/// Tells a table from a later one of the same name.
type Identity = (Option<String>, Option<i64>);

impl TableEntry {
    fn identity(&self) -> Identity {
        (self.id.clone(), self.created_at)
    }
}

#[derive(Deserialize)]
struct SchemaEntry {
    #[serde(default)]
    options: Options,
}

#[derive(Deserialize)]
struct ViewEntry {
    schema: View,
}

impl RestCatalog {
    async fn load(&self, name: Identifier, entry: TableEntry) -> Result<Table> {
        let TableEntry { id, path, is_external, schema_id, schema: SchemaEntry { mut options }, .. } = entry;
        options.0.shift_remove("path");
        // Before any file is read, since not every kind of table has a schema file.
        features::check_served(&options)?;
        let location = io::resolve(&path, None)?;
        let io = match self.data_tokens.as_ref().filter(|_| !is_external) {
            Some(tokens) => {
                let new = || Ok::<_, Error>(Arc::new(DataToken::new(self.client.clone(), name.clone())));
                self.io.with_credentials(tokens.get_or_insert_with(&(name.clone(), id.clone()), new)?)
            }
            None => self.io.clone(),
        };
        // The file has the time of creation, by which a write tells that its table was not replaced.
        let path = format!("{location}/schema/schema-{schema_id}");
        let mut schema = TableSchema::from_json(&io.read(&path).await?).map_err(|error| error.in_file(&path))?;
        schema.options.0.extend(options.0);
        let table = Table::new(self.storage.clone(), io, &name.to_string(), &location, Arc::new(schema));
        Ok(table.with_external(is_external).with_keeper(Arc::new(RestKeeper { client: self.client.clone(), name, id })))
    }

    /// Where a table or view that is created under `mode` goes and whether it replaces one, if there is anything to do.
    async fn destination(&self, name: &Identifier, kind: &str, mode: CreateMode) -> Result<Option<(Identifier, bool)>> {
        check_new_table(&name.table)?;
        match (self.locate(name).await?, mode) {
            ((_, Some(_)), CreateMode::IfNotExists) => Ok(None),
            ((name, Some(other)), _) if other != kind || mode == CreateMode::Create => Err(taken(&name, other)),
            ((name, None), CreateMode::Replace) => Err(missing(&name, kind, &[])),
            ((name, found), _) => Ok(Some((name, found.is_some()))),
        }
    }

    /// Returns false if IF NOT EXISTS lost a race for the name.
    async fn create(&self, name: &Identifier, kind: &str, schema: Value, mode: CreateMode) -> Result<bool> {
        let request = json!({"identifier": identifier(name), "schema": schema});
        match self.client.post(&["databases", &name.database, kind], &request).await {
            Err(failure) if failure.is(ErrorKind::AlreadyExists) && mode == CreateMode::IfNotExists => Ok(false),
            outcome => Ok(outcome.map(|_| true)?),
        }
    }

    fn first_schema(&self, mut definition: TableDefinition) -> Result<Value> {
        settings::add_table_defaults(&self.options, &mut definition.options);
        let schema = definition.into_schema()?;
        features::check_read(&schema)?;
        let TableSchema { fields, partition_keys, primary_keys, options, comment, .. } = schema;
        Ok(json!({
            "fields": fields,
            "partitionKeys": partition_keys,
            "primaryKeys": primary_keys,
            "options": options,
            "comment": comment,
        }))
    }

    /// Deletes the table of exactly this name, if there is one. With `only`, no other table than that.
    async fn delete_table(&self, name: &Identifier, only: Option<&Identity>) -> Result<()> {
        let path = ["databases", &name.database, TABLES, &name.table];
        let entry = self.client.find::<TableEntry>(&path).await?;
        let Some(entry) = entry.filter(|entry| only.is_none_or(|only| *only == entry.identity())) else {
            return Ok(());
        };
        self.stop_compactions(&entry).await;
        Ok(self.client.delete(&path).await?)
    }

    async fn stop_compactions(&self, entry: &TableEntry) {
        if let Ok(location) = io::resolve(&entry.path, None) {
            self.storage.compactors.stop(&location).await;
        }
    }
}

fn identifier(name: &Identifier) -> Value {
    json!({"database": name.database, "object": name.table})
}

impl fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RestCatalog").field("name", &self.name).finish_non_exhaustive()
    }
}

#[async_trait]
impl Catalog for RestCatalog {
    fn name(&self) -> &str {
        &self.name
    }

    fn options(&self) -> Options {
        settings::public(&self.options)
    }

    async fn list_databases(&self) -> Result<Vec<String>> {
        self.client.list(&["databases"]).await
    }

    async fn get_database(&self, name: &str) -> Result<Database> {
        let entry = self.database(name).await?;
        let (location, properties) = (entry.location.unwrap_or_default(), entry.options.unwrap_or_default());
        Ok(Database { name: entry.name, location, properties })
    }

    async fn create_database(&self, name: &str, properties: BTreeMap<String, String>) -> Result<()> {
        check_new_database(name)?;
        let names = self.list_databases().await?;
        if let Some(found) = find_name(name, names.iter().map(String::as_str))? {
            return Err(Error::already_exists(format!("database `{}` already exists", names[found])));
        }
        self.client.post(&["databases"], &json!({"name": name, "options": properties})).await?;
        Ok(())
    }

    async fn alter_database(&self, name: &str, set: &[(String, String)], unset: &[String]) -> Result<()> {
        let (name, updates) = (self.database(name).await?.name, BTreeMap::from_iter(set.iter().cloned()));
        self.client.post(&["databases", &name], &json!({"removals": unset, "updates": updates})).await?;
        Ok(())
    }

    async fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        let name = self.database(name).await?.name;
        check_droppable(&name)?;
        let (tables, views) = futures::try_join!(self.list_tables(&name), self.list_views(&name))?;
        if !cascade && let Some(held) = tables.iter().chain(&views).next() {
            return Err(not_empty(&name, held));
        }
        for view in &views {
            self.client.delete(&["databases", &name, VIEWS, view]).await?;
        }
        for table in tables {
            self.delete_table(&Identifier::new(&name, table), None).await?;
        }
        Ok(self.client.delete(&["databases", &name]).await?)
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        Ok(self.names(database, TABLES).await?.1)
    }

    async fn resolve_table(&self, name: &Identifier) -> Result<Identifier> {
        Ok(self.existing::<IgnoredAny>(name, TABLES).await?.0)
    }

    async fn get_table(&self, name: &Identifier) -> Result<Table> {
        if let Some((table, branch)) = split_branch(&name.table) {
            return self.get_table(&Identifier::new(&name.database, table)).await?.branch(branch).await;
        }
        let (name, entry) = self.existing(name, TABLES).await?;
        self.load(name, entry).await
    }

    /// A path would lead past the server, which decides who may read a table and what its latest snapshot is.
    async fn table_at(&self, _path: &str) -> Result<Option<Table>> {
        Ok(None)
    }

    async fn stage_table(
        &self,
        name: &Identifier,
        definition: TableDefinition,
        mode: CreateMode,
    ) -> Result<Option<Box<dyn StagedTable>>> {
        let Some((name, replacing)) = self.destination(name, TABLES, mode).await? else { return Ok(None) };
        let interim = || Identifier::new(&name.database, format!("replacement_{}", uuid::Uuid::new_v4().simple()));
        let (name, replaces) = if replacing { (interim(), Some(name)) } else { (name, None) };
        if !self.create(&name, TABLES, self.first_schema(definition)?, mode).await? {
            return Ok(None);
        }
        let (name, created): (_, TableEntry) = self.existing(&name, TABLES).await?;
        let entry =
            Provisional { catalog: self.clone(), name: name.clone(), identity: created.identity(), kept: false };
        Ok(Some(Box::new(Staged { table: self.load(name, created).await?, entry, replaces })))
    }

    async fn create_table(&self, name: &Identifier, definition: TableDefinition, mode: CreateMode) -> Result<()> {
        let Some((name, replacing)) = self.destination(name, TABLES, mode).await? else { return Ok(()) };
        let schema = self.first_schema(definition)?;
        if replacing {
            self.delete_table(&name, None).await?;
        }
        self.create(&name, TABLES, schema, mode).await.map(drop)
    }

    async fn alter_table(&self, name: &Identifier, changes: &[SchemaChange]) -> Result<()> {
        let table = self.get_table(name).await?;
        table.compact_before(changes).await?;
        let current = table.schema();
        let Some(next) = current.changed(changes, table.latest_snapshot().await?.is_some())? else { return Ok(()) };
        features::check_change(current, &next)?;
        let request = json!({"changes": changes::to_json(current, &next, changes)?});
        let main = name.table.split('$').next().unwrap_or_default();
        let stored = self.resolve_table(&Identifier::new(&name.database, main)).await?;
        let branch = crate::history::branch_table_name(&stored.table, table.branch_name());
        self.client.post(&["databases", &stored.database, TABLES, &branch], &request).await?;
        Ok(())
    }

    async fn rename_table(&self, from: &Identifier, to: &Identifier) -> Result<()> {
        check_new_table(&to.table)?;
        let (from, entry) = self.existing(from, TABLES).await?;
        let (found, holder) = self.locate(to).await?;
        let respelled = found == from && to.table != from.table;
        if let Some(kind) = holder.filter(|_| !respelled) {
            return Err(taken(&found, kind));
        }
        self.stop_compactions(&entry).await;
        let to = Identifier::new(found.database, &to.table);
        self.client
            .post(&[TABLES, "rename"], &json!({"source": identifier(&from), "destination": identifier(&to)}))
            .await?;
        Ok(())
    }

    async fn drop_table(&self, name: &Identifier) -> Result<()> {
        self.delete_table(&self.resolve_table(name).await?, None).await
    }

    async fn list_views(&self, database: &str) -> Result<Vec<String>> {
        Ok(self.names(database, VIEWS).await?.1)
    }

    async fn get_view(&self, name: &Identifier) -> Result<Option<(Identifier, View)>> {
        Ok(self.find::<ViewEntry>(name, VIEWS).await?.ok().map(|(name, entry)| (name, entry.schema)))
    }

    /// The API cannot change a view's columns, so replacing is dropping and creating, as in Spark.
    async fn create_view(&self, name: &Identifier, view: &View, mode: CreateMode) -> Result<()> {
        let Some((name, replacing)) = self.destination(name, VIEWS, mode).await? else { return Ok(()) };
        if replacing {
            self.drop_view(&name).await?;
        }
        self.create(&name, VIEWS, json!(view), mode).await.map(drop)
    }

    async fn drop_view(&self, name: &Identifier) -> Result<()> {
        let (name, IgnoredAny) = self.existing(name, VIEWS).await?;
        Ok(self.client.delete(&["databases", &name.database, VIEWS, &name.table]).await?)
    }
}
