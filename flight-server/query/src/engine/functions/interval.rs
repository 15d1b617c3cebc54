//! Making intervals, computing with them, and casting them.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType::{self, Decimal128, Float64, Int8, Int32, Int64, Utf8};
use arrow::datatypes::{IntervalMonthDayNano, i256};
use datafusion::common::ScalarValue;

use super::call::ANY;
use super::{Call, Function};
use crate::engine::bind::{Binder, Typed, kernel, mismatch, row_kernel};
use crate::engine::kernels::arithmetic::{Operation, divide_half_up};
use crate::engine::kernels::cast::CastMode;
use crate::engine::kernels::interval::{DAY_MICROS, Listed, Span, Unit, counts, is_interval};
use crate::engine::kernels::number::Rounding;
use crate::engine::kernels::rows::{Nulls, Row, RowBody, checked, ok};
use crate::engine::types::{self, DAY_TIME, INTERVAL, YEAR_MONTH};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("make_ym_interval", "[years], [months]", |b, c| {
        c.or(0, 0).or(1, 0).rows(b, &[Int32], YEAR_MONTH, |r| ok(r.int(0) * 12 + r.int(1))).map(widest)
    }),
    Function("make_dt_interval", "[days], [hours], [minutes], [seconds]", |b, c| {
        let types = [Int32, Int32, Int32, Decimal128(18, 6)];
        let total = |r: &Row| i64::try_from(i128::from(r.int(0)) * i128::from(DAY_MICROS) + time_of(r, 1)).ok();
        (0..4)
            .fold(c, |c, position| c.or(position, 0))
            .rows(b, &types, DAY_TIME, move |r| checked(total(r)))
            .map(widest)
    }),
    Function("make_interval", "[years], [months], [weeks], [days], [hours], [minutes], [seconds]", |b, c| {
        let types = [Int32, Int32, Int32, Int32, Int32, Int32, Decimal128(18, 6)];
        (0..7).fold(c, |c, position| c.or(position, 0)).rows(b, &types, INTERVAL, |r| {
            checked(calendar(r.int(0) * 12 + r.int(1), r.int(2) * 7 + r.int(3), time_of(r, 4)))
        })
    }),
];

/// The microseconds of the hours, minutes and seconds that start at `first`.
fn time_of(row: &Row, first: usize) -> i128 {
    i128::from(row.int(first) * 60 + row.int(first + 1)) * 60_000_000 + row.unscaled(first + 2)
}

fn calendar(months: i64, days: i64, micros: i128) -> Option<IntervalMonthDayNano> {
    Some(IntervalMonthDayNano::new(
        months.try_into().ok()?,
        days.try_into().ok()?,
        micros.checked_mul(1000)?.try_into().ok()?,
    ))
}

pub(super) fn widest(value: Typed) -> Typed {
    Typed { span: Span::widest(&value.data_type), ..value }
}

/// `INTERVAL '1 day 2 hours'`, or `INTERVAL '1 02' DAY TO HOUR` if there is a span.
pub(crate) fn literal(text: &str, span: Option<Span>) -> Option<Typed> {
    let (value, span) = match span {
        Some(span) => (span.parse(text)?, span),
        None => match Listed::parse(text)? {
            Listed { months, days, micros, span: Some(span) } => {
                (i64::from(days).checked_mul(DAY_MICROS)?.checked_add(micros)? + i64::from(months), span)
            }
            mixed => return Some(Typed::literal(ScalarValue::IntervalMonthDayNano(Some(mixed.calendar()?)))),
        },
    };
    let value = match span.data_type() {
        DataType::Duration(_) => ScalarValue::DurationMicrosecond(Some(value)),
        _ => ScalarValue::IntervalYearMonth(Some(value.try_into().ok()?)),
    };
    Some(Typed { span: Some(span), ..Typed::literal(value) })
}

/// The months or microseconds of a year-month or day-time interval. Any other value stays as it is.
pub(super) fn count(value: Typed) -> Typed {
    if Span::widest(&value.data_type).is_none() {
        return value;
    }
    kernel("interval_count", [value], Int64, |a| Ok(Arc::new(counts(&a[0])?) as ArrayRef))
}

/// The reverse of [`count`], for a whole number of any type.
pub(super) fn of_count(binder: &mut Binder, count: Typed, like: &Typed) -> Result<Typed> {
    let call = Call { name: "interval_of", ..Call::default() }.with([count]);
    Ok(Typed { span: like.span, ..call.rows(binder, &[Int64], like.data_type.clone(), |r| ok(r.int(0)))? })
}

fn converted(value: Typed, span: Span, to: DataType, mode: CastMode, body: Arc<RowBody>) -> Typed {
    let name = format!("cast_as_{}_by_{}", types::name(&to), span.name());
    let converted = row_kernel(name, vec![value], to, Nulls::GiveNull, body);
    if mode == CastMode::Try { converted.lenient() } else { converted }
}

/// A year-month or day-time interval as text, or as a number of its last unit.
pub(crate) fn cast_from(
    binder: &mut Binder,
    value: Typed,
    widest: Span,
    to: &DataType,
    mode: CastMode,
) -> Result<Typed> {
    if *to == Utf8 {
        let span = value.span.unwrap_or(widest);
        return Ok(converted(value, span, Utf8, mode, Arc::new(move |r| ok(span.format(r.int(0))))));
    }
    let span = value.span.ok_or_else(|| {
        Error::invalid("The last unit of this interval is not known here. Cast it to a type such as INTERVAL DAY first")
    })?;
    let (size, scale) = if span.1 == Unit::Second { (1, 6) } else { (span.1.size(), 0) };
    let units = converted(value, span, Decimal128(20, scale), mode, Arc::new(move |r| ok(i128::from(r.int(0) / size))));
    binder.cast_as(units, to, mode)
}

pub(crate) fn cast_to(binder: &mut Binder, value: Typed, span: Span, mode: CastMode) -> Result<Typed> {
    let to = span.data_type();
    let cast = match types::as_decimal(&value.data_type) {
        _ if value.data_type.is_null() => binder.cast(value, &to)?,
        _ if value.data_type == to => converted(value, span, to, mode, Arc::new(move |r| ok(span.truncate(r.int(0))))),
        _ if value.data_type == Utf8 => converted(
            value,
            span,
            to,
            mode,
            Arc::new(move |r| {
                let shown = || r.text(0).chars().take(100).collect::<String>();
                let malformed =
                    || Error::invalid(format!("The string '{}' is not a valid interval {}", shown(), span.name()));
                ok(span.parse(r.text(0)).ok_or_else(malformed)?)
            }),
        ),
        Some((precision, scale)) => {
            let number = binder.cast(value, &Decimal128(precision, scale))?;
            converted(
                number,
                span,
                to,
                mode,
                Arc::new(move |r| {
                    // Spark rounds to months or microseconds, and shows only whole last units.
                    let exact = r.unscaled(0).checked_mul(span.1.size().into());
                    let count =
                        exact.and_then(|exact| i64::try_from(Rounding::HalfUp.shorten(exact, scale as u32)).ok());
                    checked(count.map(|count| span.truncate(count)))
                }),
            )
        }
        None => return Err(Error::invalid(format!("Cannot cast {} to interval {}", value.type_name(), span.name()))),
    };
    Ok(Typed { span: Some(span), ..cast })
}

/// `extract`, with the field as the call's name.
pub(super) fn part(binder: &mut Binder, call: Call) -> Result<Typed> {
    let value = &call.arguments[0];
    let span = value.span.or(Span::widest(&value.data_type)).unwrap_or(Span(Unit::Year, Unit::Second));
    let unit = Unit::named(call.name.trim_end_matches('s')).filter(|unit| (span.0..=span.1).contains(unit));
    let unit =
        unit.ok_or_else(|| Error::invalid(format!("A value of type {} has no {}", value.type_name(), call.name)))?;
    let result = match unit {
        Unit::Year | Unit::Day => Int32,
        Unit::Second => Decimal128(8, 6),
        _ => Int8,
    };
    call.rows(binder, &[INTERVAL], result, move |r| {
        let (months, micros) = (r.calendar(0).months, r.calendar(0).nanoseconds / 1000);
        match unit {
            Unit::Year => ok(months / 12),
            Unit::Month => ok(months % 12),
            Unit::Day => ok(i64::from(r.calendar(0).days) + micros / DAY_MICROS),
            Unit::Hour => ok(micros / unit.size() % 24),
            Unit::Minute => ok(micros / unit.size() % 60),
            Unit::Second => ok(i128::from(micros % 60_000_000)),
        }
    })
}

pub(super) fn arithmetic(binder: &mut Binder, left: Typed, operation: Operation, right: Typed) -> Result<Typed> {
    let is_number = |value: &Typed| value.data_type.is_numeric() || matches!(value.data_type, Utf8 | DataType::Null);
    match operation {
        Operation::Multiply | Operation::Divide if is_number(&right) => scale(binder, left, operation, right),
        Operation::Multiply if is_number(&left) => scale(binder, right, operation, left),
        Operation::Add | Operation::Subtract
            if types::common(&left.data_type, &right.data_type).is_some_and(|common| is_interval(&common)) =>
        {
            let (operands, data_type) = binder.unify(vec![left, right])?;
            let span = operands[0].span;
            Ok(Typed { span, ..kernel(operation.name(), operands, data_type, move |a| operation.apply(&a[0], &a[1])) })
        }
        _ => Err(mismatch(&left, operation, &right)),
    }
}

/// Multiplies or divides by a number, rounding half up.
fn scale(binder: &mut Binder, interval: Typed, operation: Operation, factor: Typed) -> Result<Typed> {
    let (result, divides) = (interval.data_type.clone(), operation == Operation::Divide);
    let exact = types::as_decimal(&factor.data_type).filter(|_| result != INTERVAL);
    let number = exact.map_or(Float64, |(precision, scale)| Decimal128(precision, scale));
    let call = Call { name: if divides { "divide_interval" } else { "multiply_interval" }, ..Call::default() };
    let scaled = call.with([interval, factor]).rows(binder, &[ANY, number], result.clone(), move |r| {
        if divides && (if exact.is_some() { r.unscaled(1) == 0 } else { r.double(1) == 0.0 }) {
            return Err(Error::invalid("Division by zero"));
        }
        let apply = |value: f64| if divides { value / r.double(1) } else { value * r.double(1) };
        let whole = |value: f64| (value.abs() < 2f64.powi(63)).then_some(value as i64);
        match exact {
            Some((_, scale)) => {
                let [value, factor, unit] =
                    [r.int(0).into(), r.unscaled(1), 10i128.pow(scale as u32)].map(i256::from_i128);
                let scaled =
                    if divides { divide_half_up(value * unit, factor) } else { divide_half_up(value * factor, unit) };
                checked(scaled.and_then(|scaled| i64::try_from(scaled.to_i128()?).ok()))
            }
            // Spark drops the fraction of a month, and carries that of a day.
            None if result == INTERVAL => {
                let by = r.calendar(0);
                let (months, days) = (apply(by.months.into()), apply(by.days.into()));
                let micros = (apply((by.nanoseconds / 1000) as f64) + days.fract() * DAY_MICROS as f64 + 0.5).floor();
                checked((|| calendar(whole(months)?, whole(days)?, whole(micros)?.into()))())
            }
            None => checked(whole(apply(r.int(0) as f64).round())),
        }
    });
    scaled.map(widest)
}

/// How often one interval fits in another of its type.
pub(crate) fn divide(binder: &mut Binder, left: Typed, right: Typed) -> Result<Typed> {
    binder.integer_divide(count(left), count(right))
}
