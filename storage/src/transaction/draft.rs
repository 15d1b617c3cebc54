//! All that a transaction has written to one table.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int8Type;
use tokio_util::sync::CancellationToken;

use super::guard::{Guard, are_unchanged};
use super::step::{Removal, Step};
use super::tip::Tip;
use super::{Pin, Scope, Selection};
use crate::commit::{Change, Replaced, check_same_table};
use crate::maintain::RunningWrite;
use crate::scan::SplitFile;
use crate::spec::{RowKind, TableSchema};
use crate::write::{Base, Buffer, Layout, Stager};
use crate::{Error, ErrorKind, Result, Table};

/// Small writes wait in memory until they add up to this.
const MOST_WAITING_BYTES: usize = 8 << 20;
/// A read needs the waiting rows in files. Up to this size those are replaced by the next read's, to keep files few.
const MOST_RESTAGED_BYTES: usize = 512 << 10;
/// More guards than this are bundled, because each statement copies the list.
const MOST_LOOSE_GUARDS: usize = 1024;

/// What one statement writes.
#[derive(Debug)]
pub(crate) struct Write {
    /// Edits of files, and the rows that they remove.
    pub removal: Option<(Change, Selection)>,
    pub added: Option<Added>,
    /// Whether it was computed from the same table.
    pub has_read: bool,
}

#[derive(Debug)]
pub(crate) enum Added {
    Rows(Buffer),
    Files(Box<Change>),
}

/// A copy is cheap and independent, which is all that a savepoint or a statement that may fail needs.
#[derive(Debug, Clone)]
pub(super) struct Draft {
    /// With the newest schema that a statement has seen.
    pub table: Table,
    /// The oldest schema that rows were written under.
    pub first_schema: Arc<TableSchema>,
    /// Where the record of a commit with other tables goes.
    pub warehouse: Option<String>,
    steps: Vec<Arc<Step>>,
    /// The state after `steps`. Rows that only wait need none.
    settled: Option<Arc<Tip>>,
    /// They come after `steps`, and have the shape of `waiting_schema`.
    waiting: Vec<Arc<Buffer>>,
    waiting_schema: Arc<TableSchema>,
    /// The waiting rows in files, and the state after them.
    staged: Option<(Arc<Step>, Arc<Tip>)>,
    guards: Vec<Arc<Guard>>,
    /// Whether others changed guarded rows. Reads go on, and show the transaction's version of them.
    is_lost: bool,
    _running: Arc<RunningWrite>,
}

impl Draft {
    pub fn new(table: &Table, warehouse: Option<String>) -> Self {
        Self {
            table: table.clone(),
            first_schema: table.schema().clone(),
            warehouse,
            steps: Vec::new(),
            settled: None,
            waiting: Vec::new(),
            waiting_schema: table.schema().clone(),
            staged: None,
            guards: Vec::new(),
            is_lost: false,
            _running: table.storage().pins.start_write(table),
        }
    }

    /// Takes note of the table as a later statement found it. Fails if that is another table of the same name.
    pub async fn adopt(&mut self, table: &Table) -> Result<()> {
        let (ours, theirs) = (self.table.schema(), table.schema());
        if (ours.id, ours.time_millis) != (theirs.id, theirs.time_millis) {
            check_same_table(&self.table).await?;
        }
        if theirs.id > ours.id {
            self.table = table.clone();
        }
        Ok(())
    }

    /// Whether recording `write` needs nothing from the table.
    pub fn only_buffers(&self, write: &Write) -> bool {
        write.removal.is_none() && matches!(write.added, Some(Added::Rows(_)) | None) && !self.is_full()
    }

    fn is_full(&self) -> bool {
        let most = if self.table.storage().write_budget.is_spent() { MOST_RESTAGED_BYTES } else { MOST_WAITING_BYTES };
        self.waiting_bytes() > most
    }

    fn waiting_bytes(&self) -> usize {
        self.waiting.iter().map(|rows| rows.bytes()).sum()
    }

    /// The rows of a draft that is no more than one plain append.
    pub fn plain_rows(&self) -> Option<(Table, impl Iterator<Item = &RecordBatch>)> {
        let batches = || self.waiting.iter().flat_map(|rows| rows.batches());
        let is_keyed = self.waiting_schema.has_primary_key();
        (self.steps.is_empty() && self.guards.is_empty() && !(is_keyed && batches().any(retracts)))
            .then(|| (self.table.with_schema(self.waiting_schema.clone()), batches()))
    }

    /// With `guarded`, the commit fails if others change the same rows. A failure leaves the draft unusable.
    pub async fn record(&mut self, table: &Table, write: Write, guarded: bool) -> Result<()> {
        let keyed = table.schema().has_primary_key();
        if let Some((change, rows)) = write.removal {
            let removal = Removal { rows: Arc::new(rows), seen: self.seal().await? };
            if keyed {
                self.guard(Guard::Keys { rows: removal.rows.clone(), _files: Some(removal.seen.clone()) });
            }
            self.push(Step::new(change, Some(removal)).await?).await?;
        }
        match write.added {
            Some(Added::Rows(rows)) => {
                if self.is_full() || self.waiting_schema != *table.schema() && !self.waiting.is_empty() {
                    self.seal().await?;
                }
                if guarded && keyed {
                    let columns = table.schema().positions(&table.schema().primary_keys)?;
                    let keys_of = |batch: &RecordBatch| columns.iter().map(|&key| batch.column(key).clone()).collect();
                    let keys = Selection { keys: rows.batches().iter().map(keys_of).collect(), ..Selection::default() };
                    self.guard(Guard::Keys { rows: Arc::new(keys), _files: None });
                }
                self.waiting.push(Arc::new(rows));
                (self.waiting_schema, self.staged) = (table.schema().clone(), None);
            }
            Some(Added::Files(change)) => {
                self.seal().await?;
                let (step, tip) = self.push(Step::new(*change, None).await?).await?;
                let replaces = !matches!(step.replaced, Replaced::Nothing);
                if guarded && keyed && !replaces {
                    self.guard_files(&step, &tip).await?;
                }
                if guarded && replaces {
                    self.guard(Guard::Partitions(step));
                }
            }
            None => {}
        }
        Ok(())
    }

    /// Lays the draft over another committed state of the table. A failure leaves it as it was.
    pub async fn rebase(&mut self, base: Pin) -> Result<()> {
        if self.settled.as_ref().is_some_and(|tip| tip.base == base) {
            return Ok(());
        }
        let (mut steps, mut tip, mut is_lost) = (Vec::new(), Tip::at(base), self.is_lost);
        if let Some(before) = self.settled.clone().filter(|_| !self.steps.is_empty() || !self.guards.is_empty()) {
            // Columns that were added meanwhile count too.
            if let Some(table) = self.table.reload().await? {
                self.adopt(&table).await?;
            }
            check_same_table(&self.table).await?;
            let replay = async {
                is_lost = is_lost || !are_unchanged(&self.table, &self.guards, [&before.base, &tip.base]).await?;
                for step in &self.steps {
                    let laid = step.clone().lay(&self.table, &tip).await?;
                    steps.push(laid.step);
                    (tip, is_lost) = (laid.tip, is_lost || laid.missed_rows);
                }
                Ok::<_, Error>(())
            };
            replay.await.map_err(|error| match error.kind() {
                ErrorKind::Corrupt => self.outlived(&error),
                _ => error,
            })?;
        }
        (self.steps, self.settled, self.staged, self.is_lost) = (steps, Some(tip), None, is_lost);
        Ok(())
    }

    /// The table with all of the transaction's writes.
    pub async fn view(&mut self) -> Result<Arc<Tip>> {
        let settled = match self.settled.clone() {
            Some(settled) => settled,
            None => self.settled.insert(Tip::at(self.table.latest_snapshot().await?)).clone(),
        };
        if self.waiting.is_empty() {
            return Ok(settled);
        }
        if let Some((_, tip)) = &self.staged {
            return Ok(tip.clone());
        }
        let laid = self.stage(&settled).await?.lay(&self.table, &settled).await?;
        if self.waiting_bytes() > MOST_RESTAGED_BYTES {
            self.promote(laid.step, laid.tip.clone());
        } else {
            self.staged = Some((laid.step, laid.tip.clone()));
        }
        Ok(laid.tip)
    }

    /// The state to commit on top of `parent`.
    pub async fn finish_on(&mut self, parent: Pin) -> Result<Arc<Tip>> {
        self.rebase(parent).await?;
        if self.is_lost {
            return Err(Error::conflict(format!(
                "another writer changed rows of table {} that the transaction changed too",
                self.table.name()
            )));
        }
        self.view().await
    }

    /// The error for a file that another process took away while the transaction was open.
    pub fn outlived(&self, cause: &dyn std::fmt::Display) -> Error {
        Error::conflict(format!(
            "the transaction needs a file of table {} that has expired or was removed as an orphan: {cause}",
            self.table.name()
        ))
    }

    /// Turns the waiting rows into a step, so that another can follow.
    async fn seal(&mut self) -> Result<Arc<Tip>> {
        let tip = self.view().await?;
        if let Some((step, _)) = self.staged.take() {
            self.promote(step, tip.clone());
        }
        Ok(tip)
    }

    fn promote(&mut self, step: Arc<Step>, tip: Arc<Tip>) {
        self.steps.push(step);
        self.settled = Some(tip);
        self.waiting.clear();
    }

    /// No rows may be waiting.
    async fn push(&mut self, step: Arc<Step>) -> Result<(Arc<Step>, Arc<Tip>)> {
        let before = self.view().await?;
        let laid = step.lay(&self.table, &before).await?;
        self.is_lost |= laid.missed_rows;
        self.promote(laid.step.clone(), laid.tip.clone());
        Ok((laid.step, laid.tip))
    }

    async fn stage(&self, tip: &Arc<Tip>) -> Result<Arc<Step>> {
        let layout = Layout::new(Scope::fix(&self.table.with_schema(self.waiting_schema.clone()), tip))?;
        let empty = || Buffer::new(self.table.storage().write_budget.reservation());
        let mut stager = Stager::new(layout.clone(), Base::Latest { headroom: 0 }, 0, CancellationToken::new());
        let (mut rows, mut has_retracted) = (empty(), false);
        for statement in &self.waiting {
            // Folding two statements together can differ from applying them in turn, once rows retract.
            let has_retractions = layout.rules.folds() && statement.batches().iter().any(retracts);
            if (has_retractions || has_retracted) && rows.rows() > 0 {
                stager = stager.flush(std::mem::replace(&mut rows, empty())).await?;
            }
            has_retracted = has_retractions;
            statement.batches().iter().for_each(|batch| rows.push(batch.clone()));
        }
        Step::new(Change::new(stager.finish(rows).await?), None).await
    }

    fn guard(&mut self, guard: Guard) {
        if self.guards.len() == MOST_LOOSE_GUARDS {
            self.guards = vec![Arc::new(Guard::All(std::mem::take(&mut self.guards)))];
        }
        self.guards.push(Arc::new(guard));
    }

    async fn guard_files(&mut self, step: &Step, tip: &Arc<Tip>) -> Result<()> {
        let mut rows = Selection::default();
        for entry in step.entries.iter().filter(|entry| entry.bucket >= 0) {
            let (entry, schema) = (Arc::new(entry.clone()), self.table.schema_by_id(entry.file.schema_id).await?);
            rows.stored.push((SplitFile { entry, schema, deletions: None, has_keys: true, has_rows: true }, None));
        }
        self.guard(Guard::Keys { rows: Arc::new(rows), _files: Some(tip.clone()) });
        Ok(())
    }
}

/// `rows` are a keyed table's, whose last column is the row kind.
fn retracts(rows: &RecordBatch) -> bool {
    let kinds = rows.columns().last().and_then(|kinds| kinds.as_primitive_opt::<Int8Type>());
    kinds.is_some_and(|kinds| kinds.values().iter().any(|&kind| RowKind::is_retraction(kind)))
}
