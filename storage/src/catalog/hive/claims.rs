//! Whose a folder is. Its name does not tell: a table that was renamed or adopted may lie in any database's folder.

use std::collections::HashSet;

use super::HiveCatalog;
use super::entry::Entry;
use crate::Result;

/// The folders that entries point to. They are read on first use, since that takes every entry of the metastore.
#[derive(Default)]
pub(super) struct Claims(Option<HashSet<String>>);

impl Claims {
    pub async fn cover(&mut self, catalog: &HiveCatalog, dir: &str) -> Result<bool> {
        let folders = match &mut self.0 {
            Some(folders) => folders,
            unread => {
                let folder = |record| Some(without_scheme(&catalog.dir_of(&Entry(record)).ok()?).to_owned());
                let mut folders = HashSet::new();
                for database in catalog.metastore.databases().await? {
                    folders.extend(catalog.metastore.tables(&database, folder).await?);
                }
                unread.insert(folders)
            }
        };
        Ok(folders.contains(without_scheme(dir)))
    }
}

/// `s3:` and `s3a:` name the same files.
fn without_scheme(dir: &str) -> &str {
    dir.split_once("://").map_or(dir, |(_, rest)| rest)
}
