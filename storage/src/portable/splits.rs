//! Splits, for another process to read.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Entries;
use crate::scan::{DeletionFile, Split, SplitFile};
use crate::{Error, Result, Table};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PortableSplits {
    /// Those of all files, split after split.
    entries: Entries,
    /// Whether each split is merged, and the rest about its files.
    splits: Vec<(bool, Vec<Facts>)>,
}

/// A file's deletions, and whether it can hold a matching key and a matching row.
type Facts = (Option<DeletionFile>, bool, bool);

impl PortableSplits {
    pub fn new(splits: &[&Split]) -> Result<Self> {
        let facts = |file: &SplitFile| (file.deletions.clone(), file.has_keys, file.has_rows);
        Ok(Self {
            entries: Entries::new(splits.iter().flat_map(|split| &split.files).map(|file| file.entry.as_ref()))?,
            splits: splits.iter().map(|split| (split.merged, split.files.iter().map(facts).collect())).collect(),
        })
    }

    pub async fn open(&self, table: &Table) -> Result<Vec<Split>> {
        let mut entries = self.entries.decode()?.into_iter().map(Arc::new);
        let mut splits = Vec::new();
        for (merged, facts) in &self.splits {
            let mut files = Vec::new();
            for ((deletions, has_keys, has_rows), entry) in facts.iter().cloned().zip(&mut entries) {
                let schema = table.schema_by_id(entry.file.schema_id).await?;
                files.push(SplitFile { entry, schema, deletions, has_keys, has_rows });
            }
            let buckets = files.iter().map(|file| (file.entry.partition.clone(), file.entry.bucket));
            let (Ok((partition, bucket)), true) = (buckets.dedup().exactly_one(), files.len() == facts.len()) else {
                return Err(Error::internal("a split arrived damaged"));
            };
            splits.push(Split { partition, bucket, files, merged: *merged });
        }
        Ok(splits)
    }
}
