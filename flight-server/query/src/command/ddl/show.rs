//! SHOW and DESCRIBE, with Spark's result columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use paimon_storage::inspect::{SYS_DATABASE, SYS_TABLES};
use paimon_storage::names::same_name;

use super::{describe, inspect, partitions, views};
use crate::engine::functions;
use crate::sql::ddl::Show;
use crate::{Result, Session};

/// A row of text. The one column that is not text, `isTemporary`, is true if it has a value.
pub(super) type Row = Vec<Option<String>>;

pub(super) fn row<const N: usize>(cells: [&str; N]) -> Row {
    cells.into_iter().map(|cell| Some(cell.to_owned())).collect()
}

pub(super) fn schema(show: &Show) -> SchemaRef {
    let names: &[&str] = match show {
        Show::Catalogs { .. } => &["catalog"],
        Show::CurrentDatabase => &["catalog", "namespace"],
        Show::Databases { .. } => &["namespace"],
        Show::Tables { .. } => &["namespace", "tableName", "isTemporary"],
        Show::TablesExtended { .. } => &["namespace", "tableName", "isTemporary", "information"],
        Show::Views { .. } => &["namespace", "viewName", "isTemporary"],
        Show::Functions { .. } => &["function"],
        Show::DescribeFunction { .. } => &["function_desc"],
        Show::Columns { .. } => &["column"],
        Show::Tags { .. } => &["tag"],
        Show::Partitions { .. } => &["partition"],
        Show::Properties { .. } => &["key", "value"],
        Show::CreateTable { .. } => &["createtab_stmt"],
        Show::DescribeDatabase { .. } | Show::DescribeColumn { .. } => &["info_name", "info_value"],
        Show::DescribeTable { .. } => &["col_name", "data_type", "comment"],
    };
    let field = |&name: &&str| {
        Field::new(name, if name == "isTemporary" { DataType::Boolean } else { DataType::Utf8 }, name == "comment")
    };
    Arc::new(Schema::new(names.iter().map(field).collect::<Vec<_>>()))
}

pub(super) async fn execute(session: &Session, show: &Show) -> Result<RecordBatch> {
    let rows = rows(session, show).await?;
    let schema = schema(show);
    let columns = schema.fields().iter().enumerate().map(|(column, field)| -> ArrayRef {
        match field.data_type() {
            DataType::Boolean => Arc::new(
                rows.iter().map(|row| Some(matches!(row.get(column), Some(Some(_))))).collect::<BooleanArray>(),
            ),
            _ => Arc::new(rows.iter().map(|row| row[column].as_deref()).collect::<StringArray>()),
        }
    });
    Ok(RecordBatch::try_new(schema.clone(), columns.collect())?)
}

async fn rows(session: &Session, show: &Show) -> Result<Vec<Row>> {
    Ok(match show {
        Show::Catalogs { pattern } => matching(session.list_catalogs(), pattern).map(|name| row([&name])).collect(),
        Show::CurrentDatabase => vec![row([&session.current_catalog(), &session.current_database()])],
        Show::Databases { catalog, pattern } => {
            let catalog = session.catalog(&catalog.clone().unwrap_or_else(|| session.current_catalog()))?;
            matching(catalog.list_databases().await?, pattern).map(|name| row([&name])).collect()
        }
        Show::Tables { database, pattern } => {
            let (catalog, database) = session.resolve_database(database)?;
            let (tables, database) = match same_name(&database, SYS_DATABASE) {
                true => (
                    SYS_TABLES.into_iter().chain(crate::activity::tables::NAMES).sorted().map(str::to_owned).collect(),
                    SYS_DATABASE.to_owned(),
                ),
                false => (catalog.list_tables(&database).await?, catalog.get_database(&database).await?.name),
            };
            matching(tables, pattern).map(|name| row([&database, &name])).chain(temporary(session, pattern)).collect()
        }
        Show::TablesExtended { database, pattern } => {
            let (catalog, database) = session.resolve_database(database)?;
            let (database, mut rows) = (catalog.get_database(&database).await?.name, Vec::new());
            let names = [catalog.list_tables(&database).await?, catalog.list_views(&database).await?].concat();
            for name in matching(names, pattern) {
                let name = [catalog.name().to_owned(), database.clone(), name];
                let information = describe::information(&name, &describe::target(session, &name).await?);
                rows.push(vec![Some(database.clone()), name.last().cloned(), None, Some(information)]);
            }
            for name in matching(session.temporary_view_names(), pattern).map(|name| [name]) {
                let information = describe::information(&name, &describe::target(session, &name).await?);
                rows.push(row(["", &name[0], "true", &information]));
            }
            rows
        }
        Show::Views { database, pattern } => {
            let (catalog, database) = session.resolve_database(database)?;
            let (views, database) = (catalog.list_views(&database).await?, catalog.get_database(&database).await?.name);
            matching(views, pattern).map(|name| row([&database, &name])).chain(temporary(session, pattern)).collect()
        }
        Show::Functions { user, pattern } => {
            let names = functions::names().filter(|_| !user).map(str::to_owned).collect();
            matching(names, pattern).map(|name| row([&name])).collect()
        }
        Show::DescribeFunction { name } => functions::describe(name)?.iter().map(|line| row([line])).collect(),
        Show::Columns { table } => {
            describe::target(session, table).await?.fields().iter().map(|field| row([&field.name])).collect()
        }
        Show::Tags { table } => {
            inspect(session, table).await?.tag_names().await?.iter().map(|name| row([name])).collect()
        }
        Show::Partitions { table, partition } => {
            let names = partitions::show(session, &inspect(session, table).await?, partition).await?;
            names.iter().map(|name| row([name])).collect()
        }
        Show::Properties { table, key } => {
            describe::properties(&describe::table_or_view(session, table).await?, key.as_deref())
        }
        Show::CreateTable { table } => {
            let (catalog, name) = session.resolve_table(table)?;
            if let Some((name, view)) = catalog.get_view(&name).await? {
                let name = [catalog.name().to_owned(), name.database, name.table];
                return Ok(vec![row([&views::create_statement(&name, &view)])]);
            }
            let name = catalog.resolve_table(&name).await?;
            vec![row([&describe::create_statement(catalog.name(), &name, &catalog.get_table(&name).await?)])]
        }
        Show::DescribeDatabase { name, extended } => {
            let (catalog, database) = session.resolve_database(name)?;
            describe::database(catalog.name(), catalog.get_database(&database).await?, *extended)
        }
        Show::DescribeTable { table, extended } => {
            describe::table(&describe::target(session, table).await?, *extended)?
        }
        Show::DescribeColumn { table, column } => {
            describe::column(describe::target(session, table).await?.fields(), column)?
        }
    })
}

fn temporary(session: &Session, pattern: &Option<String>) -> impl Iterator<Item = Row> {
    matching(session.temporary_view_names(), pattern).map(|name| row(["", &name, "true"]))
}

/// Spark's patterns ignore case, have `*` for any text, and list choices with `|`.
fn matching(names: Vec<String>, pattern: &Option<String>) -> impl Iterator<Item = String> {
    // The pattern is a regular expression there, so `.*` is in use too.
    let pattern = pattern.as_deref().unwrap_or("*").trim().to_lowercase().replace(".*", "*");
    names.into_iter().filter(move |name| {
        let name = name.to_lowercase();
        pattern.split('|').any(|choice| matches(&name, choice))
    })
}

fn matches(name: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return name == pattern };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    between
        .and_then(|between| middle.split('*').try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}
