//! Typed values to JSON, for `to_json`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Decimal128Type};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::read::Options;
use super::write_string;
use crate::engine::kernels::cast::format::to_strings;
use crate::engine::kernels::check_size;
use crate::engine::kernels::moment::{is_instant, moments};
use crate::engine::kernels::time_pattern::TimePattern;
use crate::engine::types;
use crate::engine::zone::Zone;
use crate::{Error, Result};

/// Appends the value at a position.
type Writer = Box<dyn Fn(usize, &mut String)>;

pub(crate) fn to_json(array: &ArrayRef, options: &Options) -> Result<ArrayRef> {
    let (write, mut total) = (writer(array, options)?, 0);
    let texts = (0..array.len()).map(|row| {
        let mut text = String::new();
        write(row, &mut text);
        total += text.len();
        check_size(total).map(|()| array.is_valid(row).then_some(text))
    });
    Ok(Arc::new(texts.collect::<Result<StringArray>>()?))
}

/// Values that are not nested, as a record spells them.
pub(crate) fn spell(array: &ArrayRef, options: &Options) -> Result<StringArray> {
    let data_type = array.data_type();
    let standard = match data_type {
        DataType::Date32 => "yyyy-MM-dd",
        DataType::Timestamp(_, Some(_)) => "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
        DataType::Timestamp(_, None) => "yyyy-MM-dd'T'HH:mm:ss.SSS",
        DataType::Binary => {
            return Ok(array.as_binary::<i32>().iter().map(|bytes| Some(BASE64_STANDARD.encode(bytes?))).collect());
        }
        DataType::Decimal128(_, scale @ 7..) => {
            return Ok(array
                .as_primitive::<Decimal128Type>()
                .iter()
                .map(|value| Some(decimal(value?, *scale)))
                .collect());
        }
        _ => return to_strings(array, &options.zone),
    };
    let standard = TimePattern::for_formatting(standard)?;
    let pattern = options.pattern(data_type).unwrap_or(&standard);
    let zone = if is_instant(data_type) { options.zone.clone() } else { Zone::utc() };
    moments(array).into_iter().map(|moment| moment.map(|moment| pattern.format(moment, &zone)).transpose()).collect()
}

/// As Java prints it: with an exponent below a millionth.
fn decimal(unscaled: i128, scale: i8) -> String {
    let (sign, digits) = (if unscaled < 0 { "-" } else { "" }, unscaled.unsigned_abs().to_string());
    let exponent = digits.len() as i32 - 1 - i32::from(scale);
    if exponent < -6 {
        let point = if digits.len() > 1 { "." } else { "" };
        return format!("{sign}{}{point}{}E{exponent}", &digits[..1], &digits[1..]);
    }
    let padded = format!("{digits:0>width$}", width = scale as usize + 1);
    let (whole, fraction) = padded.split_at(padded.len() - scale as usize);
    format!("{sign}{whole}.{fraction}")
}

fn writer(array: &ArrayRef, options: &Options) -> Result<Writer> {
    let sequence = |offsets: arrow::buffer::OffsetBuffer<i32>, [open, close]: [char; 2], item: Writer| -> Writer {
        Box::new(move |row, out| {
            out.push(open);
            for position in offsets[row]..offsets[row + 1] {
                out.extend((position > offsets[row]).then_some(','));
                item(position as usize, out);
            }
            out.push(close);
        })
    };
    let present: Writer = match array.data_type() {
        DataType::List(_) => {
            let arrays = array.as_list::<i32>();
            sequence(arrays.offsets().clone(), ['[', ']'], writer(arrays.values(), options)?)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            if maps.key_type().is_nested() || maps.key_type().is_temporal() {
                // Spark writes its internal form of these.
                return Err(Error::unsupported(format!("In JSON, a key of type {}", types::name(maps.key_type()))));
            }
            let (keys, value) = (to_strings(maps.keys(), &options.zone)?, writer(maps.values(), options)?);
            let entry = move |position: usize, out: &mut String| {
                write_string(keys.value(position), out);
                out.push(':');
                value(position, out);
            };
            sequence(maps.offsets().clone(), ['{', '}'], Box::new(entry))
        }
        DataType::Struct(fields) => {
            let mut members = Vec::new();
            for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                let mut label = String::new();
                write_string(field.name(), &mut label);
                let omitted = column.logical_nulls().filter(|_| !options.keep_null_fields);
                members.push((label + ":", omitted, writer(column, options)?));
            }
            Box::new(move |row, out| {
                out.push('{');
                let shown = members.iter().filter(|member| member.1.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
                for (position, (label, _, value)) in shown.enumerate() {
                    out.extend((position > 0).then_some(','));
                    *out += label;
                    value(row, out);
                }
                out.push('}');
            })
        }
        other => {
            let (texts, bare) = (spell(array, options)?, other.is_numeric() || *other == DataType::Boolean);
            Box::new(move |row, out| match texts.value(row) {
                text if bare && !matches!(text, "NaN" | "Infinity" | "-Infinity") => *out += text,
                text => write_string(text, out),
            })
        }
    };
    Ok(match array.logical_nulls() {
        Some(nulls) => Box::new(move |row, out| if nulls.is_null(row) { *out += "null" } else { present(row, out) }),
        None => present,
    })
}
