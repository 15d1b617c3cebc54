//! Spark's short forms of queries, spelled out for sqlparser: `VALUES 1, 2` and `TABLE t`.

use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{at, keyword};

pub(super) fn expand(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut shorthands =
        (0..tokens.len()).filter(|&i| is_bare_values(&tokens, i) || is_table_query(&tokens, i)).peekable();
    if shorthands.peek().is_none() {
        return tokens;
    }
    let mut expanded = Vec::with_capacity(tokens.len());
    // The depth of parentheses inside the current list of bare values.
    let mut depth: Option<usize> = None;
    for (index, token) in tokens.iter().enumerate() {
        let here = |added: Token| TokenWithSpan::new(added, token.span);
        match (&token.token, &mut depth) {
            (Token::LParen | Token::LBracket, Some(depth)) => *depth += 1,
            (Token::RParen | Token::RBracket, Some(depth @ 1..)) => *depth -= 1,
            (Token::Comma, Some(0)) => {
                expanded.extend([Token::RParen, Token::Comma, Token::LParen].map(here));
                continue;
            }
            (_, Some(0)) if ends_values(&tokens, index) => {
                expanded.push(here(Token::RParen));
                depth = None;
            }
            _ => {}
        }
        match shorthands.next_if_eq(&index).map(|_| keyword(&token.token)) {
            Some(K::TABLE) => {
                expanded.extend([Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")].map(here))
            }
            Some(_) if depth.is_none() => {
                expanded.extend([token.clone(), here(Token::LParen)]);
                depth = Some(0);
            }
            _ => expanded.push(token.clone()),
        }
    }
    expanded.extend(depth.map(|_| TokenWithSpan::wrap(Token::RParen)));
    expanded
}

/// VALUES is not reserved, so it counts only before what can only start a value.
fn is_bare_values(tokens: &[TokenWithSpan], index: usize) -> bool {
    if keyword(at(tokens, index, 0)) != K::VALUES {
        return false;
    }
    let after_from = keyword(at(tokens, index, -1)) == K::FROM;
    let starts_query = || index == 0 || after_from || is_start_of_insert(&tokens[..index]);
    match (at(tokens, index, 1), at(tokens, index, 2)) {
        (
            Token::Number(..) | Token::SingleQuotedString(_) | Token::DoubleQuotedString(_) | Token::Placeholder(_),
            _,
        ) => true,
        (Token::Minus, _) => starts_query(),
        (Token::Word(word), after) => match word.keyword {
            K::NULL | K::TRUE | K::FALSE => true,
            K::DATE | K::TIMESTAMP => matches!(after, Token::SingleQuotedString(_)),
            K::ARRAY | K::MAP | K::CAST => *after == Token::LParen && starts_query(),
            _ => false,
        },
        _ => false,
    }
}

/// Whether these tokens are an INSERT up to its query.
fn is_start_of_insert(tokens: &[TokenWithSpan]) -> bool {
    let starts_query = |token: &TokenWithSpan| matches!(keyword(&token.token), K::SELECT | K::VALUES);
    keyword(at(tokens, 0, 0)) == K::INSERT && !tokens.iter().any(starts_query)
}

fn ends_values(tokens: &[TokenWithSpan], index: usize) -> bool {
    match at(tokens, index, 0) {
        Token::RParen | Token::SemiColon | Token::EOF => true,
        Token::Word(word) => match word.keyword {
            K::AS | K::UNION | K::EXCEPT | K::INTERSECT | K::WHERE | K::GROUP | K::ORDER | K::LIMIT | K::JOIN => true,
            // An alias without AS.
            K::NoKeyword => {
                matches!(at(tokens, index, -1), Token::Number(..) | Token::SingleQuotedString(_) | Token::RParen)
            }
            _ => false,
        },
        _ => false,
    }
}

/// `TABLE t` as a whole statement, or as the end of an INSERT or a CREATE TABLE AS.
fn is_table_query(tokens: &[TokenWithSpan], index: usize) -> bool {
    let before = keyword(at(tokens, index, -1));
    keyword(at(tokens, index, 0)) == K::TABLE
        && matches!(at(tokens, index, 1), Token::Word(word) if word.keyword != K::FROM)
        && match keyword(at(tokens, 0, 0)) {
            K::INSERT => index > 2 && *at(tokens, index, -1) != Token::Period && is_start_of_insert(&tokens[..index]),
            K::CREATE => before == K::AS,
            _ => index == 0,
        }
}
