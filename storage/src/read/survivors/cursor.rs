//! A position among the sorted keys of one file.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, BooleanBufferBuilder};
use arrow::datatypes::Int8Type;
use tokio_util::sync::CancellationToken;

use super::Merger;
use super::keys::Keys;
use crate::read::file::{Columns, DataFile, Keep};
use crate::read::morsel::Blocks;
use crate::spec::{DataField, DataFileMeta, Datum, RowKind};
use crate::{Error, Result};

pub(in crate::read) struct Cursor {
    /// The key columns, then the sequence fields, the sequence number and the kind.
    columns: Columns,
    key_count: usize,
    field_count: usize,
    /// The block in `keys`, its rows in the file, and its other columns as far as ties needed them.
    block: usize,
    block_rows: Range<usize>,
    keys: Keys,
    others: Vec<Option<ArrayRef>>,
    /// The current row, and the one at which the cursor is done.
    rows: Range<usize>,
    cancelled: CancellationToken,
    pub keep: Keep,
}

impl Cursor {
    pub fn new(merger: &Merger, file: &DataFile, cancelled: CancellationToken) -> Result<Self> {
        let hidden = [DataField::sequence_number(), DataField::value_kind()];
        Ok(Self {
            columns: file.columns(merger.keys.iter().chain(&merger.sequence_fields).chain(&hidden))?,
            key_count: merger.keys.len(),
            field_count: merger.sequence_fields.len(),
            block: 0,
            block_rows: 0..0,
            keys: Keys::default(),
            others: vec![None; merger.sequence_fields.len() + hidden.len()],
            rows: 0..file.rows(),
            cancelled,
            keep: Keep::Always,
        })
    }

    /// For a cursor that will read a remote file from its first row, so that those of a merge wait together.
    pub fn fetch_from_start(&mut self) {
        self.columns.fetch_from_start();
    }

    pub fn meta(&self) -> &DataFileMeta {
        &self.columns.file.meta.entry.file
    }

    pub fn row(&self) -> usize {
        self.rows.start
    }

    pub fn is_done(&self) -> bool {
        self.rows.is_empty()
    }

    /// The current key. The cursor must have been moved, and not be done.
    #[inline]
    pub fn key(&self) -> (&Keys, usize) {
        (&self.keys, self.rows.start - self.block_rows.start)
    }

    #[inline]
    pub fn compare_key(&self, other: &Self) -> Ordering {
        let ((keys, row), (other_keys, other_row)) = (self.key(), other.key());
        keys.compare(row, other_keys, other_row)
    }

    /// Goes back to before the first row, reading nothing until the next seek.
    pub fn rewind(&mut self) {
        self.rows = 0..self.columns.file.rows();
    }

    /// Moves to the first of these rows, and ends after the last.
    pub fn cover(&mut self, rows: Range<usize>) -> Result<()> {
        self.rows = rows;
        self.load()
    }

    pub fn finish(&mut self) {
        self.rows.start = self.rows.end;
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.rows.start += 1;
        if self.rows.start < self.block_rows.end { Ok(()) } else { self.load() }
    }

    /// Moves past the keys below the target, and past equal ones too if `beyond`.
    pub fn seek(&mut self, (target, target_row): (&Keys, usize), beyond: bool) -> Result<()> {
        let limit = if beyond { Ordering::Equal } else { Ordering::Less };
        while !self.is_done() {
            if self.block_rows.contains(&self.rows.start) {
                let (row, rows) = (self.key().1, self.block_rows.len());
                let found = self.keys.find(row..rows, (target, target_row), limit);
                self.rows.start = self.rows.end.min(self.block_rows.start + found);
                if found < rows {
                    break;
                }
            }
            self.skip_blocks_below(&target.first_value(target_row)?);
            self.load()?;
        }
        Ok(())
    }

    fn skip_blocks_below(&mut self, value: &Datum) {
        for (index, block) in
            self.columns.file.blocks().iter().enumerate().skip(self.columns.file.block_of(self.rows.start))
        {
            if self.columns.stats(0, index).and_then(|stats| stats.max.as_ref()).is_none_or(|max| max >= value) {
                break;
            }
            self.rows.start = self.rows.end.min(block.rows.end);
        }
    }

    /// Reads the current row's block, unless it is at hand.
    pub fn load(&mut self) -> Result<()> {
        if self.is_done() || self.block_rows.contains(&self.rows.start) {
            return Ok(());
        }
        if self.cancelled.is_cancelled() {
            return Err(Error::internal("the scan was dropped"));
        }
        let block = self.columns.file.block_of(self.rows.start);
        let arrays = (0..self.key_count).map(|column| self.columns.block(column, block, self.keep));
        self.keys = Keys::new(&arrays.collect::<Result<Vec<_>>>()?)?;
        (self.block, self.block_rows) = (block, self.columns.file.blocks()[block].rows.clone());
        self.others.fill(None);
        Ok(())
    }

    fn other(&mut self, index: usize) -> Result<Datum> {
        let row = self.key().1;
        let array = match &mut self.others[index] {
            Some(array) => array,
            absent => absent.insert(self.columns.block(self.key_count + index, self.block, self.keep)?),
        };
        Datum::from_array(array, row)
    }

    pub fn is_retraction(&mut self) -> Result<bool> {
        Ok(self.meta().delete_row_count != Some(0)
            && matches!(self.other(self.field_count + 1)?, Datum::Int(kind) if RowKind::is_retraction(kind as i8)))
    }

    /// Whether this cursor's row is a later version of its key than the other's.
    pub fn is_later(&mut self, other: &mut Self, descending: bool) -> Result<bool> {
        for field in 0..self.field_count {
            let (ours, theirs) = (self.other(field)?, other.other(field)?);
            if ours != theirs {
                // NULL is the earliest in either direction.
                return Ok((ours > theirs) != (descending && !ours.is_null() && !theirs.is_null()));
            }
        }
        let (ours, theirs) = (self.meta(), other.meta());
        if ours.min_sequence_number > theirs.max_sequence_number {
            return Ok(true);
        }
        if ours.max_sequence_number < theirs.min_sequence_number {
            return Ok(false);
        }
        // Java writers that raced can give one number twice. Any fixed order keeps the answer stable.
        let newer = (ours.creation_time_millis, &ours.file_name) > (theirs.creation_time_millis, &theirs.file_name);
        Ok(self.other(self.field_count)?.cmp(&other.other(self.field_count)?).then(newer.cmp(&false)).is_gt())
    }

    /// Marks the retractions among these rows as not surviving.
    pub fn drop_retractions(&mut self, rows: Range<usize>, alive: &mut BooleanBufferBuilder) -> Result<()> {
        if self.meta().delete_row_count == Some(0) || rows.is_empty() {
            return Ok(());
        }
        for block in self.columns.file.block_of(rows.start)..=self.columns.file.block_of(rows.end - 1) {
            let start = self.columns.file.blocks()[block].rows.start;
            let kinds = self.columns.block(self.key_count + self.field_count + 1, block, Keep::Always)?;
            for (row, &kind) in kinds.as_primitive::<Int8Type>().values().iter().enumerate() {
                if RowKind::is_retraction(kind) {
                    alive.set_bit(start + row, false);
                }
            }
        }
        Ok(())
    }
}
