//! The small pieces of grammar that every DDL statement is made of.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use itertools::Itertools;

use super::PartitionSpec;
use crate::error::{Error, Result};

/// Spark's keywords are matched by spelling, because sqlparser lacks many of them.
pub(crate) trait Tokens {
    /// Whether the space-separated `words` come next.
    fn at(&self, words: &str) -> bool;
    /// Consumes the space-separated `words` if all of them come next.
    fn eat(&mut self, words: &str) -> bool;
    fn eat_any(&mut self, choices: &[&str]) -> bool;
    fn require(&mut self, words: &str) -> Result<()>;
    fn at_token(&self, token: &Token) -> bool;
    fn at_string(&self) -> bool;
    fn at_end(&self) -> bool;
    fn unexpected<T>(&self, expected: &str) -> Result<T>;
    fn name(&mut self) -> Result<String>;
    fn dotted_name(&mut self) -> Result<Vec<String>>;
    fn string(&mut self) -> Result<String>;
    fn comma_list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>>;
    fn parenthesised<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>>;
}

impl Tokens for Parser<'_> {
    fn at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, expected)| {
            matches!(&self.peek_nth_token_ref(ahead).token,
                Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
        })
    }

    fn eat(&mut self, words: &str) -> bool {
        let found = self.at(words);
        if found {
            words.split(' ').for_each(|_| self.advance_token());
        }
        found
    }

    fn eat_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|words| self.eat(words))
    }

    fn require(&mut self, words: &str) -> Result<()> {
        if self.eat(words) { Ok(()) } else { self.unexpected(words) }
    }

    fn at_token(&self, token: &Token) -> bool {
        self.peek_token_ref().token == *token
    }

    fn at_string(&self) -> bool {
        string_value(&self.peek_token_ref().token).is_some()
    }

    fn at_end(&self) -> bool {
        matches!(self.peek_token_ref().token, Token::EOF | Token::SemiColon)
    }

    fn unexpected<T>(&self, expected: &str) -> Result<T> {
        Ok(self.expected_ref(expected, self.peek_token_ref())?)
    }

    fn name(&mut self) -> Result<String> {
        let name = match &self.peek_token_ref().token {
            Token::Word(word) => word.value.clone(),
            _ => return self.unexpected("a name"),
        };
        self.advance_token();
        Ok(name)
    }

    fn dotted_name(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![self.name()?];
        while self.consume_token(&Token::Period) {
            parts.push(self.name()?);
        }
        Ok(parts)
    }

    fn string(&mut self) -> Result<String> {
        let Some(text) = string_value(&self.peek_token_ref().token).map(str::to_owned) else {
            return self.unexpected("a string");
        };
        self.advance_token();
        Ok(text)
    }

    fn comma_list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.consume_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn parenthesised<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let items = self.comma_list(item)?;
        self.expect_token(&Token::RParen)?;
        Ok(items)
    }
}

fn string_value(token: &Token) -> Option<&str> {
    match token {
        Token::SingleQuotedString(text) => Some(text),
        _ => None,
    }
}

/// `COMMENT 'text'`, if that comes next.
pub(crate) fn comment(parser: &mut Parser) -> Result<Option<String>> {
    parser.eat("COMMENT").then(|| parser.string()).transpose()
}

/// `('key' = 'value', ...)`. The `=` is optional, a key may be a dotted name, and a value a number or boolean.
pub(crate) fn properties(parser: &mut Parser) -> Result<Vec<(String, String)>> {
    let properties = parser.parenthesised(|parser| {
        let key = property_key(parser)?;
        let _optional = parser.consume_token(&Token::Eq);
        Ok((key, property_value(parser)?))
    })?;
    match properties.iter().map(|(key, _)| key).duplicates().next() {
        Some(key) => Err(Error::invalid(format!("property '{key}' is given twice"))),
        None => Ok(properties),
    }
}

pub(super) fn property_key(parser: &mut Parser) -> Result<String> {
    if parser.at_string() { parser.string() } else { Ok(parser.dotted_name()?.join(".")) }
}

fn property_value(parser: &mut Parser) -> Result<String> {
    if parser.at_string() {
        return parser.string();
    }
    if let Some(value) = ["true", "false"].into_iter().find(|value| parser.eat(value)) {
        return Ok(value.to_owned());
    }
    let sign = if parser.consume_token(&Token::Minus) { "-" } else { "" };
    let Token::Number(digits, false) = &parser.peek_token_ref().token else {
        return parser.unexpected("a property value in quotes");
    };
    let value = format!("{sign}{digits}");
    parser.advance_token();
    Ok(value)
}

/// `(column [= value], ...)`, as it follows the word `PARTITION`.
pub(crate) fn parse_partition_spec(parser: &mut Parser) -> Result<PartitionSpec> {
    parser.parenthesised(|parser| {
        let column = parser.name()?;
        Ok((column, parser.consume_token(&Token::Eq).then(|| parser.parse_expr()).transpose()?))
    })
}
