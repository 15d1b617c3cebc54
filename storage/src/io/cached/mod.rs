//! Reading remote files by blocks: from memory, from the disk cache, or else in a few large requests.

mod disk;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use bytes::Bytes;
pub(crate) use disk::DiskCache;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{FileIo, missing, runtime};
use crate::cache::{Cache, CacheKey};
use crate::{Error, Result};

const BLOCK_BYTES: u64 = 128 << 10;
/// Beyond this, a second connection is faster than a longer answer.
const REQUEST_BLOCKS: u64 = 32;
/// A gap of this many blocks costs less than another request.
const GAP_BLOCKS: u64 = 1;

/// A file's path, and the number of one of its blocks.
type BlockId = (Arc<str>, u64);

/// The caches and running requests of a process.
#[derive(Default)]
pub(crate) struct Blocks {
    /// Weak, because the cache holds open files.
    memory: Weak<Cache>,
    disk: Option<Arc<DiskCache>>,
    /// The blocks that are on their way, or that somebody holds.
    fetches: Mutex<HashMap<BlockId, Weak<Fetch>>>,
}

impl Blocks {
    pub fn new(memory: &Arc<Cache>, disk: Option<DiskCache>) -> Self {
        Self { memory: Arc::downgrade(memory), disk: disk.map(Arc::new), fetches: Mutex::default() }
    }
}

/// Consecutive blocks of one file. Dropping it cancels a request that has not been sent.
struct Fetch {
    file: RemoteFile,
    blocks: Range<u64>,
    content: Shared<BoxFuture<'static, Result<Arc<[Bytes]>>>>,
}

impl Drop for Fetch {
    fn drop(&mut self) {
        let mut fetches = self.file.blocks().fetches.lock();
        for key in self.blocks.clone().map(|block| (self.file.identity.clone(), block)) {
            if fetches.get(&key).is_some_and(|fetch| fetch.strong_count() == 0) {
                fetches.remove(&key);
            }
        }
    }
}

/// Bytes that were asked for ahead of their use. While it lives, they stay in memory whatever the cache evicts.
#[derive(Clone, Default)]
pub struct Prefetch(Vec<Arc<Fetch>>);

impl Prefetch {
    /// How much it holds, once all has arrived.
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|fetch| (fetch.blocks.end - fetch.blocks.start) * BLOCK_BYTES).sum()
    }

    pub async fn arrived(&self) -> Result<()> {
        for fetch in &self.0 {
            fetch.content.clone().await?;
        }
        Ok(())
    }
}

#[derive(Debug, Clone)]
pub(super) struct RemoteFile {
    pub io: FileIo,
    pub path: Arc<str>,
    pub size: u64,
    /// No other content ever has it.
    pub identity: Arc<str>,
}

impl RemoteFile {
    fn blocks(&self) -> &Blocks {
        &self.io.stores.blocks
    }

    fn key(&self, block: u64) -> CacheKey {
        CacheKey::Block(self.identity.clone(), block)
    }

    fn in_memory(&self, block: u64) -> Option<Bytes> {
        self.blocks().memory.upgrade()?.get::<Bytes>(&self.key(block)).as_deref().cloned()
    }

    fn fetch_of(&self, block: u64) -> Option<Arc<Fetch>> {
        let fetch = self.blocks().fetches.lock().get(&(self.identity.clone(), block))?.upgrade()?;
        // A failure is for those who waited for it. Others try anew.
        (!matches!(fetch.content.peek(), Some(Err(_)))).then_some(fetch)
    }

    fn covering(&self, range: Range<u64>) -> Range<u64> {
        let end = range.end.min(self.size);
        if range.start < end { range.start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES) } else { 0..0 }
    }

    pub fn prefetch(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Prefetch {
        let mut wanted: Vec<u64> = ranges.into_iter().flat_map(|range| self.covering(range)).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let (mut held, mut requests) = (Vec::<Arc<Fetch>>::new(), Vec::<Range<u64>>::new());
        for block in wanted {
            if held.last().is_some_and(|fetch| fetch.blocks.contains(&block)) || self.in_memory(block).is_some() {
                continue;
            }
            match (self.fetch_of(block), requests.last_mut()) {
                (Some(fetch), _) => held.push(fetch),
                (None, Some(last)) if block <= last.end + GAP_BLOCKS && block < last.start + REQUEST_BLOCKS => {
                    last.end = block + 1;
                }
                (None, _) => requests.push(block..block + 1),
            }
        }
        held.extend(requests.into_iter().map(|blocks| self.start(blocks)));
        Prefetch(held)
    }

    /// Blocks the thread if some of it has not arrived.
    pub fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let _whole = self.prefetch([range.clone()]);
        let piece = |block: u64| {
            let content = match self.in_memory(block) {
                Some(content) => content,
                None => {
                    let fetch = self.fetch_of(block).unwrap_or_else(|| self.start(block..block + 1));
                    runtime::wait(fetch.content.clone())?[(block - fetch.blocks.start) as usize].clone()
                }
            };
            let start = block * BLOCK_BYTES;
            Ok(content
                .slice(range.start.saturating_sub(start) as usize..content.len().min((range.end - start) as usize)))
        };
        let pieces = self.covering(range.clone()).map(piece).collect::<Result<Vec<Bytes>>>()?;
        Ok(if let [only] = &pieces[..] { only.clone() } else { pieces.concat().into() })
    }

    fn start(&self, blocks: Range<u64>) -> Arc<Fetch> {
        let load = self.clone().load(blocks.clone());
        let task = runtime::handle().map(|runtime| AbortOnDropHandle::new(runtime.spawn(load)));
        let content = async move { task?.await? }.boxed().shared();
        let fetch = Arc::new(Fetch { file: self.clone(), blocks: blocks.clone(), content });
        let entries = blocks.map(|block| ((self.identity.clone(), block), Arc::downgrade(&fetch)));
        self.blocks().fetches.lock().extend(entries);
        fetch
    }

    async fn load(self, blocks: Range<u64>) -> Result<Arc<[Bytes]>> {
        let disk = self.blocks().disk.as_ref();
        let mut found = match disk {
            Some(disk) => disk.read(&self.identity, blocks.clone()).await,
            None => blocks.clone().map(|_| None).collect(),
        };
        if let Some((first, last)) = found.iter().position(Option::is_none).zip(found.iter().rposition(Option::is_none))
        {
            let absent = blocks.start + first as u64..blocks.start + last as u64 + 1;
            let content = self.download(absent.start * BLOCK_BYTES..self.size.min(absent.end * BLOCK_BYTES)).await?;
            // Copies, so that the cache frees what it evicts.
            let pieces: Vec<Bytes> = content.chunks(BLOCK_BYTES as usize).map(Bytes::copy_from_slice).collect();
            found.splice(first..=last, pieces.iter().cloned().map(Some));
            if let Some(disk) = disk {
                disk.write_later(&self.identity, absent.start, pieces);
            }
        }
        let found: Arc<[Bytes]> = found.into_iter().flatten().collect();
        if let Some(memory) = self.blocks().memory.upgrade() {
            for (block, content) in blocks.zip(found.iter()) {
                memory.insert(self.key(block), Arc::new(content.clone()), content.len() + self.identity.len());
            }
        }
        Ok(found)
    }

    async fn download(&self, range: Range<u64>) -> Result<Bytes> {
        let _slot = self.io.stores.downloads.acquire().await.map_err(Error::internal)?;
        let content = self.io.store(&self.path).await?.read_range(&self.path, range.clone()).await?;
        match content.ok_or_else(|| missing(&self.path))? {
            content if content.len() as u64 == range.end - range.start => Ok(content),
            _ => Err(Error::corrupt(format!("file {} does not have {} bytes", self.path, self.size))),
        }
    }
}
