//! Reads that are plans over several scans: the difference of two versions, a fallback branch, and `$binlog`.

use std::sync::Arc;

use arrow::array::new_empty_array;
use datafusion::catalog::TableProvider;
use datafusion::common::Column;
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprFunctionExt, JoinType, LogicalPlanBuilder, Operator, Volatility, binary_expr, create_udf,
    lit,
};
use paimon_storage::inspect::Suffix;
use paimon_storage::spec::DataField;
use paimon_storage::{Contents, TableView};

use crate::Result;
use crate::engine::kernels::collection::make_array;
use crate::engine::scan::PaimonTable;

pub(crate) const BEFORE: &str = "before";
pub(crate) const AFTER: &str = "after";
/// Numbers the equal rows of an append table. Paimon reserves this name, so no column has it.
const COPY: &str = "_SEQUENCE_NUMBER";

/// The rows of a view, and of the `fallback` that completes it, in the shape that `suffix` asks for.
pub(super) async fn provider(
    mut view: TableView,
    mut fallback: Option<TableView>,
    suffix: Option<Suffix>,
) -> Result<Arc<dyn TableProvider>> {
    let mut sides = view.sides().await?;
    if suffix == Some(Suffix::ReadOptimized) {
        match sides {
            Some([before, after]) => sides = Some([before.read_optimized().await?, after.read_optimized().await?]),
            None => view = view.read_optimized().await?,
        }
        if let Some(whole) = fallback {
            fallback = Some(whole.read_optimized().await?);
        }
    }
    let (fields, binlog) = (view.fields(), suffix == Some(Suffix::Binlog));
    if binlog && matches!(view.contents, Contents::Changelogs(_)) {
        return super::binlog::provider(view);
    }
    let rows = match (sides, fallback.filter(|fallback| !is_empty(fallback))) {
        (Some([before, after]), _) => difference(&before, &after)?,
        (None, Some(fallback)) => {
            // The branches agree in the types of their columns, and not always in the names.
            let renamed = fallback.fields().into_iter().zip(&fields);
            let renamed = renamed.map(|(theirs, ours)| column(BEFORE, &theirs.name).alias(&ours.name));
            scan(AFTER, &view)?.union(scan(BEFORE, &fallback)?.project(renamed.collect::<Vec<_>>())?.build()?)?
        }
        (None, None) if binlog => scan(AFTER, &view)?,
        (None, None) => return Ok(Arc::new(PaimonTable::new(view))),
    };
    let rows = if binlog { in_arrays(rows)? } else { rows };
    Ok(Arc::new(ViewTable::new(rows.build()?, None)))
}

fn is_empty(view: &TableView) -> bool {
    matches!(view.contents, Contents::Snapshot(None))
}

pub(crate) fn column(side: &str, name: &str) -> Expr {
    Expr::Column(Column::new(Some(side), name))
}

pub(crate) fn scan(side: &str, view: &TableView) -> Result<LogicalPlanBuilder> {
    Ok(LogicalPlanBuilder::scan(side, provider_as_source(Arc::new(PaimonTable::new(view.clone()))), None)?)
}

/// The rows that are new or changed. An audit log also has those that are gone, as `-D`.
pub(crate) fn difference(before: &TableView, after: &TableView) -> Result<LogicalPlanBuilder> {
    if is_empty(before) {
        return scan(AFTER, after);
    }
    let (schema, fields) = (after.table.schema(), after.fields());
    let keyed = schema.has_primary_key();
    let side = |name: &str, view: &TableView| -> Result<LogicalPlanBuilder> {
        if keyed {
            return scan(name, view);
        }
        let equal_rows = schema.fields.iter().map(|field| column(name, &field.name)).collect();
        let copy = row_number().partition_by(equal_rows).build()?.alias(COPY);
        Ok(scan(name, view)?.window([copy])?.alias(name)?)
    };
    let (old, new) = (side(BEFORE, before)?, side(AFTER, after)?);
    let alike = |left, right| binary_expr(left, Operator::IsNotDistinctFrom, right);
    let same = |name: &str| alike(column(BEFORE, name), column(AFTER, name));
    let is_add = |side| column(side, &fields[0].name).in_list(vec![lit("+I"), lit("+U")], false);
    let values = |side, fields: &[DataField]| fields.iter().map(|field| column(side, &field.name)).collect::<Vec<_>>();

    let others = schema.fields.iter().filter(|field| !schema.primary_keys.contains(&field.name));
    let mut same_values: Vec<Expr> = others.map(|field| same(&field.name)).collect();
    let same_row: Vec<Expr> = match keyed {
        true => schema.primary_keys.iter().map(|key| column(BEFORE, key).eq(column(AFTER, key))).collect(),
        false => std::mem::take(&mut same_values).into_iter().chain([same(COPY)]).collect(),
    };
    if after.audit_log && keyed {
        same_values.push(is_add(BEFORE).eq(is_add(AFTER)));
    }
    let unchanged = same_row.iter().cloned().chain(same_values);
    let changed = new.clone().join_on(old.clone().build()?, JoinType::LeftAnti, unchanged)?;
    let changed = changed.project(values(AFTER, &fields))?;
    if !after.audit_log {
        return Ok(changed);
    }
    let gone = old.filter(is_add(BEFORE))?.join_on(new.build()?, JoinType::LeftAnti, same_row)?;
    let retraction = [lit("-D").alias(&fields[0].name)].into_iter().chain(values(BEFORE, &fields[1..]));
    Ok(changed.union(gone.project(retraction)?.build()?)?)
}

/// Puts each value after the row kind in an array of its own.
fn in_arrays(rows: LogicalPlanBuilder) -> Result<LogicalPlanBuilder> {
    let mut columns = Vec::new();
    for (position, (qualifier, field)) in rows.schema().iter().enumerate() {
        let value = Expr::Column(Column::new(qualifier.cloned(), field.name()));
        let array_type = make_array(&[new_empty_array(field.data_type())])?.data_type().clone();
        let wrap = |values: &[ColumnarValue]| Ok(make_array(&ColumnarValue::values_to_arrays(values)?)?.into());
        let types = vec![field.data_type().clone()];
        let array = create_udf("array", types, array_type, Volatility::Immutable, Arc::new(wrap));
        columns.push(if position == 0 { value } else { array.call(vec![value]).alias(field.name()) });
    }
    Ok(rows.project(columns)?)
}
