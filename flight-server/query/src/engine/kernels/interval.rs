//! Intervals as text. Year-month intervals count months, and day-time intervals microseconds.

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, IntervalMonthDayNano};
use itertools::Itertools;

use super::number::Number;
use super::rows::reinterpret;
use crate::Result;
use crate::engine::types::{DAY_TIME, INTERVAL, YEAR_MONTH};

pub(crate) const DAY_MICROS: i64 = 86_400_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

impl Unit {
    const ALL: [Self; 6] = [Self::Year, Self::Month, Self::Day, Self::Hour, Self::Minute, Self::Second];

    pub fn name(self) -> &'static str {
        ["year", "month", "day", "hour", "minute", "second"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|unit| unit.name().eq_ignore_ascii_case(name))
    }

    /// In months or microseconds.
    pub fn size(self) -> i64 {
        [12, 1, DAY_MICROS, 3_600_000_000, 60_000_000, 1_000_000][self as usize]
    }

    /// What precedes the unit's number in a literal, unless it is the first.
    fn separator(self) -> char {
        [' ', '-', ' ', ' ', ':', ':'][self as usize]
    }
}

/// The first and last unit of an interval type, as in DAY TO SECOND.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span(pub Unit, pub Unit);

impl Span {
    pub fn new(first: Unit, last: Unit) -> Option<Self> {
        (first <= last && (first >= Unit::Day) == (last >= Unit::Day)).then_some(Self(first, last))
    }

    /// All units of a year-month or day-time type.
    pub fn widest(data_type: &DataType) -> Option<Self> {
        match data_type {
            _ if *data_type == YEAR_MONTH => Some(Self(Unit::Year, Unit::Month)),
            _ if *data_type == DAY_TIME => Some(Self(Unit::Day, Unit::Second)),
            _ => None,
        }
    }

    pub fn data_type(self) -> DataType {
        if self.0 >= Unit::Day { DAY_TIME } else { YEAR_MONTH }
    }

    pub fn union(self, other: Self) -> Option<Self> {
        Self::new(self.0.min(other.0), self.1.max(other.1))
    }

    pub fn name(self) -> String {
        [self.0.name(), self.1.name()].into_iter().dedup().join(" to ")
    }

    fn units(self) -> impl Iterator<Item = Unit> {
        Unit::ALL.into_iter().filter(move |unit| (self.0..=self.1).contains(unit))
    }

    /// Drops what is finer than the last unit.
    pub fn truncate(self, value: i64) -> i64 {
        if self.1 == Unit::Second { value } else { value - value % self.1.size() }
    }

    /// `INTERVAL '1 02:03' DAY TO MINUTE`
    pub fn format(self, value: i64) -> String {
        let (mut text, mut rest) = (String::from(if value < 0 { "-" } else { "" }), value.unsigned_abs());
        for unit in self.units() {
            text.extend((unit != self.0).then(|| unit.separator()));
            let width = if unit > Unit::Day { 2 } else { 1 };
            text += &format!("{:0width$}", rest / unit.size().unsigned_abs());
            rest %= unit.size().unsigned_abs();
        }
        if self.1 == Unit::Second && rest > 0 {
            text += format!(".{rest:06}").trim_end_matches('0');
        }
        format!("INTERVAL '{text}' {}", self.name().to_uppercase())
    }

    /// Reads `1 02:03`, or the whole literal as [`Self::format`] writes it.
    pub fn parse(self, text: &str) -> Option<i64> {
        let text = text.trim();
        if let Some((before, quoted, after)) = text.splitn(3, '\'').collect_tuple() {
            let sign = before.to_lowercase().strip_prefix("interval")?.trim().to_owned();
            let same_span = after.split_whitespace().join(" ").eq_ignore_ascii_case(&self.name());
            let value = self.parse(quoted).filter(|_| same_span)?;
            return if sign == "-" { value.checked_neg() } else { matches!(sign.as_str(), "" | "+").then_some(value) };
        }
        let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (mut total, mut limit) = (0i128, i128::MAX);
        for unit in self.units() {
            if unit != self.0 {
                rest = rest.strip_prefix(unit.separator())?;
            }
            let is_part = |c: char| c.is_ascii_digit() || (c == '.' && unit == Unit::Second);
            let (digits, after) = rest.split_at(rest.find(|c| !is_part(c)).unwrap_or(rest.len()));
            let amount = amount(digits, unit.size()).filter(|amount| *amount < limit)?;
            (total, limit, rest) = (total + amount, unit.size().into(), after);
        }
        rest.is_empty().then(|| i64::try_from(if text.starts_with('-') { -total } else { total }).ok())?
    }
}

/// `number` of a unit of this size, cut to a whole number.
fn amount(number: &str, size: i64) -> Option<i128> {
    let nanos = Number::parse(number).filter(|_| !number.contains(['e', 'E']))?.to_decimal(29, 9)?;
    Some(nanos.checked_mul(size.into())? / 1_000_000_000)
}

/// An interval written as `1 day 2 hours`.
pub(crate) struct Listed {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
    /// `None` if it mixes months with days or less.
    pub span: Option<Span>,
}

impl Listed {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.to_lowercase();
        let mut words = text.split_whitespace().skip_while(|word| *word == "interval");
        let (mut totals, mut units) = ([0i128; 3], Vec::new());
        while let Some(word) = words.next() {
            let number = if matches!(word, "+" | "-") { format!("{word}{}", words.next()?) } else { word.to_owned() };
            let name = words.next()?;
            let (unit, total, size) = match name.strip_suffix('s').unwrap_or(name) {
                "week" => (Unit::Day, 1, 7),
                "day" => (Unit::Day, 1, 1),
                "millisecond" => (Unit::Second, 2, 1000),
                "microsecond" => (Unit::Second, 2, 1),
                name => Unit::named(name).map(|unit| (unit, if unit < Unit::Day { 0 } else { 2 }, unit.size()))?,
            };
            if number.contains('.') && size != Unit::Second.size() {
                return None;
            }
            totals[total] = totals[total].checked_add(amount(&number, size)?)?;
            units.push(unit);
        }
        Some(Self {
            months: totals[0].try_into().ok()?,
            days: totals[1].try_into().ok()?,
            micros: totals[2].try_into().ok()?,
            span: Span::new(*units.iter().min()?, *units.iter().max()?),
        })
    }

    pub fn calendar(&self) -> Option<IntervalMonthDayNano> {
        Some(IntervalMonthDayNano::new(self.months, self.days, self.micros.checked_mul(1000)?))
    }
}

/// A year-month or day-time interval as months, days and the rest, which is how it is added to a timestamp.
pub(crate) fn to_calendar(value: i64, data_type: &DataType) -> IntervalMonthDayNano {
    if *data_type == YEAR_MONTH {
        return IntervalMonthDayNano::new(value as i32, 0, 0);
    }
    IntervalMonthDayNano::new(0, (value / DAY_MICROS) as i32, value % DAY_MICROS * 1000)
}

/// The months or microseconds of year-month or day-time intervals.
pub(crate) fn counts(array: &ArrayRef) -> Result<Int64Array> {
    let plain = if *array.data_type() == YEAR_MONTH { DataType::Int32 } else { DataType::Int64 };
    Ok(arrow::compute::cast(&reinterpret(array, &plain)?, &DataType::Int64)?.as_primitive().clone())
}

pub(crate) fn is_interval(data_type: &DataType) -> bool {
    [YEAR_MONTH, DAY_TIME, INTERVAL].contains(data_type)
}

/// `1 years 2 days 3.5 seconds`
pub(crate) fn format_calendar(value: IntervalMonthDayNano) -> String {
    let (months, micros) = (i64::from(value.months), value.nanoseconds / 1000);
    let counts = [months / 12, months % 12, value.days.into(), micros / 3_600_000_000, micros / 60_000_000 % 60];
    let named = counts.into_iter().zip(Unit::ALL).filter(|(count, _)| *count != 0);
    let mut parts: Vec<_> = named.map(|(count, unit)| format!("{count} {}s", unit.name())).collect();
    if micros % 60_000_000 != 0 || parts.is_empty() {
        parts.push(format!("{} seconds", (micros % 60_000_000) as f64 / 1e6));
    }
    parts.join(" ")
}
