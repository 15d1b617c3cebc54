//! Marks: the empty snapshots that reserve the tables of a commit, and what others do when they meet one.
//!
//! A reader of a mark publishes the transaction if it is decided, and otherwise reads the mark, which has the rows of
//! the snapshot before it. A writer waits for the decision, and aborts a transaction that takes too long.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;
use uuid::Uuid;

use super::Pin;
use super::record::{Part, Record};
use crate::spec::Snapshot;
use crate::{ErrorKind, Result, Table};

const PREFIX: &str = "prepared-transaction:";
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

/// It is spelled out in the snapshot's `commitUser`, which every release of Java keeps and shows.
#[derive(Debug, Clone, Copy)]
pub(super) struct Mark {
    id: Uuid,
    /// How many folders above the table's the warehouse is. Servers may mount that at different paths.
    depth: usize,
    /// How long writers wait before they take the transaction for abandoned.
    lease: Duration,
}

impl Mark {
    pub fn new(record: &Record, table: &Table, lease: Duration) -> Self {
        Self { id: record.id, depth: record.relative(table.location()).split('/').count(), lease }
    }

    pub fn of(snapshot: &Snapshot) -> Option<Self> {
        let mut fields = snapshot.commit_user.strip_prefix(PREFIX)?.split(':');
        let (id, depth) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        Some(Self { id, depth, lease: Duration::from_millis(fields.next()?.parse().ok()?) })
    }

    fn record(&self, table: &Table) -> Record {
        let warehouse = table.location().rsplitn(self.depth.saturating_add(1), '/').last().unwrap_or_default();
        Record::new(table.io(), warehouse, self.id)
    }

    /// The table's part of the transaction, if that is committed. With `waits`, it is decided first.
    async fn committed_part(&self, table: &Table, snapshot: &Snapshot, waits: bool) -> Result<Option<Part>> {
        let record = self.record(table);
        let parts = match record.read().await? {
            Some(parts) => parts,
            None if waits => self.await_decision(table, snapshot, &record).await?,
            None => Vec::new(),
        };
        Ok(parts.into_iter().find(|part| part.mark == *snapshot && part.is_for_branch_of(table)))
    }

    async fn await_decision(&self, table: &Table, snapshot: &Snapshot, record: &Record) -> Result<Vec<Part>> {
        let age = chrono::Utc::now().timestamp_millis().saturating_sub(snapshot.time_millis);
        let left = self.lease.saturating_sub(Duration::from_millis(age.try_into().unwrap_or(0)));
        let (started, mut pause) = (Instant::now(), Duration::from_millis(1));
        // The record goes once it is carried out.
        while table.snapshot(snapshot.id + 1).await?.is_none_or(|next| next.commit_user != record.commit_user()) {
            if started.elapsed() >= left {
                return record.decide(Vec::new()).await;
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
            if let Some(parts) = record.read().await? {
                return Ok(parts);
            }
        }
        Ok(Vec::new())
    }
}

impl Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}:{}:{}", self.id, self.depth, self.lease.as_millis())
    }
}

impl Table {
    /// `None` if nothing was ever committed. In a transaction, it includes the transaction's own writes.
    pub async fn latest_snapshot(&self) -> Result<Pin> {
        match self.scope() {
            Some(scope) => scope.snapshot().await,
            None => self.resolved(false).await,
        }
    }

    /// The latest snapshot once no transaction has the table reserved. Only this may be the parent of a commit.
    pub(crate) async fn settled_snapshot(&self) -> Result<Pin> {
        self.resolved(true).await
    }

    async fn resolved(&self, waits: bool) -> Result<Pin> {
        let latest = self.stored_latest().await?;
        if latest.as_deref().and_then(Mark::of).is_none() { Ok(latest) } else { self.past_marks(latest, waits).await }
    }

    /// Boxed, because publishing a transaction can need the latest snapshot again.
    fn past_marks(&self, mut latest: Pin, waits: bool) -> BoxFuture<'_, Result<Pin>> {
        async move {
            while let Some((snapshot, mark)) = latest.as_deref().and_then(|s| Some((s, Mark::of(s)?))) {
                if let Some(part) = mark.committed_part(self, snapshot, waits).await? {
                    match part.publish(self).await {
                        Ok(()) => {}
                        // A reader may have no right to write.
                        Err(error) if !waits && matches!(error.kind(), ErrorKind::Io | ErrorKind::PermissionDenied) => {
                            return Ok(Some(Arc::new(part.snapshot)));
                        }
                        Err(error) => return Err(error),
                    }
                }
                // Also when there was no record: it may have been carried out and deleted since the mark was read.
                let next = self.stored_latest().await?;
                if next == latest {
                    break;
                }
                latest = next;
            }
            Ok(latest)
        }
        .boxed()
    }
}

pub(crate) fn is_mark(snapshot: &Snapshot) -> bool {
    Mark::of(snapshot).is_some()
}

/// If `snapshot` is a mark, sees to it that its transaction is published or aborted, though later snapshots bury it.
pub(crate) async fn settle(table: &Table, snapshot: &Snapshot) -> Result<()> {
    let Some(mark) = Mark::of(snapshot) else { return Ok(()) };
    let Some(part) = mark.committed_part(table, snapshot, true).await? else { return Ok(()) };
    match part.publish(table).await {
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            tracing::error!(table = table.name(), %error, "a committed transaction cannot be published");
            Ok(())
        }
        outcome => outcome,
    }
}

/// Settles every mark in the table's history, after which no file is needed for a prepared snapshot alone.
pub(crate) async fn settle_history(table: &Table) -> Result<()> {
    for id in table.snapshot_ids().await? {
        if let Some(snapshot) = table.snapshot(id).await? {
            settle(table, &snapshot).await?;
        }
    }
    Ok(())
}
