//! DataFusion expressions as the storage layer's row filters.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, Literal, NotExpr,
};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::joins::HashTableLookupExpr;
use itertools::Itertools;
use paimon_storage::read::RowFilter;
use paimon_storage::scan::Predicate;

use super::predicate::Translator;
use super::text_test::TextTest;

#[derive(Debug)]
pub(crate) struct ExprFilter {
    /// As it was handed over.
    pub original: Arc<dyn PhysicalExpr>,
    /// The same, over `schema`, which holds only the columns that it reads.
    pub expr: Arc<dyn PhysicalExpr>,
    pub schema: SchemaRef,
    columns: Vec<usize>,
    text_test: Option<TextTest>,
    harmless: bool,
    dynamic: bool,
}

impl ExprFilter {
    /// `original` refers to `input`, whose columns are `view_columns` of the table.
    pub fn new(
        original: Arc<dyn PhysicalExpr>,
        input: &Schema,
        view_columns: &[usize],
        dynamic: bool,
    ) -> Result<Arc<Self>> {
        let used = collect_columns(&original).iter().map(Column::index).sorted().dedup().collect_vec();
        let renumber = |expr: Arc<dyn PhysicalExpr>| {
            let Some(column) = expr.downcast_ref::<Column>() else { return Ok(Transformed::no(expr)) };
            let index = used.partition_point(|&index| index < column.index());
            Ok(Transformed::yes(Arc::new(Column::new(column.name(), index)) as Arc<dyn PhysicalExpr>))
        };
        let expr = original.clone().transform_up(renumber)?.data;
        Ok(Arc::new(Self {
            text_test: TextTest::of(&expr).filter(|_| used.len() == 1),
            expr,
            schema: Arc::new(input.project(&used)?),
            columns: used.iter().map(|&index| view_columns[index]).collect(),
            harmless: dynamic || !original.exists(|expr| Ok(!is_plain_comparison(expr)))?,
            dynamic,
            original,
        }))
    }

    pub fn erased(filters: &[Arc<Self>]) -> Vec<Arc<dyn RowFilter>> {
        filters.iter().map(|filter| filter.clone() as Arc<dyn RowFilter>).collect()
    }

    /// The end of a scan's line in a plan.
    pub fn list(filters: &[Arc<Self>]) -> String {
        match filters {
            [] => String::new(),
            _ => format!(", filters=[{}]", filters.iter().map(|filter| &filter.expr).join(", ")),
        }
    }

    pub fn visit(
        filters: &[Arc<Self>],
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        for filter in filters {
            if visit(&filter.original)? == TreeNodeRecursion::Stop {
                return Ok(TreeNodeRecursion::Stop);
            }
        }
        Ok(TreeNodeRecursion::Continue)
    }

    fn try_evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanArray> {
        if let Some(test) = &self.text_test
            && let Some(texts) = columns[0].as_string_opt()
        {
            return Ok(test.evaluate(texts));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?;
        let lookup = self.dynamic.then(|| key_lookup(&self.expr)).flatten();
        let result = lookup.as_ref().unwrap_or(&self.expr).evaluate(&batch)?.into_array(rows)?;
        match result.data_type().is_null() {
            true => Ok(BooleanArray::new_null(rows)),
            false => as_boolean_array(&result).cloned(),
        }
    }
}

/// A join's filter is the bounds of its keys and a lookup among them. The bounds skip blocks, but add nothing for rows.
fn key_lookup(dynamic: &Arc<dyn PhysicalExpr>) -> Option<Arc<dyn PhysicalExpr>> {
    let current = dynamic.snapshot().ok()??;
    let both = current.downcast_ref::<BinaryExpr>().filter(|both| *both.op() == Operator::And)?;
    both.right().is::<HashTableLookupExpr>().then(|| both.right().clone())
}

fn is_plain_comparison(expr: &Arc<dyn PhysicalExpr>) -> bool {
    use Operator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    match expr.downcast_ref::<BinaryExpr>() {
        Some(binary) => matches!(binary.op(), Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or),
        None => {
            expr.is::<Column>()
                || expr.is::<Literal>()
                || expr.is::<InListExpr>()
                || expr.is::<IsNullExpr>()
                || expr.is::<IsNotNullExpr>()
                || expr.is::<NotExpr>()
        }
    }
}

impl RowFilter for ExprFilter {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn predicate(&self) -> Predicate {
        Translator { schema: &self.schema, view_columns: &self.columns }.translate(&self.expr)
    }

    fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> paimon_storage::Result<BooleanArray> {
        Ok(self.try_evaluate(columns, rows).map_err(crate::Error::from)?)
    }

    fn is_harmless(&self) -> bool {
        self.harmless
    }

    fn is_dynamic(&self) -> bool {
        self.dynamic
    }
}
