//! Where a feed starts and ends.

use std::sync::Arc;

use super::{Feed, rolled_back};
use crate::maintain::Consumer;
use crate::spec::Snapshot;
use crate::{Error, Result, Table};

/// The version after which changes are read.
#[derive(Debug, Clone, Default)]
pub enum FeedStart {
    #[default]
    Latest,
    /// A tag, or else a snapshot id. 0 is the table before its first commit.
    Version(String),
    /// Milliseconds since 1970.
    Time(i64),
}

#[derive(Debug, Clone, Default)]
pub struct FeedRequest {
    pub after: FeedStart,
    /// All rows of the starting version come first.
    pub full: bool,
    /// The last version to read: a tag, or else a snapshot id.
    pub until: Option<String>,
    pub follow: bool,
    /// If this consumer exists, its place counts instead of `after` and `full`.
    pub consumer: Option<String>,
}

/// A snapshot's id, and the snapshot unless it is gone.
type Version = (i64, Option<Arc<Snapshot>>);

impl Table {
    /// Changes nothing: a new consumer is created when the feed is first advanced.
    pub async fn feed(&self, request: FeedRequest) -> Result<Feed> {
        let FeedRequest { after, full, until, follow, consumer } = request;
        let place = match &consumer {
            Some(id) => self.consumer(id).await?,
            None => None,
        };
        let (start, previous) = match (&place, &after) {
            (Some(place), _) => self.version_of_consumer(place).await?,
            (None, FeedStart::Latest) => self.latest_snapshot().await?.map_or((0, None), |s| (s.id, Some(s))),
            (None, FeedStart::Version(name)) => self.version_named(name).await?,
            (None, FeedStart::Time(millis)) => self.version_at(*millis).await?,
        };
        let latest = self.latest_snapshot().await?.map_or(0, |latest| latest.id);
        let sends_state = start > 0 && place.as_ref().map_or(full, |place| place.needs_state);
        if start > latest && place.is_some() {
            return Err(rolled_back(self, start));
        }
        if start > latest || sends_state && previous.is_none() {
            return Err(self.no_such_version(&start.to_string()).await);
        }
        let last = match &until {
            Some(name) => Some(self.version_named(name).await?.0),
            None => (!follow).then_some(latest),
        };
        match last {
            Some(last) if last > latest && !follow => return Err(self.no_such_version(&last.to_string()).await),
            Some(last) if last < start && (place.is_none() || sends_state) => {
                return Err(Error::invalid(format!("a feed cannot end at snapshot {last}, before its start {start}")));
            }
            _ => {}
        }
        let feed = Feed {
            table: self.clone(),
            next: start + 1,
            previous,
            sends_state,
            last,
            follows: follow,
            new_consumer: consumer.filter(|_| place.is_none()),
            commits: None,
        };
        // A start that has expired fails the statement, and not only its stream.
        if last.is_none_or(|last| start < last) {
            feed.look_for_next().await?;
        }
        Ok(feed)
    }

    async fn version_of_consumer(&self, place: &Consumer) -> Result<Version> {
        let id = place.read_snapshot();
        let mut snapshot = self.snapshot(id).await?;
        if snapshot.is_none() && place.needs_state {
            snapshot = self.tags().await?.into_iter().map(|tag| tag.snapshot).find(|tagged| tagged.id == id);
        }
        if snapshot.as_ref().is_some_and(|snapshot| !place.has_read(snapshot)) {
            return Err(rolled_back(self, id));
        }
        Ok((id, snapshot))
    }

    async fn version_named(&self, name: &str) -> Result<Version> {
        if let Some(tag) = self.tag(name).await? {
            return Ok((tag.snapshot.id, Some(tag.snapshot)));
        }
        match name.trim().parse() {
            Ok(id @ 0..) => Ok((id, self.snapshot(id).await?)),
            _ => Err(self.no_such_version(name).await),
        }
    }

    async fn version_at(&self, millis: i64) -> Result<Version> {
        // With an earlier time, any snapshot that has expired may have been committed after it.
        let is_whole = self.snapshot_range().await?.first().is_none_or(|&earliest| earliest == 1);
        let snapshot = match is_whole {
            true => self.last_snapshot_by(millis).await?,
            false => Some(self.snapshot_at(millis).await?),
        };
        Ok((snapshot.as_ref().map_or(0, |snapshot| snapshot.id), snapshot))
    }
}
