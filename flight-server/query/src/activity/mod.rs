//! The sessions and statements of the process: their turns, their time limit, and who hears of their end.

mod running;
pub(crate) mod tables;
mod tracked;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use self::running::Running;
use self::running::State;
pub use self::running::Work;
pub(crate) use self::tracked::Tracked;
use crate::{Access, Error, ErrorKind, Result};

#[derive(Clone)]
pub struct Supervision {
    pub max_running: usize,
    pub max_queued: usize,
    pub timeout: Option<Duration>,
    /// With one, errors also name their statement's id.
    pub observer: Option<Arc<dyn Observer>>,
}

impl Default for Supervision {
    fn default() -> Self {
        Self { max_running: usize::MAX, max_queued: 0, timeout: None, observer: None }
    }
}

pub trait Observer: Send + Sync {
    fn finished(&self, statement: &Finished<'_>);
}

#[derive(Clone, Copy)]
pub struct Finished<'a> {
    pub id: &'a str,
    pub user: &'a str,
    pub client: Option<SocketAddr>,
    pub work: Work,
    /// What the statement changed, or meant to.
    pub targets: &'a [String],
    pub rows: u64,
    pub elapsed: Duration,
    pub error: Option<&'a Error>,
}

/// What the process holds now.
pub struct Load {
    pub sessions: usize,
    pub statements: usize,
    pub queued: usize,
    pub query_bytes: usize,
    pub cache_bytes: usize,
}

pub(crate) struct Activity {
    supervision: Supervision,
    turns: Arc<Semaphore>,
    queue: Semaphore,
    sessions: Mutex<HashMap<String, Weak<Presence>>>,
    statements: Mutex<HashMap<String, Arc<Running>>>,
}

/// A session as others see it. Its id names it, and gives no access to it.
pub(crate) struct Presence {
    activity: Arc<Activity>,
    id: String,
    client: Option<SocketAddr>,
    opened_micros: i64,
    used_micros: Mutex<i64>,
    access: Mutex<Arc<Access>>,
}

impl Presence {
    pub fn access(&self) -> Arc<Access> {
        self.access.lock().clone()
    }

    pub fn set_access(&self, access: Access) {
        *self.access.lock() = Arc::new(access);
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.activity.sessions.lock().remove(&self.id);
    }
}

impl Activity {
    pub fn new(supervision: Supervision) -> Arc<Self> {
        let semaphore = |permits: usize| Semaphore::new(permits.min(Semaphore::MAX_PERMITS));
        let (turns, queue) = (Arc::new(semaphore(supervision.max_running)), semaphore(supervision.max_queued));
        Arc::new(Self { supervision, turns, queue, sessions: Mutex::default(), statements: Mutex::default() })
    }

    pub fn enter(self: &Arc<Self>, access: Access, client: Option<SocketAddr>) -> Arc<Presence> {
        let (id, now) = (new_id(), now_micros());
        let access = Arc::new(access).into();
        let presence = Presence {
            activity: self.clone(),
            id: id.clone(),
            client,
            opened_micros: now,
            used_micros: now.into(),
            access,
        };
        let presence = Arc::new(presence);
        self.sessions.lock().insert(id, Arc::downgrade(&presence));
        presence
    }

    /// Another user's statement is as unknown as one that has ended.
    pub fn kill(&self, id: &str, by: &Access) -> Result<()> {
        let running = self.statements.lock().get(&id.trim().to_ascii_lowercase()).cloned();
        let running = running.filter(|running| by.oversees(&running.user));
        let running = running.ok_or_else(|| Error::not_found(format!("There is no query '{id}' in sys.queries")))?;
        running.stop(ErrorKind::Cancelled, format!("The statement was killed by `{}`", by.user()));
        Ok(())
    }

    pub fn load(&self, query_bytes: usize, cache_bytes: usize) -> Load {
        let sessions = self.sessions.lock().len();
        let statements = self.statements.lock();
        let queued = statements.values().filter(|running| running.state() == State::Queued).count();
        Load { sessions, statements: statements.len(), queued, query_bytes, cache_bytes }
    }

    async fn wait_for_turn(&self, running: &Running) -> Result<OwnedSemaphorePermit> {
        if let Ok(turn) = self.turns.clone().try_acquire_owned() {
            return Ok(turn);
        }
        let Supervision { max_running, max_queued, .. } = self.supervision;
        let _place = self.queue.try_acquire().map_err(|_| {
            let message =
                format!("The server is busy: {max_running} statements run and {max_queued} wait. Try again later");
            Error::new(ErrorKind::ResourceExhausted, message)
        })?;
        running.set_state(State::Queued);
        let turn = self.turns.clone().acquire_owned().await.map_err(Error::internal);
        running.set_state(State::Running);
        turn
    }
}

fn new_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}

fn now_micros() -> i64 {
    chrono::Utc::now().timestamp_micros()
}
