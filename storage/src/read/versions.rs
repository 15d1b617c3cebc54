//! Every version of every key, in key order: what compaction and changelogs are made from.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use arrow::datatypes::{Int8Type, Int64Type};
use tokio_util::sync::CancellationToken;

use super::file::{BLOCK_ROWS, Columns, DataFile, Keep};
use super::folded::Groups;
use super::gather::Gather;
use super::survivors::{Contest, Cursor, Merger, Step};
use crate::merge::Versions;
use crate::scan::SplitFile;
use crate::spec::DataField;
use crate::{Result, Table};

pub struct VersionBatch {
    pub versions: Versions,
    pub sequence_numbers: Vec<i64>,
    /// For each version, its file (the leading ones, then the probed ones) and its row there.
    pub positions: Vec<(u32, u32)>,
    /// The versions in probed files that were skipped.
    pub skipped: Vec<(u32, u32)>,
}

/// Holds a few blocks of each file, however large they are. It blocks, so give it a thread that may.
pub struct VersionReader {
    files: Vec<DataFile>,
    readers: Vec<Columns>,
    deleted: Vec<Option<BooleanBuffer>>,
    contest: Contest,
    /// The rest of a stretch that one file owns.
    alone: (usize, Range<usize>),
    leading: usize,
    latest_only: bool,
}

impl Table {
    /// Reads the keys of the `leading` files of one bucket, with their versions in the `probed` files too.
    ///
    /// Rows that a deletion vector hides are left out.
    pub async fn read_versions(&self, leading: &[SplitFile], probed: &[SplitFile]) -> Result<VersionReader> {
        let merger = Merger::new(self.schema(), true)?;
        let hidden = [DataField::sequence_number(), DataField::value_kind()];
        let (mut files, mut readers, mut deleted, mut cursors) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        self.open_ahead(leading.iter().chain(probed).collect()).await;
        for (index, meta) in leading.iter().chain(probed).enumerate() {
            let file = DataFile::open(self, &self.bucket_dir(&meta.entry.partition, meta.entry.bucket)?, meta).await?;
            readers.push(file.columns(merger.fields.iter().chain(&hidden))?);
            deleted.push(self.deleted_rows(meta).await?);
            let (mut cursor, leads) = (Cursor::new(&merger, &file, CancellationToken::new())?, index < leading.len());
            if leads {
                cursor.keep = Keep::Never;
            }
            cursors.push((cursor, leads));
            files.push(file);
        }
        let contest = Contest::new(cursors, merger.rules.descending)?;
        Ok(VersionReader {
            files,
            readers,
            deleted,
            contest,
            alone: (0, 0..0),
            leading: leading.len(),
            latest_only: false,
        })
    }

    /// These columns of one file as it is stored, without the rows that its deletion vector hides. Iterating blocks.
    pub(crate) async fn read_stored(
        &self,
        meta: &SplitFile,
        fields: &[DataField],
    ) -> Result<impl Iterator<Item = Result<Vec<ArrayRef>>> + use<>> {
        let file = DataFile::open(self, &self.bucket_dir(&meta.entry.partition, meta.entry.bucket)?, meta).await?;
        let (mut reader, deleted) = (file.columns(fields)?, self.deleted_rows(meta).await?);
        Ok((0..file.blocks().len()).map(move |block| {
            let columns = (0..reader.len()).map(|column| reader.block(column, block, Keep::Never));
            let Some(deleted) = &deleted else { return columns.collect() };
            let rows = &file.blocks()[block].rows;
            let live = BooleanArray::from(!&deleted.slice(rows.start, rows.len()));
            let live = FilterBuilder::new(&live).optimize().build();
            columns.map(|column| Ok(live.filter(&column?)?)).collect()
        }))
    }
}

impl VersionReader {
    /// From here on, only each key's latest version in the leading files is read.
    pub fn skip_superseded(&mut self) {
        self.latest_only = true;
    }

    /// A key's versions are never divided between batches.
    pub fn next_batch(&mut self) -> Result<Option<VersionBatch>> {
        let mut skipped = Vec::new();
        let Groups { positions, ends } = self.next_groups(&mut skipped)?;
        if positions.is_empty() {
            return Ok(None);
        }
        let mut columns = Gather::new(&self.files, &positions).read(&mut self.readers, Keep::Never)?;
        // Memory follows the number of sorted runs, not of files.
        if self.alone.1.is_empty() {
            self.contest.release_done().for_each(|file| self.readers[file].release());
        }
        let hidden = columns.split_off(columns.len() - 2);
        let kinds = hidden[1].as_primitive::<Int8Type>().values().to_vec();
        Ok(Some(VersionBatch {
            versions: Versions { columns, kinds, offsets: std::iter::once(0).chain(ends).collect() },
            sequence_numbers: hidden[0].as_primitive::<Int64Type>().values().to_vec(),
            positions,
            skipped,
        }))
    }

    fn next_groups(&mut self, skipped: &mut Vec<(u32, u32)>) -> Result<Groups> {
        let mut groups = Groups::default();
        let deleted = &self.deleted;
        let is_live = |&(file, row): &(usize, usize)| deleted[file].as_ref().is_none_or(|deleted| !deleted.value(row));
        let position = |(file, row)| (file as u32, row as u32);
        while groups.positions.len() < BLOCK_ROWS {
            let before = groups.positions.len();
            match self.alone.1.next() {
                Some(row) => groups.positions.extend(Some((self.alone.0, row)).filter(is_live).map(position)),
                None => match self.contest.next()? {
                    Some(Step::Alone { file, rows }) => self.alone = (file, rows),
                    Some(Step::Rivals(rivals)) => {
                        let versions = rivals.iter().map(|rival| (rival.file, rival.cursor.row()));
                        let versions = versions.filter(is_live).map(position);
                        let leads = |&(file, _): &(u32, u32)| (file as usize) < self.leading;
                        if !self.latest_only {
                            groups.positions.extend(versions);
                        } else if let Some(latest) = versions.clone().rfind(leads) {
                            groups.positions.push(latest);
                            skipped.extend(versions.filter(|version| !leads(version)));
                        }
                    }
                    None => break,
                },
            }
            if groups.positions.len() > before {
                groups.ends.push(groups.positions.len() as u32);
            }
        }
        Ok(groups)
    }
}
