//! A table's exclusive lock in the metastore, which Java takes around each commit.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::metastore::{LockState, Metastore};
use crate::catalog::Identifier;
use crate::io::{CatalogLock, HeldLock};
use crate::spec::Options;
use crate::{Error, ErrorKind, Result};

/// The metastore frees a lock that it has not heard of for `hive.txn.timeout`, five minutes by default.
const HEARTBEAT: Duration = Duration::from_secs(10);
const FIRST_SLEEP: Duration = Duration::from_millis(10);
/// How long to keep trying to free a lock while the metastore is away. After that it expires by itself.
const RELEASE_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy)]
pub(super) struct Patience {
    timeout: Duration,
    longest_sleep: Duration,
}

impl Patience {
    pub fn of(options: &Options) -> Result<Self> {
        Ok(Self {
            timeout: options.duration("lock-acquire-timeout")?.unwrap_or(Duration::from_secs(8 * 60)),
            longest_sleep: options.duration("lock-check-max-sleep")?.unwrap_or(Duration::from_secs(8)).max(FIRST_SLEEP),
        })
    }
}

#[derive(Debug, Clone)]
pub(super) struct TableLock {
    pub metastore: Metastore,
    pub table: Identifier,
    pub patience: Patience,
}

/// A place in the lock's queue, or the lock itself.
struct Ticket {
    metastore: Metastore,
    id: i64,
    /// Dropping it makes the keeper give the ticket back.
    held: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

impl TableLock {
    async fn queue(self) -> Result<(Ticket, LockState)> {
        let Self { metastore, table, .. } = self;
        let (id, state) = metastore.lock(&table).await?;
        let (held, released) = oneshot::channel();
        let keeper = tokio::spawn(keep(metastore.clone(), id, released));
        Ok((Ticket { metastore, id, held, keeper }, state))
    }
}

async fn keep(metastore: Metastore, id: i64, mut released: oneshot::Receiver<()>) {
    while tokio::time::timeout(HEARTBEAT, &mut released).await.is_err() {
        if let Err(error) = metastore.heartbeat(id).await {
            tracing::warn!(%error, lock = id, "a heartbeat for a table's lock failed");
        }
    }
    let Err(error) = metastore.unlock(id).await else { return };
    tracing::warn!(%error, lock = id, "a table's lock is not yet freed");
    // Locks outlive a restart of the metastore, and this one would hold up every writer.
    tokio::spawn(tokio::time::timeout(RELEASE_PATIENCE, async move {
        while metastore.unlock(id).await.is_err() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }));
}

#[async_trait]
impl CatalogLock for TableLock {
    async fn acquire(&self) -> Result<Box<dyn HeldLock>> {
        let (start, mut sleep) = (Instant::now(), FIRST_SLEEP);
        // In a task of its own, so that a caller who gives up meanwhile leaves no ticket behind.
        let (ticket, mut state) = tokio::spawn(self.clone().queue()).await??;
        while state == LockState::Waiting && start.elapsed() < self.patience.timeout {
            tokio::time::sleep(sleep.min(self.patience.timeout.saturating_sub(start.elapsed()))).await;
            sleep = sleep.mul_f32(1.5).min(self.patience.longest_sleep);
            state = self.metastore.check_lock(ticket.id).await.map_err(lost)?;
        }
        let ticket = Box::new(ticket);
        if state == LockState::Acquired {
            return Ok(ticket);
        }
        ticket.release().await;
        let (table, waited) = (&self.table, start.elapsed());
        Err(Error::new(
            ErrorKind::Io,
            format!(
                "another writer held the metastore's lock on `{table}` for {waited:.1?}; see 'lock-acquire-timeout'"
            ),
        ))
    }
}

#[async_trait]
impl HeldLock for Ticket {
    async fn check(&self) -> Result<()> {
        self.metastore.heartbeat(self.id).await.map_err(lost)
    }

    async fn release(self: Box<Self>) {
        drop(self.held);
        drop(self.keeper.await);
    }
}

fn lost(error: Error) -> Error {
    match error.kind() {
        ErrorKind::NotFound => Error::new(ErrorKind::Io, "the metastore let the table's lock expire"),
        _ => error,
    }
}
