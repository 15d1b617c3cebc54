//! Decodes the messages of a DoPut.

use std::task::Poll;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::decode::{DecodedFlightData, DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use paimon_query::{BatchStream, Error, ErrorKind, Result};
use tonic::{Code, Streaming};

use super::wire::InflationLimit;
use crate::panics;

const EMPTY_UPLOAD: &str = "The upload is empty and does not even name its table, which is what ADBC sends for data \
    without batches. To create an empty table, use CREATE TABLE or ingest one batch of zero rows";

pub struct Upload {
    pub descriptor: FlightDescriptor,
    decoder: BoxStream<'static, Result<DecodedFlightData, FlightError>>,
}

impl Upload {
    pub async fn open(mut messages: Streaming<FlightData>, max_message_size: usize) -> Result<Self> {
        let first = messages.message().await.map_err(|status| failure(status.into()))?;
        let mut first = first.ok_or_else(|| Error::invalid(EMPTY_UPLOAD))?;
        let descriptor = first.flight_descriptor.take();
        let descriptor = descriptor.ok_or_else(|| Error::invalid("The first message of a DoPut needs a descriptor"))?;
        // The descriptor may travel alone, as may application metadata.
        let data =
            stream::iter([Ok(first)]).chain(messages).try_filter(|data| future::ready(!data.data_header.is_empty()));
        let mut limit = InflationLimit::new(max_message_size);
        let mut decoder = FlightDataDecoder::new(
            data.err_into().and_then(move |data| future::ready(limit.check(&data).map(|()| data))),
        );
        // Arrow panics on many malformed schemas and buffers. Every reader of this stream stops at its first error.
        let decoder = stream::poll_fn(move |context| {
            let malformed = || Poll::Ready(Some(Err(FlightError::protocol("a message is malformed"))));
            panics::contain(|| decoder.poll_next_unpin(context)).unwrap_or_else(malformed)
        });
        Ok(Self { descriptor, decoder: decoder.boxed() })
    }

    /// The schema and the batches that follow it, unless the client sent no data at all.
    pub async fn batches(mut self) -> Result<Option<(SchemaRef, BatchStream)>> {
        let schema = loop {
            match self.decoder.try_next().await.map_err(failure)?.map(|message| message.payload) {
                Some(DecodedPayload::Schema(schema)) => break schema,
                Some(_) => {}
                None => return Ok(None),
            }
        };
        let batches = self.decoder.map_err(failure).try_filter_map(|message| future::ready(batch(message.payload)));
        Ok(Some((schema, batches.boxed())))
    }
}

fn batch(payload: DecodedPayload) -> Result<Option<RecordBatch>> {
    match payload {
        DecodedPayload::RecordBatch(batch) => Ok(Some(batch)),
        DecodedPayload::Schema(_) => Err(Error::invalid("The upload has a second schema")),
        DecodedPayload::None => Ok(None),
    }
}

fn failure(error: FlightError) -> Error {
    match error {
        FlightError::Tonic(status) if matches!(status.code(), Code::OutOfRange | Code::ResourceExhausted) => {
            Error::new(
                ErrorKind::ResourceExhausted,
                format!("A batch exceeds --max-message-size. Send smaller batches. {}", status.message()),
            )
        }
        FlightError::Tonic(status) => Error::new(ErrorKind::Aborted, status.message()),
        other => Error::invalid(format!("The upload is not valid Arrow data: {other}")),
    }
}
