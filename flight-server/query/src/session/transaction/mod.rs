//! A session's transactions, and which statements join them.
//!
//! One that SQL began takes in all of the session's statements. One that the protocol began takes in those that name
//! it, and those that have no way to.

mod state;

use std::sync::{Arc, Weak};
use std::time::Duration;

use paimon_storage::Table;
use paimon_storage::catalog::Catalog;
use parking_lot::Mutex;
pub use state::Transaction;
use state::Turn;

use super::Session;
use crate::sql::{Control, Modes};
use crate::{Error, ErrorKind, Result, Work};

/// The most that one session may have open at a time.
const MAX_TRANSACTIONS: usize = 256;

/// A session's forks share it.
#[derive(Default)]
pub(super) struct OpenTransactions {
    by_sql: Option<Arc<Transaction>>,
    by_protocol: Vec<Arc<Transaction>>,
}

/// What a statement means to the transaction that it is sent in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It touches no table's rows.
    Apart,
    Controls,
    Reads,
    Writes,
    /// It cannot be undone, so what came before it is committed first.
    Commits,
}

/// The fork that runs a statement in its transaction.
pub(super) struct Joined {
    pub session: Session,
    _turn: Option<Turn>,
}

impl Session {
    /// Starts a transaction that the caller will name, and end with [`Self::end_transaction`].
    pub fn begin_transaction(&self) -> Result<Arc<Transaction>> {
        let open = &mut self.transactions.lock().by_protocol;
        open.retain(|transaction| !transaction.is_dismissed());
        if open.len() >= MAX_TRANSACTIONS {
            let message = format!("A session has at most {MAX_TRANSACTIONS} open transactions");
            return Err(Error::new(ErrorKind::ResourceExhausted, message));
        }
        let transaction = self.engine.transactions.begin(Modes::default());
        open.push(transaction.clone());
        Ok(transaction)
    }

    /// After a commit that failed, the transaction refuses statements until it is rolled back or another begins.
    pub async fn end_transaction(&self, transaction: &Arc<Transaction>, commits: bool) -> Result<()> {
        let (work, text) = if commits { (Work::Commit, "COMMIT") } else { (Work::Query, "ROLLBACK") };
        let (statement, _) = self.begin(work, text.into());
        statement.complete(transaction.end(commits), |()| 0).await?;
        self.transactions.lock().by_protocol.retain(|other| !Arc::ptr_eq(other, transaction));
        Ok(())
    }

    pub fn transaction(&self, id: u128) -> Option<Arc<Transaction>> {
        self.transactions.lock().by_protocol.iter().find(|transaction| transaction.id() == id).cloned()
    }

    /// The transaction of an ingest or a prepared statement that names none.
    pub fn implied_transaction(&self) -> Result<Option<Arc<Transaction>>> {
        let open = self.transactions.lock();
        match (&open.by_sql, &open.by_protocol[..]) {
            (Some(transaction), _) | (None, [transaction]) => Ok(Some(transaction.clone())),
            (None, []) => Ok(None),
            (None, _) => Err(Error::new(
                ErrorKind::FailedPrecondition,
                "The session has several open transactions, and the request names none of them",
            )),
        }
    }

    /// Whether SQL has begun a transaction that it has not ended.
    pub fn has_begun(&self) -> bool {
        self.transactions.lock().by_sql.is_some()
    }

    pub fn transaction_timeout(&self) -> Option<Duration> {
        self.engine.transactions.timeout
    }

    /// Puts this fork in the transaction that the statement names, or else in the one that SQL began.
    pub(super) async fn join(mut self, named: Option<Arc<Transaction>>, role: Role) -> Result<Joined> {
        let mut turn = None;
        if let Some(transaction) = named.or_else(|| self.transactions.lock().by_sql.clone()) {
            match role {
                Role::Controls => self.current = Some(transaction),
                Role::Apart => {}
                Role::Commits => transaction.commit_so_far().await?,
                Role::Reads => self.joined = Some(Arc::new(transaction.statement(false).await?)),
                Role::Writes => {
                    turn = Some(transaction.take_turn().await);
                    self.joined = Some(Arc::new(transaction.statement(true).await?));
                }
            }
        }
        Ok(Joined { session: self, _turn: turn })
    }

    pub(crate) async fn control(&self, control: &Control) -> Result<()> {
        let Some(transaction) = self.current.clone() else {
            return match control {
                Control::Begin(modes) => {
                    self.transactions.lock().by_sql.get_or_insert_with(|| self.engine.transactions.begin(*modes));
                    Ok(())
                }
                Control::Commit | Control::Rollback => Ok(()),
                _ => Err(Error::new(ErrorKind::FailedPrecondition, "No transaction is open. Send BEGIN first")),
            };
        };
        let is_current = |by_sql: &mut Arc<Transaction>| Arc::ptr_eq(by_sql, &transaction);
        match control {
            // A driver may have begun the transaction unasked.
            Control::Begin(modes) | Control::Set(modes) => transaction.set_modes(*modes).await,
            Control::Commit | Control::Rollback => {
                let commits = matches!(control, Control::Commit);
                let ended = self.transactions.lock().by_sql.take_if(is_current);
                // A driver goes on using the id of a transaction that it began.
                if ended.is_some() { transaction.end(commits).await } else { transaction.restart(commits).await }
            }
            Control::Savepoint(name) => transaction.savepoint(name).await,
            Control::RollbackTo(name) => transaction.roll_back_to(name).await,
            Control::Release(name) => transaction.release(name).await,
        }
    }

    pub(crate) fn is_in_transaction(&self) -> bool {
        self.joined.is_some()
    }

    /// The table with the writes of the statement's transaction, if it has one.
    pub(crate) fn to_read(&self, table: Table) -> Table {
        match &self.joined {
            Some(statement) => statement.read(&table),
            None => table,
        }
    }

    /// Like [`Self::to_read`]. What is written to the result becomes part of the transaction.
    pub(crate) fn to_write(&self, table: Table, catalog: &dyn Catalog) -> Table {
        match &self.joined {
            Some(statement) => statement.write(&table, catalog),
            None => table,
        }
    }
}

/// The transactions of all sessions.
pub(super) struct AllTransactions {
    timeout: Option<Duration>,
    open: Mutex<Vec<Weak<Transaction>>>,
}

impl AllTransactions {
    pub fn new(timeout: Option<Duration>) -> Self {
        Self { timeout, open: Mutex::default() }
    }

    fn begin(&self, modes: Modes) -> Arc<Transaction> {
        let transaction = Transaction::new(modes);
        self.open.lock().push(Arc::downgrade(&transaction));
        transaction
    }

    pub async fn expire(&self) {
        self.expire_after(self.timeout.unwrap_or(Duration::MAX)).await;
    }

    pub async fn expire_after(&self, timeout: Duration) {
        let open: Vec<_> = {
            let mut open = self.open.lock();
            open.retain(|transaction| transaction.strong_count() > 0);
            open.iter().filter_map(Weak::upgrade).collect()
        };
        for transaction in open {
            transaction.expire(timeout).await;
        }
    }
}
