//! Adding to dates and timestamps, and the distances between them. Months and days move the wall clock, and hours
//! and less are elapsed time.

use arrow::compute::cast;
use arrow::datatypes::DataType::{self, Boolean, Date32, Float64, Int32, Int64, Utf8};
use arrow::datatypes::{IntervalMonthDayNano, TimeUnit};
use chrono::{Datelike, Months, NaiveDateTime, NaiveTime};
use datafusion::common::ScalarValue;

use super::call::ANY;
use super::datetime::{MICROS, micros, temporal, zone_of};
use super::{Call, Function, interval};
use crate::engine::bind::{Binder, Typed, kernel, mismatch, negate};
use crate::engine::kernels::arithmetic::Operation;
use crate::engine::kernels::interval::{DAY_MICROS, Span, Unit, is_interval, to_calendar};
use crate::engine::kernels::moment::{DAY_SECONDS, Moment};
use crate::engine::kernels::rows::{Row, Value, checked, ok};
use crate::engine::kernels::time_pattern::WEEKDAYS;
use crate::engine::types::{self, DAY_TIME, INTERVAL, TIMESTAMP_NTZ};
use crate::engine::zone::Zone;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("date_add dateadd", "[unit], date, days", |b, c| match c.len() {
        2 => add_days(b, c.arguments, Operation::Add),
        _ => super::call(b, "timestampadd", c.arguments),
    }),
    Function("date_sub", "date, days", |b, c| add_days(b, c.arguments, Operation::Subtract)),
    Function("datediff date_diff", "[unit], end, start", |b, c| match c.len() {
        2 => c
            .cast(b, &[Date32])?
            .arrays(Int32, |a| Operation::Subtract.apply(&cast(&a[0], &Int32)?, &cast(&a[1], &Int32)?)),
        _ => super::call(b, "timestampdiff", c.arguments),
    }),
    Function("add_months", "date, months", |b, c| {
        c.rows(b, &[Date32, Int32], Date32, |r| {
            checked(r.moment(0).civil().and_then(|day| add_months(day, r.int(1))).map(|t| t.date().to_epoch_days()))
        })
    }),
    Function("last_day", "date", |b, c| {
        c.rows(b, &[Date32], Date32, |r| {
            checked(r.moment(0).civil().map(|t| r.int(0) + i64::from(t.num_days_in_month()) - i64::from(t.day())))
        })
    }),
    Function("next_day", "date, weekday", |b, c| {
        c.rows(b, &[Date32, Utf8], Date32, |r| {
            let is_named =
                |day: &&str| [&day[..2], &day[..3], day].iter().any(|name| name.eq_ignore_ascii_case(r.text(1)));
            let wanted =
                WEEKDAYS.iter().position(is_named).ok_or_else(|| Error::invalid("The day of the week is not valid"))?;
            // Day 0 was a Thursday.
            ok(r.int(0) + 1 + (wanted as i64 - 4 - r.int(0)).rem_euclid(7))
        })
    }),
    Function("months_between", "end, start, [round]", |b, c| {
        let zone = b.context.zone.clone();
        c.or(2, true).rows(b, &[types::timestamp(), types::timestamp(), Boolean], Float64, move |r| {
            // Elapsed since midnight, which is not what the clock shows on a day when it changes.
            let elapsed = |argument: usize, clock: NaiveDateTime| {
                let midnight = Moment::from_civil(clock.date().and_time(NaiveTime::MIN)).to_instant(&zone)?;
                Some(r.moment(argument).seconds - midnight.seconds)
            };
            checked(clocks(r, 0, &zone).and_then(|(end, start)| {
                Some(months_between(end, start, elapsed(0, end)? - elapsed(1, start)?, r.flag(2)))
            }))
        })
    }),
    Function("timestampadd", "unit, amount, timestamp", |b, c| {
        let unit = unit_size(c.arguments[0].text("The unit")?)?;
        let result = if c.type_of(2) == TIMESTAMP_NTZ { TIMESTAMP_NTZ } else { types::timestamp() };
        let zone = zone_of(b, &result);
        c.rows(b, &[Utf8, Int32, result.clone()], result, move |r| {
            let by = |amount: i64| match unit {
                Size::Months(months) => Some(IntervalMonthDayNano::new((amount * months).try_into().ok()?, 0, 0)),
                Size::Micros(size) => Some(to_calendar(amount.checked_mul(size)?, &DAY_TIME)),
            };
            micros(by(r.int(1)).and_then(|by| shift(r.moment(2), by, &zone)))
        })
    }),
    Function("timestampdiff", "unit, start, end", |b, c| {
        let (unit, zone) = (unit_size(c.arguments[0].text("The unit")?)?, b.context.zone.clone());
        c.rows(b, &[Utf8, types::timestamp()], Int64, move |r| {
            checked(clocks(r, 1, &zone).and_then(|(start, end)| match unit {
                Size::Months(months) => Some(whole_months(start, end) / months),
                Size::Micros(size) => Some((end - start).num_microseconds()? / size),
            }))
        })
    }),
];

#[derive(Clone, Copy)]
enum Size {
    Months(i64),
    Micros(i64),
}

fn unit_size(unit: &str) -> Result<Size> {
    Ok(match (unit.to_lowercase().as_str(), Unit::named(unit)) {
        (_, Some(unit @ (Unit::Year | Unit::Month))) => Size::Months(unit.size()),
        (_, Some(unit)) => Size::Micros(unit.size()),
        ("quarter", _) => Size::Months(3),
        ("week", _) => Size::Micros(7 * DAY_MICROS),
        ("dayofyear", _) => Size::Micros(DAY_MICROS),
        ("millisecond", _) => Size::Micros(1000),
        ("microsecond", _) => Size::Micros(1),
        _ => return Err(Error::invalid(format!("'{unit}' is not a unit of time"))),
    })
}

/// The wall clocks of the arguments at `first` and after it.
fn clocks(row: &Row, first: usize, zone: &Zone) -> Option<(NaiveDateTime, NaiveDateTime)> {
    let clock = |argument| row.moment(argument).to_wall_clock(zone)?.civil();
    clock(first).zip(clock(first + 1))
}

fn month_number(time: NaiveDateTime) -> i64 {
    i64::from(time.year()) * 12 + i64::from(time.month0())
}

fn whole_months(start: NaiveDateTime, end: NaiveDateTime) -> i64 {
    // A day counts once its time has been reached.
    let last = match (end.date().cmp(&start.date()), end.time().cmp(&start.time())) {
        (std::cmp::Ordering::Greater, std::cmp::Ordering::Less) => end - chrono::Days::new(1),
        (std::cmp::Ordering::Less, std::cmp::Ordering::Greater) => end + chrono::Days::new(1),
        _ => end,
    };
    let packed = |time: NaiveDateTime| month_number(time) * 32 + i64::from(time.day());
    (packed(last) - packed(start)) / 32
}

/// Whole if both are the same day of their months, or the last. Otherwise a month has 31 days.
fn months_between(end: NaiveDateTime, start: NaiveDateTime, seconds: i64, round: bool) -> f64 {
    let months = (month_number(end) - month_number(start)) as f64;
    let is_last = |time: NaiveDateTime| time.day() == u32::from(time.num_days_in_month());
    if end.day() == start.day() || (is_last(end) && is_last(start)) {
        return months;
    }
    let seconds = (i64::from(end.day()) - i64::from(start.day())) * DAY_SECONDS + seconds;
    let months = months + seconds as f64 / (31 * DAY_SECONDS) as f64;
    if round { (months * 1e8 + 0.5).floor() / 1e8 } else { months }
}

/// A day past the end of a month becomes its last.
fn add_months(time: NaiveDateTime, months: i64) -> Option<NaiveDateTime> {
    let count = Months::new(months.unsigned_abs().try_into().ok()?);
    if months < 0 { time.checked_sub_months(count) } else { time.checked_add_months(count) }
}

/// `start` plus an interval, on the clock of `zone`.
pub(super) fn shift(start: Moment, by: IntervalMonthDayNano, zone: &Zone) -> Option<Moment> {
    let mut moved = start;
    if by.months != 0 || by.days != 0 {
        let own = start.to_wall_clock(zone)?;
        let clock = if by.months == 0 { own } else { Moment::from_civil(add_months(own.civil()?, by.months.into())?) };
        let clock = Moment { seconds: clock.seconds + i64::from(by.days) * DAY_SECONDS, ..clock };
        // An hour that the clock repeats keeps the offset of the start.
        let kept = Moment { seconds: clock.seconds + start.seconds - own.seconds, ..clock };
        moved = if kept.to_wall_clock(zone)? == clock { kept } else { clock.to_instant(zone)? };
    }
    let rest = Moment::from_ticks(by.nanoseconds.checked_add(moved.nanos.into())?, 1_000_000_000);
    Some(Moment { seconds: moved.seconds + rest.seconds, nanos: rest.nanos })
}

/// The value of a date or timestamp of this type.
pub(super) fn stored(moment: Moment, data_type: &DataType) -> Option<i64> {
    match data_type {
        Date32 => Some(moment.seconds.div_euclid(DAY_SECONDS)),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => moment.ticks(1_000_000_000),
        _ => moment.ticks(MICROS),
    }
}

fn add_days(binder: &mut Binder, arguments: Vec<Typed>, operation: Operation) -> Result<Typed> {
    let name = format!("{}_days", operation.name());
    Ok(kernel(name, binder.implicit_all(arguments, &[Date32, Int32])?, Date32, move |a| {
        Ok(cast(&operation.apply(&cast(&a[0], &Int32)?, &a[1])?, &Date32)?)
    }))
}

/// Arithmetic of which an operand is a date, a timestamp or an interval.
pub(crate) fn time_arithmetic(binder: &mut Binder, left: Typed, operation: Operation, right: Typed) -> Result<Typed> {
    let is_point = |value: &Typed| matches!(value.data_type, Date32 | DataType::Timestamp(..) | Utf8);
    let is_days = |date: &Typed, days: &Typed| {
        date.data_type == Date32 && (days.data_type.is_integer() || days.data_type.is_null())
    };
    let is_unknown = |value: &Typed| value.data_type.is_null();
    match operation {
        Operation::Add | Operation::Subtract if is_days(&left, &right) => {
            add_days(binder, vec![left, right], operation)
        }
        Operation::Add if is_days(&right, &left) => add_days(binder, vec![right, left], operation),
        Operation::Add if is_point(&left) && is_interval(&right.data_type) => add_interval(binder, left, right),
        Operation::Add if is_point(&right) && is_interval(&left.data_type) => add_interval(binder, right, left),
        Operation::Subtract if is_point(&left) && is_interval(&right.data_type) => {
            add_interval(binder, left, negate(right))
        }
        _ if is_interval(&left.data_type) || is_interval(&right.data_type) => {
            interval::arithmetic(binder, left, operation, right)
        }
        Operation::Subtract if [&left, &right].iter().all(|value| is_point(value) || is_unknown(value)) => {
            distance(binder, left, right)
        }
        _ => Err(mismatch(&left, operation, &right)),
    }
}

fn add_interval(binder: &mut Binder, time: Typed, amount: Typed) -> Result<Typed> {
    let keeps_date = match amount.as_literal() {
        Some(ScalarValue::IntervalMonthDayNano(Some(by))) => by.nanoseconds == 0,
        _ => amount.data_type != DAY_TIME || amount.span == Some(Span(Unit::Day, Unit::Day)),
    };
    let was_text = time.data_type == Utf8;
    let time = match time.data_type {
        Date32 if !keeps_date => binder.cast(time, &types::timestamp())?,
        _ => temporal(binder, time)?,
    };
    let (zone, result) = (zone_of(binder, &time.data_type), time.data_type.clone());
    let call = Call { name: "add_interval", ..Call::default() }.with([time, amount]);
    let shifted = call.rows(binder, &[ANY, INTERVAL], result.clone(), move |r| {
        if result == Date32 && r.calendar(1).nanoseconds != 0 {
            return Err(Error::invalid("Hours, minutes and seconds cannot be added to a date; cast it to a timestamp"));
        }
        checked(shift(r.moment(0), r.calendar(1), &zone).and_then(|moved| stored(moved, &result)))
    })?;
    if was_text { binder.cast(shifted, &Utf8) } else { Ok(shifted) }
}

/// As the wall clock shows it, so a day on which the clock changes still has 24 hours.
fn distance(binder: &mut Binder, end: Typed, start: Typed) -> Result<Typed> {
    let (operands, data_type) = binder.unify(vec![end, start])?;
    let zone = zone_of(binder, &data_type);
    let call = Call { name: "subtract_times", ..Call::default() }.with(operands);
    let difference = call.rows(binder, &[ANY], DAY_TIME, move |r| -> Result<Value> {
        let clock = |argument| r.moment(argument).to_wall_clock(&zone)?.ticks(MICROS);
        checked(clock(0).zip(clock(1)).and_then(|(end, start)| end.checked_sub(start)))
    })?;
    Ok(Typed { span: Some(Span(Unit::Day, if data_type == Date32 { Unit::Day } else { Unit::Second })), ..difference })
}
