//! DataFusion's filter pushdown, kept from the two moves that change answers.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub(super) struct CarefulPushDown(pub PushDownFilter);

impl OptimizerRule for CarefulPushDown {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let (mut conditions, mut input) = (Vec::new(), &plan);
        while let LogicalPlan::Filter(filter) = input {
            conditions.splice(0..0, split_conjunction(&filter.predicate));
            input = &filter.input;
        }
        // An aggregate without groups gives a row even if a condition beneath it keeps none.
        if matches!(input, LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty()) {
            return Ok(Transformed::no(plan));
        }
        if !conditions.iter().any(|condition| condition.is_volatile()) {
            return self.0.rewrite(plan, config);
        }
        // A random condition draws once for each row where it stands, and beneath a group or a join there are others.
        let (random, plain): (Vec<Expr>, Vec<Expr>) = conditions.into_iter().cloned().partition(Expr::is_volatile);
        let filtered =
            [plain, random].into_iter().filter_map(conjunction).try_fold(input.clone(), |input, condition| {
                Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter)
            });
        filtered.map(Transformed::yes)
    }
}
