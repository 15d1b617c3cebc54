//! BEGIN, COMMIT, ROLLBACK and savepoints, in the spellings of the standard, PostgreSQL and MySQL.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use paimon_storage::transaction::Isolation;

use super::ddl::tokens::Tokens;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) enum Control {
    Begin(Modes),
    Set(Modes),
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    Release(String),
}

/// `None` is what the statement leaves unsaid.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Modes {
    pub isolation: Option<Isolation>,
    pub read_only: Option<bool>,
}

/// `None` for any other statement.
pub(super) fn parse(parser: &mut Parser) -> Result<Option<Control>> {
    const NOISE: [&str; 2] = ["TRANSACTION", "WORK"];
    Ok(Some(if parser.eat("START TRANSACTION") {
        Control::Begin(modes(parser)?)
    } else if parser.eat("BEGIN") {
        parser.eat_any(&NOISE);
        Control::Begin(modes(parser)?)
    } else if parser.eat("SET TRANSACTION") {
        if parser.at_end() {
            return parser.unexpected("ISOLATION LEVEL, READ ONLY or READ WRITE");
        }
        Control::Set(modes(parser)?)
    } else if parser.eat_any(&["COMMIT", "END"]) {
        parser.eat_any(&NOISE);
        refuse_chain(parser)?;
        Control::Commit
    } else if parser.eat_any(&["ROLLBACK", "ABORT"]) {
        parser.eat_any(&NOISE);
        refuse_chain(parser)?;
        if parser.eat("TO") { Control::RollbackTo(savepoint(parser)?) } else { Control::Rollback }
    } else if parser.eat("SAVEPOINT") {
        Control::Savepoint(parser.name()?)
    } else if parser.eat("RELEASE") {
        Control::Release(savepoint(parser)?)
    } else {
        return Ok(None);
    }))
}

fn modes(parser: &mut Parser) -> Result<Modes> {
    let mut modes = Modes::default();
    while !parser.at_end() {
        let is_repeated = if parser.eat("ISOLATION LEVEL") {
            modes.isolation.replace(isolation(parser)?).is_some()
        } else if parser.eat("READ ONLY") {
            modes.read_only.replace(true).is_some()
        } else if parser.eat("READ WRITE") {
            modes.read_only.replace(false).is_some()
        } else {
            return parser.unexpected("ISOLATION LEVEL, READ ONLY or READ WRITE");
        };
        if is_repeated {
            return Err(Error::invalid("The isolation level or the access mode is given twice"));
        }
        let _ = parser.consume_token(&Token::Comma);
    }
    Ok(modes)
}

fn isolation(parser: &mut Parser) -> Result<Isolation> {
    // The standard lets a level be stricter than asked.
    if parser.eat_any(&["READ COMMITTED", "READ UNCOMMITTED"]) {
        Ok(Isolation::ReadCommitted)
    } else if parser.eat_any(&["REPEATABLE READ", "SNAPSHOT"]) {
        Ok(Isolation::RepeatableRead)
    } else if parser.at("SERIALIZABLE") {
        Err(Error::unsupported("The isolation level SERIALIZABLE, unlike REPEATABLE READ,"))
    } else {
        parser.unexpected("READ COMMITTED or REPEATABLE READ")
    }
}

fn refuse_chain(parser: &mut Parser) -> Result<()> {
    parser.eat("AND NO CHAIN");
    if parser.at("AND CHAIN") { Err(Error::unsupported("AND CHAIN")) } else { Ok(()) }
}

/// A name, after the optional word SAVEPOINT.
fn savepoint(parser: &mut Parser) -> Result<String> {
    if matches!(parser.peek_nth_token_ref(1).token, Token::Word(_)) {
        parser.require("SAVEPOINT")?;
    }
    parser.name()
}
