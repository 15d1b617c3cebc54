//! Building a batch from records, a column at a time. With no records, the same code gives the schema.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow::datatypes::{Field, Schema};

use crate::Result;

pub struct Columns<'a, T> {
    records: &'a [T],
    fields: Vec<Field>,
    arrays: Vec<ArrayRef>,
}

impl<'a, T> Columns<'a, T> {
    pub fn of(records: &'a [T]) -> Self {
        Self { records, fields: Vec::new(), arrays: Vec::new() }
    }

    pub fn int(self, name: &str, value: impl Fn(&'a T) -> i32) -> Self {
        let array = Int32Array::from_iter_values(self.records.iter().map(value));
        self.with(name, array)
    }

    pub fn long<V: Into<Option<i64>>>(self, name: &str, value: impl Fn(&'a T) -> V) -> Self {
        let array: Int64Array = self.records.iter().map(|record| value(record).into()).collect();
        self.with(name, array)
    }

    pub fn text<V: AsRef<str>>(self, name: &str, value: impl Fn(&'a T) -> V) -> Self {
        self.optional_text(name, |record| Some(value(record)))
    }

    pub fn optional_text<V: AsRef<str>>(self, name: &str, value: impl Fn(&'a T) -> Option<V>) -> Self {
        let array: StringArray = self.records.iter().map(value).collect();
        self.with(name, array)
    }

    pub fn millis<V: Into<Option<i64>>>(self, name: &str, value: impl Fn(&'a T) -> V) -> Self {
        self.micros(name, |record| value(record).into()?.checked_mul(1000))
    }

    pub fn micros(self, name: &str, value: impl Fn(&'a T) -> Option<i64>) -> Self {
        let array: TimestampMicrosecondArray = self.records.iter().map(value).collect();
        self.with(name, array)
    }

    pub fn with(mut self, name: &str, array: impl Array + 'static) -> Self {
        self.fields.push(Field::new(name, array.data_type().clone(), true));
        self.arrays.push(Arc::new(array));
        self
    }

    pub fn finish(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(Arc::new(Schema::new(self.fields)), self.arrays)?)
    }
}
