//! A table's schema file, and the layout of rows that follows from it.

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::{DataField, DataType, Options, TypeKind, arrow_schema};
use crate::{Error, Result};

/// Where rows wait, unsorted and unseen, until a compaction gives them a real bucket.
pub const POSTPONED_BUCKET: i32 = -2;
const KEY_FIELD_ID_START: i32 = i32::MAX / 2;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableSchema {
    #[serde(default)]
    pub version: i32,
    pub id: i64,
    pub fields: Vec<DataField>,
    pub highest_field_id: i32,
    pub partition_keys: Vec<String>,
    pub primary_keys: Vec<String>,
    pub options: Options,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(default)]
    pub time_millis: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BucketMode {
    /// The bucket key's hash picks one of this many buckets.
    Fixed(i32),
    /// An append table, all in bucket 0.
    Unaware,
    /// An index remembers the bucket of each key's hash.
    Dynamic,
    /// Dynamic, and a key can move between partitions.
    CrossPartition,
    Postponed,
}

/// What a stored row of a primary-key table does to its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(i8)]
pub enum RowKind {
    Insert = 0,
    UpdateBefore = 1,
    UpdateAfter = 2,
    Delete = 3,
}

impl RowKind {
    pub fn is_retraction(stored: i8) -> bool {
        stored & 1 == 1
    }
}

impl TableSchema {
    pub const VERSION: i32 = 3;

    pub fn from_json(json: &[u8]) -> Result<Self> {
        let mut schema: Self = serde_json::from_slice(json).map_err(|error| {
            let message = error.to_string();
            if message.contains("is not supported") { Error::unsupported(message) } else { Error::corrupt(message) }
        })?;
        // Older releases had other defaults, and did not write them down.
        for (last_version, key, value) in [(1, "bucket", "1"), (2, "file.format", "orc")] {
            if schema.version <= last_version {
                schema.options.0.entry(key.into()).or_insert_with(|| value.into());
            }
        }
        Ok(schema)
    }

    pub fn to_json(&self) -> Result<Vec<u8>> {
        serde_json::to_vec_pretty(self).map_err(Error::internal)
    }

    pub fn to_arrow(&self) -> SchemaRef {
        arrow_schema(&self.fields)
    }

    pub fn has_primary_key(&self) -> bool {
        !self.primary_keys.is_empty()
    }

    /// The positions in `fields` of these exact names.
    pub fn positions<S: AsRef<str>>(&self, names: impl IntoIterator<Item = S>) -> Result<Vec<usize>> {
        let position = |name: S| {
            let name = name.as_ref();
            let found = self.fields.iter().position(|field| field.name == name);
            found.ok_or_else(|| Error::invalid(format!("the table has no column `{name}`")))
        };
        names.into_iter().map(position).collect()
    }

    pub fn partition_columns(&self) -> Result<Vec<usize>> {
        self.positions(&self.partition_keys)
    }

    /// The primary key without partition columns: what files are sorted by.
    pub fn key_columns(&self) -> Result<Vec<usize>> {
        self.positions(self.primary_keys.iter().filter(|key| !self.partition_keys.contains(key)))
    }

    pub fn bucket_key_columns(&self) -> Result<Vec<usize>> {
        let names = self.options.list("bucket-key");
        if names.is_empty() { self.key_columns() } else { self.positions(names) }
    }

    /// The types of the fields at these positions.
    pub fn types_of(&self, columns: &[usize]) -> Vec<TypeKind> {
        columns.iter().map(|&column| self.fields[column].data_type.kind.clone()).collect()
    }

    pub fn bucket_mode(&self) -> Result<BucketMode> {
        Ok(match self.options.parse("bucket")?.unwrap_or(-1) {
            buckets @ 1.. => BucketMode::Fixed(buckets),
            -2 => BucketMode::Postponed,
            -1 if !self.has_primary_key() => BucketMode::Unaware,
            -1 if self.partition_keys.iter().all(|key| self.primary_keys.contains(key)) => BucketMode::Dynamic,
            -1 => BucketMode::CrossPartition,
            other => return Err(Error::invalid(format!("option 'bucket' cannot be {other}"))),
        })
    }

    /// The columns of a data file: keys, sequence number and kind under a primary key, and then the table's.
    pub fn file_fields(&self) -> Result<Vec<DataField>> {
        let mut fields = Vec::new();
        if self.has_primary_key() {
            for key in self.key_columns()?.into_iter().map(|column| &self.fields[column]) {
                let name = format!("_KEY_{}", key.name);
                fields.push(DataField::new(KEY_FIELD_ID_START.wrapping_add(key.id), name, key.data_type.clone()));
            }
            fields.extend([DataField::sequence_number(), DataField::value_kind()]);
        }
        fields.extend(self.fields.iter().cloned());
        Ok(fields)
    }
}

impl DataField {
    pub const SEQUENCE_NUMBER_ID: i32 = i32::MAX - 1;
    pub const VALUE_KIND_ID: i32 = i32::MAX - 2;
    pub const ROW_KIND_ID: i32 = i32::MAX - 4;
    /// No file has this field: a scan makes it up.
    pub const ROW_POSITION_ID: i32 = i32::MAX - 100;

    pub fn sequence_number() -> Self {
        Self::new(Self::SEQUENCE_NUMBER_ID, "_SEQUENCE_NUMBER", DataType::required(TypeKind::BigInt))
    }

    pub fn value_kind() -> Self {
        Self::new(Self::VALUE_KIND_ID, "_VALUE_KIND", DataType::required(TypeKind::TinyInt))
    }
}
