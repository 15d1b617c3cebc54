//! Compacting an append table: small files become large ones, without the rows that vectors hide.

use arrow::array::RecordBatch;

use super::Strategy;
use super::bucket::{Bucket, size, total_size};
use super::job::{Job, Outcome};
use super::settings::Settings;
use crate::scan::SplitFile;
use crate::write::FileRole;
use crate::{Result, Table};

/// Java leaves a bucket of fewer files alone, even when asked.
const FULL_MIN_FILES: usize = 3;

/// Lists of files, each to be written as one sequence of rows.
pub(super) async fn pick(
    table: &Table,
    settings: &Settings,
    bucket: &Bucket,
    strategy: Strategy,
) -> Result<Vec<Vec<SplitFile>>> {
    let mut files = Vec::new();
    for file in &bucket.files {
        let deleted = table.deleted_rows(file).await?.map_or(0, |rows| rows.count_set_bits());
        let full = strategy == Strategy::Full;
        let must = deleted as f64 > file.entry.file.row_count as f64 * settings.deleted_ratio
            || full && (settings.rewrites_all || deleted > 0 && (settings.ordered || is_small(settings, file)));
        files.push(Candidate { file, must });
    }
    let is_wanted = |candidate: &Candidate| candidate.must || is_small(settings, candidate.file);
    if settings.ordered {
        files.sort_by_key(|candidate| candidate.file.entry.file.min_sequence_number);
    } else {
        files.retain(is_wanted);
        files.sort_by_key(|candidate| std::cmp::Reverse(size(candidate.file)));
    }
    let packs = files.split(|candidate| !is_wanted(candidate)).flat_map(|stretch| pack(settings, stretch, strategy));
    Ok(packs.collect())
}

struct Candidate<'a> {
    file: &'a SplitFile,
    /// It is worth rewriting even alone.
    must: bool,
}

fn is_small(settings: &Settings, file: &SplitFile) -> bool {
    size(file) < settings.small_file_bytes()
}

/// Divides files that may be joined in this order.
fn pack(settings: &Settings, mut stretch: &[Candidate], strategy: Strategy) -> Vec<Vec<SplitFile>> {
    let files = |candidates: &[Candidate]| candidates.iter().map(|c| c.file.clone()).collect::<Vec<_>>();
    let mut packs = Vec::new();
    // Packs of about two full files can be written side by side.
    let end_of_full_pack = |stretch: &[Candidate]| {
        let mut bytes = 0;
        let full = stretch.iter().position(|candidate| {
            bytes += size(candidate.file);
            bytes >= 2 * settings.target_file_bytes
        });
        full.map(|last| last + 1)
    };
    while let Some(end) = end_of_full_pack(stretch) {
        packs.push(files(&stretch[..end]));
        stretch = &stretch[end..];
    }
    if strategy == Strategy::Minor {
        // A file that outweighs all after it waits, so a row is rewritten a logarithmic number of times.
        let mut after = total_size(&files(stretch));
        while let [first, rest @ ..] = stretch {
            after -= size(first.file);
            if first.must || size(first.file) <= after {
                break;
            }
            stretch = rest;
        }
    }
    let min_files = if settings.ordered && strategy == Strategy::Full { FULL_MIN_FILES } else { settings.min_files };
    if stretch.len() >= min_files || stretch.iter().any(|candidate| candidate.must) {
        packs.push(files(stretch));
    }
    packs
}

impl Job {
    /// The new files take the sequence numbers of the old ones, and so their place in the bucket.
    pub fn concatenate(&self, mut files: Vec<SplitFile>) -> Result<Outcome> {
        files.sort_by_key(|file| file.entry.file.min_sequence_number);
        let first_sequence = files.first().map_or(0, |file| file.entry.file.min_sequence_number);
        let mut writer = self.writer(FileRole::Compacted, 0, first_sequence)?;
        let (schema, mut pace) = (writer.layout().row_schema.clone(), self.pace());
        for file in &files {
            for columns in self.runtime.block_on(self.table.read_stored(file, &self.table.schema().fields))? {
                pace.step()?;
                writer.write(&RecordBatch::try_new(schema.clone(), columns?)?, None)?;
            }
        }
        Ok(Outcome { removed: files, added: writer.finish()?, ..Outcome::default() })
    }
}
