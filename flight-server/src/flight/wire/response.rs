//! Streams a result. A producer runs the query and encodes it; the response body only forwards the bytes.

use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::writer::IpcWriteOptions;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use paimon_query::{Progress, Rows};
use tokio::sync::mpsc;
use tokio::time::{timeout, timeout_at};
use tonic::Status;
use tonic::body::Body;

use super::encoder::{Encoder, Message, size_of_batch};
use crate::error::{Error, Result};
use crate::executor::{Executor, Task};

/// How far the producer may run ahead of the client, in messages.
const QUEUED_MESSAGES: usize = 4;

/// A query that yields rows this soon sends them in one packet with its headers and schema.
const FIRST_MESSAGE_WAIT: Duration = Duration::from_millis(50);

/// Proxies close a stream that stays silent, so an empty batch fills each pause of this length.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// Each message costs a client tens of microseconds, so smaller batches are joined, up to `JOINED_BYTES`.
const SMALL_BATCH_BYTES: usize = 128 << 10;
const JOINED_BYTES: usize = 512 << 10;

/// How long a small batch waits for others to join it.
const JOIN_WAIT: Duration = Duration::from_millis(20);

/// Starts the query and returns the body of its response. `rows.schema` is what the client was promised.
///
/// The query stops when the body is dropped, or when `stopped` gives a reason. That is polled before each step.
pub async fn respond(
    executor: &Executor,
    rows: Rows,
    options: IpcWriteOptions,
    stopped: impl Future<Output = Error> + Send + 'static,
) -> Result<Body> {
    let (schema, progress) = (rows.schema.clone(), rows.progress.clone());
    let (sender, messages) = mpsc::channel(QUEUED_MESSAGES);
    let producer = executor.spawn(async move {
        tokio::select! {
            biased;
            reason = stopped => Err(reason),
            outcome = produce(rows, options, &sender) => outcome,
        }
    });
    let mut forwarder = Forwarder { schema, progress, started: Instant::now(), messages, producer };

    let mut opening = Message::schema(&forwarder.schema).frame(Bytes::new());
    if let Ok(Some(first)) = timeout(FIRST_MESSAGE_WAIT, forwarder.messages.recv()).await {
        opening.extend(first.frame(Bytes::new()));
    }
    let rest = stream::unfold(Some(forwarder), |forwarder| async {
        let mut forwarder = forwarder?;
        Some(match forwarder.next().await {
            Ok(Some(pieces)) => (pieces.into_iter().map(|piece| Ok(Frame::data(piece))).collect(), Some(forwarder)),
            Ok(None) => (vec![trailers(&Status::ok(""))], None),
            Err(error) => (vec![trailers(&error.into())], None),
        })
    });
    let frames = stream::iter(opening).map(|piece| Ok(Frame::data(piece))).chain(rest.flat_map(stream::iter));
    Ok(Body::new(StreamBody::new(frames)))
}

fn trailers(status: &Status) -> Result<Frame<Bytes>, Status> {
    let mut headers = http::HeaderMap::new();
    status.add_header(&mut headers)?;
    Ok(Frame::trailers(headers))
}

struct Forwarder {
    schema: SchemaRef,
    progress: Progress,
    started: Instant,
    messages: mpsc::Receiver<Message>,
    producer: Task<()>,
}

impl Forwarder {
    /// Ends only when the producer has succeeded, so a failure never looks like a short result.
    async fn next(&mut self) -> Result<Option<Vec<Bytes>>> {
        let message = match timeout(KEEP_ALIVE, self.messages.recv()).await {
            Ok(Some(message)) => message,
            Ok(None) => return (&mut self.producer).await.map(|()| None),
            Err(_) => Encoder::new(&self.schema, IpcWriteOptions::default())?
                .encode_whole(&RecordBatch::new_empty(self.schema.clone()))?,
        };
        let progress = (self.started.elapsed() >= KEEP_ALIVE).then(|| self.progress.fraction()).flatten();
        Ok(Some(message.frame(progress.map(|fraction| format!("{fraction:.3}").into()).unwrap_or_default())))
    }
}

async fn produce(mut rows: Rows, options: IpcWriteOptions, sender: &mpsc::Sender<Message>) -> Result<()> {
    let mut output = Output { encoder: Encoder::new(&rows.schema, options)?, sender, held: Vec::new(), held_bytes: 0 };
    let mut deadline = tokio::time::Instant::now();
    loop {
        let next = if output.held.is_empty() {
            let next = rows.stream.try_next().await;
            deadline = tokio::time::Instant::now() + JOIN_WAIT;
            next
        } else if let Ok(next) = timeout_at(deadline, rows.stream.try_next()).await {
            next
        } else {
            output.release().await?;
            continue;
        };
        match next? {
            Some(batch) if batch.num_rows() == 0 => {}
            Some(batch) if rows.progress.is_endless() => output.send(&checked(batch, &rows.schema)?).await?,
            Some(batch) => output.push(checked(batch, &rows.schema)?).await?,
            None => return output.release().await,
        }
        // A source that is always ready would otherwise never let this task be stopped or moved.
        tokio::task::coop::consume_budget().await;
    }
}

/// Messages carry no types, so a client would misread a batch that departs from the promised schema.
fn checked(batch: RecordBatch, promised: &Schema) -> Result<RecordBatch> {
    let actual = batch.columns().iter().map(|column| column.data_type());
    if actual.eq(promised.fields().iter().map(|field| field.data_type())) {
        return Ok(batch);
    }
    Err(Error::internal(format!("A batch has the columns {} instead of {promised}", batch.schema())))
}

struct Output<'a> {
    encoder: Encoder,
    sender: &'a mpsc::Sender<Message>,
    /// Small batches that wait to be joined.
    held: Vec<RecordBatch>,
    held_bytes: usize,
}

impl Output<'_> {
    async fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let bytes = size_of_batch(&batch)?;
        if bytes >= SMALL_BATCH_BYTES {
            self.release().await?;
            return self.send(&batch).await;
        }
        self.held.push(batch);
        self.held_bytes += bytes;
        if self.held_bytes >= JOINED_BYTES { self.release().await } else { Ok(()) }
    }

    async fn release(&mut self) -> Result<()> {
        self.held_bytes = 0;
        match std::mem::take(&mut self.held).as_slice() {
            [] => Ok(()),
            [only] => self.send(only).await,
            all @ [first, ..] => self.send(&concat_batches(first.schema_ref(), all)?).await,
        }
    }

    async fn send(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut messages = Vec::new();
        self.encoder.encode(batch, &mut messages)?;
        for message in messages {
            self.sender.send(message).await.map_err(|_| Error::cancelled())?;
        }
        Ok(())
    }
}
