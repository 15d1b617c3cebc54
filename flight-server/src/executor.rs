//! The threads of the process, and which work runs on which.
//!
//! Tokio shares a runtime equally among its tasks, so on a single runtime a key lookup would wait for a turn of
//! every running scan at each of its steps. There are four instead, and the operating system, which favours
//! threads that mostly sleep, arbitrates between them:
//!
//! - `network` moves bytes, and so answers pings and health checks under any load.
//! - `express` starts every statement, and finishes the short ones.
//! - `bulk` runs every task that a statement spawns, and takes over statements that turn out to be long.
//! - `commit` publishes what statements have written.

use std::any::Any;
use std::future::poll_fn;
use std::io;
use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinError;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::error::{Error, Result};

/// The time that a piece of work may spend computing on `express`.
const EXPRESS_ALLOWANCE: Duration = Duration::from_millis(10);

/// Work can only move between polls, so `express` needs spare threads to outlast a few long ones.
const MIN_EXPRESS_THREADS: usize = 4;

/// Planning recurses over the expression tree.
const QUERY_STACK_BYTES: usize = 32 << 20;

/// How long exit waits for threads that are in the middle of a computation or a file operation.
const EXIT_WAIT: Duration = Duration::from_secs(2);

pub struct Runtimes {
    network: Runtime,
    express: Runtime,
    bulk: Runtime,
    commit: Runtime,
}

impl Runtimes {
    pub fn start() -> io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let runtime = |name: &str, threads: usize| {
            let mut builder = Builder::new_multi_thread();
            builder.thread_name(name).worker_threads(threads).enable_all();
            builder
        };
        Ok(Self {
            network: runtime("network", cores.div_ceil(2)).build()?,
            express: runtime("express", cores.max(MIN_EXPRESS_THREADS)).thread_stack_size(QUERY_STACK_BYTES).build()?,
            // A poll here takes milliseconds, so looking for new tasks and due timers this often costs nothing.
            bulk: runtime("bulk", cores)
                .thread_stack_size(QUERY_STACK_BYTES)
                .global_queue_interval(2)
                .event_interval(8)
                .build()?,
            commit: runtime("commit", cores.max(2)).thread_stack_size(QUERY_STACK_BYTES).build()?,
        })
    }

    pub fn executor(&self) -> Executor {
        Executor {
            express: self.express.handle().clone(),
            bulk: self.bulk.handle().clone(),
            commit: self.commit.handle().clone(),
            detached: TaskTracker::new(),
        }
    }

    /// Runs `main` to its end, then stops every thread.
    pub fn run<T>(self, main: impl Future<Output = T>) -> T {
        let output = self.network.block_on(main);
        for runtime in [self.network, self.express, self.bulk, self.commit] {
            runtime.shutdown_timeout(EXIT_WAIT);
        }
        output
    }
}

#[derive(Clone)]
pub struct Executor {
    express: Handle,
    bulk: Handle,
    commit: Handle,
    detached: TaskTracker,
}

/// Work that is running. Dropping it stops the work.
pub type Task<T> = BoxFuture<'static, Result<T>>;

impl Executor {
    /// Starts `work` at once, off the network's threads. A panic in it becomes an error.
    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
        let task = AbortOnDropHandle::new(self.express.spawn(express_then_bulk(work.boxed(), self.bulk.clone())));
        task.map(|joined| joined.unwrap_or_else(stopped)).boxed()
    }

    /// Like [`Self::spawn`], for work that must reach its end even when its caller has gone.
    pub fn spawn_detached<T: Send + 'static>(&self, work: impl Future<Output = Result<T>> + Send + 'static) -> Task<T> {
        let task = self.detached.spawn_on(express_then_bulk(work.boxed(), self.bulk.clone()), &self.express);
        task.map(|joined| joined.unwrap_or_else(stopped)).boxed()
    }

    pub fn commit_runtime(&self) -> Handle {
        self.commit.clone()
    }

    pub async fn wait_for_detached(&self) {
        self.detached.close();
        self.detached.wait().await;
    }
}

async fn express_then_bulk<T: Send + 'static>(work: BoxFuture<'static, Result<T>>, bulk: Handle) -> Result<T> {
    let mut work = AssertUnwindSafe(work).catch_unwind().map(|caught| caught.unwrap_or_else(panicked));
    let mut spent = Duration::ZERO;
    let finished = poll_fn(|context| {
        let _spawn_onto_bulk = bulk.enter();
        let started = Instant::now();
        let poll = work.poll_unpin(context);
        spent += started.elapsed();
        if poll.is_pending() && spent > EXPRESS_ALLOWANCE { Poll::Ready(None) } else { poll.map(Some) }
    })
    .await;
    match finished {
        Some(output) => output,
        None => AbortOnDropHandle::new(bulk.spawn(work)).await.unwrap_or_else(stopped),
    }
}

fn panicked<T>(payload: Box<dyn Any + Send>) -> Result<T> {
    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    Err(Error::internal(format!("The statement met a bug in the server: {}", message.unwrap_or("unknown cause"))))
}

fn stopped<T>(error: JoinError) -> Result<T> {
    error
        .try_into_panic()
        .map_or_else(|_| Err(Error::new(tonic::Code::Unavailable, "The server is stopping")), panicked)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thread_name() -> String {
        std::thread::current().name().unwrap().to_owned()
    }

    fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        let runtimes = Runtimes::start().unwrap();
        let task = runtimes.executor().spawn(work);
        runtimes.run(task)
    }

    #[test]
    fn a_panic_becomes_an_internal_error() {
        let error = run::<()>(async { panic!("index out of range") }).unwrap_err();
        assert_eq!(error.code(), tonic::Code::Internal);
        assert!(error.to_string().contains("index out of range"));
    }

    #[test]
    fn long_work_and_spawned_tasks_leave_the_express_threads() {
        let names = run(async {
            let at_first = thread_name();
            let spawned = tokio::spawn(async { thread_name() }).await.unwrap();
            std::thread::sleep(2 * EXPRESS_ALLOWANCE);
            tokio::task::yield_now().await;
            Ok([at_first, spawned, thread_name()])
        });
        assert_eq!(names.unwrap(), ["express", "bulk", "bulk"]);
    }
}
