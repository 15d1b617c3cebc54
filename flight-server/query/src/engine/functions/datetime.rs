//! The parts of dates and timestamps, on the session's wall clock, and making them from parts.

use arrow::datatypes::DataType::{self, Date32, Decimal128, Int32, Int64, Utf8};
use chrono::{Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike};
use datafusion::common::ScalarValue;

use super::call::ANY;
use super::{Call, Function, interval};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::interval::is_interval;
use crate::engine::kernels::moment::{Moment, is_instant, preimage};
use crate::engine::kernels::rows::{Row, Value, checked, ok};
use crate::engine::types::{self, TIMESTAMP_NTZ};
use crate::engine::zone::Zone;
use crate::{Error, Result};

pub(super) const MICROS: i64 = 1_000_000;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("current_timestamp now", "", |b, _| Ok(now(b))),
    Function("current_date curdate", "", |b, _| b.cast(now(b), &Date32)),
    Function("localtimestamp", "", |b, _| b.cast(now(b), &TIMESTAMP_NTZ)),
    Function("current_timezone", "", |b, _| Ok(Typed::literal(b.context.zone.id()))),
    Function("year", "date", |b, c| {
        let (of, year) = (c.type_of(0), part(b, c, Int32, |t| t.year())?);
        let days = |year: &ScalarValue| match year {
            ScalarValue::Int32(Some(year)) => {
                Some([NaiveDate::from_yo_opt(*year, 1)?, NaiveDate::from_yo_opt(year + 1, 1)?])
            }
            _ => None,
        };
        Ok(if of.is_temporal() { year.with_preimage(preimage(of, b.context.zone.clone(), days)) } else { year })
    }),
    Function("quarter", "date", |b, c| part(b, c, Int32, |t| t.quarter() as i32)),
    Function("month", "date", |b, c| part(b, c, Int32, |t| t.month() as i32)),
    Function("weekofyear", "date", |b, c| part(b, c, Int32, |t| t.iso_week().week() as i32)),
    Function("day dayofmonth", "date", |b, c| part(b, c, Int32, |t| t.day() as i32)),
    Function("dayofweek", "date", |b, c| part(b, c, Int32, |t| t.weekday().number_from_sunday() as i32)),
    Function("weekday", "date", |b, c| part(b, c, Int32, |t| t.weekday().num_days_from_monday() as i32)),
    Function("dayofyear", "date", |b, c| part(b, c, Int32, |t| t.ordinal() as i32)),
    Function("hour", "timestamp", |b, c| part(b, c, Int32, |t| t.hour() as i32)),
    Function("minute", "timestamp", |b, c| part(b, c, Int32, |t| t.minute() as i32)),
    Function("second", "timestamp", |b, c| part(b, c, Int32, |t| t.second() as i32)),
    Function("date_part datepart extract", "field, source", date_part),
    Function("date_trunc", "unit, timestamp", date_trunc),
    Function("trunc", "date, unit", |b, c| {
        let unit = c.compiled(1, |unit| Ok(truncation(unit).filter(|(_, rank)| *rank == Rank::WeekOrMore)))?;
        c.rows(b, &[Date32, Utf8], Date32, move |r| match **unit.of(r)? {
            Some((truncate, _)) => checked(r.moment(0).civil().and_then(truncate).map(|t| t.date().to_epoch_days())),
            None => Ok(Value::Null),
        })
    }),
    Function("unix_date", "date", |b, c| c.rows(b, &[Date32], Int32, |r| ok(r.int(0)))),
    Function("date_from_unix_date", "days", |b, c| c.rows(b, &[Int32], Date32, |r| ok(r.int(0)))),
    Function("unix_seconds", "timestamp", |b, c| ticks(b, c, 1)),
    Function("unix_millis", "timestamp", |b, c| ticks(b, c, 1_000)),
    Function("unix_micros", "timestamp", |b, c| ticks(b, c, MICROS)),
    Function("timestamp_seconds", "seconds", |b, mut c| {
        let seconds = b.numeric(c.one()?)?;
        let Decimal128(_, scale @ 7..) = seconds.data_type else { return b.cast(seconds, &types::timestamp()) };
        let unit = 10i128.pow(scale as u32 - 6);
        c.with([seconds]).rows(b, &[ANY], types::timestamp(), move |r| match r.unscaled(0) % unit {
            0 => checked(i64::try_from(r.unscaled(0) / unit).ok()),
            _ => Err(Error::invalid("A timestamp has no more than six decimals")),
        })
    }),
    Function("timestamp_millis", "millis", |b, c| {
        c.rows(b, &[Int64], types::timestamp(), |r| checked(r.int(0).checked_mul(1000)))
    }),
    Function("timestamp_micros", "micros", |b, c| c.rows(b, &[Int64], types::timestamp(), |r| ok(r.int(0)))),
    Function("make_date", "year, month, day", |b, c| c.rows(b, &[Int32], Date32, |r| ok(date_of(r)?.to_epoch_days()))),
    Function("make_timestamp make_timestamp_ltz", "year, month, day, hour, minute, seconds, [zone]", |b, c| {
        let c = c.or(6, b.context.zone.name());
        let zone = c.compiled(6, Zone::parse)?;
        c.rows(b, &TIMESTAMP_PARTS, types::timestamp(), move |r| micros(clock_of(r)?.to_instant(&*zone.of(r)?)))
    }),
    Function("make_timestamp_ntz", "year, month, day, hour, minute, seconds", |b, c| {
        c.rows(b, &TIMESTAMP_PARTS, TIMESTAMP_NTZ, |r| micros(Some(clock_of(r)?)))
    }),
    Function("from_utc_timestamp", "timestamp, zone", |b, c| {
        let zone = c.compiled(1, Zone::parse)?;
        c.rows(b, &[types::timestamp(), Utf8], types::timestamp(), move |r| {
            micros(r.moment(0).to_wall_clock(&*zone.of(r)?))
        })
    }),
    Function("to_utc_timestamp", "timestamp, zone", |b, c| {
        let zone = c.compiled(1, Zone::parse)?;
        c.rows(b, &[types::timestamp(), Utf8], types::timestamp(), move |r| {
            micros(r.moment(0).to_instant(&*zone.of(r)?))
        })
    }),
    Function("convert_timezone", "[from_zone], to_zone, timestamp_ntz", |b, mut c| {
        if c.len() == 2 {
            c.arguments.insert(0, Typed::literal(b.context.zone.name()));
        }
        let (from, to) = (c.compiled(0, Zone::parse)?, c.compiled(1, Zone::parse)?);
        c.rows(b, &[Utf8, Utf8, TIMESTAMP_NTZ], TIMESTAMP_NTZ, move |r| {
            let to = to.of(r)?;
            micros(r.moment(2).to_instant(&*from.of(r)?).and_then(|instant| instant.to_wall_clock(&to)))
        })
    }),
];

static TIMESTAMP_PARTS: [DataType; 7] = [Int32, Int32, Int32, Int32, Int32, Decimal128(16, 6), Utf8];

pub(super) fn now(binder: &Binder) -> Typed {
    Typed::literal(ScalarValue::TimestampMicrosecond(Some(binder.context.start_micros), Some("UTC".into())))
}

/// A timestamp's value. `None` is one out of range.
pub(super) fn micros<'a>(moment: Option<Moment>) -> Result<Value<'a>> {
    checked(moment.and_then(|moment| moment.ticks(MICROS)))
}

/// A date or timestamp as it is, and anything else as a TIMESTAMP.
pub(super) fn temporal(binder: &mut Binder, value: Typed) -> Result<Typed> {
    if matches!(value.data_type, Date32 | DataType::Timestamp(..)) {
        Ok(value)
    } else {
        binder.implicit(value, &types::timestamp())
    }
}

/// The zone whose clock shows values of this type. Those that are no instants show as they are.
pub(super) fn zone_of(binder: &Binder, data_type: &DataType) -> Zone {
    if is_instant(data_type) { binder.context.zone.clone() } else { Zone::utc() }
}

fn part(binder: &mut Binder, mut call: Call, result: DataType, read: fn(NaiveDateTime) -> i32) -> Result<Typed> {
    let value = match call.one()? {
        text if text.data_type == Utf8 && !["hour", "minute", "second", "seconds"].contains(&call.name) => {
            binder.cast(text, &Date32)?
        }
        other => temporal(binder, other)?,
    };
    let (zone, is_decimal) = (zone_of(binder, &value.data_type), result != Int32);
    call.with([value]).rows(binder, &[ANY], result, move |r| {
        let value = r.moment(0).to_wall_clock(&zone).and_then(Moment::civil).map(read);
        if is_decimal { checked(value.map(i128::from)) } else { checked(value) }
    })
}

fn date_part(binder: &mut Binder, mut call: Call) -> Result<Typed> {
    let [field, value] = call.take()?;
    if field.as_literal().is_some_and(ScalarValue::is_null) {
        return Typed::null(&DataType::Float64);
    }
    let field = field.text("The field")?.to_lowercase();
    let name = match field.as_str() {
        "year" | "years" | "y" | "yr" | "yrs" => "year",
        "quarter" | "qtr" => "quarter",
        "month" | "months" | "mon" | "mons" => "month",
        "week" | "weeks" | "w" => "weekofyear",
        "day" | "days" | "d" => "day",
        "dow" | "dayofweek" => "dayofweek",
        "dow_iso" | "dayofweek_iso" => "iso_weekday",
        "doy" => "dayofyear",
        "yearofweek" => "yearofweek",
        "hour" | "hours" | "h" | "hr" | "hrs" => "hour",
        "minute" | "minutes" | "m" | "min" | "mins" => "minute",
        "second" | "seconds" | "s" | "sec" | "secs" => "seconds",
        _ => return Err(Error::invalid(format!("'{field}' is not a field of a date or timestamp"))),
    };
    let call = Call { name, ..call }.with([value]);
    match name {
        _ if is_interval(&call.type_of(0)) => interval::part(binder, call),
        "iso_weekday" => part(binder, call, Int32, |t| t.weekday().number_from_monday() as i32),
        "yearofweek" => part(binder, call, Int32, |t| t.iso_week().year()),
        "seconds" => part(binder, call, Decimal128(8, 6), |t| (t.second() * 1_000_000 + t.nanosecond() / 1000) as i32),
        _ => super::call(binder, name, call.arguments),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Rank {
    WithinDay,
    Day,
    WeekOrMore,
}

type Truncate = fn(NaiveDateTime) -> Option<NaiveDateTime>;

fn truncation(unit: &str) -> Option<(Truncate, Rank)> {
    let unit = unit.to_lowercase();
    let truncate: Truncate = match unit.as_str() {
        "year" | "yyyy" | "yy" => |t| Some(t.date().with_ordinal(1)?.and_time(NaiveTime::MIN)),
        "quarter" => |t| Some(t.date().with_day(1)?.with_month0(t.month0() / 3 * 3)?.and_time(NaiveTime::MIN)),
        "month" | "mm" | "mon" => |t| Some(t.date().with_day(1)?.and_time(NaiveTime::MIN)),
        "week" => {
            |t| t.date().checked_sub_days(Days::new(t.weekday().num_days_from_monday().into()))?.and_hms_opt(0, 0, 0)
        }
        "day" | "dd" => return Some((|t| t.date().and_hms_opt(0, 0, 0), Rank::Day)),
        "hour" => |t| t.date().and_hms_opt(t.hour(), 0, 0),
        "minute" => |t| t.date().and_hms_opt(t.hour(), t.minute(), 0),
        "second" => |t| t.with_nanosecond(0),
        "millisecond" => |t| t.with_nanosecond(t.nanosecond() / 1_000_000 * 1_000_000),
        "microsecond" => Some,
        _ => return None,
    };
    let within_day = matches!(unit.as_str(), "hour" | "minute") || unit.ends_with("second");
    Some((truncate, if within_day { Rank::WithinDay } else { Rank::WeekOrMore }))
}

/// NULL for a unit that does not exist.
fn date_trunc(binder: &mut Binder, call: Call) -> Result<Typed> {
    let (zone, unit) = (binder.context.zone.clone(), call.compiled(0, |unit| Ok(truncation(unit)))?);
    call.rows(binder, &[Utf8, types::timestamp()], types::timestamp(), move |r| {
        let Some((truncate, rank)) = **unit.of(r)? else { return Ok(Value::Null) };
        let instant = r.moment(1);
        micros(instant.to_wall_clock(&zone).and_then(|clock| {
            let start = Moment::from_civil(truncate(clock.civil()?)?);
            // An hour that the clock repeats keeps its own offset.
            let kept = Moment { seconds: start.seconds + instant.seconds - clock.seconds, ..start };
            if rank == Rank::WithinDay { Some(kept) } else { start.to_instant(&zone) }
        }))
    })
}

/// A TIMESTAMP_NTZ counts as UTC, whatever the session's zone.
pub(super) fn ticks(binder: &mut Binder, call: Call, per_second: i64) -> Result<Typed> {
    let wanted = if matches!(call.type_of(0), DataType::Timestamp(..)) { ANY } else { types::timestamp() };
    call.rows(binder, &[wanted], Int64, move |r| checked(r.moment(0).ticks(per_second)))
}

fn date_of(row: &Row) -> Result<NaiveDate> {
    let (year, month, day) = (row.int(0), row.int(1), row.int(2));
    NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)
        .ok_or_else(|| Error::invalid(format!("There is no date with year {year}, month {month} and day {day}")))
}

/// 60 seconds are the start of the next minute.
fn clock_of(row: &Row) -> Result<Moment> {
    let minute = date_of(row)?.and_hms_opt(row.int(3) as u32, row.int(4) as u32, 0);
    let seconds = Some(row.unscaled(5) as i64).filter(|micros| (0..=60 * MICROS).contains(micros));
    let time =
        minute.zip(seconds).and_then(|(minute, micros)| minute.checked_add_signed(TimeDelta::microseconds(micros)));
    time.map(Moment::from_civil).ok_or_else(|| Error::invalid("The hour, minute or seconds are out of range"))
}
