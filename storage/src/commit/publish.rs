//! The step that makes a snapshot the table's next, and finding out for certain whether it did.

use std::collections::HashSet;

use super::Failure;
use super::plan::check_same_table;
use crate::spec::{ManifestMeta, Snapshot};
use crate::write::NewFiles;
use crate::{Error, ErrorKind, Result, Table};

pub(super) enum Outcome {
    Published,
    /// The table moved on, and is untouched by this attempt.
    Lost,
}

/// Publishes `snapshot` on top of `parent` once all `files` are durable, and keeps them if it may refer to them.
pub(super) async fn publish(
    table: &Table,
    parent: Option<&Snapshot>,
    snapshot: &Snapshot,
    files: [&NewFiles; 2],
    wanted: &(dyn Fn() -> bool + Sync),
) -> Result<Outcome, Failure> {
    let path = table.snapshot_path(snapshot.id);
    let ready = async {
        for files in files {
            files.durable().await?;
        }
        check_same_table(table).await?;
        if wanted() { Ok(()) } else { Err(Error::internal("the write was abandoned")) }
    };
    let stands = match table.io().publish_when(&path, snapshot.to_json()?.into(), ready).await {
        Ok(false) => Ok(false),
        Ok(true) => match is_in_history(table, parent, snapshot).await {
            Ok(false) => table.io().delete(&path).await.map(|()| false),
            other => other,
        },
        // The store may have failed after it created the file.
        Err(error) => match table.snapshot(snapshot.id).await {
            Ok(stored) if stored.as_deref() != Some(snapshot) => return Err(Failure::Clean(error)),
            _ => Err(error),
        },
    };
    if let Ok(false) = stands {
        return Ok(Outcome::Lost);
    }
    files.into_iter().for_each(NewFiles::keep);
    stands.map_err(Failure::Unknown)?;
    let hint = format!("{}/LATEST", table.snapshot_dir());
    if let Err(error) = table.io().replace_hint(&hint, snapshot.id.to_string().into()).await {
        tracing::warn!(%error, "readers will have to list the snapshots");
    }
    Ok(Outcome::Published)
}

/// Whether a snapshot that was just created is part of the table's history.
///
/// That its name was free is not enough: expiry, rollback and DROP free names too.
async fn is_in_history(table: &Table, parent: Option<&Snapshot>, ours: &Snapshot) -> Result<bool> {
    if let Some(parent) = parent
        && table.snapshot(parent.id).await?.as_deref() == Some(parent)
    {
        return Ok(true);
    }
    let ids = table.snapshot_ids().await?;
    if let Some(next) = table.snapshot(ours.id + 1).await? {
        let base = table.manifest_list(&next.base_manifest_list, next.base_manifest_list_size).await?;
        return Ok(file_names(table, &base).await? == file_names(table, &table.data_manifests(ours).await?).await?);
    }
    if table.snapshot(ours.id).await?.as_deref() != Some(ours) {
        return Err(Error::internal(format!("snapshot {} was removed as soon as it was written", ours.id)));
    }
    // Alone, it is the table's first snapshot or its parent has just expired. Beside others, it is cut off from them.
    match check_same_table(table).await {
        Ok(()) => Ok(ids == [ours.id]),
        Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::NotFound) => Ok(false),
        Err(error) => Err(error),
    }
}

async fn file_names(table: &Table, manifests: &[ManifestMeta]) -> Result<HashSet<String>> {
    let files = table.live_files(manifests, |_| Ok(true)).await?;
    Ok(files.iter().map(|entry| entry.file.file_name.clone()).collect())
}
