//! The step that makes a snapshot the table's next, and finding out for certain whether it did.

use std::collections::HashSet;

use super::Failure;
use super::plan::check_same_table;
use crate::spec::{ManifestMeta, Snapshot};
use crate::table::Verdict;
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
    if let Some(keeper) = table.keeper() {
        ready.await?;
        let outcome = match keeper.commit(table, parent, snapshot).await? {
            Verdict::Lost => return Ok(Outcome::Lost),
            Verdict::Accepted => Ok(Outcome::Published),
            Verdict::Unknown(error) => Err(Failure::Unknown(error)),
        };
        files.into_iter().for_each(NewFiles::keep);
        return outcome;
    }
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
    table.announce_commit();
    let hint = format!("{}/LATEST", table.snapshot_dir());
    if let Err(error) = table.io().replace_hint(&hint, snapshot.id.to_string().into()).await {
        tracing::warn!(%error, "readers will have to list the snapshots");
    }
    table.announce(snapshot).await;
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::catalog::{Catalog, CreateMode, FileSystemCatalog, Identifier, TableDefinition};
    use crate::spec::{DataField, DataType, Datum, TypeKind};
    use crate::write::{TableWriter, WriteMode};
    use crate::{Storage, StorageConfig};

    /// A table with snapshots 1 to 4, which are also returned.
    async fn history(dir: &tempfile::TempDir) -> Result<(Table, Vec<Arc<Snapshot>>)> {
        let storage = Storage::new(&StorageConfig::default())?;
        let catalog = FileSystemCatalog::open(storage, "paimon", dir.path().to_str().unwrap()).await?;
        let name = Identifier::new("default", "t");
        let fields = vec![DataField::new(0, "n", DataType::nullable(TypeKind::Int))];
        catalog.create_table(&name, TableDefinition { fields, ..Default::default() }, CreateMode::Create).await?;
        let (table, mut snapshots) = (catalog.get_table(&name).await?, Vec::new());
        for n in 1..=4 {
            let mut writer = TableWriter::new(table.clone(), WriteMode::Append).await?;
            let rows = vec![Datum::Int(n).to_array(&TypeKind::Int, 1)?];
            writer.write(arrow::array::RecordBatch::try_new(table.schema().to_arrow(), rows)?).await?;
            writer.commit().await?;
            snapshots.extend(table.latest_snapshot().await?);
        }
        Ok((table, snapshots))
    }

    #[tokio::test]
    async fn a_name_that_expiry_or_rollback_freed_is_given_back() -> Result<()> {
        // The snapshots that are removed, and the id that a writer who missed that goes for.
        for (removed, id) in [(1..=2, 2), (1..=3, 2), (1..=2, 1), (3..=4, 4)] {
            let dir = tempfile::tempdir()?;
            let (table, snapshots) = history(&dir).await?;
            for id in removed {
                table.io().delete(&table.snapshot_path(id)).await?;
            }
            let (before, files) = (table.snapshot_ids().await?, NewFiles::new(table.io()));
            let parent = snapshots.iter().find(|snapshot| snapshot.id == id - 1);
            let stale = Snapshot { id, commit_user: "late".into(), ..Snapshot::clone(&snapshots[3]) };
            let outcome = publish(&table, parent.map(AsRef::as_ref), &stale, [&files; 2], &|| true).await;
            assert!(matches!(outcome, Ok(Outcome::Lost)), "snapshot {id}");
            assert_eq!(table.snapshot_ids().await?, before);
        }
        Ok(())
    }

    #[tokio::test]
    async fn a_snapshot_whose_parent_expired_at_once_stands() -> Result<()> {
        let dir = tempfile::tempdir()?;
        let (table, snapshots) = history(&dir).await?;
        for pair in snapshots.windows(2) {
            table.io().delete(&table.snapshot_path(pair[0].id)).await?;
            assert!(is_in_history(&table, Some(&pair[0]), &pair[1]).await?);
        }
        // Once it is gone too, nothing tells whether it ever counted.
        assert!(is_in_history(&table, Some(&snapshots[0]), &snapshots[1]).await.is_err());
        Ok(())
    }
}
