//! What an operator sees: logs, the audit trail and metrics.

mod http;
mod log;
mod metrics;

use std::net::SocketAddr;

use paimon_query::{ErrorKind, Finished, Observer, Work};

pub use self::http::serve_http;
pub use self::log::{LogArgs, start_logging};
pub use self::metrics::Metrics;
use crate::error::{Error, code_of};

/// The target of the lines that record logins and writes.
const AUDIT: &str = "audit";

/// The name of a failed login is anything that a stranger sent.
const MAX_NAME_CHARACTERS: usize = 200;

/// Users' text is logged by `Debug`, which escapes it, so that it cannot pose as a line of its own.
impl Observer for Metrics {
    fn finished(&self, statement: &Finished<'_>) {
        let outcome = statement.error.map_or("Ok".to_owned(), |error| format!("{:?}", code_of(error.kind())));
        self.count_statement(statement, &outcome);
        let Finished { id: query, user, client, work, targets, rows, .. } = *statement;
        let (client, millis) = (client.map(tracing::field::display), statement.elapsed.as_millis() as u64);
        let is_denied = statement.error.is_some_and(|error| error.kind() == ErrorKind::PermissionDenied);
        if is_denied || !targets.is_empty() || matches!(work, Work::Commit | Work::Kill) {
            let (event, targets) = (if is_denied { "denied" } else { "write" }, targets.join(", "));
            tracing::info!(target: AUDIT, event, query, user, client, work = work.name(), targets, rows, millis, outcome);
        } else if statement.error.is_some_and(|error| error.kind() != ErrorKind::Cancelled) {
            tracing::info!(query, user, client, work = work.name(), millis, outcome, "A statement failed");
        } else {
            tracing::debug!(query, user, client, work = work.name(), rows, millis, outcome, "A statement ended");
        }
    }
}

impl Metrics {
    /// `user` is empty for a token that was refused.
    pub fn logged_in(&self, user: &str, client: Option<SocketAddr>, error: Option<&Error>) {
        let outcome = error.map_or("Ok".to_owned(), |error| format!("{:?}", error.code()));
        self.count_login(&outcome);
        let user: String = user.chars().take(MAX_NAME_CHARACTERS).collect();
        let (client, reason) = (client.map(tracing::field::display), error.map(Error::to_string));
        tracing::info!(target: AUDIT, event = "login", user, client, outcome, reason);
    }
}
