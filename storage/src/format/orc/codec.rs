//! ORC compresses every stream as a series of chunks, each behind a three-byte header.

use std::cell::RefCell;
use std::io::{Cursor, Read, Write};

use orc_rust::proto::CompressionKind;

use crate::{Error, Result};

const HEADER_BYTES: usize = 3;
/// A header has 23 bits for the chunk's length.
pub(super) const MAX_CHUNK_BYTES: usize = (1 << 23) - 1;
pub(super) const DEFAULT_CHUNK_BYTES: usize = 256 << 10;

thread_local! {
    // A zstd context costs more to create than a small chunk costs to process.
    static ZSTD_IN: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
    static ZSTD_OUT: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Codec {
    pub kind: CompressionKind,
    /// The most that one chunk holds before compression.
    pub chunk_bytes: usize,
}

impl Codec {
    /// Whether streams have chunk headers. Uncompressed ones are plain bytes.
    pub fn is_chunked(self) -> bool {
        self.kind != CompressionKind::None
    }

    /// How many bytes from the start of `source` its first chunk needs, as far as they tell.
    pub fn stored_length(self, source: &[u8]) -> usize {
        match source.first_chunk() {
            Some(&[low, middle, high]) if self.is_chunked() => {
                HEADER_BYTES + (u32::from_le_bytes([low, middle, high, 0]) >> 1) as usize
            }
            _ => HEADER_BYTES,
        }
    }

    /// Appends the content of the first chunk of `source` to `out`, and returns the chunk's stored length.
    pub fn read_chunk(self, source: &[u8], out: &mut Vec<u8>) -> Result<usize> {
        if !self.is_chunked() {
            out.extend_from_slice(source);
            return Ok(source.len());
        }
        let body = source.get(HEADER_BYTES..self.stored_length(source));
        let body = body.ok_or_else(|| Error::corrupt("a compressed chunk is cut short"))?;
        let is_original = source[0] & 1 == 1;
        if is_original {
            out.extend_from_slice(body);
        } else {
            self.decompress(body, out)
                .map_err(|cause| Error::corrupt(format!("a chunk does not decompress: {cause}")))?;
        }
        Ok(HEADER_BYTES + body.len())
    }

    /// The content of a whole stream.
    pub fn read_all(self, mut source: &[u8]) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        while !source.is_empty() {
            source = &source[self.read_chunk(source, &mut out)?..];
        }
        Ok(out)
    }

    fn decompress(self, body: &[u8], out: &mut Vec<u8>) -> Result<(), Box<dyn std::error::Error>> {
        let start = out.len();
        match self.kind {
            CompressionKind::None => out.extend_from_slice(body),
            CompressionKind::Zlib => {
                flate2::bufread::DeflateDecoder::new(body).take(self.chunk_bytes as u64 + 1).read_to_end(out)?;
            }
            CompressionKind::Snappy => {
                out.resize(start + snap::raw::decompress_len(body)?.min(self.chunk_bytes), 0);
                snap::raw::Decoder::new().decompress(body, &mut out[start..])?;
            }
            CompressionKind::Lz4 => {
                // LZ4 expands at most 255 times, which spares small chunks from zeroing a full buffer.
                out.resize(start + self.chunk_bytes.min(body.len() * 255), 0);
                let length = lz4_flex::block::decompress_into(body, &mut out[start..])?;
                out.truncate(start + length);
            }
            CompressionKind::Lzo => {
                // The decoder does not check back references, so a damaged one panics.
                let content = std::panic::catch_unwind(|| lzokay_native::decompress_all(body, None));
                out.extend(content.map_err(|_| "invalid LZO back reference")??);
            }
            CompressionKind::Zstd => {
                out.reserve(self.chunk_bytes);
                let mut end = Cursor::new(&mut *out);
                end.set_position(start as u64);
                ZSTD_IN.with_borrow_mut(|zstd| zstd.decompress_to_buffer(body, &mut end))?;
            }
        }
        if out.len() - start > self.chunk_bytes {
            return Err("it exceeds the file's chunk size".into());
        }
        Ok(())
    }

    /// Appends `content`, of at most `chunk_bytes`, to `out` as one chunk.
    pub fn write_chunk(self, content: &[u8], zstd_level: i32, out: &mut Vec<u8>) -> std::io::Result<()> {
        let compressed = match self.kind {
            CompressionKind::None => return out.write_all(content),
            CompressionKind::Zlib => {
                let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(content)?;
                encoder.finish()?
            }
            CompressionKind::Snappy => snap::raw::Encoder::new().compress_vec(content)?,
            CompressionKind::Lz4 => lz4_flex::block::compress(content),
            CompressionKind::Lzo => lzokay_native::compress(content).map_err(std::io::Error::other)?,
            CompressionKind::Zstd => ZSTD_OUT.with_borrow_mut(|zstd| {
                zstd.set_compression_level(zstd_level)?;
                zstd.compress(content)
            })?,
        };
        let is_original = compressed.len() >= content.len();
        let body = if is_original { content } else { &compressed };
        let header = (body.len() as u32) << 1 | u32::from(is_original);
        out.extend_from_slice(&header.to_le_bytes()[..HEADER_BYTES]);
        out.extend_from_slice(body);
        Ok(())
    }
}
