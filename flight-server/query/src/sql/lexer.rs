//! Characters to tokens, by Spark's rules.
//!
//! sqlparser's own tokenizer lacks raw strings, number suffixes, names such as `1st`, and Spark's escapes.

use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use super::Hint;
use crate::{Error, Result};

const MAX_PARAMETERS: usize = 65_535;
const MAX_TOKENS: usize = 2_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Escapes {
    /// Spark's default: a backslash escapes the next character.
    Backslash,
    /// Standard SQL: a backslash is an ordinary character.
    None,
}

#[derive(Default)]
pub(super) struct Lexed {
    /// Without white space. A double-quoted token holds its text as written, until its role is known.
    pub tokens: Vec<TokenWithSpan>,
    pub hints: Vec<Hint>,
    pub parameters: Vec<String>,
    /// The byte offset after each quoted string.
    pub string_ends: Vec<usize>,
    pub backslash_escapes: bool,
}

pub(super) fn tokenize(text: &str, escapes: Escapes) -> Result<Lexed> {
    let mut lexer = Lexer::new(text, escapes);
    loop {
        lexer.skip_trivia()?;
        let start = lexer.location;
        let Some(first) = lexer.peek() else { return Ok(lexer.lexed) };
        let token = lexer.token(first).map_err(|error| Error::invalid(format!("Syntax error: {error}{start}")))?;
        lexer.lexed.tokens.push(TokenWithSpan::new(token, Span::new(start, lexer.location)));
        if lexer.lexed.tokens.len() > MAX_TOKENS {
            return Err(Error::invalid(format!(
                "The statement has more than {MAX_TOKENS} tokens. Send large data as parameters or by bulk ingest"
            )));
        }
    }
}

/// Splits off the first word, skipping the white space and comments before it.
pub(super) fn first_word(text: &str) -> Result<(&str, &str)> {
    let mut lexer = Lexer::new(text, Escapes::Backslash);
    lexer.skip_trivia()?;
    Ok((lexer.take_while(is_name_part), lexer.rest()))
}

struct Lexer<'a> {
    text: &'a str,
    offset: usize,
    location: Location,
    lexed: Lexed,
    parameter_style: Option<char>,
    named_parameters: std::collections::HashMap<&'a str, usize>,
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

impl<'a> Lexer<'a> {
    fn new(text: &'a str, escapes: Escapes) -> Self {
        Self {
            text,
            offset: 0,
            location: Location::new(1, 1),
            lexed: Lexed { backslash_escapes: escapes == Escapes::Backslash, ..Lexed::default() },
            parameter_style: None,
            named_parameters: Default::default(),
        }
    }

    fn rest(&self) -> &'a str {
        &self.text[self.offset..]
    }

    fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    fn follows_name(&self) -> bool {
        self.text[..self.offset].ends_with(|c| is_name_part(c) || c == '`' || c == '"')
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken = &self.rest()[..bytes];
        for c in taken.chars() {
            let Location { line, column } = self.location;
            self.location = if c == '\n' { Location::new(line + 1, 1) } else { Location::new(line, column + 1) };
        }
        self.offset += bytes;
        taken
    }

    fn take_while(&mut self, keep: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest().find(|c| !keep(c)).unwrap_or(self.rest().len()))
    }

    fn skip_trivia(&mut self) -> Result<()> {
        loop {
            self.take_while(|c| c.is_whitespace() || c == '\u{feff}');
            if self.rest().starts_with("--") {
                self.take_while(|c| c != '\n' && c != '\r');
            } else if self.rest().starts_with("/*") {
                self.block_comment()?;
            } else {
                return Ok(());
            }
        }
    }

    fn block_comment(&mut self) -> Result<()> {
        let bytes = self.rest().as_bytes();
        let is_hint = bytes.get(2) == Some(&b'+');
        let (mut depth, mut end) = (1, 2);
        while depth > 0 {
            match bytes.get(end..end + 2) {
                Some(b"/*") if !is_hint => (depth, end) = (depth + 1, end + 2),
                Some(b"*/") => (depth, end) = (depth - 1, end + 2),
                Some(_) => end += 1,
                None => return Err(Error::invalid(format!("Syntax error: unclosed comment{}", self.location))),
            }
        }
        let comment = self.take(end);
        if is_hint {
            let options = hint_options(&comment[3..end - 2])?;
            if !options.is_empty() {
                let after = self.lexed.tokens.last().map_or(Location::empty(), |token| token.span.start);
                self.lexed.hints.push(Hint { after, options });
            }
        }
        Ok(())
    }

    fn token(&mut self, first: char) -> Result<Token> {
        let second = self.rest()[first.len_utf8()..].chars().next();
        let escapes = self.lexed.backslash_escapes;
        Ok(match (first, second) {
            ('\'', _) => Token::SingleQuotedString(unescape(self.quoted('\'', escapes)?, '\'', escapes)?),
            ('"', _) => Token::DoubleQuotedString(self.quoted('"', escapes)?.to_owned()),
            ('`', _) => Token::make_word(&self.quoted('`', false)?.replace("``", "`"), Some('`')),
            ('r' | 'R', Some(quote @ ('\'' | '"'))) => {
                self.take(1);
                Token::SingleQuotedString(unescape(self.quoted(quote, false)?, quote, false)?)
            }
            ('x' | 'X', Some('\'')) => {
                self.take(1);
                Token::HexStringLiteral(self.quoted('\'', false)?.to_owned())
            }
            ('0'..='9', _) => self.number(),
            ('.', Some('0'..='9')) if !self.follows_name() => self.number(),
            ('?', _) | ('$', Some('0'..='9')) => self.parameter(first)?,
            (':', Some(c)) if (c.is_alphabetic() || c == '_') && !self.follows_name() => self.parameter(first)?,
            (c, _) if c.is_alphabetic() || c == '_' => Token::make_word(self.take_while(is_name_part), None),
            _ => self.operator(first)?,
        })
    }

    /// The text between the quotes, as written.
    fn quoted(&mut self, quote: char, backslash_escapes: bool) -> Result<&'a str> {
        let bytes = self.rest().as_bytes();
        let quote = quote as u8;
        let mut end = 1;
        loop {
            match bytes.get(end) {
                Some(b'\\') if backslash_escapes => end += 2,
                Some(&byte) if byte == quote && bytes.get(end + 1) == Some(&quote) => end += 2,
                Some(&byte) if byte == quote => break,
                Some(_) => end += 1,
                None => return Err(Error::invalid(format!("the quote {} is never closed", quote as char))),
            }
        }
        let inner = &self.take(end + 1)[1..end];
        self.lexed.string_ends.push(self.offset);
        Ok(inner)
    }

    /// A number with its type suffix, or a name that starts with digits.
    fn number(&mut self) -> Token {
        let rest = self.rest();
        let digits = |from: usize| from + rest.bytes().skip(from).take_while(u8::is_ascii_digit).count();
        let whole = digits(0);
        let mut end = if rest[whole..].starts_with('.') { digits(whole + 1) } else { whole };
        let has_point = end > whole;
        if rest[end..].starts_with(['e', 'E']) {
            let exponent = end + 1 + usize::from(rest[end + 1..].starts_with(['+', '-']));
            if digits(exponent) > exponent {
                end = digits(exponent);
            }
        }
        let suffix = rest[end..].split(|c| !is_name_part(c)).next().unwrap_or_default();
        let is_type = ["", "l", "s", "y", "f", "d", "bd"].iter().any(|known| suffix.eq_ignore_ascii_case(known));
        if is_type || has_point {
            Token::Number(self.take(end + suffix.len()).to_owned(), false)
        } else {
            Token::make_word(self.take_while(is_name_part), None)
        }
    }

    fn parameter(&mut self, style: char) -> Result<Token> {
        if *self.parameter_style.get_or_insert(style) != style {
            return Err(Error::invalid("a statement cannot mix ?, $1 and :name parameters"));
        }
        self.take(1);
        let next = self.lexed.parameters.len() + 1;
        let (number, name) = match style {
            '$' => (self.take_while(is_name_part).parse().unwrap_or(0), None),
            ':' => {
                let name = self.take_while(is_name_part);
                (*self.named_parameters.entry(name).or_insert(next), Some(name))
            }
            _ => (next, None),
        };
        if !(1..=MAX_PARAMETERS).contains(&number) {
            return Err(Error::invalid(format!("parameters are numbered from 1 to {MAX_PARAMETERS}")));
        }
        self.lexed.parameters.extend((next..=number).map(|n| name.map_or_else(|| format!("${n}"), str::to_owned)));
        Ok(Token::Placeholder(format!("${number}")))
    }

    fn operator(&mut self, first: char) -> Result<Token> {
        let (length, token) = match self.rest().as_bytes() {
            [b'<', b'=', b'>', ..] => (3, Token::Spaceship),
            [b'<', b'=', ..] | [b'!', b'>', ..] => (2, Token::LtEq),
            [b'>', b'=', ..] | [b'!', b'<', ..] => (2, Token::GtEq),
            [b'<', b'>', ..] | [b'!', b'=', ..] => (2, Token::Neq),
            [b'=', b'=', ..] => (2, Token::Eq),
            [b'=', b'>', ..] => (2, Token::RArrow),
            [b'-', b'>', ..] => (2, Token::Arrow),
            [b'|', b'|', ..] => (2, Token::StringConcat),
            [b':', b':', ..] => (2, Token::DoubleColon),
            [b'(', ..] => (1, Token::LParen),
            [b')', ..] => (1, Token::RParen),
            [b'[', ..] => (1, Token::LBracket),
            [b']', ..] => (1, Token::RBracket),
            [b',', ..] => (1, Token::Comma),
            [b'.', ..] => (1, Token::Period),
            [b';', ..] => (1, Token::SemiColon),
            [b':', ..] => (1, Token::Colon),
            [b'=', ..] => (1, Token::Eq),
            [b'<', ..] => (1, Token::Lt),
            [b'>', ..] => (1, Token::Gt),
            [b'+', ..] => (1, Token::Plus),
            [b'-', ..] => (1, Token::Minus),
            [b'*', ..] => (1, Token::Mul),
            [b'/', ..] => (1, Token::Div),
            [b'%', ..] => (1, Token::Mod),
            [b'&', ..] => (1, Token::Ampersand),
            [b'|', ..] => (1, Token::Pipe),
            [b'^', ..] => (1, Token::Caret),
            [b'~', ..] => (1, Token::Tilde),
            [b'!', ..] => (1, Token::ExclamationMark),
            _ => return Err(Error::invalid(format!("unexpected character {first:?}"))),
        };
        self.take(length);
        Ok(token)
    }
}

/// The value of a string whose text between the quotes is `written`.
pub(super) fn unescape(written: &str, quote: char, backslash_escapes: bool) -> Result<String> {
    if !written.contains([quote, '\\']) {
        return Ok(written.to_owned());
    }
    // UTF-16, because a character beyond the first plane is written as two \u escapes.
    let mut units: Vec<u16> = Vec::with_capacity(written.len());
    let mut chars = written.chars();
    while let Some(mut c) = chars.next() {
        if c == quote {
            chars.next();
        } else if c == '\\' && backslash_escapes {
            let rest = chars.as_str();
            if let Some((length, code)) = numeric_escape(rest) {
                match char::from_u32(code) {
                    Some(c) => units.extend_from_slice(c.encode_utf16(&mut [0; 2])),
                    None => units.push(u16::try_from(code).map_err(|_| Error::invalid("invalid \\U escape"))?),
                }
                chars = rest[length..].chars();
                continue;
            }
            c = match chars.next().unwrap_or('\\') {
                '0' => '\0',
                'b' => '\u{8}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'Z' => '\u{1a}',
                // LIKE needs to see these escapes.
                wildcard @ ('%' | '_') => {
                    units.push(b'\\'.into());
                    wildcard
                }
                other => other,
            };
        }
        units.extend_from_slice(c.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16(&units).map_err(|_| Error::invalid("a \\u escape is half of a character"))
}

/// The length and value of the `u0041`, `U00000041` or `101` that `text` starts with.
fn numeric_escape(text: &str) -> Option<(usize, u32)> {
    let (start, end, radix) = match text.bytes().next()? {
        b'u' => (1, 5, 16),
        b'U' => (1, 9, 16),
        b'0' | b'1' => (0, 3, 8),
        _ => return None,
    };
    let digits = text.get(start..end).filter(|digits| digits.chars().all(|c| c.is_digit(radix)))?;
    Some((end, u32::from_str_radix(digits, radix).ok()?))
}

/// The pairs of every `OPTIONS(...)` in a hint. Spark's other hints only steer its planner, so they are dropped.
fn hint_options(hint: &str) -> Result<Vec<(String, String)>> {
    if !hint.to_ascii_lowercase().contains("options") {
        return Ok(Vec::new());
    }
    let malformed = || Error::invalid("Syntax error: write the hint as /*+ OPTIONS('key' = 'value', ...) */");
    let text = |token: Option<Token>| match token {
        Some(Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) | Token::Number(text, _)) => Ok(text),
        _ => Err(malformed()),
    };
    let mut tokens = tokenize(hint, Escapes::Backslash)?.tokens.into_iter().map(|token| token.token);
    let (mut options, mut depth) = (Vec::new(), 0);
    while let Some(token) = tokens.next() {
        match token {
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            Token::Word(word) if depth == 0 && word.value.eq_ignore_ascii_case("options") => {
                let mut separator = Token::LParen;
                loop {
                    match tokens.next() {
                        Some(token) if token == separator => separator = Token::Comma,
                        Some(Token::RParen) if separator == Token::Comma => break,
                        _ => return Err(malformed()),
                    }
                    let key = text(tokens.next())?;
                    if tokens.next() != Some(Token::Eq) {
                        return Err(malformed());
                    }
                    options.push((key, text(tokens.next())?));
                }
            }
            _ => {}
        }
    }
    Ok(options)
}
