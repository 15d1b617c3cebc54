//! Local disk, through the operating system's calls: a commit needs a hard link and synced folders.
//!
//! Small reads run in place: from the page cache they cost less than a hop to another thread. Whatever waits
//! for the disk (a sync, a recursive delete) runs on the blocking pool.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind as OsError, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;

use super::store::{DirEntry, FileSink, FileStatus, Store, StoreKind, exchange_by_renames};
use crate::{Error, ErrorKind, Result};

#[derive(Debug)]
pub struct LocalStore;

#[async_trait]
impl Store for LocalStore {
    fn kind(&self) -> StoreKind {
        StoreKind::Local
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(if_present(fs::read(path), "read", path)?.map(Bytes::from))
    }

    /// Opens the file each time, which costs microseconds: a merge of thousands of files would run out of descriptors.
    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Option<Bytes>> {
        let Some(file) = if_present(File::open(path), "open", path)? else { return Ok(None) };
        let mut buffer = vec![0; (range.end - range.start) as usize];
        file.read_exact_at(&mut buffer, range.start).map_err(|error| failed("read", path, &error))?;
        Ok(Some(buffer.into()))
    }

    async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        if_present(fs::metadata(path).and_then(status_of), "inspect", path)
    }

    async fn file_status(&self, path: &str) -> Result<Option<FileStatus>> {
        let status = if_present(fs::symlink_metadata(path).and_then(status_of), "inspect", path)?;
        Ok(status.filter(|status| status.is_file))
    }

    async fn list(&self, dir: &str) -> Result<Vec<DirEntry>> {
        let mut entries = Vec::new();
        for entry in if_present(fs::read_dir(dir), "list", dir)?.into_iter().flatten() {
            let entry = entry.map_err(|error| failed("list", dir, &error))?;
            let is_dir =
                entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir());
            if let Ok(name) = entry.file_name().into_string() {
                entries.push(DirEntry { name, is_dir });
            }
        }
        Ok(entries)
    }

    async fn create(&self, path: &str) -> Result<Box<dyn FileSink>> {
        let file = create_new(Path::new(path)).map_err(|error| failed("create", path, &error))?;
        let unfinished = Unfinished { path: path.to_owned(), keep: false };
        Ok(Box::new(LocalSink { writer: BufWriter::with_capacity(1 << 16, file), unfinished }))
    }

    /// The content is synced while `ready` runs, which saves a wait for the disk.
    async fn publish(&self, path: &str, content: Bytes, ready: BoxFuture<'_, Result<()>>) -> Result<bool> {
        let written = blocking("create", path, move |path| write_temporary(path, &content, true));
        let (temporary, ready) = futures::join!(written, ready);
        let temporary = temporary?;
        if let Err(error) = ready {
            let _ = fs::remove_file(&temporary);
            return Err(error);
        }
        blocking("create", path, move |path| {
            // Unlike a rename, a link refuses an existing target.
            let linked = fs::hard_link(&temporary, path);
            let _ = fs::remove_file(&temporary);
            match linked {
                Ok(()) => sync_parent(path).map(|()| true),
                Err(error) if error.kind() == OsError::AlreadyExists => Ok(false),
                Err(error) => Err(error),
            }
        })
        .await
    }

    async fn replace(&self, path: &str, content: Bytes, durable: bool) -> Result<()> {
        let replace = move |path: &Path| fs::rename(write_temporary(path, &content, durable)?, path);
        if durable {
            blocking("replace", path, move |path| replace(path).and_then(|()| sync_parent(path))).await
        } else {
            replace(Path::new(path)).map_err(|error| failed("replace", path, &error))
        }
    }

    async fn create_dir(&self, dir: &str) -> Result<()> {
        blocking("create", dir, create_dirs).await
    }

    async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let to = PathBuf::from(to);
        blocking("rename", from, move |from| {
            fs::rename(from, &to)?;
            sync_parent(&to)?;
            sync_parent(from)
        })
        .await
    }

    async fn move_into(&self, path: &str, dir: &str, name: &str) -> Result<bool> {
        // If this fails for any reason but that the folder exists, so does the move.
        let _ = fs::create_dir(dir);
        match fs::rename(path, format!("{dir}/{name}")) {
            Ok(()) => Ok(true),
            Err(_) if self.status(path).await?.is_none() => Ok(false),
            Err(error) => Err(failed("move", path, &error)),
        }
    }

    async fn exchange(&self, a: &str, b: &str) -> Result<()> {
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            let b = PathBuf::from(b);
            let in_one_step = move |a: &Path| match renameat_with(CWD, a, CWD, &b, RenameFlags::EXCHANGE) {
                Ok(()) => sync_parent(&b).map(|()| true),
                Err(_) => Ok(false),
            };
            if blocking("replace", a, in_one_step).await? {
                return Ok(());
            }
        }
        exchange_by_renames(self, a, b).await
    }

    async fn sync_dir(&self, dir: &str) -> Result<()> {
        let Some(opened) = if_present(File::open(dir), "sync", dir)? else { return Ok(()) };
        blocking("sync", dir, move |_| opened.sync_all()).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        delete_file(path)
    }

    async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        tokio::task::spawn_blocking(move || paths.iter().try_for_each(|path| delete_file(path))).await?
    }

    async fn delete_dir(&self, dir: &str) -> Result<()> {
        blocking("delete", dir, |dir| match fs::remove_dir_all(dir) {
            Err(error) if error.kind() == OsError::NotFound => Ok(()),
            other => other,
        })
        .await
    }

    fn delete_in_place(&self, path: &str) -> Option<Result<()>> {
        Some(if Path::new(path).is_dir() {
            if_present(fs::remove_dir_all(path), "delete", path).map(drop)
        } else {
            delete_file(path)
        })
    }
}

#[derive(Debug)]
struct LocalSink {
    writer: BufWriter<File>,
    unfinished: Unfinished,
}

#[derive(Debug)]
struct Unfinished {
    path: String,
    keep: bool,
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        if !self.keep {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[async_trait]
impl FileSink for LocalSink {
    async fn finish(self: Box<Self>) -> Result<()> {
        let Self { writer, mut unfinished } = *self;
        blocking("write", &unfinished.path, move |path| {
            writer.into_inner()?.sync_data()?;
            sync_parent(path)
        })
        .await?;
        unfinished.keep = true;
        Ok(())
    }
}

impl LocalSink {
    fn named(&self, error: &io::Error) -> io::Error {
        io::Error::other(failed("write", &self.unfinished.path, error))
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

fn status_of(file: fs::Metadata) -> io::Result<FileStatus> {
    let modified_millis = chrono::DateTime::<chrono::Utc>::from(file.modified()?).timestamp_millis();
    Ok(FileStatus { bytes: file.len(), modified_millis, is_file: file.is_file() })
}

fn delete_file(path: &str) -> Result<()> {
    if_present(fs::remove_file(path), "delete", path).map(drop)
}

async fn blocking<T: Send + 'static>(
    action: &'static str,
    path: &str,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || work(Path::new(&path)).map_err(|error| failed(action, &path, &error))).await?
}

fn write_temporary(beside: &Path, content: &[u8], sync: bool) -> io::Result<PathBuf> {
    let temporary = beside.with_file_name(format!(".{}.tmp", uuid::Uuid::new_v4()));
    let mut file = create_new(&temporary)?;
    let written = file.write_all(content).and_then(|()| if sync { file.sync_data() } else { Ok(()) });
    if written.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    written.map(|()| temporary)
}

fn create_new(path: &Path) -> io::Result<File> {
    match (File::create_new(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == OsError::NotFound => {
            create_dirs(parent)?;
            File::create_new(path)
        }
        (result, _) => result,
    }
}

fn create_dirs(dir: &Path) -> io::Result<()> {
    let absent: Vec<&Path> = dir.ancestors().take_while(|dir| !dir.is_dir()).collect();
    fs::create_dir_all(dir)?;
    absent.into_iter().try_for_each(sync_parent)
}

/// A new name survives a power cut only once its folder is synced.
fn sync_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |parent| File::open(parent)?.sync_all())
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
