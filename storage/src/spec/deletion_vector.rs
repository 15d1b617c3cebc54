//! Deletion vectors: the row numbers of a data file that no longer count.
//!
//! An index file is a version byte and then, for each vector, a big-endian length, a magic number, a Roaring
//! bitmap and a big-endian CRC-32 of the last two.

use roaring::{RoaringBitmap, RoaringTreemap};

use crate::{Error, Result};

/// Java writes the first big-endian and the second little-endian.
const MAGIC_32: [u8; 4] = 1_581_511_376u32.to_be_bytes();
const MAGIC_64: [u8; 4] = 1_681_511_377u32.to_le_bytes();

fn damaged() -> Error {
    Error::corrupt("a deletion vector is damaged")
}

fn checksum(payload: &[u8]) -> [u8; 4] {
    let mut checksum = flate2::Crc::new();
    checksum.update(payload);
    checksum.sum().to_be_bytes()
}

/// Returns a vector from its length word to its checksum, and the length that an index manifest records for it.
pub fn encode_deletion_vector(mut rows: RoaringTreemap, wide: bool) -> Result<(Vec<u8>, i32)> {
    rows.optimize();
    let mut payload = Vec::from(if wide { MAGIC_64 } else { MAGIC_32 });
    if wide {
        rows.serialize_into(&mut payload)?;
    } else if rows.max().is_some_and(|last| last > i32::MAX as u64) {
        return Err(Error::unsupported("a file of over 2^31 rows needs 'deletion-vectors.bitmap64'"));
    } else {
        rows.bitmaps().next().map_or(&RoaringBitmap::new(), |(_, low)| low).serialize_into(&mut payload)?;
    }
    let bytes = [&(payload.len() as u32).to_be_bytes(), payload.as_slice(), &checksum(&payload)].concat();
    let length = if wide { bytes.len() } else { payload.len() };
    Ok((bytes, length as i32))
}

/// The vector whose length word starts `bytes`, up to the end of its checksum.
pub fn stored_deletion_vector(bytes: &[u8]) -> Result<&[u8]> {
    let length = bytes.first_chunk().ok_or_else(damaged)?;
    bytes.get(..u32::from_be_bytes(*length) as usize + 8).ok_or_else(damaged)
}

/// Decodes the vector whose length word starts `bytes`. What follows it is ignored.
pub fn decode_deletion_vector(bytes: &[u8]) -> Result<RoaringTreemap> {
    let (payload, stored) = stored_deletion_vector(bytes)?[4..].split_last_chunk().ok_or_else(damaged)?;
    if *stored != checksum(payload) {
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
