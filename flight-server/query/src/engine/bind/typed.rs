//! An expression with its Spark type.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, ScalarUDF};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use crate::engine::kernels::cast::CastMode;
use crate::engine::kernels::interval::Span;
use crate::engine::kernels::rows::{Nulls, RowBody};
use crate::engine::kernels::{Body, Kernel, Preimage};
use crate::engine::types;
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
    /// Set for a CHAR(n) column, whose comparisons ignore padding.
    pub char_length: Option<u32>,
    /// The units of an interval's type, which Arrow's type has no place for. Lost inside a nested value.
    pub span: Option<Span>,
    /// Set for a constant that was computed or cast, which Spark types like a column and not like a literal.
    pub folded: bool,
}

impl Typed {
    pub fn new(expr: Expr, data_type: DataType) -> Self {
        Self { expr, data_type, char_length: None, span: None, folded: false }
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

    pub fn type_name(&self) -> String {
        self.span.map_or_else(|| types::name(&self.data_type), |span| format!("interval {}", span.name()))
    }

    /// A value that a function needs at planning.
    pub fn constant(self, what: &str) -> Result<ScalarValue> {
        if self.expr.any_column_refs() || self.expr.is_volatile() || self.expr.contains_outer() {
            return Err(Error::invalid(format!("{what} must be a constant")));
        }
        self.into_constant()
    }

    /// The same call, with NULL for each row on which its own step fails.
    pub fn lenient(self) -> Self {
        self.with_kernel(Kernel::lenient)
    }

    pub fn lenient_if(self, mode: CastMode) -> Self {
        if mode == CastMode::Try { self.lenient() } else { self }
    }

    /// The same call, which a comparison with a constant turns into a range of its first argument.
    pub fn with_preimage(self, preimage: Arc<Preimage>) -> Self {
        self.with_kernel(|kernel| kernel.with_preimage(preimage))
    }

    fn with_kernel(self, change: impl FnOnce(&Kernel) -> Kernel) -> Self {
        let Expr::ScalarFunction(call) = &self.expr else { return self };
        let Some(kernel) = call.func.inner().downcast_ref::<Kernel>() else { return self };
        Self { span: self.span, ..apply(change(kernel), call.args.clone(), self.data_type.clone()) }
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
            expr => Ok(physical(expr, input)?.evaluate(input)?.into_array(input.num_rows())?),
        }
    }
}

pub(super) fn physical(expr: &Expr, input: &RecordBatch) -> Result<Arc<dyn PhysicalExpr>> {
    let schema = DFSchema::try_from(input.schema())?;
    Ok(create_physical_expr(expr, &schema, &ExecutionProps::new(), &PhysicalPlanningContext::default())?)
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
    define(name.into(), arguments.into_iter().collect(), result, Body::Arrays(Arc::new(body)))
}

/// Like [`kernel`], for a body that computes one row.
pub(crate) fn row_kernel(
    name: impl Into<String>,
    arguments: Vec<Typed>,
    result: DataType,
    nulls: Nulls,
    body: Arc<RowBody>,
) -> Typed {
    define(name.into(), arguments, result, Body::Rows(body, nulls))
}

fn define(name: String, arguments: Vec<Typed>, result: DataType, body: Body) -> Typed {
    apply(Kernel::new(name, result.clone(), body), arguments.into_iter().map(|value| value.expr).collect(), result)
}

fn apply(kernel: Kernel, arguments: Vec<Expr>, result: DataType) -> Typed {
    // An error waits until a row needs the value, because the call may be in a branch that none takes.
    if arguments.iter().all(|argument| argument.as_literal().is_some())
        && let Ok(value) = kernel.call_on_scalars(arguments.iter().filter_map(Expr::as_literal))
    {
        return Typed { folded: true, ..Typed::new(Expr::Literal(value, None), result) };
    }
    Typed::new(ScalarUDF::new_from_impl(kernel).call(arguments), result)
}
