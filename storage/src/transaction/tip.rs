//! A table as it would be if a transaction committed now: a committed snapshot, and a manifest in memory.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use super::Pin;
use crate::commit::{Effect, Replaced};
use crate::spec::{FileKind, IndexManifestEntry, Manifest, ManifestEntry, ManifestMeta, Snapshot};
use crate::write::NewFiles;
use crate::{Result, Table};

/// It never changes, so a query can go on reading it, and its files, whatever the transaction does next.
#[derive(Default)]
pub(crate) struct Tip {
    pub(super) base: Pin,
    /// What readers and writers take for the table's latest.
    pub(super) snapshot: Pin,
    pub manifests: Vec<ManifestMeta>,
    pub index: Arc<Vec<IndexManifestEntry>>,
    /// Names the snapshot and the manifest that are not stored.
    name: String,
    /// The files of `base` that go and the new ones that stay.
    entries: Vec<Arc<ManifestEntry>>,
    manifest: OnceLock<Arc<Manifest>>,
    changelog: Vec<Arc<ManifestEntry>>,
    /// The new files that replaced their partitions.
    overwriting: Vec<Arc<str>>,
    changes_index: bool,
    overwrites: bool,
    files: Vec<Arc<NewFiles>>,
}

impl Tip {
    pub(super) fn at(base: Pin) -> Arc<Self> {
        Arc::new(Self { snapshot: base.clone(), base, ..Self::default() })
    }

    /// This state after one more change, whose new files belong to `files`.
    pub(super) async fn with(
        &self,
        table: &Table,
        effect: Effect,
        replaced: &Replaced,
        files: [Arc<NewFiles>; 2],
    ) -> Result<Arc<Self>> {
        let (mut manifests, mut index) = (Vec::new(), self.index.clone());
        if let Some(base) = &self.base {
            manifests = table.data_manifests(base).await?;
            if !self.changes_index {
                index = table.index_manifest(base).await?;
            }
        }
        let (removed, added): (Vec<_>, Vec<_>) = effect.entries.into_iter().partition(|e| e.kind == FileKind::Delete);
        let (mut changelog, mut overwriting) = (Vec::new(), self.overwriting.clone());
        let replaces = replaced.test(table.schema(), &added)?;
        for entry in &self.changelog {
            if !replaces.as_ref().map_or(Ok(false), |replaces| replaces(&entry.partition))? {
                changelog.push(entry.clone());
            }
        }
        changelog.extend(effect.changelog.into_iter().map(Arc::new));
        if replaces.is_some() {
            overwriting.extend(added.iter().map(|entry| entry.file.file_name.as_str().into()));
        }
        let entries = net_entries(&self.entries, removed, added);

        let name = format!("uncommitted-{}", uuid::Uuid::new_v4());
        let deleted_files = entries.iter().filter(|entry| entry.kind == FileKind::Delete).count() as i64;
        let added_files = entries.len() as i64 - deleted_files;
        manifests.push(ManifestMeta { file_name: name.clone(), added_files, deleted_files, ..ManifestMeta::default() });
        let signed =
            |e: &Arc<ManifestEntry>| if e.kind == FileKind::Add { e.file.row_count } else { -e.file.row_count };
        let stored_rows = self.base.as_ref().map_or(Some(0), |base| base.total_record_count);
        let snapshot = Snapshot {
            commit_user: name.clone(),
            total_record_count: stored_rows.map(|rows| rows + entries.iter().map(signed).sum::<i64>()),
            ..self.base.as_deref().cloned().unwrap_or_default()
        };
        Ok(Arc::new(Self {
            base: self.base.clone(),
            snapshot: Some(Arc::new(snapshot)),
            manifests,
            changes_index: self.changes_index || effect.index.is_some(),
            index: effect.index.map_or(index, Arc::new),
            name,
            entries,
            manifest: OnceLock::new(),
            changelog,
            overwriting,
            overwrites: self.overwrites || effect.overwrites,
            files: self.files.iter().cloned().chain(files).collect(),
        }))
    }

    pub(super) fn is_uncommitted(&self, snapshot: &Snapshot) -> bool {
        !self.name.is_empty() && snapshot.commit_user == self.name
    }

    pub(super) fn manifest(&self, meta: &ManifestMeta) -> Option<Arc<Manifest>> {
        let manifest = || self.manifest.get_or_init(|| Arc::new(Manifest::of_entries(&self.entries))).clone();
        (meta.file_name == self.name).then(manifest)
    }

    /// Whether committing it would change nothing.
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.changelog.is_empty() && !self.overwrites
    }

    /// All changes since `base`, as one.
    pub(super) fn effect(&self) -> Effect {
        let owned = |entries: &[Arc<ManifestEntry>]| entries.iter().map(|entry| ManifestEntry::clone(entry)).collect();
        Effect {
            entries: owned(&self.entries),
            changelog: owned(&self.changelog),
            index: self.changes_index.then(|| self.index.to_vec()),
            overwrites: self.overwrites,
        }
    }

    /// The data files that it adds.
    pub(super) fn added(&self) -> impl Iterator<Item = &Arc<ManifestEntry>> {
        self.entries.iter().filter(|entry| entry.kind == FileKind::Add)
    }

    pub(super) fn overwriting(&self) -> HashSet<String> {
        self.overwriting.iter().map(|name| name.to_string()).collect()
    }

    /// The paths of the new files that its snapshot would refer to.
    pub(super) fn needed_files(&self) -> Vec<String> {
        let data = self.added().chain(&self.changelog).map(|entry| entry.file.file_name.as_str());
        let names: HashSet<&str> = data.chain(self.index.iter().map(|entry| entry.file_name.as_str())).collect();
        let paths = self.files.iter().flat_map(|files| files.paths());
        paths.filter(|path| path.rsplit('/').next().is_some_and(|name| names.contains(name))).collect()
    }

    /// For when its snapshot is committed, or might be. Files that later statements replaced are still deleted.
    pub(super) fn keep_files(&self) {
        let needed = self.needed_files().into_iter().collect();
        self.files.iter().for_each(|files| files.keep_only(&needed));
    }
}

/// A file that the transaction added and then removed leaves no entry.
fn net_entries(
    earlier: &[Arc<ManifestEntry>],
    removed: Vec<ManifestEntry>,
    added: Vec<ManifestEntry>,
) -> Vec<Arc<ManifestEntry>> {
    let mut names: HashSet<String> = removed.iter().map(|entry| entry.file.file_name.clone()).collect();
    let kept: Vec<_> = earlier.iter().filter(|entry| !names.remove(&entry.file.file_name)).cloned().collect();
    let stored = removed.into_iter().filter(|entry| names.contains(&entry.file.file_name));
    stored.map(Arc::new).chain(kept).chain(added.into_iter().map(Arc::new)).collect()
}

impl std::fmt::Debug for Tip {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tip").field("name", &self.name).finish_non_exhaustive()
    }
}
