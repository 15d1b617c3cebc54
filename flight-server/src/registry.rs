//! State that clients refer to by id, bounded in number and in idle time. Only its owner finds a value.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::{Error, Result};

/// Drawn from a cryptographic generator, so it cannot be guessed.
pub type Id = u128;

/// A user may have this many values even while others keep all the capacity in use.
const ASSURED: usize = 16;

/// A value counts as in use while anyone holds its `Arc`, and is then neither expired nor evicted.
pub struct Registry<T> {
    /// The plural noun for the values.
    noun: &'static str,
    capacity: NonZeroUsize,
    idle_timeout: Duration,
    entries: Mutex<HashMap<Id, Entry<T>>>,
}

struct Entry<T> {
    owner: Arc<str>,
    value: Arc<T>,
    last_used: Instant,
}

impl<T> Entry<T> {
    fn in_use(&self) -> bool {
        Arc::strong_count(&self.value) > 1
    }
}

impl<T> Registry<T> {
    pub fn new(noun: &'static str, capacity: NonZeroUsize, idle_timeout: Duration) -> Self {
        Self { noun, capacity, idle_timeout, entries: Mutex::default() }
    }

    /// Stores `value` under a new id.
    pub fn add(&self, owner: &Arc<str>, value: T) -> Result<Id> {
        let id = rand::random();
        self.insert(owner, id, Arc::new(value))?;
        Ok(id)
    }

    /// When full, evicts and returns the longest idle value of whoever has the most, so one user cannot oust the rest.
    pub fn insert(&self, owner: &Arc<str>, id: Id, value: Arc<T>) -> Result<Option<Arc<T>>> {
        let mut entries = self.entries.lock();
        let mut evicted = None;
        if entries.len() >= self.capacity.get() {
            let mut held: HashMap<&str, usize> = HashMap::new();
            entries.values().for_each(|entry| *held.entry(&entry.owner).or_default() += 1);
            let idle = entries.iter().filter(|(_, entry)| !entry.in_use());
            let oldest =
                idle.min_by_key(|(_, entry)| (Reverse(held[&*entry.owner]), entry.last_used)).map(|(id, _)| *id);
            let holds_few = held.get(&**owner).copied().unwrap_or(0) < (self.capacity.get() / 2).min(ASSURED);
            if oldest.is_none() && !holds_few {
                let Self { capacity, noun, .. } = self;
                return Err(Error::exhausted(format!("All {capacity} {noun} that the server allows are in use")));
            }
            evicted = oldest.and_then(|oldest| entries.remove(&oldest)).map(|entry| entry.value);
        }
        entries.insert(id, Entry { owner: owner.clone(), value, last_used: Instant::now() });
        Ok(evicted)
    }

    pub fn get(&self, owner: &str, id: Id) -> Option<Arc<T>> {
        let mut entries = self.entries.lock();
        let entry = entries.get_mut(&id).filter(|entry| *entry.owner == *owner && !self.has_expired(entry))?;
        entry.last_used = Instant::now();
        Some(entry.value.clone())
    }

    pub fn remove(&self, id: Id) -> Option<Arc<T>> {
        self.entries.lock().remove(&id).map(|entry| entry.value)
    }

    pub fn remove_where(&self, matches: impl Fn(&T) -> bool) {
        self.extract(|entry| matches(&entry.value));
    }

    /// Frees what has expired, and restarts the idle time of what is in use.
    pub fn sweep(&self) {
        let now = Instant::now();
        self.extract(|entry| {
            if entry.in_use() {
                entry.last_used = now;
            }
            now.duration_since(entry.last_used) > self.idle_timeout
        });
    }

    fn has_expired(&self, entry: &Entry<T>) -> bool {
        !entry.in_use() && entry.last_used.elapsed() > self.idle_timeout
    }

    /// Returns the entries so that they, which may be whole query plans, are dropped outside the lock.
    fn extract(&self, mut matches: impl FnMut(&mut Entry<T>) -> bool) -> Vec<(Id, Entry<T>)> {
        self.entries.lock().extract_if(|_, entry| matches(entry)).collect()
    }
}
