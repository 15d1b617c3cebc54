//! What a place that keeps files must be able to do.

use std::fmt::Debug;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;

use crate::{Error, Result};

#[derive(Debug, Clone)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct FileStatus {
    pub bytes: u64,
    pub modified_millis: i64,
    /// False for a folder.
    pub is_file: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreKind {
    /// Reads are cheap, and [`Store::read_range`] answers without ever yielding.
    Local,
    /// A file system across the network.
    Remote,
    /// Keys and values across the network: a folder is only a prefix, and nothing can be renamed.
    Objects,
}

/// Paths are whole: with their scheme and authority, if they have them.
///
/// Unless a method says otherwise, what it changed is durable when it returns. After an error it may have taken effect.
#[async_trait]
pub trait Store: Debug + Send + Sync {
    fn kind(&self) -> StoreKind;

    /// The same store, but creating a file under `dir` fails if that folder is gone. `None` if it cannot tell.
    fn anchored(&self, _dir: &str) -> Option<Arc<dyn Store>> {
        None
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>>;

    /// Exactly these bytes, or `None` if there is no such file.
    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>>;

    /// An object store finds a folder only if `path` ends with a slash.
    async fn status(&self, path: &str) -> Result<Option<FileStatus>>;

    /// `None` unless `path` is a plain file: a link is not followed.
    async fn file_status(&self, path: &str) -> Result<Option<FileStatus>> {
        Ok(self.status(path).await?.filter(|status| status.is_file))
    }

    /// The entries of a folder, in no order. A missing folder has none.
    async fn list(&self, dir: &str) -> Result<Vec<DirEntry>>;

    /// Only on an object store: every key under `dir`, from there on. The markers of folders are among them.
    async fn keys_under(&self, dir: &str) -> Result<Vec<String>> {
        Err(Error::internal(format!("{dir} is not on an object store")))
    }

    /// Only on an object store: copies a file within it.
    async fn copy(&self, from: &str, _to: &str) -> Result<()> {
        Err(Error::internal(format!("{from} is not on an object store")))
    }

    /// Starts a file under a name that nobody else uses, making its folders.
    async fn create(&self, path: &str) -> Result<Box<dyn FileSink>>;

    /// Once `ready` succeeds, creates a file if it is absent, atomically and whole. Returns false if it exists.
    async fn publish(&self, path: &str, content: Bytes, ready: BoxFuture<'_, Result<()>>) -> Result<bool>;

    /// Whether [`Self::publish`] really refuses a file that exists in the folder of `path`.
    async fn publishes_safely(&self, _path: &str) -> Result<bool> {
        Ok(true)
    }

    /// Creates or replaces a file atomically. Unless `durable`, a power cut may undo it or leave the file empty.
    async fn replace(&self, path: &str, content: Bytes, durable: bool) -> Result<()>;

    /// Makes a folder and those above it.
    async fn create_dir(&self, dir: &str) -> Result<()>;

    /// Renames a file or folder atomically. A folder replaces at most an empty one.
    async fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// Moves a file, making `dir` but none above it. Returns false if the file is absent. Not durable.
    async fn move_into(&self, path: &str, dir: &str, name: &str) -> Result<bool>;

    /// Swaps two folders. There may be a moment in which `b` is absent.
    async fn exchange(&self, a: &str, b: &str) -> Result<()> {
        exchange_by_renames(self, a, b).await
    }

    /// Makes the names in a folder durable, if it exists.
    async fn sync_dir(&self, _dir: &str) -> Result<()> {
        Ok(())
    }

    /// Deletes a file, if it exists. Not durable.
    async fn delete(&self, path: &str) -> Result<()>;

    /// Deletes those of the files that exist. Not durable.
    async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        for path in paths {
            self.delete(&path).await?;
        }
        Ok(())
    }

    /// Deletes a folder and all that it holds, if it exists. Not durable.
    async fn delete_dir(&self, dir: &str) -> Result<()>;

    /// Deletes a file or a whole folder from a destructor. `None` if the store cannot do so without waiting.
    fn delete_in_place(&self, _path: &str) -> Option<Result<()>> {
        None
    }
}

/// The content of a new file. Dropping it before [`FileSink::finish`] succeeds removes the file.
#[async_trait]
pub trait FileSink: Write + Debug + Send + Sync {
    /// Makes the file and its name durable.
    async fn finish(self: Box<Self>) -> Result<()>;
}

pub(super) async fn exchange_by_renames(store: &(impl Store + ?Sized), a: &str, b: &str) -> Result<()> {
    let aside = format!("{a}.replaced");
    store.rename(b, &aside).await?;
    if let Err(error) = store.rename(a, b).await {
        return store.rename(&aside, b).await.and(Err(error));
    }
    store.rename(&aside, a).await
}
