//! The bytes of one stream, decompressed a chunk at a time.

use std::ops::Range;

use bytes::{Buf, Bytes};

use crate::format::orc::codec::Codec;
use crate::io::InputFile;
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

    /// Decompresses until `count` bytes are ready or the stream ends.
    #[cold]
    fn refill(&mut self, count: usize) -> Result<()> {
        self.content.drain(..self.at);
        self.at = 0;
        while self.content.len() < count && !self.stored.is_empty() {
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
        if self.content.len() - self.at < count {
            self.refill(count)?;
        }
        let bytes = self.content[self.at..].get(..count).ok_or_else(|| Error::corrupt("a stream ends early"))?;
        self.at += count;
        Ok(bytes)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    /// A big-endian integer of up to eight bytes.
    pub fn big_endian(&mut self, bytes: usize) -> Result<u64> {
        Ok(self.take(bytes)?.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u128> {
        // Most values end within the eight bytes at hand, whose 7-bit groups can be joined without a loop.
        if let Some(&word) = self.content[self.at..].first_chunk() {
            let word = u64::from_le_bytes(word);
            let ends = !word & 0x8080_8080_8080_8080;
            if ends != 0 {
                self.at += ends.trailing_zeros() as usize / 8 + 1;
                let bits = word & (ends ^ (ends - 1));
                let bits = (bits & 0x007f_007f_007f_007f) | (bits & 0x7f00_7f00_7f00_7f00) >> 1;
                let bits = (bits & 0x0000_3fff_0000_3fff) | (bits & 0x3fff_0000_3fff_0000) >> 2;
                return Ok(((bits & 0x0fff_ffff) | (bits & 0x0fff_ffff_0000_0000) >> 4).into());
            }
        }
        self.long_varint()
    }

    fn long_varint(&mut self) -> Result<u128> {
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
}
