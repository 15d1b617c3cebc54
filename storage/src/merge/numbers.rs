//! `sum` and `product`, with Java's arithmetic, so that both read the same files alike: integers wrap.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, PrimitiveArray};
use arrow::datatypes::{
    DataType, Decimal128Type, DecimalType, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type, i256,
};

use super::aggregate::{Aggregate, Function};
use super::fold::ColumnFold;
use crate::{Error, Result};

pub(super) fn fold(fold: &ColumnFold, values: &ArrayRef) -> Result<ArrayRef> {
    match *values.data_type() {
        DataType::Int8 => plain::<Int8Type>(fold, values),
        DataType::Int16 => plain::<Int16Type>(fold, values),
        DataType::Int32 => plain::<Int32Type>(fold, values),
        DataType::Int64 => plain::<Int64Type>(fold, values),
        DataType::Float32 => plain::<Float32Type>(fold, values),
        DataType::Float64 => plain::<Float64Type>(fold, values),
        DataType::Decimal128(precision, scale) => decimal(fold, values, precision, scale),
        ref other => Err(Error::internal(format!("{other} is not a number"))),
    }
}

fn plain<T: ArrowPrimitiveType>(fold: &ColumnFold, values: &ArrayRef) -> Result<ArrayRef> {
    if fold.rule.function == Function::Sum {
        return run::<T>(fold, values, |a, b| Some(a.add_wrapping(b)), |a, b| Ok(Some(a.sub_wrapping(b))));
    }
    let divide = |a: T::Native, b: T::Native| match b.is_zero() && T::DATA_TYPE.is_integer() {
        true => Err(retracted_zero()),
        false => Ok(Some(a.div_wrapping(b))),
    };
    run::<T>(fold, values, |a, b| Some(a.mul_wrapping(b)), divide)
}

/// A result beyond the precision is NULL, except that Java lets sums of up to 18 digits use all 64 bits.
fn decimal(fold: &ColumnFold, values: &ArrayRef, precision: u8, scale: i8) -> Result<ArrayRef> {
    let fits = move |value: &i128| Decimal128Type::is_valid_decimal_precision(*value, precision);
    if fold.rule.function == Function::Sum {
        let fits = |value: &i128| if precision <= 18 { i64::try_from(*value).is_ok() } else { fits(value) };
        let subtract = |a: i128, b| Ok(a.checked_sub(b).filter(fits));
        return run::<Decimal128Type>(fold, values, |a, b| a.checked_add(b).filter(fits), subtract);
    }
    let one = 10i128.pow(scale as u32);
    // a * b / divisor, rounded half up.
    let scaled = |a: i128, b: i128, divisor: i128| {
        let doubled = i256::from_i128(a) * i256::from_i128(b) * i256::from_i128(2) / i256::from_i128(divisor);
        ((doubled + doubled.signum()) / i256::from_i128(2)).to_i128().filter(fits)
    };
    let divide = |a, b| if b == 0 { Err(retracted_zero()) } else { Ok(scaled(a, one, b)) };
    run::<Decimal128Type>(fold, values, |a, b| scaled(a, b, one), divide)
}

fn retracted_zero() -> Error {
    Error::invalid("a zero cannot be retracted from a product")
}

fn run<T: ArrowPrimitiveType>(
    fold: &ColumnFold,
    values: &ArrayRef,
    apply: impl Fn(T::Native, T::Native) -> Option<T::Native>,
    undo: impl Fn(T::Native, T::Native) -> Result<Option<T::Native>>,
) -> Result<ArrayRef> {
    let negates = fold.rule.function == Function::Sum;
    let results = fold.run(Arithmetic { values: values.as_primitive::<T>(), apply, undo, negates })?;
    Ok(Arc::new(results.into_iter().collect::<PrimitiveArray<T>>().with_data_type(values.data_type().clone())))
}

struct Arithmetic<'a, T: ArrowPrimitiveType, Apply, Undo> {
    values: &'a PrimitiveArray<T>,
    apply: Apply,
    undo: Undo,
    /// Whether retracting from nothing gives the negative.
    negates: bool,
}

impl<T, Apply, Undo> Aggregate for Arithmetic<'_, T, Apply, Undo>
where
    T: ArrowPrimitiveType,
    Apply: Fn(T::Native, T::Native) -> Option<T::Native>,
    Undo: Fn(T::Native, T::Native) -> Result<Option<T::Native>>,
{
    type Value = T::Native;

    fn value(&self, version: usize) -> Result<Option<T::Native>> {
        Ok(self.values.is_valid(version).then(|| self.values.value(version)))
    }

    fn combine(&mut self, earlier: T::Native, later: T::Native) -> Result<Option<T::Native>> {
        Ok((self.apply)(earlier, later))
    }

    fn retract(&mut self, state: Option<T::Native>, value: Option<T::Native>) -> Result<Option<T::Native>> {
        match (state, value) {
            (Some(state), Some(value)) => (self.undo)(state, value),
            (None, Some(value)) if self.negates => Ok(Some(value.neg_wrapping())),
            _ => Ok(state),
        }
    }
}
