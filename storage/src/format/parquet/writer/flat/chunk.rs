//! Putting finished pages together as a column chunk, with its statistics and page index.

use bytes::Bytes;
use itertools::Itertools;
use parquet::basic::{BoundaryOrder, Compression, Encoding, PageType, Type as Physical};
use parquet::column::page::{CompressedPage, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::ByteArray;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use crate::spec::Datum;
use crate::{Result, bounds};

/// Longer strings are shortened in statistics.
const BOUND_CHARS: usize = 64;

pub struct DataPage {
    pub page: CompressedPage,
    pub nulls: usize,
    /// Integers or bytes. `None` if all rows are NULL.
    pub bounds: Option<(Datum, Datum)>,
}

pub fn assemble(
    descriptor: ColumnDescPtr,
    compression: Compression,
    dictionary: Option<CompressedPage>,
    pages: Vec<DataPage>,
) -> Result<(Bytes, ColumnCloseResult)> {
    let physical = descriptor.physical_type();
    let all_pages = || dictionary.iter().chain(pages.iter().map(|data| &data.page));
    let kinds = all_pages().map(|page| (page.page_type(), page.encoding())).dedup_with_count();
    let kinds: Vec<_> = kinds
        .map(|(count, (page_type, encoding))| PageEncodingStats { page_type, encoding, count: count as i32 })
        .collect();
    let nulls = pages.iter().map(|page| page.nulls as u64).sum();
    let known = || pages.iter().flat_map(|page| &page.bounds);
    let statistics =
        statistics(physical, known().map(|page| &page.0).min().zip(known().map(|page| &page.1).max()), nulls);

    let (mut column_index, mut offset_index) = (ColumnIndexBuilder::new(physical), OffsetIndexBuilder::new());
    let stored: Vec<_> =
        pages.iter().map(|page| page.bounds.as_ref().map(|(min, max)| stored_bounds(min, max))).collect();
    let mut neighbours = stored.iter().flatten().tuple_windows();
    if neighbours.all(|(a, b)| a.0 <= b.0 && a.1 <= b.1) {
        column_index.set_boundary_order(BoundaryOrder::ASCENDING);
    }
    for (page, bounds) in pages.iter().zip(stored) {
        let (min, max) = bounds.map(|(min, max)| (plain(physical, min), plain(physical, max))).unwrap_or_default();
        column_index.append(page.bounds.is_none(), min, max, page.nulls as i64);
    }

    let mut output = TrackedWrite::new(Vec::with_capacity(all_pages().map(|page| page.data().len() + 32).sum()));
    let mut writer = SerializedPageWriter::new(&mut output);
    let (has_dictionary, mut data_offset, mut rows, mut raw_bytes) = (dictionary.is_some(), None, 0, 0);
    for page in dictionary.into_iter().chain(pages.into_iter().map(|data| data.page)) {
        let written = writer.write_page(page)?;
        raw_bytes += written.uncompressed_size as i64;
        if written.page_type == PageType::DATA_PAGE {
            data_offset.get_or_insert(written.offset as i64);
            rows += i64::from(written.num_values);
            offset_index.append_row_count(written.num_values.into());
            offset_index.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
        }
    }
    let bytes = Bytes::from(output.into_inner()?);
    let metadata = ColumnChunkMetaData::builder(descriptor)
        .set_compression(compression)
        .set_encodings(kinds.iter().map(|kind| kind.encoding).chain([Encoding::RLE]).collect())
        .set_page_encoding_stats(kinds)
        .set_num_values(rows)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(raw_bytes)
        .set_dictionary_page_offset(has_dictionary.then_some(0))
        .set_data_page_offset(data_offset.unwrap_or_default())
        .set_statistics(statistics)
        .build()?;
    let closed = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows as u64,
        metadata,
        bloom_filter: None,
        column_index: Some(column_index.build()?),
        offset_index: Some(offset_index.build()),
    };
    Ok((bytes, closed))
}

fn stored_bounds(min: &Datum, max: &Datum) -> (Datum, Datum) {
    match (min, max) {
        (Datum::Bytes(low), Datum::Bytes(high)) if let Some((low, high)) = bounds::shorten(low, high, BOUND_CHARS) => {
            (Datum::Bytes(low), Datum::Bytes(high))
        }
        _ => (min.clone(), max.clone()),
    }
}

fn plain(physical: Physical, bound: Datum) -> Vec<u8> {
    match bound {
        Datum::Int(value) if physical == Physical::INT32 => (value as i32).to_le_bytes().into(),
        Datum::Int(value) => value.to_le_bytes().into(),
        Datum::Bytes(bytes) => bytes,
        _ => Vec::new(),
    }
}

fn statistics(physical: Physical, bounds: Option<(&Datum, &Datum)>, nulls: u64) -> Statistics {
    let (min, max) = bounds.map(|(min, max)| stored_bounds(min, max)).unzip();
    let integer = |bound: Option<Datum>| if let Datum::Int(value) = bound? { Some(value) } else { None };
    match physical {
        Physical::INT32 => {
            let [min, max] = [min, max].map(|bound| integer(bound).map(|value| value as i32));
            ValueStatistics::new(min, max, None, Some(nulls), false).with_backwards_compatible_min_max(true).into()
        }
        Physical::INT64 => {
            let exact = ValueStatistics::new(integer(min), integer(max), None, Some(nulls), false);
            exact.with_backwards_compatible_min_max(true).into()
        }
        _ => {
            let exact = bounds.is_some() && min.as_ref().zip(max.as_ref()) == bounds;
            let [min, max] = [min, max].map(|bound| bound.map(|bound| ByteArray::from(plain(physical, bound))));
            ValueStatistics::new(min, max, None, Some(nulls), false)
                .with_min_is_exact(exact)
                .with_max_is_exact(exact)
                .into()
        }
    }
}
