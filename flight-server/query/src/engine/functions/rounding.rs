//! Rounding, with Spark's result types.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::DataType::{self, Decimal128, Float32, Float64, Int32, Int64};
use arrow::datatypes::{Decimal128Type, Float64Type, Int64Type};
use datafusion::common::ScalarValue;

use super::{Call, Function};
use crate::engine::bind::{Binder, Typed, kernel};
use crate::engine::kernels::number::{Number, Rounding};
use crate::engine::types::{self, MAX_PRECISION};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("round", "number, [places]", |b, c| round(b, c.or(1, 0), Rounding::HalfUp)),
    Function("bround", "number, [places]", |b, c| round(b, c.or(1, 0), Rounding::HalfEven)),
    Function("floor", "number, [places]", |b, c| directed(b, c, Rounding::Floor)),
    Function("ceil ceiling", "number, [places]", |b, c| directed(b, c, Rounding::Ceiling)),
];

fn round(binder: &mut Binder, mut call: Call, rounding: Rounding) -> Result<Typed> {
    let [value, places] = call.take()?;
    let value = binder.numeric(value)?;
    let places = match binder.implicit(places, &Int32)?.constant("The number of places")? {
        // No number has digits further out.
        ScalarValue::Int32(Some(places)) => places.clamp(-400, 400),
        _ => return Typed::null(&value.data_type),
    };
    let (name, data_type) = (format!("{}_to_{places}", call.name), value.data_type.clone());
    let Some((precision, scale)) = types::as_decimal(&data_type) else {
        let doubles = [binder.cast(value, &Float64)?];
        let rounded = kernel(name, doubles, Float64, move |a| {
            let doubles = a[0].as_primitive::<Float64Type>();
            Ok(Arc::new(doubles.unary::<_, Float64Type>(|x| round_double(x, places, rounding))))
        });
        return binder.cast(rounded, &data_type);
    };
    let value = binder.cast(value, &Decimal128(precision, scale))?;
    let (whole, kept) = (i32::from(precision) - i32::from(scale) + 1, places.clamp(0, scale.into()));
    let precision = (whole + kept).max(1 - places).min(MAX_PRECISION.into());
    let rounded = round_decimal(name, value, places, rounding, (precision as u8, kept as i8));
    if data_type.is_integer() { binder.cast(rounded, &data_type) } else { Ok(rounded) }
}

/// Spark rounds the digits that it would print, not the binary value.
fn round_double(x: f64, places: i32, rounding: Rounding) -> f64 {
    // Away from a tie the two agree.
    if (0..=15).contains(&places) {
        let unit = 10f64.powi(places);
        let scaled = x * unit;
        if scaled.abs() < 1e12 && (scaled.fract().abs() - 0.5).abs() > 1e-3 {
            return scaled.round() / unit + 0.0;
        }
    }
    Number::of_double(x).map_or(x, |number| number.round(places.into(), rounding).to_double())
}

fn round_decimal(name: String, value: Typed, places: i32, rounding: Rounding, (precision, scale): (u8, i8)) -> Typed {
    let result = Decimal128(precision, scale);
    kernel(name, [value], result.clone(), move |a| {
        let decimals = a[0].as_primitive::<Decimal128Type>();
        let dropped = (i32::from(decimals.scale()) - places).max(0).unsigned_abs();
        let (zeros, limit) = (10i128.saturating_pow((-places).max(0).unsigned_abs()), 10u128.pow(precision.into()));
        let rounded = decimals.try_unary::<_, Decimal128Type, _>(|unscaled| {
            let rounded = rounding.shorten(unscaled, dropped).checked_mul(zeros);
            rounded.filter(|rounded| rounded.unsigned_abs() < limit).ok_or_else(|| {
                Error::invalid(format!("Arithmetic overflow: the result does not fit in {}", types::name(&result)))
            })
        });
        Ok(Arc::new(rounded?.with_data_type(result.clone())))
    })
}

fn directed(binder: &mut Binder, mut call: Call, rounding: Rounding) -> Result<Typed> {
    let value = binder.numeric(call.arguments.remove(0))?;
    if let Some(places) = call.arguments.pop() {
        let (precision, scale) = types::decimal_for(&value.data_type);
        let value = binder.cast(value, &Decimal128(precision, scale))?;
        return round(binder, call.with([value, places]), rounding);
    }
    match value.data_type {
        DataType::Decimal128(_, 0) => Ok(value),
        DataType::Decimal128(precision, scale) => {
            Ok(round_decimal(call.name.into(), value, 0, rounding, (precision - scale as u8 + 1, 0)))
        }
        // As in Java, a value out of range becomes the nearest BIGINT.
        Float32 | Float64 => call.with([value]).cast(binder, &[Float64])?.arrays(Int64, move |a| {
            let whole = |x: f64| if rounding == Rounding::Floor { x.floor() } else { x.ceil() } as i64;
            Ok(Arc::new(a[0].as_primitive::<Float64Type>().unary::<_, Int64Type>(whole)))
        }),
        _ => binder.cast(value, &Int64),
    }
}
