//! Files that no snapshot refers to yet.

use std::io::Write;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::io::{FileIo, OutputFile};
use crate::{Error, Result};

/// Each sync holds a thread and an open file.
const CONCURRENT_SYNCS: usize = 32;

/// Makes its files durable in the background, all at once, and deletes them when dropped unless they are kept.
#[derive(Debug)]
pub(crate) struct NewFiles {
    io: FileIo,
    paths: Mutex<Vec<String>>,
    syncs: Mutex<Vec<JoinHandle<Result<u64>>>>,
    sync_slots: Arc<Semaphore>,
    /// A failed sync is not reported twice by the system, so it is remembered.
    failure: Mutex<Option<Error>>,
}

impl NewFiles {
    pub fn new(io: &FileIo) -> Self {
        let sync_slots = Arc::new(Semaphore::new(CONCURRENT_SYNCS));
        Self { io: io.clone(), paths: Mutex::default(), syncs: Mutex::default(), sync_slots, failure: Mutex::default() }
    }

    /// Takes over a file whose content is complete.
    pub async fn add(&self, path: String, file: OutputFile) -> Result<()> {
        let slot = self.sync_slots.clone().acquire_owned().await.map_err(Error::internal)?;
        self.paths.lock().push(path);
        self.syncs.lock().push(tokio::spawn(async move {
            let _slot = slot;
            file.finish().await
        }));
        Ok(())
    }

    pub async fn write(&self, path: String, content: &[u8]) -> Result<()> {
        let mut file = self.io.create(&path).await?;
        file.write_all(content)?;
        self.add(path, file).await
    }

    /// Waits until all files added so far would survive a power cut.
    pub async fn durable(&self) -> Result<()> {
        let syncs = std::mem::take(&mut *self.syncs.lock());
        for sync in syncs {
            if let Err(error) = sync.await.unwrap_or_else(|error| Err(error.into())) {
                self.failure.lock().get_or_insert(error);
            }
        }
        self.failure.lock().clone().map_or(Ok(()), Err)
    }

    /// For when a snapshot refers to the files, or might.
    pub fn keep(&self) {
        self.paths.lock().clear();
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        self.paths.get_mut().iter().for_each(|path| self.io.discard(path));
    }
}
