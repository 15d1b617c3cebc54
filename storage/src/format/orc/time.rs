//! ORC stores a timestamp as seconds since 2015 in the writer's zone, and nanoseconds without their trailing zeros.

use arrow::array::timezone::Tz;
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};

use crate::{Error, Result};

/// 2015-01-01 00:00:00 UTC.
const ORC_EPOCH: i64 = 1_420_070_400;
const NANOS_PER_SECOND: i64 = 1_000_000_000;
const NANOS_PER_MILLI: i64 = 1_000_000;

/// The two stored numbers of a timestamp written in UTC.
///
/// Java's reader takes a second off negative times that have milliseconds, so such times are stored a second late.
/// The last second of 1969 would then land in 1970. Negative nanoseconds express it, but Java accepts those only in
/// whole milliseconds, and the answer for finer ones is `None`.
pub(super) fn encode(value: i64, units_per_second: i64) -> Option<(i64, i64)> {
    let mut seconds = value.div_euclid(units_per_second);
    let mut nanos = value.rem_euclid(units_per_second) * (NANOS_PER_SECOND / units_per_second);
    if seconds < 0 && nanos >= NANOS_PER_MILLI {
        seconds += 1;
        if seconds == 0 {
            if nanos % NANOS_PER_MILLI != 0 {
                return None;
            }
            nanos -= NANOS_PER_SECOND;
        }
    }
    let mut zeros = 0;
    if nanos != 0 && nanos % 100 == 0 {
        (nanos, zeros) = (nanos / 100, 1);
        while nanos % 10 == 0 && zeros < 7 {
            (nanos, zeros) = (nanos / 10, zeros + 1);
        }
    }
    Some((seconds - ORC_EPOCH, nanos << 3 | zeros))
}

/// Turns one stripe's stored numbers back into timestamps.
#[derive(Clone, Copy)]
pub(super) struct Clock {
    epoch: i64,
    /// The zone whose offset the writer took off each value.
    shift: Option<Zone>,
}

impl Clock {
    /// For TIMESTAMP columns, which count from 2015 in the writer's zone.
    pub fn wall(writer_zone: Option<&str>) -> Result<Self> {
        let shift = Zone::parse(writer_zone)?;
        Ok(Self { epoch: ORC_EPOCH - shift.map_or(0, |zone| zone.offset(ORC_EPOCH)), shift })
    }

    /// For TIMESTAMP_INSTANT columns, which count from 2015 in UTC, but which Paimon may have shifted.
    pub fn instant(shifted_by: Option<&str>) -> Result<Self> {
        Ok(Self { epoch: ORC_EPOCH, shift: Zone::parse(shifted_by)? })
    }

    /// The timestamp in units of `1 / UNITS` seconds, or `None` if that overflows.
    #[inline]
    pub fn decode<const UNITS: i64>(&self, seconds: i64, nanos: i64) -> Option<i64> {
        const SCALES: [i64; 8] = [1, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
        let nanos = (nanos >> 3).checked_mul(SCALES[(nanos & 7) as usize])?;
        let mut seconds = seconds.checked_add(self.epoch)?;
        if seconds < 0 && nanos >= NANOS_PER_MILLI {
            seconds = seconds.checked_sub(1)?;
        }
        if let Some(zone) = &self.shift {
            seconds = seconds.checked_add(zone.offset(seconds))?;
        }
        let units = i128::from(seconds) * i128::from(UNITS) + i128::from(nanos.div_euclid(NANOS_PER_SECOND / UNITS));
        i64::try_from(units).ok()
    }
}

pub(super) fn is_utc(zone: &str) -> bool {
    matches!(zone, "UTC" | "GMT" | "Etc/UTC" | "Etc/GMT")
}

/// A zone other than UTC, with the offsets that `java.util.TimeZone` gives it.
#[derive(Clone, Copy)]
struct Zone(Tz);

impl Zone {
    fn parse(name: Option<&str>) -> Result<Option<Self>> {
        let Some(name) = name.filter(|name| !name.is_empty() && !is_utc(name)) else {
            return Ok(None);
        };
        // Java spells fixed offsets `GMT+08:00`.
        let id = name.strip_prefix("GMT").filter(|offset| offset.contains(':')).unwrap_or(name);
        id.parse()
            .map(|zone| Some(Self(zone)))
            .map_err(|_| Error::corrupt(format!("unknown writer time zone '{name}'")))
    }

    /// Seconds east of UTC at an instant.
    fn offset(&self, seconds: i64) -> i64 {
        const JANUARY_2037: i64 = 2_114_380_800;
        const HALF_YEAR: i64 = 182 * 86_400;
        let Some(time) = DateTime::from_timestamp(seconds, 0).map(|time| time.naive_utc()) else { return 0 };
        let time = match time.year() {
            // Java has no history before 1900 and uses today's standard offset, not local mean time.
            ..1900 => return self.offset(JANUARY_2037).min(self.offset(JANUARY_2037 + HALF_YEAR)),
            1900..2100 => time,
            // The zone tables stop here, while Java keeps applying the last daylight saving rule.
            year => {
                let calendar = |year| NaiveDate::from_yo_opt(year, 1).map(|day| (day.weekday(), day.leap_year()));
                let twin = (2060..2088).find(|&twin| calendar(twin) == calendar(year));
                twin.and_then(|twin| time.with_year(twin)).unwrap_or(time)
            }
        };
        self.0.offset_from_utc_datetime(&time).fix().local_minus_utc().into()
    }
}
