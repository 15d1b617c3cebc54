//! Finding databases and entries by name. The metastore ignores case, and keeps every name in lower case.

use super::entry::Entry;
use super::metastore::Metastore;
use super::thrift::Record;
use crate::Result;
use crate::catalog::Identifier;
use crate::catalog::refusals::{missing_database, missing_entry};

pub(super) async fn database(metastore: &Metastore, name: &str) -> Result<Record> {
    if let Some(database) = metastore.database(name).await? {
        return Ok(database);
    }
    Err(missing_database(name, &metastore.databases().await?))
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
    Err(missing_entry("table", name, &metastore.table_names(&name.database).await?))
}

pub(super) fn in_lower_case(name: &Identifier) -> Identifier {
    Identifier::new(name.database.to_lowercase(), name.table.to_lowercase())
}
