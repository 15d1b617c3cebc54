//! Keeps `<=>` a condition of its join, and no key, while joins are rearranged.
//!
//! Whether NULL equals NULL is one flag for all keys of a join. DataFusion moves keys from one join to another without
//! it, which turns `=` into `<=>` and back.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub(super) struct StrictKeys(pub ExtractEquijoinPredicate);

impl OptimizerRule for StrictKeys {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let without_keys = |plan| Ok(without_null_safe_keys(plan));
        without_null_safe_keys(plan).transform_data(|plan| self.0.rewrite(plan, config))?.transform_data(without_keys)
    }
}

fn without_null_safe_keys(plan: LogicalPlan) -> Transformed<LogicalPlan> {
    match plan {
        LogicalPlan::Join(mut join) if join.null_equality == NullEquality::NullEqualsNull => {
            let keys = join.on.drain(..).map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
            join.filter = conjunction(keys.chain(join.filter.take()));
            join.null_equality = NullEquality::NullEqualsNothing;
            Transformed::yes(LogicalPlan::Join(join))
        }
        other => Transformed::no(other),
    }
}
