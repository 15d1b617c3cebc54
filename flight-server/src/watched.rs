//! Something read from files, and read again when they change.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Fatal;

/// The inode, size and change time of each file that exists.
type Stamps = Vec<Option<(u64, u64, i64, i64)>>;

pub struct Watched<T> {
    paths: Vec<PathBuf>,
    load: Box<dyn Fn() -> Result<T, Fatal> + Send + Sync>,
    current: Mutex<(Stamps, Arc<T>)>,
}

impl<T> Watched<T> {
    pub fn open(
        paths: Vec<PathBuf>,
        load: impl Fn() -> Result<T, Fatal> + Send + Sync + 'static,
    ) -> Result<Self, Fatal> {
        let current = Mutex::new((stamps(&paths), Arc::new(load()?)));
        Ok(Self { paths, load: Box::new(load), current })
    }

    /// Files that do not load, such as a new certificate whose key has yet to arrive, leave the last value in force.
    pub fn get(&self) -> Arc<T> {
        let latest = stamps(&self.paths);
        let (seen, value) = &mut *self.current.lock();
        if *seen != latest {
            *seen = latest;
            match (self.load)() {
                Ok(loaded) => {
                    *value = Arc::new(loaded);
                    tracing::info!(files = ?self.paths, "Reloaded");
                }
                Err(error) => {
                    tracing::error!(error = ?error.to_string(), "Cannot reload, so the last version stays in force")
                }
            }
        }
        value.clone()
    }
}

fn stamps(paths: &[PathBuf]) -> Stamps {
    let stamp = |file: fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
    paths.iter().map(|path| fs::metadata(path).ok().map(stamp)).collect()
}
