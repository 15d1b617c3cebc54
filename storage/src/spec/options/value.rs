//! The spellings of option values. Each parser accepts what Java's does and no more, so that a table we create opens
//! there.

use std::time::Duration;

/// `true` or `false`, in any letter case.
pub fn parse_bool(text: &str) -> Option<bool> {
    [true, false].into_iter().find(|value| text.eq_ignore_ascii_case(if *value { "true" } else { "false" }))
}

/// A size in bytes such as `256 MB`. Units are powers of 1024.
pub fn parse_size(text: &str) -> Option<u64> {
    let (count, unit) = split_quantity(text)?;
    let shift = match unit.as_str() {
        "" | "b" | "bytes" => 0,
        "k" | "kb" | "kibibytes" => 10,
        "m" | "mb" | "mebibytes" => 20,
        "g" | "gb" | "gibibytes" => 30,
        "t" | "tb" | "tebibytes" => 40,
        _ => return None,
    };
    count.checked_mul(1 << shift).and_then(|bytes| u64::try_from(bytes).ok())
}

/// A duration such as `7 d`. A bare number counts milliseconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let (count, unit) = split_quantity(text)?;
    let seconds = |each: i64| count.checked_mul(each).map(|total| Duration::from_secs(total.unsigned_abs()));
    match unit.as_str() {
        "d" | "day" | "days" => seconds(86_400),
        "h" | "hour" | "hours" => seconds(3_600),
        "m" | "min" | "minute" | "minutes" => seconds(60),
        "s" | "sec" | "secs" | "second" | "seconds" => seconds(1),
        "" | "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => {
            Some(Duration::from_millis(count.unsigned_abs()))
        }
        "µs" | "micro" | "micros" | "microsecond" | "microseconds" => {
            Some(Duration::from_micros(count.unsigned_abs()))
        }
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => Some(Duration::from_nanos(count.unsigned_abs())),
        _ => None,
    }
}

/// A setting for each level, such as `0:avro,5:parquet`.
pub fn parse_per_level(text: &str) -> Option<Vec<(i32, &str)>> {
    let entries = text.split(',').map(|entry| {
        let (level, value) = entry.split_once(':')?;
        Some((level.trim().parse().ok()?, value.trim()))
    });
    entries.collect()
}

/// The names in a comma-separated list.
pub fn parse_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|name| !name.is_empty())
}

/// A non-negative count, and its unit in lower case.
fn split_quantity(text: &str) -> Option<(i64, String)> {
    let text = text.trim_ascii();
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, unit.trim_ascii().to_ascii_lowercase()))
}
