//! Functions that take a regular expression.

use arrow::datatypes::DataType::{Boolean, Int32, Utf8};

use super::string::byte_offset;
use super::{Call, Function};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::check_size;
use crate::engine::kernels::regex::JavaRegex;
use crate::engine::kernels::rows::{Row, Value, ok};
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("rlike regexp regexp_like", "text, pattern", |b, c| {
        let regex = c.compiled(1, JavaRegex::new)?;
        c.rows(b, &[Utf8], Boolean, move |r| ok(regex.of(r)?.is_match(r.text(0))?))
    }),
    Function("regexp_extract", "text, pattern, [group]", |b, c| {
        let regex = c.compiled(1, JavaRegex::new)?;
        c.or(2, 1).rows(b, &[Utf8, Utf8, Int32], Utf8, move |r| {
            ok(extract(r.text(0), &*regex.of(r)?, r.int(2), false)?.pop().unwrap_or_default())
        })
    }),
    Function("regexp_extract_all", "text, pattern, [group]", |b, c| {
        let regex = c.compiled(1, JavaRegex::new)?;
        c.or(2, 1).rows(b, &[Utf8, Utf8, Int32], types::list(Utf8), move |r| {
            ok(extract(r.text(0), &*regex.of(r)?, r.int(2), true)?)
        })
    }),
    Function("regexp_substr", "text, pattern", |b, c| {
        let regex = c.compiled(1, JavaRegex::new)?;
        c.rows(b, &[Utf8], Utf8, move |r| {
            ok(extract(r.text(0), &*regex.of(r)?, 0, false)?.pop().filter(|found| !found.is_empty()))
        })
    }),
    Function("regexp_count", "text, pattern", |b, c| {
        let regex = c.compiled(1, JavaRegex::new)?;
        c.rows(b, &[Utf8], Int32, move |r| ok(extract(r.text(0), &*regex.of(r)?, 0, true)?.len()))
    }),
    // Spark takes a group, and ignores it.
    Function("regexp_instr", "text, pattern, [group]", |b, c| {
        let regex = c.compiled(1, JavaRegex::new)?;
        c.rows(b, &[Utf8, Utf8, Int32], Int32, move |r| {
            let mut position = 0;
            regex.of(r)?.each_match(r.text(0), 0, false, &mut |whole, _| {
                position = r.text(0)[..whole.start].encode_utf16().count() + 1;
                Ok(false)
            })?;
            ok(position)
        })
    }),
    Function("regexp_replace", "text, pattern, replacement, [from]", replace),
    Function("split", "text, pattern, [limit]", |b, c| {
        let regex = c.compiled(1, JavaRegex::new)?;
        c.or(2, -1).rows(b, &[Utf8, Utf8, Int32], types::list(Utf8), move |r| match r.text(1) {
            "" if !r.text(0).is_empty() => ok(characters(r)),
            _ => ok(split(r.text(0), &*regex.of(r)?, r.int(2))?),
        })
    }),
];

/// A group of the first match, or of `all`.
fn extract<'a>(text: &'a str, regex: &JavaRegex, group: i64, all: bool) -> Result<Vec<&'a str>> {
    let mut found = Vec::new();
    regex.each_match(text, 0, group != 0, &mut |_, groups| {
        let range =
            usize::try_from(group).ok().and_then(|group| groups.get(group)).ok_or_else(|| no_group(regex, group))?;
        found.push(&text[range.clone().unwrap_or_default()]);
        Ok(all)
    })?;
    Ok(found)
}

fn no_group(regex: &JavaRegex, group: impl std::fmt::Display) -> Error {
    Error::invalid(format!("The regular expression has {} groups, and none is {group}", regex.group_count()))
}

/// What an empty pattern splits into. Spark drops the characters past the limit.
fn characters<'a>(row: &Row<'a>) -> Vec<&'a str> {
    let limit = if row.int(2) > 0 { row.int(2) as usize } else { usize::MAX };
    row.text(0).split_inclusive(|_| true).take(limit).collect()
}

/// At most `limit` parts, if that is positive.
pub(super) fn split<'a>(text: &'a str, regex: &JavaRegex, limit: i64) -> Result<Vec<&'a str>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    regex.each_match(text, 0, false, &mut |whole, _| {
        let has_room = parts.len() as i64 + 1 != limit;
        if has_room && whole.end > 0 {
            parts.push(&text[start..whole.start]);
            start = whole.end;
        }
        Ok(has_room)
    })?;
    parts.push(&text[start..]);
    Ok(parts)
}

fn replace(binder: &mut Binder, call: Call) -> Result<Typed> {
    let regex = call.compiled(1, JavaRegex::new)?;
    call.or(3, 1).rows(binder, &[Utf8, Utf8, Utf8, Int32], Utf8, move |r| -> Result<Value> {
        let (text, template, regex) = (r.text(0), r.text(2), regex.of(r)?);
        let skipped = usize::try_from(r.int(3) - 1).map_err(|_| Error::invalid("The position counts from 1"))?;
        let from = byte_offset(text, skipped);
        if from == text.len() && skipped > 0 {
            return ok(text);
        }
        let (searched, mut out, mut copied) = (&text[from..], text[..from].to_owned(), 0);
        regex.each_match(searched, 0, template.contains('$'), &mut |whole, groups| {
            out += &searched[copied..whole.start];
            copied = whole.end;
            let mut rest = template;
            while let Some(at) = rest.find(['$', '\\']) {
                out += &rest[..at];
                let (piece, after) = if rest[at..].starts_with('$') {
                    let (group, after) = group_reference(&rest[at + 1..], &regex)?;
                    (&searched[groups[group].clone().unwrap_or_default()], after)
                } else {
                    let escaped = rest[at + 1..].chars().next();
                    rest[at + 1..]
                        .split_at(escaped.ok_or_else(|| Error::invalid("The replacement ends in \\"))?.len_utf8())
                };
                out += piece;
                rest = after;
                check_size(out.len())?;
            }
            out += rest;
            check_size(out.len()).map(|()| true)
        })?;
        ok(out + &searched[copied..])
    })
}

/// Reads what follows a `$`: `{name}`, or as many digits as still make a group's number.
fn group_reference<'a>(text: &'a str, regex: &JavaRegex) -> Result<(usize, &'a str)> {
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        return Ok((regex.group_named(name).ok_or_else(|| no_group(regex, name))?, rest));
    }
    let number = |length: usize| text.get(..length).filter(|digits| !digits.starts_with('+'))?.parse::<usize>().ok();
    let first = number(1).ok_or_else(|| Error::invalid("A $ in the replacement must precede a group; escape it"))?;
    let fitting = (1..).map_while(|length| Some((number(length).filter(|n| *n <= regex.group_count())?, length)));
    fitting.last().map(|(group, length)| (group, &text[length..])).ok_or_else(|| no_group(regex, first))
}
