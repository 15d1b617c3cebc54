//! Writing ORC: stripes with a row index, then the statistics, the footer and the postscript.

mod column;
mod runs;
mod schema;
mod statistics;
mod stream;

use std::io::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow::compute::concat;
use orc_prost::Message;
use orc_rust::proto::{self, CalendarKind, CompressionKind, stream::Kind as StreamKind};

use self::column::ColumnWriter;
use self::statistics::Statistics;
use self::stream::Compression;
use super::MAGIC;
use super::codec::{Codec, DEFAULT_CHUNK_BYTES, MAX_CHUNK_BYTES};
use crate::format::{FileWriter, zstd_level};
use crate::io::OutputFile;
use crate::spec::{DataField, Options};
use crate::write::array_bytes;
use crate::{Error, Result};

const DEFAULT_STRIPE_BYTES: u64 = 64 << 20;
const DEFAULT_STRIDE: usize = 10_000;
/// A row group that outgrows this ends its stripe early, which bounds memory and keeps Arrow's offsets in range.
const MAX_GROUP_BYTES: usize = 64 << 20;
/// Readers work around the faults of the writers they know by id, and expect none from others.
const UNREGISTERED_WRITER: u32 = i32::MAX as u32;
/// The first version for every writer but Java's.
const WRITER_VERSION: u32 = 6;

pub fn codec(compression: &str, options: &Options) -> Result<CompressionKind> {
    let name = options.get("orc.compress").unwrap_or(compression);
    CompressionKind::from_str_name(&name.trim().to_ascii_uppercase()).ok_or_else(|| {
        Error::invalid(format!("ORC has no compression '{name}'; use zstd, lz4, snappy, zlib, lzo or none"))
    })
}

pub fn create(
    mut file: OutputFile,
    fields: &[DataField],
    compression: &str,
    options: &Options,
) -> Result<Box<dyn FileWriter>> {
    let codec = Codec {
        kind: codec(compression, options)?,
        chunk_bytes: options.parse("orc.compress.size")?.unwrap_or(DEFAULT_CHUNK_BYTES).clamp(1 << 10, MAX_CHUNK_BYTES),
    };
    let zstd_level = options.parse("orc.compression.zstd.level")?.unwrap_or(zstd_level(options)?);
    let stripe_bytes = options.size("file.block-size")?.or(options.size("orc.stripe.size")?);
    let stride = options.parse::<u32>("orc.row.index.stride")?.filter(|&stride| stride > 0);
    let types = schema::flatten(fields);
    file.write_all(MAGIC.as_bytes())?;
    Ok(Box::new(OrcWriter {
        file,
        compression: Compression { codec, zstd_level },
        stripe_bytes: stripe_bytes.unwrap_or(DEFAULT_STRIPE_BYTES) as usize,
        stride: stride.map_or(DEFAULT_STRIDE, |stride| stride as usize),
        group: Group::default(),
        columns: Vec::new(),
        stripe_rows: 0,
        stripes: Vec::new(),
        metadata: proto::Metadata::default(),
        statistics: vec![Statistics::default(); types.len()],
        types,
    }))
}

struct OrcWriter {
    file: OutputFile,
    compression: Compression,
    stripe_bytes: usize,
    stride: usize,
    types: Vec<proto::Type>,
    group: Group,
    /// The open stripe's columns, in the order of `types`.
    columns: Vec<ColumnWriter>,
    stripe_rows: usize,
    stripes: Vec<proto::StripeInformation>,
    metadata: proto::Metadata,
    statistics: Vec<Statistics>,
}

/// Rows that wait to fill a row group.
#[derive(Default)]
struct Group {
    pieces: Vec<ArrayRef>,
    rows: usize,
    bytes: usize,
}

impl FileWriter for OrcWriter {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = StructArray::from(batch.clone());
        let mut start = 0;
        while start < rows.len() {
            let piece: ArrayRef = Arc::new(rows.slice(start, (rows.len() - start).min(self.stride - self.group.rows)));
            start += piece.len();
            self.group.rows += piece.len();
            self.group.bytes += array_bytes(&piece);
            self.group.pieces.push(piece);
            let is_full = self.group.rows == self.stride;
            if is_full || self.group.bytes >= MAX_GROUP_BYTES {
                self.end_group()?;
                if !is_full || self.buffered_bytes() >= self.stripe_bytes {
                    self.end_stripe()?;
                }
            }
        }
        Ok(())
    }

    fn size(&self) -> u64 {
        self.file.written() + self.memory_size() as u64
    }

    fn memory_size(&self) -> usize {
        self.buffered_bytes() + self.group.bytes
    }

    fn close(mut self: Box<Self>) -> Result<OutputFile> {
        if self.group.rows > 0 {
            self.end_group()?;
        }
        if self.stripe_rows > 0 {
            self.end_stripe()?;
        }
        let footer = proto::Footer {
            header_length: Some(MAGIC.len() as u64),
            content_length: Some(self.file.written()),
            number_of_rows: Some(self.stripes.iter().map(|stripe| stripe.number_of_rows()).sum()),
            statistics: self.statistics.iter().zip(&self.types).map(|(stats, column)| stats.to_proto(column)).collect(),
            stripes: std::mem::take(&mut self.stripes),
            types: std::mem::take(&mut self.types),
            row_index_stride: Some(self.stride as u32),
            writer: Some(UNREGISTERED_WRITER),
            // Java Paimon labels its proleptic days this way too, and would convert them under the true label.
            calendar: Some(CalendarKind::JulianGregorian.into()),
            software_version: Some(concat!("paimon-flight ", env!("CARGO_PKG_VERSION")).into()),
            ..Default::default()
        };
        let metadata = std::mem::take(&mut self.metadata);
        let postscript = proto::PostScript {
            metadata_length: Some(self.write_message(&metadata)?),
            footer_length: Some(self.write_message(&footer)?),
            compression: Some(self.compression.codec.kind.into()),
            compression_block_size: Some(self.compression.codec.chunk_bytes as u64),
            version: vec![0, 12],
            writer_version: Some(WRITER_VERSION),
            stripe_statistics_length: None,
            magic: Some(MAGIC.into()),
        };
        self.file.write_all(&postscript.encode_to_vec())?;
        self.file.write_all(&[postscript.encoded_len() as u8])?;
        Ok(self.file)
    }
}

impl OrcWriter {
    fn buffered_bytes(&self) -> usize {
        self.columns.iter().map(ColumnWriter::buffered_bytes).sum()
    }

    fn end_group(&mut self) -> Result<()> {
        let Group { pieces, rows, .. } = std::mem::take(&mut self.group);
        self.stripe_rows += rows;
        self.columns.resize_with(self.types.len(), || ColumnWriter::new(self.compression));
        // Depth first, which is the order of the columns.
        let mut waiting = vec![concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?];
        for column in &mut self.columns {
            let array = waiting.pop().ok_or_else(|| Error::internal("a batch lacks columns of its ORC file"))?;
            waiting.extend(column.write(&array)?.into_iter().rev());
        }
        Ok(())
    }

    fn end_stripe(&mut self) -> Result<()> {
        let columns = self.columns.drain(..).zip(&self.types).map(|(writer, column)| writer.finish(column));
        let columns: Vec<_> = columns.collect::<Result<_>>()?;
        let mut footer = proto::StripeFooter { writer_timezone: Some("UTC".into()), ..Default::default() };
        let mut list = |id: usize, kind: StreamKind, length: u64| {
            footer.streams.push(proto::Stream {
                kind: Some(kind.into()),
                column: Some(id as u32),
                length: Some(length),
            });
        };

        let offset = self.file.written();
        for (id, column) in columns.iter().enumerate() {
            list(id, StreamKind::RowIndex, self.write_message(&column.index)?);
        }
        let data_start = self.file.written();
        let mut stripe_statistics = proto::StripeStatistics::default();
        for (id, column) in columns.into_iter().enumerate() {
            for (kind, stored) in &column.streams {
                self.file.write_all(stored)?;
                list(id, *kind, stored.len() as u64);
            }
            footer.columns.push(column.encoding);
            stripe_statistics.col_stats.push(column.statistics.to_proto(&self.types[id]));
            self.statistics[id].merge(&column.statistics);
        }
        let stripe = proto::StripeInformation {
            offset: Some(offset),
            index_length: Some(data_start - offset),
            data_length: Some(self.file.written() - data_start),
            footer_length: Some(self.write_message(&footer)?),
            number_of_rows: Some(std::mem::take(&mut self.stripe_rows) as u64),
            ..Default::default()
        };
        self.stripes.push(stripe);
        self.metadata.stripe_stats.push(stripe_statistics);
        Ok(())
    }

    /// Returns the stored length.
    fn write_message(&mut self, message: &impl Message) -> Result<u64> {
        let stored = self.compression.apply(&message.encode_to_vec())?;
        self.file.write_all(&stored)?;
        Ok(stored.len() as u64)
    }
}
