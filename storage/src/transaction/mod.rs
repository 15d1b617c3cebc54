//! Transactions: writes to one or several tables that become visible together, or not at all.
//!
//! A table that a [`Statement`] opens is read and written like any other. Its latest snapshot is one that exists only
//! in memory and includes the transaction's writes, and committing to it only adds to the transaction's draft of that
//! table. When others commit, the draft is checked and laid over their snapshot. COMMIT does that one last time, and
//! publishes each draft as one snapshot.

mod buried;
mod commit;
mod draft;
mod guard;
mod mark;
mod moment;
mod record;
mod scope;
mod selection;
mod step;
mod tip;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use draft::Draft;
pub(crate) use draft::{Added, Write};
pub(crate) use mark::{is_mark, settle, settle_history};
use moment::Moment;
pub use moment::{align, views};
pub use record::recover;
pub(crate) use scope::Scope;
pub(crate) use selection::Selection;

use crate::catalog::Catalog;
use crate::spec::Snapshot;
use crate::{Result, Table};

/// In the names of the data files of a transaction or an overwrite, where level 0 is otherwise hidden until a compaction.
///
/// Our readers merge such a bucket, so that its rows appear together with the rest of their transaction.
pub(crate) const FILE_NAME_MARK: &str = "-tx-";

/// A committed state of a table. `None` is before its first commit.
type Pin = Option<Arc<Snapshot>>;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Isolation {
    /// Each statement sees what was committed before it began.
    #[default]
    ReadCommitted,
    /// All statements see what was committed before the first of them.
    RepeatableRead,
}

/// Dropping it rolls it back. Run one statement at a time.
#[derive(Debug)]
pub struct Transaction(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    isolation: Isolation,
    state: tokio::sync::Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// By the folder of the table's snapshots. Tables are reserved in this order, so that commits cannot deadlock.
    drafts: BTreeMap<String, Draft>,
    moment: Moment,
}

/// The writes of a transaction up to some point. It keeps their files.
#[derive(Debug)]
pub struct Savepoint(BTreeMap<String, Draft>);

impl Transaction {
    pub fn new(isolation: Isolation) -> Self {
        Self(Arc::new(Shared { isolation, state: Default::default() }))
    }

    pub fn statement(&self) -> Statement {
        Statement { transaction: Arc::downgrade(&self.0), scopes: Default::default() }
    }

    /// Whether it has neither written anything nor fixed the snapshots that it reads.
    pub async fn is_blank(&self) -> bool {
        let state = self.0.state.lock().await;
        state.drafts.is_empty() && state.moment.is_open()
    }

    pub async fn savepoint(&self) -> Savepoint {
        Savepoint(self.0.state.lock().await.drafts.clone())
    }

    /// Undoes the writes since `savepoint`.
    pub async fn roll_back_to(&self, savepoint: &Savepoint) {
        self.0.state.lock().await.drafts.clone_from(&savepoint.0);
    }

    /// Makes all writes visible and durable. After [`crate::ErrorKind::Conflict`], none of them is.
    pub async fn commit(self) -> Result<()> {
        let drafts = std::mem::take(&mut self.0.state.lock().await.drafts);
        if drafts.is_empty() {
            return Ok(());
        }
        // In a task of its own, so that a caller who leaves cannot cut it off half-way.
        tokio::spawn(commit::commit(drafts.into_values().collect())).await?
    }
}

/// The tables of one statement. However often it opens one, it sees one state of it.
#[derive(Debug)]
pub struct Statement {
    transaction: Weak<Shared>,
    scopes: parking_lot::Mutex<HashMap<String, Arc<Scope>>>,
}

impl Statement {
    /// The table as the transaction sees it.
    pub fn read(&self, table: &Table) -> Table {
        table.with_scope(Some(self.scope(table)))
    }

    /// Like [`Self::read`], for a table of `catalog` that the statement changes.
    pub fn write(&self, table: &Table, catalog: &dyn Catalog) -> Table {
        let scope = self.scope(table);
        scope.open_for_writing(table, catalog.transaction_root().map(|(_, root)| root));
        table.with_scope(Some(scope))
    }

    fn scope(&self, table: &Table) -> Arc<Scope> {
        let open = || Scope::of_statement(self.transaction.clone(), table);
        self.scopes.lock().entry(table.metadata_dir().to_owned()).or_insert_with(open).clone()
    }
}
