//! Dates and times as people write them.

use std::sync::Arc;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{FixedOffset, NaiveDate, NaiveTime};

/// How to read a date that does not start with its year. Those that do are always understood, and so is `31.12.2024`,
/// because nobody puts the month first with points.
#[derive(Clone, Debug, PartialEq)]
pub enum DateStyle {
    /// No other.
    YearFirst,
    DayFirst,
    MonthFirst,
    Pattern(Arc<[Item<'static>]>),
}

impl DateStyle {
    pub fn pattern(strftime: &str) -> Self {
        Self::Pattern(StrftimeItems::new(strftime).map(Item::to_owned).collect())
    }

    /// The date at the start of `text`, and what follows it.
    fn date<'a>(&self, text: &'a str) -> Option<(NaiveDate, &'a str)> {
        let mut rest = text;
        let (first, length) = digits(&mut rest, 1, 4).unwrap_or_default();
        if let Self::Pattern(items) = self
            && !(length == 4 && rest.starts_with('-') && !items.starts_with(&[YEAR]))
        {
            let mut parsed = Parsed::new();
            if let Ok(rest) = parse_and_remainder(&mut parsed, text, items.iter())
                && let Ok(date) = parsed.to_naive_date()
            {
                // `%Y` would read 24 as the year 24. A pattern that covers the time as well would lose it.
                return (parsed.year().is_none_or(|year| year >= 100) && parsed.minute().is_none())
                    .then_some((date, rest));
            }
        }
        let separator = rest.chars().next().filter(|c| length > 0 && matches!(c, '-' | '/' | '.'))?;
        rest = &rest[1..];
        let (second, _) = digits(&mut rest, 1, 2)?;
        rest = rest.strip_prefix(separator)?;
        let (year, month, day) = match (length, self) {
            (4, _) => (first, second, digits(&mut rest, 1, 2)?.0),
            (3, _) | (_, Self::Pattern(_)) => return None,
            _ if separator == '.' || *self == Self::DayFirst => (digits(&mut rest, 4, 4)?.0, second, first),
            (_, Self::MonthFirst) => (digits(&mut rest, 4, 4)?.0, first, second),
            _ => return None,
        };
        Some((NaiveDate::from_ymd_opt(year as i32, month, day)?, rest))
    }
}

const YEAR: Item<'static> = Item::Numeric(chrono::format::Numeric::Year, chrono::format::Pad::Zero);

#[derive(Debug, PartialEq)]
pub struct Moment {
    pub date: NaiveDate,
    pub time: Option<NaiveTime>,
    pub offset: Option<FixedOffset>,
}

impl Moment {
    pub fn parse(text: &str, style: &DateStyle) -> Option<Self> {
        let (date, rest) = style.date(text)?;
        if rest.is_empty() {
            return Some(Self { date, time: None, offset: None });
        }
        let (time, rest) = time(rest.strip_prefix(['T', ' '])?.trim_ascii_start())?;
        let offset = match rest.trim_ascii_start() {
            "" => None,
            rest => Some(offset(rest)?),
        };
        Some(Self { date, time: Some(time), offset })
    }
}

pub fn parse_time(text: &str) -> Option<NaiveTime> {
    time(text).and_then(|(time, rest)| rest.is_empty().then_some(time))
}

/// `H:MM[:SS[.fraction]][ AM]`, and what follows it.
fn time(mut rest: &str) -> Option<(NaiveTime, &str)> {
    let (mut hour, _) = digits(&mut rest, 1, 2)?;
    rest = rest.strip_prefix(':')?;
    let (minute, _) = digits(&mut rest, 2, 2)?;
    let (mut second, mut nanos) = (0, 0);
    if let Some(tail) = rest.strip_prefix(':') {
        rest = tail;
        second = digits(&mut rest, 2, 2)?.0;
        if let Some(tail) = rest.strip_prefix(['.', ',']) {
            rest = tail;
            let (fraction, length) = digits(&mut rest, 1, 9)?;
            nanos = fraction * 10_u32.pow(9 - length as u32);
        }
    }
    if let Some((half, tail)) = rest.trim_start().split_at_checked(2)
        && let Some(afternoon) = ["AM", "PM"].iter().position(|name| half.eq_ignore_ascii_case(name))
    {
        hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * afternoon as u32)?;
        rest = tail;
    }
    Some((NaiveTime::from_hms_nano_opt(hour, minute, second, nanos)?, rest))
}

/// `Z`, `UTC`, `+02`, `+0200` or `+02:00`.
fn offset(text: &str) -> Option<FixedOffset> {
    if matches!(text, "Z" | "UTC" | "GMT") {
        return FixedOffset::east_opt(0);
    }
    let mut rest = text.strip_prefix(['+', '-'])?;
    let (hours, _) = digits(&mut rest, 2, 2)?;
    let minutes = if rest.is_empty() {
        0
    } else {
        rest = rest.strip_prefix(':').unwrap_or(rest);
        digits(&mut rest, 2, 2).filter(|&(minutes, _)| minutes < 60 && rest.is_empty())?.0
    };
    FixedOffset::east_opt((hours * 3600 + minutes * 60) as i32 * if text.starts_with('-') { -1 } else { 1 })
}

/// Takes from `min` to `max` digits, and returns their value and count.
fn digits(rest: &mut &str, min: usize, max: usize) -> Option<(u32, usize)> {
    let length = rest.bytes().take(max).take_while(u8::is_ascii_digit).count();
    let (taken, tail) = rest.split_at(length);
    *rest = tail;
    (length >= min).then(|| (taken.bytes().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')), length))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, style: &DateStyle) -> Option<String> {
        let Moment { date, time, offset } = Moment::parse(text, style)?;
        let parts =
            [Some(date.to_string()), time.map(|time| time.to_string()), offset.map(|offset| offset.to_string())];
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn spellings() {
        for (text, style, expected) in [
            ("2024/2/3", DateStyle::YearFirst, Some("2024-02-03")),
            ("3.2.2024 9:05", DateStyle::MonthFirst, Some("2024-02-03 09:05:00")),
            ("2/3/2024 12:05:06 AM", DateStyle::MonthFirst, Some("2024-02-03 00:05:06")),
            ("03-02-2024 1:05 pm", DateStyle::DayFirst, Some("2024-02-03 13:05:00")),
            ("2024-02-03T04:05:06.5-0330", DateStyle::YearFirst, Some("2024-02-03 04:05:06.500 -03:30")),
            ("03-Feb-24 10:00", DateStyle::pattern("%d-%b-%y"), Some("2024-02-03 10:00:00")),
            ("2024-02-03", DateStyle::pattern("%d-%m-%y"), Some("2024-02-03")),
            ("03/02/24", DateStyle::pattern("%d/%m/%Y"), None),
            ("03/02/24", DateStyle::DayFirst, None),
            ("03/02/2024", DateStyle::YearFirst, None),
            ("2023-02-29", DateStyle::YearFirst, None),
            ("2024-02-03 04:05 EST", DateStyle::YearFirst, None),
            ("2024-02-031", DateStyle::YearFirst, None),
        ] {
            assert_eq!(read(text, &style).as_deref(), expected, "{text}");
        }
    }
}
