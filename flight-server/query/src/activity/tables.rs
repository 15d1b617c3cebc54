//! `sys.queries` and `sys.sessions`.

use std::sync::Weak;
use std::sync::atomic::Ordering;

use arrow::array::{RecordBatch, TimestampMicrosecondArray};
use paimon_storage::inspect::Columns;

use super::Activity;
use crate::{Access, Result};

pub(crate) const NAMES: [&str; 2] = ["queries", "sessions"];

impl Activity {
    /// The rows that `viewer` may see, if `name` is one of these tables.
    pub fn table(&self, name: &str, viewer: &Access) -> Option<Result<RecordBatch>> {
        match name.to_ascii_lowercase().as_str() {
            "queries" => Some(self.queries(viewer)),
            "sessions" => Some(self.sessions(viewer)),
            _ => None,
        }
    }

    fn queries(&self, viewer: &Access) -> Result<RecordBatch> {
        let mut all: Vec<_> =
            self.statements.lock().values().filter(|one| viewer.oversees(&one.user)).cloned().collect();
        all.sort_by_key(|one| one.started);
        Ok(Columns::of(&all)
            .text("query_id", |one| &one.id)
            .text("session_id", |one| &one.session)
            .text("user_name", |one| &one.user)
            .text("work", |one| one.work.name())
            .text("state", |one| format!("{:?}", one.state()).to_lowercase())
            .with("start_time", instants(all.iter().map(|one| one.started_micros)))
            .long("elapsed_millis", |one| one.started.elapsed().as_millis() as i64)
            .long("rows_sent", |one| one.rows.load(Ordering::Relaxed) as i64)
            .text("statement", |one| &one.text)
            .finish()?)
    }

    fn sessions(&self, viewer: &Access) -> Result<RecordBatch> {
        // A session that ends meanwhile takes the lock as it is dropped, so none is dropped under it.
        let mut all: Vec<_> = self.sessions.lock().values().filter_map(Weak::upgrade).collect();
        all.retain(|one| viewer.oversees(one.access().user()));
        all.sort_by_key(|one| one.opened_micros);
        Ok(Columns::of(&all)
            .text("session_id", |one| &one.id)
            .text("user_name", |one| one.access().user().clone())
            .optional_text("client", |one| one.client.map(|client| client.to_string()))
            .with("start_time", instants(all.iter().map(|one| one.opened_micros)))
            .with("last_statement_time", instants(all.iter().map(|one| *one.used_micros.lock())))
            .finish()?)
    }
}

fn instants(micros: impl Iterator<Item = i64>) -> TimestampMicrosecondArray {
    TimestampMicrosecondArray::from_iter_values(micros).with_timezone("UTC")
}
