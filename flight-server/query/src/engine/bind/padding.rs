//! CHAR(n), which reads as if padded with spaces. Flink and Java's own API store it unpadded.

use std::sync::Arc;

use arrow::array::{AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, lit};

use super::{Typed, kernel};

const PAD: &str = "pad_to_";

fn pad(text: &str, length: u32) -> String {
    format!("{text}{}", " ".repeat((length as usize).saturating_sub(text.chars().count())))
}

/// The value of a column as a query sees it.
pub(super) fn padded(column: Typed) -> Typed {
    let Some(length) = column.char_length else { return column };
    let value = kernel(format!("{PAD}{length}"), [column], DataType::Utf8, move |arrays| {
        let strings = arrays[0].as_string::<i32>();
        if strings.offsets().lengths().all(|bytes| bytes >= length as usize) && strings.is_ascii() {
            return Ok(arrays[0].clone());
        }
        Ok(Arc::new(strings.iter().map(|text| Some(pad(text?, length))).collect::<StringArray>()))
    });
    Typed { char_length: Some(length), ..value }
}

/// Pads the literals that are compared with a CHAR column.
pub(super) fn pad_literals(values: &mut [Typed]) {
    let Some(length) = values.iter().find_map(|value| value.char_length) else { return };
    for value in values {
        if let Expr::Literal(ScalarValue::Utf8(Some(text)), _) = &mut value.expr {
            *text = pad(text.trim_end_matches(' '), length);
        }
    }
}

/// `value IN (list)` as a test of the stored column against each way to store the literals, which the scan can
/// prune by. `None` unless `value` is a CHAR column and the ways are few.
pub(super) fn stored_equality(value: &Expr, list: &[Expr]) -> Option<Expr> {
    const MOST_WAYS: usize = 256;
    let Expr::ScalarFunction(call) = value else { return None };
    call.name().strip_prefix(PAD)?;
    let mut ways = Vec::new();
    for item in list {
        let text = item.as_literal()?.try_as_str()??;
        let lengths = text.trim_end_matches(' ').len()..=text.len();
        if ways.len() + lengths.clone().count() > MOST_WAYS {
            return None;
        }
        ways.extend(lengths.map(|length| lit(&text[..length])));
    }
    Some(call.args.first()?.clone().in_list(ways, false))
}
