//! The one cache: a byte budget shared by everything derived from immutable files.
//!
//! Keys name immutable things only, so an entry is never stale and nothing is ever invalidated.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use quick_cache::sync::DefaultLifecycle;
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::{Error, Result};

/// What the cache itself spends on an entry.
const ENTRY_OVERHEAD: usize = 160;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum CacheKey {
    /// The decoded content or footer of the immutable file at this path.
    File(Arc<str>),
    /// A numbered piece of an object that took its identity from [`unique_id`].
    Piece(u64, u64),
    /// The latest survivors of a bucket. The entry lists the files that it holds for, and readers check them.
    Survivors(Arc<str>),
    /// The snapshot last seen in this folder. It is only a guess at what the store holds.
    SeenSnapshot(Arc<str>),
    /// Likewise, the schemas.
    SeenSchemas(Arc<str>),
    /// A numbered stretch of the bytes of a remote file.
    Block(Arc<str>, u64),
}

/// A number that no other caller in this process gets.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone)]
struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<CacheKey, Entry> for ByBytes {
    fn weight(&self, _: &CacheKey, entry: &Entry) -> u64 {
        (entry.bytes + ENTRY_OVERHEAD) as u64
    }
}

type Entries = quick_cache::sync::Cache<CacheKey, Entry, ByBytes>;

/// Has two tiers, so that a scan larger than the cache cannot push out the bitmaps and footers that took longest to make.
pub(crate) struct Cache {
    /// Takes up to three quarters of the budget.
    metadata: Entries,
    /// Has the rest.
    data: Entries,
    budget: u64,
    /// What `data` leaves to `metadata`. It changes in steps, because a change locks all shards.
    set_aside: parking_lot::Mutex<u64>,
    turns: parking_lot::Mutex<HashMap<CacheKey, Weak<Mutex<()>>>>,
}

fn entries(bytes: u64) -> Result<Entries> {
    // An entry must fit in one shard, and a manifest or a bucket's bitmaps can take many megabytes.
    let shards = (bytes >> 28).clamp(1, 16) as usize;
    let options = OptionsBuilder::new()
        .shards(shards)
        .weight_capacity(bytes)
        .estimated_items_capacity((bytes >> 16).clamp(64, 1 << 20) as usize)
        .build()
        .map_err(Error::internal)?;
    Ok(Entries::with_options(options, ByBytes, DefaultHashBuilder::default(), DefaultLifecycle::default()))
}

impl CacheKey {
    fn is_data(&self) -> bool {
        matches!(self, Self::Piece(..) | Self::Block(..))
    }
}

impl Cache {
    pub fn new(budget: u64) -> Result<Self> {
        let (set_aside, turns) = Default::default();
        Ok(Self { metadata: entries(budget - budget / 4)?, data: entries(budget)?, budget, set_aside, turns })
    }

    fn tier(&self, key: &CacheKey) -> &Entries {
        if key.is_data() { &self.data } else { &self.metadata }
    }

    pub fn get<T: Any + Send + Sync>(&self, key: &CacheKey) -> Option<Arc<T>> {
        self.tier(key).get(key)?.value.downcast().ok()
    }

    pub fn contains(&self, key: &CacheKey) -> bool {
        self.tier(key).contains_key(key)
    }

    pub fn insert<T: Any + Send + Sync>(&self, key: CacheKey, value: Arc<T>, bytes: usize) {
        if key.is_data() {
            return self.data.insert(key, Entry { value, bytes });
        }
        self.metadata.insert(key, Entry { value, bytes });
        let mut set_aside = self.set_aside.lock();
        let needed = self.metadata.weight().next_multiple_of((self.budget / 64).max(1));
        if std::mem::replace(&mut *set_aside, needed) != needed {
            self.data.set_capacity(self.budget.saturating_sub(needed));
        }
    }

    /// Waits for the turn to compute an entry, so that callers who arrive together share the first one's work.
    pub async fn turn(&self, key: CacheKey) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.turns.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(key, Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    /// Bytes in use.
    pub fn size(&self) -> u64 {
        self.metadata.weight() + self.data.weight()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_blocks_leaves_the_bitmaps_and_keeps_the_budget() {
        let (cache, bitmaps) = (Cache::new(1 << 20).unwrap(), CacheKey::Survivors("bucket".into()));
        let flood = |id| (0..1000).for_each(|block| cache.insert(CacheKey::Piece(id, block), Arc::new(()), 10_000));
        flood(0);
        cache.insert(bitmaps.clone(), Arc::new(()), 300_000);
        assert!(cache.size() <= 1 << 20);
        flood(1);
        assert!(cache.contains(&bitmaps));
        assert!((900_000..=1 << 20).contains(&cache.size()));
    }
}
