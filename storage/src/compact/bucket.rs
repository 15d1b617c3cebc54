//! The files of a bucket, as one snapshot has them.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::scan::{SplitFile, deletion_files};
use crate::spec::{BinaryRow, DataFileMeta, ManifestEntry, Snapshot};
use crate::{Error, Result, Table};

/// A partition, and a bucket of it.
pub(crate) type BucketId = (BinaryRow, i32);

#[derive(Debug)]
pub(super) struct Bucket {
    pub partition: BinaryRow,
    pub number: i32,
    /// Never empty. In the order of their commits.
    pub files: Vec<SplitFile>,
}

impl Bucket {
    /// The buckets of these live files, with the deletion vectors that `snapshot` has for them.
    pub async fn group(table: &Table, snapshot: &Snapshot, entries: Vec<Arc<ManifestEntry>>) -> Result<Vec<Self>> {
        let mut index = Arc::default();
        if table.schema().options.is("deletion-vectors.enabled", "true") {
            index = table.index_manifest(snapshot).await?;
        }
        let mut vectors = deletion_files(&index);
        let mut buckets: IndexMap<BucketId, Vec<SplitFile>> = IndexMap::new();
        for entry in entries {
            if entry.file.external_path.is_some() {
                return Err(Error::unsupported("files under data-file.external-paths are not supported"));
            }
            let schema = table.schema_by_id(entry.file.schema_id).await?;
            let deletions = vectors.remove(entry.file.file_name.as_str());
            let files = buckets.entry((entry.partition.clone(), entry.bucket)).or_default();
            files.push(SplitFile { entry, schema, deletions, has_keys: true, has_rows: true });
        }
        Ok(buckets.into_iter().map(|((partition, number), files)| Self { partition, number, files }).collect())
    }

    /// The manifest entry that adds a file to this bucket.
    pub fn entry(&self, file: DataFileMeta) -> ManifestEntry {
        let total_buckets = self.files[0].entry.total_buckets;
        let (partition, bucket) = (self.partition.clone(), self.number);
        ManifestEntry { partition, bucket, total_buckets, file, ..ManifestEntry::default() }
    }

    pub fn highest_level(&self) -> i32 {
        self.files.iter().map(level).max().unwrap_or(0)
    }
}

pub(super) fn level(file: &SplitFile) -> i32 {
    file.entry.file.level
}

pub(super) fn size(file: &SplitFile) -> i64 {
    file.entry.file.file_size
}

pub(super) fn total_size(files: &[SplitFile]) -> i64 {
    files.iter().map(size).sum()
}
