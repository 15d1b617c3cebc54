//! Fetching rows that lie scattered over several files.

use arrow::array::{Array, ArrayRef, UInt32Array};
use arrow::compute::{interleave, take};

use super::file::{Columns, DataFile, Keep};
use crate::Result;

/// A file's number among some files, and a row of it.
pub(super) type Position = (u32, u32);

/// The wanted rows of one block, counted from its start.
struct Piece {
    file: usize,
    block: usize,
    rows: UInt32Array,
}

pub(super) struct Gather {
    pieces: Vec<Piece>,
    /// For each position, its piece and its place there.
    order: Vec<(usize, usize)>,
}

impl Gather {
    /// The rows of each file must ascend.
    pub fn new(files: &[DataFile], positions: &[Position]) -> Self {
        let mut pieces: Vec<(usize, usize, Vec<u32>)> = Vec::new();
        // For each file, its latest piece and the rows of that block.
        let mut open = vec![(0, 0..0); files.len()];
        let mut order = Vec::with_capacity(positions.len());
        for &(file, row) in positions {
            let (file, row) = (file as usize, row as usize);
            if !open[file].1.contains(&row) {
                let block = files[file].block_of(row);
                open[file] = (pieces.len(), files[file].blocks()[block].rows.clone());
                pieces.push((file, block, Vec::new()));
            }
            let (piece, block_rows) = &open[file];
            let rows = &mut pieces[*piece].2;
            order.push((*piece, rows.len()));
            rows.push((row - block_rows.start) as u32);
        }
        let pieces = pieces.into_iter().map(|(file, block, rows)| Piece { file, block, rows: rows.into() });
        Self { pieces: pieces.collect(), order }
    }

    /// Every column of the readers, of which there is one for each file.
    pub fn read(&self, readers: &mut [Columns], keep: Keep) -> Result<Vec<ArrayRef>> {
        let mut columns = vec![Vec::with_capacity(self.pieces.len()); readers.first().map_or(0, Columns::len)];
        for Piece { file, block, rows } in &self.pieces {
            let (first, last) = (rows.value(0) as usize, rows.value(rows.len() - 1) as usize);
            for (column, parts) in columns.iter_mut().enumerate() {
                let whole = readers[*file].block(column, *block, keep)?;
                // Only the wanted rows are held, as scattered ones can touch any number of blocks.
                let contiguous = last + 1 - first == rows.len();
                parts.push(if contiguous { whole.slice(first, rows.len()) } else { take(&whole, rows, None)? });
            }
        }
        let column = |parts: Vec<ArrayRef>| match &parts[..] {
            [only] => Ok(only.clone()),
            _ => Ok(interleave(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &self.order)?),
        };
        columns.into_iter().map(column).collect()
    }
}
