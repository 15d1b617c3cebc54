//! An encoder for the commonest columns under the default settings: top-level integers and strings, with zstd.
//!
//! The library's encoder takes any column value by value, which costs more than compressing it does. This one makes a
//! few tight passes over each array, and writes the same standard pages.

mod chunk;
mod dictionary;
mod rle;

use std::cell::RefCell;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, StringArray};
use arrow::datatypes::{ArrowNativeType, DataType as ArrowType};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical, ZstdLevel};
use parquet::column::page::{CompressedPage, Page};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::properties::{WriterProperties, WriterVersion};
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use self::chunk::DataPage;
use self::dictionary::Dictionary;
use crate::spec::Datum;
use crate::{Result, bounds};

const LENGTH_BYTES: usize = size_of::<u32>();
/// What a thread keeps between pages, to compress into.
const SCRATCH_BYTES: usize = 2 << 20;

pub struct FlatEncoder {
    descriptor: ColumnDescPtr,
    level: ZstdLevel,
    page_rows: usize,
    page_bytes: usize,
    dictionary_bytes: usize,
    /// Until it is full.
    dictionary: Option<Dictionary>,
    dictionary_page: Option<CompressedPage>,
    open: OpenPage,
    pages: Vec<DataPage>,
    finished_bytes: usize,
}

struct OpenPage {
    present: BooleanBufferBuilder,
    /// The values that are present are in one of these two.
    indices: Vec<u32>,
    plain: Vec<u8>,
    /// What they would take in the plain encoding.
    bytes: usize,
    bounds: Option<(Datum, Datum)>,
}

impl FlatEncoder {
    /// `None` if the column or the settings need the library's encoder.
    pub fn new(descriptor: &ColumnDescPtr, stored: &ArrowType, properties: &WriterProperties) -> Option<Self> {
        let path = descriptor.path();
        let Compression::ZSTD(level) = properties.compression(path) else { return None };
        let is_integer =
            stored.is_primitive() && matches!(descriptor.physical_type(), Physical::INT32 | Physical::INT64);
        let suits = (is_integer || *stored == ArrowType::Utf8)
            && properties.writer_version() == WriterVersion::PARQUET_1_0
            && properties.bloom_filter_properties(path).is_none();
        suits.then(|| Self {
            descriptor: descriptor.clone(),
            level,
            page_rows: properties.data_page_row_count_limit(),
            page_bytes: properties.column_data_page_size_limit(path),
            dictionary_bytes: properties.column_dictionary_page_size_limit(path),
            dictionary: properties.dictionary_enabled(path).then(Dictionary::new),
            dictionary_page: None,
            open: OpenPage {
                present: BooleanBufferBuilder::new(0),
                indices: Vec::new(),
                plain: Vec::new(),
                bytes: 0,
                bounds: None,
            },
            pages: Vec::new(),
            finished_bytes: 0,
        })
    }

    /// About how large the chunk would be if closed now.
    pub fn size(&self) -> usize {
        let dictionary = self.dictionary.as_ref().map_or(0, |dictionary| dictionary.page().len());
        self.finished_bytes + dictionary + self.open.plain.len() + self.open.indices.len()
    }

    pub fn memory_size(&self) -> usize {
        let open = self.open.plain.capacity() + self.open.indices.capacity() * size_of::<u32>();
        self.finished_bytes + open + self.dictionary.as_ref().map_or(0, Dictionary::memory_size)
    }

    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        let mut written = 0;
        while written < array.len() {
            let rest = array.slice(written, (array.len() - written).min(self.page_rows - self.open.present.len()));
            let rows = self.rows_that_fit(&rest);
            self.add(&rest.slice(0, rows))?;
            written += rows;
            if self.open.present.len() == self.page_rows || rows < rest.len() || self.open.bytes >= self.page_bytes {
                self.finish_page()?;
            }
        }
        Ok(())
    }

    pub fn close(mut self) -> Result<(Bytes, ColumnCloseResult)> {
        if !self.open.present.is_empty() {
            self.finish_page()?;
        }
        self.finish_dictionary()?;
        chunk::assemble(self.descriptor, Compression::ZSTD(self.level), self.dictionary_page, self.pages)
    }

    fn integer_width(&self) -> usize {
        if self.descriptor.physical_type() == Physical::INT32 { size_of::<i32>() } else { size_of::<i64>() }
    }

    /// At least one.
    fn rows_that_fit(&self, array: &ArrayRef) -> usize {
        let room = self.page_bytes.saturating_sub(self.open.bytes);
        let rows = match array.as_string_opt::<i32>().map(StringArray::value_offsets) {
            Some(offsets) => offsets[1..].partition_point(|&end| (end - offsets[0]) as usize <= room),
            None => room / self.integer_width(),
        };
        rows.clamp(1, array.len())
    }

    fn add(&mut self, array: &ArrayRef) -> Result<()> {
        let values = match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                self.open.present.append_buffer(nulls.inner());
                arrow::compute::filter(array, &BooleanArray::new(nulls.inner().clone(), None))?
            }
            None => {
                self.open.present.append_n(array.len(), true);
                array.clone()
            }
        };
        let bounds = match (values.data_type().primitive_width(), &values.to_data()) {
            (None, _) => self.add_texts(values.as_string()),
            (Some(1), data) => self.add_integers(data, |value: i8| value.into()),
            (Some(2), data) => self.add_integers(data, |value: i16| value.into()),
            (Some(4), data) => self.add_integers(data, |value: i32| value.into()),
            (Some(8), data) => self.add_integers(data, |value: i64| value),
            (Some(_), data) => self.add_integers(data, |decimal: i128| decimal as i64),
        };
        self.open.bounds = bounds::widen(self.open.bounds.take(), bounds);
        Ok(())
    }

    fn add_integers<T: ArrowNativeType>(
        &mut self,
        data: &ArrayData,
        widen: impl Fn(T) -> i64,
    ) -> Option<(Datum, Datum)> {
        let (values, width) = (&data.buffer::<T>(0)[..data.len()], self.integer_width());
        let integers = || values.iter().map(|&value| widen(value));
        let open = &mut self.open;
        open.bytes += values.len() * width;
        match &mut self.dictionary {
            Some(dictionary) => open.indices.extend(integers().map(|value| dictionary.integer(value, width))),
            None if width == size_of::<i32>() => {
                open.plain.extend(integers().flat_map(|value| (value as i32).to_le_bytes()))
            }
            None => open.plain.extend(integers().flat_map(i64::to_le_bytes)),
        }
        let (min, max) = integers().fold((i64::MAX, i64::MIN), |(min, max), value| (min.min(value), max.max(value)));
        (min <= max).then_some((Datum::Int(min), Datum::Int(max)))
    }

    fn add_texts(&mut self, texts: &StringArray) -> Option<(Datum, Datum)> {
        let (open, offsets) = (&mut self.open, texts.value_offsets());
        let bytes = (offsets[texts.len()] - offsets[0]) as usize + texts.len() * LENGTH_BYTES;
        open.bytes += bytes;
        let values = bounds::with_prefixes(texts);
        if let Some(dictionary) = &mut self.dictionary {
            let first = open.indices.len();
            open.indices.extend(values.map(|(prefix, text)| dictionary.text(prefix, text)));
            if dictionary.entries() <= texts.len() {
                return dictionary.text_bounds(&open.indices[first..]);
            }
        } else {
            open.plain.reserve(bytes);
            for (_, text) in values {
                open.plain.extend_from_slice(&(text.len() as u32).to_le_bytes());
                open.plain.extend_from_slice(text);
            }
        }
        bounds::text_bounds(texts)
    }

    fn finish_page(&mut self) -> Result<()> {
        let open = &mut self.open;
        let (present, mut raw) = (open.present.finish(), Vec::with_capacity(open.plain.len()));
        if self.descriptor.max_def_level() > 0 {
            rle::write_levels(&present, &mut raw);
        }
        let encoding = match &self.dictionary {
            Some(dictionary) => {
                rle::write_indices(&open.indices, dictionary.entries(), &mut raw);
                Encoding::RLE_DICTIONARY
            }
            None => Encoding::PLAIN,
        };
        raw.append(&mut open.plain);
        open.indices.clear();
        open.bytes = 0;
        let (bounds, nulls) = (open.bounds.take(), present.len() - present.count_set_bits());
        let page = Page::DataPage {
            buf: self.compress(&raw)?,
            num_values: present.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(DataPage { page: CompressedPage::new(page, raw.len()), nulls, bounds });
        if self.dictionary.as_ref().is_some_and(|dictionary| dictionary.page().len() >= self.dictionary_bytes) {
            self.finish_dictionary()?;
        }
        Ok(())
    }

    /// Later pages hold their values themselves.
    fn finish_dictionary(&mut self) -> Result<()> {
        let Some(dictionary) = self.dictionary.take() else { return Ok(()) };
        let (buf, num_values) = (self.compress(dictionary.page())?, dictionary.entries() as u32);
        let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        self.dictionary_page = Some(CompressedPage::new(page, dictionary.page().len()));
        Ok(())
    }

    fn compress(&mut self, raw: &[u8]) -> Result<Bytes> {
        thread_local! {
            /// Making a context costs as much as compressing a small page.
            static ZSTD: RefCell<(Compressor<'static>, Vec<u8>)> = RefCell::default();
        }
        let compressed = ZSTD.with_borrow_mut(|(compressor, scratch)| {
            compressor.set_compression_level(self.level.compression_level())?;
            scratch.clear();
            scratch.shrink_to(SCRATCH_BYTES);
            scratch.reserve(zstd::zstd_safe::compress_bound(raw.len()));
            compressor.compress_to_buffer(raw, scratch).map(|_| Bytes::copy_from_slice(scratch))
        })?;
        self.finished_bytes += compressed.len();
        Ok(compressed)
    }
}
