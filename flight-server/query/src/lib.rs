//! Spark SQL over Paimon tables, on DataFusion.
//!
//! An [`Engine`] owns the catalogs and the memory pool. A [`Session`] prepares and executes statements on it.

mod access;
mod activity;
mod cluster;
mod command;
mod engine;
mod error;
mod outcome;
mod session;
mod sql;

pub use access::{Access, Grant, Privilege};
pub use activity::{Finished, Load, Observer, Supervision, Work};
pub use cluster::{ClusterConfig, Network};
pub use command::ingest::{IfExists, IfMissing, Ingest};
pub use error::{Error, ErrorKind, Result};
pub use outcome::{BatchStream, Outcome, Progress, Rows, Watcher};
pub use paimon_storage::StorageConfig;
pub use session::{Engine, EngineConfig, Prepared, Session, StatementKind, TableDescription, TableName, Transaction};
