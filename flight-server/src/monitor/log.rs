//! The log, on standard error.

use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::prelude::*;

use super::AUDIT;

/// These libraries log keys, tokens and signed URLs, so no setting lets them speak.
const INDISCREET: [&str; 4] = ["reqsign", "opendal", "reqwest", "hdfs_native"];

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Args)]
pub struct LogArgs {
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    log_format: Format,
    /// off, error, warn, info, debug or trace; RUST_LOG overrides it for single modules
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

/// A server's audit lines are written at every level. Without `server`, only warnings are.
pub fn start_logging(server: Option<&LogArgs>) {
    let defaults = server.map_or("warn".to_owned(), |args| format!("{},{AUDIT}=info", args.log_level));
    let filter = EnvFilter::new(format!("{defaults},{}", std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_default()));
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    let discreet = filter_fn(|event| !INDISCREET.iter().any(|library| event.target().starts_with(library)));
    match server.map(|args| args.log_format).unwrap_or_default() {
        Format::Text => logger.with_ansi(io::stderr().is_terminal()).finish().with(discreet).init(),
        Format::Json => logger.json().flatten_event(true).with_span_list(false).finish().with(discreet).init(),
    }
}
