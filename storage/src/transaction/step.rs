//! One change of a transaction whose rows are in files, and laying it over whatever state the table has reached.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::TryStreamExt;

use super::Scope;
use super::selection::{RowHasher, Selection, identity_columns, scan_with_ids};
use super::tip::Tip;
use crate::commit::{Change, FileEdits, LiveBuckets, Replaced, effect_of};
use crate::read::ScanRun;
use crate::scan::Split;
use crate::spec::{BinaryRow, ManifestEntry, TableSchema};
use crate::write::hash_index::Assigner;
use crate::write::{Base, Layout, Lookups, NewFiles, RowChange, RowChanges, Spool, Staged, rewrite};
use crate::{Error, ErrorKind, Result, Table, TableView};

/// A [`Change`] taken apart, so that it can be tried on one state after another.
#[derive(Debug)]
pub(super) struct Step {
    schema: Arc<TableSchema>,
    pub entries: Vec<ManifestEntry>,
    changelog: Vec<ManifestEntry>,
    assigners: HashMap<BinaryRow, Assigner>,
    lookups: Option<Lookups>,
    spool: Option<Arc<Spool>>,
    files: Arc<NewFiles>,
    pub replaced: Replaced,
    edits: FileEdits,
    removal: Option<Removal>,
}

/// The rows that a step's edits are to remove, for when others replace the files that held them.
#[derive(Debug)]
pub(super) struct Removal {
    pub rows: Arc<Selection>,
    /// The state that the edits were made for.
    pub seen: Arc<Tip>,
}

/// A step, written anew if need be, and the state after it.
pub(super) struct Laid {
    pub step: Arc<Step>,
    pub tip: Arc<Tip>,
    /// Whether some rows that it was to remove are gone already.
    pub missed_rows: bool,
}

impl Step {
    pub async fn new(change: Change, removal: Option<Removal>) -> Result<Arc<Self>> {
        let Change { staged, replaced, edits, .. } = change;
        staged.files().durable().await?;
        staged.spool.iter().try_for_each(|spool| spool.park())?;
        Ok(Arc::new(Self {
            schema: staged.layout().table.schema().clone(),
            files: Arc::new(staged.files().take()),
            entries: staged.entries,
            changelog: staged.changelog,
            assigners: staged.assigners,
            lookups: staged.lookups,
            spool: staged.spool,
            replaced,
            edits,
            removal,
        }))
    }

    /// `table` has the newest schema that is known.
    pub async fn lay(self: Arc<Self>, table: &Table, tip: &Arc<Tip>) -> Result<Laid> {
        let (step, missed_rows) = match (&self.removal, self.try_on(table, tip).await) {
            (_, Ok(Some(tip))) => return Ok(Laid { step: self, tip, missed_rows: false }),
            (Some(removal), Ok(None)) => self.remove_again(table, tip, removal).await?,
            (Some(removal), Err(error)) if error.kind() == ErrorKind::Conflict => {
                self.remove_again(table, tip, removal).await?
            }
            (None, Ok(None)) => (self.write_again(table, tip).await?, false),
            (_, Err(error)) => return Err(error),
        };
        let tip =
            step.try_on(table, tip).await?.ok_or_else(|| Error::internal("files that were just written do not fit"))?;
        Ok(Laid { step, tip, missed_rows })
    }

    /// `None` if its files have to be written again.
    async fn try_on(&self, table: &Table, tip: &Arc<Tip>) -> Result<Option<Arc<Tip>>> {
        if self.lookups.as_ref().is_some_and(|lookups| lookups.snapshot != tip.snapshot) {
            return Ok(None);
        }
        // Under a key, the rows that it writes again would be merged after the newer ones of others.
        if let Some(removal) = &self.removal
            && self.schema.has_primary_key()
            && self.live_files(table, &removal.seen).await? != self.live_files(table, tip).await?
        {
            return Ok(None);
        }
        let indexes = NewFiles::new(table.io());
        let Some(effect) = effect_of(&self.change(table, tip)?, tip.snapshot.as_deref(), &indexes).await? else {
            return Ok(None);
        };
        indexes.durable().await?;
        tip.with(table, effect, &self.replaced, [self.files.clone(), Arc::new(indexes)]).await.map(Some)
    }

    fn change(&self, table: &Table, tip: &Arc<Tip>) -> Result<Change> {
        let mut staged = Staged::empty(Layout::new(Scope::fix(&table.with_schema(self.schema.clone()), tip))?);
        staged.entries.clone_from(&self.entries);
        staged.changelog.clone_from(&self.changelog);
        staged.assigners.clone_from(&self.assigners);
        (staged.lookups, staged.spool) = (self.lookups.clone(), self.spool.clone());
        Ok(Change { replaced: self.replaced.clone(), edits: self.edits.clone(), ..Change::new(staged) })
    }

    /// The names and levels of the files in the buckets that it edits.
    async fn live_files(&self, table: &Table, tip: &Arc<Tip>) -> Result<HashSet<(String, i32)>> {
        let buckets = self.edited_buckets();
        let partitions: HashSet<&BinaryRow> = buckets.iter().map(|&(partition, _)| partition).collect();
        let table = Scope::fix(table, tip);
        let live = LiveBuckets::load(&table, tip.snapshot.as_deref(), |row| partitions.contains(row)).await?;
        let files = buckets.iter().flat_map(|&(partition, bucket)| live.files(partition, bucket));
        Ok(files.map(|entry| (entry.file.file_name.clone(), entry.file.level)).collect())
    }

    fn edited_buckets(&self) -> HashSet<(&BinaryRow, i32)> {
        self.edits.files().map(|file| (&file.entry.partition, file.entry.bucket)).collect()
    }

    /// The same rows, routed and numbered for `tip`.
    async fn write_again(&self, table: &Table, tip: &Arc<Tip>) -> Result<Arc<Self>> {
        let change = self.change(table, tip)?;
        let base = if matches!(self.replaced, Replaced::Nothing) { Base::Latest { headroom: 0 } } else { Base::Empty };
        let staged = rewrite(&change.staged, base).await?;
        Self::new(Change { staged, ..change }, None).await
    }

    /// Finds the rows by their keys, or else by their values, wherever they are now. Also says whether any is gone.
    async fn remove_again(&self, table: &Table, tip: &Arc<Tip>, removal: &Removal) -> Result<(Arc<Self>, bool)> {
        let keyed = self.schema.has_primary_key();
        let mut wanted = removal.rows.identities(table).await?;
        let mut untouched: HashSet<String> =
            self.live_files(table, &removal.seen).await?.into_iter().map(|(name, _)| name).collect();
        for file in self.edits.files() {
            untouched.remove(&file.entry.file.file_name);
        }
        let partitions: HashSet<&BinaryRow> = self.edited_buckets().iter().map(|&(partition, _)| partition).collect();
        let may_hold = |split: &&Split| {
            partitions.contains(&split.partition)
                && (keyed || split.files.iter().any(|file| !untouched.contains(&file.entry.file.file_name)))
        };
        let view = TableView::latest(Scope::fix(table, tip)).await?;
        let all_columns = (0..table.schema().fields.len()).collect();
        let scan = scan_with_ids(&view, all_columns, wanted.predicate.clone()).await?;
        let scan = scan.clone().of_splits(scan.plan().splits.iter().filter(may_hold).cloned());

        let columns = identity_columns(table.schema())?;
        let hasher = RowHasher::new(table.schema(), &columns)?;
        let mut changes = RowChanges::removing(view).await?;
        let mut batches = ScanRun::new(Arc::new(scan.clone())).stream();
        while let Some(mut batch) = batches.try_next().await? {
            let ids = batch.remove_column(batch.num_columns() - 1);
            let hashes = hasher.hash(batch.project(&columns)?.columns())?;
            let change = |hash| if wanted.take(hash) { RowChange::Delete } else { RowChange::Keep };
            let kinds: Vec<RowChange> = hashes.into_iter().map(change).collect();
            changes.apply(Some(&scan), &ids, &kinds, &batch).await?;
        }
        let (mut change, rows) = changes.into_removal().await?;
        // The rows that stay have been logged before.
        change.staged.changelog.clear();
        let step = Self::new(change, Some(Removal { rows: Arc::new(rows), seen: tip.clone() })).await?;
        Ok((step, !keyed && !wanted.is_empty()))
    }
}
