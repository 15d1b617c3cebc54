//! Files that no snapshot ever came to refer to, such as those of a writer that crashed.

use std::time::Duration;

use super::references::References;
use super::sweep::{persist, retired};
use super::{millis_ago, now_millis};
use crate::commit::check_same_table;
use crate::{Error, Result, Table, features};

const DEFAULT_AGE: Duration = Duration::from_secs(24 * 3600);
/// File times come from a coarser clock than ours.
const CLOCK_SLACK_MILLIS: i64 = 1000;
const CONCURRENT_LOOKS: usize = 30;

#[derive(Debug, Clone, Copy, Default)]
pub struct Orphans {
    pub files: u64,
    pub bytes: u64,
}

impl Table {
    /// Only files from before `older_than_millis` count: by default, a day ago.
    pub async fn remove_orphan_files(&self, older_than_millis: Option<i64>, dry_run: bool) -> Result<Orphans> {
        features::check_write(self.schema())?;
        let (now, asked) = (now_millis(), older_than_millis.unwrap_or_else(|| millis_ago(DEFAULT_AGE)));
        if asked > now {
            return Err(Error::invalid("older_than must be in the past, or files that are being written would go"));
        }
        let unfinished_since = self.storage().pins.oldest_write_millis(self).unwrap_or(now).min(now);
        // Listed before the history is read, so that a file that is committed meanwhile is found in use.
        let candidates = self.files_before(asked.min(unfinished_since - CLOCK_SLACK_MILLIS)).await?;
        for dir in super::references::history_dirs(self).await? {
            if let Some(branch) = self.load_history(self.name(), &dir).await? {
                crate::transaction::settle_history(&branch).await?;
            }
        }
        let needed = persist(|| self.all_references()).await?;
        check_same_table(self).await?;
        // Without any snapshot, the history may just as well have been lost.
        if needed.lists.is_empty() {
            return Ok(Orphans::default());
        }
        let is_orphan = |(path, _): &(String, u64)| path.rsplit('/').next().is_some_and(|name| !needed.contains(name));
        let (paths, sizes): (Vec<_>, Vec<_>) = candidates.into_iter().filter(is_orphan).unzip();
        if !dry_run {
            self.io().delete_all(paths).await?;
            self.sweep().await?;
        }
        Ok(Orphans { files: sizes.len() as u64, bytes: sizes.iter().sum() })
    }

    async fn all_references(&self) -> Result<References> {
        let mut needed = References::retained(self, None).await?;
        for snapshot in self.storage().pins.snapshots(self).await {
            needed.add_snapshot(self, &snapshot, false).await?;
        }
        for (_, snapshot) in retired(self).await? {
            needed.add_remains(self, &snapshot, false).await?;
        }
        Ok(needed)
    }

    /// The paths and sizes of the old files in the folders that Paimon fills. Any other file is the user's own.
    async fn files_before(&self, cutoff_millis: i64) -> Result<Vec<(String, u64)>> {
        let mut dirs = self.bucket_dirs().await?;
        dirs.extend(["manifest", "index", "statistics"].map(|name| format!("{}/{name}", self.location())));
        let mut paths = Vec::new();
        for dir in dirs {
            paths.extend(self.io().list(&dir).await?.iter().map(|entry| format!("{dir}/{}", entry.name)));
        }
        let dir = self.snapshot_dir();
        let temporary = self.io().list(&dir).await?.into_iter().filter(|entry| entry.name.ends_with(".tmp"));
        paths.extend(temporary.map(|entry| format!("{dir}/{}", entry.name)));
        let mut files = Vec::new();
        for paths in paths.chunks(CONCURRENT_LOOKS) {
            let looks: Vec<_> = paths.iter().map(|path| self.io().status(path)).collect();
            for (path, file) in paths.iter().zip(futures::future::try_join_all(looks).await?) {
                let old = file.filter(|file| file.modified_millis < cutoff_millis);
                files.extend(old.map(|file| (path.clone(), file.bytes)));
            }
        }
        Ok(files)
    }

    async fn bucket_dirs(&self) -> Result<Vec<String>> {
        let mut dirs = vec![self.data_dir()];
        let partitions = self.schema().partition_keys.iter().map(|key| crate::spec::escape_partition_name(key) + "=");
        for prefix in partitions.chain(["bucket-".to_owned()]).collect::<Vec<_>>() {
            for dir in std::mem::take(&mut dirs) {
                dirs.extend(super::references::files_named(self, &dir, &prefix).await?);
            }
        }
        Ok(dirs)
    }
}
