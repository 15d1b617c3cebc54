//! What Paimon keeps on disk, and the values that it is made of.

mod binary_row;
mod datum;
mod manifest;
mod options;
mod partition_path;
mod schema;
mod snapshot;
mod types;
mod types_json;

pub use binary_row::{BinaryRow, RowEncoder, bucket_of, hash_row};
pub use datum::Datum;
pub use manifest::{
    DataFileMeta, DeletionVectorMeta, FileIdentity, FileKind, IndexManifestEntry, ManifestEntry, ManifestMeta,
    ManifestRecord, SimpleStats, decode_manifest, encode_manifest,
};
pub use options::Options;
pub use partition_path::partition_path;
pub use schema::{BucketMode, RowKind, TableSchema};
pub use snapshot::{CommitKind, Snapshot};
pub use types::{DataField, DataType, TypeKind, arrow_schema};
