//! The folder that holds a partition.

use super::{BinaryRow, TableSchema};
use crate::{Error, Result};

/// `k1=v1/k2=v2/`, or nothing for a table without partitions.
pub fn partition_path(schema: &TableSchema, _partition: &BinaryRow) -> Result<String> {
    if schema.partition_keys.is_empty() { Ok(String::new()) } else { Err(Error::unsupported("partitions")) }
}
