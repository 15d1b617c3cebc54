//! Reading Parquet, with a decoder for each column, so that each skips on its own.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt64Array};
use arrow::datatypes::{Fields, Schema};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelector};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::column::page::PageIterator;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};

use super::pages::{Chunk, Chunks};
use super::plain;
use crate::cache::unique_id;
use crate::format::{ColumnStats, FileReader, PartReader, PlainFile, Zone};
use crate::io::InputFile;
use crate::spec::{DataField, Datum};
use crate::{Error, Result, Storage, evolve};

/// A gap of up to this many batches is decoded and dropped: reopening would decompress the same page again.
const MAX_DROPPED_BATCHES: usize = 2;
/// A read of up to this many rows is a lookup, not a scan.
const SPARSE_ROWS: usize = 512;

pub fn open(file: &InputFile) -> Result<Box<dyn FileReader>> {
    Ok(Box::new(footer(file)?))
}

/// Hive and Spark keep every timestamp as INT96, and 9999-12-31 is beyond nanoseconds.
pub fn open_plain(file: &InputFile) -> Result<PlainFile> {
    let footer = footer(file)?;
    let (columns, julian) = (footer.schema.fields().clone(), plain::julian(footer.metadata.file_metadata()));
    let micros = Some(columns.iter().map(plain::in_microseconds).collect());
    Ok(PlainFile { reader: Box::new(Footer { micros, ..footer }), columns, julian })
}

fn footer(file: &InputFile) -> Result<Footer> {
    let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
    let metadata = reader.parse_and_finish(&Chunks(file.clone()))?;
    let schema = parquet_to_arrow_schema(metadata.file_metadata().schema_descr(), None)?;
    Ok(Footer { metadata: Arc::new(metadata), schema, micros: None, id: unique_id() })
}

struct Footer {
    metadata: Arc<ParquetMetaData>,
    schema: Schema,
    /// The types to decode as, if INT96 is read in microseconds.
    micros: Option<Fields>,
    id: u64,
}

impl FileReader for Footer {
    fn parts(&self) -> Vec<Range<usize>> {
        let next = |end: &mut usize, group: &RowGroupMetaData| {
            let start = std::mem::replace(end, end.saturating_add(group.num_rows() as usize));
            Some(start..*end)
        };
        self.metadata.row_groups().iter().scan(0, next).collect()
    }

    fn seeks(&self) -> bool {
        self.metadata.offset_index().is_some()
    }

    fn zones(&self, part: usize, field: &DataField) -> Vec<Zone> {
        let parquet_schema = self.metadata.file_metadata().schema_descr();
        let Ok(converter) = StatisticsConverter::try_new(&field.name, &self.schema, parquet_schema) else {
            return Vec::new();
        };
        let converter = converter.with_missing_null_counts_as_zero(false);
        let of_pages = self.page_zones(&converter, part, field).ok().filter(|zones| !zones.is_empty());
        of_pages.or_else(|| self.row_group_zone(&converter, part, field).ok()).unwrap_or_default()
    }

    fn byte_ranges(&self, part: usize, field: &DataField, rows: Range<usize>) -> Vec<Range<u64>> {
        let (group, mut ranges) = (self.metadata.row_group(part), Vec::new());
        for (leaf, chunk) in group.columns().iter().enumerate() {
            if chunk.column_path().parts().first() != Some(&field.name) {
                continue;
            }
            let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
            let end = start.saturating_add(chunk.compressed_size());
            let index = self.metadata.offset_index().and_then(|index| index.get(part)?.get(leaf));
            let pages = index.map_or(&[][..], |index| index.page_locations());
            let first = pages.partition_point(|page| page.first_row_index as usize <= rows.start).saturating_sub(1);
            let after = pages.partition_point(|page| (page.first_row_index as usize) < rows.end);
            let offset = |page: usize| pages.get(page).map_or(end, |page| page.offset) as u64;
            // The dictionary comes before the first page. Without an index, that range is the whole chunk.
            ranges.extend([start as u64..offset(0), offset(first)..offset(after)]);
        }
        ranges
    }

    fn open_part(
        &self,
        storage: &Arc<Storage>,
        file: &InputFile,
        part: usize,
        fields: &[DataField],
    ) -> Result<Box<dyn PartReader>> {
        let column = |field: &DataField| match self.schema.index_of(&field.name) {
            Ok(root) => Ok(Column { root, open: None }),
            Err(_) => Err(Error::corrupt(format!("it has no column `{}`", field.name))),
        };
        let group = RowGroup(Chunk {
            storage: storage.clone(),
            file: Arc::new(Chunks(file.clone())),
            metadata: self.metadata.clone(),
            file_id: self.id,
            row_group: part,
            leaf: 0,
            sparse: false,
            micros: self.micros.clone(),
        });
        Ok(Box::new(RowGroupReader { group, columns: fields.iter().map(column).collect::<Result<_>>()? }))
    }

    fn memory_size(&self) -> usize {
        self.metadata.memory_size() + self.schema.fields().size()
    }
}

impl Footer {
    fn page_zones(&self, converter: &StatisticsConverter, part: usize, field: &DataField) -> Result<Vec<Zone>> {
        let (Some(bounds), Some(offsets)) = (self.metadata.column_index(), self.metadata.offset_index()) else {
            return Ok(Vec::new());
        };
        let Some(rows) = converter.data_page_row_counts(offsets, self.metadata.row_groups(), [&part])? else {
            return Ok(Vec::new());
        };
        let (mins, maxes) =
            (converter.data_page_mins(bounds, offsets, [&part])?, converter.data_page_maxes(bounds, offsets, [&part])?);
        zones(field, rows.values(), mins, maxes, &converter.data_page_null_counts(bounds, offsets, [&part])?)
    }

    fn row_group_zone(&self, converter: &StatisticsConverter, part: usize, field: &DataField) -> Result<Vec<Zone>> {
        let group = self.metadata.row_group(part);
        let (mins, maxes) = (converter.row_group_mins([group])?, converter.row_group_maxes([group])?);
        zones(field, &[group.num_rows() as u64], mins, maxes, &converter.row_group_null_counts([group])?)
    }
}

fn zones(field: &DataField, rows: &[u64], mins: ArrayRef, maxes: ArrayRef, nulls: &UInt64Array) -> Result<Vec<Zone>> {
    if [mins.len(), maxes.len(), nulls.len()] != [rows.len(); 3] {
        return Ok(Vec::new());
    }
    let (mins, maxes) = (evolve::conform(mins, &field.data_type)?, evolve::conform(maxes, &field.data_type)?);
    let mut end = 0;
    let zone = |(index, (&rows, nulls)): (usize, (&u64, Option<u64>))| {
        let bound = |array: &ArrayRef| Datum::from_array(array, index).ok().filter(|bound| !bound.is_null());
        let (min, max) = (bound(&mins), bound(&maxes));
        end += rows as usize;
        let stats = ColumnStats { min, max, no_nulls: nulls == Some(0), all_null: nulls == Some(rows) };
        Zone { rows: end - rows as usize..end, stats }
    };
    Ok(rows.iter().zip(nulls).enumerate().map(zone).collect())
}

struct RowGroup(Chunk);

impl RowGroups for RowGroup {
    fn num_rows(&self) -> usize {
        self.0.metadata.row_group(self.0.row_group).num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> parquet::errors::Result<Box<dyn PageIterator>> {
        Chunk { leaf, ..self.0.clone() }.pages()
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.0.metadata.row_group(self.0.row_group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.0.metadata
    }
}

struct RowGroupReader {
    group: RowGroup,
    columns: Vec<Column>,
}

struct Column {
    root: usize,
    open: Option<Decoder>,
}

/// Gives batches of one size, from one row on.
struct Decoder {
    batches: ParquetRecordBatchReader,
    batch_rows: usize,
    position: usize,
}

impl Decoder {
    fn open(group: &RowGroup, root: usize, rows: &Range<usize>) -> Result<Self> {
        let schema = group.metadata().file_metadata().schema_descr();
        let levels =
            parquet_to_arrow_field_levels(schema, ProjectionMask::roots(schema, [root]), group.0.micros.as_ref())?;
        let rest = RowSelector::select(group.num_rows() - rows.start);
        let selection = (rows.start > 0).then(|| vec![RowSelector::skip(rows.start), rest].into());
        let batches = ParquetRecordBatchReader::try_new_with_row_groups(&levels, group, rows.len(), selection)?;
        Ok(Self { batches, batch_rows: rows.len(), position: rows.start })
    }

    fn reaches(&self, rows: &Range<usize>, total: usize) -> bool {
        rows.start.checked_sub(self.position).is_some_and(|gap| {
            gap.is_multiple_of(self.batch_rows)
                && gap / self.batch_rows <= MAX_DROPPED_BATCHES
                && rows.end == total.min(rows.start + self.batch_rows)
        })
    }

    fn next(&mut self) -> Result<ArrayRef> {
        let batch =
            self.batches.next().ok_or_else(|| Error::corrupt("a column ends early"))?.map_err(decoding_error)?;
        self.position += self.batch_rows;
        Ok(batch.column(0).clone())
    }
}

/// The batch reader turns errors into text, ours among them.
fn decoding_error(error: arrow::error::ArrowError) -> Error {
    let text = error.to_string();
    match text.split_once("External: ") {
        Some((_, ours)) if ours.starts_with("cannot read ") => Error::new(crate::ErrorKind::Io, ours),
        Some((_, ours)) if ours.ends_with("is not supported") => Error::unsupported(ours),
        _ => Error::corrupt(text),
    }
}

impl PartReader for RowGroupReader {
    fn read(&mut self, column: usize, rows: Range<usize>) -> Result<ArrayRef> {
        let (column, total) = (&mut self.columns[column], self.group.num_rows());
        let mut decoder = match column.open.take().filter(|decoder| decoder.reaches(&rows, total)) {
            Some(decoder) => decoder,
            None => {
                self.group.0.sparse = rows.len() <= SPARSE_ROWS && rows.len() < total;
                Decoder::open(&self.group, column.root, &rows)?
            }
        };
        while decoder.position < rows.start {
            decoder.next()?;
        }
        let array = decoder.next()?;
        // A merge holds a reader for each file, and most small files need no second block.
        column.open = (rows.end < total).then_some(decoder);
        Ok(array)
    }
}
