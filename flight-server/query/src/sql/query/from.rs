//! The relations of a FROM clause.

use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::{
    Parse, ahead, alias, bare, derived, in_parentheses, list, opens_query, optional_name, query, refuse, starts_value,
    table_alias, values,
};
use crate::sql::ast::{self, JoinConstraint, JoinOperator, TableFactor};
use crate::sql::ddl::tokens::Tokens;

const MAX_RELATIONS: usize = 256;

type JoinKind = fn(JoinConstraint) -> JoinOperator;

const JOINS: [(&[&str], JoinKind); 6] = [
    (&["JOIN", "INNER JOIN", "CROSS JOIN"], JoinOperator::Inner),
    (&["LEFT JOIN", "LEFT OUTER JOIN"], JoinOperator::Left),
    (&["RIGHT JOIN", "RIGHT OUTER JOIN"], JoinOperator::Right),
    (&["FULL JOIN", "FULL OUTER JOIN"], JoinOperator::FullOuter),
    (&["SEMI JOIN", "LEFT SEMI JOIN"], JoinOperator::Semi),
    (&["ANTI JOIN", "LEFT ANTI JOIN"], JoinOperator::Anti),
];

/// As in Spark, a comma binds as tightly as JOIN, so a later ON or PIVOT sees all the tables before it.
pub(super) fn relations(parser: &mut Parser) -> Parse<ast::TableWithJoins> {
    let mut all = ast::TableWithJoins { relation: factor(parser)?, joins: Vec::new() };
    for _ in 0..MAX_RELATIONS {
        if parser.at("PIVOT") || parser.at("UNPIVOT") {
            let table = Box::new(TableFactor::NestedJoin { table_with_joins: Box::new(all), alias: None });
            let relation = if parser.eat("PIVOT") { pivot(parser, table)? } else { unpivot(parser, table)? };
            all = ast::TableWithJoins { relation, joins: Vec::new() };
        } else if let Some((relation, join_operator)) = join(parser)? {
            all.joins.push(ast::Join { relation, global: false, join_operator });
        } else {
            return Ok(all);
        }
    }
    Err(ParserError::ParserError(format!("a FROM clause can list at most {MAX_RELATIONS} tables")))
}

fn join(parser: &mut Parser) -> Parse<Option<(TableFactor, JoinOperator)>> {
    if parser.consume_token(&Token::Comma) {
        return Ok(Some((factor(parser)?, JoinOperator::Inner(JoinConstraint::None))));
    }
    let natural = parser.eat("NATURAL");
    for foreign in ["RIGHT SEMI", "RIGHT ANTI", "CROSS APPLY", "OUTER APPLY"] {
        refuse(parser, foreign, foreign)?;
    }
    let Some((_, kind)) = JOINS.iter().find(|(spellings, _)| parser.eat_any(spellings)) else {
        return if natural { parser.expected_ref("JOIN", parser.peek_token_ref()) } else { Ok(None) };
    };
    let relation = factor(parser)?;
    let constraint = if natural {
        JoinConstraint::Natural
    } else if parser.eat("ON") {
        JoinConstraint::On(parser.parse_expr()?)
    } else if parser.eat("USING") {
        JoinConstraint::Using(list(parser, |parser| Ok(parser.parse_identifier()?.into()))?)
    } else {
        JoinConstraint::None
    };
    Ok(Some((relation, kind(constraint))))
}

pub(in crate::sql) fn factor(parser: &mut Parser) -> Parse<TableFactor> {
    let lateral = parser.eat("LATERAL");
    let sampled_alias = |parser: &mut Parser| {
        refuse(parser, "TABLESAMPLE", "TABLESAMPLE")?;
        let alias = alias(parser)?;
        refuse(parser, "TABLESAMPLE", "TABLESAMPLE").map(|()| alias)
    };
    if opens_query(parser, 0) {
        let subquery = in_parentheses(parser, query)?;
        return Ok(TableFactor::Derived { lateral, subquery, alias: sampled_alias(parser)?, sample: None });
    }
    if starts_value(ahead(parser, 1)) && parser.eat("VALUES") {
        return Ok(derived(bare(values(parser)?), sampled_alias(parser)?));
    }
    if lateral {
        let name = parser.parse_object_name(false)?;
        parser.expect_token(&Token::LParen)?;
        let args = parser.parse_optional_args()?;
        return Ok(TableFactor::Function {
            lateral,
            name,
            args,
            with_ordinality: false,
            alias: sampled_alias(parser)?,
        });
    }
    if parser.at_token(&Token::LParen) {
        let table_with_joins = Box::new(in_parentheses(parser, relations)?);
        return Ok(TableFactor::NestedJoin { table_with_joins, alias: sampled_alias(parser)? });
    }
    let mut table = table(parser)?;
    if let TableFactor::Table { args, alias, .. } = &mut table {
        if parser.consume_token(&Token::LParen) {
            *args = Some(ast::TableFunctionArgs { args: parser.parse_optional_args()?, settings: None });
        }
        *alias = sampled_alias(parser)?;
    }
    refuse(parser, "WITH", "WITH after a table name")?;
    Ok(table)
}

/// A name, and the version to read.
pub(super) fn table(parser: &mut Parser) -> Parse<TableFactor> {
    let name = parser.parse_object_name(false)?;
    let travels = parser.at("VERSION AS OF") || parser.at("TIMESTAMP AS OF");
    Ok(TableFactor::Table {
        name,
        alias: None,
        args: None,
        with_hints: Vec::new(),
        version: if travels { parser.maybe_parse_table_version()? } else { None },
        with_ordinality: false,
        partitions: Vec::new(),
        json_path: None,
        sample: None,
        index_hints: Vec::new(),
    })
}

fn named(parser: &mut Parser) -> Parse<ast::ExprWithAlias> {
    Ok(ast::ExprWithAlias { expr: parser.parse_expr()?, alias: optional_name(parser)? })
}

/// `a` or `(a, b)`, where each may be qualified.
fn columns(parser: &mut Parser) -> Parse<Vec<ast::Expr>> {
    let column = |parser: &mut Parser| {
        let mut parts = vec![parser.parse_identifier()?];
        while parser.consume_token(&Token::Period) {
            parts.push(parser.parse_identifier()?);
        }
        Ok(ast::Expr::CompoundIdentifier(parts))
    };
    if parser.at_token(&Token::LParen) { list(parser, column) } else { Ok(vec![column(parser)?]) }
}

/// `(aggregates FOR columns IN (values))`
fn pivot(parser: &mut Parser, table: Box<TableFactor>) -> Parse<TableFactor> {
    parser.expect_token(&Token::LParen)?;
    let aggregate_functions = parser.parse_comma_separated(named)?;
    parser.expect_keyword_is(K::FOR)?;
    let value_column = columns(parser)?;
    parser.expect_keyword_is(K::IN)?;
    let value_source = ast::PivotValueSource::List(list(parser, named)?);
    parser.expect_token(&Token::RParen)?;
    let alias = alias(parser)?;
    Ok(TableFactor::Pivot { table, aggregate_functions, value_column, value_source, default_on_null: None, alias })
}

/// `UNPIVOT [{INCLUDE | EXCLUDE} NULLS] (values FOR name IN (columns))`. The tree holds each group as a tuple.
fn unpivot(parser: &mut Parser, table: Box<TableFactor>) -> Parse<TableFactor> {
    parser.advance_token();
    let includes = !parser.eat("EXCLUDE NULLS") && parser.eat("INCLUDE NULLS");
    parser.expect_token(&Token::LParen)?;
    let value = ast::Expr::Tuple(columns(parser)?);
    parser.expect_keyword_is(K::FOR)?;
    let name = parser.parse_identifier()?;
    parser.expect_keyword_is(K::IN)?;
    let group = |parser: &mut Parser| {
        Ok(ast::ExprWithAlias { expr: ast::Expr::Tuple(columns(parser)?), alias: optional_name(parser)? })
    };
    let columns = list(parser, group)?;
    parser.expect_token(&Token::RParen)?;
    let alias = optional_name(parser)?.map(|name| table_alias(name, Vec::new()));
    let null_inclusion = includes.then_some(ast::NullInclusion::IncludeNulls);
    Ok(TableFactor::Unpivot { table, value, name, columns, null_inclusion, alias })
}
