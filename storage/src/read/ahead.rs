//! Fetching the bytes of remote files before their decoders ask for them.

use std::ops::Range;

use futures::StreamExt;

use super::file::DataFile;
use crate::Table;
use crate::io::Prefetch;
use crate::scan::SplitFile;
use crate::spec::DataField;

const CONCURRENT_OPENS: usize = 32;
/// A merge has a window open on each of its files.
const WINDOW_BYTES: u64 = 8 << 20;
const FIRST_WINDOW_BLOCKS: usize = 2;
const GROWTH: usize = 8;

/// The blocks that a reader has fetched ahead. It grows while they are read in order, and starts small after a jump.
#[derive(Default)]
pub(super) struct Window {
    blocks: Range<usize>,
    _held: Prefetch,
}

impl Window {
    pub fn new(blocks: Range<usize>, held: Prefetch) -> Self {
        Self { blocks, _held: held }
    }

    /// Moves to `block`, unless it is there. The requests for all of `fields` then run side by side.
    pub fn reach(&mut self, file: &DataFile, fields: &[DataField], block: usize) {
        if self.blocks.contains(&block) {
            return;
        }
        let wanted = if block == self.blocks.end { self.blocks.len() * GROWTH } else { 0 }.max(FIRST_WINDOW_BLOCKS);
        self.cover(file, fields, block..file.blocks().len().min(block + wanted));
    }

    /// Moves to as many of these blocks as fit.
    pub fn cover(&mut self, file: &DataFile, fields: &[DataField], mut blocks: Range<usize>) {
        loop {
            let ranges: Vec<_> = fields.iter().flat_map(|field| file.byte_ranges(field, blocks.clone())).collect();
            let bytes =
                ranges.iter().fold(0u64, |sum, range| sum.saturating_add(range.end.saturating_sub(range.start)));
            if bytes <= WINDOW_BYTES || blocks.len() <= 1 {
                *self = Self::new(blocks, file.input().prefetch(ranges));
                return;
            }
            blocks.end -= blocks.len() / 2;
        }
    }
}

impl Table {
    /// Brings the footers and deletion vectors of remote files into the cache, all at once.
    ///
    /// Whoever then opens a file meets its errors.
    pub(super) async fn open_ahead(&self, files: Vec<&SplitFile>) {
        if files.len() < 2 || self.is_local() {
            return;
        }
        let opens: Vec<_> = files.into_iter().map(|file| self.open_one_ahead(file)).collect();
        let mut opens = futures::stream::iter(opens).buffer_unordered(CONCURRENT_OPENS);
        while let Some(Ok(())) = opens.next().await {}
    }

    async fn open_one_ahead(&self, file: &SplitFile) -> crate::Result<()> {
        let dir = self.bucket_dir(&file.entry.partition, file.entry.bucket)?;
        futures::try_join!(DataFile::open(self, &dir, file), self.deleted_rows(file)).map(drop)
    }
}
