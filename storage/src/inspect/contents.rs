//! `$manifests`, `$partitions`, `$buckets`, `$table_indexes` and `$statistics`: what a snapshot is made of.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, ListArray, RecordBatch, StringArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use itertools::Itertools;
use serde_json::Value;

use super::columns::Columns;
use super::files::spell_partition;
use crate::spec::{BinaryRow, IndexManifestEntry, ManifestEntry, Snapshot};
use crate::{Error, Result, Table};

pub(super) async fn manifests(table: &Table, snapshot: Option<&Snapshot>) -> Result<RecordBatch> {
    let mut metas = Vec::new();
    if let Some(snapshot) = snapshot {
        metas = table.data_manifests(snapshot).await?;
        if let Some(list) = &snapshot.changelog_manifest_list {
            metas.extend_from_slice(&table.manifest_list(list, snapshot.changelog_manifest_list_size).await?);
        }
    }
    let mut rows = Vec::new();
    for meta in &metas {
        let stats = &meta.partition_stats;
        rows.push((meta, spell_partition(table, &stats.min)?, spell_partition(table, &stats.max)?));
    }
    Columns::of(&rows)
        .text("file_name", |row| &row.0.file_name)
        .long("file_size", |row| row.0.file_size)
        .long("num_added_files", |row| row.0.added_files)
        .long("num_deleted_files", |row| row.0.deleted_files)
        .long("schema_id", |row| row.0.schema_id)
        .text("min_partition_stats", |row| &row.1)
        .text("max_partition_stats", |row| &row.2)
        .finish()
}

/// The sums over each partition's files, or each bucket's.
pub(super) fn totals(table: &Table, files: &[Arc<ManifestEntry>], by_bucket: bool) -> Result<RecordBatch> {
    let groups: HashMap<(&BinaryRow, i32), Vec<_>> =
        files.iter().into_group_map_by(|entry| (&entry.partition, if by_bucket { entry.bucket } else { 0 }));
    let mut sorted = BTreeMap::new();
    for ((partition, bucket), files) in groups {
        // Two partitions can have one spelling, as NULL and 'null' do.
        sorted.insert((spell_partition(table, partition)?, bucket, partition.serialized().to_vec()), files);
    }
    let rows = sorted.into_iter().collect_vec();
    let columns = Columns::of(&rows).text("partition", |row| &row.0.0);
    let columns = if by_bucket { columns.int("bucket", |row| row.0.1) } else { columns };
    columns
        .long("record_count", |row| row.1.iter().map(|entry| entry.file.row_count).sum::<i64>())
        .long("file_size_in_bytes", |row| row.1.iter().map(|entry| entry.file.file_size).sum::<i64>())
        .long("file_count", |row| row.1.len() as i64)
        .millis("last_update_time", |row| row.1.iter().filter_map(|entry| entry.file.creation_time_millis).max())
        .finish()
}

pub(super) async fn indexes(table: &Table, snapshot: Option<&Snapshot>) -> Result<RecordBatch> {
    let entries = match snapshot {
        Some(snapshot) => table.index_manifest(snapshot).await?,
        None => Arc::default(),
    };
    let rows: Vec<_> =
        entries.iter().map(|entry| spell_partition(table, &entry.partition).map(|text| (text, entry))).try_collect()?;
    Columns::of(&rows)
        .text("partition", |row| &row.0)
        .int("bucket", |row| row.1.bucket)
        .text("index_type", |row| &row.1.index_type)
        .text("file_name", |row| &row.1.file_name)
        .long("file_size", |row| row.1.file_size)
        .long("row_count", |row| row.1.row_count)
        .with("dv_ranges", vector_ranges(&entries)?)
        .finish()
}

fn vector_ranges(entries: &[IndexManifestEntry]) -> Result<ListArray> {
    let vectors = || entries.iter().flat_map(|entry| entry.deletion_vectors.iter().flatten());
    let columns: [(&str, ArrayRef); 4] = [
        ("f0", Arc::new(StringArray::from_iter_values(vectors().map(|vector| &vector.data_file).collect_vec()))),
        ("f1", Arc::new(Int32Array::from_iter_values(vectors().map(|vector| vector.offset)))),
        ("f2", Arc::new(Int32Array::from_iter_values(vectors().map(|vector| vector.length)))),
        ("_CARDINALITY", Arc::new(Int64Array::from(vectors().map(|vector| vector.cardinality).collect_vec()))),
    ];
    let ranges = StructArray::from(RecordBatch::try_from_iter_with_nullable(columns.map(|(n, a)| (n, a, true)))?);
    let element = Field::new_list_field(DataType::Struct(ranges.fields().clone()), true);
    let lengths = entries.iter().map(|entry| entry.deletion_vectors.as_ref().map_or(0, Vec::len));
    let present = entries.iter().map(|entry| entry.deletion_vectors.is_some()).collect();
    Ok(ListArray::try_new(element.into(), OffsetBuffer::from_lengths(lengths), Arc::new(ranges), Some(present))?)
}

pub(super) async fn statistics(table: &Table, snapshot: Option<&Snapshot>) -> Result<RecordBatch> {
    let mut rows: Vec<Value> = Vec::new();
    if let Some(snapshot) = snapshot
        && let Some(statistics) = table.statistics(snapshot).await?
    {
        rows.push(serde_json::to_value(&*statistics).map_err(Error::internal)?);
    }
    Columns::of(&rows)
        .long("snapshot_id", |row| row["snapshotId"].as_i64())
        .long("schema_id", |row| row["schemaId"].as_i64())
        .long("mergedRecordCount", |row| row["mergedRecordCount"].as_i64())
        .long("mergedRecordSize", |row| row["mergedRecordSize"].as_i64())
        .text("colstat", |row| indented(&row["colStats"], ""))
        .finish()
}

/// JSON objects in Java's layout.
fn indented(value: &Value, margin: &str) -> String {
    match value.as_object() {
        None => value.to_string(),
        Some(members) if members.is_empty() => "{ }".to_owned(),
        Some(members) => {
            let inner = format!("{margin}  ");
            let line =
                |(key, value): (&String, _)| format!("{inner}{} : {}", Value::from(&**key), indented(value, &inner));
            format!("{{\n{}\n{margin}}}", members.iter().map(line).join(",\n"))
        }
    }
}
