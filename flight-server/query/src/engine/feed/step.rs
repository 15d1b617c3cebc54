//! The changes of one snapshot as plans, which have the feed's columns and run one after another.

use std::sync::Arc;

use datafusion::common::{Column, ScalarValue};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlanBuilder, Operator, binary_expr, lit, when};
use paimon_storage::TableView;
use paimon_storage::history::{Changes, KeyRange};
use paimon_storage::spec::Datum;

use super::{IS_LAST, ROW_KIND, SNAPSHOT_ID};
use crate::Result;
use crate::engine::scan::PaimonTable;
use crate::engine::source::derived::{self, AFTER, BEFORE, difference, scan};

pub(super) fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

pub(super) fn plans(snapshot: i64, changes: &Changes) -> Result<Vec<LogicalPlanBuilder>> {
    let (view, parts) = match changes {
        Changes::State(view) => (view, vec![(scan(AFTER, view)?, lit("+I"))]),
        Changes::Log(view) => {
            let table = provider_as_source(Arc::new(PaimonTable::new(view.clone()).in_stored_order()));
            let kind = derived::column(AFTER, &view.fields()[0].name);
            (view, vec![(LogicalPlanBuilder::scan(AFTER, table, None)?, kind)])
        }
        // What goes comes first, so that a key ends with its new row.
        Changes::Between { before, after, keys } => {
            let gone = only_in(before, after, keys.as_ref(), ["-D", "-U"])?;
            (after, vec![gone, only_in(after, before, keys.as_ref(), ["+I", "+U"])?])
        }
    };
    let shape = |(rows, kind): (LogicalPlanBuilder, Expr)| {
        let own = [kind.alias(ROW_KIND), lit(snapshot).alias(SNAPSHOT_ID), lit(false).alias(IS_LAST)];
        let values = view.table.schema().fields.iter().map(|f| derived::column(AFTER, &f.name).alias(&f.name));
        Ok(rows.project(own.into_iter().chain(values).collect::<Vec<_>>())?)
    };
    parts.into_iter().map(shape).collect()
}

/// The rows that `other` lacks, each with the first kind if it lacks their key too, and otherwise with the second.
fn only_in(
    view: &TableView,
    other: &TableView,
    keys: Option<&KeyRange>,
    [alone, changed]: [&str; 2],
) -> Result<(LogicalPlanBuilder, Expr)> {
    let schema = view.table.schema();
    let Some(first_key) = schema.primary_keys.first() else { return Ok((difference(other, view)?, lit(alone))) };
    let side = |name: &str, view: &TableView| -> Result<LogicalPlanBuilder> {
        let Some(keys) = keys else { return scan(name, view) };
        let field = &schema.fields[keys.column];
        let bound = |value: &Datum| -> Result<Expr> {
            Ok(lit(ScalarValue::try_from_array(&value.to_array(&field.data_type.kind, 1)?, 0)?))
        };
        let key = derived::column(name, &field.name);
        Ok(scan(name, view)?.filter(key.clone().gt_eq(bound(&keys.min)?).and(key.lt_eq(bound(&keys.max)?)))?)
    };
    let compare = |name: &str, op| binary_expr(derived::column(AFTER, name), op, derived::column(BEFORE, name));
    let same_key = schema.primary_keys.iter().map(|key| compare(key, Operator::Eq));
    let is_alone = derived::column(BEFORE, first_key).is_null();
    let values = schema.fields.iter().filter(|field| !schema.primary_keys.contains(&field.name));
    let differs = values.map(|field| compare(&field.name, Operator::IsDistinctFrom)).fold(is_alone.clone(), Expr::or);
    let pairs = side(AFTER, view)?.join_on(side(BEFORE, other)?.build()?, JoinType::Left, same_key)?;
    Ok((pairs.filter(differs)?, when(is_alone, lit(alone)).otherwise(lit(changed))?))
}
