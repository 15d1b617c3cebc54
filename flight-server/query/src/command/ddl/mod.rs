//! Statements that define, change and describe databases and tables.

mod analyze;
mod definition;
mod describe;
mod partitions;
mod show;
mod tags;
mod views;

use arrow::datatypes::SchemaRef;
use paimon_storage::ErrorKind as StorageErrorKind;
use paimon_storage::Table;
use paimon_storage::catalog::{Catalog, Identifier};

pub(crate) use self::definition::{ingest_definition, table_definition};
use crate::engine::source::table_path;
use crate::sql::ddl::Ddl;
use crate::{Error, Outcome, Result, Rows, Session};

/// The columns of the statement's result, if it returns rows.
pub(crate) fn result_schema(ddl: &Ddl) -> Option<SchemaRef> {
    match ddl {
        Ddl::Show(statement) => Some(show::schema(statement)),
        _ => None,
    }
}

/// Runs any statement but CREATE TABLE AS, which is a write.
pub(crate) async fn execute(session: &Session, ddl: &Ddl) -> Result<Outcome> {
    match ddl {
        Ddl::Show(statement) => return Ok(Outcome::Rows(Rows::from_batch(show::execute(session, statement).await?))),
        Ddl::CreateDatabase { name, if_not_exists, properties } => {
            let (catalog, database) = session.resolve_database(name)?;
            let created = catalog.create_database(&database, properties.iter().cloned().collect()).await;
            tolerate(created, *if_not_exists, StorageErrorKind::AlreadyExists)?;
        }
        Ddl::AlterDatabase { name, set, unset } => {
            let (catalog, database) = session.resolve_database(name)?;
            catalog.alter_database(&database, set, unset).await?;
        }
        Ddl::DropDatabase { name, if_exists, cascade } => {
            let (catalog, database) = session.resolve_database(name)?;
            tolerate(catalog.drop_database(&database, *cascade).await, *if_exists, StorageErrorKind::NotFound)?;
        }
        Ddl::CreateTable(create) => {
            let (catalog, name) = session.resolve_name(&create.name)?;
            catalog.create_table(&name, definition::declared(session, create).await?, create.mode).await?;
        }
        Ddl::AlterTable { name, changes } => {
            let (catalog, name) = session.resolve_table(name)?;
            unless_view(catalog.as_ref(), &name, catalog.alter_table(&name, changes).await).await?;
        }
        Ddl::SetDefault { name, column, default } => {
            let change = definition::default_change(session, &load(session, name).await?, column, default.as_deref())?;
            let (catalog, name) = session.resolve_table(name)?;
            catalog.alter_table(&name, &[change]).await?;
        }
        // Every statement sees the table as it is, so all that is left is to check the name.
        Ddl::RefreshTable { name } => drop(inspect(session, name).await?),
        Ddl::AlterTag { name, change } => tags::change(&load(session, name).await?, change).await?,
        Ddl::Analyze { name, columns } => analyze::execute(session, name, columns.as_deref()).await?,
        Ddl::RenameTable { name, to } => rename(session, name, to).await?,
        Ddl::DropPartitions { name, if_exists, partitions } => {
            partitions::drop(session, &load(session, name).await?, partitions, *if_exists).await?;
        }
        // As in Spark, a temporary view goes first.
        Ddl::DropTable { name, .. } if session.drop_temporary_view(name) => {}
        Ddl::DropTable { name, if_exists } => {
            let (catalog, name) = session.resolve_table(name)?;
            let dropped = unless_view(catalog.as_ref(), &name, catalog.drop_table(&name).await).await;
            tolerate(dropped, *if_exists, StorageErrorKind::NotFound)?;
        }
    }
    Ok(Outcome::Count(0))
}

/// IF EXISTS and IF NOT EXISTS.
fn tolerate(outcome: paimon_storage::Result<()>, tolerant: bool, kind: StorageErrorKind) -> Result<()> {
    match outcome {
        Err(error) if tolerant && error.kind() == kind => Ok(()),
        other => Ok(other?),
    }
}

/// A table to look at, which its path may name.
async fn inspect(session: &Session, name: &[String]) -> Result<Table> {
    match table_path(name) {
        Some(path) => session.table_at(path).await,
        None => {
            let (catalog, name) = session.resolve_table(name)?;
            Ok(session.to_read(unless_view(catalog.as_ref(), &name, catalog.read_table(&name).await).await?))
        }
    }
}

async fn load(session: &Session, name: &[String]) -> Result<Table> {
    let (catalog, name) = session.resolve_table(name)?;
    Ok(unless_view(catalog.as_ref(), &name, catalog.get_table(&name).await).await?)
}

/// Where a table was not found because the name is a view's, says so.
pub(super) async fn unless_view<T>(
    catalog: &dyn Catalog,
    name: &Identifier,
    outcome: paimon_storage::Result<T>,
) -> paimon_storage::Result<T> {
    match outcome {
        Err(error)
            if error.kind() == StorageErrorKind::NotFound && matches!(catalog.get_view(name).await, Ok(Some(_))) =>
        {
            Err(paimon_storage::Error::invalid(format!("`{name}` is a view, and this statement needs a table")))
        }
        other => other,
    }
}

async fn rename(session: &Session, from: &[String], to: &[String]) -> Result<()> {
    let (catalog, from) = session.resolve_table(from)?;
    // The parts that the new name leaves out are the table's, not the session's.
    let to = match to {
        [table] => Identifier::new(&from.database, table),
        [database, table] => Identifier::new(database, table),
        _ => match session.resolve_table(to)? {
            (other, to) if other.name() == catalog.name() => to,
            _ => return Err(Error::invalid("A table cannot be renamed into another catalog; use CREATE TABLE AS")),
        },
    };
    Ok(unless_view(catalog.as_ref(), &from, catalog.rename_table(&from, &to).await).await?)
}
