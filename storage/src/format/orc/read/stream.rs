//! The bytes of one stream, decompressed a chunk at a time.

use std::ops::Range;

use bytes::{Buf, Bytes};

use crate::format::orc::codec::Codec;
use crate::io::InputFile;
use crate::varint::unzigzag;
use crate::{Error, Result};

const READ_AHEAD_BYTES: u64 = 32 << 10;

/// Memory grows only as content arrives, so a damaged length ends in an error and not in a huge allocation.
pub(super) struct Stream {
    file: InputFile,
    codec: Codec,
    /// The part of the file that is still compressed, and as much of its start as has been read.
    stored: Range<u64>,
    ahead: Bytes,
    content: Vec<u8>,
    at: usize,
}

impl Stream {
    pub fn new(file: InputFile, codec: Codec, stored: Range<u64>) -> Self {
        Self { file, codec, stored, ahead: Bytes::new(), content: Vec::new(), at: 0 }
    }

    /// Decompresses until `count` bytes are ready.
    #[cold]
    fn refill(&mut self, count: usize) -> Result<()> {
        self.content.drain(..self.at);
        self.at = 0;
        while self.content.len() < count {
            if self.stored.is_empty() {
                return Err(Error::corrupt("a stream ends early"));
            }
            let (needed, Range { start, end }) = (self.codec.stored_length(&self.ahead), self.stored.clone());
            if self.ahead.len() < needed && (self.ahead.len() as u64) < end - start {
                self.ahead = self.file.read(start..end.min(start + needed as u64 + READ_AHEAD_BYTES))?;
                continue;
            }
            let used = self.codec.read_chunk(&self.ahead, &mut self.content)?;
            self.ahead.advance(used);
            self.stored.start += used as u64;
        }
        Ok(())
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&[u8]> {
        Ok(&self.take_and_peek(count)?[..count])
    }

    /// Takes `count` bytes, and also shows whatever is ready after them, so that whole words can be loaded.
    #[inline]
    pub fn take_and_peek(&mut self, count: usize) -> Result<&[u8]> {
        if self.content.len() - self.at < count {
            self.refill(count)?;
        }
        self.at += count;
        Ok(&self.content[self.at - count..])
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// A big-endian integer of up to eight bytes.
    #[inline]
    pub fn big_endian(&mut self, bytes: usize) -> Result<u64> {
        Ok(self.take(bytes)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u128> {
        let mut value = 0;
        for shift in (0..128).step_by(7) {
            let byte = self.byte()?;
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::corrupt("a variable-length integer does not end"))
    }

    pub fn signed_varints(&mut self, count: usize) -> Result<Vec<i128>> {
        let mut values = Vec::with_capacity(count);
        while values.len() < count {
            let wanted = count - values.len();
            match self.content[self.at..].first_chunk().and_then(|window| short_varints(window, wanted, &mut values)) {
                Some(used) => self.at += used,
                None => {
                    for _ in 0..wanted.min(16) {
                        let stored = self.varint()?;
                        values.push((stored >> 1) as i128 ^ -((stored & 1) as i128));
                    }
                }
            }
        }
        Ok(values)
    }
}

/// Appends up to `wanted` values that end in the first 64 bytes and returns their length, unless one exceeds 8 bytes.
///
/// Finding all the ends first means that no value has to wait for the length of the one before it.
#[inline]
fn short_varints(window: &[u8; 72], wanted: usize, out: &mut Vec<i128>) -> Option<usize> {
    // The product gathers the high bit of each of eight bytes into the top byte.
    let high_bits =
        |word: &[u8; 8]| (u64::from_le_bytes(*word) & 0x8080_8080_8080_8080).wrapping_mul(0x0002_0408_1020_4081) >> 56;
    let continues = window[..64].as_chunks().0.iter().rev().fold(0, |bits, word| bits << 8 | high_bits(word));
    if continues == 0 {
        out.extend(window[..wanted.min(64)].iter().map(|&byte| i128::from(unzigzag(byte.into()))));
        return Some(wanted.min(64));
    }
    if [1, 2, 4].iter().fold(continues, |run, shift| run & run >> shift) != 0 {
        return None;
    }
    let (mut ends, mut start) = (!continues, 0);
    out.extend((0..wanted.min(ends.count_ones() as usize)).map(|_| {
        let end = ends.trailing_zeros() as usize + 1;
        let word = window[start % 64..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word));
        let bits = word & u64::MAX >> (64 - 8 * (end - start));
        (ends, start) = (ends & (ends - 1), end);
        let bits = (bits & 0x007f_007f_007f_007f) | (bits & 0x7f00_7f00_7f00_7f00) >> 1;
        let bits = (bits & 0x0000_3fff_0000_3fff) | (bits & 0x3fff_0000_3fff_0000) >> 2;
        i128::from(unzigzag((bits & 0x0fff_ffff) | (bits & 0x0fff_ffff_0000_0000) >> 4))
    }));
    Some(start)
}
