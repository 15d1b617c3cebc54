//! CREATE DATABASE and CREATE TABLE.

use datafusion::sql::sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use paimon_storage::catalog::{CreateMode, LOCATION_OPTION};

use super::tokens::{Tokens, comment, properties};
use super::{Column, CreateTable, Ddl, parse_type};
use crate::error::{Error, Result};

/// Spark's clauses that have no meaning for a Paimon table here, and what to do instead.
const REFUSED_CLAUSES: &[(&str, &str)] = &[
    ("CLUSTERED BY", "set the table properties 'bucket' and 'bucket-key'"),
    ("STORED AS", "set the table property 'file.format'"),
    ("STORED BY", "every table is a Paimon table"),
    ("ROW FORMAT", "set the table property 'file.format'"),
    ("SKEWED BY", "use PARTITIONED BY"),
];

pub(super) fn database(parser: &mut Parser) -> Result<Ddl> {
    let if_not_exists = parser.eat("IF NOT EXISTS");
    let name = parser.dotted_name()?;
    let mut all = Vec::new();
    loop {
        if let Some(text) = comment(parser)? {
            all.push(("comment".to_owned(), text));
        } else if parser.eat_any(&["WITH DBPROPERTIES", "WITH PROPERTIES"]) {
            all.extend(properties(parser)?);
        } else if parser.eat("LOCATION") {
            all.push((LOCATION_OPTION.to_owned(), parser.string()?));
        } else {
            return Ok(Ddl::CreateDatabase { name, if_not_exists, properties: all });
        }
    }
}

pub(super) fn table(parser: &mut Parser) -> Result<Option<CreateTable>> {
    let is_external = parser.at("CREATE EXTERNAL TABLE");
    let mode = if parser.eat_any(&["CREATE TABLE IF NOT EXISTS", "CREATE EXTERNAL TABLE IF NOT EXISTS"]) {
        CreateMode::IfNotExists
    } else if parser.eat_any(&["CREATE TABLE", "CREATE EXTERNAL TABLE"]) {
        CreateMode::Create
    } else if parser.eat("CREATE OR REPLACE TABLE") {
        CreateMode::OrReplace
    } else if parser.eat("REPLACE TABLE") {
        CreateMode::Replace
    } else {
        let refused = ["CREATE TEMPORARY TABLE", "CREATE TEMP TABLE"];
        return refused
            .into_iter()
            .find(|words| parser.at(words))
            .map_or(Ok(None), |words| Err(Error::unsupported(words)));
    };
    if parser.at("IF NOT EXISTS") {
        return Err(Error::invalid("REPLACE and IF NOT EXISTS cannot be used together"));
    }
    let mut table = CreateTable { name: parser.dotted_name()?, mode, ..CreateTable::default() };
    if parser.eat("LIKE") {
        table.like = Some(parser.dotted_name()?);
    } else if parser.at_token(&Token::LParen) && !at_query(parser) {
        parser.parenthesised(|parser| element(parser, &mut table))?;
    }
    clauses(parser, &mut table)?;
    if is_external && !table.properties.iter().any(|(key, _)| key == LOCATION_OPTION) {
        return Err(Error::invalid("CREATE EXTERNAL TABLE needs a LOCATION"));
    }
    if table.like.is_none() && (parser.eat("AS") || at_query(parser)) {
        if !table.columns.is_empty() {
            return Err(Error::invalid(
                "CREATE TABLE AS takes its columns from the query, so it cannot list their types",
            ));
        }
        table.as_query = true;
    }
    Ok(Some(table))
}

/// Whether a query starts here. Spark lets the `AS` before it be left out.
fn at_query(parser: &Parser) -> bool {
    let parentheses = usize::from(parser.at_token(&Token::LParen));
    matches!(&parser.peek_nth_token_ref(parentheses).token, Token::Word(word) if word.quote_style.is_none()
        && (word.value.eq_ignore_ascii_case("SELECT")
            || parentheses == 0 && ["WITH", "VALUES"].iter().any(|start| word.value.eq_ignore_ascii_case(start))))
}

/// A column, or a primary key written as in standard SQL.
fn element(parser: &mut Parser, table: &mut CreateTable) -> Result<()> {
    if parser.eat("PRIMARY KEY") {
        let keys = parser.parenthesised(Tokens::name)?;
        return primary_key(parser, table, keys);
    }
    let column = column(parser)?;
    if parser.eat("PRIMARY KEY") {
        primary_key(parser, table, vec![column.name.clone()])?;
    }
    table.columns.push(column);
    Ok(())
}

fn primary_key(parser: &mut Parser, table: &mut CreateTable, keys: Vec<String>) -> Result<()> {
    if !table.primary_keys.is_empty() {
        return Err(Error::invalid("A table has only one PRIMARY KEY; list its columns together: PRIMARY KEY (a, b)"));
    }
    parser.eat("NOT ENFORCED");
    table.primary_keys = keys;
    Ok(())
}

fn column(parser: &mut Parser) -> Result<Column> {
    let name = parser.name()?;
    column_definition(parser, name)
}

/// The type of the column `name` and what follows it, in any order.
pub(super) fn column_definition(parser: &mut Parser, name: String) -> Result<Column> {
    let mut column = Column { name, data_type: parse_type(parser)?, comment: None, default: None };
    loop {
        if parser.eat("NOT NULL") {
            column.data_type.nullable = false;
        } else if column.comment.is_none() && parser.at("COMMENT") {
            column.comment = comment(parser)?;
        } else if column.default.is_none() && parser.eat("DEFAULT") {
            // A whole expression would swallow a following NOT NULL.
            column.default = Some(parser.parse_subexpr(GenericDialect.prec_value(Precedence::Eq))?);
        } else if parser.at("GENERATED ALWAYS") {
            return Err(Error::unsupported("A generated column"));
        } else if !(column.data_type.nullable && parser.eat("NULL")) {
            return Ok(column);
        }
    }
}

fn clauses(parser: &mut Parser, table: &mut CreateTable) -> Result<()> {
    let mut seen = Vec::new();
    let known = ["USING", "COMMENT", "PARTITIONED BY", "TBLPROPERTIES", "OPTIONS", "LOCATION"];
    while let Some(clause) = known.into_iter().find(|words| parser.eat(words)) {
        if seen.contains(&clause) {
            return Err(Error::invalid(format!("The {clause} clause is given twice")));
        }
        seen.push(clause);
        match clause {
            "USING" => {
                let provider = parser.dotted_name()?.join(".");
                if !provider.eq_ignore_ascii_case("paimon") {
                    return Err(refuse(
                        &format!("USING {provider}"),
                        "write USING paimon, and set the table property 'file.format'",
                    ));
                }
            }
            "COMMENT" => table.comment = Some(parser.string()?),
            "LOCATION" => table.properties.push((LOCATION_OPTION.to_owned(), parser.string()?)),
            "PARTITIONED BY" => {
                table.partition_keys = parser.parenthesised(|parser| partition_column(parser, table))?
            }
            _ => table.properties.extend(properties(parser)?),
        }
    }
    match REFUSED_CLAUSES.iter().find(|(words, _)| parser.at(words)) {
        Some((words, hint)) => Err(refuse(words, hint)),
        None => Ok(()),
    }
}

fn partition_column(parser: &mut Parser, table: &mut CreateTable) -> Result<String> {
    let name = parser.name()?;
    if parser.at_token(&Token::LParen) {
        return Err(Error::invalid(format!("Paimon partitions by columns, not by a transform such as {name}(...)")));
    }
    if !parser.at_token(&Token::Comma) && !parser.at_token(&Token::RParen) {
        table.columns.push(column_definition(parser, name.clone())?);
    }
    Ok(name)
}

fn refuse(clause: &str, instead: &str) -> Error {
    Error::invalid(format!("{clause} is not supported: {instead}"))
}
