//! Cells to Arrow. A value becomes exactly what it says, or is refused.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray, PrimitiveBuilder,
    StringArray, StructArray, downcast_integer,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, FieldRef, Fields, Float32Type, Float64Type, Int32Type, Int64Type,
    TimeUnit,
};
use arrow::error::ArrowError;
use chrono::{NaiveTime, TimeZone, Timelike};

use super::cell::{Cell, excerpt};
use super::moment::{Moment, parse_time};
use super::number::{Number, is_special_float};
use super::{DecimalMark, Notation, json};
use crate::load::columns::{fold, type_name};

/// The row that does not fit, and why.
type Converted<T> = Result<T, (usize, String)>;
/// The reason stands between the value and the type: `"1.5" has too many decimal places for INT`.
type Parsed<T> = Result<T, &'static str>;

const INVALID: &str = "is not a valid";
const OUT_OF_RANGE: &str = "is out of range for";
const NOT_A_DATE: &str = "is not written like 2024-12-31 or as --date-format says, or is not a valid";

/// Rows beyond the end of `cells` are NULL.
pub fn to_array(cells: &[Cell<'_>], rows: usize, field: &Field, notation: &Notation) -> Converted<ArrayRef> {
    let array = Converter { cells, rows, data_type: field.data_type(), notation }.run()?;
    require_values(&array, field, None)?;
    Ok(array)
}

fn require_values(array: &ArrayRef, field: &Field, parents: Option<&NullBuffer>) -> Converted<()> {
    let is_missing = |&row: &usize| array.is_null(row) && parents.is_none_or(|parents| parents.is_valid(row));
    match (0..array.len()).take_while(|_| !field.is_nullable() && array.null_count() > 0).find(is_missing) {
        Some(row) => Err((row, "there is no value, and it cannot be NULL".to_owned())),
        None => Ok(()),
    }
}

struct Converter<'a> {
    cells: &'a [Cell<'a>],
    rows: usize,
    data_type: &'a DataType,
    notation: &'a Notation,
}

impl<'a> Converter<'a> {
    fn run(&self) -> Converted<ArrayRef> {
        macro_rules! integers {
            ($t:ty) => {
                Arc::new(self.primitives::<$t>(|text| self.integer(text))?) as ArrayRef
            };
        }
        Ok(downcast_integer! {
            self.data_type => (integers),
            DataType::Utf8 => Arc::new(self.all_cells().map(Cell::text).collect::<StringArray>()),
            DataType::Boolean => Arc::new(self.each(boolean).collect::<Converted<BooleanArray>>()?),
            DataType::Binary => Arc::new(self.each(hexadecimal).collect::<Converted<BinaryArray>>()?),
            DataType::Float32 => Arc::new(self.primitives::<Float32Type>(|text| self.float(text))?),
            DataType::Float64 => Arc::new(self.primitives::<Float64Type>(|text| self.float(text))?),
            DataType::Decimal128(precision, scale) => {
                let limit = 10_u128.pow((*precision).into());
                let values = self.primitives::<Decimal128Type>(|text| {
                    Some(self.unscaled(text, *scale)?).filter(|value| value.unsigned_abs() < limit).ok_or(OUT_OF_RANGE)
                })?;
                Arc::new(values.with_data_type(self.data_type.clone()))
            }
            DataType::Date32 => Arc::new(self.primitives::<Date32Type>(|text| self.date(text))?),
            DataType::Timestamp(unit, zone) => {
                let ticks = self.primitives::<Int64Type>(|text| self.timestamp(text, *unit, zone.is_some()))?;
                cast(&ticks, self.data_type).map_err(unexpected)?
            }
            DataType::Time32(unit) => {
                let ticks = self.primitives::<Int32Type>(|text| Ok(time(text, *unit)? as i32))?;
                cast(&ticks, self.data_type).map_err(unexpected)?
            }
            DataType::Time64(unit) => {
                cast(&self.primitives::<Int64Type>(|text| time(text, *unit))?, self.data_type).map_err(unexpected)?
            }
            DataType::List(element) => self.lists(element)?,
            DataType::Map(entry, _) => self.maps(entry)?,
            DataType::Struct(fields) => self.structs(fields)?,
            _ => {
                self.each::<()>(|_| Err("is text, which cannot be loaded into")).try_for_each(|row| row.map(drop))?;
                arrow::array::new_null_array(self.data_type, self.rows)
            }
        })
    }

    fn all_cells(&self) -> impl Iterator<Item = &'a Cell<'a>> {
        let cells = self.cells;
        (0..self.rows).map(move |row| cells.get(row).unwrap_or(const { &Cell::Null }))
    }

    fn each<T>(&self, parse: impl Fn(&'a str) -> Parsed<T>) -> impl Iterator<Item = Converted<Option<T>>> {
        self.all_cells().enumerate().map(move |(row, cell)| {
            let explain = |text, reason| (row, format!("{} {reason} {}", excerpt(text), type_name(self.data_type)));
            cell.trimmed().map(|text| parse(text).map_err(|reason| explain(text, reason))).transpose()
        })
    }

    fn primitives<T: ArrowPrimitiveType>(
        &self,
        parse: impl Fn(&str) -> Parsed<T::Native>,
    ) -> Converted<PrimitiveArray<T>> {
        let mut builder = PrimitiveBuilder::<T>::with_capacity(self.rows);
        for value in self.each(parse) {
            builder.append_option(value?);
        }
        Ok(builder.finish())
    }

    fn unscaled(&self, text: &str, scale: i8) -> Parsed<i128> {
        Number::parse(&self.notation.mark.normalise(text).ok_or(INVALID)?).ok_or(INVALID)?.unscaled(scale)
    }

    fn integer<T: FromStr + TryFrom<i128>>(&self, text: &str) -> Parsed<T> {
        text.parse().or_else(|_| self.unscaled(text, 0)?.try_into().map_err(|_| OUT_OF_RANGE))
    }

    /// A fraction is rounded, as the type implies. An integer is more likely an identifier, and must survive.
    fn float<T: FromStr + Copy + Into<f64>>(&self, text: &str) -> Parsed<T> {
        if is_special_float(text) {
            return text.parse().map_err(|_| INVALID);
        }
        let text = self.notation.mark.normalise(text).ok_or(INVALID)?;
        let number = Number::parse(&text).ok_or(INVALID)?;
        let value: T = text.parse().map_err(|_| INVALID)?;
        let is_integer = number.fraction.is_none() && number.exponent.is_none();
        match value.into() {
            wide if !wide.is_finite() => Err(OUT_OF_RANGE),
            wide if is_integer
                && (!number.survives_as_double() || (size_of::<T>() < 8 && text.parse() != Ok(wide))) =>
            {
                Err("would lose digits as")
            }
            _ => Ok(value),
        }
    }

    fn date(&self, text: &str) -> Parsed<i32> {
        match Moment::parse(text, &self.notation.dates).ok_or(NOT_A_DATE)? {
            Moment { date, time: None | Some(NaiveTime::MIN), .. } => Ok(Date32Type::from_naive_date(date)),
            _ => Err("has a time of day, which would be lost in"),
        }
    }

    fn timestamp(&self, text: &str, unit: TimeUnit, is_instant: bool) -> Parsed<i64> {
        let Moment { date, time, offset } = Moment::parse(text, &self.notation.dates).ok_or(NOT_A_DATE)?;
        let local = date.and_time(time.unwrap_or_default());
        let seconds = match (offset, is_instant) {
            (None, false) => local.and_utc().timestamp(),
            (Some(_), false) => return Err("has a zone offset, which would be lost in"),
            (Some(offset), true) => local.and_utc().timestamp() - i64::from(offset.local_minus_utc()),
            (None, true) => {
                let instant = self.notation.zone.from_local_datetime(&local).single();
                instant.ok_or("falls in a change of the clocks, and needs an offset to be a")?.timestamp()
            }
        };
        ticks(seconds, local.nanosecond(), unit)
    }

    /// Inside a value, the text is JSON, whatever the file is.
    fn children(&self, cells: &[Cell<'_>], rows: usize, field: &Field) -> Converted<ArrayRef> {
        let notation = Notation { mark: DecimalMark::Point, ..self.notation.clone() };
        Converter { cells, rows, data_type: field.data_type(), notation: &notation }.run()
    }

    /// Parses each value into its members, and returns them all with the bounds of each value.
    fn flatten<T>(
        &self,
        parse: impl Fn(&'a str) -> serde_json::Result<Vec<T>>,
    ) -> Converted<(Vec<T>, OffsetBuffer<i32>, NullBuffer)> {
        let values = self.each(|text| parse(text).map_err(|_| "is not JSON for")).collect::<Converted<Vec<_>>>()?;
        let offsets = OffsetBuffer::from_lengths(values.iter().map(|members| members.as_ref().map_or(0, Vec::len)));
        let nulls = values.iter().map(Option::is_some).collect();
        Ok((values.into_iter().flatten().flatten().collect(), offsets, nulls))
    }

    /// Converts the members of lists or maps, and blames a fault on the row that holds the member.
    fn members(&self, cells: &[Cell<'_>], field: &Field, offsets: &OffsetBuffer<i32>) -> Converted<ArrayRef> {
        self.children(cells, cells.len(), field)
            .and_then(|array| require_values(&array, field, None).map(|()| array))
            .map_err(|(member, cause)| (offsets.partition_point(|&start| start as usize <= member) - 1, cause))
    }

    fn lists(&self, element: &FieldRef) -> Converted<ArrayRef> {
        let (cells, offsets, nulls) = self.flatten(json::elements)?;
        let values = self.members(&cells, element, &offsets)?;
        Ok(Arc::new(ListArray::try_new(element.clone(), offsets, values, Some(nulls)).map_err(unexpected)?))
    }

    fn maps(&self, entry: &FieldRef) -> Converted<ArrayRef> {
        let DataType::Struct(fields) = entry.data_type() else { return Err((0, "the map has no entries".to_owned())) };
        let (entries, offsets, nulls) = self.flatten(|text| {
            let entries = json::entries(text)?;
            let keys: std::collections::HashSet<_> = entries.iter().map(|(key, _)| key).collect();
            if keys.len() < entries.len() { Err(serde::de::Error::custom("repeated key")) } else { Ok(entries) }
        })?;
        let (keys, values): (Vec<_>, Vec<_>) = entries.into_iter().map(|(key, cell)| (Cell::String(key), cell)).unzip();
        let columns =
            [keys, values].into_iter().zip(fields).map(|(cells, field)| self.members(&cells, field, &offsets));
        let entries =
            StructArray::try_new(fields.clone(), columns.collect::<Converted<_>>()?, None).map_err(unexpected)?;
        Ok(Arc::new(MapArray::try_new(entry.clone(), offsets, entries, Some(nulls), false).map_err(unexpected)?))
    }

    fn structs(&self, fields: &Fields) -> Converted<ArrayRef> {
        let (mut found, mut valid) = (json::Fields::default(), Vec::new());
        for (row, entries) in self.each(|text| json::entries(text).map_err(|_| "is not JSON for")).enumerate() {
            let entries = entries?;
            valid.push(entries.is_some());
            found.push(row, entries.unwrap_or_default()).map_err(|cause| (row, cause))?;
        }
        let nulls = NullBuffer::from(valid);
        let columns = fields.iter().map(|field| {
            let cells = found.columns.swap_remove(&fold(field.name())).map(|column| column.values).unwrap_or_default();
            self.children(&cells, self.rows, field)
                .and_then(|array| require_values(&array, field, Some(&nulls)).map(|()| array))
                .map_err(|(row, cause)| (row, format!("field `{}`: {cause}", field.name())))
        });
        let columns = columns.collect::<Converted<_>>()?;
        if let Some(extra) = found.columns.values().next() {
            return Err((
                extra.values.len() - 1,
                format!("`{}` is not a field of {}", extra.name, type_name(self.data_type)),
            ));
        }
        Ok(Arc::new(StructArray::try_new(fields.clone(), columns, Some(nulls)).map_err(unexpected)?))
    }
}

fn unexpected(error: ArrowError) -> (usize, String) {
    (0, error.to_string())
}

fn boolean(text: &str) -> Parsed<bool> {
    let is_one_of = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    let value = is_one_of(["true", "t", "yes", "y", "1"]);
    (value || is_one_of(["false", "f", "no", "n", "0"])).then_some(value).ok_or(INVALID)
}

fn hexadecimal(text: &str) -> Parsed<Vec<u8>> {
    let digit = |byte: Option<&u8>| char::from(*byte?).to_digit(16);
    let bytes = text.as_bytes().chunks(2).map(|pair| Some((digit(pair.first())? * 16 + digit(pair.get(1))?) as u8));
    bytes.collect::<Option<_>>().ok_or("is not hexadecimal, as it must be for")
}

fn time(text: &str, unit: TimeUnit) -> Parsed<i64> {
    let time = parse_time(text).ok_or(INVALID)?;
    ticks(time.num_seconds_from_midnight().into(), time.nanosecond(), unit)
}

fn ticks(seconds: i64, nanos: u32, unit: TimeUnit) -> Parsed<i64> {
    let nanos_per_tick = match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1000,
        TimeUnit::Nanosecond => 1,
    };
    if !nanos.is_multiple_of(nanos_per_tick) {
        return Err("has too many decimal places for");
    }
    let whole = seconds.checked_mul((1_000_000_000 / nanos_per_tick).into());
    whole.and_then(|whole| whole.checked_add((nanos / nanos_per_tick).into())).ok_or(OUT_OF_RANGE)
}
