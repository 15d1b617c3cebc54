//! Publishing a committed part after another engine, which knows nothing of marks, has committed on top of its mark.

use std::collections::HashSet;

use super::record::Part;
use crate::commit::{Effect, snapshot_of};
use crate::spec::{CommitKind, FileKind, IndexManifestEntry, ManifestEntry, ManifestMeta, Snapshot};
use crate::write::NewFiles;
use crate::write::hash_index::{INDEX_TYPE, unite};
use crate::{Error, Result, Table};

/// The snapshot that does to `parent` what the part does to its mark.
pub(super) async fn rebuild(table: &Table, part: &Part, parent: &Snapshot, files: &NewFiles) -> Result<Snapshot> {
    let prepared = &part.snapshot;
    let mut effect = Effect {
        entries: entries(table, &table.delta_manifests(prepared).await?).await?,
        overwrites: prepared.commit_kind == CommitKind::Overwrite,
        ..Effect::default()
    };
    if let Some(list) = &prepared.changelog_manifest_list {
        let manifests = table.manifest_list(list, prepared.changelog_manifest_list_size).await?;
        effect.changelog = entries(table, &manifests).await?;
    }
    let live = table.live_files(&table.data_manifests(parent).await?, |_| Ok(true)).await?;
    let identities: HashSet<_> = live.iter().map(|entry| entry.identity()).collect();
    if effect.entries.iter().any(|entry| entry.kind == FileKind::Delete && !identities.contains(&entry.identity())) {
        return Err(lost(table, part));
    }
    if prepared.index_manifest != part.mark.index_manifest {
        let data = live.iter().map(|entry| &**entry).chain(&effect.entries);
        let data: HashSet<&str> = data.map(|entry| entry.file.file_name.as_str()).collect();
        effect.index = Some(merge_indexes(table, part, parent, &data, files).await?);
    }
    let snapshot = snapshot_of(table, Some(parent), effect, files).await?;
    Ok(Snapshot { commit_user: prepared.commit_user.clone(), ..snapshot })
}

async fn entries(table: &Table, manifests: &[ManifestMeta]) -> Result<Vec<ManifestEntry>> {
    let mut entries = Vec::new();
    for meta in manifests {
        entries.extend(table.manifest(meta).await?.entries().map(|entry| ManifestEntry::clone(entry)));
    }
    Ok(entries)
}

/// Both sides' changes to the index files. `data` are the names of the data files that vectors may refer to.
async fn merge_indexes(
    table: &Table,
    part: &Part,
    parent: &Snapshot,
    data: &HashSet<&str>,
    files: &NewFiles,
) -> Result<Vec<IndexManifestEntry>> {
    let names = |index: &[IndexManifestEntry]| index.iter().map(|e| e.file_name.clone()).collect::<HashSet<_>>();
    let (ours, theirs) = (table.index_manifest(&part.snapshot).await?, table.index_manifest(parent).await?);
    let (before, kept) = (names(&table.index_manifest(&part.mark).await?), names(&ours));
    let is_new = |entry: &IndexManifestEntry| !before.contains(&entry.file_name);
    let mut merged: Vec<_> = theirs.iter().filter(|e| is_new(e) || kept.contains(&e.file_name)).cloned().collect();
    for entry in ours.iter().filter(|entry| is_new(entry)) {
        let place = |entry: &IndexManifestEntry| (entry.partition.clone(), entry.bucket, entry.index_type.clone());
        let rival =
            merged.iter().position(|other| theirs.contains(other) && is_new(other) && place(other) == place(entry));
        let vectors_hold = entry.deletion_vectors.iter().flatten().all(|vector| data.contains(&*vector.data_file));
        match rival {
            None if vectors_hold => merged.push(entry.clone()),
            Some(rival) if entry.index_type == INDEX_TYPE => {
                merged[rival] = unite(table, entry, &merged[rival], files).await?;
            }
            _ => return Err(lost(table, part)),
        }
    }
    Ok(merged)
}

fn lost(table: &Table, part: &Part) -> Error {
    Error::corrupt(format!(
        "{} is committed, but its change to table {} is lost: another engine ignored the reservation in snapshot {} \
         and rewrote the same files",
        part.snapshot.commit_user,
        table.name(),
        part.mark.id
    ))
}
