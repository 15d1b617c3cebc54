//! The memory pool that all queries share.

use std::fmt;

use datafusion::common::{Result, resources_err};
use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryLimit, MemoryPool, MemoryReservation};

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
