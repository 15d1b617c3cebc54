//! What follows OVER: partitioning, order and frame.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits, cast};
use paimon_storage::names::same_name;

use super::Binder;
use super::call::sort;
use super::select::without_negative_zero;
use crate::engine::types;
use crate::sql::ast;
use crate::{Error, Result};

const MAX_WINDOW_CHAIN: usize = 64;

impl Binder<'_> {
    pub(super) fn window(&mut self, window: &ast::WindowType) -> Result<(Vec<Expr>, Vec<Sort>, WindowFrame)> {
        let spec = match window {
            ast::WindowType::WindowSpec(spec) => self.extended(spec, 0)?,
            ast::WindowType::NamedWindow(name) => self.named_window(name, 0)?,
        };
        // Taken out of the scope while one is bound, so that its keys cannot refer to it.
        let windows = std::mem::take(&mut self.scope()?.windows);
        let bound = self.window_spec(&spec);
        self.scope()?.windows = windows;
        bound
    }

    fn named_window(&mut self, name: &ast::Ident, depth: usize) -> Result<ast::WindowSpec> {
        let named = self.scope()?.windows.iter().filter(|window| same_name(&window.0.value, &name.value));
        let problem = match named.map(|window| window.1.clone()).collect::<Vec<_>>().as_slice() {
            _ if depth == MAX_WINDOW_CHAIN => "refers to itself",
            [ast::NamedWindowExpr::WindowSpec(spec)] => return self.extended(spec, depth + 1),
            [ast::NamedWindowExpr::NamedWindow(other)] => return self.named_window(other, depth + 1),
            [] => "is not defined",
            _ => "is defined twice",
        };
        Err(Error::invalid(format!("The window `{}` {problem}", name.value)))
    }

    /// `spec` with the parts of the window that it names, if it names one.
    fn extended(&mut self, spec: &ast::WindowSpec, depth: usize) -> Result<ast::WindowSpec> {
        let Some(name) = &spec.window_name else { return Ok(spec.clone()) };
        let mut base = self.named_window(name, depth)?;
        if !spec.partition_by.is_empty()
            || !(spec.order_by.is_empty() || base.order_by.is_empty())
            || (spec.window_frame.is_some() && base.window_frame.is_some())
        {
            return Err(Error::invalid(format!(
                "A window can add only an order or a frame that `{}` lacks",
                name.value
            )));
        }
        base.order_by.extend(spec.order_by.iter().cloned());
        Ok(ast::WindowSpec { window_frame: spec.window_frame.clone().or(base.window_frame.take()), ..base })
    }

    fn window_spec(&mut self, spec: &ast::WindowSpec) -> Result<(Vec<Expr>, Vec<Sort>, WindowFrame)> {
        let mut key = |key| self.key(key).map(without_negative_zero);
        let partition = spec.partition_by.iter().map(|item| Ok(key(item)?.expr)).collect::<Result<_>>()?;
        let keys = spec.order_by.iter().map(|item| key(&item.expr)).collect::<Result<Vec<_>>>()?;
        let mut key_type = keys.first().map_or(DataType::Null, |key| key.data_type.clone());
        let mut order: Vec<Sort> =
            keys.into_iter().zip(&spec.order_by).map(|(key, item)| sort(key.expr, item.options)).collect();
        let frame = match &spec.window_frame {
            None => WindowFrame::new((!order.is_empty()).then_some(false)),
            Some(frame) => {
                let units = WindowFrameUnits::from(frame.units);
                let end = frame.end_bound.as_ref().unwrap_or(&ast::WindowFrameBound::CurrentRow);
                let is_number = |bound: &ast::WindowFrameBound| {
                    use ast::WindowFrameBound::{Following, Preceding};
                    matches!(bound, Preceding(Some(offset)) | Following(Some(offset)) if !matches!(**offset, ast::Expr::Interval(_)))
                };
                // A number of days: DataFusion would read it as an interval in another unit.
                if key_type == DataType::Date32 && (is_number(&frame.start_bound) || is_number(end)) {
                    key_type = DataType::Int32;
                    order[0].expr = cast(order[0].expr.clone(), DataType::Int32);
                }
                let (start, end) =
                    (self.frame_bound(&frame.start_bound, units, &key_type)?, self.frame_bound(end, units, &key_type)?);
                if matches!(&start, WindowFrameBound::Following(n) if n.is_null())
                    || matches!(&end, WindowFrameBound::Preceding(n) if n.is_null())
                {
                    return Err(Error::invalid("The window frame ends before it starts"));
                }
                WindowFrame::new_bounds(units, start, end)
            }
        };

        frame.regularize_order_bys(&mut order)?;
        Ok((partition, order, frame))
    }

    fn frame_bound(
        &mut self,
        bound: &ast::WindowFrameBound,
        units: WindowFrameUnits,
        key: &DataType,
    ) -> Result<WindowFrameBound> {
        let mut offset = |offset: &Option<Box<ast::Expr>>| match offset.as_deref() {
            None => Ok(ScalarValue::UInt64(None)),
            // DataFusion reads the offset of a RANGE in the type of the sort key.
            Some(offset) if units == WindowFrameUnits::Range => {
                let fits = if matches!(offset, ast::Expr::Interval(_)) { key.is_temporal() } else { key.is_numeric() };
                if !fits {
                    return Err(Error::invalid(format!(
                        "{offset} is not a distance between values of type {}",
                        types::name(key)
                    )));
                }
                let distance = self.expression(offset)?;
                let distance = if key.is_temporal() { self.cast(distance, &types::INTERVAL)? } else { distance };
                self.cast(distance, &DataType::Utf8)?.into_constant()
            }
            Some(offset) => Ok(ScalarValue::from(self.row_count(offset, "A frame's offset")?.unwrap_or(0) as u64)),
        };
        Ok(match bound {
            ast::WindowFrameBound::CurrentRow => WindowFrameBound::CurrentRow,
            ast::WindowFrameBound::Preceding(rows) => WindowFrameBound::Preceding(offset(rows)?),
            ast::WindowFrameBound::Following(rows) => WindowFrameBound::Following(offset(rows)?),
        })
    }
}
