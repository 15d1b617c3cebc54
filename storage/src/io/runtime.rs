//! The threads that drive every remote request.
//!
//! They run nothing else, so a decoder or encoder may block on a request without holding that request up.

use std::sync::LazyLock;

use futures::FutureExt;
use tokio::runtime::{Builder, Handle, Runtime, RuntimeFlavor};

use crate::cores::cores;
use crate::{Error, Result};

const MOST_THREADS: usize = 8;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let threads = cores().min(MOST_THREADS);
    Builder::new_multi_thread().worker_threads(threads).thread_name("store").enable_all().build()
});

pub(super) fn handle() -> Result<&'static Handle> {
    RUNTIME.as_ref().map(Runtime::handle).map_err(Error::internal)
}

/// `work` runs to its end even if the caller leaves, so that a write is never cut off half-way.
pub(super) async fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    handle()?.spawn(work).await?
}

/// Blocks on something that this runtime completes. The caller's other tasks move to another thread meanwhile.
pub(super) fn wait<T>(outcome: impl Future<Output = T>) -> T {
    let mut outcome = std::pin::pin!(tokio::task::unconstrained(outcome));
    if let Some(ready) = outcome.as_mut().now_or_never() {
        return ready;
    }
    let block = || futures::executor::block_on(outcome);
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(block),
        _ => block(),
    }
}
