//! Functions of numbers.

use std::f64::consts::{E, LN_2, PI, TAU};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::DataType::{self, Boolean, Float64, Int32, Int64};
use arrow::datatypes::Float64Type;
use datafusion::functions::math;
use datafusion::logical_expr::Operator;

use super::call::ANY;
use super::{Call, Function, interval};
use crate::engine::bind::{Binder, Typed, negate};
use crate::engine::kernels::arithmetic::Operation;
use crate::engine::kernels::cast::CastMode;
use crate::engine::kernels::interval::{Span, is_interval};
use crate::engine::kernels::rows::{Row, Value, checked, ok};
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("abs", "number", |b, mut c| {
        let (span, data_type) = (c.arguments[0].span, c.type_of(0));
        if Span::widest(&data_type).is_some() {
            return Ok(Typed { span, ..c.rows(b, &[ANY], data_type, |r| checked(r.int(0).checked_abs()))? });
        }
        b.numeric(c.one()?).and_then(|value| b.builtin(math::abs(), vec![value]))
    }),
    Function("negative", "number", |b, mut c| b.signed(c.one()?).map(negate)),
    Function("positive", "number", |b, mut c| b.signed(c.one()?)),
    Function("sign signum", "number", |b, mut c| {
        if Span::widest(&c.type_of(0)).is_some() {
            c = c.one().map(|value| c.with([interval::count(value)]))?;
        }
        real(b, c, |x| if x == 0.0 { x } else { x.signum() })
    }),
    Function("mod", "dividend, divisor", |b, mut c| {
        c.take().and_then(|[x, y]| b.arithmetic(x, Operation::Remainder, y))
    }),
    Function("div", "dividend, divisor", |b, mut c| c.take().and_then(|[x, y]| b.integer_divide(x, y))),
    Function("pmod", "dividend, divisor", pmod),
    Function("try_add", "left, right", |b, c| attempt(b, c, Operation::Add)),
    Function("try_subtract", "left, right", |b, c| attempt(b, c, Operation::Subtract)),
    Function("try_multiply", "left, right", |b, c| attempt(b, c, Operation::Multiply)),
    Function("try_divide", "dividend, divisor", |b, c| attempt(b, c, Operation::Divide)),
    Function("sqrt", "number", |b, c| real(b, c, f64::sqrt)),
    Function("cbrt", "number", |b, c| real(b, c, f64::cbrt)),
    Function("exp", "number", |b, c| real(b, c, f64::exp)),
    Function("expm1", "number", |b, c| real(b, c, f64::exp_m1)),
    Function("ln", "number", |b, c| logarithm(b, c, 0.0, f64::ln)),
    Function("log10", "number", |b, c| logarithm(b, c, 0.0, f64::log10)),
    Function("log2", "number", |b, c| logarithm(b, c, 0.0, |x| x.ln() / LN_2)),
    Function("log1p", "number", |b, c| logarithm(b, c, -1.0, f64::ln_1p)),
    Function("log", "[base], number", |b, c| match c.len() {
        1 => logarithm(b, c, 0.0, f64::ln),
        _ => c.rows(b, &[Float64], Float64, |r| match (r.double(0), r.double(1)) {
            (base, x) if base <= 0.0 || x <= 0.0 => Ok(Value::Null),
            (base, x) => ok(x.ln() / base.ln()),
        }),
    }),
    Function("sin", "radians", |b, c| real(b, c, f64::sin)),
    Function("cos", "radians", |b, c| real(b, c, f64::cos)),
    Function("tan", "radians", |b, c| real(b, c, f64::tan)),
    Function("cot", "radians", |b, c| real(b, c, |x| 1.0 / x.tan())),
    Function("sec", "radians", |b, c| real(b, c, |x| 1.0 / x.cos())),
    Function("csc", "radians", |b, c| real(b, c, |x| 1.0 / x.sin())),
    Function("asin", "number", |b, c| real(b, c, f64::asin)),
    Function("acos", "number", |b, c| real(b, c, f64::acos)),
    Function("atan", "number", |b, c| real(b, c, f64::atan)),
    Function("sinh", "number", |b, c| real(b, c, f64::sinh)),
    Function("cosh", "number", |b, c| real(b, c, f64::cosh)),
    Function("tanh", "number", |b, c| real(b, c, f64::tanh)),
    // Spark's own formulas, which overflow and round where the library's do not.
    Function("asinh", "number", |b, c| {
        real(b, c, |x| if x.is_infinite() { x } else { (x + (x * x + 1.0).sqrt()).ln() })
    }),
    Function("acosh", "number", |b, c| real(b, c, |x| (x + (x * x - 1.0).sqrt()).ln())),
    Function("atanh", "number", |b, c| real(b, c, |x| 0.5 * (x.ln_1p() - (-x).ln_1p()))),
    Function("degrees", "radians", |b, c| real(b, c, f64::to_degrees)),
    Function("radians", "degrees", |b, c| real(b, c, f64::to_radians)),
    Function("rint", "number", |b, c| real(b, c, f64::round_ties_even)),
    Function("atan2", "y, x", |b, c| {
        c.rows(b, &[Float64], Float64, |r| ok((r.double(0) + 0.0).atan2(r.double(1) + 0.0)))
    }),
    Function("hypot", "x, y", |b, c| c.rows(b, &[Float64], Float64, |r| ok(r.double(0).hypot(r.double(1))))),
    Function("pow power", "base, exponent", |b, c| {
        c.rows(b, &[Float64], Float64, |r| match (r.double(0), r.double(1)) {
            // C gives 1 for these.
            (base, exponent) if base.abs() == 1.0 && !exponent.is_finite() => ok(f64::NAN),
            (base, exponent) => ok(base.powf(exponent)),
        })
    }),
    Function("isnan", "number", |b, c| {
        c.cast(b, &[Float64])?.arrays(Boolean, |a| {
            let values = a[0].as_primitive::<Float64Type>().iter();
            Ok(Arc::new(values.map(|value| Some(value.is_some_and(f64::is_nan))).collect::<BooleanArray>()))
        })
    }),
    Function("factorial", "number", |b, c| c.builtin(b, &[Int32], datafusion_spark::function::math::factorial())),
    Function("width_bucket", "value, low, high, buckets", |b, mut c| {
        c.arguments = c.arguments.into_iter().map(interval::count).collect();
        c.rows(b, &[Float64, Float64, Float64, Int64], Int64, width_bucket)
    }),
    Function("pi", "", |_, _| Ok(Typed::literal(PI))),
    Function("e", "", |_, _| Ok(Typed::literal(E))),
    Function("rand random", "[seed]", |b, c| unseeded(c)?.builtin(b, &[], math::random())),
    Function("randn", "[seed]", |b, c| {
        let uniform = [b.builtin(math::random(), Vec::new())?, b.builtin(math::random(), Vec::new())?];
        let normal = |u: f64, v: f64| (-2.0 * (1.0 - u).ln()).sqrt() * (TAU * v).cos();
        unseeded(c)?.with(uniform).rows(b, &[Float64], Float64, move |r| ok(normal(r.double(0), r.double(1))))
    }),
];

/// Spark's numbers for a seed depend on how it splits the rows, so they cannot be repeated here.
fn unseeded(call: Call) -> Result<Call> {
    if call.arguments.is_empty() { Ok(call) } else { Err(Error::unsupported("A seed (use hash or xxhash64 of a key)")) }
}

/// Arrow sorts a negative NaN below every number.
fn positive_nan(x: f64) -> f64 {
    if x.is_nan() { f64::NAN } else { x }
}

fn real(binder: &mut Binder, call: Call, function: fn(f64) -> f64) -> Result<Typed> {
    call.cast(binder, &[Float64])?.arrays(Float64, move |a| {
        Ok(Arc::new(a[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(|x| positive_nan(function(x)))))
    })
}

/// NULL at and below `pole`.
fn logarithm(binder: &mut Binder, call: Call, pole: f64, function: fn(f64) -> f64) -> Result<Typed> {
    call.cast(binder, &[Float64])?.arrays(Float64, move |a| -> Result<ArrayRef> {
        let value = |x: f64| if x <= pole { None } else { Some(positive_nan(function(x))) };
        Ok(Arc::new(a[0].as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(value)))
    })
}

fn pmod(binder: &mut Binder, mut call: Call) -> Result<Typed> {
    let [value, modulus] = call.take()?;
    let (divisor, addend) = (binder.copy(&modulus)?, binder.copy(&modulus)?);
    let remainder = binder.arithmetic(value, Operation::Remainder, divisor)?;
    let (tested, shifted) = (binder.copy(&remainder)?, binder.copy(&remainder)?);
    let is_negative = binder.compare(tested, Operator::Lt, Typed::literal(0i8))?;
    let shifted = binder.arithmetic(shifted, Operation::Add, addend)?;
    let shifted = binder.arithmetic(shifted, Operation::Remainder, modulus)?;
    let shifted = binder.cast(shifted, &remainder.data_type)?;
    binder.case(vec![(is_negative, shifted)], Some(remainder))
}

/// NULL where the operation fails, or a string is no number.
fn attempt(binder: &mut Binder, mut call: Call, operation: Operation) -> Result<Typed> {
    let [mut left, mut right] = call.take()?;
    if let Some(number) = types::common(&left.data_type, &right.data_type).filter(DataType::is_numeric) {
        let mut read = |value: Typed| match value.data_type {
            DataType::Utf8 => binder.cast_as(value, &number, CastMode::Try),
            _ => Ok(value),
        };
        (left, right) = (read(left)?, read(right)?);
    }
    if operation == Operation::Divide && right.as_literal().is_none() && !is_interval(&right.data_type) {
        // Zeros are too common to be found by failing.
        right = super::call(binder, "nullif", vec![right, Typed::literal(0i8)])?;
    }
    Ok(binder.arithmetic(left, operation, right)?.lenient())
}

fn width_bucket<'a>(row: &Row<'a>) -> Result<Value<'a>> {
    let (value, low, high, buckets) = (row.double(0), row.double(1), row.double(2), row.int(3));
    if !(1..i64::MAX).contains(&buckets) || value.is_nan() || low == high || !low.is_finite() || !high.is_finite() {
        return Ok(Value::Null);
    }
    let (before, after) = if low < high { (value < low, value >= high) } else { (value > low, value <= high) };
    ok(match (before, after) {
        (true, _) => 0,
        (_, true) => buckets + 1,
        _ => ((buckets as f64 * (value - low) / (high - low)) as i64).wrapping_add(1),
    })
}
