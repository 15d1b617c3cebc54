//! Tags: named copies of snapshots, which outlive them.

use std::sync::Arc;
use std::time::Duration;

use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike, Utc};
use serde_json::{Value, json};

use crate::spec::Snapshot;
use crate::{Error, Result, Table};

const FILE_PREFIX: &str = "tag-";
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
    !name.trim().is_empty() && name.len() <= LONGEST_NAME && !name.contains(|c: char| c == '/' || c.is_control())
}

impl Table {
    pub(crate) fn tag_path(&self, name: &str) -> String {
        format!("{}/tag/{FILE_PREFIX}{name}", self.location())
    }

    /// Sorted.
    pub async fn tag_names(&self) -> Result<Vec<String>> {
        let entries = self.io().list(&format!("{}/tag", self.location())).await?;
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

    /// Tags a snapshot, by default the latest. Expiry removes the tag after `retained`.
    pub async fn create_tag(&self, name: &str, snapshot: Option<i64>, retained: Option<Duration>) -> Result<()> {
        if !is_valid_name(name) {
            let rule = format!("it must have 1 to {LONGEST_NAME} bytes, and no '/' or control character");
            return Err(Error::invalid(format!("'{}' cannot name a tag: {rule}", name.escape_debug())));
        }
        for option in ["tag.callbacks", "metastore.tag-to-partition"] {
            if self.schema().options.get(option).is_some() {
                return Err(Error::unsupported(format!("creating tags is not supported with option '{option}'")));
            }
        }
        let snapshot = match snapshot {
            Some(id) => self.existing_snapshot(id).await?,
            None => match self.latest_snapshot().await? {
                Some(latest) => latest,
                None => return Err(Error::not_found(format!("table {} has no snapshot to tag", self.name()))),
            },
        };
        let mut tag = Snapshot::clone(&snapshot);
        if let Some(retained) = retained {
            let now = Utc::now();
            let parts = [now.month(), now.day(), now.hour(), now.minute(), now.second(), now.nanosecond()];
            let parts = [now.year().into()].into_iter().chain(parts.map(Value::from));
            tag.other.insert(CREATE_TIME.into(), parts.collect());
            tag.other.insert(TIME_RETAINED.into(), json!(retained.as_secs_f64()));
        }
        let path = self.tag_path(name);
        if !self.io().publish(&path, tag.to_json()?.into()).await? {
            return Err(Error::already_exists(format!("table {} already has a tag '{name}'", self.name())));
        }
        // An expiry that began before the tag existed does not spare its files.
        if self.snapshot(snapshot.id).await?.as_ref() != Some(&snapshot) {
            self.io().delete(&path).await?;
            return Err(Error::conflict(format!("snapshot {} was removed while it was being tagged", snapshot.id)));
        }
        Ok(())
    }
}
