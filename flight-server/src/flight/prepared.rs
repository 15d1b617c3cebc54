//! Prepared statements and the parameters bound to them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use paimon_query::Prepared;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::registry::{Id, Registry};
use crate::session::Caller;

/// Memory is counted in these units, because a semaphore hands out at most `u32::MAX` permits at a time.
const UNIT_BYTES: usize = 64;

/// What an array costs besides its values, which is most of the cost of a batch of one row.
const ARRAY_BYTES: usize = 128;

pub struct PreparedStatement {
    pub statement: Arc<Prepared>,
    /// The one that it was prepared in.
    pub transaction: Option<Id>,
    session: Id,
    bound: Mutex<Arc<Parameters>>,
    _text_memory: OwnedSemaphorePermit,
}

impl PreparedStatement {
    pub fn bind(&self, parameters: Parameters) {
        *self.bound.lock() = Arc::new(parameters);
    }

    pub fn bound(&self) -> Arc<Parameters> {
        self.bound.lock().clone()
    }
}

/// Rows of parameter values, which count against the memory limit until they are dropped.
#[derive(Default)]
pub struct Parameters {
    pub batches: Vec<RecordBatch>,
    memory: Vec<OwnedSemaphorePermit>,
}

pub struct PreparedStatements {
    statements: Registry<PreparedStatement>,
    memory: Arc<Semaphore>,
}

impl PreparedStatements {
    pub fn new(limits: &Limits) -> Self {
        Self {
            statements: Registry::new("prepared statements", limits.max_prepared_statements, limits.session_timeout),
            memory: Arc::new(Semaphore::new(limits.max_prepared_memory / UNIT_BYTES)),
        }
    }

    pub fn add(&self, caller: &Caller, sql: &str, statement: Prepared, transaction: Option<Id>) -> Result<Id> {
        self.statements.add(
            caller.user(),
            PreparedStatement {
                statement: Arc::new(statement),
                transaction,
                session: caller.id(),
                bound: Mutex::default(),
                _text_memory: self.reserve(sql.len())?,
            },
        )
    }

    pub fn get(&self, caller: &Caller, id: Id) -> Result<Arc<PreparedStatement>> {
        self.statements.get(caller.user(), id).ok_or_else(|| {
            Error::not_found("The prepared statement was closed, has expired or is another server's. Prepare it again")
        })
    }

    /// Adds `batch`, whose values occupy `bytes`, to `parameters`.
    pub fn append(&self, parameters: &mut Parameters, batch: RecordBatch, bytes: usize) -> Result<()> {
        parameters.memory.push(self.reserve(bytes + ARRAY_BYTES * batch.num_columns())?);
        parameters.batches.push(batch);
        Ok(())
    }

    pub fn close(&self, caller: &Caller, id: Id) {
        if self.get(caller, id).is_ok() {
            self.statements.remove(id);
        }
    }

    pub fn close_all_of(&self, session: Id) {
        self.statements.remove_where(|prepared| prepared.session == session);
    }

    pub fn sweep(&self) {
        self.statements.sweep();
    }

    fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let units = u32::try_from(bytes.div_ceil(UNIT_BYTES)).ok();
        units.and_then(|units| self.memory.clone().try_acquire_many_owned(units).ok()).ok_or_else(|| {
            Error::exhausted(
                "Prepared statements and their parameters exceed --max-prepared-memory. \
                 Bind fewer rows at a time, or use bulk ingest",
            )
        })
    }
}
