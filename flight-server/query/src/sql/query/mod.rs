//! Spark's grammar of queries, into sqlparser's tree. It never backtracks; sqlparser reads only the expressions.

mod from;
mod select;
mod subquery;

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
pub(super) use from::factor;
pub(super) use subquery::{in_test, operand};

use super::ast::{self, SetOperator, SetQuantifier};
use super::ddl::tokens::Tokens;

type Parse<T> = Result<T, ParserError>;

/// The words that end a SELECT item or a relation, and so are not its alias unless AS precedes them.
const CLAUSES: &[&str] = &[
    "ANTI",
    "CLUSTER BY",
    "CROSS",
    "DISTRIBUTE BY",
    "EXCEPT",
    "FETCH",
    "FOR",
    "FROM",
    "FULL",
    "GROUP",
    "HAVING",
    "INNER",
    "INSERT",
    "INTERSECT",
    "INTO",
    "JOIN",
    "LATERAL",
    "LEFT",
    "LIMIT",
    "MINUS",
    "NATURAL",
    "OFFSET",
    "ON",
    "ORDER",
    "OUTER",
    "PIVOT",
    "QUALIFY",
    "RIGHT",
    "SELECT",
    "SEMI",
    "SORT BY",
    "TABLESAMPLE",
    "UNION",
    "UNPIVOT",
    "USING",
    "WHEN",
    "WHERE",
    "WINDOW",
    "WITH",
];

pub(super) fn query(parser: &mut Parser) -> Parse<Box<ast::Query>> {
    let with = with(parser)?;
    let mut body = set_operations(parser, false)?;
    let mut order_by = parser.parse_optional_order_by()?;
    // The result is one partition, so sorting each partition sorts the whole and distributing changes nothing.
    let keys = |parser: &mut Parser| parser.parse_comma_separated(Parser::parse_order_by_expr);
    if order_by.is_none() && parser.eat("DISTRIBUTE BY") {
        let mut select = match body {
            ast::SetExpr::Select(select) => select,
            other => select::all_of(derived(bare(other), None)),
        };
        select.distribute_by = parser.parse_comma_separated(Parser::parse_expr)?;
        body = ast::SetExpr::Select(select);
    }
    if order_by.is_none() && parser.eat_any(&["SORT BY", "CLUSTER BY"]) {
        order_by = Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys(parser)?), interpolate: None });
    }
    if let ast::SetExpr::Select(select) = &mut body {
        select.named_window.extend(select::windows(parser)?);
    }
    let limit_clause = limit(parser)?;
    let fetch = parser.eat("FETCH").then(|| parser.parse_fetch()).transpose()?;
    refuse(parser, "FOR", "A FOR clause")?;
    Ok(Box::new(ast::Query { with, order_by, limit_clause, fetch, ..*bare(body) }))
}

pub(super) fn with(parser: &mut Parser) -> Parse<Option<ast::With>> {
    if !parser.eat("WITH") {
        return Ok(None);
    }
    let is_name = parser.at("RECURSIVE AS") || *ahead(parser, 1) == Token::LParen;
    let recursive = !is_name && parser.eat("RECURSIVE");
    let cte_tables = parser.parse_comma_separated(|parser| {
        let name = parser.parse_identifier()?;
        let columns = if parser.at_token(&Token::LParen) && !opens_query(parser, 0) { names(parser)? } else { vec![] };
        parser.eat("AS");
        let (alias, query) = (table_alias(name, columns), in_parentheses(parser, query)?);
        Ok(ast::Cte { alias, query, from: None, materialized: None, closing_paren_token: AttachedToken::empty() })
    })?;
    Ok(Some(ast::With { with_token: AttachedToken::empty(), recursive, cte_tables }))
}

/// A chain of INTERSECT if `tight`, and otherwise of UNION and EXCEPT, which bind less tightly.
fn set_operations(parser: &mut Parser, tight: bool) -> Parse<ast::SetExpr> {
    let operand = |parser: &mut Parser| if tight { primary(parser) } else { set_operations(parser, true) };
    let mut left = operand(parser)?;
    loop {
        let op = match tight {
            true if parser.eat("INTERSECT") => SetOperator::Intersect,
            false if parser.eat("UNION") => SetOperator::Union,
            false if parser.eat_any(&["EXCEPT", "MINUS"]) => SetOperator::Except,
            _ => return Ok(left),
        };
        let all = !parser.eat("DISTINCT") && parser.eat("ALL");
        refuse(parser, "BY NAME", "BY NAME in a set operation")?;
        let set_quantifier = if all { SetQuantifier::All } else { SetQuantifier::Distinct };
        left = ast::SetExpr::SetOperation { left: left.into(), op, set_quantifier, right: operand(parser)?.into() };
    }
}

fn primary(parser: &mut Parser) -> Parse<ast::SetExpr> {
    Ok(if parser.at("SELECT") || parser.at("FROM") {
        ast::SetExpr::Select(select::select(parser)?)
    } else if parser.at_token(&Token::LParen) {
        ast::SetExpr::Query(in_parentheses(parser, query)?)
    } else if parser.eat("TABLE") {
        ast::SetExpr::Select(select::all_of(from::table(parser)?))
    } else if parser.eat("VALUES") {
        match (values(parser)?, alias(parser)?) {
            (values, None) => values,
            (values, alias) => ast::SetExpr::Select(select::all_of(derived(bare(values), alias))),
        }
    } else {
        return parser.expected_ref("SELECT, VALUES or a query in parentheses", parser.peek_token_ref());
    })
}

/// A row of one value needs no parentheses.
fn values(parser: &mut Parser) -> Parse<ast::SetExpr> {
    let rows = parser.parse_comma_separated(|parser| {
        let is_row = parser.at_token(&Token::LParen)
            && !opens_query(parser, 0)
            && matches!(
                ahead(parser, after_parentheses(parser, 0)),
                Token::Comma | Token::RParen | Token::SemiColon | Token::EOF | Token::Word(_)
            );
        // A cell may have a name, which names no column.
        let cell = |parser: &mut Parser| {
            let value = parser.parse_expr()?;
            parser.eat("AS").then(|| parser.parse_identifier()).transpose().map(|_| value)
        };
        let cells = if is_row { list(parser, cell)? } else { vec![parser.parse_expr()?] };
        Ok(ast::Parens::with_empty_span(cells))
    })?;
    Ok(ast::SetExpr::Values(ast::Values { explicit_row: false, value_keyword: false, rows }))
}

/// `LIMIT n OFFSET m` in either order, or MySQL's `LIMIT m, n`.
fn limit(parser: &mut Parser) -> Parse<Option<ast::LimitClause>> {
    let offset = |parser: &mut Parser| {
        let value = parser.eat("OFFSET").then(|| parser.parse_expr()).transpose()?;
        if value.is_some() {
            parser.eat_any(&["ROW", "ROWS"]);
        }
        Parse::Ok(value)
    };
    let mut skipped = offset(parser)?;
    let mut limit = (parser.eat("LIMIT") && !parser.eat("ALL")).then(|| parser.parse_expr()).transpose()?;
    if skipped.is_none() {
        let has_comma = limit.is_some() && parser.consume_token(&Token::Comma);
        skipped = if has_comma { limit.replace(parser.parse_expr()?) } else { offset(parser)? };
    }
    let offset = skipped.map(|value| ast::Offset { value, rows: ast::OffsetRows::None });
    Ok((limit.is_some() || offset.is_some()).then(|| ast::LimitClause::LimitOffset { limit, offset, limit_by: vec![] }))
}

fn bare(body: ast::SetExpr) -> Box<ast::Query> {
    Box::new(ast::Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    })
}

fn derived(subquery: Box<ast::Query>, alias: Option<ast::TableAlias>) -> ast::TableFactor {
    ast::TableFactor::Derived { lateral: false, subquery, alias, sample: None }
}

/// Unlike sqlparser's look-ahead, this takes no longer the further it looks. There are no white space tokens.
fn ahead<'a>(parser: &'a Parser, distance: usize) -> &'a Token {
    &parser.token_at(parser.index() + distance).token
}

/// The distance of the token after the parentheses that open at `distance`.
fn after_parentheses(parser: &Parser, mut distance: usize) -> usize {
    let mut depth = 0;
    loop {
        match ahead(parser, distance) {
            Token::LParen => depth += 1,
            Token::RParen if depth <= 1 => return distance + 1,
            Token::RParen => depth -= 1,
            Token::EOF => return distance,
            _ => {}
        }
        distance += 1;
    }
}

/// Whether the token at `distance` opens parentheses that hold a query, and not a value or a join that starts with one.
fn opens_query(parser: &Parser, distance: usize) -> bool {
    if *ahead(parser, distance) != Token::LParen {
        return false;
    }
    let keyword = |distance| super::tokens::keyword(ahead(parser, distance));
    match keyword(distance + 1) {
        K::SELECT | K::FROM => true,
        K::WITH | K::TABLE => matches!(ahead(parser, distance + 2), Token::Word(_)),
        K::VALUES => starts_value(ahead(parser, distance + 2)) && !continues_join(parser, distance),
        _ if opens_query(parser, distance + 1) => {
            let next = after_parentheses(parser, distance + 1);
            *ahead(parser, next) == Token::RParen
                || matches!(keyword(next), K::UNION | K::EXCEPT | K::MINUS | K::INTERSECT | K::ORDER | K::SORT)
                || matches!(keyword(next), K::CLUSTER | K::DISTRIBUTE | K::LIMIT | K::OFFSET | K::FETCH)
        }
        _ => false,
    }
}

/// Whether the parentheses at `distance`, which start with VALUES, join them to something.
fn continues_join(parser: &Parser, mut distance: usize) -> bool {
    distance += 1;
    loop {
        match ahead(parser, distance) {
            Token::LParen => distance = after_parentheses(parser, distance),
            Token::RParen | Token::EOF => return false,
            Token::Word(word) if matches!(word.keyword, K::JOIN | K::SELECT) => return word.keyword == K::JOIN,
            _ => distance += 1,
        }
    }
}

/// VALUES is not reserved, so it is a name unless a value follows.
fn starts_value(token: &Token) -> bool {
    match token {
        Token::Word(word) => {
            let is_operator = matches!(word.keyword, K::AS | K::IS | K::IN | K::AND | K::OR | K::BETWEEN | K::LIKE);
            !is_operator && !CLAUSES.iter().any(|clause| word.value.eq_ignore_ascii_case(clause))
        }
        Token::LParen | Token::Minus | Token::Number(..) | Token::Placeholder(_) | Token::HexStringLiteral(_) => true,
        other => matches!(other, Token::SingleQuotedString(_) | Token::DoubleQuotedString(_)),
    }
}

fn in_parentheses<'p, T>(parser: &mut Parser<'p>, inner: impl FnOnce(&mut Parser<'p>) -> Parse<T>) -> Parse<T> {
    parser.expect_token(&Token::LParen)?;
    let value = inner(parser)?;
    parser.expect_token(&Token::RParen)?;
    Ok(value)
}

/// `(item, ...)`
fn list<'p, T>(parser: &mut Parser<'p>, item: impl FnMut(&mut Parser<'p>) -> Parse<T>) -> Parse<Vec<T>> {
    in_parentheses(parser, |parser| parser.parse_comma_separated(item))
}

fn names(parser: &mut Parser) -> Parse<Vec<ast::Ident>> {
    list(parser, Parser::parse_identifier)
}

/// `[AS] name`
fn optional_name(parser: &mut Parser) -> Parse<Option<ast::Ident>> {
    let is_name = matches!(ahead(parser, 0), Token::Word(_)) && !CLAUSES.iter().any(|clause| parser.at(clause));
    (parser.eat("AS") || is_name).then(|| parser.parse_identifier()).transpose()
}

/// `[AS] name [(columns)]`
fn alias(parser: &mut Parser) -> Parse<Option<ast::TableAlias>> {
    let Some(name) = optional_name(parser)? else { return Ok(None) };
    let columns = if parser.at_token(&Token::LParen) { names(parser)? } else { Vec::new() };
    Ok(Some(table_alias(name, columns)))
}

fn table_alias(name: ast::Ident, columns: Vec<ast::Ident>) -> ast::TableAlias {
    let columns = columns.into_iter().map(|name| ast::TableAliasColumnDef { name, data_type: None }).collect();
    ast::TableAlias { explicit: true, name, columns, at: None }
}

/// Refuses `feature` by name if `words` come next.
fn refuse(parser: &Parser, words: &str, feature: &str) -> Parse<()> {
    match parser.at(words) {
        true => Err(ParserError::ParserError(crate::Error::unsupported(feature).to_string())),
        false => Ok(()),
    }
}
