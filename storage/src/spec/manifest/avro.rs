//! Manifests as Avro files. Fields are matched by name, since each Paimon release has its own set.

use bytes::Bytes;

use crate::Result;
use crate::avro::{BlockWriter, Codec, Decoder, Encoder, Header, Shape, damaged};

pub trait ManifestRecord: Sized {
    /// The schema that Java 1.2 writes.
    const SCHEMA: &'static str;

    fn decode(input: &mut Decoder, shape: &Shape) -> Result<Self>;

    fn encode(&self, output: &mut Encoder);
}

pub fn decode_manifest<T: ManifestRecord>(file: Bytes) -> Result<Vec<T>> {
    let mut input = Decoder::new(file);
    let header = Header::decode(&mut input)?;
    let shape = Shape::parse(&header.schema)?;
    let mut records = Vec::new();
    while !input.is_done() {
        let (count, mut block) = header.block(&mut input)?;
        for _ in 0..count {
            records.push(T::decode(&mut block, &shape)?);
        }
        if !block.is_done() {
            return Err(damaged());
        }
    }
    Ok(records)
}

/// `compression` is a value of the option `manifest.compression`.
pub fn encode_manifest<'a, T: ManifestRecord + 'a>(
    records: impl IntoIterator<Item = &'a T>,
    compression: &str,
) -> Result<Bytes> {
    let mut file = BlockWriter::new(Vec::new(), T::SCHEMA, Codec::named(compression)?, 1)?;
    for record in records {
        file.append(|output| record.encode(output))?;
    }
    Ok(file.finish()?.into())
}
