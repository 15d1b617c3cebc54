//! JSON Lines, and the spelling of values that CSV shares with it.

use std::sync::Arc;

use arrow::array::{Array, AsArray, MapArray, RecordBatch};
use arrow::datatypes::{DataType, Date32Type, Decimal128Type, FieldRef, Float32Type, Float64Type, Schema};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::temporal_conversions::date32_to_datetime;
use chrono::Datelike;

use crate::error::Result;

pub fn options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(Spellings))
}

/// An object for each row, with the names of `schema`.
pub fn encode(schema: &Schema, batch: &RecordBatch) -> Result<Vec<u8>> {
    let options = options();
    let mut columns = Vec::new();
    for (field, array) in schema.fields().iter().zip(batch.columns()) {
        let separator = if columns.is_empty() { "" } else { "," };
        let key = format!("{separator}{}:", serde_json::Value::from(field.name().as_str()));
        columns.push((key, make_encoder(field, array, &options)?));
    }
    let mut out = Vec::new();
    for row in 0..batch.num_rows() {
        out.push(b'{');
        for (key, encoder) in &mut columns {
            out.extend_from_slice(key.as_bytes());
            encode_or_null(encoder, row, &mut out);
        }
        out.extend_from_slice(b"}\n");
    }
    Ok(out)
}

fn encode_or_null(encoder: &mut NullableEncoder<'_>, index: usize, out: &mut Vec<u8>) {
    if encoder.is_null(index) { out.extend_from_slice(b"null") } else { encoder.encode(index, out) }
}

/// Where Arrow's own encoders lose a value (NaN becomes null), refuse one (a map whose keys are not text), or
/// take most of an export's time (decimals and dates).
#[derive(Debug)]
struct Spellings;

struct With<F>(F);

impl<F: FnMut(usize, &mut Vec<u8>)> Encoder for With<F> {
    fn encode(&mut self, index: usize, out: &mut Vec<u8>) {
        self.0(index, out);
    }
}

fn with<'a>(encode: impl FnMut(usize, &mut Vec<u8>) + 'a) -> Box<dyn Encoder + 'a> {
    Box::new(With(encode))
}

impl EncoderFactory for Spellings {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder = match array.data_type() {
            DataType::Float32 => Some(floats(array.as_primitive::<Float32Type>().values())),
            DataType::Float64 => Some(floats(array.as_primitive::<Float64Type>().values())),
            DataType::Decimal128(_, scale) => decimals(array.as_primitive::<Decimal128Type>().values(), *scale),
            DataType::Date32 => dates(array.as_primitive::<Date32Type>().values()),
            DataType::Map(..) => Some(maps(field, array.as_map(), options)?),
            _ => None,
        };
        Ok(encoder.map(|encoder| NullableEncoder::new(encoder, array.nulls().cloned())))
    }
}

fn floats<T: Copy + Into<f64> + serde::Serialize>(values: &[T]) -> Box<dyn Encoder + '_> {
    with(|index, out| match values[index].into() {
        f64::INFINITY => out.extend_from_slice(b"\"Infinity\""),
        f64::NEG_INFINITY => out.extend_from_slice(b"\"-Infinity\""),
        value if value.is_nan() => out.extend_from_slice(b"\"NaN\""),
        _ => _ = serde_json::to_writer(out, &values[index]),
    })
}

/// Leaves columns with values beyond 64 bits to Arrow.
fn decimals(values: &[i128], scale: i8) -> Option<Box<dyn Encoder + '_>> {
    let scale = usize::try_from(scale).ok().filter(|&scale| scale < MAX_DIGITS)?;
    values.iter().all(|&value| i64::try_from(value).is_ok()).then(|| {
        with(move |index, out| {
            let value = values[index] as i64;
            if value < 0 {
                out.push(b'-');
            }
            push_digits(value.unsigned_abs(), scale + 1, out);
            if scale > 0 {
                out.insert(out.len() - scale, b'.');
            }
        })
    })
}

/// Leaves columns with years that do not have four digits to Arrow.
fn dates(values: &[i32]) -> Option<Box<dyn Encoder + '_>> {
    values.iter().all(|days| (-719_162..=2_932_896).contains(days)).then(|| {
        with(|index, out| {
            let date = date32_to_datetime(values[index]).unwrap_or_default();
            for (before, part, width) in [(b'"', date.year_ce().1, 4), (b'-', date.month(), 2), (b'-', date.day(), 2)] {
                out.push(before);
                push_digits(part.into(), width, out);
            }
            out.push(b'"');
        })
    })
}

const MAX_DIGITS: usize = 20;

/// Pads with zeros to `width`.
fn push_digits(mut value: u64, width: usize, out: &mut Vec<u8>) {
    let mut digits = [b'0'; MAX_DIGITS];
    let mut start = MAX_DIGITS;
    while value > 0 {
        start -= 1;
        digits[start] += (value % 10) as u8;
        value /= 10;
    }
    out.extend_from_slice(&digits[start.min(MAX_DIGITS - width)..]);
}

/// A key that is not a string becomes a string that holds its JSON.
fn maps<'a>(
    field: &'a FieldRef,
    array: &'a MapArray,
    options: &'a EncoderOptions,
) -> Result<Box<dyn Encoder + 'a>, ArrowError> {
    let mut keys = make_encoder(field, array.keys(), options)?;
    let mut values = make_encoder(field, array.values(), options)?;
    Ok(with(move |index, out| {
        let entries = array.offsets()[index] as usize..array.offsets()[index + 1] as usize;
        out.push(b'{');
        for entry in entries.clone() {
            if entry > entries.start {
                out.push(b',');
            }
            let start = out.len();
            encode_or_null(&mut keys, entry, out);
            if out[start] != b'"' {
                let key = out.split_off(start);
                let _ = serde_json::to_writer(&mut *out, &String::from_utf8_lossy(&key));
            }
            out.push(b':');
            encode_or_null(&mut values, entry, out);
        }
        out.push(b'}');
    }))
}

#[cfg(test)]
mod tests {
    use arrow::array::{ArrayRef, Date32Array, Decimal128Array, Float64Array, Int32Builder, MapBuilder};

    use super::*;

    fn values(array: impl Array + 'static) -> Vec<String> {
        let batch = RecordBatch::try_from_iter([("v", Arc::new(array) as ArrayRef)]).unwrap();
        let text = String::from_utf8(encode(&batch.schema(), &batch).unwrap()).unwrap();
        text.lines().map(|line| line["{\"v\":".len()..line.len() - 1].to_owned()).collect()
    }

    #[test]
    fn decimals_keep_every_digit() {
        let decimals = |unscaled: Vec<i128>, scale| Decimal128Array::from(unscaled).with_precision_and_scale(38, scale);
        assert_eq!(values(decimals(vec![0, -5, 1250], 2).unwrap()), ["0.00", "-0.05", "12.50"]);
        assert_eq!(values(decimals(vec![0, i64::MIN.into()], 0).unwrap()), ["0", "-9223372036854775808"]);
        assert_eq!(values(decimals(vec![10_i128.pow(22) + 1], 1).unwrap()), ["1000000000000000000000.1"]);
    }

    #[test]
    fn dates_cover_the_calendar() {
        let dates = Date32Array::from(vec![Some(-719_162), Some(0), None, Some(2_932_896)]);
        assert_eq!(values(dates), ["\"0001-01-01\"", "\"1970-01-01\"", "null", "\"9999-12-31\""]);
    }

    #[test]
    fn what_json_lacks_becomes_a_string() {
        let floats = Float64Array::from(vec![0.1, f64::NAN, f64::NEG_INFINITY]);
        assert_eq!(values(floats), ["0.1", "\"NaN\"", "\"-Infinity\""]);
        let mut map = MapBuilder::new(None, Int32Builder::new(), Int32Builder::new());
        map.keys().append_slice(&[1, 2]);
        map.values().extend([Some(10), None]);
        map.append(true).unwrap();
        assert_eq!(values(map.finish()), [r#"{"1":10,"2":null}"#]);
    }
}
