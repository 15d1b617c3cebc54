//! Open files. Both kinds are synchronous, because the format libraries that drive them are.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;

use super::cached::{Prefetch, RemoteFile};
use super::missing;
use super::store::{FileSink, Store};
use crate::{Error, Result};

/// A file that is read at any position.
#[derive(Debug, Clone)]
pub struct InputFile {
    path: Arc<str>,
    size: u64,
    source: Source,
}

#[derive(Debug, Clone)]
enum Source {
    Local(Arc<dyn Store>),
    Remote(Arc<RemoteFile>),
}

impl InputFile {
    pub(super) fn local(store: Arc<dyn Store>, path: &str, size: u64) -> Self {
        Self { path: path.into(), size, source: Source::Local(store) }
    }

    pub(super) fn remote(file: RemoteFile) -> Self {
        Self { path: file.path.clone(), size: file.size, source: Source::Remote(Arc::new(file)) }
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.source, Source::Remote(_))
    }

    /// Starts to fetch these ranges of a remote file, so that reading them will not wait for one request after another.
    pub fn prefetch(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Prefetch {
        match &self.source {
            Source::Local(_) => Prefetch::default(),
            Source::Remote(file) => file.prefetch(ranges),
        }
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
        let read = match &self.source {
            Source::Local(store) => store.read_range(&self.path, range).now_or_never(),
            Source::Remote(file) => return file.read(range),
        };
        read.ok_or_else(|| Error::internal("a local store made a read wait"))??.ok_or_else(|| missing(&self.path))
    }
}

/// A file being written. It is removed if dropped before [`OutputFile::finish`] succeeds.
#[derive(Debug)]
pub struct OutputFile {
    sink: Box<dyn FileSink>,
    written: u64,
}

impl OutputFile {
    pub(super) fn new(sink: Box<dyn FileSink>) -> Self {
        Self { sink, written: 0 }
    }

    pub fn written(&self) -> u64 {
        self.written
    }

    /// Makes the file and its name durable, and returns its size.
    pub async fn finish(self) -> Result<u64> {
        self.sink.finish().await.map(|()| self.written)
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sink.write_all(bytes)?;
        self.written += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
