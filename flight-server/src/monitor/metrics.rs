//! Prometheus metrics. No label holds a user's text, so their number is fixed.

use std::{fmt, fs};

use paimon_query::{Engine, Finished};
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::procfs;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    statements: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
    rows: Family<Labels, Counter>,
    logins: Family<Labels, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            statements: Family::default(),
            seconds: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 11))),
            rows: Family::default(),
            logins: Family::default(),
        }
    }
}

impl Metrics {
    pub(super) fn count_statement(&self, statement: &Finished<'_>, outcome: &str) {
        let mut labels = vec![("work", statement.work.name().to_owned())];
        self.seconds.get_or_create(&labels).observe(statement.elapsed.as_secs_f64());
        self.rows.get_or_create(&labels).inc_by(statement.rows);
        labels.push(("outcome", outcome.to_owned()));
        self.statements.get_or_create(&labels).inc();
    }

    pub(super) fn count_login(&self, outcome: &str) {
        self.logins.get_or_create(&vec![("outcome", outcome.to_owned())]).inc();
    }

    pub(super) fn encode(&self, engine: &Engine) -> Result<String, fmt::Error> {
        let mut registry = Registry::default();
        let ours = registry.sub_registry_with_prefix("paimon_flight");
        ours.register("statements", "Statements that have ended", self.statements.clone());
        ours.register("statement_seconds", "The time from a statement's start to its last row", self.seconds.clone());
        ours.register("rows", "Rows returned or written", self.rows.clone());
        ours.register("logins", "Attempts to log in", self.logins.clone());
        let load = engine.load();
        for (name, help, value) in [
            ("sessions", "Open sessions", load.sessions),
            ("open_statements", "Statements that have begun and not ended", load.statements),
            ("queued_statements", "Statements that wait for their turn", load.queued),
            ("query_memory_bytes", "Memory that running queries have reserved", load.query_bytes),
            ("cache_bytes", "Memory that the cache holds", load.cache_bytes),
        ] {
            ours.register(name, help, ConstGauge::new(value as i64));
        }
        if let Some(workers) = engine.workers() {
            ours.register("workers", "Workers that answer", ConstGauge::new(workers as i64));
        }
        if let Some(bytes) = procfs::resident_bytes() {
            registry.register("process_resident_memory_bytes", "Resident memory", ConstGauge::new(bytes as i64));
        }
        if let Ok(files) = fs::read_dir("/proc/self/fd") {
            registry.register("process_open_fds", "Open files and sockets", ConstGauge::new(files.count() as i64));
        }
        let mut page = String::new();
        text::encode(&mut page, &registry).map(|()| page)
    }
}
