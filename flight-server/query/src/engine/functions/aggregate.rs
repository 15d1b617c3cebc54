//! Aggregates that count, add, pick and collect.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType::{self, Boolean, Decimal128, Float64, Int64};
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use datafusion::functions_aggregate::{array_agg, average, bit_and_or_xor, count, first_last, min_max, sum};
use datafusion::functions_window::nth_value;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{AggregateUDF, Expr, cast, lit};
use itertools::Itertools;

use super::call::{check_order, expected};
use super::{Call, Clauses, Function, interval, make_struct};
use crate::engine::bind::{Binder, Typed, decimal_arithmetic, kernel, without_negative_zero};
use crate::engine::kernels::arithmetic::{Operation, check_precision};
use crate::engine::kernels::cast::CastMode;
use crate::engine::kernels::collection::field;
use crate::engine::kernels::interval::Span;
use crate::engine::kernels::items::{Items, Picks, encode};
use crate::engine::kernels::moment::is_instant;
use crate::engine::kernels::sum::CheckedSum;
use crate::engine::types::{self, MAX_PRECISION};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("count", "value, ...", |b, mut c| {
        let value =
            if c.len() == 1 { c.one()? } else { all_present(b, std::mem::take(&mut c.arguments), c.clauses.distinct)? };
        Ok(count(value, &c.clauses))
    }),
    Function("count_if", "condition", |b, mut c| {
        Ok(count(b.case(vec![(c.one()?, Typed::literal(1))], None)?, &c.clauses))
    }),
    // An exact count is within any error that the caller allows.
    Function("approx_count_distinct", "value, [error]", |_, mut c| {
        Ok(count(c.arguments.swap_remove(0), &Clauses { distinct: true, ..c.clauses }))
    }),
    Function("sum", "number", |b, mut c| total(b, c.one()?, &c.clauses, CastMode::Strict)),
    Function("try_sum", "number", |b, mut c| total(b, c.one()?, &c.clauses, CastMode::Try)),
    Function("avg mean", "number", |b, mut c| mean(b, c.one()?, &c.clauses, CastMode::Strict)),
    Function("try_avg", "number", |b, mut c| mean(b, c.one()?, &c.clauses, CastMode::Try)),
    Function("min", "value", |b, mut c| extreme(b, c.one()?, &c.clauses, false)),
    Function("max", "value", |b, mut c| extreme(b, c.one()?, &c.clauses, true)),
    Function("min_by", "value, key", |b, c| extreme_by(b, c, false)),
    Function("max_by", "value, key", |b, c| extreme_by(b, c, true)),
    Function("bool_and every", "condition", |b, mut c| {
        b.implicit(c.one()?, &Boolean).and_then(|v| extreme(b, v, &c.clauses, false))
    }),
    Function("bool_or any some", "condition", |b, mut c| {
        b.implicit(c.one()?, &Boolean).and_then(|v| extreme(b, v, &c.clauses, true))
    }),
    Function("bit_and", "integer", |_, c| bitwise(c, bit_and_or_xor::bit_and_udaf())),
    Function("bit_or", "integer", |_, c| bitwise(c, bit_and_or_xor::bit_or_udaf())),
    Function("bit_xor", "integer", |_, c| bitwise(c, bit_and_or_xor::bit_xor_udaf())),
    Function("first first_value any_value", "value, [ignore_nulls]", |_, c| pick(c, false)),
    Function("last last_value", "value, [ignore_nulls]", |_, c| pick(c, true)),
    Function("collect_list array_agg", "value", |b, mut c| collect_or_empty(b, c.one()?, &c.clauses)),
    Function("collect_set", "value", |b, mut c| {
        check_order(&c.type_of(0))?;
        collect_or_empty(b, c.one()?, &Clauses { distinct: true, ..c.clauses })
    }),
];

/// DISTINCT must see 0.0 and -0.0 as one value.
pub(super) fn input(value: Typed, clauses: &Clauses) -> Expr {
    if clauses.distinct { without_negative_zero(value) } else { value }.expr
}

pub(super) fn count(value: Typed, clauses: &Clauses) -> Typed {
    Typed::new(clauses.aggregate(count::count_udaf(), vec![input(value, clauses)]), Int64)
}

/// NULL if any of the values is, and otherwise all of them if `whole`.
pub(super) fn all_present(binder: &mut Binder, values: Vec<Typed>, whole: bool) -> Result<Typed> {
    let tests = values.iter().map(|value| Ok(binder.copy(value)?.expr.is_not_null())).collect::<Result<Vec<_>>>()?;
    let test = tests.into_iter().tree_reduce(Expr::and).unwrap_or_default();
    let named =
        values.into_iter().enumerate().map(|(position, value)| (position.to_string(), without_negative_zero(value)));
    let value = if whole { make_struct(named.collect())? } else { Typed::literal(1) };
    binder.case(vec![(Typed::boolean(test), value)], None)
}

fn total(binder: &mut Binder, value: Typed, clauses: &Clauses, mode: CastMode) -> Result<Typed> {
    if Span::widest(&value.data_type).is_some() {
        let total = total(binder, interval::count(value.clone()), clauses, mode)?;
        return Ok(interval::of_count(binder, total, &value)?.lenient_if(mode));
    }
    let value = binder.numeric(value)?;
    let (precision, scale) = match value.data_type {
        Decimal128(precision, scale) => (precision, scale),
        Int64 => {
            // Arrow's cast would check the precision of every value.
            let wide = kernel("widened", [value], Decimal128(20, 0), |arrays| {
                let wide = arrays[0].as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
                Ok(Arc::new(wide.with_data_type(Decimal128(20, 0))))
            });
            let total = total(binder, wide, clauses, mode)?;
            return binder.cast_as(total, &Int64, mode);
        }
        DataType::Float32 | Float64 => {
            let value = input(binder.cast(value, &Float64)?, clauses);
            return Ok(clauses.irreversible(sum::sum_udaf(), vec![value], Float64));
        }
        _ => {
            let value = binder.cast(value, &Int64)?.expr;
            return Ok(Typed::new(clauses.aggregate(sum::sum_udaf(), vec![value]), Int64));
        }
    };
    let data_type = Decimal128((precision + 10).min(MAX_PRECISION), scale);
    // With ten digits to spare, no table is large enough to overflow.
    let total = if precision + 10 <= MAX_PRECISION {
        return Ok(Typed::new(clauses.aggregate(sum::sum_udaf(), vec![value.expr]), data_type));
    } else if clauses.distinct {
        let wide = cast(value.expr, DataType::Decimal256(MAX_PRECISION, scale));
        cast(clauses.aggregate(sum::sum_udaf(), vec![wide]), data_type.clone())
    } else {
        clauses.aggregate(Arc::new(CheckedSum::new(data_type.clone()).into()), vec![value.expr])
    };
    let check = |arrays: &[ArrayRef]| check_precision(&arrays[0], "the sum").map(|()| arrays[0].clone());
    Ok(kernel("within_precision", [Typed::new(total, data_type.clone())], data_type, check).lenient_if(mode))
}

pub(super) fn mean(binder: &mut Binder, value: Typed, clauses: &Clauses, mode: CastMode) -> Result<Typed> {
    let data_type = value.data_type.clone();
    if !matches!(data_type, Decimal128(..)) && Span::widest(&data_type).is_none() {
        let value =
            if is_instant(&data_type) { binder.cast(value, &Float64) } else { binder.implicit(value, &Float64) };
        let value = vec![input(value?, clauses)];
        return Ok(match data_type {
            DataType::Int8 | DataType::Int16 | DataType::Int32 => {
                Typed::new(clauses.aggregate(average::avg_udaf(), value), Float64)
            }
            _ => clauses.irreversible(average::avg_udaf(), value, Float64),
        });
    }
    let rows = count(binder.copy(&value)?, clauses);
    let (total, rows) = (total(binder, value, clauses, mode)?, binder.cast(rows, &Decimal128(20, 0))?);
    let Decimal128(precision, scale) = data_type else { return binder.arithmetic(total, Operation::Divide, rows) };
    let result = ((precision + 4).min(MAX_PRECISION), (scale + 4).min(MAX_PRECISION as i8));
    Ok(decimal_arithmetic(total, Operation::Divide, rows, result).lenient_if(mode))
}

fn extreme(binder: &mut Binder, value: Typed, clauses: &Clauses, largest: bool) -> Result<Typed> {
    let function = if largest { min_max::max_udaf() } else { min_max::min_udaf() };
    let (data_type, span) = (value.data_type.clone(), value.span);
    check_order(&data_type)?;
    let clauses = &Clauses { distinct: false, ..clauses.clone() };
    if data_type.is_nested() {
        // DataFusion's MIN and MAX skip the NULLs inside a struct or array, where Spark sorts them lowest.
        let key = binder.copy(&value)?;
        return extreme_by(binder, Call { clauses: clauses.clone(), ..Call::default() }.with([value, key]), largest);
    }
    if data_type == Boolean {
        let number = binder.cast(value, &DataType::Int8)?;
        return extreme(binder, number, clauses, largest).and_then(|best| binder.cast(best, &Boolean));
    }
    if !data_type.is_floating() {
        return Ok(Typed { span, ..Typed::new(clauses.aggregate(function, vec![value.expr]), data_type) });
    }
    // DataFusion's grouped MIN and MAX mishandle NaN and the infinities, so compare integers of the same order.
    let flip = |bits: i64| bits ^ (((bits >> 63) as u64) >> 1) as i64;
    let rank = kernel("float_rank", [binder.cast(value, &Float64)?], Int64, move |arrays| {
        let rank = |v: f64| flip(if v.is_nan() { f64::NAN } else { v }.to_bits() as i64);
        Ok(Arc::new(arrays[0].as_primitive::<Float64Type>().unary::<_, Int64Type>(rank)))
    });
    let best = Typed::new(clauses.aggregate(function, vec![rank.expr]), Int64);
    let best = kernel("float_of_rank", [best], Float64, move |arrays| {
        Ok(Arc::new(arrays[0].as_primitive::<Int64Type>().unary::<_, Float64Type>(|v| f64::from_bits(flip(v) as u64))))
    });
    binder.cast(best, &data_type)
}

/// Rows whose key is NULL do not count.
fn extreme_by(binder: &mut Binder, mut call: Call, largest: bool) -> Result<Typed> {
    let [value, key] = call.take()?;
    check_order(&key.data_type)?;
    let (data_type, span, has_key) = (value.data_type.clone(), value.span, binder.copy(&key)?.expr.is_not_null());
    let filter = Some(call.clauses.filter.take().into_iter().fold(has_key, Expr::and));
    let clauses = Clauses { filter, distinct: false, ..call.clauses };
    if clauses.window.is_none() {
        let order = match key.data_type.is_nested() {
            true => kernel("sort_key", [key], DataType::Binary, |a| Ok(Arc::new(encode(&a[0])?.try_into_binary()?))),
            false => key,
        };
        let mut best = clauses.aggregate(first_last::first_value_udaf(), vec![value.expr]);
        if let Expr::AggregateFunction(best) = &mut best {
            best.params.order_by = vec![Sort::new(order.expr, !largest, false)];
        }
        return Ok(Typed { span, ..Typed::new(best, data_type) });
    }
    // An aggregate over a window takes no order of its own.
    let pairs = collect(make_struct(vec![("value".into(), value), ("key".into(), key)])?, &clauses);
    Ok(kernel(if largest { "max_by" } else { "min_by" }, [pairs], data_type, move |a| {
        let (values, keys) = ([field(&a[0], 0)?], [field(&a[0], 1)?]);
        let keys = Items::new(&keys, 1)?;
        let key = keys.keys()?;
        let best = |row| match keys.of(0, row).filter(|_| !keys.lacks([0], row)) {
            all if largest => all.max_by_key(|&item| key(item)),
            all => all.rev().min_by_key(|&item| key(item)),
        };
        Items::new(&values, 1)?.take(&(0..keys.rows()).map(best).collect::<Picks>())
    }))
}

fn bitwise(mut call: Call, function: Arc<AggregateUDF>) -> Result<Typed> {
    let value = call.one()?;
    if !value.data_type.is_integer() {
        return Err(expected("an integer", &value));
    }
    Ok(call.clauses.irreversible(function, vec![value.expr], value.data_type))
}

fn pick(mut call: Call, last: bool) -> Result<Typed> {
    call.clauses.ignore_nulls |= call.flag(1)?.unwrap_or(false);
    let Typed { expr, data_type, span, .. } = call.one()?;
    let picked = match (&call.clauses.window, last) {
        (Some(_), _) if call.clauses.filter.is_some() => {
            return Err(Error::unsupported("FILTER on this function of a window"));
        }
        (Some(_), true) => call.clauses.over(nth_value::last_value_udwf(), vec![expr]),
        (Some(_), false) => call.clauses.over(nth_value::first_value_udwf(), vec![expr]),
        (None, true) => call.clauses.aggregate(first_last::last_value_udaf(), vec![expr]),
        (None, false) => call.clauses.aggregate(first_last::first_value_udaf(), vec![expr]),
    };
    Ok(Typed { span, ..Typed::new(picked, data_type) })
}

/// The values that are not NULL. NULL if there are no rows.
pub(super) fn collect(value: Typed, clauses: &Clauses) -> Typed {
    // DataFusion does not see that values of the type void are NULL.
    let filter = if value.data_type.is_null() { Some(lit(false)) } else { clauses.filter.clone() };
    let (clauses, data_type) =
        (Clauses { ignore_nulls: true, filter, ..clauses.clone() }, types::list(value.data_type.clone()));
    Typed::new(clauses.aggregate(array_agg::array_agg_udaf(), vec![input(value, &clauses)]), data_type)
}

fn collect_or_empty(binder: &mut Binder, value: Typed, clauses: &Clauses) -> Result<Typed> {
    let empty = super::call(binder, "array", Vec::new())?;
    super::call(binder, "coalesce", vec![collect(value, clauses), empty])
}
