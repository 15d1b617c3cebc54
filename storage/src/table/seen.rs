//! What this process last saw of a table. On a remote store it says which files to ask for, all in one round trip.
//!
//! It is only ever a guess: every statement reads the schema and the snapshot from the store.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::snapshots::{parse_hint, snapshot_path};
use super::{Table, latest_schema, read_schema, schema_path};
use crate::cache::CacheKey;
use crate::io::FileIo;
use crate::spec::{Snapshot, TableSchema};
use crate::{Result, Storage};

/// About what a snapshot holds in memory, and a column of a schema.
const SNAPSHOT_BYTES: usize = 1024;
const FIELD_BYTES: usize = 512;
/// How often to follow the hint of a busy table before listing its snapshots.
const GUESSES: usize = 3;

struct SeenSchemas {
    latest: Arc<TableSchema>,
    others: Arc<Mutex<HashMap<i64, Arc<TableSchema>>>>,
}

/// The latest snapshot when the table was loaded. It serves the first read, unless anything newer has been seen.
#[derive(Debug, Clone, Default)]
pub(super) struct Loaded {
    snapshot: Option<Arc<Mutex<Option<Snapshot>>>>,
    /// Other callers, such as a commit, need the snapshot of this very moment.
    pub is_recent_enough: bool,
}

impl Table {
    /// The latest snapshot when this process last looked or committed. It may be stale, even of a dropped table.
    pub fn last_seen_snapshot(&self) -> Option<Arc<Snapshot>> {
        self.storage.cache.get(&CacheKey::SeenSnapshot(self.metadata_dir.clone()))
    }

    pub fn saw_snapshot(&self, snapshot: &Snapshot) {
        self.take_loaded();
        if self.last_seen_snapshot().as_deref() != Some(snapshot) {
            let key = CacheKey::SeenSnapshot(self.metadata_dir.clone());
            self.storage.cache.insert(key, Arc::new(snapshot.clone()), SNAPSHOT_BYTES);
        }
    }

    pub(super) fn saw_no_snapshot(&self) {
        if self.last_seen_snapshot().is_some() {
            self.storage.cache.insert(CacheKey::SeenSnapshot(self.metadata_dir.clone()), Arc::new(()), 0);
        }
    }

    fn take_loaded(&self) -> Option<Snapshot> {
        self.loaded.snapshot.as_ref()?.lock().take()
    }

    pub(super) async fn load_remote(storage: Arc<Storage>, io: FileIo, name: &str, dir: &str) -> Result<Option<Self>> {
        let key = CacheKey::SeenSchemas(dir.into());
        let seen = storage.cache.get::<SeenSchemas>(&key);
        let schema = async {
            if let Some(id) = seen.as_ref().map(|seen| seen.latest.id) {
                let next = schema_path(dir, id.saturating_add(1));
                if let (Some(schema), false) = futures::try_join!(read_schema(&io, dir, id), io.exists(&next))? {
                    return Ok(Some(schema));
                }
            }
            latest_schema(&io, dir).await
        };
        let guess = storage.cache.get::<Snapshot>(&CacheKey::SeenSnapshot(dir.into())).map(|snapshot| snapshot.id);
        // A table whose snapshots are damaged can still be described and dropped.
        let snapshot = async { Ok(guess_latest(&io, dir, guess).await.ok().flatten()) };
        let (Some(schema), snapshot) = futures::try_join!(schema, snapshot)? else { return Ok(None) };

        let mut table = Self::new(storage, io, name, dir, Arc::new(schema));
        // Earlier schemas cannot change while a later one stands.
        if let Some(seen) = seen.filter(|seen| seen.latest == table.schema) {
            let mut earlier = seen.others.lock().clone();
            earlier.retain(|&id, _| id < table.schema.id);
            *table.other_schemas.lock() = earlier;
        }
        let bytes = (1 + table.other_schemas.lock().len()) * table.schema.fields.len() * FIELD_BYTES;
        let seen = SeenSchemas { latest: table.schema.clone(), others: table.other_schemas.clone() };
        table.storage.cache.insert(key, Arc::new(seen), bytes);
        match snapshot {
            Some(snapshot) => {
                table.saw_snapshot(&snapshot);
                table.loaded.snapshot = Some(Arc::new(Mutex::new(Some(snapshot))));
            }
            None => table.saw_no_snapshot(),
        }
        Ok(Some(table))
    }

    /// The latest snapshot, if it can be found without listing them.
    pub(super) async fn latest_remote(&self) -> Result<Option<Arc<Snapshot>>> {
        let loaded = self.take_loaded().filter(|_| self.loaded.is_recent_enough);
        self.pin_loaded(async {
            let seen = self.last_seen_snapshot();
            if loaded.is_some() && loaded.as_ref() == seen.as_deref() {
                return Ok(loaded);
            }
            guess_latest(&self.io, &self.metadata_dir, seen.map(|seen| seen.id)).await
        })
        .await
    }
}

async fn guess_latest(io: &FileIo, dir: &str, guess: Option<i64>) -> Result<Option<Snapshot>> {
    let hint_path = format!("{dir}/snapshot/LATEST");
    let hint = || async { io.try_read(&hint_path).await.map(parse_hint) };
    let mut guess = if guess.is_some() { guess } else { hint().await? };
    for _ in 0..GUESSES {
        let Some(id) = guess else { break };
        let (path, next) = (snapshot_path(dir, id), snapshot_path(dir, id.saturating_add(1)));
        let (json, has_next, hinted) = futures::try_join!(io.try_read(&path), io.exists(&next), hint())?;
        guess = match json {
            // The requests are in no order, so expiry may have removed both files between them. The hint shows that.
            Some(json) if !has_next && hinted <= guess => {
                return Snapshot::from_json(&json).map(Some).map_err(|error| error.in_file(&path));
            }
            _ if has_next => hinted.max(id.checked_add(1)),
            _ => hinted.filter(|&hinted| hinted != id),
        };
    }
    Ok(None)
}
