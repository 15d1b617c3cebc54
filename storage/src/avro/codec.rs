//! How an Avro file's blocks are compressed.

use std::cell::RefCell;
use std::io::Read;

use crate::{Error, Result};

/// Offsets into a block's values have 31 bits.
const MAX_BLOCK_BYTES: usize = i32::MAX as usize;

#[derive(Debug, Clone, Copy)]
pub enum Codec {
    Null,
    Deflate,
    Snappy,
    Zstandard,
    Bzip2,
    Xz,
}

impl Codec {
    /// From a file's header, or from a compression option.
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.trim().to_ascii_lowercase().as_str() {
            "null" | "none" | "uncompressed" => Self::Null,
            "deflate" => Self::Deflate,
            "snappy" => Self::Snappy,
            "zstd" | "zstandard" => Self::Zstandard,
            "bzip2" => Self::Bzip2,
            "xz" => Self::Xz,
            _ => {
                let known = "zstd, snappy, deflate, bzip2, xz or null";
                return Err(Error::invalid(format!("Avro has no compression '{name}'; use {known}")));
            }
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Deflate => "deflate",
            Self::Snappy => "snappy",
            Self::Zstandard => "zstandard",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
        }
    }

    pub fn compress(self, content: &[u8], zstd_level: i32) -> Result<Vec<u8>> {
        match self {
            Self::Null => Ok(content.to_vec()),
            Self::Deflate => read_all(flate2::bufread::DeflateEncoder::new(content, flate2::Compression::default())),
            Self::Snappy => {
                let mut stored = snap::raw::Encoder::new().compress_vec(content).map_err(Error::internal)?;
                stored.extend(checksum(content));
                Ok(stored)
            }
            Self::Zstandard => {
                // Making a context costs more than compressing a small manifest.
                thread_local!(static ZSTD: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default());
                Ok(ZSTD.with_borrow_mut(|zstd| {
                    zstd.set_compression_level(zstd_level).and_then(|()| zstd.compress(content))
                })?)
            }
            Self::Bzip2 => read_all(bzip2::bufread::BzEncoder::new(content, bzip2::Compression::default())),
            // Higher presets only add a dictionary larger than any block.
            Self::Xz => read_all(liblzma::bufread::XzEncoder::new(content, 1)),
        }
    }

    pub fn decompress(self, stored: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Null => Ok(stored.to_vec()),
            Self::Deflate => read_all(flate2::bufread::DeflateDecoder::new(stored)),
            Self::Snappy => {
                let (body, expected) = stored.split_last_chunk().ok_or_else(super::damaged)?;
                // Snappy expands less than 32 times, so a larger claim must not be allocated.
                if snap::raw::decompress_len(body).map_err(Error::corrupt)? > body.len() * 32 {
                    return Err(super::damaged());
                }
                let content = snap::raw::Decoder::new().decompress_vec(body).map_err(Error::corrupt)?;
                if checksum(&content) == *expected { Ok(content) } else { Err(super::damaged()) }
            }
            Self::Zstandard => read_all(zstd::Decoder::with_buffer(stored)?),
            Self::Bzip2 => read_all(bzip2::bufread::BzDecoder::new(stored)),
            Self::Xz => read_all(liblzma::bufread::XzDecoder::new(stored)),
        }
    }
}

fn read_all(source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if source.take(MAX_BLOCK_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BLOCK_BYTES {
        return Err(Error::unsupported("Avro blocks above 2 GB are not supported"));
    }
    // Cached manifest entries keep their block alive.
    bytes.shrink_to_fit();
    Ok(bytes)
}

fn checksum(content: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(content);
    crc.sum().to_be_bytes()
}
