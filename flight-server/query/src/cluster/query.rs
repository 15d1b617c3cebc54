//! A query that is worth the workers: running, explaining and writing it, and what to do when an attempt fails.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion_distributed::{DistributedMetricsFormat, display_plan_ascii, rewrite_distributed_plan_with_metrics};
use futures::future::{BoxFuture, ready};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use paimon_storage::write::TableWriter;

use super::codec::Codec;
use super::errand::{Errand, ErrandExec, reports};
use super::stages::Outing;
use super::statement::Functions;
use super::{Cluster, Statement};
use crate::engine::executor::{Joins, Planned};
use crate::engine::feed::Delivery;
use crate::engine::scan::PaimonScanExec;
use crate::engine::sink::Sink;
use crate::{BatchStream, Error, ErrorKind, Progress, Result, Rows};

/// Attempts that may end with a lost worker before the caller is told.
const MOST_LOSSES: usize = 3;
/// A task that the query never needed sends no metrics.
const METRICS_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Query {
    cluster: Arc<Cluster>,
    planned: Planned,
    codec: Arc<Codec>,
}

impl Cluster {
    /// `None` for a query that this process should run by itself.
    pub fn query(
        self: &Arc<Self>,
        planned: &Planned,
        statement: impl FnOnce() -> Result<Statement>,
    ) -> Result<Option<Query>> {
        if !self.is_worth(planned)? {
            return Ok(None);
        }
        let codec = Arc::new(Codec::new(statement()?, Functions::of(&planned.logical)?));
        Ok(Some(Query { cluster: self.clone(), planned: planned.clone(), codec }))
    }

    fn is_worth(&self, planned: &Planned) -> Result<bool> {
        let (mut rows, mut is_random) = (0, false);
        planned.physical.apply(|node| {
            rows += node.downcast_ref::<PaimonScanExec>().map_or(0, |node| node.scan().estimated_rows());
            Ok(TreeNodeRecursion::Continue)
        })?;
        if rows < self.min_rows.max(1) || planned.delivery != Delivery::Unordered || self.workers() == 0 {
            return Ok(false);
        }
        // Each worker would draw the same numbers from a seed, or count from the same start.
        planned.logical.apply_with_subqueries(|node| {
            is_random |= node.expressions().iter().any(Expr::is_volatile);
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(!is_random)
    }
}

/// The course of one query through its attempts.
struct Attempts<'a> {
    query: &'a Query,
    joins: Joins,
    losses: usize,
    has_given_up: bool,
}

impl Attempts<'_> {
    /// `None` once the query is left to this process.
    fn next(&self, measured: bool) -> Result<Option<Outing>> {
        let (Query { cluster, codec, .. }, roster) = (self.query, self.query.cluster.members.roster());
        if self.has_given_up || roster.workers.is_empty() {
            return Ok(None);
        }
        Ok(Some(cluster.planner.outing(roster, self.joins, codec.clone(), measured)?))
    }

    /// Gives the error back unless another attempt may do better.
    async fn failed(&mut self, error: Error) -> Result<()> {
        match error.kind() {
            ErrorKind::Unavailable if self.losses < MOST_LOSSES => {
                tracing::warn!(%error, "A query starts over");
                self.losses += 1;
                self.query.cluster.members.refresh().await;
            }
            ErrorKind::ResourceExhausted if self.joins == Joins::Hashing => self.joins = Joins::Sorting,
            kind if matches!(kind, ErrorKind::Unimplemented | ErrorKind::Internal) || has_lost_stage(&error) => {
                tracing::warn!(%error, "A query that the workers cannot run stays on this server");
                self.has_given_up = true;
            }
            _ => return Err(error),
        }
        Ok(())
    }
}

/// A worker forgets a stage that nobody has read for ten minutes, as behind a join whose other side takes longer.
fn has_lost_stage(error: &Error) -> bool {
    error.to_string().contains("timed-out while waiting for the plan")
}

impl Query {
    fn attempts(&self) -> Attempts<'_> {
        Attempts { query: self, joins: Joins::Hashing, losses: 0, has_given_up: false }
    }

    pub fn rows(self) -> Rows {
        let schema = self.planned.schema.clone();
        Rows { schema, stream: stream::once(self.batches()).try_flatten().boxed(), progress: Progress::default() }
    }

    fn batches(self) -> BoxFuture<'static, Result<BatchStream>> {
        async move {
            let (logical, mut attempts) = (self.without_subqueries().await?, self.attempts());
            while let Some(outing) = attempts.next(false)? {
                match self.start(&outing, &logical).await {
                    Ok(Some(batches)) => return Ok(batches),
                    Ok(None) => break,
                    Err(error) => attempts.failed(error).await?,
                }
            }
            let executor = &self.cluster.executor;
            Ok(executor.start(executor.prepare(logical, self.planned.schema.clone()).await?)?.stream)
        }
        .boxed()
    }

    /// Returns once the first row is there. From then on a failure is final, since rows cannot be taken back.
    async fn start(&self, outing: &Outing, logical: &LogicalPlan) -> Result<Option<BatchStream>> {
        let Some(plan) = outing.distribute(outing.plan(logical).await?).await? else { return Ok(None) };
        let batches = outing.run(plan, self.planned.schema.clone());
        let mut batches = batches.try_filter(|batch| ready(batch.num_rows() > 0)).fuse();
        let (first, pinned) = (batches.try_next().await?, self.planned.logical.clone());
        // The plan's tables keep their snapshots from expiring.
        Ok(Some(stream::iter(first.map(Ok)).chain(batches).inspect(move |_| _ = &pinned).boxed()))
    }

    /// The stages, or `None` if the query would stay here.
    pub async fn explain(&self, analyze: bool) -> Result<Option<String>> {
        let (logical, mut attempts) = (self.without_subqueries().await?, self.attempts());
        while let Some(outing) = attempts.next(analyze)? {
            match explain(&outing, &logical, analyze).await {
                Err(error) => attempts.failed(error).await?,
                text => return text,
            }
        }
        Ok(None)
    }

    /// Has the workers write the rows and hand their files to `writer`. False if it must write them itself.
    pub async fn write(&self, sink: &Sink, writer: &mut TableWriter) -> Result<bool> {
        let Some(table) = sink.table().portable().filter(|_| writer.can_delegate()) else { return Ok(false) };
        let errand = Arc::new(Errand::Write { table, replaces: writer.replaces(), rules: sink.rules()? });
        let (logical, mut attempts) = (self.without_subqueries().await?, self.attempts());
        while let Some(outing) = attempts.next(false)? {
            match write(&outing, &logical, errand.clone(), writer).await {
                Err(error) => {
                    writer.discard_received();
                    attempts.failed(error).await?;
                }
                written => return written,
            }
        }
        Ok(false)
    }

    /// The plan with the value of each subquery that runs once, since no stage could pass that on to the others.
    async fn without_subqueries(&self) -> Result<LogicalPlan> {
        let mut subqueries = Vec::new();
        self.planned.logical.apply(|node| {
            node.apply_subqueries(|found| {
                subqueries.extend(if let LogicalPlan::Subquery(found) = found { Some(found.clone()) } else { None });
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        let mut values = Vec::new();
        for subquery in subqueries {
            values.push((self.value_of(&subquery.subquery).await?, subquery));
        }
        let settle = |expr: Expr| {
            let known =
                values.iter().find(|(_, subquery)| matches!(&expr, Expr::ScalarSubquery(own) if own == subquery));
            Ok(known.map_or(Transformed::no(expr), |(value, _)| Transformed::yes(Expr::Literal(value.clone(), None))))
        };
        let plan = self.planned.logical.clone().transform_up(|node| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(expr.transform_up(settle)?.update_data(|expr| name.restore(expr)))
            })
        });
        Ok(plan?.data)
    }

    /// The binder sees to it that `plan` has one row.
    async fn value_of(&self, plan: &LogicalPlan) -> Result<ScalarValue> {
        let executor = &self.cluster.executor;
        let planned = executor.prepare(plan.clone(), plan.schema().inner().clone()).await?;
        let batches = match self.cluster.is_worth(&planned)? {
            true => Self { planned, ..self.clone() }.batches().await?,
            false => executor.start(planned)?.stream,
        };
        let batches: Vec<_> = batches.try_filter(|batch| ready(batch.num_rows() > 0)).try_collect().await?;
        let row = batches.first().ok_or_else(|| Error::internal("A subquery gave no row"))?;
        Ok(ScalarValue::try_from_array(row.column(0), 0)?)
    }
}

async fn explain(outing: &Outing, logical: &LogicalPlan, analyze: bool) -> Result<Option<String>> {
    let Some(mut plan) = outing.distribute(outing.plan(logical).await?).await? else { return Ok(None) };
    if analyze {
        outing.run(plan.clone(), plan.schema()).try_for_each(|_| ready(Ok(()))).await?;
        let measured = rewrite_distributed_plan_with_metrics(plan.clone(), DistributedMetricsFormat::Aggregated);
        plan = tokio::time::timeout(METRICS_WAIT, measured).await.unwrap_or(Ok(plan))?;
    }
    Ok(Some(display_plan_ascii(plan.as_ref(), analyze)))
}

async fn write(outing: &Outing, logical: &LogicalPlan, errand: Arc<Errand>, writer: &mut TableWriter) -> Result<bool> {
    let rows = outing.plan(logical).await?;
    // Their order then decides between rows of one key.
    if rows.output_partitioning().partition_count() == 1 {
        return Ok(false);
    }
    let Some(plan) = outing.distribute_errand(ErrandExec::plan(errand, Vec::new(), Some(rows))?).await? else {
        return Ok(false);
    };
    let mut batches = outing.run(plan.clone(), plan.schema());
    while let Some(batch) = batches.try_next().await? {
        for (rows, files) in reports(&batch)? {
            writer.receive(rows, files).await?;
        }
    }
    Ok(true)
}
