//! Puts the Flight service or a worker on a TCP port, or the former on a pipe inside the process.

mod lifetime;
mod listener;
mod socket;
mod tls;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use futures::{StreamExt, future};
use hyper_util::rt::TokioIo;
use paimon_query::{Engine, EngineConfig};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::{self, Channel, Endpoint};

use self::lifetime::Lifetime;
use self::listener::{Listener, cannot_listen};
pub use self::tls::{TlsArgs, certificates};
use crate::Fatal;
use crate::auth::Authenticator;
use crate::cli::{ServeArgs, WorkerArgs};
use crate::cluster::WorkerService;
use crate::executor::Executor;
use crate::flight::{Gateway, Service};
use crate::limits::Limits;
use crate::monitor::Metrics;

/// What a client may upload ahead of the server. HTTP/2's default of 64 KiB would throttle an ingest.
pub const STREAM_WINDOW_BYTES: u32 = 8 << 20;
const CONNECTION_WINDOW_BYTES: u32 = 32 << 20;
pub const FRAME_BYTES: u32 = 1 << 20;
const STREAMS_PER_CONNECTION: u32 = 1024;

pub async fn serve(args: ServeArgs, executor: Executor) -> Result<(), Fatal> {
    let (node, metrics) = (args.node, Arc::new(Metrics::default()));
    let mut config = node.engine.config(&node.warehouse)?;
    (config.read_only, config.supervision) = (args.read_only, args.limits.supervision(metrics.clone()));
    config.transaction_timeout = Some(args.limits.transaction_timeout);
    config.cluster = args.workers.config(&node.cluster, node.tls.protection()).await?;
    let authenticator = Authenticator::open(args.auth, metrics.clone()).await?;
    let listener = Listener::open(&args.listen, node.tls, authenticator.is_some()).await?;
    let greeting = greeting(&node.warehouse, listener.address()?, listener.has_tls(), authenticator.is_some());
    let probes = open_probes(node.metrics_listen.as_deref()).await?;
    let Server { gateway, engine } = Server::open(config, args.limits, authenticator, executor.clone()).await?;
    let lifetime =
        Lifetime { listener, probes, greeting, stop_with_stdin: node.stop_with_stdin, metrics, engine, executor };
    lifetime.serve(gateway).await
}

pub async fn work(args: WorkerArgs, executor: Executor) -> Result<(), Fatal> {
    let node = args.node;
    let (secret, network) = (node.cluster.secret()?, node.cluster.network(Vec::new(), node.tls.protection())?);
    let config = node.engine.config(&node.warehouse)?;
    let listener = Listener::open(&args.listen, node.tls, true).await?;
    let (version, address) = (env!("CARGO_PKG_VERSION"), listener.address()?);
    let greeting = format!("paimon-flight {version} is a worker for {} on {address}\n", node.warehouse);
    let (probes, metrics) = (open_probes(node.metrics_listen.as_deref()).await?, Arc::default());
    let engine = executor.spawn(async { Ok(Engine::open(config).await?) }).await?;
    let service =
        WorkerService { inner: engine.worker(network).into_worker_server(), secret, executor: executor.clone() };
    let lifetime =
        Lifetime { listener, probes, greeting, stop_with_stdin: node.stop_with_stdin, metrics, engine, executor };
    lifetime.serve(service).await
}

async fn open_probes(address: Option<&str>) -> Result<Option<TcpListener>, Fatal> {
    let Some(address) = address else { return Ok(None) };
    Ok(Some(TcpListener::bind(address).await.map_err(|error| cannot_listen(address, &error))?))
}

pub struct Server {
    gateway: Gateway,
    engine: Arc<Engine>,
}

impl Server {
    pub async fn open(
        mut config: EngineConfig,
        limits: Limits,
        authenticator: Option<Authenticator>,
        executor: Executor,
    ) -> Result<Self, Fatal> {
        config.storage.commit_runtime = Some(executor.commit_runtime());
        let engine = executor.spawn(async { Ok(Engine::open(config).await?) }).await?;
        let service = Service::start(engine.clone(), &limits, authenticator, executor);
        let gateway = Gateway::new(service, limits.max_message_size);
        Ok(Self { gateway, engine })
    }

    pub fn engine(&self) -> Arc<Engine> {
        self.engine.clone()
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
