//! Avro's binary encoding of single values.

use bytes::Bytes;
use serde_json::Value;

use crate::{Error, Result, varint};

#[cold]
pub fn damaged() -> Error {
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
    pub fn parse(schema: &Value) -> Result<Self> {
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
    pub fn new(data: Bytes) -> Self {
        Self { data, position: 0 }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    pub fn is_done(&self) -> bool {
        self.position == self.data.len()
    }

    #[inline]
    pub fn take(&mut self, size: usize) -> Result<&[u8]> {
        let bytes = self.data[self.position..].get(..size).ok_or_else(damaged)?;
        self.position += size;
        Ok(bytes)
    }

    #[inline]
    pub fn fixed<const SIZE: usize>(&mut self) -> Result<[u8; SIZE]> {
        self.take(SIZE)?.try_into().map_err(|_| damaged())
    }

    #[inline]
    pub fn raw_long(&mut self) -> Result<i64> {
        let mut zigzag = 0u64;
        for (index, &byte) in self.data[self.position..].iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.position += index + 1;
                return Ok(varint::unzigzag(zigzag));
            }
        }
        Err(damaged())
    }

    #[inline]
    pub fn raw_slice(&mut self) -> Result<&[u8]> {
        let size = self.raw_long()?;
        self.take(size as usize)
    }

    pub fn raw_bytes(&mut self) -> Result<Bytes> {
        let size = self.raw_slice()?.len();
        Ok(self.data.slice(self.position - size..self.position))
    }

    /// No item that Paimon writes takes less than a byte.
    pub fn checked_count(&self, count: i64) -> Result<usize> {
        usize::try_from(count).ok().filter(|&count| count <= self.data.len() - self.position).ok_or_else(damaged)
    }

    /// Calls `item` for each item of an array or map.
    pub fn blocks(&mut self, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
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

    #[inline]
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

    #[inline]
    pub fn skip(&mut self, shape: &Shape) -> Result<()> {
        match self.branch(shape)? {
            Shape::Null => Ok(()),
            Shape::Long => self.raw_long().map(drop),
            Shape::Bytes => self.raw_slice().map(drop),
            other => self.skip_composite(other),
        }
    }

    /// Apart, so that the simple cases can be inlined into its loops.
    #[inline(never)]
    fn skip_composite(&mut self, shape: &Shape) -> Result<()> {
        match shape {
            Shape::Null | Shape::Long | Shape::Bytes => self.skip(shape),
            Shape::Fixed(size) => self.take(*size).map(drop),
            Shape::Array(item) => self.blocks(|input| input.skip(item)),
            Shape::Map(value) => self.blocks(|input| input.skip(&Shape::Bytes).and_then(|()| input.skip(value))),
            Shape::Record(fields) => fields.iter().try_for_each(|(_, shape)| self.skip(shape)),
            Shape::Union(_) => Err(damaged()),
        }
    }
}

#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn into_bytes(self) -> Bytes {
        self.0.into_boxed_slice().into()
    }

    pub fn long(&mut self, value: impl Into<i64>) {
        varint::write(varint::zigzag(value.into()), &mut self.0);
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
