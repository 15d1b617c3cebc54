//! The places where an expression holds a query.

use datafusion::sql::sqlparser::dialect::Precedence;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::{Parse, after_parentheses, ahead, in_parentheses, list, opens_query, query};
use crate::sql::ast::{Expr, UnaryOperator};
use crate::sql::ddl::tokens::Tokens;

/// `(query)`, `(values)` or `EXISTS (query)`, if one comes next. `not` is the precedence of NOT.
pub(in crate::sql) fn operand(parser: &mut Parser, not: impl FnOnce(Precedence) -> u8) -> Parse<Option<Expr>> {
    Ok(Some(if opens_query(parser, 0) {
        Expr::Subquery(in_parentheses(parser, query)?)
    } else if opens_query(parser, 1) && parser.eat("EXISTS") {
        Expr::Exists { subquery: in_parentheses(parser, query)?, negated: false }
    } else if parser.at_token(&Token::LParen) && *ahead(parser, after_parentheses(parser, 0)) != Token::Arrow {
        let mut fields = list(parser, field)?;
        match fields.pop() {
            Some(only) if fields.is_empty() && !matches!(only, Expr::Named { .. }) => Expr::Nested(Box::new(only)),
            last => Expr::Tuple(fields.into_iter().chain(last).collect()),
        }
    } else if parser.at("NOT EXISTS") {
        // sqlparser would read what follows by its own grammar.
        parser.advance_token();
        Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(parser.parse_subexpr(not(Precedence::UnaryNot))?) }
    } else {
        return Ok(None);
    }))
}

/// `value [AS name]`
fn field(parser: &mut Parser) -> Parse<Expr> {
    let value = parser.parse_expr()?;
    Ok(if parser.eat("AS") { Expr::Named { expr: Box::new(value), name: parser.parse_identifier()? } } else { value })
}

/// `[NOT] IN (query)` or `[NOT] IN (values)` after `left`, if that comes next.
pub(in crate::sql) fn in_test(parser: &mut Parser, left: &Expr) -> Option<Parse<Expr>> {
    let negated = parser.eat("NOT IN");
    (negated || parser.eat("IN")).then(|| {
        let expr = Box::new(left.clone());
        Ok(match opens_query(parser, 0) {
            true => Expr::InSubquery { expr, subquery: in_parentheses(parser, query)?, negated },
            false => Expr::InList { expr, list: list(parser, Parser::parse_expr)?, negated },
        })
    })
}
