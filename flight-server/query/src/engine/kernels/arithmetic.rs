//! Arithmetic that fails on overflow and division by zero, with Spark's decimal types and rounding.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Decimal128Array, PrimitiveArray};
use arrow::compute::kernels::numeric;
use arrow::compute::{binary, try_binary};
use arrow::datatypes::{
    ArrowNativeTypeOp, ArrowPrimitiveType, DataType, Decimal128Type, Float32Type, Float64Type, i256,
};
use arrow::error::ArrowError;

use crate::engine::types::{self, MAX_PRECISION};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Subtract => "subtract",
            Self::Multiply => "multiply",
            Self::Divide => "divide",
            Self::Remainder => "remainder",
        }
    }

    /// Both arrays have the same integer or floating type.
    pub fn apply(self, left: &ArrayRef, right: &ArrayRef) -> Result<ArrayRef> {
        Ok(match (left.data_type(), self) {
            (DataType::Float32, _) => self.on_floats::<Float32Type>(left, right, f32::NAN)?,
            (DataType::Float64, _) => self.on_floats::<Float64Type>(left, right, f64::NAN)?,
            (_, Self::Add) => numeric::add(left, right)?,
            (_, Self::Subtract) => numeric::sub(left, right)?,
            (_, Self::Multiply) => numeric::mul(left, right)?,
            (_, Self::Divide) => numeric::div(left, right)?,
            (_, Self::Remainder) => numeric::rem(left, right)?,
        })
    }

    fn on_floats<T: ArrowPrimitiveType>(self, left: &ArrayRef, right: &ArrayRef, nan: T::Native) -> Result<ArrayRef> {
        let (left, right) = (left.as_primitive::<T>(), right.as_primitive::<T>());
        // The processor's own NaN is negative, and Arrow would sort it below every number.
        let tidy = |value: T::Native| if value.partial_cmp(&value).is_none() { nan } else { value };
        let result: PrimitiveArray<T> = match self {
            Self::Add => binary(left, right, |a, b| tidy(a.add_wrapping(b))),
            Self::Subtract => binary(left, right, |a, b| tidy(a.sub_wrapping(b))),
            Self::Multiply => binary(left, right, |a, b| tidy(a.mul_wrapping(b))),
            Self::Divide => try_binary(left, right, |a, b| a.div_checked(b).map(tidy)),
            Self::Remainder => try_binary(left, right, |a, b| a.mod_checked(b).map(tidy)),
        }?;
        Ok(Arc::new(result))
    }

    /// The precision and scale that no result exceeds, however large.
    fn unbounded_type(self, (p1, s1): (u8, i8), (p2, s2): (u8, i8)) -> (i32, i32) {
        let (p1, s1, p2, s2) = (i32::from(p1), i32::from(s1), i32::from(p2), i32::from(s2));
        let (whole, scale) = match self {
            Self::Add | Self::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
            Self::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
            Self::Divide => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
            Self::Remainder => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        };
        (whole + scale, scale)
    }

    /// Past 38 digits the scale gives way, down to 6.
    pub fn decimal_type(self, left: (u8, i8), right: (u8, i8)) -> (u8, i8) {
        let (precision, scale) = self.unbounded_type(left, right);
        let excess = (precision - i32::from(MAX_PRECISION)).max(0);
        ((precision - excess).max(1) as u8, (scale - excess).max(scale.min(6)) as i8)
    }

    /// Both arrays are decimals. The result is rounded half up to the scale of `result`.
    pub fn on_decimals(self, left: &ArrayRef, right: &ArrayRef, result: (u8, i8)) -> Result<ArrayRef> {
        let (left, right) = (left.as_primitive::<Decimal128Type>(), right.as_primitive::<Decimal128Type>());
        let (s1, s2) = (i32::from(left.scale()), i32::from(right.scale()));
        let exact = self.unbounded_type((left.precision(), left.scale()), (right.precision(), right.scale()));
        let (precision, scale) = (i32::from(result.0), i32::from(result.1));
        // The powers of ten that bring each operand to the scale at which the operation is done.
        let (up1, up2, down) = match self {
            Self::Multiply => (0, 0, exact.1 - scale),
            Self::Divide => ((scale - s1 + s2).max(0), (s1 - s2 - scale).max(0), 0),
            _ => (exact.1 - s1, exact.1 - s2, exact.1 - scale),
        };
        let cannot_overflow = exact == (precision, scale);
        let (f1, f2) = (10i128.wrapping_pow(up1 as u32), 10i128.wrapping_pow(up2 as u32));
        let values: Decimal128Array = match self {
            Self::Multiply if cannot_overflow => binary(left, right, i128::wrapping_mul)?,
            Self::Add if cannot_overflow => {
                binary(left, right, |a, b| a.wrapping_mul(f1).wrapping_add(b.wrapping_mul(f2)))?
            }
            Self::Subtract if cannot_overflow => {
                binary(left, right, |a, b| a.wrapping_mul(f1).wrapping_sub(b.wrapping_mul(f2)))?
            }
            // Two 63-bit factors make at most 38 digits, and real amounts are that small.
            Self::Multiply if down == 0 && result.0 == MAX_PRECISION && fit_i64(left) && fit_i64(right) => {
                binary(left, right, |a, b| i128::from(a as i64) * i128::from(b as i64))?
            }
            _ => {
                let narrow = Steps::<i128>::new(self, [up1, up2, down]);
                let wide = Steps::<i256>::new(self, [up1, up2, down]);
                let limit = 10u128.pow(result.0.into());
                try_binary(left, right, |a: i128, b: i128| {
                    if b == 0 && matches!(self, Self::Divide | Self::Remainder) {
                        return Err(ArrowError::DivideByZero);
                    }
                    let value = narrow.as_ref().and_then(|steps| steps.run(a, b));
                    let value = value.or_else(|| wide.as_ref()?.run(i256::from_i128(a), i256::from_i128(b))?.to_i128());
                    value.filter(|value| value.unsigned_abs() < limit).ok_or_else(|| {
                        let result = types::name(&DataType::Decimal128(result.0, result.1));
                        ArrowError::ArithmeticOverflow(format!(
                            "the result of {} does not fit in {result}",
                            self.name()
                        ))
                    })
                })?
            }
        };
        Ok(Arc::new(values.with_data_type(DataType::Decimal128(result.0, result.1))))
    }
}

fn fit_i64(array: &Decimal128Array) -> bool {
    array.values().iter().fold(true, |fit, &value| fit & (i128::from(value as i64) == value))
}

/// One decimal operation in checked integers of some width.
struct Steps<N> {
    operation: Operation,
    /// Multiply the left, multiply the right, and divide the result.
    factors: [N; 3],
}

impl<N: ArrowNativeTypeOp> Steps<N> {
    fn new(operation: Operation, exponents: [i32; 3]) -> Option<Self> {
        let [left, right, result] = exponents.map(|exponent| N::usize_as(10).pow_checked(exponent as u32).ok());
        Some(Self { operation, factors: [left?, right?, result?] })
    }

    fn run(&self, a: N, b: N) -> Option<N> {
        let (a, b) = (a.mul_checked(self.factors[0]).ok()?, b.mul_checked(self.factors[1]).ok()?);
        let value = match self.operation {
            Operation::Add => a.add_checked(b),
            Operation::Subtract => a.sub_checked(b),
            Operation::Multiply => a.mul_checked(b),
            Operation::Remainder => a.mod_checked(b),
            Operation::Divide => return divide_half_up(a, b),
        };
        if self.factors[2] == N::ONE { value.ok() } else { divide_half_up(value.ok()?, self.factors[2]) }
    }
}

/// Rounds a half away from zero.
pub(crate) fn divide_half_up<N: ArrowNativeTypeOp>(a: N, b: N) -> Option<N> {
    let magnitude = |value: N| if value.is_lt(N::ZERO) { value.neg_wrapping() } else { value };
    let (quotient, remainder) = (a.div_checked(b).ok()?, magnitude(a.mod_checked(b).ok()?));
    if remainder.is_lt(magnitude(b).sub_wrapping(remainder)) {
        return Some(quotient);
    }
    if a.is_lt(N::ZERO) == b.is_lt(N::ZERO) { quotient.add_checked(N::ONE) } else { quotient.sub_checked(N::ONE) }.ok()
}

pub(crate) fn negate(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(match array.data_type() {
        DataType::Float32 => {
            Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|v| if v.is_nan() { v } else { -v }))
        }
        DataType::Float64 => {
            Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(|v| if v.is_nan() { v } else { -v }))
        }
        _ => numeric::neg(array)?,
    })
}

/// Fails if a decimal has more digits than its type allows.
pub(crate) fn check_precision(array: &ArrayRef, what: &str) -> Result<()> {
    let decimals = array.as_primitive::<Decimal128Type>();
    decimals.validate_decimal_precision(decimals.precision()).map_err(|_| {
        Error::invalid(format!("Arithmetic overflow: {what} does not fit in {}", types::name(array.data_type())))
    })
}
