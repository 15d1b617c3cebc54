//! Giving way to queries, and stopping on request.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::{Error, Result, Storage};

/// While queries read, background work rests this many times as long as it ran.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(200);

#[derive(Debug, Clone)]
pub(super) struct Control {
    pub cancelled: CancellationToken,
    /// Cancelled once a statement waits for the work, which then no longer gives way.
    pub hurried: CancellationToken,
}

impl Control {
    pub fn check(&self) -> Result<()> {
        if self.cancelled.is_cancelled() {
            return Err(Error::conflict("the compaction was stopped, because its table or the server is going away"));
        }
        Ok(())
    }
}

pub(super) struct Pace {
    storage: Arc<Storage>,
    control: Control,
    scanned_blocks: u64,
    resumed: Instant,
}

impl Pace {
    pub fn new(storage: Arc<Storage>, control: Control) -> Self {
        let scanned_blocks = storage.scanned_blocks.load(Ordering::Relaxed);
        Self { storage, control, scanned_blocks, resumed: Instant::now() }
    }

    /// To be called between batches.
    pub fn step(&mut self) -> Result<()> {
        self.control.check()?;
        let scanned_blocks = self.storage.scanned_blocks.load(Ordering::Relaxed);
        if std::mem::replace(&mut self.scanned_blocks, scanned_blocks) != scanned_blocks
            && !self.control.hurried.is_cancelled()
        {
            std::thread::sleep(LONGEST_REST.min(self.resumed.elapsed() * REST_FACTOR));
        }
        self.resumed = Instant::now();
        Ok(())
    }
}
