//! Session options: the current catalog and database, and everything that `SET` accepts.

use paimon_query::Session;

use crate::error::{Error, Result};

const CATALOG: &str = "catalog";
const SCHEMA: &str = "schema";
/// Reported from SQL's BEGIN to its COMMIT or ROLLBACK.
const TRANSACTION: &str = "transaction";

enum Name {
    Catalog,
    Database,
    Setting,
}

impl Name {
    fn of(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            CATALOG => Self::Catalog,
            SCHEMA | "database" => Self::Database,
            _ => Self::Setting,
        }
    }
}

/// Sets an option, or with no value restores its default.
pub async fn set(session: &Session, name: &str, value: Option<&str>) -> Result<()> {
    match (Name::of(name), value) {
        (Name::Catalog, Some(catalog)) => session.use_catalog(catalog)?,
        (Name::Database, Some(database)) => session.use_database(database).await?,
        (Name::Catalog | Name::Database, None) => return Err(Error::invalid(format!("`{name}` needs a value"))),
        (Name::Setting, Some(value)) => session.set(name, value)?,
        (Name::Setting, None) => session.reset(name)?,
    }
    Ok(())
}

/// Changing the catalog changes the database, so of several options it must be set first.
pub fn is_catalog(name: &str) -> bool {
    matches!(Name::of(name), Name::Catalog)
}

pub fn is_setting(name: &str) -> bool {
    matches!(Name::of(name), Name::Setting)
}

pub fn all(session: &Session) -> impl Iterator<Item = (String, String)> {
    let current = [(CATALOG.to_owned(), session.current_catalog()), (SCHEMA.to_owned(), session.current_database())];
    let transaction = session.has_begun().then(|| (TRANSACTION.to_owned(), "open".to_owned()));
    session.settings().into_iter().chain(current).chain(transaction)
}
