//! The stores that a catalog reaches, found by the scheme and authority of a path.

use std::sync::Arc;

use super::location::split_root;
use super::store::{Store, StoreKind};
use crate::spec::Options;
use crate::{Error, Result};

pub(super) struct Stores {
    /// Takes the paths that have no scheme.
    pub local: Arc<dyn Store>,
    pub options: Options,
}

impl Stores {
    pub fn kind(&self, path: &str) -> StoreKind {
        match split_root(path).0 {
            "" => self.local.kind(),
            root if root.starts_with("hdfs:") || root.starts_with("viewfs:") => StoreKind::Remote,
            _ => StoreKind::Objects,
        }
    }

    pub fn remote(&self, root: &str, overrides: Option<Options>) -> Result<Arc<dyn Store>> {
        let _ = (&self.options, overrides);
        Err(Error::unsupported(format!("the store {root} is not supported")))
    }
}

/// Leaves out the options, which hold secrets.
impl std::fmt::Debug for Stores {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Stores").finish_non_exhaustive()
    }
}
