//! JSON as Spark reads it. That takes single quotes and NaN, keeps repeated keys, and ignores what follows the first
//! value, none of which `serde_json` can do.

pub(crate) mod path;
pub(crate) mod read;
pub(crate) mod schema;
pub(crate) mod write;

use std::borrow::Cow;

use super::cast::format::float;
use crate::{Error, Result};

const MAX_DEPTH: usize = 200;

pub(crate) enum Json<'a> {
    Null,
    Boolean(bool),
    /// As written.
    Number(&'a str),
    Text(Cow<'a, str>),
    Array(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

/// What a function accepts beyond the standard and single quotes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Allow {
    /// Unescaped in strings.
    ControlCharacters,
    /// NaN and Infinity.
    NonNumbers,
}

impl<'a> Json<'a> {
    /// `None` if the text is malformed.
    pub fn parse(text: &'a str, allow: Allow) -> Result<Option<Self>> {
        let mut parser = Parser { rest: text, allow, too_deep: false };
        let value = parser.value(0);
        if parser.too_deep {
            return Err(Error::invalid(format!("The JSON is nested more than {MAX_DEPTH} deep")));
        }
        Ok(value)
    }

    /// A string's content, and the JSON of anything else.
    pub fn unquoted(&self) -> Cow<'a, str> {
        if let Self::Text(text) = self { text.clone() } else { self.compact().into() }
    }

    pub fn compact(&self) -> String {
        let mut out = String::new();
        self.write(&mut out);
        out
    }

    fn write(&self, out: &mut String) {
        match self {
            Self::Null => *out += "null",
            Self::Boolean(value) => *out += if *value { "true" } else { "false" },
            Self::Number("-0") => out.push('0'),
            Self::Number(digits) if is_whole(digits) => *out += digits,
            Self::Number(digits) => write_double(digits.parse().unwrap_or(f64::NAN), out),
            Self::Text(text) => write_string(text, out),
            Self::Array(items) => {
                out.push('[');
                for (position, item) in items.iter().enumerate() {
                    out.extend((position > 0).then_some(','));
                    item.write(out);
                }
                out.push(']');
            }
            Self::Object(fields) => {
                out.push('{');
                for (position, (name, value)) in fields.iter().enumerate() {
                    out.extend((position > 0).then_some(','));
                    write_string(name, out);
                    out.push(':');
                    value.write(out);
                }
                out.push('}');
            }
        }
    }
}

fn is_whole(number: &str) -> bool {
    number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

fn write_double(value: f64, out: &mut String) {
    if value.is_finite() { *out += &float(value) } else { write_string(&float(value), out) }
}

fn write_string(text: &str, out: &mut String) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => *out += "\\n",
            '\r' => *out += "\\r",
            '\t' => *out += "\\t",
            '\x08' => *out += "\\b",
            '\x0c' => *out += "\\f",
            ..' ' => *out += &format!("\\u{:04X}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out.push('"');
}

struct Parser<'a> {
    rest: &'a str,
    allow: Allow,
    too_deep: bool,
}

impl<'a> Parser<'a> {
    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_ascii_start();
        self.rest.bytes().next()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        if found {
            self.rest = &self.rest[1..];
        }
        found
    }

    fn value(&mut self, depth: usize) -> Option<Json<'a>> {
        if depth > MAX_DEPTH {
            self.too_deep = true;
            return None;
        }
        if self.eat(b'[') {
            let mut items = Vec::new();
            while !self.eat(b']') {
                (items.is_empty() || self.eat(b',')).then_some(())?;
                items.push(self.value(depth + 1)?);
            }
            return Some(Json::Array(items));
        }
        if self.eat(b'{') {
            let mut fields = Vec::new();
            while !self.eat(b'}') {
                (fields.is_empty() || self.eat(b',')).then_some(())?;
                let name = self.string()?;
                self.eat(b':').then_some(())?;
                fields.push((name, self.value(depth + 1)?));
            }
            return Some(Json::Object(fields));
        }
        if matches!(self.peek()?, b'"' | b'\'') {
            return self.string().map(Json::Text);
        }
        let length = self.rest.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(byte)).count();
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest;
        match word {
            "null" => Some(Json::Null),
            "true" | "false" => Some(Json::Boolean(word == "true")),
            "NaN" | "Infinity" | "+Infinity" | "-Infinity" | "+INF" | "-INF" => {
                (self.allow == Allow::NonNumbers).then_some(Json::Number(word))
            }
            _ => (is_number(word) && (depth > 0 || rest.bytes().next().is_none_or(|next| next <= b' ')))
                .then_some(Json::Number(word)),
        }
    }

    fn string(&mut self) -> Option<Cow<'a, str>> {
        let quote = self.peek().filter(|quote| matches!(quote, b'"' | b'\''))?;
        let lowest = if self.allow == Allow::ControlCharacters { 0 } else { b' ' };
        let (mut rest, mut text) = (&self.rest[1..], Cow::Borrowed(""));
        loop {
            let end = rest.bytes().position(|byte| byte == quote || byte == b'\\' || byte < lowest)?;
            text += &rest[..end];
            let stop = rest.as_bytes()[end];
            rest = &rest[end + 1..];
            if stop != b'\\' {
                self.rest = rest;
                return (stop == quote).then_some(text);
            }
            let (c, length) = unescape(rest)?;
            text.to_mut().push(c);
            rest = &rest[length..];
        }
    }
}

/// The character that follows a backslash, and the bytes that spell it.
fn unescape(text: &str) -> Option<(char, usize)> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 4).filter(|hex| !hex.starts_with('+'))?, 16).ok();
    let c = match text.bytes().next()? {
        b'u' => {
            let low = unit(7).filter(|_| text.get(5..7) == Some("\\u"));
            // Java writes half of a pair as a question mark.
            let c = char::decode_utf16([unit(1)?].into_iter().chain(low)).next()?.unwrap_or('?');
            return Some((c, 6 * c.len_utf16() - 1));
        }
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'b' => '\x08',
        b'f' => '\x0c',
        plain @ (b'"' | b'\'' | b'\\' | b'/') => plain.into(),
        _ => return None,
    };
    Some((c, 1))
}

fn is_number(word: &str) -> bool {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = word.strip_prefix('-').unwrap_or(word);
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    digits(whole)
        && (whole == "0" || !whole.starts_with('0'))
        && digits(fraction)
        && digits(exponent.strip_prefix(['+', '-']).unwrap_or(exponent))
}
