//! The live files of some partitions, by bucket.

use std::collections::HashMap;
use std::sync::Arc;

use crate::spec::{BinaryRow, ManifestEntry, Snapshot};
use crate::{Result, Table};

type Buckets = HashMap<i32, Vec<Arc<ManifestEntry>>>;

#[derive(Debug, Default)]
pub(crate) struct LiveBuckets(HashMap<BinaryRow, Buckets>);

impl LiveBuckets {
    pub async fn load(
        table: &Table,
        snapshot: Option<&Snapshot>,
        keep: impl Fn(&BinaryRow) -> bool + Send + Sync,
    ) -> Result<Self> {
        let mut live = Self::default();
        let Some(snapshot) = snapshot else { return Ok(live) };
        let files = table.live_files(&table.data_manifests(snapshot).await?, |row| Ok(keep(row))).await?;
        for run in files.chunk_by(|a, b| a.bucket == b.bucket && a.partition == b.partition) {
            let buckets = live.0.entry(run[0].partition.clone()).or_default();
            buckets.entry(run[0].bucket).or_default().extend_from_slice(run);
        }
        Ok(live)
    }

    pub fn files(&self, partition: &BinaryRow, bucket: i32) -> &[Arc<ManifestEntry>] {
        self.0.get(partition).and_then(|buckets| buckets.get(&bucket)).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<ManifestEntry>> {
        self.0.values().flat_map(Buckets::values).flatten()
    }

    /// The highest sequence number in each bucket of a partition.
    pub fn highest_sequences(&self, partition: &BinaryRow) -> HashMap<i32, i64> {
        let highest = |files: &[Arc<ManifestEntry>]| files.iter().map(|entry| entry.file.max_sequence_number).max();
        let buckets = self.0.get(partition).into_iter().flatten();
        buckets.filter_map(|(&bucket, files)| Some((bucket, highest(files)?))).collect()
    }
}
