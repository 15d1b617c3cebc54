//! How much there is to compact.

use super::bucket::{Bucket, size, total_size};
use super::settings::Settings;
use super::universal::run_count;
use crate::spec::Snapshot;
use crate::{Result, Table};

#[derive(Default)]
pub(crate) struct Backlog {
    pub files: usize,
    pub bytes: i64,
    /// Those that have others in their bucket to be joined with.
    pub small_files: usize,
    /// In the worst bucket of a primary-key table.
    pub sorted_runs: Option<usize>,
}

impl Backlog {
    pub async fn of(table: &Table, snapshot: &Snapshot) -> Result<Self> {
        let small = Settings::new(table.schema())?.small_file_bytes();
        let entries = table.live_files(&table.data_manifests(snapshot).await?, |_| Ok(true)).await?;
        let buckets = Bucket::group(table, snapshot, entries).await?;
        let crowded = buckets.iter().filter(|bucket| bucket.files.len() > 1);
        Ok(Self {
            files: buckets.iter().map(|bucket| bucket.files.len()).sum(),
            bytes: buckets.iter().map(|bucket| total_size(&bucket.files)).sum(),
            small_files: crowded.flat_map(|bucket| &bucket.files).filter(|file| size(file) < small).count(),
            sorted_runs: buckets.iter().map(run_count).max().filter(|_| !table.schema().primary_keys.is_empty()),
        })
    }
}
