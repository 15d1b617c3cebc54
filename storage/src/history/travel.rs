//! Finding the snapshot that `VERSION AS OF` or `TIMESTAMP AS OF` means.

use std::sync::Arc;

use chrono::DateTime;
use itertools::Itertools;

use crate::names::did_you_mean;
use crate::spec::Snapshot;
use crate::{Contents, Error, Result, Table, TableView, features};

const WATERMARK_PREFIX: &str = "watermark-";
const TAGS_IN_MESSAGE: usize = 20;

impl Table {
    /// `version` is a tag, or else a snapshot id, or `watermark-N` for the first snapshot at or past that watermark.
    pub async fn version_as_of(&self, version: &str) -> Result<TableView> {
        if let Some(tag) = self.tag(version).await? {
            return self.view_of(tag.snapshot).await;
        }
        if let Ok(id) = version.parse() {
            return self.view_of(self.existing_snapshot(id).await?).await;
        }
        if let Some(watermark) = version.strip_prefix(WATERMARK_PREFIX).and_then(|number| number.parse().ok()) {
            let ids = self.snapshot_ids().await?;
            let below = self.count_leading(&ids, |snapshot| snapshot.watermark < Some(watermark)).await?;
            if let Some(&id) = ids.get(below) {
                return self.view_of(self.existing_snapshot(id).await?).await;
            }
        }
        Err(self.no_such_version(version).await)
    }

    /// The latest snapshot that was committed at or before this time, in milliseconds since 1970.
    pub async fn timestamp_as_of(&self, millis: i64) -> Result<TableView> {
        self.view_of(self.snapshot_at(millis).await?).await
    }

    pub(super) async fn last_snapshot_by(&self, millis: i64) -> Result<Option<Arc<Snapshot>>> {
        let ids = self.snapshot_range().await?;
        let earlier = self.count_leading(&ids, |snapshot| snapshot.time_millis <= millis).await?;
        match ids[..earlier].last() {
            Some(&id) => self.existing_snapshot(id).await.map(Some),
            None => Ok(None),
        }
    }

    /// The earliest snapshot, tagged ones included, that was committed at or after this time.
    pub async fn first_version_from(&self, millis: i64) -> Result<Snapshot> {
        let (ids, tags) = (self.snapshot_ids().await?, self.tags().await?);
        let earlier = self.count_leading(&ids, |snapshot| snapshot.time_millis < millis).await?;
        let tagged = tags.iter().filter(|tag| tag.snapshot.time_millis >= millis).map(|tag| tag.snapshot.id);
        let id = tagged.chain(ids.get(earlier).copied()).min().ok_or_else(|| {
            Error::not_found(format!("table {} has no snapshot from {} or later", self.name(), spell_time(millis)))
        })?;
        self.retained_snapshot(id).await
    }

    pub(super) async fn snapshot_at(&self, millis: i64) -> Result<Arc<Snapshot>> {
        if let Some(snapshot) = self.last_snapshot_by(millis).await? {
            return Ok(snapshot);
        }
        let earliest = match self.snapshot_ids().await?.first() {
            Some(&id) => format!("its earliest is from {}", spell_time(self.existing_snapshot(id).await?.time_millis)),
            None => "nothing has been written to it".to_owned(),
        };
        let (name, time) = (self.name(), spell_time(millis));
        Err(Error::not_found(format!("table {name} has no snapshot from {time} or before: {earliest}")))
    }

    /// A snapshot under the schema that it had.
    pub async fn view_of(&self, snapshot: Arc<Snapshot>) -> Result<TableView> {
        let schema = self.schema_by_id(snapshot.schema_id).await?;
        if schema.id != self.schema().id {
            features::check_read(&schema)?;
        }
        Ok(TableView {
            table: self.with_schema(schema),
            contents: Contents::Snapshot(Some(snapshot)),
            audit_log: false,
        })
    }

    /// Fails with a message that says which versions exist.
    pub async fn existing_snapshot(&self, id: i64) -> Result<Arc<Snapshot>> {
        match self.snapshot(id).await? {
            Some(snapshot) => Ok(snapshot),
            None => Err(self.no_such_version(&id.to_string()).await),
        }
    }

    /// How many of these snapshots pass a test that only earlier ones pass. One that expires meanwhile is early.
    pub(super) async fn count_leading(&self, ids: &[i64], passes: impl Fn(&Snapshot) -> bool) -> Result<usize> {
        let (mut low, mut high) = (0, ids.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.snapshot(ids[middle]).await?.is_none_or(|snapshot| passes(&snapshot)) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Ok(low)
    }

    pub(super) async fn no_such_version(&self, version: &str) -> Error {
        let (ids, tags) = match futures::try_join!(self.snapshot_ids(), self.tag_names()) {
            Ok(found) => found,
            Err(error) => return error,
        };
        let snapshots = match ids[..] {
            [] => "no snapshots".to_owned(),
            [only] => format!("snapshot {only}"),
            [first, .., last] => format!("snapshots {first} to {last}"),
        };
        let listed = tags.iter().take(TAGS_IN_MESSAGE).map(|tag| format!("'{tag}'")).join(", ");
        let listed = match tags.len() {
            0 => "no tags".to_owned(),
            1..=TAGS_IN_MESSAGE => format!("tags {listed}"),
            count => format!("tags {listed} and {} more", count - TAGS_IN_MESSAGE),
        };
        let is_id = version.parse::<i64>().is_ok();
        let hint = if is_id { String::new() } else { did_you_mean(version, tags.iter().map(String::as_str)) };
        Error::not_found(format!(
            "table {} has no version '{version}'. It has {snapshots} and {listed}.{hint}",
            self.name()
        ))
    }
}

fn spell_time(millis: i64) -> String {
    DateTime::from_timestamp_millis(millis).map_or_else(|| format!("{millis} ms after 1970"), |time| time.to_string())
}
