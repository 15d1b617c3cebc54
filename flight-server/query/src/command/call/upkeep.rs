//! The procedures that expire history and remove files, with the arguments and result columns that Spark gives them.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int32Array, Int64Array, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use paimon_storage::Table;
use paimon_storage::maintain::{Orphans, Retention};
use regex::Regex;

use super::{Arguments, parse_options, partitions};
use crate::engine::types;
use crate::sql::{ast, parse_name};
use crate::{Error, Privilege, Result};

/// Any other option could change where the table's files are looked for.
const OPTIONS: [&str; 6] =
    ["changelog.", "file-operation.", "manifest.", "partition.expiration-", "partition.timestamp-", "snapshot."];

type Columns = Vec<ArrayRef>;

/// `None` for any other procedure.
pub(super) fn result_schema(procedure: &str) -> Option<SchemaRef> {
    let fields = match procedure {
        "expire_snapshots" => vec![Field::new("deleted_snapshots_count", DataType::Int32, false)],
        "acknowledge_changes" => vec![Field::new("next_snapshot_id", DataType::Int64, false)],
        "expire_partitions" => vec![Field::new("expired_partitions", DataType::Utf8, true)],
        "expire_tags" => vec![Field::new("expired_tags", DataType::Utf8, false)],
        "purge_files" => vec![Field::new("result", DataType::Utf8, true)],
        "remove_orphan_files" => ["deletedFileCount", "deletedFileTotalLenInBytes"]
            .map(|name| Field::new(name, DataType::Int64, true))
            .into(),
        "compact_manifest" | "reset_consumer" | "clear_consumers" | "mark_partition_done" => {
            vec![Field::new("result", DataType::Boolean, true)]
        }
        _ => return None,
    };
    Some(Arc::new(Schema::new(fields)))
}

pub(super) async fn execute(procedure: &str, arguments: Arguments<'_>) -> Result<Columns> {
    match procedure {
        "expire_snapshots" => return expire_snapshots(arguments).await,
        "expire_partitions" => return expire_partitions(arguments).await,
        "remove_orphan_files" => return remove_orphan_files(arguments).await,
        "expire_tags" => {
            let [table, older_than] = arguments.named(["table", "older_than"])?;
            let older_than = millis(&arguments, older_than)?;
            return Ok(lines(arguments.table(table).await?.2.expire_tags(older_than).await?, "No expired tags."));
        }
        "acknowledge_changes" => {
            let [table, consumer, snapshot] = arguments.named(["table", "consumer", "snapshot"])?;
            let (Some(consumer), Some(snapshot)) = (consumer, parsed("snapshot", snapshot)?) else {
                return Err(Error::invalid("acknowledge_changes needs the arguments `consumer` and `snapshot`"));
            };
            // It takes no more than creating the consumer did.
            let session = &arguments.session.opening_with(Privilege::Write);
            let next =
                Arguments { session, ..arguments }.table(table).await?.2.acknowledge(&consumer, snapshot).await?;
            return Ok(vec![Arc::new(Int64Array::from(vec![next]))]);
        }
        "purge_files" => {
            let [table] = arguments.named(["table"])?;
            arguments.table(table).await?.2.purge().await?;
            return Ok(lines(Vec::new(), "Success"));
        }
        "compact_manifest" => {
            let [table, options] = arguments.named(["table", "options"])?;
            with_options(arguments.table(table).await?.2, options, [])?.compact_manifests().await?;
        }
        "reset_consumer" => {
            let [table, id, next] = arguments.named(["table", "consumerId", "nextSnapshotId"])?;
            let id = id.ok_or_else(|| Error::invalid("reset_consumer needs the argument `consumerId`"))?;
            arguments.table(table).await?.2.reset_consumer(&id, parsed("nextSnapshotId", next)?).await?;
        }
        "clear_consumers" => {
            let [table, including, excluding] =
                arguments.named(["table", "includingConsumers", "excludingConsumers"])?;
            let (including, excluding) = (whole_match(including)?, whole_match(excluding)?);
            let chosen = |id: &str| {
                including.as_ref().is_none_or(|pattern| pattern.is_match(id))
                    && !excluding.as_ref().is_some_and(|pattern| pattern.is_match(id))
            };
            arguments.table(table).await?.2.delete_consumers(chosen).await?;
        }
        "mark_partition_done" => {
            let [table, done] = arguments.named(["table", "partitions"])?;
            let done = done.ok_or_else(|| Error::invalid("mark_partition_done needs the argument `partitions`"))?;
            let (session, _, table) = arguments.table(table).await?;
            table.mark_partitions_done(&partitions::parse(&session, &table, &done)?).await?;
        }
        _ => return Err(Error::unsupported(format!("The procedure sys.{procedure}"))),
    }
    Ok(vec![Arc::new(BooleanArray::from(vec![true]))])
}

async fn expire_snapshots(arguments: Arguments<'_>) -> Result<Columns> {
    let [table, max, min, older_than, limit, options] =
        arguments.named(["table", "retain_max", "retain_min", "older_than", "max_deletes", "options"])?;
    let table = with_options(arguments.table(table).await?.2, options, [])?;
    let usual = Retention::of_snapshots(&table.schema().options)?;
    let retention = Retention {
        min: parsed("retain_min", min)?.unwrap_or(usual.min),
        max: parsed("retain_max", max)?.unwrap_or(usual.max),
        cutoff_millis: millis(&arguments, older_than)?.unwrap_or(usual.cutoff_millis),
        limit: parsed("max_deletes", limit)?.unwrap_or(usual.limit),
    };
    let expired = table.expire_snapshots(&retention).await?;
    Ok(vec![Arc::new(Int32Array::from(vec![i32::try_from(expired).unwrap_or(i32::MAX)]))])
}

async fn expire_partitions(arguments: Arguments<'_>) -> Result<Columns> {
    let [table, age, formatter, pattern, strategy, most, options] = arguments.named([
        "table",
        "expiration_time",
        "timestamp_formatter",
        "timestamp_pattern",
        "expire_strategy",
        "max_expires",
        "options",
    ])?;
    let given = [
        ("partition.expiration-time", age),
        ("partition.timestamp-formatter", formatter),
        ("partition.timestamp-pattern", pattern),
        ("partition.expiration-strategy", strategy),
        ("partition.expiration-max-num", most),
    ];
    let table = with_options(arguments.table(table).await?.2, options, given)?;
    let now = arguments.session.time_zone().wall_clock(Utc::now().timestamp_micros());
    let now = now.and_then(DateTime::from_timestamp_micros).unwrap_or_else(Utc::now);
    Ok(lines(table.expire_partitions(now.naive_utc()).await?, "No expired partitions."))
}

async fn remove_orphan_files(arguments: Arguments<'_>) -> Result<Columns> {
    let [table, older_than, dry_run, parallelism, mode] =
        arguments.named(["table", "older_than", "dry_run", "parallelism", "mode"])?;
    let (older_than, dry_run) = (millis(&arguments, older_than)?, parsed("dry_run", dry_run)?.unwrap_or(false));
    // These two only say how Spark spreads the work.
    parsed::<u32>("parallelism", parallelism)?;
    if let Some(mode) = mode.filter(|mode| !["local", "distributed"].contains(&mode.to_ascii_lowercase().as_str())) {
        return Err(Error::invalid(format!("`mode` must be local or distributed, not '{mode}'")));
    }
    let mut tables = Vec::new();
    if let Some(database) = table.as_ref().and_then(|name| name.trim().strip_suffix(".*")) {
        let mut name = parse_name(database)?;
        if name.len() == 1 {
            name.splice(..0, arguments.catalog.cloned());
        }
        let (catalog, database) = arguments.session.resolve_database(&name)?;
        for table in catalog.list_tables(&database).await? {
            let table = catalog.get_table(&paimon_storage::catalog::Identifier::new(&database, table)).await?;
            // A table that is refused must fail the call before any other has lost a file.
            paimon_storage::features::check_write(table.schema()).map_err(|error| error.context(table.name()))?;
            tables.push(table);
        }
    } else {
        tables.push(arguments.table(table).await?.2);
    }
    let mut total = Orphans::default();
    for table in tables {
        let removed = table.remove_orphan_files(older_than, dry_run).await?;
        total = Orphans { files: total.files + removed.files, bytes: total.bytes + removed.bytes };
    }
    Ok([total.files, total.bytes].map(|count| Arc::new(Int64Array::from(vec![count as i64])) as ArrayRef).into())
}

/// The table under the `key=value,…` of an `options` argument, and then under the options that `given` has values for.
fn with_options<const N: usize>(
    table: Table,
    options: Option<String>,
    given: [(&str, Option<String>); N],
) -> Result<Table> {
    let mut options = parse_options(options.as_deref().unwrap_or_default(), &OPTIONS, "this procedure")?;
    options.0.extend(given.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    Ok(table.with_options(&options))
}

fn parsed<T: FromStr>(name: &str, text: Option<String>) -> Result<Option<T>> {
    let parse = |text: String| {
        text.trim().to_ascii_lowercase().parse().map_err(|_| Error::invalid(format!("`{name}` cannot be '{text}'")))
    };
    text.map(parse).transpose()
}

/// An `older_than`, which is in the session's time zone, in milliseconds since 1970.
fn millis(arguments: &Arguments<'_>, text: Option<String>) -> Result<Option<i64>> {
    let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return Ok(None) };
    let literal = ast::Expr::value(ast::Value::SingleQuotedString(text.clone()));
    match arguments.session.constant(&literal, &types::timestamp()) {
        Ok(ScalarValue::TimestampMicrosecond(Some(micros), _)) => Ok(Some(micros.div_euclid(1000))),
        _ => Err(Error::invalid(format!("`older_than` must be a time such as '2026-01-31 12:00:00', not '{text}'"))),
    }
}

fn whole_match(pattern: Option<String>) -> Result<Option<Regex>> {
    let compile = |pattern: String| {
        let whole = Regex::new(&pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")));
        whole.map_err(|error| Error::invalid(format!("'{pattern}' is not a regular expression: {error}")))
    };
    pattern.filter(|pattern| !pattern.trim().is_empty()).map(compile).transpose()
}

fn lines(lines: Vec<String>, if_none: &str) -> Columns {
    vec![Arc::new(if lines.is_empty() { StringArray::from(vec![if_none]) } else { StringArray::from(lines) })]
}
