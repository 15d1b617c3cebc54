//! Preparing and executing statements.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use super::oversight::shown_text;
use super::{Role, Session, Transaction};
use crate::sql::ddl::Ddl;
use crate::sql::{self, Control, Parsed, Statement};
use crate::{Outcome, Result, Watcher, Work, command};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatementKind {
    /// Returns rows and changes nothing.
    Query,
    /// Changes tables or databases and returns a count.
    Update,
    /// Changes the session (USE, SET, RESET) and returns a count of 0.
    SessionChange,
    /// Starts a transaction that the session must remember, and returns a count of 0.
    Begin,
}

/// A parsed statement, which any session may execute any number of times.
///
/// It holds no plan: each execution binds its values as literals against the tables as they then are, which is what
/// lets the scan prune, and costs far less than the optimizing that only execution does.
pub struct Prepared {
    parsed: Parsed,
    shown: Arc<str>,
    result: Option<SchemaRef>,
    parameters: SchemaRef,
}

impl Prepared {
    pub fn kind(&self) -> StatementKind {
        match &self.parsed.statement {
            Statement::CreateView(view) if view.temporary => StatementKind::SessionChange,
            Statement::Session(_) => StatementKind::SessionChange,
            Statement::Query(_) => StatementKind::Query,
            Statement::Transaction(Control::Begin(_)) => StatementKind::Begin,
            _ if self.result.is_some() => StatementKind::Query,
            _ => StatementKind::Update,
        }
    }

    fn work(&self) -> Work {
        match &self.parsed.statement {
            Statement::Query(_)
            | Statement::Explain { .. }
            | Statement::DescribeQuery(_)
            | Statement::ShowSettings(_)
            | Statement::Session(_)
            | Statement::Ddl(Ddl::Show(_) | Ddl::RefreshTable { .. }) => Work::Query,
            Statement::Insert(_) | Statement::Change(_) | Statement::CreateAs { .. } | Statement::Truncate { .. } => {
                Work::Write
            }
            Statement::Ddl(_) | Statement::CreateView(_) | Statement::DropView { .. } => Work::Define,
            Statement::Call(_) => Work::Call,
            Statement::Kill(_) => Work::Kill,
            Statement::Transaction(Control::Commit) => Work::Commit,
            Statement::Transaction(_) => Work::Query,
        }
    }

    fn role(&self, session: &Session) -> Role {
        match &self.parsed.statement {
            Statement::Transaction(_) => Role::Controls,
            Statement::Insert(_) | Statement::Change(_) | Statement::Truncate { .. } => Role::Writes,
            Statement::Kill(_) | Statement::ShowSettings(_) => Role::Apart,
            Statement::DropView { name, .. } | Statement::Ddl(Ddl::DropTable { name, .. }) if matches!(&name[..], [name] if session.temporary_view(name).is_some()) => {
                Role::Apart
            }
            _ if self.kind() == StatementKind::SessionChange => Role::Apart,
            _ if self.work() == Work::Query => Role::Reads,
            _ => Role::Commits,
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
        self.prepare_statement(sql, true).await
    }

    /// For a statement that is executed at once. A query's result is left unknown, which spares a look at its tables.
    pub async fn prepare_to_run(&self, sql: &str) -> Result<Prepared> {
        self.prepare_statement(sql, false).await
    }

    async fn prepare_statement(&self, sql: &str, needs_result: bool) -> Result<Prepared> {
        let shown = shown_text(sql);
        let (statement, session) = self.begin(Work::Prepare, shown.clone());
        let prepare = async {
            self.state().refuse_substitution(sql)?;
            let parsed = sql::parse(sql, session.state().escapes())?;
            if !needs_result && matches!(parsed.statement, Statement::Query(_)) && parsed.parameters.is_empty() {
                return Ok(Prepared { parsed, shown, result: None, parameters: Arc::new(Schema::empty()) });
            }
            let (result, parameters) = command::describe(&session, &parsed).await?;
            Ok(Prepared { parsed, shown, result, parameters })
        };
        statement.complete(prepare, |_| 0).await
    }

    /// Runs the statement once per row of `parameters`, whose columns bind by position. Writes make one commit.
    ///
    /// It is part of `transaction`, or else of the one that SQL began in this session, if there is one.
    pub async fn execute(
        &self,
        prepared: &Prepared,
        parameters: &[RecordBatch],
        watcher: Option<Watcher>,
        transaction: Option<Arc<Transaction>>,
    ) -> Result<Outcome> {
        let (statement, fork) = self.begin(prepared.work(), prepared.shown.clone());
        let run = async {
            let joined = Self { watcher, ..fork }.join(transaction, prepared.role(self)).await?;
            let session = if prepared.kind() == StatementKind::SessionChange { self } else { &joined.session };
            command::execute(session, &prepared.parsed, parameters).await
        };
        statement.execute(run).await
    }
}
