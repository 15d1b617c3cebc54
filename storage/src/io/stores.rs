//! The stores that a catalog reaches, found by the scheme and authority of a path.

use std::sync::{Arc, OnceLock};

use tokio::sync::Semaphore;

use super::cached::Blocks;
use super::location::split_root;
use super::remote::{self, Settings};
use super::store::{Store, StoreKind};
use crate::Result;
use crate::spec::Options;

/// Each set of expiring credentials makes one more.
const MOST_CONNECTED: usize = 256;
const CONCURRENT_DOWNLOADS: usize = 64;

/// A root, and the credentials that override the options.
type StoreKey = (String, Vec<(String, String)>);

pub(super) struct Stores {
    /// Takes the paths that have no scheme.
    pub local: Arc<dyn Store>,
    pub blocks: Arc<Blocks>,
    pub downloads: Semaphore,
    options: Options,
    settings: OnceLock<Result<Settings>>,
    connected: quick_cache::sync::Cache<StoreKey, Arc<dyn Store>>,
}

impl Stores {
    pub fn new(local: Arc<dyn Store>, options: Options, blocks: Arc<Blocks>) -> Self {
        Self {
            local,
            blocks,
            downloads: Semaphore::new(CONCURRENT_DOWNLOADS),
            options,
            settings: OnceLock::new(),
            connected: quick_cache::sync::Cache::new(MOST_CONNECTED),
        }
    }

    pub fn kind(&self, path: &str) -> StoreKind {
        match split_root(path).0 {
            "" => self.local.kind(),
            root => remote::kind(root),
        }
    }

    pub fn remote(&self, root: &str, overrides: Option<Options>) -> Result<Arc<dyn Store>> {
        let overrides = overrides.unwrap_or_default();
        let key = (root.to_owned(), overrides.0.clone().into_iter().collect());
        self.connected.get_or_insert_with(&key, || {
            let settings = self.settings.get_or_init(|| Settings::load(&self.options)).clone()?;
            remote::connect(root, &settings.with(&overrides))
        })
    }
}

/// Leaves out the options, which hold secrets.
impl std::fmt::Debug for Stores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stores").finish_non_exhaustive()
    }
}
