//! What each kind of statement does.

mod call;
mod change;
mod create_as;
pub(crate) mod ddl;
pub(crate) mod ingest;
mod insert;
mod parameters;
mod partition;
mod query;
mod settings;
mod target;
mod view;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use parameters::Bound;

use crate::sql::{Parsed, Statement};
use crate::{Error, Outcome, Result, Rows, Session};

/// The columns of the statement's result, if it has one, and its parameters.
pub(crate) async fn describe(session: &Session, parsed: &Parsed) -> Result<(Option<SchemaRef>, SchemaRef)> {
    let reads = matches!(
        parsed.statement,
        Statement::Query(_)
            | Statement::Explain { .. }
            | Statement::DescribeQuery(_)
            | Statement::CreateView(_)
            | Statement::Insert(_)
            | Statement::Change(_)
            | Statement::CreateAs { .. }
    );
    if !reads && !parsed.hints.is_empty() {
        return Err(Error::invalid("An OPTIONS hint applies only to a table that a query reads"));
    }
    let has_parameters = !parsed.parameters.is_empty();
    let (result, types) = match &parsed.statement {
        Statement::Query(body) => {
            query::describe(session, parsed, body).await.map(|(schema, types)| (Some(schema), types))?
        }
        Statement::Explain { query: body, .. } => {
            (Some(query::plan_schema()), query::describe(session, parsed, body).await?.1)
        }
        Statement::DescribeQuery(_) if !has_parameters => (Some(query::columns_schema()), Vec::new()),
        Statement::CreateAs { query: body, .. } if has_parameters => {
            (None, query::describe(session, parsed, body).await?.1)
        }
        Statement::Insert(statement) if has_parameters => (None, insert::describe(session, parsed, statement).await?),
        Statement::Change(statement) if has_parameters => (None, change::describe(session, parsed, statement).await?),
        Statement::Ddl(statement) if !has_parameters => (ddl::result_schema(statement), Vec::new()),
        Statement::ShowSettings(_) => (Some(settings::schema()), Vec::new()),
        Statement::Call(statement) => (call::result_schema(statement), Vec::new()),
        _ if has_parameters => return Err(Error::unsupported("A parameter in this kind of statement")),
        _ => (None, Vec::new()),
    };
    Ok((result, parameters::schema(&parsed.parameters, &types)))
}

pub(crate) async fn execute(session: &Session, parsed: &Parsed, parameters: &[RecordBatch]) -> Result<Outcome> {
    let bound = Bound::new(parsed, parameters)?;
    Ok(match &parsed.statement {
        Statement::Query(body) => Outcome::Rows(query::execute(session, parsed, body, bound).await?.rows),
        Statement::Explain { analyze, query: body } => {
            Outcome::Rows(query::explain(session, parsed, body, &bound, *analyze).await?)
        }
        Statement::DescribeQuery(body) => Outcome::Rows(query::columns(session, parsed, body).await?),
        Statement::CreateView(create) => view::create(session, create).await.map(|()| Outcome::Count(0))?,
        Statement::DropView { name, if_exists } => {
            view::drop(session, name, *if_exists).await.map(|()| Outcome::Count(0))?
        }
        Statement::Insert(statement) => Outcome::Count(insert::execute(session, parsed, statement, &bound).await?),
        Statement::Change(statement) => Outcome::Count(change::execute(session, parsed, statement, &bound).await?),
        Statement::CreateAs { create, query } => {
            Outcome::Count(create_as::execute(session, parsed, create, query, bound).await?)
        }
        Statement::Truncate { table, partition } => {
            partition::truncate(session, table, partition).await.map(|()| Outcome::Count(0))?
        }
        Statement::Call(statement) => call::execute(session, statement, &bound).await?,
        Statement::Kill(query) => session.kill(query).map(|()| Outcome::Count(0))?,
        Statement::Transaction(control) => session.control(control).await.map(|()| Outcome::Count(0))?,
        Statement::Ddl(statement) => ddl::execute(session, statement).await?,
        Statement::ShowSettings(key) => Outcome::Rows(Rows::from_batch(settings::show(session, key.as_deref())?)),
        Statement::Session(change) => settings::change(session, change).await.map(|()| Outcome::Count(0))?,
    })
}
