//! A table or database, as rows of text or as the statement that would create it.

use std::collections::BTreeMap;

use itertools::Itertools;
use paimon_storage::Table;
use paimon_storage::catalog::{Database, Identifier, View};
use paimon_storage::inspect::SYS_DATABASE;
use paimon_storage::io::to_uri;
use paimon_storage::names::{did_you_mean, same_name};
use paimon_storage::spec::{DataField, TableSchema, find_field};

use super::show::{Row, row};
use crate::sql::ddl::{default_literal, quote_name, quote_string, type_definition, type_name};
use crate::{Error, ErrorKind, Result, Session, command, sql};

/// What DESCRIBE names.
pub(super) enum Target {
    Table(Table),
    /// A stored view, with its catalog, database and name.
    View([String; 3], View),
    /// A temporary view, a system table or one of `information_schema`, which have nothing but columns.
    Columns(Vec<DataField>),
}

impl Target {
    pub fn fields(&self) -> &[DataField] {
        match self {
            Self::Table(table) => &table.schema().fields,
            Self::View(_, view) => &view.fields,
            Self::Columns(fields) => fields,
        }
    }
}

pub(super) async fn target(session: &Session, name: &[String]) -> Result<Target> {
    let derived = name.last().and_then(|last| last.rsplit('/').next()).is_some_and(|last| last.contains('$'))
        || matches!(name, [.., database, _] if same_name(database, "information_schema") || same_name(database, SYS_DATABASE));
    let view = if let [name] = name { session.temporary_view(name) } else { None };
    if !derived && view.is_none() {
        return table_or_view(session, name).await;
    }
    let (columns, _) = Box::pin(command::describe(session, &sql::select_all(name)?)).await?;
    let columns = columns.ok_or_else(|| Error::internal("A query has no columns"))?;
    let mut fields = super::ingest_definition(&columns, [])?.fields;
    for (field, column) in fields.iter_mut().zip(view.iter().flat_map(|view| &view.columns)) {
        field.description.clone_from(&column.comment);
    }
    Ok(Target::Columns(fields))
}

pub(super) async fn table_or_view(session: &Session, name: &[String]) -> Result<Target> {
    let error = match super::inspect(session, name).await {
        Ok(table) => return Ok(Target::Table(table)),
        // A table that is not found for being a view is an invalid argument.
        Err(error) if error.kind() == ErrorKind::InvalidArgument => error,
        Err(error) => return Err(error),
    };
    let (catalog, name) = session.resolve_table(name)?;
    let (name, view) = catalog.get_view(&name).await?.ok_or(error)?;
    Ok(Target::View([catalog.name().to_owned(), name.database, name.table], view))
}

/// The text of SHOW TABLE EXTENDED, which tools such as dbt read line by line.
pub(super) fn information(name: &[String], target: &Target) -> String {
    let labels = &["Catalog", "Database", "Table"][3usize.saturating_sub(name.len())..];
    let mut lines: Vec<String> = labels.iter().zip(name).map(|(label, part)| format!("{label}: {part}")).collect();
    if let Target::Table(table) = target {
        let schema = table.schema();
        let properties = declared_properties(schema).iter().map(|(key, value)| format!("{key}={value}")).join(", ");
        lines.extend([format!("Type: {}", table_type(table)), format!("Provider: {}", provider(table))]);
        lines.extend(schema.comment.as_ref().map(|comment| format!("Comment: {comment}")));
        lines.extend([format!("Table Properties: [{properties}]"), format!("Location: {}", table.location())]);
        if !schema.partition_keys.is_empty() {
            let keys = schema.partition_keys.iter().map(|key| format!("`{key}`")).join(", ");
            lines.push(format!("Partition Columns: [{keys}]"));
        }
    } else {
        lines.push("Type: VIEW".to_owned());
    }
    lines.push("Schema: root".to_owned());
    lines.extend(target.fields().iter().map(|field| {
        format!(" |-- {}: {} (nullable = {})", field.name, type_name(&field.data_type), field.data_type.nullable)
    }));
    lines.join("\n") + "\n"
}

pub(super) fn table(target: &Target, extended: bool) -> Result<Vec<Row>> {
    let column = |field: &DataField| {
        vec![Some(field.name.clone()), Some(type_name(&field.data_type)), field.description.clone()]
    };
    let mut rows: Vec<Row> = target.fields().iter().map(column).collect();
    if let (Target::View(name, view), true) = (target, extended) {
        rows.extend(super::views::details(name, view));
    }
    let Target::Table(table) = target else { return Ok(rows) };
    let schema = table.schema();
    if !schema.partition_keys.is_empty() {
        rows.extend([row(["# Partition Information", "", ""]), row(["# col_name", "data_type", "comment"])]);
        rows.extend(schema.partition_columns()?.into_iter().map(|position| column(&schema.fields[position])));
    }
    if extended {
        let properties = all_properties(table).iter().map(|(key, value)| format!("{key}={value}")).join(",");
        let properties = format!("[{properties}]");
        let details = [
            ("Name", Some(table.name())),
            ("Type", Some(table_type(table))),
            ("Comment", schema.comment.as_deref()),
            ("Location", Some(table.location())),
            ("Provider", Some(provider(table))),
            ("Owner", schema.options.get("owner")),
            ("Table Properties", Some(&properties)),
        ];
        rows.extend([row(["", "", ""]), row(["# Detailed Table Information", "", ""])]);
        rows.extend(details.into_iter().filter_map(|(name, value)| Some(row([name, value?, ""]))));
    }
    Ok(rows)
}

fn table_type(table: &Table) -> &'static str {
    if table.is_external() { "EXTERNAL" } else { "MANAGED" }
}

fn provider(table: &Table) -> &str {
    table.layout().and(table.schema().options.get("file.format")).unwrap_or("paimon")
}

pub(super) fn column(fields: &[DataField], name: &str) -> Result<Vec<Row>> {
    let field = &fields[find_field(fields, name)?];
    Ok(vec![
        row(["col_name", &field.name]),
        row(["data_type", &type_name(&field.data_type)]),
        row(["comment", field.description.as_deref().unwrap_or("NULL")]),
    ])
}

pub(super) fn database(catalog: &str, mut database: Database, extended: bool) -> Vec<Row> {
    let mut rows = vec![row(["Catalog Name", catalog]), row(["Namespace Name", &database.name])];
    rows.extend(database.properties.remove("comment").map(|comment| row(["Comment", &comment])));
    rows.push(row(["Location", &database.location]));
    if extended {
        let pairs = database.properties.iter().map(|(key, value)| format!("({key},{value})")).join(", ");
        rows.push(row(["Properties", &if pairs.is_empty() { pairs } else { format!("({pairs})") }]));
    }
    rows
}

pub(super) fn properties(target: &Target, key: Option<&str>) -> Vec<Row> {
    let (name, properties) = match target {
        Target::Table(table) => (table.name().to_owned(), all_properties(table)),
        Target::View(name, view) => {
            (name[1..].join("."), super::views::properties(view).map(|(key, value)| (key, value.to_owned())).collect())
        }
        Target::Columns(_) => Default::default(),
    };
    let Some(key) = key else { return properties.iter().map(|(key, value)| row([key, value])).collect() };
    // Spark answers with a row, not an error.
    let absent = || {
        let hint = did_you_mean(key, properties.keys().copied());
        format!("Table {name} does not have property: {key}{}{hint}", if hint.is_empty() { "" } else { "." })
    };
    vec![row([key, &properties.get(key).cloned().unwrap_or_else(absent)])]
}

fn all_properties(table: &Table) -> BTreeMap<&str, String> {
    let mut properties = declared_properties(table.schema());
    properties.insert("path", table.location().to_owned());
    properties
}

fn declared_properties(schema: &TableSchema) -> BTreeMap<&str, String> {
    let options = schema.options.0.iter().filter(|(key, _)| *key != "path");
    let primary_key = schema.has_primary_key().then(|| ("primary-key", schema.primary_keys.join(",")));
    options.map(|(key, value)| (key.as_str(), value.clone())).chain(primary_key).collect()
}

pub(super) fn create_statement(catalog: &str, name: &Identifier, table: &Table) -> String {
    let schema = table.schema();
    let names = |names: &[String]| names.iter().map(|name| quote_name(name)).join(", ");
    let mut elements: Vec<String> = schema.fields.iter().map(column_definition).collect();
    let mut properties = declared_properties(schema);
    // The property is the form that Spark takes, but it cannot hold every name.
    if schema.primary_keys.iter().any(|key| key.contains(',') || key.trim() != key) {
        properties.remove("primary-key");
        elements.push(format!("PRIMARY KEY ({})", names(&schema.primary_keys)));
    }
    let name = [catalog, &name.database, &name.table].map(quote_name).join(".");
    let mut lines = vec![format!("CREATE TABLE {name} (\n  {})", elements.join(",\n  ")), "USING paimon".to_owned()];
    if !schema.partition_keys.is_empty() {
        lines.push(format!("PARTITIONED BY ({})", names(&schema.partition_keys)));
    }
    lines.extend(schema.comment.as_deref().map(|comment| format!("COMMENT {}", quote_string(comment))));
    lines.extend(table.is_external().then(|| format!("LOCATION {}", quote_string(&to_uri(table.location())))));
    if !properties.is_empty() {
        let mut pairs =
            properties.iter().map(|(key, value)| format!("{} = {}", quote_string(key), quote_string(value)));
        lines.push(format!("TBLPROPERTIES (\n  {})", pairs.join(",\n  ")));
    }
    lines.join("\n") + "\n"
}

fn column_definition(field: &DataField) -> String {
    let mut parts = vec![quote_name(&field.name), type_definition(&field.data_type)];
    parts.extend(default_literal(field).map(|literal| format!("DEFAULT {literal}")));
    parts.extend(field.description.as_deref().map(|comment| format!("COMMENT {}", quote_string(comment))));
    parts.join(" ")
}
