//! Spark SQL over Paimon tables, on DataFusion.
//!
//! An [`Engine`] owns the catalogs and the memory pool. A [`Session`] prepares and executes statements on it.

mod error;
mod outcome;
mod session;
mod suggest;

pub use error::{Error, ErrorKind, Result};
pub use outcome::{BatchStream, Outcome, Progress, Rows};
pub use session::{
    Engine, EngineConfig, IfExists, IfMissing, Ingest, Prepared, Session, StatementKind, TableDescription, TableName,
};
