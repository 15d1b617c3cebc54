//! Puts the Flight service on a TCP port, or on a pipe inside the process.

mod listener;
mod socket;
mod tls;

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

use self::listener::{Listener, accepted, cannot_listen};
pub use self::tls::TlsArgs;
use crate::Fatal;
use crate::auth::Authenticator;
use crate::cli::ServeArgs;
use crate::executor::Executor;
use crate::flight::{Gateway, Service};
use crate::limits::Limits;
use crate::monitor::{self, Metrics};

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

pub async fn serve(args: ServeArgs, executor: Executor) -> Result<(), Fatal> {
    let metrics = Arc::new(Metrics::default());
    let mut config = args.engine.config(&args.warehouse)?;
    (config.read_only, config.supervision) = (args.read_only, args.limits.supervision(metrics.clone()));
    config.transaction_timeout = Some(args.limits.transaction_timeout);
    let authenticator = Authenticator::open(args.auth, metrics.clone()).await?;
    let listener = Listener::open(&args.listen, args.tls, authenticator.is_some()).await?;
    let probes = match &args.metrics_listen {
        Some(address) => Some(TcpListener::bind(address).await.map_err(|error| cannot_listen(address, &error))?),
        None => None,
    };
    let greeting = greeting(&args.warehouse, listener.address()?, listener.has_tls(), authenticator.is_some());
    let server = Server::open(config, args.limits, authenticator, executor).await?;
    let (engine, stopping) = (server.engine(), CancellationToken::new());
    if let Some(probes) = probes {
        tracing::info!("Metrics are at http://{}/metrics", probes.local_addr()?);
        let connections = accepted(probes).map(|(stream, _)| stream);
        tokio::spawn(monitor::serve_http(connections, metrics, engine.clone(), stopping.clone()));
    }
    let signals =
        stream::select(stop_signals()?, stream::iter(args.stop_with_stdin.then_some(())).then(|()| end_of_stdin()));
    let outcome = server.listen(listener, &greeting, signals, stopping).await;
    engine.shut_down().await;
    outcome
}

pub struct Server {
    gateway: Gateway,
    executor: Executor,
    engine: Arc<Engine>,
}

impl Server {
    pub async fn open(
        config: EngineConfig,
        limits: Limits,
        authenticator: Option<Authenticator>,
        executor: Executor,
    ) -> Result<Self, Fatal> {
        let engine = executor.spawn(async { Ok(Engine::open(config).await?) }).await?;
        let service = Service::start(engine.clone(), &limits, authenticator, executor.clone());
        let gateway = Gateway::new(service, limits.max_message_size);
        Ok(Self { gateway, executor, engine })
    }

    pub fn engine(&self) -> Arc<Engine> {
        self.engine.clone()
    }

    /// Serves until the first signal, then lets running calls finish. A second signal stops at once.
    async fn listen(
        self,
        listener: Listener,
        greeting: &str,
        signals: impl Stream<Item = ()>,
        stopping: CancellationToken,
    ) -> Result<(), Fatal> {
        let mut signals = Box::pin(signals);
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
        // A closed standard output is no reason not to serve.
        let _ = writeln!(io::stdout(), "{greeting}");

        let drained = async {
            router.serve_with_incoming_shutdown(listener.connections(), stopping.cancelled()).await?;
            self.executor.wait_for_detached().await;
            Ok(())
        };
        let interrupted = async {
            signals.next().await;
            tracing::info!("Stopping once the running calls have finished");
            health.set_not_serving::<Gateway>().await;
            health.set_service_status("", ServingStatus::NotServing).await;
            stopping.cancel();
            self.engine.stop_followers();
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

fn stop_signals() -> io::Result<impl Stream<Item = ()>> {
    let listen = |kind| signal(kind).map(|mut signal| stream::poll_fn(move |context| signal.poll_recv(context)));
    Ok(stream::select(listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?))
}

/// On a thread of its own, which unlike the runtime's does not delay the exit.
async fn end_of_stdin() {
    let (open, closed) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || {
        let _open = open;
        io::copy(&mut io::stdin(), &mut io::sink())
    });
    let _ = closed.await;
}

fn greeting(warehouse: &str, listening: SocketAddr, has_tls: bool, has_logins: bool) -> String {
    let mut address = listening;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (shell_scheme, scheme) = if has_tls { ("grpc+tls://", "grpc+tls") } else { ("", "grpc") };
    let [shell_login, python_login, jdbc_login] = match has_logins {
        true => [" --user NAME", r#", {"username": "NAME", "password": "…"}"#, "&user=NAME&password=…"],
        false => [""; 3],
    };
    let version = env!("CARGO_PKG_VERSION");
    format!(
        "paimon-flight {version} is serving {warehouse} on {listening}\n\n  \
         Shell   paimon-flight sql --server {shell_scheme}{address}{shell_login}\n  \
         Python  adbc_driver_flightsql.dbapi.connect(\"{scheme}://{address}\"{python_login}, autocommit=True)\n  \
         JDBC    jdbc:arrow-flight-sql://{address}?useEncryption={has_tls}{jdbc_login}\n"
    )
}
