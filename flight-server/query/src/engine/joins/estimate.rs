//! How many rows each step of a plan gives, and how many values its columns can have.

use std::collections::HashMap;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, Result, TableReference};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, FetchType, JoinType, LogicalPlan, TableScan};
use futures::future::try_join_all;
use itertools::Itertools;

use crate::engine::scan::PaimonTable;

/// The share of rows that a condition of unknown effect keeps, and that one on groups keeps.
const ASSUMED_SHARE: f64 = 0.25;
const ASSUMED_SHARE_OF_GROUPS: f64 = 0.05;
/// The rows of a system table, and the elements of an array.
const ASSUMED_ROWS: f64 = 1000.0;
const ASSUMED_ELEMENTS: f64 = 5.0;

#[derive(Debug, Clone)]
pub(super) struct Estimate {
    pub rows: f64,
    domains: HashMap<Column, Domain>,
}

/// A column as its table has it, before any filter.
#[derive(Debug, Clone, Copy)]
pub(super) struct Domain {
    /// At most this many differ.
    values: f64,
    /// The scan's number, if it is a table's column.
    table: Option<usize>,
    table_rows: f64,
}

/// How many combinations the values of these columns have at most.
fn combinations(domains: impl Iterator<Item = Domain>) -> f64 {
    let mut by_table: Vec<Domain> = Vec::new();
    for domain in domains {
        match by_table.iter_mut().find(|known| known.table.is_some() && known.table == domain.table) {
            Some(known) => known.values = (known.values * domain.values).min(known.table_rows),
            None => by_table.push(domain),
        }
    }
    by_table.iter().map(|domain| domain.values).product()
}

/// One in this many pairs of rows match on these keys. The side with fewer values is taken to have all of the other's,
/// as a primary key has those of a foreign key.
pub(super) fn pairs_per_match(keys: &[(Domain, Domain)]) -> f64 {
    let each: f64 = keys.iter().map(|(left, right)| left.values.min(right.values)).product();
    each.min(combinations(keys.iter().map(|key| key.0))).min(combinations(keys.iter().map(|key| key.1))).max(1.0)
}

pub(super) fn share_of_conditions(conditions: usize) -> f64 {
    if conditions > 0 { ASSUMED_SHARE } else { 1.0 }
}

impl Estimate {
    fn new(rows: f64) -> Self {
        Self { rows: rows.max(1.0), domains: HashMap::new() }
    }

    fn with_rows(self, rows: f64) -> Self {
        Self { rows: rows.max(1.0), ..self }
    }

    /// A function of one column has no more values than that column.
    pub fn domain(&self, expr: &Expr) -> Domain {
        let known = expr.column_refs().into_iter().exactly_one().ok().and_then(|column| self.domains.get(column));
        known.copied().unwrap_or(Domain { values: self.rows, table: None, table_rows: self.rows })
    }

    pub fn of_join(kind: JoinType, on: &[(Expr, Expr)], is_filtered: bool, left: &Self, right: &Self) -> Self {
        let keys = on.iter().map(|(one, other)| (left.domain(one), right.domain(other))).collect_vec();
        let inner = left.rows * right.rows / pairs_per_match(&keys) * share_of_conditions(is_filtered.into());
        let rows = match kind {
            JoinType::Inner => inner,
            JoinType::Left => inner.max(left.rows),
            JoinType::Right => inner.max(right.rows),
            JoinType::Full => inner.max(left.rows).max(right.rows),
            JoinType::LeftSemi => inner.min(left.rows),
            JoinType::RightSemi => inner.min(right.rows),
            JoinType::LeftAnti | JoinType::LeftMark => left.rows,
            JoinType::RightAnti | JoinType::RightMark => right.rows,
        };
        let domains = right.domains.iter().chain(&left.domains).map(|(column, domain)| (column.clone(), *domain));
        Self { rows: rows.max(1.0), domains: domains.collect() }
    }

    /// The first columns of `plan` are `exprs` of this input.
    fn through(&self, plan: &LogicalPlan, exprs: &[Expr], rows: f64) -> Self {
        let known = plan.schema().columns().into_iter().zip(exprs).map(|(column, expr)| (column, self.domain(expr)));
        Self { rows: rows.max(1.0), domains: known.filter(|(_, domain)| domain.table.is_some()).collect() }
    }
}

/// The estimate for each scan of a plan.
pub(super) struct Scans(HashMap<(TableReference, Vec<Expr>), Estimate>);

impl Scans {
    pub async fn measure(plan: &LogicalPlan, state: &SessionState) -> Result<Self> {
        let mut scans = Vec::new();
        plan.apply_with_subqueries(|node| {
            scans.extend(if let LogicalPlan::TableScan(scan) = node { Some(scan.clone()) } else { None });
            Ok(TreeNodeRecursion::Continue)
        })?;
        let estimates = scans.iter().enumerate().map(|(number, scan)| measure(number, scan, state)).collect_vec();
        let estimates = try_join_all(estimates).await?;
        Ok(Self(scans.into_iter().map(|scan| (scan.table_name, scan.filters)).zip(estimates).collect()))
    }

    /// For any step but a join.
    pub fn estimate(&self, plan: &LogicalPlan, mut inputs: Vec<Estimate>) -> Estimate {
        let rows: f64 = inputs.iter().map(|input| input.rows).sum();
        let input = inputs.pop().unwrap_or_else(|| Estimate::new(1.0));
        match plan {
            LogicalPlan::TableScan(scan) => {
                self.0.get(&(scan.table_name.clone(), scan.filters.clone())).cloned().unwrap_or(input)
            }
            LogicalPlan::Values(values) => Estimate::new(values.values.len() as f64),
            LogicalPlan::Projection(step) => input.through(plan, &step.expr, rows),
            LogicalPlan::Filter(step) if matches!(*step.input, LogicalPlan::Aggregate(_)) => {
                input.with_rows(rows * ASSUMED_SHARE_OF_GROUPS)
            }
            LogicalPlan::Filter(_) => input.with_rows(rows * ASSUMED_SHARE),
            LogicalPlan::Aggregate(step) => {
                let groups = combinations(step.group_expr.iter().map(|group| input.domain(group)));
                input.through(plan, &step.group_expr, groups.min(rows))
            }
            LogicalPlan::Limit(step) if let Ok(FetchType::Literal(Some(fetch))) = step.get_fetch_type() => {
                input.with_rows(rows.min(fetch as f64))
            }
            LogicalPlan::Unnest(_) => input.with_rows(rows * ASSUMED_ELEMENTS),
            LogicalPlan::Union(_) => Estimate::new(rows),
            _ => input,
        }
    }
}

async fn measure(number: usize, node: &TableScan, state: &SessionState) -> Result<Estimate> {
    let provider = source_as_provider(&node.source)?;
    let Some(table) = provider.downcast_ref::<PaimonTable>() else {
        let rows = provider.statistics().and_then(|statistics| statistics.num_rows.get_value().copied());
        return Ok(Estimate::new(rows.map_or(ASSUMED_ROWS, |rows| rows as f64)));
    };
    let (scan, _) = table.plan_scan(state, node.projection.as_ref(), &node.filters, node.fetch).await?;
    let (stored, mut rows) = (scan.stored_rows(), scan.estimated_rows() as f64);
    let analyzed = table.analyzed().await;
    // Fewer rows than are stored means a lookup of keys.
    if scan.is_filtered() && scan.estimated_rows() == stored {
        // The sample has superseded rows too, on which a filter may fail.
        let unsampled = |_| analyzed.as_ref().map_or(ASSUMED_SHARE, |analyzed| scan.selectivity(analyzed));
        rows *= scan.sampled_share().await.unwrap_or_else(unsampled);
    }
    let table_rows = scan.plan().total_rows.unwrap_or(stored as u64).max(1) as f64;
    let domains = scan.projected_fields().map(|field| {
        let counted = analyzed.as_ref().and_then(|analyzed| analyzed.column(field)?.distinct_count);
        let values = counted.map(|count| count as f64).or_else(|| scan.value_range(field)).unwrap_or(table_rows);
        let domain = Domain { values: values.clamp(1.0, table_rows), table: Some(number), table_rows };
        (Column::new(Some(node.table_name.clone()), &field.name), domain)
    });
    Ok(Estimate { rows: rows.max(1.0), domains: domains.collect() })
}
