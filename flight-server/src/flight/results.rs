//! Tickets, and DoGet, which redeems them.

use std::sync::{Arc, LazyLock};

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::{CancelStatus, FlightEndpoint, FlightInfo, Ticket};
use futures::{StreamExt, stream};
use paimon_flight_proto::handles::{self, ticket::Source};
use paimon_query::{Progress, Rows, TableName};
use parking_lot::Mutex;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

use super::request::{self, Request};
use super::{Service, wire};
use crate::error::{Error, Result};
use crate::registry::Id;
use crate::session::Caller;

/// A planned query. It stays registered while it streams, so that it can be cancelled.
pub struct PendingResult {
    /// In the schema that was advertised.
    rows: Mutex<Option<Rows>>,
    cancelled: CancellationToken,
}

impl PendingResult {
    pub fn new(rows: Rows) -> Self {
        Self { rows: Mutex::new(Some(rows)), cancelled: CancellationToken::new() }
    }
}

/// Holds a result's place, and its session, for as long as it streams.
struct Streaming {
    service: Arc<Service>,
    id: Id,
    result: Arc<PendingResult>,
    _caller: Caller,
}

impl Drop for Streaming {
    fn drop(&mut self) {
        self.service.results.remove(self.id);
        self.service.followers.remove(self.id);
    }
}

/// One endpoint without a location: several tools read only the first, and any address might be unreachable.
pub fn info(schema: &Schema, source: Source) -> Result<FlightInfo> {
    let ticket = Ticket::new(handles::Ticket { source: Some(source) }.encode_to_vec());
    let info = FlightInfo::new().with_endpoint(FlightEndpoint::new().with_ticket(ticket)).with_ordered(true);
    Ok(FlightInfo { schema: wire::serialize_schema(schema)?, ..info })
}

pub fn count_schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> =
        LazyLock::new(|| wire::described(&Schema::new(vec![Field::new("count", DataType::Int64, true)])));
    SCHEMA.clone()
}

/// Counts are signed on the wire, where a negative one makes JDBC run the statement again.
pub fn signed(count: u64) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

impl Service {
    pub(super) async fn redeem(
        self: Arc<Self>,
        caller: Caller,
        ticket: Ticket,
        options: IpcWriteOptions,
    ) -> Result<Body> {
        let batch = match source(ticket)? {
            Source::Result(handle) => return self.stream(caller, handle.into(), options).await,
            Source::Table(path) => {
                let name = TableName { catalog: Some(path.catalog), database: Some(path.database), table: path.table };
                let reader = caller.clone();
                let mut rows =
                    self.executor.spawn(async move { Ok(reader.session().await?.scan(&name).await?) }).await?;
                rows.schema = wire::described(&rows.schema);
                let id = self.results.add(caller.user(), PendingResult::new(rows))?;
                return self.stream(caller, id, options).await;
            }
            Source::Count(count) => {
                RecordBatch::try_new(count_schema(), vec![Arc::new(Int64Array::from(vec![signed(count)]))])?
            }
            Source::Metadata(command) => {
                let Request::Metadata(metadata) = Request::from_command(command.into())? else {
                    return Err(foreign_ticket());
                };
                self.executor.spawn(async move { metadata.fetch(caller.session_for_metadata()).await }).await?
            }
        };
        let rows =
            Rows { schema: batch.schema(), stream: stream::iter([Ok(batch)]).boxed(), progress: Progress::default() };
        wire::respond(&self.executor, rows, options, std::future::pending()).await
    }

    async fn stream(self: Arc<Self>, caller: Caller, id: Id, options: IpcWriteOptions) -> Result<Body> {
        let result = self.results.get(caller.user(), id).ok_or_else(unknown_result)?;
        let rows = result.rows.lock().take();
        let rows =
            rows.ok_or_else(|| if result.cancelled.is_cancelled() { Error::cancelled() } else { unknown_result() })?;
        let user = caller.user().clone();
        let streaming = Streaming { service: self.clone(), id, result, _caller: caller };
        if rows.progress.is_endless() {
            self.followers.insert(&user, id, streaming.result.clone())?;
            self.results.remove(id);
        }
        let cancelled = async move {
            let streaming = streaming;
            streaming.result.cancelled.cancelled().await;
        };
        wire::respond(&self.executor, rows, options, cancelled).await
    }

    pub(super) fn cancel_result(&self, caller: &Caller, ticket: Ticket) -> Result<CancelStatus> {
        let Source::Result(handle) = source(ticket)? else {
            return Ok(CancelStatus::NotCancellable);
        };
        let id = handle.into();
        let result = self
            .results
            .get(caller.user(), id)
            .or_else(|| self.followers.get(caller.user(), id))
            .ok_or_else(unknown_result)?;
        result.cancelled.cancel();
        result.rows.lock().take();
        Ok(CancelStatus::Cancelled)
    }
}

fn source(ticket: Ticket) -> Result<Source> {
    request::decode::<handles::Ticket>(ticket.ticket, "ticket")?.source.ok_or_else(foreign_ticket)
}

fn foreign_ticket() -> Error {
    Error::invalid("Not a valid ticket: use one that GetFlightInfo or ListFlights returned")
}

fn unknown_result() -> Error {
    Error::not_found("The result was already fetched, has expired or is another server's. Run the query again")
}
