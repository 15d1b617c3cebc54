//! Retiring snapshots, and deleting the files that only retired ones refer to.

use std::collections::HashSet;

use futures::future::{join_all, try_join_all};
use itertools::Itertools;

use super::references::{References, files_named};
use crate::commit::check_same_table;
use crate::spec::{Snapshot, TableSchema};
use crate::{ErrorKind, Result, Table};

const RECORD_PREFIX: &str = "retired-";
/// How often to start over when the history changes while it is being read.
const ATTEMPTS: usize = 10;
/// Each read of a remote store is a round trip.
const CONCURRENT_READS: usize = 32;

fn retired_dir(table: &Table) -> String {
    format!("{}/expiring", table.location())
}

/// Takes snapshot, tag or changelog files out of the history, in order. Returns how many were still there.
pub(crate) async fn retire(table: &Table, files: Vec<String>) -> Result<usize> {
    let (dir, mut retired) = (retired_dir(table), 0);
    for file in files {
        retired +=
            usize::from(table.io().move_into(&file, &dir, &format!("{RECORD_PREFIX}{}", uuid::Uuid::new_v4())).await?);
    }
    Ok(retired)
}

/// Each with the path of its file, oldest first.
pub(super) async fn retired(table: &Table) -> Result<Vec<(String, Snapshot)>> {
    let mut records = Vec::new();
    for paths in files_named(table, &retired_dir(table), RECORD_PREFIX).await?.chunks(CONCURRENT_READS) {
        let snapshots = try_join_all(paths.iter().map(|path| table.read_unpinned(path))).await?;
        records.extend(paths.iter().zip(snapshots).filter_map(|(path, snapshot)| Some((path.clone(), snapshot?))));
    }
    records.sort_by_key(|(_, snapshot)| snapshot.id);
    Ok(records)
}

/// Runs `attempt` again if another commit, expiry or sweep may be why it failed.
pub(super) async fn persist<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Corrupt) => {}
            outcome => return outcome,
        }
    }
    attempt().await
}

/// Returns whether running statements held some retired snapshots back.
pub(super) async fn sweep(table: &Table) -> Result<bool> {
    let records = retired(table).await?;
    let Some(newest) = records.last().map(|(_, snapshot)| snapshot.id) else { return Ok(false) };
    let (needed, pinned) = persist(|| needed(table, newest)).await?;
    // A power cut must not bring back a snapshot whose files are gone, nor take one that made them needless.
    for dir in super::references::history_dirs(table).await? {
        for kind in ["snapshot", "tag", "changelog"] {
            table.io().sync_dir(&format!("{dir}/{kind}")).await?;
        }
    }
    // A table that was being renamed would have seemed to need nothing.
    check_same_table(table).await?;
    let (held, records): (Vec<_>, Vec<_>) =
        records.into_iter().partition(|(_, snapshot)| pinned.contains(&snapshot.delta_manifest_list));

    let (mut unused, mut previous) = (References::default(), None);
    for records in records.chunks(CONCURRENT_READS) {
        // What fails here is met again below.
        join_all(records.iter().map(|(_, snapshot)| cache_manifests(table, snapshot))).await;
        for (_, snapshot) in records {
            unused.add_remains(table, snapshot, previous == Some(snapshot.id - 1)).await?;
            previous = Some(snapshot.id);
        }
        // Local reads never wait, so a long sweep would keep its thread.
        tokio::task::yield_now().await;
    }
    // A name that leads out of its folder is not one that a writer made.
    let goes = |name: &&String| !needed.contains(name) && !name.contains('/');
    let mut contents = Vec::new();
    for (name, entry) in &unused.data {
        if goes(&name) && entry.file.external_path.is_none() {
            contents.push(format!("{}/{name}", table.bucket_dir(&entry.partition, entry.bucket)?));
        }
    }
    let paths = |folder: &str, names: &HashSet<String>| {
        names.iter().filter(goes).map(|name| format!("{}/{folder}/{name}", table.location())).collect_vec()
    };
    contents.extend(paths("index", &unused.indexes));
    contents.extend(paths("statistics", &unused.statistics));
    // Each file goes before the one that names it, so that a sweep after a crash finds what is left.
    let records = records.into_iter().map(|(path, _)| path).collect();
    for files in [contents, paths("manifest", &unused.manifests), paths("manifest", &unused.lists), records] {
        table.io().delete_all(files).await?;
    }
    Ok(!held.is_empty())
}

async fn cache_manifests(table: &Table, snapshot: &Snapshot) -> Result<()> {
    table.data_manifests(snapshot).await?;
    for meta in table.delta_manifests(snapshot).await?.iter() {
        table.manifest(meta).await?;
    }
    Ok(())
}

/// The files to keep, and the pinned snapshots by their delta lists: unlike ids, those are never used twice.
async fn needed(table: &Table, newest_retired: i64) -> Result<(References, HashSet<String>)> {
    let mut needed = References::retained(table, Some(newest_retired)).await?;
    let mut pinned = HashSet::new();
    // Copies, so that two sweeps do not keep each other's pins alive.
    let pins = table.storage().pins.snapshots(table).await.into_iter().map(|pin| Snapshot::clone(&pin)).collect_vec();
    for snapshot in pins {
        if pinned.insert(snapshot.delta_manifest_list.clone()) {
            needed.add_snapshot(table, &snapshot, false).await?;
        }
    }
    Ok((needed, pinned))
}

impl Table {
    /// Deletes the files of retired snapshots. Those that a running statement reads follow when it ends.
    pub(super) async fn sweep(&self) -> Result<()> {
        if sweep(self).await? {
            // Without the options that the caller ran under.
            let stored = TableSchema::from_json(&self.io().read(&self.schema_path(self.schema().id)).await?)?;
            super::schedule::run_later(&self.with_schema(stored.into()));
        }
        Ok(())
    }
}
