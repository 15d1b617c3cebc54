//! The time that a partition's values stand for.

use chrono::format::{Parsed, StrftimeItems, parse};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use itertools::Itertools;

use crate::spec::Options;
use crate::{Error, Result};

pub(super) struct PartitionTime<'a> {
    /// Such as `$day $hour:00:00`. Without one, the first partition column holds the time.
    pattern: Option<&'a str>,
    /// In chrono's notation.
    format: Option<String>,
}

impl<'a> PartitionTime<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let format = options.get("partition.timestamp-formatter").map(translate).transpose()?;
        Ok(Self { pattern: options.get("partition.timestamp-pattern"), format })
    }

    /// `None` if the values do not spell a time.
    pub fn of(&self, keys: &[String], values: &[Option<String>]) -> Option<NaiveDateTime> {
        let text = match self.pattern {
            Some(pattern) => fill(pattern, keys, values)?,
            None => values.first()?.clone()?,
        };
        let Some(format) = &self.format else {
            let day = || NaiveDate::parse_from_str(&text, "%Y-%m-%d").map(|day| day.and_time(NaiveTime::MIN));
            return NaiveDateTime::parse_from_str(&text, "%Y-%m-%d %H:%M:%S%.f").or_else(|_| day()).ok();
        };
        let mut parsed = Parsed::new();
        parse(&mut parsed, &text, StrftimeItems::new(format)).ok()?;
        // These fail, and change nothing, where the text gave the field.
        let _ = (parsed.set_minute(0), parsed.hour_mod_12().is_none().then(|| parsed.set_hour(0)));
        let time = parsed.to_naive_datetime_with_offset(0).ok()?;
        // Unlike Java, chrono takes fewer digits than the format has.
        (time.format(format).to_string() == text).then_some(time)
    }
}

fn fill(pattern: &str, keys: &[String], values: &[Option<String>]) -> Option<String> {
    let mut parts = pattern.split('$');
    let mut text = parts.next()?.to_owned();
    for part in parts {
        let named = keys.iter().zip(values).filter(|(key, _)| part.starts_with(*key));
        let (key, value) = named.max_by_key(|(key, _)| key.len())?;
        text.extend([value.as_deref()?, &part[key.len()..]]);
    }
    Some(text)
}

/// From the notation of Java's `DateTimeFormatter`.
fn translate(formatter: &str) -> Result<String> {
    let mut format = String::new();
    for (index, part) in formatter.split('\'').enumerate() {
        for (count, letter) in part.chars().dedup_with_count() {
            let field = match (letter, count) {
                _ if index % 2 == 1 || !(letter.is_ascii_alphabetic() || "[]".contains(letter)) => {
                    format += &letter.to_string().replace('%', "%%").repeat(count);
                    continue;
                }
                ('y' | 'u', 4) => "%Y",
                ('M', 2) => "%m",
                ('M', 1) => "%-m",
                ('d', 2) => "%d",
                ('d', 1) => "%-d",
                ('H', 2) => "%H",
                ('H', 1) => "%-H",
                ('m', 2) => "%M",
                ('s', 2) => "%S",
                ('S', 3) => "%3f",
                _ => {
                    let field = letter.to_string().repeat(count);
                    return Err(Error::unsupported(format!("'{field}' in a timestamp formatter is not supported")));
                }
            };
            format += field;
        }
    }
    Ok(format)
}
