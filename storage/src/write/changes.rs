//! Updating and deleting rows that a scan found.
//!
//! Under plain deduplication a newer version of a key replaces the older, so a change is one more row. Elsewhere that
//! row would be merged, or there is no key. There the old row is hidden by a deletion vector, or else its files are
//! written again without it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, Rows, SortField};
use futures::TryStreamExt;
use indexmap::IndexMap;
use roaring::RoaringTreemap;

use super::{Layout, TableWriter, WriteMode};
use crate::commit::Change;
use crate::compact::{Compaction, Strategy};
use crate::merge::{MergeEngine, MergeRules};
use crate::read::{RowId, Scan, ScanRequest, ScanRun};
use crate::scan::{Predicate, Split};
use crate::spec::{BucketMode, RowKind, Snapshot};
use crate::transaction::Selection;
use crate::{Contents, Error, Result, Table, TableView};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowChange {
    /// Matched by the statement, and left as it is.
    Keep,
    Delete,
    Update,
    Insert,
}

/// What a statement may do, known before it reads a row.
#[derive(Debug, Clone, Default)]
pub struct ChangeIntent {
    pub deletes: bool,
    /// The columns that updates assign.
    pub updated: Vec<usize>,
    pub repeats: Repeats,
}

/// What it means if the same row arrives twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Repeats {
    #[default]
    Impossible,
    /// The first arrival counts.
    Ignored,
    /// An error with this message.
    Refused(&'static str),
}

/// A split that holds changed rows.
struct Touched {
    split: Split,
    /// Row numbers, if the split is one file.
    changed: RoaringTreemap,
    seen: RoaringTreemap,
    has_changes: bool,
}

/// The changes of one statement to the latest snapshot of a table.
pub struct RowChanges {
    view: TableView,
    writer: TableWriter,
    /// Whether a change is written as a newer version of its key.
    by_version: bool,
    repeats: Repeats,
    key_columns: Vec<usize>,
    key_encoder: RowConverter,
    /// The keys that have arrived, and whether each changed.
    keys: HashMap<Box<[u8]>, bool>,
    /// By the name of the split's first file.
    touched: IndexMap<String, Touched>,
    /// One for each scan that the changes depend on.
    read: Vec<Predicate>,
    count: u64,
}

impl RowChanges {
    pub async fn new(view: TableView, intent: &ChangeIntent) -> Result<Self> {
        let schema = view.table.schema();
        let by_version = goes_by_version(&view, intent)?;
        if let Contents::Snapshot(Some(snapshot)) = &view.contents {
            check_nothing_pending(&view.table, snapshot).await?;
        }
        let key_columns = schema.positions(&schema.primary_keys)?;
        let key_fields = key_columns.iter().map(|&key| SortField::new(schema.fields[key].data_type.to_arrow()));
        let layout = if by_version { Layout::new(view.table.clone()) } else { Layout::replacing(view.table.clone()) };
        Ok(Self {
            writer: TableWriter::with_layout(layout?, WriteMode::Append)?,
            key_encoder: RowConverter::new(key_fields.collect())?,
            by_version,
            repeats: intent.repeats,
            key_columns,
            keys: HashMap::new(),
            touched: IndexMap::new(),
            read: Vec::new(),
            count: 0,
            view,
        })
    }

    /// Makes the commit fail if another writer changes rows that `scan` could return. `None` is all rows.
    pub fn depend_on(&mut self, scan: Option<&Scan>) {
        self.read.push(scan.map_or(Predicate::True, Scan::stable_predicate));
    }

    /// `ids` are from `scan`, and NULL for an insert. `rows` are the new rows, and for a delete the old ones; a table
    /// without a key needs none if all changes are deletes.
    pub async fn apply(
        &mut self,
        scan: Option<&Scan>,
        ids: &ArrayRef,
        changes: &[RowChange],
        rows: &RecordBatch,
    ) -> Result<()> {
        let ids = ids.as_primitive::<Int64Type>();
        let tracks = !self.by_version || self.repeats != Repeats::Impossible;
        let keys = if tracks && !self.key_columns.is_empty() { Some(self.encode_keys(rows)?) } else { None };
        let mut kinds = Vec::new();
        let mut written = vec![false; changes.len()];
        let mut current = None;
        for (row, &change) in changes.iter().enumerate() {
            let changed = change != RowChange::Keep;
            if tracks && change != RowChange::Insert {
                let mut is_new =
                    keys.as_ref().is_none_or(|keys| self.keys.insert(keys.row(row).data().into(), changed).is_none());
                if !self.by_version {
                    let scan =
                        scan.filter(|_| ids.is_valid(row)).ok_or_else(|| Error::internal("a change names no row"))?;
                    let id = RowId::from(ids.value(row));
                    let slot = match current {
                        Some((split, slot)) if split == id.split => slot,
                        _ => current.insert((id.split, self.touch(&scan.plan().splits[id.split]))).1,
                    };
                    let touched = &mut self.touched[slot];
                    is_new &= keys.is_some() || touched.seen.insert(id.row);
                    touched.has_changes |= changed;
                    if changed && !touched.split.merged {
                        touched.changed.insert(id.row);
                    }
                }
                match self.repeats {
                    _ if is_new => {}
                    Repeats::Refused(message) => return Err(Error::invalid(message)),
                    _ => continue,
                }
            }
            self.count += u64::from(changed);
            let kind = match change {
                RowChange::Delete if self.by_version => RowKind::Delete,
                RowChange::Update if self.by_version => RowKind::UpdateAfter,
                RowChange::Update | RowChange::Insert => RowKind::Insert,
                RowChange::Delete | RowChange::Keep => continue,
            };
            kinds.push(kind);
            written[row] = true;
        }
        if kinds.is_empty() {
            return Ok(());
        }
        self.writer.write_changes(filter_record_batch(rows, &BooleanArray::from(written))?, &kinds).await
    }

    /// Deletes all that `scan` returns by dropping its files. `false` if it does not return whole partitions, or if the
    /// table wants a changelog even of those.
    pub async fn delete_partitions(&mut self, scan: &Scan) -> Result<bool> {
        if scan.is_filtered() || self.view.table.schema().options.is("delete.force-produce-changelog", "true") {
            return Ok(false);
        }
        self.count += scan.count().await?;
        scan.plan().splits.iter().flat_map(|split| &split.files).for_each(|file| self.writer.edits().remove(file));
        self.depend_on(Some(scan));
        Ok(true)
    }

    /// Returns how many rows were inserted, updated or deleted.
    pub async fn commit(mut self) -> Result<u64> {
        if self.view.table.scope().is_some() && self.edits_files() {
            return self.join_transaction().await;
        }
        if let Err(error) = self.remove_changed().await {
            self.abort().await;
            return Err(error);
        }
        if let Contents::Snapshot(snapshot) = &self.view.contents {
            self.writer.depend_on(snapshot.clone());
            self.writer.read_rows = Predicate::Or(self.read);
        }
        self.writer.commit().await.map(|_| self.count)
    }

    /// Changes that only take rows out of their files, whatever the table's merge engine.
    pub(crate) async fn removing(view: TableView) -> Result<Self> {
        Ok(Self { by_version: false, ..Self::new(view, &ChangeIntent::default()).await? })
    }

    /// The edits of changes that write no new row, and the rows that they remove.
    pub(crate) async fn into_removal(mut self) -> Result<(Change, Selection)> {
        let mut rows = Selection::default();
        rows.stored.extend(self.writer.edits.files().map(|file| (file.clone(), None)));
        if self.key_columns.is_empty() {
            let changed = self.touched.values().filter(|touched| touched.has_changes);
            let chosen =
                |touched: &Touched| Some((touched.split.files.first()?.clone(), Some(touched.changed.clone())));
            rows.stored.extend(changed.filter_map(chosen));
        } else {
            let (parser, changed) = (self.key_encoder.parser(), self.keys.iter().filter(|(_, changed)| **changed));
            rows.keys.push(self.key_encoder.convert_rows(changed.map(|(key, _)| parser.parse(key)))?);
        }
        if let Err(error) = self.remove_changed().await {
            self.abort().await;
            return Err(error);
        }
        Ok((self.writer.into_files().await?, rows))
    }

    /// A transaction keeps the new rows apart from the edits, which it may have to make again.
    async fn join_transaction(mut self) -> Result<u64> {
        let mut added = TableWriter::new(self.view.table.clone(), WriteMode::Append).await?;
        std::mem::swap(&mut added, &mut self.writer);
        self.writer.edits = std::mem::take(&mut added.edits);
        added.depend_on(self.view.table.latest_snapshot().await?);
        let count = self.count;
        added.join_transaction(Some(self.into_removal().await?)).await.map(|_| count)
    }

    fn edits_files(&self) -> bool {
        !self.writer.edits.is_empty() || self.touched.values().any(|touched| touched.has_changes)
    }

    /// Hides the old versions of the changed rows, or writes their files again without them.
    async fn remove_changed(&mut self) -> Result<()> {
        let has_vectors = self.view.table.schema().options.is("deletion-vectors.enabled", "true");
        let mut rewritten = Vec::new();
        for touched in std::mem::take(&mut self.touched).into_values().filter(|touched| touched.has_changes) {
            match &touched.split.files[..] {
                [file] if has_vectors && !touched.split.merged => self.writer.edits().hide(file, &touched.changed),
                _ => rewritten.push(touched),
            }
        }
        if !rewritten.is_empty() {
            // Rows that are written again would be merged after another writer's newer ones.
            if !self.key_columns.is_empty() {
                self.depend_on(None);
            }
            self.rewrite(&rewritten).await?;
        }
        Ok(())
    }

    pub async fn abort(self) {
        self.writer.abort().await;
    }

    fn touch(&mut self, split: &Split) -> usize {
        let entry =
            self.touched.entry(split.files.first().map(|file| file.entry.file.file_name.clone()).unwrap_or_default());
        let slot = entry.index();
        let (changed, seen) = Default::default();
        entry.or_insert_with(|| Touched { split: split.clone(), changed, seen, has_changes: false });
        slot
    }

    fn encode_keys(&self, rows: &RecordBatch) -> Result<Rows> {
        let columns: Vec<_> = self.key_columns.iter().map(|&key| rows.column(key).clone()).collect();
        Ok(self.key_encoder.convert_columns(&columns)?)
    }

    /// Replaces the files of these splits by their unchanged rows.
    async fn rewrite(&mut self, touched: &[Touched]) -> Result<()> {
        let width = self.view.table.schema().fields.len();
        let request = ScanRequest { projection: (0..=width).collect(), row_ids: true, ..ScanRequest::default() };
        let scan = self.view.scan(request).await?.of_splits(touched.iter().map(|touched| touched.split.clone()));
        let mut batches = ScanRun::new(Arc::new(scan)).stream();
        while let Some(mut batch) = batches.try_next().await? {
            let ids = batch.remove_column(width);
            let unchanged: BooleanArray = if self.key_columns.is_empty() {
                let ids = ids.as_primitive::<Int64Type>().values().iter().map(|&id| RowId::from(id));
                ids.map(|id| Some(!touched[id.split].changed.contains(id.row))).collect()
            } else {
                self.encode_keys(&batch)?.iter().map(|key| Some(self.keys.get(key.data()) != Some(&true))).collect()
            };
            let rows = filter_record_batch(&batch, &unchanged)?;
            let kinds = vec![RowKind::Insert; rows.num_rows()];
            self.writer.write_changes(rows, &kinds).await?;
        }
        touched.iter().flat_map(|touched| &touched.split.files).for_each(|file| self.writer.edits().remove(file));
        Ok(())
    }
}

/// Whether a newer version of a key does just what the statement says. Refuses what neither way can do.
fn goes_by_version(view: &TableView, intent: &ChangeIntent) -> Result<bool> {
    let schema = view.table.schema();
    if !schema.has_primary_key() {
        return Ok(false);
    }
    if matches!(schema.bucket_mode()?, BucketMode::Postponed) {
        return Err(Error::unsupported("changing rows of a table with postponed buckets is not supported"));
    }
    let rules = MergeRules::new(schema)?;
    let (updates, deduplicates) = (!intent.updated.is_empty(), rules.engine == MergeEngine::Deduplicate);
    if updates && rules.engine == MergeEngine::FirstRow {
        return Err(Error::invalid(
            "rows cannot be updated under 'merge-engine' = 'first-row', which keeps each key's first",
        ));
    }
    let assigns = |columns: &[usize]| columns.iter().any(|column| intent.updated.contains(column));
    let obstacle = if !deduplicates && (updates || intent.deletes && !rules.remove_on_delete) {
        "this 'merge-engine'"
    } else if intent.deletes && rules.ignore_deletes {
        "'ignore-delete'"
    } else if (updates || intent.deletes) && schema.options.get("rowkind.field").is_some() {
        "'rowkind.field'"
    } else if assigns(&rules.sequence_columns) {
        "a change to its 'sequence.field'"
    } else {
        return Ok(true);
    };
    let moves = matches!(schema.bucket_mode()?, BucketMode::CrossPartition) && assigns(&schema.partition_columns()?);
    let has_changelog =
        schema.options.get("changelog-producer").is_some() && !schema.options.is("changelog-producer", "none");
    let casualty = match () {
        () if has_changelog => "its 'changelog-producer' would miss the change",
        () if moves => "its rows cannot move between partitions that way",
        () => return Ok(false),
    };
    Err(Error::unsupported(format!(
        "this statement is not supported on table {}: with {obstacle} it must rewrite files, and {casualty}",
        view.table.name()
    )))
}

/// Rows that wait in level 0 for a lookup compaction are hidden from the statement, and would undo it later.
pub(super) async fn check_nothing_pending(table: &Table, snapshot: &Snapshot) -> Result<()> {
    let schema = table.schema();
    // A change in a transaction sees them.
    if !MergeRules::new(schema)?.hides_level_zero() || table.scope().is_some() {
        return Ok(());
    }
    let files = table.live_files(&table.data_manifests(snapshot).await?, |_| Ok(true)).await?;
    let pending: HashSet<_> = files.iter().filter(|entry| entry.file.level == 0).map(|e| e.partition.clone()).collect();
    if pending.is_empty() {
        return Ok(());
    }
    let message =
        format!("table {} has rows that stay hidden until they are compacted: CALL sys.compact first", table.name());
    if schema.options.is("write-only", "true") {
        return Err(Error::invalid(message));
    }
    // Their writer is about to compact them, or crashed before it could. Either way, the rerun will see them.
    table.compact(Compaction { strategy: Strategy::Minor, partitions: Some(pending), ..Compaction::default() }).await?;
    Err(Error::conflict(message))
}
