//! Parquet data files.

mod reader;
mod writer;

pub(super) use reader::open;
pub(super) use writer::create;
