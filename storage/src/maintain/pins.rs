//! What the running statements of this process rely on.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::RwLock;

use super::now_millis;
use crate::spec::Snapshot;
use crate::{Result, Table};

#[derive(Debug, Default)]
pub(crate) struct Pins {
    /// Held from reading a snapshot's file until it is pinned, so that a sweep cannot look in between.
    reading: RwLock<()>,
    snapshots: Registry<Snapshot>,
    writes: Registry<RunningWrite>,
}

/// While this lives, no file of its table that is newer counts as an orphan.
#[derive(Debug)]
pub(crate) struct RunningWrite {
    started_millis: i64,
}

impl Pins {
    pub fn start_write(&self, table: &Table) -> Arc<RunningWrite> {
        self.writes.add(table, RunningWrite { started_millis: now_millis() })
    }

    pub(super) fn oldest_write_millis(&self, table: &Table) -> Option<i64> {
        self.writes.alive(table).iter().map(|write| write.started_millis).min()
    }

    pub(super) async fn snapshots(&self, table: &Table) -> Vec<Arc<Snapshot>> {
        let _no_reader = self.reading.write().await;
        self.snapshots.alive(table)
    }
}

impl Table {
    /// Reads a snapshot or tag file. This process deletes none of its files while the result is held.
    pub(crate) async fn pin(&self, path: &str) -> Result<Option<Arc<Snapshot>>> {
        self.pin_loaded(self.read_unpinned(path)).await
    }

    pub(crate) async fn pin_loaded(
        &self,
        load: impl Future<Output = Result<Option<Snapshot>>>,
    ) -> Result<Option<Arc<Snapshot>>> {
        let pins = &self.storage().pins;
        let _reading = pins.reading.read().await;
        Ok(load.await?.map(|snapshot| pins.snapshots.add(self, snapshot)))
    }

    pub(crate) async fn read_unpinned(&self, path: &str) -> Result<Option<Snapshot>> {
        let json = self.io().try_read(path).await?;
        json.map(|json| Snapshot::from_json(&json).map_err(|error| error.in_file(path))).transpose()
    }
}

/// Values that somebody holds, each with the location of its table.
#[derive(Debug)]
struct Registry<T>(Mutex<Vec<(String, Weak<T>)>>);

impl<T> Default for Registry<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Registry<T> {
    fn add(&self, table: &Table, value: T) -> Arc<T> {
        let (value, mut entries) = (Arc::new(value), self.0.lock());
        // Pruning only when full, and leaving as much room again, costs a constant for each entry.
        if entries.len() == entries.capacity() {
            entries.retain(|(_, value)| value.strong_count() > 0);
            let alive = entries.len();
            entries.reserve(alive);
        }
        entries.push((table.location().to_owned(), Arc::downgrade(&value)));
        value
    }

    fn alive(&self, table: &Table) -> Vec<Arc<T>> {
        let entries = self.0.lock();
        entries
            .iter()
            .filter(|(location, _)| location == table.location())
            .filter_map(|entry| entry.1.upgrade())
            .collect()
    }
}
