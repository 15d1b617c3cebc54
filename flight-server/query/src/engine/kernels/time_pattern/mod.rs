//! Java's date and time patterns, such as `yyyy-MM-dd`, with the letters that Spark allows.

mod format;
mod parse;

use std::iter::Peekable;
use std::str::Chars;

use crate::{Error, Result};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(crate) const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const MAX_OPTIONAL_DEPTH: usize = 16;

enum Part {
    Literal(char),
    /// A letter, and how often it is repeated.
    Field(char, usize),
    /// In square brackets.
    Optional(Vec<Part>),
}

pub(crate) struct TimePattern {
    source: String,
    parts: Vec<Part>,
    /// With an era, years count from 1 in both directions.
    has_era: bool,
}

impl TimePattern {
    pub fn for_formatting(pattern: &str) -> Result<Self> {
        Self::new(pattern, false)
    }

    pub fn for_parsing(pattern: &str) -> Result<Self> {
        Self::new(pattern, true)
    }

    fn new(pattern: &str, parsing: bool) -> Result<Self> {
        let source: String = pattern.chars().take(80).collect();
        let parts = parts(&mut pattern.chars().peekable(), parsing, 0)
            .map_err(|error| error.context(format!("In the pattern '{source}'")))?;
        Ok(Self { has_era: parts.iter().any(|part| matches!(part, Part::Field('G', _))), source, parts })
    }
}

fn parts(chars: &mut Peekable<Chars>, parsing: bool, depth: usize) -> Result<Vec<Part>> {
    let mut all = Vec::new();
    while let Some(c) = chars.next() {
        match c {
            '\'' if chars.next_if_eq(&'\'').is_some() => all.push(Part::Literal(c)),
            '\'' => loop {
                match chars.next() {
                    Some('\'') if chars.next_if_eq(&'\'').is_none() => break,
                    Some(quoted) => all.push(Part::Literal(quoted)),
                    None => return Err(Error::invalid("A quote is not closed")),
                }
            },
            '[' if depth < MAX_OPTIONAL_DEPTH => all.push(Part::Optional(parts(chars, parsing, depth + 1)?)),
            ']' if depth > 0 => break,
            '[' | ']' | '{' | '}' | '#' => return Err(Error::invalid(format!("The `{c}` must be in quotes"))),
            _ if c.is_ascii_alphabetic() => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                check_field(c, count, parsing)?;
                all.push(Part::Field(c, count));
            }
            _ => all.push(Part::Literal(c)),
        }
    }
    Ok(all)
}

fn check_field(letter: char, count: usize, parsing: bool) -> Result<()> {
    let allowed = match letter {
        'Y' | 'W' | 'w' | 'u' | 'e' | 'c' => {
            return Err(Error::invalid(format!(
                "`{letter}` counts by weeks, which Spark refuses. The year is `yyyy`; see also weekofyear and dayofweek"
            )));
        }
        'E' | 'F' | 'Q' | 'q' if parsing => return Err(Error::invalid(format!("`{letter}` cannot be parsed"))),
        'z' if count == 4 => return Err(Error::unsupported("The full name of a time zone (zzzz)")),
        'a' | 'F' => count == 1,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => count <= 2,
        'D' | 'z' => count <= 3,
        'G' | 'M' | 'L' | 'E' | 'Q' | 'q' => count <= 4,
        'X' | 'x' | 'Z' => count <= 5,
        'y' => count <= 6,
        'S' => count <= 9,
        'V' => count == 2,
        'O' => count == 1 || count == 4,
        _ => return Err(Error::invalid(format!("`{letter}` is no pattern letter. Put text in single quotes"))),
    };
    if allowed { Ok(()) } else { Err(Error::invalid(format!("`{letter}` cannot be repeated {count} times"))) }
}

/// How an offset from UTC is written.
struct OffsetStyle {
    prefix: &'static str,
    /// Stands for no offset.
    zero: Option<&'static str>,
    hour_digits: usize,
    colon: bool,
    always_minutes: bool,
    seconds: bool,
}

impl OffsetStyle {
    fn of(letter: char, count: usize) -> Self {
        let (prefix, zero, count) = match (letter, count) {
            ('O', _) | ('Z', 4) => ("GMT", Some(""), count),
            ('X', _) | ('Z', 5) => ("", Some("Z"), count),
            ('Z', _) => ("", None, 2),
            _ => ("", None, count),
        };
        let localized = !prefix.is_empty();
        Self {
            prefix,
            zero,
            hour_digits: if localized && count == 1 { 1 } else { 2 },
            colon: localized || count == 3 || count == 5,
            always_minutes: count > 1,
            seconds: localized || count > 3,
        }
    }
}
