//! The session's time zone, which turns instants into wall-clock times and back.

use std::sync::Arc;

use chrono::{DateTime, FixedOffset, Offset, TimeZone};
use chrono_tz::{OffsetName, TZ_VARIANTS, Tz};

use crate::{Error, Result};
use paimon_storage::names::did_you_mean;

#[derive(Debug, Clone)]
pub(crate) struct Zone {
    name: Arc<str>,
    rules: Rules,
}

#[derive(Debug, Clone, Copy)]
enum Rules {
    /// Seconds east of UTC.
    Fixed(i32),
    Region(Tz),
}

/// The abbreviations that Java accepts, where the tz database has no zone of that name.
const SHORT_NAMES: [(&str, Tz); 25] = [
    ("ACT", Tz::Australia__Darwin),
    ("AET", Tz::Australia__Sydney),
    ("AGT", Tz::America__Argentina__Buenos_Aires),
    ("ART", Tz::Africa__Cairo),
    ("AST", Tz::America__Anchorage),
    ("BET", Tz::America__Sao_Paulo),
    ("BST", Tz::Asia__Dhaka),
    ("CAT", Tz::Africa__Harare),
    ("CNT", Tz::America__St_Johns),
    ("CST", Tz::America__Chicago),
    ("CTT", Tz::Asia__Shanghai),
    ("EAT", Tz::Africa__Addis_Ababa),
    ("ECT", Tz::Europe__Paris),
    ("IET", Tz::America__Indiana__Indianapolis),
    ("IST", Tz::Asia__Kolkata),
    ("JST", Tz::Asia__Tokyo),
    ("MIT", Tz::Pacific__Apia),
    ("NET", Tz::Asia__Yerevan),
    ("NST", Tz::Pacific__Auckland),
    ("PLT", Tz::Asia__Karachi),
    ("PNT", Tz::America__Phoenix),
    ("PRT", Tz::America__Puerto_Rico),
    ("PST", Tz::America__Los_Angeles),
    ("SST", Tz::Pacific__Guadalcanal),
    ("VST", Tz::Asia__Ho_Chi_Minh),
];

impl Zone {
    pub fn utc() -> Self {
        Self { name: "UTC".into(), rules: Rules::Fixed(0) }
    }

    /// Takes a region such as `Asia/Shanghai`, or an offset such as `+08:00`, `GMT+8` or `Z`.
    pub fn parse(name: &str) -> Result<Self> {
        Self::find(name).ok_or_else(|| {
            let hint = did_you_mean(name, TZ_VARIANTS.iter().map(|zone| zone.name()));
            Error::invalid(format!("Unknown time zone '{name}'.{hint}"))
        })
    }

    pub fn find(name: &str) -> Option<Self> {
        let upper = name.to_ascii_uppercase();
        let offset = ["UTC", "GMT", "UT"].iter().find_map(|prefix| upper.strip_prefix(prefix));
        let rules = match offset.unwrap_or(&upper) {
            "" | "Z" if !name.is_empty() => Rules::Fixed(0),
            offset if offset.starts_with(['+', '-']) => Rules::Fixed(parse_offset(offset)?),
            _ => match SHORT_NAMES.iter().find(|short| short.0 == name) {
                Some((_, zone)) => Rules::Region(*zone),
                None => Rules::Region(name.parse().ok()?),
            },
        };
        Some(Self { name: name.into(), rules })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name as Java spells it: `GMT+8` is `GMT+08:00`.
    pub fn id(&self) -> String {
        let prefix = self.name.split(['+', '-']).next().unwrap_or_default();
        match self.rules {
            Rules::Region(zone) => zone.name().to_owned(),
            Rules::Fixed(0) => if prefix.is_empty() { "Z" } else { prefix }.to_owned(),
            Rules::Fixed(offset) => {
                let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
                format!("{prefix}{sign}{:02}:{:02}", minutes / 60, minutes % 60)
            }
        }
    }

    /// Such as `CEST`, where the tz database has letters for it.
    pub fn abbreviation(&self, instant: i64) -> Option<String> {
        let Rules::Region(zone) = self.rules else { return Some(self.id()) };
        let offset = zone.offset_from_utc_datetime(&DateTime::from_timestamp(instant, 0)?.naive_utc());
        offset.abbreviation().filter(|name| name.starts_with(char::is_alphabetic) && *name != "LMT").map(str::to_owned)
    }

    /// Whether wall-clock times and instants correspond one to one.
    pub fn is_fixed(&self) -> bool {
        matches!(self.rules, Rules::Fixed(_))
    }

    /// Both are seconds since 1970.
    pub fn wall_clock(&self, instant: i64) -> Option<i64> {
        let offset = match self.rules {
            Rules::Fixed(offset) => offset,
            Rules::Region(zone) => region_offset(zone, instant)?.local_minus_utc(),
        };
        instant.checked_add(offset.into())
    }

    /// As in Java, a repeated time is the earlier instant, and a skipped one moves forward by the gap.
    pub fn instant(&self, wall_clock: i64) -> Option<i64> {
        let offset = match self.rules {
            Rules::Fixed(offset) => offset,
            Rules::Region(zone) => {
                let local = DateTime::from_timestamp(wall_clock, 0)?.naive_utc();
                let offset = zone.offset_from_local_datetime(&local).earliest().map(|offset| offset.fix());
                offset.or_else(|| region_offset(zone, wall_clock - 86_400))?.local_minus_utc()
            }
        };
        wall_clock.checked_sub(offset.into())
    }
}

fn region_offset(zone: Tz, instant: i64) -> Option<FixedOffset> {
    Some(zone.offset_from_utc_datetime(&DateTime::from_timestamp(instant, 0)?.naive_utc()).fix())
}

/// `+8`, `+08`, `+0830`, `+08:30`, or either of the last two with seconds.
fn parse_offset(text: &str) -> Option<i32> {
    let (sign, digits) = text.split_at_checked(1)?;
    if !digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let fields: Vec<&str> = match digits.len() {
        4 | 6 if !digits.contains(':') => (0..digits.len()).step_by(2).map(|at| &digits[at..at + 2]).collect(),
        _ => digits.splitn(3, ':').collect(),
    };
    let field = |position: usize| fields.get(position).unwrap_or(&"0").parse::<i32>().ok().filter(|value| *value < 60);
    let seconds = field(0)? * 3600 + field(1)? * 60 + field(2)?;
    (seconds <= 18 * 3600).then_some(if sign == "-" { -seconds } else { seconds })
}
