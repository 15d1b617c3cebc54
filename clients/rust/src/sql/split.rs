//! Cutting a script into statements.

use crate::lexer::{Escapes, Kind, tokens};

/// The statements of a text, one at a time, because a statement can change how the next one's strings end.
pub struct Script<'a> {
    rest: &'a str,
    line: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Statement<'a> {
    /// Without the comments before it and the semicolon after it.
    pub text: &'a str,
    /// The line of the script on which it starts.
    pub line: usize,
    pub terminated: bool,
}

impl Statement<'_> {
    /// Whether the first word is one of `keywords`.
    pub fn starts_with(&self, keywords: &[&str]) -> bool {
        let first = tokens(self.text, Escapes::On).next();
        first.is_some_and(|first| keywords.iter().any(|keyword| first.text.eq_ignore_ascii_case(keyword)))
    }
}

impl<'a> Script<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    pub fn next(&mut self, escapes: Escapes) -> Option<Statement<'a>> {
        // An unclosed comment counts as a statement, so that the server reports it and what it swallows is not lost.
        let mut tokens = tokens(self.rest, escapes).filter(|token| token.kind != Kind::Blank || token.open);
        let first = tokens.find(|token| token.kind != Kind::Symbol(';'))?;
        let (mut end, mut semicolon) = (first.end(), None);
        for token in tokens {
            if token.kind == Kind::Symbol(';') {
                semicolon = Some(token.end());
                break;
            }
            end = token.end();
        }
        let lines = |text: &str| text.matches('\n').count();
        let line = self.line + lines(&self.rest[..first.start]);
        let statement = Statement { text: &self.rest[first.start..end], line, terminated: semicolon.is_some() };
        let (consumed, rest) = self.rest.split_at(semicolon.unwrap_or(self.rest.len()));
        self.line += lines(consumed);
        self.rest = rest;
        Some(statement)
    }
}

/// Whether the last statement of `text`, if there is one, has its semicolon.
pub fn is_complete(text: &str, escapes: Escapes) -> bool {
    let mut script = Script::new(text);
    std::iter::from_fn(|| script.next(escapes)).all(|statement| statement.terminated)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str, escapes: Escapes) -> Vec<(usize, &str)> {
        let mut script = Script::new(text);
        std::iter::from_fn(|| script.next(escapes)).map(|statement| (statement.line, statement.text)).collect()
    }

    #[test]
    fn semicolons_in_quotes_and_comments_do_not_split() {
        for statement in [
            "SELECT ';', \";\", `;`",
            r"SELECT 'it\'s;', 'it''s;', `a``;`",
            r"SELECT 'a\\', `b\`, r'c\', 'é\é'",
            "SELECT /* ; /* ; */ ' */ 1",
            "SELECT -- it's; here\n 1",
            "SELECT * FROM t /*+ OPTIONS('a' = '/*;') */",
        ] {
            let script = format!("{statement};SELECT 2");
            let texts: Vec<_> = split(&script, Escapes::On).into_iter().map(|(_, text)| text).collect();
            assert_eq!(texts, [statement, "SELECT 2"]);
        }
    }

    #[test]
    fn backslashes_are_plain_when_escapes_are_off() {
        assert_eq!(split(r"SELECT 'C:\'; SELECT 2", Escapes::Off), [(1, r"SELECT 'C:\'"), (1, "SELECT 2")]);
    }

    #[test]
    fn statements_know_their_line() {
        let script = "-- title\r\n\r\nSELECT\r\n1;;\r\n/* a\r\nb */ SELECT 2 -- last\r\n;\r\n-- end";
        assert_eq!(split(script, Escapes::On), [(3, "SELECT\r\n1"), (6, "SELECT 2")]);
    }

    #[test]
    fn unfinished_text_is_incomplete() {
        for text in ["SELECT 1", "SELECT ';", "SELECT 1; /* ;", r"SELECT '\';", "SELECT 1 -- ;", r"SELECT '\"] {
            assert!(!is_complete(text, Escapes::On), "{text}");
        }
        for text in ["", "-- note", "SELECT 1; -- done"] {
            assert!(is_complete(text, Escapes::On), "{text}");
        }
    }
}
