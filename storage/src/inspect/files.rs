//! `$files`: the live data files of a snapshot.

use std::sync::Arc;

use itertools::Itertools;

use super::columns::Columns;
use crate::spec::{BinaryRow, DataField, DataFileMeta, Datum, ManifestEntry, TableSchema, TypeKind};
use crate::{Result, Table};

/// A file, with its binary values spelled out.
pub(super) struct File {
    entry: Arc<ManifestEntry>,
    partition: String,
    path: String,
    min_key: Option<String>,
    max_key: Option<String>,
    /// Null counts, minimums and maximums.
    stats: [String; 3],
}

pub(super) fn files(files: &[File]) -> Columns<'_, File> {
    let source = |source| if source == 0 { "APPEND" } else { "COMPACT" };
    Columns::of(files)
        .text("partition", |file| &file.partition)
        .int("bucket", |file| file.entry.bucket)
        .text("file_path", |file| &file.path)
        .optional_text("file_format", |file| file.entry.file.file_name.rsplit('.').next())
        .long("schema_id", |file| file.entry.file.schema_id)
        .int("level", |file| file.entry.file.level)
        .long("record_count", |file| file.entry.file.row_count)
        .long("file_size_in_bytes", |file| file.entry.file.file_size)
        .optional_text("min_key", |file| file.min_key.as_ref())
        .optional_text("max_key", |file| file.max_key.as_ref())
        .text("null_value_counts", |file| &file.stats[0])
        .text("min_value_stats", |file| &file.stats[1])
        .text("max_value_stats", |file| &file.stats[2])
        .long("min_sequence_number", |file| file.entry.file.min_sequence_number)
        .long("max_sequence_number", |file| file.entry.file.max_sequence_number)
        .millis("creation_time", |file| file.entry.file.creation_time_millis)
        .long("deleteRowCount", |file| file.entry.file.delete_row_count)
        .optional_text("file_source", |file| file.entry.file.file_source.map(source))
}

pub(super) fn spell_partition(table: &Table, partition: &BinaryRow) -> Result<String> {
    let types = table.schema().types_of(&table.schema().partition_columns()?);
    Ok(format!("{{{}}}", spell(partition, &types, Datum::cast_text)?))
}

pub(super) async fn describe(table: &Table, entries: Vec<Arc<ManifestEntry>>) -> Result<Vec<File>> {
    let schema = table.schema();
    let key_types = schema.types_of(&schema.key_columns()?);
    let key = |row: &BinaryRow| match key_types.is_empty() {
        true => Ok(None),
        false => spell(row, &key_types, Datum::legacy_text).map(|values| Some(format!("[{values}]"))),
    };
    let by_name: Vec<&DataField> = schema.fields.iter().sorted_by_key(|field| &field.name).collect();
    let mut files = Vec::new();
    for entry in entries {
        let file = &entry.file;
        let path = match &file.external_path {
            Some(path) => path.clone(),
            None => format!("{}/{}", table.bucket_dir(&entry.partition, entry.bucket)?, file.file_name),
        };
        let written = table.schema_by_id(file.schema_id).await?;
        files.push(File {
            partition: spell_partition(table, &entry.partition)?,
            path,
            min_key: key(&file.min_key)?,
            max_key: key(&file.max_key)?,
            stats: spell_stats(file, &written, &by_name)?,
            entry,
        });
    }
    Ok(files)
}

fn spell(row: &BinaryRow, types: &[TypeKind], text: fn(&Datum, &TypeKind) -> Result<Option<String>>) -> Result<String> {
    let values = row.decode(types)?.into_iter().zip(types).map(|(value, kind)| text(&value, kind));
    values.process_results(|texts| texts.map(or_null).join(", "))
}

/// Statistics under today's column names. A column added after the file was written is all NULL in it.
fn spell_stats(file: &DataFileMeta, written: &TableSchema, fields: &[&DataField]) -> Result<[String; 3]> {
    let stats = &file.value_stats;
    let mut lists: [Vec<String>; 3] = Default::default();
    for field in fields {
        let values = match written.fields.iter().find_position(|stored| stored.id == field.id) {
            None => [Some(file.row_count.to_string()), None, None],
            Some((position, stored)) => {
                let position = match &file.value_stats_columns {
                    Some(names) => names.iter().position(|name| *name == stored.name),
                    None => Some(position),
                };
                let kind = &stored.data_type.kind;
                let bound = |row: &BinaryRow| match position {
                    Some(position) if position < row.arity() && !kind.is_nested() => {
                        row.get(position, kind)?.legacy_text(kind)
                    }
                    _ => Ok(None),
                };
                let nulls = position.and_then(|position| *stats.null_counts.get(position)?);
                [nulls.map(|nulls| nulls.to_string()), bound(&stats.min)?, bound(&stats.max)?]
            }
        };
        for (list, value) in lists.iter_mut().zip(values) {
            list.push(format!("{}={}", field.name, or_null(value)));
        }
    }
    Ok(lists.map(|list| format!("{{{}}}", list.join(", "))))
}

fn or_null(text: Option<String>) -> String {
    text.unwrap_or_else(|| "null".to_owned())
}
