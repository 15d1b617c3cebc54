//! Finding snapshots. Nothing here is cached: rollback and DROP reuse their names.

use std::sync::Arc;

use super::{Table, numbered_files};
use crate::Result;
use crate::spec::Snapshot;

impl Table {
    pub fn snapshot_dir(&self) -> String {
        format!("{}/snapshot", self.metadata_dir)
    }

    pub fn snapshot_path(&self, id: i64) -> String {
        snapshot_path(&self.metadata_dir, id)
    }

    /// In ascending order.
    pub async fn snapshot_ids(&self) -> Result<Vec<i64>> {
        numbered_files(&self.io, &self.snapshot_dir(), "snapshot-").await
    }

    /// The same ids as [`Self::snapshot_ids`], without listing them if the hints are right.
    pub(crate) async fn snapshot_range(&self) -> Result<Vec<i64>> {
        let Some(latest) = self.latest_snapshot().await?.map(|latest| latest.id) else { return Ok(Vec::new()) };
        let earliest = self.earliest_id(self.hinted_id("EARLIEST").await?).await?;
        Ok((earliest.unwrap_or(latest)..=latest).collect())
    }

    pub(crate) async fn earliest_id(&self, hint: Option<i64>) -> Result<Option<i64>> {
        if let Some(id) = hint
            && self.io.exists(&self.snapshot_path(id)).await?
            && !self.io.exists(&self.snapshot_path(id - 1)).await?
        {
            return Ok(hint);
        }
        Ok(self.snapshot_ids().await?.first().copied())
    }

    /// Where a snapshot's file goes if its changes are kept for longer than it is.
    pub(crate) fn changelog_path(&self, id: i64) -> String {
        format!("{}/changelog/changelog-{id}", self.metadata_dir)
    }

    /// Its files are safe from this process's expiry while the result is held.
    pub async fn snapshot(&self, id: i64) -> Result<Option<Arc<Snapshot>>> {
        self.pin(&self.snapshot_path(id)).await
    }

    /// The id in the file `LATEST` or `EARLIEST`, which may be out of date.
    pub(crate) async fn hinted_id(&self, name: &str) -> Result<Option<i64>> {
        self.io.try_read(&format!("{}/{name}", self.snapshot_dir())).await.map(parse_hint)
    }

    /// The last snapshot file, which may be the mark of a transaction. Readers want [`Self::latest_snapshot`].
    pub(crate) async fn stored_latest(&self) -> Result<Option<Arc<Snapshot>>> {
        if self.layout().is_some() {
            return Ok(None);
        }
        if let Some(keeper) = self.keeper() {
            return self.pin_loaded(keeper.latest_snapshot(self)).await;
        }
        let latest = self.find_latest().await?;
        match &latest {
            Some(snapshot) => self.saw_snapshot(snapshot),
            None => self.saw_no_snapshot(),
        }
        Ok(latest)
    }

    async fn find_latest(&self) -> Result<Option<Arc<Snapshot>>> {
        if !self.is_local() {
            if let Some(snapshot) = Box::pin(self.latest_remote()).await? {
                return Ok(Some(snapshot));
            }
        } else if let Some(id) = self.hinted_id("LATEST").await?
            // The successor is probed first: expiry removes the older of the two before the newer.
            && !self.io.exists(&self.snapshot_path(id.saturating_add(1))).await?
            && let Some(snapshot) = self.snapshot(id).await?
        {
            return Ok(Some(snapshot));
        }
        let mut vanished = None;
        while let Some(&id) = self.snapshot_ids().await?.last() {
            if let Some(snapshot) = self.snapshot(id).await? {
                return Ok(Some(snapshot));
            }
            // A rollback can remove the file between listing and reading, but not the same one twice.
            if vanished.replace(id) == Some(id) {
                return Err(crate::Error::corrupt(format!("file {} is missing", self.snapshot_path(id))));
            }
        }
        Ok(None)
    }
}

pub(super) fn snapshot_path(metadata_dir: &str, id: i64) -> String {
    format!("{metadata_dir}/snapshot/snapshot-{id}")
}

pub(super) fn parse_hint(hint: Option<bytes::Bytes>) -> Option<i64> {
    str::from_utf8(&hint?).ok()?.trim().parse().ok()
}
