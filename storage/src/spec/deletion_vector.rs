//! Deletion vectors: the row numbers of a data file that no longer count.
//!
//! An index file is a version byte and then, for each vector, a big-endian length, a magic number, a Roaring
//! bitmap and a big-endian CRC-32 of the last two.

use roaring::{RoaringBitmap, RoaringTreemap};

use crate::{Error, Result};

/// Java writes the first big-endian and the second little-endian.
const MAGIC_32: [u8; 4] = 1_581_511_376u32.to_be_bytes();
const MAGIC_64: [u8; 4] = 1_681_511_377u32.to_le_bytes();

/// Decodes the vector whose length word starts `bytes`. What follows it is ignored.
pub fn decode_deletion_vector(bytes: &[u8]) -> Result<RoaringTreemap> {
    let damaged = || Error::corrupt("a deletion vector is damaged");
    let (length, rest) = bytes.split_first_chunk().ok_or_else(damaged)?;
    let (payload, rest) = rest.split_at_checked(u32::from_be_bytes(*length) as usize).ok_or_else(damaged)?;
    let mut checksum = flate2::Crc::new();
    checksum.update(payload);
    if rest.first_chunk() != Some(&checksum.sum().to_be_bytes()) {
        return Err(damaged());
    }
    match payload.split_first_chunk().ok_or_else(damaged)? {
        (&MAGIC_32, bitmap) => {
            RoaringBitmap::deserialize_from(bitmap).map(|low| RoaringTreemap::from_bitmaps([(0, low)]))
        }
        (&MAGIC_64, bitmap) => RoaringTreemap::deserialize_from(bitmap),
        (magic, _) => {
            return Err(Error::unsupported(format!("deletion vectors of kind {magic:02x?} are not supported")));
        }
    }
    .map_err(|_| damaged())
}
