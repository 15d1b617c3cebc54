//! Lifts aggregate and window calls out of expressions, into plan nodes of their own.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Window};
use indexmap::IndexMap;

use super::{Binder, extend, holds};
use crate::{Error, Result};

pub(super) fn has_aggregate(expr: &Expr) -> bool {
    holds(expr, |node| matches!(node, Expr::AggregateFunction(_)))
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

fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

fn replaced(expr: Expr) -> Transformed<Expr> {
    Transformed::new(expr, true, TreeNodeRecursion::Jump)
}

impl Binder<'_> {
    /// Groups `input` by `keys`, and rewrites `outputs` to read the groups.
    pub(super) fn aggregate(
        &mut self,
        input: LogicalPlan,
        keys: Vec<Expr>,
        outputs: &mut [&mut Expr],
    ) -> Result<LogicalPlan> {
        let mut groups: IndexMap<Expr, Expr> = IndexMap::new();
        let mut computed = Vec::new();
        for key in keys {
            check_row_wise(&key, "GROUP BY")?;
            groups.entry(key).or_insert_with_key(|key| {
                if matches!(key, Expr::Column(_)) {
                    return key.clone();
                }
                let name = self.unique_name("group");
                computed.push(key.clone().alias(&name));
                column(&name)
            });
        }
        let mut calls: IndexMap<Expr, String> = IndexMap::new();
        for output in outputs {
            let rewrite = |node: Expr| {
                if let Some(group) = groups.get(&node) {
                    return Ok(replaced(group.clone()));
                }
                match &node {
                    Expr::AggregateFunction(call) => {
                        for argument in call.params.args.iter().chain(call.params.filter.as_deref()) {
                            check_row_wise(argument, "the arguments of an aggregate")?;
                        }
                        let name = call.func.name().to_owned();
                        Ok(replaced(column(calls.entry(node).or_insert_with(|| self.unique_name(&name)))))
                    }
                    Expr::Column(ungrouped) => {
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
        let calls: Vec<_> = calls.into_iter().map(|(call, name)| call.alias(name)).collect();
        if groups.is_empty() && calls.is_empty() {
            return Ok(super::from::one_row());
        }
        let input = Arc::new(extend(input, computed)?);
        Ok(LogicalPlan::Aggregate(Aggregate::try_new(input, groups.into_values().collect(), calls)?))
    }

    /// Computes the window calls of `outputs` over `input`, and rewrites `outputs` to read them.
    pub(super) fn windows(&mut self, mut input: LogicalPlan, outputs: &mut [&mut Expr]) -> Result<LogicalPlan> {
        // The calls of one node must share their partitioning and order.
        let mut nodes: IndexMap<_, IndexMap<Expr, String>> = IndexMap::new();
        for output in outputs.iter_mut().filter(|output| has_window(output)) {
            let rewrite = |node: Expr| {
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
        for calls in nodes.into_values() {
            let calls = calls.into_iter().map(|(call, name)| call.alias(name)).collect();
            input = LogicalPlan::Window(Window::try_new(calls, Arc::new(input))?);
        }
        Ok(input)
    }
}
