//! DoPut: updates, parameter binding and bulk ingest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use arrow_flight::FlightData;
use arrow_flight::sql::{
    CommandStatementIngest, DoPutPreparedStatementResult, DoPutUpdateResult, TableExistsOption, TableNotExistOption,
};
use futures::{StreamExt, TryStreamExt, stream};
use paimon_query::{IfExists, IfMissing, Ingest, Outcome, TableName, Transaction};
use parking_lot::Mutex;
use prost::Message;
use tonic::Streaming;

use super::prepared::Parameters;
use super::request::{Request, Statement, encode_handle};
use super::transactions::decode_id;
use super::upload::Upload;
use super::{Service, results, wire};
use crate::error::{Error, Result};
use crate::session::Caller;

/// ADBC reports only "EOF" for a refusal that meets it while it sends a dictionary, so it gets this long to finish.
const REFUSAL_DELAY: Duration = Duration::from_secs(1);

impl Service {
    /// Returns the `app_metadata` of the call's one result.
    pub(super) async fn put(&self, caller: &Caller, messages: Streaming<FlightData>) -> Result<Vec<u8>> {
        let upload = Upload::open(messages, self.max_message_size).await?;
        let count = match Request::decode(&upload.descriptor)? {
            Request::Query(Statement::Prepared(id)) => {
                self.prepared.get(caller, id)?.bind(self.receive_parameters(upload).await?);
                let result = DoPutPreparedStatementResult { prepared_statement_handle: Some(encode_handle(id)) };
                return Ok(result.encode_to_vec());
            }
            Request::Update(statement) => {
                let parameters = match statement {
                    Statement::Prepared(_) => self.receive_parameters(upload).await?,
                    Statement::Text(..) => Parameters::default(),
                };
                count_of(self.execute(caller, statement, &parameters.batches, None).await?).await?
            }
            Request::Ingest(mut command) => {
                let transaction = match decode_id(command.transaction_id.take())? {
                    Some(id) => Some(self.transaction(caller, id)?),
                    // ADBC names no transaction in an ingest, even inside one.
                    None => self.implied_transaction(caller)?,
                };
                ingest(caller, ingest_of(command)?, upload, transaction).await?
            }
            Request::Table(table) => {
                let (if_missing, if_exists) = (IfMissing::Fail, IfExists::Append);
                ingest(
                    caller,
                    Ingest { table, if_missing, if_exists, options: BTreeMap::new() },
                    upload,
                    self.implied_transaction(caller)?,
                )
                .await?
            }
            other => return Err(other.misdirected()),
        };
        Ok(DoPutUpdateResult { record_count: results::signed(count) }.encode_to_vec())
    }

    async fn receive_parameters(&self, upload: Upload) -> Result<Parameters> {
        let mut parameters = Parameters::default();
        // For a statement without parameters, drivers send either nothing or a schema without columns.
        let Some((schema, mut batches)) = upload.batches().await?.filter(|(schema, _)| !schema.fields().is_empty())
        else {
            return Ok(parameters);
        };
        while let Some(batch) = batches.try_next().await? {
            let bytes = wire::size_of_batch(&batch)?;
            self.prepared.append(&mut parameters, batch, bytes)?;
        }
        if parameters.batches.is_empty() {
            // No rows to bind, which differs from no binding.
            parameters.batches.push(RecordBatch::new_empty(schema));
        }
        Ok(parameters)
    }
}

/// A query sent as an update still runs, so that its errors show.
async fn count_of(outcome: Outcome) -> Result<u64> {
    match outcome {
        Outcome::Count(count) => Ok(count),
        Outcome::Rows(mut rows) => {
            while rows.stream.try_next().await?.is_some() {}
            Ok(0)
        }
    }
}

async fn ingest(caller: &Caller, ingest: Ingest, upload: Upload, transaction: Option<Arc<Transaction>>) -> Result<u64> {
    let (schema, batches) = upload.batches().await?.ok_or_else(|| Error::invalid("The ingest sent no schema"))?;
    let has_dictionaries =
        schema.flattened_fields().iter().any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
    // It ends at its first error, whoever reads on.
    let batches =
        stream::try_unfold(batches, |mut rest| async { Ok(rest.try_next().await?.map(|batch| (batch, rest))) });
    let batches = Arc::new(Mutex::new(batches.boxed()));
    let reader = || {
        let batches = batches.clone();
        stream::poll_fn(move |context| batches.lock().poll_next_unpin(context)).boxed()
    };
    let outcome = caller.session().await?.ingest(ingest, schema, reader(), transaction).await;
    if outcome.is_err() && has_dictionaries {
        let _ = tokio::time::timeout(REFUSAL_DELAY, reader().count()).await;
    }
    Ok(outcome?)
}

fn ingest_of(command: CommandStatementIngest) -> Result<Ingest> {
    if command.temporary {
        return Err(Error::unsupported("Ingest into a temporary table"));
    }
    let definition = command.table_definition_options.unwrap_or_default();
    let if_missing = match definition.if_not_exist() {
        TableNotExistOption::Create => IfMissing::Create,
        TableNotExistOption::Fail => IfMissing::Fail,
        TableNotExistOption::Unspecified => return Err(Error::invalid("The ingest does not set `if_not_exist`")),
    };
    let if_exists = match definition.if_exists() {
        TableExistsOption::Fail => IfExists::Fail,
        TableExistsOption::Append => IfExists::Append,
        TableExistsOption::Replace => IfExists::Replace,
        TableExistsOption::Unspecified => return Err(Error::invalid("The ingest does not set `if_exists`")),
    };
    let named = |part: Option<String>| part.filter(|name| !name.is_empty());
    let table = TableName { catalog: named(command.catalog), database: named(command.schema), table: command.table };
    Ok(Ingest { table, if_missing, if_exists, options: command.options.into_iter().collect() })
}
