//! Planning: from a view and a predicate to the splits that must be read. No data file is opened.

mod predicate;
mod pruning;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
pub(crate) use predicate::Interval;
pub use predicate::{Predicate, Test};
use pruning::Pruner;
pub(crate) use pruning::{distrust_floats, keeps_order, value_stats};

use crate::merge::MergeRules;
use crate::spec::{BinaryRow, FileKind, IndexManifestEntry, ManifestEntry, ManifestMeta, TableSchema};
use crate::transaction::{FILE_NAME_MARK, Scope};
use crate::{Contents, Error, Result, Table, TableView, plain};

/// Files of one bucket that are read without regard to any others.
#[derive(Debug, Clone)]
pub struct Split {
    pub partition: BinaryRow,
    pub bucket: i32,
    pub files: Vec<SplitFile>,
    /// Whether the files are all those of a primary-key bucket, and so can supersede each other's rows.
    pub merged: bool,
}

#[derive(Debug, Clone)]
pub struct SplitFile {
    pub entry: Arc<ManifestEntry>,
    pub schema: Arc<TableSchema>,
    pub deletions: Option<DeletionFile>,
    /// It can hold a version of a matching key.
    pub has_keys: bool,
    /// It can hold a matching row.
    pub has_rows: bool,
}

/// Where a data file's deletion vector is.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct DeletionFile {
    pub index_file: Arc<str>,
    pub offset: u64,
    pub length: u64,
}

/// The deletion vectors among these index files, by the name of their data file.
pub fn deletion_files(index: &[IndexManifestEntry]) -> HashMap<&str, DeletionFile> {
    let mut files = HashMap::new();
    for entry in index.iter().filter(|entry| entry.kind == FileKind::Add) {
        let index_file: Arc<str> = entry.file_name.as_str().into();
        for vector in entry.deletion_vectors.iter().flatten() {
            let (offset, length) = (u64::from(vector.offset as u32), u64::from(vector.length as u32));
            files.insert(vector.data_file.as_str(), DeletionFile { index_file: index_file.clone(), offset, length });
        }
    }
    files
}

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub splits: Vec<Split>,
    /// The files and stored rows of the whole view, matching or not.
    pub total_files: u64,
    pub total_rows: Option<u64>,
}

impl Plan {
    /// The files that can hold a matching row.
    pub fn files(&self) -> impl Iterator<Item = &SplitFile> {
        self.splits.iter().flat_map(|split| &split.files).filter(|file| file.has_rows)
    }
}

impl TableView {
    pub async fn plan(&self, predicate: &Predicate) -> Result<Plan> {
        let (table, fields) = (&self.table, self.fields());
        let pruner = Pruner::new(table.schema(), &fields, predicate)?;
        if let Some(layout) = table.layout() {
            return plain::plan(table, layout.folders(&|partition| pruner.keeps_partition(partition)).await?).await;
        }
        let mut manifests = self.manifests().await?;
        let total_files = manifests.iter().map(|meta| meta.added_files - meta.deleted_files).sum::<i64>().max(0) as u64;
        manifests.retain(|manifest| pruner.keeps_manifest(manifest));
        let mut entries = table.live_files(&manifests, |partition| Ok(pruner.keeps_partition(partition))).await?;
        // Postponed files, in bucket -2, stay invisible until a compaction gives them real buckets.
        entries.retain(|entry| entry.bucket >= 0 && pruner.keeps_bucket(entry));

        let (rules, keyed) = (MergeRules::new(table.schema())?, table.schema().has_primary_key());
        let (mut merged, mut index, mut unsettled) = (false, Arc::default(), HashSet::new());
        if let Contents::Files(_, names) = &self.contents {
            entries.retain(|entry| names.contains(&entry.file.file_name));
        }
        if let Contents::Snapshot(Some(snapshot)) | Contents::Files(snapshot, _) = &self.contents {
            merged = keyed;
            if rules.hides_level_zero() {
                unsettled = buckets_with_level_zero_shown(table, &entries);
                entries.retain(|entry| entry.file.level > 0 || unsettled.contains(&bucket_id(entry)));
            }
            if rules.deletion_vectors {
                index = table.index_manifest(snapshot).await?;
            }
        }
        let mut vectors = deletion_files(&index);
        let mut schemas = HashMap::new();
        for id in entries.iter().map(|entry| entry.file.schema_id).unique().collect_vec() {
            schemas.insert(id, table.schema_by_id(id).await?);
        }
        // Above level 0 such tables hold each key once, unless their vectors were switched on over older files.
        let unique = |schema: &Arc<TableSchema>| MergeRules::new(schema).is_ok_and(|rules| rules.hides_level_zero());
        merged &= !(rules.hides_level_zero() && schemas.values().all(unique));
        let mut splits = Vec::new();
        let mut buckets: IndexMap<(&BinaryRow, i32), Vec<SplitFile>> = IndexMap::new();
        for entry in &entries {
            if entry.file.external_path.is_some() {
                return Err(Error::unsupported("files under data-file.external-paths are not supported"));
            }
            let schema = schemas[&entry.file.schema_id].clone();
            let has_keys = !keyed || pruner.keeps_keys(&entry.file);
            let has_rows = has_keys && pruner.keeps_values(entry, &schema);
            let deletions = vectors.remove(entry.file.file_name.as_str());
            let file = SplitFile { entry: entry.clone(), schema, deletions, has_keys, has_rows };
            if merged || !unsettled.is_empty() && unsettled.contains(&bucket_id(entry)) {
                buckets.entry((&entry.partition, entry.bucket)).or_default().push(file);
            } else if has_rows {
                splits.push(Split {
                    partition: entry.partition.clone(),
                    bucket: entry.bucket,
                    files: vec![file],
                    merged,
                });
            }
        }
        // A folded row can match although none of its versions does.
        let may_fold = |files: &[SplitFile]| rules.folds() && files.iter().filter(|file| file.has_keys).count() > 1;
        let matching =
            buckets.into_iter().filter(|(_, files)| files.iter().any(|file| file.has_rows) || may_fold(files));
        splits.extend(matching.map(|((partition, bucket), files)| Split {
            partition: partition.clone(),
            bucket,
            files,
            merged: true,
        }));
        let total_rows = match &self.contents {
            Contents::Snapshot(snapshot) => snapshot.as_ref().map_or(Some(0), |snapshot| snapshot.total_record_count),
            _ => None,
        };
        Ok(Plan { splits, total_files, total_rows: total_rows.map(|rows| rows.max(0) as u64) })
    }

    /// The partitions that have files, even if every row in them is deleted.
    pub async fn partitions(&self) -> Result<Vec<BinaryRow>> {
        if let Some(layout) = self.table.layout() {
            return Ok(layout.folders(&|_| true).await?.into_iter().map(|folder| folder.partition).unique().collect());
        }
        let files = self.table.live_files(&self.manifests().await?, |_| Ok(true)).await?;
        Ok(files.iter().map(|entry| &entry.partition).unique().cloned().collect())
    }

    async fn manifests(&self) -> Result<Vec<ManifestMeta>> {
        let mut manifests = Vec::new();
        match &self.contents {
            Contents::Snapshot(None) => {}
            Contents::Snapshot(Some(snapshot)) | Contents::Files(snapshot, _) => {
                manifests = self.table.data_manifests(snapshot).await?;
            }
            Contents::Deltas(snapshots) => {
                for snapshot in snapshots {
                    manifests.extend_from_slice(&self.table.delta_manifests(snapshot).await?);
                }
                // Spark's copy-on-write changes remove files in an APPEND, and Java cannot read those either.
                if manifests.iter().any(|manifest| manifest.deleted_files > 0) {
                    return Err(Error::unsupported(
                        "an incremental read over a commit that rewrote files is not supported, but in scan mode 'diff'",
                    ));
                }
            }
            Contents::Changelogs(snapshots) => {
                for snapshot in snapshots {
                    if let Some(list) = &snapshot.changelog_manifest_list {
                        let size = snapshot.changelog_manifest_list_size;
                        manifests.extend_from_slice(&self.table.manifest_list(list, size).await?);
                    }
                }
            }
            Contents::Difference { .. } => {
                return Err(Error::invalid("a difference is not one scan: read its two sides"));
            }
        }
        Ok(manifests)
    }
}

/// Where level 0 is merged in although it awaits its lookup compaction: a transaction's rows must all appear at once.
fn buckets_with_level_zero_shown(table: &Table, entries: &[Arc<ManifestEntry>]) -> HashSet<(BinaryRow, i32)> {
    let shows_all = table.scope().is_some_and(Scope::is_writing);
    let waiting = entries.iter().filter(|entry| entry.file.level == 0);
    waiting.filter(|entry| shows_all || entry.file.file_name.contains(FILE_NAME_MARK)).map(|e| bucket_id(e)).collect()
}

fn bucket_id(entry: &ManifestEntry) -> (BinaryRow, i32) {
    (entry.partition.clone(), entry.bucket)
}
