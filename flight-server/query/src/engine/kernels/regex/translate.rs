//! Java's syntax, translated for `fancy-regex`. What would match otherwise is refused by name.

use fancy_regex::{Regex, RegexBuilder};

use crate::{Error, Result};

const MAX_BACKTRACKS: usize = 10_000_000;
const LINE_END: &str = r"\n\r\x{85}\x{2028}\x{2029}";

/// Also gives the name of each group. With `before_break`, `$` matches before a final line break too.
pub(super) fn compile(pattern: &str, before_break: bool) -> Result<(Regex, Vec<String>)> {
    let mut translator =
        Translator { rest: pattern, out: String::new(), flags: vec![String::new()], names: Vec::new(), before_break };
    let built = translator.run().and_then(|()| {
        RegexBuilder::new(&translator.out).backtrack_limit(MAX_BACKTRACKS).build().map_err(|error| match error {
            fancy_regex::Error::CompileError(fancy_regex::CompileError::LookBehindNotConst) => {
                Error::unsupported("A lookbehind of varying length")
            }
            fancy_regex::Error::ParseError(_, cause) => Error::invalid(cause),
            _ => Error::invalid("It is malformed or too large"),
        })
    });
    let shown: String = pattern.chars().take(80).collect();
    Ok((built.map_err(|error| error.context(format!("In the regular expression '{shown}'")))?, translator.names))
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    /// The letters of the flags that are on, for each open group.
    flags: Vec<String>,
    names: Vec<String>,
    before_break: bool,
}

/// What a backslash introduces.
enum Escape {
    Literal(char),
    /// In brackets, so that it can stand inside another class too.
    Class(String),
    Other(char),
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Result<&'a str> {
        let (taken, rest) = self.rest.split_once(end).ok_or_else(|| Error::invalid(format!("A `{end}` is missing")))?;
        self.rest = rest;
        Ok(taken)
    }

    fn has(&self, flag: char) -> bool {
        self.flags.last().is_some_and(|flags| flags.contains(flag))
    }

    /// Skips what the flag `x` makes a comment, which starts with `c`.
    fn skips(&mut self, c: char) -> bool {
        if self.has('x') && c == '#' {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
        }
        self.has('x') && (c == '#' || c.is_ascii_whitespace())
    }

    fn run(&mut self) -> Result<()> {
        while let Some(c) = self.next() {
            let ends = if self.has('d') { r"\n" } else { LINE_END };
            match c {
                _ if self.skips(c) => {}
                '\\' => self.escape_outside_class()?,
                '[' => self.class(0)?,
                '(' => self.group()?,
                ')' if self.flags.len() == 1 => return Err(Error::invalid("A `)` closes nothing")),
                ')' => {
                    self.flags.pop();
                    self.out.push(c);
                }
                '.' if self.has('s') => self.out += "(?s:.)",
                '.' => self.out += &format!("[^{ends}]"),
                '^' if self.has('m') => self.out += &format!(r"(?:(?:\A|(?<=[{ends}])(?!(?<=\r)\n))(?!\z))"),
                '^' => self.out += r"\A",
                '$' if self.has('m') => self.out += &format!(r"(?:(?=[{ends}]|\z)(?!(?<=\r)\n))"),
                '$' => self.end_of_text(),
                '{' => {
                    let counts = self.until('}')?;
                    if !counts.starts_with(|c: char| c.is_ascii_digit())
                        || !counts.chars().all(|c| c.is_ascii_digit() || c == ',')
                    {
                        return Err(Error::invalid("A `{` starts no repetition; escape it"));
                    }
                    self.out += &format!("{{{counts}}}");
                }
                '*' | '+' | '?' | '|' => self.out.push(c),
                _ => self.literal(c),
            }
        }
        Ok(())
    }

    fn end_of_text(&mut self) {
        match (self.before_break, self.has('d')) {
            (false, _) => self.out += r"\z",
            (true, true) => self.out += r"(?=\n?\z)",
            (true, false) => self.out += &format!(r"(?:(?=(?:\r\n|[{LINE_END}])?\z)(?!(?<=\r)\n))"),
        }
    }

    /// Without the flag `u`, Java ignores the case of ASCII letters only.
    fn keeps_case(&self, c: char) -> bool {
        self.has('i') && !self.has('u') && !self.has('U') && !c.is_ascii() && (c.is_lowercase() || c.is_uppercase())
    }

    fn literal(&mut self, c: char) {
        self.out += &if self.keeps_case(c) { format!("(?-i:{c})") } else { spelt(c) };
    }

    /// The text of `\Q...\E`.
    fn quoted(&mut self) -> &'a str {
        let (text, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
        self.rest = rest;
        text
    }

    fn escape_outside_class(&mut self) -> Result<()> {
        match self.escape()? {
            Escape::Literal(c) => self.literal(c),
            Escape::Class(class) => self.out += &class,
            Escape::Other('Q') => self.quoted().chars().for_each(|c| self.literal(c)),
            Escape::Other(c @ ('A' | 'z' | 'b' | 'B')) => self.out.extend(['\\', c]),
            Escape::Other('Z') => self.end_of_text(),
            Escape::Other('R') => self.out += &format!(r"(?:\r\n|[{LINE_END}\x{{B}}\x{{C}}])"),
            Escape::Other('k' | '1'..='9') if self.has('i') => {
                return Err(Error::unsupported("A backreference that ignores case"));
            }
            Escape::Other('k') if self.eat("<") => {
                let name = self.until('>')?;
                let position = self.names.iter().position(|own| own == name);
                let position = position.ok_or_else(|| Error::invalid(format!("No group is named `{name}`")))?;
                self.out += &format!(r"(?:\{})", position + 1);
            }
            Escape::Other(first @ '1'..='9') => {
                let mut group = first as usize - '0' as usize;
                while let Some(digit) = self.rest.chars().next().and_then(|c| c.to_digit(10))
                    && group * 10 + digit as usize <= self.names.len()
                {
                    group = group * 10 + digit as usize;
                    self.next();
                }
                self.out += &format!(r"(?:\{group})");
            }
            Escape::Other(c @ ('G' | 'X' | 'N')) => return Err(Error::unsupported(format!("The escape \\{c}"))),
            Escape::Other(c) => return Err(Error::invalid(format!("\\{c} is no escape"))),
        }
        Ok(())
    }

    fn escape(&mut self) -> Result<Escape> {
        let c = self.next().ok_or_else(|| Error::invalid("It ends in a backslash"))?;
        let class = |members: &str| Escape::Class(format!("[{}{members}]", if c.is_uppercase() { "^" } else { "" }));
        let code = |digits: Option<&str>, radix| {
            let code = digits.and_then(|digits| u32::from_str_radix(digits, radix).ok());
            let code = code.ok_or_else(|| Error::invalid(format!("The digits after \\{c} are malformed")))?;
            char::from_u32(code).map(Escape::Literal).ok_or_else(|| Error::unsupported("An escaped surrogate"))
        };
        Ok(match c {
            'd' | 'D' | 's' | 'S' | 'w' | 'W' if self.has('U') => Escape::Class(format!("[\\{c}]")),
            'd' | 'D' => class("0-9"),
            's' | 'S' => class(r"\t-\r\x{20}"),
            'w' | 'W' => class("0-9A-Za-z_"),
            'h' | 'H' => class(r"\t\p{Zs}\x{180E}"),
            'v' | 'V' => class(&format!(r"{LINE_END}\x{{B}}\x{{C}}")),
            'p' | 'P' => {
                let name = if self.eat("{") { self.until('}')? } else { self.take(1).unwrap_or_default() };
                class(&self.property(name)?)
            }
            'x' if self.eat("{") => code(Some(self.until('}')?), 16)?,
            'x' => code(self.take(2), 16)?,
            'u' => code(self.take(4), 16)?,
            '0' => {
                let most = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                let digits = self.rest.bytes().take(most).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
                code(self.take(digits), 8)?
            }
            'c' => Escape::Literal(self.next().map_or('\0', |c| char::from(c as u8 ^ 64))),
            't' => Escape::Literal('\t'),
            'n' => Escape::Literal('\n'),
            'r' => Escape::Literal('\r'),
            'f' => Escape::Literal('\x0c'),
            'a' => Escape::Literal('\x07'),
            'e' => Escape::Literal('\x1b'),
            _ if c.is_ascii_alphanumeric() => Escape::Other(c),
            _ => Escape::Literal(c),
        })
    }

    fn take(&mut self, bytes: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(bytes)?;
        self.rest = rest;
        Some(taken)
    }

    /// The members of `\p{name}`.
    fn property(&self, name: &str) -> Result<String> {
        const POSIX: [&str; 13] = [
            "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl",
            "XDigit", "Space",
        ];
        if POSIX.contains(&name) && !self.has('U') {
            return Ok(format!("[:{}:]", name.to_lowercase()));
        }
        let unicode = match name.split_once('=') {
            Some(("sc" | "script" | "gc" | "general_category", value)) => Some(value),
            Some(_) => None,
            None => name.strip_prefix("Is").or((name.len() <= 2).then_some(name)),
        };
        let unicode = unicode.filter(|name| name.chars().all(|c| c.is_ascii_alphabetic() || c == '_'));
        unicode
            .map(|name| format!(r"\p{{{name}}}"))
            .ok_or_else(|| Error::unsupported(format!(r"The class \p{{{name}}}")))
    }

    /// What follows a `[`.
    fn class(&mut self, depth: usize) -> Result<()> {
        if depth > 16 {
            return Err(Error::invalid("Its classes are nested too deeply"));
        }
        let negated = self.eat("^");
        self.out += if negated { "[^" } else { "[" };
        let start = self.out.len();
        loop {
            let c = self.next().ok_or_else(|| Error::invalid("A `]` is missing"))?;
            let member = match c {
                _ if self.skips(c) => continue,
                ']' if self.out.len() > start => break,
                '[' => {
                    self.class(depth + 1)?;
                    continue;
                }
                '&' if self.eat("&") => Escape::Class("&&".into()),
                '\\' => self.escape()?,
                _ => Escape::Literal(c),
            };
            match member {
                Escape::Class(class) => self.out += &class,
                Escape::Literal(first) if self.rest.starts_with('-') && !self.rest[1..].starts_with([']', '[']) => {
                    self.next();
                    let last = if self.eat("\\") { Some(self.escape()?) } else { self.next().map(Escape::Literal) };
                    match last {
                        Some(Escape::Literal(last)) if first <= last => self.members(first, last)?,
                        _ => return Err(Error::invalid("A range of characters is malformed")),
                    }
                }
                Escape::Literal(c) => self.members(c, c)?,
                Escape::Other('Q') => self.quoted().chars().try_for_each(|c| self.members(c, c))?,
                Escape::Other(c) => return Err(Error::invalid(format!("\\{c} cannot stand in a class"))),
            }
        }
        self.out.push(']');
        Ok(())
    }

    fn members(&mut self, first: char, last: char) -> Result<()> {
        if self.keeps_case(first) || self.keeps_case(last) {
            return Err(Error::unsupported("A class of letters beyond ASCII under (?i) without (?u)"));
        }
        // Rust's classes read these as operators when they are doubled, but not alone in brackets.
        let is_operator = |c| matches!(c, '-' | '&' | '~');
        match (first, last) {
            _ if first == last && is_operator(first) => self.out += &format!("[{first}]"),
            _ if first == last => self.out += &spelt(first),
            ('-', _) => self.members('-', '-').and_then(|()| self.members('.', last))?,
            (_, '-') => self.members(first, ',').and_then(|()| self.members('-', '-'))?,
            _ if is_operator(first) || is_operator(last) => self.out += &format!("[{}-{}]", spelt(first), spelt(last)),
            _ => self.out += &format!("{}-{}", spelt(first), spelt(last)),
        }
        Ok(())
    }

    /// What follows a `(`.
    fn group(&mut self) -> Result<()> {
        let mut flags = self.flags.last().cloned().unwrap_or_default();
        if let Some(kind) = ["?:", "?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|kind| self.eat(kind)) {
            self.out.extend(["(", kind]);
        } else if self.rest.starts_with("?<") || !self.rest.starts_with('?') {
            let name = if self.eat("?<") { self.until('>')? } else { "" };
            self.names.push(name.to_owned());
            self.out.push('(');
        } else {
            self.next();
            let mut on = true;
            let end = loop {
                match self.next() {
                    Some(end @ (')' | ':')) => break end,
                    Some('-') => on = false,
                    Some(flag) if "idmsuxU".contains(flag) && on => flags.push(flag),
                    Some(flag) if "idmsuxU".contains(flag) => flags.retain(|own| own != flag),
                    _ => return Err(Error::invalid("A `(?` starts no group and no flags")),
                }
            };
            self.out += &format!("(?{}i{end}", if flags.contains('i') { "" } else { "-" });
            if end == ')' {
                self.flags.pop();
            }
        }
        self.flags.push(flags);
        Ok(())
    }
}

/// A character that means only itself.
fn spelt(c: char) -> String {
    if c.is_alphanumeric() { c.into() } else { format!(r"\x{{{:X}}}", u32::from(c)) }
}
