//! What a commit does to files that are already in the table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use roaring::RoaringTreemap;

use super::LiveBuckets;
use crate::scan::{SplitFile, deletion_files};
use crate::spec::{FileKind, IndexManifestEntry, ManifestEntry};
use crate::{Error, Result, Table};

/// Files to remove and rows to hide. Each file is named as a scan saw it, and the commit fails with
/// [`crate::ErrorKind::Conflict`] if it has gone or its deletion vector has changed since.
#[derive(Debug, Clone, Default)]
pub struct FileEdits {
    pub(super) removed: HashMap<String, SplitFile>,
    pub(super) hidden: HashMap<String, (SplitFile, RoaringTreemap)>,
}

impl FileEdits {
    /// Removes a file, and its deletion vector with it.
    pub fn remove(&mut self, file: &SplitFile) {
        self.removed.insert(file.entry.file.file_name.clone(), file.clone());
    }

    /// Adds physical row numbers to a file's deletion vector.
    pub fn hide(&mut self, file: &SplitFile, rows: impl IntoIterator<Item = u64>) {
        let name = file.entry.file.file_name.clone();
        self.hidden.entry(name).or_insert_with(|| (file.clone(), RoaringTreemap::new())).1.extend(rows);
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.hidden.is_empty()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &SplitFile> {
        self.removed.values().chain(self.hidden.values().map(|(file, _)| file))
    }

    pub(super) fn delete_entries(&self) -> impl Iterator<Item = ManifestEntry> {
        self.removed.values().map(|file| ManifestEntry { kind: FileKind::Delete, ..(*file.entry).clone() })
    }

    pub(super) async fn check(&self, table: &Table, live: &LiveBuckets, index: &[IndexManifestEntry]) -> Result<()> {
        let live: HashSet<_> = live.all().map(|entry| entry.identity()).collect();
        let mut vectors = deletion_files(index);
        // A table whose vectors are switched off is read without them.
        if !table.schema().options.is("deletion-vectors.enabled", "true") {
            if !self.hidden.is_empty() {
                return Err(Error::invalid(format!("table {} has no deletion vectors", table.name())));
            }
            vectors.clear();
        }
        for seen in self.files() {
            let name = &seen.entry.file.file_name;
            let now = SplitFile { deletions: vectors.get(name.as_str()).cloned(), ..seen.clone() };
            // A vector moves to a new index file whenever one of its neighbours changes.
            let unchanged = live.contains(&seen.entry.identity())
                && (now.deletions == seen.deletions
                    || table.deleted_rows(&now).await? == table.deleted_rows(seen).await?);
            if !unchanged {
                return Err(Error::conflict(format!("another writer changed file {name} of table {}", table.name())));
            }
        }
        Ok(())
    }
}

/// Fails unless the buckets of `seen` have the same files above level 0 as when a compaction read them.
///
/// Its output then overlaps nothing in its level, and the older versions that it looked up or ruled out still hold.
pub(super) fn check_levels(table: &Table, seen: &[Arc<ManifestEntry>], live: &LiveBuckets) -> Result<()> {
    let buckets: HashSet<_> = seen.iter().map(|entry| (&entry.partition, entry.bucket)).collect();
    let now = buckets.into_iter().flat_map(|(partition, bucket)| live.files(partition, bucket));
    let now: HashSet<_> = now.filter(|entry| entry.file.level > 0).map(|entry| entry.identity()).collect();
    if now == seen.iter().filter(|entry| entry.file.level > 0).map(|entry| entry.identity()).collect() {
        return Ok(());
    }
    Err(Error::conflict(format!("another writer compacted the same bucket of table {}", table.name())))
}
