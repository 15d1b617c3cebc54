//! A Paimon table as DataFusion sees it. The scan takes over filters whole, so no filter node follows it.

mod exec;
mod filter;
mod predicate;
mod range;
mod system;
mod text_test;

use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
pub use exec::PaimonScanExec;
pub(crate) use filter::ExprFilter;
use paimon_storage::maintain::Statistics;
use paimon_storage::read::{RowFilter, RowId, Scan, ScanRequest};
use paimon_storage::spec::arrow_schema;
use paimon_storage::{Contents, TableView};
pub(crate) use range::Range;
pub use system::MetadataTable;

/// A session's setting: fewer rows than this are not worth another partition.
pub(crate) struct RowsPerPartition(usize);

impl RowsPerPartition {
    const USUAL: usize = 32_768;

    pub fn at_most(rows: usize) -> Self {
        Self(rows.clamp(1, Self::USUAL))
    }
}

#[derive(Debug)]
pub struct PaimonTable {
    view: TableView,
    schema: SchemaRef,
    /// Present if rows come with their ids, which count the splits of this scan.
    planned: Option<OnceLock<Scan>>,
    in_stored_order: bool,
}

impl PaimonTable {
    pub fn new(view: TableView) -> Self {
        Self { schema: arrow_schema(&view.fields()), view, planned: None, in_stored_order: false }
    }

    /// Gives the rows of an unmerged view in one partition, file after file.
    pub fn in_stored_order(self) -> Self {
        Self { in_stored_order: true, ..self }
    }

    /// The target of a change. It has a last column of row ids.
    pub fn with_row_ids(view: TableView) -> Self {
        let schema = arrow_schema(view.fields().iter().chain([&RowId::field()]));
        Self { schema, view, planned: Some(OnceLock::new()), in_stored_order: false }
    }

    pub fn planned_scan(&self) -> Option<&Scan> {
        self.planned.as_ref()?.get()
    }

    pub(crate) async fn plan_scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<(Scan, Vec<Arc<ExprFilter>>)> {
        let all_columns: Vec<usize> = (0..self.schema.fields().len()).collect();
        let schema = DFSchema::try_from(self.schema.clone())?;
        let plan_filter = |filter: &Expr| {
            let expr = state.create_physical_expr(unnormalize_col(filter.clone()), &schema)?;
            ExprFilter::new(expr, &self.schema, &all_columns, false)
        };
        let mut filters: Vec<Arc<ExprFilter>> = filters.iter().map(plan_filter).collect::<Result<_>>()?;
        // The rest keep their order, as one may guard another.
        filters.sort_by_key(|filter| !filter.is_harmless());
        let request = ScanRequest {
            projection: projection.cloned().unwrap_or(all_columns),
            filters: ExprFilter::erased(&filters),
            limit,
            row_ids: self.planned.is_some(),
        };
        Ok((self.view.scan(request).await.map_err(crate::Error::from)?, filters))
    }

    /// What `ANALYZE TABLE` found. It only guides the plan, so a query does without a file that it cannot read.
    pub(crate) async fn analyzed(&self) -> Option<Arc<Statistics>> {
        let Contents::Snapshot(Some(snapshot)) = &self.view.contents else { return None };
        self.view.table.statistics(snapshot).await.ok().flatten()
    }
}

#[async_trait]
impl TableProvider for PaimonTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            let reads_row_id =
                self.planned.is_some() && filter.column_refs().iter().any(|column| column.name == RowId::field().name);
            Ok(match reads_row_id || !is_self_contained(filter)? {
                true => TableProviderFilterPushDown::Unsupported,
                false => TableProviderFilterPushDown::Exact,
            })
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (scan, filters) = self.plan_scan(state, projection, filters, limit).await?;
        // A join that ran out of memory is planned again, and its row ids must mean what they did.
        let files = |scan: &Scan| scan.plan().files().map(|file| file.entry.file.file_name.clone()).collect::<Vec<_>>();
        if self
            .planned
            .as_ref()
            .is_some_and(|first| first.set(scan.clone()).is_err() && first.get().map(files) != Some(files(&scan)))
        {
            return Err(crate::Error::internal("The target of a change was planned in two ways").into());
        }
        let most = if self.in_stored_order { 1 } else { state.config().target_partitions() };
        let each = state.config().get_extension::<RowsPerPartition>().map_or(RowsPerPartition::USUAL, |rows| rows.0);
        let partitions = scan.estimated_rows().div_ceil(each).clamp(1, most.max(1));
        Ok(Arc::new(PaimonScanExec::new(scan, filters, partitions, self.analyzed().await)))
    }
}

/// Whether a filter's outcome depends on nothing but the row.
pub(super) fn is_self_contained(filter: &Expr) -> Result<bool> {
    let has_subquery = filter.exists(|expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::OuterReferenceColumn(..)
        ))
    })?;
    Ok(!has_subquery && !filter.is_volatile())
}
