//! Consumers: the places of streaming readers, which hold expiry back.

use serde::{Deserialize, Serialize};

use super::millis_ago;
use crate::history::rolled_back;
use crate::spec::Snapshot;
use crate::{Error, Result, Table};

const FILE_PREFIX: &str = "consumer-";
/// File systems allow 255 bytes, prefix included.
const LONGEST_ID: usize = 246;

/// A consumer's file. Java knows only the first field, and ignores the others.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Consumer {
    pub next_snapshot: i64,
    /// The reader is to get all rows of `next_snapshot`, and not its changes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_state: bool,
    /// The [`Snapshot::identity`] of [`Self::read_snapshot`], which shows a rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    read_manifest_list: Option<String>,
}

impl Consumer {
    /// A reader that goes on from the snapshot `id`.
    pub fn at(id: i64, snapshot: Option<&Snapshot>, needs_state: bool) -> Self {
        let read_manifest_list = snapshot.map(|snapshot| snapshot.identity().to_owned());
        Self { next_snapshot: id + i64::from(!needs_state), needs_state, read_manifest_list }
    }

    /// The snapshot that its next changes apply to.
    pub fn read_snapshot(&self) -> i64 {
        self.next_snapshot.saturating_sub(i64::from(!self.needs_state)).max(0)
    }

    /// False if `snapshot` has only taken the id of the one that was read.
    pub fn has_read(&self, snapshot: &Snapshot) -> bool {
        self.read_manifest_list.as_ref().is_none_or(|read| read == snapshot.identity())
    }

    /// A feed compares an overwrite with the snapshot before it, so its consumer holds that one too.
    fn first_needed(&self) -> i64 {
        if self.read_manifest_list.is_some() { self.read_snapshot() } else { self.next_snapshot }
    }

    fn to_json(&self) -> Result<bytes::Bytes> {
        serde_json::to_vec(self).map(Into::into).map_err(Error::internal)
    }
}

impl Table {
    /// Sets the snapshot that a consumer reads next or, with `None`, removes the consumer.
    pub async fn reset_consumer(&self, id: &str, next_snapshot: Option<i64>) -> Result<()> {
        check_id(id)?;
        let path = self.consumer_path(id);
        let Some(next_snapshot) = next_snapshot else { return self.io().delete(&path).await };
        self.existing_snapshot(next_snapshot).await?;
        self.io().replace(&path, Consumer { next_snapshot, ..Consumer::default() }.to_json()?).await
    }

    /// Moves a consumer past a snapshot, and never back. Returns the snapshot that it reads next.
    pub async fn acknowledge(&self, id: &str, snapshot: i64) -> Result<i64> {
        let path = self.consumer_path(id);
        let _turn = self.storage().cache.turn(crate::cache::CacheKey::File(path.as_str().into())).await;
        let Some(mut place) = self.consumer(id).await? else {
            return Err(Error::not_found(format!("table {} has no consumer '{id}'", self.name())));
        };
        if self.snapshot(place.read_snapshot()).await?.is_some_and(|read| !place.has_read(&read)) {
            return Err(rolled_back(self, place.read_snapshot()));
        }
        if snapshot >= place.next_snapshot {
            let read = match self.io().exists(&self.changelog_path(snapshot)).await? {
                true => self.snapshot(snapshot).await?,
                false => Some(self.existing_snapshot(snapshot).await?),
            };
            place = Consumer::at(snapshot, read.as_deref(), false);
        }
        // Written even if it stays, because the file's time is what keeps an idle consumer from expiring.
        self.io().replace(&path, place.to_json()?).await.map(|()| place.next_snapshot)
    }

    /// Leaves one that exists as it is.
    pub(crate) async fn create_consumer(&self, id: &str, place: &Consumer) -> Result<()> {
        self.io().publish(&self.consumer_path(id), place.to_json()?).await.map(drop)
    }

    pub async fn delete_consumers(&self, chosen: impl Fn(&str) -> bool) -> Result<()> {
        for id in self.consumer_ids().await?.into_iter().filter(|id| chosen(id)).collect::<Vec<_>>() {
            self.io().delete(&self.consumer_path(&id)).await?;
        }
        Ok(())
    }

    /// Sorted.
    pub(crate) async fn consumer_ids(&self) -> Result<Vec<String>> {
        let entries = self.io().list(&format!("{}/consumer", self.metadata_dir())).await?;
        let mut ids: Vec<String> =
            entries.iter().filter_map(|entry| entry.name.strip_prefix(FILE_PREFIX)).map(Into::into).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    /// The consumer of an id that a user gave.
    pub(crate) async fn consumer(&self, id: &str) -> Result<Option<Consumer>> {
        check_id(id)?;
        self.listed_consumer(id).await
    }

    pub(crate) async fn listed_consumer(&self, id: &str) -> Result<Option<Consumer>> {
        let path = self.consumer_path(id);
        let json = self.io().try_read(&path).await?;
        json.map(|json| serde_json::from_slice(&json).map_err(|error| Error::corrupt(error).in_file(&path))).transpose()
    }

    fn consumer_path(&self, id: &str) -> String {
        format!("{}/consumer/{FILE_PREFIX}{id}", self.metadata_dir())
    }
}

/// An id becomes part of a path.
fn check_id(id: &str) -> Result<()> {
    if id.trim().is_empty() || id.len() > LONGEST_ID || id.contains(|c: char| c == '/' || c.is_control()) {
        let rule = format!("it must have 1 to {LONGEST_ID} bytes, and no '/' or control character");
        return Err(Error::invalid(format!("'{}' cannot name a consumer: {rule}", id.escape_debug())));
    }
    Ok(())
}

/// The lowest snapshot that a consumer needs.
pub(super) async fn first_unread(table: &Table) -> Result<i64> {
    let mut first = i64::MAX;
    for id in table.consumer_ids().await? {
        first = table.listed_consumer(&id).await?.map_or(first, |place| first.min(place.first_needed()));
    }
    Ok(first)
}

/// Removes the consumers that have not moved within `consumer.expiration-time`.
pub(super) async fn expire(table: &Table) -> Result<()> {
    let Some(idle) = table.schema().options.duration("consumer.expiration-time")? else { return Ok(()) };
    for id in table.consumer_ids().await? {
        let path = table.consumer_path(&id);
        if table.io().status(&path).await?.is_some_and(|file| file.modified_millis < millis_ago(idle)) {
            table.io().delete(&path).await?;
        }
    }
    Ok(())
}
