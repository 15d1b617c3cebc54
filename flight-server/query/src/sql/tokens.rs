//! Passes over the tokens before parsing: limits, the role of double quotes, and Spark's time travel spellings.

use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::lexer::unescape;
use crate::{Error, Result};

pub(super) const MAX_NESTING: usize = 64;
/// How many AND, OR and UNION operators may be chained. Other operators, and joins, count for more.
const MAX_CHAIN: usize = 4096;
const OPERATOR_COST: usize = 16;

static END: Token = Token::EOF;

pub(super) fn at(tokens: &[TokenWithSpan], index: usize, offset: isize) -> &Token {
    index.checked_add_signed(offset).and_then(|index| tokens.get(index)).map_or(&END, |token| &token.token)
}

pub(super) fn keyword(token: &Token) -> K {
    if let Token::Word(word) = token { word.keyword } else { K::NoKeyword }
}

fn is_word(token: &Token, text: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(text))
}

/// Bounds the depth of the tree. The parser limits its own recursion, but builds `a + b + c` in a loop, and
/// everything that later walks or drops that tree recurses.
pub(super) fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    #[derive(Default, Clone, Copy)]
    struct Level {
        chain: usize,
        run: usize,
        longest_run: usize,
        deepest_child: usize,
    }
    let depth = |level: Level| level.chain + level.longest_run + level.deepest_child;
    let mut outer = Vec::new();
    let mut level = Level::default();
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => {
                level.run += if token.token == Token::LBracket { OPERATOR_COST } else { 0 };
                outer.push(std::mem::take(&mut level));
            }
            Token::RParen | Token::RBracket => {
                let child = depth(level);
                level = outer.pop().unwrap_or(level);
                level.deepest_child = level.deepest_child.max(child);
            }
            Token::Comma => level.run = 0,
            Token::Word(word) => match word.keyword {
                K::AND | K::OR | K::UNION => (level.chain, level.run) = (level.chain + 1, 0),
                K::JOIN | K::EXCEPT | K::MINUS | K::INTERSECT | K::PIVOT | K::UNPIVOT => {
                    (level.chain, level.run) = (level.chain + OPERATOR_COST, 0);
                }
                K::WHEN => level.run = 0,
                K::END => level.chain += 1,
                K::NoKeyword => {}
                _ => level.run += OPERATOR_COST / 4,
            },
            Token::Number(..) | Token::SingleQuotedString(_) | Token::DoubleQuotedString(_) | Token::Placeholder(_) => {
            }
            Token::Period => level.run += OPERATOR_COST / 4,
            _ => level.run += OPERATOR_COST,
        }
        level.longest_run = level.longest_run.max(level.run);
        if outer.len() > MAX_NESTING {
            return Err(Error::invalid(format!("The statement is nested more than {MAX_NESTING} levels deep")));
        }
        if depth(level) > MAX_CHAIN {
            return Err(Error::invalid(format!(
                "The statement chains too many operators: the limit is about {MAX_CHAIN} of AND, OR and UNION, \
                 or {} of any other",
                MAX_CHAIN / OPERATOR_COST
            )));
        }
    }
    Ok(())
}

/// Makes all double-quoted tokens names if one of them stands where only a name can, and strings otherwise.
///
/// Inside a query a string stays marked as double-quoted, so that one that spells a column can be refused.
pub(super) fn settle_double_quotes(tokens: &mut [TokenWithSpan], backslash_escapes: bool) -> Result<()> {
    if !tokens.iter().any(|token| matches!(token.token, Token::DoubleQuotedString(_))) {
        return Ok(());
    }
    let query_start = tokens
        .iter()
        .position(|token| matches!(keyword(&token.token), K::SELECT | K::VALUES | K::UPDATE | K::DELETE | K::MERGE));
    let query_start = query_start.unwrap_or(tokens.len());
    let mut callers = Vec::new();
    let names = (0..tokens.len()).any(|index| {
        match tokens[index].token {
            Token::LParen => callers.push(keyword(at(tokens, index, -1))),
            Token::RParen => drop(callers.pop()),
            Token::DoubleQuotedString(_) => {
                return must_be_name(tokens, index, callers.last().copied(), index < query_start);
            }
            _ => {}
        }
        false
    });
    for (index, token) in tokens.iter_mut().enumerate() {
        if let Token::DoubleQuotedString(written) = &token.token {
            token.token = if names {
                Token::make_word(&unescape(written, '"', false)?, Some('`'))
            } else if index < query_start {
                Token::SingleQuotedString(unescape(written, '"', backslash_escapes)?)
            } else {
                Token::DoubleQuotedString(unescape(written, '"', backslash_escapes)?)
            };
        }
    }
    Ok(())
}

/// `caller` is the keyword before the innermost open parenthesis.
fn must_be_name(tokens: &[TokenWithSpan], index: usize, caller: Option<K>, before_query: bool) -> bool {
    let (before, after) = (at(tokens, index, -1), at(tokens, index, 1));
    if *before == Token::Period || *after == Token::Period {
        return true;
    }
    match before {
        // An alias without AS.
        Token::RParen | Token::RBracket | Token::Number(..) | Token::Placeholder(_) => true,
        // A column that is being defined or listed.
        Token::LParen | Token::Comma if before_query => {
            matches!(after, Token::Word(_)) || keyword(at(tokens, 0, 0)) == K::INSERT
        }
        Token::Word(word) => match word.keyword {
            K::FROM => {
                keyword(at(tokens, index, -2)) != K::DISTINCT
                    && !matches!(caller, Some(K::EXTRACT | K::TRIM | K::SUBSTRING | K::SUBSTR | K::OVERLAY))
            }
            K::VIEW
            | K::UPDATE
            | K::USING
            | K::SET
            | K::AS
            | K::JOIN
            | K::INTO
            | K::TABLE
            | K::OVERWRITE
            | K::WITH
            | K::USE => true,
            K::DATABASE | K::SCHEMA | K::CATALOG | K::EXISTS | K::COLUMN | K::TO | K::DESCRIBE | K::DESC => true,
            K::IN | K::PARTITIONS | K::TBLPROPERTIES | K::EXTENDED => before_query,
            K::NoKeyword => !before_query && !is_word(before, "timestamp_ltz"),
            _ => false,
        },
        _ => false,
    }
}

/// Reduces `[FOR] [SYSTEM_]VERSION AS OF` and `[FOR] {TIMESTAMP | SYSTEM_TIME} AS OF` to the forms that sqlparser knows.
pub(super) fn normalize_time_travel(tokens: &mut Vec<TokenWithSpan>) {
    let mut redundant = Vec::new();
    for index in 0..tokens.len() {
        if keyword(at(tokens, index, 1)) != K::AS || keyword(at(tokens, index, 2)) != K::OF {
            continue;
        }
        let token = &tokens[index].token;
        if is_word(token, "version") || is_word(token, "system_version") {
            tokens[index].token = Token::make_keyword("VERSION");
            // sqlparser takes only a number here, and a snapshot id means the same quoted or not.
            if let Token::SingleQuotedString(tag) | Token::DoubleQuotedString(tag) = at(tokens, index, 3) {
                tokens[index + 3].token = Token::Number(tag.clone(), false);
            }
        } else if is_word(token, "timestamp") || is_word(token, "system_time") {
            tokens[index].token = Token::make_keyword("TIMESTAMP");
        } else {
            continue;
        }
        if keyword(at(tokens, index, -1)) == K::FOR {
            redundant.push(tokens[index - 1].span.start);
        }
    }
    if !redundant.is_empty() {
        tokens.retain(|token| redundant.binary_search(&token.span.start).is_err());
    }
}

/// Makes plain names of the words that are operators only in other dialects, so that `SELECT a match` parses.
pub(super) fn free_foreign_keywords(tokens: &mut [TokenWithSpan]) {
    for token in tokens {
        if let Token::Word(word) = &mut token.token
            && matches!(word.keyword, K::AT | K::MATCH | K::MEMBER | K::OPERATOR | K::OVERLAPS)
        {
            word.keyword = K::NoKeyword;
        }
    }
}
