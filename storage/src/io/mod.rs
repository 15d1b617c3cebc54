//! Files and folders, named by absolute paths with `/` between their parts.
//!
//! Small reads run in place: from the page cache they cost less than a hop to another thread. Whatever waits
//! for the disk (a sync, a recursive delete) runs on the blocking pool.

mod file;

use std::fs;
use std::io::{self, ErrorKind as OsError, Write};
use std::path::Path;

use bytes::Bytes;
pub use file::{InputFile, OutputFile};

use crate::{Error, ErrorKind, Result};

#[derive(Debug, Clone)]
pub struct DirEntry {
    pub name: String,
    pub is_dir: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct FileStatus {
    pub bytes: u64,
    pub modified_millis: i64,
}

/// The store that holds a warehouse.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct FileIo;

impl FileIo {
    /// Reads a whole file that the table needs.
    pub async fn read(&self, path: &str) -> Result<Bytes> {
        self.try_read(path).await?.ok_or_else(|| missing(path))
    }

    pub async fn try_read(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(if_present(fs::read(path), "read", path)?.map(Bytes::from))
    }

    pub async fn exists(&self, path: &str) -> Result<bool> {
        Ok(if_present(fs::metadata(path), "inspect", path)?.is_some())
    }

    /// `None` unless `path` is a plain file.
    pub async fn status(&self, path: &str) -> Result<Option<FileStatus>> {
        let Some(file) = if_present(fs::symlink_metadata(path), "inspect", path)?.filter(fs::Metadata::is_file) else {
            return Ok(None);
        };
        let modified = chrono::DateTime::<chrono::Utc>::from(file.modified().map_err(|e| failed("inspect", path, &e))?);
        Ok(Some(FileStatus { bytes: file.len(), modified_millis: modified.timestamp_millis() }))
    }

    /// When a file or folder last changed, in milliseconds since 1970, if it exists.
    pub async fn modified_millis(&self, path: &str) -> Result<Option<i64>> {
        let time = if_present(fs::metadata(path).and_then(|metadata| metadata.modified()), "inspect", path)?;
        Ok(time.map(|time| chrono::DateTime::<chrono::Utc>::from(time).timestamp_millis()))
    }

    /// The entries of a folder, in no order. A missing folder has none.
    pub async fn list(&self, dir: &str) -> Result<Vec<DirEntry>> {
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

    /// Opens a file for reads at any position.
    pub async fn open(&self, path: &str) -> Result<InputFile> {
        InputFile::open(path)
    }

    /// Starts a file under a name that nobody else uses, making its folders.
    pub async fn create(&self, path: &str) -> Result<OutputFile> {
        OutputFile::create(path)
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

    /// Like [`Self::publish`], once `ready` succeeds. The content is synced meanwhile, which saves a wait for the disk.
    pub async fn publish_when(
        &self,
        path: &str,
        content: Bytes,
        ready: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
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

    /// Creates or replaces a file, atomically and durably.
    pub async fn replace(&self, path: &str, content: Bytes) -> Result<()> {
        blocking("replace", path, move |path| {
            fs::rename(write_temporary(path, &content, true)?, path)?;
            sync_parent(path)
        })
        .await
    }

    /// Creates or replaces a file atomically, for content that readers verify and that a crash may lose.
    pub async fn replace_hint(&self, path: &str, content: Bytes) -> Result<()> {
        write_temporary(Path::new(path), &content, false)
            .and_then(|temporary| fs::rename(temporary, path))
            .map_err(|error| failed("replace", path, &error))
    }

    /// Makes a folder and those above it, durably.
    pub async fn create_dir(&self, dir: &str) -> Result<()> {
        blocking("create", dir, create_dirs).await
    }

    /// Renames a file or folder atomically. A folder replaces only an empty one.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        let to = Path::new(to).to_owned();
        blocking("rename", from, move |from| {
            fs::rename(from, &to)?;
            sync_parent(&to)?;
            sync_parent(from)
        })
        .await
    }

    /// Moves a file atomically, making `dir` but none above it. Returns false if the file is absent.
    ///
    /// A power cut can undo the move until the old folder is synced.
    pub async fn move_into(&self, path: &str, dir: &str, name: &str) -> Result<bool> {
        // If this fails for any reason but that the folder exists, so does the move.
        let _ = fs::create_dir(dir);
        match fs::rename(path, format!("{dir}/{name}")) {
            Ok(()) => Ok(true),
            Err(_) if !self.exists(path).await? => Ok(false),
            Err(error) => Err(failed("move", path, &error)),
        }
    }

    /// Makes the names in a folder durable, if it exists.
    pub async fn sync_dir(&self, dir: &str) -> Result<()> {
        let Some(opened) = if_present(fs::File::open(dir), "sync", dir)? else { return Ok(()) };
        blocking("sync", dir, move |_| opened.sync_all()).await
    }

    /// Swaps two folders: in one step where the file system can, and otherwise with a moment in which `b` is absent.
    pub async fn exchange(&self, a: &str, b: &str) -> Result<()> {
        let b = Path::new(b).to_owned();
        blocking("replace", a, move |a| {
            #[cfg(any(target_os = "linux", target_os = "macos"))]
            {
                use rustix::fs::{CWD, RenameFlags, renameat_with};
                if renameat_with(CWD, a, CWD, &b, RenameFlags::EXCHANGE).is_ok() {
                    return sync_parent(&b);
                }
            }
            let aside = a.with_extension("replaced");
            fs::rename(&b, &aside)?;
            if let Err(error) = fs::rename(a, &b) {
                return fs::rename(&aside, &b).and(Err(error));
            }
            fs::rename(&aside, a)?;
            sync_parent(&b)
        })
        .await
    }

    /// Deletes a file, if it exists.
    pub async fn delete(&self, path: &str) -> Result<()> {
        if_present(fs::remove_file(path), "delete", path).map(drop)
    }

    /// Deletes those of the files that exist.
    pub async fn delete_all(&self, paths: Vec<String>) -> Result<()> {
        let delete = |path: &String| if_present(fs::remove_file(path), "delete", path).map(drop);
        tokio::task::spawn_blocking(move || paths.iter().try_for_each(delete)).await?
    }

    /// Deletes a file that nothing refers to, from a destructor. One that stays is harmless.
    pub fn discard(&self, path: &str) {
        if let Err(error) = if_present(fs::remove_file(path), "delete", path) {
            tracing::warn!(%error, "an unused file stays behind");
        }
    }

    /// Deletes a folder and all that it holds, if it exists.
    pub async fn delete_dir(&self, dir: &str) -> Result<()> {
        blocking("delete", dir, |dir| match fs::remove_dir_all(dir) {
            Err(error) if error.kind() == OsError::NotFound => Ok(()),
            other => other,
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    action: &'static str,
    path: &str,
    work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || work(Path::new(&path)).map_err(|error| failed(action, &path, &error))).await?
}

fn write_temporary(beside: &Path, content: &[u8], sync: bool) -> io::Result<std::path::PathBuf> {
    let temporary = beside.with_file_name(format!(".{}.tmp", uuid::Uuid::new_v4()));
    let mut file = create_new(&temporary)?;
    let written = file.write_all(content).and_then(|()| if sync { file.sync_data() } else { Ok(()) });
    if written.is_err() {
        let _ = fs::remove_file(&temporary);
    }
    written.map(|()| temporary)
}

fn create_new(path: &Path) -> io::Result<fs::File> {
    match (fs::File::create_new(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == OsError::NotFound => {
            create_dirs(parent)?;
            fs::File::create_new(path)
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
    path.parent().map_or(Ok(()), |parent| fs::File::open(parent)?.sync_all())
}

fn if_present<T>(result: io::Result<T>, action: &str, path: &str) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.kind(), OsError::NotFound | OsError::NotADirectory) => Ok(None),
        Err(error) => Err(failed(action, path, &error)),
    }
}

fn missing(path: &str) -> Error {
    Error::corrupt(format!("file {path} is missing"))
}

fn failed(action: &str, path: &str, error: &io::Error) -> Error {
    let kind = match error.kind() {
        OsError::StorageFull | OsError::QuotaExceeded => ErrorKind::ResourceExhausted,
        OsError::InvalidFilename | OsError::InvalidInput => ErrorKind::InvalidInput,
        _ => ErrorKind::Io,
    };
    Error::new(kind, format!("cannot {action} {path}: {error}"))
}
