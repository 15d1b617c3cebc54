//! Sessions: the entry point for statements, ingest and metadata.
#![allow(unused_variables, dead_code)]

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use crate::{BatchStream, Error, Outcome, Result, Rows};

fn pending<T>() -> Result<T> {
    Err(Error::unsupported("SQL"))
}

#[derive(Debug, Clone, Default)]
pub struct EngineConfig {
    /// The root of the catalog named `paimon`.
    pub warehouse: String,
    /// Spark settings: `spark.sql.catalog.NAME.KEY` defines catalogs, and the rest are session defaults.
    pub conf: BTreeMap<String, String>,
    /// Bytes that running queries may hold before they spill.
    pub memory_limit: Option<usize>,
}

pub struct Engine;

impl Engine {
    pub async fn open(config: EngineConfig) -> Result<Arc<Self>> {
        pending()
    }

    pub fn session(self: &Arc<Self>) -> Session {
        Session
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatementKind {
    /// Returns rows and changes nothing.
    Query,
    /// Changes tables or databases and returns a count.
    Update,
    /// Changes the session (USE, SET, RESET) and returns a count of 0.
    SessionChange,
}

/// A parsed and checked statement, which any session may execute any number of times.
pub struct Prepared {
    kind: StatementKind,
    result: Option<SchemaRef>,
    parameters: SchemaRef,
}

impl Prepared {
    pub fn kind(&self) -> StatementKind {
        self.kind
    }

    /// The columns of the result; `None` unless this is a query.
    pub fn result_schema(&self) -> Option<&SchemaRef> {
        self.result.as_ref()
    }

    /// One nullable field per parameter, in binding order.
    pub fn parameter_schema(&self) -> &SchemaRef {
        &self.parameters
    }
}

/// A table's name. A part left out is the session's current one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TableName {
    pub catalog: Option<String>,
    pub database: Option<String>,
    pub table: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfMissing {
    Create,
    Fail,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    Fail,
    Append,
    Replace,
}

pub struct Ingest {
    pub table: TableName,
    pub if_missing: IfMissing,
    pub if_exists: IfExists,
    /// Table properties of a table that the ingest creates, `primary-key` and `partition` among them.
    pub options: BTreeMap<String, String>,
}

pub struct TableDescription {
    /// The columns as a query returns them.
    pub schema: SchemaRef,
    /// Spark's name for each column's type, such as `VARCHAR(10)`.
    pub type_names: Vec<String>,
    pub column_comments: Vec<Option<String>>,
    pub primary_keys: Vec<String>,
    pub partition_keys: Vec<String>,
    pub comment: Option<String>,
}

pub struct Session;

impl Session {
    /// An independent session that starts with this one's settings.
    pub fn fork(&self) -> Self {
        Self
    }

    pub fn current_catalog(&self) -> String {
        String::new()
    }

    pub fn current_database(&self) -> String {
        String::new()
    }

    /// Switches catalog, and to its `default` database unless it is already the current catalog.
    pub fn use_catalog(&self, catalog: &str) -> Result<()> {
        pending()
    }

    pub async fn use_database(&self, database: &str) -> Result<()> {
        pending()
    }

    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        pending()
    }

    pub fn reset(&self, key: &str) -> Result<()> {
        pending()
    }

    /// Every setting that has been set.
    pub fn settings(&self) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    /// Parses and checks one statement, changing nothing.
    pub async fn prepare(&self, sql: &str) -> Result<Prepared> {
        pending()
    }

    /// Runs the statement once per row of `parameters`, whose columns bind by position. Writes make one commit.
    pub async fn execute(&self, prepared: &Prepared, parameters: &[RecordBatch]) -> Result<Outcome> {
        pending()
    }

    /// Writes `batches` as one commit, matching columns by name, and returns the number of rows.
    pub async fn ingest(&self, ingest: Ingest, schema: SchemaRef, batches: BatchStream) -> Result<u64> {
        pending()
    }

    /// Reads a whole table.
    pub async fn scan(&self, table: &TableName) -> Result<Rows> {
        pending()
    }

    pub fn list_catalogs(&self) -> Vec<String> {
        Vec::new()
    }

    pub async fn list_databases(&self, catalog: &str) -> Result<Vec<String>> {
        pending()
    }

    pub async fn list_tables(&self, catalog: &str, database: &str) -> Result<Vec<String>> {
        pending()
    }

    pub async fn describe_table(&self, table: &TableName) -> Result<TableDescription> {
        pending()
    }
}
