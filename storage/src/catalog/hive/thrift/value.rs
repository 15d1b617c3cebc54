//! Thrift values without a schema. A record keeps the fields that we know nothing of, so an entry that is read,
//! changed and written back loses nothing that a newer metastore put in it.

use std::collections::BTreeMap;
use std::marker::PhantomData;

pub(super) const BOOL: u8 = 2;
pub(super) const BYTE: u8 = 3;
pub(super) const DOUBLE: u8 = 4;
pub(super) const I16: u8 = 6;
pub(super) const I32: u8 = 8;
pub(super) const I64: u8 = 10;
pub(super) const BINARY: u8 = 11;
pub(super) const RECORD: u8 = 12;
pub(super) const MAP: u8 = 13;
pub(super) const SET: u8 = 14;
pub(super) const LIST: u8 = 15;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    /// A boolean or a number of this type. A double is its bits.
    Fixed(u8, i64),
    Binary(Vec<u8>),
    Record(Record),
    Map {
        key: u8,
        value: u8,
        entries: Vec<(Value, Value)>,
    },
    /// A list or a set.
    Items {
        container: u8,
        item: u8,
        items: Vec<Value>,
    },
}

impl Value {
    pub(super) fn type_code(&self) -> u8 {
        match self {
            Self::Fixed(code, _) | Self::Items { container: code, .. } => *code,
            Self::Binary(_) => BINARY,
            Self::Record(_) => RECORD,
            Self::Map { .. } => MAP,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Record(pub(super) BTreeMap<i16, Value>);

/// The number and type of a record's field.
pub struct Field<T>(i16, PhantomData<T>);

impl<T> Field<T> {
    pub const fn new(id: i16) -> Self {
        Self(id, PhantomData)
    }
}

impl Record {
    /// `None` if the field is absent, or of another type.
    pub fn find<T: Wire>(&self, field: Field<T>) -> Option<T> {
        T::from_value(self.0.get(&field.0)?.clone())
    }

    pub fn get<T: Wire + Default>(&self, field: Field<T>) -> T {
        self.find(field).unwrap_or_default()
    }

    pub fn take<T: Wire>(&mut self, field: Field<T>) -> Option<T> {
        T::from_value(self.0.remove(&field.0)?)
    }

    pub fn with<T: Wire>(mut self, field: Field<T>, value: impl Into<T>) -> Self {
        self.0.insert(field.0, value.into().into_value());
        self
    }

    /// `None` removes the field.
    pub fn with_optional<T: Wire>(mut self, field: Field<T>, value: Option<T>) -> Self {
        match value {
            Some(value) => self.0.insert(field.0, value.into_value()),
            None => self.0.remove(&field.0),
        };
        self
    }

    /// The number of the first field. In a reply, 0 is the result and any other an exception.
    pub fn first_id(&self) -> Option<i16> {
        self.0.keys().next().copied()
    }
}

/// A Rust type that stands for a Thrift type.
pub trait Wire: Sized {
    const CODE: u8;

    fn into_value(self) -> Value;

    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! fixed {
    ($($type:ty: $code:ident),*) => {$(
        impl Wire for $type {
            const CODE: u8 = $code;

            fn into_value(self) -> Value {
                Value::Fixed($code, i64::from(self))
            }

            fn from_value(value: Value) -> Option<Self> {
                if let Value::Fixed($code, number) = value { Self::try_from(number).ok() } else { None }
            }
        }
    )*};
}
fixed!(i16: I16, i32: I32, i64: I64);

impl Wire for bool {
    const CODE: u8 = BOOL;

    fn into_value(self) -> Value {
        Value::Fixed(BOOL, self.into())
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Fixed(BOOL, number) = value { Some(number != 0) } else { None }
    }
}

impl Wire for String {
    const CODE: u8 = BINARY;

    fn into_value(self) -> Value {
        Value::Binary(self.into_bytes())
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Binary(bytes) = value { Self::from_utf8(bytes).ok() } else { None }
    }
}

impl Wire for Record {
    const CODE: u8 = RECORD;

    fn into_value(self) -> Value {
        Value::Record(self)
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Record(record) = value { Some(record) } else { None }
    }
}

impl<T: Wire> Wire for Vec<T> {
    const CODE: u8 = LIST;

    fn into_value(self) -> Value {
        Value::Items { container: LIST, item: T::CODE, items: self.into_iter().map(T::into_value).collect() }
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Items { items, .. } = value { items.into_iter().map(T::from_value).collect() } else { None }
    }
}

impl<K: Wire + Ord, V: Wire> Wire for BTreeMap<K, V> {
    const CODE: u8 = MAP;

    fn into_value(self) -> Value {
        let entries = self.into_iter().map(|(key, value)| (key.into_value(), value.into_value())).collect();
        Value::Map { key: K::CODE, value: V::CODE, entries }
    }

    fn from_value(value: Value) -> Option<Self> {
        let Value::Map { entries, .. } = value else { return None };
        entries.into_iter().map(|(key, value)| K::from_value(key).zip(V::from_value(value))).collect()
    }
}
