//! Avro data files.

mod columns;
mod reader;
mod schema;
mod writer;

pub(super) use reader::open;
pub(super) use schema::check_field;
pub(super) use writer::{codec, create};
