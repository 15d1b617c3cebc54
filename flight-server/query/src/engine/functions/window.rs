//! The functions that only windows have.

use std::sync::Arc;

use arrow::datatypes::DataType::{self, Float64, Int32, Int64};
use datafusion::common::ScalarValue;
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{Expr, WindowUDF, cast, lit};

use super::{Call, Function};
use crate::engine::bind::{Binder, Typed};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("row_number", "", |_, c| ranking(&c, row_number::row_number_udwf(), Vec::new(), Int32)),
    Function("rank", "", |_, c| ranking(&c, rank::rank_udwf(), Vec::new(), Int32)),
    Function("dense_rank", "", |_, c| ranking(&c, rank::dense_rank_udwf(), Vec::new(), Int32)),
    Function("percent_rank", "", |_, c| ranking(&c, rank::percent_rank_udwf(), Vec::new(), Float64)),
    Function("cume_dist", "", |_, c| ranking(&c, cume_dist::cume_dist_udwf(), Vec::new(), Float64)),
    Function("ntile", "[buckets]", |b, c| {
        let mut c = c.or(0, 1);
        let buckets = positive(b, c.one()?)?;
        ranking(&c, ntile::ntile_udwf(), vec![buckets], Int32)
    }),
    Function("lag", "value, [offset], [default]", |b, c| shifted(b, c, lead_lag::lag_udwf())),
    Function("lead", "value, [offset], [default]", |b, c| shifted(b, c, lead_lag::lead_udwf())),
    Function("nth_value", "value, position", |b, mut c| {
        let [value, position] = c.take()?;
        let expr = c.clauses.over(nth_value::nth_value_udwf(), vec![value.expr, positive(b, position)?]);
        Ok(Typed { span: value.span, ..Typed::new(expr, value.data_type) })
    }),
];

fn ranking(call: &Call, function: Arc<WindowUDF>, arguments: Vec<Expr>, result: DataType) -> Result<Typed> {
    Ok(Typed::new(cast(call.clauses.over(function, arguments), result.clone()), result))
}

fn whole(binder: &mut Binder, value: Typed) -> Result<i64> {
    match binder.implicit(value, &Int64)?.constant("The count")? {
        ScalarValue::Int64(Some(count)) if i32::try_from(count).is_ok() => Ok(count),
        _ => Err(Error::invalid("The count must be an INT that is not NULL")),
    }
}

fn positive(binder: &mut Binder, value: Typed) -> Result<Expr> {
    Some(whole(binder, value)?)
        .filter(|count| *count > 0)
        .map(lit)
        .ok_or_else(|| Error::invalid("The count must be positive"))
}

fn shifted(binder: &mut Binder, call: Call, function: Arc<WindowUDF>) -> Result<Typed> {
    let mut call = call.or(1, 1).or(2, ScalarValue::Null);
    let [value, offset, default] = call.take()?;
    let data_type = if value.data_type.is_null() { default.data_type.clone() } else { value.data_type.clone() };
    let (span, value, default) = (value.span, binder.cast(value, &data_type)?, binder.implicit(default, &data_type)?);
    let offset = whole(binder, offset)?;
    let over = |value: Expr| call.clauses.over(function.clone(), vec![value, lit(offset)]);
    if offset == 0 {
        return Ok(value);
    }
    if default.as_literal().is_some() {
        let expr = call.clauses.over(function.clone(), vec![value.expr, lit(offset), default.expr]);
        return Ok(Typed { span, ..Typed::new(expr, data_type) });
    }
    // DataFusion takes only a constant default.
    let marker = if call.clauses.ignore_nulls { binder.copy(&value)?.expr } else { lit(1) };
    binder.case(vec![(Typed::boolean(over(marker).is_null()), default)], Some(Typed::new(over(value.expr), data_type)))
}
