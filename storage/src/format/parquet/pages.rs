//! The pages of a column chunk, for readers that start anywhere in it.
//!
//! Decompressing pages is most of a key lookup. So a chunk's dictionary is cached and is handed over only when a
//! page needs it, and a page from which single rows are picked again and again is cached too.

use std::cell::RefCell;
use std::io::{self, BufReader, Read};
use std::sync::Arc;

use arrow::datatypes::Fields;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::offset_index::PageLocation;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;

use zstd::bulk::Decompressor;

use crate::cache::CacheKey;
use crate::io::InputFile;
use crate::{Error, Storage};

pub(super) struct Chunks(pub InputFile);

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Chunks {
    type T = BufReader<FileTail>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::with_capacity(1024, FileTail { file: self.0.clone(), position: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.0.read(start..start.saturating_add(length as u64)).map_err(external)
    }
}

pub(super) struct FileTail {
    file: InputFile,
    position: u64,
}

impl Read for FileTail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.file.size().min(self.position.saturating_add(buffer.len() as u64));
        let bytes = self.file.read(self.position..end).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.position = end;
        Ok(bytes.len())
    }
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

/// Where a column chunk is.
#[derive(Clone)]
pub(super) struct Chunk {
    pub storage: Arc<Storage>,
    pub file: Arc<Chunks>,
    pub metadata: Arc<ParquetMetaData>,
    /// The cache identity of the file's footer.
    pub file_id: u64,
    pub row_group: usize,
    pub leaf: usize,
    /// Only a few rows are wanted.
    pub sparse: bool,
    /// The types to decode as, if INT96 is read in microseconds.
    pub micros: Option<Fields>,
}

/// Stands in the cache for a page that was read once.
struct SeenOnce;

impl Chunk {
    fn locations(&self) -> Option<&[PageLocation]> {
        Some(self.metadata.offset_index()?.get(self.row_group)?.get(self.leaf)?.page_locations())
    }

    fn column(&self) -> &ColumnChunkMetaData {
        self.metadata.row_group(self.row_group).column(self.leaf)
    }

    fn open(
        &self,
        column: &ColumnChunkMetaData,
        locations: Option<&[PageLocation]>,
    ) -> Result<SerializedPageReader<Chunks>> {
        let rows = self.metadata.row_group(self.row_group).num_rows() as usize;
        SerializedPageReader::new(self.file.clone(), column, rows, locations.map(<[_]>::to_vec))
    }

    /// Also says whether there was a dictionary to pass over.
    fn open_at_data(
        &self,
        column: &ColumnChunkMetaData,
        locations: Option<&[PageLocation]>,
    ) -> Result<(SerializedPageReader<Chunks>, bool)> {
        let mut pages = self.open(column, locations)?;
        let has_dictionary = pages.peek_next_page()?.is_some_and(|page| page.is_dict);
        if has_dictionary {
            pages.skip_next_page()?;
        }
        Ok((pages, has_dictionary))
    }

    fn dictionary(&self) -> Result<Option<Page>> {
        let (start, _) = self.column().byte_range();
        let key = CacheKey::Piece(self.file_id, start);
        if let Some(page) = self.storage.cache.get::<Page>(&key) {
            return Ok(Some(Page::clone(&page)));
        }
        let first = self.locations().map(|all| &all[..all.len().min(1)]);
        let page = self.one_page(|column| self.open(column, first))?;
        self.keep(key, page.as_ref());
        Ok(page)
    }

    fn data_page(&self, location: &PageLocation) -> Result<Option<Page>> {
        let (cache, key) = (&self.storage.cache, CacheKey::Piece(self.file_id, location.offset as u64));
        if let Some(page) = cache.get::<Page>(&key) {
            return Ok(Some(Page::clone(&page)));
        }
        let page = self.one_page(|column| Ok(self.open_at_data(column, Some(std::slice::from_ref(location)))?.0))?;
        match self.sparse.then(|| cache.get::<SeenOnce>(&key)) {
            Some(Some(_)) => self.keep(key, page.as_ref()),
            Some(None) => cache.insert(key, Arc::new(SeenOnce), 0),
            None => {}
        }
        Ok(page)
    }

    fn keep(&self, key: CacheKey, page: Option<&Page>) {
        if let Some(page) = page {
            self.storage.cache.insert(key, Arc::new(page.clone()), page.buffer().len());
        }
    }

    /// The next page of a reader that lives just for it, so that a wide row does not hold a decompressor per column.
    fn one_page(
        &self,
        open: impl Fn(&ColumnChunkMetaData) -> Result<SerializedPageReader<Chunks>>,
    ) -> Result<Option<Page>> {
        if matches!(self.column().compression(), Compression::ZSTD(_)) {
            let as_stored = self.column().clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
            if let Some(page) = open(&as_stored)?.get_next_page()?.and_then(inflated) {
                return self.checked(Some(page));
            }
        }
        self.checked(open(self.column())?.get_next_page()?)
    }

    fn checked(&self, page: Option<Page>) -> Result<Option<Page>> {
        let column = self.column().column_descr();
        if let Some(page) = page.as_ref().filter(|_| column.physical_type() == Type::INT96 && self.micros.is_none()) {
            check_nanosecond_range(page, column)?;
        }
        Ok(page)
    }

    pub fn pages(self) -> Result<Box<dyn PageIterator>> {
        let (position, dictionary_due) = match self.locations() {
            Some(_) => (Position::Indexed(0), true),
            None => {
                self.open_at_data(self.column(), None).map(|(pages, due)| (Position::Streamed(Box::new(pages)), due))?
            }
        };
        Ok(Box::new(OneChunk(Some(Pages { chunk: self, position, dictionary_due, held: None }))))
    }
}

/// A page of the usual size and version, decompressed. The library makes two zstd contexts for each of its readers,
/// which takes longer than a small page does.
fn inflated(mut page: Page) -> Option<Page> {
    const USUAL_PAGE_BYTES: usize = 2 << 20;
    thread_local! {
        static ZSTD: RefCell<(Decompressor<'static>, Vec<u8>)> = RefCell::default();
    }
    let (Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) = &mut page else { return None };
    *buf = ZSTD.with_borrow_mut(|(decompressor, scratch)| {
        scratch.clear();
        scratch.reserve(USUAL_PAGE_BYTES);
        decompressor.decompress_to_buffer(buf, scratch).ok().map(|_| Bytes::copy_from_slice(scratch))
    })?;
    Some(page)
}

/// The library would wrap an INT96 timestamp that 64 bits of nanoseconds cannot hold.
fn check_nanosecond_range(page: &Page, column: &ColumnDescriptor) -> Result<()> {
    const JULIAN_EPOCH: i128 = 2_440_588;
    const DAY_NANOS: i128 = 86_400_000_000_000;
    let mut values = &page.buffer()[..];
    let mut skip = |bytes: usize| values = values.get(bytes..).unwrap_or_default();
    match page {
        _ if is_dictionary_encoded(page) => return Ok(()),
        Page::DataPage { buf, .. } => {
            let levels = [column.max_rep_level(), column.max_def_level()].into_iter().filter(|&max| max > 0);
            let size_at = |at: usize| buf.get(at..)?.first_chunk().map(|size| u32::from_le_bytes(*size) as usize);
            skip(levels.fold(0, |at, _| at + 4 + size_at(at).unwrap_or(0)));
        }
        Page::DataPageV2 { def_levels_byte_len: def, rep_levels_byte_len: rep, .. } => {
            skip(*def as usize + *rep as usize)
        }
        Page::DictionaryPage { .. } => {}
    }
    let fits = |&[a, b, c, d, e, f, g, h, i, j, k, l]: &[u8; 12]| {
        let (nanos, day) = (i64::from_le_bytes([a, b, c, d, e, f, g, h]), i32::from_le_bytes([i, j, k, l]));
        i64::try_from((i128::from(day) - JULIAN_EPOCH) * DAY_NANOS + i128::from(nanos)).is_ok()
    };
    if values.as_chunks().0.iter().all(fits) {
        return Ok(());
    }
    let name = column.path().string();
    Err(external(Error::unsupported(format!(
        "column `{name}` has a timestamp of precision above 6 outside the years 1678 to 2261, which is not supported"
    ))))
}

fn is_dictionary_encoded(page: &Page) -> bool {
    page.is_data_page() && matches!(page.encoding(), Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(|pages| Ok(Box::new(pages) as Box<dyn PageReader>))
    }
}

impl PageIterator for OneChunk {}

/// The next data page.
enum Position {
    /// Its number in the offset index.
    Indexed(usize),
    /// A file without that index can only be walked from header to header.
    Streamed(Box<SerializedPageReader<Chunks>>),
}

struct Pages {
    chunk: Chunk,
    position: Position,
    dictionary_due: bool,
    /// A data page that waits behind the dictionary. Column readers take it straight after.
    held: Option<Page>,
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if self.held.is_some() {
            return Ok(self.held.take());
        }
        let page = match &mut self.position {
            Position::Streamed(pages) => self.chunk.checked(pages.get_next_page()?)?,
            Position::Indexed(next) => {
                let Some(location) = self.chunk.locations().and_then(|all| all.get(*next)) else { return Ok(None) };
                *next += 1;
                self.chunk.data_page(location)?
            }
        };
        if self.dictionary_due && page.as_ref().is_some_and(is_dictionary_encoded) {
            (self.dictionary_due, self.held) = (false, page);
            return self.chunk.dictionary()?.filter(Page::is_dictionary_page).map(Some).ok_or_else(|| {
                ParquetError::General("a page refers to a dictionary that its column does not have".into())
            });
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let next = match &mut self.position {
            Position::Streamed(pages) => return pages.peek_next_page(),
            Position::Indexed(next) => *next,
        };
        let start = |page| self.chunk.locations()?.get(page).map(|at: &PageLocation| at.first_row_index);
        let end = start(next + 1).unwrap_or(self.chunk.metadata.row_group(self.chunk.row_group).num_rows());
        let rows = start(next).map(|start| end.saturating_sub(start) as usize);
        Ok(rows.map(|rows| PageMetadata { num_rows: Some(rows), num_levels: None, is_dict: false }))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        match &mut self.position {
            Position::Streamed(pages) => pages.skip_next_page()?,
            Position::Indexed(next) => *next += 1,
        }
        Ok(())
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        match &mut self.position {
            Position::Streamed(pages) => pages.at_record_boundary(),
            Position::Indexed(_) => Ok(true),
        }
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
