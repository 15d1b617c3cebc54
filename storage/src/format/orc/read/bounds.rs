//! The row index's statistics, as far as they can be trusted.

use orc_rust::proto::ColumnStatistics;

use super::layout::{Layout, Stripe};
use crate::evolve::parse_decimal;
use crate::format::{ColumnStats, Zone};
use crate::spec::{DataField, Datum, TypeKind};

pub(super) fn zones(layout: &Layout, stripe: &Stripe, field: &DataField) -> Option<Vec<Zone>> {
    let stride = layout.stride.filter(|_| layout.has_sound_bounds)?;
    let index = layout.row_index(stripe, layout.child(0, &field.name).ok()?).ok()?;
    let in_utc = stripe.writer_zone.as_deref().is_some_and(crate::format::orc::time::is_utc);
    let zones = index.iter().enumerate().map(|(group, entry)| {
        let stats = entry.statistics.as_ref()?;
        let (min, max) = bounds(stats, &field.data_type.kind, in_utc).unzip();
        let (no_nulls, all_null) = (stats.has_null == Some(false), stats.number_of_values == Some(0));
        let rows = group * stride..stripe.rows.min((group + 1) * stride);
        Some(Zone { rows, stats: ColumnStats { min, max, no_nulls, all_null } })
    });
    zones.collect()
}

fn bounds(stats: &ColumnStatistics, kind: &TypeKind, in_utc: bool) -> Option<(Datum, Datum)> {
    use TypeKind::*;
    Some(match *kind {
        TinyInt | SmallInt | Int | BigInt | Time(_) => {
            let ints = stats.int_statistics.as_ref()?;
            (Datum::Int(ints.minimum?), Datum::Int(ints.maximum?))
        }
        Date => {
            let dates = stats.date_statistics.as_ref()?;
            (Datum::Int(dates.minimum?.into()), Datum::Int(dates.maximum?.into()))
        }
        // The bounds overlook a NaN, but the sum does not.
        Float | Double => {
            let floats = stats.double_statistics.as_ref().filter(|floats| floats.sum.is_some_and(f64::is_finite))?;
            (Datum::Float(floats.minimum?), Datum::Float(floats.maximum?))
        }
        Decimal { precision, scale } => {
            let decimals = stats.decimal_statistics.as_ref()?;
            let parse = |text: &Option<String>| parse_decimal(text.as_ref()?, precision, scale)?.map(Datum::Decimal);
            (parse(&decimals.minimum)?, parse(&decimals.maximum)?)
        }
        Char(_) | VarChar(_) => {
            let strings = stats.string_statistics.as_ref()?;
            let min = strings.minimum.as_ref().or(strings.lower_bound.as_ref())?;
            let max = strings.maximum.as_ref().or(strings.upper_bound.as_ref())?;
            (Datum::Bytes(min.clone().into()), Datum::Bytes(max.clone().into()))
        }
        // These are whole milliseconds. Before 1970, what Java stores can differ from what it counted.
        Timestamp(_) | TimestampLtz(_) if in_utc => {
            let times = stats.timestamp_statistics.as_ref()?;
            let (min, max) = (i128::from(times.minimum_utc.filter(|&min| min >= 0)?), i128::from(times.maximum_utc?));
            (Datum::Timestamp(min * 1_000_000), Datum::Timestamp(max * 1_000_000 + 999_999))
        }
        _ => return None,
    })
}
