//! Spark SQL text to a statement: characters to tokens, tokens to a tree.

pub(crate) mod change;
pub(crate) mod ddl;
mod dialect;
#[cfg(test)]
mod fuzz;
mod lexer;
mod parser;
mod query;
mod setting;
mod statement;
mod tokens;
mod transaction;
mod view;

pub(crate) use datafusion::sql::sqlparser::ast;
pub(crate) use datafusion::sql::sqlparser::tokenizer::Location;
pub(crate) use dialect::{cast_type, parse_schema};
pub(crate) use lexer::Escapes;
pub(crate) use parser::{name_parts, parse_expression, parse_name};
pub(crate) use statement::{Call, Hint, Insert, Parsed, SessionChange, Statement, Text};
pub(crate) use transaction::{Control, Modes};
pub(crate) use view::CreateView;

use crate::{Error, Result};

const MAX_STATEMENT_BYTES: usize = 16 << 20;

/// Parses one statement.
pub(crate) fn parse(text: &str, escapes: Escapes) -> Result<Parsed> {
    if text.len() > MAX_STATEMENT_BYTES {
        return Err(Error::invalid(format!(
            "The statement is longer than {} MiB. Send large data as parameters or by bulk ingest",
            MAX_STATEMENT_BYTES >> 20
        )));
    }
    let source = Text { sql: text.into(), escapes };
    if let Some(statement) = setting::parse(text)? {
        return Ok(Parsed { statement, hints: Vec::new(), parameters: Vec::new(), text: source });
    }
    let read = |escapes| {
        let mut lexed = lexer::tokenize(text, escapes)?;
        let string_ends = std::mem::take(&mut lexed.string_ends);
        Ok::<_, Error>((parser::parse(lexed, source.clone())?, string_ends))
    };
    let chosen = read(escapes);
    // Only a backslash before a quote can move the end of a string.
    if escapes == Escapes::Backslash
        && (text.contains("\\'") || text.contains("\\\""))
        && let Ok((_, standard_ends)) = read(Escapes::None)
    {
        const ADVICE: &str = "Bind the text as a parameter, write a quote as '', \
            or set spark.sql.parser.escapedStringLiterals to true if backslashes are ordinary characters";
        match &chosen {
            Ok((_, ends)) if *ends == standard_ends => {}
            Ok(_) => {
                return Err(Error::invalid(format!(
                    "The statement is ambiguous: where its strings end depends on whether a backslash escapes a quote. \
                     {ADVICE}"
                )));
            }
            Err(error) => return Err(Error::invalid(format!("{error}. A backslash escapes the next quote. {ADVICE}"))),
        }
    }
    let (mut parsed, _) = chosen?;
    if let Statement::CreateView(view) = &mut parsed.statement {
        view.keep_text(text);
    }
    Ok(parsed)
}

/// `SELECT * FROM` the table of this name.
pub(crate) fn select_all(table: &[String]) -> Result<Parsed> {
    let name = table.iter().map(|part| format!("`{}`", part.replace('`', "``")));
    parse(&format!("SELECT * FROM {}", itertools::join(name, ".")), Escapes::None)
}
