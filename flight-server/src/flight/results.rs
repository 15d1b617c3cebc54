//! Tickets, and DoGet, which redeems them.

use std::future::poll_fn;
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::Duration;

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

/// How often the login and grants of a follower are checked while it has no rows.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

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
    caller: Caller,
}

impl Streaming {
    /// Waits for a reason to end the result early.
    async fn stopped(self, progress: Progress) -> Error {
        tokio::select! {
            () = self.result.cancelled.cancelled() => Error::cancelled(),
            reason = self.hold_to_grants(&progress), if progress.is_endless() => reason,
        }
    }

    /// A follower never ends by itself, so it must not outlast its login or grants. They are checked whenever it wakes.
    async fn hold_to_grants(&self, progress: &Progress) -> Error {
        let mut ticks = tokio::time::interval(RECHECK_INTERVAL);
        poll_fn(|context| {
            while ticks.poll_tick(context).is_ready() {}
            match self.service.sessions.current_access(&self.caller) {
                Ok(access) => progress.stop_unless_granted(&access),
                Err(reason) => return Poll::Ready(reason),
            }
            Poll::Pending
        })
        .await
    }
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
        let streaming = Streaming { service: self.clone(), id, result, caller };
        if rows.progress.is_endless() {
            self.followers.insert(&user, id, streaming.result.clone())?;
            self.results.remove(id);
        }
        let stopped = streaming.stopped(rows.progress.clone());
        wire::respond(&self.executor, rows, options, stopped).await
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
