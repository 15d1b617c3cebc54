//! Expiring tags.

use super::millis_ago;
use crate::{Error, Result, Table, features};

impl Table {
    /// Removes the tags whose retention has passed, and any made before `older_than_millis`. Returns their names.
    pub async fn expire_tags(&self, older_than_millis: Option<i64>) -> Result<Vec<String>> {
        features::check_write(self.schema())?;
        let expired = retire_expired(self, older_than_millis).await?;
        self.sweep().await.map(|()| expired)
    }
}

pub(super) fn check_removable(table: &Table) -> Result<()> {
    match table.schema().options.get("tag.callbacks") {
        Some(_) => Err(Error::unsupported("removing tags is not supported with option 'tag.callbacks'")),
        None => Ok(()),
    }
}

pub(super) async fn retire_expired(table: &Table, older_than_millis: Option<i64>) -> Result<Vec<String>> {
    let mut expired = Vec::new();
    for name in table.tag_names().await? {
        let path = table.tag_path(&name);
        let (Some(tag), Some(file)) = (table.tag(&name).await?, table.io().status(&path).await?) else { continue };
        // A tag's own time is in the unknown zone of whoever made it. When in doubt, the later one counts.
        let stated = tag.create_time().map(|time| time.and_utc().timestamp_millis());
        let created = stated.unwrap_or(i64::MIN).max(file.modified_millis);
        if tag.time_retained().map(millis_ago).max(older_than_millis).is_some_and(|cutoff| created < cutoff) {
            check_removable(table)?;
            table.retire_tags(&[&name]).await?;
            expired.push(name);
        }
    }
    Ok(expired)
}
