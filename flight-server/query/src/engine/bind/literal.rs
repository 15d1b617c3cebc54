//! Literals and parameters.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Placeholder;

use super::{Binder, Parameters, Typed, excerpt};
use crate::engine::functions;
use crate::engine::kernels::cast::parse;
use crate::engine::kernels::interval::{Span, Unit};
use crate::engine::kernels::number::Number;
use crate::engine::types::{self, MAX_PRECISION};
use crate::sql::ast;
use crate::{Error, Result};

impl Binder<'_> {
    pub(super) fn value(&mut self, value: &ast::Value) -> Result<Typed> {
        Ok(match value {
            ast::Value::Number(text, _) => Typed::literal(number(text)?),
            ast::Value::SingleQuotedString(text) => Typed::literal(text.as_str()),
            ast::Value::DoubleQuotedString(text) => {
                if !matches!(self.lookup(&[text]), Ok(None)) {
                    return Err(Error::invalid(format!(
                        "\"{text}\" is ambiguous: write `{text}` for the column, or '{text}' for the string"
                    )));
                }
                Typed::literal(text.as_str())
            }
            ast::Value::HexStringLiteral(digits) => Typed::literal(ScalarValue::Binary(Some(hex(digits)?))),
            ast::Value::Boolean(value) => Typed::literal(*value),
            ast::Value::Null => Typed::literal(ScalarValue::Null),
            ast::Value::Placeholder(id) => self.parameter(id)?,
            other => return Err(Error::unsupported(format!("The literal {}", excerpt(other)))),
        })
    }

    fn parameter(&mut self, id: &str) -> Result<Typed> {
        let index = parameter_index(id)?;
        let column = |batch: &arrow::array::RecordBatch| {
            batch.columns().get(index).cloned().ok_or_else(|| Error::invalid(format!("No value is bound to {id}")))
        };
        Ok(match self.parameters {
            Parameters::Unknown => {
                Typed::new(Expr::Placeholder(Placeholder::new_with_field(id.to_owned(), None)), DataType::Null)
            }
            Parameters::Row(batch, row) => Typed::literal(ScalarValue::try_from_array(&column(batch)?, row)?),
            Parameters::Columns(batch) => {
                let data_type = column(batch)?.data_type().clone();
                Typed::new(Expr::Column(Column::new_unqualified(batch.schema_ref().field(index).name())), data_type)
            }
        })
    }

    /// `DATE '2024-01-02'` and its kin. A timestamp with more than six decimals keeps them.
    pub(super) fn typed_string(&mut self, literal: &ast::TypedString) -> Result<Typed> {
        let text = literal.value.value.clone().into_string().unwrap_or_default();
        let unit = || match parse::timestamp(&text, None) {
            Some(moment) if moment.nanos % 1000 != 0 && moment.ticks(1_000_000_000).is_some() => TimeUnit::Nanosecond,
            _ => TimeUnit::Microsecond,
        };
        let data_type = match literal.data_type {
            ast::DataType::Date => DataType::Date32,
            ast::DataType::Time(..) => types::TIME,
            ast::DataType::TimestampNtz(_) => types::timestamp_of(unit(), false),
            _ => types::timestamp_of(unit(), true),
        };
        let value = match text.trim().to_lowercase().as_str() {
            "epoch" if data_type == types::timestamp() => Typed::literal(0),
            "epoch" => Typed::literal("1970-01-01"),
            "now" => functions::call(self, "now", Vec::new())?,
            word if let Some(days) = ["yesterday", "today", "tomorrow"].iter().position(|day| *day == word) => {
                let today = functions::call(self, "current_date", Vec::new())?;
                functions::call(self, "date_add", vec![today, Typed::literal(days as i32 - 1)])?
            }
            _ => Typed::literal(text),
        };
        Ok(Typed::literal(self.cast(value, &data_type)?.into_constant()?))
    }
}

pub(crate) fn parameter_index(id: &str) -> Result<usize> {
    let number = id.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()?.checked_sub(1));
    number.ok_or_else(|| Error::invalid(format!("Syntax error: {id} is not a parameter")))
}

/// The smallest of INT, BIGINT and DECIMAL that holds the number, unless a suffix or an exponent decides.
pub(super) fn number(text: &str) -> Result<ScalarValue> {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let decimal = || {
        let number = Number::parse(digits)?;
        let (precision, scale) = number.exact_type();
        let precision = u8::try_from(precision).ok().filter(|precision| *precision <= MAX_PRECISION)?;
        Some(ScalarValue::Decimal128(Some(number.to_decimal(precision, scale as i8)?), precision, scale as i8))
    };
    let double = || digits.parse::<f64>().ok().filter(|value| value.is_finite()).map(ScalarValue::from);
    let long = || digits.parse::<i64>().ok().map(ScalarValue::from);
    let value = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" if digits.contains(['e', 'E']) => double(),
        "" => digits.parse::<i32>().ok().map(ScalarValue::from).or_else(long).or_else(decimal),
        "y" => digits.parse::<i8>().ok().map(ScalarValue::from),
        "s" => digits.parse::<i16>().ok().map(ScalarValue::from),
        "l" => long(),
        "f" => digits.parse::<f32>().ok().filter(|value| value.is_finite()).map(ScalarValue::from),
        "d" => double(),
        "bd" => decimal(),
        _ => None,
    };
    value.ok_or_else(|| Error::invalid(format!("The number {} is malformed or out of range", excerpt(&text))))
}

fn hex(digits: &str) -> Result<Vec<u8>> {
    functions::unhex(digits).ok_or_else(|| Error::invalid(format!("X'{}' is not hexadecimal", excerpt(&digits))))
}

pub(super) fn interval(literal: &ast::Interval) -> Result<Typed> {
    let text = match literal.value.as_ref() {
        ast::Expr::Value(value) => value.value.clone().into_string().unwrap_or_default(),
        _ => String::new(),
    };
    let units: Vec<_> = literal.leading_field.iter().chain(&literal.last_field).map(ToString::to_string).collect();
    let span = span(&units)?;
    functions::interval::literal(&text, span).ok_or_else(|| {
        let advice = span.map_or_else(|| ". Write it as '1 day 2 hours'".into(), |span| format!(" {}", span.name()));
        Error::invalid(format!("'{}' is out of range, or not an interval{advice}", excerpt(&text)))
    })
}

/// The span of no unit, one, or a first and a last.
pub(super) fn span(units: &[String]) -> Result<Option<Span>> {
    let Some((first, last)) = units.first().zip(units.last()) else { return Ok(None) };
    let span = Unit::named(first).zip(Unit::named(last)).and_then(|(first, last)| Span::new(first, last));
    span.map(Some).ok_or_else(|| Error::invalid(format!("There is no type INTERVAL {}", units.join(" TO "))))
}
