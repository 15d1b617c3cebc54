//! A stored view, as rows of text or as the statement that would create it.

use itertools::Itertools;
use paimon_storage::catalog::View;

use super::show::{Row, row};
use crate::engine::source::is_reserved;
use crate::sql::ddl::{quote_name, quote_string};

/// Hive adds this to every entry.
const HIVE_TIME: &str = "transient_lastDdlTime";

pub(super) fn properties(view: &View) -> impl Iterator<Item = (&str, &str)> {
    view.options
        .iter()
        .filter(|(key, _)| !is_reserved(key) && *key != HIVE_TIME)
        .map(|(key, value)| (key.as_str(), value.as_str()))
}

/// What DESCRIBE EXTENDED adds to the columns.
pub(super) fn details(name: &[String], view: &View) -> Vec<Row> {
    let columns = view.fields.iter().map(|field| &field.name).join(", ");
    let properties = properties(view).map(|(key, value)| format!("{key}={value}")).join(", ");
    vec![
        row(["", "", ""]),
        row(["# Detailed View Information", "", ""]),
        row(["Name", &name[1..].join("."), ""]),
        row(["Comment", view.comment.as_deref().unwrap_or_default(), ""]),
        row(["View Text", view.spark_sql(), ""]),
        row(["View Query Output Columns", &format!("[{columns}]"), ""]),
        row(["View Properties", &format!("[{properties}]"), ""]),
    ]
}

pub(super) fn create_statement(name: &[String], view: &View) -> String {
    let comment = |text: &str| format!("COMMENT {}", quote_string(text));
    let mut columns = view
        .fields
        .iter()
        .map(|field| [quote_name(&field.name)].into_iter().chain(field.description.as_deref().map(comment)).join(" "));
    let name = name.iter().map(|part| quote_name(part)).join(".");
    let mut lines = vec![format!("CREATE VIEW {name} (\n  {})", columns.join(",\n  "))];
    lines.extend(view.comment.as_deref().map(comment));
    let pairs =
        properties(view).map(|(key, value)| format!("{} = {}", quote_string(key), quote_string(value))).join(",\n  ");
    if !pairs.is_empty() {
        lines.push(format!("TBLPROPERTIES (\n  {pairs})"));
    }
    format!("{}\nAS\n{}\n", lines.join("\n"), view.spark_sql())
}
