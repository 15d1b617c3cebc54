//! `ALTER TABLE … TAG`.

use std::time::Duration;

use datafusion::sql::sqlparser::parser::Parser;

use super::tokens::Tokens;
use crate::error::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) enum TagChange {
    Set { tag: String, mode: TagMode, snapshot: Option<i64>, retained: Option<Duration> },
    Rename { tag: String, to: String },
    Delete { tag: String, if_exists: bool },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TagMode {
    Create,
    IfNotExists,
    OrReplace,
    Replace,
}

const MODES: [(&str, TagMode); 4] = [
    ("CREATE TAG IF NOT EXISTS", TagMode::IfNotExists),
    ("CREATE TAG", TagMode::Create),
    ("CREATE OR REPLACE TAG", TagMode::OrReplace),
    ("REPLACE TAG", TagMode::Replace),
];
const UNITS: [([&str; 2], u64); 3] =
    [(["DAYS", "DAY"], 86_400), (["HOURS", "HOUR"], 3600), (["MINUTES", "MINUTE"], 60)];

/// Parses what follows the table's name if it is about a tag, and otherwise consumes nothing.
pub(super) fn parse(parser: &mut Parser) -> Result<Option<TagChange>> {
    let change = if let Some((_, mode)) = MODES.into_iter().find(|(words, _)| parser.eat(words)) {
        let tag = parser.name()?;
        let snapshot = parser.eat("AS OF VERSION").then(|| parser.parse_literal_uint()).transpose()?;
        let snapshot = snapshot.map(|id| i64::try_from(id).unwrap_or(i64::MAX));
        let retained = parser.eat("RETAIN").then(|| retention(parser)).transpose()?;
        TagChange::Set { tag, mode, snapshot, retained }
    } else if parser.eat("RENAME TAG") {
        let tag = parser.name()?;
        parser.require("TO")?;
        TagChange::Rename { tag, to: parser.name()? }
    } else if parser.eat("DELETE TAG") {
        TagChange::Delete { if_exists: parser.eat("IF EXISTS"), tag: parser.name()? }
    } else {
        return Ok(None);
    };
    Ok(Some(change))
}

fn retention(parser: &mut Parser) -> Result<Duration> {
    let count = parser.parse_literal_uint()?;
    let Some((_, seconds)) = UNITS.into_iter().find(|(words, _)| parser.eat_any(words)) else {
        return parser.unexpected("DAYS, HOURS or MINUTES");
    };
    let count = u32::try_from(count).map_err(|_| Error::invalid(format!("RETAIN {count} is too long")))?;
    Ok(Duration::from_secs(u64::from(count) * seconds))
}
