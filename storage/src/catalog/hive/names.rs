//! Finding databases and entries by name. The metastore ignores case, and keeps every name in lower case.

use super::entry::Entry;
use super::metastore::Metastore;
use super::thrift::Record;
use crate::catalog::Identifier;
use crate::names::did_you_mean;
use crate::{Error, Result};

pub(super) async fn database(metastore: &Metastore, name: &str) -> Result<Record> {
    if let Some(database) = metastore.database(name).await? {
        return Ok(database);
    }
    let hint = did_you_mean(name, metastore.databases().await?.iter().map(String::as_str));
    Err(Error::not_found(format!("database `{name}` does not exist.{hint}")))
}

/// A table of any format, or a view.
pub(super) async fn find_entry(metastore: &Metastore, name: &Identifier) -> Result<Option<Entry>> {
    Ok(metastore.table(name).await?.map(Entry))
}

pub(super) async fn entry(metastore: &Metastore, name: &Identifier) -> Result<Entry> {
    if let Some(entry) = find_entry(metastore, name).await? {
        return Ok(entry);
    }
    database(metastore, &name.database).await?;
    let hint = did_you_mean(&name.table, metastore.table_names(&name.database).await?.iter().map(String::as_str));
    Err(Error::not_found(format!("table `{name}` does not exist.{hint}")))
}

pub(super) fn in_lower_case(name: &Identifier) -> Identifier {
    Identifier::new(name.database.to_lowercase(), name.table.to_lowercase())
}
