//! What all tables of a process share.

use std::sync::Arc;

use crate::Result;
use crate::cache::Cache;
use crate::commit::Committers;
use crate::write::Budget;

#[derive(Debug, Clone)]
pub struct StorageConfig {
    /// The budget for manifests, footers, survivor bitmaps and decoded columns.
    pub cache_bytes: u64,
    /// The budget for rows that writers have not yet put in files.
    pub write_buffer_bytes: u64,
}

impl Default for StorageConfig {
    fn default() -> Self {
        Self { cache_bytes: 2 << 30, write_buffer_bytes: 1 << 30 }
    }
}

pub struct Storage {
    pub(crate) cache: Cache,
    pub(crate) write_budget: Arc<Budget>,
    pub(crate) committers: Committers,
}

impl Storage {
    pub fn new(config: &StorageConfig) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            cache: Cache::new(config.cache_bytes)?,
            write_budget: Budget::new(config.write_buffer_bytes as usize),
            committers: Committers::default(),
        }))
    }

    /// Bytes that the cache holds now.
    pub fn cached_bytes(&self) -> u64 {
        self.cache.size()
    }
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}
