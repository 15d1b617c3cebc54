//! `paimon_changes` as DataFusion sees it: one stream, which plans and runs a small query for each snapshot.

mod step;

use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, future, stream};
use paimon_storage::history::{Changes, Feed};
use paimon_storage::names::same_name;

use super::executor::{Executor, has_no_subquery};
use super::scan::is_self_contained;
use crate::{BatchStream, Error, Result};

const ROW_KIND: &str = "_row_kind";
const SNAPSHOT_ID: &str = "_snapshot_id";
const IS_LAST: &str = "_is_last";
/// The columns before the table's own.
pub(crate) const OWN_COLUMNS: [(&str, DataType); 3] =
    [(ROW_KIND, DataType::Utf8), (SNAPSHOT_ID, DataType::Int64), (IS_LAST, DataType::Boolean)];

/// Both the table and, with its filters and projection, a scan of it.
pub(crate) struct FeedTable {
    feed: Feed,
    reader: Arc<Reader>,
}

/// Apart from the feed, whose start would otherwise keep its files from expiring for as long as the query runs.
struct Reader {
    executor: Arc<Executor>,
    schema: SchemaRef,
    filters: Vec<Expr>,
}

impl FeedTable {
    pub fn new(feed: Feed, executor: Arc<Executor>) -> Result<Self> {
        let (name, fields) = (feed.table().name(), &feed.table().schema().fields);
        if let Some(field) = fields.iter().find(|field| OWN_COLUMNS.iter().any(|own| same_name(own.0, &field.name))) {
            return Err(Error::invalid(format!("The feed has a column `{}`, and so has table {name}", field.name)));
        }
        let own = OWN_COLUMNS.map(|(name, data_type)| Field::new(name, data_type, true));
        let fields = own.into_iter().chain(fields.iter().map(|field| field.to_arrow().with_nullable(true)));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        Ok(Self { feed, reader: Arc::new(Reader { executor, schema, filters: Vec::new() }) })
    }
}

impl Reader {
    /// The rows of one snapshot that pass the filters.
    fn rows(self: Arc<Self>, snapshot: i64, changes: &Changes) -> Result<BatchStream> {
        let is_last = self.schema.index_of(IS_LAST).ok();
        let parts = stream::iter(step::plans(snapshot, changes)?).then(move |rows| {
            let reader = self.clone();
            async move { reader.run(rows).await }
        });
        let batches = parts.try_flatten().try_filter(|batch| future::ready(batch.num_rows() > 0)).boxed();
        Ok(match is_last {
            Some(column) => mark_last_row(batches, column),
            None => batches,
        })
    }

    async fn run(&self, mut rows: LogicalPlanBuilder) -> Result<BatchStream> {
        if let Some(filter) = self.filters.iter().cloned().reduce(Expr::and) {
            rows = rows.filter(filter)?;
        }
        let columns: Vec<Expr> = self.schema.fields().iter().map(|field| step::column(field.name())).collect();
        let plan = self.executor.plan(&rows.project(columns)?.build()?).await?;
        Ok(self.executor.run(plan, self.schema.clone()).stream)
    }
}

/// Holds each batch back until it is known whether another follows.
fn mark_last_row(batches: BatchStream, column: usize) -> BatchStream {
    let next = move |mut batches: std::pin::Pin<Box<stream::Peekable<BatchStream>>>| async move {
        let Some(batch) = batches.try_next().await? else { return Ok(None) };
        if batches.as_mut().peek().await.is_some() {
            return Ok(Some((batch, batches)));
        }
        let (schema, mut columns, rows) = batch.into_parts();
        columns[column] = Arc::new((1..=rows).map(|row| Some(row == rows)).collect::<BooleanArray>());
        Ok::<_, Error>(Some((RecordBatch::try_new(schema, columns)?, batches)))
    };
    stream::try_unfold(Box::pin(batches.peekable()), next).boxed()
}

impl fmt::Debug for FeedTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FeedTable").field("table", &self.feed.table().name()).finish_non_exhaustive()
    }
}

#[async_trait]
impl TableProvider for FeedTable {
    fn schema(&self) -> SchemaRef {
        self.reader.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::common::Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            // Which row is the last depends on the other filters.
            Ok(match is_self_contained(filter)? && filter.column_refs().iter().all(|column| column.name != IS_LAST) {
                true => TableProviderFilterPushDown::Exact,
                false => TableProviderFilterPushDown::Unsupported,
            })
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        let schema = match projection {
            Some(columns) => Arc::new(self.reader.schema.project(columns)?),
            None => self.reader.schema.clone(),
        };
        let filters = filters.iter().cloned().map(unnormalize_col).collect();
        let reader = Reader { executor: self.reader.executor.clone(), schema: schema.clone(), filters };
        let scan = Arc::new(Self { feed: self.feed.clone(), reader: Arc::new(reader) });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![scan], None, [], self.feed.follows(), None)?))
    }
}

impl PartitionStream for FeedTable {
    fn schema(&self) -> &SchemaRef {
        &self.reader.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (reader, schema) = (self.reader.clone(), self.reader.schema.clone());
        let snapshots = stream::try_unfold(self.feed.clone(), move |mut feed| {
            let reader = reader.clone();
            async move {
                let Some((snapshot, changes)) = feed.advance().await? else { return Ok(None) };
                Ok::<_, Error>(Some((reader.rows(snapshot, &changes)?, feed)))
            }
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, snapshots.try_flatten().map_err(Into::into)))
    }
}

/// How a plan reads a feed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// It reads none, or reads one like any other table.
    Unordered,
    /// Each row of the result comes from one row of a feed, and in its order.
    Ordered,
    /// The same, and the feed waits for commits.
    Following,
}

impl Delivery {
    /// Refuses a plan that would wait for the end of a feed that follows.
    pub fn of(plan: &LogicalPlan) -> Result<Self> {
        let mut source = plan;
        loop {
            source = match source {
                LogicalPlan::Projection(node) if node.expr.iter().all(has_no_subquery) => &node.input,
                LogicalPlan::Filter(node) if has_no_subquery(&node.predicate) => &node.input,
                LogicalPlan::Limit(node) => &node.input,
                LogicalPlan::SubqueryAlias(node) => &node.input,
                LogicalPlan::Unnest(node) => &node.input,
                _ => break,
            };
        }
        if let Some(follows) = follows(source) {
            return Ok(if follows { Self::Following } else { Self::Ordered });
        }
        let visit = |node: &LogicalPlan| {
            Ok(if follows(node) == Some(true) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        };
        if source.apply_with_subqueries(visit)? == TreeNodeRecursion::Stop {
            return Err(Error::invalid(
                "A feed with `follow => true` has no end, so its query can only have WHERE, LIMIT and expressions \
                 of one row: no join, subquery, set operation, aggregate, window, DISTINCT or ORDER BY",
            ));
        }
        Ok(Self::Unordered)
    }

    pub fn refuse_following(self, statement: &str) -> Result<()> {
        match self {
            Self::Following => Err(Error::invalid(format!("{statement} cannot read a feed with `follow => true`"))),
            Self::Unordered | Self::Ordered => Ok(()),
        }
    }
}

/// `None` unless the node is the scan of a feed.
fn follows(node: &LogicalPlan) -> Option<bool> {
    let LogicalPlan::TableScan(scan) = node else { return None };
    Some(source_as_provider(&scan.source).ok()?.downcast_ref::<FeedTable>()?.feed.follows())
}
