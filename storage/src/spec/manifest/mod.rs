//! Manifest lists, manifests and index manifests: the Avro files that say which files a snapshot holds.

mod avro;
mod records;
mod stored;

use bytes::Bytes;

pub use self::avro::{ManifestRecord, decode_manifest, encode_manifest};
pub use self::stored::Manifest;
use super::BinaryRow;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum FileKind {
    #[default]
    Add,
    Delete,
}

/// Bounds and null counts per column. A NULL bound is unknown unless every row is NULL.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SimpleStats {
    pub min: BinaryRow,
    pub max: BinaryRow,
    pub null_counts: Vec<Option<i64>>,
}

/// A record of a manifest list.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ManifestMeta {
    pub file_name: String,
    pub file_size: i64,
    pub added_files: i64,
    pub deleted_files: i64,
    pub partition_stats: SimpleStats,
    pub schema_id: i64,
    pub min_bucket: Option<i32>,
    pub max_bucket: Option<i32>,
    pub min_level: Option<i32>,
    pub max_level: Option<i32>,
}

/// A record of a manifest.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ManifestEntry {
    pub kind: FileKind,
    pub partition: BinaryRow,
    pub bucket: i32,
    pub total_buckets: i32,
    pub file: DataFileMeta,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DataFileMeta {
    pub file_name: String,
    pub file_size: i64,
    pub row_count: i64,
    pub min_key: BinaryRow,
    pub max_key: BinaryRow,
    pub key_stats: SimpleStats,
    pub value_stats: SimpleStats,
    pub min_sequence_number: i64,
    pub max_sequence_number: i64,
    pub schema_id: i64,
    pub level: i32,
    pub extra_files: Vec<String>,
    pub creation_time_millis: Option<i64>,
    /// Rows that are retractions. `None` is unknown.
    pub delete_row_count: Option<i64>,
    pub embedded_index: Option<Bytes>,
    /// 0 for a write, 1 for a compaction.
    pub file_source: Option<i32>,
    /// The columns of `value_stats`, by their names in the file's schema. `None` is all of them.
    pub value_stats_columns: Option<Vec<String>>,
    pub external_path: Option<String>,
}

/// What a DELETE entry must share with the ADD entry that it cancels.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct FileIdentity<'a> {
    file_name: &'a str,
    partition: &'a BinaryRow,
    bucket: i32,
    level: i32,
    extra_files: &'a [String],
    embedded_index: Option<&'a Bytes>,
    external_path: Option<&'a str>,
}

impl ManifestEntry {
    pub fn identity(&self) -> FileIdentity<'_> {
        FileIdentity {
            file_name: &self.file.file_name,
            partition: &self.partition,
            bucket: self.bucket,
            level: self.file.level,
            extra_files: &self.file.extra_files,
            embedded_index: self.file.embedded_index.as_ref(),
            external_path: self.file.external_path.as_deref(),
        }
    }
}

/// A record of an index manifest.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct IndexManifestEntry {
    pub kind: FileKind,
    pub partition: BinaryRow,
    pub bucket: i32,
    /// `HASH` or `DELETION_VECTORS`.
    pub index_type: String,
    pub file_name: String,
    pub file_size: i64,
    pub row_count: i64,
    pub deletion_vectors: Option<Vec<DeletionVectorMeta>>,
}

/// Where in an index file the deletion vector of one data file is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct DeletionVectorMeta {
    pub data_file: String,
    pub offset: i32,
    pub length: i32,
    pub cardinality: Option<i64>,
}
