//! Casts to and from timestamps. Lost digits round towards the past.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType as ArrowType, Date32Type, Int32Type, Int64Type, Time32MillisecondType, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};

use super::no_conversion;
use crate::spec::DataType;
use crate::spec::TypeKind::*;
use crate::{Error, Result};

pub(super) const SECONDS_PER_DAY: i64 = 86_400;

pub(super) fn convert(array: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    let ticks = match from.kind {
        Timestamp(_) | TimestampLtz(_) => Ticks::of_timestamps(array)?,
        Date => Ticks::new(array.as_primitive::<Date32Type>().unary(|days| i64::from(days) * SECONDS_PER_DAY), 0),
        Time(_) => Ticks::new(array.as_primitive::<Time32MillisecondType>().unary(i64::from), 3),
        Int => Ticks::new(array.as_primitive::<Int32Type>().unary(i64::from), 0),
        BigInt => Ticks::new(array.as_primitive().clone(), 0),
        _ => return Err(no_conversion(from, to)),
    };
    let per_second = ticks.per_second();
    let per_day = per_second * SECONDS_PER_DAY;
    Ok(match (&from.kind, &to.kind) {
        (Timestamp(old) | TimestampLtz(old), Timestamp(new) | TimestampLtz(new)) if new < old => {
            ticks.with_digits(*new).ok_or_else(|| out_of_range(to))?.into_timestamps(to)?
        }
        (_, Timestamp(_) | TimestampLtz(_)) => ticks.into_timestamps(to)?,
        (Timestamp(_) | TimestampLtz(_), Date) => {
            Arc::new(ticks.values.unary::<_, Date32Type>(|value| value.div_euclid(per_day) as i32))
        }
        (Timestamp(_) | TimestampLtz(_), Time(_)) => Arc::new(
            ticks.values.unary::<_, Time32MillisecondType>(|v| (v.rem_euclid(per_day) * 1000 / per_second) as i32),
        ),
        (Timestamp(_) | TimestampLtz(_), Int) => {
            Arc::new(ticks.values.unary::<_, Int32Type>(|value| value.div_euclid(per_second) as i32))
        }
        (Timestamp(_) | TimestampLtz(_), BigInt) => {
            Arc::new(ticks.values.unary::<_, Int64Type>(|value| value.div_euclid(per_second)))
        }
        _ => return Err(no_conversion(from, to)),
    })
}

/// Time since 1970, in seconds with `digits` decimal places.
pub(super) struct Ticks {
    pub values: Int64Array,
    digits: u8,
}

impl Ticks {
    pub fn new(values: Int64Array, digits: u8) -> Self {
        Self { values, digits }
    }

    pub fn of_timestamps(array: &ArrayRef) -> Result<Self> {
        let digits = match array.data_type() {
            ArrowType::Timestamp(TimeUnit::Millisecond, _) => 3,
            ArrowType::Timestamp(TimeUnit::Microsecond, _) => 6,
            ArrowType::Timestamp(TimeUnit::Nanosecond, _) => 9,
            _ => 0,
        };
        Ok(Self::new(cast(array, &ArrowType::Int64)?.as_primitive().clone(), digits))
    }

    pub fn per_second(&self) -> i64 {
        10i64.pow(self.digits.into())
    }

    /// `None` if a value overflows.
    fn with_digits(self, digits: u8) -> Option<Self> {
        let factor = 10i64.pow(self.digits.abs_diff(digits).into());
        let values = match digits.cmp(&self.digits) {
            std::cmp::Ordering::Equal => self.values,
            std::cmp::Ordering::Less => self.values.unary(|value| value.div_euclid(factor)),
            std::cmp::Ordering::Greater => self.values.try_unary(|value| value.checked_mul(factor).ok_or(())).ok()?,
        };
        Some(Self::new(values, digits))
    }

    pub fn into_timestamps(self, to: &DataType) -> Result<ArrayRef> {
        let target = to.to_arrow();
        let in_nanos = matches!(target, ArrowType::Timestamp(TimeUnit::Nanosecond, _));
        let values = self.with_digits(if in_nanos { 9 } else { 6 }).ok_or_else(|| out_of_range(to))?.values;
        Ok(match in_nanos {
            true => Arc::new(values.reinterpret_cast::<TimestampNanosecondType>().with_data_type(target)),
            false => Arc::new(values.reinterpret_cast::<TimestampMicrosecondType>().with_data_type(target)),
        })
    }
}

pub(crate) fn out_of_range(to: &DataType) -> Error {
    let hint = match to.kind {
        Timestamp(7..) | TimestampLtz(7..) => "; above precision 6 that is the years 1678 to 2261",
        _ => "",
    };
    Error::invalid(format!("a stored value is outside the supported range of {}{hint}", to.kind))
}
