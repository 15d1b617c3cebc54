//! Puts a session's statements under its user's grants and the server's limits.

use std::sync::Arc;

use arrow::array::RecordBatch;
use paimon_storage::catalog::Catalog;

use super::Session;
use crate::access::guard::Guarded;
use crate::activity::Tracked;
use crate::{Access, Privilege, Result, Work};

/// How much of a statement `sys.queries` shows.
const SHOWN_BYTES: usize = 4096;

pub(super) fn shown_text(sql: &str) -> Arc<str> {
    sql[..sql.floor_char_boundary(SHOWN_BYTES)].into()
}

impl Session {
    /// Takes effect at the next table that a statement opens.
    pub fn set_access(&self, access: Access) {
        self.presence.set_access(access);
    }

    pub fn is_read_only(&self) -> bool {
        self.engine.read_only
    }

    /// Starts a statement, and gives the fork that runs it, which a later SET cannot change halfway.
    pub(super) fn begin(&self, work: Work, text: Arc<str>) -> (Tracked, Self) {
        let statement = Tracked::begin(&self.presence, work, text);
        let session = Self { opening: work.privilege(), running: Some(statement.running.clone()), ..self.fork() };
        (statement, session)
    }

    /// A fork for opening tables with another privilege than the statement's kind implies.
    pub(crate) fn opening_with(&self, opening: Privilege) -> Self {
        Self { opening, ..self.fork() }
    }

    pub(super) fn guarded(&self, inner: Arc<dyn Catalog>) -> Arc<dyn Catalog> {
        let (access, running) = (self.presence.access(), self.running.clone());
        Arc::new(Guarded { inner, access, opening: self.opening, read_only: self.engine.read_only, running })
    }

    /// `sys.queries` or `sys.sessions`, if `name` is one of them.
    pub(crate) fn activity_table(&self, name: &str) -> Option<Result<RecordBatch>> {
        let rows = self.engine.activity.table(name, &self.presence.access())?;
        self.running.iter().for_each(|running| running.skip_queue());
        Some(rows)
    }

    pub(crate) fn kill(&self, query: &str) -> Result<()> {
        self.engine.activity.kill(query, &self.presence.access())
    }
}
