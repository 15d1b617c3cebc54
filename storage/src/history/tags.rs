//! Tags: named copies of snapshots, which outlive them.

use std::sync::Arc;
use std::time::Duration;

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike, Utc};
use serde_json::{Value, json};

use crate::maintain::{retire, write_success_file};
use crate::names::did_you_mean;
use crate::spec::Snapshot;
use crate::{Error, Result, Table};

const FILE_PREFIX: &str = "tag-";
/// A folder among the tags, which has their prefix too.
const SUCCESS_FOLDER: &str = "success-file";
const CREATE_TIME: &str = "tagCreateTime";
const TIME_RETAINED: &str = "tagTimeRetained";
/// File systems allow 255 bytes, prefix included.
const LONGEST_NAME: usize = 250;

#[derive(Debug, Clone)]
pub struct Tag {
    pub name: String,
    pub snapshot: Arc<Snapshot>,
}

impl Tag {
    /// The snapshot without the tag's own fields.
    pub(super) fn to_snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::clone(&self.snapshot);
        snapshot.other.retain(|key, _| key != CREATE_TIME && key != TIME_RETAINED);
        snapshot
    }

    /// Only a tag that expires has one. Java writes its parts as a list, without trailing zeros.
    pub fn create_time(&self) -> Option<NaiveDateTime> {
        let parts = self.snapshot.other.get(CREATE_TIME)?.as_array()?;
        let part = |index: usize| parts.get(index).and_then(Value::as_u64).unwrap_or(0) as u32;
        NaiveDate::from_ymd_opt(part(0) as i32, part(1), part(2))?.and_hms_nano_opt(part(3), part(4), part(5), part(6))
    }

    pub fn time_retained(&self) -> Option<Duration> {
        let seconds = self.snapshot.other.get(TIME_RETAINED)?.as_f64()?;
        // Options give durations in whole milliseconds, which a float does not hold exactly.
        Some(Duration::from_millis((seconds * 1000.0).round() as u64))
    }
}

/// A name becomes part of a path.
fn is_valid_name(name: &str) -> bool {
    !name.trim().is_empty()
        && name != SUCCESS_FOLDER
        && name.len() <= LONGEST_NAME
        && !name.contains(|c: char| c == '/' || c.is_control())
}

impl Table {
    pub(crate) fn tag_path(&self, name: &str) -> String {
        format!("{}/tag/{FILE_PREFIX}{name}", self.metadata_dir())
    }

    /// Sorted.
    pub async fn tag_names(&self) -> Result<Vec<String>> {
        let entries = self.io().list(&format!("{}/tag", self.metadata_dir())).await?;
        let files = entries.iter().filter(|entry| !entry.is_dir);
        let mut names: Vec<String> =
            files.filter_map(|file| file.name.strip_prefix(FILE_PREFIX)).map(Into::into).collect();
        names.sort_unstable();
        Ok(names)
    }

    pub async fn tag(&self, name: &str) -> Result<Option<Tag>> {
        if !is_valid_name(name) {
            return Ok(None);
        }
        Ok(self.pin(&self.tag_path(name)).await?.map(|snapshot| Tag { name: name.to_owned(), snapshot }))
    }

    /// Sorted by name.
    pub async fn tags(&self) -> Result<Vec<Tag>> {
        let mut tags = Vec::new();
        for name in self.tag_names().await? {
            tags.extend(self.tag(&name).await?);
        }
        Ok(tags)
    }

    pub async fn existing_tag(&self, name: &str) -> Result<Tag> {
        if let Some(tag) = self.tag(name).await? {
            return Ok(tag);
        }
        let hint = did_you_mean(name, self.tag_names().await?.iter().map(String::as_str));
        Err(Error::not_found(format!("table {} has no tag '{name}'.{hint}", self.name())))
    }

    /// A snapshot, or what a tag keeps of one that has expired.
    pub(super) async fn retained_snapshot(&self, id: i64) -> Result<Snapshot> {
        match self.find_retained(id, None).await? {
            Some(snapshot) => Ok(snapshot),
            None => Err(self.no_such_version(&id.to_string()).await),
        }
    }

    async fn find_retained(&self, id: i64, except_tag: Option<&str>) -> Result<Option<Snapshot>> {
        if let Some(snapshot) = self.snapshot(id).await? {
            return Ok(Some(Snapshot::clone(&snapshot)));
        }
        let tags = self.tags().await?;
        Ok(tags.iter().find(|tag| tag.snapshot.id == id && Some(&*tag.name) != except_tag).map(Tag::to_snapshot))
    }

    /// Tags a snapshot, by default the latest. Expiry removes the tag after `retained`.
    pub async fn create_tag(&self, name: &str, snapshot: Option<i64>, retained: Option<Duration>) -> Result<()> {
        self.check_new_tag(name)?;
        let snapshot = self.snapshot_to_tag(snapshot).await?;
        self.publish_tag(name, &with_retention(&snapshot, retained)).await?;
        if let Err(error) = self.check_still_retained(&snapshot, name).await {
            return self.io().delete(&self.tag_path(name)).await.and(Err(error));
        }
        self.mark_tag_done(name).await
    }

    /// Gives an existing tag another snapshot and retention.
    pub async fn replace_tag(&self, name: &str, snapshot: Option<i64>, retained: Option<Duration>) -> Result<()> {
        self.check_new_tag(name)?;
        let (old, snapshot) = (self.existing_tag(name).await?, self.snapshot_to_tag(snapshot).await?);
        let path = self.tag_path(name);
        self.io().replace(&path, with_retention(&snapshot, retained).to_json()?.into()).await?;
        if old.to_snapshot() != snapshot
            && let Err(error) = self.check_still_retained(&snapshot, name).await
        {
            return self.io().replace(&path, old.snapshot.to_json()?.into()).await.and(Err(error));
        }
        let replaced = format!("{}/tag/.{}.tmp", self.metadata_dir(), uuid::Uuid::new_v4());
        self.io().replace(&replaced, old.snapshot.to_json()?.into()).await?;
        drop(old);
        retire(self, vec![replaced]).await?;
        self.free_retired().await;
        self.mark_tag_done(name).await
    }

    pub async fn rename_tag(&self, name: &str, to: &str) -> Result<()> {
        self.check_new_tag(to)?;
        self.publish_tag(to, &self.existing_tag(name).await?.snapshot).await?;
        self.io().delete(&self.tag_path(name)).await
    }

    /// Deletes those of these tags that exist.
    pub async fn delete_tags(&self, names: &[&str]) -> Result<()> {
        self.check_no_callbacks()?;
        self.retire_tags(names).await?;
        self.free_retired().await;
        Ok(())
    }

    pub(crate) async fn retire_tags(&self, names: &[&str]) -> Result<()> {
        let names: Vec<&str> = names.iter().copied().filter(|name| is_valid_name(name)).collect();
        self.io().delete_all(names.iter().filter_map(|name| self.tag_success_path(name)).collect()).await?;
        retire(self, names.iter().map(|name| self.tag_path(name)).collect()).await.map(drop)
    }

    async fn mark_tag_done(&self, name: &str) -> Result<()> {
        match self.tag_success_path(name) {
            Some(path) => write_success_file(self, &path).await,
            None => Ok(()),
        }
    }

    fn tag_success_path(&self, name: &str) -> Option<String> {
        let is_wanted = self.schema().options.is("tag.create-success-file", "true");
        is_wanted.then(|| format!("{}/{name}_SUCCESS", self.tag_path(SUCCESS_FOLDER)))
    }

    fn check_new_tag(&self, name: &str) -> Result<()> {
        if !is_valid_name(name) {
            let rule = format!(
                "it must have 1 to {LONGEST_NAME} bytes, no '/' or control character, and not be '{SUCCESS_FOLDER}'"
            );
            return Err(Error::invalid(format!("'{}' cannot name a tag: {rule}", name.escape_debug())));
        }
        self.check_no_callbacks()
    }

    fn check_no_callbacks(&self) -> Result<()> {
        let is_set = |option: &&str| self.schema().options.get(option).is_some();
        match ["tag.callbacks", "metastore.tag-to-partition"].into_iter().find(is_set) {
            Some(option) => Err(Error::unsupported(format!("changing tags is not supported with option '{option}'"))),
            None => Ok(()),
        }
    }

    async fn snapshot_to_tag(&self, id: Option<i64>) -> Result<Snapshot> {
        if let Some(id) = id {
            return self.retained_snapshot(id).await;
        }
        let latest = self.latest_snapshot().await?.map(|latest| Snapshot::clone(&latest));
        latest.ok_or_else(|| Error::not_found(format!("table {} has no snapshot to tag", self.name())))
    }

    async fn publish_tag(&self, name: &str, tag: &Snapshot) -> Result<()> {
        match self.io().publish(&self.tag_path(name), tag.to_json()?.into()).await? {
            true => Ok(()),
            false => Err(Error::already_exists(format!("table {} already has a tag '{name}'", self.name()))),
        }
    }

    /// An expiry that began before the tag existed does not spare its files.
    async fn check_still_retained(&self, snapshot: &Snapshot, tag: &str) -> Result<()> {
        match self.find_retained(snapshot.id, Some(tag)).await?.as_ref() == Some(snapshot) {
            true => Ok(()),
            false => Err(Error::conflict(format!("snapshot {} was removed while it was being tagged", snapshot.id))),
        }
    }
}

fn with_retention(snapshot: &Snapshot, retained: Option<Duration>) -> Snapshot {
    let mut tag = snapshot.clone();
    if let Some(retained) = retained {
        let now = Utc::now();
        let parts = [now.month(), now.day(), now.hour(), now.minute(), now.second(), now.nanosecond()];
        let parts = [now.year().into()].into_iter().chain(parts.map(Value::from));
        tag.other.insert(CREATE_TIME.into(), parts.collect());
        tag.other.insert(TIME_RETAINED.into(), json!(retained.as_secs_f64()));
    }
    tag
}
