//! The table that a statement writes, and running the statement again when another writer gets in its way.

use std::sync::Arc;

use paimon_storage::Table;
use paimon_storage::history::branch_of_suffix;
use paimon_storage::write::Reruns;

use crate::engine::source::options::TUNING;
use crate::{Error, ErrorKind, Result, Session};

/// The table that a statement writes, under the session's options.
pub(super) async fn open(session: &Session, name: &[String]) -> Result<Table> {
    let (catalog, name) = session.resolve_table(name)?;
    let is_system = name.table.split_once('$').is_some_and(|(_, suffix)| branch_of_suffix(suffix).is_none());
    if is_system || name.table.contains('/') {
        return Err(Error::invalid(format!("`{}` can only be read: write to a table by its own name", name.table)));
    }
    let table = super::ddl::unless_view(catalog.as_ref(), &name, catalog.get_table(&name).await).await?;
    let table = session.to_write(table, catalog.as_ref());
    let mut options = session.table_options(&[catalog.name().to_owned(), name.database, name.table]);
    options.retain(|key, _| TUNING.contains(&key.as_str()));
    if options.is_empty() {
        return Ok(table);
    }
    let mut schema = table.schema().as_ref().clone();
    schema.options.0.extend(options);
    Ok(table.with_schema(Arc::new(schema)))
}

/// Runs a write to the table `name` again while other writers get in its way.
pub(super) async fn rerun_on_conflict<F: Future<Output = Result<u64>>>(
    session: &Session,
    name: &[String],
    attempt: impl Fn(Table) -> F,
) -> Result<u64> {
    // There, a conflict is the whole transaction's.
    if session.is_in_transaction() {
        return Box::pin(attempt(open(session, name).await?)).await;
    }
    let mut reruns = Reruns::default();
    loop {
        let table = open(session, name).await?;
        let error = match reruns.run(Box::pin(attempt(table.clone()))).await {
            Err(error) if error.kind() == ErrorKind::DataLoss => table.disappearance().await.map_or(error, Error::from),
            Err(error) => error,
            done => return done,
        };
        if error.kind() != ErrorKind::Aborted || !reruns.lost(&table).await {
            return Err(error);
        }
    }
}
