//! `format_string`, with the conversions of Java's `Formatter` that apply to SQL values.

use arrow::datatypes::DataType::{self, Boolean, Decimal128, Float64, Int64, Utf8};
use itertools::Itertools;

use super::{Call, Function};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::check_size;
use crate::engine::kernels::number::{Number, Rounding, grouped};
use crate::engine::kernels::rows::{Row, Value, ok};
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[Function("format_string printf", "format, ...", format_string)];

enum Piece {
    Text(String),
    Value(Conversion),
}

struct Conversion {
    /// Counted from 0 after the format.
    argument: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    letter: char,
}

fn format_string(binder: &mut Binder, mut call: Call) -> Result<Typed> {
    let given: Vec<DataType> = call.arguments[1..].iter().map(|value| value.data_type.clone()).collect();
    // Each value goes twice: as text for %s, and as a number for the other conversions.
    for value in call.arguments.split_off(1) {
        let number = match &value.data_type {
            integer if integer.is_integer() => Int64,
            real if real.is_floating() => Float64,
            other => other.clone(),
        };
        let copy = binder.copy(&value)?;
        call.arguments.extend([binder.cast(copy, &Utf8)?, binder.cast(value, &number)?]);
    }
    let format = call.compiled(0, pieces)?;
    call.rows_with_nulls(binder, &[Utf8, super::call::ANY], Utf8, move |r| {
        if r.is_null(0) {
            return Ok(Value::Null);
        }
        let mut out = String::new();
        for piece in format.of(r)?.iter() {
            match piece {
                Piece::Text(text) => out += text,
                Piece::Value(conversion) => out += &conversion.apply(r, &given)?,
            }
            check_size(out.len())?;
        }
        ok(out)
    })
}

fn pieces(format: &str) -> Result<Vec<Piece>> {
    let (mut rest, mut all, mut next, mut previous) = (format, Vec::new(), 0, None);
    while let Some((text, specifier)) = rest.split_once('%') {
        all.push(Piece::Text(text.to_owned()));
        let malformed = || Error::invalid("The format has a malformed conversion; write a percent sign as %%");
        let end = specifier.find(|c: char| c.is_ascii_alphabetic() || c == '%').ok_or_else(malformed)?;
        let (letter, options) = (char::from(specifier.as_bytes()[end]), &specifier[..end]);
        rest = &specifier[end + 1..];
        let (index, options) = options.split_once('$').map_or((None, options), |(index, rest)| (Some(index), rest));
        let sizes = options.trim_start_matches(['-', '#', '+', ' ', '0', ',', '(', '<']);
        let flags = options[..options.len() - sizes.len()].to_owned();
        let (width, precision) = sizes.split_once('.').map_or((sizes, None), |(width, digits)| (width, Some(digits)));
        let size =
            |digits: &str| digits.parse::<usize>().map_err(|_| malformed()).and_then(|n| check_size(n).map(|()| n));
        let (width, precision) = (if width.is_empty() { 0 } else { size(width)? }, precision.map(size).transpose()?);
        let argument = match (letter, index) {
            ('%' | 'n', _) => {
                all.push(Piece::Text(if letter == 'n' {
                    "\n".into()
                } else {
                    padded("%", width, flags.contains('-'))
                }));
                continue;
            }
            _ if flags.contains('<') => previous.ok_or_else(malformed)?,
            (_, Some(index)) => size(index)?.checked_sub(1).ok_or_else(malformed)?,
            _ => {
                next += 1;
                next - 1
            }
        };
        if !"sSbBcCdoxXeEfgG".contains(letter) {
            return Err(Error::unsupported(format!("The conversion %{letter}")));
        }
        previous = Some(argument);
        all.push(Piece::Value(Conversion { argument, flags, width, precision, letter }));
    }
    all.push(Piece::Text(rest.to_owned()));
    Ok(all)
}

fn padded(text: &str, width: usize, to_the_right: bool) -> String {
    let spaces = " ".repeat(width.saturating_sub(text.encode_utf16().count()));
    if to_the_right { [text, &spaces] } else { [&spaces, text] }.concat()
}

impl Conversion {
    fn apply(&self, row: &Row, given: &[DataType]) -> Result<String> {
        let missing = || Error::invalid(format!("The format needs at least {} values", self.argument + 1));
        let data_type = given.get(self.argument).ok_or_else(missing)?;
        let (as_text, as_number) = (1 + 2 * self.argument, 2 + 2 * self.argument);
        let cut = |text: &str| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect::<String>();
        let mismatch =
            || Error::invalid(format!("%{} cannot format a value of type {}", self.letter, types::name(data_type)));
        let integer = row.int(as_number);
        let text = match (self.letter.to_ascii_lowercase(), data_type) {
            ('b', _) => cut(&(!row.is_null(as_text) && (*data_type != Boolean || row.flag(as_number))).to_string()),
            _ if row.is_null(as_text) => cut("null"),
            ('s', _) => cut(row.text(as_text)),
            ('c', _) if data_type.is_integer() => {
                u32::try_from(integer).ok().and_then(char::from_u32).ok_or_else(mismatch)?.to_string()
            }
            ('d', _) if data_type.is_integer() => {
                self.signed(integer < 0, &self.group(&integer.unsigned_abs().to_string()))
            }
            (letter @ ('o' | 'x'), _) if data_type.is_integer() => {
                let bits = integer as u64 & (u64::MAX >> (64 - 8 * data_type.primitive_width().unwrap_or(8)));
                let (prefix, digits) =
                    if letter == 'o' { ("0", format!("{bits:o}")) } else { ("0x", format!("{bits:x}")) };
                self.zero_filled(if self.flags.contains('#') { prefix } else { "" }, &digits, "")
            }
            ('e' | 'f' | 'g', Decimal128(_, scale)) => self.real(Number::of_unscaled(row.unscaled(as_number), *scale)),
            ('e' | 'f' | 'g', _) if data_type.is_floating() => {
                let value = row.double(as_number);
                match Number::of_double(value) {
                    Some(number) => self.real(number),
                    None if value.is_nan() => "NaN".into(),
                    None => Self { flags: self.flags.replace('0', ""), ..*self }.signed(value < 0.0, "Infinity"),
                }
            }
            _ => return Err(mismatch()),
        };
        let text = if self.letter.is_uppercase() { text.to_uppercase() } else { text };
        Ok(padded(&text, self.width, self.flags.contains('-')))
    }

    fn real(&self, number: Number) -> String {
        let (negative, precision) = (number.negative, self.precision.unwrap_or(6) as i64);
        let plain = |number: Number, places: i64| {
            let (whole, fraction) = number.round(places, Rounding::HalfUp).parts(places as usize);
            let whole = self.group(if whole.is_empty() { "0" } else { &whole });
            [whole, fraction].iter().filter(|part| !part.is_empty()).join(".")
        };
        let letter = self.letter.to_ascii_lowercase();
        let places = if letter == 'g' { (precision - 1).max(0) } else { precision };
        let exponent = number.clone().round(places - number.exponent(), Rounding::HalfUp).exponent();
        let digits = match letter {
            'f' => plain(number, places),
            'g' if (-4..=places).contains(&exponent) => plain(number, places - exponent),
            _ => format!("{}e{exponent:+03}", plain(number.shift(-exponent), places)),
        };
        self.signed(negative, &digits)
    }

    fn group(&self, digits: &str) -> String {
        grouped(digits, if self.flags.contains(',') { 3 } else { 0 })
    }

    fn signed(&self, negative: bool, digits: &str) -> String {
        let plus = ["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or_default();
        match (negative, self.flags.contains('(')) {
            (true, true) => self.zero_filled("(", digits, ")"),
            (true, false) => self.zero_filled("-", digits, ""),
            (false, _) => self.zero_filled(plus, digits, ""),
        }
    }

    fn zero_filled(&self, before: &str, digits: &str, after: &str) -> String {
        let width = if self.flags.contains('0') { self.width } else { 0 };
        [before, &"0".repeat(width.saturating_sub(before.len() + digits.len() + after.len())), digits, after].concat()
    }
}
