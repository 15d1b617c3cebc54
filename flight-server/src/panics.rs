//! Panics: a bug goes to the log, and a library's way of rejecting bad input does not.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering};

static UNEXPECTED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static EXPECTED: Cell<bool> = const { Cell::new(false) };
}

pub fn log_unexpected() {
    panic::set_hook(Box::new(|panic| {
        if !EXPECTED.get() {
            UNEXPECTED.fetch_add(1, Ordering::SeqCst);
            tracing::error!(panic = panic.to_string(), "A thread met a bug");
        }
    }));
}

/// How many were logged.
pub fn count() -> usize {
    UNEXPECTED.load(Ordering::SeqCst)
}

/// For a library call that panics on malformed input. What it worked on must not be used again after `None`.
pub fn contain<T>(call: impl FnOnce() -> T) -> Option<T> {
    EXPECTED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(call));
    EXPECTED.set(false);
    outcome.ok()
}
