//! What ties a [`Table`] to a transaction, for the length of a statement.

use std::sync::{Arc, OnceLock, Weak};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::draft::{Draft, Write};
use super::tip::Tip;
use super::{Isolation, Pin, Shared, State};
use crate::spec::{Manifest, ManifestMeta, Snapshot};
use crate::{Error, Result, Table};

#[derive(Debug)]
pub(crate) struct Scope {
    transaction: Weak<Shared>,
    /// Outside the transaction.
    table: Table,
    /// Set if the statement writes the table, with the warehouse that decides its commits, if it has one.
    writing: OnceLock<Option<String>>,
    base: Mutex<Option<Pin>>,
    tip: Mutex<Option<Arc<Tip>>>,
}

impl Scope {
    pub(super) fn of_statement(transaction: Weak<Shared>, table: &Table) -> Arc<Self> {
        let (writing, base, tip) = Default::default();
        Arc::new(Self { transaction, table: table.with_scope(None), writing, base, tip })
    }

    /// `table` with `tip` as its latest state, to write files that come on top of that.
    pub(super) fn fix(table: &Table, tip: &Arc<Tip>) -> Table {
        table.with_scope(Some(Arc::new(Self {
            transaction: Weak::new(),
            table: table.with_scope(None),
            writing: OnceLock::from(None),
            base: Some(tip.base.clone()).into(),
            tip: Some(tip.clone()).into(),
        })))
    }

    pub(super) fn open_for_writing(&self, table: &Table, warehouse: Option<String>) {
        let holds = |root: &String| table.location().strip_prefix(root).is_some_and(|rest| rest.starts_with('/'));
        self.writing.get_or_init(|| warehouse.filter(holds));
    }

    /// A change must also meet the rows that wait in level 0, which would otherwise undo it later.
    pub fn is_writing(&self) -> bool {
        self.writing.get().is_some()
    }

    /// The snapshot that stands for the table in this statement.
    pub fn snapshot(&self) -> BoxFuture<'_, Result<Pin>> {
        // Boxed, because laying a draft over a snapshot writes files, which asks for a snapshot again.
        async { Ok(self.tip().await?.snapshot.clone()) }.boxed()
    }

    /// Adds the statement's write to the transaction, whole or not at all.
    pub fn record(&self, table: Table, write: Write) -> BoxFuture<'_, Result<()>> {
        async move {
            let shared = self.shared()?;
            let state = &mut *shared.state.lock().await;
            let (table, key) = (table.with_scope(None), self.table.metadata_dir());
            let mut draft = match state.drafts.get_mut(key) {
                Some(draft) => {
                    draft.adopt(&table).await?;
                    draft.clone()
                }
                None => self.start_draft(state, &table)?,
            };
            let guarded = write.has_read || shared.isolation == Isolation::RepeatableRead;
            if guarded || !draft.only_buffers(&write) {
                draft.rebase(self.base(&shared, state).await?).await?;
            }
            draft.record(&table, write, guarded).await?;
            state.drafts.insert(key.to_owned(), draft);
            Ok(())
        }
        .boxed()
    }

    /// The committed snapshot that the statement sees, unless the transaction has fixed it for good.
    pub(super) fn movable_base(&self) -> Option<Pin> {
        let moves = self.transaction.upgrade().is_some_and(|shared| shared.isolation == Isolation::ReadCommitted);
        self.base.lock().clone().filter(|_| moves)
    }

    pub(super) fn move_base(&self, base: Pin) {
        *self.base.lock() = Some(base);
        *self.tip.lock() = None;
    }

    async fn tip(&self) -> Result<Arc<Tip>> {
        if let Some(tip) = self.tip.lock().clone() {
            return Ok(tip);
        }
        let shared = self.shared()?;
        let state = &mut *shared.state.lock().await;
        let base = self.base(&shared, state).await?;
        let tip = match state.drafts.get_mut(self.table.metadata_dir()) {
            Some(draft) => {
                draft.adopt(&self.table).await?;
                draft.rebase(base).await?;
                draft.view().await?
            }
            None => Tip::at(base),
        };
        Ok(self.tip.lock().get_or_insert(tip).clone())
    }

    async fn base(&self, shared: &Shared, state: &mut State) -> Result<Pin> {
        if let Some(base) = self.base.lock().clone() {
            return Ok(base);
        }
        let base = match shared.isolation {
            Isolation::ReadCommitted => self.table.latest_snapshot().await?,
            Isolation::RepeatableRead => state.moment.pin(&self.table).await?,
        };
        Ok(self.base.lock().insert(base).clone())
    }

    fn start_draft(&self, state: &State, table: &Table) -> Result<Draft> {
        let warehouse = self.writing.get().cloned().flatten();
        if let Some(other) = state.drafts.values().find(|other| warehouse.is_none() || other.warehouse != warehouse) {
            return Err(Error::unsupported(format!(
                "a transaction that writes both {} and {} is not supported: tables commit together only inside the \
                 warehouse of one catalog that leaves commits to its clients. COMMIT first",
                other.table.name(),
                table.name()
            )));
        }
        Ok(Draft::new(table, warehouse))
    }

    fn shared(&self) -> Result<Arc<Shared>> {
        self.transaction.upgrade().ok_or_else(|| Error::conflict("the transaction has ended"))
    }
}

impl Table {
    /// The manifests and indexes of `snapshot`, if it exists only in this table's transaction.
    pub(crate) fn uncommitted(&self, snapshot: &Snapshot) -> Option<Arc<Tip>> {
        self.scope()?.tip.lock().clone().filter(|tip| tip.is_uncommitted(snapshot))
    }

    pub(crate) fn uncommitted_manifest(&self, meta: &ManifestMeta) -> Option<Arc<Manifest>> {
        self.scope()?.tip.lock().as_ref()?.manifest(meta)
    }
}
