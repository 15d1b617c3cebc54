//! Preparing and executing statements.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::Session;
use crate::sql::{self, Parsed, Statement};
use crate::{Outcome, Result, Watcher, command};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatementKind {
    /// Returns rows and changes nothing.
    Query,
    /// Changes tables or databases and returns a count.
    Update,
    /// Changes the session (USE, SET, RESET) and returns a count of 0.
    SessionChange,
}

/// A parsed statement, which any session may execute any number of times.
///
/// It holds no plan: each execution binds its values as literals against the tables as they then are, which is what
/// lets the scan prune, and costs far less than the optimizing that only execution does.
pub struct Prepared {
    parsed: Parsed,
    result: Option<SchemaRef>,
    parameters: SchemaRef,
}

impl Prepared {
    pub fn kind(&self) -> StatementKind {
        match &self.parsed.statement {
            Statement::CreateView(view) if view.temporary => StatementKind::SessionChange,
            Statement::Session(_) => StatementKind::SessionChange,
            _ if self.result.is_some() => StatementKind::Query,
            _ => StatementKind::Update,
        }
    }

    /// The columns of the result; `None` unless this is a query.
    pub fn result_schema(&self) -> Option<&SchemaRef> {
        self.result.as_ref()
    }

    /// One nullable field per parameter, in binding order.
    pub fn parameter_schema(&self) -> &SchemaRef {
        &self.parameters
    }
}

impl Session {
    /// Parses one statement and works out its result and parameters, changing nothing.
    pub async fn prepare(&self, sql: &str) -> Result<Prepared> {
        let parsed = sql::parse(sql, self.state().escapes())?;
        let (result, parameters) = command::describe(self, &parsed).await?;
        Ok(Prepared { parsed, result, parameters })
    }

    /// Runs the statement once per row of `parameters`, whose columns bind by position. Writes make one commit.
    pub async fn execute(
        &self,
        prepared: &Prepared,
        parameters: &[RecordBatch],
        watcher: Option<Watcher>,
    ) -> Result<Outcome> {
        match prepared.kind() {
            StatementKind::SessionChange => command::execute(self, &prepared.parsed, parameters).await,
            // A SET that arrives meanwhile must not change the statement halfway.
            _ => command::execute(&Self { watcher, ..self.fork() }, &prepared.parsed, parameters).await,
        }
    }
}
