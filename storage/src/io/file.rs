//! Open files. Both kinds are synchronous, because the format libraries that drive them are.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;

use super::missing;
use super::store::{FileSink, Store};
use crate::{Error, Result};

/// A file that is read at any position.
#[derive(Debug, Clone)]
pub struct InputFile {
    path: Arc<str>,
    size: u64,
    store: Arc<dyn Store>,
}

impl InputFile {
    pub(super) fn new(store: Arc<dyn Store>, path: &str, size: u64) -> Self {
        Self { path: path.into(), size, store }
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
        let read = self.store.read_range(&self.path, range).now_or_never();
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
