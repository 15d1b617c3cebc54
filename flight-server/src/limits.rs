//! Bounds on what clients can make the server hold.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use paimon_query::{Observer, Supervision};
use paimon_storage::spec;

#[derive(Args, Clone, Copy)]
pub struct Limits {
    /// How long a statement may take, from its start to its last row [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    statement_timeout: Option<Duration>,
    /// Statements that work at once; the others wait
    #[arg(long, value_name = "N", default_value = "128")]
    max_running_statements: NonZeroUsize,
    /// Statements that wait for a turn; one more is refused
    #[arg(long, value_name = "N", default_value = "512")]
    max_queued_statements: usize,
    /// How long an unused session or prepared statement lasts
    #[arg(long, value_name = "TIME", default_value = "12h", value_parser = parse_duration)]
    pub session_timeout: Duration,
    /// How long a transaction that has written, or reads repeatably, may go without a statement
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    pub transaction_timeout: Duration,
    /// How long a result waits to be fetched, or a polled statement for its next poll
    #[arg(long, value_name = "TIME", default_value = "5min", value_parser = parse_duration)]
    pub result_timeout: Duration,
    /// Sessions; one more ends the session that has been idle longest
    #[arg(long, value_name = "N", default_value = "10000")]
    pub max_sessions: NonZeroUsize,
    /// Prepared statements; one more closes the statement that has been idle longest
    #[arg(long, value_name = "N", default_value = "10000")]
    pub max_prepared_statements: NonZeroUsize,
    /// Results waiting or streaming; one more drops the result that has waited longest
    #[arg(long, value_name = "N", default_value = "1000")]
    pub max_results: NonZeroUsize,
    /// The largest gRPC message accepted, after decompression too, and so the largest batch of an ingest
    #[arg(long, value_name = "SIZE", default_value = "1gb", value_parser = parse_size)]
    pub max_message_size: usize,
    /// Memory for the text and bound parameters of all prepared statements together
    #[arg(long, value_name = "SIZE", default_value = "1gb", value_parser = parse_size)]
    pub max_prepared_memory: usize,
}

impl Limits {
    pub fn supervision(&self, observer: Arc<dyn Observer>) -> Supervision {
        Supervision {
            max_running: self.max_running_statements.get(),
            max_queued: self.max_queued_statements,
            timeout: self.statement_timeout,
            observer: Some(observer),
        }
    }

    /// For a server whose only client is the process itself, where a shell may stay open for days.
    pub fn embedded() -> Self {
        Self {
            statement_timeout: None,
            max_running_statements: NonZeroUsize::MAX,
            max_queued_statements: 0,
            session_timeout: Duration::MAX,
            transaction_timeout: Duration::MAX,
            result_timeout: Duration::MAX,
            max_sessions: NonZeroUsize::MAX,
            max_prepared_statements: NonZeroUsize::MAX,
            max_results: NonZeroUsize::MAX,
            max_message_size: usize::MAX,
            max_prepared_memory: usize::MAX,
        }
    }
}

pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    let bytes = spec::parse_size(text).and_then(|bytes| usize::try_from(bytes).ok());
    bytes.filter(|bytes| *bytes > 0).ok_or("expected a size above zero, such as 512mb or 4gb")
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    // Paimon reads a bare number as milliseconds, which nobody means by a timeout.
    let has_unit = text.trim_end().ends_with(char::is_alphabetic);
    let duration = spec::parse_duration(text).filter(|duration| has_unit && !duration.is_zero());
    duration.ok_or("expected a time above zero with its unit, such as 90s, 30min or 12h")
}
