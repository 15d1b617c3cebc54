//! Decoders for ORC's run-length encodings of bytes, booleans and integers.

use arrow::buffer::{BooleanBuffer, Buffer};

use super::stream::Stream;
use crate::{Error, Result};

/// Values are decoded a whole run at a time, and the surplus waits for the next call.
pub(super) struct Runs<T> {
    stream: Stream,
    decode_run: fn(&mut Stream, &mut Vec<T>) -> Result<()>,
    values: Vec<T>,
    at: usize,
}

impl<T> Runs<T> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&[T]> {
        if self.values.len() - self.at < count {
            self.values.drain(..self.at);
            self.at = 0;
            while self.values.len() < count {
                (self.decode_run)(&mut self.stream, &mut self.values)?;
            }
        }
        self.at += count;
        Ok(&self.values[self.at - count..self.at])
    }
}

impl Runs<u8> {
    pub fn bytes(stream: Stream) -> Self {
        Self { stream, decode_run: byte_run, values: Vec::new(), at: 0 }
    }
}

impl Runs<i64> {
    pub fn integers(stream: Stream, version_2: bool, signed: bool) -> Self {
        let decode_run = match (version_2, signed) {
            (true, true) => integer_run_v2::<true>,
            (true, false) => integer_run_v2::<false>,
            (false, true) => integer_run_v1::<true>,
            (false, false) => integer_run_v1::<false>,
        };
        Self { stream, decode_run, values: Vec::new(), at: 0 }
    }
}

/// Booleans are packed from the high bit down, and the bytes then run-length encoded.
pub(super) struct Bits {
    bytes: Runs<u8>,
    last_byte: u8,
    /// How many bits of `last_byte` have not been handed out.
    left: usize,
}

impl Bits {
    pub fn new(bytes: Runs<u8>) -> Self {
        Self { bytes, last_byte: 0, left: 0 }
    }

    pub fn take(&mut self, count: usize) -> Result<BooleanBuffer> {
        let fresh = self.bytes.take(count.saturating_sub(self.left).div_ceil(8))?;
        let packed: Vec<u8> = [self.last_byte].iter().chain(fresh).map(|byte| byte.reverse_bits()).collect();
        let offset = 8 - self.left;
        self.last_byte = fresh.last().copied().unwrap_or(self.last_byte);
        self.left = self.left + fresh.len() * 8 - count;
        Ok(BooleanBuffer::new(Buffer::from_vec(packed), offset, count))
    }
}

fn byte_run(stream: &mut Stream, out: &mut Vec<u8>) -> Result<()> {
    match stream.byte()? as i8 {
        repeats @ 0.. => out.resize(out.len() + repeats as usize + 3, stream.byte()?),
        literals => out.extend_from_slice(stream.take(literals.unsigned_abs().into())?),
    }
    Ok(())
}

#[inline]
fn to_integer<const SIGNED: bool>(stored: u64) -> i64 {
    if SIGNED { crate::varint::unzigzag(stored) } else { stored as i64 }
}

#[inline]
fn varint<const SIGNED: bool>(stream: &mut Stream) -> Result<i64> {
    Ok(to_integer::<SIGNED>(stream.varint()? as u64))
}

#[inline]
fn progression(first: i64, step: i64, count: usize, out: &mut Vec<i64>) {
    match step {
        0 => out.resize(out.len() + count, first),
        _ => out.extend((0..count as i64).map(|index| first.wrapping_add(index.wrapping_mul(step)))),
    }
}

fn integer_run_v1<const SIGNED: bool>(stream: &mut Stream, out: &mut Vec<i64>) -> Result<()> {
    match stream.byte()? as i8 {
        repeats @ 0.. => {
            let step = stream.byte()? as i8;
            progression(varint::<SIGNED>(stream)?, step.into(), repeats as usize + 3, out);
        }
        literals => {
            for _ in 0..literals.unsigned_abs() {
                out.push(varint::<SIGNED>(stream)?);
            }
        }
    }
    Ok(())
}

fn integer_run_v2<const SIGNED: bool>(stream: &mut Stream, out: &mut Vec<i64>) -> Result<()> {
    const SHORT_REPEAT: u8 = 0;
    const DIRECT: u8 = 1;
    const PATCHED_BASE: u8 = 2;

    let header = stream.byte()?;
    if header >> 6 == SHORT_REPEAT {
        let value = to_integer::<SIGNED>(stream.big_endian(usize::from(header >> 3) + 1)?);
        // Filling the longest run and dropping the surplus spares a loop of unpredictable length.
        out.extend([value; 10]);
        out.truncate(out.len() - 7 + usize::from(header & 7));
        return Ok(());
    }
    let width_code = header >> 1 & 31;
    let width = bit_width(width_code);
    let count = (usize::from(header & 1) << 8 | usize::from(stream.byte()?)) + 1;
    match header >> 6 {
        DIRECT => unpack(stream, width, count, out, to_integer::<SIGNED>),
        PATCHED_BASE => patched_run(stream, width, count, out),
        _ => {
            let (first, step) = (varint::<SIGNED>(stream)?, varint::<true>(stream)?);
            if width_code == 0 {
                progression(first, step, count, out);
                return Ok(());
            }
            let deltas = count.checked_sub(2).ok_or_else(|| Error::corrupt("a delta run is too short"))?;
            let mut value = first.wrapping_add(step);
            out.extend([first, value]);
            let direction = if step < 0 { -1 } else { 1 };
            unpack(stream, width, deltas, out, |delta| {
                value = value.wrapping_add((delta as i64).wrapping_mul(direction));
                value
            })
        }
    }
}

/// Small offsets from a base, then a list of the high bits of the few that did not fit.
fn patched_run(stream: &mut Stream, width: usize, count: usize, out: &mut Vec<i64>) -> Result<()> {
    let (third, fourth) = (stream.byte()?, stream.byte()?);
    let base_bytes = usize::from(third >> 5) + 1;
    let patch_width = bit_width(third & 31);
    let gap_width = usize::from(fourth >> 5) + 1;
    let entry_width = (0..32).map(bit_width).find(|&entry| entry >= gap_width + patch_width);
    let entry_width = entry_width.ok_or_else(|| Error::corrupt("a patch is wider than 64 bits"))?;

    let stored_base = stream.big_endian(base_bytes)?;
    let sign = 1 << (base_bytes * 8 - 1);
    let base = if stored_base & sign == 0 { stored_base as i64 } else { -((stored_base ^ sign) as i64) };

    let start = out.len();
    unpack(stream, width, count, out, |offset| base.wrapping_add(offset as i64))?;
    unpack(stream, entry_width, usize::from(fourth & 31), out, |entry| entry as i64)?;
    let (values, patches) = out[start..].split_at_mut(count);
    let mut index = 0usize;
    for entry in patches.iter().map(|&entry| entry as u64) {
        index = index.saturating_add((entry >> patch_width) as usize);
        let value = values.get_mut(index).ok_or_else(|| Error::corrupt("a patch lies outside its run"))?;
        *value = value.wrapping_add((entry & ((1 << patch_width) - 1)).unbounded_shl(width as u32) as i64);
    }
    out.truncate(start + count);
    Ok(())
}

fn bit_width(code: u8) -> usize {
    match code {
        0..24 => usize::from(code) + 1,
        _ => [26, 28, 30, 32, 40, 48, 56, 64][usize::from(code & 7)],
    }
}

/// Appends `count` big-endian numbers of `width` bits each.
#[inline]
fn unpack(
    stream: &mut Stream,
    width: usize,
    count: usize,
    out: &mut Vec<i64>,
    mut convert: impl FnMut(u64) -> i64,
) -> Result<()> {
    let bytes = stream.take_and_peek((width * count).div_ceil(8))?;
    match width {
        8 => out.extend(bytes[..count].iter().map(|&byte| convert(byte.into()))),
        16 => out.extend(bytes.as_chunks().0[..count].iter().map(|&pair| convert(u16::from_be_bytes(pair).into()))),
        32 => out.extend(bytes.as_chunks().0[..count].iter().map(|&quad| convert(u32::from_be_bytes(quad).into()))),
        // Widths above 32 are whole bytes, so every number lies within the eight bytes from its first.
        _ => out.extend((0..count).map(move |index| {
            let bit = index * width;
            let rest = &bytes[bit / 8..];
            let word = match rest.first_chunk() {
                Some(&word) => u64::from_be_bytes(word),
                None => last_word(rest),
            };
            convert(word << (bit % 8) >> (64 - width))
        })),
    }
    Ok(())
}

#[cold]
fn last_word(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_be_bytes(word)
}

#[cfg(test)]
mod tests {
    use orc_rust::proto::CompressionKind;

    use super::*;
    use crate::format::orc::codec::Codec;

    fn decode(version_2: bool, bytes: &[u8], count: usize) -> Vec<i64> {
        let codec = Codec { kind: CompressionKind::None, chunk_bytes: 0 };
        let (file, _guard) = crate::format::tests::input(bytes);
        let stream = Stream::new(file, codec, 0..bytes.len() as u64);
        Runs::integers(stream, version_2, false).take(count).unwrap().to_vec()
    }

    #[test]
    fn decodes_the_runs_that_only_other_writers_produce() {
        assert_eq!(decode(false, &[0x00, 0xff, 0x64, 0xfe, 0x02, 0x03], 5), [100, 99, 98, 2, 3]);
        assert_eq!(decode(true, &[0x0a, 0x27, 0x10], 5), [10_000; 5]);
        // Descending from 100 by 1, then by the 4-bit deltas 2 and 7.
        assert_eq!(decode(true, &[0xc6, 0x03, 0x64, 0x01, 0x27], 4), [100, 99, 97, 90]);
        // Base -5 with 8-bit offsets 0, 1 and 2, and the high bits 0b11 patched into the last.
        assert_eq!(decode(true, &[0x8e, 0x02, 0x01, 0x21, 0x85, 0, 1, 2, 0xb0], 3), [-5, -4, 765]);
    }
}
