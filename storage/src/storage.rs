//! What all tables of a process share.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::runtime::Handle;

use crate::Result;
use crate::cache::Cache;
use crate::commit::Committers;
use crate::compact::{Compactors, Crew};
use crate::history::CommitSignals;
use crate::io::{AllowedLocations, Blocks, DiskCache, FileIo};
use crate::maintain::{Pins, Schedule};
use crate::spec::Options;
use crate::write::Budget;

#[derive(Debug, Clone)]
pub struct StorageConfig {
    /// The budget for manifests, footers, survivor bitmaps and decoded columns.
    pub cache_bytes: u64,
    /// The budget for rows that writers have not yet put in files.
    pub write_buffer_bytes: u64,
    /// How long a commit to several tables may keep them reserved, or a claim of precedence go without renewal, before
    /// other writers take it for abandoned.
    pub transaction_lease: Duration,
    /// Where to keep the parts of remote files that have been read, if anywhere.
    pub disk_cache: Option<PathBuf>,
    pub disk_cache_bytes: u64,
    /// Folders outside the warehouses under which a statement may put a table.
    pub allowed_locations: Vec<String>,
    /// Where commits run, so that their many short steps need not each wait behind queries. `None` is the caller's.
    pub commit_runtime: Option<Handle>,
}

impl Default for StorageConfig {
    fn default() -> Self {
        Self {
            cache_bytes: 2 << 30,
            write_buffer_bytes: 1 << 30,
            transaction_lease: Duration::from_secs(2),
            disk_cache: None,
            disk_cache_bytes: 10 << 30,
            allowed_locations: Vec::new(),
            commit_runtime: None,
        }
    }
}

pub struct Storage {
    pub(crate) cache: Arc<Cache>,
    blocks: Arc<Blocks>,
    pub(crate) allowed_locations: AllowedLocations,
    pub(crate) write_budget: Arc<Budget>,
    pub(crate) committers: Committers,
    pub(crate) commit_runtime: Option<Handle>,
    pub(crate) compactors: Compactors,
    pub(crate) crew: OnceLock<Box<dyn Crew>>,
    pub(crate) pins: Pins,
    pub(crate) upkeep: Schedule,
    pub(crate) signals: CommitSignals,
    pub(crate) transaction_lease: Duration,
    /// Goes up while queries read, so that background work can give way.
    pub(crate) scanned_blocks: AtomicU64,
}

impl Storage {
    pub fn new(config: &StorageConfig) -> Result<Arc<Self>> {
        let cache = Arc::new(Cache::new(config.cache_bytes)?);
        let disk = config.disk_cache.as_ref().map(|dir| DiskCache::open(dir, config.disk_cache_bytes)).transpose()?;
        Ok(Arc::new(Self {
            blocks: Arc::new(Blocks::new(&cache, disk)),
            cache,
            allowed_locations: AllowedLocations::new(&config.allowed_locations)?,
            write_budget: Budget::new(config.write_buffer_bytes as usize),
            committers: Committers::default(),
            commit_runtime: config.commit_runtime.clone(),
            compactors: Compactors::default(),
            crew: OnceLock::new(),
            pins: Pins::default(),
            upkeep: Schedule::default(),
            signals: CommitSignals::default(),
            transaction_lease: config.transaction_lease,
            scanned_blocks: AtomicU64::new(0),
        }))
    }

    /// Reaches any store, with the endpoints and credentials among a catalog's `options`. Make one for each catalog.
    pub fn file_io(&self, options: &Options) -> FileIo {
        FileIo::new(options, self.blocks.clone())
    }

    /// From now on, offers compactions to `crew`. Only the first call counts.
    pub fn employ(&self, crew: impl Crew + 'static) {
        self.crew.get_or_init(|| Box::new(crew));
    }

    /// Gives background compactions a moment to finish, and stops the rest.
    pub async fn shut_down(&self) {
        self.compactors.shut_down().await;
    }

    /// Fails the change feeds that wait for commits, now and from now on.
    pub fn stop_followers(&self) {
        self.signals.stopping.cancel();
    }

    /// Bytes that the cache holds now.
    pub fn cached_bytes(&self) -> u64 {
        self.cache.size()
    }
}

impl std::fmt::Debug for Storage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Storage").finish_non_exhaustive()
    }
}
