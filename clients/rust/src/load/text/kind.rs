//! What values look like, and so which type holds all of them unchanged.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use chrono::{Datelike, Timelike};
use indexmap::IndexMap;

use super::cell::Cell;
use super::json::{self, MAX_KEYS, TOO_MANY_KEYS};
use super::moment::Moment;
use super::number::{MAX_PRECISION, Number, is_special_float};
use super::{DecimalMark, Notation};
use crate::load::columns::fold;

const MAX_DEPTH: usize = 20;

#[derive(Clone, Debug, Default)]
pub enum Kind {
    /// Nothing but NULL so far.
    #[default]
    Unknown,
    Boolean,
    Number(Numbers),
    Moment(Moments),
    Array(Box<Kind>),
    /// By folded name, with the first spelling.
    Object(IndexMap<String, (String, Kind)>),
    /// Anything else, and any mixture.
    Text,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Numbers {
    whole_digits: usize,
    scale: usize,
    not_bigint: bool,
    not_double: bool,
    not_decimal: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Moments {
    has_time: bool,
    has_offset: bool,
    has_nanos: bool,
    /// Nanoseconds since 1970 fit 64 bits only from 1678 to 2261.
    beyond_nanos: bool,
}

impl Kind {
    /// The kind of one value. With `keep_codes`, the likes of `007` are text.
    pub fn of(cell: &Cell<'_>, notation: &Notation, keep_codes: bool) -> Result<Self, String> {
        let Some(text) = cell.trimmed() else { return Ok(Self::Unknown) };
        let moment = || Moment::parse(text, &notation.dates).map(Self::of_moment);
        Ok(match cell {
            Cell::Json(_) => Self::of_json(cell, notation, 0)?,
            _ if is_special_float(text) => {
                Self::Number(Numbers { not_bigint: true, not_decimal: true, ..Numbers::default() })
            }
            Cell::Field(_) if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Self::Boolean,
            Cell::Field(_) => {
                moment().or_else(|| Self::of_number(text, notation.mark, keep_codes)).unwrap_or(Self::Text)
            }
            _ => moment().unwrap_or(Self::Text),
        })
    }

    fn of_json(cell: &Cell<'_>, notation: &Notation, depth: usize) -> Result<Self, String> {
        let Cell::Json(text) = cell else { return Self::of(cell, notation, true) };
        if depth > MAX_DEPTH {
            return Err(format!("the value is nested more than {MAX_DEPTH} deep; pass --text to keep it as JSON"));
        }
        Ok(match text.as_bytes().first() {
            Some(b't' | b'f') => Self::Boolean,
            Some(b'[') => {
                let mut kind = Self::Unknown;
                for element in json::elements(text).map_err(|error| json::cause(&error))? {
                    kind.merge(Self::of_json(&element, notation, depth + 1)?);
                }
                Self::Array(Box::new(kind))
            }
            Some(b'{') => {
                let mut fields = IndexMap::new();
                for (name, value) in json::entries(text).map_err(|error| json::cause(&error))? {
                    fields.insert(fold(&name), (name.into_owned(), Self::of_json(&value, notation, depth + 1)?));
                }
                Self::Object(fields)
            }
            _ => Self::of_number(text, DecimalMark::Point, false).unwrap_or(Self::Text),
        })
    }

    fn of_number(text: &str, mark: DecimalMark, keep_codes: bool) -> Option<Self> {
        let text = mark.normalise(text)?;
        let number = Number::parse(&text).filter(|number| !(keep_codes && number.looks_like_a_code()))?;
        let is_integer = number.fraction.is_none() && number.exponent.is_none();
        Some(Self::Number(Numbers {
            whole_digits: number.whole.len().max(1),
            scale: number.fraction.map_or(0, str::len),
            not_bigint: !is_integer || (number.whole.len() > 18 && text.parse::<i64>().is_err()),
            not_double: !number.survives_as_double(),
            not_decimal: number.exponent.is_some(),
        }))
    }

    fn of_moment(Moment { date, time, offset }: Moment) -> Self {
        Self::Moment(Moments {
            has_time: time.is_some(),
            has_offset: offset.is_some(),
            has_nanos: time.is_some_and(|time| time.nanosecond() % 1000 != 0),
            beyond_nanos: !(1678..=2261).contains(&date.year()),
        })
    }

    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Unknown) | (Self::Boolean, Self::Boolean) => {}
            (Self::Unknown, other) => *self = other,
            (Self::Number(a), Self::Number(b)) => {
                a.whole_digits = a.whole_digits.max(b.whole_digits);
                a.scale = a.scale.max(b.scale);
                a.not_bigint |= b.not_bigint;
                a.not_double |= b.not_double;
                a.not_decimal |= b.not_decimal;
            }
            (Self::Moment(a), Self::Moment(b)) if a.has_offset == b.has_offset => {
                a.has_time |= b.has_time;
                a.has_nanos |= b.has_nanos;
                a.beyond_nanos |= b.beyond_nanos;
            }
            (Self::Array(a), Self::Array(b)) => a.merge(*b),
            (Self::Object(a), Self::Object(b)) => {
                for (key, (name, kind)) in b {
                    a.entry(key).or_insert((name, Self::Unknown)).1.merge(kind);
                }
            }
            _ => *self = Self::Text,
        }
    }

    /// Refuses objects whose keys are data, before they fill the memory.
    pub fn check_width(&self) -> Result<(), &'static str> {
        match self {
            Self::Array(element) => element.check_width(),
            Self::Object(fields) if fields.len() > MAX_KEYS => Err(TOO_MANY_KEYS),
            Self::Object(fields) => fields.values().try_for_each(|(_, kind)| kind.check_width()),
            _ => Ok(()),
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Number(numbers) => {
                let fits_decimal = !numbers.not_decimal && numbers.whole_digits + numbers.scale <= MAX_PRECISION;
                let is_integer = numbers.scale == 0 && !numbers.not_decimal;
                match numbers {
                    // Nothing but the likes of `inf`, which is also a word.
                    Numbers { whole_digits: 0, .. } => DataType::Utf8,
                    Numbers { not_bigint: false, .. } => DataType::Int64,
                    Numbers { not_double: false, .. } if !is_integer => DataType::Float64,
                    _ if fits_decimal => DataType::Decimal128(MAX_PRECISION as u8, numbers.scale as i8),
                    _ => DataType::Utf8,
                }
            }
            Self::Moment(Moments { has_time: false, .. }) => DataType::Date32,
            Self::Moment(moments) if !(moments.has_nanos && moments.beyond_nanos) => {
                let unit = if moments.has_nanos { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                DataType::Timestamp(unit, moments.has_offset.then(|| "UTC".into()))
            }
            Self::Array(element) => DataType::List(Arc::new(Field::new("element", element.data_type(), true))),
            Self::Object(fields) if !fields.is_empty() => {
                DataType::Struct(fields.values().map(|(name, kind)| Field::new(name, kind.data_type(), true)).collect())
            }
            _ => DataType::Utf8,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::moment::DateStyle;
    use super::*;
    use crate::load::columns::type_name;

    fn infer<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> String {
        let notation = Notation { mark: DecimalMark::Point, dates: DateStyle::YearFirst, zone: "UTC".parse().unwrap() };
        let mut kind = Kind::Unknown;
        cells.into_iter().for_each(|cell| kind.merge(Kind::of(&cell, &notation, true).unwrap()));
        type_name(&kind.data_type())
    }

    #[test]
    fn csv_gets_the_type_that_loses_nothing() {
        for (values, expected) in [
            ("1|-2| 3 |", "BIGINT"),
            ("1|2.5|1e-05|NaN", "DOUBLE"),
            ("1|007", "STRING"),
            ("+4930123456", "STRING"),
            ("12E3", "STRING"),
            ("inf", "STRING"),
            ("1|12345678901234567890", "DECIMAL(38,0)"),
            ("0.5|9007199254740993", "DECIMAL(38,1)"),
            ("1234567890123456789012345678901234567890", "STRING"),
            ("TRUE|false", "BOOLEAN"),
            ("true|1", "STRING"),
            ("2024-01-02|2024-01-02 03:04", "TIMESTAMP_NTZ"),
            ("2024-01-02T03:04:05Z", "TIMESTAMP"),
            ("2024-01-02T03:04:05Z|2024-01-02T03:04:05", "STRING"),
            ("|", "STRING"),
        ] {
            assert_eq!(infer(values.split('|').map(|text| Cell::Field(text.into()))), expected, "{values}");
        }
    }

    #[test]
    fn json_nests_and_keeps_strings() {
        let cells = json::elements(r#"[{"a": [1], "b": "1"}, null, {"A": [2.5], "c": {}}]"#).unwrap();
        assert_eq!(infer(cells), "STRUCT<a ARRAY<DOUBLE>, b STRING, c STRING>");
    }

    #[test]
    fn every_value_converts_to_the_type_chosen_for_it() {
        let pieces = "0 1 12 345 99999999999999999999 . , - + e E / : ␣ 2024-01-02 1/2/2024 1500-01-01 T 03:04:05 \
            .123456789 Z PM é NaN true [ ] [1] {\"a\": } {} null \"x\"";
        let texts: Vec<_> = crate::fuzz::texts(pieces, 4, 60_000).collect();
        for (pair, mark) in texts.chunks(2).zip([DecimalMark::Point, DecimalMark::Comma].into_iter().cycle()) {
            let json = format!("[{}]", pair.join(","));
            let csv: Vec<_> = pair.iter().map(|text| Cell::Field(text.into())).collect();
            let json = json::elements(&json).unwrap_or_default();
            for (cells, mark) in [(&csv[..1], mark), (&csv, mark), (&json, DecimalMark::Point)] {
                let notation = Notation { mark, dates: DateStyle::DayFirst, zone: "UTC".parse().unwrap() };
                let mut kind = Kind::Unknown;
                cells.iter().for_each(|cell| kind.merge(Kind::of(cell, &notation, true).unwrap()));
                let field = Field::new("v", kind.data_type(), true);
                let converted = super::super::convert::to_array(cells, cells.len(), &field, &notation);
                assert!(converted.is_ok(), "{cells:?}: {converted:?}");
            }
        }
    }
}
