//! CALL sys.compact.

use std::collections::HashSet;

use paimon_storage::compact::{Compaction, Strategy};
use paimon_storage::spec::BinaryRow;
use paimon_storage::{Table, TableView};

use super::cluster::Order;
use super::{Arguments, duration, parse_options, partitions, rewrite};
use crate::{Error, Result, Session};

/// The options that start like this change how a compaction works, but not what the table's rows are.
const TUNING: [&str; 15] = [
    "changelog-file.",
    "changelog-producer.row-deduplicate",
    "commit.",
    "compaction.",
    "file.",
    "metadata.stats-",
    "num-levels",
    "num-sorted-run.",
    "parquet.",
    "postpone.default-bucket-num",
    "record-level.",
    "sink.parallelism",
    "target-file-size",
    "write-buffer-size",
    "write-only",
];

pub(super) async fn execute(arguments: Arguments<'_>) -> Result<()> {
    let given = arguments.named([
        "table",
        "partitions",
        "compact_strategy",
        "order_strategy",
        "order_by",
        "where",
        "options",
        "partition_idle_time",
    ])?;
    let [name, partitions, strategy, order, order_by, condition, options, idle_time] =
        given.map(|text| text.filter(|text| !text.trim().is_empty()));
    let strategy = match strategy.map(|name| name.trim().to_ascii_lowercase()).as_deref() {
        None | Some("full") => Strategy::Full,
        Some("minor") => Strategy::Minor,
        Some(other) => return Err(Error::invalid(format!("`compact_strategy` is 'full' or 'minor', not '{other}'"))),
    };
    let options =
        options.as_deref().map(|text| parse_options(text, &TUNING, "a compaction")).transpose()?.unwrap_or_default();
    let idle_time = idle_time.as_deref().map(duration).transpose()?;
    let (session, _, table) = arguments.table(name).await?;
    let partitions = chosen_partitions(&session, &table, partitions, condition).await?;
    match Order::parse(&table, order.as_deref(), order_by.as_deref())? {
        None => Ok(table.compact(Compaction { strategy, partitions, idle_time, options }).await?),
        Some(_) if idle_time.is_some() => Err(Error::invalid("`partition_idle_time` does not go with a sort order")),
        Some(order) => rewrite::sort(&session, &table.with_options(&options), partitions.as_ref(), &order).await,
    }
}

async fn chosen_partitions(
    session: &Session,
    table: &Table,
    list: Option<String>,
    condition: Option<String>,
) -> Result<Option<HashSet<BinaryRow>>> {
    let all = async { TableView::latest(table.clone()).await?.partitions().await };
    let chosen = match (list, condition) {
        (None, None) => return Ok(None),
        (Some(list), None) => partitions::matching(table, all.await?, &partitions::parse(session, table, &list)?)?,
        (None, Some(condition)) => partitions::satisfying(session, table, all.await?, &condition)?,
        (Some(_), Some(_)) => return Err(Error::invalid("Give `partitions` or `where`, not both")),
    };
    Ok(Some(chosen.into_iter().collect()))
}
