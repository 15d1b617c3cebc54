//! UPDATE, DELETE and MERGE, as one shape: clauses that apply to the rows of a target.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{self, Visit, Visitor};
use super::parser::name;
use crate::{Error, Result};

const MAX_CLAUSES: usize = 100;

#[derive(Debug)]
pub(crate) struct Change {
    pub with: Option<ast::With>,
    pub table: Vec<String>,
    pub alias: Option<String>,
    /// The relation after USING, if this is a MERGE.
    pub source: Option<ast::TableFactor>,
    /// What follows WHERE or ON.
    pub condition: Option<ast::Expr>,
    pub clauses: Vec<Clause>,
}

#[derive(Debug)]
pub(crate) struct Clause {
    pub when: When,
    pub condition: Option<ast::Expr>,
    pub action: Action,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    Matched,
    /// A row of the source without one in the target.
    NotMatched,
    NotMatchedBySource,
}

/// Each column, or field within one, with its value.
pub(crate) type Assignments = Vec<(Vec<String>, ast::Expr)>;

/// `None` is `*`: every column takes the source's of the same name.
#[derive(Debug)]
pub(crate) enum Action {
    Delete,
    Update(Option<Assignments>),
    Insert(Option<Assignments>),
}

impl Action {
    pub fn assignments(&self) -> Option<&Assignments> {
        match self {
            Self::Delete => None,
            Self::Update(assignments) | Self::Insert(assignments) => assignments.as_ref(),
        }
    }
}

impl Visit for Change {
    fn visit<V: Visitor>(&self, visitor: &mut V) -> ControlFlow<V::Break> {
        Visit::visit(&self.with, visitor)?;
        Visit::visit(&self.source, visitor)?;
        Visit::visit(&self.condition, visitor)?;
        self.clauses.iter().try_for_each(|clause| {
            Visit::visit(&clause.condition, visitor)?;
            clause.action.assignments().into_iter().flatten().try_for_each(|(_, value)| Visit::visit(value, visitor))
        })
    }
}

pub(super) fn parse(parser: &mut Parser) -> Result<Change> {
    let verb = parser.expect_one_of_keywords(&[K::UPDATE, K::DELETE, K::MERGE])?;
    match verb {
        K::DELETE => parser.expect_keyword_is(K::FROM)?,
        K::MERGE => parser.expect_keyword_is(K::INTO)?,
        _ => {}
    }
    let table = name(parser)?;
    let has_alias = parser.parse_keyword(K::AS)
        || matches!(&parser.peek_token_ref().token, Token::Word(word) if !matches!(word.keyword, K::SET | K::WHERE | K::USING));
    let alias = has_alias.then(|| parser.parse_identifier()).transpose()?.map(|alias| alias.value);
    if verb != K::MERGE {
        let action = if verb == K::DELETE { Action::Delete } else { Action::Update(Some(set(parser)?)) };
        if parser.peek_keyword(K::FROM) || parser.peek_keyword(K::USING) {
            return Err(Error::unsupported("A second table in UPDATE or DELETE (use MERGE)"));
        }
        let condition = parser.parse_keyword(K::WHERE).then(|| parser.parse_expr()).transpose()?;
        let clauses = vec![Clause { when: When::Matched, condition: None, action }];
        return Ok(Change { with: None, table, alias, source: None, condition, clauses });
    }
    parser.expect_keyword_is(K::USING)?;
    let source = Some(super::query::factor(parser)?);
    parser.expect_keyword_is(K::ON)?;
    let condition = Some(parser.parse_expr()?);
    let mut clauses: Vec<Clause> = Vec::new();
    while clauses.is_empty() || parser.peek_keyword(K::WHEN) {
        let next = clause(parser)?;
        if clauses.iter().any(|earlier| earlier.when == next.when && earlier.condition.is_none()) {
            return Err(Error::invalid("Of several WHEN clauses of one kind, only the last may omit its condition"));
        }
        if clauses.len() == MAX_CLAUSES {
            return Err(Error::invalid(format!("A MERGE can have at most {MAX_CLAUSES} WHEN clauses")));
        }
        clauses.push(next);
    }
    Ok(Change { with: None, table, alias, source, condition, clauses })
}

fn clause(parser: &mut Parser) -> Result<Clause> {
    parser.expect_keyword_is(K::WHEN)?;
    let negated = parser.parse_keyword(K::NOT);
    parser.expect_keyword_is(K::MATCHED)?;
    let when = match negated {
        false => When::Matched,
        true if parser.parse_keywords(&[K::BY, K::SOURCE]) => When::NotMatchedBySource,
        true => {
            let _ = parser.parse_keywords(&[K::BY, K::TARGET]);
            When::NotMatched
        }
    };
    let condition = parser.parse_keyword(K::AND).then(|| parser.parse_expr()).transpose()?;
    parser.expect_keyword_is(K::THEN)?;
    let verbs: &[K] = if when == When::NotMatched { &[K::INSERT] } else { &[K::UPDATE, K::DELETE] };
    let action = match parser.expect_one_of_keywords(verbs)? {
        K::DELETE => Action::Delete,
        K::UPDATE if when == When::Matched && parser.peek_nth_token_ref(1).token == Token::Mul => {
            parser.expect_keyword_is(K::SET)?;
            parser.advance_token();
            Action::Update(None)
        }
        K::UPDATE => Action::Update(Some(set(parser)?)),
        _ if parser.consume_token(&Token::Mul) => Action::Insert(None),
        _ => {
            let columns = list(parser, name)?;
            parser.expect_keyword_is(K::VALUES)?;
            let values = list(parser, |parser| Ok(parser.parse_expr()?))?;
            if columns.len() != values.len() {
                return Err(Error::invalid(format!(
                    "INSERT names {} columns but has {} values",
                    columns.len(),
                    values.len()
                )));
            }
            Action::Insert(Some(columns.into_iter().zip(values).collect()))
        }
    };
    Ok(Clause { when, condition, action })
}

fn set(parser: &mut Parser) -> Result<Assignments> {
    parser.expect_keyword_is(K::SET)?;
    separated(parser, |parser| {
        let column = name(parser)?;
        parser.expect_token(&Token::Eq)?;
        Ok((column, parser.parse_expr()?))
    })
}

fn list<T>(parser: &mut Parser, item: impl Fn(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = separated(parser, item)?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

fn separated<T>(parser: &mut Parser, item: impl Fn(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
    let mut items = vec![item(parser)?];
    while parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    Ok(items)
}
