//! Writing the metadata files of the next snapshot.

use super::folders;
use super::manifests::ManifestWriter;
use super::plan::Plan;
use crate::spec::{FileKind, IndexManifestEntry, Snapshot};
use crate::write::NewFiles;
use crate::write::hash_index::{INDEX_TYPE, encode_hashes};
use crate::{Result, Table};

/// Java gives every batch commit this identifier, and tells them apart by user.
const BATCH_IDENTIFIER: i64 = i64::MAX;

/// Adds to `files` all that the snapshot refers to beyond data files, and returns the snapshot, not yet published.
pub(super) async fn prepare(
    table: &Table,
    latest: Option<&Snapshot>,
    mut plan: Plan,
    files: &NewFiles,
) -> Result<Snapshot> {
    let writer = ManifestWriter::new(table, files, plan.schema_id)?;
    let base = match latest {
        Some(latest) => table.data_manifests(latest).await?,
        None => Vec::new(),
    };
    let previous_rows = match latest.map_or(Some(0), |latest| latest.total_record_count) {
        Some(rows) => rows,
        None => table.live_files(&base, |_| Ok(true)).await?.iter().map(|entry| entry.file.row_count).sum(),
    };
    let signed = |kind, rows: i64| if kind == FileKind::Add { rows } else { -rows };
    let delta_rows: i64 = plan.entries.iter().map(|entry| signed(entry.kind, entry.file.row_count)).sum();

    let index_manifest = match write_indexes(table, &mut plan, files).await? {
        None => latest.and_then(|latest| latest.index_manifest.clone()),
        Some(entries) => {
            if entries.is_empty() {
                None
            } else {
                Some(writer.write_index(entries).await?)
            }
        }
    };
    let delta = writer.write_entries(plan.entries.iter().collect()).await?;
    let (delta_manifest_list, delta_size) = writer.write_list(delta).await?;
    let mut changelog_list = None;
    if !plan.changelog.is_empty() {
        let manifests = writer.write_entries(plan.changelog.iter().collect()).await?;
        changelog_list = Some(writer.write_list(manifests).await?);
    }
    let (changelog_manifest_list, changelog_manifest_list_size) = changelog_list.unzip();
    let base = writer.merge(base, plan.merges_manifests).await?;
    let (base_manifest_list, base_size) = writer.write_list(base).await?;

    let user = table.schema().options.get("commit.user-prefix").map(|prefix| format!("{prefix}_")).unwrap_or_default();
    let next = Snapshot {
        version: Some(Snapshot::VERSION),
        id: latest.map_or(1, |latest| latest.id + 1),
        schema_id: plan.schema_id,
        base_manifest_list,
        base_manifest_list_size: Some(base_size),
        delta_manifest_list,
        delta_manifest_list_size: Some(delta_size),
        changelog_manifest_list,
        changelog_manifest_list_size,
        index_manifest,
        commit_user: format!("{user}{}", uuid::Uuid::new_v4()),
        commit_identifier: BATCH_IDENTIFIER,
        commit_kind: plan.kind,
        // Time travel searches by time, so time must not run backwards when a clock does.
        time_millis: chrono::Utc::now().timestamp_millis().max(latest.map_or(0, |latest| latest.time_millis)),
        log_offsets: Some(latest.and_then(|latest| latest.log_offsets.clone()).unwrap_or_default()),
        total_record_count: Some(previous_rows + delta_rows),
        delta_record_count: Some(delta_rows),
        changelog_record_count: Some(plan.changelog.iter().map(|entry| entry.file.row_count).sum()),
        watermark: latest.and_then(|latest| latest.watermark),
        statistics: plan.statistics.or_else(|| latest.filter(|l| l.schema_id == plan.schema_id)?.statistics.clone()),
        other: serde_json::Map::new(),
    };
    folders::sync_new(table, latest, &next, &plan.new_buckets, files).await?;
    Ok(next)
}

/// Adds the plan's new index files to `files`, and returns all of the snapshot's, unless those stay as they are.
pub(super) async fn write_indexes(
    table: &Table,
    plan: &mut Plan,
    files: &NewFiles,
) -> Result<Option<Vec<IndexManifestEntry>>> {
    let Some(mut entries) = plan.kept_indexes.take() else { return Ok(None) };
    for (partition, bucket, hashes) in plan.new_indexes.drain(..) {
        let (file_name, row_count) = (format!("index-{}-0", uuid::Uuid::new_v4()), hashes.len() as i64);
        let path = table.index_path(&file_name);
        let content = encode_hashes(table, &path, hashes);
        files.write(path, &content).await?;
        let (index_type, file_size) = (INDEX_TYPE.to_owned(), content.len() as i64);
        let blank = IndexManifestEntry::default();
        entries.push(IndexManifestEntry { partition, bucket, index_type, file_name, file_size, row_count, ..blank });
    }
    for (entry, content) in plan.vectors.new.drain(..) {
        files.write(table.index_path(&entry.file_name), &content).await?;
        entries.push(entry);
    }
    Ok(Some(entries))
}
