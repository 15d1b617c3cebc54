//! The errors that every catalog words alike.

use super::{DEFAULT_DATABASE, Identifier};
use crate::names::did_you_mean;
use crate::{Error, Result};

pub(super) fn missing_database(name: &str, others: &[String]) -> Error {
    let hint = did_you_mean(name, others.iter().map(String::as_str));
    Error::not_found(format!("database `{name}` does not exist.{hint}"))
}

/// `what` is `table` or `view`.
pub(super) fn missing_entry(what: &str, name: &Identifier, others: &[String]) -> Error {
    let hint = did_you_mean(&name.table, others.iter().map(String::as_str));
    Error::not_found(format!("{what} `{name}` does not exist.{hint}"))
}

pub(super) fn check_droppable(database: &str) -> Result<()> {
    if database == DEFAULT_DATABASE {
        return Err(Error::invalid("the database `default` cannot be dropped"));
    }
    Ok(())
}

pub(super) fn not_empty(database: &str, table: &str) -> Error {
    Error::invalid(format!("database `{database}` holds tables, such as `{table}`; add CASCADE to drop them with it"))
}
