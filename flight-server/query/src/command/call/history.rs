//! The procedures for tags, branches and rollback.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use itertools::Itertools;
use paimon_storage::Table;
use paimon_storage::history::RollbackTarget;

use super::{Arguments, duration, success};
use crate::{Error, Result};

pub(super) const PROCEDURES: [&str; 11] = [
    "create_branch",
    "create_tag",
    "create_tag_from_timestamp",
    "delete_branch",
    "delete_tag",
    "fast_forward",
    "rename_tag",
    "replace_tag",
    "rollback",
    "rollback_to_timestamp",
    "rollback_to_watermark",
];

/// The columns of those procedures that report more than success.
pub(super) fn result_schema(procedure: &str) -> Option<SchemaRef> {
    let (text, long) = (|name| Field::new(name, DataType::Utf8, true), |name| Field::new(name, DataType::Int64, true));
    let fields = match procedure {
        "create_tag_from_timestamp" => vec![text("tagName"), long("snapshot"), long("commit_time"), text("watermark")],
        "rollback" | "rollback_to_timestamp" | "rollback_to_watermark" => {
            vec![long("previous_snapshot_id"), long("current_snapshot_id")]
        }
        _ => return None,
    };
    Some(Arc::new(Schema::new(fields)))
}

/// Runs one of [`PROCEDURES`].
pub(super) async fn execute(procedure: &str, arguments: Arguments<'_>) -> Result<Vec<ArrayRef>> {
    let open = |name| open(&arguments, name);
    let required = |name: &str, value: Option<String>| {
        value.ok_or_else(|| Error::invalid(format!("{procedure} needs the argument `{name}`")))
    };
    match procedure {
        "create_tag" | "replace_tag" => {
            let [table, tag, snapshot, retained] = arguments.named(["table", "tag", "snapshot", "time_retained"])?;
            let (table, tag) = (open(table).await?, required("tag", tag)?);
            let snapshot = snapshot.map(|id| number(&id, "a snapshot id")).transpose()?;
            let retained = retained.as_deref().map(duration).transpose()?;
            match procedure {
                "create_tag" => table.create_tag(&tag, snapshot, retained).await?,
                _ => table.replace_tag(&tag, snapshot, retained).await?,
            }
        }
        "create_tag_from_timestamp" => {
            let [table, tag, time, retained] = arguments.named(["table", "tag", "timestamp", "time_retained"])?;
            let (table, tag) = (open(table).await?, required("tag", tag)?);
            let snapshot = table.first_version_from(number(&required("timestamp", time)?, MILLIS)?).await?;
            table.create_tag(&tag, Some(snapshot.id), retained.as_deref().map(duration).transpose()?).await?;
            let watermark = snapshot.watermark.map_or("null".to_owned(), |watermark| watermark.to_string());
            return Ok(vec![text(tag), long(snapshot.id), long(snapshot.time_millis), text(watermark)]);
        }
        "rename_tag" => {
            let [table, tag, target] = arguments.named(["table", "tag", "target_tag"])?;
            open(table).await?.rename_tag(&required("tag", tag)?, &required("target_tag", target)?).await?;
        }
        "delete_tag" => {
            let [table, tags] = arguments.named(["table", "tag"])?;
            open(table).await?.delete_tags(&list(&required("tag", tags)?)).await?;
        }
        "create_branch" => {
            let [table, branch, tag] = arguments.named(["table", "branch", "tag"])?;
            open(table).await?.create_branch(&required("branch", branch)?, tag.as_deref()).await?;
        }
        "delete_branch" => {
            let [table, branches] = arguments.named(["table", "branch"])?;
            open(table).await?.delete_branches(&list(&required("branch", branches)?)).await?;
        }
        "fast_forward" => {
            let [table, branch] = arguments.named(["table", "branch"])?;
            open(table).await?.fast_forward(&required("branch", branch)?).await?;
        }
        "rollback_to_timestamp" => {
            let [table, time] = arguments.named(["table", "timestamp"])?;
            let target = RollbackTarget::Time(number(&required("timestamp", time)?, MILLIS)?);
            return Ok(open(table).await?.rollback(target).await?.map(long).into());
        }
        "rollback_to_watermark" => {
            let [table, watermark] = arguments.named(["table", "watermark"])?;
            let target = RollbackTarget::Watermark(number(&required("watermark", watermark)?, "a watermark")?);
            return Ok(open(table).await?.rollback(target).await?.map(long).into());
        }
        _ => {
            let [table, version, snapshot, tag] = arguments.named(["table", "version", "snapshot", "tag"])?;
            let target = match (&version, &snapshot, &tag) {
                (Some(version), None, None) => {
                    version.parse().map_or(RollbackTarget::Tag(version), RollbackTarget::Snapshot)
                }
                (None, Some(id), None) => RollbackTarget::Snapshot(number(id, "a snapshot id")?),
                (None, None, Some(tag)) => RollbackTarget::Tag(tag),
                _ => return Err(Error::invalid("rollback needs exactly one of `version`, `snapshot` and `tag`")),
            };
            return Ok(open(table).await?.rollback(target).await?.map(long).into());
        }
    }
    Ok(success())
}

async fn open(arguments: &Arguments<'_>, name: Option<String>) -> Result<Table> {
    arguments.table(name).await.map(|(_, _, table)| table)
}

fn text(value: String) -> ArrayRef {
    Arc::new(StringArray::from(vec![value]))
}

fn long(value: i64) -> ArrayRef {
    Arc::new(Int64Array::from(vec![value]))
}

const MILLIS: &str = "a time in milliseconds since 1970";

fn number(text: &str, what: &str) -> Result<i64> {
    text.trim().parse().map_err(|_| Error::invalid(format!("'{text}' is not {what}")))
}

fn list(names: &str) -> Vec<&str> {
    names.split(',').map(str::trim).unique().collect()
}
