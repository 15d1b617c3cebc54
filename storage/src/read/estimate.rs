//! Guesses about a scan's result, for choosing the order of joins.

use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;

use super::Scan;
use super::file::DataFile;
use super::morsel::{Morsel, MorselReader};
use crate::Result;
use crate::scan::{SplitFile, value_stats};
use crate::spec::{DataField, Datum};

const SAMPLED_FILES: usize = 4;
const SAMPLED_ROWS: usize = 1024;
/// Files whose bounds stand for those of all.
const BOUNDED_FILES: usize = 32;

impl Scan {
    /// About what share of the stored rows pass the filters: by the statistics of a few files' blocks, and by trying
    /// the filters on one of the blocks that those leave.
    pub async fn sampled_share(&self) -> Result<f64> {
        let (files, total) = (self.plan.files().collect_vec(), self.stored_rows());
        let mut end = 0;
        let at_quantile = |file: &&SplitFile| {
            let step = |rows: usize| (rows * SAMPLED_FILES + total / 2) / total.max(1);
            let start = end;
            end += file.entry.file.row_count as usize;
            files.len() <= SAMPLED_FILES || step(start) < step(end)
        };
        let chosen = files.iter().copied().filter(at_quantile).collect_vec();
        let scan = Arc::new(self.without_columns());
        let samples = try_join_all(chosen.iter().map(|file| sample(&scan, file)).collect_vec()).await?;
        let (passing, rows) = samples.into_iter().fold((0.0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        Ok(if rows > 0.0 { passing / rows } else { 0.0 })
    }

    /// How many values lie between the bounds of a column of whole numbers or dates.
    pub fn value_range(&self, field: &DataField) -> Option<f64> {
        let files = self.plan.files().collect_vec();
        let spread = files.iter().step_by(files.len().div_ceil(BOUNDED_FILES).max(1)).chain(files.last());
        let (mut low, mut high) = (i64::MAX, i64::MIN);
        for stats in spread.map(|file| value_stats(&file.entry.file, &file.schema, field)) {
            let (Datum::Int(min), Datum::Int(max)) = stats.and_then(|stats| stats.min.zip(stats.max))? else {
                return None;
            };
            (low, high) = (low.min(min), high.max(max));
        }
        (low <= high).then_some(high as f64 - low as f64 + 1.0)
    }
}

/// About how many rows of the file pass, and how many it has.
async fn sample(scan: &Arc<Scan>, file: &SplitFile) -> Result<(f64, f64)> {
    let file = DataFile::open(&scan.table, &scan.dir_of(&file.entry.partition, file.entry.bucket)?, file).await?;
    let candidates = Morsel::candidate_blocks(&file, scan)?;
    let rows: usize = candidates.iter().map(|&block| file.blocks()[block].rows.len()).sum();
    // Some formats can only be decoded from the start of a part.
    let readable = candidates.into_iter().filter(|&block| file.can_start_at(&file.blocks()[block])).collect_vec();
    let Some(&block) = readable.get(readable.len() / 2) else { return Ok((rows as f64, file.rows() as f64)) };
    let mut morsel = Morsel::of_block(&file, block);
    if !scan.table.is_local() {
        morsel.prefetch(scan)?.arrived().await?;
    }
    let tried = file.blocks()[block].rows.len().min(SAMPLED_ROWS);
    let passed = MorselReader::new(scan.clone(), 0, morsel)?.count_passing(block, tried)?;
    // That none of the sample passes does not mean that none of the rest does.
    let passed = if passed == 0 && tried < rows { 0.25 } else { passed as f64 };
    Ok((rows as f64 * passed / tried as f64, file.rows() as f64))
}
