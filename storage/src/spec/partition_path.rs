//! The folder that holds a partition. Manifests do not record it, so it must be the very name that Java computes.

use std::fmt::Write;

use chrono::{DateTime, Datelike, NaiveDateTime, Timelike};

use super::{BinaryRow, Datum, TableSchema, TypeKind};
use crate::evolve::text;
use crate::{Error, Result};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// `k1=v1/k2=v2/`, or nothing for a table without partitions.
pub fn partition_path(schema: &TableSchema, partition: &BinaryRow) -> Result<String> {
    let mut path = String::new();
    for (key, value) in partition_spec(schema, partition)? {
        let _ = write!(path, "{}={}/", escape_partition_name(&key), escape_partition_name(&value));
    }
    Ok(path)
}

/// Each partition key with its value, as catalogs know them.
pub fn partition_spec(schema: &TableSchema, partition: &BinaryRow) -> Result<Vec<(String, String)>> {
    let mut spec = Vec::new();
    let legacy = !schema.options.is("partition.legacy-name", "false");
    for (index, column) in schema.partition_columns()?.into_iter().enumerate() {
        let field = &schema.fields[column];
        let kind = &field.data_type.kind;
        if legacy && matches!(kind, TypeKind::Binary(_) | TypeKind::VarBinary(_)) {
            // Java names the folder after the array's address in memory.
            return Err(Error::unsupported("a binary partition key with 'partition.legacy-name' is not supported"));
        }
        let value = partition.get(index, kind)?;
        let text = if legacy { value.legacy_text(kind)? } else { value.cast_text(kind)? };
        let default = || schema.options.get("partition.default-name").unwrap_or("__DEFAULT_PARTITION__");
        let name = text.as_deref().filter(|text| !text.chars().all(is_java_whitespace)).unwrap_or_else(default);
        spec.push((field.name.clone(), name.to_owned()));
    }
    Ok(spec)
}

/// Percent-encodes the characters that cannot stand in a partition's folder name.
pub fn escape_partition_name(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{}[]^".contains(c) {
            let _ = write!(escaped, "%{:02X}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Java counts the separator controls as white space, and not the spaces that do not break.
fn is_java_whitespace(c: char) -> bool {
    matches!(c, '\x1c'..='\x1f') || c.is_whitespace() && !matches!(c, '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}')
}

impl Datum {
    /// The value as Paimon casts it to a string, with instants in UTC. `None` is NULL.
    pub fn cast_text(&self, kind: &TypeKind) -> Result<Option<String>> {
        Ok(Some(match (self, kind) {
            (Self::Null, _) => return Ok(None),
            (Self::Boolean(value), _) => value.to_string(),
            (&Self::Int(days), TypeKind::Date) => text::date(days as i32),
            (&Self::Int(millis), &TypeKind::Time(precision)) => text::time(millis as i32, precision),
            (Self::Int(value), _) => value.to_string(),
            (&Self::Float(value), TypeKind::Float) => text::float(value as f32),
            (&Self::Float(value), _) => text::double(value),
            (&Self::Decimal(unscaled), &TypeKind::Decimal { scale, .. }) => plain_decimal(unscaled, scale.into()),
            (&Self::Timestamp(nanos), &(TypeKind::Timestamp(precision) | TypeKind::TimestampLtz(precision))) => {
                text::timestamp(date_time(nanos)?, precision)
            }
            (Self::Bytes(bytes), _) => String::from_utf8_lossy(bytes).into_owned(),
            _ => return Err(Error::internal(format!("{self:?} is not a value of type {kind}"))),
        }))
    }

    /// The value as Java prints its own form of it: a date in days, a time in milliseconds, a timestamp in ISO 8601.
    pub fn legacy_text(&self, kind: &TypeKind) -> Result<Option<String>> {
        match *self {
            Self::Int(value) => Ok(Some(value.to_string())),
            Self::Timestamp(nanos) => Ok(Some(iso_date_time(date_time(nanos)?))),
            _ => self.cast_text(kind),
        }
    }
}

fn plain_decimal(unscaled: i128, scale: usize) -> String {
    let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{}{whole}{}{fraction}", if unscaled < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
}

fn date_time(nanos: i128) -> Result<NaiveDateTime> {
    let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok();
    seconds
        .and_then(|seconds| DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32))
        .map(|instant| instant.naive_utc())
        .ok_or_else(|| Error::invalid(format!("the timestamp {nanos} ns after 1970 is out of range")))
}

/// Zero seconds are left out, and a fraction has 3, 6 or 9 digits.
fn iso_date_time(value: NaiveDateTime) -> String {
    let time = if value.second() == 0 && value.nanosecond() == 0 { "%H:%M" } else { "%H:%M:%S%.f" };
    let year = match value.year() {
        year @ 0..=9999 => format!("{year:04}"),
        year => format!("{year:+05}"),
    };
    format!("{year}-{}T{}", value.format("%m-%d"), value.format(time))
}
