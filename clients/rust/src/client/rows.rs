use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::decode::{DecodedFlightData, DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::{FlightEndpoint, FlightInfo};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use paimon_flight_proto::FOLLOW_MARKER;

use super::Client;
use crate::error::Result;

/// The result of a query, as a stream of non-empty batches. Dropping it stops the query.
pub struct Rows {
    schema: SchemaRef,
    follows: bool,
    messages: BoxStream<'static, Result<DecodedFlightData, FlightError>>,
    on_progress: Box<dyn FnMut(f64) + Send>,
}

impl Rows {
    pub(super) fn fetch(client: &Client, mut info: FlightInfo) -> Result<Self> {
        let client = client.clone();
        let endpoints = stream::iter(std::mem::take(&mut info.endpoint));
        let messages = endpoints.then(move |endpoint| open(client.clone(), endpoint)).try_flatten().boxed();
        let follows = info.app_metadata == FOLLOW_MARKER;
        Ok(Self { schema: Arc::new(info.try_decode_schema()?), follows, messages, on_progress: Box::new(drop) })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Whether the query follows a change feed, and so may never end.
    pub fn follows(&self) -> bool {
        self.follows
    }

    /// Calls `report` with the share of the work that is done, from 0 to 1, whenever a long query sends it.
    pub fn on_progress(mut self, report: impl FnMut(f64) + Send + 'static) -> Self {
        self.on_progress = Box::new(report);
        self
    }
}

async fn open(mut client: Client, endpoint: FlightEndpoint) -> Result<FlightDataDecoder, FlightError> {
    let request = client.request(endpoint.ticket.ok_or_else(|| FlightError::protocol("an endpoint has no ticket"))?);
    let messages = client.service.do_get(request).await?.into_inner();
    Ok(FlightDataDecoder::new(messages.map_err(FlightError::from)))
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some(message) = ready!(self.messages.poll_next_unpin(context)) {
            let message = message?;
            if let Some(done) = str::from_utf8(&message.inner.app_metadata).ok().and_then(|text| text.parse().ok()) {
                (self.on_progress)(done);
            }
            // Empty batches only keep the connection alive.
            if let DecodedPayload::RecordBatch(batch) = message.payload
                && batch.num_rows() > 0
            {
                return Poll::Ready(Some(Ok(batch)));
            }
        }
        Poll::Ready(None)
    }
}
