//! An expression with its Spark type.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, ScalarUDF};
use datafusion::physical_expr::create_physical_expr;

use crate::engine::kernels::Kernel;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
    /// Set for a CHAR(n) column, whose comparisons ignore padding.
    pub char_length: Option<u32>,
}

impl Typed {
    pub fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type, char_length: None }
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    pub fn literal(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        let data_type = value.data_type();
        Self::new(Expr::Literal(value, None), data_type)
    }

    pub fn null(data_type: &DataType) -> Result<Self> {
        Ok(Self::literal(ScalarValue::try_new_null(data_type)?))
    }

    pub fn as_literal(&self) -> Option<&ScalarValue> {
        self.expr.as_literal()
    }

    /// The text of a string literal that a function needs at planning.
    pub fn text(&self, what: &str) -> Result<&str> {
        let text = self.as_literal().and_then(ScalarValue::try_as_str).flatten();
        text.ok_or_else(|| Error::invalid(format!("{what} must be a constant string")))
    }

    pub fn into_constant(self) -> Result<ScalarValue> {
        match self.expr {
            Expr::Literal(value, _) => Ok(value),
            _ => Ok(ScalarValue::try_from_array(&self.evaluate(&empty_rows(1)?)?, 0)?),
        }
    }

    /// Computes the expression over `input` without a plan.
    pub fn evaluate(&self, input: &RecordBatch) -> Result<ArrayRef> {
        match &self.expr {
            Expr::Literal(value, _) => Ok(value.to_array_of_size(input.num_rows())?),
            expr => {
                let schema = DFSchema::try_from(input.schema())?;
                let physical =
                    create_physical_expr(expr, &schema, &ExecutionProps::new(), &PhysicalPlanningContext::default())?;
                Ok(physical.evaluate(input)?.into_array(input.num_rows())?)
            }
        }
    }
}

/// Rows without columns.
pub(super) fn empty_rows(rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?)
}

/// A call of `body`, made at once if all arguments are literals. `name` must spell out whatever `body` captures.
pub(crate) fn kernel(
    name: impl Into<String>,
    arguments: impl IntoIterator<Item = Typed>,
    result: DataType,
    body: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Typed {
    let kernel = Kernel::new(name.into(), result.clone(), Box::new(body));
    let arguments: Vec<Expr> = arguments.into_iter().map(|argument| argument.expr).collect();
    // An error waits until a row needs the value, because the call may be in a branch that none takes.
    if arguments.iter().all(|argument| argument.as_literal().is_some())
        && let Ok(value) = kernel.call_on_scalars(arguments.iter().filter_map(Expr::as_literal))
    {
        return Typed::new(Expr::Literal(value, None), result);
    }
    Typed::new(ScalarUDF::new_from_impl(kernel).call(arguments), result)
}
