//! The memory pool that all queries share, and what a query does when it runs dry.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::{Error, ErrorKind, Progress, Rows};

/// The tasks of a dropped plan give back their memory only when they next run.
const RELEASE_WAIT: Duration = Duration::from_millis(50);

/// The rows of `quick`, or of `frugal` if that runs out of memory before it has given any.
pub(super) fn unless_out_of_memory(
    quick: Rows,
    frugal: impl Future<Output = crate::Result<Rows>> + Send + 'static,
) -> Rows {
    let Rows { schema, stream: batches, progress } = quick;
    let current = Arc::new(Mutex::new(progress));
    let shown = current.clone();
    let chosen = async move {
        let mut batches = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).fuse();
        match batches.try_next().await {
            Err(error) if error.kind() == ErrorKind::ResourceExhausted => {
                // Progress holds the plan, and the plan its hash tables.
                drop((batches, std::mem::take(&mut *current.lock())));
                tokio::time::sleep(RELEASE_WAIT).await;
                let rows = frugal.await?;
                *current.lock() = rows.progress;
                Ok::<_, Error>(rows.stream)
            }
            first => Ok(stream::iter(first.transpose()).chain(batches).boxed()),
        }
    };
    let progress = Progress::new(move || shown.lock().fraction());
    Rows { schema, stream: stream::once(chosen).try_flatten().boxed(), progress }
}

/// Makes sorts and aggregations spill once half of the memory is taken.
///
/// DataFusion's own pools let them fill all of it. A join, or the merge that ends the very same sort, cannot spill
/// and then fails for want of a few megabytes.
#[derive(Debug)]
pub(super) struct SpillingPool {
    all: GreedyMemoryPool,
    limit: usize,
}

impl SpillingPool {
    pub fn new(limit: usize) -> Self {
        Self { all: GreedyMemoryPool::new(limit), limit }
    }
}

impl MemoryPool for SpillingPool {
    fn name(&self) -> &str {
        "queries"
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        // One that holds little has little to spill, and needs some memory to get anywhere.
        let is_large = reservation.size() > 0 && reservation.size() + additional > self.limit / 8;
        if reservation.consumer().can_spill() && is_large && self.reserved() + additional > self.limit / 2 {
            return resources_err!("{} exceeds its share of {self}", reservation.consumer().name());
        }
        self.all.try_grow(reservation, additional)
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.all.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.all.shrink(reservation, bytes);
    }

    fn reserved(&self) -> usize {
        self.all.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for SpillingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the memory limit of {} MiB", self.limit >> 20)
    }
}
