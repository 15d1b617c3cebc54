use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_flight::IpcMessage;
use arrow_flight::sql::{
    ActionClosePreparedStatementRequest, ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult,
    Any, CommandPreparedStatementQuery, CommandPreparedStatementUpdate, DoPutPreparedStatementResult, ProstMessageExt,
};
use bytes::Bytes;
use prost::Message;

use super::upload::Upload;
use super::{Client, Rows};
use crate::error::{Error, Result};

/// A statement with `?`, `$1` or `:name` placeholders. Values bind by position, a column to each placeholder.
pub struct Prepared {
    client: Client,
    handle: Bytes,
    parameters: Schema,
    columns: Schema,
}

impl Client {
    pub async fn prepare(&self, sql: &str) -> Result<Prepared> {
        let request = ActionCreatePreparedStatementRequest { query: sql.to_owned(), transaction_id: None };
        let reply = self.action("CreatePreparedStatement", request.as_any().encode_to_vec()).await?;
        let created: ActionCreatePreparedStatementResult = Any::decode(reply)?
            .unpack()?
            .ok_or_else(|| Error::Protocol("preparing returned no statement".to_owned()))?;
        Ok(Prepared {
            client: self.clone(),
            handle: created.prepared_statement_handle,
            parameters: decode_schema(created.parameter_schema)?,
            columns: decode_schema(created.dataset_schema)?,
        })
    }
}

fn decode_schema(bytes: Bytes) -> Result<Schema> {
    Ok(if bytes.is_empty() { Schema::empty() } else { IpcMessage(bytes).try_into()? })
}

impl Prepared {
    /// The types that the server inferred for the placeholders. It casts values of other types.
    pub fn parameters(&self) -> &Schema {
        &self.parameters
    }

    /// The columns of the result; none if the statement is not a query.
    pub fn columns(&self) -> &Schema {
        &self.columns
    }

    /// Runs the query with the given values.
    pub async fn query(&mut self, values: RecordBatch) -> Result<Rows> {
        let bind = CommandPreparedStatementQuery { prepared_statement_handle: self.handle.clone() };
        let reply = self.client.put(&bind, Some(Upload::batch(values))).await?;
        if let Some(handle) = DoPutPreparedStatementResult::decode(reply)?.prepared_statement_handle {
            self.handle = handle;
        }
        let run = CommandPreparedStatementQuery { prepared_statement_handle: self.handle.clone() };
        Rows::fetch(&self.client, self.client.flight_info(run).await?)
    }

    /// Runs the statement for every row of `values` as one commit, and returns the number of rows written.
    pub async fn update(&self, values: RecordBatch) -> Result<i64> {
        let command = CommandPreparedStatementUpdate { prepared_statement_handle: self.handle.clone() };
        self.client.put_update(&command, Some(Upload::batch(values))).await
    }

    pub async fn close(self) -> Result<()> {
        let request = ActionClosePreparedStatementRequest { prepared_statement_handle: self.handle };
        self.client.action("ClosePreparedStatement", request.as_any().encode_to_vec()).await.map(drop)
    }
}
