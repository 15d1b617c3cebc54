//! VALUES, computed a column at a time without a plan.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::aggregate::check_row_wise;
use super::coerce::{common_span, common_type};
use super::typed::empty_rows;
use super::{Binder, Parameters, Relation, Typed};
use crate::engine::kernels::cast::{CastMode, Caster};
use crate::engine::kernels::collection::row_major;
use crate::sql::ast;
use crate::{Error, Result};

/// The rows of a query that is nothing but VALUES.
pub(crate) fn plain_values(query: &ast::Query) -> Option<&ast::Values> {
    let bare =
        query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none();
    match query.body.as_ref() {
        ast::SetExpr::Values(values) if bare && query.locks.is_empty() => Some(values),
        ast::SetExpr::Query(inner) if bare && query.locks.is_empty() => plain_values(inner),
        _ => None,
    }
}

/// Whether a value of an INSERT is the word DEFAULT.
pub(crate) fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

impl Binder<'_> {
    /// The cells of VALUES, by column.
    pub fn cells(
        &mut self,
        values: &ast::Values,
        bind: impl Fn(&mut Self, &ast::Expr) -> Result<Typed>,
    ) -> Result<Vec<Vec<Typed>>> {
        let width = values.rows.first().map_or(0, |row| row.len());
        let mut columns = vec![Vec::new(); width];
        for (number, row) in values.rows.iter().enumerate() {
            if row.len() != width || width == 0 {
                return Err(Error::invalid(format!(
                    "Row {} of VALUES has {} values, but the first has {width}",
                    number + 1,
                    row.len()
                )));
            }
            for (column, cell) in columns.iter_mut().zip(row.iter()) {
                let cell = bind(self, cell)?;
                if cell.as_literal().is_none() {
                    check_row_wise(&cell.expr, "VALUES")?;
                    super::refuse([(super::holds(&cell.expr, super::subquery::is_subquery), "A subquery in VALUES")])?;
                }
                column.push(cell);
            }
        }
        Ok(columns)
    }

    /// One column of VALUES as an array of type `to`. With parameter columns, the rows repeat for each bound row.
    pub fn column(&mut self, cells: Vec<Typed>, to: &DataType) -> Result<ArrayRef> {
        let caster = Caster { zone: self.context.zone.clone(), mode: CastMode::Strict };
        let input = if let Parameters::Columns(batch) = self.parameters { batch.clone() } else { empty_rows(1)? };
        let mut parts = Vec::new();
        if input.num_rows() == 1 && cells.iter().all(|cell| cell.as_literal().is_some()) {
            // Runs of one type are cast together.
            for (_, run) in &cells.into_iter().chunk_by(|cell| cell.data_type.clone()) {
                let literals: Vec<_> = run.map(Typed::into_constant).try_collect()?;
                parts.push(caster.cast(&ScalarValue::iter_to_array(literals)?, to)?);
            }
            return Ok(arrow::compute::concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?);
        }
        for cell in cells {
            let cell = if matches!(cell.expr, Expr::Placeholder(_)) { self.cast(cell, to)? } else { cell };
            parts.push(caster.cast(&cell.evaluate(&input)?, to)?);
        }
        if parts.len() == 1 { Ok(parts.remove(0)) } else { row_major(parts.iter()) }
    }

    pub(super) fn inline_table(&mut self, values: &ast::Values) -> Result<Relation> {
        // Its cells cannot see the columns of an enclosing query.
        let outer = std::mem::take(&mut self.scopes);
        let cells = self.cells(values, Self::expression);
        self.scopes = outer;
        let (mut columns, mut spans) = (Vec::new(), Vec::new());
        for (position, cells) in cells?.into_iter().enumerate() {
            let data_type = common_type(cells.iter().map(|cell| &cell.data_type))?;
            let is_parameter = cells.iter().any(|cell| matches!(cell.expr, Expr::Placeholder(_)));
            let data_type = if data_type.is_null() && is_parameter { DataType::Utf8 } else { data_type };
            spans.push(common_span(cells.iter().map(|cell| (&cell.data_type, cell.span))));
            let values = self.column(cells, &data_type)?;
            let is_nullable = values.logical_null_count() > 0;
            columns.push((format!("col{}", position + 1), values, is_nullable));
        }
        let batch = RecordBatch::try_from_iter_with_nullable(columns)?;
        let mut relation = self.scan("values", Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))?;
        relation.columns.iter_mut().zip(spans).for_each(|(column, span)| column.span = span);
        Ok(relation)
    }
}
