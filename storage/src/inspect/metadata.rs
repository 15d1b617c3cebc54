//! The system tables of a table's definition and history, which need no manifest.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use itertools::Itertools;

use super::columns::Columns;
use crate::Result;
use crate::history::Tag;
use crate::spec::{DataField, Options, Snapshot, TableSchema};

pub(super) fn snapshots(snapshots: &[Arc<Snapshot>]) -> Columns<'_, Arc<Snapshot>> {
    Columns::of(snapshots)
        .long("snapshot_id", |snapshot| snapshot.id)
        .long("schema_id", |snapshot| snapshot.schema_id)
        .text("commit_user", |snapshot| &snapshot.commit_user)
        .long("commit_identifier", |snapshot| snapshot.commit_identifier)
        .text("commit_kind", |snapshot| format!("{:?}", snapshot.commit_kind).to_uppercase())
        .millis("commit_time", |snapshot| snapshot.time_millis)
        .text("base_manifest_list", |snapshot| &snapshot.base_manifest_list)
        .text("delta_manifest_list", |snapshot| &snapshot.delta_manifest_list)
        .optional_text("changelog_manifest_list", |snapshot| snapshot.changelog_manifest_list.as_ref())
        .long("total_record_count", |snapshot| snapshot.total_record_count)
        .long("delta_record_count", |snapshot| snapshot.delta_record_count)
        .long("changelog_record_count", |snapshot| snapshot.changelog_record_count)
        .long("watermark", |snapshot| snapshot.watermark)
}

pub(super) fn schemas(schemas: &[Arc<TableSchema>]) -> Columns<'_, Arc<TableSchema>> {
    Columns::of(schemas)
        .long("schema_id", |schema| schema.id)
        .optional_text("fields", |schema| serde_json::to_string(&schema.fields).ok())
        .optional_text("partition_keys", |schema| serde_json::to_string(&schema.partition_keys).ok())
        .optional_text("primary_keys", |schema| serde_json::to_string(&schema.primary_keys).ok())
        .optional_text("options", |schema| serde_json::to_string(&schema.options).ok())
        .optional_text("comment", |schema| schema.comment.as_ref())
        .millis("update_time", |schema| schema.time_millis)
}

pub(super) fn options(options: &Options) -> Result<RecordBatch> {
    let options = options.0.iter().collect_vec();
    Columns::of(&options).text("key", |option| option.0).text("value", |option| option.1).finish()
}

pub(super) fn aggregation_fields(schema: &TableSchema) -> Result<RecordBatch> {
    let list = |field: &DataField, keys: bool| {
        let prefix = format!("fields.{}.", field.name);
        let options = schema.options.0.iter().filter(|(key, _)| key.starts_with(&prefix));
        format!("[{}]", options.map(|(key, value)| if keys { key } else { value }).join(", "))
    };
    Columns::of(&schema.fields)
        .text("field_name", |field| &field.name)
        .text("field_type", |field| field.data_type.to_string())
        .text("function", |field| list(field, false))
        .text("function_options", |field| list(field, true))
        .optional_text("comment", |field| field.description.as_ref())
        .finish()
}

pub(super) fn branches(branches: &[(String, i64)]) -> Result<RecordBatch> {
    Columns::of(branches).text("branch_name", |branch| &branch.0).millis("create_time", |branch| branch.1).finish()
}

pub(super) fn consumers(consumers: &[(String, i64)]) -> Result<RecordBatch> {
    Columns::of(consumers).text("consumer_id", |row| &row.0).long("next_snapshot_id", |row| row.1).finish()
}

pub(super) fn tags(tags: &[Tag]) -> Columns<'_, Tag> {
    Columns::of(tags)
        .text("tag_name", |tag| &tag.name)
        .long("snapshot_id", |tag| tag.snapshot.id)
        .long("schema_id", |tag| tag.snapshot.schema_id)
        .millis("commit_time", |tag| tag.snapshot.time_millis)
        .long("record_count", |tag| tag.snapshot.total_record_count)
        .micros("create_time", |tag| Some(tag.create_time()?.and_utc().timestamp_micros()))
        .optional_text("time_retained", |tag| tag.time_retained().map(iso_duration))
}

/// ISO 8601 with hours as the largest unit, as Java prints it.
fn iso_duration(duration: Duration) -> String {
    let (hours, minutes) = (duration.as_secs() / 3600, duration.as_secs() / 60 % 60);
    let seconds = (duration.as_millis() % 60_000) as f64 / 1000.0;
    let whole = |count, unit| if count > 0 { format!("{count}{unit}") } else { String::new() };
    let seconds = if seconds > 0.0 || duration.is_zero() { format!("{seconds}S") } else { String::new() };
    format!("PT{}{}{seconds}", whole(hours, 'H'), whole(minutes, 'M'))
}
