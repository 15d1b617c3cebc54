//! Where things are in an ORC file: its tail, and each stripe's streams and row index.

use std::ops::Range;

use bytes::Bytes;
use hashbrown::HashMap;
use orc_prost::Message;
use orc_rust::proto::{self, CompressionKind, stream::Kind as StreamKind};

use crate::format::orc::MAGIC;
use crate::format::orc::codec::{Codec, DEFAULT_CHUNK_BYTES, MAX_CHUNK_BYTES};
use crate::io::InputFile;
use crate::{Error, Result};

/// The postscript's length is the file's last byte.
const MAX_POSTSCRIPT_BYTES: u64 = 256;
/// Java's writer got some bounds wrong before this version.
const FIRST_JAVA_WRITER_WITH_SOUND_BOUNDS: u32 = 7;

pub(super) struct Layout {
    pub codec: Codec,
    pub types: Vec<proto::Type>,
    pub stripes: Vec<Stripe>,
    /// Rows in each row group of the index, if the file has one.
    pub stride: Option<usize>,
    pub has_sound_bounds: bool,
    /// Java's writer counts early days in the Julian calendar unless told otherwise.
    pub is_julian: bool,
}

pub(super) struct Stripe {
    pub rows: usize,
    pub writer_zone: Option<String>,
    pub encodings: Vec<proto::ColumnEncoding>,
    pub streams: HashMap<(u32, StreamKind), Range<u64>>,
    /// Each column's row index, still compressed: decoded, it would be many times larger.
    indexes: HashMap<u32, Bytes>,
}

impl Layout {
    pub fn read(file: &InputFile) -> Result<Self> {
        let not_orc = || Error::corrupt("it does not end as an ORC file does");
        let tail = file.read(file.size().saturating_sub(MAX_POSTSCRIPT_BYTES)..file.size())?;
        let (&length, tail) = tail.split_last().ok_or_else(not_orc)?;
        let postscript = &tail[tail.len().checked_sub(length.into()).ok_or_else(not_orc)?..];
        let postscript = proto::PostScript::decode(postscript).ok().filter(|postscript| postscript.magic() == MAGIC);
        let postscript = postscript.ok_or_else(not_orc)?;
        if let Some(major @ 1..) = postscript.version.first() {
            return Err(Error::unsupported(format!("ORC file version {major} is not supported")));
        }
        let kind = CompressionKind::try_from(postscript.compression.unwrap_or_default())
            .map_err(|_| Error::unsupported("its ORC compression is not supported"))?;
        let chunk_bytes = postscript.compression_block_size.map_or(DEFAULT_CHUNK_BYTES, |bytes| bytes as usize);
        let codec = Codec { kind, chunk_bytes: chunk_bytes.min(MAX_CHUNK_BYTES) };

        let footer_end = file.size() - 1 - u64::from(length);
        let footer_start = footer_end.checked_sub(postscript.footer_length()).ok_or_else(not_orc)?;
        let footer: proto::Footer = decode(codec, &file.read(footer_start..footer_end)?)?;
        if footer.encryption.is_some() {
            return Err(Error::unsupported("encrypted ORC files are not supported"));
        }
        let rows = footer.stripes.iter().try_fold(0u64, |rows, stripe| rows.checked_add(stripe.number_of_rows()));
        if rows != Some(footer.number_of_rows()) {
            return Err(Error::corrupt("its stripes do not add up to its row count"));
        }
        let _ahead = file.prefetch(footer.stripes.iter().flat_map(|stripe| {
            let data_start = stripe.offset().saturating_add(stripe.index_length());
            let data_end = data_start.saturating_add(stripe.data_length());
            [stripe.offset()..data_start, data_end..data_end.saturating_add(stripe.footer_length())]
        }));
        Ok(Self {
            codec,
            stripes: footer.stripes.iter().map(|stripe| Stripe::read(file, codec, stripe)).collect::<Result<_>>()?,
            stride: Some(footer.row_index_stride() as usize).filter(|&stride| stride > 0),
            has_sound_bounds: footer.writer() != 0
                || postscript.writer_version() >= FIRST_JAVA_WRITER_WITH_SOUND_BOUNDS,
            is_julian: footer.writer() == 0 && footer.calendar() != proto::CalendarKind::ProlepticGregorian,
            types: footer.types,
        })
    }

    pub fn column(&self, id: u32) -> Result<&proto::Type> {
        self.types.get(id as usize).ok_or_else(|| Error::corrupt("its schema refers to a column that it lacks"))
    }

    /// The id of a struct's field. The top-level columns are the fields of column 0.
    pub fn child(&self, parent: u32, name: &str) -> Result<u32> {
        let parent = self.column(parent)?;
        let child = parent.field_names.iter().zip(&parent.subtypes).find(|(field, _)| *field == name);
        child.map(|(_, &id)| id).ok_or_else(|| Error::corrupt(format!("it has no column '{name}'")))
    }

    /// One entry for each row group of a stripe.
    pub fn row_index(&self, stripe: &Stripe, column: u32) -> Result<Vec<proto::RowIndexEntry>> {
        let stored = stripe.indexes.get(&column).map_or(&[][..], |stored| stored);
        let index: proto::RowIndex = decode(self.codec, stored)?;
        if self.stride.map(|stride| stripe.rows.div_ceil(stride)) != Some(index.entry.len()) {
            return Err(Error::corrupt("a row index does not match its stripe"));
        }
        Ok(index.entry)
    }

    /// About where some rows of a top-level column are: their share of each stream, and a chunk to either side.
    pub fn byte_ranges(&self, stripe: &Stripe, name: &str, rows: Range<usize>) -> Vec<Range<u64>> {
        let Ok(first) = self.child(0, name) else { return Vec::new() };
        // Columns are numbered depth first.
        let next = self.types[0].subtypes.iter().copied().filter(|&id| id > first).min().unwrap_or(u32::MAX);
        let margin = self.codec.chunk_bytes as u64;
        let share = |(&(id, kind), stream): (&(u32, StreamKind), &Range<u64>)| {
            let at = |row: usize| {
                stream.start + ((stream.end - stream.start) as f64 * row as f64 / stripe.rows.max(1) as f64) as u64
            };
            let has_dictionary = stripe.streams.contains_key(&(id, StreamKind::DictionaryData));
            match kind {
                _ if !(first..next).contains(&id) => None,
                StreamKind::RowIndex | StreamKind::BloomFilter | StreamKind::BloomFilterUtf8 => None,
                StreamKind::DictionaryData | StreamKind::Length if has_dictionary => Some(stream.clone()),
                _ => {
                    Some(at(rows.start).saturating_sub(margin).max(stream.start)..stream.end.min(at(rows.end) + margin))
                }
            }
        };
        stripe.streams.iter().filter_map(share).collect()
    }

    pub fn memory_size(&self) -> usize {
        let stripe =
            |stripe: &Stripe| 64 * stripe.streams.len() + stripe.indexes.values().map(Bytes::len).sum::<usize>();
        256 * self.types.len() + self.stripes.iter().map(stripe).sum::<usize>()
    }
}

impl Stripe {
    fn read(file: &InputFile, codec: Codec, info: &proto::StripeInformation) -> Result<Self> {
        let footer_start = info.offset().saturating_add(info.index_length()).saturating_add(info.data_length());
        let footer = file.read(footer_start..footer_start.saturating_add(info.footer_length()))?;
        let footer: proto::StripeFooter = decode(codec, &footer)?;

        let (mut streams, mut end) = (HashMap::new(), info.offset());
        for stream in &footer.streams {
            let start = end;
            end = start.saturating_add(stream.length());
            if let Some(Ok(kind)) = stream.kind.map(StreamKind::try_from) {
                streams.insert((stream.column(), kind), start..end);
            }
        }
        if end != footer_start {
            return Err(Error::corrupt("a stripe's streams do not add up to its size"));
        }

        let index_streams = || streams.iter().filter(|((_, kind), _)| *kind == StreamKind::RowIndex);
        let index_end = index_streams().map(|(_, range)| range.end).max().unwrap_or(info.offset());
        let index_area = file.read(info.offset()..index_end)?;
        let within = |range: &Range<u64>| (range.start - info.offset()) as usize..(range.end - info.offset()) as usize;
        // Copies, because bloom filters can lie between the indexes.
        let indexes = index_streams().map(|((id, _), range)| (*id, Bytes::copy_from_slice(&index_area[within(range)])));
        Ok(Self {
            rows: info.number_of_rows() as usize,
            writer_zone: footer.writer_timezone,
            encodings: footer.columns,
            indexes: indexes.collect(),
            streams,
        })
    }
}

fn decode<T: Message + Default>(codec: Codec, stored: &[u8]) -> Result<T> {
    T::decode(&codec.read_all(stored)?[..]).map_err(Error::corrupt)
}
