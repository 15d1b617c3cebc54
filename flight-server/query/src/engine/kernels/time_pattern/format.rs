//! Writing a time by a pattern.

use chrono::{Datelike, NaiveDateTime, Timelike};

use super::{MONTHS, OffsetStyle, Part, TimePattern, WEEKDAYS};
use crate::engine::kernels::moment::Moment;
use crate::engine::zone::Zone;
use crate::{Error, Result};

struct Writer<'a> {
    out: String,
    clock: NaiveDateTime,
    instant: i64,
    zone: &'a Zone,
    has_era: bool,
}

impl TimePattern {
    /// `instant` as a clock in `zone` shows it.
    pub fn format(&self, instant: Moment, zone: &Zone) -> Result<String> {
        let clock = instant.to_wall_clock(zone).and_then(Moment::civil);
        let clock = clock.ok_or_else(|| Error::invalid("Overflow: the timestamp is out of range"))?;
        let out = String::with_capacity(32);
        let mut writer = Writer { out, clock, instant: instant.seconds, zone, has_era: self.has_era };
        writer.parts(&self.parts)?;
        Ok(writer.out)
    }
}

impl Writer<'_> {
    fn parts(&mut self, parts: &[Part]) -> Result<()> {
        for part in parts {
            match part {
                Part::Literal(c) => self.out.push(*c),
                Part::Field(letter, count) => self.field(*letter, *count)?,
                Part::Optional(inner) => self.parts(inner)?,
            }
        }
        Ok(())
    }

    fn number(&mut self, value: u32, width: usize) {
        let digits = (value.checked_ilog10().unwrap_or(0) + 1).max(width as u32);
        self.out.extend((0..digits).rev().map(|place| char::from(b'0' + (value / 10u32.pow(place) % 10) as u8)));
    }

    fn field(&mut self, letter: char, count: usize) -> Result<()> {
        let t = self.clock;
        let name = |full: &'static str| if count == 4 { full } else { &full[..3] };
        match letter {
            'G' if count == 4 => self.out += if t.year() > 0 { "Anno Domini" } else { "Before Christ" },
            'G' => self.out += if t.year() > 0 { "AD" } else { "BC" },
            'y' => self.year(count),
            'M' | 'L' if count > 2 => self.out += name(MONTHS[t.month0() as usize]),
            'M' | 'L' => self.number(t.month(), count),
            'Q' | 'q' if count == 4 => {
                self.out.extend([["1st", "2nd", "3rd", "4th"][t.month0() as usize / 3], " quarter"]);
            }
            'Q' | 'q' if count == 3 => self.out += &format!("Q{}", t.quarter()),
            'Q' | 'q' => self.number(t.quarter(), count),
            'E' => self.out += name(WEEKDAYS[t.weekday().num_days_from_monday() as usize]),
            'F' => self.number(t.day0() % 7 + 1, count),
            'D' => self.number(t.ordinal(), count),
            'd' => self.number(t.day(), count),
            'a' => self.out += if t.hour() < 12 { "AM" } else { "PM" },
            'H' => self.number(t.hour(), count),
            'k' => self.number((t.hour() + 23) % 24 + 1, count),
            'K' => self.number(t.hour() % 12, count),
            'h' => self.number(t.hour12().1, count),
            'm' => self.number(t.minute(), count),
            's' => self.number(t.second(), count),
            'S' => self.number(t.nanosecond() / 10u32.pow(9 - count as u32), count),
            'V' => self.out += &self.zone.id(),
            'z' => {
                let refusal = || Error::unsupported(format!("The short name (z) of the zone {}", self.zone.name()));
                let name = self.zone.abbreviation(self.instant).ok_or_else(refusal)?;
                self.out += &name;
            }
            _ => self.offset(&OffsetStyle::of(letter, count)),
        }
        Ok(())
    }

    fn year(&mut self, count: usize) {
        let year = if self.has_era { self.clock.year_ce().1 as i32 } else { self.clock.year() };
        if count == 2 {
            return self.number(year.unsigned_abs() % 100, 2);
        }
        if year < 0 {
            self.out.push('-');
        } else if count >= 4 && year >= 10i32.pow(count as u32) {
            self.out.push('+');
        }
        self.number(year.unsigned_abs(), count);
    }

    fn offset(&mut self, style: &OffsetStyle) {
        let offset = self.clock.and_utc().timestamp() - self.instant;
        self.out += style.prefix;
        if let Some(zero) = style.zero.filter(|_| offset == 0) {
            return self.out += zero;
        }
        let size = offset.unsigned_abs() as u32;
        let (minutes, seconds) = (size / 60 % 60, if style.seconds { size % 60 } else { 0 });
        self.out.push(if offset < 0 { '-' } else { '+' });
        self.number(size / 3600, style.hour_digits);
        for (value, shown) in [(minutes, style.always_minutes || minutes + seconds > 0), (seconds, seconds > 0)] {
            if shown {
                self.out.extend(style.colon.then_some(':'));
                self.number(value, 2);
            }
        }
    }
}
