//! What a statement says, before any name is looked up.

use std::sync::Arc;

use super::change::Change;
use super::ddl::{CreateTable, Ddl, PartitionSpec};
use super::{CreateView, Escapes, Location, ast};

#[derive(Debug)]
pub(crate) struct Parsed {
    pub statement: Statement,
    pub hints: Vec<Hint>,
    /// The names of the parameters, in binding order. The tree spells each as `$1`, `$2` and so on.
    pub parameters: Vec<String>,
    pub text: Text,
}

/// What was parsed.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Text {
    pub sql: Arc<str>,
    pub escapes: Escapes,
}

/// `/*+ OPTIONS('key' = 'value') */`
#[derive(Debug)]
pub(crate) struct Hint {
    /// The start of the token that the hint follows.
    pub after: Location,
    pub options: Vec<(String, String)>,
}

#[derive(Debug)]
pub(crate) enum Statement {
    Query(Box<ast::Query>),
    Explain {
        analyze: bool,
        query: Box<ast::Query>,
    },
    DescribeQuery(Box<ast::Query>),
    CreateView(Box<CreateView>),
    DropView {
        name: Vec<String>,
        if_exists: bool,
    },
    Insert(Box<Insert>),
    Change(Box<Change>),
    CreateAs {
        create: Box<CreateTable>,
        query: Box<ast::Query>,
    },
    Truncate {
        table: Vec<String>,
        partition: PartitionSpec,
    },
    Call(Call),
    /// `KILL QUERY 'id'`
    Kill(String),
    Ddl(Ddl),
    /// `SET` or `SET key`.
    ShowSettings(Option<String>),
    Session(SessionChange),
    Transaction(super::Control),
}

impl Statement {
    /// The query whose rows it returns, explains or writes.
    pub fn query(&self) -> Option<&ast::Query> {
        match self {
            Self::Query(query) | Self::Explain { query, .. } | Self::CreateAs { query, .. } => Some(query),
            Self::Insert(insert) => Some(&insert.query),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Insert {
    pub table: Vec<String>,
    pub overwrite: bool,
    pub partition: PartitionSpec,
    /// Empty if the statement lists none.
    pub columns: Vec<String>,
    pub by_name: bool,
    pub query: Box<ast::Query>,
}

#[derive(Debug)]
pub(crate) struct Call {
    pub procedure: Vec<String>,
    pub arguments: Vec<(Option<String>, ast::Expr)>,
}

#[derive(Debug)]
pub(crate) enum SessionChange {
    /// A catalog, a database, or both.
    Use(Vec<String>),
    UseCatalog(String),
    Set {
        key: String,
        value: String,
    },
    /// `None` is `SET TIME ZONE LOCAL`.
    SetTimeZone(Option<String>),
    /// `None` resets everything.
    Reset(Option<String>),
}
