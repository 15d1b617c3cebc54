//! SHOW PARTITIONS and DROP PARTITION.

use itertools::Itertools;
use paimon_storage::spec::{Datum, TableSchema, TypeKind, escape_partition_name};
use paimon_storage::write::PartitionSpec as Selection;
use paimon_storage::{Table, TableView, features};

use crate::command::partition;
use crate::engine::zone::Zone;
use crate::sql::ddl::PartitionSpec;
use crate::{Error, Result, Session};

/// Each live partition that `spec` selects, as `k1=v1/k2=v2`, sorted.
pub(super) async fn show(session: &Session, table: &Table, spec: &PartitionSpec) -> Result<Vec<String>> {
    features::check_read(table.schema())?;
    let selection = select(session, table, spec)?;
    let live = live_partitions(table).await?;
    let selected = live.iter().filter(|partition| selects(table.schema(), &selection, partition));
    let zone = session.time_zone();
    let mut names: Vec<String> = selected.map(|partition| name(table.schema(), partition, &zone)).try_collect()?;
    names.sort_unstable();
    Ok(names)
}

pub(super) async fn drop(session: &Session, table: &Table, specs: &[PartitionSpec], if_exists: bool) -> Result<()> {
    let schema = table.schema();
    features::check_write(schema)?;
    let selections: Vec<Selection> = specs.iter().map(|spec| select(session, table, spec)).try_collect()?;
    let live = live_partitions(table).await?;
    let mut dropped = Vec::new();
    for selection in selections {
        if selection.0.len() < schema.partition_keys.len() {
            return Err(Error::invalid(format!(
                "DROP PARTITION needs a value for each of {}; TRUNCATE TABLE ... PARTITION takes only some",
                schema.partition_keys.join(", ")
            )));
        }
        if live.iter().any(|partition| selects(schema, &selection, partition)) {
            dropped.push(selection);
        } else if !if_exists {
            let name = name(schema, &selection.0, &session.time_zone())?;
            return Err(Error::not_found(format!("Table `{}` has no partition {name}", table.name())));
        }
    }
    if !dropped.is_empty() {
        table.truncate(&dropped).await?;
    }
    Ok(())
}

fn select(session: &Session, table: &Table, spec: &PartitionSpec) -> Result<Selection> {
    if table.schema().partition_keys.is_empty() {
        return Err(Error::invalid(format!("Table `{}` is not partitioned", table.name())));
    }
    match spec.iter().find(|(_, value)| value.is_none()) {
        Some((column, _)) => Err(Error::invalid(format!("Partition column `{column}` needs a value"))),
        None => partition::resolve(session, table, spec),
    }
}

fn selects(schema: &TableSchema, selection: &Selection, partition: &[(usize, Datum)]) -> bool {
    let unpadded = |text: &[u8]| text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
    let same = |column: usize, a: &Datum, b: &Datum| match (&schema.fields[column].data_type.kind, a, b) {
        (TypeKind::Char(_), Datum::Bytes(a), Datum::Bytes(b)) => a[..unpadded(a)] == b[..unpadded(b)],
        _ => a == b,
    };
    selection
        .0
        .iter()
        .all(|(column, wanted)| partition.iter().any(|(at, value)| at == column && same(*column, value, wanted)))
}

/// Each partition as its columns' positions and values.
async fn live_partitions(table: &Table) -> Result<Vec<Vec<(usize, Datum)>>> {
    let columns = table.schema().partition_columns()?;
    let types = table.schema().types_of(&columns);
    let rows = TableView::latest(table.clone()).await?.partitions().await?;
    rows.iter().map(|row| Ok(columns.iter().copied().zip(row.decode(&types)?).collect())).collect()
}

fn name(schema: &TableSchema, partition: &[(usize, Datum)], zone: &Zone) -> Result<String> {
    let parts = partition.iter().map(|(column, value)| {
        let field = &schema.fields[*column];
        // Spark shows an instant in the session's zone, and no timestamp with trailing zeros.
        let text = match (value, &field.data_type.kind) {
            (&Datum::Timestamp(nanos), TypeKind::TimestampLtz(_)) => {
                Datum::Timestamp(to_local(nanos, zone)).cast_text(&TypeKind::Timestamp(0))
            }
            (Datum::Timestamp(_), _) => value.cast_text(&TypeKind::Timestamp(0)),
            (_, kind) => value.cast_text(kind),
        }?;
        Ok(format!(
            "{}={}",
            escape_partition_name(&field.name),
            escape_partition_name(text.as_deref().unwrap_or("null"))
        ))
    });
    parts.collect::<Result<Vec<_>>>().map(|parts| parts.join("/"))
}

fn to_local(nanos: i128, zone: &Zone) -> i128 {
    const NANOS_PER_SECOND: i128 = 1_000_000_000;
    let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok();
    let offset = seconds.and_then(|seconds| Some(zone.wall_clock(seconds)? - seconds));
    nanos + i128::from(offset.unwrap_or(0)) * NANOS_PER_SECOND
}
