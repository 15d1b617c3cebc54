//! Checks how large an uploaded message becomes, before it is decoded.

use std::io::{self, Read};

use arrow::ipc::{CompressionType, RecordBatch, root_as_message};
use arrow_flight::FlightData;
use arrow_flight::error::FlightError;
use tonic::Status;

/// LZ4 cannot shrink data further than this.
const MAX_LZ4_RATIO: u64 = 255;

pub struct InflationLimit {
    limit: u64,
    /// Deltas add to dictionaries that stay in memory for the whole upload.
    delta_bytes: u64,
}

impl InflationLimit {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit as u64, delta_bytes: 0 }
    }

    pub fn check(&mut self, data: &FlightData) -> Result<(), FlightError> {
        let message =
            root_as_message(&data.data_header).map_err(|error| FlightError::DecodeError(error.to_string()))?;
        let dictionary = message.header_as_dictionary_batch();
        let Some(batch) = message.header_as_record_batch().or(dictionary.and_then(|dictionary| dictionary.data()))
        else {
            return Ok(());
        };
        let mut bytes =
            self.size(&batch, &data.data_body).ok_or_else(|| FlightError::protocol("a length is impossible"))?;
        if dictionary.is_some_and(|dictionary| dictionary.isDelta()) {
            self.delta_bytes = self.delta_bytes.saturating_add(bytes);
            bytes = self.delta_bytes;
        }
        if bytes > self.limit {
            return Err(Status::resource_exhausted(format!("Decoded, it would take {bytes} bytes or more")).into());
        }
        Ok(())
    }

    fn size(&self, batch: &RecordBatch<'_>, body: &[u8]) -> Option<u64> {
        let mut bytes = 0u64;
        for buffer in batch.buffers()? {
            let (start, length) = (usize::try_from(buffer.offset()).ok()?, usize::try_from(buffer.length()).ok()?);
            let stored = body.get(start..start.checked_add(length)?)?;
            bytes = bytes.saturating_add(match batch.compression().filter(|_| length > 0) {
                Some(compression) => self.inflated(compression.codec(), stored, body.len())?,
                None => length as u64,
            });
            if bytes > self.limit {
                return Some(bytes);
            }
        }
        // Nulls and runs take no room on the wire, but at least a byte each in a table.
        let mut lengths = batch.nodes()?.iter().map(|node| node.length()).chain([batch.length()]);
        lengths.try_fold(bytes, |most, length| Some(most.max(u64::try_from(length).ok()?)))
    }

    fn inflated(&self, codec: CompressionType, stored: &[u8], body_bytes: usize) -> Option<u64> {
        let (declared, content) = stored.split_first_chunk()?;
        let Ok(declared) = u64::try_from(i64::from_le_bytes(*declared)) else { return Some(content.len() as u64) };
        // Arrow's LZ4 reader goes on past the declared size, so where that could matter the size is verified.
        let could_exceed = (body_bytes as u64).saturating_mul(MAX_LZ4_RATIO) > self.limit;
        if codec == CompressionType::LZ4_FRAME && could_exceed && (1..=self.limit).contains(&declared) {
            let mut decoded = lz4_flex::frame::FrameDecoder::new(content).take(declared + 1);
            return io::copy(&mut decoded, &mut io::sink()).ok().filter(|actual| *actual == declared);
        }
        Some(declared)
    }
}
