//! What this process last saw of a table.

use std::sync::Arc;

use super::Table;
use crate::cache::CacheKey;
use crate::spec::Snapshot;

/// About what a snapshot holds in memory.
const SNAPSHOT_BYTES: usize = 1024;

impl Table {
    /// The latest snapshot when this process last looked or committed. It may be stale, even of a dropped table.
    pub fn last_seen_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.storage.cache.get(&CacheKey::SeenSnapshot(self.metadata_dir.clone()))
    }

    pub fn saw_snapshot(&self, snapshot: &Snapshot) {
        if self.last_seen_snapshot().as_deref() != Some(snapshot) {
            let key = CacheKey::SeenSnapshot(self.metadata_dir.clone());
            self.storage.cache.insert(key, Arc::new(snapshot.clone()), SNAPSHOT_BYTES);
        }
    }
}
