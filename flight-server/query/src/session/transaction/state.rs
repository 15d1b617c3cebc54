//! One transaction, from BEGIN to its end: its modes, its savepoints and its idle time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use paimon_storage::names::same_name;
use paimon_storage::transaction::{self as storage, Isolation, Savepoint};
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::sql::Modes;
use crate::{Error, ErrorKind, Result};

const MAX_SAVEPOINTS: usize = 1_000;

/// Dropping it rolls it back.
pub struct Transaction {
    id: u128,
    /// Held by whatever changes the transaction, for as long as it runs. Queries need not wait for it.
    turn: Arc<Mutex<()>>,
    state: Mutex<State>,
    last_used: parking_lot::Mutex<Instant>,
    /// Whether its client has tried to end it.
    dismissed: AtomicBool,
}

struct State {
    /// After a failure that rolled it back, the error that statements get until the client rolls back too.
    work: Result<storage::Transaction>,
    isolation: Isolation,
    read_only: bool,
    savepoints: Vec<(String, Savepoint)>,
}

impl State {
    fn new(isolation: Isolation, read_only: bool) -> Self {
        Self { work: Ok(storage::Transaction::new(isolation)), isolation, read_only, savepoints: Vec::new() }
    }

    fn work(&self) -> Result<&storage::Transaction> {
        self.work.as_ref().map_err(Error::clone)
    }

    /// Takes its writes away, and leaves `reason` for later statements.
    fn close(&mut self, reason: Error) -> Result<storage::Transaction> {
        self.savepoints.clear();
        std::mem::replace(&mut self.work, Err(reason))
    }

    async fn commit(&mut self) -> Result<()> {
        self.work()?;
        // This stays if the caller leaves, since the commit goes on without it.
        let work = self.close(halted("The transaction's commit was interrupted, and may have taken effect"))?;
        match work.commit().await.map_err(Error::from) {
            Ok(()) => {
                *self = Self::new(self.isolation, self.read_only);
                Ok(())
            }
            Err(error) => {
                self.work = Err(halted(&format!("The transaction's commit failed: {error}")));
                Err(if error.kind() == ErrorKind::Aborted {
                    error.context("The transaction was rolled back")
                } else {
                    error
                })
            }
        }
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.work()?;
        let found = self.savepoints.iter().rposition(|(other, _)| same_name(other, name));
        found.ok_or_else(|| Error::not_found(format!("The transaction has no savepoint `{name}`")))
    }
}

/// A statement's right to change a transaction.
pub(super) struct Turn {
    transaction: Arc<Transaction>,
    _held: OwnedMutexGuard<()>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.transaction.touch();
    }
}

impl Transaction {
    pub(super) fn new(modes: Modes) -> Arc<Self> {
        Arc::new(Self {
            id: rand::random(),
            turn: Arc::default(),
            state: State::new(modes.isolation.unwrap_or_default(), modes.read_only.unwrap_or(false)).into(),
            last_used: Instant::now().into(),
            dismissed: false.into(),
        })
    }

    /// Drawn from a cryptographic generator, so it cannot be guessed.
    pub fn id(&self) -> u128 {
        self.id
    }

    pub async fn savepoint(self: &Arc<Self>, name: &str) -> Result<()> {
        let (_turn, mut state) = (self.take_turn().await, self.state.lock().await);
        if state.savepoints.len() >= MAX_SAVEPOINTS {
            let message = format!("A transaction holds at most {MAX_SAVEPOINTS} savepoints. Release some");
            return Err(Error::new(ErrorKind::ResourceExhausted, message));
        }
        let savepoint = state.work()?.savepoint().await;
        state.savepoints.push((name.to_owned(), savepoint));
        Ok(())
    }

    /// Undoes the writes and savepoints that came after this one, which stays.
    pub async fn roll_back_to(self: &Arc<Self>, name: &str) -> Result<()> {
        let (_turn, mut state) = (self.take_turn().await, self.state.lock().await);
        let position = state.find(name)?;
        state.work()?.roll_back_to(&state.savepoints[position].1).await;
        state.savepoints.truncate(position + 1);
        Ok(())
    }

    /// Forgets this savepoint and the later ones, and keeps all writes.
    pub async fn release(self: &Arc<Self>, name: &str) -> Result<()> {
        let (_turn, mut state) = (self.take_turn().await, self.state.lock().await);
        let position = state.find(name)?;
        state.savepoints.truncate(position);
        Ok(())
    }

    pub(super) async fn take_turn(self: &Arc<Self>) -> Turn {
        Turn { _held: self.turn.clone().lock_owned().await, transaction: self.clone() }
    }

    /// The tables of the next statement.
    pub(super) async fn statement(&self, writes: bool) -> Result<storage::Statement> {
        self.touch();
        let state = self.state.lock().await;
        let work = state.work()?;
        if writes && state.read_only { Err(read_only()) } else { Ok(work.statement()) }
    }

    /// Commits what was written so far, and goes on in the same modes.
    pub(super) async fn commit_so_far(self: &Arc<Self>) -> Result<()> {
        let (_turn, mut state) = (self.take_turn().await, self.state.lock().await);
        if state.read_only { Err(read_only()) } else { state.commit().await }
    }

    /// Commits or rolls back, and starts afresh under the same id.
    pub(super) async fn restart(self: &Arc<Self>, commits: bool) -> Result<()> {
        let (_turn, mut state) = (self.take_turn().await, self.state.lock().await);
        let outcome = if commits { state.commit().await } else { Ok(()) };
        *state = State::new(Isolation::default(), false);
        outcome
    }

    pub(super) async fn end(self: &Arc<Self>, commits: bool) -> Result<()> {
        let (_turn, mut state) = (self.take_turn().await, self.state.lock().await);
        self.dismissed.store(true, Ordering::Relaxed);
        if commits {
            state.commit().await?;
        }
        drop(state.close(Error::new(ErrorKind::FailedPrecondition, "The transaction has ended")));
        Ok(())
    }

    pub(super) fn is_dismissed(&self) -> bool {
        self.dismissed.load(Ordering::Relaxed)
    }

    pub(super) async fn set_modes(self: &Arc<Self>, modes: Modes) -> Result<()> {
        let (_turn, mut state) = (self.take_turn().await, self.state.lock().await);
        if !state.work()?.is_blank().await || !state.savepoints.is_empty() {
            let message = "A transaction is already under way. COMMIT or ROLLBACK first";
            return Err(Error::new(ErrorKind::FailedPrecondition, message));
        }
        *state = State::new(modes.isolation.unwrap_or(state.isolation), modes.read_only.unwrap_or(state.read_only));
        Ok(())
    }

    /// Rolls it back if it holds files or snapshots and has been idle for `timeout`.
    pub(super) async fn expire(&self, timeout: Duration) {
        let Ok(_turn) = self.turn.try_lock() else { return };
        if self.last_used.lock().elapsed() < timeout {
            return;
        }
        let mut state = self.state.lock().await;
        if let Ok(work) = &state.work
            && !work.is_blank().await
        {
            drop(
                state.close(halted(&format!("The transaction was rolled back after {timeout:?} without a statement"))),
            );
        }
    }

    fn touch(&self) {
        *self.last_used.lock() = Instant::now();
    }
}

fn halted(reason: &str) -> Error {
    Error::new(ErrorKind::Aborted, format!("{reason}. Send ROLLBACK to go on"))
}

fn read_only() -> Error {
    Error::new(ErrorKind::FailedPrecondition, "The transaction is READ ONLY")
}
