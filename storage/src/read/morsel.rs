//! Reading a stretch of one file: skip blocks by statistics, filter on few columns, then fetch the rest.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{
    Array, ArrayRef, BooleanArray, BooleanBufferBuilder, Int64Array, RecordBatch, RecordBatchOptions, Scalar,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use arrow::compute::{FilterBuilder, FilterPredicate, is_not_null};

use super::ahead::Window;
use super::file::{BLOCK_ROWS, DataFile};
use super::folded::{Folded, FoldedColumns};
use super::{RowFilter, RowId, Scan};
use crate::Result;
use crate::format::ColumnStats;
use crate::io::Prefetch;
use crate::scan::Predicate;
use crate::spec::DataField;

/// Enough blocks to pay for opening their columns, and few enough to share a file among cores.
const MORSEL_BLOCKS: usize = 48;
/// A folded block draws on several stored ones.
const FOLDED_MORSEL_BLOCKS: usize = 12;
/// How often, in blocks, dynamic filters are asked for their predicates and idle ones are tried again.
const REFRESH_BLOCKS: usize = 8;
/// Under one selected row in this many, picking the rows out costs less than testing all.
const SPARSE: usize = 16;

/// Rows that come in numbered blocks of columns.
pub(super) trait Blocks: Send {
    fn rows(&self, block: usize) -> Range<usize>;

    fn stats(&self, column: usize, block: usize) -> Option<&ColumnStats>;

    /// `rows` count from the start of the block.
    fn read(&mut self, column: usize, block: usize, rows: Range<usize>) -> Result<ArrayRef>;
}

enum Origin {
    File(DataFile),
    Folded(Arc<Folded>),
}

pub(super) struct Morsel {
    origin: Origin,
    /// The surviving rows of the whole origin. `None` is all.
    alive: Option<BooleanBuffer>,
    blocks: Range<usize>,
    /// Set once its bytes have been asked for.
    fetched: Option<Prefetch>,
}

impl Morsel {
    /// Starts, once, to fetch the blocks of a remote file that the filters and the merge leave.
    pub fn prefetch(&mut self, scan: &Scan) -> Result<&Prefetch> {
        if let (Origin::File(file), None) = (&self.origin, &self.fetched) {
            let (columns, predicate) = (file.columns(scan.needed_fields())?, scan.current_predicate());
            let is_wanted = |&block: &usize| {
                let rows = columns.rows(block);
                may_match(&predicate, scan, &columns, block)
                    && self.alive.as_ref().is_none_or(|alive| alive.slice(rows.start, rows.len()).count_set_bits() > 0)
            };
            let most = scan.unfiltered_limit().map_or(usize::MAX, |rows| rows.div_ceil(BLOCK_ROWS));
            let wanted: Vec<usize> = self.blocks.clone().filter(is_wanted).take(most).collect();
            self.fetched = Some(columns.prefetch(&wanted));
        }
        Ok(self.fetched.get_or_insert_default())
    }

    /// The blocks of the file that statistics do not rule out.
    pub fn candidate_blocks(file: &DataFile, scan: &Scan) -> Result<Vec<usize>> {
        let (columns, predicate) = (file.columns(scan.needed_fields())?, scan.current_predicate());
        Ok((0..file.blocks().len()).filter(|&block| may_match(&predicate, scan, &columns, block)).collect())
    }

    pub fn of_block(file: &DataFile, block: usize) -> Self {
        Self { origin: Origin::File(file.clone()), alive: None, blocks: block..block + 1, fetched: None }
    }

    pub fn of_file(file: &DataFile, alive: Option<&BooleanBuffer>) -> Vec<Self> {
        let mut morsels: Vec<Self> = Vec::new();
        for (index, block) in file.blocks().iter().enumerate() {
            match morsels.last_mut() {
                Some(last) if last.blocks.len() < MORSEL_BLOCKS || !file.can_start_at(block) => last.blocks.end += 1,
                _ => morsels.push(Self { alive: alive.cloned(), ..Self::of_block(file, index) }),
            }
        }
        morsels
    }

    pub fn of_folded(folded: &Arc<Folded>) -> impl Iterator<Item = Self> {
        (0..folded.block_count()).step_by(FOLDED_MORSEL_BLOCKS).map(|start| Self {
            origin: Origin::Folded(folded.clone()),
            alive: Some(folded.alive.clone()),
            blocks: start..folded.block_count().min(start + FOLDED_MORSEL_BLOCKS),
            fetched: None,
        })
    }
}

pub(super) struct MorselReader {
    scan: Arc<Scan>,
    /// The columns of `scan.needed`, in that order.
    columns: Box<dyn Blocks>,
    alive: Option<BooleanBuffer>,
    blocks: Range<usize>,
    predicate: Predicate,
    /// For each filter, the blocks in a row in which it removed little.
    idle: Vec<u8>,
    /// The columns already read for the current block, each from some row on.
    loaded: Vec<Option<(usize, ArrayRef)>>,
    visited: usize,
    first_row_id: i64,
}

impl MorselReader {
    pub fn new(scan: Arc<Scan>, split: usize, morsel: Morsel) -> Result<Self> {
        let fields = scan.needed_fields();
        let columns: Box<dyn Blocks> = match morsel.origin {
            Origin::File(file) => {
                let mut columns = file.columns(fields)?;
                if let Some(fetched) = morsel.fetched {
                    columns.ahead = Window::new(morsel.blocks.clone(), fetched);
                }
                Box::new(columns)
            }
            Origin::Folded(folded) => {
                Box::new(FoldedColumns::new(scan.table.storage().clone(), scan.merger.clone(), folded, fields))
            }
        };
        Ok(Self {
            columns,
            alive: morsel.alive,
            blocks: morsel.blocks,
            predicate: scan.current_predicate(),
            idle: vec![0; scan.filters.len()],
            loaded: vec![None; scan.needed.len()],
            visited: 0,
            first_row_id: RowId::first_of(split),
            scan,
        })
    }

    pub fn is_done(&self) -> bool {
        self.blocks.is_empty()
    }

    /// Reads the next block that statistics do not rule out. `None` if none of its rows pass.
    pub fn step(&mut self) -> Result<Option<RecordBatch>> {
        let scan = self.scan.clone();
        while let Some(block) = self.blocks.next() {
            let rows = self.columns.rows(block);
            let selected = may_match(&self.predicate, &scan, self.columns.as_ref(), block).then(|| match &self.alive {
                Some(alive) => alive.slice(rows.start, rows.len()),
                None => BooleanBuffer::new_set(rows.len()),
            });
            match selected.filter(|selected| selected.set_indices().next().is_some()) {
                Some(selected) => {
                    scan.metrics.rows_read.fetch_add(rows.len() as u64, Relaxed);
                    return self.read_block(&scan, block, Selection::new(selected));
                }
                None => scan.metrics.rows_skipped.fetch_add(rows.len() as u64, Relaxed),
            };
        }
        Ok(None)
    }

    /// How many of the first `rows` of a block pass the filters.
    pub fn count_passing(&mut self, block: usize, rows: usize) -> Result<usize> {
        let passed = self.read_block(&self.scan.clone(), block, Selection::new(BooleanBuffer::new_set(rows)))?;
        Ok(passed.map_or(0, |batch| batch.num_rows()))
    }

    fn read_block(&mut self, scan: &Scan, block: usize, mut selection: Selection) -> Result<Option<RecordBatch>> {
        self.visited += 1;
        let refresh = self.visited.is_multiple_of(REFRESH_BLOCKS);
        if refresh && scan.filters.iter().any(|filter| filter.is_dynamic()) {
            self.predicate = scan.current_predicate();
        }
        self.loaded.fill(None);
        for (index, filter) in scan.filters.iter().enumerate() {
            if filter.is_dynamic() && self.idle[index] >= 2 && !refresh {
                continue;
            }
            let before = selection.count;
            selection = self.apply(scan, filter.as_ref(), block, selection)?;
            if selection.count == 0 {
                return Ok(None);
            }
            self.idle[index] = if selection.count * 2 > before { self.idle[index].saturating_add(1) } else { 0 };
        }
        let columns = self.selected(scan, &scan.projection, block, &selection)?;
        let options = RecordBatchOptions::new().with_row_count(Some(selection.count));
        Ok(Some(RecordBatch::try_new_with_options(scan.schema.clone(), columns, &options)?))
    }

    fn apply(&mut self, scan: &Scan, filter: &dyn RowFilter, block: usize, selection: Selection) -> Result<Selection> {
        let span = selection.bits.len();
        if selection.count == span || filter.is_harmless() && selection.count * SPARSE > span {
            let columns = self.spanned(scan, filter.columns(), block, &selection)?;
            let bits = &selection.bits & &true_bits(filter.evaluate(columns, span)?);
            return Ok(Selection { count: bits.count_set_bits(), bits, ..selection }.trimmed());
        }
        let columns = self.selected(scan, filter.columns(), block, &selection)?;
        let passed = true_bits(filter.evaluate(columns, selection.count)?);
        let mut bits = BooleanBufferBuilder::new(span);
        bits.append_n(span, false);
        selection.bits.set_indices().zip(&passed).for_each(|(row, passes)| bits.set_bit(row, passes));
        Ok(Selection { bits: bits.finish(), count: passed.count_set_bits(), ..selection }.trimmed())
    }

    /// The rows that the selection spans, selected or not.
    fn spanned(
        &mut self,
        scan: &Scan,
        columns: &[usize],
        block: usize,
        selection: &Selection,
    ) -> Result<Vec<ArrayRef>> {
        let (start, rows) = (selection.start, selection.bits.len());
        let column = |column: &usize| {
            if scan.fields[*column].id == DataField::ROW_POSITION_ID {
                let first = self.first_row_id + (self.columns.rows(block).start + start) as i64;
                return Ok(Arc::new(Int64Array::from_iter_values(first..first + rows as i64)) as ArrayRef);
            }
            let slot = scan.needed.partition_point(|needed| needed < column);
            if let Some((from, array)) = &self.loaded[slot] {
                return Ok(array.slice(start - from, rows));
            }
            let mut array = self.columns.read(slot, block, start..start + rows)?;
            if let Some(default) = scan.defaults.get(column).filter(|_| array.null_count() > 0) {
                array = zip(&is_not_null(&array)?, &array, &Scalar::new(default))?;
            }
            self.loaded[slot] = Some((start, array.clone()));
            Ok(array)
        };
        columns.iter().map(column).collect()
    }

    fn selected(
        &mut self,
        scan: &Scan,
        columns: &[usize],
        block: usize,
        selection: &Selection,
    ) -> Result<Vec<ArrayRef>> {
        let arrays = self.spanned(scan, columns, block, selection)?;
        if selection.count == selection.bits.len() {
            return Ok(arrays);
        }
        let builder = FilterBuilder::new(&BooleanArray::new(selection.bits.clone(), None));
        let picker: FilterPredicate = if arrays.len() > 1 { builder.optimize().build() } else { builder.build() };
        arrays.iter().map(|array| Ok(picker.filter(array)?)).collect()
    }
}

fn may_match(predicate: &Predicate, scan: &Scan, columns: &dyn Blocks, block: usize) -> bool {
    predicate.may_match(&|column| columns.stats(scan.needed.binary_search(&column).ok()?, block))
}

fn true_bits(result: BooleanArray) -> BooleanBuffer {
    match result.nulls() {
        Some(nulls) => result.values() & nulls.inner(),
        None => result.into_parts().0,
    }
}

/// The rows of a block that are still wanted: bits from row `start` on.
struct Selection {
    start: usize,
    bits: BooleanBuffer,
    count: usize,
}

impl Selection {
    fn new(bits: BooleanBuffer) -> Self {
        Self { start: 0, count: bits.count_set_bits(), bits }.trimmed()
    }

    /// Narrows to a few close rows, as a lookup finds them. Otherwise whole blocks keep decoders in step.
    fn trimmed(self) -> Self {
        if self.count * SPARSE * SPARSE > self.bits.len() {
            return self;
        }
        let mut rows = self.bits.set_indices();
        let Some(first) = rows.next() else { return self };
        let span = rows.last().unwrap_or(first) + 1 - first;
        if span * SPARSE > self.bits.len() {
            return self;
        }
        Self { start: self.start + first, bits: self.bits.slice(first, span), count: self.count }
    }
}
