//! Where the changes of one commit are found.
//!
//! Stored rows serve if they say what became of their keys: a changelog, or what was appended to a table in which
//! the later row wins. Any other commit is read as the difference between the states before and after it.

use std::collections::HashSet;
use std::sync::Arc;

use crate::history::parts::Files;
use crate::merge::{MergeEngine, MergeRules};
use crate::spec::{BucketMode, CommitKind, Datum, FileKind, Options, Snapshot, TableSchema};
use crate::{Contents, Error, Result, Table, TableView, compact};

#[derive(Debug, Clone)]
#[expect(clippy::large_enum_variant, reason = "a reader holds one at a time")]
pub enum Changes {
    /// Rows that are all insertions.
    State(TableView),
    /// An audit log, to be read in its stored order.
    Log(TableView),
    /// Two states, which can differ only within `keys`.
    Between { before: TableView, after: TableView, keys: Option<KeyRange> },
}

/// Inclusive bounds on a column of the table.
#[derive(Debug, Clone)]
pub struct KeyRange {
    pub column: usize,
    pub min: Datum,
    pub max: Datum,
}

/// When a table's writers log a change.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Producer {
    None,
    Input,
    /// Once a compaction takes the row to this level or above.
    Compaction(i32),
}

impl Producer {
    fn of(schema: &TableSchema) -> Result<Self> {
        let is = |name| schema.has_primary_key() && schema.options.is("changelog-producer", name);
        Ok(match () {
            () if is("input") => Self::Input,
            () if is("lookup") => Self::Compaction(1),
            () if is("full-compaction") => Self::Compaction(compact::top_level(schema)?),
            () => Self::None,
        })
    }

    async fn at(table: &Table, snapshot: &Snapshot) -> Result<Self> {
        Self::of(&*table.schema_by_id(snapshot.schema_id).await?)
    }
}

pub(super) struct Commit<'a> {
    pub table: &'a Table,
    pub snapshot: &'a Arc<Snapshot>,
    pub parent: Option<&'a Arc<Snapshot>>,
}

impl Commit<'_> {
    /// `None` if it changed no row. Unless `is_retained`, only what a long-lived changelog keeps can be read.
    pub async fn changes(&self, is_retained: bool) -> Result<Option<Changes>> {
        let Self { table, snapshot, parent } = *self;
        let producer = Producer::at(table, snapshot).await?;
        let compare = |keys| self.difference(keys, is_retained);
        // Rows that waited for the old producer are due now.
        let switched = match parent {
            Some(parent) if parent.schema_id != snapshot.schema_id => Producer::at(table, parent).await? != producer,
            _ => false,
        };
        if switched || snapshot.commit_kind == CommitKind::Overwrite {
            return compare(None).await;
        }
        // Java does not keep the delta of an expired snapshot that has a producer.
        let has_delta = is_retained || producer == Producer::None;
        let delta = if has_delta { table.delta_manifests(snapshot).await? } else { Arc::default() };
        let (adds, removes) = (delta.iter().any(|m| m.added_files > 0), delta.iter().any(|m| m.deleted_files > 0));
        let is_append = snapshot.commit_kind == CommitKind::Append;
        // Spark's copy-on-write changes are appends.
        if is_append && removes {
            return compare(None).await;
        }
        if producer != Producer::None && snapshot.changelog_manifest_list.is_some() {
            return Ok(Some(self.log(Contents::Changelogs)));
        }
        let schema = table.schema_by_id(snapshot.schema_id).await?;
        let (rules, buckets) = (MergeRules::new(&schema)?, schema.bucket_mode()?);
        if matches!(producer, Producer::Compaction(_)) || snapshot.commit_kind == CommitKind::Analyze {
            return Ok(None);
        }
        if !is_append {
            // Spark commits deletion vectors as compactions that write no data file.
            let same_vectors = parent.is_some_and(|parent| parent.index_manifest == snapshot.index_manifest);
            let hides = has_delta && rules.deletion_vectors && !adds && (removes || !same_vectors);
            let reveals = buckets == BucketMode::Postponed && producer == Producer::None;
            return if hides || reveals { compare(None).await } else { Ok(None) };
        }
        if !adds || buckets == BucketMode::Postponed {
            return Ok(None);
        }
        // A key that moves is deleted in one partition and added in another, which are stored in no order.
        let later_row_wins = rules.engine == MergeEngine::Deduplicate
            && rules.sequence_columns.is_empty()
            && buckets != BucketMode::CrossPartition;
        if !schema.has_primary_key() || later_row_wins {
            return Ok(Some(self.log(Contents::Deltas)));
        }
        compare(self.written_keys().await?).await
    }

    fn log(&self, contents: fn(Vec<Arc<Snapshot>>) -> Contents) -> Changes {
        let contents = contents(vec![self.snapshot.clone()]);
        Changes::Log(TableView { table: self.table.clone(), contents, audit_log: true })
    }

    async fn difference(&self, keys: Option<KeyRange>, is_retained: bool) -> Result<Option<Changes>> {
        let Self { table, snapshot, parent } = *self;
        let parent = match parent {
            Some(parent) if is_retained => parent,
            None if is_retained && snapshot.id == 1 => return state(table, snapshot).await.map(Some),
            _ => {
                return Err(Error::not_found(format!(
                    "the changes of snapshot {} of table {} are its difference from the one before, which has \
                     expired: start again from the table's full state",
                    snapshot.id,
                    table.name()
                )));
            }
        };
        let (old, new) = (logged_files(table, parent).await?, logged_files(table, snapshot).await?);
        let [before, after] = whole(table, [&old, &new])?.differing((parent, &old), (snapshot, &new));
        Ok(match (&before.contents, &after.contents) {
            (Contents::Snapshot(None), Contents::Snapshot(None)) => None,
            (Contents::Snapshot(None), _) => Some(Changes::State(after)),
            _ => Some(Changes::Between { before, after, keys }),
        })
    }

    /// The range of the first key column in the files that the commit added.
    async fn written_keys(&self) -> Result<Option<KeyRange>> {
        let (table, schema) = (self.table, self.table.schema());
        let Some(&column) = schema.key_columns()?.first() else { return Ok(None) };
        let mut bounds = Vec::new();
        for entry in table.live_files(&table.delta_manifests(self.snapshot).await?, |_| Ok(true)).await? {
            for key in [&entry.file.min_key, &entry.file.max_key] {
                bounds.push(key.get(0, &schema.fields[column].data_type.kind)?);
            }
        }
        let range = bounds.iter().min().zip(bounds.iter().max());
        Ok(range.map(|(min, max)| KeyRange { column, min: min.clone(), max: max.clone() }))
    }
}

/// The rows that the changes of later snapshots apply to.
pub(super) async fn state(table: &Table, snapshot: &Arc<Snapshot>) -> Result<Changes> {
    let files = logged_files(table, snapshot).await?;
    Ok(Changes::State(whole(table, [&files])?.part(snapshot, &files, |_| true)))
}

/// A view that shows level 0 of these files, even if queries wait for its compaction.
fn whole<const N: usize>(table: &Table, files: [&Files; N]) -> Result<TableView> {
    let has_level_zero = files.iter().flat_map(|files| files.values()).any(|(entry, _)| entry.file.level == 0);
    let table = match has_level_zero && MergeRules::new(table.schema())?.hides_level_zero() {
        true => table.with_options(&Options([("deletion-vectors.merge-on-read".into(), "true".into())].into())),
        false => table.clone(),
    };
    Ok(TableView { table, contents: Contents::Snapshot(None), audit_log: false })
}

/// A snapshot's files, without those whose rows a later changelog is yet to report.
async fn logged_files(table: &Table, snapshot: &Arc<Snapshot>) -> Result<Files> {
    let mut files = table.files_by_name(snapshot).await?;
    let Producer::Compaction(level) = Producer::at(table, snapshot).await? else { return Ok(files) };
    let mut untraced: HashSet<String> =
        files.iter().filter(|(_, (entry, _))| entry.file.level < level).map(|(name, _)| name.clone()).collect();
    let mut overwriting = HashSet::new();
    // The compaction that belongs to an overwrite logs nothing, so the files of one count at once.
    let mut next = Some(snapshot.clone());
    while let Some(commit) = next.filter(|_| !untraced.is_empty()) {
        for meta in table.delta_manifests(&commit).await?.iter() {
            for entry in table.manifest(meta).await?.entries().filter(|entry| entry.kind == FileKind::Add) {
                if let Some(name) = untraced.take(&entry.file.file_name)
                    && commit.commit_kind == CommitKind::Overwrite
                {
                    overwriting.insert(name);
                }
            }
        }
        next = table.snapshot(commit.id - 1).await?;
    }
    files.retain(|name, (entry, _)| entry.file.level >= level || overwriting.contains(name));
    Ok(files)
}
