//! Finding out whether others have changed the rows that a transaction changed.
//!
//! The rows themselves are compared, in the snapshot that the transaction saw and in a later one. So a compaction or a
//! write to a neighbouring key is no conflict, and it does not matter how the other writer stored its change.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;

use super::Pin;
use super::selection::{Identities, RowHasher, Selection, identity_columns, scan_with_ids};
use super::step::Step;
use super::tip::Tip;
use crate::read::{RowId, Scan, ScanRun};
use crate::scan::{Predicate, Split};
use crate::spec::{BinaryRow, Options};
use crate::{Contents, Result, Table, TableView};

#[derive(Debug, Clone)]
pub(super) enum Guard {
    /// The rows of some keys, present or absent.
    Keys {
        rows: Arc<Selection>,
        /// Keeps the files that hold the keys.
        _files: Option<Arc<Tip>>,
    },
    /// All rows of the partitions that a step replaces.
    Partitions(Arc<Step>),
    All(Vec<Arc<Guard>>),
}

/// Whether the guarded rows are the same in both snapshots.
pub(super) async fn are_unchanged(table: &Table, guards: &[Arc<Guard>], snapshots: [&Pin; 2]) -> Result<bool> {
    // Rows that still wait at level 0 for their lookup compaction are committed too.
    let table = table.with_options(&Options([("deletion-vectors.merge-on-read".to_owned(), "true".to_owned())].into()));
    let (mut selections, mut tests, mut pending) = (Vec::new(), Vec::new(), Vec::from_iter(guards));
    while let Some(guard) = pending.pop() {
        match &**guard {
            Guard::All(guards) => pending.extend(guards),
            Guard::Keys { rows, .. } => selections.push(&**rows),
            Guard::Partitions(step) => tests.extend(step.replaced.test(table.schema(), &step.entries)?),
        }
    }
    if !selections.is_empty() {
        let keys = Identities::of(&table, selections).await?;
        if !are_same(&table, snapshots, &|_| true, Some(&keys)).await? {
            return Ok(false);
        }
    }
    let is_replaced = |partition: &BinaryRow| tests.iter().any(|test| test(partition).unwrap_or(true));
    Ok(tests.is_empty() || are_same(&table, snapshots, &is_replaced, None).await?)
}

async fn are_same(
    table: &Table,
    snapshots: [&Pin; 2],
    in_partitions: &(dyn Fn(&BinaryRow) -> bool + Sync),
    keys: Option<&Identities>,
) -> Result<bool> {
    let scan = async |snapshot: &Pin| {
        let view = TableView { table: table.clone(), contents: Contents::Snapshot(snapshot.clone()), audit_log: false };
        let predicate = keys.map_or(Predicate::True, |keys| keys.predicate.clone());
        scan_with_ids(&view, (0..table.schema().fields.len()).collect(), predicate).await
    };
    let (before, after) = (scan(snapshots[0]).await?, scan(snapshots[1]).await?);
    let only_in = |ours: &Scan, theirs: &Scan| {
        let shared: HashSet<_> = theirs.plan().splits.iter().map(files_of).collect();
        let differs = |split: &&Split| in_partitions(&split.partition) && !shared.contains(&files_of(split));
        ours.clone().of_splits(ours.plan().splits.iter().filter(differs).cloned())
    };
    let (before, after) = (only_in(&before, &after), only_in(&after, &before));
    Ok(digest(before, keys).await? == digest(after, keys).await?)
}

/// A file's name and level, and where its deletion vector is.
type FileState<'a> = (&'a str, i32, Option<(&'a str, u64)>);

/// All that decides a split's rows.
fn files_of(split: &Split) -> Vec<FileState<'_>> {
    let files = split.files.iter().map(|file| {
        let vector = file.deletions.as_ref().map(|vector| (&*vector.index_file, vector.offset));
        (file.entry.file.file_name.as_str(), file.entry.file.level, vector)
    });
    files.collect()
}

/// A sum over the rows of these keys, whatever their order. A key that changes its bucket changes the sum.
async fn digest(scan: Scan, keys: Option<&Identities>) -> Result<u128> {
    let (schema, scan) = (scan.table().schema().clone(), Arc::new(scan));
    let (key_columns, all_columns) = (identity_columns(&schema)?, Vec::from_iter(0..schema.fields.len()));
    let (key_hasher, row_hasher) = (RowHasher::new(&schema, &key_columns)?, RowHasher::new(&schema, &all_columns)?);
    let (mut sum, mut batches) = (0u128, ScanRun::new(scan.clone()).stream());
    while let Some(mut batch) = batches.try_next().await? {
        let ids = batch.remove_column(all_columns.len());
        let ids = ids.as_primitive::<Int64Type>();
        let found = keys.map(|_| key_hasher.hash(batch.project(&key_columns)?.columns())).transpose()?;
        for (row, hash) in row_hasher.hash(batch.columns())?.into_iter().enumerate() {
            let bucket = scan.plan().splits[RowId::from(ids.value(row)).split].bucket;
            match keys.zip(found.as_ref()) {
                Some((keys, found)) if !keys.contains(found[row]) => {}
                Some(_) => sum = sum.wrapping_add(hash.wrapping_mul(2 * u128::from(bucket as u32) + 1)),
                None => sum = sum.wrapping_add(hash),
            }
        }
    }
    Ok(sum)
}
