//! DataFusion's optimizer rules, with guards around those that can change an answer.

mod join_keys;
mod pushdown;

use std::sync::Arc;

use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

use super::joins::ChooseSides;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(super) fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    rules.retain(|rule| rule.name() != JoinSelection::new().name());
    rules.insert(0, Arc::new(ChooseSides));
    rules
}

pub(super) fn optimizer_rules() -> Vec<Rule> {
    let guarded: [Rule; 2] = [
        Arc::new(pushdown::CarefulPushDown(PushDownFilter::new())),
        Arc::new(join_keys::StrictKeys(ExtractEquijoinPredicate::new())),
    ];
    let guard = |rule: Rule| guarded.iter().find(|ours| ours.name() == rule.name()).cloned().unwrap_or(rule);
    // Null-safe keys are found only when no rule is left to move them.
    let last: Rule = Arc::new(ExtractEquijoinPredicate::new());
    Optimizer::new().rules.into_iter().map(guard).chain([last]).collect()
}
