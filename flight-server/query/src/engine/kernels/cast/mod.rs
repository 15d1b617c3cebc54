//! CAST and store assignment, as Spark does them in ANSI mode.

pub(crate) mod format;
pub(crate) mod parse;

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int64Type};
use paimon_storage::names::same_name;

use super::collection::{assemble_maps, map_entries};
use super::interval;
use super::items::compact;
use super::moment::{Moment, from_moments, from_wall_clocks, is_instant, moments, wall_clocks};
use crate::engine::types;
use crate::engine::zone::Zone;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CastMode {
    /// A value that does not fit is an error.
    Strict,
    /// A value that does not fit becomes NULL.
    Try,
    /// For loading data: also refuses to drop a fraction, and matches the fields of a struct by name.
    Load,
}

#[derive(Debug, Clone)]
pub(crate) struct Caster {
    pub zone: Zone,
    pub mode: CastMode,
}

impl Caster {
    /// `array` may have any Arrow type; `to` is a canonical one.
    pub fn cast(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let from = array.data_type();
        if from == to {
            return Ok(array.clone());
        }
        if *from == DataType::Null {
            return Ok(new_null_array(to, array.len()));
        }
        if let Some(plain) = plain(array)? {
            return self.cast(&plain, to);
        }
        if to.is_nested() {
            return self.nested(array, to);
        }
        if self.mode == CastMode::Load && !types::assignable(from, to) {
            return Err(Error::invalid(format!("Cannot store {} as {}", types::name(from), types::name(to))));
        }
        let converted = self.convert(array, to)?;
        if self.mode != CastMode::Try
            && converted.null_count() > array.null_count()
            && let Some(row) = (0..array.len()).find(|&row| converted.is_null(row) && array.is_valid(row))
        {
            let value = format::to_strings(&array.slice(row, 1), &self.zone)?;
            let value: String = value.value(0).chars().take(100).collect();
            let (from_name, to_name) = (types::name(from), types::name(to));
            return Err(Error::invalid(match from {
                DataType::Utf8 => format!("The string '{value}' is not a valid {to_name}"),
                _ => format!("The {from_name} value {value} does not fit in {to_name} (overflow)"),
            }));
        }
        Ok(converted)
    }

    /// An array of the one value that `text` spells.
    pub fn parse(&self, text: &str, to: &DataType) -> Result<ArrayRef> {
        self.cast(&(Arc::new(StringArray::from(vec![text])) as ArrayRef), to)
    }

    /// Casts to a type that is not nested. A value that does not fit becomes NULL.
    fn convert(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        let from = array.data_type();
        Ok(match (from, to) {
            (_, Utf8) => Arc::new(format::to_strings(array, &self.zone)?),
            (Interval(_) | Duration(_), Interval(_)) => {
                let values = interval::counts(array)?;
                let values = values.iter().map(|value| Some(interval::to_calendar(value?, from)));
                Arc::new(values.collect::<IntervalMonthDayNanoArray>())
            }
            (Utf8, Binary) => cast(array, to)?,
            (Utf8, _) => parse::from_strings(array.as_string(), to, &self.zone)?,
            (Date32 | Timestamp(..), Date32 | Timestamp(..)) if is_instant(from) == is_instant(to) => {
                from_moments(moments(array).into_iter(), to)
            }
            (Date32 | Timestamp(..), Date32 | Timestamp(..)) => {
                from_wall_clocks(wall_clocks(array, &self.zone), to, &self.zone)
            }
            (Timestamp(..), _) if to.is_integer() => {
                cast(&moments(array).into_iter().map(|moment| Some(moment?.seconds)).collect::<Int64Array>(), to)?
            }
            (Timestamp(..), _) => {
                let micros = moments(array).into_iter().map(|moment| moment?.ticks(1_000_000).map(i128::from));
                let seconds: ArrayRef = Arc::new(micros.collect::<Decimal128Array>().with_data_type(Decimal128(20, 6)));
                self.convert(&seconds, to)?
            }
            (Float32 | Float64, Timestamp(..)) => {
                let micros = |x: f64| x.is_finite().then(|| Moment::from_ticks((x * 1e6) as i64, 1_000_000));
                from_moments(cast(array, &Float64)?.as_primitive::<Float64Type>().iter().map(|x| micros(x?)), to)
            }
            (Decimal128(_, scale @ 7..), Timestamp(..)) => {
                let unit = 10i128.pow(*scale as u32 - 6);
                let micros = array.as_primitive::<Decimal128Type>().iter().map(|v| i64::try_from(v? / unit).ok());
                from_moments(micros.map(|micros| Some(Moment::from_ticks(micros?, 1_000_000))), to)
            }
            (_, Timestamp(..)) => {
                let micros = self.convert(array, &Decimal128(20, 6))?;
                let micros = micros.as_primitive::<Decimal128Type>().iter();
                from_moments(micros.map(|micros| Some(Moment::from_ticks(micros?.try_into().ok()?, 1_000_000))), to)
            }
            (Boolean, Decimal128(..)) => cast(&cast(array, &Int8)?, to)?,
            (Decimal128(..), Boolean) => {
                Arc::new(BooleanArray::from_unary(array.as_primitive::<Decimal128Type>(), |v| v != 0))
            }
            // By way of its shortest digits, so that 1.005 rounds up although the nearest double lies below it.
            (Float32 | Float64, Decimal128(..)) => {
                parse::from_strings(&format::to_strings(&cast(array, &Float64)?, &self.zone)?, to, &self.zone)?
            }
            (Decimal128(_, scale), Float64) => Arc::new(
                array.as_primitive::<Decimal128Type>().unary::<_, Float64Type>(|v| decimal_to_double(v, *scale)),
            ),
            (Decimal128(..), Float32) => self.convert(&self.convert(array, &Float64)?, to)?,
            (Float64, Float32) if self.mode == CastMode::Load => {
                let fits = |v: f64| Some(v as f32).filter(|narrow| narrow.is_finite() == v.is_finite());
                Arc::new(array.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(fits))
            }
            (Float64, Float32) => Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float32Type>(|v| v as f32)),
            (Float32 | Float64 | Decimal128(..), _) if to.is_integer() && self.mode == CastMode::Load => {
                let whole = cast(array, to)?;
                let magnitude = |array: ArrayRef| datafusion::common::utils::normalize_float_zero(&array);
                let changed = arrow::compute::kernels::cmp::neq(&cast(&whole, from)?, &magnitude(array.clone()))?;
                arrow::compute::nullif(&whole, &changed)?
            }
            // The largest BIGINT has no double of its own, so the one just above it counts.
            (Float32 | Float64, Int64) => {
                let whole = |x: f64| (x.abs() <= 2f64.powi(63)).then_some(x as i64);
                Arc::new(cast(array, &Float64)?.as_primitive::<Float64Type>().unary_opt::<_, Int64Type>(whole))
            }
            _ => cast(array, to)?,
        })
    }

    fn nested(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let mismatch =
            || Error::invalid(format!("Cannot cast {} to {}", types::name(array.data_type()), types::name(to)));
        Ok(match to {
            DataType::List(element) => {
                let lists = array.as_list_opt::<i32>().ok_or_else(mismatch).and_then(|_| compact(array))?;
                let values = self.cast(lists.values(), element.data_type())?;
                Arc::new(ListArray::try_new(element.clone(), lists.offsets().clone(), values, lists.nulls().cloned())?)
            }
            DataType::Struct(fields) => {
                let rows =
                    array.as_struct_opt().filter(|rows| rows.num_columns() == fields.len()).ok_or_else(mismatch)?;
                let columns = fields.iter().enumerate().map(|(position, field)| {
                    let by_name = || rows.fields().iter().position(|source| same_name(source.name(), field.name()));
                    let position = if self.mode == CastMode::Load { by_name().ok_or_else(mismatch)? } else { position };
                    self.cast(rows.column(position), field.data_type())
                });
                let columns = columns.collect::<Result<_>>()?;
                Arc::new(StructArray::try_new_with_length(fields.clone(), columns, rows.nulls().cloned(), rows.len())?)
            }
            _ => {
                let (_, (key, value)) = array.as_map_opt().zip(types::map_parts(to)).ok_or_else(mismatch)?;
                let maps = compact(&map_entries(array)?)?;
                let entries = maps.values().as_struct();
                let (keys, values) = (self.cast(entries.column(0), key)?, self.cast(entries.column(1), value)?);
                assemble_maps(maps.offsets().clone(), keys, values, maps.nulls().cloned())?
            }
        })
    }
}

/// Undoes the outermost encoding of an array that is not canonical: dictionaries, views, other widths and units.
fn plain(array: &ArrayRef) -> Result<Option<ArrayRef>> {
    use DataType::*;
    let target = match array.data_type() {
        List(_) | Struct(_) | Map(..) => return Ok(None),
        Dictionary(_, values) => values.as_ref().clone(),
        RunEndEncoded(_, values) => values.data_type().clone(),
        LargeList(element) | FixedSizeList(element, _) | ListView(element) | LargeListView(element) => {
            List(element.clone())
        }
        other => types::canonical(other)?,
    };
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    Ok((target != *array.data_type()).then(|| cast_with_options(array, &target, &strict)).transpose()?)
}

/// The nearest double.
fn decimal_to_double(unscaled: i128, scale: i8) -> f64 {
    // One division rounds correctly while both of its operands are exact.
    if unscaled.unsigned_abs() < 1 << 53 && scale <= 22 {
        return unscaled as i64 as f64 / 10f64.powi(scale.into());
    }
    format!("{unscaled}e-{scale}").parse().unwrap_or(f64::NAN)
}
