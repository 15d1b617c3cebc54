//! Lifts aggregate and window calls out of expressions, into plan nodes of their own.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, SortExpr, Window, WindowFrame};
use indexmap::IndexMap;

use super::grouping::{Expanded, Grouping, as_grouping_call, commuted};
use super::{Binder, extend, holds, projection};
use crate::{Error, Result};

pub(super) fn has_aggregate(expr: &Expr) -> bool {
    holds(expr, |node| matches!(node, Expr::AggregateFunction(_)) || as_grouping_call(node).is_some())
}

pub(super) fn has_window(expr: &Expr) -> bool {
    holds(expr, |node| matches!(node, Expr::WindowFunction(_)))
}

/// Fails unless `expr` is computed from one row alone.
pub(super) fn check_row_wise(expr: &Expr, place: &str) -> Result<()> {
    if has_aggregate(expr) || has_window(expr) {
        return Err(Error::invalid(format!("Aggregate and window functions are not allowed in {place}")));
    }
    Ok(())
}

/// Whether `node` is an aggregate whose result follows the order of its rows.
fn reads_in_order(node: &Expr) -> bool {
    matches!(node, Expr::AggregateFunction(call)
        if ["array_agg", "first_value", "last_value"].contains(&call.func.name())
            && !call.params.distinct
            && call.params.order_by.is_empty())
}

/// A sorted plan with its sort keys among its columns, and its order. People sort a subquery to collect its rows in that
/// order, which works in Spark, but DataFusion drops a sort that nothing asks for.
fn with_sort_keys(plan: &LogicalPlan) -> Result<Option<(LogicalPlan, Vec<SortExpr>)>> {
    let input = match plan {
        LogicalPlan::Sort(sort) => return Ok(Some((plan.clone(), sort.expr.clone()))),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Limit(_) => plan.inputs()[0],
        _ => return Ok(None),
    };
    let Some((input, order)) = with_sort_keys(input)? else { return Ok(None) };
    let plan = if let LogicalPlan::Projection(step) = plan {
        let dropped = order.iter().map(|key| &key.expr).filter(|key| !step.expr.contains(key));
        projection(input, step.expr.iter().chain(dropped).cloned().collect())?
    } else {
        plan.with_new_exprs(plan.expressions(), vec![input])?
    };
    Ok(Some((plan, order)))
}

fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

fn replaced(expr: Expr) -> Transformed<Expr> {
    Transformed::new(expr, true, TreeNodeRecursion::Jump)
}

impl Binder<'_> {
    /// Groups `input`, and rewrites `outputs` to read the groups.
    pub(super) fn aggregate(
        &mut self,
        input: LogicalPlan,
        grouping: Grouping,
        outputs: &mut [&mut Expr],
    ) -> Result<LogicalPlan> {
        let (input, order) = match outputs.iter().any(|output| holds(output, reads_in_order)) {
            true => with_sort_keys(&input)?.unwrap_or((input, Vec::new())),
            false => (input, Vec::new()),
        };
        let mut keys = grouping.keys.clone();
        keys.iter().try_for_each(|key| check_row_wise(key, "GROUP BY"))?;
        let input = self.lift(input, &mut keys)?;
        if keys.iter().flat_map(Expr::column_refs).any(|column| !input.schema().has_column(column)) {
            return Err(Error::invalid("GROUP BY cannot use a generator of its own SELECT list. Use LATERAL VIEW"));
        }
        let Expanded { plan: input, keys, set } = self.expand(input, &grouping, keys)?;
        let mut groups: IndexMap<Expr, Expr> = IndexMap::new();
        let mut computed = Vec::new();
        for (written, key) in grouping.keys.iter().zip(keys) {
            groups.entry(written.clone()).or_insert_with(|| {
                if matches!(key, Expr::Column(_)) {
                    return key;
                }
                let name = self.unique_name("group");
                computed.push(key.alias(&name));
                column(&name)
            });
        }
        let mut calls: IndexMap<Expr, String> = IndexMap::new();
        for output in outputs {
            let rewrite = |node: Expr| {
                if let Some(group) = groups.get(&node).or_else(|| groups.get(&commuted(&node)?)) {
                    return Ok(replaced(group.clone()));
                }
                if let Some((name, keys)) = as_grouping_call(&node) {
                    return Ok(replaced(grouping.evaluate(name, keys, set.first())?));
                }
                match &node {
                    Expr::AggregateFunction(call) => {
                        for argument in call.params.args.iter().chain(call.params.filter.as_deref()) {
                            check_row_wise(argument, "the arguments of an aggregate")?;
                        }
                        let name = call.func.name().to_owned();
                        Ok(replaced(column(calls.entry(node).or_insert_with(|| self.unique_name(&name)))))
                    }
                    Expr::Column(ungrouped) if input.schema().has_column(ungrouped) => {
                        let found = self.scope()?.columns.iter().find(|column| column.column == *ungrouped);
                        let name = found.map_or(&ungrouped.name, |column| &column.name);
                        Err(Error::invalid(format!(
                            "Column `{name}` must be in GROUP BY or inside an aggregate function"
                        ))
                        .into())
                    }
                    _ => Ok(Transformed::no(node)),
                }
            };
            **output = std::mem::take(*output).transform_down(rewrite)?.data;
        }
        let in_order = |(mut call, name): (Expr, String)| {
            if reads_in_order(&call)
                && let Expr::AggregateFunction(call) = &mut call
            {
                call.params.order_by.clone_from(&order);
            }
            call.alias(name)
        };
        let mut calls: Vec<_> = calls.into_iter().map(in_order).collect();
        let groups: Vec<_> = groups.into_values().chain(set).collect();
        if groups.is_empty() && calls.is_empty() {
            return Ok(super::from::one_row());
        }
        let input = Arc::new(extend(self.lift(input, &mut calls)?, computed)?);
        Ok(LogicalPlan::Aggregate(Aggregate::try_new(input, groups, calls)?))
    }

    /// Numbers the rows of each partition from 1.
    pub(super) fn numbered(
        &mut self,
        input: LogicalPlan,
        partition: Vec<Expr>,
        order: Vec<SortExpr>,
    ) -> Result<(LogicalPlan, Expr)> {
        let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
        (call.params.partition_by, call.params.order_by) = (partition, order);
        call.params.window_frame = WindowFrame::new(Some(true));
        let mut number = call.into();
        Ok((self.windows(input, &mut [&mut number])?, number))
    }

    /// Computes the window calls of `outputs` over `input`, and rewrites `outputs` to read them.
    pub(super) fn windows(&mut self, mut input: LogicalPlan, outputs: &mut [&mut Expr]) -> Result<LogicalPlan> {
        // The calls of one node must share their partitioning and order.
        let mut nodes: IndexMap<_, IndexMap<Expr, String>> = IndexMap::new();
        let mut subqueries: IndexMap<Expr, String> = IndexMap::new();
        for output in outputs.iter_mut().filter(|output| has_window(output)) {
            let rewrite = |node: Expr| {
                if !matches!(node, Expr::WindowFunction(_)) {
                    return Ok(Transformed::no(node));
                }
                // DataFusion cannot tell that rows are sorted by a subquery, so each becomes a column first.
                let as_column = |part: Expr| match part {
                    Expr::ScalarSubquery(_) => {
                        Ok(replaced(column(subqueries.entry(part).or_insert_with(|| self.unique_name("subquery")))))
                    }
                    part => Ok(Transformed::no(part)),
                };
                let node = node.transform_down(as_column)?.data;
                let Expr::WindowFunction(call) = &node else { return Ok(Transformed::no(node)) };
                node.apply_children(|child| match has_window(child) {
                    true => Err(Error::invalid("A window function cannot be inside another").into()),
                    false => Ok(TreeNodeRecursion::Continue),
                })?;
                let name = call.fun.name().to_owned();
                let calls = nodes.entry((call.params.partition_by.clone(), call.params.order_by.clone())).or_default();
                Ok(replaced(column(calls.entry(node).or_insert_with(|| self.unique_name(&name)))))
            };
            **output = std::mem::take(*output).transform_down(rewrite)?.data;
        }
        input = extend(input, subqueries.into_iter().map(|(subquery, name)| subquery.alias(name)).collect())?;
        for calls in nodes.into_values() {
            let calls = calls.into_iter().map(|(call, name)| call.alias(name)).collect();
            input = LogicalPlan::Window(Window::try_new(calls, Arc::new(input))?);
        }
        Ok(input)
    }
}
