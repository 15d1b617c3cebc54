//! Procedures that read whole partitions and write them anew: a sort compaction, and a rescale.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::{Column, ScalarValue};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use futures::TryStreamExt;
use itertools::Itertools;
use paimon_storage::compact::{Compaction, Strategy};
use paimon_storage::merge::MergeRules;
use paimon_storage::scan::Predicate;
use paimon_storage::spec::{BinaryRow, BucketMode, Options, RowKind, SchemaChange, TableSchema, arrow_schema};
use paimon_storage::write::{PartitionSpec, Reruns, TableWriter, WriteMode};
use paimon_storage::{Contents, Table, TableView};

use super::cluster::Order;
use super::{Arguments, partitions};
use crate::engine::bind::Typed;
use crate::engine::scan::PaimonTable;
use crate::{Error, ErrorKind, Result, Rows, Session};

async fn retried<F: Future<Output = Result<()>>>(table: &Table, attempt: impl Fn() -> F) -> Result<()> {
    let mut reruns = Reruns::default();
    loop {
        match reruns.run(Box::pin(attempt())).await {
            Err(error) if error.kind() == ErrorKind::Aborted && reruns.lost(table).await => {}
            outcome => return outcome,
        }
    }
}

/// Replaces the files that it read and no others, so rows that arrive meanwhile stay.
pub(super) async fn sort(
    session: &Session,
    table: &Table,
    chosen: Option<&HashSet<BinaryRow>>,
    order: &Order,
) -> Result<()> {
    retried(table, || async {
        let view = stored_rows(table).await?;
        let mut writer = TableWriter::new(table.clone(), WriteMode::Append).await?;
        let plan = view.plan(&Predicate::True).await?;
        let files = plan.files().filter(|file| chosen.is_none_or(|chosen| chosen.contains(&file.entry.partition)));
        for (partition, files) in files.into_group_map_by(|file| &file.entry.partition) {
            let rows = scan(&view, partition)?;
            let fields = || order.columns.iter().map(|&column| &table.schema().fields[column]);
            let mut keys =
                fields().map(|field| Typed::new(column(&field.name), field.data_type.to_arrow())).collect_vec();
            if let Some(curve) = order.curve {
                let values = rows.clone().project(keys.iter().map(|key| key.expr.clone()).collect_vec())?.build()?;
                let values = session.executor().run(session.executor().plan(&values).await?, arrow_schema(fields()));
                let row_count = files.iter().map(|file| file.entry.file.row_count as usize).sum();
                keys = vec![curve.sort_key(keys, values, row_count).await?];
            }
            let sorted = rows.sort(keys.into_iter().map(|key| key.expr.sort(true, true)).collect_vec())?;
            copy(session, table, sorted, &mut writer).await?;
            files.into_iter().for_each(|file| writer.edits().remove(file));
        }
        Ok(writer.commit().await.map(drop)?)
    })
    .await
}

/// CALL sys.rescale.
pub(super) async fn rescale(arguments: Arguments<'_>) -> Result<()> {
    let [name, buckets, partition] = arguments.named(["table", "bucket_num", "partition"])?;
    let (session, name, table) = arguments.table(name).await?;
    let mode = table.schema().bucket_mode()?;
    let buckets = match (mode, buckets) {
        (BucketMode::Fixed(_) | BucketMode::Postponed, Some(text)) => {
            let count = text.trim().parse().ok().filter(|&count: &i32| count > 0);
            count.ok_or_else(|| Error::invalid(format!("`bucket_num` must be a positive number, not '{text}'")))?
        }
        (BucketMode::Fixed(own), None) => own,
        (BucketMode::Postponed, None) => return Err(Error::invalid("Postponed buckets need a `bucket_num`")),
        _ => return Err(Error::invalid("Only a table with a fixed number of buckets, or postponed ones, is rescaled")),
    };
    let specs = partition.map(|text| partitions::parse(&session, &table, &text)).transpose()?.unwrap_or_default();
    let spec = specs.into_iter().at_most_one().map_err(|_| Error::invalid("`partition` cannot list several"))?;
    let alters = matches!(mode, BucketMode::Fixed(own) if own != buckets);
    if alters && spec.is_some() {
        return Err(Error::invalid(format!(
            "A partition with another number of buckets than the table's takes no writes: first set 'bucket' to {buckets}"
        )));
    }
    let spec = spec.unwrap_or_default();
    retried(&table, || redistribute(&session, &table, &spec, buckets)).await?;
    if alters {
        let (catalog, name) = session.resolve_table(&name)?;
        let change = SchemaChange::SetOption { key: "bucket".to_owned(), value: buckets.to_string() };
        catalog.alter_table(&name, &[change]).await?;
    }
    Ok(())
}

async fn redistribute(session: &Session, table: &Table, spec: &PartitionSpec, buckets: i32) -> Result<()> {
    let choose = |all| partitions::matching(table, all, std::slice::from_ref(spec));
    // Rows that queries do not see yet, and changes that are not yet in the changelog, would be lost.
    let logs_at_top = table.schema().options.is("changelog-producer", "full-compaction");
    let looks_up = MergeRules::new(table.schema())?.lookup;
    if logs_at_top || looks_up || table.schema().bucket_mode()? == BucketMode::Postponed {
        let chosen = choose(TableView::latest(table.clone()).await?.partitions().await?)?;
        let strategy = if logs_at_top { Strategy::Full } else { Strategy::Minor };
        let partitions = Some(chosen.into_iter().collect());
        table.compact(Compaction { strategy, partitions, ..Compaction::default() }).await?;
    }
    let view = stored_rows(table).await?;
    let chosen: HashSet<BinaryRow> = choose(view.partitions().await?)?.into_iter().collect();
    let Contents::Snapshot(Some(snapshot)) = &view.contents else { return Ok(()) };
    let files = table.live_files(&table.data_manifests(snapshot).await?, |row| Ok(chosen.contains(row))).await?;
    if files.iter().any(|entry| entry.bucket < 0 || (looks_up || logs_at_top) && entry.file.level == 0) {
        return Err(Error::new(ErrorKind::Aborted, format!("Other writers keep adding rows to {}", table.name())));
    }
    if files.iter().all(|entry| entry.total_buckets == buckets) {
        return Ok(());
    }
    let rescaled = table.with_options(&Options([("bucket".to_owned(), buckets.to_string())].into()));
    let mut writer = TableWriter::new(rescaled, WriteMode::Overwrite(spec.clone())).await?;
    writer.depend_on(Some(snapshot.clone()));
    for partition in &chosen {
        copy(session, table, scan(&view, partition)?, &mut writer).await?;
    }
    Ok(writer.commit().await.map(drop)?)
}

/// The latest rows, without the defaults that stand in for NULL in a query.
async fn stored_rows(table: &Table) -> Result<TableView> {
    let mut schema = TableSchema::clone(table.schema());
    schema.options.0.retain(|key, _| !(key.starts_with("fields.") && key.ends_with(".default-value")));
    let view = TableView::latest(table.with_schema(Arc::new(schema))).await?;
    if matches!(&view.contents, Contents::Snapshot(Some(snapshot)) if snapshot.schema_id > table.schema().id) {
        return Err(Error::new(ErrorKind::Aborted, format!("Table {} was altered meanwhile", table.name())));
    }
    Ok(view)
}

fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

fn scan(view: &TableView, partition: &BinaryRow) -> Result<LogicalPlanBuilder> {
    let mut rows = LogicalPlanBuilder::scan("t", provider_as_source(Arc::new(PaimonTable::new(view.clone()))), None)?;
    for (position, value) in partitions::values(&view.table, partition)? {
        let field = &view.table.schema().fields[position];
        rows = rows.filter(match ScalarValue::try_from_array(&value.to_array(&field.data_type.kind, 1)?, 0)? {
            null if null.is_null() => column(&field.name).is_null(),
            value => column(&field.name).eq(lit(value)),
        })?;
    }
    Ok(rows)
}

async fn copy(session: &Session, table: &Table, rows: LogicalPlanBuilder, writer: &mut TableWriter) -> Result<()> {
    let plan = session.executor().plan(&rows.build()?).await?;
    let Rows { mut stream, .. } = session.executor().run(plan, table.schema().to_arrow());
    while let Some(batch) = stream.try_next().await? {
        let kinds = vec![RowKind::Insert; batch.num_rows()];
        writer.write_changes(batch, &kinds).await?;
    }
    Ok(())
}
