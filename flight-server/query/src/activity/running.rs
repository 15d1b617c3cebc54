//! A statement as others see it, and the means to stop it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::Context;
use std::time::Instant;

use futures::task::AtomicWaker;
use parking_lot::Mutex;

use super::{Presence, new_id, now_micros};
use crate::{Access, BatchStream, Error, ErrorKind, Privilege, Result};

/// What a statement does, as far as limits, grants and logs tell statements apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    Prepare,
    Query,
    Write,
    Ingest,
    Define,
    Call,
    Commit,
    Kill,
}

impl Work {
    pub fn name(self) -> &'static str {
        match self {
            Self::Prepare => "prepare",
            Self::Query => "query",
            Self::Write => "write",
            Self::Ingest => "ingest",
            Self::Define => "define",
            Self::Call => "call",
            Self::Commit => "commit",
            Self::Kill => "kill",
        }
    }

    /// What it needs on each table that it opens, but for those that it says it only reads.
    pub(crate) fn privilege(self) -> Privilege {
        match self {
            Self::Prepare | Self::Query | Self::Kill => Privilege::Read,
            Self::Write | Self::Ingest | Self::Commit => Privilege::Write,
            Self::Define | Self::Call => Privilege::Admin,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Queued,
    Running,
    /// Planned, and waiting for the client to ask for its rows.
    Ready,
    Streaming,
}

pub(crate) struct Running {
    pub(super) id: String,
    pub(super) session: String,
    pub(super) user: Arc<str>,
    pub(super) client: Option<SocketAddr>,
    pub work: Work,
    pub(super) text: Arc<str>,
    pub(super) started: Instant,
    pub(super) started_micros: i64,
    pub(super) rows: AtomicU64,
    pub(super) targets: Mutex<Vec<String>>,
    /// The grants by which it opened its tables and views.
    grants: Mutex<BTreeSet<(Privilege, Vec<String>)>>,
    pub(super) skips_queue: AtomicBool,
    /// Kept here so that stopping frees the query's memory even while its client does not read.
    pub(super) result: Mutex<Option<BatchStream>>,
    state: Mutex<State>,
    stopped: OnceLock<Error>,
    waker: AtomicWaker,
}

impl Running {
    pub(super) fn new(session: &Presence, work: Work, text: Arc<str>) -> Self {
        Self {
            id: new_id(),
            session: session.id.clone(),
            user: session.access().user().clone(),
            client: session.client,
            work,
            text,
            started: Instant::now(),
            started_micros: now_micros(),
            rows: AtomicU64::new(0),
            targets: Mutex::default(),
            grants: Mutex::default(),
            skips_queue: AtomicBool::new(false),
            result: Mutex::default(),
            state: State::Running.into(),
            stopped: OnceLock::new(),
            waker: AtomicWaker::new(),
        }
    }

    pub fn add_target(&self, name: String) {
        let mut targets = self.targets.lock();
        if !targets.contains(&name) {
            targets.push(name);
        }
    }

    pub fn rely_on(&self, privilege: Privilege, name: &[&str]) {
        self.grants.lock().insert((privilege, name.iter().map(|&part| part.to_owned()).collect()));
    }

    pub fn stop_unless_granted(&self, access: &Access) {
        let refusal = self.grants.lock().iter().find_map(|(privilege, name)| {
            let name: Vec<&str> = name.iter().map(String::as_str).collect();
            (!access.allows(*privilege, &name)).then(|| access.refusal(*privilege, &name))
        });
        if let Some(refusal) = refusal {
            self.stop(ErrorKind::PermissionDenied, refusal);
        }
    }

    /// For a query that shows why the others wait.
    pub fn skip_queue(&self) {
        self.skips_queue.store(true, Ordering::Relaxed);
    }

    pub(super) fn state(&self) -> State {
        *self.state.lock()
    }

    pub(super) fn set_state(&self, state: State) {
        *self.state.lock() = state;
    }

    pub(super) fn stop(&self, kind: ErrorKind, mut reason: String) {
        if self.work != Work::Query && !self.targets.lock().is_empty() {
            reason += ". If it was already committing, it may still take effect, as a whole";
        }
        self.stopped.get_or_init(|| Error::new(kind, reason));
        // If the result is being polled, its reader sees the reason next and drops it.
        drop(self.result.try_lock().and_then(|mut result| result.take()));
        self.waker.wake();
    }

    /// Fails if the statement was stopped, and otherwise wakes the task when it is.
    pub(super) fn watch(&self, context: &Context<'_>) -> Result<()> {
        self.waker.register(context.waker());
        self.stopped.get().cloned().map_or(Ok(()), Err)
    }
}
