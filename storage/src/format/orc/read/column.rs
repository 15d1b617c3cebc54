//! Decoding a column's streams into Arrow. The streams hold nothing for a NULL, nor for anything inside one.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, BooleanBufferBuilder, PrimitiveArray, StringArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::take;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType as ArrowType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, Time32MillisecondType, TimeUnit, TimestampMicrosecondType,
    TimestampNanosecondType,
};

use super::runs::{Bits, Runs};
use super::stream::Stream;
use crate::evolve::out_of_range;
use crate::format::nested;
use crate::format::orc::time::Clock;
use crate::spec::DataType;
use crate::{Error, Result};

pub(super) struct Column {
    pub target: ArrowType,
    pub present: Option<Bits>,
    pub values: Values,
}

pub(super) enum Values {
    Booleans(Bits),
    Bytes(Runs<u8>),
    Integers(Runs<i64>),
    Floats(Stream),
    Doubles(Stream),
    Decimals { digits: Stream, scales: Runs<i64>, scale: u8 },
    Strings { data: Stream, lengths: Runs<i64> },
    Dictionary { keys: Runs<i64>, words: ArrayRef },
    Timestamps { seconds: Runs<i64>, nanos: Runs<i64>, clock: Clock, data_type: DataType },
    Collection { lengths: Runs<i64>, items: Vec<Column> },
    Row(Vec<Column>),
}

impl Column {
    /// The next `rows` rows. `parent` has the NULLs of the enclosing row type.
    pub fn read(&mut self, rows: usize, parent: Option<&NullBuffer>) -> Result<ArrayRef> {
        let nulls = match &mut self.present {
            Some(present) => Some(NullBuffer::new(spread_bits(present, rows, parent)?)),
            None => parent.cloned(),
        };
        let out = Output { target: &self.target, nulls: nulls.filter(|nulls| nulls.null_count() > 0) };
        let count = rows - out.nulls.as_ref().map_or(0, NullBuffer::null_count);
        Ok(match &mut self.values {
            Values::Booleans(bits) => {
                Arc::new(BooleanArray::new(spread_bits(bits, rows, out.nulls.as_ref())?, out.nulls))
            }
            Values::Bytes(runs) => {
                out.primitive::<Int8Type>(runs.take(count)?.iter().map(|&byte| byte as i8).collect())
            }
            Values::Integers(runs) => out.integers(runs.take(count)?),
            Values::Floats(data) => out.primitive::<Float32Type>(fixed_width(data, count, f32::from_le_bytes)?),
            Values::Doubles(data) => out.primitive::<Float64Type>(fixed_width(data, count, f64::from_le_bytes)?),
            Values::Decimals { digits, scales, scale } => {
                out.primitive::<Decimal128Type>(decimals(digits, scales.take(count)?, *scale)?)
            }
            Values::Strings { data, lengths } => {
                let offsets = out.offsets(lengths.take(count)?)?;
                let data = Buffer::from(data.take(offsets[rows] as usize)?);
                match out.target {
                    ArrowType::Utf8 => Arc::new(StringArray::try_new(offsets, data, out.nulls)?),
                    _ => Arc::new(BinaryArray::try_new(offsets, data, out.nulls)?),
                }
            }
            Values::Dictionary { keys, words } => {
                let keys = keys.take(count)?;
                if keys.iter().map(|&key| key as u64).max().is_some_and(|key| key >= words.len() as u64) {
                    return Err(Error::corrupt("a string lies outside its dictionary"));
                }
                let keys = out.spread(keys.iter().map(|&key| key as u32).collect());
                take(words, &UInt32Array::new(keys.into(), out.nulls), None)?
            }
            Values::Timestamps { seconds, nanos, clock, data_type } => {
                let (seconds, nanos, overflow) = (seconds.take(count)?, nanos.take(count)?, || out_of_range(data_type));
                match out.target {
                    ArrowType::Timestamp(TimeUnit::Nanosecond, _) => out.primitive::<TimestampNanosecondType>(
                        timestamps::<1_000_000_000>(clock, seconds, nanos).ok_or_else(overflow)?,
                    ),
                    _ => out.primitive::<TimestampMicrosecondType>(
                        timestamps::<1_000_000>(clock, seconds, nanos).ok_or_else(overflow)?,
                    ),
                }
            }
            Values::Collection { lengths, items } => {
                let offsets = out.offsets(lengths.take(count)?)?;
                let items =
                    items.iter_mut().map(|item| item.read(offsets[rows] as usize, None)).collect::<Result<_>>()?;
                nested::collection(out.target, offsets, items, out.nulls)?
            }
            Values::Row(fields) => {
                let fields =
                    fields.iter_mut().map(|field| field.read(rows, out.nulls.as_ref())).collect::<Result<_>>()?;
                Arc::new(nested::row(out.target, rows, fields, out.nulls)?)
            }
        })
    }
}

/// Makes arrays from the values of the rows that are not NULL.
struct Output<'a> {
    target: &'a ArrowType,
    nulls: Option<NullBuffer>,
}

impl Output<'_> {
    fn spread<T: Copy + Default>(&self, values: Vec<T>) -> Vec<T> {
        let Some(nulls) = &self.nulls else { return values };
        let mut spread = vec![T::default(); nulls.len()];
        nulls.valid_indices().zip(values).for_each(|(row, value)| spread[row] = value);
        spread
    }

    fn primitive<T: ArrowPrimitiveType>(self, values: Vec<T::Native>) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(self.spread(values).into(), self.nulls).with_data_type(self.target.clone()))
    }

    fn integers(self, values: &[i64]) -> ArrayRef {
        let narrow = || values.iter().map(|&value| value as i32).collect();
        match self.target {
            ArrowType::Int16 => self.primitive::<Int16Type>(values.iter().map(|&value| value as i16).collect()),
            ArrowType::Int32 => self.primitive::<Int32Type>(narrow()),
            ArrowType::Date32 => self.primitive::<Date32Type>(narrow()),
            ArrowType::Time32(_) => self.primitive::<Time32MillisecondType>(narrow()),
            _ => self.primitive::<Int64Type>(values.to_vec()),
        }
    }

    fn offsets(&self, lengths: &[i64]) -> Result<OffsetBuffer<i32>> {
        let total: u128 = lengths.iter().map(|&length| u128::from(length as u64)).sum();
        if total > i32::MAX as u128 {
            return Err(Error::corrupt("the lengths in one batch of a column add up to more than 2 GB"));
        }
        Ok(OffsetBuffer::from_lengths(self.spread(lengths.iter().map(|&length| length as usize).collect())))
    }
}

/// One bit for each row, which is false where `nulls` has a NULL.
fn spread_bits(bits: &mut Bits, rows: usize, nulls: Option<&NullBuffer>) -> Result<BooleanBuffer> {
    let Some(nulls) = nulls else { return bits.take(rows) };
    let values = bits.take(rows - nulls.null_count())?;
    let mut spread = BooleanBufferBuilder::new(rows);
    spread.append_n(rows, false);
    nulls.valid_indices().zip(&values).for_each(|(row, value)| spread.set_bit(row, value));
    Ok(spread.finish())
}

fn fixed_width<T, const SIZE: usize>(
    data: &mut Stream,
    count: usize,
    value: impl Fn([u8; SIZE]) -> T,
) -> Result<Vec<T>> {
    Ok(data.take(count.saturating_mul(SIZE))?.as_chunks().0.iter().map(|&bytes| value(bytes)).collect())
}

/// Each value has a scale of its own, since Java drops trailing zeros.
fn decimals(digits: &mut Stream, scales: &[i64], scale: u8) -> Result<Vec<i128>> {
    let mut values = digits.signed_varints(scales.len())?;
    if scales.iter().fold(0, |differences, &own| differences | own ^ i64::from(scale)) == 0 {
        return Ok(values);
    }
    let small_powers: [i64; 19] = std::array::from_fn(|zeros| 10i64.pow(zeros as u32));
    for (value, &own_scale) in values.iter_mut().zip(scales) {
        let zeros = i64::from(scale).wrapping_sub(own_scale);
        *value = match (i64::try_from(*value), small_powers.get(zeros as usize)) {
            (Ok(small), Some(&power)) => i128::from(small) * i128::from(power),
            _ => u32::try_from(zeros)
                .ok()
                .and_then(|zeros| value.checked_mul(10i128.checked_pow(zeros)?))
                .ok_or_else(|| Error::corrupt("a decimal does not fit its column's type"))?,
        };
    }
    Ok(values)
}

fn timestamps<const UNITS: i64>(clock: &Clock, seconds: &[i64], nanos: &[i64]) -> Option<Vec<i64>> {
    let mut values = vec![0; seconds.len()];
    for ((value, &seconds), &nanos) in values.iter_mut().zip(seconds).zip(nanos) {
        *value = clock.decode::<UNITS>(seconds, nanos)?;
    }
    Some(values)
}
