//! Files and folders on any store, named by [resolved](resolve) locations.

mod access;
mod allowed;
mod cached;
mod file;
mod local;
mod location;
mod remote;
mod runtime;
pub mod site;
mod store;
mod stores;

use std::io::Write;
use std::sync::Arc;

pub use access::{CatalogLock, Credentials, HeldLock};
pub(crate) use allowed::AllowedLocations;
use bytes::Bytes;
pub use cached::Prefetch;
use cached::RemoteFile;
pub(crate) use cached::{Blocks, DiskCache};
pub use file::{InputFile, OutputFile};
pub use local::{Disk, DiskDir, DiskFile, LocalStore};
pub use location::{resolve, split_root, to_uri};
pub(crate) use remote::Settings;
pub use store::{DirEntry, FileSink, FileStatus, Store, StoreKind};
use stores::Stores;

use crate::spec::Options;
use crate::{Error, Result};

/// Sends each call to the store that its path names. Clones share connections.
#[derive(Debug, Clone)]
pub struct FileIo {
    stores: Arc<Stores>,
    /// Takes the place of the local store.
    anchored: Option<Arc<dyn Store>>,
    credentials: Option<Arc<dyn Credentials>>,
    lock: Option<Arc<dyn CatalogLock>>,
}

/// Local disk.
impl Default for FileIo {
    fn default() -> Self {
        Self::over(Arc::new(LocalStore::default()))
    }
}

impl FileIo {
    /// With `store` in place of local disk.
    pub fn over(store: Arc<dyn Store>) -> Self {
        let stores = Stores::new(store, Options::default(), Arc::default());
        Self { stores: Arc::new(stores), anchored: None, credentials: None, lock: None }
    }

    pub(crate) fn new(options: &Options, blocks: Arc<Blocks>) -> Self {
        let stores = Stores::new(Arc::new(LocalStore::default()), options.clone(), blocks);
        Self { stores: Arc::new(stores), anchored: None, credentials: None, lock: None }
    }

    /// The same stores, reached with these credentials.
    pub fn with_credentials(&self, credentials: Arc<dyn Credentials>) -> Self {
        Self { credentials: Some(credentials), ..self.clone() }
    }

    /// The same stores, with every [publication](Self::publish) made under `lock`, which the caller must not hold.
    pub fn with_lock(&self, lock: Arc<dyn CatalogLock>) -> Self {
        Self { lock: Some(lock), ..self.clone() }
    }

    /// The same stores, on which no write makes the local folder `dir` again once it is gone.
    pub(crate) fn anchored(&self, dir: &str) -> Self {
        Self { anchored: self.stores.local.anchored(dir), ..self.clone() }
    }

    pub fn kind(&self, path: &str) -> StoreKind {
        self.stores.kind(path)
    }

    async fn store(&self, path: &str) -> Result<Arc<dyn Store>> {
        match (split_root(path).0, &self.credentials) {
            ("", _) => Ok(self.anchored.as_ref().unwrap_or(&self.stores.local).clone()),
            (root, None) => self.stores.remote(root, None),
            (root, Some(credentials)) => self.stores.remote(root, Some(credentials.options().await?)),
        }
    }

    /// Reads a whole file that the table needs.
    pub async fn read(&self, path: &str) -> Result<Bytes> {
        self.try_read(path).await?.ok_or_else(|| missing(path))
    }

    pub async fn try_read(&self, path: &str) -> Result<Option<Bytes>> {
        self.store(path).await?.read(path).await
    }

    /// To ask about a folder, end its path with a slash.
    pub async fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.store(path).await?.status(path).await?.is_some())
    }

    /// `None` unless `path` is a plain file.
    pub async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        self.store(path).await?.file_status(path).await
    }

    /// When a file or folder last changed, in milliseconds since 1970, if it exists.
    pub async fn modified_millis(&self, path: &str) -> Result<Option<i64>> {
        Ok(self.store(path).await?.status(path).await?.map(|status| status.modified_millis))
    }

    /// The entries of a folder, in no order. A missing folder has none.
    pub async fn list(&self, dir: &str) -> Result<Vec<DirEntry>> {
        self.store(dir).await?.list(dir).await
    }

    /// Every key under a folder of an object store, from there on.
    pub(crate) async fn keys_under(&self, dir: &str) -> Result<Vec<String>> {
        self.store(dir).await?.keys_under(dir).await
    }

    /// Copies a file within an object store.
    pub(crate) async fn copy(&self, from: &str, to: &str) -> Result<()> {
        self.store(from).await?.copy(from, to).await
    }

    /// Opens a file for reads at any position.
    pub async fn open(&self, path: &str) -> Result<InputFile> {
        let store = self.store(path).await?;
        let status = store.status(path).await?.ok_or_else(|| missing(path))?;
        Ok(match store.kind() {
            StoreKind::Local => InputFile::local(store, path, status.bytes),
            _ => self.remote_file(path, status.bytes, status.modified_millis),
        })
    }

    /// Opens a file of a known size whose name is never used again. A remote store is not asked about it.
    pub async fn open_immutable(&self, path: &str, size: u64) -> Result<InputFile> {
        if self.kind(path) != StoreKind::Local {
            return Ok(self.remote_file(path, size, 0));
        }
        match self.open(path).await? {
            file if file.size() == size => Ok(file),
            file => Err(Error::corrupt(format!("file {path} has {} bytes instead of {size}", file.size()))),
        }
    }

    fn remote_file(&self, path: &str, size: u64, version: i64) -> InputFile {
        let identity = format!("{path}\0{size}\0{version}").into();
        InputFile::remote(RemoteFile { io: self.clone(), path: path.into(), size, identity })
    }

    /// Starts a file under a name that nobody else uses, making its folders.
    pub async fn create(&self, path: &str) -> Result<OutputFile> {
        self.store(path).await?.create(path).await.map(OutputFile::new)
    }

    /// Writes a whole file, durably, under a name that nobody else uses.
    pub async fn write(&self, path: &str, content: Bytes) -> Result<()> {
        let mut file = self.create(path).await?;
        file.write_all(&content)?;
        file.finish().await.map(drop)
    }

    /// Creates a file if it is absent: atomically, whole and durably. Returns false if it exists.
    ///
    /// After an error the file may exist all the same.
    pub async fn publish(&self, path: &str, content: Bytes) -> Result<bool> {
        self.publish_when(path, content, async { Ok(()) }).await
    }

    /// Like [`Self::publish`], once `ready` succeeds. The store prepares what it can meanwhile.
    pub async fn publish_when(
        &self,
        path: &str,
        content: Bytes,
        ready: impl Future<Output = Result<()>> + Send,
    ) -> Result<bool> {
        let store = self.store(path).await?;
        let is_safe = store.publishes_safely(path).await?;
        let Some(lock) = &self.lock else {
            if !is_safe {
                return Err(Error::unsupported(format!(
                    "cannot write {path}: the store ignores conditional writes, so two writers could overwrite each \
                     other's commits. Use a Hive catalog with 'lock.enabled' = 'true', or a REST catalog"
                )));
            }
            return store.publish(path, content, Box::pin(ready)).await;
        };
        // The lock comes first, so that a failure to get it is known to have changed nothing.
        let held = lock.acquire().await?;
        let published = async {
            ready.await?;
            if is_safe {
                return store.publish(path, content, held.check()).await;
            }
            if store.status(path).await?.is_some() {
                return Ok(false);
            }
            held.check().await?;
            store.replace(path, content, true).await.map(|()| true)
        }
        .await;
        held.release().await;
        published
    }

    /// Whether [`Self::publish`] is atomic there without a lock.
    pub async fn publishes_safely(&self, path: &str) -> Result<bool> {
        self.store(path).await?.publishes_safely(path).await
    }

    /// Creates or replaces a file, atomically and durably.
    pub async fn replace(&self, path: &str, content: Bytes) -> Result<()> {
        self.store(path).await?.replace(path, content, true).await
    }

    /// Creates or replaces a file atomically, for content that readers verify and that a crash may lose.
    pub async fn replace_hint(&self, path: &str, content: Bytes) -> Result<()> {
        self.store(path).await?.replace(path, content, false).await
    }

    /// Makes a folder and those above it, durably.
    pub async fn create_dir(&self, dir: &str) -> Result<()> {
        self.store(dir).await?.create_dir(dir).await
    }

    /// Renames a file or folder atomically, which an object store refuses. A folder replaces at most an empty one.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        if split_root(from).0 != split_root(to).0 {
            return Err(Error::unsupported(format!("cannot move {from} to another file system, as {to}")));
        }
        self.store(from).await?.rename(from, to).await
    }

    /// Moves a file, making `dir` but none above it. Returns false if the file is absent.
    ///
    /// A power cut can undo the move until the old folder is synced.
    pub async fn move_into(&self, path: &str, dir: &str, name: &str) -> Result<bool> {
        self.store(path).await?.move_into(path, dir, name).await
    }

    /// Makes the names in a folder durable, if it exists.
    pub async fn sync_dir(&self, dir: &str) -> Result<()> {
        self.store(dir).await?.sync_dir(dir).await
    }

    /// Swaps two folders: in one step where the file system can, and otherwise with a moment in which `b` is absent.
    pub async fn exchange(&self, a: &str, b: &str) -> Result<()> {
        self.store(a).await?.exchange(a, b).await
    }

    /// Deletes a file, if it exists.
    pub async fn delete(&self, path: &str) -> Result<()> {
        self.store(path).await?.delete(path).await
    }

    /// Deletes those of the files that exist. All are on one store.
    pub async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        self.store(first).await?.delete_all(paths).await
    }

    /// Deletes a folder and all that it holds, if it exists.
    pub async fn delete_dir(&self, dir: &str) -> Result<()> {
        self.store(dir).await?.delete_dir(dir).await
    }

    /// Deletes a file that nothing refers to, from a destructor. One that stays is harmless.
    pub fn discard(&self, path: &str) {
        self.discard_entry(path, false);
    }

    /// Like [`Self::discard`], for a folder and all that it holds.
    pub fn discard_dir(&self, dir: &str) {
        self.discard_entry(dir, true);
    }

    fn discard_entry(&self, path: &str, is_dir: bool) {
        let report = |outcome: Result<()>| {
            if let Err(error) = outcome {
                tracing::warn!(%error, "an unused file stays behind");
            }
        };
        if split_root(path).0.is_empty()
            && let Some(outcome) = self.stores.local.delete_in_place(path)
        {
            return report(outcome);
        }
        let (io, path) = (self.clone(), path.to_owned());
        let delete = async move {
            report(if is_dir { io.delete_dir(&path).await } else { io.delete(&path).await });
        };
        if let Ok(runtime) = tokio::runtime::Handle::try_current().or_else(|_| runtime::handle().cloned()) {
            runtime.spawn(delete);
        }
    }
}

fn missing(path: &str) -> Error {
    Error::corrupt(format!("file {path} is missing"))
}
