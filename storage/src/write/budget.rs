//! The memory that all writers of a process share for rows that are not yet in files.
//!
//! Nobody waits for another's memory, so a stalled client cannot block other writes. A writer that finds the budget
//! spent writes out its own rows instead.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType as ArrowType;

#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn is_spent(&self) -> bool {
        self.used.load(Ordering::Relaxed) > self.limit
    }

    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

/// A share of the budget, returned when dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) {
        self.budget.used.fetch_add(bytes.wrapping_sub(self.bytes), Ordering::Relaxed);
        self.bytes = bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

pub(crate) fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(array_bytes).sum()
}

/// The size of an array's own rows. Arrow's measure counts whole buffers, which slices and columns can share.
pub(crate) fn array_bytes(array: &ArrayRef) -> usize {
    let span = |offsets: &OffsetBuffer<i32>| (offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize);
    let nested = |(start, length), values: &dyn Array| array_bytes(&values.slice(start, length));
    let offsets = size_of::<i32>() * array.len();
    match array.data_type() {
        ArrowType::Utf8 => offsets + span(array.as_string::<i32>().offsets()).1,
        ArrowType::Binary => offsets + span(array.as_binary::<i32>().offsets()).1,
        ArrowType::List(_) => offsets + nested(span(array.as_list::<i32>().offsets()), array.as_list::<i32>().values()),
        ArrowType::Map(..) => offsets + nested(span(array.as_map().offsets()), array.as_map().entries()),
        ArrowType::Struct(_) => array.as_struct().columns().iter().map(array_bytes).sum(),
        other => array.len() * other.primitive_width().unwrap_or(1),
    }
}
