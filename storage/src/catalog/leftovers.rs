//! Deleting the hidden folders that a process left when it died during a CREATE or a DROP.

use super::folders::{DROPPED_PREFIX, SCRATCH_PREFIX};
use crate::Result;
use crate::io::{FileIo, StoreKind};

/// A table may be being filled by another process, until nothing in it has changed for this long.
const ABANDONED_MILLIS: i64 = 24 * 3600 * 1000;

/// Looks in `parent` only. Nothing depends on it, so a failure is only logged.
pub(super) async fn clear_leftovers(io: &FileIo, parent: &str) {
    if let Err(error) = try_clear(io, parent).await {
        tracing::warn!(%error, parent, "folders that are no longer needed stay behind");
    }
}

async fn try_clear(io: &FileIo, parent: &str) -> Result<()> {
    for entry in io.list(parent).await?.into_iter().filter(|entry| entry.is_dir) {
        let (dir, is_dropped) = (format!("{parent}/{}", entry.name), entry.name.starts_with(DROPPED_PREFIX));
        if !is_dropped && !entry.name.starts_with(SCRATCH_PREFIX) {
            continue;
        }
        let held = io.list(&dir).await?;
        // After a REPLACE that was cut off between two renames, this is the only copy of the old table.
        if held.iter().any(|entry| entry.name != "content") {
            continue;
        }
        if is_dropped && !held.is_empty() {
            io.delete_dir(&dir).await?;
        } else if is_abandoned(io, &dir).await? {
            // Should its owner wake up after all, it must find all of its table or none.
            let mut gone = dir.clone();
            if io.kind(&dir) != StoreKind::Objects {
                gone = format!("{parent}/{DROPPED_PREFIX}{}", uuid::Uuid::new_v4());
                io.rename(&dir, &gone).await?;
            }
            io.delete_dir(&gone).await?;
        }
    }
    Ok(())
}

async fn is_abandoned(io: &FileIo, dir: &str) -> Result<bool> {
    let cutoff = chrono::Utc::now().timestamp_millis() - ABANDONED_MILLIS;
    let mut pending = vec![(dir.to_owned(), true)];
    while let Some((path, is_dir)) = pending.pop() {
        if io.modified_millis(&path).await?.is_some_and(|modified| modified > cutoff) {
            return Ok(false);
        }
        if is_dir {
            pending.extend(io.list(&path).await?.iter().map(|entry| (format!("{path}/{}", entry.name), entry.is_dir)));
        }
    }
    Ok(true)
}
