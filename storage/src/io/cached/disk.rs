//! Blocks of remote files on local disk, a file each. The least recently used go first, and the rest outlive a restart.
//!
//! Nothing is synced: each file ends with a checksum, and one that fails it is fetched again.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use blake3::Hash;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{Error, Result};

/// With more downloads than this waiting for the disk, further ones are not kept.
const WAITING_WRITES: usize = 64;
/// The least that a file takes on disk.
const PAGE_BYTES: u64 = 4096;

pub(crate) struct DiskCache {
    dir: PathBuf,
    capacity: u64,
    index: Mutex<Index>,
    writes: Arc<Semaphore>,
    /// Two processes would each fill the whole budget.
    _lock: File,
}

#[derive(Default)]
struct Index {
    /// When each was last used, and its size.
    files: HashMap<Hash, (u64, u64)>,
    by_use: BTreeMap<u64, Hash>,
    clock: u64,
    bytes: u64,
}

impl Index {
    fn remove(&mut self, name: &Hash) -> Option<u64> {
        let (used, bytes) = self.files.remove(name)?;
        self.by_use.remove(&used);
        self.bytes -= bytes;
        Some(bytes)
    }

    fn add(&mut self, name: Hash, bytes: u64) {
        self.remove(&name);
        self.clock += 1;
        self.files.insert(name, (self.clock, bytes));
        self.by_use.insert(self.clock, name);
        self.bytes += bytes;
    }

    fn touch(&mut self, name: &Hash) -> Option<()> {
        self.remove(name).map(|bytes| self.add(*name, bytes))
    }
}

impl DiskCache {
    pub fn open(dir: &Path, capacity: u64) -> Result<Self> {
        let unusable = |error| Error::invalid(format!("cannot use {} as the disk cache: {error}", dir.display()));
        Self::load(dir.join("blocks"), capacity).map_err(unusable)
    }

    fn load(dir: PathBuf, capacity: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        let lock = File::create(dir.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another server uses it"),
            TryLockError::Error(error) => error,
        })?;
        let mut files = Vec::new();
        for entry in fs::read_dir(&dir)? {
            let entry = entry?;
            if let Ok(name) = Hash::from_hex(entry.file_name().as_encoded_bytes()) {
                let file = entry.metadata()?;
                files.push((file.modified()?, name, file.len()));
            }
        }
        files.sort_unstable_by_key(|file| file.0);
        let writes = Arc::new(Semaphore::new(WAITING_WRITES));
        let cache = Self { dir, capacity, index: Mutex::default(), writes, _lock: lock };
        files.into_iter().for_each(|(_, name, bytes)| cache.make_room(&mut cache.index.lock(), name, bytes));
        Ok(cache)
    }

    fn path(&self, name: &Hash) -> PathBuf {
        self.dir.join(name.to_hex().as_str())
    }

    /// Counts a file in, and deletes others until all fit.
    fn make_room(&self, index: &mut Index, name: Hash, bytes: u64) {
        index.add(name, bytes.next_multiple_of(PAGE_BYTES));
        while index.bytes > self.capacity
            && let Some((_, &oldest)) = index.by_use.first_key_value()
        {
            index.remove(&oldest);
            let _ = fs::remove_file(self.path(&oldest));
        }
    }

    /// An entry for each block.
    pub(super) async fn read(self: &Arc<Self>, identity: &str, blocks: Range<u64>) -> Vec<Option<Bytes>> {
        let (cache, names) = (self.clone(), blocks.map(|block| name_of(identity, block)).collect::<Vec<_>>());
        let nothing = vec![None; names.len()];
        let read = move || names.iter().map(|name| cache.read_file(name)).collect();
        tokio::task::spawn_blocking(read).await.unwrap_or(nothing)
    }

    fn read_file(&self, name: &Hash) -> Option<Bytes> {
        self.index.lock().touch(name)?;
        let file = Bytes::from(fs::read(self.path(name)).ok()?);
        let (content, stored) = file.split_last_chunk()?;
        (*stored == checksum(name, content)).then(|| file.slice(..content.len()))
    }

    pub(super) fn write_later(self: &Arc<Self>, identity: &Arc<str>, first: u64, blocks: Vec<Bytes>) {
        let Ok(slot) = self.writes.clone().try_acquire_owned() else { return };
        let (cache, identity) = (self.clone(), identity.clone());
        tokio::task::spawn_blocking(move || {
            let _slot = slot;
            let write = |(block, content): (u64, &Bytes)| cache.write_file(name_of(&identity, block), content);
            if let Err(error) = (first..).zip(&blocks).try_for_each(write) {
                tracing::warn!(%error, "the disk cache cannot be written");
            }
        });
    }

    fn write_file(&self, name: Hash, content: &[u8]) -> io::Result<()> {
        let file = [content, &checksum(&name, content)].concat();
        self.make_room(&mut self.index.lock(), name, file.len() as u64);
        let written = fs::write(self.path(&name), file);
        // It may have been counted out again before it existed.
        if !self.index.lock().files.contains_key(&name) {
            let _ = fs::remove_file(self.path(&name));
        }
        written
    }
}

fn name_of(identity: &str, block: u64) -> Hash {
    blake3::hash(format!("{identity}\0{}\0{block}", super::BLOCK_BYTES).as_bytes())
}

fn checksum(name: &Hash, content: &[u8]) -> [u8; 4] {
    let mut sum = flate2::Crc::new();
    sum.update(name.as_bytes());
    sum.update(content);
    sum.sum().to_le_bytes()
}
