//! The one sink that every write goes through.
//!
//! Rows are checked, buffered, routed to their partition and bucket, sorted by key, and encoded in parallel. None of
//! it is visible until [`TableWriter::commit`], and a write that fails or is dropped leaves no file behind.

mod bucket;
mod budget;
mod changes;
mod handover;
pub(crate) mod hash_index;
mod kinds;
mod layout;
mod locate;
mod new_files;
mod rewrite;
mod route;
mod rows;
mod run;
mod sink;
mod sort;
mod spool;
mod stage;
mod stats;
mod validate;

use std::sync::Arc;

use arrow::array::RecordBatch;
pub(crate) use budget::{Budget, array_bytes, batch_bytes};
pub use changes::{ChangeIntent, Repeats, RowChange, RowChanges};
pub use handover::Handover;
pub(crate) use layout::{FileRole, Layout, target_file_bytes};
pub(crate) use locate::Lookups;
pub(crate) use new_files::NewFiles;
pub(crate) use rewrite::rewrite;
pub(crate) use rows::Buffer;
pub(crate) use run::RunWriter;
pub(crate) use sink::Sink;
pub(crate) use spool::Spool;
pub(crate) use stage::{Base, Staged, Stager};
pub(crate) use validate::validate_column;

use crate::commit::{self, Change, Replaced, Work};
pub use crate::commit::{FileEdits, PartitionSpec, Reruns};
use crate::scan::Predicate;
use crate::spec::{RowKind, Snapshot};
use crate::transaction::{Added, Selection, Write};
use crate::{Error, Result, Table};

/// Appends up to this size go to the committer as rows, where concurrent ones share files and a snapshot.
const SMALL_WRITE_BYTES: usize = 8 << 20;

#[derive(Debug, Clone)]
pub enum WriteMode {
    /// Adds rows or, under a primary key, replaces those of the same keys.
    Append,
    /// Replaces all of these partitions, whether or not new rows go there.
    Overwrite(PartitionSpec),
    /// Replaces the partitions that new rows go to.
    OverwriteWritten,
}

/// One atomic write to a table.
pub struct TableWriter {
    layout: Arc<Layout>,
    sink: Sink,
    replaced: Replaced,
    read: Option<Option<Arc<Snapshot>>>,
    /// The rows of `read` that matter.
    read_rows: Predicate,
    edits: FileEdits,
    rows: u64,
    /// Set while a batch is on its way in, and left set if it does not arrive.
    incomplete: bool,
    /// Files that other processes wrote in place of `sink`.
    received: Option<Staged>,
}

impl TableWriter {
    pub async fn new(table: Table, mode: WriteMode) -> Result<Self> {
        let layout = if matches!(mode, WriteMode::Append) { Layout::new(table) } else { Layout::replacing(table) };
        Self::with_layout(layout?, mode)
    }

    fn with_layout(layout: Arc<Layout>, mode: WriteMode) -> Result<Self> {
        let replaced = match mode {
            WriteMode::Append => Replaced::Nothing,
            WriteMode::Overwrite(partitions) => Replaced::matching(layout.table.schema(), &[partitions])?,
            WriteMode::OverwriteWritten if layout.partition.positions.is_empty() => {
                Replaced::matching(layout.table.schema(), &[PartitionSpec::default()])?
            }
            WriteMode::OverwriteWritten => Replaced::Written,
        };
        let base = if matches!(replaced, Replaced::Nothing) { Base::Latest { headroom: 0 } } else { Base::Empty };
        Ok(Self {
            sink: Sink::new(&layout, base)?,
            layout,
            replaced,
            read: None,
            read_rows: Predicate::True,
            edits: FileEdits::default(),
            rows: 0,
            incomplete: false,
            received: None,
        })
    }

    /// Says that the rows were computed from this snapshot of the same table. The commit then fails with
    /// [`crate::ErrorKind::Conflict`] if the table's rows have changed since.
    pub fn depend_on(&mut self, snapshot: Option<Arc<Snapshot>>) {
        self.read = Some(snapshot);
    }

    /// Files to remove and rows to hide in the same commit, which is then an OVERWRITE.
    pub fn edits(&mut self) -> &mut FileEdits {
        &mut self.edits
    }

    /// `batch` has all of the table's columns, in order and in their Arrow types.
    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        self.add(&batch, None).await
    }

    /// Like [`Self::write`], with a kind for each row, so that rows can also delete their keys.
    pub async fn write_changes(&mut self, batch: RecordBatch, kinds: &[RowKind]) -> Result<()> {
        self.add(&batch, Some(kinds)).await
    }

    async fn add(&mut self, batch: &RecordBatch, kinds: Option<&[RowKind]>) -> Result<()> {
        let was_incomplete = std::mem::replace(&mut self.incomplete, true);
        let rows = self.layout.admit(batch, kinds)?;
        if rows.num_rows() > 0 {
            self.rows += rows.num_rows() as u64;
            self.sink.push(rows).await?;
        }
        self.incomplete = was_incomplete;
        Ok(())
    }

    /// For rows that a writer of the same schema has checked before.
    pub(crate) async fn write_admitted(&mut self, rows: RecordBatch) -> Result<()> {
        self.rows += rows.num_rows() as u64;
        self.sink.push(rows).await
    }

    /// Makes all rows visible and durable, or else part of the table's transaction. Returns how many were written.
    pub async fn commit(mut self) -> Result<u64> {
        if self.incomplete {
            self.abort().await;
            return Err(Error::invalid("a write cannot be committed after a part of it failed"));
        }
        if self.is_empty() {
            return Ok(0);
        }
        if self.layout.table.scope().is_some() {
            return self.join_transaction(None).await;
        }
        if let Some(Some(read)) = &self.read {
            let table = &self.layout.table;
            // Under `write-only` nothing would ever show such rows, and an append leaves them as they are.
            if !matches!(self.replaced, Replaced::Nothing) || !table.schema().options.is("write-only", "true") {
                changes::check_nothing_pending(table, read).await?;
            }
        }
        commit::give_way(&self.layout.table).await;
        let blind = matches!(self.replaced, Replaced::Nothing) && self.read.is_none() && self.edits.is_empty();
        let work = if blind
            && self.received.is_none()
            && let Some(buffer) = self.sink.take_if_within(SMALL_WRITE_BYTES)
        {
            Work::Rows(self.layout.clone(), buffer)
        } else {
            let change = Change::new(match self.received {
                Some(staged) => staged,
                None => self.sink.finish().await?,
            });
            Work::Change(Box::new(Change {
                replaced: self.replaced,
                read: self.read,
                read_rows: self.read_rows,
                edits: self.edits,
                ..change
            }))
        };
        commit::submit(&self.layout.table, work).await.map(|()| self.rows)
    }

    fn is_empty(&self) -> bool {
        self.rows == 0 && self.edits.is_empty() && !matches!(self.replaced, Replaced::Matching(_))
    }

    /// The `removal` comes first, in the same statement.
    async fn join_transaction(mut self, removal: Option<(Change, Selection)>) -> Result<u64> {
        let (table, rows, has_read) = (self.layout.table.clone(), self.rows, self.read.is_some());
        let only_adds = matches!(self.replaced, Replaced::Nothing) && self.edits.is_empty();
        let added = if self.is_empty() {
            None
        } else if only_adds && let Some(buffer) = self.sink.take_if_within(SMALL_WRITE_BYTES) {
            Some(Added::Rows(buffer))
        } else {
            Some(Added::Files(Box::new(self.into_files().await?)))
        };
        let scope = table.scope().ok_or_else(|| Error::internal("the write is in no transaction"))?;
        scope.record(table.clone(), Write { removal, added, has_read }).await.map(|()| rows)
    }

    /// The change that it makes, without what it read.
    async fn into_files(self) -> Result<Change> {
        Ok(Change { replaced: self.replaced, edits: self.edits, ..Change::new(self.sink.finish().await?) })
    }

    /// Gives up the write. Dropping it does the same, but without waiting until its files are gone.
    pub async fn abort(self) {
        self.sink.abort().await;
    }
}

impl Table {
    /// Removes all rows of these partitions in one commit.
    pub async fn truncate(&self, partitions: &[PartitionSpec]) -> Result<()> {
        let mut writer = TableWriter::new(self.clone(), WriteMode::Append).await?;
        writer.replaced = Replaced::matching(self.schema(), partitions)?;
        writer.commit().await.map(drop)
    }
}
