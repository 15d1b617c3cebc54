//! Data file formats, behind one reader and one writer interface. All of it is synchronous.

mod avro;
pub(crate) mod nested;
mod orc;
mod parquet;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Fields;

use crate::io::{InputFile, OutputFile};
use crate::spec::{DataField, Datum, Options};
use crate::{Error, Result, Storage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileFormat {
    Parquet,
    Orc,
    Avro,
}

impl FileFormat {
    /// From a value of `file.format`, or a file's extension.
    pub fn named(name: &str) -> Result<Self> {
        [Self::Parquet, Self::Orc, Self::Avro]
            .into_iter()
            .find(|format| name.trim().eq_ignore_ascii_case(format.extension()))
            .ok_or_else(|| Error::unsupported(format!("file format '{name}' is not supported")))
    }

    pub fn of_file(path: &str) -> Result<Self> {
        Self::named(path.rsplit('.').next().unwrap_or_default()).map_err(|error| error.in_file(path))
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Orc => "orc",
            Self::Avro => "avro",
        }
    }

    /// Refuses a column that this format cannot hold.
    pub fn check_field(self, field: &DataField) -> Result<()> {
        match self {
            Self::Parquet | Self::Orc => Ok(()),
            Self::Avro => avro::check_field(field),
        }
    }

    /// Refuses a value of `file.compression` that this format lacks, unless its own option overrides that.
    pub fn check_compression(self, compression: &str, options: &Options) -> Result<()> {
        match self {
            Self::Parquet => parquet::codec(compression, options).map(drop),
            Self::Orc => orc::codec(compression, options).map(drop),
            Self::Avro => avro::codec(compression, options).map(drop),
        }
    }

    /// Reads a file's footer. `options` are those of the schema that it was written under.
    pub fn open(self, file: &InputFile, options: &Options) -> Result<Box<dyn FileReader>> {
        match self {
            Self::Parquet => parquet::open(file),
            Self::Orc => orc::open(file, options),
            Self::Avro => avro::open(file),
        }
    }

    /// Reads the footer of a file that Paimon did not write.
    pub(crate) fn open_plain(self, file: &InputFile) -> Result<PlainFile> {
        match self {
            Self::Parquet => parquet::open_plain(file),
            Self::Orc => orc::open_plain(file),
            Self::Avro => Err(Error::unsupported("plain Avro tables are not supported")),
        }
    }

    /// Starts a file of these columns. `compression` is a value of `file.compression`.
    pub fn create(
        self,
        file: OutputFile,
        fields: &[DataField],
        compression: &str,
        options: &Options,
    ) -> Result<Box<dyn FileWriter>> {
        match self {
            Self::Parquet => parquet::create(file, fields, compression, options),
            Self::Orc => orc::create(file, fields, compression, options),
            Self::Avro => avro::create(file, fields, compression, options),
        }
    }
}

fn zstd_level(options: &Options) -> Result<i32> {
    Ok(options.parse("file.compression.zstd-level")?.unwrap_or(1))
}

pub(crate) struct PlainFile {
    pub reader: Box<dyn FileReader>,
    pub columns: Fields,
    pub julian: Julian,
}

/// Which values before October 1582 the writer counted in the Julian calendar.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Julian {
    pub dates: bool,
    pub timestamps: bool,
}

/// A file's footer. It is cached and shared, so it holds no open file.
pub trait FileReader: Send + Sync {
    /// The rows of each part that decodes on its own (a row group, a stripe, some Avro blocks), in order.
    fn parts(&self) -> Vec<Range<usize>>;

    /// Whether [`PartReader::read`] reaches a row without decoding those before it.
    fn seeks(&self) -> bool {
        false
    }

    /// Statistics of a column for stretches of a part, in order. Rows that no zone covers are unknown.
    fn zones(&self, _part: usize, _field: &DataField) -> Vec<Zone> {
        Vec::new()
    }

    /// Where in the file these rows of a part's top-level column are, with all that decoding them needs.
    fn byte_ranges(&self, part: usize, field: &DataField, rows: Range<usize>) -> Vec<Range<u64>>;

    /// Prepares to read top-level columns of one part, found by name. `fields` are as the file's schema has them.
    fn open_part(
        &self,
        storage: &Arc<Storage>,
        file: &InputFile,
        part: usize,
        fields: &[DataField],
    ) -> Result<Box<dyn PartReader>>;

    fn memory_size(&self) -> usize;
}

pub trait PartReader: Send {
    /// Decodes exactly these rows, counted from the start of the part, of `fields[column]`.
    ///
    /// A column's ranges ascend and may leave gaps, and a column may never be read. The columns of one stretch of
    /// rows are read before any of the next. The caller conforms the array to the field's Arrow type.
    fn read(&mut self, column: usize, rows: Range<usize>) -> Result<ArrayRef>;
}

pub trait FileWriter: Send {
    /// Appends rows, whose columns have the Arrow types of the writer's fields.
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;

    /// About how large the file would be if closed now.
    fn size(&self) -> u64;

    /// About how much memory holds rows that are not yet in the file.
    fn memory_size(&self) -> usize;

    /// Writes the footer. The caller finishes the file.
    fn close(self: Box<Self>) -> Result<OutputFile>;
}

/// What is known of one column over some rows.
#[derive(Debug, Clone, Default)]
pub struct ColumnStats {
    /// No value is below `min` or above `max`.
    pub min: Option<Datum>,
    pub max: Option<Datum>,
    pub no_nulls: bool,
    pub all_null: bool,
}

#[derive(Debug, Clone)]
pub struct Zone {
    /// Counted from the start of the part.
    pub rows: Range<usize>,
    pub stats: ColumnStats,
}
