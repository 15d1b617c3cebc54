//! Hive and older Sparks count days before 15 October 1582 in the Julian calendar. Read as they are, such dates
//! would be days off, and 0001-01-01 is a common stand-in for "always".

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, Date32Array, Int64Array, make_array};
use arrow::datatypes::{DataType as ArrowType, Date32Type, Int64Type, TimeUnit};
use chrono::NaiveDate;

use crate::format::{FileReader, Julian, PartReader, PlainFile, Zone};
use crate::io::InputFile;
use crate::spec::{DataField, Datum, TypeKind};
use crate::{Result, Storage};

/// 1582-10-15, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const SECONDS_PER_DAY: i64 = 86_400;

pub(super) fn with_gregorian_dates(file: PlainFile) -> Box<dyn FileReader> {
    if file.julian.dates || file.julian.timestamps { Box::new(Rebased(file.reader, file.julian)) } else { file.reader }
}

struct Rebased<T>(T, Julian);

impl FileReader for Rebased<Box<dyn FileReader>> {
    fn parts(&self) -> Vec<Range<usize>> {
        self.0.parts()
    }

    fn seeks(&self) -> bool {
        self.0.seeks()
    }

    fn zones(&self, part: usize, field: &DataField) -> Vec<Zone> {
        let is_early = |bound: &Option<Datum>| match bound {
            Some(Datum::Int(day)) => field.data_type.kind == TypeKind::Date && *day < FIRST_GREGORIAN_DAY,
            Some(Datum::Timestamp(nanos)) => nanos / 1_000_000_000 <= (FIRST_GREGORIAN_DAY * SECONDS_PER_DAY).into(),
            _ => false,
        };
        let mut zones = self.0.zones(part, field);
        zones.retain(|zone| !is_early(&zone.stats.min) && !is_early(&zone.stats.max));
        zones
    }

    fn byte_ranges(&self, part: usize, field: &DataField, rows: Range<usize>) -> Vec<Range<u64>> {
        self.0.byte_ranges(part, field, rows)
    }

    fn open_part(
        &self,
        storage: &Arc<Storage>,
        file: &InputFile,
        part: usize,
        fields: &[DataField],
    ) -> Result<Box<dyn PartReader>> {
        Ok(Box::new(Rebased(self.0.open_part(storage, file, part, fields)?, self.1)))
    }

    fn memory_size(&self) -> usize {
        self.0.memory_size()
    }
}

impl PartReader for Rebased<Box<dyn PartReader>> {
    fn read(&mut self, column: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let array = self.0.read(column, rows)?;
        Ok(rebase(&array.to_data(), self.1)?.map_or(array, make_array))
    }
}

/// `None` if nothing changes.
fn rebase(data: &ArrayData, julian: Julian) -> Result<Option<ArrayData>> {
    match data.data_type() {
        ArrowType::Date32 if julian.dates => {
            let days = Date32Array::from(data.clone());
            Ok(Some(days.unary::<_, Date32Type>(|day| (i64::from(day) + shift(day.into())) as i32).into_data()))
        }
        // Nanoseconds do not reach that far back.
        kind @ ArrowType::Timestamp(unit @ (TimeUnit::Millisecond | TimeUnit::Microsecond), _) if julian.timestamps => {
            let per_day = SECONDS_PER_DAY * if *unit == TimeUnit::Millisecond { 1_000 } else { 1_000_000 };
            let ticks = Int64Array::from(data.clone().into_builder().data_type(ArrowType::Int64).build()?);
            let ticks =
                ticks.unary::<_, Int64Type>(|tick| tick.saturating_add(shift(tick.div_euclid(per_day)) * per_day));
            Ok(Some(ticks.into_data().into_builder().data_type(kind.clone()).build()?))
        }
        _ => {
            let changed: Vec<_> = data.child_data().iter().map(|child| rebase(child, julian)).collect::<Result<_>>()?;
            if changed.iter().all(Option::is_none) {
                return Ok(None);
            }
            let children =
                changed.into_iter().zip(data.child_data()).map(|(new, old)| new.unwrap_or_else(|| old.clone()));
            Ok(Some(data.clone().into_builder().child_data(children.collect()).build()?))
        }
    }
}

/// The days from a Julian day to the Gregorian one with the same year, month and day.
fn shift(day: i64) -> i64 {
    /// The Julian 1 March of the year 0. With years that start in March, a leap day is a year's last.
    const FIRST_MARCH: i64 = -719_470;
    const FOUR_YEARS: i64 = 1461;
    if day >= FIRST_GREGORIAN_DAY {
        return 0;
    }
    let year = (4 * (day - FIRST_MARCH) + 3).div_euclid(FOUR_YEARS);
    let julian_march = FIRST_MARCH + (year * FOUR_YEARS).div_euclid(4);
    let gregorian_march = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    gregorian_march.map_or(0, |march| i64::from(march.to_epoch_days()) - julian_march)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn julian_days_keep_their_names() {
        // As `java.sql.Date` counts them.
        for (julian, name) in
            [(-719_164, "0001-01-01"), (-141_428, "1582-10-04"), (-141_427, "1582-10-15"), (0, "1970-01-01")]
        {
            let date = NaiveDate::from_epoch_days((julian + shift(julian)) as i32).unwrap();
            assert_eq!(date.to_string(), name);
        }
    }
}
