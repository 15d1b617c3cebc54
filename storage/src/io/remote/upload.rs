//! Sending a file while it is being encoded, a part at a time.

use std::io::{self, Write};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::io::runtime;
use crate::io::store::FileSink;
use crate::{Error, Result};

/// Above the least that any store takes. A file has at most five parts in memory.
pub(super) const PART_BYTES: usize = 8 << 20;

#[async_trait]
pub(super) trait Target: Send + Sync + 'static {
    /// Takes a whole part, with more to come.
    async fn send(&mut self, part: Bytes) -> Result<()>;

    async fn close(&mut self, rest: Bytes) -> Result<()>;

    /// Removes what was sent.
    async fn abort(&mut self);
}

enum Piece {
    Part(Bytes),
    Last(Bytes),
}

pub(super) struct Upload {
    buffer: Vec<u8>,
    pieces: mpsc::Sender<Piece>,
    sending: Option<JoinHandle<Result<()>>>,
}

impl Upload {
    pub fn start(mut target: impl Target) -> Result<Box<dyn FileSink>> {
        let (pieces, mut arriving) = mpsc::channel(1);
        let sending = runtime::handle()?.spawn(async move {
            let outcome = loop {
                match arriving.recv().await {
                    Some(Piece::Part(part)) => match target.send(part).await {
                        Ok(()) => {}
                        failed => break failed,
                    },
                    Some(Piece::Last(rest)) => break target.close(rest).await,
                    None => break Err(abandoned()),
                }
            };
            if outcome.is_err() {
                target.abort().await;
            }
            outcome
        });
        Ok(Box::new(Self { buffer: Vec::new(), pieces, sending: Some(sending) }))
    }

    async fn outcome(&mut self) -> Result<()> {
        self.sending.take().ok_or_else(abandoned)?.await?
    }
}

fn abandoned() -> Error {
    Error::internal("the upload was abandoned")
}

#[async_trait]
impl FileSink for Upload {
    async fn finish(mut self: Box<Self>) -> Result<()> {
        let rest = Piece::Last(std::mem::take(&mut self.buffer).into());
        // If nobody takes it, the outcome says why.
        let _ = self.pieces.send(rest).await;
        self.outcome().await
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == PART_BYTES {
            let part = Piece::Part(std::mem::replace(&mut self.buffer, Vec::with_capacity(PART_BYTES)).into());
            if runtime::wait(self.pieces.send(part)).is_err() {
                return Err(io::Error::other(runtime::wait(self.outcome()).err().unwrap_or_else(abandoned)));
            }
        }
        let taken = bytes.len().min(PART_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl std::fmt::Debug for Upload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Upload").finish_non_exhaustive()
    }
}
