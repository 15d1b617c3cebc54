//! ORC data files, after the ORC v1 specification.
//!
//! Only the protobuf messages come from `orc-rust`. Its writer lacks decimals, nested types and statistics, and its
//! decoders cannot seek, panic on a damaged chunk and allocate whatever a damaged length asks for.

mod codec;
mod read;
mod time;
mod write;

pub(super) use read::{open, open_plain};
pub(super) use write::{codec, create};

const MAGIC: &str = "ORC";
