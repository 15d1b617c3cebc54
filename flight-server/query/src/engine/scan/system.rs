//! A system table as DataFusion sees it. Its filters spare reading metadata files.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DFSchema, Result};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, LikeExpr, Literal};
use datafusion::physical_plan::ExecutionPlan;
use paimon_storage::TableView;
use paimon_storage::catalog::Catalog;
use paimon_storage::inspect::{SystemTable, read_sys_table, sys_table_schema};
use paimon_storage::read::RowFilter;

use super::filter::ExprFilter;
use super::is_self_contained;

#[expect(clippy::large_enum_variant, reason = "a query has one for each system table")]
enum Origin {
    Table(SystemTable, TableView),
    /// A table of the database `sys`, by name.
    Catalog(Arc<dyn Catalog>, String),
}

pub struct MetadataTable {
    origin: Origin,
    schema: SchemaRef,
}

impl MetadataTable {
    pub async fn new(system: SystemTable, view: TableView) -> crate::Result<Self> {
        Ok(Self { schema: system.schema(&view.table).await?, origin: Origin::Table(system, view) })
    }

    pub async fn of_catalog(catalog: Arc<dyn Catalog>, name: &str) -> crate::Result<Self> {
        let schema = sys_table_schema(catalog.as_ref(), name).await?;
        Ok(Self { schema, origin: Origin::Catalog(catalog, name.to_owned()) })
    }
}

impl std::fmt::Debug for MetadataTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MetadataTable").finish_non_exhaustive()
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
            if filter.is_harmless() || is_like(&filter.original) {
                pruning.push(filter);
            }
        }
        let rows = match &self.origin {
            Origin::Table(system, view) => system.read(view, &pruning).await,
            Origin::Catalog(catalog, name) => read_sys_table(catalog.as_ref(), name, &pruning).await,
        };
        let rows = rows.map_err(crate::Error::from)?;
        MemTable::try_new(self.schema.clone(), vec![vec![rows]])?.scan(state, projection, &[], None).await
    }
}

/// Slower than a comparison, and yet it cannot fail.
fn is_like(filter: &Arc<dyn PhysicalExpr>) -> bool {
    filter.downcast_ref::<LikeExpr>().is_some_and(|like| like.expr().is::<Column>() && like.pattern().is::<Literal>())
}
