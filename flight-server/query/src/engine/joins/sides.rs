//! Carries the size of each join's inputs into the physical plan, where it decides how the join runs.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion::physical_planner::{ExtensionPlanner, PhysicalPlanner};

/// A table of so few rows is built faster than rows are dealt out.
const ALWAYS_SHARED_ROWS: usize = 32_768;

/// A session's setting: how many machines run each stage of its plans.
pub(crate) struct Machines(pub usize);

pub(super) fn sized(input: LogicalPlan, rows: f64) -> LogicalPlan {
    LogicalPlan::Extension(Extension { node: Arc::new(Size { input, rows: rows as usize }) })
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Size {
    input: LogicalPlan,
    rows: usize,
}

impl UserDefinedLogicalNodeCore for Size {
    fn name(&self) -> &str {
        "Size"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Size: {}", self.rows)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { input: inputs.pop().unwrap_or_default(), rows: self.rows })
    }

    fn necessary_children_exprs(&self, columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![columns.to_vec()])
    }
}

pub(crate) struct SizePlanner;

#[async_trait]
impl ExtensionPlanner for SizePlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let machines = session.config().get_extension::<Machines>().map_or(1, |machines| machines.0);
        let lanes = machines * session.config().target_partitions();
        let size = node.as_any().downcast_ref::<Size>().zip(inputs.first());
        Ok(size.map(|(size, input)| Arc::new(SizeExec { input: input.clone(), rows: size.rows, lanes }) as _))
    }
}

/// Lasts only until [`ChooseSides`] has read it.
#[derive(Debug, Clone)]
struct SizeExec {
    input: Arc<dyn ExecutionPlan>,
    rows: usize,
    /// The threads of all machines.
    lanes: usize,
}

impl DisplayAs for SizeExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Size: {}", self.rows)
    }
}

impl ExecutionPlan for SizeExec {
    fn name(&self) -> &str {
        "Size"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { input: children.pop().unwrap_or_else(|| self.input.clone()), ..*self }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("the size of a join's input was left in the plan")
    }
}

/// Takes the place of DataFusion's join selection, whose sizes are guesses past the first filter.
#[derive(Debug)]
pub(crate) struct ChooseSides;

impl PhysicalOptimizerRule for ChooseSides {
    fn name(&self) -> &str {
        "choose_sides"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let chosen = plan.transform_up(|node| Ok(choose(&node)?.map_or(Transformed::no(node), Transformed::yes)))?;
        let unmarked = chosen.data.transform_up(|node| {
            let input = node.downcast_ref::<SizeExec>().map(|size| size.input.clone());
            Ok(input.map_or(Transformed::no(node), Transformed::yes))
        });
        Ok(unmarked?.data)
    }
}

fn size_of(input: &Arc<dyn ExecutionPlan>) -> Option<&SizeExec> {
    input.downcast_ref().or_else(|| size_of(input.downcast_ref::<ProjectionExec>()?.input()))
}

fn choose(node: &Arc<dyn ExecutionPlan>) -> Result<Option<Arc<dyn ExecutionPlan>>> {
    let [left, right] = node.children()[..] else { return Ok(None) };
    let [left, right] = [left, right].map(|side| size_of(side).map_or((0, 1), |size| (size.rows, size.lanes)));
    let ((left, lanes), (right, _)) = (left, right);
    if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        let swaps = left > right && join.join_type().supports_swap() && !join.null_aware;
        let (built, probing) = if swaps { (right, left) } else { (left, right) };
        // One thread builds a shared table while the others wait, but then no row has to be dealt out by its key.
        let is_shared = built <= ALWAYS_SHARED_ROWS || built.saturating_mul((2 * lanes).saturating_sub(3)) <= probing;
        let mode = if is_shared || join.null_aware { PartitionMode::CollectLeft } else { PartitionMode::Partitioned };
        return Ok(Some(if swaps {
            join.swap_inputs(mode)?
        } else {
            Arc::new(join.builder().with_partition_mode(mode).build()?)
        }));
    }
    match (node.downcast_ref::<NestedLoopJoinExec>(), node.downcast_ref::<CrossJoinExec>()) {
        (Some(join), _) if left > right && join.join_type().supports_swap() => join.swap_inputs().map(Some),
        (_, Some(join)) if left > right => join.swap_inputs().map(Some),
        _ => Ok(None),
    }
}
