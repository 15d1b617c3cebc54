//! Reading Avro data files. They have no footer, so opening one walks its block headers to number the rows.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray};
use arrow::compute::concat;
use itertools::Itertools;

use super::columns::Column;
use crate::avro::{Decoder, Header, damaged};
use crate::format::{FileReader, PartReader};
use crate::io::{InputFile, Prefetch};
use crate::spec::{DataField, DataType, TypeKind};
use crate::{Result, Storage};

const BLOCKS_PER_PART: usize = 64;
/// Two variable-length longs: the records and the stored size.
const BLOCK_HEADER_BYTES: u64 = 20;
const SYNC_BYTES: u64 = Header::SYNC_BYTES as u64;
/// Guesses at the length of the file header, which nothing states.
const HEADER_GUESSES: [u64; 2] = [16 << 10, 16 << 20];
const WALK_AHEAD_BYTES: u64 = 8 << 20;

pub fn open(file: &InputFile) -> Result<Box<dyn FileReader>> {
    let from = |start: u64, length: u64| file.read(start..file.size().min(start + length)).map(Decoder::new);
    let read_header = |guess| {
        let mut input = from(0, guess)?;
        Header::decode(&mut input).map(|header| (header, input.position() as u64))
    };
    let (header, mut start) = read_header(HEADER_GUESSES[0]).or_else(|_| read_header(HEADER_GUESSES[1]))?;

    let (mut blocks, mut rows) = (Vec::new(), 0);
    let (mut fetched, mut _ahead) = (0, Prefetch::default());
    loop {
        if start >= fetched {
            fetched = start + WALK_AHEAD_BYTES;
            _ahead = file.prefetch(std::iter::once(start..fetched));
        }
        let mut input = from(start - SYNC_BYTES, SYNC_BYTES + BLOCK_HEADER_BYTES)?;
        header.expect_sync(&mut input)?;
        if input.is_done() {
            return Ok(Box::new(AvroReader { header: Arc::new(header), blocks }));
        }
        let mut number = || u32::try_from(input.raw_long()?).map_err(|_| damaged());
        let (count, size) = (number()? as usize, u64::from(number()?));
        let end = start + input.position() as u64 + size;
        if end > file.size() {
            return Err(damaged());
        }
        blocks.push(Block { bytes: start..end, rows: rows..rows + count });
        (start, rows) = (end, rows + count);
    }
}

#[derive(Clone)]
struct Block {
    bytes: Range<u64>,
    /// Counted from the start of the file.
    rows: Range<usize>,
}

struct AvroReader {
    header: Arc<Header>,
    blocks: Vec<Block>,
}

impl FileReader for AvroReader {
    fn parts(&self) -> Vec<Range<usize>> {
        self.blocks.chunks(BLOCKS_PER_PART).map(|part| part[0].rows.start..part[part.len() - 1].rows.end).collect()
    }

    fn seeks(&self) -> bool {
        true
    }

    fn byte_ranges(&self, part: usize, _: &DataField, rows: Range<usize>) -> Vec<Range<u64>> {
        let blocks = self.blocks.chunks(BLOCKS_PER_PART).nth(part).unwrap_or_default();
        let first_row = blocks.first().map_or(0, |block| block.rows.start);
        let overlaps =
            |block: &&Block| block.rows.start < first_row + rows.end && block.rows.end > first_row + rows.start;
        blocks.iter().filter(overlaps).map(|block| block.bytes.clone()).collect()
    }

    fn open_part(
        &self,
        _: &Arc<Storage>,
        file: &InputFile,
        part: usize,
        fields: &[DataField],
    ) -> Result<Box<dyn PartReader>> {
        let distinct = fields.iter().unique_by(|field| &field.name).cloned().collect();
        Ok(Box::new(AvroPart {
            file: file.clone(),
            header: self.header.clone(),
            blocks: self.blocks.chunks(BLOCKS_PER_PART).nth(part).ok_or_else(damaged)?.to_vec(),
            names: fields.iter().map(|field| field.name.clone()).collect(),
            records: Column::new(&self.header.schema, &DataType::required(TypeKind::Row(distinct)))?,
            decoded: BTreeMap::new(),
        }))
    }

    fn memory_size(&self) -> usize {
        // A JSON tree takes several times the room of its text.
        size_of_val(&self.blocks[..]) + 8 * self.header.schema.to_string().len()
    }
}

struct AvroPart {
    file: InputFile,
    header: Arc<Header>,
    blocks: Vec<Block>,
    names: Vec<String>,
    records: Column,
    /// Rows decode all at once, so the blocks of the current stretch wait here for the other columns.
    decoded: BTreeMap<usize, StructArray>,
}

impl PartReader for AvroPart {
    fn read(&mut self, column: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let first_row = self.blocks[0].rows.start;
        let rows = first_row + rows.start..first_row + rows.end;
        let first_block = self.blocks.partition_point(|block| block.rows.end <= rows.start);
        self.decoded = self.decoded.split_off(&first_block);

        let mut pieces = Vec::new();
        for (index, block) in self.blocks.iter().enumerate().skip(first_block) {
            let records = match self.decoded.entry(index) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(decode(&self.file, &self.header, block, &mut self.records)?),
            };
            let (start, end) = (rows.start.max(block.rows.start), rows.end.min(block.rows.end));
            let values = records.column_by_name(&self.names[column]).ok_or_else(damaged)?;
            pieces.push(values.slice(start - block.rows.start, end - start));
            if end == rows.end {
                break;
            }
        }
        Ok(concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?)
    }
}

fn decode(file: &InputFile, header: &Header, block: &Block, records: &mut Column) -> Result<StructArray> {
    let (count, mut input) = header.block(&mut Decoder::new(file.read(block.bytes.clone())?))?;
    for _ in 0..count {
        records.append(&mut input)?;
    }
    let records = records.finish()?;
    if !input.is_done() || count != block.rows.len() || records.null_count() > 0 {
        return Err(damaged());
    }
    Ok(records.as_struct().clone())
}
