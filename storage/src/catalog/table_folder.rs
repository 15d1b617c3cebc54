//! What the catalogs that keep a table's files themselves do with its folder.

use futures::{StreamExt, TryStreamExt};

use super::Identifier;
use super::folders::{holds_files, move_folder};
use super::names::is_plain;
use crate::io::{FileIo, StoreKind};
use crate::spec::{SchemaChange, TableSchema};
use crate::{Error, ErrorKind, Result, Table, features};

const CONCURRENT_CHECKS: usize = 32;

pub(super) async fn is_table(io: &FileIo, dir: &str) -> Result<bool> {
    Ok(io.exists(&format!("{dir}/schema/schema-0")).await?
        || io.list(&format!("{dir}/schema")).await?.iter().any(|file| file.name.starts_with("schema-")))
}

/// The names of the tables in the folder `dir` that pass `wanted`, sorted.
pub(super) async fn tables_in(io: &FileIo, dir: &str, wanted: impl Fn(&str) -> bool + Send) -> Result<Vec<String>> {
    let mut entries = io.list(dir).await?;
    entries.retain(|entry| entry.is_dir && wanted(&entry.name) && is_plain(&entry.name));
    let check = |name: String| {
        let dir = format!("{dir}/{name}");
        async move { is_table(io, &dir).await.map(|is_table| is_table.then_some(name)) }
    };
    let checks: Vec<_> = entries.into_iter().map(|entry| check(entry.name)).collect();
    let found: Vec<_> = futures::stream::iter(checks).buffer_unordered(CONCURRENT_CHECKS).try_collect().await?;
    let mut tables: Vec<String> = found.into_iter().flatten().collect();
    tables.sort_unstable();
    Ok(tables)
}

/// Renames the folder `from` to `dir`, for the table `name`. The rename itself fails if another process got there first.
pub(super) async fn move_in(io: &FileIo, from: &str, dir: &str, name: &Identifier) -> Result<()> {
    let Err(error) = move_folder(io, from, dir).await else { return Ok(()) };
    let was_occupied = match io.kind(dir) {
        StoreKind::Objects => error.kind() == ErrorKind::AlreadyExists,
        _ => io.exists(from).await? && io.exists(dir).await?,
    };
    if !was_occupied {
        Err(error)
    } else if is_table(io, dir).await? {
        Err(table_exists(name))
    } else if holds_files(io, dir).await? {
        Err(folder_in_use(name, dir))
    } else if io.kind(dir) == StoreKind::Objects {
        move_folder(io, from, dir).await
    } else {
        // A write that raced with DROP TABLE leaves empty folders.
        io.delete_dir(dir).await?;
        io.rename(from, dir).await
    }
}

/// The schema that `changes` make of the table's, unless they change nothing.
pub(super) async fn next_schema(table: &Table, changes: &[SchemaChange]) -> Result<Option<TableSchema>> {
    let next = table.schema().changed(changes, table.latest_snapshot().await?.is_some())?;
    next.iter().try_for_each(|next| features::check_change(table.schema(), next))?;
    Ok(next)
}

/// Makes `next`, which `changes` gave, follow the table's schema. False if another change got there first.
pub(super) async fn publish_schema(table: &Table, changes: &[SchemaChange], next: &TableSchema) -> Result<bool> {
    let table = &table.anchored();
    let (io, current, path) = (table.io(), table.schema(), table.schema_path(next.id));
    let json = next.to_json()?;
    match io.publish(&path, json.clone().into()).await {
        Ok(true) => {}
        Ok(false) => return Ok(false),
        Err(error) => return table.disappearance().await.map(|_| false).ok_or(error),
    }
    // DROP TABLE also leaves the next id free. If the new file is gone as well, it went with the table.
    let base = io.try_read(&table.schema_path(current.id)).await?;
    if !base.is_some_and(|json| TableSchema::from_json(&json).is_ok_and(|base| base == **current)) {
        if io.try_read(&path).await?.is_none_or(|stored| stored != json) {
            return Ok(true);
        }
        return io.delete(&path).await.map(|()| false);
    }
    // A change that only an empty table takes must give way to a first write that has landed meanwhile.
    if current.changed(changes, true).is_err()
        && table.latest_snapshot().await?.is_some_and(|latest| latest.schema_id < next.id)
        && !io.exists(&table.schema_path(next.id + 1)).await?
    {
        io.delete(&path).await?;
        return io.sync_dir(&format!("{}/schema", table.metadata_dir())).await.map(|()| false);
    }
    table.compact_after(next).await.map(|()| true)
}

pub(super) fn table_exists(name: &Identifier) -> Error {
    Error::already_exists(format!("table `{name}` already exists"))
}

pub(super) fn folder_in_use(name: &Identifier, dir: &str) -> Error {
    Error::invalid(format!("table `{name}` needs the folder {dir}, which holds files but no table"))
}
