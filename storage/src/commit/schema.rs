//! Whether the table that a writer opened is still there, and its schema still takes the writer's files.

use std::collections::HashSet;

use crate::spec::TableSchema;
use crate::{Error, ErrorKind, Result, Table, features};

/// Options that decide where a row goes or what it means. They can change while a table is empty or being rescaled.
const LAYOUT_OPTIONS: [&str; 10] = [
    "bucket",
    "bucket-key",
    "merge-engine",
    "changelog-producer",
    "deletion-vectors.enabled",
    "force-lookup",
    "sequence.field",
    "sequence.field.sort-order",
    "partition.default-name",
    "partition.legacy-name",
];

/// Fails unless the folder still holds the table that the writer opened, not a later one of the same name.
pub(crate) async fn check_same_table(table: &Table) -> Result<()> {
    let ours = table.schema();
    let stored = table.io().try_read(&table.schema_path(ours.id)).await?;
    match stored.map(|json| TableSchema::from_json(&json)).transpose()? {
        Some(stored) if stored.time_millis == ours.time_millis && stored.fields == ours.fields => Ok(()),
        Some(_) => Err(Error::conflict(format!("table {} was replaced meanwhile", table.name()))),
        None => Err(Error::not_found(format!("table {} was dropped or renamed meanwhile", table.name()))),
    }
}

/// Files carry the id of their own schema, so most changes of schema during a write are harmless.
pub(super) async fn current_schema_id(table: &Table) -> Result<i64> {
    check_same_table(table).await?;
    let ours = table.schema();
    let mut id = ours.id;
    while table.io().exists(&table.schema_path(id + 1)).await? {
        id += 1;
    }
    if id == ours.id {
        return Ok(id);
    }
    let current = table.schema_by_id(id).await?;
    features::check_write(&current)?;
    let key_ids = |schema: &TableSchema| -> Result<[Vec<i32>; 2]> {
        let ids = |columns: Vec<usize>| columns.into_iter().map(|column| schema.fields[column].id).collect();
        Ok([ids(schema.key_columns()?), ids(schema.partition_columns()?)])
    };
    let required: HashSet<i32> = ours.fields.iter().filter(|field| !field.data_type.nullable).map(|f| f.id).collect();
    let altered = key_ids(ours)? != key_ids(&current)?
        || LAYOUT_OPTIONS.iter().any(|key| ours.options.get(key) != current.options.get(key))
        || current.fields.iter().any(|field| !field.data_type.nullable && !required.contains(&field.id));
    if altered {
        let name = table.name();
        return Err(Error::conflict(format!(
            "the keys, buckets or constraints of table {name} changed during the write"
        )));
    }
    Ok(id)
}

impl Table {
    /// `NotFound` if the table has been dropped or renamed since it was opened, and `Conflict` if it was replaced.
    ///
    /// That is the true cause of whatever a statement failed to find or to create meanwhile.
    pub async fn disappearance(&self) -> Option<Error> {
        check_same_table(self).await.err().filter(is_disappearance)
    }

    /// `error`, or its true cause.
    pub(crate) async fn explain(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Io | ErrorKind::Corrupt => self.disappearance().await.unwrap_or(error),
            _ => error,
        }
    }
}

fn is_disappearance(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound)
}
