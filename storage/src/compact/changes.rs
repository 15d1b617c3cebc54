//! From the versions of some keys to their rows, their changelog, and the older rows that vectors must hide.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int8Array, Int64Array, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::{SortOptions, filter_record_batch, interleave, take_arrays};
use arrow::datatypes::SchemaRef;
use roaring::RoaringBitmap;

use super::settings::{Producer, Settings};
use crate::Result;
use crate::merge::{MergeEngine, MergeRules, Merged, Versions};
use crate::read::VersionBatch;
use crate::spec::RowKind;

/// The table's columns and then the row kind.
pub(super) struct Rows {
    pub batch: RecordBatch,
    pub sequence_numbers: Int64Array,
}

pub(super) struct Resolver<'a> {
    pub settings: &'a Settings,
    pub schema: SchemaRef,
    /// Of the files that are merged, and then of those that are probed.
    pub levels: Vec<i32>,
    /// How many files are merged.
    pub leading: usize,
    /// For each probed file, its rows that a merged row replaces.
    pub hidden: Vec<RoaringBitmap>,
    pub producer: Producer,
    pub output_level: i32,
    pub drops_retractions: bool,
}

/// A key that the changelog may mention.
struct Logged {
    /// Its place among the merged rows.
    key: usize,
    /// The version that readers of the changelog know, if they know one.
    before: Option<usize>,
}

impl Resolver<'_> {
    /// Returns the rows to store and the changelog.
    pub fn resolve(&mut self, rules: &MergeRules, batch: VersionBatch) -> Result<(Rows, Option<Rows>)> {
        let (mut counted, mut offsets, mut logged) = (Vec::with_capacity(batch.positions.len()), vec![0], Vec::new());
        for versions in batch.versions.offsets.windows(2) {
            let start = counted.len();
            self.count(&batch, versions[0] as usize..versions[1] as usize, &mut counted)?;
            if counted.len() > start {
                if self.producer != Producer::Never {
                    logged.extend(self.log(&batch, offsets.len() - 1, &counted[start..]));
                }
                offsets.push(counted.len() as u32);
            }
        }
        if rules.deletion_vectors {
            for &(file, row) in &batch.skipped {
                self.hidden[file as usize - self.leading].insert(row);
            }
        }
        let Versions { columns, kinds, .. } = &batch.versions;
        let columns = match counted.len() == kinds.len() {
            true => columns.clone(),
            false => take_arrays(columns, &UInt32Array::from(counted.clone()), None)?,
        };
        let kinds = counted.iter().map(|&version| kinds[version as usize]).collect();
        let merged = rules.merge(&Versions { columns, kinds, offsets })?;
        let numbers = merged.sources.iter().map(|&source| batch.sequence_numbers[counted[source as usize] as usize]);
        let numbers: Vec<i64> = numbers.collect();
        let changes = (!logged.is_empty()).then(|| self.changes(&batch, &merged, &numbers, &logged)).transpose()?;

        let dropped = self.drops_retractions && merged.kinds.iter().any(|&kind| RowKind::is_retraction(kind));
        let kept: Option<BooleanArray> =
            dropped.then(|| merged.kinds.iter().map(|&kind| Some(!RowKind::is_retraction(kind))).collect());
        let mut rows = self.rows(merged.columns, merged.kinds, numbers)?;
        if let Some(kept) = kept {
            rows.batch = filter_record_batch(&rows.batch, &kept)?;
            let numbers = kept.values().set_indices().map(|row| rows.sequence_numbers.value(row));
            rows.sequence_numbers = Int64Array::from_iter_values(numbers);
        }
        Ok((rows, changes))
    }

    /// Adds the versions of one key that make up its new row.
    fn count(&mut self, batch: &VersionBatch, versions: Range<usize>, counted: &mut Vec<u32>) -> Result<()> {
        let (rules, start) = (&self.settings.rules, counted.len());
        let file = |version: usize| batch.positions[version].0 as usize;
        for version in versions.clone() {
            let expiry = self.settings.expiry.as_ref().filter(|_| file(version) < self.leading);
            if !expiry.map_or(Ok(false), |expiry| expiry.has_expired(&batch.versions.columns, version))? {
                counted.push(version as u32);
            }
        }
        if !rules.lookup {
            return Ok(());
        }
        let is_probed = |version: &u32| file(*version as usize) >= self.leading;
        let level = |version: &u32| self.levels[file(*version as usize)];
        let lowest = counted[start..].iter().filter(|version| level(version) > 0).min_by_key(|v| level(v)).copied();
        // The stored row stands, where it is.
        if counted[start..].iter().all(is_probed)
            || rules.engine == MergeEngine::FirstRow && counted[start..].iter().any(is_probed)
        {
            counted.truncate(start);
            return Ok(());
        }
        let mut end = start;
        for index in start..counted.len() {
            let version = counted[index];
            if rules.deletion_vectors && is_probed(&version) {
                let (file, row) = batch.positions[version as usize];
                self.hidden[file as usize - self.leading].insert(row);
            }
            if level(&version) == 0 || Some(version) == lowest {
                counted[end] = version;
                end += 1;
            }
        }
        counted.truncate(end);
        Ok(())
    }

    fn log(&self, batch: &VersionBatch, key: usize, versions: &[u32]) -> Option<Logged> {
        let is_known = |&version: &usize| {
            let level = self.levels[batch.positions[version].0 as usize];
            if self.producer == Producer::Lookup { level > 0 } else { level == self.output_level }
        };
        let before = versions.iter().map(|&version| version as usize).find(is_known);
        let keeps_first = self.producer == Producer::Lookup && self.settings.rules.engine == MergeEngine::FirstRow;
        if before.is_some() && (versions.len() == 1 || keeps_first) {
            return None;
        }
        Some(Logged { key, before: before.filter(|&version| !RowKind::is_retraction(batch.versions.kinds[version])) })
    }

    fn changes(&self, batch: &VersionBatch, merged: &Merged, numbers: &[i64], logged: &[Logged]) -> Result<Rows> {
        const BEFORE: usize = 0;
        const AFTER: usize = 1;
        let columns = batch.versions.columns.iter().zip(&merged.columns);
        let comparator = |&column: &usize| {
            make_comparator(&batch.versions.columns[column], &merged.columns[column], SortOptions::default())
        };
        let compared = self.settings.compared_columns.as_ref().map(|columns| columns.iter().map(comparator).collect());
        let compared: Option<Vec<_>> = compared.transpose()?;
        let (mut rows, mut kinds) = (Vec::new(), Vec::new());
        let mut emit = |kind: RowKind, side: usize, row: usize| {
            rows.push((side, row));
            kinds.push(kind as i8);
        };
        let first_row = self.settings.rules.engine == MergeEngine::FirstRow;
        for &Logged { key, before } in logged {
            match (before, RowKind::is_retraction(merged.kinds[key])) {
                (None, true) => {}
                // Java logs a first row as it came.
                (None, false) if first_row && merged.kinds[key] == RowKind::UpdateAfter as i8 => {
                    emit(RowKind::UpdateAfter, AFTER, key);
                }
                (None, false) => emit(RowKind::Insert, AFTER, key),
                (Some(before), true) => emit(RowKind::Delete, BEFORE, before),
                (Some(before), false) => {
                    if compared.as_ref().is_none_or(|all| all.iter().any(|compare| compare(before, key).is_ne())) {
                        emit(RowKind::UpdateBefore, BEFORE, before);
                        emit(RowKind::UpdateAfter, AFTER, key);
                    }
                }
            }
        }
        let columns = columns.map(|(before, after)| interleave(&[before, after], &rows));
        let numbers = rows.iter().map(|&(side, row)| [&batch.sequence_numbers, numbers][side][row]);
        self.rows(columns.collect::<Result<_, _>>()?, kinds, numbers.collect())
    }

    fn rows(&self, mut columns: Vec<ArrayRef>, kinds: Vec<i8>, numbers: Vec<i64>) -> Result<Rows> {
        columns.push(Arc::new(Int8Array::from(kinds)));
        Ok(Rows { batch: RecordBatch::try_new(self.schema.clone(), columns)?, sequence_numbers: numbers.into() })
    }
}
