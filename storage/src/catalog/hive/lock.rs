//! A table's exclusive lock in the metastore, which Java takes around each commit.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::metastore::{LockState, Metastore};
use super::settings::HiveSettings;
use crate::catalog::Identifier;
use crate::io::{CatalogLock, HeldLock};
use crate::spec::Options;
use crate::{Error, ErrorKind, Result};

const LONGEST_HEARTBEAT: Duration = Duration::from_secs(10);
const FIRST_SLEEP: Duration = Duration::from_millis(10);
/// How long to keep trying to free a lock while the metastore is away. After that it expires by itself.
const RELEASE_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy)]
pub(super) struct Patience {
    timeout: Duration,
    longest_sleep: Duration,
    heartbeat: Duration,
}

impl Patience {
    pub fn of(options: &Options, hive: &HiveSettings) -> Result<Self> {
        // The metastore frees a lock that it has not heard of for this long.
        let expiry = hive.timeout("hive.txn.timeout", 300)?;
        Ok(Self {
            timeout: options.duration("lock-acquire-timeout")?.unwrap_or(Duration::from_secs(8 * 60)),
            longest_sleep: options.duration("lock-check-max-sleep")?.unwrap_or(Duration::from_secs(8)).max(FIRST_SLEEP),
            heartbeat: (expiry / 4).min(LONGEST_HEARTBEAT),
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
    /// Until then it cannot have expired, and the metastore need not be asked.
    safe_until: Instant,
    /// Dropping it makes the keeper give the ticket back.
    held: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

impl TableLock {
    async fn queue(self) -> Result<(Ticket, LockState)> {
        let Self { metastore, table, patience } = self;
        let agent = format!("paimon-flight-{}", uuid::Uuid::new_v4());
        let safe_until = Instant::now() + patience.heartbeat;
        match metastore.lock(&table, &agent).await {
            Ok((id, state)) => {
                let (held, released) = oneshot::channel();
                let keeper = tokio::spawn(keep(metastore.clone(), id, patience.heartbeat, released));
                Ok((Ticket { metastore, id, safe_until, held, keeper }, state))
            }
            Err(failure) => {
                if failure.in_doubt {
                    persist(move || free_labelled(metastore.clone(), table.clone(), agent.clone()));
                }
                Err(failure.error)
            }
        }
    }
}

async fn keep(metastore: Metastore, id: i64, heartbeat: Duration, mut released: oneshot::Receiver<()>) {
    while tokio::time::timeout(heartbeat, &mut released).await.is_err() {
        if let Err(error) = metastore.heartbeat(id).await {
            tracing::warn!(%error, lock = id, "a heartbeat for a table's lock failed");
        }
    }
    if let Err(error) = metastore.unlock(id).await {
        tracing::warn!(%error, lock = id, "a table's lock is not yet freed");
        persist(move || free(metastore.clone(), id));
    }
}

async fn free(metastore: Metastore, id: i64) -> Result<()> {
    metastore.unlock(id).await
}

/// Frees the lock, if any, that a request got whose reply was lost.
async fn free_labelled(metastore: Metastore, table: Identifier, agent: String) -> Result<()> {
    match metastore.find_lock(&table, &agent).await? {
        Some(id) => metastore.unlock(id).await,
        None => Ok(()),
    }
}

/// Keeps trying to free a lock. It would outlive a restart of the metastore, and hold up every writer.
fn persist<F: Future<Output = Result<()>> + Send + 'static>(attempt: impl Fn() -> F + Send + Sync + 'static) {
    tokio::spawn(tokio::time::timeout(RELEASE_PATIENCE, async move {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if attempt().await.is_ok() {
                return;
            }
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
        if Instant::now() < self.safe_until { Ok(()) } else { self.metastore.heartbeat(self.id).await.map_err(lost) }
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
