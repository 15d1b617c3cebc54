//! SHOW and DESCRIBE.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::tokens::{Tokens, parse_partition_spec, property_key};
use super::{DATABASE, Name, Show};
use crate::error::{Error, Result};

pub(super) fn parse(parser: &mut Parser) -> Result<Option<Show>> {
    let show = if parser.eat("SHOW CATALOGS") {
        Show::Catalogs { pattern: pattern(parser)? }
    } else if parser.eat_any(&["SHOW CURRENT NAMESPACE", "SHOW CURRENT DATABASE", "SHOW CURRENT SCHEMA"]) {
        Show::CurrentDatabase
    } else if parser.eat_any(&["SHOW DATABASES", "SHOW SCHEMAS", "SHOW NAMESPACES"]) {
        let catalog = parser.eat_any(&["IN", "FROM"]).then(|| parser.name()).transpose()?;
        Show::Databases { catalog, pattern: pattern(parser)? }
    } else if parser.eat("SHOW TABLES") {
        Show::Tables { database: container(parser)?, pattern: pattern(parser)? }
    } else if parser.eat("SHOW VIEWS") {
        Show::Views { database: container(parser)?, pattern: pattern(parser)? }
    } else if parser.eat("SHOW TABLE EXTENDED") {
        let show = Show::TablesExtended { database: container(parser)?, pattern: pattern(parser)? };
        if parser.at("PARTITION") {
            return Err(Error::unsupported("SHOW TABLE EXTENDED with PARTITION"));
        }
        show
    } else if parser.eat_any(&["SHOW FUNCTIONS", "SHOW ALL FUNCTIONS", "SHOW SYSTEM FUNCTIONS"]) {
        Show::Functions { user: false, pattern: function_pattern(parser)? }
    } else if parser.eat("SHOW USER FUNCTIONS") {
        Show::Functions { user: true, pattern: function_pattern(parser)? }
    } else if describes_query(parser) && parser.eat_any(&["DESCRIBE FUNCTION", "DESC FUNCTION"]) {
        modifier(parser, &["EXTENDED"]);
        Show::DescribeFunction { name: if parser.at_string() { parser.string()? } else { parser.name()? } }
    } else if parser.eat("SHOW COLUMNS") {
        columns(parser)?
    } else if parser.eat("SHOW TAGS") {
        Show::Tags { table: parser.dotted_name()? }
    } else if parser.eat("SHOW PARTITIONS") {
        let table = parser.dotted_name()?;
        let partition = if parser.eat("PARTITION") { parse_partition_spec(parser)? } else { Vec::new() };
        Show::Partitions { table, partition }
    } else if parser.eat("SHOW TBLPROPERTIES") {
        let table = parser.dotted_name()?;
        let key = parser.consume_token(&Token::LParen).then(|| property_key(parser)).transpose()?;
        if key.is_some() {
            parser.expect_token(&Token::RParen)?;
        }
        Show::Properties { table, key }
    } else if parser.eat("SHOW CREATE TABLE") {
        Show::CreateTable { table: parser.dotted_name()? }
    } else if (parser.at("DESCRIBE") || parser.at("DESC")) && !describes_query(parser) {
        parser.advance_token();
        describe(parser)?
    } else {
        return Ok(None);
    };
    Ok(Some(show))
}

fn container(parser: &mut Parser) -> Result<Name> {
    if parser.eat_any(&["IN", "FROM"]) { parser.dotted_name() } else { Ok(Vec::new()) }
}

fn pattern(parser: &mut Parser) -> Result<Option<String>> {
    (parser.eat("LIKE") || parser.at_string()).then(|| parser.string()).transpose()
}

/// Functions belong to no database, and a bare name is a pattern too.
fn function_pattern(parser: &mut Parser) -> Result<Option<String>> {
    container(parser)?;
    parser.eat("LIKE");
    (!parser.at_end()).then(|| if parser.at_string() { parser.string() } else { parser.name() }).transpose()
}

fn columns(parser: &mut Parser) -> Result<Show> {
    let table = container(parser)?;
    if table.is_empty() {
        return parser.unexpected("FROM or IN");
    }
    let database = container(parser)?;
    if table.len() > 1 && !database.is_empty() {
        return Err(Error::invalid("SHOW COLUMNS names the database twice"));
    }
    Ok(Show::Columns { table: [database, table].concat() })
}

/// Consumes `DESCRIBE [QUERY]` if a query follows.
pub(crate) fn eat_describe_query(parser: &mut Parser) -> bool {
    let is_function = parser.at("DESCRIBE FUNCTION") || parser.at("DESC FUNCTION");
    let found = !is_function && describes_query(parser) && parser.eat_any(&["DESCRIBE", "DESC"]);
    if found {
        parser.eat("QUERY");
    }
    found
}

/// Whether what follows DESCRIBE is a query or a function, and not a table of such a name.
fn describes_query(parser: &Parser) -> bool {
    let starts = ["QUERY", "SELECT", "WITH", "VALUES", "FROM", "FUNCTION"];
    match &parser.peek_nth_token_ref(1).token {
        Token::Word(word) if word.quote_style.is_none() => {
            starts.iter().any(|start| word.value.eq_ignore_ascii_case(start)) && !ends_name(parser, 2)
        }
        token => *token == Token::LParen,
    }
}

fn ends_name(parser: &Parser, ahead: usize) -> bool {
    matches!(parser.peek_nth_token_ref(ahead).token, Token::EOF | Token::SemiColon | Token::Period)
}

/// Consumes one of `words` unless it is itself the name being described.
fn modifier(parser: &mut Parser, words: &[&str]) -> bool {
    !ends_name(parser, 1) && parser.eat_any(words)
}

fn describe(parser: &mut Parser) -> Result<Show> {
    if modifier(parser, DATABASE) {
        let extended = modifier(parser, &["EXTENDED"]);
        return Ok(Show::DescribeDatabase { name: parser.dotted_name()?, extended });
    }
    modifier(parser, &["TABLE"]);
    let extended = modifier(parser, &["EXTENDED", "FORMATTED"]);
    let table = parser.dotted_name()?;
    if parser.at("PARTITION") && !ends_name(parser, 1) {
        Err(Error::unsupported("DESCRIBE with PARTITION"))
    } else if parser.at_end() {
        Ok(Show::DescribeTable { table, extended })
    } else {
        Ok(Show::DescribeColumn { table, column: parser.name()? })
    }
}
