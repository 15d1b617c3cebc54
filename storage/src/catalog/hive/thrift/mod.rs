//! As much of Thrift as a metastore client needs: the binary protocol over TCP, plain or under Kerberos.
//!
//! All of it blocks, as the Kerberos library does.

mod binary;
mod connection;
mod gssapi;
mod sasl;
mod value;

pub(super) use connection::{Connection, Reply};
pub(super) use sasl::{Kerberos, Protection};
pub(super) use value::{Field, Record, Wire};
