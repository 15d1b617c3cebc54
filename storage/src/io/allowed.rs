//! Where a statement may put a table or a database.

use std::path::Path;

use super::location::{resolve, split_root};
use crate::{Error, ErrorKind, Result};

pub(crate) struct AllowedLocations(Vec<String>);

impl AllowedLocations {
    pub fn new(folders: &[String]) -> Result<Self> {
        folders.iter().map(|folder| resolve(folder, None)).collect::<Result<_>>().map(Self)
    }

    /// Both are resolved. The warehouse's own HDFS or bucket is open, but not the rest of the local disk.
    pub fn check(&self, location: &str, warehouse: &str) -> Result<()> {
        let ((root, path), own_root) = (split_root(location), split_root(warehouse).0);
        let is_under = |folder: &str| {
            let (folder_root, folder) = split_root(folder);
            folder_root == root && Path::new(path).starts_with(folder)
        };
        let is_open =
            !root.is_empty() && root == own_root || is_under(warehouse) || self.0.iter().any(|folder| is_under(folder));
        if is_open && !path.split('/').any(|part| part == "..") {
            return Ok(());
        }
        let message = format!("the location {location} is outside the warehouse, and under no --allowed-location");
        Err(Error::new(ErrorKind::PermissionDenied, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_own_store_and_the_listed_folders_are_open() {
        let allowed = AllowedLocations::new(&["/srv/ext/".into(), "s3://other/ok".into(), "gs://all".into()]).unwrap();
        for (location, warehouse, is_open) in [
            ("hdfs://nn:8020/x", "hdfs://nn:8020/wh", true),
            ("hdfs://elsewhere:8020/wh/x", "hdfs://nn:8020/wh", false),
            ("/wh/x", "hdfs://nn:8020/wh", false),
            ("/wh/x", "/wh", true),
            ("/wh2", "/wh", false),
            ("/wh/../etc", "/wh", false),
            ("/srv/ext/t", "/wh", true),
            ("/srv/extra", "/wh", false),
            ("s3://other/ok/t", "s3://mine/wh", true),
            ("s3://other/okay", "s3://mine/wh", false),
            ("gs://all/t", "/wh", true),
        ] {
            assert_eq!(allowed.check(location, warehouse).is_ok(), is_open, "{location}");
        }
    }
}
