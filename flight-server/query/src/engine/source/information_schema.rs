//! The standard's description of a catalog, which BI tools query. Only schema files are read.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use futures::future::BoxFuture;
use paimon_storage::ErrorKind as StorageErrorKind;
use paimon_storage::catalog::{Catalog, Identifier, View};
use paimon_storage::spec::{DataField, TableSchema, TypeKind};

use crate::Result;
use crate::sql::ddl::{default_literal, type_name};

/// The table `table` of the catalog's `information_schema`, if there is one.
pub(super) async fn information_schema(catalog: &dyn Catalog, table: &str) -> Result<Option<RecordBatch>> {
    let catalog_name = catalog.name();
    let columns = match table.to_ascii_lowercase().as_str() {
        "schemata" => {
            let databases = catalog.list_databases().await?;
            Columns::of(&databases)
                .fixed("catalog_name", Some(catalog_name))
                .text("schema_name", |name| Some(name.clone()))
                .fixed("schema_owner", None)
                .columns
        }
        "tables" => {
            let tables = all_tables(catalog).await?.into_iter().map(|name| (name, "BASE TABLE"));
            let all: Vec<_> = tables.chain(view_names(catalog).await?.into_iter().map(|name| (name, "VIEW"))).collect();
            Columns::of(&all)
                .table(catalog_name, |(name, _)| name)
                .text("table_type", |(_, kind)| Some((*kind).into()))
                .columns
        }
        "columns" => {
            let (tables, views) = (all_schemas(catalog).await?, all_views(catalog).await?);
            let tables = tables.iter().map(|(name, schema)| (name, &schema.fields[..]));
            columns(catalog_name, tables.chain(views.iter().map(|(name, view)| (name, &view.fields[..]))))
        }
        "table_constraints" => {
            let mut tables = all_schemas(catalog).await?;
            tables.retain(|(_, schema)| schema.has_primary_key());
            Columns::of(&tables)
                .constraint(catalog_name, |(name, _)| name)
                .fixed("constraint_type", Some("PRIMARY KEY"))
                .fixed("is_deferrable", Some("NO"))
                .fixed("initially_deferred", Some("NO"))
                .columns
        }
        "key_column_usage" => {
            let tables = all_schemas(catalog).await?;
            let keys: Vec<_> = tables
                .iter()
                .flat_map(|(name, schema)| (1..).zip(&schema.primary_keys).map(move |key| (name, key)))
                .collect();
            Columns::of(&keys)
                .constraint(catalog_name, |(name, _)| name)
                .text("column_name", |(_, (_, column))| Some((*column).clone()))
                .number("ordinal_position", |(_, (position, _))| Some(*position))
                .number("position_in_unique_constraint", |_| None)
                .columns
        }
        "referential_constraints" => empty(
            "constraint_catalog constraint_schema constraint_name unique_constraint_catalog unique_constraint_schema \
             unique_constraint_name match_option update_rule delete_rule",
        ),
        "views" => {
            let views = all_views(catalog).await?;
            Columns::of(&views)
                .table(catalog_name, |(name, _)| name)
                .text("view_definition", |(_, view)| Some(view.spark_sql().to_owned()))
                .columns
        }
        _ => return Ok(None),
    };
    Ok(Some(RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))?))
}

type Column = (&'static str, ArrayRef);

fn empty(names: &'static str) -> Vec<Column> {
    names.split_whitespace().fold(Columns::<()>::of(&[]), |columns, name| columns.fixed(name, None)).columns
}

fn columns<'t>(catalog: &str, tables: impl Iterator<Item = (&'t Identifier, &'t [DataField])>) -> Vec<Column> {
    struct Entry<'a> {
        table: &'a Identifier,
        position: i32,
        field: &'a DataField,
    }
    let entries: Vec<Entry> = tables
        .flat_map(|(table, fields)| (1..).zip(fields).map(move |(position, field)| Entry { table, position, field }))
        .collect();
    Columns::of(&entries)
        .table(catalog, |entry| entry.table)
        .text("column_name", |entry| Some(entry.field.name.clone()))
        .number("ordinal_position", |entry| Some(entry.position))
        .text("column_default", |entry| default_literal(entry.field))
        .text("is_nullable", |entry| Some(if entry.field.data_type.nullable { "YES" } else { "NO" }.into()))
        .text("data_type", |entry| Some(type_name(&entry.field.data_type)))
        .number("character_maximum_length", |entry| match entry.field.data_type.kind {
            TypeKind::Char(length) | TypeKind::VarChar(length) if length < TypeKind::MAX_LENGTH => Some(length as i32),
            _ => None,
        })
        .number("numeric_precision", |entry| numeric(entry.field).map(|(precision, _, _)| precision))
        .number("numeric_precision_radix", |entry| numeric(entry.field).map(|(_, radix, _)| radix))
        .number("numeric_scale", |entry| numeric(entry.field).and_then(|(_, _, scale)| scale))
        .number("datetime_precision", |entry| match entry.field.data_type.kind {
            TypeKind::Date => Some(0),
            TypeKind::Time(digits) | TypeKind::Timestamp(digits) | TypeKind::TimestampLtz(digits) => {
                Some(digits.into())
            }
            _ => None,
        })
        .text("comment", |entry| entry.field.description.clone())
        .columns
}

/// Precision, its radix, and scale.
fn numeric(field: &DataField) -> Option<(i32, i32, Option<i32>)> {
    Some(match field.data_type.kind {
        TypeKind::TinyInt => (8, 2, Some(0)),
        TypeKind::SmallInt => (16, 2, Some(0)),
        TypeKind::Int => (32, 2, Some(0)),
        TypeKind::BigInt => (64, 2, Some(0)),
        TypeKind::Float => (24, 2, None),
        TypeKind::Double => (53, 2, None),
        TypeKind::Decimal { precision, scale } => (precision.into(), 10, Some(scale.into())),
        _ => return None,
    })
}

async fn all_tables(catalog: &dyn Catalog) -> Result<Vec<Identifier>> {
    in_every_database(catalog, |catalog, database| catalog.list_tables(database)).await
}

async fn view_names(catalog: &dyn Catalog) -> Result<Vec<Identifier>> {
    in_every_database(catalog, |catalog, database| catalog.list_views(database)).await
}

type Listing = for<'a> fn(&'a dyn Catalog, &'a str) -> BoxFuture<'a, paimon_storage::Result<Vec<String>>>;

async fn in_every_database(catalog: &dyn Catalog, list: Listing) -> Result<Vec<Identifier>> {
    let mut names = Vec::new();
    for database in catalog.list_databases().await? {
        let listed = unless_dropped(list(catalog, &database).await)?;
        names.extend(listed.into_iter().flatten().map(|name| Identifier::new(&database, name)));
    }
    Ok(names)
}

async fn all_views(catalog: &dyn Catalog) -> Result<Vec<(Identifier, View)>> {
    let mut views = Vec::new();
    for name in view_names(catalog).await? {
        match catalog.get_view(&name).await {
            Err(error) if error.kind() == StorageErrorKind::Unsupported => {
                tracing::warn!(%error, "information_schema leaves out the view {name}");
            }
            view => views.extend(unless_dropped(view)?.flatten()),
        }
    }
    Ok(views)
}

async fn all_schemas(catalog: &dyn Catalog) -> Result<Vec<(Identifier, Arc<TableSchema>)>> {
    let mut schemas = Vec::new();
    for name in all_tables(catalog).await? {
        match catalog.read_table(&name).await {
            // One table with a type that we cannot show must not hide all the others.
            Err(error) if error.kind() == StorageErrorKind::Unsupported => {
                tracing::warn!(%error, "information_schema leaves out the columns of {name}");
            }
            table => schemas.extend(unless_dropped(table)?.map(|table| (name, table.schema().clone()))),
        }
    }
    Ok(schemas)
}

/// What was listed a moment ago may be gone by now, or closed to us.
fn unless_dropped<T>(outcome: paimon_storage::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), StorageErrorKind::NotFound | StorageErrorKind::PermissionDenied) => {
            Ok(None)
        }
        other => Ok(Some(other?)),
    }
}

/// Builds columns from one item per row.
struct Columns<'a, T> {
    items: &'a [T],
    columns: Vec<Column>,
}

impl<'a, T> Columns<'a, T> {
    fn of(items: &'a [T]) -> Self {
        Self { items, columns: Vec::new() }
    }

    fn text(mut self, name: &'static str, value: impl Fn(&T) -> Option<String>) -> Self {
        self.columns.push((name, Arc::new(self.items.iter().map(value).collect::<StringArray>())));
        self
    }

    fn number(mut self, name: &'static str, value: impl Fn(&T) -> Option<i32>) -> Self {
        self.columns.push((name, Arc::new(self.items.iter().map(value).collect::<Int32Array>())));
        self
    }

    fn fixed(self, name: &'static str, value: Option<&str>) -> Self {
        self.text(name, |_| value.map(str::to_owned))
    }

    fn table(self, catalog: &str, name: impl Fn(&T) -> &Identifier) -> Self {
        self.fixed("table_catalog", Some(catalog))
            .text("table_schema", |item| Some(name(item).database.clone()))
            .text("table_name", |item| Some(name(item).table.clone()))
    }

    /// A table's primary key, and the table.
    fn constraint(self, catalog: &str, name: impl Fn(&T) -> &Identifier) -> Self {
        self.fixed("constraint_catalog", Some(catalog))
            .text("constraint_schema", |item| Some(name(item).database.clone()))
            .text("constraint_name", |item| Some(format!("{}_pk", name(item).table)))
            .table(catalog, name)
    }
}
