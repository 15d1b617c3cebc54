//! Finds the databases and tables that a metadata request asks about.

use arrow::array::StringArray;
use arrow::compute::kernels::comparison::ilike;
use futures::{StreamExt, stream};
use paimon_flight_proto::handles::TablePath;
use paimon_query::{ErrorKind, Session, TableDescription, TableName};

use crate::error::Result;

const CONCURRENT_REQUESTS: usize = 32;

/// A test of a name. Like names in SQL, it ignores case.
#[derive(Default)]
pub enum Match {
    #[default]
    Any,
    Name(String),
    /// `%` and `_` are wildcards, unless a backslash precedes them.
    Pattern(String),
}

impl Match {
    pub fn name(name: Option<String>) -> Self {
        name.map_or(Self::Any, Self::Name)
    }

    pub fn pattern(pattern: Option<String>) -> Self {
        pattern.map_or(Self::Any, Self::Pattern)
    }

    fn select(&self, mut names: Vec<String>) -> Result<Vec<String>> {
        match self {
            Self::Any => {}
            Self::Name(wanted) => {
                let wanted = wanted.to_lowercase();
                names.retain(|name| name.to_lowercase() == wanted);
            }
            Self::Pattern(pattern) => {
                let matches = ilike(&StringArray::from_iter_values(&names), &StringArray::new_scalar(pattern))?;
                names =
                    names.into_iter().zip(matches.values()).filter_map(|(name, keep)| keep.then_some(name)).collect();
            }
        }
        names.sort_unstable();
        Ok(names)
    }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Table,
    View,
}

#[derive(Default)]
pub struct Filter {
    pub catalog: Match,
    pub database: Match,
    pub table: Match,
}

/// Pairs of catalog and database, in order.
pub async fn databases(session: &Session, filter: &Filter) -> Result<Vec<(String, String)>> {
    let mut catalogs = Vec::new();
    if let Match::Any = filter.catalog {
        catalogs = session.list_all_databases().await?;
    } else {
        for catalog in filter.catalog.select(session.list_catalogs())? {
            let databases = session.list_databases(&catalog).await?;
            catalogs.push((catalog, databases));
        }
    }
    let mut found = Vec::new();
    for (catalog, databases) in catalogs {
        let databases = filter.database.select(databases)?;
        found.extend(databases.into_iter().map(|database| (catalog.clone(), database)));
    }
    Ok(found)
}

/// A database that cannot be listed is left out, unless it is the only one asked for.
pub async fn tables(session: &Session, filter: &Filter, kind: Kind) -> Result<Vec<TablePath>> {
    let databases = databases(session, filter).await?;
    let alone = databases.len() == 1;
    let list = |(catalog, database): (String, String)| async move {
        let names = match kind {
            Kind::Table => session.list_tables(&catalog, &database).await,
            Kind::View => session.list_views(&catalog, &database).await,
        };
        (catalog, database, names)
    };
    let mut listings = stream::iter(databases).map(list).buffered(CONCURRENT_REQUESTS);
    let mut found = Vec::new();
    while let Some((catalog, database, names)) = listings.next().await {
        let names = match names {
            Err(dropped) if dropped.kind() == ErrorKind::NotFound => continue,
            Err(error) if !alone => {
                tracing::warn!(?catalog, ?database, reason = ?error.to_string(), "Listing a database as empty");
                continue;
            }
            names => filter.table.select(names?)?,
        };
        let path = |table| TablePath { catalog: catalog.clone(), database: database.clone(), table };
        found.extend(names.into_iter().map(path));
    }
    Ok(found)
}

/// One unreadable table must not hide the others from a browsing tool, so it is listed without a description.
/// Asking for it alone gives the error.
pub async fn described_tables(
    session: &Session,
    filter: &Filter,
    kind: Kind,
) -> Result<Vec<(TablePath, Option<TableDescription>)>> {
    let paths = tables(session, filter, kind).await?;
    let alone = paths.len() == 1;
    let describe = |path: TablePath| async move {
        let TablePath { catalog, database, table } = path.clone();
        let name = TableName { catalog: Some(catalog), database: Some(database), table };
        (path, session.describe_table(&name).await)
    };
    let mut outcomes = stream::iter(paths).map(describe).buffered(CONCURRENT_REQUESTS);
    let mut found = Vec::new();
    while let Some((path, outcome)) = outcomes.next().await {
        match outcome {
            Ok(description) => found.push((path, Some(description))),
            Err(dropped) if dropped.kind() == ErrorKind::NotFound => {}
            Err(error) if alone => return Err(error.into()),
            Err(error) => {
                tracing::warn!(?path, reason = ?error.to_string(), "Listing a table without its columns");
                found.push((path, None));
            }
        }
    }
    Ok(found)
}
