//! Casts from strings. As in Java, a value that does not parse fails the read.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int8Array, Int16Array,
    Int32Array, Int64Array, StringArray, Time32MillisecondArray,
};
use chrono::{NaiveDate, NaiveTime, Timelike};

use super::no_conversion;
use super::temporal::{SECONDS_PER_DAY, Ticks};
use crate::spec::DataType;
use crate::spec::TypeKind::*;
use crate::{Error, Result};

pub(super) fn from_string(strings: &StringArray, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    let column = Column { strings, to };
    Ok(match to.kind {
        Boolean => Arc::new(column.parse::<BooleanArray, _>(boolean)?),
        TinyInt => Arc::new(column.parse::<Int8Array, _>(integer::<i8>)?),
        SmallInt => Arc::new(column.parse::<Int16Array, _>(integer::<i16>)?),
        Int => Arc::new(column.parse::<Int32Array, _>(integer::<i32>)?),
        BigInt => Arc::new(column.parse::<Int64Array, _>(integer::<i64>)?),
        Float => Arc::new(column.parse::<Float32Array, _>(floating::<f32>)?),
        Double => Arc::new(column.parse::<Float64Array, _>(floating::<f64>)?),
        Decimal { precision, scale } => {
            let values = column.parse::<Vec<_>, _>(|text| decimal(text, precision, scale))?;
            Arc::new(values.into_iter().map(Option::flatten).collect::<Decimal128Array>().with_data_type(to.to_arrow()))
        }
        // A bare number is the stored form: days, milliseconds, or units of the precision.
        Date => Arc::new(column.parse::<Date32Array, _>(|text| text.parse().ok().or_else(|| date(split(text).0)))?),
        Time(_) => Arc::new(column.parse::<Time32MillisecondArray, _>(|text| {
            text.parse().ok().or_else(|| Some((nanos_of_day(text)? / 1_000_000) as i32))
        })?),
        Timestamp(precision) | TimestampLtz(precision) => {
            Ticks::new(column.parse(|text| timestamp(text, precision))?, precision).into_timestamps(to)?
        }
        _ => return Err(no_conversion(from, to)),
    })
}

struct Column<'a> {
    strings: &'a StringArray,
    to: &'a DataType,
}

impl Column<'_> {
    fn parse<A: FromIterator<Option<T>>, T>(&self, parse: impl Fn(&str) -> Option<T>) -> Result<A> {
        let refuse = |text: &str| {
            Error::invalid(format!("'{text:.100}' was written as a string and cannot be read as {}", self.to.kind))
        };
        let parse = |text: &str| parse(text.trim()).ok_or_else(|| refuse(text));
        self.strings.iter().map(|text| text.map(parse).transpose()).collect()
    }
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}

fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Drops a fraction.
fn integer<T: std::str::FromStr>(text: &str) -> Option<T> {
    match text.split_once('.') {
        Some((_, fraction)) if !all_digits(fraction) => None,
        Some(("" | "-" | "+", _)) => "0".parse().ok(),
        Some((whole, _)) => whole.parse().ok(),
        None => text.parse().ok(),
    }
}

/// Java's literals may end in a type letter.
fn floating<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok().or_else(|| text.strip_suffix(['f', 'F', 'd', 'D'])?.parse().ok())
}

/// The unscaled value, rounded half up. The outer `None` means no number, the inner one a number that does not fit.
pub(crate) fn decimal(text: &str, precision: u8, scale: u8) -> Option<Option<i128>> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = [whole, fraction].concat();
    if digits.is_empty() || !all_digits(&digits) {
        return None;
    }
    let digits = digits.trim_start_matches('0').as_bytes();
    let shift = i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale) - fraction.len() as i64;
    let kept = match usize::try_from(digits.len() as i64 + shift) {
        Ok(kept) if !digits.is_empty() => kept,
        _ => return Some(Some(0)),
    };
    if kept > precision.into() {
        return Some(None);
    }
    let digit = |at: usize| digits.get(at).map_or(0, |digit| i128::from(digit - b'0'));
    let magnitude = (0..kept).fold(0, |value, at| value * 10 + digit(at)) + i128::from(digit(kept) >= 5);
    let sign = if mantissa.starts_with('-') { -1 } else { 1 };
    Some((magnitude < 10i128.pow(precision.into())).then_some(sign * magnitude))
}

fn split(timestamp: &str) -> (&str, &str) {
    timestamp.split_once([' ', 'T']).unwrap_or((timestamp, "0:0"))
}

fn date(text: &str) -> Option<i32> {
    let parse = |text: &str| NaiveDate::parse_from_str(text, "%Y-%m-%d").ok();
    parse(text).or_else(|| parse(&format!("{text}-1"))).map(|date| date.to_epoch_days())
}

fn nanos_of_day(text: &str) -> Option<i64> {
    let time = ["%H:%M:%S%.f", "%H:%M"].iter().find_map(|format| NaiveTime::parse_from_str(text, format).ok())?;
    Some(i64::from(time.num_seconds_from_midnight()) * 1_000_000_000 + i64::from(time.nanosecond()))
}

/// In seconds with `precision` decimal places.
fn timestamp(text: &str, precision: u8) -> Option<i64> {
    if let Ok(ticks) = text.parse() {
        return Some(ticks);
    }
    let (day, time) = split(text);
    let per_second = 10i64.pow(precision.into());
    let midnight = (i64::from(date(day)?) * SECONDS_PER_DAY).checked_mul(per_second)?;
    midnight.checked_add(nanos_of_day(time)? / (1_000_000_000 / per_second))
}
