//! The storage API against real folders.
#![cfg(test)]

mod concurrency;
mod failures;
mod histories;
mod simulation;
mod support;
mod values;
