//! A typed Flight SQL client for paimon-flight, and the `sql` and `load` commands that are built on it.
//!
//! ```no_run
//! use futures::TryStreamExt;
//! use paimon_flight_client::{Client, connect};
//!
//! # async fn example() -> paimon_flight_client::Result<()> {
//! let client = Client::open(connect("127.0.0.1:32010").await?).await?;
//! client.update("CREATE TABLE t AS SELECT 1 AS id").await?;
//! let mut rows = client.query("SELECT * FROM t").await?;
//! while let Some(batch) = rows.try_next().await? {
//!     println!("{} rows", batch.num_rows());
//! }
//! client.close().await
//! # }
//! ```

mod client;
mod error;
#[cfg(test)]
mod fuzz;
mod lexer;
pub mod load;
mod output;
pub mod sql;
mod table_name;
mod terminal;

pub use client::{
    Client, Credentials, Execution, IngestMode, Isolation, Outcome, Prepared, Rows, Tls, connect, connect_with,
};
pub use error::{Error, Result};
pub use table_name::TableName;
