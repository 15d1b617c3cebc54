//! The order of joins, the side that each builds its table on, and whether that table is shared.
//!
//! DataFusion joins in the written order. Here inner joins are reordered by cost, and every join builds on its smaller
//! side, whose keys then filter the scans of the other.

mod estimate;
mod graph;
mod order;
mod sides;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Projection};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use estimate::{Estimate, Scans};
use graph::Graph;
pub(crate) use sides::{ChooseSides, Machines, SizePlanner};

/// A semi join moves down to its table if it keeps less than this share, and the table is at most this many times as
/// large as the joins above it.
const SELECTIVE: f64 = 0.5;
const MOST_GROWTH: f64 = 10.0;

/// A plan, and what it is expected to give.
#[derive(Clone)]
struct Input {
    plan: LogicalPlan,
    estimate: Estimate,
}

pub(crate) async fn arrange(plan: LogicalPlan, state: &SessionState) -> Result<LogicalPlan> {
    let is_join = |node: &LogicalPlan| matches!(node, LogicalPlan::Join(_));
    let until_join =
        |node: &LogicalPlan| Ok(if is_join(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    if plan.apply_with_subqueries(until_join)? != TreeNodeRecursion::Stop {
        return Ok(plan);
    }
    let scans = Scans::measure(&plan, state).await?;
    Ok(OptimizeProjections::new().rewrite(arranged(plan, &scans)?.plan, state)?.data)
}

fn arranged(plan: LogicalPlan, scans: &Scans) -> Result<Input> {
    let plan = plan.map_subqueries(|subquery| Ok(Transformed::yes(arranged(subquery, scans)?.plan)))?.data;
    if let Some(graph) = Graph::of(&plan, scans)? {
        return like(&plan, order::cheapest(&graph)?);
    }
    let LogicalPlan::Join(join) = &plan else {
        let mut inputs = Vec::new();
        let plan = plan.map_children(|child| {
            let Input { plan, estimate } = arranged(child, scans)?;
            inputs.push(estimate);
            Ok(Transformed::yes(plan))
        })?;
        return Ok(Input { estimate: scans.estimate(&plan.data, inputs), plan: plan.data });
    };
    let right = arranged(join.right.as_ref().clone(), scans)?;
    let Some(mut graph) = Graph::of(&join.left, scans)? else {
        return joined(join, arranged(join.left.as_ref().clone(), scans)?, right);
    };
    let left = order::cheapest(&graph)?;
    if let Some(table) = graph.only_input_of(join).filter(|_| join.join_type == JoinType::LeftSemi) {
        let (all, kept) = (table.estimate.rows, joined(join, table.clone(), right.clone())?);
        if kept.estimate.rows < SELECTIVE * all && all < MOST_GROWTH * left.estimate.rows {
            *table = kept;
            return like(&plan, order::cheapest(&graph)?);
        }
    }
    joined(join, like(&join.left, left)?, right)
}

/// `join` over other inputs, each marked with its size.
fn joined(join: &Join, left: Input, right: Input) -> Result<Input> {
    let Join { on, filter, join_type, join_constraint, null_equality, null_aware, .. } = join.clone();
    let estimate = Estimate::of_join(join_type, &on, filter.is_some(), &left.estimate, &right.estimate);
    let [left, right] = [left, right].map(|side| Arc::new(sides::sized(side.plan, side.estimate.rows)));
    let join = Join::try_new(left, right, on, filter, join_type, join_constraint, null_equality, null_aware)?;
    Ok(Input { plan: LogicalPlan::Join(join), estimate })
}

/// `input` with the columns of `original`, in their order.
fn like(original: &LogicalPlan, input: Input) -> Result<Input> {
    let columns = original.schema().columns().into_iter().map(Expr::Column).collect();
    Ok(Input { plan: LogicalPlan::Projection(Projection::try_new(columns, Arc::new(input.plan))?), ..input })
}
