//! Functions of numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::binary;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use datafusion::common::ScalarValue;
use datafusion::functions::math;
use datafusion::logical_expr::Operator;

use super::{Function, exactly, one};
use crate::engine::bind::{Binder, Typed, kernel, negate};
use crate::engine::kernels::arithmetic::{Operation, divide_half_up};
use crate::engine::kernels::cast::parse::Number;
use crate::engine::types::{self, MAX_PRECISION};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["abs"], 1..=1, |b, a| b.numeric(one(a)?).and_then(|value| b.builtin(math::abs(), vec![value]))),
    Function(&["negative"], 1..=1, |b, a| b.numeric(one(a)?).map(negate)),
    Function(&["mod"], 2..=2, |b, a| exactly(a).and_then(|[x, y]| b.arithmetic(x, Operation::Remainder, y))),
    Function(&["pmod"], 2..=2, pmod),
    Function(&["round"], 1..=2, round),
    Function(&["floor"], 1..=1, |b, a| to_whole(b, one(a)?, false)),
    Function(&["ceil", "ceiling"], 1..=1, |b, a| to_whole(b, one(a)?, true)),
    Function(&["sign", "signum"], 1..=1, |b, a| real(b, "sign", a, |x| Some(if x == 0.0 { x } else { x.signum() }))),
    Function(&["sqrt"], 1..=1, |b, a| real(b, "sqrt", a, |x| Some(x.sqrt()))),
    Function(&["cbrt"], 1..=1, |b, a| real(b, "cbrt", a, |x| Some(x.cbrt()))),
    Function(&["exp"], 1..=1, |b, a| real(b, "exp", a, |x| Some(x.exp()))),
    Function(&["ln", "log"], 1..=1, |b, a| real(b, "ln", a, |x| positive(x).map(f64::ln))),
    Function(&["log10"], 1..=1, |b, a| real(b, "log10", a, |x| positive(x).map(f64::log10))),
    Function(&["log2"], 1..=1, |b, a| real(b, "log2", a, |x| positive(x).map(f64::log2))),
    Function(&["sin"], 1..=1, |b, a| real(b, "sin", a, |x| Some(x.sin()))),
    Function(&["cos"], 1..=1, |b, a| real(b, "cos", a, |x| Some(x.cos()))),
    Function(&["tan"], 1..=1, |b, a| real(b, "tan", a, |x| Some(x.tan()))),
    Function(&["asin"], 1..=1, |b, a| real(b, "asin", a, |x| Some(x.asin()))),
    Function(&["acos"], 1..=1, |b, a| real(b, "acos", a, |x| Some(x.acos()))),
    Function(&["atan"], 1..=1, |b, a| real(b, "atan", a, |x| Some(x.atan()))),
    Function(&["degrees"], 1..=1, |b, a| real(b, "degrees", a, |x| Some(x.to_degrees()))),
    Function(&["radians"], 1..=1, |b, a| real(b, "radians", a, |x| Some(x.to_radians()))),
    Function(&["pow", "power"], 2..=2, |b, a| {
        Ok(kernel("pow", b.implicit_all(a, &[DataType::Float64, DataType::Float64])?, DataType::Float64, |a| {
            let (base, exponent) = (a[0].as_primitive::<Float64Type>(), a[1].as_primitive::<Float64Type>());
            Ok(Arc::new(binary::<_, _, _, Float64Type>(base, exponent, |x, y| positive_nan(x.powf(y)))?))
        }))
    }),
    Function(&["isnan"], 1..=1, |b, a| {
        Ok(kernel("isnan", b.implicit_all(a, &[DataType::Float64])?, DataType::Boolean, |a| {
            let values = a[0].as_primitive::<Float64Type>().iter();
            Ok(Arc::new(values.map(|value| Some(value.is_some_and(f64::is_nan))).collect::<BooleanArray>()))
        }))
    }),
    Function(&["pi"], 0..=0, |_, _| Ok(Typed::literal(std::f64::consts::PI))),
    Function(&["rand", "random"], 0..=0, |b, a| b.builtin(math::random(), a)),
];

/// Spark's logarithms are NULL at and below zero.
fn positive(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then_some(x)
}

/// Arrow sorts a negative NaN below every number.
fn positive_nan(x: f64) -> f64 {
    if x.is_nan() { f64::NAN } else { x }
}

fn real(
    binder: &mut Binder,
    name: &str,
    arguments: Vec<Typed>,
    function: impl Fn(f64) -> Option<f64> + Send + Sync + 'static,
) -> Result<Typed> {
    Ok(kernel(name, binder.implicit_all(arguments, &[DataType::Float64])?, DataType::Float64, move |a| {
        Ok(Arc::new(a[0].as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(|x| function(x).map(positive_nan))))
    }))
}

fn on_unscaled(
    name: &str,
    value: Typed,
    result: DataType,
    function: impl Fn(i128) -> Option<i128> + Send + Sync + 'static,
) -> Typed {
    kernel(name, [value], result.clone(), move |a| {
        let overflow =
            || Error::invalid(format!("Arithmetic overflow: the result does not fit in {}", types::name(&result)));
        let values = a[0]
            .as_primitive::<Decimal128Type>()
            .try_unary::<_, Decimal128Type, _>(|v| function(v).ok_or_else(overflow));
        Ok(Arc::new(values?.with_data_type(result.clone())) as ArrayRef)
    })
}

fn pmod(binder: &mut Binder, arguments: Vec<Typed>) -> Result<Typed> {
    let [value, modulus] = exactly(arguments)?;
    let (divisor, addend) = (binder.copy(&modulus)?, binder.copy(&modulus)?);
    let remainder = binder.arithmetic(value, Operation::Remainder, divisor)?;
    let (tested, shifted) = (binder.copy(&remainder)?, binder.copy(&remainder)?);
    let is_negative = binder.compare(tested, Operator::Lt, Typed::literal(0i8))?;
    let shifted = binder.arithmetic(shifted, Operation::Add, addend)?;
    let shifted = binder.arithmetic(shifted, Operation::Remainder, modulus)?;
    binder.case(vec![(is_negative, shifted)], Some(remainder))
}

/// Rounds a half away from zero.
fn round(binder: &mut Binder, mut arguments: Vec<Typed>) -> Result<Typed> {
    let value = binder.numeric(arguments.remove(0))?;
    let places = binder.implicit(arguments.pop().unwrap_or(Typed::literal(0)), &DataType::Int32)?;
    let places = match places.as_literal() {
        Some(ScalarValue::Int32(Some(places))) if places.unsigned_abs() < MAX_PRECISION.into() => *places as i8,
        Some(ScalarValue::Int32(None)) => return Typed::null(&value.data_type),
        _ => return Err(Error::invalid("The number of places must be a constant from -37 to 37")),
    };
    let (name, data_type) = (format!("round_to_{places}"), value.data_type.clone());
    let Some((precision, scale)) = types::as_decimal(&data_type) else {
        let single = data_type == DataType::Float32;
        let rounded = real(binder, &format!("{name}_{data_type}"), vec![value], move |x| {
            // Spark rounds the digits that it would print, not the binary value.
            let digits = if single { format!("{:e}", x as f32) } else { format!("{x:e}") };
            let unscaled = Number::parse(&digits).and_then(|number| number.to_decimal(MAX_PRECISION, places));
            unscaled.map_or(Some(x), |unscaled| format!("{unscaled}e{}", -places).parse().ok())
        })?;
        return binder.cast(rounded, &data_type);
    };
    let whole = precision as i8 - scale + 1;
    let (precision, kept) =
        if places < 0 { (whole.max(1 - places), 0) } else { (whole + scale.min(places), scale.min(places)) };
    let precision = (precision as u8).min(MAX_PRECISION);
    let decimal = binder.cast(value, &DataType::Decimal128((whole - 1 + scale) as u8, scale))?;
    let (down, up) = (10i128.checked_pow((scale - places).max(0) as u32), 10i128.pow((-places).max(0) as u32));
    let rounded = on_unscaled(&name, decimal, DataType::Decimal128(precision, kept), move |unscaled| {
        let rounded = down.map_or(Some(0), |down| divide_half_up(unscaled, down))?.checked_mul(up)?;
        (rounded.unsigned_abs() < 10u128.pow(precision.into())).then_some(rounded)
    });
    if data_type.is_integer() { binder.cast(rounded, &data_type) } else { Ok(rounded) }
}

fn to_whole(binder: &mut Binder, value: Typed, up: bool) -> Result<Typed> {
    let name = if up { "ceil" } else { "floor" };
    let value = binder.numeric(value)?;
    match value.data_type {
        DataType::Decimal128(_, 0) => Ok(value),
        DataType::Decimal128(precision, scale) => {
            let (unit, result) = (10i128.pow(scale as u32), DataType::Decimal128(precision - scale as u8 + 1, 0));
            Ok(on_unscaled(name, value, result, move |v| {
                Some(if up { -(-v).div_euclid(unit) } else { v.div_euclid(unit) })
            }))
        }
        DataType::Float32 | DataType::Float64 => {
            let whole = real(binder, name, vec![value], move |x| Some(if up { x.ceil() } else { x.floor() }))?;
            binder.cast(whole, &DataType::Int64)
        }
        _ => binder.cast(value, &DataType::Int64),
    }
}
