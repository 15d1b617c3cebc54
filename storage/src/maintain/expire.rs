//! Choosing the snapshots and changelogs that have outlived their retention.

use std::time::Duration;

use super::references::changelog_files;
use super::sweep::retire;
use super::{consumers, millis_ago};
use crate::spec::Options;
use crate::{Error, Result, Table, features};

#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// So many always stay.
    pub min: i64,
    /// No more than so many stay.
    pub max: i64,
    /// Between those counts, the ones committed before this time go.
    pub cutoff_millis: i64,
    /// No more than so many go at a time.
    pub limit: i64,
}

/// The counts and the age that a table's options ask to keep.
#[derive(Clone, Copy)]
struct Policy {
    min: i64,
    max: i64,
    age: Duration,
}

impl Policy {
    const DEFAULT: Self = Self { min: 10, max: i32::MAX as i64, age: Duration::from_secs(3600) };
    const DEFAULT_LIMIT: i64 = 50;

    fn read(self, options: &Options, what: &str) -> Result<Self> {
        Ok(Self {
            min: options.parse(&format!("{what}.num-retained.min"))?.unwrap_or(self.min),
            max: options.parse(&format!("{what}.num-retained.max"))?.unwrap_or(self.max),
            age: options.duration(&format!("{what}.time-retained"))?.unwrap_or(self.age),
        })
    }

    fn retention(self, options: &Options) -> Result<Retention> {
        let limit = options.parse("snapshot.expire.limit")?.unwrap_or(Self::DEFAULT_LIMIT);
        Ok(Retention { min: self.min, max: self.max, cutoff_millis: millis_ago(self.age), limit })
    }
}

impl Retention {
    pub fn of_snapshots(options: &Options) -> Result<Self> {
        Policy::DEFAULT.read(options, "snapshot")?.retention(options)
    }

    /// `None` unless changelogs are kept for longer than snapshots.
    pub(super) fn of_changelogs(options: &Options) -> Result<Option<Self>> {
        let snapshots = Policy::DEFAULT.read(options, "snapshot")?;
        let ours = snapshots.read(options, "changelog")?;
        let longer = ours.min > snapshots.min || ours.max > snapshots.max || ours.age > snapshots.age;
        longer.then(|| ours.retention(options)).transpose()
    }

    fn check(&self) -> Result<()> {
        let Self { min, max, limit, .. } = *self;
        let problem = match () {
            () if min < 1 => format!("at least one snapshot must be retained, not {min}"),
            () if max < min => format!("retain_max ({max}) cannot be below retain_min ({min})"),
            () if limit < 0 => format!("the most snapshots to expire cannot be {limit}"),
            () => return Ok(()),
        };
        Err(Error::invalid(problem))
    }

    fn lets_go(&self, id: i64, time_millis: i64, latest: i64) -> bool {
        id <= latest - self.min && (id <= latest - self.max || time_millis < self.cutoff_millis)
    }
}

impl Table {
    /// Returns how many snapshots expired.
    pub async fn expire_snapshots(&self, retention: &Retention) -> Result<usize> {
        features::check_write(self.schema())?;
        let changelogs = Retention::of_changelogs(&self.schema().options)?;
        // A rollback must not remove the later snapshots while this removes the earlier ones.
        let commits = crate::commit::hold(self).await?;
        let expired = retire_snapshots(self, retention, changelogs.is_some()).await?;
        drop(commits);
        retire_changelogs(self).await?;
        self.sweep().await.map(|()| expired)
    }
}

/// Reads only the snapshots that go and the first that stays, so it is cheap enough to follow every commit.
pub(super) async fn retire_snapshots(table: &Table, retention: &Retention, keep_changelogs: bool) -> Result<usize> {
    retention.check()?;
    let Some(latest) = table.latest_snapshot().await?.map(|latest| latest.id) else { return Ok(0) };
    if latest <= retention.min {
        return Ok(0);
    }
    let (io, hint_path) = (table.io(), format!("{}/EARLIEST", table.snapshot_dir()));
    let hint = table.hinted_id("EARLIEST").await?;
    let earliest = table.earliest_id(hint).await?.unwrap_or(latest);
    let (mut id, mut retired, mut consumed) = (earliest, 0, None);
    while id < earliest.saturating_add(retention.limit).min(latest) {
        let path = table.snapshot_path(id);
        if let Some(snapshot) = table.read_unpinned(&path).await? {
            if !retention.lets_go(id, snapshot.time_millis, latest) {
                break;
            }
            if consumed.is_none() {
                consumed = Some(consumers::first_unread(table).await?);
            }
            if consumed <= Some(id) {
                break;
            }
            crate::transaction::settle(table, &snapshot).await?;
            if keep_changelogs {
                let dir = format!("{}/changelog", table.metadata_dir());
                io.replace(&table.changelog_path(id), snapshot.to_json()?.into()).await?;
                io.replace_hint(&format!("{dir}/LATEST"), id.to_string().into()).await?;
            }
            retired += retire(table, vec![path]).await?;
        }
        id += 1;
    }
    if hint != Some(id) && io.exists(&table.snapshot_path(id)).await? {
        io.replace_hint(&hint_path, id.to_string().into()).await?;
    }
    Ok(retired)
}

pub(super) async fn retire_changelogs(table: &Table) -> Result<()> {
    let Some(retention) = Retention::of_changelogs(&table.schema().options)? else { return Ok(()) };
    let Some(latest) = table.latest_snapshot().await?.map(|latest| latest.id) else { return Ok(()) };
    let first_unread = consumers::first_unread(table).await?;
    let mut files = changelog_files(table, table.metadata_dir()).await?;
    // As in Java, the newest stays.
    files.pop();
    for path in files {
        let Some(changelog) = table.read_unpinned(&path).await? else { continue };
        if changelog.id >= first_unread || !retention.lets_go(changelog.id, changelog.time_millis, latest) {
            break;
        }
        retire(table, vec![path]).await?;
    }
    Ok(())
}
