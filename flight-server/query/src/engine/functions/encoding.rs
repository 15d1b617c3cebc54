//! Between text and bytes, and hashes.

use std::sync::Arc;

use arrow::array::{Int32Array, Int64Array};
use arrow::datatypes::DataType::{Binary, Int32, Int64, Utf8};
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::functions::crypto;
use datafusion_spark::function::hash as spark;

use super::{Call, Function, conditional};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::hash::{hash_rows, murmur3, xxhash64};
use crate::engine::kernels::rows::{Row, Value, ok};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("hex", "integer_or_bytes", |b, c| match c.type_of(0) {
        Binary => c.rows(b, &[Binary], Utf8, |r| ok(hex(r.bytes(0)))),
        number if number.is_numeric() => c.rows(b, &[Int64], Utf8, |r| ok(format!("{:X}", r.int(0)))),
        _ => c.rows(b, &[Utf8], Utf8, |r| ok(hex(r.bytes(0)))),
    }),
    Function("unhex", "digits", |b, c| c.rows(b, &[Utf8], Binary, |r| ok(unhex(r.text(0))))),
    // MIME's form, in lines of 76 characters.
    Function("base64", "bytes", |b, c| {
        c.rows(b, &[Binary], Utf8, |r| {
            ok(r.bytes(0).chunks(57).map(|line| BASE64_STANDARD.encode(line)).collect::<Vec<_>>().join("\r\n"))
        })
    }),
    Function("unbase64", "text", |b, c| c.rows(b, &[Utf8], Binary, |r| ok(unbase64(r.text(0), false)?))),
    Function("to_binary", "text, [format]", |b, c| c.or(1, "hex").rows(b, &[Utf8], Binary, to_binary)),
    Function("try_to_binary", "text, [format]", |b, c| Ok(super::call(b, "to_binary", c.arguments)?.lenient())),
    Function("encode", "text, charset", |b, c| {
        c.rows(b, &[Utf8], Binary, |r| ok(Charset::named(r.text(1))?.encode(r.text(0))))
    }),
    Function("decode", "value, charset_or_search, ...", decode),
    Function("md5", "bytes", |b, c| c.builtin(b, &[Binary], crypto::md5())),
    Function("sha1 sha", "bytes", |b, c| c.builtin(b, &[Binary], spark::sha1())),
    Function("sha2", "bytes, bits", |b, c| c.builtin(b, &[Binary, Int32], spark::sha2())),
    Function("crc32", "bytes", |b, c| c.builtin(b, &[Binary], spark::crc32())),
    Function("hash", "value, ...", |_, c| {
        c.arrays(Int32, |a| {
            Ok(Arc::new(Int32Array::from_iter_values(hash_rows(a, murmur3)?.iter().map(|&h| h as i32))))
        })
    }),
    Function("xxhash64", "value, ...", |_, c| {
        c.arrays(Int64, |a| {
            Ok(Arc::new(Int64Array::from_iter_values(hash_rows(a, xxhash64)?.iter().map(|&h| h as i64))))
        })
    }),
];

fn hex(bytes: &[u8]) -> String {
    let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    nibbles.map(|nibble| char::from(b"0123456789ABCDEF"[usize::from(nibble)])).collect()
}

/// An odd number of digits has a zero before it.
pub(crate) fn unhex(digits: &str) -> Option<Vec<u8>> {
    let byte = |pair: &[u8]| pair.iter().try_fold(0, |byte, &c| Some(byte << 4 | char::from(c).to_digit(16)? as u8));
    digits.as_bytes().rchunks(2).rev().map(byte).collect()
}

/// Skips what is not in the alphabet, or only white space if `strict`.
fn unbase64(text: &str, strict: bool) -> Result<Vec<u8>> {
    use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
    const LENIENT: GeneralPurpose = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent),
    );
    let counts =
        |c: &u8| if strict { !c.is_ascii_whitespace() } else { c.is_ascii_alphanumeric() || b"+/=".contains(c) };
    let letters: Vec<u8> = text.bytes().filter(counts).collect();
    let is_padded_in_part = (letters.ends_with(b"=") && !letters.len().is_multiple_of(4))
        || (letters.ends_with(b"==") && !text.contains("=="));
    LENIENT.decode(letters).ok().filter(|_| !is_padded_in_part).ok_or_else(|| malformed(text, "base64"))
}

fn malformed(text: &str, format: &str) -> Error {
    Error::invalid(format!("The string '{}' is not valid {format}", text.chars().take(100).collect::<String>()))
}

fn to_binary<'a>(row: &Row<'a>) -> Result<Value<'a>> {
    match row.text(1).to_lowercase().as_str() {
        "hex" => ok(unhex(row.text(0)).ok_or_else(|| malformed(row.text(0), "hex"))?),
        "base64" => ok(unbase64(row.text(0), true)?),
        "utf-8" | "utf8" => ok(row.bytes(0)),
        _ => Err(Error::invalid("The format must be hex, base64 or utf-8")),
    }
}

fn decode(binder: &mut Binder, call: Call) -> Result<Typed> {
    if call.len() > 2 {
        return conditional::decode(binder, call);
    }
    call.rows(binder, &[Binary, Utf8], Utf8, |r| ok(Charset::named(r.text(1))?.decode(r.bytes(0))))
}

#[derive(Clone, Copy, PartialEq)]
enum Charset {
    Utf8,
    /// Characters up to this one are a byte each.
    Single(u8),
    Utf16Big,
    Utf16Little,
    /// With a byte order mark.
    Utf16,
}

impl Charset {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_ascii_uppercase().as_str() {
            "UTF-8" | "UTF8" => Self::Utf8,
            "US-ASCII" | "ASCII" => Self::Single(0x7f),
            "ISO-8859-1" | "LATIN1" => Self::Single(0xff),
            "UTF-16BE" => Self::Utf16Big,
            "UTF-16LE" => Self::Utf16Little,
            "UTF-16" => Self::Utf16,
            _ => return Err(Error::unsupported(format!("The charset {}", name.chars().take(40).collect::<String>()))),
        })
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => text.into(),
            Self::Single(last) => {
                text.chars().map(|c| u8::try_from(c).ok().filter(|c| *c <= last).unwrap_or(b'?')).collect()
            }
            Self::Utf16Little => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Big | Self::Utf16 => {
                let mark = (self == Self::Utf16 && !text.is_empty()).then_some(0xfeff);
                mark.into_iter().chain(text.encode_utf16()).flat_map(u16::to_be_bytes).collect()
            }
        }
    }

    fn decode(self, bytes: &[u8]) -> String {
        match (self, bytes) {
            (Self::Utf8, _) => String::from_utf8_lossy(bytes).into_owned(),
            (Self::Single(last), _) => {
                bytes.iter().map(|&byte| if byte <= last { byte.into() } else { char::REPLACEMENT_CHARACTER }).collect()
            }
            (Self::Utf16, [0xff, 0xfe, rest @ ..]) => Self::Utf16Little.decode(rest),
            (Self::Utf16, [0xfe, 0xff, rest @ ..]) => Self::Utf16Big.decode(rest),
            _ => {
                let unit = |pair: &[u8]| match *pair {
                    [low, high] if self == Self::Utf16Little => u16::from_le_bytes([low, high]),
                    [high, low] => u16::from_be_bytes([high, low]),
                    _ => 0xfffd,
                };
                String::from_utf16_lossy(&bytes.chunks(2).map(unit).collect::<Vec<_>>())
            }
        }
    }
}
