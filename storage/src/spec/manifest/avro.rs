//! The Avro container and the few Avro types that manifests use.
//!
//! Planning a large table decodes a hundred thousand records, and every commit writes three files. A general
//! Avro library builds and validates a schema for each file and copies each field; here rows stay slices of
//! their block. Fields are matched by name, since each Paimon release has its own set.

use apache_avro::{Codec, DeflateSettings, ZstandardSettings};
use bytes::Bytes;
use serde_json::Value;

use crate::{Error, Result};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_SIZE: usize = 16;
const BLOCK_SIZE: usize = 256 << 10;

pub trait ManifestRecord: Sized {
    /// The schema that Java 1.2 writes.
    const SCHEMA: &'static str;

    fn decode(input: &mut Decoder, shape: &Shape) -> Result<Self>;

    fn encode(&self, output: &mut Encoder);
}

pub fn decode_manifest<T: ManifestRecord>(file: Bytes) -> Result<Vec<T>> {
    let mut input = Decoder { data: file, position: 0 };
    if input.take(MAGIC.len())? != MAGIC {
        return Err(Error::corrupt("it is not an Avro file"));
    }
    let (mut shape, mut codec) = (Shape::Null, Codec::Null);
    input.blocks(|input| {
        let (key, value) = (input.raw_bytes()?, input.raw_bytes()?);
        match &key[..] {
            b"avro.schema" => shape = Shape::parse(&serde_json::from_slice(&value).map_err(Error::corrupt)?)?,
            b"avro.codec" => codec = codec_named(&String::from_utf8_lossy(&value))?,
            _ => {}
        }
        Ok(())
    })?;
    let sync = input.take(SYNC_SIZE)?;
    let mut records = Vec::new();
    while input.position < input.data.len() {
        let count = input.raw_long()?;
        let mut data = input.raw_bytes()?.to_vec();
        if input.take(SYNC_SIZE)? != sync {
            return Err(damaged());
        }
        codec.decompress(&mut data).map_err(Error::corrupt)?;
        data.shrink_to_fit();
        let mut block = Decoder { data: data.into(), position: 0 };
        for _ in 0..block.checked_count(count)? {
            records.push(T::decode(&mut block, &shape)?);
        }
        if block.position != block.data.len() {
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
    let codec = codec_named(compression)?;
    let sync = uuid::Uuid::new_v4().into_bytes();
    let mut file = Encoder(MAGIC.to_vec());
    file.array([("avro.schema", T::SCHEMA), ("avro.codec", codec.into())], |file, (key, value)| {
        file.bytes(key);
        file.bytes(value);
    });
    file.0.extend(sync);
    let mut records = records.into_iter().peekable();
    while records.peek().is_some() {
        let (mut block, mut count) = (Encoder(Vec::new()), 0);
        while block.0.len() < BLOCK_SIZE
            && let Some(record) = records.next()
        {
            record.encode(&mut block);
            count += 1;
        }
        codec.compress(&mut block.0).map_err(Error::internal)?;
        file.long(count);
        file.bytes(&block.0);
        file.0.extend(sync);
    }
    Ok(file.0.into())
}

fn codec_named(name: &str) -> Result<Codec> {
    match name.to_ascii_lowercase().as_str() {
        "null" | "none" | "uncompressed" => Ok(Codec::Null),
        "zstd" | "zstandard" => Ok(Codec::Zstandard(ZstandardSettings::new(1))),
        "snappy" => Ok(Codec::Snappy),
        "deflate" => Ok(Codec::Deflate(DeflateSettings::default())),
        other => Err(Error::unsupported(format!("manifest.compression '{other}' is not supported"))),
    }
}

fn damaged() -> Error {
    Error::corrupt("its Avro data is damaged")
}

/// As much of a writer's schema as decoding needs.
pub enum Shape {
    Null,
    Long,
    Bytes,
    Fixed(usize),
    Array(Box<Shape>),
    Map(Box<Shape>),
    Union(Vec<Shape>),
    Record(Vec<(String, Shape)>),
}

impl Shape {
    fn parse(schema: &Value) -> Result<Self> {
        if let Some(branches) = schema.as_array() {
            return branches.iter().map(Self::parse).collect::<Result<_>>().map(Self::Union);
        }
        Ok(match schema.as_str().or(schema["type"].as_str()).unwrap_or_default() {
            "null" => Self::Null,
            "int" | "long" | "boolean" | "enum" => Self::Long,
            "bytes" | "string" => Self::Bytes,
            "float" => Self::Fixed(4),
            "double" => Self::Fixed(8),
            "array" => Self::Array(Box::new(Self::parse(&schema["items"])?)),
            "map" => Self::Map(Box::new(Self::parse(&schema["values"])?)),
            "record" => {
                let field = |f: &Value| Ok((f["name"].as_str().ok_or_else(damaged)?.into(), Self::parse(&f["type"])?));
                Self::Record(schema["fields"].as_array().ok_or_else(damaged)?.iter().map(field).collect::<Result<_>>()?)
            }
            other => return Err(Error::corrupt(format!("its schema has the unknown Avro type '{other}'"))),
        })
    }
}

/// Each typed read takes the writer's shape of the value, and gives `None` for a NULL.
pub struct Decoder {
    data: Bytes,
    position: usize,
}

impl Decoder {
    fn take(&mut self, size: usize) -> Result<Bytes> {
        let end = self.position.checked_add(size).filter(|&end| end <= self.data.len()).ok_or_else(damaged)?;
        Ok(self.data.slice(std::mem::replace(&mut self.position, end)..end))
    }

    fn raw_long(&mut self) -> Result<i64> {
        let mut zigzag = 0u64;
        for (index, &byte) in self.data[self.position..].iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.position += index + 1;
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(damaged())
    }

    fn raw_bytes(&mut self) -> Result<Bytes> {
        let size = self.raw_long()?;
        self.take(size as usize)
    }

    /// No item of a manifest takes less than a byte.
    fn checked_count(&self, count: i64) -> Result<usize> {
        usize::try_from(count).ok().filter(|&count| count <= self.data.len() - self.position).ok_or_else(damaged)
    }

    fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = match self.raw_long()? {
                0 => return Ok(()),
                // A negative count is followed by the block's size.
                count @ ..0 => self.raw_long().map(|_| count.wrapping_neg())?,
                count => count,
            };
            (0..self.checked_count(count)?).try_for_each(|_| item(self))?;
        }
    }

    fn branch<'s>(&mut self, shape: &'s Shape) -> Result<&'s Shape> {
        match shape {
            Shape::Union(branches) => branches.get(self.raw_long()? as usize).ok_or_else(damaged),
            plain => Ok(plain),
        }
    }

    pub fn long(&mut self, shape: &Shape) -> Result<Option<i64>> {
        match self.branch(shape)? {
            Shape::Null => Ok(None),
            Shape::Long => self.raw_long().map(Some),
            _ => Err(damaged()),
        }
    }

    pub fn int(&mut self, shape: &Shape) -> Result<Option<i32>> {
        self.long(shape)?.map(|value| value.try_into().map_err(|_| damaged())).transpose()
    }

    pub fn bytes(&mut self, shape: &Shape) -> Result<Option<Bytes>> {
        match self.branch(shape)? {
            Shape::Null => Ok(None),
            Shape::Bytes => self.raw_bytes().map(Some),
            _ => Err(damaged()),
        }
    }

    pub fn string(&mut self, shape: &Shape) -> Result<Option<String>> {
        self.bytes(shape)?.map(|bytes| str::from_utf8(&bytes).map(str::to_owned).map_err(|_| damaged())).transpose()
    }

    pub fn array<T>(
        &mut self,
        shape: &Shape,
        mut item: impl FnMut(&mut Self, &Shape) -> Result<T>,
    ) -> Result<Option<Vec<T>>> {
        match self.branch(shape)? {
            Shape::Null => Ok(None),
            Shape::Array(shape) => {
                let mut items = Vec::new();
                self.blocks(|input| item(input, shape).map(|value| items.push(value)))?;
                Ok(Some(items))
            }
            _ => Err(damaged()),
        }
    }

    /// Calls `field` with each field's name; it must read or skip the value.
    pub fn record<T: Default>(
        &mut self,
        shape: &Shape,
        mut field: impl FnMut(&mut T, &str, &mut Self, &Shape) -> Result<()>,
    ) -> Result<T> {
        let Shape::Record(fields) = self.branch(shape)? else { return Err(damaged()) };
        let mut record = T::default();
        fields.iter().try_for_each(|(name, shape)| field(&mut record, name, self, shape))?;
        Ok(record)
    }

    pub fn skip(&mut self, shape: &Shape) -> Result<()> {
        match self.branch(shape)? {
            Shape::Null => Ok(()),
            Shape::Long => self.raw_long().map(drop),
            Shape::Bytes => self.raw_bytes().map(drop),
            Shape::Fixed(size) => self.take(*size).map(drop),
            Shape::Array(item) => self.blocks(|input| input.skip(item)),
            Shape::Map(value) => self.blocks(|input| input.raw_bytes().and_then(|_| input.skip(value))),
            Shape::Record(fields) => fields.iter().try_for_each(|(_, shape)| self.skip(shape)),
            Shape::Union(_) => Err(damaged()),
        }
    }
}

pub struct Encoder(Vec<u8>);

impl Encoder {
    pub fn long(&mut self, value: impl Into<i64>) {
        let value = value.into();
        let mut zigzag = (value << 1 ^ value >> 63) as u64;
        while zigzag >= 0x80 {
            self.0.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.0.push(zigzag as u8);
    }

    pub fn bytes(&mut self, value: impl AsRef<[u8]>) {
        self.long(value.as_ref().len() as i64);
        self.0.extend_from_slice(value.as_ref());
    }

    /// A union of null and one type, in that order.
    pub fn optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.long(value.is_some());
        if let Some(value) = value {
            write(self, value);
        }
    }

    pub fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        let items = items.into_iter();
        if items.len() > 0 {
            self.long(items.len() as i64);
            items.for_each(|item| write(self, item));
        }
        self.long(0);
    }
}
