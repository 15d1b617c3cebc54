//! What a catalog can add to the way a table's files are reached.

use std::fmt::Debug;

use async_trait::async_trait;

use crate::Result;
use crate::spec::Options;

/// A table's lock, shared with other engines. Java overwrites snapshots on object stores, and only this stops it.
#[async_trait]
pub trait CatalogLock: Debug + Send + Sync {
    async fn acquire(&self) -> Result<Box<dyn HeldLock>>;
}

/// Dropping it must release the lock too, since a statement can be cancelled at any moment.
#[async_trait]
pub trait HeldLock: Send + Sync {
    /// Fails if the lock is known to be lost. Called just before the write that the lock guards.
    async fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The write is over by now, so a failure is only worth a log line.
    async fn release(self: Box<Self>);
}

/// Store options that expire, such as a REST catalog's data token.
#[async_trait]
pub trait Credentials: Debug + Send + Sync {
    /// Options that override the catalog's. Called before every request, so it must keep them while they last.
    async fn options(&self) -> Result<Options>;
}
