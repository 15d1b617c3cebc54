//! Dates and timestamps as points on a wall clock, whatever their Arrow type.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Date32Array, TimestampMicrosecondArray, TimestampNanosecondArray};
use arrow::datatypes::{DataType, Date32Type, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};
use chrono::{DateTime, NaiveDate, NaiveDateTime};
use datafusion::common::ScalarValue;

use super::Preimage;
use crate::engine::zone::Zone;

pub(crate) const DAY_SECONDS: i64 = 86_400;

/// Time since 1970: on the wall clock for a date or TIMESTAMP_NTZ, and in UTC for a TIMESTAMP.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub(crate) struct Moment {
    pub seconds: i64,
    pub nanos: u32,
}

impl Moment {
    pub fn from_ticks(ticks: i64, per_second: i64) -> Self {
        let nanos = ticks.rem_euclid(per_second) * (1_000_000_000 / per_second);
        Self { seconds: ticks.div_euclid(per_second), nanos: nanos as u32 }
    }

    pub fn ticks(self, per_second: i64) -> Option<i64> {
        let fraction = i64::from(self.nanos) / (1_000_000_000 / per_second);
        (i128::from(self.seconds) * i128::from(per_second) + i128::from(fraction)).try_into().ok()
    }

    pub fn from_civil(time: NaiveDateTime) -> Self {
        Self { seconds: time.and_utc().timestamp(), nanos: time.and_utc().timestamp_subsec_nanos() }
    }

    pub fn civil(self) -> Option<NaiveDateTime> {
        Some(DateTime::from_timestamp(self.seconds, self.nanos)?.naive_utc())
    }

    pub fn to_wall_clock(self, zone: &Zone) -> Option<Self> {
        Some(Self { seconds: zone.wall_clock(self.seconds)?, ..self })
    }

    pub fn to_instant(self, zone: &Zone) -> Option<Self> {
        Some(Self { seconds: zone.instant(self.seconds)?, ..self })
    }
}

pub(crate) fn is_instant(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Timestamp(_, Some(_)))
}

/// The values of a date or timestamp array, as stored.
pub(crate) fn moments(array: &dyn Array) -> Vec<Option<Moment>> {
    match array.data_type() {
        DataType::Date32 => {
            let midnight = |days: i32| Moment { seconds: i64::from(days) * DAY_SECONDS, nanos: 0 };
            array.as_primitive::<Date32Type>().iter().map(|days| days.map(midnight)).collect()
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            let values = array.as_primitive::<TimestampNanosecondType>();
            values.iter().map(|ticks| Some(Moment::from_ticks(ticks?, 1_000_000_000))).collect()
        }
        _ => {
            let values = array.as_primitive::<TimestampMicrosecondType>();
            values.iter().map(|ticks| Some(Moment::from_ticks(ticks?, 1_000_000))).collect()
        }
    }
}

/// The values of a date or timestamp array, as a clock in `zone` shows them.
pub(crate) fn wall_clocks<'a>(array: &dyn Array, zone: &'a Zone) -> impl Iterator<Item = Option<Moment>> + use<'a> {
    let instant = is_instant(array.data_type());
    moments(array).into_iter().map(move |moment| if instant { moment?.to_wall_clock(zone) } else { moment })
}

/// Builds a date or timestamp array from values as it stores them. One out of range becomes NULL.
pub(crate) fn from_moments(values: impl Iterator<Item = Option<Moment>>, to: &DataType) -> ArrayRef {
    match to {
        DataType::Date32 => {
            let days = values.map(|moment| i32::try_from(moment?.seconds.div_euclid(DAY_SECONDS)).ok());
            Arc::new(days.collect::<Date32Array>())
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            let ticks: TimestampNanosecondArray = values.map(|moment| moment?.ticks(1_000_000_000)).collect();
            Arc::new(ticks.with_data_type(to.clone()))
        }
        _ => {
            let ticks: TimestampMicrosecondArray = values.map(|moment| moment?.ticks(1_000_000)).collect();
            Arc::new(ticks.with_data_type(to.clone()))
        }
    }
}

/// Builds a date or timestamp array from what a clock in `zone` shows.
pub(crate) fn from_wall_clocks(values: impl Iterator<Item = Option<Moment>>, to: &DataType, zone: &Zone) -> ArrayRef {
    let instant = is_instant(to);
    from_moments(values.map(|moment| if instant { moment?.to_instant(zone) } else { moment }), to)
}

/// For a function of dates or timestamps of type `of`, in which `days` gives the first day that has a result and the
/// first day after those.
pub(crate) fn preimage(of: DataType, zone: Zone, days: fn(&ScalarValue) -> Option<[NaiveDate; 2]>) -> Arc<Preimage> {
    Arc::new(move |result| {
        let midnight = |day: NaiveDate| {
            let seconds = i64::from(day.to_epoch_days()) * DAY_SECONDS;
            // Where the clock changes, it could show that day twice.
            let offset = |days: i64| Some(zone.wall_clock(seconds + days * DAY_SECONDS)? - days * DAY_SECONDS);
            let clock = Some(Moment { seconds, nanos: 0 }).filter(|_| !is_instant(&of) || offset(-1) == offset(1));
            let bound = ScalarValue::try_from_array(&from_wall_clocks(std::iter::once(clock), &of, &zone), 0).ok();
            bound.filter(|bound| !bound.is_null())
        };
        let [first, after] = days(result)?;
        midnight(first).zip(midnight(after))
    })
}
