//! The folders that a commit must sync, beyond those that hold its files.
//!
//! Whoever makes a folder syncs the one above, but may be killed first, or still be about to. A name is known to be
//! durable only once a snapshot relies on it, so the first commit to do so syncs it again.

use std::collections::{BTreeSet, HashSet};

use crate::spec::{BinaryRow, FileKind, ManifestEntry, Snapshot};
use crate::write::NewFiles;
use crate::{Result, Table};

/// The buckets to which `entries` add files, of which they remove none, and for which `has_files` is false.
pub(super) fn new_buckets(
    entries: &[ManifestEntry],
    has_files: impl Fn(&BinaryRow, i32) -> bool,
) -> Vec<(BinaryRow, i32)> {
    let buckets = |kind| -> HashSet<_> {
        entries.iter().filter(|entry| entry.kind == kind).map(|entry| (&entry.partition, entry.bucket)).collect()
    };
    let (added, removed) = (buckets(FileKind::Add), buckets(FileKind::Delete));
    let new = added.difference(&removed).filter(|(partition, bucket)| !has_files(partition, *bucket));
    new.map(|&(partition, bucket)| (partition.clone(), bucket)).collect()
}

/// Adds to `files` the names that `next` is the first to rely on.
pub(super) async fn sync_new(
    table: &Table,
    latest: Option<&Snapshot>,
    next: &Snapshot,
    new_buckets: &[(BinaryRow, i32)],
    files: &NewFiles,
) -> Result<()> {
    if !table.is_local() {
        return Ok(());
    }
    let mut folders = BTreeSet::new();
    let mut add_above = |path: &str| {
        let above = path.match_indices('/').map(|(end, _)| &path[..end]);
        folders.extend(above.filter(|dir| dir.len() >= table.location().len()).map(str::to_owned));
    };
    for (partition, bucket) in new_buckets {
        add_above(&table.bucket_dir(partition, *bucket)?);
    }
    if latest.is_none_or(|latest| latest.schema_id != next.schema_id) {
        add_above(&table.schema_path(next.schema_id));
    }
    if next.index_manifest.is_some() && latest.is_none_or(|latest| latest.index_manifest.is_none()) {
        folders.insert(table.location().to_owned());
    }
    if latest.is_none() {
        table.io().create_dir(&table.snapshot_dir()).await?;
        folders.extend(table.location().rsplit_once('/').map(|(database, _)| database.to_owned()));
    }
    for folder in folders {
        files.sync_dir(folder).await?;
    }
    Ok(())
}
