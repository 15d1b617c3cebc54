//! Encoding one column of a stripe, a row group at a time. Its children are columns of their own.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{self, cast, filter};
use arrow::datatypes::{DataType as ArrowType, Decimal128Type, Float32Type, Float64Type, Int64Type, TimeUnit};
use hashbrown::{DefaultHashBuilder, HashSet};
use indexmap::IndexSet;
use itertools::Itertools;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, ColumnEncoding, RowIndex, RowIndexEntry};

use super::runs::encode_integers;
use super::statistics::Statistics;
use super::stream::{Compression, Stream};
use crate::format::orc::time;
use crate::{Error, Result, varint};

pub(super) struct ColumnWriter {
    compression: Compression,
    present: Stream,
    /// In the order in which the row index lists their positions.
    streams: Vec<(StreamKind, Stream)>,
    dictionary: Option<Dictionary>,
    groups: Vec<Statistics>,
}

#[derive(Default)]
struct Dictionary {
    words: IndexSet<Box<[u8]>, DefaultHashBuilder>,
    bytes: usize,
}

pub(super) struct EncodedColumn {
    pub encoding: ColumnEncoding,
    pub index: RowIndex,
    pub streams: Vec<(StreamKind, Vec<u8>)>,
    pub statistics: Statistics,
}

impl ColumnWriter {
    pub fn new(compression: Compression) -> Self {
        Self {
            compression,
            present: Stream::new(compression),
            streams: Vec::new(),
            dictionary: None,
            groups: Vec::new(),
        }
    }

    /// Encodes one row group, and returns what it holds for each child column.
    pub fn write(&mut self, array: &ArrayRef) -> Result<Vec<ArrayRef>> {
        let mut stats = Statistics { has_null: array.null_count() > 0, ..Statistics::default() };
        let present = array.nulls().map_or_else(|| BooleanBuffer::new_set(array.len()), |nulls| nulls.inner().clone());
        self.present.put_booleans(&present)?;
        let values = if stats.has_null { filter(array, &BooleanArray::new(present, None))? } else { array.clone() };
        stats.values = values.len() as u64;

        let mut children = Vec::new();
        match values.data_type() {
            ArrowType::Boolean => {
                stats.total = values.as_boolean().true_count() as u64;
                self.stream(StreamKind::Data).put_booleans(values.as_boolean().values())?;
            }
            ArrowType::Float32 | ArrowType::Float64 => self.write_floats(&values, &mut stats)?,
            &ArrowType::Decimal128(_, scale) => self.write_decimals(&values, scale, &mut stats)?,
            ArrowType::Utf8 => self.write_strings(values.as_string(), &mut stats)?,
            ArrowType::Binary => self.write_bytes(values.as_binary(), &mut stats)?,
            ArrowType::Timestamp(TimeUnit::Nanosecond, _) => {
                self.write_timestamps::<1_000_000_000>(&values, &mut stats)?
            }
            ArrowType::Timestamp(..) => self.write_timestamps::<1_000_000>(&values, &mut stats)?,
            ArrowType::List(_) => {
                let list = values.as_list::<i32>();
                children = self.write_collections(list.offsets(), std::slice::from_ref(list.values()))?;
            }
            ArrowType::Map(..) => {
                children = self.write_collections(values.as_map().offsets(), values.as_map().entries().columns())?;
            }
            ArrowType::Struct(_) => children = values.as_struct().columns().to_vec(),
            _ => self.write_integers(&values, &mut stats)?,
        }
        self.groups.push(stats);
        Ok(children)
    }

    fn stream(&mut self, kind: StreamKind) -> &mut Stream {
        let position = self.streams.iter().position(|(known, _)| *known == kind).unwrap_or_else(|| {
            self.streams.push((kind, Stream::new(self.compression)));
            self.streams.len() - 1
        });
        &mut self.streams[position].1
    }

    fn write_integers(&mut self, values: &ArrayRef, stats: &mut Statistics) -> Result<()> {
        let longs = cast(values, &ArrowType::Int64)?;
        let longs = longs.as_primitive::<Int64Type>();
        stats.integers = compute::min(longs).map(i128::from).zip(compute::max(longs).map(i128::from));
        let data = self.stream(StreamKind::Data);
        match values.data_type() {
            ArrowType::Int8 => data.put_bytes(&longs.values().iter().map(|&value| value as u8).collect::<Vec<_>>())?,
            _ => data.put_integers(longs.values(), true)?,
        }
        Ok(())
    }

    fn write_floats(&mut self, values: &ArrayRef, stats: &mut Statistics) -> Result<()> {
        let doubles = cast(values, &ArrowType::Float64)?;
        let doubles = doubles.as_primitive::<Float64Type>();
        stats.floats = compute::min(doubles).zip(compute::max(doubles));
        stats.float_sum = compute::sum(doubles).unwrap_or_default();
        Ok(self.stream(StreamKind::Data).put_raw(|out| match values.as_primitive_opt::<Float32Type>() {
            Some(floats) => out.extend(floats.values().iter().flat_map(|value| value.to_le_bytes())),
            None => out.extend(doubles.values().iter().flat_map(|value| value.to_le_bytes())),
        })?)
    }

    fn write_decimals(&mut self, values: &ArrayRef, scale: i8, stats: &mut Statistics) -> Result<()> {
        let decimals = values.as_primitive::<Decimal128Type>();
        stats.integers = compute::min(decimals).zip(compute::max(decimals));
        self.stream(StreamKind::Data).put_raw(|out| {
            decimals.values().iter().for_each(|value| varint::write((value << 1 ^ value >> 127) as u128, out));
        })?;
        Ok(self.stream(StreamKind::Secondary).put_integers(&vec![scale.into(); values.len()], true)?)
    }

    fn write_timestamps<const UNITS: i64>(&mut self, values: &ArrayRef, stats: &mut Statistics) -> Result<()> {
        let ticks = cast(values, &ArrowType::Int64)?;
        let ticks = ticks.as_primitive::<Int64Type>();
        let millis = |ticks: i64| i128::from(ticks.div_euclid(UNITS / 1000));
        stats.integers = compute::min(ticks).map(millis).zip(compute::max(ticks).map(millis));
        let stored: Option<(Vec<_>, Vec<_>)> = ticks.values().iter().map(|&ticks| time::encode(ticks, UNITS)).collect();
        let (seconds, nanos) = stored.ok_or_else(|| {
            Error::invalid("ORC cannot hold a timestamp within 1969-12-31 23:59:59 that is finer than milliseconds")
        })?;
        self.stream(StreamKind::Data).put_integers(&seconds, true)?;
        Ok(self.stream(StreamKind::Secondary).put_integers(&nanos, false)?)
    }

    fn write_strings(&mut self, strings: &StringArray, stats: &mut Statistics) -> Result<()> {
        let words = || (0..strings.len()).map(|row| strings.value(row).as_bytes());
        // The stripe's first row group decides for all.
        if self.groups.is_empty() && words().collect::<HashSet<_>>().len() * 2 < strings.len() {
            self.dictionary = Some(Dictionary::default());
        }
        let Some(dictionary) = &mut self.dictionary else {
            stats.strings = extremes(strings.iter().flatten());
            return self.write_bytes(&strings.clone().into(), stats);
        };
        stats.total = words().map(|word| word.len() as u64).sum();
        let keys: Vec<_> = words().map(|word| dictionary.key(word)).collect();
        let mut seen = vec![false; dictionary.words.len()];
        let first_uses = (0..keys.len()).filter(|&row| !std::mem::replace(&mut seen[keys[row] as usize], true));
        stats.strings = extremes(first_uses.map(|row| strings.value(row)));
        Ok(self.stream(StreamKind::Data).put_integers(&keys, false)?)
    }

    fn write_bytes(&mut self, values: &BinaryArray, stats: &mut Statistics) -> Result<()> {
        let offsets = values.value_offsets();
        let data = &values.value_data()[offsets[0] as usize..offsets[values.len()] as usize];
        stats.total = data.len() as u64;
        self.stream(StreamKind::Data).put_raw(|out| out.extend_from_slice(data))?;
        self.write_lengths(offsets)
    }

    fn write_collections(&mut self, offsets: &[i32], items: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        self.write_lengths(offsets)?;
        let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        Ok(items.iter().map(|item| item.slice(start, end - start)).collect())
    }

    fn write_lengths(&mut self, offsets: &[i32]) -> Result<()> {
        let lengths: Vec<_> = offsets.windows(2).map(|pair| i64::from(pair[1] - pair[0])).collect();
        Ok(self.stream(StreamKind::Length).put_integers(&lengths, false)?)
    }

    pub fn buffered_bytes(&self) -> usize {
        let streams: usize = self.streams.iter().map(|(_, stream)| stream.buffered_bytes()).sum();
        self.present.buffered_bytes() + streams + self.dictionary.as_ref().map_or(0, |dictionary| dictionary.bytes)
    }

    pub fn finish(mut self, column: &proto::Type) -> Result<EncodedColumn> {
        let mut statistics = Statistics::default();
        self.groups.iter().for_each(|group| statistics.merge(group));
        if statistics.has_null {
            self.streams.insert(0, (StreamKind::Present, self.present));
        }
        let entries = self.groups.iter().enumerate().map(|(group, stats)| RowIndexEntry {
            positions: self.streams.iter().flat_map(|(_, stream)| stream.position(group)).copied().collect(),
            statistics: Some(stats.to_proto(column)),
        });
        let index = RowIndex { entry: entries.collect() };
        let finished = self.streams.into_iter().map(|(kind, stream)| Ok((kind, stream.finish()?)));
        let mut streams: Vec<_> = finished.collect::<Result<_>>()?;

        let mut encoding = ColumnEncoding::default();
        encoding.set_kind(match column.kind() {
            Kind::Boolean | Kind::Byte | Kind::Float | Kind::Double | Kind::Struct => Encoding::Direct,
            _ => Encoding::DirectV2,
        });
        if let Some(Dictionary { words, .. }) = self.dictionary {
            encoding.set_kind(Encoding::DictionaryV2);
            encoding.dictionary_size = Some(words.len() as u32);
            let mut lengths = Vec::new();
            encode_integers(&words.iter().map(|word| word.len() as i64).collect::<Vec<_>>(), false, &mut lengths);
            streams.push((StreamKind::Length, self.compression.apply(&lengths)?));
            let data = words.into_iter().collect::<Vec<_>>().concat();
            streams.push((StreamKind::DictionaryData, self.compression.apply(&data)?));
        }
        Ok(EncodedColumn { encoding, index, streams, statistics })
    }
}

fn extremes<'a>(strings: impl Iterator<Item = &'a str>) -> Option<(String, String)> {
    strings.minmax().into_option().map(|(min, max)| (min.into(), max.into()))
}

impl Dictionary {
    /// What the set spends on a word, apart from its bytes.
    const WORD_OVERHEAD: usize = 32;

    fn key(&mut self, word: &[u8]) -> i64 {
        let key = self.words.get_index_of(word).unwrap_or_else(|| {
            self.bytes += word.len() + Self::WORD_OVERHEAD;
            self.words.insert_full(word.into()).0
        });
        key as i64
    }
}
