//! Functions of URLs. A URL is taken apart as written: the `url` crate would normalise it, and Spark does not.

use std::sync::LazyLock;

use arrow::datatypes::DataType::Utf8;
use regex::Regex;

use super::{Function, unhex};
use crate::engine::kernels::rows::{Row, Value, ok};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("parse_url", "url, part, [key]", |b, c| c.rows(b, &[Utf8], Utf8, parse_url)),
    Function("url_encode", "text", |b, c| c.builtin(b, &[Utf8], datafusion_spark::function::url::url_encode())),
    Function("url_decode", "text", |b, c| c.rows(b, &[Utf8], Utf8, |r| ok(decode(r.text(0))?))),
];

/// The parts of RFC 2396, with the characters that each may hold.
static URL: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let text =
        |more: &str| format!(r"(?:[-A-Za-z0-9_.!~*'():@&=+$,;{more}[^[:ascii:]\p{{Cc}}\p{{Z}}]]|%[[:xdigit:]]{{2}})*");
    let (authority, path, query) = (text(r"\[\]"), text("/"), text(r"/?\[\]"));
    Regex::new(&format!(
        r"\A(?:(?<PROTOCOL>[A-Za-z][-A-Za-z0-9+.]*):)?(?://(?<AUTHORITY>{authority}))?(?<FILE>(?<PATH>{path})(?:\?(?<QUERY>{query}))?)(?:#(?<REF>{query}))?\z"
    ))
});

/// An authority that names a server.
static SERVER: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    let end = "(?:[-A-Za-z0-9]*[A-Za-z0-9])?";
    let name = format!(r"[A-Za-z0-9]{end}\.?|(?:[A-Za-z0-9]{end}\.)+[A-Za-z]{end}\.?");
    Regex::new(&format!(
        r"\A(?:(?<USERINFO>[^@]*)@)?(?<HOST>\[[[:xdigit:]:.]+\]|(?:[0-9]{{1,3}}\.){{3}}[0-9]{{1,3}}|{name})(?::[0-9]*)?\z"
    ))
});

fn malformed(text: &str, what: &str) -> Error {
    Error::invalid(format!("The string '{}' is not {what}", text.chars().take(100).collect::<String>()))
}

fn parse_url<'a>(row: &Row<'a>) -> Result<Value<'a>> {
    let (text, wanted) = (row.text(0), row.text(1));
    if row.width() == 3 && wanted != "QUERY" {
        return Ok(Value::Null);
    }
    let url = URL.as_ref().map_err(Error::internal)?.captures(text).ok_or_else(|| malformed(text, "a valid URL"))?;
    let part = |name| url.name(name).map(|part| part.as_str());
    // As in `mailto:someone`.
    let is_opaque = part("PROTOCOL").is_some_and(|scheme| !text[scheme.len() + 1..].starts_with('/'));
    ok(match wanted {
        "PROTOCOL" | "REF" => part(wanted),
        _ if is_opaque => None,
        "HOST" | "USERINFO" => {
            let server = SERVER.as_ref().map_err(Error::internal)?.captures(part("AUTHORITY").unwrap_or_default());
            server.and_then(|server| server.name(wanted)).map(|part| part.as_str())
        }
        "AUTHORITY" => part(wanted).filter(|authority| !authority.is_empty()),
        "QUERY" if row.width() == 3 => part(wanted)
            .and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix(row.text(2))?.strip_prefix('='))),
        _ => part(wanted),
    })
}

fn decode(text: &str) -> Result<String> {
    let spaced = text.replace('+', " ");
    let mut pieces = spaced.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let byte = piece.get(..2).and_then(unhex).ok_or_else(|| malformed(text, "URL-encoded"))?;
        bytes.extend(byte.into_iter().chain(piece[2..].bytes()));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
