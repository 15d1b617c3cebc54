//! Spark's `hash` and `xxhash64`. People store them as keys, so they match to the bit.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::*;

use super::collection::map_entries;
use super::moment::moments;
use super::rows::reinterpret;
use crate::Result;

/// Hashes bytes with a seed.
pub(crate) type Mix = fn(&[u8], u64) -> u64;

/// Folds the value at a position into a hash.
type Step = Box<dyn Fn(usize, u64) -> u64>;

pub(crate) fn xxhash64(bytes: &[u8], seed: u64) -> u64 {
    twox_hash::XxHash64::oneshot(seed, bytes)
}

/// Murmur3 with 32 bits, except that Spark mixes each byte after the last whole word as a word of its own.
pub(crate) fn murmur3(bytes: &[u8], seed: u64) -> u64 {
    let (words, tail) = bytes.as_chunks::<4>();
    let words = words.iter().map(|word| u32::from_le_bytes(*word)).chain(tail.iter().map(|&byte| byte as i8 as u32));
    let mut hash = words.fold(seed as u32, |hash, word| {
        let word = word.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        (hash ^ word).rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64)
    }) ^ bytes.len() as u32;
    hash = (hash ^ (hash >> 16)).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ (hash >> 13)).wrapping_mul(0xc2b2_ae35);
    (hash ^ (hash >> 16)).into()
}

/// Each row's hash. Every value's hash is the seed of the next, and NULL changes nothing.
pub(crate) fn hash_rows(columns: &[ArrayRef], mix: Mix) -> Result<Vec<u64>> {
    let mut hashes = vec![42; columns[0].len()];
    for column in columns {
        let step = step(column, mix)?;
        hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = step(row, *hash));
    }
    Ok(hashes)
}

fn step(array: &ArrayRef, mix: Mix) -> Result<Step> {
    use DataType::*;
    let longs = |values: Vec<i64>| -> Step { Box::new(move |i, seed| mix(&values[i].to_le_bytes(), seed)) };
    let ints = |values: Vec<i32>| -> Step { Box::new(move |i, seed| mix(&values[i].to_le_bytes(), seed)) };
    let present: Step = match array.data_type() {
        Null => Box::new(|_, seed| seed),
        Boolean | Int8 | Int16 => return step(&cast(array, &Int32)?, mix),
        Date32 | Time32(_) | Interval(IntervalUnit::YearMonth) => return step(&reinterpret(array, &Int32)?, mix),
        Duration(_) => return step(&reinterpret(array, &Int64)?, mix),
        Utf8 => return step(&cast(array, &Binary)?, mix),
        Map(..) => return step(&map_entries(array)?, mix),
        Int32 => ints(array.as_primitive::<Int32Type>().values().to_vec()),
        Int64 => longs(array.as_primitive::<Int64Type>().values().to_vec()),
        Timestamp(..) => {
            longs(moments(array).into_iter().map(|t| t.and_then(|t| t.ticks(1_000_000)).unwrap_or(0)).collect())
        }
        // Adding zero turns -0.0 into 0.0.
        Float32 => {
            let bits = |x: &f32| if x.is_nan() { f32::NAN } else { x + 0.0 }.to_bits() as i32;
            ints(array.as_primitive::<Float32Type>().values().iter().map(bits).collect())
        }
        Float64 => {
            let bits = |x: &f64| if x.is_nan() { f64::NAN } else { x + 0.0 }.to_bits() as i64;
            longs(array.as_primitive::<Float64Type>().values().iter().map(bits).collect())
        }
        Decimal128(..=18, _) => {
            longs(array.as_primitive::<Decimal128Type>().values().iter().map(|&v| v as i64).collect())
        }
        Decimal128(..) => {
            let values = array.as_primitive::<Decimal128Type>().values().clone();
            // The fewest big-endian bytes that keep the sign.
            let spare = |value: i128| ((value ^ (value >> 127)).leading_zeros() as usize - 1) / 8;
            Box::new(move |i, seed| mix(&values[i].to_be_bytes()[spare(values[i])..], seed))
        }
        Binary => {
            let values = array.as_binary::<i32>().clone();
            Box::new(move |i, seed| mix(values.value(i), seed))
        }
        List(_) => {
            let arrays = array.as_list::<i32>();
            let (element, offsets) = (step(arrays.values(), mix)?, arrays.offsets().clone());
            Box::new(move |i, seed| (offsets[i]..offsets[i + 1]).fold(seed, |hash, item| element(item as usize, hash)))
        }
        Struct(_) => {
            let fields = array.as_struct().columns().iter().map(|field| step(field, mix));
            let fields = fields.collect::<Result<Vec<_>>>()?;
            Box::new(move |i, seed| fields.iter().fold(seed, |hash, field| field(i, hash)))
        }
        other => return Err(crate::Error::unsupported(format!("A hash of {}", crate::engine::types::name(other)))),
    };
    Ok(match array.nulls().cloned() {
        Some(nulls) => Box::new(move |i, seed| if nulls.is_null(i) { seed } else { present(i, seed) }),
        None => present,
    })
}
