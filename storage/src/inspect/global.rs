//! The `sys` database, whose tables describe a whole catalog.

use arrow::array::RecordBatch;

use super::columns::Columns;
use super::metadata;
use crate::catalog::{Catalog, Identifier};
use crate::names::did_you_mean;
use crate::{Error, ErrorKind, Result};

pub const SYS_DATABASE: &str = "sys";
pub const SYS_TABLES: [&str; 2] = ["all_table_options", "catalog_options"];

pub async fn read_sys_table(catalog: &dyn Catalog, name: &str) -> Result<RecordBatch> {
    match name.to_ascii_lowercase().as_str() {
        "all_table_options" => all_table_options(catalog).await,
        "catalog_options" => metadata::options(&catalog.options()),
        _ => Err(Error::not_found(format!("table `sys.{name}` does not exist.{}", did_you_mean(name, SYS_TABLES)))),
    }
}

async fn all_table_options(catalog: &dyn Catalog) -> Result<RecordBatch> {
    let mut rows = Vec::new();
    for database in catalog.list_databases().await? {
        for table in unless_dropped(catalog.list_tables(&database).await)?.into_iter().flatten() {
            let name = Identifier::new(&database, table);
            if let Some(table) = unless_dropped(catalog.get_table(&name).await)? {
                rows.extend(table.schema().options.0.clone().into_iter().map(|option| (name.clone(), option)));
            }
        }
    }
    Columns::of(&rows)
        .text("database_name", |row| &row.0.database)
        .text("table_name", |row| &row.0.table)
        .text("key", |row| &row.1.0)
        .text("value", |row| &row.1.1)
        .finish()
}

fn unless_dropped<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
