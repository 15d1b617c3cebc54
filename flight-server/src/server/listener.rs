//! The TCP port: whether it is safe to open, and its connections.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, future, stream};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::either::Either;

use super::socket::Socket;
use super::tls::{Tls, TlsArgs};
use crate::Fatal;

/// A failing `accept`, typically for want of file descriptors, would fail again at once.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const CONCURRENT_HANDSHAKES: usize = 4096;

pub struct Listener {
    tcp: TcpListener,
    tls: Option<Arc<Tls>>,
}

impl Listener {
    /// Refuses to serve beyond this machine without logins and encryption.
    pub async fn open(address: &str, tls: TlsArgs, has_logins: bool) -> Result<Self, Fatal> {
        let addresses = resolve(address).await?;
        let missing = [
            (
                has_logins,
                "Authentication: run `paimon-flight user add NAME --admin '*'`, then add --users-file users.toml",
            ),
            (
                tls.tls_cert.is_some() || tls.behind_tls_proxy,
                "TLS: add --tls-cert FILE --tls-key FILE, or --behind-tls-proxy if a proxy in front provides it",
            ),
        ];
        let missing: Vec<_> =
            missing.into_iter().filter_map(|(present, advice)| (!present).then_some(advice)).collect();
        if !missing.is_empty() && !addresses.iter().all(|address| address.ip().to_canonical().is_loopback()) {
            return Err(format!("Other machines could reach {address}, so it needs\n  {}", missing.join("\n  ")).into());
        }
        let tls = Tls::open(tls)?.map(Arc::new);
        let tcp = TcpListener::bind(&addresses[..]).await.map_err(|error| cannot_listen(address, &error))?;
        Ok(Self { tcp, tls })
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        self.tcp.local_addr()
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    pub fn connections(self) -> impl Stream<Item = io::Result<Socket>> {
        let Self { tcp, tls } = self;
        let secured = accepted(tcp).map(move |(stream, client)| {
            let tls = tls.clone();
            async move {
                let socket = tokio::time::timeout(HANDSHAKE_TIMEOUT, secure(stream, client, tls.as_deref())).await;
                let socket = socket.unwrap_or_else(|elapsed| Err(elapsed.into()));
                socket.inspect_err(|error| tracing::debug!(%client, %error, "A connection was refused")).ok()
            }
        });
        secured.buffer_unordered(CONCURRENT_HANDSHAKES).filter_map(future::ready).map(Ok)
    }
}

async fn secure(stream: TcpStream, client: SocketAddr, tls: Option<&Tls>) -> io::Result<Socket> {
    stream.set_nodelay(true)?;
    let stream = match tls {
        None => Either::Left(stream),
        Some(tls) => Either::Right(Box::new(tls.accept(stream).await?)),
    };
    Ok(Socket::new(stream, client))
}

async fn resolve(address: &str) -> Result<Vec<SocketAddr>, Fatal> {
    Ok(tokio::net::lookup_host(address).await.map_err(|error| cannot_listen(address, &error))?.collect())
}

pub fn cannot_listen(address: &str, error: &io::Error) -> Fatal {
    format!("Cannot listen on {address}: {error}").into()
}

pub fn accepted(listener: TcpListener) -> impl Stream<Item = (TcpStream, SocketAddr)> {
    stream::unfold(listener, |listener| async {
        loop {
            match listener.accept().await {
                Ok(connection) => return Some((connection, listener)),
                Err(error) => {
                    tracing::warn!(%error, "Cannot accept a connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    })
}
