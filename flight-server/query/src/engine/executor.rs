//! Optimizes and runs plans. All sessions share it: a bound plan already holds what its session decides.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};

use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion::prelude::SessionConfig;
use futures::{StreamExt, TryStreamExt, stream};

use super::bind::Relation;
use super::feed::Delivery;
use super::joins;
use super::kernels::cast::{CastMode, Caster};
use super::memory::{SpillingPool, unless_out_of_memory};
use super::scan::PaimonScanExec;
use super::zone::Zone;
use crate::{Error, Progress, Result, Rows};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Joins {
    Hashing,
    /// Slower, but it can spill.
    Sorting,
}

/// A query that is ready to run in this process.
#[derive(Clone)]
pub(crate) struct Planned {
    pub logical: LogicalPlan,
    pub physical: Arc<dyn ExecutionPlan>,
    /// What the client was promised.
    pub schema: SchemaRef,
    pub delivery: Delivery,
}

pub(crate) struct Executor {
    full: SessionState,
    /// For plans that only filter and project one table, where the other rules would be most of the latency.
    light: SessionState,
    /// For plans that pass a change feed on: one partition, and no row waits for a batch to fill.
    ordered: SessionState,
    sorting: Arc<SessionState>,
    task: Arc<TaskContext>,
}

impl Executor {
    pub fn new(memory_limit: usize) -> Result<Self> {
        // Left alone, one partition's merge of spilled runs takes all the memory that the others' merges need.
        let fan_in = (memory_limit / SessionConfig::new().target_partitions() / (16 << 20)).clamp(2, 64);
        let runtime = RuntimeEnvBuilder::new()
            .with_max_spill_merge_fan_in(fan_in)
            .with_memory_pool(Arc::new(SpillingPool::new(memory_limit)))
            .build_arc()?;
        let builder = |passes: usize| {
            let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
            config.options_mut().optimizer.max_passes = passes;
            // Each partition of a sort sets this aside, which must not use up a small pool on a machine of many cores.
            let set_aside = (memory_limit / 8 / config.target_partitions()).min(10 << 20);
            config.options_mut().execution.sort_spill_reservation_bytes = set_aside;
            // Its rules move only DataFusion's own field accesses, which no bound plan has.
            config.options_mut().optimizer.enable_leaf_expression_pushdown = false;
            // Its filter ignores aggregates of expressions, FILTER clauses and bounds that are still NULL, and so
            // drops rows that count.
            config.options_mut().optimizer.enable_aggregate_dynamic_filter_pushdown = false;
            // An array by key beats a hash table, unless it would be far larger than the processor's caches.
            config.options_mut().execution.perfect_hash_join_small_build_threshold = 1 << 18;
            config.options_mut().execution.perfect_hash_join_min_key_density = 0.008;
            SessionStateBuilder::new().with_config(config).with_runtime_env(runtime.clone())
        };
        let full = builder(3)
            .with_optimizer_rules(super::rules::optimizer_rules())
            .with_physical_optimizer_rules(super::rules::physical_rules())
            .with_aggregate_functions(datafusion::functions_aggregate::all_default_aggregate_functions())
            .build();
        let mut sorting = full.clone();
        // Merging spilled runs holds a few batches of each, on both sides of every join.
        *sorting.config_mut() = full.config().clone().with_batch_size(1024);
        let options = sorting.config_mut().options_mut();
        options.optimizer.prefer_hash_join = false;
        // With one partition, DataFusion would hash all the same.
        options.execution.target_partitions = options.execution.target_partitions.max(2);
        let light = builder(1)
            .with_analyzer_rules(Vec::new())
            .with_optimizer_rules(vec![
                Arc::new(SimplifyExpressions::new()),
                Arc::new(EliminateFilter::new()),
                Arc::new(PushDownFilter::new()),
                Arc::new(OptimizeProjections::new()),
            ])
            .with_physical_optimizer_rules(vec![Arc::new(EnsureCooperative::new())])
            .build();
        let mut ordered = light.clone();
        *ordered.config_mut() = light.config().clone().with_target_partitions(1).with_batch_size(1);
        Ok(Self { task: full.task_ctx(), full, light, ordered, sorting: Arc::new(sorting) })
    }

    pub fn reserved_bytes(&self) -> usize {
        self.task.memory_pool().reserved()
    }

    pub fn state(&self, joins: Joins) -> &SessionState {
        if joins == Joins::Hashing { &self.full } else { &self.sorting }
    }

    pub async fn plan(&self, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
        self.plan_for(plan, Delivery::of(plan)?).await
    }

    async fn plan_for(&self, plan: &LogicalPlan, delivery: Delivery) -> Result<Arc<dyn ExecutionPlan>> {
        let state = match delivery {
            Delivery::Unordered if is_plain_scan(plan) => &self.light,
            Delivery::Unordered => &self.full,
            Delivery::Ordered | Delivery::Following => &self.ordered,
        };
        plan_with(state, plan).await
    }

    pub async fn prepare(&self, logical: LogicalPlan, schema: SchemaRef) -> Result<Planned> {
        let delivery = Delivery::of(&logical)?;
        Ok(Planned { physical: self.plan_for(&logical, delivery).await?, logical, schema, delivery })
    }

    pub async fn rows(&self, relation: Relation) -> Result<Rows> {
        let schema = relation.schema();
        if let Some(literals) = literal_row(&relation.plan) {
            let columns = literals.into_iter().map(|literal| literal.to_array()).collect::<Result<_, _>>()?;
            return Ok(Rows::from_batch(conform_columns(columns, 1, &schema)?));
        }
        self.start(self.prepare(relation.plan, schema).await?)
    }

    /// Runs the plan, or plans again with joins that spill if a hash join does not fit in memory.
    pub fn start(&self, Planned { logical, physical, schema, delivery }: Planned) -> Result<Rows> {
        let hashes = physical.exists(|node| Ok(node.is::<HashJoinExec>()))?;
        let rows = self.run(physical, schema.clone());
        Ok(match delivery {
            Delivery::Following => Rows { progress: Progress::endless(), ..rows },
            Delivery::Unordered if hashes => {
                let sorting = self.sorting.clone();
                let by_sorting =
                    async move { Ok(run(plan_with(&sorting, &logical).await?, sorting.task_ctx(), schema)) };
                unless_out_of_memory(rows, by_sorting)
            }
            _ => rows,
        })
    }

    pub fn run(&self, plan: Arc<dyn ExecutionPlan>, schema: SchemaRef) -> Rows {
        run(plan, self.task.clone(), schema)
    }
}

pub(crate) async fn plan_with(state: &SessionState, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
    let optimized = joins::arrange(state.optimize(plan)?, state).await?;
    let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(joins::SizePlanner)]);
    let physical = planner.create_physical_plan(&optimized, state).await?;
    Ok(physical.transform_up(|node| Ok(yield_after_join(node)))?.data)
}

pub(crate) fn run(plan: Arc<dyn ExecutionPlan>, task: Arc<TaskContext>, schema: SchemaRef) -> Rows {
    let (measured, promised) = (plan.clone(), schema.clone());
    let batches = stream::once(async move { execute_stream(plan, task) }).try_flatten().map_err(Error::from);
    let stream = batches.map(move |batch| conform(&batch?, &promised)).boxed();
    Rows { schema, stream, progress: Progress::new(move || progress(&measured)) }
}

/// DataFusion yields only as it reads input. A join can make rows for hours without reading any, and could not be
/// cancelled meanwhile.
fn yield_after_join(node: Arc<dyn ExecutionPlan>) -> Transformed<Arc<dyn ExecutionPlan>> {
    if node.is::<CrossJoinExec>() || node.is::<NestedLoopJoinExec>() || node.is::<HashJoinExec>() {
        Transformed::yes(Arc::new(CooperativeExec::new(node)))
    } else {
        Transformed::no(node)
    }
}

/// `batch` under the names and types that the client was promised.
pub(crate) fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    conform_columns(batch.columns().to_vec(), batch.num_rows(), schema)
}

fn conform_columns(columns: Vec<ArrayRef>, rows: usize, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = columns.iter().zip(schema.fields()).map(|(column, field)| {
        if column.data_type() == field.data_type() {
            return Ok(column.clone());
        }
        Caster { zone: Zone::utc(), mode: CastMode::Strict }.cast(column, field.data_type())
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)?)
}

fn literal_row(plan: &LogicalPlan) -> Option<Vec<&datafusion::common::ScalarValue>> {
    let LogicalPlan::Projection(projection) = plan else { return None };
    if !matches!(projection.input.as_ref(), LogicalPlan::EmptyRelation(input) if input.produce_one_row) {
        return None;
    }
    projection
        .expr
        .iter()
        .map(|item| if let Expr::Alias(alias) = item { alias.expr.as_literal() } else { None })
        .collect()
}

pub(super) fn has_no_subquery(expr: &Expr) -> bool {
    let is_subquery = |node: &Expr| Ok(matches!(node, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)));
    matches!(expr.exists(is_subquery), Ok(false))
}

fn is_plain_scan(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::TableScan(_) | LogicalPlan::EmptyRelation(_) => true,
        LogicalPlan::Projection(projection) => {
            projection.expr.iter().all(has_no_subquery) && is_plain_scan(&projection.input)
        }
        LogicalPlan::Filter(filter) => has_no_subquery(&filter.predicate) && is_plain_scan(&filter.input),
        _ => false,
    }
}

fn progress(plan: &Arc<dyn ExecutionPlan>) -> Option<f64> {
    let (mut done, mut total) = (0, 0);
    plan.apply(|node| {
        if let Some((read, stored)) = node.downcast_ref::<PaimonScanExec>().map(PaimonScanExec::progress) {
            (done, total) = (done + read, total + stored);
        }
        Ok(TreeNodeRecursion::Continue)
    })
    .ok()?;
    (total > 0).then(|| (done as f64 / total as f64).min(1.0))
}
