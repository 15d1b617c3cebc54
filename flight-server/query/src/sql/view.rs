//! CREATE VIEW and DROP VIEW.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use paimon_storage::catalog::CreateMode;

use super::ddl::tokens::{Tokens, comment, properties};
use super::ddl::{Name, Properties};
use super::{Location, Statement};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct CreateView {
    pub name: Name,
    pub temporary: bool,
    pub mode: CreateMode,
    /// Each name with its comment. Empty if the statement lists none.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    pub properties: Properties,
    /// The query as it was written.
    pub text: String,
    start: Location,
}

impl CreateView {
    /// Takes the query's text from that of the whole statement.
    pub(super) fn keep_text(&mut self, statement: &str) {
        let line: usize = statement.split_inclusive('\n').take(self.start.line as usize - 1).map(str::len).sum();
        let query: String = statement[line..].chars().skip(self.start.column as usize - 1).collect();
        self.text = query.trim_end_matches(|c: char| c == ';' || c.is_whitespace()).to_owned();
    }
}

/// Parses a statement if it is one of these, and otherwise consumes nothing.
pub(super) fn parse(parser: &mut Parser) -> Result<Option<Statement>> {
    if parser.eat("DROP VIEW") {
        let if_exists = parser.eat("IF EXISTS");
        return Ok(Some(Statement::DropView { name: parser.dotted_name()?, if_exists }));
    }
    for (verb, mode) in [("CREATE", CreateMode::Create), ("CREATE OR REPLACE", CreateMode::OrReplace)] {
        for noun in ["VIEW", "TEMP VIEW", "TEMPORARY VIEW"] {
            if parser.eat(&format!("{verb} {noun}")) {
                return Ok(Some(Statement::CreateView(Box::new(create(parser, mode, noun != "VIEW")?))));
            }
        }
    }
    Ok(None)
}

fn create(parser: &mut Parser, mut mode: CreateMode, temporary: bool) -> Result<CreateView> {
    if parser.eat("IF NOT EXISTS") {
        if mode == CreateMode::OrReplace {
            return Err(Error::invalid("CREATE VIEW cannot have both OR REPLACE and IF NOT EXISTS"));
        }
        mode = CreateMode::IfNotExists;
    }
    let name = parser.dotted_name()?;
    let column = |parser: &mut Parser| Ok((parser.name()?, comment(parser)?));
    let columns = if parser.at_token(&Token::LParen) { parser.parenthesised(column)? } else { Vec::new() };
    let (mut remark, mut listed) = (None, Vec::new());
    while !parser.eat("AS") {
        if parser.at("COMMENT") && remark.is_none() {
            remark = comment(parser)?;
        } else if listed.is_empty() && parser.eat("TBLPROPERTIES") {
            listed = properties(parser)?;
        } else if parser.at("USING") {
            return Err(Error::unsupported("A view of files (CREATE VIEW ... USING)"));
        } else {
            return parser.unexpected("AS");
        }
    }
    let start = parser.peek_token_ref().span.start;
    super::query::query(parser)?;
    Ok(CreateView { name, temporary, mode, columns, comment: remark, properties: listed, text: String::new(), start })
}
