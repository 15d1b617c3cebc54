//! Parquet data files.

mod pages;
mod plain;
mod reader;
mod writer;

pub(super) use reader::{open, open_plain};
pub(super) use writer::{codec, create};
