//! The Arrow Flight and Flight SQL protocols.
//!
//! This implements `FlightService` itself, because arrow-flight's `FlightSqlService` has no way to offer GetSchema,
//! PollFlightInfo or the session actions.

mod actions;
mod gateway;
mod grpc;
mod metadata;
mod polls;
mod prepared;
mod puts;
mod request;
mod results;
mod statements;
mod tables;
mod transactions;
mod upload;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use paimon_query::{Engine, Transaction};

pub use self::gateway::Gateway;
use self::polls::PolledStatement;
use self::prepared::PreparedStatements;
use self::results::PendingResult;
use crate::auth::Authenticator;
use crate::executor::Executor;
use crate::limits::Limits;
use crate::registry::Registry;
use crate::session::Sessions;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// Everything that the server holds for its clients.
pub struct Service {
    executor: Executor,
    max_message_size: usize,
    sessions: Sessions,
    prepared: PreparedStatements,
    results: Registry<PendingResult>,
    /// Results that follow a change feed move here as they start, so that they cannot crowd out queries.
    followers: Registry<PendingResult>,
    polls: Registry<PolledStatement>,
    sessionless_transactions: Registry<Transaction>,
    /// The ids of those, by the session that their client was offered and may yet take up.
    offered_transactions: Registry<crate::registry::Id>,
}

impl Service {
    pub fn start(
        engine: Arc<Engine>,
        limits: &Limits,
        authenticator: Option<Authenticator>,
        executor: Executor,
    ) -> Arc<Self> {
        let service = Arc::new(Self {
            executor,
            max_message_size: limits.max_message_size,
            sessions: Sessions::new(engine.clone(), limits, authenticator),
            prepared: PreparedStatements::new(limits),
            results: Registry::new("results", limits.max_results, limits.result_timeout),
            followers: Registry::new("followers of change feeds", limits.max_results, limits.result_timeout),
            polls: Registry::new("polled statements", limits.max_results, limits.result_timeout),
            offered_transactions: Registry::new("transactions", limits.max_sessions, limits.session_timeout),
            sessionless_transactions: Registry::new("transactions", limits.max_sessions, limits.session_timeout),
        });
        tokio::spawn(service.clone().expire_idle_state(engine));
        service
    }

    async fn expire_idle_state(self: Arc<Self>, engine: Arc<Engine>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.sessions.sweep();
            self.prepared.sweep();
            self.results.sweep();
            self.polls.sweep();
            self.sessionless_transactions.sweep();
            self.offered_transactions.sweep();
            engine.expire_transactions().await;
        }
    }
}
