//! JSON to typed values, a column at a time, for `from_json`.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Allow, Json, is_whole};
use crate::engine::kernels::cast::{CastMode, Caster};
use crate::engine::kernels::collection::{assemble_maps, lists};
use crate::engine::kernels::moment::{Moment, from_moments, is_instant};
use crate::engine::kernels::time_pattern::TimePattern;
use crate::engine::types;
use crate::engine::zone::Zone;
use crate::{Error, Result};

/// The options of the functions that read or write records as text.
pub(crate) struct Options {
    pub zone: Zone,
    pub date: Option<TimePattern>,
    pub timestamp: Option<TimePattern>,
    pub timestamp_ntz: Option<TimePattern>,
    pub fail_fast: bool,
    pub keep_null_fields: bool,
}

impl Options {
    pub fn pattern(&self, data_type: &DataType) -> Option<&TimePattern> {
        match data_type {
            DataType::Date32 => self.date.as_ref(),
            DataType::Timestamp(_, Some(_)) => self.timestamp.as_ref(),
            DataType::Timestamp(_, None) => self.timestamp_ntz.as_ref(),
            _ => None,
        }
    }

    /// Values of a type that is not nested, and NULL for a text that spells none.
    pub fn parse(&self, texts: StringArray, to: &DataType) -> Result<ArrayRef> {
        let Some(pattern) = self.pattern(to) else {
            return Caster { zone: self.zone.clone(), mode: CastMode::Try }.cast(&(Arc::new(texts) as ArrayRef), to);
        };
        let zone = is_instant(to).then_some(&self.zone);
        Ok(from_moments(texts.iter().map(|text| pattern.parse(text?, zone).ok()), to))
    }
}

/// `None` is a value that is absent.
type Values<'a> = [Option<&'a Json<'a>>];

/// Values, and for each whether its JSON was of another type. Those are NULL.
type Converted = (ArrayRef, Vec<bool>);

pub(crate) fn from_json(texts: &StringArray, to: &DataType, options: &Options) -> Result<ArrayRef> {
    let mut documents = Vec::with_capacity(texts.len());
    for text in texts {
        let Some(text) = text.filter(|text| !text.trim_ascii().is_empty()) else {
            documents.push(None);
            continue;
        };
        documents.push(match (Json::parse(text, Allow::NonNumbers)?, to) {
            (Some(one @ Json::Object(_)), DataType::List(of)) if matches!(of.data_type(), DataType::Struct(_)) => {
                Some(Json::Array(vec![one]))
            }
            (Some(object @ Json::Object(_)), _) => Some(object),
            (None, _) | (_, DataType::Struct(_)) if options.fail_fast => return Err(malformed(to)),
            // A malformed record is one whose fields are all NULL.
            (_, DataType::Struct(_)) => Some(Json::Object(Vec::new())),
            (other, _) => other,
        });
    }
    Ok(convert(&documents.iter().map(Option::as_ref).collect::<Vec<_>>(), to, options)?.0)
}

fn malformed(to: &DataType) -> Error {
    Error::invalid(format!("Malformed record: the JSON is no {}, and the mode is FAILFAST", types::name(to)))
}

fn convert(values: &Values, to: &DataType, options: &Options) -> Result<Converted> {
    let array = match (to, types::map_parts(to)) {
        (DataType::Struct(fields), _) => structs(values, fields, options)?,
        (DataType::List(element), _) => collections(values, element.data_type(), false, options)?,
        (_, Some((_, value))) => collections(values, value, true, options)?,
        _ => leaves(values, to, options)?,
    };
    let lost = |(row, value): (usize, &Option<&Json>)| !matches!(value, None | Some(Json::Null)) && array.is_null(row);
    let mistyped: Vec<bool> = values.iter().enumerate().map(lost).collect();
    if options.fail_fast && mistyped.contains(&true) {
        return Err(malformed(to));
    }
    Ok((array, mistyped))
}

/// A field of the wrong type is NULL, and spares the others.
fn structs(values: &Values, fields: &Fields, options: &Options) -> Result<ArrayRef> {
    let mut columns = Vec::new();
    for field in fields {
        let members = values.iter().map(|value| match value {
            Some(Json::Object(members)) => members.iter().rfind(|(name, _)| name == field.name()).map(|found| &found.1),
            _ => None,
        });
        columns.push(convert(&members.collect::<Vec<_>>(), field.data_type(), options)?.0);
    }
    let valid: NullBuffer = values.iter().map(|value| matches!(value, Some(Json::Object(_)))).collect();
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, Some(valid))?))
}

/// Arrays or maps. One element of the wrong type makes the whole NULL.
fn collections(values: &Values, element: &DataType, is_map: bool, options: &Options) -> Result<ArrayRef> {
    let (mut keys, mut items, mut offsets, mut valid) = (Vec::new(), Vec::new(), vec![0], Vec::new());
    for value in values {
        valid.push(match value {
            Some(Json::Array(all)) if !is_map => {
                items.extend(all.iter().map(Some));
                true
            }
            Some(Json::Object(all)) if is_map => {
                keys.extend(all.iter().map(|(key, _)| key.as_ref()));
                items.extend(all.iter().map(|(_, item)| Some(item)));
                true
            }
            _ => false,
        });
        offsets.push(items.len() as i32);
    }
    let (items, mistyped) = convert(&items, element, options)?;
    let is_sound = |range: &[i32]| !mistyped[range[0] as usize..range[1] as usize].contains(&true);
    let valid: NullBuffer =
        valid.into_iter().zip(offsets.windows(2)).map(|(is, range)| is && is_sound(range)).collect();
    let offsets = OffsetBuffer::new(offsets.into());
    if is_map {
        let keys: Vec<&str> = keys;
        assemble_maps(offsets, Arc::new(StringArray::from(keys)), items, Some(valid))
    } else {
        lists(offsets, items, Some(valid))
    }
}

fn leaves(values: &Values, to: &DataType, options: &Options) -> Result<ArrayRef> {
    if *to == DataType::Binary {
        let decode = |value: &Option<&Json>| match value {
            Some(Json::Text(text)) => BASE64_STANDARD.decode(text.as_bytes()).ok(),
            _ => None,
        };
        return Ok(Arc::new(values.iter().map(decode).collect::<BinaryArray>()));
    }
    let spelling = |value: &Option<&Json>| -> Option<String> {
        let text: Cow<str> = match ((*value)?, to) {
            (Json::Null, _) => return None,
            (value, DataType::Utf8) | (value @ Json::Boolean(_), DataType::Boolean) => value.unquoted(),
            (Json::Number(digits), _) if to.is_numeric() => (*digits).into(),
            (Json::Number(digits), DataType::Timestamp(_, Some(_))) if is_whole(digits) => {
                let instant = Moment { seconds: digits.parse().ok()?, nanos: 0 };
                match options.pattern(to) {
                    Some(pattern) => pattern.format(instant, &options.zone).ok()?.into(),
                    None => format!("{}Z", instant.civil()?).into(),
                }
            }
            (Json::Text(text), DataType::Decimal128(..)) => text.replace(',', "").into(),
            (Json::Text(text), _) if to.is_temporal() => text.clone(),
            (Json::Text(text), _) if to.is_floating() => ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"]
                .contains(&&**text)
                .then(|| text.clone())?,
            _ => return None,
        };
        Some(text.into_owned())
    };
    options.parse(values.iter().map(spelling).collect(), to)
}
