//! The operating system's file calls, one to a method. They are a trait so that a test can fail each, or cut the power.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::io::{DirEntry, FileStatus};

/// Nothing is durable until it is synced: a file's content through the file, and its name through its folder.
pub trait Disk: Debug + Send + Sync {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// Fills `buffer`.
    fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    fn status(&self, path: &Path, follow_link: bool) -> io::Result<FileStatus>;

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>>;

    /// Fails if the file exists, or its folder does not.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;

    /// Fails if the folder exists, or the one above does not.
    fn make_dir(&self, dir: &Path) -> io::Result<()>;

    fn open_dir(&self, dir: &Path) -> io::Result<Box<dyn DiskDir>>;

    /// Fails if `to` exists.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Swaps two names in one step. Returns false if one is absent, or the file system cannot.
    fn exchange(&self, a: &Path, b: &Path) -> io::Result<bool>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    fn remove_tree(&self, dir: &Path) -> io::Result<()>;
}

pub trait DiskFile: Write + Debug + Send + Sync {
    fn sync(&self) -> io::Result<()>;
}

/// It stays the same folder when it is renamed.
pub trait DiskDir: Send {
    fn sync(&self) -> io::Result<()>;
}

#[derive(Debug)]
pub(super) struct SystemDisk;

impl Disk for SystemDisk {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    /// Opens the file each time, which costs microseconds: a merge of thousands of files would run out of descriptors.
    fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        File::open(path)?.read_exact_at(buffer, offset)
    }

    fn status(&self, path: &Path, follow_link: bool) -> io::Result<FileStatus> {
        let file = if follow_link { fs::metadata(path) } else { fs::symlink_metadata(path) }?;
        let modified_millis = chrono::DateTime::<chrono::Utc>::from(file.modified()?).timestamp_millis();
        Ok(FileStatus { bytes: file.len(), modified_millis, is_file: file.is_file() })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let is_dir =
                entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir());
            if let Ok(name) = entry.file_name().into_string() {
                entries.push(DirEntry { name, is_dir });
            }
        }
        Ok(entries)
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::create_new(path)?))
    }

    fn make_dir(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir(dir)
    }

    fn open_dir(&self, dir: &Path) -> io::Result<Box<dyn DiskDir>> {
        Ok(Box::new(File::open(dir)?))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    #[cfg(any(target_os = "linux", target_os = "macos"))]
    fn exchange(&self, a: &Path, b: &Path) -> io::Result<bool> {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        use rustix::io::Errno;
        match renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE) {
            Err(Errno::IO) => Err(Errno::IO.into()),
            outcome => Ok(outcome.is_ok()),
        }
    }

    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    fn exchange(&self, _: &Path, _: &Path) -> io::Result<bool> {
        Ok(false)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_tree(&self, dir: &Path) -> io::Result<()> {
        fs::remove_dir_all(dir)
    }
}

impl DiskFile for File {
    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

impl DiskDir for File {
    fn sync(&self) -> io::Result<()> {
        self.sync_all()
    }
}
