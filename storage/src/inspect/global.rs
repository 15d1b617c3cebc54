//! The `sys` database, whose tables describe a whole catalog.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::datatypes::SchemaRef;

use super::columns::Columns;
use super::wanted::Wanted;
use super::{health, metadata};
use crate::catalog::{Catalog, Identifier};
use crate::names::did_you_mean;
use crate::read::RowFilter;
use crate::{Error, ErrorKind, Result, Table};

pub const SYS_DATABASE: &str = "sys";
pub const SYS_TABLES: [&str; 3] = ["all_table_options", "catalog_options", "table_health"];

pub async fn sys_table_schema(catalog: &dyn Catalog, name: &str) -> Result<SchemaRef> {
    Ok(rows(catalog, name, &Wanted::None).await?.schema())
}

/// `filters` spare opening tables, and rows that fail them may remain.
pub async fn read_sys_table(catalog: &dyn Catalog, name: &str, filters: &[Arc<dyn RowFilter>]) -> Result<RecordBatch> {
    rows(catalog, name, &Wanted::Passing(filters)).await
}

async fn rows(catalog: &dyn Catalog, name: &str, wanted: &Wanted<'_>) -> Result<RecordBatch> {
    match name.to_ascii_lowercase().as_str() {
        "all_table_options" => all_table_options(&tables(catalog, wanted).await?),
        "table_health" => health::table_health(tables(catalog, wanted).await?).await,
        "catalog_options" => metadata::options(&catalog.options()),
        _ => Err(Error::not_found(format!("table `sys.{name}` does not exist.{}", did_you_mean(name, SYS_TABLES)))),
    }
}

/// `wanted` is about the database and the table, in this order.
async fn tables(catalog: &dyn Catalog, wanted: &Wanted<'_>) -> Result<Vec<(Identifier, Table)>> {
    let mut found = Vec::new();
    for database in wanted.among::<_, StringArray>(catalog.list_databases()).await? {
        let tables = unless_dropped(catalog.list_tables(&database).await)?.unwrap_or_default();
        for table in wanted.retain::<_, StringArray>(1, tables)? {
            let name = Identifier::new(&database, table);
            found.extend(unless_dropped(catalog.get_table(&name).await)?.map(|table| (name, table)));
        }
    }
    Ok(found)
}

fn all_table_options(tables: &[(Identifier, Table)]) -> Result<RecordBatch> {
    let rows: Vec<_> = tables
        .iter()
        .flat_map(|(name, table)| table.schema().options.0.iter().map(move |option| (name, option)))
        .collect();
    Columns::of(&rows)
        .text("database_name", |row| &row.0.database)
        .text("table_name", |row| &row.0.table)
        .text("key", |row| row.1.0)
        .text("value", |row| row.1.1)
        .finish()
}

fn unless_dropped<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
