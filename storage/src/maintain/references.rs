//! The files that snapshots, tags and changelogs refer to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::spec::{FileKind, ManifestEntry, ManifestMeta, Snapshot};
use crate::{Error, ErrorKind, Result, Table};

/// The `file_source` of a compaction's output.
const COMPACTED: i32 = 1;

/// Files by name, which is unique in a table. Each field's files are found only through those of later fields.
#[derive(Default)]
pub(super) struct References {
    pub data: HashMap<String, Arc<ManifestEntry>>,
    pub indexes: HashSet<String>,
    pub statistics: HashSet<String>,
    pub manifests: HashSet<String>,
    pub lists: HashSet<String>,
}

impl References {
    /// All that the table's branches, tags and changelogs need. Fails if any of it cannot be read.
    ///
    /// With `retired_up_to`, the result is only complete for the files of retired snapshots with ids up to that.
    pub async fn retained(table: &Table, retired_up_to: Option<i64>) -> Result<Self> {
        let mut all = Self::default();
        // The order follows that in which one is made from another, so nothing slips between two listings.
        let dirs = history_dirs(table).await?;
        for dir in &dirs {
            all.add_history(table, dir, retired_up_to).await?;
        }
        // A branch that went may first have been fast-forwarded into a history that was already read.
        let listed: HashSet<String> = history_dirs(table).await?.into_iter().collect();
        if listed != dirs.into_iter().collect() {
            return Err(Error::conflict(format!("the branches of table {} changed meanwhile", table.name())));
        }
        Ok(all)
    }

    async fn add_history(&mut self, table: &Table, dir: &str, retired_up_to: Option<i64>) -> Result<()> {
        let moved = || Error::conflict(format!("the history of table {} changed meanwhile", table.name()));
        let mut files = snapshot_files(table, dir).await?;
        let (mut previous, mut next) = (None, 0);
        while let Some(path) = files.get(next) {
            next += 1;
            // On a busy table, the oldest are retired faster than the folder is listed.
            let Some(snapshot) = table.read_unpinned(path).await? else {
                if next == files.len() {
                    return Err(moved());
                }
                continue;
            };
            self.add_snapshot(table, &snapshot, previous == Some(snapshot.id - 1)).await?;
            previous = Some(snapshot.id);
            // A file lives in an unbroken run of snapshots: if an older and a newer one have it, so has this one.
            if retired_up_to.is_some_and(|id| id < snapshot.id) && next < files.len() {
                files.drain(next..files.len() - 1);
            }
        }
        for path in changelog_files(table, dir).await? {
            self.add_changelog(table, &table.read_unpinned(&path).await?.ok_or_else(moved)?).await?;
        }
        for path in tag_files(table, dir).await? {
            self.add_snapshot(table, &table.read_unpinned(&path).await?.ok_or_else(moved)?, false).await?;
        }
        Ok(())
    }

    /// `follows` says that the snapshot's parent has been added, which leaves only its own new files to find.
    pub async fn add_snapshot(&mut self, table: &Table, snapshot: &Snapshot, follows: bool) -> Result<()> {
        let base = self.add_base(table, snapshot).await?;
        let delta = self.add_delta(table, snapshot).await?;
        if follows {
            self.add_entries(table, &delta, |entry| entry.kind == FileKind::Add).await?;
        } else {
            self.add_live(table, &[&base[..], &delta[..]].concat()).await?;
        }
        self.add_changes(table, snapshot).await?;
        self.add_indexes(table, snapshot).await
    }

    /// Whatever can still be found of a snapshot that an earlier sweep or another process may have half removed.
    pub async fn add_remains(&mut self, table: &Table, snapshot: &Snapshot, follows: bool) -> Result<()> {
        let base = if_readable(self.add_base(table, snapshot).await)?;
        let delta = if_readable(self.add_delta(table, snapshot).await)?;
        if !follows {
            if_readable(self.add_live(table, &[&base[..], &delta[..]].concat()).await)?;
        }
        if_readable(self.add_entries(table, &delta, |_| true).await)?;
        if_readable(self.add_changes(table, snapshot).await)?;
        if_readable(self.add_indexes(table, snapshot).await)
    }

    /// A changelog outlives its snapshot for streams, which read its changelog files or else the files that it wrote.
    async fn add_changelog(&mut self, table: &Table, changelog: &Snapshot) -> Result<()> {
        // Java keeps these two lists only for a table without a changelog producer.
        if table.io().exists(&table.manifest_path(&changelog.base_manifest_list)).await? {
            self.add_base(table, changelog).await?;
        }
        if table.io().exists(&table.manifest_path(&changelog.delta_manifest_list)).await? {
            let delta = self.add_delta(table, changelog).await?;
            let written =
                |entry: &ManifestEntry| entry.kind == FileKind::Add && entry.file.file_source != Some(COMPACTED);
            self.add_entries(table, &delta, written).await?;
        }
        self.add_changes(table, changelog).await
    }

    async fn add_base(&mut self, table: &Table, snapshot: &Snapshot) -> Result<Arc<Vec<ManifestMeta>>> {
        self.add_list(table, &snapshot.base_manifest_list, snapshot.base_manifest_list_size).await
    }

    async fn add_delta(&mut self, table: &Table, snapshot: &Snapshot) -> Result<Arc<Vec<ManifestMeta>>> {
        self.add_list(table, &snapshot.delta_manifest_list, snapshot.delta_manifest_list_size).await
    }

    async fn add_changes(&mut self, table: &Table, snapshot: &Snapshot) -> Result<()> {
        let Some(name) = &snapshot.changelog_manifest_list else { return Ok(()) };
        // Java's expiry takes the changelog of a snapshot even if a tag or branch has a copy of it.
        if !table.io().exists(&table.manifest_path(name)).await? {
            return Ok(());
        }
        let manifests = self.add_list(table, name, snapshot.changelog_manifest_list_size).await?;
        self.add_entries(table, &manifests, |_| true).await
    }

    async fn add_list(&mut self, table: &Table, name: &str, size: Option<i64>) -> Result<Arc<Vec<ManifestMeta>>> {
        self.lists.insert(name.to_owned());
        let manifests = table.manifest_list(name, size).await?;
        for meta in manifests.iter() {
            if !self.manifests.contains(&meta.file_name) {
                self.manifests.insert(meta.file_name.clone());
            }
        }
        Ok(manifests)
    }

    async fn add_indexes(&mut self, table: &Table, snapshot: &Snapshot) -> Result<()> {
        self.statistics.extend(snapshot.statistics.clone());
        if snapshot.index_manifest.clone().is_some_and(|name| self.manifests.insert(name)) {
            self.indexes.extend(table.index_manifest(snapshot).await?.iter().map(|entry| entry.file_name.clone()));
        }
        Ok(())
    }

    async fn add_live(&mut self, table: &Table, manifests: &[ManifestMeta]) -> Result<()> {
        table.live_files(manifests, |_| Ok(true)).await?.iter().for_each(|entry| self.add_data(entry));
        Ok(())
    }

    async fn add_entries(
        &mut self,
        table: &Table,
        manifests: &[ManifestMeta],
        counts: fn(&ManifestEntry) -> bool,
    ) -> Result<()> {
        for meta in manifests {
            table.manifest(meta).await?.entries().filter(|entry| counts(entry)).for_each(|entry| self.add_data(entry));
        }
        Ok(())
    }

    fn add_data(&mut self, entry: &Arc<ManifestEntry>) {
        for name in entry.file.extra_files.iter().chain([&entry.file.file_name]) {
            if !self.data.contains_key(name) {
                self.data.insert(name.clone(), entry.clone());
            }
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        let sets = [&self.indexes, &self.statistics, &self.manifests, &self.lists];
        self.data.contains_key(name) || sets.iter().any(|names| names.contains(name))
    }
}

fn if_readable<T: Default>(result: Result<T>) -> Result<T> {
    match result {
        Err(error) if error.kind() == ErrorKind::Corrupt => Ok(T::default()),
        other => other,
    }
}

/// The folders that hold snapshots and tags: the table's own, and then each branch's.
pub(super) async fn history_dirs(table: &Table) -> Result<Vec<String>> {
    let branches = files_named(table, &format!("{}/branch", table.location()), "branch-").await?;
    Ok([table.location().to_owned()].into_iter().chain(branches).collect())
}

/// Oldest first.
pub(super) async fn snapshot_files(table: &Table, dir: &str) -> Result<Vec<String>> {
    numbered(table, &format!("{dir}/snapshot"), "snapshot-").await
}

/// Oldest first.
pub(super) async fn changelog_files(table: &Table, dir: &str) -> Result<Vec<String>> {
    numbered(table, &format!("{dir}/changelog"), "changelog-").await
}

pub(super) async fn tag_files(table: &Table, dir: &str) -> Result<Vec<String>> {
    // The folder `tag-success-file` is no tag.
    let branch = table.with_metadata_dir(dir);
    Ok(branch.tag_names().await?.iter().map(|name| branch.tag_path(name)).collect())
}

async fn numbered(table: &Table, dir: &str, prefix: &str) -> Result<Vec<String>> {
    let ids = crate::table::numbered_files(table.io(), dir, prefix).await?;
    Ok(ids.iter().map(|id| format!("{dir}/{prefix}{id}")).collect())
}

pub(super) async fn files_named(table: &Table, dir: &str, prefix: &str) -> Result<Vec<String>> {
    let entries = table.io().list(dir).await?;
    Ok(entries
        .iter()
        .filter(|entry| entry.name.starts_with(prefix))
        .map(|entry| format!("{dir}/{}", entry.name))
        .collect())
}
