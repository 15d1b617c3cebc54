//! PollFlightInfo: statements that keep running between calls.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use arrow_flight::{CancelStatus, FlightDescriptor, FlightInfo, PollInfo};
use futures::FutureExt;
use futures::future::Shared;
use paimon_query::{Progress, Watcher};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Service;
use super::request::{Request, poll_command};
use crate::error::{Error, Result};
use crate::executor::Task;
use crate::registry::Id;
use crate::session::Caller;

/// How long a poll waits for the statement to finish before it reports progress instead.
const POLL_WAIT: Duration = Duration::from_millis(250);

/// Dropping this stops the statement.
pub struct PolledStatement {
    session: Id,
    descriptor: FlightDescriptor,
    outcome: Shared<Task<FlightInfo>>,
    /// Weak, because progress holds the plan, whose memory a finished statement must give back.
    progress: Weak<OnceLock<Progress>>,
    cancelled: CancellationToken,
}

impl PolledStatement {
    /// The last answer, if the statement finishes soon.
    async fn completion(&self) -> Result<Option<PollInfo>> {
        let info = timeout(POLL_WAIT, self.outcome.clone()).await.ok().transpose()?;
        Ok(info.map(|info| PollInfo { progress: Some(1.0), ..PollInfo::new().with_info(info) }))
    }

    fn status(&self, id: Id) -> PollInfo {
        let command = poll_command(id);
        // CancelFlightInfo sends back only the info, so that must name the statement too.
        let info = FlightInfo::new().with_descriptor(self.descriptor.clone()).with_app_metadata(command.clone());
        PollInfo {
            progress: self.progress.upgrade().and_then(|progress| progress.get()?.fraction()),
            ..PollInfo::new().with_info(info).with_descriptor(FlightDescriptor::new_cmd(command))
        }
    }
}

impl Service {
    pub(super) async fn poll(self: Arc<Self>, caller: Caller, descriptor: FlightDescriptor) -> Result<PollInfo> {
        if let Request::Poll(id) = Request::decode(&descriptor)? {
            let statement = self.polled(&caller, id)?;
            return Ok(statement.completion().await?.unwrap_or_else(|| statement.status(id)));
        }
        let statement = Arc::new(self.start_polled(caller.clone(), descriptor));
        if let Some(completion) = statement.completion().await? {
            return Ok(completion);
        }
        let id = rand::random();
        self.polls.insert(caller.user(), id, statement.clone())?;
        Ok(statement.status(id))
    }

    pub(super) async fn cancel_polled(&self, caller: &Caller, id: Id) -> Result<CancelStatus> {
        let statement = self.polled(caller, id)?;
        statement.cancelled.cancel();
        match statement.outcome.clone().await {
            Ok(finished) => self.cancel_endpoints(caller, finished),
            Err(_) => Ok(CancelStatus::Cancelled),
        }
    }

    pub(super) fn stop_polls_of(&self, session: Id) {
        self.polls.remove_where(|statement| statement.session == session);
    }

    fn start_polled(self: &Arc<Self>, caller: Caller, descriptor: FlightDescriptor) -> PolledStatement {
        let (session, watcher, cancelled) = (caller.id(), Watcher::default(), CancellationToken::new());
        let progress = Arc::downgrade(&watcher);
        let outcome = self.executor.spawn({
            let (service, descriptor, cancelled) = (self.clone(), descriptor.clone(), cancelled.clone());
            async move {
                let info = service.flight_info(&caller, descriptor, Some(&watcher));
                cancelled.run_until_cancelled(info).await.unwrap_or_else(|| Err(Error::cancelled()))
            }
        });
        PolledStatement { session, descriptor, outcome: outcome.shared(), progress, cancelled }
    }

    fn polled(&self, caller: &Caller, id: Id) -> Result<Arc<PolledStatement>> {
        self.polls
            .get(caller.user(), id)
            .ok_or_else(|| Error::not_found("The polled statement has expired or is another server's"))
    }
}
