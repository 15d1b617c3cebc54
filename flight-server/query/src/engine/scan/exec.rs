//! The scan node. Its partitions share one queue of work, so none waits while another has a large bucket.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::{Column, DynamicFilterPhysicalExpr};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation, PushedDown,
};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::StreamExt;
use itertools::Itertools;
use paimon_storage::maintain::Statistics as TableStatistics;
use paimon_storage::read::{RowFilter, Scan, ScanRun};
use parking_lot::Mutex;

use super::filter::ExprFilter;

/// The share of rows that a filter is taken to keep, as elsewhere in DataFusion: one in this many.
const ASSUMED_SELECTIVITY: usize = 5;
/// The bytes of a value whose type has no fixed width.
const ASSUMED_WIDTH: usize = 24;

pub struct PaimonScanExec {
    scan: Arc<Scan>,
    filters: Vec<Arc<ExprFilter>>,
    properties: Arc<PlanProperties>,
    rows: Precision<usize>,
    /// What `ANALYZE TABLE` found.
    analyzed: Option<Arc<TableStatistics>>,
    /// The current run, and the partitions that have joined it.
    run: Mutex<(Arc<ScanRun>, HashSet<usize>)>,
    metrics: ExecutionPlanMetricsSet,
}

impl PaimonScanExec {
    pub(crate) fn new(
        scan: Scan,
        filters: Vec<Arc<ExprFilter>>,
        partitions: usize,
        analyzed: Option<Arc<TableStatistics>>,
    ) -> Self {
        let estimate = scan.estimated_rows();
        // The table may have grown since it was analyzed, so only shares are taken from then.
        let expected = analyzed
            .as_ref()
            .zip(scan.plan().total_rows)
            .map(|(analyzed, stored)| estimate.min((stored as f64 * scan.selectivity(analyzed)).ceil() as usize));
        let rows = match scan.known_rows() {
            Some(rows) if !filters.iter().any(|filter| filter.is_dynamic()) => Precision::Exact(rows),
            _ if scan.is_filtered() => Precision::Inexact(expected.unwrap_or(estimate.div_ceil(ASSUMED_SELECTIVITY))),
            _ => Precision::Inexact(estimate),
        };
        let properties = PlanProperties::new(
            EquivalenceProperties::new(scan.schema().clone()),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let scan = Arc::new(scan);
        Self {
            run: Mutex::new((ScanRun::new(scan.clone()), HashSet::new())),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
            scan,
            filters,
            rows,
            analyzed,
        }
    }

    pub(crate) fn scan(&self) -> &Scan {
        &self.scan
    }

    pub(crate) fn filters(&self) -> &[Arc<ExprFilter>] {
        &self.filters
    }

    /// The stored rows dealt with so far, and all that there are to deal with.
    pub fn progress(&self) -> (u64, u64) {
        let metrics = self.scan.metrics();
        (metrics.rows_read.load(Relaxed) + metrics.rows_skipped.load(Relaxed), self.scan.stored_rows() as u64)
    }

    /// The same scan with more filters, not yet run.
    fn with_filters(&self, added: Vec<Arc<ExprFilter>>) -> Arc<dyn ExecutionPlan> {
        let scan = self.scan.with_filters(ExprFilter::erased(&added));
        let mut node = Self::new(scan, [self.filters.clone(), added].concat(), 1, self.analyzed.clone());
        node.properties = self.properties.clone();
        Arc::new(node)
    }

    fn files_pruned(&self) -> usize {
        (self.scan.plan().total_files as usize).saturating_sub(self.scan.plan().files().count())
    }

    fn rows_pruned(&self) -> usize {
        self.scan.plan().total_rows.map_or(0, |total| (total as usize).saturating_sub(self.scan.stored_rows()))
    }
}

impl fmt::Debug for PaimonScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for PaimonScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut facts = vec![
            format!("table={}", self.scan.table().name()),
            format!("columns=[{}]", self.scan.schema().fields().iter().map(|field| field.name()).join(", ")),
            format!("files={}", self.scan.plan().files().count()),
            format!("files_pruned={}", self.files_pruned()),
            format!("rows={}", self.scan.stored_rows()),
            format!("rows_pruned={}", self.rows_pruned()),
        ];
        if let Some(rows) = self.rows.get_value().filter(|_| self.analyzed.is_some()) {
            facts.push(format!("rows_expected={rows}"));
        }
        write!(f, "PaimonScan: {}{}", facts.join(", "), ExprFilter::list(&self.filters))
    }
}

impl ExecutionPlan for PaimonScanExec {
    fn name(&self) -> &str {
        "PaimonScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self.with_filters(Vec::new()))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        ExprFilter::visit(&self.filters, visit)
    }

    /// Takes the filters that joins and top-k sorts tighten as they run. They stay only hints.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        result: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let mut dynamic = Vec::new();
        for offered in &result.parent_filters {
            let expr = &offered.filter;
            // One over a computed value could fail on rows that the operators in between would have removed.
            if expr.is::<DynamicFilterPhysicalExpr>() && expr.children().iter().all(|child| child.is::<Column>()) {
                dynamic.push(ExprFilter::new(expr.clone(), self.scan.schema(), self.scan.projection(), true)?);
            }
        }
        let answer =
            FilterPushdownPropagation::with_parent_pushdown_result(vec![PushedDown::No; result.parent_filters.len()]);
        Ok(if dynamic.is_empty() { answer } else { answer.with_updated_node(self.with_filters(dynamic)) })
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut run = self.run.lock();
        // A partition that is executed again starts the scan over, as a join that spills may ask.
        if !run.1.insert(partition) {
            *run = (ScanRun::new(self.scan.clone()), HashSet::from([partition]));
        }
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let mut batches = run.0.stream().map(|batch| batch.map_err(|error| crate::Error::from(error).into()));
        let measured = futures::stream::poll_fn(move |context| {
            let _timer = metrics.elapsed_compute().timer();
            metrics.record_poll(batches.poll_next_unpin(context))
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.scan.schema().clone(), measured)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let (scanned, totals) = (self.scan.metrics(), ExecutionPlanMetricsSet::new());
        for (name, rows) in [("rows_read", &scanned.rows_read), ("rows_skipped", &scanned.rows_skipped)] {
            MetricBuilder::new(&totals)
                .with_type(MetricType::Summary)
                .global_counter(name)
                .add(rows.load(Relaxed) as usize);
        }
        let mut metrics = self.metrics.clone_inner();
        totals.clone_inner().iter().for_each(|metric| metrics.push(metric.clone()));
        Some(metrics)
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let partitions = self.properties.partitioning.partition_count();
        let rows = match args.partition() {
            Some(_) if partitions > 1 => self.rows.to_inexact().map(|rows| rows / partitions),
            _ => self.rows,
        };
        let (schema, mut width) = (self.scan.schema(), 0);
        let mut statistics = Statistics::new_unknown(schema).with_num_rows(rows);
        let columns = self.scan.projected_fields().zip(schema.fields()).zip(&mut statistics.column_statistics);
        for ((field, arrow), column) in columns {
            let summary = self.analyzed.as_ref().and_then(|analyzed| analyzed.column(field));
            let measured = || Some(summary?.avg_len? as usize + size_of::<i32>());
            width += arrow.data_type().primitive_width().or_else(measured).unwrap_or(ASSUMED_WIDTH);
            if let Some((distinct, &rows)) = summary.and_then(|summary| summary.distinct_count).zip(rows.get_value()) {
                column.distinct_count = Precision::Inexact(rows.min(distinct as usize).max(1));
            }
        }
        Ok(Arc::new(statistics.with_total_byte_size(rows.to_inexact().map(|rows| rows.saturating_mul(width)))))
    }
}
