//! What all tables of a process share.

use std::sync::Arc;

use crate::Result;
use crate::cache::Cache;

#[derive(Debug, Clone)]
pub struct StorageConfig {
    /// The budget for manifests, footers, survivor bitmaps and decoded columns.
    pub cache_bytes: u64,
}

impl Default for StorageConfig {
    fn default() -> Self {
        Self { cache_bytes: 2 << 30 }
    }
}

pub struct Storage {
    pub(crate) cache: Cache,
}

impl Storage {
    pub fn new(config: &StorageConfig) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { cache: Cache::new(config.cache_bytes)? }))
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
