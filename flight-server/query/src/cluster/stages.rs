//! Cuts a plan into stages, and says which worker runs each task.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_datafusion_err, not_impl_datafusion_err, not_impl_err};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use datafusion_distributed::{
    DesiredTaskCountEvent, DesiredTaskCountEventResponse, DistributedConfig, DistributedExec, DistributedExt,
    DistributedLeafExec, NetworkBoundaryExt, RouteTasksEvent, RouteTasksEventResponse, ScaleUpLeafNodeEvent,
    ScaleUpLeafNodeEventResponse, SessionStateBuilderExt, get_distributed_worker_resolver,
};
use itertools::Itertools;
use paimon_storage::portable::PortableTable;

use super::channel::Channels;
use super::codec::Codec;
use super::errand::ErrandExec;
use super::members::Roster;
use super::{Network, placement};
use crate::engine::executor::{self, Executor, Joins};
use crate::engine::scan::{PaimonScanExec, RowsPerPartition};

/// How far a stream between two tasks may run ahead of its reader.
const STREAM_BUFFER_BYTES: usize = 16 << 20;

pub(super) struct Planner {
    hashing: SessionState,
    sorting: SessionState,
}

/// One attempt's view of the cluster.
pub(super) struct Outing {
    state: SessionState,
    codec: Arc<Codec>,
}

impl Planner {
    pub fn new(executor: &Executor, network: Arc<dyn Network>, min_rows: usize) -> Result<Self> {
        let distributed = |joins| {
            let mut state = SessionStateBuilder::new_from_existing(executor.state(joins).clone())
                .with_query_planner(Arc::new(Preplanned))
                .with_distributed_planner()
                .with_distributed_channel_resolver(Channels(network.clone()))
                .with_distributed_user_codec(Codec::default())
                .with_distributed_desired_task_count_handler(task_count)
                .with_distributed_scale_up_leaf_node_handler(divide_scan)
                .with_distributed_route_tasks_handler(route)
                .build();
            let config = state.config_mut();
            let batch_size = config.batch_size();
            config.set_extension(Arc::new(RowsPerPartition::at_most(min_rows / 8)));
            let options = DistributedConfig::from_config_options_mut(config.options_mut())?;
            // It would give a scan some of the workers, and then a bucket another worker than its own.
            options.children_isolator_unions = false;
            // A data centre's network is faster than LZ4.
            options.compression = "none".to_owned();
            options.worker_connection_buffer_budget_bytes = STREAM_BUFFER_BYTES;
            options.shuffle_batch_size = batch_size;
            Ok::<_, datafusion::common::DataFusionError>(state)
        };
        Ok(Self { hashing: distributed(Joins::Hashing)?, sorting: distributed(Joins::Sorting)? })
    }

    pub fn outing(&self, roster: Roster, joins: Joins, codec: Arc<Codec>, measured: bool) -> Result<Outing> {
        let mut state = if joins == Joins::Hashing { &self.hashing } else { &self.sorting }.clone();
        let config = state.config_mut();
        // With one partition, DataFusion plans no shuffle.
        config.options_mut().execution.target_partitions = roster.cores.max(2);
        config.set_extension(Arc::new(crate::engine::joins::Machines(roster.workers.len())));
        config.set_extension(codec.clone());
        config.set_distributed_worker_resolver(roster);
        config.set_distributed_metrics_collection(measured)?;
        Ok(Outing { state, codec })
    }
}

impl Outing {
    /// The plan as one node would run it, if workers can.
    pub async fn plan(&self, logical: &LogicalPlan) -> crate::Result<Arc<dyn ExecutionPlan>> {
        let plan = executor::plan_with(&self.state, logical).await?.transform_up(|node| Ok(limit_once(node)))?.data;
        let without_splits = plan.clone().transform_up(|node| {
            refuse_computed_shuffle(&node)?;
            refuse_lossy_window(&node)?;
            match node.downcast_ref::<PaimonScanExec>() {
                Some(scan) => Ok(Transformed::yes(ErrandExec::share(scan, table_of(scan)?, &[])?)),
                None => Ok(Transformed::no(node)),
            }
        });
        let checked = without_splits.and_then(|plan| self.codec.check(plan.data));
        checked.map_err(|error| crate::Error::new(crate::ErrorKind::Unimplemented, crate::Error::from(error)))?;
        Ok(plan)
    }

    /// `None` if no part of it would leave this process.
    pub async fn distribute(&self, plan: Arc<dyn ExecutionPlan>) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let mut state = self.state.clone();
        state.config_mut().set_extension(Arc::new(Plan(plan)));
        let plan = state.query_planner().create_physical_plan(&LogicalPlan::default(), &state).await?;
        Ok(plan.is::<DistributedExec>().then_some(plan))
    }

    /// Like [`Self::distribute`], for an errand that must itself run on the workers.
    pub async fn distribute_errand(&self, errand: Arc<dyn ExecutionPlan>) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let plan = self.distribute(Arc::new(CoalescePartitionsExec::new(errand))).await?;
        let is_remote = |plan: &Arc<dyn ExecutionPlan>| {
            plan.children().iter().flat_map(|gather| gather.children()).all(|node| node.is_network_boundary())
        };
        Ok(plan.filter(is_remote))
    }

    pub fn run(&self, plan: Arc<dyn ExecutionPlan>, schema: SchemaRef) -> crate::BatchStream {
        executor::run(plan, self.state.task_ctx(), schema).stream
    }
}

struct Plan(Arc<dyn ExecutionPlan>);

/// The library distributes only what a planner gives it. This one gives the session's [`Plan`].
#[derive(Debug)]
struct Preplanned;

#[async_trait]
impl QueryPlanner for Preplanned {
    async fn create_physical_plan(&self, _: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = session.config().get_extension::<Plan>().ok_or_else(|| internal_datafusion_err!("no plan"))?;
        Ok(plan.0.clone())
    }
}

/// The library would broadcast the rows beneath such a limit, and each task would keep others of them.
fn limit_once(node: Arc<dyn ExecutionPlan>) -> Transformed<Arc<dyn ExecutionPlan>> {
    match node.downcast_ref::<CoalescePartitionsExec>().and_then(|gather| gather.fetch()) {
        Some(fetch) => Transformed::yes(Arc::new(GlobalLimitExec::new(node, 0, Some(fetch)))),
        None => Transformed::no(node),
    }
}

/// DataFusion's encoding drops these parts of a window, and shows them nowhere but in its debug form.
fn refuse_lossy_window(node: &Arc<dyn ExecutionPlan>) -> Result<()> {
    let bounded = node.downcast_ref::<BoundedWindowAggExec>().map(BoundedWindowAggExec::window_expr);
    let windows = bounded.or(node.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr));
    let shown = format!("{windows:?}");
    match ["ignore_nulls: true", "is_reversed: true", "filter: Some("].iter().find(|part| shown.contains(*part)) {
        Some(part) => not_impl_err!("a window would lose `{part}`"),
        None => Ok(()),
    }
}

/// The keys of a shuffle travel apart from their stage, and so without its functions.
fn refuse_computed_shuffle(node: &Arc<dyn ExecutionPlan>) -> Result<()> {
    let Partitioning::Hash(keys, _) = node.output_partitioning() else { return Ok(()) };
    for key in keys {
        if key.exists(|expr| Ok(expr.is::<ScalarFunctionExpr>()))? {
            return not_impl_err!("rows would be shuffled by {key}");
        }
    }
    Ok(())
}

fn table_of(node: &PaimonScanExec) -> Result<PortableTable> {
    let table = node.scan().table();
    table.portable().ok_or_else(|| not_impl_datafusion_err!("workers cannot open {}", table.name()))
}

fn task_count(event: DesiredTaskCountEvent) -> Option<Result<DesiredTaskCountEventResponse>> {
    if let Some(leaf) = event.plan.downcast_ref::<DistributedLeafExec>() {
        return Some(Ok(DesiredTaskCountEventResponse::desired(leaf.variants().len())));
    }
    event.plan.downcast_ref::<PaimonScanExec>()?;
    Some(Ok(match event.plan.output_partitioning().partition_count() {
        // The steps above it were planned to see all of its rows.
        1 => DesiredTaskCountEventResponse::maximum(1),
        // The library lowers this to the number of workers.
        _ => DesiredTaskCountEventResponse::desired(u32::MAX as usize),
    }))
}

fn divide_scan(event: ScaleUpLeafNodeEvent) -> Option<Result<ScaleUpLeafNodeEventResponse>> {
    let node = event.plan.downcast_ref::<PaimonScanExec>()?;
    let divide = || {
        let (table, splits) = (table_of(node)?, &node.scan().plan().splits);
        let workers = get_distributed_worker_resolver(event.session_config)?.get_urls()?;
        let shares = placement::divide(&table, splits, &workers[..event.task_count.min(workers.len())]);
        let share = |positions: Vec<usize>| {
            ErrandExec::share(node, table.clone(), &positions.into_iter().map(|at| &splits[at]).collect_vec())
        };
        let shares: Vec<_> = shares.into_iter().map(share).try_collect()?;
        Ok(ScaleUpLeafNodeEventResponse::new(Arc::new(DistributedLeafExec::try_new(event.plan.clone(), shares)?)))
    };
    Some(divide())
}

fn route(event: RouteTasksEvent) -> Option<Result<RouteTasksEventResponse>> {
    let route = || {
        let mut workers = get_distributed_worker_resolver(event.task_ctx.session_config())?.get_urls()?;
        if event.task_count == 1 {
            let mut table = None;
            event.plan.apply(|node| {
                let scan = node.downcast_ref::<DistributedLeafExec>().map(DistributedLeafExec::original);
                let scan = scan.and_then(|scan| scan.downcast_ref::<PaimonScanExec>());
                table = scan.map(|node| node.scan().table().name().to_owned());
                Ok(if table.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
            })?;
            workers = placement::home(table, &workers).into_iter().cloned().collect();
        }
        workers.truncate(event.task_count);
        Ok(RouteTasksEventResponse::new(workers))
    };
    Some(route())
}
