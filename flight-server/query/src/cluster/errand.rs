//! The plan node for what a worker does with a table: scan its splits, write rows, or compact.

use std::fmt;
use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use datafusion_distributed::DistributedTaskContext;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use paimon_storage::compact::Portion;
use paimon_storage::portable::{Blob, PortableSplits, PortableTable};
use paimon_storage::read::ScanRequest;
use paimon_storage::scan::Split;
use paimon_storage::write::TableWriter;
use paimon_storage::{Contents, TableView};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::statement::{Ipc, Statement};
use super::worker::Tables;
use crate::engine::scan::{ExprFilter, PaimonScanExec};
use crate::engine::sink::{Sink, SinkRules};
use crate::{Error, Result};

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Errand {
    Scan(ScanShare),
    /// Of the node's input.
    Write {
        table: PortableTable,
        replaces: bool,
        rules: SinkRules,
    },
    Compact(Portion),
    /// Never runs. It carries a whole stage, and is replaced by it on arrival.
    Stage {
        statement: Option<Arc<Statement>>,
        function_names: String,
        plan: Blob,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ScanShare {
    table: PortableTable,
    audit_log: bool,
    splits: PortableSplits,
    projection: Vec<usize>,
    limit: Option<usize>,
    schema: Ipc,
    partitions: usize,
    /// For the display.
    files: usize,
}

#[derive(Debug)]
pub(super) struct ErrandExec {
    pub errand: Arc<Errand>,
    /// A scan's. They are sent as expressions, so that one which a join fills in stays tied to that join.
    pub filters: Vec<Arc<ExprFilter>>,
    input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
    /// Shared by the partitions of a scan.
    opened: Arc<OnceCell<PaimonScanExec>>,
}

impl ErrandExec {
    pub fn plan(
        errand: Arc<Errand>,
        filters: Vec<Arc<ExprFilter>>,
        input: Option<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, partitions) = match errand.as_ref() {
            Errand::Scan(share) => (share.schema.schema()?, share.partitions),
            _ => (report_schema(), 1),
        };
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        ));
        Ok(Arc::new(Self { errand, filters, input, properties, opened: Arc::default() }))
    }

    /// `node` over only these of its splits.
    pub fn share(node: &PaimonScanExec, table: PortableTable, splits: &[&Split]) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = node.scan();
        let share = ScanShare {
            table,
            audit_log: scan.is_audit_log(),
            splits: PortableSplits::new(splits)?,
            projection: scan.projection().to_vec(),
            limit: scan.limit(),
            schema: Ipc::of_schema(scan.schema())?,
            partitions: node.properties().partitioning.partition_count(),
            files: splits.iter().map(|split| split.files.len()).sum(),
        };
        Self::plan(Arc::new(Errand::Scan(share)), node.filters().to_vec(), None)
    }
}

impl ScanShare {
    async fn open(&self, tables: &Tables, filters: Vec<Arc<ExprFilter>>) -> Result<PaimonScanExec> {
        let table = tables.open(&self.table).await?;
        let splits = self.splits.open(&table).await?;
        let view = TableView { table, contents: Contents::Snapshot(None), audit_log: self.audit_log };
        let (dynamic, fixed): (Vec<_>, Vec<_>) =
            ExprFilter::erased(&filters).into_iter().partition(|filter| filter.is_dynamic());
        let request =
            ScanRequest { projection: self.projection.clone(), filters: fixed, limit: self.limit, row_ids: false };
        let scan = view.scan_splits(request, splits).await?.with_filters(dynamic);
        Ok(PaimonScanExec::new(scan, filters, self.partitions, None))
    }
}

async fn write(
    table: paimon_storage::Table,
    replaces: bool,
    rules: &SinkRules,
    input: Arc<dyn ExecutionPlan>,
    task: Arc<TaskContext>,
) -> Result<RecordBatch> {
    let sink = Sink::from_rules(&table, rules)?;
    let writer = TableWriter::delegate(table, replaces, DistributedTaskContext::from_ctx(&task).task_index)?;
    let batches = execute_stream(input, task)?.map_err(Error::from).boxed();
    report(&sink.fill(writer, batches).await?.hand_over().await?)
}

fn report_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new("report", DataType::LargeBinary, false)]))
}

/// A write and a compaction each give one row.
fn report(content: &impl Serialize) -> Result<RecordBatch> {
    let json = serde_json::to_vec(content).map_err(Error::internal)?;
    Ok(RecordBatch::try_new(report_schema(), vec![Arc::new(LargeBinaryArray::from_iter_values([json]))])?)
}

pub(super) fn reports<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    let rows = batch.column(0).as_binary::<i64>().iter().flatten();
    rows.map(|json| serde_json::from_slice(json).map_err(Error::internal)).collect()
}

impl DisplayAs for ErrandExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.errand.as_ref() {
            Errand::Scan(ScanShare { table, files, .. }) => {
                let (_, database, table) = table.key();
                write!(f, "PaimonScan: table={database}.{table}, files={files}{}", ExprFilter::list(&self.filters))
            }
            Errand::Write { .. } => f.write_str("PaimonWrite"),
            Errand::Compact(_) => f.write_str("PaimonCompact"),
            Errand::Stage { .. } => f.write_str("Stage"),
        }
    }
}

impl ExecutionPlan for ErrandExec {
    fn name(&self) -> &str {
        "Errand"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::plan(self.errand.clone(), self.filters.clone(), children.pop())?)
    }

    fn reset_state(self: Arc<Self>) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::plan(self.errand.clone(), self.filters.clone(), self.input.clone())?)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> datafusion::common::Result<TreeNodeRecursion>,
    ) -> datafusion::common::Result<TreeNodeRecursion> {
        ExprFilter::visit(&self.filters, visit)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.opened.get()?.metrics()
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> datafusion::common::Result<SendableRecordBatchStream> {
        let misplaced = || Error::internal("A worker's part of the plan was left on the coordinator");
        let tables: Arc<Tables> = task.session_config().get_extension().ok_or_else(misplaced)?;
        let (errand, filters, input, opened) =
            (self.errand.clone(), self.filters.clone(), self.input.clone(), self.opened.clone());
        let batches = async move {
            let report = match (errand.as_ref(), input) {
                (Errand::Scan(share), _) => {
                    let scan = opened.get_or_try_init(|| share.open(&tables, filters)).await?;
                    return Ok(scan.execute(partition, task)?.boxed());
                }
                (Errand::Write { table, replaces, rules }, Some(input)) => {
                    write(tables.open(table).await?, *replaces, rules, input, task).await?
                }
                (Errand::Compact(portion), _) => report(&portion.run(&tables.open(&portion.table).await?).await?)?,
                _ => return Err(misplaced()),
            };
            Ok(stream::iter([Ok(report)]).boxed())
        };
        let batches = stream::once(batches.boxed()).map_err(datafusion::common::DataFusionError::from).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
