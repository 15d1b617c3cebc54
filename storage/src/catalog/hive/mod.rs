//! Catalogs in a Hive metastore: one of Paimon tables, and `spark_catalog` for the plain tables beside them.
//!
//! Nothing is cached: each statement asks the metastore where its tables are.

mod alter;
mod claims;
mod create;
mod databases;
mod entry;
mod lock;
mod metastore;
mod names;
mod paimon;
mod partitions;
mod plain;
mod repair;
mod settings;
mod spark;
mod thrift;
mod types;

pub(super) use paimon::HiveCatalog;
pub(super) use settings::OPTIONS;
pub use spark::{SPARK_CATALOG, SparkCatalog};
