//! Matching a Paimon type to a stripe's streams, and positioning them at a row group.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType as ArrowType;
use hashbrown::HashMap;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind as StreamKind;
use orc_rust::proto::r#type::Kind;

use super::column::{Column, Values};
use super::layout::{Layout, Stripe};
use super::runs::{Bits, Runs};
use super::stream::Stream;
use crate::format::nested::item_types;
use crate::format::orc::time::Clock;
use crate::io::InputFile;
use crate::spec::{DataField, DataType, TypeKind};
use crate::{Error, Result};

/// One stripe of an open file.
pub(super) struct Source {
    file: InputFile,
    layout: Arc<Layout>,
    stripe: usize,
    shifted_instants: bool,
    /// By column. They outlive a seek.
    dictionaries: HashMap<u32, ArrayRef>,
}

impl Source {
    pub fn new(file: InputFile, layout: Arc<Layout>, stripe: usize, shifted_instants: bool) -> Self {
        Self { file, layout, stripe, shifted_instants, dictionaries: HashMap::new() }
    }

    /// A top-level column, from the first row of a row group on.
    pub fn open_field(&mut self, field: &DataField, group: usize) -> Result<Column> {
        self.open(self.layout.child(0, &field.name)?, &field.data_type, group)
    }

    fn open(&mut self, id: u32, data_type: &DataType, group: usize) -> Result<Column> {
        use StreamKind::{Data, Length, Present, Secondary};
        let (file, layout) = (self.file.clone(), self.layout.clone());
        let (stripe, stored) = (&layout.stripes[self.stripe], layout.column(id)?);
        let encoding = stripe.encodings.get(id as usize).ok_or_else(|| Error::corrupt("a column has no encoding"))?;
        let version_2 = matches!(encoding.kind(), Encoding::DirectV2 | Encoding::DictionaryV2);
        let from = |positions| Streams { file: &file, layout: &layout, stripe, id, version_2, positions };
        let mut streams = from(match group {
            0 => None,
            _ => Some(layout.row_index(stripe, id)?.into_iter().nth(group).unwrap_or_default().positions.into_iter()),
        });

        // The index lists the positions of a column's streams in the order in which they are opened here.
        let present = stripe.streams.contains_key(&(id, Present)).then(|| streams.bits(Present)).transpose()?;
        let values = match (stored.kind(), &data_type.kind) {
            (Kind::Boolean, TypeKind::Boolean) => Values::Booleans(streams.bits(Data)?),
            (Kind::Byte, TypeKind::TinyInt) => Values::Bytes(streams.bytes(Data)?),
            (Kind::Short, TypeKind::SmallInt)
            | (Kind::Int, TypeKind::Int | TypeKind::Time(_))
            | (Kind::Long, TypeKind::BigInt)
            | (Kind::Date, TypeKind::Date) => Values::Integers(streams.integers(Data, true)?),
            (Kind::Float, TypeKind::Float) => Values::Floats(streams.raw(Data)?),
            (Kind::Double, TypeKind::Double) => Values::Doubles(streams.raw(Data)?),
            (Kind::Decimal, TypeKind::Decimal { scale, .. }) => Values::Decimals {
                digits: streams.raw(Data)?,
                scales: streams.integers(Secondary, true)?,
                scale: *scale,
            },
            (Kind::String | Kind::Varchar | Kind::Char, TypeKind::Char(_) | TypeKind::VarChar(_))
                if matches!(encoding.kind(), Encoding::Dictionary | Encoding::DictionaryV2) =>
            {
                if !self.dictionaries.contains_key(&id) {
                    self.dictionaries.insert(id, from(None).dictionary(encoding.dictionary_size() as usize)?);
                }
                Values::Dictionary { keys: streams.integers(Data, false)?, words: self.dictionaries[&id].clone() }
            }
            (Kind::String | Kind::Varchar | Kind::Char, TypeKind::Char(_) | TypeKind::VarChar(_))
            | (Kind::Binary, TypeKind::Binary(_) | TypeKind::VarBinary(_)) => {
                Values::Strings { data: streams.raw(Data)?, lengths: streams.integers(Length, false)? }
            }
            (kind @ (Kind::Timestamp | Kind::TimestampInstant), TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_)) => {
                let zone = stripe.writer_zone.as_deref();
                let clock = match kind {
                    Kind::Timestamp => Clock::wall(zone)?,
                    _ => Clock::instant(zone.filter(|_| self.shifted_instants))?,
                };
                let (seconds, nanos) = (streams.integers(Data, true)?, streams.integers(Secondary, false)?);
                Values::Timestamps { seconds, nanos, clock, data_type: data_type.clone() }
            }
            (Kind::List, kind @ TypeKind::Array(_))
            | (Kind::Map, kind @ (TypeKind::Map(..) | TypeKind::Multiset(_))) => {
                let items = stored.subtypes.iter().zip(item_types(kind)).map(|(&id, item)| self.open(id, &item, group));
                Values::Collection { items: items.collect::<Result<_>>()?, lengths: streams.integers(Length, false)? }
            }
            (Kind::Struct, TypeKind::Row(fields)) => {
                let open = |field: &DataField| self.open(layout.child(id, &field.name)?, &field.data_type, group);
                Values::Row(fields.iter().map(open).collect::<Result<_>>()?)
            }
            (found, kind) => return Err(Error::corrupt(format!("a column of {kind} is stored as ORC's {found:?}"))),
        };
        Ok(Column { target: data_type.to_arrow(), present, values })
    }
}

/// Opens one column's streams, each of which uses up its share of a row group's positions.
struct Streams<'a> {
    file: &'a InputFile,
    layout: &'a Layout,
    stripe: &'a Stripe,
    id: u32,
    version_2: bool,
    /// `None` at the start of the stripe.
    positions: Option<std::vec::IntoIter<u64>>,
}

impl Streams<'_> {
    fn position(&mut self) -> Result<usize> {
        let position = self.positions.as_mut().map_or(Some(0), Iterator::next);
        position.map(|position| position as usize).ok_or_else(|| Error::corrupt("a row index lacks a position"))
    }

    /// Writers may leave out an empty stream.
    fn raw(&mut self, kind: StreamKind) -> Result<Stream> {
        let mut stored = self.stripe.streams.get(&(self.id, kind)).cloned().unwrap_or_default();
        stored.start = stored.start.saturating_add(self.position()? as u64);
        let mut stream = Stream::new(self.file.clone(), self.layout.codec, stored);
        if self.layout.codec.is_chunked() {
            stream.take(self.position()?)?;
        }
        Ok(stream)
    }

    fn bytes(&mut self, kind: StreamKind) -> Result<Runs<u8>> {
        let mut runs = Runs::bytes(self.raw(kind)?);
        runs.take(self.position()?)?;
        Ok(runs)
    }

    fn bits(&mut self, kind: StreamKind) -> Result<Bits> {
        let mut bits = Bits::new(self.bytes(kind)?);
        bits.take(self.position()?)?;
        Ok(bits)
    }

    fn integers(&mut self, kind: StreamKind, signed: bool) -> Result<Runs<i64>> {
        let mut runs = Runs::integers(self.raw(kind)?, self.version_2, signed);
        runs.take(self.position()?)?;
        Ok(runs)
    }

    fn dictionary(mut self, size: usize) -> Result<ArrayRef> {
        let (data, lengths) = (self.raw(StreamKind::DictionaryData)?, self.integers(StreamKind::Length, false)?);
        Column { target: ArrowType::Utf8, present: None, values: Values::Strings { data, lengths } }.read(size, None)
    }
}
