//! Apache Paimon tables as a library over Arrow. It knows no SQL, DataFusion or gRPC.

mod avro;
mod bounds;
mod cache;
pub mod catalog;
mod commit;
pub mod compact;
mod cores;
mod error;
pub mod evolve;
pub mod features;
pub mod format;
pub mod history;
pub mod inspect;
pub mod io;
pub mod maintain;
pub mod merge;
pub mod names;
pub mod plain;
pub mod portable;
pub mod read;
pub mod scan;
pub mod spec;
mod storage;
pub mod table;
pub mod transaction;
mod varint;
pub mod write;

pub use error::{Error, ErrorKind, Result};
pub use storage::{Storage, StorageConfig};
pub use table::{Contents, Table, TableView};
