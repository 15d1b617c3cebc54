//! Reading a time by a pattern: strictly, but in any letter case. What the pattern lacks is that of 1970-01-01 00:00.

use chrono::{Datelike, NaiveDate, NaiveTime};

use super::{MONTHS, OffsetStyle, Part, TimePattern};
use crate::engine::kernels::moment::Moment;
use crate::engine::zone::Zone;
use crate::{Error, Result};

#[derive(Clone, Copy)]
enum Slot {
    Era,
    Year,
    Month,
    Day,
    DayOfYear,
    Hour,
    HourOfHalf,
    Half,
    Minute,
    Second,
    Nano,
    Offset,
}

#[derive(Clone)]
struct Reader<'a> {
    rest: &'a str,
    slots: [Option<i32>; 12],
    zone: Option<Zone>,
}

impl TimePattern {
    /// An instant, in the text's own zone or else in `zone`; or a wall-clock time if `zone` is `None`.
    pub fn parse(&self, text: &str, zone: Option<&Zone>) -> Result<Moment> {
        let mut reader = Reader { rest: text, slots: [None; 12], zone: None };
        let read = reader.parts(&self.parts).filter(|()| reader.rest.is_empty());
        read.and_then(|()| reader.resolve(zone)).ok_or_else(|| {
            let text: String = text.chars().take(100).collect();
            Error::invalid(format!("The string '{text}' is not a valid time of the pattern '{}'", self.source))
        })
    }
}

/// The digits that a field always has.
fn fixed_width(part: &Part) -> Option<usize> {
    match part {
        Part::Field('y' | 'M' | 'L' | 'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's', 2) => Some(2),
        Part::Field('y', 4) => Some(4),
        Part::Field('D', 3) => Some(3),
        Part::Field('S', count) => Some(*count),
        _ => None,
    }
}

impl Reader<'_> {
    fn parts(&mut self, parts: &[Part]) -> Option<()> {
        for (position, part) in parts.iter().enumerate() {
            match part {
                Part::Literal(c) => self.word(c.encode_utf8(&mut [0; 4]))?,
                Part::Optional(inner) => {
                    let mut attempt = self.clone();
                    if attempt.parts(inner).is_some() {
                        *self = attempt;
                    }
                }
                // In `yyyyMMdd`, the year leaves four digits to what follows.
                Part::Field(letter, count) => {
                    self.field(*letter, *count, parts[position + 1..].iter().take(8).map_while(fixed_width).sum())?;
                }
            }
        }
        Some(())
    }

    fn word(&mut self, word: &str) -> Option<()> {
        let (start, rest) = self.rest.split_at_checked(word.len())?;
        start.eq_ignore_ascii_case(word).then(|| self.rest = rest)
    }

    fn choice<'w>(&mut self, words: impl IntoIterator<Item = &'w str>) -> Option<i32> {
        words.into_iter().position(|word| self.word(word).is_some()).map(|position| position as i32)
    }

    /// A number, and how many digits it had.
    fn digits(&mut self, least: usize, most: usize, reserved: usize) -> Option<(i32, usize)> {
        let available = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let length = available.saturating_sub(reserved).clamp(least, most);
        let (digits, rest) = self.rest.split_at_checked(length).filter(|_| length <= available)?;
        self.rest = rest;
        Some((digits.parse().ok()?, length))
    }

    /// A field that is given twice must agree with itself.
    fn set(&mut self, slot: Slot, value: i32) -> Option<()> {
        (*self.slots[slot as usize].get_or_insert(value) == value).then_some(())
    }

    fn field(&mut self, letter: char, count: usize, reserved: usize) -> Option<()> {
        let most = match (letter, count) {
            ('D', 2 | 3) => 3,
            (_, 1) => 19,
            _ => count,
        };
        let number = |reader: &mut Self| reader.digits(count, most, reserved).map(|(value, _)| value);
        let (slot, value) = match letter {
            'G' if count == 4 => (Slot::Era, self.choice(["Before Christ", "Anno Domini"])?),
            'G' => (Slot::Era, self.choice(["BC", "AD"])?),
            'y' if count == 2 => (Slot::Year, 2000 + number(self)?),
            'y' => (Slot::Year, self.year(count, reserved)?),
            'M' | 'L' if count > 2 => {
                (Slot::Month, 1 + self.choice(MONTHS.map(|name| if count == 4 { name } else { &name[..3] }))?)
            }
            'M' | 'L' => (Slot::Month, number(self)?),
            'd' => (Slot::Day, number(self)?),
            'D' => (Slot::DayOfYear, number(self)?),
            'a' => (Slot::Half, self.choice(["AM", "PM"])?),
            'H' => (Slot::Hour, number(self)?),
            'k' => (Slot::Hour, number(self).filter(|hour| (1..=24).contains(hour))? % 24),
            'K' => (Slot::HourOfHalf, number(self).filter(|hour| *hour < 12)?),
            'h' => (Slot::HourOfHalf, number(self).filter(|hour| (1..=12).contains(hour))? % 12),
            'm' => (Slot::Minute, number(self)?),
            's' => (Slot::Second, number(self)?),
            'S' => (Slot::Nano, self.digits(1, count, 0).map(|(value, length)| value * 10i32.pow(9 - length as u32))?),
            'V' | 'z' => {
                let is_part = |c: char| c.is_ascii_alphanumeric() || "/_+-:".contains(c);
                let (name, rest) = self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()));
                (self.zone, self.rest) = (Some(Zone::find(name)?), rest);
                return Some(());
            }
            _ => (Slot::Offset, self.offset(&OffsetStyle::of(letter, count))?),
        };
        self.set(slot, value)
    }

    /// From four letters on, a plus sign must mark a year with more digits than that.
    fn year(&mut self, count: usize, reserved: usize) -> Option<i32> {
        let sign = self.choice(["-", "+"]);
        let (year, length) = self.digits(count, 19, reserved)?;
        match sign {
            Some(0) => (year != 0).then_some(-year),
            _ => (sign.is_some() == (count >= 4 && length > count)).then_some(year),
        }
    }

    fn offset(&mut self, style: &OffsetStyle) -> Option<i32> {
        self.word(style.prefix)?;
        let Some(sign) = self.choice(["-", "+"]) else { return self.word(style.zero?).map(|()| 0) };
        let hours = self.digits(style.hour_digits, 2, 0)?.0;
        let mut next = || {
            let mut attempt = self.clone();
            attempt.word(if style.colon { ":" } else { "" })?;
            let value = attempt.digits(2, 2, 0)?.0;
            *self = attempt;
            Some(value)
        };
        let minutes = next().or((!style.always_minutes).then_some(0))?;
        let seconds = if style.seconds { next().unwrap_or(0) } else { 0 };
        let size = hours * 3600 + minutes * 60 + seconds;
        (minutes < 60 && seconds < 60 && size <= 18 * 3600).then_some(if sign == 0 { -size } else { size })
    }

    fn resolve(&self, zone: Option<&Zone>) -> Option<Moment> {
        let get = |slot: Slot| self.slots[slot as usize];
        let or = |slot: Slot, default: u32| get(slot).map_or(default, i32::unsigned_abs);
        let agrees = |slot: Slot, value: u32| or(slot, value) == value;
        let year = get(Slot::Year).map_or(1970, |year| if get(Slot::Era) == Some(0) { 1 - year } else { year });
        let date = match get(Slot::DayOfYear) {
            Some(day) => NaiveDate::from_yo_opt(year, day.unsigned_abs())?,
            None => NaiveDate::from_ymd_opt(year, or(Slot::Month, 1), or(Slot::Day, 1))?,
        };
        let hour = or(Slot::Hour, or(Slot::HourOfHalf, 0) + 12 * or(Slot::Half, 0));
        let consistent = agrees(Slot::Month, date.month())
            && agrees(Slot::Day, date.day())
            && agrees(Slot::Half, hour / 12)
            && agrees(Slot::HourOfHalf, hour % 12);
        let time = NaiveTime::from_hms_nano_opt(hour, or(Slot::Minute, 0), or(Slot::Second, 0), or(Slot::Nano, 0));
        let clock = Moment::from_civil(date.and_time(time.filter(|_| consistent)?));
        match (zone, &self.zone, get(Slot::Offset)) {
            (None, None, None) => Some(clock),
            (None, ..) => None,
            (_, None, Some(offset)) => Some(Moment { seconds: clock.seconds - i64::from(offset), ..clock }),
            (_, Some(zone), _) | (Some(zone), ..) => clock.to_instant(zone),
        }
    }
}
