//! `record-level.expire-time`: compaction drops the rows whose own time is too long ago.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType as ArrowType;

use crate::scan::SplitFile;
use crate::spec::{Datum, TableSchema, TypeKind};
use crate::{Error, Result};

/// From here on, Java takes a number for milliseconds instead of seconds.
const FIRST_MILLISECONDS: i64 = 1_000_000_000_000;

#[derive(Debug, Clone)]
pub(super) struct Expiry {
    column: usize,
    field_id: i32,
    /// In seconds since 1970.
    oldest_kept: i64,
}

impl Expiry {
    pub fn new(schema: &TableSchema) -> Result<Option<Self>> {
        let lifetime = schema.options.duration("record-level.expire-time")?;
        let Some(lifetime) = lifetime.filter(|_| schema.has_primary_key()) else { return Ok(None) };
        let is_time = |column: &usize| {
            let kind = &schema.fields[*column].data_type.kind;
            matches!(kind, TypeKind::Int | TypeKind::BigInt)
                || matches!(schema.fields[*column].data_type.to_arrow(), ArrowType::Timestamp(..))
        };
        let named = schema.positions(schema.options.get("record-level.time-field"))?;
        let column = named.into_iter().find(is_time).ok_or_else(|| {
            Error::invalid("'record-level.time-field' must name a column of type INT, BIGINT or TIMESTAMP")
        })?;
        let oldest_kept = chrono::Utc::now().timestamp().saturating_sub_unsigned(lifetime.as_secs());
        Ok(Some(Self { column, field_id: schema.fields[column].id, oldest_kept }))
    }

    pub fn has_expired(&self, columns: &[ArrayRef], row: usize) -> Result<bool> {
        Ok(self.is_past(&Datum::from_array(&columns[self.column], row)?))
    }

    /// Whether the file's statistics show a row that has expired.
    pub fn affects(&self, file: &SplitFile) -> bool {
        let (meta, fields) = (&file.entry.file, &file.schema.fields);
        let earliest = || {
            let column = fields.iter().position(|field| field.id == self.field_id)?;
            let position = match &meta.value_stats_columns {
                Some(names) => names.iter().position(|name| *name == fields[column].name)?,
                None => column,
            };
            meta.value_stats.min.get(position, &fields[column].data_type.kind).ok()
        };
        earliest().is_some_and(|time| self.is_past(&time))
    }

    fn is_past(&self, time: &Datum) -> bool {
        match *time {
            Datum::Int(millis @ FIRST_MILLISECONDS..) => millis / 1000 < self.oldest_kept,
            Datum::Int(seconds) => seconds < self.oldest_kept,
            Datum::Timestamp(nanos) => nanos / 1_000_000_000 < self.oldest_kept.into(),
            _ => false,
        }
    }
}
