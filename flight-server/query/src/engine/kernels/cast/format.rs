//! Values as Spark prints them.

use std::fmt::LowerExp;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{
    DataType, Float32Type, Float64Type, IntervalMonthDayNanoType, IntervalUnit, Time32MillisecondType,
};
use itertools::Itertools;

use crate::Result;
use crate::engine::kernels::interval::{self, Span, format_calendar};
use crate::engine::kernels::moment::{Moment, wall_clocks};
use crate::engine::zone::Zone;

pub(crate) fn to_strings(array: &ArrayRef, zone: &Zone) -> Result<StringArray> {
    let each = |text: &dyn Fn(usize) -> String| -> StringArray {
        (0..array.len()).map(|row| array.is_valid(row).then(|| text(row))).collect()
    };
    Ok(match array.data_type() {
        DataType::Float32 => array.as_primitive::<Float32Type>().iter().map(|value| value.map(float)).collect(),
        DataType::Float64 => array.as_primitive::<Float64Type>().iter().map(|value| value.map(float)).collect(),
        DataType::Binary => array.as_binary::<i32>().iter().map(|bytes| bytes.map(String::from_utf8_lossy)).collect(),
        DataType::Date32 => wall_clocks(array, zone).map(|moment| Some(moment?.civil()?.date().to_string())).collect(),
        DataType::Timestamp(..) => wall_clocks(array, zone).map(|moment| clock(moment?, "%Y-%m-%d %H:%M:%S")).collect(),
        DataType::Time32(_) => {
            let times = array.as_primitive::<Time32MillisecondType>().iter();
            times.map(|millis| clock(Moment::from_ticks(millis?.into(), 1000), "%H:%M:%S")).collect()
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => {
            array.as_primitive::<IntervalMonthDayNanoType>().iter().map(|value| value.map(format_calendar)).collect()
        }
        other if let Some(span) = Span::widest(other) => {
            interval::counts(array)?.iter().map(|value| Some(span.format(value?))).collect()
        }
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let (items, offsets) = (to_strings(lists.values(), zone)?, lists.value_offsets());
            each(&|row| format!("[{}]", (offsets[row]..offsets[row + 1]).map(|i| item(&items, i as usize)).join(", ")))
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let (keys, values, offsets) =
                (to_strings(maps.keys(), zone)?, to_strings(maps.values(), zone)?, maps.value_offsets());
            let entry = |i: i32| format!("{} -> {}", item(&keys, i as usize), item(&values, i as usize));
            each(&|row| format!("{{{}}}", (offsets[row]..offsets[row + 1]).map(entry).join(", ")))
        }
        DataType::Struct(_) => {
            let columns: Vec<_> =
                array.as_struct().columns().iter().map(|column| to_strings(column, zone)).try_collect()?;
            each(&|row| format!("{{{}}}", columns.iter().map(|column| item(column, row)).join(", ")))
        }
        _ => arrow::compute::cast(array, &DataType::Utf8)?.as_string().clone(),
    })
}

fn item(strings: &StringArray, row: usize) -> &str {
    if strings.is_null(row) { "null" } else { strings.value(row) }
}

/// The fraction of a second follows only as far as it is not zero.
fn clock(moment: Moment, pattern: &str) -> Option<String> {
    let text = format!("{}.{:09}", moment.civil()?.format(pattern), moment.nanos);
    Some(text.trim_end_matches('0').trim_end_matches('.').to_owned())
}

/// As Java prints it: plain from 0.001 to 10 million, with an exponent otherwise, and always with a point.
pub(crate) fn float<F: Into<f64> + Copy + LowerExp + ToString>(value: F) -> String {
    let wide: f64 = value.into();
    let with_point = |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    if wide.is_nan() {
        "NaN".into()
    } else if wide.is_infinite() {
        if wide > 0.0 { "Infinity" } else { "-Infinity" }.into()
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        with_point(&value.to_string())
    } else {
        let text = format!("{value:e}");
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        format!("{}E{exponent}", with_point(digits))
    }
}
