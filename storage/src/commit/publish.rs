//! The step that makes a snapshot the table's next, and finding out for certain whether it did.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::Failure;
use super::schema::check_same_table;
use crate::spec::{ManifestMeta, Snapshot};
use crate::table::Verdict;
use crate::write::NewFiles;
use crate::{Error, Result, Table};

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
    publish_if(table, parent, snapshot, files, wanted, async { Ok(true) }).await
}

/// Like [`publish`], but the attempt is lost unless `holds` at the last moment.
pub(super) async fn publish_if(
    table: &Table,
    parent: Option<&Snapshot>,
    snapshot: &Snapshot,
    files: [&NewFiles; 2],
    wanted: &(dyn Fn() -> bool + Sync),
    holds: impl Future<Output = Result<bool>> + Send,
) -> Result<Outcome, Failure> {
    // Unless it is set to true, the store is never asked for the snapshot.
    let goes_ahead = OnceLock::new();
    let ready = async {
        let durable = async { files[0].durable().await.and(files[1].durable().await) };
        let checks = async { futures::try_join!(check_same_table(table), may_follow(table, parent), holds) };
        // Across a network the checks share the uploads' round trip. On local disk they come as late as they can.
        let (durable, checks) =
            if table.is_local() { (durable.await, checks.await) } else { futures::join!(durable, checks) };
        let ((), follows, holds) = checks?;
        durable?;
        if !wanted() {
            return Err(Error::internal("the write was abandoned"));
        }
        if *goes_ahead.get_or_init(|| follows && holds) { Ok(()) } else { Err(Error::conflict("the table moved on")) }
    };
    let created = match table.keeper() {
        Some(_) => ready.await.map(|()| true),
        None => table.io().publish_when(&table.snapshot_path(snapshot.id), snapshot.to_json()?.into(), ready).await,
    };
    let outcome = match (goes_ahead.get(), table.keeper()) {
        (None, _) => created.map(|_| Outcome::Lost).map_err(Failure::Clean),
        (Some(false), _) => Ok(Outcome::Lost),
        (Some(true), Some(keeper)) => match keeper.commit(table, parent, snapshot).await? {
            Verdict::Lost => Ok(Outcome::Lost),
            Verdict::Accepted => Ok(Outcome::Published),
            Verdict::Unknown(error) => Err(Failure::Unknown(error)),
        },
        (Some(true), None) => settle(table, parent, snapshot, created).await,
    };
    if let Ok(Outcome::Published) | Err(Failure::Unknown(_)) = outcome {
        files.into_iter().for_each(NewFiles::keep);
    }
    if let (Ok(Outcome::Published), None) = (&outcome, table.keeper()) {
        table.saw_snapshot(snapshot);
        let (hinted, id) = (table.anchored(), snapshot.id);
        super::off_the_path(table, async move { write_hint(&hinted, id).await }).await;
    }
    if let Ok(Outcome::Published) = outcome {
        table.announce_commit();
        table.announce(snapshot).await;
    }
    outcome
}

/// Whether the name after `parent` can be free for no other reason than that nobody has taken it.
async fn may_follow(table: &Table, parent: Option<&Snapshot>) -> Result<bool> {
    match parent {
        _ if table.keeper().is_some() => Ok(true),
        Some(parent) => is_stored(table, parent).await,
        None => Ok(table.snapshot_ids().await?.is_empty()),
    }
}

async fn is_stored(table: &Table, snapshot: &Snapshot) -> Result<bool> {
    Ok(table.snapshot(snapshot.id).await?.as_deref() == Some(snapshot))
}

async fn write_hint(table: &Table, id: i64) {
    let hint = format!("{}/LATEST", table.snapshot_dir());
    if let Err(error) = table.io().replace_hint(&hint, id.to_string().into()).await {
        tracing::warn!(%error, "readers will have to list the snapshots");
    }
}

/// Finds out what came of asking the store to create `ours`, whatever it answered.
async fn settle(
    table: &Table,
    parent: Option<&Snapshot>,
    ours: &Snapshot,
    mut created: Result<bool>,
) -> Result<Outcome, Failure> {
    let (io, path) = (table.io(), table.snapshot_path(ours.id));
    // A request that failed may still arrive, so finding nothing proves nothing. Asking again leaves the name taken.
    if let (Err(error), false) = (&created, table.is_local()) {
        let again = io.publish(&path, ours.to_json()?.into()).await;
        created = match again {
            Err(_) if !is_stored(table, ours).await.unwrap_or(false) => return Err(Failure::Unknown(error.clone())),
            Err(_) => Ok(true),
            answer => answer,
        };
    }
    if !matches!(created, Ok(true)) {
        let unknown = |error| Failure::Unknown(created.clone().err().unwrap_or(error));
        if !is_stored(table, ours).await.map_err(unknown)? {
            // It was never there, unless it has expired since, and then so has its parent.
            let never_there = match parent {
                Some(parent) => is_stored(table, parent).await.map_err(unknown)?,
                None => table.snapshot_ids().await.map_err(unknown)?.first().is_none_or(|&first| first == ours.id),
            };
            if !never_there && table.disappearance().await.is_none() {
                return Err(unknown(removed(ours)));
            }
            return created.map(|_| Outcome::Lost).map_err(Failure::Clean);
        }
        // After a sync that failed, a second one can report a success that is none.
        created.map_err(Failure::Unknown)?;
        // A request that was repeated has met its own file.
        io.sync_dir(&table.snapshot_dir()).await.map_err(Failure::Unknown)?;
    }
    if is_in_history(table, parent, ours).await.map_err(Failure::Unknown)? {
        return Ok(Outcome::Published);
    }
    io.delete(&path).await.map(|()| Outcome::Lost).map_err(Failure::Unknown)
}

/// Whether a snapshot that was just created is part of the table's history.
///
/// That its name was free is not enough: expiry, rollback and DROP free names too.
async fn is_in_history(table: &Table, parent: Option<&Snapshot>, ours: &Snapshot) -> Result<bool> {
    let has_parent = async || if let Some(parent) = parent { is_stored(table, parent).await } else { Ok(false) };
    if has_parent().await? {
        return Ok(true);
    }
    let is_joined = is_joined(table, ours).await;
    // The table may have been renamed, and renamed back.
    if matches!(is_joined, Ok(true)) || has_parent().await? {
        return Ok(true);
    }
    if is_stored(table, ours).await? {
        return is_joined;
    }
    // If the table has gone, the snapshot came first and went with it.
    table.disappearance().await.map(|_| true).ok_or_else(|| removed(ours))
}

/// Whether the history goes on from a snapshot that has no parent.
async fn is_joined(table: &Table, ours: &Snapshot) -> Result<bool> {
    let ids = table.snapshot_ids().await?;
    if let Some(next) = table.snapshot(ours.id + 1).await? {
        let base = table.manifest_list(&next.base_manifest_list, next.base_manifest_list_size).await?;
        return Ok(file_names(table, &base).await? == file_names(table, &table.data_manifests(ours).await?).await?);
    }
    // Alone, it is the table's first snapshot or its parent has just expired. Beside others, it is cut off from them.
    Ok(ids == [ours.id] && is_stored(table, ours).await? && table.disappearance().await.is_none())
}

fn removed(ours: &Snapshot) -> Error {
    Error::internal(format!("the history around snapshot {} was removed while it was being written", ours.id))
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
            let parent = parent.map(AsRef::as_ref);
            let outcome = publish(&table, parent, &stale, [&files; 2], &|| true).await;
            assert!(matches!(outcome, Ok(Outcome::Lost)), "snapshot {id}");
            // The same if the removal came after the last check.
            let created = table.io().publish(&table.snapshot_path(id), stale.to_json()?.into()).await;
            assert!(matches!(settle(&table, parent, &stale, created).await, Ok(Outcome::Lost)), "snapshot {id}");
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
