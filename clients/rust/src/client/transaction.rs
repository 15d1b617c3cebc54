//! Transactions. One belongs to the session, so it takes in the statements and ingests of all clones of the client.

use bytes::Bytes;
use paimon_flight_proto::flight::GetSessionOptionsResult;
use prost::Message;

use super::Client;
use crate::error::Result;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Isolation {
    /// Each statement sees what was committed before it began.
    #[default]
    ReadCommitted,
    /// All statements see what was committed before the first of them.
    RepeatableRead,
}

impl Client {
    /// From here on, writes take effect together at [`Self::commit`]. Closing the session rolls them back.
    pub async fn begin(&self, isolation: Isolation) -> Result<()> {
        let sql = match isolation {
            Isolation::ReadCommitted => "BEGIN",
            Isolation::RepeatableRead => "BEGIN ISOLATION LEVEL REPEATABLE READ",
        };
        self.update(sql).await.map(drop)
    }

    /// Ends the transaction either way. After `Aborted` nothing has changed, and it may be run again.
    pub async fn commit(&self) -> Result<()> {
        self.update("COMMIT").await.map(drop)
    }

    pub async fn rollback(&self) -> Result<()> {
        self.update("ROLLBACK").await.map(drop)
    }

    pub async fn is_in_transaction(&self) -> Result<bool> {
        let reply = self.action("GetSessionOptions", Bytes::new()).await?;
        Ok(GetSessionOptionsResult::decode(reply)?.session_options.contains_key("transaction"))
    }
}
