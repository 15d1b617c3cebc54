//! The pages of a column chunk, for readers that start anywhere in it.
//!
//! The library's page reader decompresses the chunk's dictionary every time it is opened, which would be most
//! of a key lookup. Here the dictionary is cached, and is handed over only when a page needs it.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;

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
}

impl Chunk {
    fn open(&self) -> Result<SerializedPageReader<Chunks>> {
        let group = self.metadata.row_group(self.row_group);
        let index = self.metadata.offset_index().and_then(|index| index.get(self.row_group)?.get(self.leaf));
        let locations = index.map(|index| index.page_locations().clone());
        SerializedPageReader::new(self.file.clone(), group.column(self.leaf), group.num_rows() as usize, locations)
    }

    fn dictionary(&self) -> Result<Option<Page>> {
        let key = CacheKey::Piece(self.file_id, (self.row_group as u64) << 32 | self.leaf as u64);
        if let Some(page) = self.storage.cache.get::<Page>(&key) {
            return Ok(Some(Page::clone(&page)));
        }
        let page = self.next_checked(&mut self.open()?)?;
        if let Some(page) = &page {
            self.storage.cache.insert(key, Arc::new(page.clone()), page.buffer().len());
        }
        Ok(page)
    }

    fn next_checked(&self, pages: &mut SerializedPageReader<Chunks>) -> Result<Option<Page>> {
        let page = pages.get_next_page()?;
        let column = self.metadata.row_group(self.row_group).column(self.leaf).column_descr();
        if let Some(page) = page.as_ref().filter(|_| column.physical_type() == Type::INT96) {
            check_nanosecond_range(page, column)?;
        }
        Ok(page)
    }

    pub fn pages(self) -> Result<Box<dyn PageIterator>> {
        let mut inner = self.open()?;
        let dictionary_due = inner.peek_next_page()?.is_some_and(|page| page.is_dict);
        if dictionary_due {
            inner.skip_next_page()?;
        }
        Ok(Box::new(OneChunk(Some(Pages { chunk: self, inner, dictionary_due, held: None }))))
    }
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

struct Pages {
    chunk: Chunk,
    inner: SerializedPageReader<Chunks>,
    dictionary_due: bool,
    /// A data page that waits behind the dictionary. Column readers take it straight after.
    held: Option<Page>,
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        if self.held.is_some() {
            return Ok(self.held.take());
        }
        let page = self.chunk.next_checked(&mut self.inner)?;
        if self.dictionary_due && page.as_ref().is_some_and(is_dictionary_encoded) {
            (self.dictionary_due, self.held) = (false, page);
            return self.chunk.dictionary();
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.inner.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.inner.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.inner.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
