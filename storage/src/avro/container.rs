//! An Avro file: a header with the schema, then compressed blocks of records, each followed by the sync marker.

use std::io::Write;

use bytes::Bytes;
use serde_json::Value;

use super::{Codec, Decoder, Encoder, damaged};
use crate::{Error, Result};

const MAGIC: [u8; 4] = *b"Obj\x01";
const BLOCK_BYTES: usize = 256 << 10;

pub struct Header {
    pub schema: Value,
    codec: Codec,
    sync: [u8; Self::SYNC_BYTES],
}

impl Header {
    pub const SYNC_BYTES: usize = 16;

    pub fn decode(input: &mut Decoder) -> Result<Self> {
        if input.fixed()? != MAGIC {
            return Err(Error::corrupt("it is not an Avro file"));
        }
        let (mut schema, mut codec) = (Value::Null, Codec::Null);
        input.blocks(|input| {
            let (key, value) = (input.raw_slice()?.to_vec(), input.raw_slice()?);
            match &key[..] {
                b"avro.schema" => schema = serde_json::from_slice(value).map_err(Error::corrupt)?,
                b"avro.codec" => codec = Codec::named(&String::from_utf8_lossy(value)).map_err(Error::corrupt)?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(Self { schema, codec, sync: input.fixed()? })
    }

    /// The next block's number of records, and its content.
    pub fn block(&self, input: &mut Decoder) -> Result<(usize, Decoder)> {
        let (count, stored) = self.stored_block(input)?;
        let content = Decoder::new(self.decompress(&stored)?);
        Ok((content.checked_count(count)?, content))
    }

    /// The same, still compressed and with the number unchecked.
    pub fn stored_block(&self, input: &mut Decoder) -> Result<(i64, Bytes)> {
        let block = (input.raw_long()?, input.raw_bytes()?);
        self.expect_sync(input).map(|()| block)
    }

    pub fn decompress(&self, stored: &[u8]) -> Result<Bytes> {
        self.codec.decompress(stored).map(Bytes::from)
    }

    pub fn expect_sync(&self, input: &mut Decoder) -> Result<()> {
        if input.fixed()? == self.sync { Ok(()) } else { Err(damaged()) }
    }
}

pub struct BlockWriter<W> {
    output: W,
    codec: Codec,
    zstd_level: i32,
    sync: [u8; Header::SYNC_BYTES],
    block: Encoder,
    records: i64,
}

impl<W: Write> BlockWriter<W> {
    pub fn new(mut output: W, schema: &str, codec: Codec, zstd_level: i32) -> Result<Self> {
        let sync = uuid::Uuid::new_v4().into_bytes();
        let mut header = Encoder(MAGIC.to_vec());
        header.array([("avro.schema", schema), ("avro.codec", codec.name())], |header, (key, value)| {
            header.bytes(key);
            header.bytes(value);
        });
        header.0.extend(sync);
        output.write_all(&header.0)?;
        Ok(Self { output, codec, zstd_level, sync, block: Encoder::default(), records: 0 })
    }

    /// Adds the one record that `encode` writes.
    pub fn append(&mut self, encode: impl FnOnce(&mut Encoder)) -> Result<()> {
        encode(&mut self.block);
        self.records += 1;
        if self.block.0.len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    /// The output, without the records of the unfinished block.
    pub fn output(&self) -> &W {
        &self.output
    }

    pub fn buffered_bytes(&self) -> usize {
        self.block.0.capacity()
    }

    pub fn finish(mut self) -> Result<W> {
        if self.records > 0 {
            self.end_block()?;
        }
        Ok(self.output)
    }

    fn end_block(&mut self) -> Result<()> {
        let mut stored = Encoder::default();
        stored.long(std::mem::take(&mut self.records));
        stored.bytes(self.codec.compress(&self.block.0, self.zstd_level)?);
        stored.0.extend(self.sync);
        self.block.0.clear();
        Ok(self.output.write_all(&stored.0)?)
    }
}
