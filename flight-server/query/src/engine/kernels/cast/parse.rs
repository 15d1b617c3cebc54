//! Strings to values, accepting the spellings that Spark does.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType;
use chrono::{NaiveDate, NaiveTime, Timelike};

use crate::Result;
use crate::engine::kernels::interval::Listed;
use crate::engine::kernels::moment::{Moment, from_moments, is_instant};
use crate::engine::kernels::number::Number;
use crate::engine::zone::Zone;

/// A string that is no value of the type becomes NULL.
pub(super) fn from_strings(strings: &StringArray, to: &DataType, zone: &Zone) -> Result<ArrayRef> {
    let texts = strings.iter().map(|text| text.map(|text| text.trim_matches(|c: char| c <= ' ')));
    Ok(match to {
        DataType::Boolean => Arc::new(texts.map(|text| boolean(text?)).collect::<BooleanArray>()),
        DataType::Float32 => Arc::new(texts.map(|text| float::<f32>(text?)).collect::<Float32Array>()),
        DataType::Float64 => Arc::new(texts.map(|text| float::<f64>(text?)).collect::<Float64Array>()),
        DataType::Decimal128(precision, scale) => {
            let values: Decimal128Array =
                texts.map(|text| Number::parse(text?)?.to_decimal(*precision, *scale)).collect();
            Arc::new(values.with_data_type(to.clone()))
        }
        DataType::Date32 => {
            from_moments(texts.map(|text| Some(Moment::from_civil(date(text?)?.0.and_time(NaiveTime::MIN)))), to)
        }
        DataType::Timestamp(..) => from_moments(texts.map(|text| timestamp(text?, is_instant(to).then_some(zone))), to),
        DataType::Interval(_) => {
            Arc::new(texts.map(|text| Listed::parse(text?)?.calendar()).collect::<IntervalMonthDayNanoArray>())
        }
        DataType::Time32(_) => {
            let millis =
                |time: NaiveTime| (time.num_seconds_from_midnight() * 1000 + time.nanosecond() / 1_000_000) as i32;
            Arc::new(texts.map(|text| time(text?).map(millis)).collect::<Time32MillisecondArray>())
        }
        _ => arrow::compute::cast(&texts.map(|text| text?.parse::<i64>().ok()).collect::<Int64Array>(), to)?,
    })
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "0" => Some(false),
        _ => None,
    }
}

fn float<F: FromStr>(text: &str) -> Option<F> {
    // Arrow would sort a negative NaN below every number.
    let text = if text.eq_ignore_ascii_case("-nan") { "nan" } else { text };
    text.parse().ok().or_else(|| text.strip_suffix(['d', 'D', 'f', 'F'])?.parse().ok())
}

fn field(text: &str, digits: std::ops::RangeInclusive<usize>) -> Option<u32> {
    (digits.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

/// `yyyy`, `yyyy-m` or `yyyy-m-d`, and what follows the space or `T` after a full date.
fn date(text: &str) -> Option<(NaiveDate, &str)> {
    let (day_part, rest) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let mut fields = day_part.strip_prefix(['+', '-']).unwrap_or(day_part).splitn(3, '-');
    let year = field(fields.next()?, 4..=6)? as i32;
    let (month, day) = (fields.next(), fields.next());
    if day.is_none() && day_part.len() < text.len() {
        return None;
    }
    let (month, day) = (field(month.unwrap_or("1"), 1..=2)?, field(day.unwrap_or("1"), 1..=2)?);
    Some((NaiveDate::from_ymd_opt(if text.starts_with('-') { -year } else { year }, month, day)?, rest))
}

/// `h`, `h:m`, `h:m:s` or `h:m:s.fraction`.
fn time(text: &str) -> Option<NaiveTime> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !fraction.bytes().all(|byte| byte.is_ascii_digit()) || (text.contains('.') && clock.matches(':').count() < 2) {
        return None;
    }
    let nanos = fraction.bytes().chain([b'0'; 9]).take(9).fold(0, |nanos, byte| nanos * 10 + u32::from(byte - b'0'));
    let mut fields = clock.splitn(3, ':');
    let mut next = || field(fields.next().unwrap_or("0"), 1..=2);
    NaiveTime::from_hms_nano_opt(next()?, next()?, next()?, nanos)
}

/// An instant, in the text's own zone or else in `zone`; or a wall-clock time if `zone` is `None`.
pub(crate) fn timestamp(text: &str, zone: Option<&Zone>) -> Option<Moment> {
    let (day, rest) = date(text)?;
    let rest = rest.trim_start();
    let (clock, own_zone) =
        rest.split_at(rest.find(|c: char| !matches!(c, '0'..='9' | ':' | '.')).unwrap_or(rest.len()));
    let moment = Moment::from_civil(day.and_time(if rest.is_empty() { NaiveTime::MIN } else { time(clock)? }));
    let own_zone = if own_zone.is_empty() { None } else { Some(Zone::find(own_zone.trim())?) };
    match zone {
        Some(zone) => moment.to_instant(own_zone.as_ref().unwrap_or(zone)),
        None => Some(moment),
    }
}
