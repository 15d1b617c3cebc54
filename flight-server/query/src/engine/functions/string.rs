//! Functions of strings. Positions count characters from 1.

use std::borrow::Cow;
use std::ops::Range;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use arrow::compute::kernels::length::{bit_length, length};
use arrow::datatypes::DataType::{self, Binary, Boolean, Int32, Int64, Utf8};
use datafusion::functions::{string, unicode};
use datafusion::logical_expr::{Expr, Like};
use datafusion_spark::function::string as spark;
use itertools::Itertools;

use super::{Call, Function, array};
use crate::engine::bind::{Binder, Typed};
use crate::engine::kernels::check_size;
use crate::engine::kernels::rows::{Row, Value, ok};
use crate::engine::types;
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("length len char_length character_length", "text", |b, c| match c.type_of(0) {
        Binary => super::call(b, "octet_length", c.arguments),
        _ => c.builtin(b, &[Utf8], unicode::character_length()),
    }),
    Function("octet_length", "text", |b, c| text_or_bytes(b, c, 1)?.arrays(Int32, |a| Ok(length(&a[0])?))),
    Function("bit_length", "text", |b, c| text_or_bytes(b, c, 1)?.arrays(Int32, |a| Ok(bit_length(&a[0])?))),
    Function("upper ucase", "text", |b, c| c.builtin(b, &[Utf8], string::upper())),
    Function("lower lcase", "text", |b, c| c.builtin(b, &[Utf8], string::lower())),
    Function("initcap", "text", |b, c| c.rows(b, &[Utf8], Utf8, |r| ok(capitalized(r.text(0))))),
    Function("reverse", "text_or_array", |b, c| match c.type_of(0) {
        DataType::List(_) => array::reverse(c),
        _ => c.builtin(b, &[Utf8], unicode::reverse()),
    }),
    Function("ascii", "text", |b, c| c.builtin(b, &[Utf8], string::ascii())),
    Function("char chr", "code", |b, c| {
        c.rows(b, &[Int64], Utf8, |r| {
            ok((r.int(0) >= 0).then(|| char::from(r.int(0) as u8)).into_iter().collect::<String>())
        })
    }),
    Function("btrim", "text, [characters]", |b, c| c.builtin(b, &[Utf8], string::btrim())),
    Function("trim", "[characters], text", |b, c| c.reversed().builtin(b, &[Utf8], string::btrim())),
    Function("ltrim", "[characters], text", |b, c| c.reversed().builtin(b, &[Utf8], string::ltrim())),
    Function("rtrim", "[characters], text", |b, c| c.reversed().builtin(b, &[Utf8], string::rtrim())),
    Function("lpad", "text, length, [padding]", |b, c| pad(b, c, true)),
    Function("rpad", "text, length, [padding]", |b, c| pad(b, c, false)),
    Function("repeat", "text, times", |b, c| c.rows(b, &[Utf8, Int32], Utf8, |r| repeated(r.text(0), r.int(1)))),
    Function("space", "length", |b, c| c.rows(b, &[Int32], Utf8, |r| repeated(" ", r.int(0)))),
    Function("concat", "...", concat),
    Function("concat_ws", "separator, ...", concat_ws),
    Function("substring substr", "text, from, [length]", substring),
    Function("left", "text, length", |b, mut c| {
        let [text, length] = c.take()?;
        super::call(b, "substring", vec![text, Typed::literal(1), length])
    }),
    Function("right", "text, length", |b, c| {
        c.rows(b, &[Utf8, Int32], Utf8, |r| ok(slice(r.text(0), -r.int(1).max(0), r.int(1))))
    }),
    Function("overlay", "text, replacement, from, [length]", overlay),
    Function("instr", "text, part", |b, c| c.builtin(b, &[Utf8], unicode::strpos())),
    Function("locate position", "part, text, [from]", |b, c| {
        c.or(2, 1).rows_with_nulls(b, &[Utf8, Utf8, Int32], Int32, locate)
    }),
    Function("find_in_set", "item, list", |b, c| {
        c.rows(b, &[Utf8], Int32, |r| {
            ok(r.text(1).split(',').position(|item| item == r.text(0)).map_or(0, |at| at + 1))
        })
    }),
    Function("contains", "text, part", |b, c| match text_or_bytes(b, c, 2)? {
        c if c.type_of(0) == Utf8 => c.builtin(b, &[Utf8], string::contains()),
        c => c.rows(b, &[Binary], Boolean, |r| {
            ok(r.bytes(1).is_empty() || r.bytes(0).windows(r.bytes(1).len()).contains(r.bytes(1)))
        }),
    }),
    Function("startswith", "text, prefix", |b, c| match text_or_bytes(b, c, 2)? {
        c if c.type_of(0) == Utf8 => c.builtin(b, &[Utf8], string::starts_with()),
        c => c.rows(b, &[Binary], Boolean, |r| ok(r.bytes(0).starts_with(r.bytes(1)))),
    }),
    Function("endswith", "text, suffix", |b, c| match text_or_bytes(b, c, 2)? {
        c if c.type_of(0) == Utf8 => c.builtin(b, &[Utf8], string::ends_with()),
        c => c.rows(b, &[Binary], Boolean, |r| ok(r.bytes(0).ends_with(r.bytes(1)))),
    }),
    Function("like", "text, pattern", |b, mut c| {
        c.take().and_then(|[text, pattern]| like(b, text, pattern, '\\', false))
    }),
    Function("ilike", "text, pattern", |b, mut c| {
        c.take().and_then(|[text, pattern]| like(b, text, pattern, '\\', true))
    }),
    Function("replace", "text, search, [replacement]", |b, c| c.or(2, "").rows(b, &[Utf8], Utf8, replace)),
    Function("translate", "text, from, to", |b, c| {
        c.rows(b, &[Utf8], Utf8, |r| {
            let swap = |c| r.text(1).chars().position(|from| from == c).map_or(Some(c), |at| r.text(2).chars().nth(at));
            ok(r.text(0).chars().filter_map(swap).collect::<String>())
        })
    }),
    Function("split_part", "text, delimiter, number", |b, c| c.rows(b, &[Utf8, Utf8, Int32], Utf8, split_part)),
    Function("substring_index", "text, delimiter, count", |b, c| {
        c.rows(b, &[Utf8, Utf8, Int32], Utf8, substring_index)
    }),
    Function("levenshtein", "left, right, [limit]", |b, c| {
        c.or(2, i32::MAX).rows(b, &[Utf8, Utf8, Int32], Int32, |r| {
            if r.text(0).len().saturating_mul(r.text(1).len()) > 1 << 28 {
                return Err(Error::invalid("The strings are too long: the product of their lengths exceeds 2^28"));
            }
            let distance = strsim::levenshtein(r.text(0), r.text(1)) as i64;
            ok(if distance <= r.int(2) { distance } else { -1 })
        })
    }),
    Function("soundex", "text", |b, c| c.builtin(b, &[Utf8], spark::soundex())),
    Function("luhn_check", "digits", |b, c| c.builtin(b, &[Utf8], spark::luhn_check())),
    Function("mask", "text, [upper], [lower], [digit], [other]", |b, c| {
        c.or(1, "X").or(2, "x").or(3, "n").or(4, None::<&str>).rows_with_nulls(b, &[Utf8], Utf8, mask)
    }),
];

/// Keeps the first `count` arguments binary if all are, and makes them strings otherwise.
fn text_or_bytes(binder: &mut Binder, call: Call, count: usize) -> Result<Call> {
    let binary = count > 0 && call.arguments[..count].iter().all(|argument| argument.data_type == Binary);
    let mut types = vec![if binary { Binary } else { Utf8 }; count];
    types.push(Int32);
    call.cast(binder, &types)
}

fn capitalized(text: &str) -> String {
    let mut starts_word = true;
    let mut capitalize = |c: char| match std::mem::replace(&mut starts_word, c == ' ') {
        true => c.to_uppercase().exactly_one().unwrap_or(c),
        false => c,
    };
    text.to_lowercase().chars().map(&mut capitalize).collect()
}

fn repeated<'a>(text: &str, times: i64) -> Result<Value<'a>> {
    let times = times.max(0) as usize;
    check_size(text.len().saturating_mul(times))?;
    ok(text.repeat(times))
}

fn pad(binder: &mut Binder, call: Call, left: bool) -> Result<Typed> {
    if call.type_of(0) == Binary && (call.len() == 2 || call.type_of(2) == Binary) {
        let zero = datafusion::common::ScalarValue::Binary(Some(vec![0]));
        return call.or(2, zero).rows(binder, &[Binary, Int32, Binary], Binary, move |r| {
            let (bytes, length) = (r.bytes(0), r.int(1).max(0) as usize);
            check_size(length)?;
            let fill: Vec<u8> = r.bytes(2).iter().copied().cycle().take(length.saturating_sub(bytes.len())).collect();
            let kept = &bytes[..length.min(bytes.len())];
            ok(if left { [&fill, kept] } else { [kept, &fill] }.concat())
        });
    }
    call.or(2, " ").rows(binder, &[Utf8, Int32, Utf8], Utf8, move |r| {
        let (text, length) = (r.text(0), r.int(1).max(0) as usize);
        let missing = length.saturating_sub(text.chars().count());
        if missing == 0 || r.text(2).is_empty() {
            return ok(slice(text, 1, length as i64));
        }
        check_size(missing)?;
        let mut padded = String::with_capacity(text.len() + missing);
        padded += if left { "" } else { text };
        padded.extend(r.text(2).chars().cycle().take(missing));
        ok(padded + if left { text } else { "" })
    })
}

/// NULL if any part is.
fn concat(binder: &mut Binder, call: Call) -> Result<Typed> {
    if call.arguments.iter().any(|argument| matches!(argument.data_type, DataType::List(_))) {
        return array::concat(binder, call);
    }
    let count = call.len().max(1);
    let call = text_or_bytes(binder, call.or(0, ""), count)?;
    let result = call.type_of(0);
    call.arrays(result, |arrays| {
        let bytes = |array: &ArrayRef| {
            let offsets =
                array.as_string_opt::<i32>().map_or_else(|| array.as_binary().offsets(), |text| text.offsets());
            (offsets[array.len()] - offsets[0]) as usize
        };
        check_size(arrays.iter().map(bytes).sum())?;
        let joined = arrays.iter().cloned().map(Ok).tree_reduce(|left, right| concat_elements_dyn(&left?, &right?));
        Ok(joined.unwrap_or_else(|| Ok(arrays[0].clone()))?)
    })
}

/// Skips NULLs, and takes arrays apart.
fn concat_ws(binder: &mut Binder, call: Call) -> Result<Typed> {
    let wanted = |value: &Typed| if matches!(value.data_type, DataType::List(_)) { types::list(Utf8) } else { Utf8 };
    let types: Vec<_> = [Utf8].into_iter().chain(call.arguments[1..].iter().map(wanted)).collect();
    let is_array: Vec<bool> = types.iter().map(DataType::is_nested).collect();
    call.rows_with_nulls(binder, &types, Utf8, move |r| {
        let mut parts = Vec::with_capacity(r.width());
        for argument in (1..r.width()).filter(|&argument| !r.is_null(argument)) {
            if is_array[argument] { parts.extend(r.texts(argument).flatten()) } else { parts.push(r.text(argument)) }
        }
        check_size(parts.len().saturating_mul(r.text(0).len()))?;
        ok((!r.is_null(0)).then(|| parts.join(r.text(0))))
    })
}

fn substring(binder: &mut Binder, call: Call) -> Result<Typed> {
    match text_or_bytes(binder, call.or(2, i32::MAX), 1)? {
        c if c.type_of(0) == Utf8 => c.rows(binder, &[Utf8, Int32], Utf8, |r| ok(slice(r.text(0), r.int(1), r.int(2)))),
        c => c.rows(binder, &[Binary, Int32], Binary, |r| ok(slice_bytes(r.bytes(0), r.int(1), r.int(2)))),
    }
}

/// Positions count from 1, or from the end if `from` is negative.
fn stretch(size: usize, from: i64, length: i64) -> Range<usize> {
    let start = if from < 0 { size as i64 + from } else { (from - 1).max(0) };
    let clamp = |position: i64| position.clamp(0, size as i64) as usize;
    clamp(start)..clamp(start + length.max(0))
}

fn slice_bytes(bytes: &[u8], from: i64, length: i64) -> &[u8] {
    &bytes[stretch(bytes.len(), from, length)]
}

fn slice(text: &str, from: i64, length: i64) -> &str {
    if text.is_ascii() {
        return &text[stretch(text.len(), from, length)];
    }
    let chars = stretch(text.chars().count(), from, length);
    let rest = &text[byte_offset(text, chars.start)..];
    &rest[..byte_offset(rest, chars.len())]
}

/// Where the text goes on after this many characters.
pub(super) fn byte_offset(text: &str, chars: usize) -> usize {
    text.char_indices().nth(chars).map_or(text.len(), |(at, _)| at)
}

fn overlay(binder: &mut Binder, call: Call) -> Result<Typed> {
    let call = text_or_bytes(binder, call.or(3, -1), 2)?;
    let result = call.type_of(0);
    let binary = result == Binary;
    call.rows(binder, &[result.clone(), result.clone(), Int32], result, move |r| {
        let size = if binary { r.bytes(1).len() } else { r.text(1).chars().count() };
        let (before, after) = (r.int(2) - 1, r.int(2) + if r.int(3) < 0 { size as i64 } else { r.int(3) });
        let all = i32::MAX.into();
        if binary {
            return ok([slice_bytes(r.bytes(0), 1, before), r.bytes(1), slice_bytes(r.bytes(0), after, all)].concat());
        }
        ok([slice(r.text(0), 1, before), r.text(1), slice(r.text(0), after, all)].concat())
    })
}

fn locate<'a>(row: &Row<'a>) -> Result<Value<'a>> {
    let (part, text, from) = (row.text(0), row.text(1), row.int(2));
    match () {
        () if row.is_null(2) => ok(0),
        () if row.is_null(0) || row.is_null(1) => Ok(Value::Null),
        () if from < 1 || part.is_empty() => ok(i32::from(from >= 1)),
        () => {
            let rest = &text[byte_offset(text, from as usize - 1)..];
            ok(rest.find(part).map_or(0, |at| from + rest[..at].chars().count() as i64))
        }
    }
}

fn replace<'a>(row: &Row<'a>) -> Result<Value<'a>> {
    let (text, search, replacement) = (row.text(0), row.text(1), row.text(2));
    if search.is_empty() || !text.contains(search) {
        return ok(text);
    }
    if check_size(text.len().saturating_mul(replacement.len())).is_err() {
        check_size(text.matches(search).count().saturating_mul(replacement.len()))?;
    }
    ok(text.replace(search, replacement))
}

fn split_part<'a>(row: &Row<'a>) -> Result<Value<'a>> {
    let (text, delimiter, number) = (row.text(0), row.text(1), row.int(2));
    let part = match number {
        0 => return Err(Error::invalid("The parts of split_part count from 1, or from -1 at the end")),
        _ if delimiter.is_empty() => (number.abs() == 1).then_some(text),
        1.. => text.split(delimiter).nth(number as usize - 1),
        _ => usize::try_from(text.split(delimiter).count() as i64 + number)
            .ok()
            .and_then(|n| text.split(delimiter).nth(n)),
    };
    ok(part.unwrap_or_default())
}

/// Delimiters may overlap.
fn substring_index<'a>(row: &Row<'a>) -> Result<Value<'a>> {
    let (text, delimiter, count) = (row.text(0), row.text(1), row.int(2));
    if delimiter.is_empty() || count == 0 {
        return ok("");
    }
    let mut found = text.as_bytes().windows(delimiter.len()).positions(|bytes| bytes == delimiter.as_bytes());
    let skipped = count.unsigned_abs() as usize - 1;
    ok(match count {
        1.. => found.nth(skipped).map_or(text, |at| &text[..at]),
        _ => found.nth_back(skipped).map_or(text, |at| &text[at + delimiter.len()..]),
    })
}

/// A NULL mask keeps the characters of its kind.
fn mask<'a>(row: &Row<'a>) -> Result<Value<'a>> {
    let mut masks = [None; 4];
    for argument in (1..5).filter(|&argument| !row.is_null(argument)) {
        let mask = row.text(argument).chars().exactly_one();
        masks[argument - 1] = Some(mask.map_err(|_| Error::invalid("Each mask must be one character"))?);
    }
    let kind = |c: char| [c.is_uppercase(), c.is_lowercase(), c.is_numeric()].iter().position(|is| *is).unwrap_or(3);
    ok((!row.is_null(0)).then(|| row.text(0).chars().map(|c| masks[kind(c)].unwrap_or(c)).collect::<String>()))
}

pub(crate) fn like(binder: &mut Binder, text: Typed, pattern: Typed, escape: char, any_case: bool) -> Result<Typed> {
    let text = binder.implicit(text, &Utf8)?;
    let call = Call { name: "like_pattern", ..Call::default() }.with([pattern, Typed::literal(escape.to_string())]);
    let pattern = call.rows(binder, &[Utf8], Utf8, move |r| ok(with_backslashes(r.text(0), escape)?))?;
    Ok(Typed::boolean(Expr::Like(Like::new(false, Box::new(text.expr), Box::new(pattern.expr), None, any_case))))
}

/// The same LIKE pattern with backslash as its escape character, which is the only one that Arrow knows.
fn with_backslashes(pattern: &str, escape: char) -> Result<Cow<'_, str>> {
    if !pattern.contains([escape, '\\']) {
        return Ok(pattern.into());
    }
    let (mut translated, mut chars) = (String::with_capacity(pattern.len()), pattern.chars());
    while let Some(c) = chars.next() {
        let next = if c == escape { chars.next().filter(|next| ['_', '%', escape].contains(next)) } else { Some(c) };
        let next = next.ok_or_else(|| {
            Error::invalid(format!("In a LIKE pattern, the escape character {escape} must precede _, % or itself"))
        })?;
        translated.extend((next == '\\' || (c == escape && matches!(next, '_' | '%'))).then_some('\\'));
        translated.push(next);
    }
    Ok(translated.into())
}
