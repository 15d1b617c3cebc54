//! `sys.repair`, which brings a Hive metastore in step with the files.

use super::Arguments;
use crate::sql::parse_name;
use crate::{Error, Result};

pub(super) async fn execute(arguments: Arguments<'_>) -> Result<()> {
    let [names] = arguments.named(["database_or_table"])?;
    let session = arguments.session;
    let catalog = session.catalog(&arguments.catalog.cloned().unwrap_or_else(|| session.current_catalog()))?;
    let names = names.unwrap_or_default();
    if names.trim().is_empty() {
        return Ok(catalog.repair(None, None).await?);
    }
    let names = names.split(',').map(|name| parse_name(name.trim())).collect::<Result<Vec<_>>>()?;
    if let Some(name) = names.iter().find(|name| name.len() > 2) {
        return Err(Error::invalid(format!("sys.repair takes `database` or `database.table`, not {}", name.join("."))));
    }
    for name in &names {
        catalog.repair(name.first().map(String::as_str), name.get(1).map(String::as_str)).await?;
    }
    Ok(())
}
