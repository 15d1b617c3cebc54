//! The Avro container and encoding, shared by manifests and data files.
//!
//! Planning a large table decodes a hundred thousand records, and every commit writes three files. A general
//! Avro library builds and validates a schema for each file and copies each field; here values stay slices of
//! their block, and a damaged block is always an error.

mod binary;
mod codec;
mod container;

pub use binary::{Decoder, Encoder, Shape, damaged};
pub use codec::Codec;
pub use container::{BlockWriter, Header};
