//! A system table as DataFusion sees it. Filters on its first column spare reading metadata files.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use paimon_storage::TableView;
use paimon_storage::inspect::SystemTable;
use paimon_storage::read::RowFilter;

use super::filter::ExprFilter;
use super::is_self_contained;

#[derive(Debug)]
pub struct MetadataTable {
    system: SystemTable,
    view: TableView,
    schema: SchemaRef,
}

impl MetadataTable {
    pub async fn new(system: SystemTable, view: TableView) -> crate::Result<Self> {
        Ok(Self { system, schema: system.schema(&view.table).await?, view })
    }
}

#[async_trait]
impl TableProvider for MetadataTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| {
            Ok(match is_self_contained(filter)? {
                true => TableProviderFilterPushDown::Inexact,
                false => TableProviderFilterPushDown::Unsupported,
            })
        };
        filters.iter().map(support).collect()
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let all_columns: Vec<usize> = (0..self.schema.fields().len()).collect();
        let schema = DFSchema::try_from(self.schema.clone())?;
        let mut pruning: Vec<Arc<dyn RowFilter>> = Vec::new();
        for filter in filters {
            let expr = state.create_physical_expr(unnormalize_col(filter.clone()), &schema)?;
            let filter = ExprFilter::new(expr, &self.schema, &all_columns, false)?;
            if filter.columns() == [0] && filter.is_harmless() {
                pruning.push(filter);
            }
        }
        let rows = self.system.read(&self.view, &pruning).await.map_err(crate::Error::from)?;
        MemTable::try_new(self.schema.clone(), vec![vec![rows]])?.scan(state, projection, &[], None).await
    }
}
