//! Open files. Both kinds are synchronous, because the format libraries that drive them are.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::{blocking, create_new, failed, if_present, missing, sync_parent};
use crate::{Error, Result};

/// A file that is read at any position.
///
/// It is opened for each read, which costs microseconds: a merge of thousands of files would run out of descriptors.
#[derive(Debug, Clone)]
pub struct InputFile {
    path: Arc<str>,
    size: u64,
}

impl InputFile {
    pub(super) fn open(path: &str) -> Result<Self> {
        let size = if_present(fs::metadata(path), "open", path)?.ok_or_else(|| missing(path))?.len();
        Ok(Self { path: path.into(), size })
    }

    pub fn path(&self) -> &Arc<str> {
        &self.path
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Reads exactly these bytes. A range outside the file means damage, and allocates nothing.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.start > range.end || range.end > self.size {
            let (path, size) = (&self.path, self.size);
            return Err(Error::corrupt(format!("file {path} has {size} bytes, but refers to bytes {range:?}")));
        }
        let mut buffer = vec![0; (range.end - range.start) as usize];
        let file = if_present(File::open(&*self.path), "open", &self.path)?.ok_or_else(|| missing(&self.path))?;
        file.read_exact_at(&mut buffer, range.start).map_err(|error| failed("read", &self.path, &error))?;
        Ok(buffer.into())
    }
}

/// A file being written. It is removed if dropped before [`OutputFile::finish`] succeeds.
#[derive(Debug)]
pub struct OutputFile {
    writer: BufWriter<File>,
    written: u64,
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

impl OutputFile {
    pub(super) fn create(path: &str) -> Result<Self> {
        let file = create_new(Path::new(path)).map_err(|error| failed("create", path, &error))?;
        let unfinished = Unfinished { path: path.to_owned(), keep: false };
        Ok(Self { writer: BufWriter::with_capacity(1 << 16, file), written: 0, unfinished })
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    /// Makes the file and its name durable, and returns its size.
    pub async fn finish(self) -> Result<u64> {
        let Self { writer, written, mut unfinished } = self;
        blocking("write", &unfinished.path, move |path| {
            writer.into_inner()?.sync_data()?;
            sync_parent(path)
        })
        .await?;
        unfinished.keep = true;
        Ok(written)
    }

    fn named(&self, error: &io::Error) -> io::Error {
        io::Error::other(failed("write", &self.unfinished.path, error))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write_all(bytes).map_err(|error| self.named(&error))?;
        self.written += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(&error))
    }
}
