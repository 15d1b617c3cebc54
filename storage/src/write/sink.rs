//! Buffering rows within the memory budget, and writing one buffer out while the next one fills.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::{BoxFuture, FutureExt, ready};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::budget::Budget;
use super::layout::Layout;
use super::rows::Buffer;
use super::stage::{Base, Staged, Stager};
use crate::spec::BucketMode;
use crate::{Error, Result};

const DEFAULT_BUFFER_BYTES: u64 = 256 << 20;
/// Rows that need neither grouping nor sorting gain nothing from waiting.
const STREAMING_BUFFER_BYTES: u64 = 20 << 20;
/// Strings are gathered into arrays, which hold less than 2 GiB.
const LARGEST_BUFFER_BYTES: u64 = 1 << 30;
/// However many writers share the budget, each may buffer this part of it, so that its files are not tiny.
const GUARANTEED_SHARE: usize = 128;

pub(crate) struct Sink {
    budget: Arc<Budget>,
    capacity: usize,
    buffer: Buffer,
    /// Ready once the previous buffer is written. It is a failure for good once a flush has failed.
    stager: parking_lot::Mutex<BoxFuture<'static, Result<Stager>>>,
    has_flushed: bool,
    cancel: DropGuard,
}

impl Sink {
    pub fn new(layout: &Arc<Layout>, base: Base) -> Result<Self> {
        Self::skipping(layout, base, 0)
    }

    /// Leaves the first `skipped` sequence numbers of each bucket to other writers of the same commit.
    pub fn skipping(layout: &Arc<Layout>, base: Base, skipped: i64) -> Result<Self> {
        let budget = layout.table.storage().write_budget.clone();
        let mut capacity = layout.table.schema().options.size("write-buffer-size")?.unwrap_or(DEFAULT_BUFFER_BYTES);
        if layout.buckets == BucketMode::Unaware && layout.partition.positions.is_empty() {
            capacity = capacity.min(STREAMING_BUFFER_BYTES);
        }
        let cancelled = CancellationToken::new();
        Ok(Self {
            capacity: capacity.min(LARGEST_BUFFER_BYTES) as usize,
            buffer: Buffer::new(budget.reservation()),
            budget,
            stager: ready(Ok(Stager::new(layout.clone(), base, skipped, cancelled.clone()))).boxed().into(),
            has_flushed: false,
            cancel: cancelled.drop_guard(),
        })
    }

    /// `rows` have passed [`Layout::admit`].
    pub async fn push(&mut self, rows: RecordBatch) -> Result<()> {
        self.buffer.push(rows);
        let bytes = self.buffer.bytes();
        let over_budget = self.budget.is_spent() && bytes >= self.budget.limit() / GUARANTEED_SHARE;
        if bytes < self.capacity && !over_budget {
            return Ok(());
        }
        let stager = self.take_stager().await?;
        // The buffer that was being written may have held the memory.
        if bytes < self.capacity && !self.budget.is_spent() {
            self.stager = ready(Ok(stager)).boxed().into();
            return Ok(());
        }
        self.start_flush(stager);
        Ok(())
    }

    /// Keeps the rows so far from being merged with later ones.
    pub async fn flush(&mut self) -> Result<()> {
        let stager = self.take_stager().await?;
        self.start_flush(stager);
        Ok(())
    }

    fn start_flush(&mut self, stager: Stager) {
        let buffer = std::mem::replace(&mut self.buffer, Buffer::new(self.budget.reservation()));
        let flush = tokio::spawn(stager.flush(buffer));
        self.stager = async { flush.await? }.boxed().into();
        self.has_flushed = true;
    }

    /// All rows, if none has been written out and they take at most `bytes`.
    pub fn take_if_within(&mut self, bytes: usize) -> Option<Buffer> {
        let small = !self.has_flushed && self.buffer.bytes() <= bytes;
        small.then(|| std::mem::replace(&mut self.buffer, Buffer::new(self.budget.reservation())))
    }

    pub async fn finish(mut self) -> Result<Staged> {
        let stager = self.take_stager().await?;
        stager.finish(self.buffer).await
    }

    /// Returns once no file of this write is left.
    pub async fn abort(self) {
        drop(self.cancel);
        drop(self.stager.into_inner().await);
    }

    fn take_stager(&mut self) -> BoxFuture<'static, Result<Stager>> {
        let failed = ready(Err(Error::internal("an earlier part of this write failed"))).boxed();
        std::mem::replace(self.stager.get_mut(), failed)
    }
}
