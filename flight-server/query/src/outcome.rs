//! What executing a statement gives back.

use std::sync::{Arc, OnceLock, Weak};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{StreamExt, stream};

use crate::activity::Running;
use crate::{Access, Result};

pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;

pub enum Outcome {
    Rows(Rows),
    /// The statement has taken effect. The count is of rows written, and 0 for anything but a write.
    Count(u64),
}

/// The result of a query, planned against pinned snapshots.
pub struct Rows {
    pub schema: SchemaRef,
    /// Does no work until polled, and stops its work when dropped.
    pub stream: BatchStream,
    pub progress: Progress,
}

impl Rows {
    pub(crate) fn from_batch(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), stream: stream::iter([Ok(batch)]).boxed(), progress: Progress::default() }
    }
}

/// Receives the progress of the query that a statement runs or writes from, as soon as that query is planned.
pub type Watcher = Arc<OnceLock<Progress>>;

/// How far a running query has come.
#[derive(Clone, Default)]
pub struct Progress {
    measure: Option<Arc<dyn Fn() -> Option<f64> + Send + Sync>>,
    is_endless: bool,
    /// Set for a query that follows a feed.
    pub(crate) follower: Weak<Running>,
}

impl Progress {
    pub(crate) fn new(measure: impl Fn() -> Option<f64> + Send + Sync + 'static) -> Self {
        Self { measure: Some(Arc::new(measure)), ..Self::default() }
    }

    pub(crate) fn endless() -> Self {
        Self { is_endless: true, ..Self::default() }
    }

    /// Whether the query follows a change feed. It then mostly waits, and each of its rows is urgent.
    pub fn is_endless(&self) -> bool {
        self.is_endless
    }

    /// Fails a query that follows a feed, if `access` would not let it start now.
    pub fn stop_unless_granted(&self, access: &Access) {
        if let Some(follower) = self.follower.upgrade() {
            follower.stop_unless_granted(access);
        }
    }

    /// The share of the input that has been read, from 0 to 1, if the size of the input is known.
    pub fn fraction(&self) -> Option<f64> {
        self.measure.as_ref().and_then(|measure| measure())
    }
}
