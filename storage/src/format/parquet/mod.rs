//! Parquet data files.

mod pages;
mod reader;
mod writer;

pub(super) use reader::open;
pub(super) use writer::{codec, create};
