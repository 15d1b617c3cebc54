//! Puts the Flight service on a TCP port, or on a pipe inside the process.

mod socket;

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, future, stream};
use hyper_util::rt::TokioIo;
use paimon_flight_proto::FLIGHT_DESCRIPTORS;
use paimon_query::{Engine, EngineConfig};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::{self, Channel, Endpoint};
use tonic_health::ServingStatus;

use self::socket::Socket;
use crate::Fatal;
use crate::executor::Executor;
use crate::flight::{Gateway, Service};
use crate::limits::Limits;

/// What a client may upload ahead of the server. HTTP/2's default of 64 KiB would throttle an ingest.
const STREAM_WINDOW_BYTES: u32 = 8 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 32 << 20;
const FRAME_BYTES: u32 = 1 << 20;
const STREAMS_PER_CONNECTION: u32 = 1024;

/// A client that vanishes without closing its socket fails a ping, which stops its queries.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(30);

/// How long running calls get to finish once the server is told to stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

/// A failing `accept`, typically for want of file descriptors, would fail again at once.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub async fn bind(address: &str) -> Result<TcpListener, Fatal> {
    TcpListener::bind(address).await.map_err(|error| format!("Cannot listen on {address}: {error}").into())
}

pub struct Server {
    warehouse: String,
    gateway: Gateway,
    executor: Executor,
    engine: Arc<Engine>,
}

impl Server {
    pub async fn open(config: EngineConfig, limits: Limits, executor: Executor) -> Result<Self, Fatal> {
        let warehouse = config.warehouse.clone();
        let engine = executor.spawn(async { Ok(Engine::open(config).await?) }).await?;
        let service = Service::start(engine.clone(), &limits, executor.clone());
        let gateway = Gateway::new(service, limits.max_message_size);
        Ok(Self { warehouse, gateway, executor, engine })
    }

    pub fn engine(&self) -> Arc<Engine> {
        self.engine.clone()
    }

    /// Serves until SIGINT or SIGTERM, then lets running calls finish. A second signal stops at once.
    pub async fn serve(self, listener: TcpListener) -> Result<(), Fatal> {
        let mut signals = Box::pin(stop_signals()?);
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_serving::<Gateway>().await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(FLIGHT_DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let router = http2()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .add_service(self.gateway)
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        announce(&self.warehouse, listener.local_addr()?);

        let stopping = CancellationToken::new();
        let drained = async {
            router.serve_with_incoming_shutdown(connections(listener), stopping.cancelled()).await?;
            self.executor.wait_for_detached().await;
            Ok(())
        };
        let interrupted = async {
            signals.next().await;
            tracing::info!("Stopping once the running calls have finished");
            health.set_not_serving::<Gateway>().await;
            health.set_service_status("", ServingStatus::NotServing).await;
            stopping.cancel();
            let _ = tokio::time::timeout(SHUTDOWN_GRACE, signals.next()).await;
            tracing::warn!("Stopping with calls still running");
            Ok(())
        };
        tokio::select! {
            outcome = drained => outcome,
            outcome = interrupted => outcome,
        }
    }

    /// Serves this process alone, through memory.
    pub async fn embed(self) -> Result<Channel, Fatal> {
        let (connect, accepted) = mpsc::unbounded_channel();
        let pipes = UnboundedReceiverStream::new(accepted).map(Ok::<_, io::Error>);
        tokio::spawn(http2().add_service(self.gateway).serve_with_incoming(pipes));
        let connector = tower::service_fn(move |_| {
            let (client, server) = tokio::io::duplex(FRAME_BYTES as usize);
            future::ready(connect.send(server).map(|()| TokioIo::new(client)))
        });
        let endpoint = Endpoint::from_static("http://embedded")
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        Ok(endpoint.connect_with_connector(connector).await?)
    }
}

fn http2() -> transport::Server {
    transport::Server::builder()
        .initial_stream_window_size(STREAM_WINDOW_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
}

fn connections(listener: TcpListener) -> impl Stream<Item = io::Result<Socket>> {
    stream::unfold(listener, |listener| async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => return Some((Socket::new(stream), listener)),
                Err(error) => {
                    tracing::warn!(%error, "Cannot accept a connection");
                    tokio::time::sleep(ACCEPT_RETRY).await;
                }
            }
        }
    })
}

fn stop_signals() -> io::Result<impl Stream<Item = ()>> {
    let listen = |kind| signal(kind).map(|mut signal| stream::poll_fn(move |context| signal.poll_recv(context)));
    Ok(stream::select(listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?))
}

fn announce(warehouse: &str, listening: SocketAddr) {
    if !listening.ip().is_loopback() {
        tracing::warn!("There is no authentication: anyone who can reach {listening} can read and change every table");
    }
    let mut address = listening;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let version = env!("CARGO_PKG_VERSION");
    // A closed standard output is no reason not to serve.
    let _ = writeln!(
        io::stdout(),
        "paimon-flight {version} is serving {warehouse} on {listening}\n\n  \
         Shell   paimon-flight sql --server {address}\n  \
         Python  adbc_driver_flightsql.dbapi.connect(\"grpc://{address}\", autocommit=True)\n  \
         JDBC    jdbc:arrow-flight-sql://{address}?useEncryption=false\n"
    );
}
