//! Turns record batches into the bytes of a DoGet response, in a form that every driver can read.

mod encoder;
mod inflation;
mod response;
mod schema;

pub use encoder::{options_for, size_of_batch};
pub use inflation::InflationLimit;
pub use response::respond;
pub use schema::{described, serialize_schema, table_schema};
