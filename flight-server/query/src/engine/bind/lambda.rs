//! A lambda's body, as an expression over columns of its own: its variables, and the values it reads from outside.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use indexmap::IndexSet;
use itertools::Itertools;

use super::typed::physical;
use super::{Binder, Typed};
use crate::engine::functions;
use crate::engine::kernels::check_size;
use crate::engine::kernels::items::mean_size;
use crate::sql::ast;
use crate::{Error, Result};

pub(crate) struct Lambda {
    pub result: DataType,
    /// The type of the body before its cast to `result`.
    pub uncast: DataType,
    /// What the body reads from outside. The call computes these once for each row.
    pub captured: Vec<Typed>,
    variables: Vec<String>,
    body: Expr,
    /// Made on the first call, which shows the types of the captured values.
    compiled: OnceLock<Arc<dyn PhysicalExpr>>,
}

fn column(name: &str) -> Expr {
    Expr::Column(Column::new_unqualified(name))
}

fn captured_name(position: usize) -> String {
    format!("captured#{position}")
}

impl Binder<'_> {
    /// Binds the body with variables of these types, and casts it to `result` if there is one.
    pub fn lambda(
        &mut self,
        lambda: &ast::LambdaFunction,
        types: &[DataType],
        result: Option<&DataType>,
    ) -> Result<Lambda> {
        let names = || lambda.params.iter().map(|parameter| parameter.name.value.to_lowercase());
        if lambda.params.len() != types.len() || !names().all_unique() {
            return Err(Error::invalid(format!(
                "The lambda must have {} variables, each of its own name",
                types.len()
            )));
        }
        // Named by depth, so that the same lambda in SELECT and in GROUP BY is the same expression.
        let outer = self.lambda_variables.len();
        let variables: Vec<String> = (outer..outer + types.len()).map(|depth| format!("variable#{depth}")).collect();
        let values = variables.iter().zip(types).map(|(name, data_type)| Typed::new(column(name), data_type.clone()));
        self.lambda_variables.extend(names().zip(values));
        let body = self.expression(&lambda.body);
        self.lambda_variables.truncate(outer);
        let body = body?;
        let uncast = body.data_type.clone();
        let body = self.implicit(body, result.unwrap_or(&uncast))?;

        let mut outside = IndexSet::new();
        let capture = |node: Expr| {
            let is_outside = match &node {
                Expr::Column(own) => !variables.contains(&own.name),
                Expr::OuterReferenceColumn(..) | Expr::AggregateFunction(_) | Expr::WindowFunction(_) => true,
                Expr::Placeholder(_) => true,
                other => super::subquery::is_subquery(other),
            };
            if !is_outside {
                return Ok(Transformed::no(node));
            }
            Ok(Transformed::new(column(&captured_name(outside.insert_full(node).0)), true, TreeNodeRecursion::Jump))
        };
        let expr = body.expr.transform_down(capture)?.data;
        let mut captured: Vec<Typed> = outside.into_iter().map(|expr| Typed::new(expr, DataType::Null)).collect();
        if expr.is_volatile() {
            // The optimizer cannot see into the body, and must not compute the call just once.
            captured.push(functions::call(self, "rand", Vec::new())?);
        }
        Ok(Lambda { result: body.data_type, uncast, captured, variables, body: expr, compiled: OnceLock::new() })
    }
}

impl Lambda {
    pub fn variables(&self) -> usize {
        self.variables.len()
    }

    /// The body's value for each set of variables. `rows` says which of the captured values go with each.
    pub fn call(&self, variables: &[ArrayRef], captured: &[ArrayRef], rows: &UInt32Array) -> Result<ArrayRef> {
        if rows.is_empty() {
            return Ok(new_empty_array(&self.result));
        }
        let mut columns: Vec<_> = self.variables.iter().cloned().zip(variables.iter().cloned()).collect();
        for (position, values) in captured.iter().enumerate() {
            check_size(mean_size(values)?.saturating_mul(rows.len()))?;
            columns.push((captured_name(position), take(values, rows, None)?));
        }
        let input =
            RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true)))?;
        let body = match self.compiled.get() {
            Some(body) => body,
            None => physical(&self.body, &input).map(|body| self.compiled.get_or_init(|| body))?,
        };
        Ok(body.evaluate(&input)?.into_array(rows.len())?)
    }
}

impl fmt::Display for Lambda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", self.variables.join(", "), self.body)
    }
}
