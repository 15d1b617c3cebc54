//! The stores across the network.

mod hdfs;
mod objects;
mod services;
mod settings;
mod upload;

use std::sync::Arc;

pub(crate) use settings::Settings;

use super::store::{Store, StoreKind};
use crate::Result;

pub(super) fn kind(root: &str) -> StoreKind {
    if root.starts_with("hdfs:") || root.starts_with("viewfs:") { StoreKind::Remote } else { StoreKind::Objects }
}

/// The store at `scheme://authority`. Nothing is sent before its first call.
pub(super) fn connect(root: &str, settings: &Settings) -> Result<Arc<dyn Store>> {
    Ok(match kind(root) {
        StoreKind::Objects => Arc::new(objects::ObjectStore::new(root, settings)?),
        _ => Arc::new(hdfs::Hdfs::new(root, settings)?),
    })
}

/// A name beside `path` that orphan removal knows for a leftover.
fn temporary_beside(path: &str) -> String {
    format!("{}/.{}.tmp", path.rsplit_once('/').map_or("", |(dir, _)| dir), uuid::Uuid::new_v4())
}
