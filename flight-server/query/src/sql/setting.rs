//! SET and RESET, whose keys and values are free text and so are read before tokenizing.

use super::lexer::first_word;
use super::{SessionChange, Statement};
use crate::{Error, Result};

/// `None` for any other statement, and for the forms of SET that are made of tokens.
pub(super) fn parse(text: &str) -> Result<Option<Statement>> {
    let (verb, rest) = first_word(text)?;
    let reset = verb.eq_ignore_ascii_case("reset");
    if !reset && !verb.eq_ignore_ascii_case("set") {
        return Ok(None);
    }
    let (next, after) = first_word(rest)?;
    let is_syntax = ["time", "catalog", "transaction"].iter().any(|word| next.eq_ignore_ascii_case(word));
    if !reset && is_syntax && after.starts_with(char::is_whitespace) {
        return Ok(None);
    }
    let rest = rest.trim_end_matches(|c: char| c == ';' || c.is_whitespace()).trim_start();
    let (key, value) = rest.split_once('=').map_or((rest, None), |(key, value)| (key, Some(value)));
    let key = unquote(key)?;
    if key.contains(char::is_whitespace) || (value.is_some() && (reset || key.is_empty())) {
        return Err(Error::invalid("Syntax error: expected SET key = value, SET [key] or RESET [key]"));
    }
    let named = (!key.is_empty()).then(|| key.clone());
    Ok(Some(match value {
        Some(value) => Statement::Session(SessionChange::Set { key, value: unquote(value)? }),
        None if reset => Statement::Session(SessionChange::Reset(named)),
        None => Statement::ShowSettings(named.filter(|key| key != "-v")),
    }))
}

fn unquote(text: &str) -> Result<String> {
    let text = text.trim();
    for quote in ["`", "'", "\""] {
        let doubled = quote.repeat(2);
        if let Some(inner) = text.strip_prefix(quote).and_then(|text| text.strip_suffix(quote))
            && !inner.replace(&doubled, "").contains(quote)
        {
            return Ok(inner.replace(&doubled, quote));
        }
    }
    if text.contains(';') {
        return Err(Error::invalid("Send one statement at a time. A value that holds ; needs quotes"));
    }
    Ok(text.to_owned())
}
