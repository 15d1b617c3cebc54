//! Frames batches as gRPC `FlightData` messages whose bodies are the batches' own buffers.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{IpcWriteOptions, StreamEncoder};
use arrow_flight::{FlightData, SchemaAsIpc};
use bytes::{BufMut, Bytes, BytesMut};
use paimon_flight_proto::COMPRESSION_HEADER;
use prost::Message as _;
use prost::encoding::{WireType, encode_key, encode_varint};
use tonic::metadata::MetadataMap;

use crate::error::{Error, Result};

/// gRPC clients refuse more than 4 MiB by default. The rest is room for framing and application metadata.
const MAX_MESSAGE_BYTES: usize = (4 << 20) - 1024;

/// The size to aim for when a batch must be split, low enough that uneven rows seldom need another split.
const SPLIT_BYTES: usize = 3584 << 10;

/// A buffer below this size costs less to copy than to send as an HTTP/2 frame of its own.
const MIN_SHARED_BYTES: usize = 8 << 10;

/// `FlightData.data_body`.
const BODY_FIELD: u32 = 1000;

/// Results are compressed only on request, because JDBC cannot read them.
pub fn options_for(request: &MetadataMap) -> Result<IpcWriteOptions> {
    let codec = match request.get(COMPRESSION_HEADER).map(|value| value.as_bytes().to_ascii_lowercase()).as_deref() {
        None | Some(b"none") => None,
        Some(b"lz4") => Some(CompressionType::LZ4_FRAME),
        Some(b"zstd") => Some(CompressionType::ZSTD),
        Some(_) => return Err(Error::invalid(format!("The header `{COMPRESSION_HEADER}` must be lz4, zstd or none"))),
    };
    Ok(IpcWriteOptions::default().try_with_compression(codec)?)
}

/// The bytes that the rows of `batch` occupy, not counting the rest of the buffers that it is a slice of.
pub fn size_of_batch(batch: &RecordBatch) -> Result<usize> {
    batch.columns().iter().map(|column| Ok(column.to_data().get_slice_memory_size()?)).sum()
}

/// One Arrow IPC message.
pub struct Message {
    header: Bytes,
    body: VecDeque<Buffer>,
}

impl Message {
    pub fn schema(schema: &Schema) -> Self {
        let header = FlightData::from(SchemaAsIpc::new(schema, &IpcWriteOptions::default())).data_header;
        Self { header, body: VecDeque::new() }
    }

    fn body_len(&self) -> usize {
        self.body.iter().map(Buffer::len).sum()
    }

    /// The pieces of the gRPC frame, in order.
    pub fn frame(self, app_metadata: Bytes) -> Vec<Bytes> {
        let body_len = self.body_len();
        let mut fields = FlightData { data_header: self.header, app_metadata, ..FlightData::default() }.encode_to_vec();
        if body_len > 0 {
            encode_key(BODY_FIELD, WireType::LengthDelimited, &mut fields);
            encode_varint(body_len as u64, &mut fields);
        }
        let mut copied = BytesMut::new();
        copied.put_u8(0); // Not compressed by gRPC.
        copied.put_u32((fields.len() + body_len) as u32);
        copied.put_slice(&fields);

        let mut pieces = Vec::new();
        for buffer in self.body {
            if buffer.len() < MIN_SHARED_BYTES {
                copied.put_slice(&buffer);
            } else {
                pieces.extend([copied.split().freeze(), Bytes::from_owner(SharedBuffer(buffer))]);
            }
        }
        pieces.push(copied.freeze());
        pieces.retain(|piece| !piece.is_empty());
        pieces
    }
}

struct SharedBuffer(Buffer);

impl AsRef<[u8]> for SharedBuffer {
    fn as_ref(&self) -> &[u8] {
        self.0.as_slice()
    }
}

/// Encodes batches without dictionaries, each of which is therefore one IPC message.
pub struct Encoder {
    stream: StreamEncoder,
    started: bool,
}

impl Encoder {
    pub fn new(schema: &SchemaRef, options: IpcWriteOptions) -> Result<Self> {
        Ok(Self { stream: StreamEncoder::try_new_with_options(schema, options)?, started: false })
    }

    /// Encodes `batch` as messages within the size limit. A single row above the limit gets a message to itself.
    pub fn encode(&mut self, batch: &RecordBatch, messages: &mut Vec<Message>) -> Result<()> {
        let message = self.encode_whole(batch)?;
        let (bytes, rows) = (message.header.len() + message.body_len(), batch.num_rows());
        if bytes <= MAX_MESSAGE_BYTES || rows == 1 {
            if i32::try_from(bytes).is_err() {
                return Err(Error::exhausted("A row of the result is larger than the 2 GiB that a message can hold"));
            }
            messages.push(message);
            return Ok(());
        }
        let step = rows.div_ceil(bytes.div_ceil(SPLIT_BYTES)).max(1);
        (0..rows).step_by(step).try_for_each(|start| self.encode(&batch.slice(start, step.min(rows - start)), messages))
    }

    pub fn encode_whole(&mut self, batch: &RecordBatch) -> Result<Message> {
        let mut buffers = VecDeque::from(self.stream.encode(batch)?);
        if !std::mem::replace(&mut self.started, true) {
            // The stream opens with its schema, which the response has sent without waiting for a batch.
            take_header(&mut buffers)?;
        }
        Ok(Message { header: take_header(&mut buffers)?, body: buffers })
    }
}

/// In an IPC stream, a header follows a continuation marker and its own length.
fn take_header(buffers: &mut VecDeque<Buffer>) -> Result<Bytes> {
    let prefix = take_bytes(buffers, 8)?;
    let length = u32::from_le_bytes([prefix[4], prefix[5], prefix[6], prefix[7]]);
    take_bytes(buffers, length as usize).map(Bytes::from)
}

fn take_bytes(buffers: &mut VecDeque<Buffer>, count: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count);
    while bytes.len() < count {
        let buffer = buffers.pop_front().ok_or_else(|| Error::internal("An Arrow message ends within its header"))?;
        let taken = buffer.len().min(count - bytes.len());
        bytes.extend_from_slice(&buffer[..taken]);
        if taken < buffer.len() {
            buffers.push_front(buffer.slice(taken));
        }
    }
    Ok(bytes)
}
