//! Casts among numbers and booleans. Integers wrap, decimals round half up, and a decimal that overflows is NULL.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, PrimitiveArray};
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType as ArrowType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type,
};

use super::{no_conversion, parse};
use crate::Result;
use crate::spec::DataType;
use crate::spec::TypeKind::{self, *};

pub(super) fn convert(array: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    let converted = match (&from.kind, &to.kind) {
        (Boolean, _) => return super::convert(cast(array, &ArrowType::Int32)?, &DataType::nullable(Int), to),
        (TinyInt | SmallInt | Int | BigInt, Boolean | Decimal { .. }) | (Decimal { .. }, Decimal { .. }) => {
            Some(cast(array, &to.to_arrow())?)
        }
        (TinyInt, to) => from_integers::<Int8Type>(array.as_primitive(), to, i64::from),
        (SmallInt, to) => from_integers::<Int16Type>(array.as_primitive(), to, i64::from),
        (Int, to) => from_integers::<Int32Type>(array.as_primitive(), to, i64::from),
        (BigInt, to) => from_integers::<Int64Type>(array.as_primitive(), to, i64::from),
        (Float, _) => from_floats::<Float32Type>(array.as_primitive(), to, f64::from),
        (Double, _) => from_floats::<Float64Type>(array.as_primitive(), to, f64::from),
        (&Decimal { precision: ..=18, scale }, Float | Double) => {
            let unit = 10i64.pow(scale.into()) as f64;
            from_floats::<Decimal128Type>(array.as_primitive(), to, |value| value as i64 as f64 / unit)
        }
        // Dividing would round twice.
        (&Decimal { scale, .. }, Float | Double) => from_floats::<Decimal128Type>(array.as_primitive(), to, |value| {
            format!("{value}e-{scale}").parse().unwrap_or(f64::NAN)
        }),
        (&Decimal { scale, .. }, to) => {
            let unit = 10i128.pow(scale.into());
            from_integers::<Decimal128Type>(array.as_primitive(), to, |value| (value / unit) as i64)
        }
        _ => None,
    };
    converted.ok_or_else(|| no_conversion(from, to))
}

fn from_integers<T: ArrowPrimitiveType>(
    array: &PrimitiveArray<T>,
    to: &TypeKind,
    long: impl Fn(T::Native) -> i64,
) -> Option<ArrayRef> {
    Some(match to {
        TinyInt => Arc::new(array.unary::<_, Int8Type>(|value| long(value) as i8)),
        SmallInt => Arc::new(array.unary::<_, Int16Type>(|value| long(value) as i16)),
        Int => Arc::new(array.unary::<_, Int32Type>(|value| long(value) as i32)),
        BigInt => Arc::new(array.unary::<_, Int64Type>(long)),
        Float => Arc::new(array.unary::<_, Float32Type>(|value| long(value) as f32)),
        Double => Arc::new(array.unary::<_, Float64Type>(|value| long(value) as f64)),
        _ => return None,
    })
}

fn from_floats<T: ArrowPrimitiveType>(
    array: &PrimitiveArray<T>,
    to: &DataType,
    double: impl Fn(T::Native) -> f64,
) -> Option<ArrayRef> {
    Some(match to.kind {
        // Java saturates at 32 bits, and wraps from there.
        TinyInt | SmallInt | Int => from_integers(array, &to.kind, |value| (double(value) as i32).into())?,
        BigInt => Arc::new(array.unary::<_, Int64Type>(|value| double(value) as i64)),
        Float => Arc::new(array.unary::<_, Float32Type>(|value| double(value) as f32)),
        Double => Arc::new(array.unary::<_, Float64Type>(double)),
        // Rounding starts from the shortest digits that print, so 1.005 becomes 1.01.
        Decimal { precision, scale } => {
            let round = |value| parse::decimal(&format!("{:e}", double(value)), precision, scale).flatten();
            Arc::new(array.unary_opt::<_, Decimal128Type>(round).with_data_type(to.to_arrow()))
        }
        _ => return None,
    })
}
