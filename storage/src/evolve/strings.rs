//! Casts to strings and to binary, which cut what is too long and pad types of fixed length.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType as ArrowType, Date32Type, Float32Type, Float64Type, Time32MillisecondType};
use chrono::DateTime;
use itertools::Itertools;

use super::temporal::{Ticks, out_of_range};
use super::{no_conversion, text};
use crate::Result;
use crate::spec::DataType;
use crate::spec::TypeKind::{self, *};

pub(super) fn to_binary(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let array = cast(array, &ArrowType::Binary)?;
    let (least, most) = length_limits(&to.kind);
    if least == 0 && array.as_binary::<i32>().value_data().len() <= most {
        return Ok(array);
    }
    let resize = |value: &[u8]| {
        let mut value = value.to_vec();
        value.resize(value.len().clamp(least, most), 0);
        value
    };
    Ok(Arc::new(array.as_binary::<i32>().iter().map(|value| value.map(resize)).collect::<BinaryArray>()))
}

pub(super) fn to_string(array: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    let strings = spell(array, from)?;
    let (least, most) = length_limits(&to.kind);
    // Java leaves the text of binary and nested values whole.
    let stays_whole = from.kind.is_nested() || matches!(from.kind, Binary(_) | VarBinary(_));
    if stays_whole || least == 0 && strings.offsets().lengths().all(|bytes| bytes <= most) {
        return Ok(Arc::new(strings));
    }
    Ok(Arc::new(strings.iter().map(|value| value.map(|value| fit(value, least, most))).collect::<StringArray>()))
}

fn length_limits(kind: &TypeKind) -> (usize, usize) {
    match *kind {
        Char(length) | Binary(length) => (length as usize, length as usize),
        VarChar(length) | VarBinary(length) => (0, length as usize),
        _ => (0, usize::MAX),
    }
}

fn fit(value: &str, least: usize, most: usize) -> Cow<'_, str> {
    match value.char_indices().nth(most) {
        Some((end, _)) => value[..end].into(),
        None => Cow::from(value) + Cow::from(" ".repeat(least.saturating_sub(value.chars().count()))),
    }
}

fn spell(array: &ArrayRef, from: &DataType) -> Result<StringArray> {
    let rows = |spell_row: &dyn Fn(usize) -> String| {
        (0..array.len()).map(|row| array.is_valid(row).then(|| spell_row(row))).collect()
    };
    let span = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    Ok(match &from.kind {
        Boolean | TinyInt | SmallInt | Int | BigInt | Decimal { .. } | Char(_) | VarChar(_) => {
            cast(array, &ArrowType::Utf8)?.as_string().clone()
        }
        Float => rows(&|row| text::float(array.as_primitive::<Float32Type>().value(row))),
        Double => rows(&|row| text::double(array.as_primitive::<Float64Type>().value(row))),
        Binary(_) | VarBinary(_) => rows(&|row| String::from_utf8_lossy(array.as_binary::<i32>().value(row)).into()),
        Date => rows(&|row| text::date(array.as_primitive::<Date32Type>().value(row))),
        Time(digits) => rows(&|row| text::time(array.as_primitive::<Time32MillisecondType>().value(row), *digits)),
        Timestamp(precision) | TimestampLtz(precision) => {
            let ticks = Ticks::of_timestamps(array)?;
            let per_second = ticks.per_second();
            let spell_one = |value: i64| {
                let nanos = value.rem_euclid(per_second) * (1_000_000_000 / per_second);
                let time = DateTime::from_timestamp(value.div_euclid(per_second), nanos as u32);
                time.map(|time| text::timestamp(time.naive_utc(), *precision)).ok_or_else(|| out_of_range(from))
            };
            ticks.values.iter().map(|value| value.map(spell_one).transpose()).collect::<Result<_>>()?
        }
        TypeKind::Array(element) => {
            let list = array.as_list::<i32>();
            let items = spell(list.values(), element)?;
            rows(&|row| format!("[{}]", span(list.offsets(), row).map(|at| or_null(&items, at)).join(", ")))
        }
        Map(key, value) => {
            let map = array.as_map();
            let (keys, values) = (spell(map.keys(), key)?, spell(map.values(), value)?);
            let entry = |at| format!("{} -> {}", or_null(&keys, at), or_null(&values, at));
            rows(&|row| format!("{{{}}}", span(map.offsets(), row).map(entry).join(", ")))
        }
        Row(fields) => {
            let columns = array.as_struct().columns().iter().zip(fields);
            let columns: Vec<_> = columns.map(|(column, field)| spell(column, &field.data_type)).try_collect()?;
            rows(&|row| format!("{{{}}}", columns.iter().map(|column| or_null(column, row)).join(", ")))
        }
        Multiset(_) => return Err(no_conversion(from, &DataType::nullable(TypeKind::STRING))),
    })
}

fn or_null(strings: &StringArray, row: usize) -> &str {
    if strings.is_valid(row) { strings.value(row) } else { "null" }
}
