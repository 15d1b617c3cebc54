//! A listening process from its greeting to its stop.

use std::convert::Infallible;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use http::{Request, Response};
use paimon_flight_proto::FLIGHT_DESCRIPTORS;
use paimon_query::Engine;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::body::Body;
use tonic::server::NamedService;
use tonic_health::ServingStatus;
use tower::Service;

use super::http2;
use super::listener::{Listener, accepted};
use crate::Fatal;
use crate::executor::Executor;
use crate::monitor::{self, Metrics};

/// A client that vanishes without closing its socket fails a ping, which stops its queries.
const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(30);

/// How long running calls get to finish once the server is told to stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

pub struct Lifetime {
    pub listener: Listener,
    /// For metrics and health.
    pub probes: Option<TcpListener>,
    pub greeting: String,
    pub stop_with_stdin: bool,
    pub metrics: Arc<Metrics>,
    pub engine: Arc<Engine>,
    pub executor: Executor,
}

impl Lifetime {
    /// Serves until the first signal, then lets running calls finish. A second signal stops at once.
    pub async fn serve<S>(self, service: S) -> Result<(), Fatal>
    where
        S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        let stopping = CancellationToken::new();
        if let Some(probes) = self.probes {
            tracing::info!("Metrics are at http://{}/metrics", probes.local_addr()?);
            let connections = accepted(probes).map(|(stream, _)| stream);
            tokio::spawn(monitor::serve_http(connections, self.metrics, self.engine.clone(), stopping.clone()));
        }
        let closed = stream::iter(self.stop_with_stdin.then_some(())).then(|()| end_of_stdin());
        let mut signals = Box::pin(stream::select(stop_signals()?, closed));
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_serving::<S>().await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(FLIGHT_DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let router = http2()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT))
            .add_service(service)
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?);
        // A closed standard output is no reason not to serve.
        let _ = writeln!(io::stdout(), "{}", self.greeting);

        let drained = async {
            router.serve_with_incoming_shutdown(self.listener.connections(), stopping.cancelled()).await?;
            self.executor.wait_for_detached().await;
            Ok(())
        };
        let interrupted = async {
            signals.next().await;
            tracing::info!("Stopping once the running calls have finished");
            health.set_not_serving::<S>().await;
            health.set_service_status("", ServingStatus::NotServing).await;
            stopping.cancel();
            self.engine.stop_followers();
            let _ = tokio::time::timeout(SHUTDOWN_GRACE, signals.next()).await;
            tracing::warn!("Stopping with calls still running");
            Ok(())
        };
        let outcome = tokio::select! {
            outcome = drained => outcome,
            outcome = interrupted => outcome,
        };
        self.engine.shut_down().await;
        outcome
    }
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
