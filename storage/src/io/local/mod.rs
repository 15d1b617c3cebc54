//! Local disk, through the operating system's calls: a commit needs a hard link and synced folders.
//!
//! Small reads run in place: from the page cache they cost less than a hop to another thread. Whatever waits
//! for the disk (a sync, a recursive delete) runs on the blocking pool.

mod disk;

use std::io::{self, BufWriter, ErrorKind as OsError, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use disk::SystemDisk;
pub use disk::{Disk, DiskDir, DiskFile};
use futures::future::BoxFuture;

use super::store::{DirEntry, FileSink, FileStatus, Store, StoreKind, exchange_by_renames};
use crate::{Error, ErrorKind, Result};

#[derive(Debug, Clone)]
pub struct LocalStore {
    disk: Arc<dyn Disk>,
    /// A folder that is never made, so that no file can be created under it once it is gone.
    anchor: Option<Arc<Path>>,
}

impl Default for LocalStore {
    fn default() -> Self {
        Self::on(Arc::new(SystemDisk))
    }
}

#[async_trait]
impl Store for LocalStore {
    fn kind(&self) -> StoreKind {
        StoreKind::Local
    }

    fn anchored(&self, dir: &str) -> Option<Arc<dyn Store>> {
        Some(Arc::new(Self { disk: self.disk.clone(), anchor: Some(Path::new(dir).into()) }))
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(if_present(self.disk.read(path.as_ref()), "read", path)?.map(Bytes::from))
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let mut buffer = vec![0; (range.end - range.start) as usize];
        let read = if_present(self.disk.read_at(path.as_ref(), range.start, &mut buffer), "read", path)?;
        Ok(read.map(|()| buffer.into()))
    }

    async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        if_present(self.disk.status(path.as_ref(), true), "inspect", path)
    }

    async fn file_status(&self, path: &str) -> Result<Option<FileStatus>> {
        Ok(if_present(self.disk.status(path.as_ref(), false), "inspect", path)?.filter(|status| status.is_file))
    }

    async fn list(&self, dir: &str) -> Result<Vec<DirEntry>> {
        Ok(if_present(self.disk.list(dir.as_ref()), "list", dir)?.unwrap_or_default())
    }

    async fn create(&self, path: &str) -> Result<Box<dyn FileSink>> {
        let (file, name) = self.create_new(path.into()).map_err(|error| failed("create", path, &error))?;
        Ok(Box::new(LocalSink { writer: BufWriter::with_capacity(1 << 16, file), name }))
    }

    /// The content is synced while `ready` runs, which saves a wait for the disk. It is in the folder before `ready`
    /// starts, so the link can only succeed in the very folder that `ready` saw.
    async fn publish(&self, path: &str, content: Bytes, ready: BoxFuture<'_, Result<()>>) -> Result<bool> {
        let (file, temporary) =
            self.write_temporary(path.as_ref(), &content).map_err(|error| failed("create", path, &error))?;
        let (synced, ready) = futures::join!(self.blocking("create", path, move |_, _| file.sync()), ready);
        ready.and(synced)?;
        self.blocking("create", path, move |store, path| {
            let folder = store.disk.open_dir(parent(path))?;
            // Unlike a rename, a link refuses an existing target.
            let linked = store.disk.link(&temporary.path, path);
            drop(temporary);
            match linked {
                Ok(()) => folder.sync().map(|()| true),
                Err(error) if error.kind() == OsError::AlreadyExists => Ok(false),
                Err(error) => Err(error),
            }
        })
        .await
    }

    async fn replace(&self, path: &str, content: Bytes, durable: bool) -> Result<()> {
        if !durable {
            return self.replace_lazily(path.as_ref(), &content).map_err(|error| failed("replace", path, &error));
        }
        self.blocking("replace", path, move |store, path| {
            let (file, temporary) = store.write_temporary(path, &content)?;
            file.sync()?;
            store.disk.rename(&temporary.path, path)?;
            temporary.keep();
            store.sync_parent(path)
        })
        .await
    }

    async fn create_dir(&self, dir: &str) -> Result<()> {
        if self.is_dir(dir.as_ref()) {
            return Ok(());
        }
        self.blocking("create", dir, Self::create_dirs).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let to = PathBuf::from(to);
        self.blocking("rename", from, move |store, from| {
            let folders = [store.disk.open_dir(parent(&to))?, store.disk.open_dir(parent(from))?];
            store.disk.rename(from, &to)?;
            folders.iter().try_for_each(|folder| folder.sync())
        })
        .await
    }

    async fn move_into(&self, path: &str, dir: &str, name: &str) -> Result<bool> {
        // If this fails for any reason but that the folder exists, so does the move.
        let _ = self.disk.make_dir(dir.as_ref());
        match self.disk.rename(path.as_ref(), &Path::new(dir).join(name)) {
            Ok(()) => Ok(true),
            Err(_) if self.status(path).await?.is_none() => Ok(false),
            Err(error) => Err(failed("move", path, &error)),
        }
    }

    async fn exchange(&self, a: &str, b: &str) -> Result<()> {
        let other = PathBuf::from(b);
        let in_one_step = move |store: &Self, a: &Path| match store.disk.exchange(a, &other)? {
            true => store.sync_parent(&other).map(|()| true),
            false => Ok(false),
        };
        if self.blocking("replace", a, in_one_step).await? { Ok(()) } else { exchange_by_renames(self, a, b).await }
    }

    async fn sync_dir(&self, dir: &str) -> Result<()> {
        let Some(folder) = if_present(self.disk.open_dir(dir.as_ref()), "sync", dir)? else { return Ok(()) };
        self.blocking("sync", dir, move |_, _| folder.sync()).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.delete_file(path)
    }

    async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        // Freeing a file's blocks mostly waits for the disk, so threads help even without cores for them.
        const THREADS: usize = 8;
        const FEWEST_FILES_PER_THREAD: usize = 128;
        let shares = paths.chunks(paths.len().div_ceil(THREADS).max(FEWEST_FILES_PER_THREAD)).map(|share| {
            let (store, share) = (self.clone(), share.to_vec());
            tokio::task::spawn_blocking(move || share.iter().try_for_each(|path| store.delete_file(path)))
        });
        futures::future::try_join_all(shares).await?.into_iter().collect()
    }

    async fn delete_dir(&self, dir: &str) -> Result<()> {
        self.blocking("delete", dir, |store, dir| match store.disk.remove_tree(dir) {
            Err(error) if error.kind() == OsError::NotFound => Ok(()),
            other => other,
        })
        .await
    }

    fn delete_in_place(&self, path: &str) -> Option<Result<()>> {
        Some(if self.is_dir(path.as_ref()) {
            if_present(self.disk.remove_tree(path.as_ref()), "delete", path).map(drop)
        } else {
            self.delete_file(path)
        })
    }
}

impl LocalStore {
    pub fn on(disk: Arc<dyn Disk>) -> Self {
        Self { disk, anchor: None }
    }

    async fn blocking<T: Send + 'static>(
        &self,
        action: &'static str,
        path: &str,
        work: impl FnOnce(&Self, &Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (store, path) = (self.clone(), path.to_owned());
        let work = move || work(&store, path.as_ref()).map_err(|error| failed(action, &path, &error));
        tokio::task::spawn_blocking(work).await?
    }

    fn create_new(&self, path: PathBuf) -> io::Result<(Box<dyn DiskFile>, NewName)> {
        let file = match self.disk.create(&path) {
            Err(error) if error.kind() == OsError::NotFound => {
                self.create_dirs(parent(&path))?;
                self.disk.create(&path)
            }
            created => created,
        }?;
        Ok((file, NewName { store: self.clone(), path, kept: false }))
    }

    fn write_temporary(&self, beside: &Path, content: &[u8]) -> io::Result<(Box<dyn DiskFile>, NewName)> {
        let (mut file, name) = self.create_new(beside.with_file_name(format!(".{}.tmp", uuid::Uuid::new_v4())))?;
        file.write_all(content)?;
        Ok((file, name))
    }

    /// An exchange, where there is one, because ext4 goes to the disk for a rename that replaces a file.
    fn replace_lazily(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let (_, temporary) = self.write_temporary(path, content)?;
        if !self.disk.exchange(&temporary.path, path)? {
            self.disk.rename(&temporary.path, path)?;
            temporary.keep();
        }
        Ok(())
    }

    fn create_dirs(&self, dir: &Path) -> io::Result<()> {
        if self.anchor.as_deref() == Some(dir) {
            return self.disk.status(dir, true).map(drop);
        }
        let made = match (self.disk.make_dir(dir), dir.parent()) {
            (Err(error), Some(above)) if error.kind() == OsError::NotFound => {
                self.create_dirs(above)?;
                self.disk.make_dir(dir)
            }
            (made, _) => made,
        };
        match made {
            Err(error) if !self.is_dir(dir) => Err(error),
            _ => self.sync_parent(dir),
        }
    }

    fn is_dir(&self, path: &Path) -> bool {
        self.disk.status(path, true).is_ok_and(|status| !status.is_file)
    }

    /// A new name survives a power cut only once its folder is synced.
    fn sync_parent(&self, path: &Path) -> io::Result<()> {
        self.disk.open_dir(parent(path))?.sync()
    }

    fn delete_file(&self, path: &str) -> Result<()> {
        if_present(self.disk.remove(path.as_ref()), "delete", path).map(drop)
    }
}

/// The name of a new file, which is removed unless it is kept.
#[derive(Debug)]
struct NewName {
    store: LocalStore,
    path: PathBuf,
    kept: bool,
}

impl NewName {
    fn keep(mut self) {
        self.kept = true;
    }
}

impl Drop for NewName {
    fn drop(&mut self) {
        if !self.kept {
            let _ = self.store.disk.remove(&self.path);
        }
    }
}

#[derive(Debug)]
struct LocalSink {
    writer: BufWriter<Box<dyn DiskFile>>,
    name: NewName,
}

#[async_trait]
impl FileSink for LocalSink {
    async fn finish(self: Box<Self>) -> Result<()> {
        let Self { writer, name } = *self;
        let sync = move |store: &LocalStore, path: &Path| {
            writer.into_inner()?.sync()?;
            store.sync_parent(path)
        };
        let path = name.path.to_string_lossy().into_owned();
        name.store.blocking("write", &path, sync).await?;
        name.keep();
        Ok(())
    }
}

impl LocalSink {
    fn named(&self, error: &io::Error) -> io::Error {
        io::Error::other(failed("write", &self.name.path.to_string_lossy(), error))
    }
}

impl Write for LocalSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write_all(bytes).map(|()| bytes.len()).map_err(|error| self.named(&error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(&error))
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn if_present<T>(result: io::Result<T>, action: &str, path: &str) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), OsError::NotFound | OsError::NotADirectory) => Ok(None),
        Err(error) => Err(failed(action, path, &error)),
    }
}

fn failed(action: &str, path: &str, error: &io::Error) -> Error {
    let kind = match error.kind() {
        OsError::StorageFull | OsError::QuotaExceeded => ErrorKind::ResourceExhausted,
        OsError::InvalidFilename | OsError::InvalidInput => ErrorKind::InvalidInput,
        _ => ErrorKind::Io,
    };
    Error::new(kind, format!("cannot {action} {path}: {error}"))
}
