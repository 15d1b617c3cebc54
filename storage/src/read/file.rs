//! One data file as blocks of columns in the table's present types, through the cache.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::Int8Type;
use parking_lot::Mutex;

use super::ahead::Window;
use super::morsel::Blocks;
use crate::cache::{CacheKey, unique_id};
use crate::format::{ColumnStats, FileFormat, FileReader, PartReader, Zone};
use crate::io::{InputFile, Prefetch};
use crate::scan::{SplitFile, distrust_floats, keeps_order};
use crate::spec::{DataField, DataType, Datum};
use crate::{Error, Result, Storage, Table, evolve, plain};

/// The unit of decoding, caching, skipping and output. A block of a few columns stays in a core's L2 cache.
pub(super) const BLOCK_ROWS: usize = 8192;

/// Scattered lookups should not fill the cache with blocks, so it takes this many to count as one scan.
const WHOLE_READ: u8 = 8;

/// A remote file up to this size is fetched whole. Of a larger one, so much of its end comes with the footer.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const TAIL_BYTES: u64 = 256 << 10;

pub(super) struct Block {
    pub part: usize,
    /// Counted from the start of the file.
    pub rows: Range<usize>,
}

/// What is cached of a file.
struct Footer {
    reader: Box<dyn FileReader>,
    parts: Vec<Range<usize>>,
    blocks: Vec<Block>,
    columns: Mutex<Vec<Arc<CachedColumn>>>,
}

/// One field of a file, read as one type.
struct CachedColumn {
    field_id: i32,
    read_as: DataType,
    id: u64,
    /// For each block, how much it has been read: one for a few rows, and [`WHOLE_READ`] for all.
    demand: Vec<AtomicU8>,
    stats: OnceLock<Vec<ColumnStats>>,
}

/// An opened data file. Clones share it.
#[derive(Clone)]
pub(super) struct DataFile {
    /// Weak, because the cache can hold files.
    storage: Weak<Storage>,
    input: InputFile,
    footer: Arc<Footer>,
    pub meta: SplitFile,
}

impl DataFile {
    pub async fn open(table: &Table, bucket_dir: &str, meta: &SplitFile) -> Result<Self> {
        if table.layout().is_some() {
            return Self::open_plain(table, meta).await;
        }
        let file = &meta.entry.file;
        let path = format!("{bucket_dir}/{}", file.file_name);
        let input = table.io().open_immutable(&path, file.file_size as u64).await?;
        let (storage, key) = (table.storage().clone(), CacheKey::File(input.path().clone()));
        let footer = match storage.cache.get(&key) {
            Some(footer) => footer,
            None => {
                let _tail = fetch_tail(&input).await?;
                let footer = Arc::new(guarded(&path, || {
                    Footer::new(FileFormat::of_file(&path)?.open(&input, &meta.schema.options)?, meta)
                })?);
                let per_column = (footer.blocks.len() + 1) * (size_of::<ColumnStats>() + 32);
                let bytes = footer.reader.memory_size() + meta.schema.fields.len() * per_column;
                storage.cache.insert(key, footer.clone(), bytes);
                footer
            }
        };
        Ok(Self { storage: Arc::downgrade(&storage), input, footer, meta: meta.clone() })
    }

    /// Hive writes new files under old names, so the footer is not cached.
    async fn open_plain(table: &Table, meta: &SplitFile) -> Result<Self> {
        let input = table.io().open(&meta.entry.file.file_name).await?;
        let _tail = fetch_tail(&input).await?;
        let footer = guarded(input.path(), || Footer::new(plain::open(&input, &meta.schema)?, meta))?;
        Ok(Self { storage: Arc::downgrade(table.storage()), input, footer: footer.into(), meta: meta.clone() })
    }

    pub fn blocks(&self) -> &[Block] {
        &self.footer.blocks
    }

    pub fn input(&self) -> &InputFile {
        &self.input
    }

    /// Where consecutive blocks of a stored field are.
    pub fn byte_ranges(&self, written: &DataField, blocks: Range<usize>) -> Vec<Range<u64>> {
        let of_part = |blocks: &[Block]| {
            let (first, last) = (&blocks[0], &blocks[blocks.len() - 1]);
            let start = self.footer.parts[first.part].start;
            self.footer.reader.byte_ranges(first.part, written, first.rows.start - start..last.rows.end - start)
        };
        self.blocks()[blocks].chunk_by(|a, b| a.part == b.part).flat_map(of_part).collect()
    }

    pub fn block_of(&self, row: usize) -> usize {
        self.blocks().partition_point(|block| block.rows.end <= row)
    }

    pub fn memory_size(&self) -> usize {
        self.footer.reader.memory_size()
    }

    pub fn rows(&self) -> usize {
        self.meta.entry.file.row_count as usize
    }

    /// Whether a reader can start at this block without decoding earlier rows.
    pub fn can_start_at(&self, block: &Block) -> bool {
        self.footer.reader.seeks() || self.footer.parts[block.part].start == block.rows.start
    }

    /// A reader of these fields: the table's, or the hidden ones of a primary-key file.
    pub fn columns<'a>(&self, fields: impl IntoIterator<Item = &'a DataField>) -> Result<Columns> {
        let mut stored = Vec::new();
        let sources = fields.into_iter().map(|field| self.source(field, &mut stored)).collect::<Result<_>>()?;
        let storage = self.storage.upgrade().ok_or_else(|| Error::internal("the storage is closed"))?;
        Ok(Columns {
            storage,
            file: self.clone(),
            sources,
            held: vec![None; stored.len()],
            stored,
            part: None,
            ahead: Window::default(),
        })
    }

    fn source(&self, field: &DataField, stored: &mut Vec<DataField>) -> Result<Source> {
        let constant = |value: Datum| {
            let array = value.to_array(&field.data_type.kind, self.rows().min(BLOCK_ROWS))?;
            Ok(Source::Constant(array, ColumnStats::of_value(value)))
        };
        let schema = &self.meta.schema;
        let written = match field.id {
            DataField::ROW_KIND_ID if !schema.has_primary_key() => return constant(Datum::Bytes(b"+I".into())),
            DataField::ROW_KIND_ID | DataField::VALUE_KIND_ID => DataField::value_kind(),
            DataField::SEQUENCE_NUMBER_ID => DataField::sequence_number(),
            id => match schema.fields.iter().find(|written| written.id == id) {
                Some(written) => written.clone(),
                None => return constant(Datum::Null),
            },
        };
        if let Some(position) = schema.partition_keys.iter().position(|key| *key == written.name) {
            return constant(self.meta.entry.partition.get(position, &written.data_type.kind)?);
        }
        stored.push(written);
        Ok(Source::Stored { slot: stored.len() - 1, cached: self.footer.column(field) })
    }
}

impl Footer {
    fn new(reader: Box<dyn FileReader>, meta: &SplitFile) -> Result<Self> {
        let parts = reader.parts();
        let (rows, expected) = (parts.last().map_or(0, |part| part.end), meta.entry.file.row_count);
        if rows as i64 != expected {
            return Err(Error::corrupt(format!("it has {rows} rows instead of {expected}")));
        }
        let blocks = parts.iter().enumerate().flat_map(|(part, rows)| {
            let block = move |start| Block { part, rows: start..rows.end.min(start + BLOCK_ROWS) };
            rows.clone().step_by(BLOCK_ROWS).map(block)
        });
        Ok(Self { reader, blocks: blocks.collect(), parts, columns: Mutex::default() })
    }

    fn column(&self, field: &DataField) -> Arc<CachedColumn> {
        let mut columns = self.columns.lock();
        if let Some(known) = columns.iter().find(|c| c.field_id == field.id && c.read_as == field.data_type) {
            return known.clone();
        }
        let column = Arc::new(CachedColumn {
            field_id: field.id,
            read_as: field.data_type.clone(),
            id: unique_id(),
            demand: self.blocks.iter().map(|_| AtomicU8::new(0)).collect(),
            stats: OnceLock::new(),
        });
        columns.push(column.clone());
        column
    }

    fn block_stats(&self, written: &DataField) -> Vec<ColumnStats> {
        let mut stats = Vec::with_capacity(self.blocks.len());
        for blocks in self.blocks.chunk_by(|a, b| a.part == b.part) {
            let (zones, start) = (self.reader.zones(blocks[0].part, written), blocks[0].rows.start);
            let of_block = |block: &Block| covering_stats(&zones, block.rows.start - start..block.rows.end - start);
            stats.extend(blocks.iter().map(|block| distrust_floats(of_block(block).unwrap_or_default())));
        }
        stats
    }
}

/// The union of the zones that cover `rows`, if they leave no gap.
fn covering_stats(zones: &[Zone], rows: Range<usize>) -> Option<ColumnStats> {
    let first = zones.partition_point(|zone| zone.rows.end <= rows.start);
    let zones = &zones[first..];
    let zones = &zones[..zones.partition_point(|zone| zone.rows.start < rows.end)];
    let covered = zones.first()?.rows.start <= rows.start
        && zones.last()?.rows.end >= rows.end
        && zones.windows(2).all(|pair| pair[0].rows.end == pair[1].rows.start);
    let valued = || zones.iter().map(|zone| &zone.stats).filter(|stats| !stats.all_null);
    let mins: Option<Vec<&Datum>> = valued().map(|stats| stats.min.as_ref()).collect();
    let maxes: Option<Vec<&Datum>> = valued().map(|stats| stats.max.as_ref()).collect();
    covered.then(|| ColumnStats {
        min: mins.and_then(|mins| mins.into_iter().min().cloned()),
        max: maxes.and_then(|maxes| maxes.into_iter().max().cloned()),
        no_nulls: zones.iter().all(|zone| zone.stats.no_nulls),
        all_null: valued().next().is_none(),
    })
}

/// Fetches the end of a remote file, where its footer is.
pub(crate) async fn fetch_tail(input: &InputFile) -> Result<Prefetch> {
    let start = if input.size() <= SMALL_FILE_BYTES { 0 } else { input.size() - TAIL_BYTES };
    let tail = input.prefetch(std::iter::once(start..input.size()));
    tail.arrived().await?;
    Ok(tail)
}

/// Format libraries can panic on damaged bytes.
pub(crate) fn guarded<T>(path: &str, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    let result = catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|_| Err(Error::corrupt("it is damaged")));
    result.map_err(|error| error.in_file(path))
}

enum Source {
    Constant(ArrayRef, ColumnStats),
    Stored { slot: usize, cached: Arc<CachedColumn> },
}

/// Reads some columns of a file. It is fastest from block to ascending block.
pub(super) struct Columns {
    storage: Arc<Storage>,
    pub file: DataFile,
    sources: Vec<Source>,
    /// The fields as they were written.
    stored: Vec<DataField>,
    /// For each of them, the last whole block.
    held: Vec<Option<(usize, ArrayRef)>>,
    part: Option<OpenPart>,
    pub ahead: Window,
}

/// When a decoded block goes into the cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    /// For keys, which every later upsert and lookup probes.
    Always,
    IfRepeated,
    /// For files that are about to be replaced.
    Never,
}

pub(super) fn row_kind_names(kinds: &[i8]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(kinds.iter().map(|&kind| ["+I", "-U", "+U", "-D"][kind as usize & 3])))
}

struct OpenPart {
    reader: Box<dyn PartReader>,
    block: usize,
    /// For each stored field, the first row that it can still read.
    positions: Vec<usize>,
}

impl Blocks for Columns {
    fn rows(&self, block: usize) -> Range<usize> {
        self.file.blocks()[block].rows.clone()
    }

    fn stats(&self, column: usize, block: usize) -> Option<&ColumnStats> {
        match &self.sources[column] {
            Source::Constant(_, stats) => Some(stats),
            Source::Stored { slot, cached } => {
                let written = &self.stored[*slot];
                let kind = &written.data_type.kind;
                let usable = !kind.is_nested() && keeps_order(kind, &cached.read_as.kind);
                let compute = || guarded("", || Ok(self.file.footer.block_stats(written))).unwrap_or_default();
                usable.then(|| cached.stats.get_or_init(compute).get(block))?
            }
        }
    }

    fn read(&mut self, column: usize, block: usize, rows: Range<usize>) -> Result<ArrayRef> {
        self.storage.scanned_blocks.fetch_add(1, Ordering::Relaxed);
        self.fetch(column, block, rows, Keep::IfRepeated)
    }
}

impl Columns {
    pub fn len(&self) -> usize {
        self.sources.len()
    }

    /// Frees what was read so far.
    pub fn release(&mut self) {
        self.held.fill(None);
        self.part = None;
        self.ahead = Window::default();
    }

    /// Starts to fetch as much of a remote file as one window holds.
    pub fn fetch_from_start(&mut self) {
        if self.file.input.is_remote() {
            self.ahead.cover(&self.file, &self.stored, 0..self.file.blocks().len());
        }
    }

    /// Starts to fetch these blocks of a remote file, but for the columns of them that the cache has decoded.
    pub fn prefetch(&self, blocks: &[usize]) -> Prefetch {
        let mut ranges = Vec::new();
        for source in &self.sources {
            let Source::Stored { slot, cached } = source else { continue };
            let is_decoded = |block: usize| self.storage.cache.contains(&CacheKey::Piece(cached.id, block as u64));
            let absent: Vec<usize> = blocks.iter().copied().filter(|&block| !is_decoded(block)).collect();
            for run in absent.chunk_by(|a, b| a + 1 == *b) {
                ranges.extend(self.file.byte_ranges(&self.stored[*slot], run[0]..run[0] + run.len()));
            }
        }
        self.file.input.prefetch(ranges)
    }

    /// A whole block. Asking for it again costs nothing.
    pub fn block(&mut self, column: usize, block: usize, keep: Keep) -> Result<ArrayRef> {
        let rows = 0..self.rows(block).len();
        let Source::Stored { slot, .. } = self.sources[column] else { return self.fetch(column, block, rows, keep) };
        let array = match self.held[slot].take() {
            Some((held, array)) if held == block => array,
            _ => self.fetch(column, block, rows, keep)?,
        };
        self.held[slot] = Some((block, array.clone()));
        Ok(array)
    }

    fn fetch(&mut self, column: usize, block: usize, rows: Range<usize>, keep: Keep) -> Result<ArrayRef> {
        let (slot, cached) = match &self.sources[column] {
            Source::Constant(array, _) => return Ok(array.slice(0, rows.len())),
            Source::Stored { slot, cached } => (*slot, cached.clone()),
        };
        let key = CacheKey::Piece(cached.id, block as u64);
        if let Some(array) = self.storage.cache.get::<ArrayRef>(&key) {
            return Ok(array.slice(rows.start, rows.len()));
        }
        let weight = if rows.len() == self.rows(block).len() { WHOLE_READ } else { 1 };
        let add_until_repeated = |demand| (demand < WHOLE_READ).then_some(demand + weight);
        let is_new =
            || cached.demand[block].fetch_update(Ordering::Relaxed, Ordering::Relaxed, add_until_repeated).is_ok();
        if keep == Keep::Never || keep == Keep::IfRepeated && is_new() {
            return self.decode(slot, &cached, block, rows);
        }
        let mut array = self.decode(slot, &cached, block, 0..self.rows(block).len())?;
        array.shrink_to_fit();
        self.storage.cache.insert(key, Arc::new(array.clone()), array.get_array_memory_size());
        Ok(array.slice(rows.start, rows.len()))
    }

    fn decode(&mut self, slot: usize, cached: &CachedColumn, block: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let Self { storage, file, stored, part: open, ahead, .. } = self;
        if file.input.is_remote() {
            ahead.reach(file, stored, block);
        }
        let Block { part, rows: block_rows } = &file.blocks()[block];
        let first = block_rows.start - file.footer.parts[*part].start;
        let rows = first + rows.start..first + rows.end;
        let written = &stored[slot];
        let array = guarded(file.input.path(), || {
            let continues = |open: &OpenPart| {
                file.blocks()[open.block].part == *part && open.block <= block && open.positions[slot] <= rows.start
            };
            let open = match open.take().filter(continues) {
                Some(part) => open.insert(part),
                None => {
                    let reader = file.footer.reader.open_part(storage, &file.input, *part, stored)?;
                    open.insert(OpenPart { reader, block, positions: vec![0; stored.len()] })
                }
            };
            (open.block, open.positions[slot]) = (block, rows.end);
            let array = open.reader.read(slot, rows.clone())?;
            if array.len() != rows.len() {
                return Err(Error::corrupt(format!("column `{}` ends early", written.name)));
            }
            evolve::conform(array, &written.data_type)
        })?;
        if cached.field_id == DataField::ROW_KIND_ID {
            return Ok(row_kind_names(array.as_primitive::<Int8Type>().values()));
        }
        evolve::convert(array, &written.data_type, &cached.read_as)
            .map_err(|error| error.context(format!("column `{}` of {}", written.name, file.input.path())))
    }
}
