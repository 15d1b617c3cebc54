//! Single values as Java's casts to STRING spell them.

use std::fmt::{Display, LowerExp};

use chrono::{NaiveDate, NaiveDateTime, Timelike};

pub fn double(value: f64) -> String {
    floating(value, value)
}

pub fn float(value: f32) -> String {
    floating(value, value.into())
}

/// Plain digits from 0.001 up to ten million, otherwise `1.0E10`, and always with a fraction.
fn floating(value: impl Display + LowerExp, wide: f64) -> String {
    if wide.is_infinite() {
        return if wide < 0.0 { "-Infinity" } else { "Infinity" }.into();
    }
    if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return if wide.fract() == 0.0 { format!("{value}.0") } else { value.to_string() };
    }
    let shortest = format!("{value:e}");
    if shortest.contains('.') { shortest } else { format!("{value:.1e}") }.replace('e', "E")
}

/// Days since 1970. A day too far away for a calendar prints as its number.
pub fn date(days: i32) -> String {
    NaiveDate::from_epoch_days(days).map_or_else(|| days.to_string(), |date| date.to_string())
}

/// Milliseconds of the day, with at most `precision` digits of fraction and no trailing zeros but the first.
pub fn time(millis: i32, precision: u8) -> String {
    let millis = millis.rem_euclid(86_400_000);
    let seconds = millis / 1000;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let fraction = format!("{:03}", millis % 1000);
    match fraction.trim_end_matches('0').len().max(1).min(precision.into()) {
        0 => clock,
        digits => format!("{clock}.{}", &fraction[..digits]),
    }
}

/// With at least `precision` digits of fraction.
pub fn timestamp(value: NaiveDateTime, precision: u8) -> String {
    let clock = value.format("%Y-%m-%d %H:%M:%S");
    let fraction = format!("{:09}", value.nanosecond());
    match fraction.trim_end_matches('0').len().max(precision.min(9).into()) {
        0 => clock.to_string(),
        digits => format!("{clock}.{}", &fraction[..digits]),
    }
}
