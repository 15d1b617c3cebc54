//! One value of a type that is not nested: a key part, a partition value, a bound or a literal.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType as ArrowType, *};

use super::{DataType, TypeKind};
use crate::{Error, Result};

/// A value has meaning only beside its type. Values of one type order as keys do, with NULL first.
#[derive(Debug, Clone)]
pub enum Datum {
    Null,
    Boolean(bool),
    /// Any integer, a date in days, or a time in milliseconds.
    Int(i64),
    /// NaN equals itself and is the largest value, and the two zeros are equal.
    Float(f64),
    /// Unscaled.
    Decimal(i128),
    /// Nanoseconds since 1970.
    Timestamp(i128),
    /// A string's UTF-8, or binary.
    Bytes(Vec<u8>),
}

impl Datum {
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn from_array(array: &dyn Array, row: usize) -> Result<Self> {
        if array.is_null(row) {
            return Ok(Self::Null);
        }
        Ok(match array.data_type() {
            ArrowType::Boolean => Self::Boolean(array.as_boolean().value(row)),
            ArrowType::Int8 => Self::Int(array.as_primitive::<Int8Type>().value(row).into()),
            ArrowType::Int16 => Self::Int(array.as_primitive::<Int16Type>().value(row).into()),
            ArrowType::Int32 => Self::Int(array.as_primitive::<Int32Type>().value(row).into()),
            ArrowType::Int64 => Self::Int(array.as_primitive::<Int64Type>().value(row)),
            ArrowType::Date32 => Self::Int(array.as_primitive::<Date32Type>().value(row).into()),
            ArrowType::Time32(TimeUnit::Millisecond) => {
                Self::Int(array.as_primitive::<Time32MillisecondType>().value(row).into())
            }
            ArrowType::Float32 => Self::Float(array.as_primitive::<Float32Type>().value(row).into()),
            ArrowType::Float64 => Self::Float(array.as_primitive::<Float64Type>().value(row)),
            ArrowType::Decimal128(..) => Self::Decimal(array.as_primitive::<Decimal128Type>().value(row)),
            ArrowType::Timestamp(TimeUnit::Microsecond, _) => {
                Self::Timestamp(i128::from(array.as_primitive::<TimestampMicrosecondType>().value(row)) * 1000)
            }
            ArrowType::Timestamp(TimeUnit::Nanosecond, _) => {
                Self::Timestamp(array.as_primitive::<TimestampNanosecondType>().value(row).into())
            }
            ArrowType::Utf8 => Self::Bytes(array.as_string::<i32>().value(row).into()),
            ArrowType::Binary => Self::Bytes(array.as_binary::<i32>().value(row).into()),
            other => return Err(Error::unsupported(format!("{other} cannot be a key, a partition or a bound"))),
        })
    }

    /// This value, `rows` times, in the Arrow type of `kind`.
    pub fn to_array(&self, kind: &TypeKind, rows: usize) -> Result<ArrayRef> {
        fn repeat<T: ArrowPrimitiveType>(value: Option<T::Native>, arrow: &ArrowType, rows: usize) -> Option<ArrayRef> {
            Some(Arc::new(PrimitiveArray::<T>::from_value(value?, rows).with_data_type(arrow.clone())))
        }
        let arrow = &DataType::nullable(kind.clone()).to_arrow();
        let array: Option<ArrayRef> = match (self, arrow) {
            (Self::Null, _) => Some(new_null_array(arrow, rows)),
            (&Self::Boolean(v), ArrowType::Boolean) => Some(Arc::new(BooleanArray::from(vec![v; rows]))),
            (&Self::Int(v), ArrowType::Int8) => repeat::<Int8Type>(v.try_into().ok(), arrow, rows),
            (&Self::Int(v), ArrowType::Int16) => repeat::<Int16Type>(v.try_into().ok(), arrow, rows),
            (&Self::Int(v), ArrowType::Int32) => repeat::<Int32Type>(v.try_into().ok(), arrow, rows),
            (&Self::Int(v), ArrowType::Int64) => repeat::<Int64Type>(Some(v), arrow, rows),
            (&Self::Int(v), ArrowType::Date32) => repeat::<Date32Type>(v.try_into().ok(), arrow, rows),
            (&Self::Int(v), ArrowType::Time32(_)) => repeat::<Time32MillisecondType>(v.try_into().ok(), arrow, rows),
            (&Self::Float(v), ArrowType::Float32) => repeat::<Float32Type>(Some(v as f32), arrow, rows),
            (&Self::Float(v), ArrowType::Float64) => repeat::<Float64Type>(Some(v), arrow, rows),
            (&Self::Decimal(v), ArrowType::Decimal128(..)) => repeat::<Decimal128Type>(Some(v), arrow, rows),
            (&Self::Timestamp(v), ArrowType::Timestamp(TimeUnit::Microsecond, _)) => {
                repeat::<TimestampMicrosecondType>(v.div_euclid(1000).try_into().ok(), arrow, rows)
            }
            (&Self::Timestamp(v), ArrowType::Timestamp(..)) => {
                repeat::<TimestampNanosecondType>(v.try_into().ok(), arrow, rows)
            }
            (Self::Bytes(v), ArrowType::Utf8) => {
                str::from_utf8(v).ok().map(|text| Arc::new(StringArray::new_repeated(text, rows)) as ArrayRef)
            }
            (Self::Bytes(v), ArrowType::Binary) => Some(Arc::new(BinaryArray::new_repeated(v, rows))),
            _ => None,
        };
        array.ok_or_else(|| Error::invalid(format!("{self:?} is not a value of type {kind}")))
    }

    fn rank(&self) -> u8 {
        match self {
            Self::Null => 0,
            Self::Boolean(_) => 1,
            Self::Int(_) => 2,
            Self::Float(_) => 3,
            Self::Decimal(_) => 4,
            Self::Timestamp(_) => 5,
            Self::Bytes(_) => 6,
        }
    }
}

impl Ord for Datum {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (Self::Float(a), Self::Float(b)) => a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
            (Self::Decimal(a), Self::Decimal(b)) | (Self::Timestamp(a), Self::Timestamp(b)) => a.cmp(b),
            (Self::Bytes(a), Self::Bytes(b)) => a.cmp(b),
            _ => self.rank().cmp(&other.rank()),
        }
    }
}

impl PartialOrd for Datum {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Datum {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Datum {}
