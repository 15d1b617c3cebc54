//! Java's `BinaryRow`: the encoding of keys, partitions and statistics, and the input of bucket hashes.
//!
//! A header of null flags, an 8-byte slot per field, then the values that do not fit a slot. Rows are hashed and
//! compared as bytes, so all padding is zero.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use bytes::Bytes;

use super::{Datum, TypeKind};
use crate::{Error, Result};

const NANOS_PER_MILLI: i128 = 1_000_000;
/// Manifests put the field count in front of a row.
const PREFIX: usize = 4;

/// A row as manifests store it. Equality and order are those of its bytes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BinaryRow(Bytes);

impl Default for BinaryRow {
    /// The row of no fields.
    fn default() -> Self {
        Self(Bytes::from_static(&[0; 12]))
    }
}

impl BinaryRow {
    pub fn from_serialized(bytes: Bytes) -> Self {
        Self(bytes)
    }

    pub fn serialized(&self) -> &Bytes {
        &self.0
    }

    pub fn encode(values: &[Datum], types: &[TypeKind]) -> Result<Self> {
        if values.len() != types.len() {
            return Err(Error::internal(format!("{} values for {} fields", values.len(), types.len())));
        }
        let mut buffer = Vec::new();
        let mut writer = RowWriter::start(&mut buffer, values.len());
        for (field, (value, kind)) in values.iter().zip(types).enumerate() {
            writer.datum(field, value, kind)?;
        }
        Ok(Self::from_row(&buffer, values.len()))
    }

    /// Wraps the bytes that [`RowEncoder::encode`] made.
    pub fn from_row(row: &[u8], arity: usize) -> Self {
        Self([&(arity as u32).to_be_bytes(), row].concat().into())
    }

    pub fn arity(&self) -> usize {
        self.0.first_chunk().map_or(0, |count| u32::from_be_bytes(*count) as usize)
    }

    pub fn hash_code(&self) -> i32 {
        hash_row(self.0.get(PREFIX..).unwrap_or_default())
    }

    pub fn decode(&self, types: &[TypeKind]) -> Result<Vec<Datum>> {
        types.iter().enumerate().map(|(field, kind)| self.get(field, kind)).collect()
    }

    pub fn get(&self, field: usize, kind: &TypeKind) -> Result<Datum> {
        let damaged = || Error::corrupt(format!("field {field} of a row in a manifest is not a valid {kind}"));
        self.try_get(field, kind).ok_or_else(damaged)
    }

    fn try_get(&self, field: usize, kind: &TypeKind) -> Option<Datum> {
        let (arity, row) = (self.arity(), self.0.get(PREFIX..)?);
        if field >= arity {
            return None;
        }
        if row.get(1 + field / 8)? >> (field % 8) & 1 == 1 {
            return Some(Datum::Null);
        }
        let slot = *row.get(header_size(arity) + 8 * field..)?.first_chunk::<8>()?;
        let word = i64::from_le_bytes(slot);
        let (offset, low) = ((word as u64 >> 32) as usize, word as u32 as usize);
        Some(match kind {
            TypeKind::Boolean => Datum::Boolean(slot[0] != 0),
            TypeKind::TinyInt => Datum::Int((word as i8).into()),
            TypeKind::SmallInt => Datum::Int((word as i16).into()),
            TypeKind::Int | TypeKind::Date | TypeKind::Time(_) => Datum::Int((word as i32).into()),
            TypeKind::BigInt => Datum::Int(word),
            TypeKind::Float => Datum::Float(f32::from_bits(word as u32).into()),
            TypeKind::Double => Datum::Float(f64::from_bits(word as u64)),
            TypeKind::Decimal { precision: ..=18, .. } => Datum::Decimal(word.into()),
            TypeKind::Decimal { .. } => {
                let digits = row.get(offset..offset + low).filter(|digits| digits.len() <= 16)?;
                let sign = i128::from(*digits.first()? as i8 >> 7);
                Datum::Decimal(digits.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte)))
            }
            TypeKind::Timestamp(..=3) | TypeKind::TimestampLtz(..=3) => {
                Datum::Timestamp(i128::from(word) * NANOS_PER_MILLI)
            }
            TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_) => {
                let millis = i64::from_le_bytes(*row.get(offset..)?.first_chunk()?);
                Datum::Timestamp(i128::from(millis) * NANOS_PER_MILLI + low as i128)
            }
            TypeKind::Char(_) | TypeKind::VarChar(_) | TypeKind::Binary(_) | TypeKind::VarBinary(_) => {
                let inline = slot[7].checked_sub(0x80).map(usize::from);
                Datum::Bytes(inline.map_or_else(|| row.get(offset..offset + low), |size| slot[..7].get(..size))?.into())
            }
            TypeKind::Array(_) | TypeKind::Multiset(_) | TypeKind::Map(..) | TypeKind::Row(_) => return None,
        })
    }
}

fn header_size(arity: usize) -> usize {
    (arity + 71) / 64 * 8
}

/// Murmur3 x86-32 with seed 42, over a row without its prefix.
pub fn hash_row(row: &[u8]) -> i32 {
    let mut hash = 42u32;
    for word in row.as_chunks::<4>().0 {
        hash ^= u32::from_le_bytes(*word).wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        hash = hash.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
    }
    hash ^= row.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16) as i32
}

/// The bucket of a hash among a positive number of buckets. Java takes a signed remainder, not a floor-mod.
pub fn bucket_of(hash: i32, buckets: i32) -> i32 {
    (hash % buckets).abs()
}

struct RowWriter<'a> {
    row: &'a mut Vec<u8>,
    slots: usize,
}

impl<'a> RowWriter<'a> {
    fn start(row: &'a mut Vec<u8>, arity: usize) -> Self {
        let slots = header_size(arity);
        row.clear();
        row.resize(slots + 8 * arity, 0);
        Self { row, slots }
    }

    fn slot(&mut self, field: usize, word: u64) {
        self.row[self.slots + 8 * field..][..8].copy_from_slice(&word.to_le_bytes());
    }

    /// Appends `bytes`, padded to `reserved`, and points the slot at them.
    fn variable(&mut self, field: usize, bytes: &[u8], reserved: usize, low: usize) {
        let offset = self.row.len();
        self.row.extend_from_slice(bytes);
        self.row.resize(offset + reserved, 0);
        self.slot(field, (offset as u64) << 32 | low as u64);
    }

    fn bytes(&mut self, field: usize, bytes: &[u8]) {
        if bytes.len() > 7 {
            return self.variable(field, bytes, bytes.len().next_multiple_of(8), bytes.len());
        }
        let mut slot = [0; 8];
        slot[..bytes.len()].copy_from_slice(bytes);
        slot[7] = 0x80 | bytes.len() as u8;
        self.slot(field, u64::from_le_bytes(slot));
    }

    fn datum(&mut self, field: usize, value: &Datum, kind: &TypeKind) -> Result<()> {
        use TypeKind::{Decimal, Timestamp, TimestampLtz};
        match (value, kind) {
            (Datum::Null, _) => {
                self.row[1 + field / 8] |= 1 << (field % 8);
                match kind {
                    Decimal { precision: 19.., .. } => self.variable(field, &[], 16, 0),
                    Timestamp(4..) | TimestampLtz(4..) => self.variable(field, &[], 8, 0),
                    _ => {}
                }
            }
            (&Datum::Boolean(v), TypeKind::Boolean) => self.slot(field, v.into()),
            (&Datum::Int(v), _) if let Some(mask) = integer_mask(kind) => self.slot(field, v as u64 & mask),
            (&Datum::Float(v), TypeKind::Float) => self.slot(field, (v as f32).to_bits().into()),
            (&Datum::Float(v), TypeKind::Double) => self.slot(field, v.to_bits()),
            (&Datum::Decimal(v), Decimal { precision: ..=18, .. }) => self.slot(field, v as u64),
            (&Datum::Decimal(v), Decimal { .. }) => {
                let size = (128 - (v ^ v >> 127).leading_zeros() as usize) / 8 + 1;
                self.variable(field, &v.to_be_bytes()[16 - size..], 16, size);
            }
            (&Datum::Timestamp(v), Timestamp(precision) | TimestampLtz(precision)) => {
                let (millis, nanos) = (v.div_euclid(NANOS_PER_MILLI) as i64, v.rem_euclid(NANOS_PER_MILLI));
                match precision {
                    ..=3 => self.slot(field, millis as u64),
                    _ => self.variable(field, &millis.to_le_bytes(), 8, nanos as usize),
                }
            }
            (
                Datum::Bytes(v),
                TypeKind::Char(_) | TypeKind::VarChar(_) | TypeKind::Binary(_) | TypeKind::VarBinary(_),
            ) => self.bytes(field, v),
            _ => return Err(Error::internal(format!("{value:?} is not a value of type {kind}"))),
        }
        Ok(())
    }
}

/// Integers keep their natural width in a slot, without sign extension.
fn integer_mask(kind: &TypeKind) -> Option<u64> {
    match kind {
        TypeKind::TinyInt => Some(0xff),
        TypeKind::SmallInt => Some(0xffff),
        TypeKind::Int | TypeKind::Date | TypeKind::Time(_) => Some(0xffff_ffff),
        TypeKind::BigInt => Some(u64::MAX),
        _ => None,
    }
}

/// Encodes the rows of some columns, with no allocation per row.
pub struct RowEncoder(Vec<EncodedColumn>);

struct EncodedColumn {
    kind: TypeKind,
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Integers(ScalarBuffer<i64>, u64),
    Bytes(arrow::array::BinaryArray),
    Other(ArrayRef),
}

impl RowEncoder {
    pub fn new(columns: &[ArrayRef], types: &[TypeKind]) -> Result<Self> {
        let column = |(array, kind): (&ArrayRef, &TypeKind)| {
            let values = match (integer_mask(kind), array.data_type()) {
                (Some(mask), _) => {
                    let wide = arrow::compute::cast(array, &ArrowType::Int64)?;
                    Values::Integers(wide.as_primitive::<Int64Type>().values().clone(), mask)
                }
                (_, ArrowType::Utf8) => Values::Bytes(array.as_string::<i32>().clone().into()),
                (_, ArrowType::Binary) => Values::Bytes(array.as_binary::<i32>().clone()),
                _ => Values::Other(array.clone()),
            };
            Ok(EncodedColumn { kind: kind.clone(), nulls: array.nulls().cloned(), values })
        };
        columns.iter().zip(types).map(column).collect::<Result<_>>().map(Self)
    }

    /// Replaces the content of `buffer` with one row, without the prefix.
    pub fn encode(&self, row: usize, buffer: &mut Vec<u8>) -> Result<()> {
        let mut writer = RowWriter::start(buffer, self.0.len());
        for (field, column) in self.0.iter().enumerate() {
            match &column.values {
                _ if column.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {
                    writer.datum(field, &Datum::Null, &column.kind)?;
                }
                Values::Integers(values, mask) => writer.slot(field, values[row] as u64 & mask),
                Values::Bytes(values) => writer.bytes(field, values.value(row)),
                Values::Other(array) => writer.datum(field, &Datum::from_array(array, row)?, &column.kind)?,
            }
        }
        Ok(())
    }
}
