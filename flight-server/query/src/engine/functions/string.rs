//! Functions of strings.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use arrow::datatypes::DataType::{self, Binary, Int32, Int64, Utf8};
use arrow::datatypes::Int32Type;
use datafusion::functions::{crypto, regex, string, unicode};
use datafusion::logical_expr::ScalarUDF;
use itertools::{Itertools, izip};

use super::{Function, MANY, exactly};
use crate::engine::bind::{Binder, Typed, kernel};
use crate::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function(&["length", "len", "char_length", "character_length"], 1..=1, |b, a| match a[0].data_type {
        Binary => Ok(byte_length(a)),
        _ => typed(b, unicode::character_length(), a, &[Utf8]),
    }),
    Function(&["octet_length"], 1..=1, |b, a| {
        Ok(byte_length(if a[0].data_type == Binary { a } else { strings(b, a)? }))
    }),
    Function(&["upper", "ucase"], 1..=1, |b, a| typed(b, string::upper(), a, &[Utf8])),
    Function(&["lower", "lcase"], 1..=1, |b, a| typed(b, string::lower(), a, &[Utf8])),
    Function(&["reverse"], 1..=1, |b, a| typed(b, unicode::reverse(), a, &[Utf8])),
    Function(&["ascii"], 1..=1, |b, a| typed(b, string::ascii(), a, &[Utf8])),
    Function(&["btrim"], 1..=2, |b, a| typed(b, string::btrim(), a, &[Utf8, Utf8])),
    // With two arguments, these take the characters first.
    Function(&["ltrim"], 1..=2, |b, a| typed(b, string::ltrim(), a.into_iter().rev().collect(), &[Utf8, Utf8])),
    Function(&["rtrim"], 1..=2, |b, a| typed(b, string::rtrim(), a.into_iter().rev().collect(), &[Utf8, Utf8])),
    Function(&["lpad"], 2..=3, |b, a| lengthen(b, unicode::lpad(), a)),
    Function(&["rpad"], 2..=3, |b, a| lengthen(b, unicode::rpad(), a)),
    Function(&["repeat"], 2..=2, |b, a| lengthen(b, string::repeat(), a)),
    Function(&["instr"], 2..=2, |b, a| typed(b, unicode::strpos(), a, &[Utf8, Utf8])),
    Function(&["locate"], 2..=2, |b, a| typed(b, unicode::strpos(), a.into_iter().rev().collect(), &[Utf8, Utf8])),
    Function(&["contains"], 2..=2, |b, a| typed(b, string::contains(), a, &[Utf8, Utf8])),
    Function(&["startswith"], 2..=2, |b, a| typed(b, string::starts_with(), a, &[Utf8, Utf8])),
    Function(&["endswith"], 2..=2, |b, a| typed(b, string::ends_with(), a, &[Utf8, Utf8])),
    Function(&["split_part"], 3..=3, |b, a| typed(b, string::split_part(), a, &[Utf8, Utf8, Int64])),
    Function(&["substring_index"], 3..=3, |b, a| typed(b, unicode::substr_index(), a, &[Utf8, Utf8, Int64])),
    Function(&["translate"], 3..=3, |b, a| typed(b, unicode::translate(), a, &[Utf8, Utf8, Utf8])),
    Function(&["levenshtein"], 2..=2, |b, a| typed(b, string::levenshtein(), a, &[Utf8, Utf8])),
    Function(&["rlike", "regexp", "regexp_like"], 2..=2, |b, a| {
        let [text, pattern] = exactly(strings(b, a)?)?;
        let pattern = kernel("java_pattern", [pattern], Utf8, |a| {
            Ok(Arc::new(texts(&a[0]).map(|p| p.map(with_ascii_classes)).collect::<StringArray>()))
        });
        b.builtin(regex::regexp_like(), vec![text, pattern])
    }),
    Function(&["md5"], 1..=1, |b, a| typed(b, crypto::md5(), a, &[Binary])),
    Function(&["uuid"], 0..=0, |b, a| b.builtin(string::uuid(), a)),
    Function(&["concat"], 1..=MANY, concat),
    Function(&["concat_ws"], 2..=MANY, |b, a| strings(b, a).and_then(|a| b.builtin(string::concat_ws(), a))),
    Function(&["replace"], 2..=3, replace),
    Function(&["substring", "substr"], 2..=3, substring),
    Function(&["left"], 2..=2, |b, a| exactly(a).and_then(|[text, n]| substring(b, vec![text, Typed::literal(1), n]))),
    Function(&["right"], 2..=2, |b, a| {
        Ok(kernel("right", b.implicit_all(a, &[Utf8, Int32])?, Utf8, |a| {
            let rows = texts(&a[0]).zip(a[1].as_primitive::<Int32Type>());
            Ok(Arc::new(rows.map(|(text, n)| Some(slice(text?, -n?.max(0), n?))).collect::<StringArray>()))
        }))
    }),
    Function(&["hex"], 1..=1, hex),
];

fn typed(binder: &mut Binder, function: Arc<ScalarUDF>, arguments: Vec<Typed>, types: &[DataType]) -> Result<Typed> {
    let arguments = binder.implicit_all(arguments, types)?;
    binder.builtin(function, arguments)
}

/// Pads or repeats. The result is outside the memory pool, so its size is checked first.
fn lengthen(binder: &mut Binder, function: Arc<ScalarUDF>, arguments: Vec<Typed>) -> Result<Typed> {
    const MAX_BATCH_BYTES: i64 = 256 << 20;
    let mut arguments = binder.implicit_all(arguments, &[Utf8, Int64, Utf8])?;
    let repeats = function.name() == "repeat";
    let checked = [binder.copy(&arguments[0])?, arguments[1].clone()];
    arguments[1] = kernel(format!("{}_count", function.name()), checked, Int64, move |a| {
        let counts = a[1].as_primitive::<arrow::datatypes::Int64Type>();
        let size = |(text, count): (Option<&str>, Option<i64>)| {
            Some(count?.max(0).saturating_mul(if repeats { text?.len() as i64 } else { 1 }))
        };
        if texts(&a[0]).zip(counts).filter_map(size).fold(0, i64::saturating_add) > MAX_BATCH_BYTES {
            return Err(Error::invalid(format!("The strings of one batch would exceed {} MiB", MAX_BATCH_BYTES >> 20)));
        }
        Ok(a[1].clone())
    });
    binder.builtin(function, arguments)
}

/// In Java, `\d`, `\s` and `\w` match only ASCII.
fn with_ascii_classes(pattern: &str) -> String {
    let mut translated = String::with_capacity(pattern.len());
    let mut chars = pattern.chars();
    while let Some(c) = chars.next() {
        let escaped = if c == '\\' { chars.next() } else { None };
        let class = match escaped.map(|escaped| escaped.to_ascii_lowercase()) {
            Some('d') => "digit",
            Some('s') => "space",
            Some('w') => "word",
            _ => {
                translated.extend([c].into_iter().chain(escaped));
                continue;
            }
        };
        let negation = if escaped.is_some_and(char::is_uppercase) { "^" } else { "" };
        translated.extend(["[[:", negation, class, ":]]"]);
    }
    translated
}

fn strings(binder: &mut Binder, arguments: Vec<Typed>) -> Result<Vec<Typed>> {
    arguments.into_iter().map(|argument| binder.implicit(argument, &Utf8)).collect()
}

fn texts(array: &ArrayRef) -> impl Iterator<Item = Option<&str>> {
    array.as_string::<i32>().iter()
}

fn byte_length(arguments: Vec<Typed>) -> Typed {
    kernel("octet_length", arguments, Int32, |a| Ok(arrow::compute::kernels::length::length(&a[0])?))
}

/// NULL if any part is.
fn concat(binder: &mut Binder, arguments: Vec<Typed>) -> Result<Typed> {
    let binary = arguments.iter().all(|argument| argument.data_type == Binary);
    let arguments = if binary { arguments } else { strings(binder, arguments)? };
    Ok(kernel("concat", arguments, if binary { Binary } else { Utf8 }, |arrays| {
        Ok(arrays[1..].iter().try_fold(arrays[0].clone(), |joined, next| concat_elements_dyn(&joined, next))?)
    }))
}

fn replace(binder: &mut Binder, mut arguments: Vec<Typed>) -> Result<Typed> {
    arguments.resize(3, Typed::literal(""));
    Ok(kernel("replace", strings(binder, arguments)?, Utf8, |a| {
        let replace =
            |text: &str, from: &str, to| if from.is_empty() { text.to_owned() } else { text.replace(from, to) };
        let rows = izip!(texts(&a[0]), texts(&a[1]), texts(&a[2]));
        Ok(Arc::new(rows.map(|(text, from, to)| Some(replace(text?, from?, to?))).collect::<StringArray>()))
    }))
}

fn substring(binder: &mut Binder, mut arguments: Vec<Typed>) -> Result<Typed> {
    if arguments[0].data_type == Binary {
        return Err(Error::unsupported("A substring of binary"));
    }
    arguments.resize(3, Typed::literal(i32::MAX));
    Ok(kernel("substring", binder.implicit_all(arguments, &[Utf8, Int32, Int32])?, Utf8, |a| {
        let rows = izip!(texts(&a[0]), a[1].as_primitive::<Int32Type>(), a[2].as_primitive::<Int32Type>());
        Ok(Arc::new(rows.map(|(text, from, length)| Some(slice(text?, from?, length?))).collect::<StringArray>()))
    }))
}

/// Characters count from 1, or from the end if `from` is negative.
fn slice(text: &str, from: i32, length: i32) -> &str {
    let start = if from < 0 { text.chars().count() as i64 + i64::from(from) } else { (i64::from(from) - 1).max(0) };
    let offset =
        |text: &str, chars: i64| text.char_indices().nth(chars.max(0) as usize).map_or(text.len(), |(at, _)| at);
    let rest = &text[offset(text, start)..];
    &rest[..offset(rest, i64::from(length) + start.min(0))]
}

fn hex(binder: &mut Binder, arguments: Vec<Typed>) -> Result<Typed> {
    if arguments[0].data_type.is_numeric() {
        return Ok(kernel("hex", binder.implicit_all(arguments, &[Int64])?, Utf8, |a| {
            let numbers = a[0].as_primitive::<arrow::datatypes::Int64Type>().iter();
            Ok(Arc::new(numbers.map(|number| Some(format!("{:X}", number?))).collect::<StringArray>()))
        }));
    }
    Ok(kernel("hex", binder.implicit_all(arguments, &[Binary])?, Utf8, |a| {
        let digits = |bytes: &[u8]| format!("{:02X}", bytes.iter().format(""));
        let rows = (0..a[0].len()).map(|row| a[0].is_valid(row).then(|| digits(a[0].as_binary::<i32>().value(row))));
        Ok(Arc::new(rows.collect::<StringArray>()))
    }))
}
