//! Consumers: the places of streaming readers, which hold expiry back.

use serde_json::json;

use super::millis_ago;
use crate::{Error, Result, Table};

const FILE_PREFIX: &str = "consumer-";

impl Table {
    /// Sets the snapshot that a consumer reads next or, with `None`, removes the consumer.
    pub async fn reset_consumer(&self, id: &str, next_snapshot: Option<i64>) -> Result<()> {
        if id.trim().is_empty() || id.contains(|c: char| c == '/' || c.is_control()) {
            return Err(Error::invalid(format!("'{}' cannot name a consumer", id.escape_debug())));
        }
        let path = self.consumer_path(id);
        let Some(next) = next_snapshot else { return self.io().delete(&path).await };
        self.existing_snapshot(next).await?;
        self.io().replace(&path, json!({ "nextSnapshot": next }).to_string().into()).await
    }

    pub async fn delete_consumers(&self, chosen: impl Fn(&str) -> bool) -> Result<()> {
        for (id, _) in self.consumers().await? {
            if chosen(&id) {
                self.io().delete(&self.consumer_path(&id)).await?;
            }
        }
        Ok(())
    }

    /// Each consumer's id with the snapshot that it reads next, sorted.
    pub async fn consumers(&self) -> Result<Vec<(String, i64)>> {
        let mut consumers = Vec::new();
        for entry in self.io().list(&format!("{}/consumer", self.metadata_dir())).await? {
            let Some(id) = entry.name.strip_prefix(FILE_PREFIX) else { continue };
            let path = self.consumer_path(id);
            let Some(json) = self.io().try_read(&path).await? else { continue };
            let next = serde_json::from_slice(&json).ok().and_then(|c: serde_json::Value| c["nextSnapshot"].as_i64());
            consumers.push((id.to_owned(), next.ok_or_else(|| Error::corrupt("no nextSnapshot").in_file(&path))?));
        }
        consumers.sort_unstable();
        Ok(consumers)
    }

    fn consumer_path(&self, id: &str) -> String {
        format!("{}/consumer/{FILE_PREFIX}{id}", self.metadata_dir())
    }
}

/// The lowest snapshot that a consumer has yet to read.
pub(super) async fn first_unread(table: &Table) -> Result<i64> {
    Ok(table.consumers().await?.iter().map(|(_, next)| *next).min().unwrap_or(i64::MAX))
}

/// Removes the consumers that have not moved within `consumer.expiration-time`.
pub(super) async fn expire(table: &Table) -> Result<()> {
    let Some(idle) = table.schema().options.duration("consumer.expiration-time")? else { return Ok(()) };
    for (id, _) in table.consumers().await? {
        let path = table.consumer_path(&id);
        if table.io().status(&path).await?.is_some_and(|file| file.modified_millis < millis_ago(idle)) {
            table.io().delete(&path).await?;
        }
    }
    Ok(())
}
