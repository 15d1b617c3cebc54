//! Spark's type rules, over the Arrow types that stand for Paimon's.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use itertools::Itertools;

use super::kernels::interval::is_interval;
use crate::{Error, Result};

pub(crate) const MAX_PRECISION: u8 = 38;
pub(crate) const TIME: DataType = DataType::Time32(TimeUnit::Millisecond);
pub(crate) const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const YEAR_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub(crate) const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);
/// Months, days and time at once.
pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

/// Spark's TIMESTAMP: an instant. The session's zone applies in casts and functions, never in the type.
pub(crate) fn timestamp() -> DataType {
    timestamp_of(TimeUnit::Microsecond, true)
}

pub(crate) fn timestamp_of(unit: TimeUnit, instant: bool) -> DataType {
    DataType::Timestamp(unit, instant.then(|| "UTC".into()))
}

pub(crate) fn list(element: DataType) -> DataType {
    DataType::new_list(element, true)
}

pub(crate) fn map_entry(key: DataType, value: DataType) -> Fields {
    vec![Field::new("key", key, false), Field::new("value", value, true)].into()
}

/// The fields of a map's entry when it is a value of its own.
pub(crate) fn entry_fields(key: DataType, value: DataType) -> Fields {
    vec![Field::new("key", key, true), Field::new("value", value, true)].into()
}

pub(crate) fn map(key: DataType, value: DataType) -> DataType {
    DataType::Map(Arc::new(Field::new("entries", DataType::Struct(map_entry(key, value)), false)), false)
}

pub(crate) fn map_parts(data_type: &DataType) -> Option<(&DataType, &DataType)> {
    let DataType::Map(entries, _) = data_type else { return None };
    let DataType::Struct(fields) = entries.data_type() else { return None };
    Some((fields.first()?.data_type(), fields.get(1)?.data_type()))
}

/// The type that the engine uses for values that arrive as `data_type`.
pub(crate) fn canonical(data_type: &DataType) -> Result<DataType> {
    use DataType::*;
    Ok(match data_type {
        Null | Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 => data_type.clone(),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => {
            let precision = p.saturating_add((*s).min(0).unsigned_abs()).max((*s).max(0).unsigned_abs());
            Decimal128(precision.min(MAX_PRECISION), (*s).clamp(0, MAX_PRECISION as i8))
        }
        Utf8 | LargeUtf8 | Utf8View => Utf8,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date32 | Date64 => Date32,
        Time32(_) | Time64(_) => TIME,
        Timestamp(TimeUnit::Nanosecond, zone) => timestamp_of(TimeUnit::Nanosecond, zone.is_some()),
        Timestamp(_, zone) => timestamp_of(TimeUnit::Microsecond, zone.is_some()),
        Interval(IntervalUnit::YearMonth) => YEAR_MONTH,
        Duration(_) => DAY_TIME,
        Interval(_) => INTERVAL,
        Dictionary(_, values) => canonical(values)?,
        RunEndEncoded(_, values) => canonical(values.data_type())?,
        List(element) | LargeList(element) | FixedSizeList(element, _) | ListView(element) | LargeListView(element) => {
            list(canonical(element.data_type())?)
        }
        Struct(fields) => Struct(
            fields.iter().map(|f| Ok(Field::new(f.name(), canonical(f.data_type())?, true))).collect::<Result<_>>()?,
        ),
        Map(..) | Union(..) => {
            let (key, value) =
                map_parts(data_type).ok_or_else(|| Error::invalid(format!("No SQL type holds Arrow's {data_type}")))?;
            map(canonical(key)?, canonical(value)?)
        }
    })
}

/// The type in which a client gets a value. pyarrow cannot read Arrow's year-month intervals.
pub(crate) fn for_client(data_type: &DataType) -> DataType {
    match data_type {
        _ if let Some((key, value)) = map_parts(data_type) => map(for_client(key), for_client(value)),
        DataType::Interval(_) => INTERVAL,
        DataType::List(element) => list(for_client(element.data_type())),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|f| Field::new(f.name(), for_client(f.data_type()), true)).collect())
        }
        other => other.clone(),
    }
}

/// Spark's name for the type, as `typeof` spells it.
pub(crate) fn name(data_type: &DataType) -> String {
    use DataType::*;
    if let Some((key, value)) = map_parts(data_type) {
        return format!("map<{},{}>", name(key), name(value));
    }
    match data_type {
        Null => "void".into(),
        Boolean => "boolean".into(),
        Int8 => "tinyint".into(),
        Int16 => "smallint".into(),
        Int32 => "int".into(),
        Int64 => "bigint".into(),
        Float32 => "float".into(),
        Float64 => "double".into(),
        Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        Utf8 => "string".into(),
        Binary => "binary".into(),
        Date32 => "date".into(),
        Time32(_) => "time".into(),
        Timestamp(_, Some(_)) => "timestamp".into(),
        Timestamp(_, None) => "timestamp_ntz".into(),
        Interval(IntervalUnit::YearMonth) => "interval year to month".into(),
        Duration(_) => "interval day to second".into(),
        Interval(_) => "interval".into(),
        List(element) => format!("array<{}>", name(element.data_type())),
        Struct(fields) => {
            format!("struct<{}>", fields.iter().map(|f| format!("{}:{}", f.name(), name(f.data_type()))).join(","))
        }
        other => other.to_string(),
    }
}

/// The precision and scale of the decimal that holds every value of an exact numeric type.
pub(crate) fn as_decimal(data_type: &DataType) -> Option<(u8, i8)> {
    match data_type {
        DataType::Int8 => Some((3, 0)),
        DataType::Int16 => Some((5, 0)),
        DataType::Int32 => Some((10, 0)),
        DataType::Int64 => Some((20, 0)),
        DataType::Decimal128(precision, scale) => Some((*precision, *scale)),
        _ => None,
    }
}

/// The decimal that a value becomes where a function takes any decimal.
pub(crate) fn decimal_for(data_type: &DataType) -> (u8, i8) {
    match data_type {
        DataType::Float32 => (14, 7),
        DataType::Float64 => (30, 15),
        other => as_decimal(other).unwrap_or((MAX_PRECISION, 18)),
    }
}

/// Whether every value of `from` is a value of `to`.
pub(crate) fn widens(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to, as_decimal(from).zip(as_decimal(to))) {
        (Int8 | Int16 | Int32 | Float32, Float64, _) => true,
        (Decimal128(..), Int8 | Int16 | Int32 | Int64, _) => false,
        (_, _, Some(((p1, s1), (p2, s2)))) => s1 <= s2 && p1 as i8 - s1 <= p2 as i8 - s2,
        _ => false,
    }
}

/// The type in which two values meet in a comparison, a CASE or a UNION, by Spark's ANSI rules.
pub(crate) fn common(left: &DataType, right: &DataType) -> Option<DataType> {
    use DataType::*;
    if let Some(((k1, v1), (k2, v2))) = map_parts(left).zip(map_parts(right)) {
        return Some(map(common(k1, k2)?, common(v1, v2)?));
    }
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8, other) | (other, Utf8) if other.is_integer() => Int64,
        (Utf8, other) | (other, Utf8) if other.is_numeric() => Float64,
        (Utf8, other) | (other, Utf8) if !other.is_nested() && !is_interval(other) => other.clone(),
        _ if is_interval(left) && is_interval(right) && (*left == INTERVAL || *right == INTERVAL) => INTERVAL,
        _ if left.is_integer() && right.is_integer() => if widens(left, right) { right } else { left }.clone(),
        _ if left.is_numeric() && right.is_numeric() => match as_decimal(left).zip(as_decimal(right)) {
            Some(((p1, s1), (p2, s2))) => {
                let (whole, scale) = ((p1 as i8 - s1).max(p2 as i8 - s2), s1.max(s2));
                Decimal128(((whole + scale) as u8).min(MAX_PRECISION), scale)
            }
            None => Float64,
        },
        (Date32, Timestamp(_, zone)) | (Timestamp(_, zone), Date32) => {
            timestamp_of(TimeUnit::Microsecond, zone.is_some())
        }
        (Timestamp(u1, z1), Timestamp(u2, z2)) => timestamp_of(*u1.min(u2), z1.is_some() || z2.is_some()),
        (List(a), List(b)) => list(common(a.data_type(), b.data_type())?),
        (Struct(a), Struct(b)) if a.len() == b.len() => Struct(
            a.iter()
                .zip(b)
                .map(|(a, b)| Some(Field::new(a.name(), common(a.data_type(), b.data_type())?, true)))
                .collect::<Option<_>>()?,
        ),
        _ => return None,
    })
}

/// Whether a value may be stored in a column without an explicit CAST.
pub(crate) fn assignable(from: &DataType, to: &DataType) -> bool {
    convertible(from, to, &assignable)
}

pub(crate) fn castable(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (_, Utf8) => true,
        (Boolean | Timestamp(_, Some(_)), number) | (number, Boolean | Timestamp(_, Some(_)))
            if number.is_numeric() =>
        {
            true
        }
        _ => convertible(from, to, &castable),
    }
}

fn convertible(from: &DataType, to: &DataType, child: &dyn Fn(&DataType, &DataType) -> bool) -> bool {
    use DataType::*;
    if let Some(((k1, v1), (k2, v2))) = map_parts(from).zip(map_parts(to)) {
        return child(k1, k2) && child(v1, v2);
    }
    match (from, to) {
        (Null, _) => true,
        (List(a), List(b)) => child(a.data_type(), b.data_type()),
        (Struct(a), Struct(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| child(a.data_type(), b.data_type()))
        }
        (Utf8, other) => !other.is_nested() && ![YEAR_MONTH, DAY_TIME].contains(other),
        (other, Utf8) => !other.is_nested(),
        _ if *to == INTERVAL => is_interval(from),
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => true,
        _ => from == to || (from.is_numeric() && to.is_numeric()),
    }
}

/// Whether values of the type can be compared, grouped and sorted.
pub(crate) fn orderable(data_type: &DataType) -> bool {
    match data_type {
        DataType::Map(..) => false,
        DataType::List(element) => orderable(element.data_type()),
        DataType::Struct(fields) => fields.iter().all(|field| orderable(field.data_type())),
        _ => true,
    }
}
