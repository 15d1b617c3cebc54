//! Files that no snapshot refers to yet.

use std::collections::VecDeque;
use std::io::Write;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use crate::io::{FileIo, OutputFile, StoreKind};
use crate::{Error, Result};

/// Each sync holds a thread and an open file.
const CONCURRENT_SYNCS: usize = 32;

/// Makes its files durable in the background, all at once, and deletes them when dropped unless they are kept.
pub(crate) struct NewFiles {
    io: FileIo,
    paths: Mutex<Vec<String>>,
    /// Each has started, and goes on without being polled. It stays here until it has ended, whoever stops waiting.
    syncs: Mutex<VecDeque<Shared<BoxFuture<'static, Result<()>>>>>,
    /// A failed sync is not reported twice by the system, so it is remembered.
    failure: Mutex<Option<Error>>,
}

impl NewFiles {
    pub fn new(io: &FileIo) -> Self {
        Self { io: io.clone(), paths: Mutex::default(), syncs: Mutex::default(), failure: Mutex::default() }
    }

    /// Takes over a file whose content is complete.
    pub async fn add(&self, path: String, file: OutputFile) -> Result<()> {
        let kind = self.io.kind(&path);
        self.paths.lock().push(path);
        self.start(kind, async { file.finish().await.map(drop) }.boxed()).await
    }

    pub async fn write(&self, path: String, content: &[u8]) -> Result<()> {
        let mut file = self.io.create(&path).await?;
        file.write_all(content)?;
        self.add(path, file).await
    }

    /// Makes the names in a folder durable along with the files.
    pub async fn sync_dir(&self, dir: String) -> Result<()> {
        let io = self.io.clone();
        self.start(io.kind(&dir), async move { io.sync_dir(&dir).await }.boxed()).await
    }

    async fn start(&self, kind: StoreKind, mut sync: BoxFuture<'static, Result<()>>) -> Result<()> {
        if kind != StoreKind::Local {
            sync = tokio::spawn(sync).map(|joined| joined?).boxed();
        }
        // On local disk the first poll hands all of the work to a thread, so a task would only add a hop.
        if let Some(outcome) = (&mut sync).now_or_never() {
            return self.note(outcome);
        }
        self.syncs.lock().push_back(sync.shared());
        loop {
            self.note(Ok(()))?;
            let Some(oldest) = self.syncs.lock().iter().rev().nth(CONCURRENT_SYNCS).cloned() else { return Ok(()) };
            self.end(oldest).await;
        }
    }

    async fn end(&self, sync: Shared<BoxFuture<'static, Result<()>>>) {
        let _ = self.note(sync.clone().await);
        self.syncs.lock().retain(|other| !other.ptr_eq(&sync));
    }

    /// Returns the first failure so far.
    fn note(&self, outcome: Result<()>) -> Result<()> {
        let mut failure = self.failure.lock();
        *failure = failure.take().or(outcome.err());
        failure.clone().map_or(Ok(()), Err)
    }

    /// Waits until all files added so far would survive a power cut.
    pub async fn durable(&self) -> Result<()> {
        let syncs = self.syncs.lock().clone();
        // The last to start tends to end last, so this order is woken least often.
        for sync in syncs.into_iter().rev() {
            self.end(sync).await;
        }
        self.note(Ok(()))
    }

    /// For when a snapshot refers to the files, or might.
    pub fn keep(&self) {
        self.paths.lock().clear();
    }

    /// Like [`Self::keep`], for those of the files that are among `paths`.
    pub fn keep_only(&self, paths: &std::collections::HashSet<String>) {
        self.paths.lock().retain(|path| !paths.contains(path));
    }

    pub fn paths(&self) -> Vec<String> {
        self.paths.lock().clone()
    }

    /// Takes over files that are durable.
    pub fn adopt(&self, paths: Vec<String>) {
        self.paths.lock().extend(paths);
    }

    /// Hands the files, which are durable, to a new owner.
    pub fn take(&self) -> Self {
        let owner = Self::new(&self.io);
        *owner.paths.lock() = std::mem::take(&mut *self.paths.lock());
        owner
    }
}

impl Drop for NewFiles {
    fn drop(&mut self) {
        let (io, paths) = (self.io.clone(), std::mem::take(self.paths.get_mut()));
        let syncs = std::mem::take(self.syncs.get_mut());
        let is_uploading = !syncs.is_empty() && paths.first().is_some_and(|path| io.kind(path) != StoreKind::Local);
        let discard = move || paths.iter().for_each(|path| io.discard(path));
        match tokio::runtime::Handle::try_current() {
            // An upload that ended after the delete would bring its file back.
            Ok(runtime) if is_uploading => {
                drop(runtime.spawn(futures::future::join_all(syncs).map(move |_| discard())))
            }
            _ => discard(),
        }
    }
}

impl std::fmt::Debug for NewFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NewFiles").field("paths", &self.paths).finish_non_exhaustive()
    }
}
