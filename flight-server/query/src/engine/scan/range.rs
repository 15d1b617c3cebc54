//! The table function `range`. DataFusion's does not tell a join how many rows it has.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics};
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

#[derive(Debug)]
pub(crate) struct Range {
    series: GenerateSeriesTable,
    rows: usize,
}

impl Range {
    pub fn new(start: i64, end: i64, step: i64) -> Self {
        let schema = Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, false)]));
        let series = GenSeriesArgs::Int64Args { start, end, step, include_end: false, name: "range" };
        Self {
            series: GenerateSeriesTable::new(schema, series),
            rows: ((end as f64 - start as f64) / step as f64) as usize,
        }
    }
}

#[async_trait]
impl TableProvider for Range {
    fn schema(&self) -> SchemaRef {
        self.series.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(self.rows)))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.series.scan(state, projection, filters, limit).await
    }
}
