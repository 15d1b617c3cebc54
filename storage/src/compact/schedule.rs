//! When compactions run: one at a time for each table, in the background unless a statement has to wait.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::pace::Control;
use super::round::Request;
use crate::{Result, Table};

/// Lets a burst of writes share one compaction.
const BACKGROUND_DELAY: Duration = Duration::from_millis(10);
/// Keeps a damaged table or a full disk from being tried again after every write.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
/// How long compactions may go on at shutdown. One that is stopped leaves nothing behind.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

/// The compactors that are at work, by table location.
#[derive(Debug, Default)]
pub(crate) struct Compactors {
    tables: Mutex<HashMap<String, Weak<Compactor>>>,
    background: TaskTracker,
    closed: CancellationToken,
}

#[derive(Debug)]
struct Compactor {
    turn: tokio::sync::Mutex<()>,
    cancelled: CancellationToken,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// What the background task is to do next.
    queued: Option<Request>,
    has_task: bool,
    /// For the background work that is running or about to.
    hurried: CancellationToken,
}

impl Compactors {
    fn of(&self, table: &Table) -> Arc<Compactor> {
        let mut tables = self.tables.lock();
        tables.get(table.metadata_dir()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let cancelled = self.closed.child_token();
            let compactor = Arc::new(Compactor { turn: Default::default(), cancelled, state: Mutex::default() });
            tables.retain(|_, other| other.strong_count() > 0);
            tables.insert(table.metadata_dir().to_owned(), Arc::downgrade(&compactor));
            compactor
        })
    }

    pub(super) async fn run_now(&self, request: Request) -> Result<()> {
        let compactor = self.of(&request.table);
        let hurried = compactor.state.lock().hurried.clone();
        hurried.cancel();
        let _turn = compactor.turn.lock().await;
        request.run(&Control { cancelled: compactor.cancelled.clone(), hurried }).await
    }

    pub(super) fn run_later(&self, mut request: Request) {
        let compactor = self.of(&request.table);
        let mut state = compactor.state.lock();
        if let Some(earlier) = state.queued.take() {
            let (buckets, unlogged) = (std::mem::replace(&mut request.buckets, earlier.buckets), earlier.unlogged);
            request.buckets.extend(buckets);
            request.unlogged.extend(unlogged);
        }
        state.queued = Some(request);
        if !std::mem::replace(&mut state.has_task, true) {
            self.background.spawn(compactor.clone().work());
        }
    }

    /// Stops the compactions of the tables in or under a folder, and returns once their files are gone.
    pub async fn stop(&self, dir: &str) {
        let is_inside = |location: &String, _: &mut _| {
            location.strip_prefix(dir).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let stopped: Vec<_> = self.tables.lock().extract_if(is_inside).filter_map(|(_, weak)| weak.upgrade()).collect();
        stopped.iter().for_each(|compactor| compactor.cancelled.cancel());
        for compactor in stopped {
            drop(compactor.turn.lock().await);
        }
    }

    pub async fn shut_down(&self) {
        self.background.close();
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, self.background.wait()).await;
        self.closed.cancel();
        self.background.wait().await;
    }
}

impl Compactor {
    async fn work(self: Arc<Self>) {
        let mut pause = BACKGROUND_DELAY;
        loop {
            self.cancelled.run_until_cancelled(tokio::time::sleep(pause)).await;
            // A statement that comes for its turn after this one also finds this token.
            let hurried = CancellationToken::new();
            self.state.lock().hurried = hurried.clone();
            let _turn = self.turn.lock().await;
            let Some(request) = self.next_request() else { return };
            let name = request.table.name().to_owned();
            pause = match request.run(&Control { cancelled: self.cancelled.clone(), hurried }).await {
                Err(error) if !self.cancelled.is_cancelled() => {
                    tracing::warn!(table = name, %error, "a background compaction failed");
                    PAUSE_AFTER_FAILURE
                }
                _ => BACKGROUND_DELAY,
            };
        }
    }

    fn next_request(&self) -> Option<Request> {
        let mut state = self.state.lock();
        state.has_task = state.queued.is_some();
        state.queued.take()
    }
}
