//! The keys that have several versions under a folding engine, scanned as if they were one more file.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Int8Type;

use super::file::{BLOCK_ROWS, Columns, DataFile, Keep, row_kind_names};
use super::gather::{Gather, Position};
use super::morsel::Blocks;
use super::survivors::Merger;
use crate::cache::{CacheKey, unique_id};
use crate::format::ColumnStats;
use crate::merge::Fold;
use crate::spec::{DataField, RowKind};
use crate::{Result, Storage};

/// The versions of some keys, each key's from the earliest to the latest.
#[derive(Default)]
pub(super) struct Groups {
    pub positions: Vec<Position>,
    /// Where each key's versions end.
    pub ends: Vec<u32>,
}

struct FoldedBlock {
    positions: Vec<Position>,
    fold: Fold,
}

pub(super) struct Folded {
    id: u64,
    /// The files that positions count.
    files: Vec<DataFile>,
    blocks: Vec<FoldedBlock>,
    pub alive: BooleanBuffer,
}

impl Folded {
    /// Works out how each key folds, and whether it leaves a row. No value is read but group sequences.
    pub fn new(merger: &Merger, files: Vec<DataFile>, groups: &Groups) -> Result<Option<Arc<Self>>> {
        let mut gatherer = Gatherer { files: &files, readers: &mut HashMap::new() };
        let retracting = files.iter().any(|file| file.meta.entry.file.delete_row_count != Some(0));
        let (mut blocks, mut start) = (Vec::new(), 0);
        for ends in groups.ends.chunks(BLOCK_ROWS) {
            let offsets: Vec<u32> = std::iter::once(0).chain(ends.iter().map(|end| end - start)).collect();
            let positions = groups.positions[start as usize..][..offsets[ends.len()] as usize].to_vec();
            start += positions.len() as u32;
            let kinds = match retracting {
                true => {
                    gatherer.read(&DataField::value_kind(), &positions)?.as_primitive::<Int8Type>().values().to_vec()
                }
                false => vec![RowKind::Insert as i8; positions.len()],
            };
            let fold =
                Fold::plan(&merger.rules, offsets, &kinds, |column| gatherer.read(&merger.fields[column], &positions))?;
            blocks.push(FoldedBlock { positions, fold });
        }
        let kinds = blocks.iter().flat_map(|block| &block.fold.kinds);
        let alive = kinds.map(|&kind| merger.keep_retractions || !RowKind::is_retraction(kind)).collect();
        Ok((!blocks.is_empty()).then(|| Arc::new(Self { id: unique_id(), files, blocks, alive })))
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn memory_size(&self) -> usize {
        let blocks =
            self.blocks.iter().map(|block| block.positions.len() * size_of::<Position>() + block.fold.memory_size());
        blocks.sum::<usize>() + self.files.iter().map(DataFile::memory_size).sum::<usize>()
    }
}

/// Has readers for each field apart, because one field may be read far ahead of another.
struct Gatherer<'a> {
    files: &'a [DataFile],
    readers: &'a mut HashMap<i32, Vec<Columns>>,
}

impl Gatherer<'_> {
    fn read(&mut self, field: &DataField, positions: &[Position]) -> Result<ArrayRef> {
        let readers = self.readers.entry(field.id).or_default();
        if readers.is_empty() {
            *readers = self.files.iter().map(|file| file.columns([field])).collect::<Result<_>>()?;
        }
        Ok(Gather::new(self.files, positions).read(readers, Keep::IfRepeated)?.remove(0))
    }
}

pub(super) struct FoldedColumns {
    storage: Arc<Storage>,
    merger: Arc<Merger>,
    folded: Arc<Folded>,
    /// The table's column for each of the scan's, or `None` for the row kind.
    columns: Vec<Option<usize>>,
    readers: HashMap<i32, Vec<Columns>>,
}

impl FoldedColumns {
    pub fn new<'a>(
        storage: Arc<Storage>,
        merger: Arc<Merger>,
        folded: Arc<Folded>,
        fields: impl Iterator<Item = &'a DataField>,
    ) -> Self {
        let columns = fields.map(|field| merger.fields.iter().position(|other| other.id == field.id)).collect();
        Self { storage, merger, folded, columns, readers: HashMap::new() }
    }
}

impl Blocks for FoldedColumns {
    fn rows(&self, block: usize) -> Range<usize> {
        block * BLOCK_ROWS..block * BLOCK_ROWS + self.folded.blocks[block].fold.kinds.len()
    }

    fn stats(&self, _: usize, _: usize) -> Option<&ColumnStats> {
        None
    }

    fn read(&mut self, column: usize, block: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let FoldedBlock { positions, fold } = &self.folded.blocks[block];
        let Some(column) = self.columns[column] else { return Ok(row_kind_names(&fold.kinds[rows])) };
        let key = CacheKey::Piece(self.folded.id, (column as u64) << 32 | block as u64);
        if let Some(array) = self.storage.cache.get::<ArrayRef>(&key) {
            return Ok(array.slice(rows.start, rows.len()));
        }
        let mut gatherer = Gatherer { files: &self.folded.files, readers: &mut self.readers };
        let array = fold.column(&self.merger.rules, column, &gatherer.read(&self.merger.fields[column], positions)?)?;
        self.storage.cache.insert(key, Arc::new(array.clone()), array.get_array_memory_size());
        Ok(array.slice(rows.start, rows.len()))
    }
}
