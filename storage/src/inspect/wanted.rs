//! What a query's filters spare a system table from reading.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int32Array, StringArray};
use itertools::Itertools;

use super::SystemTable;
use super::files::spell_partition;
use crate::read::RowFilter;
use crate::spec::{BinaryRow, ManifestEntry, ManifestMeta, Snapshot, TypeKind};
use crate::{Result, Table};

const PARTITION: usize = 0;
const BUCKET: usize = 1;
const LEVEL: usize = 5;
/// A manifest with a wider range of buckets or levels is read without trying each.
const WIDEST_RANGE: i32 = 4096;

pub(super) enum Wanted<'a> {
    None,
    Passing(&'a [Arc<dyn RowFilter>]),
}

impl Wanted<'_> {
    /// The values of the first column that are worth reading the rest for.
    pub async fn among<T: Clone, A: Array + From<Vec<T>> + 'static>(
        &self,
        listing: impl Future<Output = Result<Vec<T>>>,
    ) -> Result<Vec<T>> {
        match self {
            Self::None => Ok(Vec::new()),
            Self::Passing(_) => self.retain::<T, A>(0, listing.await?),
        }
    }

    /// The values that pass the filters on this column alone.
    pub fn retain<T: Clone, A: Array + From<Vec<T>> + 'static>(
        &self,
        column: usize,
        mut values: Vec<T>,
    ) -> Result<Vec<T>> {
        let Self::Passing(filters) = self else { return Ok(Vec::new()) };
        for filter in filters.iter().filter(|filter| filter.columns() == [column]) {
            let array: ArrayRef = Arc::new(A::from(values.clone()));
            let passed = filter.evaluate(vec![array], values.len())?;
            values = values.into_iter().zip(&passed).filter(|(_, passes)| *passes == Some(true)).map(|v| v.0).collect();
        }
        Ok(values)
    }

    /// The data files behind `$files`, `$buckets` or `$partitions`.
    pub async fn files(
        &self,
        system: SystemTable,
        table: &Table,
        snapshot: Option<&Snapshot>,
    ) -> Result<Vec<Arc<ManifestEntry>>> {
        let Some(snapshot) = snapshot else { return Ok(Vec::new()) };
        let (has_bucket, has_level) = (system != SystemTable::Partitions, system == SystemTable::Files);
        let keeps = |partition: &BinaryRow| -> Result<bool> {
            Ok(!self.retain::<_, StringArray>(PARTITION, vec![spell_partition(table, partition)?])?.is_empty())
        };
        // Bounds of a float leave NaN out, and those of binary values are missing.
        let has_exact_bounds = table.schema().types_of(&table.schema().partition_columns()?).iter().all(|kind| {
            !matches!(kind, TypeKind::Float | TypeKind::Double | TypeKind::Binary(_) | TypeKind::VarBinary(_))
        });
        let may_hold = |meta: &ManifestMeta| -> Result<bool> {
            let stats = &meta.partition_stats;
            let has_one_partition = stats.min == stats.max && stats.null_counts.iter().all(|nulls| *nulls == Some(0));
            Ok((!has_one_partition || !has_exact_bounds || keeps(&stats.min)?)
                && (!has_bucket || self.keeps_any(BUCKET, meta.min_bucket.zip(meta.max_bucket))?)
                && (!has_level || self.keeps_any(LEVEL, meta.min_level.zip(meta.max_level))?))
        };
        let mut manifests = Vec::new();
        for meta in table.data_manifests(snapshot).await? {
            manifests.extend(may_hold(&meta)?.then_some(meta));
        }
        let mut files = table.live_files(&manifests, keeps).await?;
        // A manifest that was left out may have deleted files that no filter wants, so those must go too.
        if has_bucket {
            self.retain_files(&mut files, BUCKET, |entry| entry.bucket)?;
        }
        if has_level {
            self.retain_files(&mut files, LEVEL, |entry| entry.file.level)?;
        }
        Ok(files)
    }

    fn keeps_any(&self, column: usize, range: Option<(i32, i32)>) -> Result<bool> {
        match range.filter(|(min, max)| max.saturating_sub(*min) < WIDEST_RANGE) {
            Some((min, max)) => Ok(!self.retain::<_, Int32Array>(column, (min..=max).collect())?.is_empty()),
            None => Ok(true),
        }
    }

    fn retain_files(
        &self,
        files: &mut Vec<Arc<ManifestEntry>>,
        column: usize,
        value: fn(&ManifestEntry) -> i32,
    ) -> Result<()> {
        let values = files.iter().map(|entry| value(entry)).unique().collect();
        let kept: HashSet<i32> = self.retain::<_, Int32Array>(column, values)?.into_iter().collect();
        files.retain(|entry| kept.contains(&value(entry)));
        Ok(())
    }
}
