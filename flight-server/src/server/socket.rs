//! A connection that sends many HTTP/2 frames with each system call.
//!
//! The Go and Java clients accept frames of 16 KiB at most, and h2 flushes after each one. With `TCP_NODELAY`, a
//! large result then costs a system call, a packet and a wake-up of the client for every 16 KiB.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;
use tonic::transport::server::Connected;

const BUFFER_BYTES: usize = 256 << 10;

/// A write this long is a data frame, which others are likely to follow.
const DATA_FRAME_BYTES: usize = 256;

type Transport = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct Socket {
    stream: BufWriter<Transport>,
    client: SocketAddr,
    skip_next_flush: bool,
}

impl Socket {
    pub fn new(stream: Transport, client: SocketAddr) -> Self {
        Self { stream: BufWriter::with_capacity(BUFFER_BYTES, stream), client, skip_next_flush: false }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(context, slices))?;
        self.skip_next_flush = written >= DATA_FRAME_BYTES;
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// h2 flushes once more when it runs out of frames, and whenever it is woken, so nothing stays behind.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if std::mem::take(&mut self.skip_next_flush) {
            context.waker().wake_by_ref();
            return Poll::Ready(Ok(()));
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, into)
    }
}

impl Connected for Socket {
    type ConnectInfo = SocketAddr;

    fn connect_info(&self) -> SocketAddr {
        self.client
    }
}
