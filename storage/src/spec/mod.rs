//! What Paimon keeps on disk, and the values that it is made of.

mod binary_row;
mod datum;
mod definition;
mod deletion_vector;
mod manifest;
mod options;
mod partition_path;
mod schema;
mod schema_change;
mod snapshot;
mod types;
mod types_json;
mod validation;

pub use binary_row::{BinaryRow, RowEncoder, bucket_of, hash_row};
pub use datum::Datum;
pub(crate) use definition::number_field;
pub use definition::{TableDefinition, find_field};
pub use deletion_vector::{decode_deletion_vector, encode_deletion_vector, stored_deletion_vector};
pub use manifest::{
    DataFileMeta, DeletionVectorMeta, FileIdentity, FileKind, IndexManifestEntry, Manifest, ManifestEntry,
    ManifestMeta, ManifestRecord, SimpleStats, decode_manifest, encode_manifest,
};
pub use options::{Options, check_option, known_options, parse_duration, parse_size};
pub use partition_path::{escape_partition_name, partition_path, partition_spec};
pub use schema::{BucketMode, POSTPONED_BUCKET, RowKind, TableSchema};
pub use schema_change::{ColumnChange, Position, SchemaChange};
pub use snapshot::{CommitKind, Snapshot};
pub use types::{DataField, DataType, TypeKind, arrow_schema};
pub use validation::MAX_TYPE_DEPTH;
