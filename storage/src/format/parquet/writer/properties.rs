//! Writer settings, from `file.*` and `parquet.*` options and from a look at the data.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType as ArrowType;
use hashbrown::HashSet;
use parquet::basic::{Compression, Encoding, GzipLevel, Type as Physical, ZstdLevel};
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder, WriterVersion};
use parquet::schema::types::SchemaDescriptor;

use crate::format::zstd_level;
use crate::spec::{DataField, Options};
use crate::{Error, Result};

const DEFAULT_ROW_GROUP_BYTES: u64 = 128 << 20;
const DEFAULT_PAGE_ROWS: usize = 20_000;
/// Limits are checked once in this many values.
const WRITE_BATCH: usize = 1000;
const DEFAULT_BLOOM_FILTER_FPP: f64 = 0.01;
const SAMPLE_ROWS: usize = 8192;

pub struct Settings {
    pub row_group_bytes: usize,
    common: WriterPropertiesBuilder,
    options: Options,
}

impl Settings {
    pub fn new(compression: &str, options: &Options) -> Result<Self> {
        let positive = |key| match options.parse::<usize>(key)? {
            Some(0) => Err(Error::invalid(format!("option '{key}' must be positive"))),
            value => Ok(value),
        };
        let page_rows = positive("parquet.page.row.count.limit")?.unwrap_or(DEFAULT_PAGE_ROWS);
        let mut common = WriterProperties::builder()
            .set_compression(codec(compression, options)?)
            .set_writer_version(version(options)?)
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size(page_rows.min(WRITE_BATCH));
        if let Some(bytes) = positive("parquet.page.size")? {
            common = common.set_data_page_size_limit(bytes);
        }
        if let Some(bytes) = positive("parquet.dictionary.page.size")? {
            common = common.set_dictionary_page_size_limit(bytes);
        }
        let block_size = options.size("file.block-size")?.or(options.parse("parquet.block.size")?);
        let row_group_bytes = block_size.unwrap_or(DEFAULT_ROW_GROUP_BYTES) as usize;
        let parquet = options.0.iter().filter(|(key, _)| key.starts_with("parquet."));
        let options = Options(parquet.map(|(key, value)| (key.clone(), value.clone())).collect());
        Ok(Self { row_group_bytes, common, options })
    }

    pub fn for_file(&self) -> WriterProperties {
        self.common.clone().build()
    }

    /// `first_rows` are those that the row group starts with.
    pub fn for_row_group(
        &self,
        schema: &SchemaDescriptor,
        fields: &[DataField],
        first_rows: &[RecordBatch],
    ) -> Result<WriterProperties> {
        let mut builder = self.common.clone();
        for (leaf, column) in schema.columns().iter().enumerate() {
            let (root, path) = (schema.get_column_root_idx(leaf), column.path());
            let name = path.string();
            let wanted = self.of_column("parquet.enable.dictionary", &name)?;
            let dictionary = match wanted {
                Some(wanted) => wanted,
                None => fields[root].data_type.kind.is_nested() || values_repeat(&sample(first_rows, root)?),
            };
            builder = builder.set_column_dictionary_enabled(path.clone(), dictionary);
            // Version 2 would choose encodings for these that INT96 lacks and Java's reader refuses.
            if matches!(column.physical_type(), Physical::INT96 | Physical::FIXED_LEN_BYTE_ARRAY) {
                builder = builder.set_column_dictionary_enabled(path.clone(), false);
                builder = builder.set_column_encoding(path.clone(), Encoding::PLAIN);
            }
            if self.of_column("parquet.bloom.filter.enabled", &name)? == Some(true) {
                let fpp = self.of_column("parquet.bloom.filter.fpp", &name)?.unwrap_or(DEFAULT_BLOOM_FILTER_FPP);
                if !(fpp > 0.0 && fpp < 1.0) {
                    return Err(Error::invalid("option 'parquet.bloom.filter.fpp' must be between 0 and 1"));
                }
                builder = builder.set_column_bloom_filter_fpp(path.clone(), fpp);
                if let Some(distinct) = self.of_column("parquet.bloom.filter.expected.ndv", &name)? {
                    builder = builder.set_column_bloom_filter_max_ndv(path.clone(), distinct);
                }
            }
        }
        Ok(builder.build())
    }

    /// `key#column`, or else `key`.
    fn of_column<T: std::str::FromStr>(&self, key: &str, column: &str) -> Result<Option<T>> {
        Ok(self.options.parse(&format!("{key}#{column}"))?.or(self.options.parse(key)?))
    }
}

pub fn codec(compression: &str, options: &Options) -> Result<Compression> {
    let name = options.get("parquet.compression").unwrap_or(compression);
    Ok(match name.trim().to_ascii_lowercase().as_str() {
        "none" | "uncompressed" => Compression::UNCOMPRESSED,
        "snappy" => Compression::SNAPPY,
        "gzip" => Compression::GZIP(GzipLevel::default()),
        "lz4" => Compression::LZ4,
        "lz4_raw" => Compression::LZ4_RAW,
        "zstd" => {
            let level = options.parse("parquet.compression.codec.zstd.level")?;
            let level = level.map_or_else(|| zstd_level(options), Ok)?;
            Compression::ZSTD(
                ZstdLevel::try_new(level).map_err(|error| Error::invalid(format!("zstd level: {error}")))?,
            )
        }
        _ => {
            let known = "zstd, snappy, gzip, lz4, lz4_raw or uncompressed";
            return Err(Error::unsupported(format!("compression '{name}' is not supported for Parquet: use {known}")));
        }
    })
}

fn version(options: &Options) -> Result<WriterVersion> {
    match options.get("parquet.writer.version").map(|name| name.trim().to_ascii_lowercase()).as_deref() {
        None | Some("v1" | "parquet_1_0") => Ok(WriterVersion::PARQUET_1_0),
        Some("v2" | "parquet_2_0") => Ok(WriterVersion::PARQUET_2_0),
        Some(other) => Err(Error::invalid(format!("option 'parquet.writer.version' cannot be '{other}'"))),
    }
}

fn sample(batches: &[RecordBatch], column: usize) -> Result<ArrayRef> {
    let mut wanted = SAMPLE_ROWS;
    let pieces = batches.iter().map_while(|batch| {
        let rows = wanted.min(batch.num_rows());
        wanted -= rows;
        (rows > 0).then(|| batch.column(column).slice(0, rows))
    });
    let pieces: Vec<ArrayRef> = pieces.collect();
    Ok(arrow::compute::concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// Whether a dictionary is likely to pay: there are few values, or new ones are getting rarer.
///
/// The encoder finds out too, but only after it has built a megabyte of dictionary, which every lookup then decodes.
fn values_repeat(sample: &ArrayRef) -> bool {
    let data = sample.to_data();
    let value: Box<dyn Fn(usize) -> _> = match (sample.data_type(), sample.data_type().primitive_width()) {
        (ArrowType::Utf8, _) => Box::new(|row| sample.as_string::<i32>().value(row).as_bytes()),
        (ArrowType::Binary, _) => Box::new(|row| sample.as_binary::<i32>().value(row)),
        (_, Some(width)) => {
            let values = &data.buffers()[0][data.offset() * width..];
            Box::new(move |row| &values[row * width..][..width])
        }
        _ => return false,
    };
    let rows = sample.len();
    let mut seen = HashSet::with_capacity(rows);
    seen.extend((0..rows / 2).map(&value));
    let early = seen.len();
    seen.extend((rows / 2..rows).map(&value));
    seen.len() <= rows / 16 || (seen.len() - early) * 10 < early * 8
}
