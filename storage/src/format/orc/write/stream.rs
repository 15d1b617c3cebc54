//! One stream of the stripe being written, with the positions that the row index needs.

use std::io;

use arrow::buffer::BooleanBuffer;

use super::runs;
use crate::format::orc::codec::Codec;

#[derive(Clone, Copy)]
pub(super) struct Compression {
    pub codec: Codec,
    pub zstd_level: i32,
}

impl Compression {
    /// `content` as a complete stream.
    pub fn apply(self, content: &[u8]) -> io::Result<Vec<u8>> {
        let mut stored = Vec::new();
        for chunk in content.chunks(self.codec.chunk_bytes) {
            self.codec.write_chunk(chunk, self.zstd_level, &mut stored)?;
        }
        Ok(stored)
    }
}

/// Each `put` method takes one row group's values, and notes where they start.
pub(super) struct Stream {
    compression: Compression,
    stored: Vec<u8>,
    /// Content that does not fill a chunk yet.
    pending: Vec<u8>,
    /// Booleans that do not fill a byte yet, from the high bit down, and how many they are.
    partial_byte: (u8, u8),
    positions: Vec<Vec<u64>>,
}

impl Stream {
    pub fn new(compression: Compression) -> Self {
        Self { compression, stored: Vec::new(), pending: Vec::new(), partial_byte: (0, 0), positions: Vec::new() }
    }

    pub fn put_raw(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        self.put(&[], encode)
    }

    pub fn put_bytes(&mut self, values: &[u8]) -> io::Result<()> {
        self.put(&[0], |out| runs::encode_bytes(values, out))
    }

    pub fn put_integers(&mut self, values: &[i64], signed: bool) -> io::Result<()> {
        self.put(&[0], |out| runs::encode_integers(values, signed, out))
    }

    pub fn put_booleans(&mut self, values: &BooleanBuffer) -> io::Result<()> {
        let (byte, filled) = self.partial_byte;
        let mut packed = arrow::array::BooleanBufferBuilder::new(values.len() + 8);
        packed.append_packed_range(0..filled.into(), &[byte.reverse_bits()]);
        packed.append_buffer(values);
        let bytes: Vec<u8> = packed.as_slice().iter().map(|byte| byte.reverse_bits()).collect();
        let whole = packed.len() / 8;
        self.partial_byte = (bytes.get(whole).copied().unwrap_or(0), (packed.len() % 8) as u8);
        self.put(&[0, filled.into()], |out| runs::encode_bytes(&bytes[..whole], out))
    }

    fn put(&mut self, within_run: &[u64], encode: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let (stored, pending) = (self.stored.len() as u64, self.pending.len() as u64);
        let codec = self.compression.codec;
        let mut position = if codec.is_chunked() { vec![stored, pending] } else { vec![stored + pending] };
        position.extend(within_run);
        self.positions.push(position);

        encode(&mut self.pending);
        let full = self.pending.len() - self.pending.len() % codec.chunk_bytes;
        self.stored.extend(self.compression.apply(&self.pending[..full])?);
        self.pending.drain(..full);
        Ok(())
    }

    pub fn position(&self, row_group: usize) -> &[u64] {
        &self.positions[row_group]
    }

    pub fn buffered_bytes(&self) -> usize {
        self.stored.len() + self.pending.len()
    }

    pub fn finish(mut self) -> io::Result<Vec<u8>> {
        if let (byte, 1..) = self.partial_byte {
            runs::encode_bytes(&[byte], &mut self.pending);
        }
        self.stored.extend(self.compression.apply(&self.pending)?);
        Ok(self.stored)
    }
}
