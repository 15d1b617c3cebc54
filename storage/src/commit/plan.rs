//! Checking a change against the latest snapshot, and working out what the next one differs by.
//!
//! The latest snapshot holds the effect of all those since the writer began, also of any that have expired. So a
//! write that read nothing is checked against its live files and indexes, and only one that read needs the history.

use std::collections::{HashMap, HashSet};

use super::edits::check_levels;
use super::folders::new_buckets;
use super::replaced::Test;
use super::schema::current_schema_id;
use super::vectors::{VectorFiles, lay_out};
use super::{Change, LiveBuckets};
use crate::scan::Predicate;
use crate::spec::{BinaryRow, BucketMode, CommitKind, FileKind, IndexManifestEntry, ManifestEntry, Snapshot};
use crate::write::hash_index::{HashIndex, INDEX_TYPE};
use crate::write::{Layout, Staged};
use crate::{Contents, Error, ErrorKind, Result, Table, TableView};

#[expect(clippy::large_enum_variant, reason = "one is made for each attempt, and taken apart at once")]
pub(super) enum Verdict {
    Fits(Plan),
    /// Another writer used the same sequence numbers, or may have put a key in another bucket or partition.
    Rewrite,
}

pub(super) struct Plan {
    pub kind: CommitKind,
    pub schema_id: i64,
    pub merges_manifests: bool,
    pub statistics: Option<String>,
    pub entries: Vec<ManifestEntry>,
    pub changelog: Vec<ManifestEntry>,
    pub vectors: VectorFiles,
    /// The index files that stay, unless all do.
    pub kept_indexes: Option<Vec<IndexManifestEntry>>,
    /// The partition, bucket and content of each new `HASH` index file.
    pub new_indexes: Vec<(BinaryRow, i32, Vec<i32>)>,
    /// The buckets that get their first live files.
    pub new_buckets: Vec<(BinaryRow, i32)>,
}

pub(super) async fn plan(change: &Change, latest: Option<&Snapshot>) -> Result<Verdict> {
    plan_under(change, latest, current_schema_id(&change.staged.layout().table).await?).await
}

/// Takes `schema_id` to be the table's current one.
pub(super) async fn plan_under(change: &Change, latest: Option<&Snapshot>, schema_id: i64) -> Result<Verdict> {
    let staged = &change.staged;
    let table = &staged.layout().table;
    if let Some(read) = &change.read {
        check_unchanged(table, read.as_deref(), latest, &change.read_rows).await?;
    }
    if let Some(lookups) = &staged.lookups {
        match check_unchanged(table, lookups.snapshot.as_deref(), latest, &Predicate::True).await {
            Err(error) if error.kind() == ErrorKind::Conflict => return Ok(Verdict::Rewrite),
            outcome => outcome?,
        }
    }
    let mut plan = Plan {
        kind: match () {
            () if change.merges_manifests => CommitKind::Compact,
            () if change.statistics.is_some() => CommitKind::Analyze,
            () => CommitKind::Append,
        },
        statistics: change.statistics.clone(),
        merges_manifests: change.merges_manifests,
        schema_id,
        entries: staged.entries.clone(),
        changelog: Vec::new(),
        vectors: VectorFiles::default(),
        kept_indexes: None,
        new_indexes: Vec::new(),
        new_buckets: Vec::new(),
    };
    let mut indexes = HashMap::new();
    let replaced = change.replaced.test(table.schema(), &staged.entries)?;
    if let Some(replaced) = &replaced {
        plan.kind = CommitKind::Overwrite;
        for partition in staged.lookups.iter().flat_map(|lookups| &lookups.displaced) {
            if !replaced(partition)? {
                let partition = crate::spec::partition_path(table.schema(), partition)?;
                let partition = partition.trim_end_matches('/');
                return Err(Error::unsupported(format!(
                    "an overwrite cannot move a key out of partition {partition}, which it does not replace"
                )));
            }
        }
        if let Some(latest) = latest {
            let removed = table.live_files(&table.data_manifests(latest).await?, replaced).await?;
            let removed = removed.iter().map(|entry| ManifestEntry { kind: FileKind::Delete, ..(**entry).clone() });
            plan.entries.splice(..0, removed);
        }
        plan.new_buckets = new_buckets(&plan.entries, |_, _| false);
    } else {
        let written: HashSet<&BinaryRow> = staged.entries.iter().map(|entry| &entry.partition).collect();
        let edited: HashSet<&BinaryRow> = change.edits.files().map(|file| &file.entry.partition).collect();
        let live = LiveBuckets::load(table, latest, |row| written.contains(row) || edited.contains(row)).await?;
        plan.changelog.clone_from(&staged.changelog);
        plan.new_buckets = new_buckets(&plan.entries, |partition, bucket| !live.files(partition, bucket).is_empty());
        if !staged.assigners.is_empty() {
            indexes = HashIndex::load(table, latest, |row| written.contains(row)).await?;
        }
        if change.compacted.is_none() {
            check_bucket_count(staged.layout(), &live)?;
        }
        if let Some(seen) = &change.compacted {
            check_levels(table, seen, &live)?;
        } else if !staged.layout().is_keyed() {
            continue_numbering(&mut plan.entries, &live);
        } else if staged.layout().buckets == BucketMode::Postponed {
            continue_creation_times(&mut plan.entries, &live);
        } else if is_overtaken(staged, &live)?
            || indexes.iter().any(|(row, index)| staged.assigners.get(row).is_some_and(|ours| !ours.agrees_with(index)))
        {
            return Ok(Verdict::Rewrite);
        }
        if !change.edits.is_empty() {
            let index = match latest {
                Some(latest) => table.index_manifest(latest).await?,
                None => Default::default(),
            };
            change.edits.check(table, &live, &index).await?;
            plan.vectors = lay_out(table, &index, &change.edits, &staged.entries).await?;
            plan.entries.splice(..0, change.edits.delete_entries());
            let places_postponed = change.edits.files().all(|file| file.entry.bucket < 0);
            plan.kind = if change.compacted.is_some() || places_postponed {
                CommitKind::Compact
            } else {
                CommitKind::Overwrite
            };
        }
    }
    for (partition, assigner) in &staged.assigners {
        let grown = assigner.grown_buckets(&indexes.remove(partition).unwrap_or_default());
        plan.new_indexes.extend(grown.into_iter().map(|(bucket, hashes)| (partition.clone(), bucket, hashes)));
    }
    plan.kept_indexes = kept_indexes(table, latest, &plan, replaced.as_ref()).await?;
    Ok(Verdict::Fits(plan))
}

/// Fails unless these `rows` are the same in `latest` as in `read`. A snapshot that is gone might have changed them.
async fn check_unchanged(
    table: &Table,
    read: Option<&Snapshot>,
    latest: Option<&Snapshot>,
    rows: &Predicate,
) -> Result<()> {
    let changed = || Err(Error::conflict(format!("table {} changed after the statement read it", table.name())));
    let (read, latest) = match (read, latest) {
        _ if read == latest => return Ok(()),
        (Some(read), Some(latest)) if read.id < latest.id => (read, latest),
        _ => return changed(),
    };
    if table.snapshot(read.id).await?.as_deref() != Some(read) {
        return changed();
    }
    let mut index = read.index_manifest.clone();
    for id in read.id + 1..=latest.id {
        let Some(snapshot) = table.snapshot(id).await? else { return changed() };
        let same_index = std::mem::replace(&mut index, snapshot.index_manifest.clone()) == index;
        let keeps_rows = match snapshot.commit_kind {
            // Spark commits deletion vectors as compactions.
            CommitKind::Compact | CommitKind::Analyze => same_index,
            // Planning fails on an APPEND that removed files.
            CommitKind::Append => {
                let added =
                    TableView { table: table.clone(), contents: Contents::Deltas(vec![snapshot]), audit_log: false };
                added.plan(rows).await.is_ok_and(|plan| plan.splits.is_empty())
            }
            CommitKind::Overwrite => false,
        };
        if !keeps_rows {
            return changed();
        }
    }
    Ok(())
}

fn check_bucket_count(layout: &Layout, live: &LiveBuckets) -> Result<()> {
    let BucketMode::Fixed(buckets) = layout.buckets else { return Ok(()) };
    let Some(entry) = live.all().find(|entry| entry.bucket >= 0 && entry.total_buckets != buckets) else {
        return Ok(());
    };
    let (name, stored) = (layout.table.name(), entry.total_buckets);
    let place = match crate::spec::partition_path(layout.table.schema(), &entry.partition)?.strip_suffix('/') {
        Some(partition) => format!("partition {partition} of table {name}"),
        None => format!("table {name}"),
    };
    Err(Error::invalid(format!(
        "{place} has {stored} buckets, but option 'bucket' is now {buckets}: rescale it first with INSERT OVERWRITE or CALL sys.rescale"
    )))
}

/// Whether a live file may hold one of our keys under a sequence number that ours does not beat.
fn is_overtaken(staged: &Staged, live: &LiveBuckets) -> Result<bool> {
    let types = &staged.layout().key.types;
    for ours in &staged.entries {
        for theirs in live.files(&ours.partition, ours.bucket) {
            let (ours, theirs) = (&ours.file, &theirs.file);
            if theirs.max_sequence_number >= ours.min_sequence_number
                && theirs.min_key.decode(types)? <= ours.max_key.decode(types)?
                && ours.min_key.decode(types)? <= theirs.max_key.decode(types)?
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// An append table keeps sequence numbers only in manifests, where they order a bucket's files.
fn continue_numbering(entries: &mut [ManifestEntry], live: &LiveBuckets) {
    for entries in entries.chunk_by_mut(|a, b| a.partition == b.partition) {
        let highest = live.highest_sequences(&entries[0].partition);
        for entry in entries {
            let shift = highest.get(&entry.bucket).map_or(0, |highest| highest + 1);
            entry.file.min_sequence_number += shift;
            entry.file.max_sequence_number += shift;
        }
    }
}

/// Postponed files are replayed in order of their creation times, which must therefore be the order of commits.
fn continue_creation_times(entries: &mut [ManifestEntry], live: &LiveBuckets) {
    for entries in entries.chunk_by_mut(|a, b| a.partition == b.partition) {
        let waiting = live.files(&entries[0].partition, entries[0].bucket);
        let mut latest = waiting.iter().filter_map(|entry| entry.file.creation_time_millis).max();
        for entry in entries {
            latest = entry.file.creation_time_millis.max(latest.map(|time| time + 1));
            entry.file.creation_time_millis = latest;
        }
    }
}

async fn kept_indexes(
    table: &Table,
    latest: Option<&Snapshot>,
    plan: &Plan,
    replaced: Option<&Test<'_>>,
) -> Result<Option<Vec<IndexManifestEntry>>> {
    if replaced.is_none()
        && plan.new_indexes.is_empty()
        && plan.vectors.new.is_empty()
        && plan.vectors.replaced.is_empty()
    {
        return Ok(None);
    }
    let mut kept = Vec::new();
    let Some(latest) = latest else { return Ok(Some(kept)) };
    let renewed: HashSet<_> = plan.new_indexes.iter().map(|(partition, bucket, _)| (partition, *bucket)).collect();
    for entry in table.index_manifest(latest).await?.iter() {
        let renewed = entry.index_type == INDEX_TYPE && renewed.contains(&(&entry.partition, entry.bucket))
            || plan.vectors.replaced.contains(&entry.file_name);
        if !renewed && !replaced.map_or(Ok(false), |replaced| replaced(&entry.partition))? {
            kept.push(entry.clone());
        }
    }
    Ok(Some(kept))
}
