//! Rewriting a history: rolling it back, and fast-forwarding it to a branch.
//!
//! Neither is atomic. Each step leaves a version that the table or the branch once had, and a rerun finishes the job.

use super::{MAIN_BRANCH, Tag};
use crate::commit::{Hold, hold};
use crate::maintain::retire;
use crate::spec::Snapshot;
use crate::table::{HistoryChange, numbered_files};
use crate::{Error, Result, Table};

/// The version that a rollback makes the latest.
#[derive(Debug, Clone, Copy)]
pub enum RollbackTarget<'a> {
    Snapshot(i64),
    Tag(&'a str),
    /// The last snapshot at or before this time, in milliseconds since 1970.
    Time(i64),
    /// The last snapshot at or below this watermark.
    Watermark(i64),
}

impl Table {
    /// Stops this process's compactions of the table, and makes its commits wait.
    pub(super) async fn hold_commits(&self) -> Result<Hold> {
        self.storage().compactors.stop(self.metadata_dir()).await;
        hold(self).await
    }

    /// Removes the later snapshots with their tags and changelogs. The schema stays.
    ///
    /// Returns the id of the latest snapshot before and after.
    pub async fn rollback(&self, target: RollbackTarget<'_>) -> Result<[i64; 2]> {
        let commits = self.hold_commits().await?;
        let previous = self.latest_snapshot().await?.map(|latest| latest.id);
        let snapshot = match target {
            RollbackTarget::Snapshot(id) => self.retained_snapshot(id).await?,
            RollbackTarget::Tag(name) => self.existing_tag(name).await?.to_snapshot(),
            RollbackTarget::Time(millis) => Snapshot::clone(&*self.snapshot_at(millis).await?),
            RollbackTarget::Watermark(watermark) => self.last_at_watermark(watermark).await?,
        };
        let ids = [previous.unwrap_or(snapshot.id), snapshot.id];
        if let Some(keeper) = self.keeper() {
            let change = match target {
                RollbackTarget::Tag(name) => HistoryChange::RollBackToTag(name),
                _ => HistoryChange::RollBackToSnapshot(snapshot.id),
            };
            return keeper.change_history(self, change).await.map(|()| ids);
        }
        // Only a tag may be left of it.
        if self.snapshot(snapshot.id).await?.is_none() {
            self.io().publish(&self.snapshot_path(snapshot.id), snapshot.to_json()?.into()).await?;
        }
        self.remove_from(snapshot.id + 1, |tag| tag.snapshot.id > snapshot.id).await?;
        self.write_hints().await?;
        drop(commits);
        self.free_retired().await;
        Ok(ids)
    }

    async fn last_at_watermark(&self, watermark: i64) -> Result<Snapshot> {
        let ids = self.snapshot_ids().await?;
        let count = self.count_leading(&ids, |snapshot| snapshot.watermark <= Some(watermark)).await?;
        if let Some(&id) = ids[..count].last()
            && let Some(snapshot) = self.snapshot(id).await?.filter(|snapshot| snapshot.watermark.is_some())
        {
            return Ok(Snapshot::clone(&snapshot));
        }
        Err(Error::not_found(format!("table {} has no snapshot with a watermark of {watermark} or less", self.name())))
    }

    /// Replaces what happened here since the branch began with what happened there, schemas and tags included.
    pub async fn fast_forward(&self, name: &str) -> Result<()> {
        let (io, branch) = (self.io(), self.branch(name).await?);
        if name == MAIN_BRANCH || branch.metadata_dir() == self.metadata_dir() {
            return Err(Error::invalid(format!("table {} cannot be fast-forwarded to '{name}'", self.name())));
        }
        let commits = self.hold_commits().await?;
        let mut snapshots = Vec::new();
        for id in branch.snapshot_ids().await? {
            snapshots.extend(branch.snapshot(id).await?);
        }
        let Some(first) = snapshots.first() else {
            return Err(Error::invalid(format!("branch '{name}' has no snapshot to fast-forward to")));
        };
        if let Some(keeper) = self.keeper() {
            return keeper.change_history(self, HistoryChange::FastForward(name)).await;
        }
        let mut new_schemas = Vec::new();
        let mut first_new_schema = 0;
        for id in branch.schema_ids().await? {
            let json = io.read(&branch.schema_path(id)).await?;
            if new_schemas.is_empty() && io.try_read(&self.schema_path(id)).await?.as_ref() == Some(&json) {
                first_new_schema = id + 1;
            } else {
                new_schemas.push((id, json));
            }
        }
        // Expiry takes each snapshot for the parent of the next, so only those that lead to the branch can stay.
        let joins = self.snapshot(first.id).await?.is_some_and(|ours| ours == *first);
        let is_replaced = |tag: &Tag| tag.snapshot.id >= first.id || tag.snapshot.schema_id >= first_new_schema;
        self.remove_from(if joins { first.id + 1 } else { 0 }, is_replaced).await?;

        // The folder never lacks a schema, without which it would not be a table.
        for id in self.schema_ids().await?.into_iter().rev().filter(|&id| id >= first_new_schema.max(1)) {
            io.delete(&self.schema_path(id)).await?;
        }
        for (id, json) in new_schemas {
            io.replace(&self.schema_path(id), json).await?;
        }
        for snapshot in &snapshots[usize::from(joins)..] {
            if !io.publish(&self.snapshot_path(snapshot.id), snapshot.to_json()?.into()).await? {
                let table = self.name();
                return Err(Error::conflict(format!("another process wrote to {table} during the fast-forward")));
            }
        }
        for tag in branch.tags().await? {
            io.replace(&self.tag_path(&tag.name), tag.snapshot.to_json()?.into()).await?;
        }
        self.write_hints().await?;
        drop(commits);
        self.free_retired().await;
        Ok(())
    }

    /// Removes the snapshots and long-lived changelogs from this id on, latest first, and the chosen tags.
    async fn remove_from(&self, first: i64, is_removed: impl Fn(&Tag) -> bool) -> Result<()> {
        let (io, tags) = (self.io(), self.tags().await?);
        let changelogs = format!("{}/changelog", self.metadata_dir());
        for (dir, prefix) in [(self.snapshot_dir(), "snapshot-"), (changelogs, "changelog-")] {
            io.delete(&format!("{dir}/LATEST")).await?;
            // Another process may commit on top of one that is about to go.
            while let ids = numbered_files(io, &dir, prefix).await?
                && ids.last().is_some_and(|&last| last >= first)
            {
                let later = ids.into_iter().rev().take_while(|&id| id >= first);
                retire(self, later.map(|id| format!("{dir}/{prefix}{id}")).collect()).await?;
            }
        }
        let removed = tags.iter().filter(|tag| is_removed(tag)).map(|tag| self.tag_path(&tag.name)).collect();
        retire(self, removed).await.map(drop)
    }

    /// Writing them durably also makes the removals in their folder durable.
    async fn write_hints(&self) -> Result<()> {
        let ids = self.snapshot_ids().await?;
        for (hint, id) in ["EARLIEST", "LATEST"].into_iter().zip(ids.first().into_iter().chain(ids.last())) {
            self.io().replace(&format!("{}/{hint}", self.snapshot_dir()), id.to_string().into()).await?;
        }
        Ok(())
    }
}
