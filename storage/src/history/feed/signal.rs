//! Waking the feeds of a table when this process commits to it.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::Table;

#[derive(Debug, Default)]
pub(crate) struct CommitSignals {
    /// By the folder of a table's snapshots.
    tables: Mutex<HashMap<String, watch::Sender<()>>>,
    /// Ends every wait with an error.
    pub stopping: CancellationToken,
}

impl CommitSignals {
    pub(super) fn subscribe(&self, dir: &str) -> watch::Receiver<()> {
        let mut tables = self.tables.lock();
        tables.retain(|_, sender| !sender.is_closed());
        tables.entry(dir.to_owned()).or_default().subscribe()
    }
}

impl Table {
    pub(crate) fn announce_commit(&self) {
        if let Some(sender) = self.storage().signals.tables.lock().get(self.metadata_dir()) {
            sender.send_replace(());
        }
    }
}
