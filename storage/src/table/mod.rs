//! A table: its folder, its schemas, its snapshots and their manifests.

mod hooks;
mod manifests;
mod seen;
mod snapshots;
mod view;

use std::collections::HashMap;
use std::sync::Arc;

pub use hooks::{CommitListener, HistoryChange, Keeper, PartitionChange, Verdict};
use parking_lot::Mutex;
pub use view::{Contents, TableView};

use crate::io::{FileIo, StoreKind};
use crate::spec::{BinaryRow, Options, TableSchema, partition_path};
use crate::transaction::Scope;
use crate::{Result, Storage};

/// A table as one statement sees it. DROP and CREATE reuse file names, so load it anew for each statement.
#[derive(Debug, Clone)]
pub struct Table {
    storage: Arc<Storage>,
    io: FileIo,
    name: Arc<str>,
    location: Arc<str>,
    metadata_dir: Arc<str>,
    schema: Arc<TableSchema>,
    other_schemas: Arc<Mutex<HashMap<i64, Arc<TableSchema>>>>,
    hooks: hooks::Hooks,
    loaded: seen::Loaded,
    scope: Option<Arc<Scope>>,
}

impl Table {
    /// `name` is for messages. `location` is the table's folder, without a final slash.
    pub fn new(storage: Arc<Storage>, io: FileIo, name: &str, location: &str, schema: Arc<TableSchema>) -> Self {
        let (name, location): (_, Arc<str>) = (name.into(), location.into());
        Self {
            storage,
            io,
            name,
            metadata_dir: location.clone(),
            location,
            schema,
            other_schemas: Arc::default(),
            loaded: Default::default(),
            hooks: Default::default(),
            scope: None,
        }
    }

    /// Opens the table at `location` with its latest schema, if there is a table.
    pub async fn load(storage: Arc<Storage>, io: FileIo, name: &str, location: &str) -> Result<Option<Self>> {
        if io.kind(location) != StoreKind::Local {
            return Box::pin(Self::load_remote(storage, io, name, location)).await;
        }
        let schema = latest_schema(&io, location).await?;
        Ok(schema.map(|schema| Self::new(storage, io, name, location, Arc::new(schema))))
    }

    /// The table as it is now, if it still exists.
    pub async fn reload(&self) -> Result<Option<Self>> {
        self.load_history(&self.name, &self.metadata_dir).await
    }

    /// The same files under the snapshots and schemas in `dir`, if there are any.
    pub(crate) async fn load_history(&self, name: &str, dir: &str) -> Result<Option<Self>> {
        let loaded = Self::load(self.storage.clone(), self.io.clone(), name, dir).await?;
        Ok(loaded.map(|table| Self { location: self.location.clone(), hooks: self.hooks.clone(), ..table }))
    }

    pub(crate) fn with_metadata_dir(&self, dir: &str) -> Self {
        Self { metadata_dir: dir.into(), other_schemas: Arc::default(), loaded: Default::default(), ..self.clone() }
    }

    /// The same table under another schema: an older one, or one with a statement's own options.
    pub fn with_schema(&self, schema: Arc<TableSchema>) -> Self {
        Self { schema, ..self.clone() }
    }

    /// The same table with these options in place of its own.
    pub fn with_options(&self, options: &Options) -> Self {
        let mut schema = TableSchema::clone(&self.schema);
        schema.options.0.extend(options.0.clone());
        self.with_schema(Arc::new(schema))
    }

    /// The same table for a writer, whose files must not bring its folder back after a DROP or RENAME.
    pub(crate) fn anchored(&self) -> Self {
        Self { io: self.io.anchored(&self.location), ..self.clone() }
    }

    /// Whether reading a small file costs next to nothing.
    pub(crate) fn is_local(&self) -> bool {
        self.io.kind(&self.location) == StoreKind::Local
    }

    pub(crate) fn with_scope(&self, scope: Option<Arc<Scope>>) -> Self {
        Self { scope, ..self.clone() }
    }

    /// Set if a statement of a transaction opened the table.
    pub(crate) fn scope(&self) -> Option<&Scope> {
        self.scope.as_deref()
    }

    pub fn storage(&self) -> &Arc<Storage> {
        &self.storage
    }

    pub fn io(&self) -> &FileIo {
        &self.io
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    /// The folder of this branch's snapshots, schemas, tags and consumers. The main branch's is the table's own.
    pub fn metadata_dir(&self) -> &str {
        &self.metadata_dir
    }

    pub fn schema(&self) -> &Arc<TableSchema> {
        &self.schema
    }

    pub fn schema_path(&self, id: i64) -> String {
        schema_path(&self.metadata_dir, id)
    }

    /// In ascending order.
    pub async fn schema_ids(&self) -> Result<Vec<i64>> {
        numbered_files(&self.io, &format!("{}/schema", self.metadata_dir), "schema-").await
    }

    pub async fn schema_by_id(&self, id: i64) -> Result<Arc<TableSchema>> {
        if id == self.schema.id {
            return Ok(self.schema.clone());
        }
        if let Some(schema) = self.other_schemas.lock().get(&id) {
            return Ok(schema.clone());
        }
        let path = self.schema_path(id);
        let schema = TableSchema::from_json(&self.io.read(&path).await?).map_err(|error| error.in_file(&path))?;
        Ok(self.other_schemas.lock().entry(id).or_insert(Arc::new(schema)).clone())
    }

    /// The folder that holds the partitions.
    pub(crate) fn data_dir(&self) -> String {
        match self.schema.options.get("data-file.path-directory") {
            Some(name) => format!("{}/{}", self.location, name.trim_matches('/')),
            None => self.location.to_string(),
        }
    }

    /// The folder of a bucket's data files.
    pub fn bucket_dir(&self, partition: &BinaryRow, bucket: i32) -> Result<String> {
        let bucket = if bucket == crate::spec::POSTPONED_BUCKET { "postpone".to_owned() } else { bucket.to_string() };
        Ok(format!("{}/{}bucket-{bucket}", self.data_dir(), partition_path(&self.schema, partition)?))
    }

    pub fn index_path(&self, name: &str) -> String {
        format!("{}/index/{name}", self.location)
    }
}

fn schema_path(location: &str, id: i64) -> String {
    format!("{location}/schema/schema-{id}")
}

async fn read_schema(io: &FileIo, location: &str, id: i64) -> Result<Option<TableSchema>> {
    let path = schema_path(location, id);
    io.try_read(&path)
        .await?
        .map(|json| TableSchema::from_json(&json).map_err(|error| error.in_file(&path)))
        .transpose()
}

async fn latest_schema(io: &FileIo, location: &str) -> Result<Option<TableSchema>> {
    match numbered_files(io, &format!("{location}/schema"), "schema-").await?.last() {
        Some(&id) => read_schema(io, location, id).await,
        None => Ok(None),
    }
}

/// The numbers of the files named `prefix` and a number, in ascending order.
pub(crate) async fn numbered_files(io: &FileIo, dir: &str, prefix: &str) -> Result<Vec<i64>> {
    let entries = io.list(dir).await?;
    let mut ids: Vec<i64> = entries.iter().filter_map(|entry| entry.name.strip_prefix(prefix)?.parse().ok()).collect();
    ids.sort_unstable();
    Ok(ids)
}
