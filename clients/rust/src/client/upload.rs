//! DoPut: bulk ingest, updates and bound parameters.

use std::collections::HashMap;
use std::pin::pin;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::FlightData;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::sql::{
    CommandStatementIngest, DoPutUpdateResult, ProstMessageExt, TableDefinitionOptions, TableExistsOption,
    TableNotExistOption,
};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use prost::Message;
use tokio::sync::oneshot;

use super::{Client, descriptor};
use crate::error::{Error, Result};
use crate::table_name::TableName;

/// How long the server gets to discard an abandoned upload before the call is reset.
const ABORT_GRACE: Duration = Duration::from_secs(10);

/// What an ingest does about the table. The maps hold options for a new table, such as `primary-key`.
#[derive(Clone, Debug)]
pub enum IngestMode {
    /// The table must exist.
    Append,
    /// The table must not exist.
    Create(HashMap<String, String>),
    CreateOrAppend(HashMap<String, String>),
    CreateOrReplace(HashMap<String, String>),
}

pub(super) struct Upload {
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
}

impl Upload {
    pub(super) fn batch(batch: RecordBatch) -> Self {
        Self { schema: batch.schema(), batches: stream::iter([Ok(batch)]).boxed() }
    }
}

impl Client {
    /// Writes `batches` to a table as one commit, and returns the number of rows. Columns match by name.
    /// If the stream yields an error, nothing is written and that error is returned.
    pub async fn ingest(
        &self,
        table: &TableName,
        mode: IngestMode,
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    ) -> Result<i64> {
        let (if_not_exist, if_exists, options) = match mode {
            IngestMode::Append => (TableNotExistOption::Fail, TableExistsOption::Append, HashMap::new()),
            IngestMode::Create(options) => (TableNotExistOption::Create, TableExistsOption::Fail, options),
            IngestMode::CreateOrAppend(options) => (TableNotExistOption::Create, TableExistsOption::Append, options),
            IngestMode::CreateOrReplace(options) => (TableNotExistOption::Create, TableExistsOption::Replace, options),
        };
        let command = CommandStatementIngest {
            table_definition_options: Some(TableDefinitionOptions {
                if_not_exist: if_not_exist.into(),
                if_exists: if_exists.into(),
            }),
            table: table.table.clone(),
            schema: table.database.clone(),
            catalog: table.catalog.clone(),
            options,
            ..Default::default()
        };
        self.put_update(&command, Some(Upload { schema, batches: batches.boxed() })).await
    }

    pub(super) async fn put_update(&self, command: &impl ProstMessageExt, upload: Option<Upload>) -> Result<i64> {
        Ok(DoPutUpdateResult::decode(self.put(command, upload).await?)?.record_count)
    }

    /// Returns the metadata of the server's last reply.
    pub(super) async fn put(&self, command: &impl ProstMessageExt, upload: Option<Upload>) -> Result<Bytes> {
        let messages = match upload {
            None => stream::iter([Ok(FlightData::new().with_descriptor(descriptor(command)))]).boxed(),
            Some(Upload { schema, batches }) => FlightDataEncoderBuilder::new()
                .with_flight_descriptor(Some(descriptor(command)))
                .with_schema(schema)
                .build(batches.map_err(|error| FlightError::ExternalError(Box::new(error))))
                .boxed(),
        };
        let (report, failure) = oneshot::channel();
        let request = self.request(abort_on_error(messages, report));
        let mut service = self.service.clone();
        let mut call = pin!(async move {
            let mut replies = service.do_put(request).await?.into_inner();
            let mut metadata = Bytes::new();
            while let Some(reply) = replies.message().await? {
                metadata = reply.app_metadata;
            }
            Ok(metadata)
        });
        tokio::select! {
            biased;
            Ok(error) = failure => {
                // The server's answer only says that it has cleaned up; the cause is ours.
                let _ = tokio::time::timeout(ABORT_GRACE, call).await;
                Err(error)
            }
            result = &mut call => result,
        }
    }
}

/// A gRPC client cannot send an error, and a stream that ends asks the server to commit. So after an error this
/// sends a message that no Flight server can decode, and never ends.
fn abort_on_error(
    messages: BoxStream<'static, Result<FlightData, FlightError>>,
    report: oneshot::Sender<Error>,
) -> BoxStream<'static, FlightData> {
    stream::unfold(Some((messages, report)), |state| async move {
        let Some((mut messages, report)) = state else { return std::future::pending().await };
        match messages.next().await? {
            Ok(message) => Some((message, Some((messages, report)))),
            Err(error) => {
                let _ = report.send(error.into());
                Some((FlightData::new().with_data_header(&b"abort"[..]), None))
            }
        }
    })
    .boxed()
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_failed_upload_never_looks_complete() {
        let input = stream::iter([Ok(FlightData::new()), Err(FlightError::ExternalError(Box::new(Error::Cancelled)))]);
        let (report, mut failure) = oneshot::channel();
        let mut sent = abort_on_error(input.boxed(), report);
        assert!(sent.next().now_or_never().flatten().is_some());
        let last = sent.next().now_or_never().flatten().unwrap();
        assert!(arrow::ipc::root_as_message(&last.data_header).is_err());
        assert!(sent.next().now_or_never().is_none());
        assert!(matches!(failure.try_recv(), Ok(Error::Cancelled)));
    }
}
