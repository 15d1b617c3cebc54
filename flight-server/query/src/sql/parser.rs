//! Tokens to a statement. Queries and expressions are sqlparser's; the statements around them are parsed here.

use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::dialect::with_parser;
use super::lexer::{Lexed, tokenize};
use super::{Call, Escapes, Insert, Parsed, SessionChange, Statement, ast, ddl, query, tokens};
use crate::{Error, Result};
use paimon_storage::names::did_you_mean;

/// Statements of Spark or DataFusion that are refused by name.
const REFUSED: &[&str] = &[
    "ADD",
    "ALTER",
    "ANALYZE",
    "CACHE",
    "CLEAR",
    "COMMENT",
    "COPY",
    "CREATE",
    "DEALLOCATE",
    "DESC",
    "DESCRIBE",
    "DROP",
    "EXECUTE",
    "GRANT",
    "LIST",
    "LOAD",
    "MSCK",
    "PREPARE",
    "REFRESH",
    "REPAIR",
    "REVOKE",
    "SET",
    "SHOW",
    "START",
    "UNCACHE",
];
const ACCEPTED: &[&str] = &[
    "ALTER",
    "ANALYZE",
    "BEGIN",
    "CALL",
    "COMMIT",
    "CREATE",
    "DELETE",
    "DESCRIBE",
    "DROP",
    "EXPLAIN",
    "INSERT",
    "MERGE",
    "RELEASE",
    "RESET",
    "ROLLBACK",
    "SAVEPOINT",
    "SELECT",
    "SET",
    "SHOW",
    "TRUNCATE",
    "UPDATE",
    "USE",
    "VALUES",
    "WITH",
];

pub(super) fn parse(lexed: Lexed, text: super::Text) -> Result<Parsed> {
    let Lexed { mut tokens, hints, parameters, backslash_escapes, .. } = lexed;
    tokens::check_depth(&tokens)?;
    tokens::settle_double_quotes(&mut tokens, backslash_escapes)?;
    tokens::normalize_time_travel(&mut tokens);
    tokens::free_foreign_keywords(&mut tokens);
    let statement = with_parser(tokens, |parser| {
        let statement = statement(parser)?;
        let mut ended = false;
        while parser.consume_token(&Token::SemiColon) {
            ended = true;
        }
        match parser.peek_token_ref().token {
            Token::EOF => Ok(statement),
            _ if ended => Err(Error::invalid("Send one statement at a time")),
            _ => Ok(parser.expected_ref("the end of the statement", parser.peek_token_ref())?),
        }
    })?;
    Ok(Parsed { statement, hints, parameters, text })
}

fn statement(parser: &mut Parser) -> Result<Statement> {
    if ddl::eat_describe_query(parser) {
        return Ok(Statement::DescribeQuery(query::query(parser)?));
    }
    if let Some(control) = super::transaction::parse(parser)? {
        return Ok(Statement::Transaction(control));
    }
    let first = match &parser.peek_token_ref().token {
        Token::Word(word) => word.keyword,
        Token::LParen => K::SELECT,
        Token::EOF | Token::SemiColon => return Err(Error::invalid("The statement is empty")),
        _ => K::NoKeyword,
    };
    match first {
        K::SELECT | K::VALUES | K::FROM | K::TABLE => Ok(Statement::Query(query::query(parser)?)),
        K::WITH => with(parser),
        K::INSERT => insert(parser),
        K::UPDATE | K::DELETE | K::MERGE => Ok(Statement::Change(Box::new(super::change::parse(parser)?))),
        K::EXPLAIN => explain(parser),
        K::TRUNCATE => {
            parser.advance_token();
            let _ = parser.parse_keyword(K::TABLE);
            Ok(Statement::Truncate { table: name(parser)?, partition: optional_partition(parser)? })
        }
        K::CALL => call(parser),
        K::KILL => {
            parser.expect_keywords(&[K::KILL, K::QUERY])?;
            Ok(Statement::Kill(parser.parse_literal_string()?))
        }
        K::USE => {
            parser.advance_token();
            let qualified = matches!(parser.peek_nth_token_ref(1).token, Token::Word(_));
            if qualified && parser.parse_keyword(K::CATALOG) {
                return Ok(Statement::Session(SessionChange::UseCatalog(parser.parse_identifier()?.value)));
            }
            if qualified && ["database", "schema", "namespace"].iter().any(|word| peek_word(parser, word)) {
                parser.advance_token();
            }
            Ok(Statement::Session(SessionChange::Use(name(parser)?)))
        }
        K::SET if parser.parse_keywords(&[K::SET, K::TIME, K::ZONE]) => {
            let zone = if parser.parse_keyword(K::LOCAL) { None } else { Some(parser.parse_literal_string()?) };
            Ok(Statement::Session(SessionChange::SetTimeZone(zone)))
        }
        K::SET if parser.parse_keywords(&[K::SET, K::CATALOG]) => {
            Ok(Statement::Session(SessionChange::UseCatalog(parser.parse_identifier()?.value)))
        }
        K::CREATE | K::DROP if let Some(statement) = super::view::parse(parser)? => Ok(statement),
        _ => match ddl::parse(parser)?.ok_or_else(|| refusal(parser))? {
            ddl::Ddl::CreateTable(create) if create.as_query => {
                Ok(Statement::CreateAs { create, query: query::query(parser)? })
            }
            other => Ok(Statement::Ddl(other)),
        },
    }
}

fn peek_word(parser: &Parser, text: &str) -> bool {
    matches!(&parser.peek_token_ref().token, Token::Word(word) if word.value.eq_ignore_ascii_case(text))
}

fn refusal(parser: &Parser) -> Error {
    let word = |n| parser.peek_nth_token_ref(n).to_string().to_uppercase();
    let verb = word(0);
    if !REFUSED.contains(&verb.as_str()) {
        let found = parser.peek_token_ref();
        let hint = did_you_mean(&verb, ACCEPTED.iter().copied());
        return Error::invalid(format!("Syntax error: no statement starts with {found}{}.{hint}", found.span.start));
    }
    let mut words = vec![verb];
    if ["ALTER", "ANALYZE", "CREATE", "DESC", "DESCRIBE", "DROP", "SET", "SHOW", "START"].contains(&words[0].as_str()) {
        const MODIFIERS: [&str; 7] = ["OR", "REPLACE", "TEMP", "TEMPORARY", "GLOBAL", "EXTERNAL", "MATERIALIZED"];
        let modifiers = (1..5).take_while(|&n| MODIFIERS.contains(&word(n).as_str())).count();
        words.extend((1..=modifiers + 1).map(word));
    }
    Error::unsupported(words.join(" "))
}

/// `WITH` starts a query or a write.
fn with(parser: &mut Parser) -> Result<Statement> {
    let with = query::with(parser)?;
    let mut statement = statement_after_with(parser)?;
    let own = match &mut statement {
        Statement::Insert(insert) => &mut insert.query.with,
        Statement::Query(query) => &mut query.with,
        Statement::Change(change) => &mut change.with,
        _ => return Err(Error::invalid("Syntax error: WITH must be followed by a query or a write")),
    };
    match own {
        Some(inner) => drop(inner.cte_tables.splice(0..0, with.into_iter().flat_map(|with| with.cte_tables))),
        none => *none = with,
    }
    Ok(statement)
}

fn statement_after_with(parser: &mut Parser) -> Result<Statement> {
    if parser.peek_keyword(K::WITH) || parser.peek_keyword(K::EXPLAIN) {
        return Ok(parser.expected_ref("a query or a write", parser.peek_token_ref())?);
    }
    statement(parser)
}

fn explain(parser: &mut Parser) -> Result<Statement> {
    parser.advance_token();
    let analyze = parser.parse_keyword(K::ANALYZE);
    if ["extended", "formatted", "verbose"].iter().any(|word| peek_word(parser, word)) {
        parser.advance_token();
    }
    if !parser.peek_keyword(K::EXPLAIN)
        && let Statement::Query(query) = statement(parser)?
    {
        return Ok(Statement::Explain { analyze, query });
    }
    Err(Error::unsupported("EXPLAIN of anything but a query"))
}

fn insert(parser: &mut Parser) -> Result<Statement> {
    parser.advance_token();
    let overwrite = parser.expect_one_of_keywords(&[K::INTO, K::OVERWRITE])? == K::OVERWRITE;
    if overwrite && matches!(parser.peek_nth_token_ref(1).token, Token::SingleQuotedString(_))
        || parser.parse_keywords(&[K::LOCAL, K::DIRECTORY])
    {
        return Err(Error::unsupported("INSERT OVERWRITE DIRECTORY"));
    }
    let _ = parser.parse_keyword(K::TABLE);
    let table = name(parser)?;
    let mut columns = column_list(parser)?;
    let partition = optional_partition(parser)?;
    if parser.peek_keyword(K::IF) || parser.peek_keyword(K::REPLACE) {
        return Err(Error::unsupported("INSERT with IF NOT EXISTS or REPLACE WHERE"));
    }
    if columns.is_empty() {
        columns = column_list(parser)?;
    }
    let by_name = columns.is_empty() && parser.parse_keywords(&[K::BY, K::NAME]);
    let query = query::query(parser)?;
    Ok(Statement::Insert(Box::new(Insert { table, overwrite, partition, columns, by_name, query })))
}

/// `(a, b)`, unless the parenthesis opens a query.
fn column_list(parser: &mut Parser) -> Result<Vec<String>> {
    if parser.peek_token_ref().token != Token::LParen
        || !matches!(parser.peek_nth_token_ref(2).token, Token::Comma | Token::RParen)
    {
        return Ok(Vec::new());
    }
    parser.advance_token();
    let columns = parser.parse_comma_separated(|parser| Ok(parser.parse_identifier()?.value))?;
    parser.expect_token(&Token::RParen)?;
    Ok(columns)
}

fn optional_partition(parser: &mut Parser) -> Result<ddl::PartitionSpec> {
    if parser.parse_keyword(K::PARTITION) { ddl::parse_partition_spec(parser) } else { Ok(Vec::new()) }
}

fn call(parser: &mut Parser) -> Result<Statement> {
    parser.advance_token();
    let procedure = name(parser)?;
    parser.expect_token(&Token::LParen)?;
    let argument = |parser: &mut Parser| {
        let mut name = None;
        if parser.peek_nth_token_ref(1).token == Token::RArrow {
            name = Some(parser.parse_identifier()?.value);
            parser.advance_token();
        }
        Ok((name, parser.parse_expr()?))
    };
    let arguments = parser.parse_comma_separated0(argument, Token::RParen)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Statement::Call(Call { procedure, arguments }))
}

/// A name of one or more parts.
pub(super) fn name(parser: &mut Parser) -> Result<Vec<String>> {
    let mut parts = vec![parser.parse_identifier()?.value];
    while parser.consume_token(&Token::Period) {
        parts.push(parser.parse_identifier()?.value);
    }
    Ok(parts)
}

pub(crate) fn name_parts(name: &ast::ObjectName) -> Vec<String> {
    name.0.iter().map(|part| part.as_ident().map_or_else(|| part.to_string(), |ident| ident.value.clone())).collect()
}

/// An expression given as a string, as to a procedure.
pub(crate) fn parse_expression(text: &str) -> Result<ast::Expr> {
    let expression =
        tokenize(text, Escapes::Backslash).and_then(|Lexed { mut tokens, parameters, backslash_escapes, .. }| {
            if !parameters.is_empty() {
                return Err(Error::invalid("it cannot have parameters"));
            }
            tokens::check_depth(&tokens)?;
            tokens::settle_double_quotes(&mut tokens, backslash_escapes)?;
            with_parser(tokens, |parser| {
                let expression = parser.parse_expr()?;
                parser.expect_token(&Token::EOF)?;
                Ok(expression)
            })
        });
    expression.map_err(|error| error.context(format!("'{text}' is not an expression")))
}

/// A table name given as a string, as to a procedure.
pub(crate) fn parse_name(text: &str) -> Result<Vec<String>> {
    let parts = tokenize(text, Escapes::None).and_then(|lexed| {
        with_parser(lexed.tokens, |parser| {
            let parts = name(parser)?;
            parser.expect_token(&Token::EOF)?;
            Ok(parts)
        })
    });
    parts.map_err(|error| error.context(format!("'{text}' is not a table name")))
}
