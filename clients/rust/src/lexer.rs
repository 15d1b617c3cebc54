//! As much of Spark SQL's lexical grammar as it takes to find statements and names. The server does the rest.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// White space or a comment.
    Blank,
    Word,
    /// A name in backticks.
    Name,
    /// A string, or a name in double quotes.
    Text,
    /// `/*+ … */`, which unlike a comment belongs to its statement.
    Hint,
    Symbol(char),
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    /// The input ends before the closing quote or `*/`.
    pub open: bool,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// The name that the token spells, if it is one.
    pub fn name(&self) -> Option<Cow<'a, str>> {
        match self.kind {
            Kind::Word => Some(self.text.into()),
            Kind::Name => Some(self.text[1..self.text.len() - usize::from(!self.open)].replace("``", "`").into()),
            _ => None,
        }
    }
}

/// Whether a backslash in a string hides the next character. `spark.sql.parser.escapedStringLiterals` turns that off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escapes {
    On,
    Off,
}

pub fn tokens(sql: &str, escapes: Escapes) -> impl Iterator<Item = Token<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = &sql[start..];
        let run = |belongs: fn(char) -> bool| Some(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
        let (kind, length) = match (rest.chars().next()?, rest.as_bytes().get(1)) {
            ('-', Some(b'-')) => (Kind::Blank, run(|c| c != '\n' && c != '\r')),
            ('/', Some(b'*')) if rest.starts_with("/*+") => (Kind::Hint, rest[2..].find("*/").map(|at| at + 4)),
            ('/', Some(b'*')) => (Kind::Blank, comment_length(rest)),
            ('`', _) => (Kind::Name, quoted_length(rest, Escapes::Off)),
            ('\'' | '"', _) => (Kind::Text, quoted_length(rest, escapes)),
            ('r' | 'R', Some(b'\'' | b'"')) => (Kind::Text, quoted_length(&rest[1..], Escapes::Off).map(|n| n + 1)),
            (c, _) if is_space(c) => (Kind::Blank, run(is_space)),
            (c, _) if is_word_character(c) => (Kind::Word, run(is_word_character)),
            (c, _) => (Kind::Symbol(c), Some(c.len_utf8())),
        };
        let token = Token { kind, text: &rest[..length.unwrap_or(rest.len())], start, open: length.is_none() };
        start = token.end();
        Some(token)
    })
}

/// Scripts that were joined keep their byte order marks.
fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// `$` is there for system tables, as in `orders$snapshots`.
pub fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn quoted_length(text: &str, escapes: Escapes) -> Option<usize> {
    let bytes = text.as_bytes();
    let quote = bytes[0];
    let mut at = 1;
    loop {
        at += match *bytes.get(at)? {
            b'\\' if escapes == Escapes::On => 2,
            byte if byte != quote => 1,
            _ if bytes.get(at + 1) == Some(&quote) => 2,
            _ => return Some(at + 1),
        };
    }
}

/// Comments nest, unlike hints.
fn comment_length(text: &str) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    Some(at)
}
