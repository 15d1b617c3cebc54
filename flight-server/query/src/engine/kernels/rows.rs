//! One loop for the functions that work a value at a time. It reads Arrow's buffers in place and builds the result
//! in one pass, and it is not generic, so a function costs the compiler only its own body.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::NullBuffer;
use arrow::datatypes::*;

use super::check_size;
use super::moment::{DAY_SECONDS, Moment};
use crate::engine::types;
use crate::{Error, ErrorKind, Result};

pub(crate) type RowBody = dyn for<'a> Fn(&Row<'a>) -> Result<Value<'a>> + Send + Sync;

/// What a NULL argument does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nulls {
    GiveNull,
    ReachBody,
}

enum Data<'a> {
    Boolean(&'a BooleanArray),
    Int(&'a [i32]),
    Long(&'a [i64]),
    Double(&'a [f64]),
    Decimal(&'a [i128]),
    Text(&'a StringArray),
    Bytes(&'a BinaryArray),
    Calendar(&'a [IntervalMonthDayNano]),
    Other,
}

struct Column<'a> {
    array: &'a ArrayRef,
    data: Data<'a>,
    nulls: Option<NullBuffer>,
    /// 0 for a constant, which has one value for all rows.
    step: usize,
}

impl<'a> Column<'a> {
    fn new(array: &'a ArrayRef, rows: usize) -> Self {
        use DataType::*;
        let data = match array.data_type() {
            Boolean => Data::Boolean(array.as_boolean()),
            Int32 => Data::Int(array.as_primitive::<Int32Type>().values()),
            Date32 => Data::Int(array.as_primitive::<Date32Type>().values()),
            Interval(IntervalUnit::YearMonth) => Data::Int(array.as_primitive::<IntervalYearMonthType>().values()),
            Int64 => Data::Long(array.as_primitive::<Int64Type>().values()),
            Timestamp(TimeUnit::Microsecond, _) => {
                Data::Long(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            Timestamp(TimeUnit::Nanosecond, _) => Data::Long(array.as_primitive::<TimestampNanosecondType>().values()),
            Duration(TimeUnit::Microsecond) => Data::Long(array.as_primitive::<DurationMicrosecondType>().values()),
            Float64 => Data::Double(array.as_primitive::<Float64Type>().values()),
            Decimal128(..) => Data::Decimal(array.as_primitive::<Decimal128Type>().values()),
            Utf8 => Data::Text(array.as_string()),
            Binary => Data::Bytes(array.as_binary()),
            Interval(IntervalUnit::MonthDayNano) => {
                Data::Calendar(array.as_primitive::<IntervalMonthDayNanoType>().values())
            }
            _ => Data::Other,
        };
        Self { array, data, nulls: array.logical_nulls(), step: usize::from(array.len() == rows) }
    }
}

/// The arguments of one call. The binder has cast each to the type that the body reads it as.
pub(crate) struct Row<'a> {
    columns: &'a [Column<'a>],
    index: usize,
}

impl<'a> Row<'a> {
    fn at(&self, argument: usize) -> (&'a Data<'a>, usize) {
        let column = &self.columns[argument];
        (&column.data, self.index * column.step)
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn is_null(&self, argument: usize) -> bool {
        let column = &self.columns[argument];
        column.nulls.as_ref().is_some_and(|nulls| nulls.is_null(self.index * column.step))
    }

    /// The argument's array, and this row's place in it.
    pub fn cell(&self, argument: usize) -> (&'a ArrayRef, usize) {
        (self.columns[argument].array, self.at(argument).1)
    }

    pub fn flag(&self, argument: usize) -> bool {
        matches!(self.at(argument), (Data::Boolean(values), row) if values.value(row))
    }

    /// An integer, or the days, months or ticks of a date, interval or timestamp.
    pub fn int(&self, argument: usize) -> i64 {
        match self.at(argument) {
            (Data::Int(values), row) => values[row].into(),
            (Data::Long(values), row) => values[row],
            _ => 0,
        }
    }

    pub fn double(&self, argument: usize) -> f64 {
        if let (Data::Double(values), row) = self.at(argument) { values[row] } else { f64::NAN }
    }

    /// The digits of a decimal, without its point.
    pub fn unscaled(&self, argument: usize) -> i128 {
        if let (Data::Decimal(values), row) = self.at(argument) { values[row] } else { self.int(argument).into() }
    }

    pub fn text(&self, argument: usize) -> &'a str {
        if let (Data::Text(values), row) = self.at(argument) { values.value(row) } else { "" }
    }

    pub fn bytes(&self, argument: usize) -> &'a [u8] {
        match self.at(argument) {
            (Data::Bytes(values), row) => values.value(row),
            _ => self.text(argument).as_bytes(),
        }
    }

    pub fn calendar(&self, argument: usize) -> IntervalMonthDayNano {
        if let (Data::Calendar(values), row) = self.at(argument) { values[row] } else { IntervalMonthDayNano::ZERO }
    }

    /// A date or timestamp, as stored.
    pub fn moment(&self, argument: usize) -> Moment {
        match self.columns[argument].array.data_type() {
            DataType::Date32 => Moment { seconds: self.int(argument) * DAY_SECONDS, nanos: 0 },
            DataType::Timestamp(TimeUnit::Nanosecond, _) => Moment::from_ticks(self.int(argument), 1_000_000_000),
            _ => Moment::from_ticks(self.int(argument), 1_000_000),
        }
    }

    /// The elements of an array of strings.
    pub fn texts(&self, argument: usize) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
        let (array, row) = self.cell(argument);
        let lists = array.as_list::<i32>();
        let (strings, offsets) = (lists.values().as_string::<i32>(), lists.value_offsets());
        (offsets[row] as usize..offsets[row + 1] as usize).map(move |i| strings.is_valid(i).then(|| strings.value(i)))
    }
}

/// The result for one row. A number that the result's type cannot hold is an overflow.
pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    /// Also the days, months or microseconds of a date, interval or timestamp.
    Int(i64),
    Double(f64),
    Unscaled(i128),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Texts(Vec<Option<&'a str>>),
    Calendar(IntervalMonthDayNano),
}

macro_rules! values_from {
    ($($source:ty => $variant:ident),* $(,)?) => {
        $(impl<'a> From<$source> for Value<'a> {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}

values_from!(
    bool => Boolean, i32 => Int, u32 => Int, i64 => Int, f64 => Double, i128 => Unscaled,
    &'a str => Text, String => Text, Cow<'a, str> => Text, &'a [u8] => Bytes, Vec<u8> => Bytes,
    IntervalMonthDayNano => Calendar,
);

impl<'a> From<Vec<&'a str>> for Value<'a> {
    fn from(texts: Vec<&'a str>) -> Self {
        Self::Texts(texts.into_iter().map(Some).collect())
    }
}

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Self::Int(count as i64)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

pub(crate) fn ok<'a>(value: impl Into<Value<'a>>) -> Result<Value<'a>> {
    Ok(value.into())
}

/// For a computation that gives `None` when its result is out of range.
pub(crate) fn checked<'a>(value: Option<impl Into<Value<'a>>>) -> Result<Value<'a>> {
    value.map(Into::into).ok_or_else(|| Error::invalid("Overflow: the result is out of range"))
}

enum Output {
    Boolean(BooleanBuilder),
    Int(Int32Builder),
    Long(Int64Builder),
    Double(Float64Builder),
    /// With the first magnitude that is too large.
    Decimal(Decimal128Builder, u128),
    Text(StringBuilder),
    Bytes(BinaryBuilder),
    Texts(ListBuilder<StringBuilder>),
    Calendar(IntervalMonthDayNanoBuilder),
    Null(NullBuilder),
}

impl Output {
    fn new(data_type: &DataType, rows: usize) -> Self {
        use DataType::*;
        match data_type {
            Boolean => Self::Boolean(BooleanBuilder::with_capacity(rows)),
            Int8 | Int16 | Int32 | Date32 | Interval(IntervalUnit::YearMonth) => {
                Self::Int(Int32Builder::with_capacity(rows))
            }
            Int64 | Timestamp(..) | Duration(_) => Self::Long(Int64Builder::with_capacity(rows)),
            Float32 | Float64 => Self::Double(Float64Builder::with_capacity(rows)),
            Decimal128(precision, _) => Self::Decimal(
                Decimal128Builder::with_capacity(rows).with_data_type(data_type.clone()),
                10u128.pow((*precision).into()),
            ),
            Utf8 => Self::Text(StringBuilder::with_capacity(rows, rows * 8)),
            Binary => Self::Bytes(BinaryBuilder::with_capacity(rows, rows * 8)),
            List(_) => Self::Texts(ListBuilder::with_capacity(StringBuilder::new(), rows)),
            Interval(_) => Self::Calendar(IntervalMonthDayNanoBuilder::with_capacity(rows)),
            _ => Self::Null(NullBuilder::new()),
        }
    }

    /// Adds nothing if it fails.
    fn push(&mut self, value: Value, data_type: &DataType) -> Result<()> {
        let overflow =
            || Error::invalid(format!("Arithmetic overflow: the result does not fit in {}", types::name(data_type)));
        match (self, value) {
            (Self::Boolean(out), Value::Boolean(value)) => out.append_value(value),
            (Self::Int(out), Value::Int(value)) => out.append_value(value.try_into().map_err(|_| overflow())?),
            (Self::Long(out), Value::Int(value)) => out.append_value(value),
            // Arrow sorts a negative NaN below every number.
            (Self::Double(out), Value::Double(x)) => out.append_value(if x.is_nan() { f64::NAN } else { x }),
            (Self::Decimal(_, limit), Value::Unscaled(value)) if value.unsigned_abs() >= *limit => {
                return Err(overflow());
            }
            (Self::Decimal(out, _), Value::Unscaled(value)) => out.append_value(value),
            (Self::Text(out), Value::Text(text)) => {
                check_size(out.values_slice().len() + text.len())?;
                out.append_value(text);
            }
            (Self::Bytes(out), Value::Bytes(bytes)) => {
                check_size(out.values_slice().len() + bytes.len())?;
                out.append_value(bytes);
            }
            (Self::Texts(out), Value::Texts(texts)) => {
                let held = out.values_ref().values_slice().len() + 4 * out.values_ref().len();
                check_size(held + texts.iter().flatten().map(|text| text.len()).sum::<usize>())?;
                out.append_value(texts);
            }
            (Self::Calendar(out), Value::Calendar(value)) => out.append_value(value),
            (out, Value::Null) => out.push_null(),
            _ => return Err(Error::internal(format!("A function's value is no {}", types::name(data_type)))),
        }
        Ok(())
    }

    fn push_null(&mut self) {
        match self {
            Self::Boolean(out) => out.append_null(),
            Self::Int(out) => out.append_null(),
            Self::Long(out) => out.append_null(),
            Self::Double(out) => out.append_null(),
            Self::Decimal(out, _) => out.append_null(),
            Self::Text(out) => out.append_null(),
            Self::Bytes(out) => out.append_null(),
            Self::Texts(out) => out.append_null(),
            Self::Calendar(out) => out.append_null(),
            Self::Null(out) => out.append_null(),
        }
    }

    fn finish(self, data_type: &DataType) -> Result<ArrayRef> {
        let array: ArrayRef = match self {
            Self::Boolean(mut out) => Arc::new(out.finish()),
            Self::Int(mut out) => Arc::new(out.finish()),
            Self::Long(mut out) => Arc::new(out.finish()),
            Self::Double(mut out) => Arc::new(out.finish()),
            Self::Decimal(mut out, _) => Arc::new(out.finish()),
            Self::Text(mut out) => Arc::new(out.finish()),
            Self::Bytes(mut out) => Arc::new(out.finish()),
            Self::Texts(mut out) => Arc::new(out.finish()),
            Self::Calendar(mut out) => Arc::new(out.finish()),
            Self::Null(mut out) => Arc::new(out.finish()),
        };
        match data_type {
            _ if array.data_type() == data_type => Ok(array),
            DataType::Int8 | DataType::Int16 | DataType::Float32 => Ok(arrow::compute::cast(&array, data_type)?),
            _ => reinterpret(&array, data_type),
        }
    }
}

/// The same bits under another type of the same width.
pub(crate) fn reinterpret(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(make_array(array.to_data().into_builder().data_type(to.clone()).build()?))
}

/// Each array has `rows` values, or one for all rows.
pub(super) fn run(
    body: &RowBody,
    nulls: Nulls,
    lenient: bool,
    arrays: &[ArrayRef],
    rows: usize,
    result: &DataType,
) -> Result<ArrayRef> {
    let columns: Vec<_> = arrays.iter().map(|array| Column::new(array, rows)).collect();
    let decisive = |argument: &usize| nulls == Nulls::GiveNull && columns[*argument].nulls.is_some();
    let decisive: Vec<usize> = (0..columns.len()).filter(decisive).collect();
    let mut output = Output::new(result, rows);
    for index in 0..rows {
        let row = Row { columns: &columns, index };
        if decisive.iter().any(|&argument| row.is_null(argument)) {
            output.push_null();
            continue;
        }
        match body(&row).and_then(|value| output.push(value, result)) {
            Err(error) if lenient && error.kind() == ErrorKind::InvalidArgument => output.push_null(),
            other => other?,
        }
    }
    output.finish(result)
}
