//! Functions and arithmetic of dates and timestamps, on the session's wall clock.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Date32, Int32, Int64, Utf8};
use arrow::datatypes::{Int32Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType};
use chrono::{Datelike, Days, Months, NaiveDateTime, NaiveTime, TimeDelta, Timelike};
use datafusion::common::ScalarValue;

use super::{Function, exactly, one};
use crate::engine::bind::{Binder, Typed, kernel, mismatch, negate};
use crate::engine::kernels::arithmetic::Operation;
use crate::engine::kernels::moment::{Moment, from_moments, from_wall_clocks, is_instant, moments, wall_clocks};
use crate::engine::types::{self, INTERVAL, TIMESTAMP_NTZ};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["current_timestamp", "now"], 0..=0, |b, _| Ok(now(b))),
    Function(&["current_date", "curdate"], 0..=0, |b, _| b.cast(now(b), &Date32)),
    Function(&["localtimestamp"], 0..=0, |b, _| b.cast(now(b), &TIMESTAMP_NTZ)),
    Function(&["current_timezone"], 0..=0, |b, _| Ok(Typed::literal(b.context.zone.name()))),
    Function(&["to_date"], 1..=1, |b, a| b.implicit(one(a)?, &Date32)),
    Function(&["to_timestamp", "to_timestamp_ltz"], 1..=1, |b, a| b.cast(one(a)?, &types::timestamp())),
    Function(&["to_timestamp_ntz"], 1..=1, |b, a| b.implicit(one(a)?, &TIMESTAMP_NTZ)),
    Function(&["year"], 1..=1, |b, a| part(b, "year", one(a)?)),
    Function(&["quarter"], 1..=1, |b, a| part(b, "quarter", one(a)?)),
    Function(&["month"], 1..=1, |b, a| part(b, "month", one(a)?)),
    Function(&["weekofyear"], 1..=1, |b, a| part(b, "week", one(a)?)),
    Function(&["day", "dayofmonth"], 1..=1, |b, a| part(b, "day", one(a)?)),
    Function(&["dayofweek"], 1..=1, |b, a| part(b, "dow", one(a)?)),
    Function(&["dayofyear"], 1..=1, |b, a| part(b, "doy", one(a)?)),
    Function(&["hour"], 1..=1, |b, a| part(b, "hour", one(a)?)),
    Function(&["minute"], 1..=1, |b, a| part(b, "minute", one(a)?)),
    Function(&["second"], 1..=1, |b, a| part(b, "whole_second", one(a)?)),
    Function(&["date_part", "datepart"], 2..=2, |b, a| {
        exactly(a).and_then(|[name, value]| part(b, &name.text("The field")?.to_lowercase(), value))
    }),
    Function(&["date_trunc"], 2..=2, date_trunc),
    Function(&["date_add"], 2..=2, |b, a| add_days(b, a, Operation::Add)),
    Function(&["date_sub"], 2..=2, |b, a| add_days(b, a, Operation::Subtract)),
    Function(&["datediff", "date_diff"], 2..=2, |b, a| {
        Ok(kernel("datediff", b.implicit_all(a, &[Date32, Date32])?, Int32, |a| {
            Operation::Subtract.apply(&cast(&a[0], &Int32)?, &cast(&a[1], &Int32)?)
        }))
    }),
    Function(&["add_months"], 2..=2, |b, a| {
        Ok(kernel("add_months", b.implicit_all(a, &[Date32, Int32])?, Date32, |a| {
            let rows = moments(&a[0]).into_iter().zip(a[1].as_primitive::<Int32Type>());
            let shifted = rows.map(|(day, months)| shift_calendar(day?, IntervalMonthDayNano::new(months?, 0, 0)));
            in_range(a, from_moments(shifted, &Date32))
        }))
    }),
    Function(&["unix_timestamp"], 0..=1, |b, mut a| {
        let value = a.pop().unwrap_or_else(|| now(b));
        ticks(b, value, 1)
    }),
    Function(&["unix_seconds"], 1..=1, |b, a| ticks(b, one(a)?, 1)),
    Function(&["unix_millis"], 1..=1, |b, a| ticks(b, one(a)?, 1_000)),
    Function(&["unix_micros"], 1..=1, |b, a| ticks(b, one(a)?, 1_000_000)),
    Function(&["timestamp_seconds"], 1..=1, |b, a| b.numeric(one(a)?).and_then(|n| b.cast(n, &types::timestamp()))),
    Function(&["timestamp_millis"], 1..=1, |b, a| from_ticks(b, a, 1_000)),
    Function(&["timestamp_micros"], 1..=1, |b, a| from_ticks(b, a, 1_000_000)),
];

fn now(binder: &Binder) -> Typed {
    Typed::literal(ScalarValue::TimestampMicrosecond(Some(binder.context.start_micros), Some("UTC".into())))
}

/// A date or timestamp as it is, and anything else as a TIMESTAMP.
fn temporal(binder: &mut Binder, value: Typed) -> Result<Typed> {
    if matches!(value.data_type, Date32 | DataType::Timestamp(..)) {
        Ok(value)
    } else {
        binder.implicit(value, &types::timestamp())
    }
}

/// Fails if a row became NULL although none of its arguments was.
fn in_range(arguments: &[ArrayRef], result: ArrayRef) -> Result<ArrayRef> {
    let lost = |row| result.is_null(row) && arguments.iter().all(|argument| argument.is_valid(row));
    if result.null_count() > 0 && (0..result.len()).any(lost) {
        return Err(Error::invalid("Overflow: the date or timestamp is out of range"));
    }
    Ok(result)
}

fn part(binder: &mut Binder, name: &str, value: Typed) -> Result<Typed> {
    let read: fn(NaiveDateTime) -> i32 = match name {
        "year" | "years" | "y" | "yr" => |t| t.year(),
        "quarter" | "qtr" => |t| t.quarter() as i32,
        "month" | "months" | "mon" => |t| t.month() as i32,
        "week" | "weeks" | "w" => |t| t.iso_week().week() as i32,
        "day" | "days" | "d" => |t| t.day() as i32,
        "dow" | "dayofweek" => |t| t.weekday().number_from_sunday() as i32,
        "doy" => |t| t.ordinal() as i32,
        "hour" | "hours" | "h" | "hr" => |t| t.hour() as i32,
        "minute" | "minutes" | "m" | "min" => |t| t.minute() as i32,
        "whole_second" => |t| t.second() as i32,
        "second" | "seconds" | "s" | "sec" => |t| (t.second() * 1_000_000 + t.nanosecond() / 1000) as i32,
        _ => return Err(Error::invalid(format!("'{name}' is not a field of a date or timestamp"))),
    };
    let (zone, result) =
        (binder.context.zone.clone(), if name.starts_with('s') { DataType::Decimal128(8, 6) } else { Int32 });
    Ok(kernel(name, [temporal(binder, value)?], result.clone(), move |a| {
        let values: Int32Array = wall_clocks(&a[0], &zone).map(|moment| moment?.civil().map(read)).collect();
        in_range(
            a,
            match result {
                Int32 => Arc::new(values),
                _ => Arc::new(
                    values.unary::<_, arrow::datatypes::Decimal128Type>(i128::from).with_data_type(result.clone()),
                ),
            },
        )
    }))
}

fn date_trunc(binder: &mut Binder, arguments: Vec<Typed>) -> Result<Typed> {
    let [unit, value] = exactly(arguments)?;
    let unit = unit.text("The unit")?.to_lowercase();
    let truncate: fn(NaiveDateTime) -> Option<NaiveDateTime> = match unit.as_str() {
        "year" | "yyyy" | "yy" => |t| Some(t.date().with_ordinal(1)?.and_time(NaiveTime::MIN)),
        "quarter" => |t| Some(t.date().with_day(1)?.with_month0(t.month0() / 3 * 3)?.and_time(NaiveTime::MIN)),
        "month" | "mm" | "mon" => |t| Some(t.date().with_day(1)?.and_time(NaiveTime::MIN)),
        "week" => {
            |t| t.date().checked_sub_days(Days::new(t.weekday().num_days_from_monday().into()))?.and_hms_opt(0, 0, 0)
        }
        "day" | "dd" => |t| t.date().and_hms_opt(0, 0, 0),
        "hour" => |t| t.date().and_hms_opt(t.hour(), 0, 0),
        "minute" => |t| t.date().and_hms_opt(t.hour(), t.minute(), 0),
        "second" => |t| t.with_nanosecond(0),
        "millisecond" => |t| t.with_nanosecond(t.nanosecond() / 1_000_000 * 1_000_000),
        "microsecond" => Some,
        _ => return Err(Error::invalid(format!("'{unit}' is not a unit of time"))),
    };
    let within_day = matches!(unit.as_str(), "hour" | "minute") || unit.ends_with("second");
    let (zone, value) = (binder.context.zone.clone(), binder.implicit(value, &types::timestamp())?);
    Ok(kernel(format!("truncate_to_{unit}"), [value], types::timestamp(), move |a| {
        let truncated = moments(&a[0]).into_iter().map(|instant| {
            let clock = instant?.to_wall_clock(&zone)?;
            let start = Moment::from_civil(truncate(clock.civil()?)?);
            // An hour that the clock repeats keeps its own offset.
            let kept = Moment { seconds: start.seconds + instant?.seconds - clock.seconds, ..start };
            if within_day { Some(kept) } else { start.to_instant(&zone) }
        });
        in_range(a, from_moments(truncated, &types::timestamp()))
    }))
}

/// A TIMESTAMP_NTZ counts as UTC, whatever the session's zone.
fn ticks(binder: &mut Binder, value: Typed, per_second: i64) -> Result<Typed> {
    let value = if matches!(value.data_type, DataType::Timestamp(..)) {
        value
    } else {
        binder.implicit(value, &types::timestamp())?
    };
    Ok(kernel(format!("ticks_at_{per_second}"), [value], Int64, move |a| {
        Ok(Arc::new(moments(&a[0]).into_iter().map(|moment| moment?.ticks(per_second)).collect::<Int64Array>()))
    }))
}

fn from_ticks(binder: &mut Binder, arguments: Vec<Typed>, per_second: i64) -> Result<Typed> {
    Ok(kernel(
        format!("from_ticks_at_{per_second}"),
        binder.implicit_all(arguments, &[Int64])?,
        types::timestamp(),
        move |a| {
            let instants =
                a[0].as_primitive::<Int64Type>().iter().map(|ticks| Some(Moment::from_ticks(ticks?, per_second)));
            in_range(a, from_moments(instants, &types::timestamp()))
        },
    ))
}

fn add_days(binder: &mut Binder, arguments: Vec<Typed>, operation: Operation) -> Result<Typed> {
    let name = format!("{}_days", operation.name());
    Ok(kernel(name, binder.implicit_all(arguments, &[Date32, Int32])?, Date32, move |a| {
        Ok(cast(&operation.apply(&cast(&a[0], &Int32)?, &a[1])?, &Date32)?)
    }))
}

/// Adds the months and days of `by`. A day past the end of a month becomes its last.
fn shift_calendar(clock: Moment, by: IntervalMonthDayNano) -> Option<Moment> {
    let (time, months) = (clock.civil()?, Months::new(by.months.unsigned_abs()));
    let time = if by.months < 0 { time.checked_sub_months(months) } else { time.checked_add_months(months) };
    Some(Moment::from_civil(time?.checked_add_signed(TimeDelta::try_days(by.days.into())?)?))
}

/// A date plus days, or a date or timestamp plus an interval.
pub(crate) fn date_arithmetic(binder: &mut Binder, left: Typed, operation: Operation, right: Typed) -> Result<Typed> {
    let is_amount =
        |value: &Typed| value.data_type == INTERVAL || value.data_type.is_integer() || value.data_type.is_null();
    let (time, amount) = match operation {
        Operation::Add | Operation::Subtract if is_amount(&right) && left.data_type != INTERVAL => (left, right),
        Operation::Add if is_amount(&left) && right.data_type != INTERVAL => (right, left),
        Operation::Subtract if left.data_type == Date32 && right.data_type == Date32 => {
            return Err(Error::unsupported("Subtracting dates (use datediff)"));
        }
        _ => return Err(mismatch(&left, operation, &right)),
    };
    if amount.data_type != INTERVAL {
        if time.data_type != Date32 {
            return Err(mismatch(&time, operation, &amount));
        }
        return add_days(binder, vec![time, amount], operation);
    }
    let whole_days =
        matches!(amount.as_literal(), Some(ScalarValue::IntervalMonthDayNano(Some(by))) if by.nanoseconds == 0);
    let was_text = time.data_type == Utf8;
    let time = if time.data_type == Date32 && !whole_days {
        binder.cast(time, &types::timestamp())?
    } else {
        temporal(binder, time)?
    };
    let amount = if operation == Operation::Subtract { negate(amount) } else { amount };
    let (zone, result) = (binder.context.zone.clone(), time.data_type.clone());
    let shifted = kernel("add_interval", [time, amount], result.clone(), move |a| {
        let amounts = a[1].as_primitive::<IntervalMonthDayNanoType>();
        // Months and days move the wall clock; hours and less are elapsed time.
        let clocks = wall_clocks(&a[0], &zone).zip(amounts).map(|(clock, by)| shift_calendar(clock?, by?));
        let moved = moments(&from_wall_clocks(clocks, &result, &zone));
        let shifted = itertools::izip!(moments(&a[0]), moved, amounts).map(|(original, moved, by)| {
            let by = by?;
            let start = if by.months == 0 && by.days == 0 && is_instant(&result) { original } else { moved };
            Some(Moment::from_civil(start?.civil()?.checked_add_signed(TimeDelta::nanoseconds(by.nanoseconds))?))
        });
        in_range(a, from_moments(shifted, &result))
    });
    if was_text { binder.cast(shifted, &Utf8) } else { Ok(shifted) }
}
