//! UPDATE, DELETE and MERGE.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int32Type;
use futures::TryStreamExt;
use paimon_storage::write::{ChangeIntent, Repeats, RowChange, RowChanges};
use paimon_storage::{Table, TableView};

use super::parameters::{Bound, Inferred, inferred};
use super::target;
use crate::engine::bind::{Binder, BoundChange, Context, Parameters, Target};
use crate::engine::scan::PaimonTable;
use crate::engine::source::Sources;
use crate::sql::Parsed;
use crate::sql::change::{Action, Change, When};
use crate::{Error, Result, Session};

pub(super) async fn describe(session: &Session, parsed: &Parsed, change: &Change) -> Result<Inferred> {
    let table = target::open(session, &change.table).await?;
    let run = Run::new(session, parsed, change, table, Parameters::Unknown).await?;
    let mut binder = Binder::new(&run.context, &run.sources, Parameters::Unknown);
    run.bind(&mut binder)?;
    Ok(inferred(&binder, parsed))
}

/// Returns how many rows were inserted, updated or deleted.
pub(super) async fn execute(session: &Session, parsed: &Parsed, change: &Change, bound: &Bound) -> Result<u64> {
    let Some(first) = bound.rows().next() else { return Ok(0) };
    // Taking turns spares this process's own statements from rerunning on account of one another.
    let _turn = if session.is_in_transaction() { None } else { Some(session.take_turn(&change.table).await?) };
    target::rerun_on_conflict(session, &change.table, |table| async {
        Run::new(session, parsed, change, table, first).await?.apply(bound, first).await
    })
    .await
}

/// One try at a statement, against one snapshot.
struct Run<'a> {
    session: &'a Session,
    change: &'a Change,
    context: Context,
    sources: Sources,
    view: TableView,
    /// Whether the source or a subquery reads the target too.
    reads_target: bool,
}

impl<'a> Run<'a> {
    async fn new(
        session: &'a Session,
        parsed: &Parsed,
        change: &'a Change,
        table: Table,
        parameters: Parameters<'_>,
    ) -> Result<Self> {
        let context = session.context();
        let (sources, view) = Sources::load_beside(session, &context, change, &parsed.hints, parameters, table).await?;
        let reads_target = sources.snapshot_read(&view.table).is_some();
        Ok(Self { session, change, context, sources, view, reads_target })
    }

    fn bind(&self, binder: &mut Binder) -> Result<(BoundChange, Arc<PaimonTable>)> {
        let (catalog, name) = self.session.resolve_table(&self.change.table)?;
        let provider = Arc::new(PaimonTable::with_row_ids(self.view.clone()));
        let name = vec![catalog.name().to_owned(), name.database, name.table];
        let target = Target { name, schema: self.view.table.schema(), provider: provider.clone() };
        Ok((binder.change(self.change, target)?, provider))
    }

    async fn apply(&self, bound: &Bound, first: Parameters<'_>) -> Result<u64> {
        let (sample, _) = self.bind(&mut Binder::new(&self.context, &self.sources, first))?;
        let deletes = self.change.clauses.iter().any(|clause| matches!(clause.action, Action::Delete));
        let intent =
            ChangeIntent { deletes, repeats: self.repeats(&sample, bound.row_count())?, updated: sample.updated };
        let mut changes = RowChanges::new(self.view.clone(), &intent).await?;
        for parameters in bound.rows() {
            if let Err(error) = self.apply_row(&mut changes, parameters, bound.row_count() == 1).await {
                changes.abort().await;
                return Err(error);
            }
        }
        Ok(changes.commit().await?)
    }

    /// All rows of parameters see the same snapshot, so none may depend on what an earlier one does.
    fn repeats(&self, bound: &BoundChange, parameter_rows: usize) -> Result<Repeats> {
        let mut matched = self.change.clauses.iter().filter(|clause| clause.when == When::Matched);
        let just_deletes =
            matched.next().is_some_and(|first| matches!(first.action, Action::Delete) && first.condition.is_none());
        let is_merge = self.change.source.is_some();
        let selects_by_updated =
            bound.filtered.as_ref().is_none_or(|read| read.iter().any(|c| bound.updated.contains(c)));
        if parameter_rows > 1
            && (is_merge || self.reads_target || self.sources.parameterized || !just_deletes && selects_by_updated)
        {
            return Err(Error::unsupported(
                "A batch of parameters for a MERGE, or for a statement whose earlier runs could change what later ones read,",
            ));
        }
        Ok(match (is_merge, parameter_rows) {
            (false, 1) => Repeats::Impossible,
            _ if just_deletes => Repeats::Ignored,
            (true, _) => Repeats::Refused("A row of the target matches more than one row of the source"),
            (false, _) => Repeats::Refused("Two rows of parameters update the same row: send them one after the other"),
        })
    }

    async fn apply_row(&self, changes: &mut RowChanges, parameters: Parameters<'_>, is_only: bool) -> Result<()> {
        let (bound, provider) = self.bind(&mut Binder::new(&self.context, &self.sources, parameters))?;
        let executor = self.session.executor();
        let planned = executor.prepare(bound.relation.plan.clone(), bound.relation.schema()).await?;
        // There is none if the optimizer saw that no row can match.
        let scan = provider.planned_scan();
        let partition_columns = self.view.table.schema().partition_columns()?;
        let by_partition =
            bound.filtered.is_some_and(|read| read.iter().all(|column| partition_columns.contains(column)));
        if let Some(scan) = scan.filter(|_| is_only && by_partition && bound.updated.is_empty())
            && changes.delete_partitions(scan).await?
        {
            return Ok(());
        }
        changes.depend_on(scan.filter(|_| !self.reads_target));
        let mut rows = executor.start(planned)?;
        self.session.report(&rows.progress);
        while let Some(mut batch) = rows.stream.try_next().await? {
            let (clauses, ids) = (batch.remove_column(0), batch.remove_column(0));
            let change_of =
                |number: &i32| match usize::try_from(*number).ok().and_then(|number| self.change.clauses.get(number)) {
                    Some(clause) => match clause.action {
                        Action::Delete => RowChange::Delete,
                        Action::Update(_) => RowChange::Update,
                        Action::Insert(_) => RowChange::Insert,
                    },
                    None => RowChange::Keep,
                };
            let kinds: Vec<_> = clauses.as_primitive::<Int32Type>().values().iter().map(change_of).collect();
            changes.apply(scan, &ids, &kinds, &batch).await?;
        }
        Ok(())
    }
}
