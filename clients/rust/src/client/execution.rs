//! Running a statement that has no parameters.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use arrow_flight::sql::{CommandStatementQuery, CommandStatementUpdate};
use arrow_flight::{CancelFlightInfoRequest, FlightDescriptor, PollInfo};
use futures::TryStreamExt;
use paimon_flight_proto::UPDATE_MARKER;
use prost::Message;

use super::{Client, Rows, descriptor};
use crate::error::{Error, Result};

/// What a statement produced.
pub enum Outcome {
    Rows(Rows),
    /// The number of rows written, which is 0 for statements such as `CREATE DATABASE`.
    Updated(i64),
}

impl Client {
    /// Runs a query.
    pub async fn query(&self, sql: &str) -> Result<Rows> {
        Rows::fetch(self, self.flight_info(statement(sql)).await?)
    }

    /// Runs a statement that returns no rows, and returns the number of rows it wrote.
    pub async fn update(&self, sql: &str) -> Result<i64> {
        self.put_update(&CommandStatementUpdate { query: sql.to_owned(), transaction_id: None }, None).await
    }

    /// Starts a statement of either kind, to be followed or cancelled while it runs.
    pub async fn start(&self, sql: &str) -> Result<Execution> {
        Ok(Execution { client: self.clone(), state: self.poll(descriptor(&statement(sql))).await? })
    }

    async fn poll(&self, descriptor: FlightDescriptor) -> Result<PollInfo> {
        Ok(self.service.clone().poll_flight_info(self.request(descriptor)).await?.into_inner())
    }
}

pub(super) fn statement(sql: &str) -> CommandStatementQuery {
    CommandStatementQuery { query: sql.to_owned(), transaction_id: None }
}

/// A statement that the server has accepted. A write runs on its own; a query runs as its [`Rows`] are read.
pub struct Execution {
    client: Client,
    state: PollInfo,
}

impl Execution {
    /// Whether [`Self::finish`] would have to wait.
    pub fn is_running(&self) -> bool {
        self.state.flight_descriptor.is_some()
    }

    /// The share of the work that is done, from 0 to 1, if the server knows it.
    pub fn progress(&self) -> Option<f64> {
        self.state.progress
    }

    /// Waits until the server has news. The future may be dropped without harm.
    pub async fn wait(&mut self) -> Result<()> {
        if let Some(descriptor) = self.state.flight_descriptor.clone() {
            self.state = self.client.poll(descriptor).await?;
        }
        Ok(())
    }

    /// Asks the server to stop. It may be too late: [`Self::finish`] tells whether the statement took effect.
    pub async fn cancel(&self) -> Result<()> {
        let request = CancelFlightInfoRequest { info: self.state.info.clone() };
        self.client.action("CancelFlightInfo", request.encode_to_vec()).await.map(drop)
    }

    pub async fn finish(mut self) -> Result<Outcome> {
        while self.is_running() {
            self.wait().await?;
        }
        let info = self.state.info.ok_or_else(|| Error::Protocol("a finished statement has no result".to_owned()))?;
        let is_update = info.app_metadata == UPDATE_MARKER;
        let mut rows = Rows::fetch(&self.client, info)?;
        if !is_update {
            return Ok(Outcome::Rows(rows));
        }
        let mut count = 0;
        while let Some(batch) = rows.try_next().await? {
            if let Some(counts) = batch.columns().first().and_then(|column| column.as_primitive_opt::<Int64Type>()) {
                count += counts.iter().flatten().sum::<i64>();
            }
        }
        Ok(Outcome::Updated(count))
    }
}
