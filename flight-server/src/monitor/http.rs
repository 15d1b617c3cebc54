//! `/metrics`, `/health` and `/ready`, for scrapers and probes that do not speak gRPC.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, future};
use http::header::{CONTENT_TYPE, HeaderValue};
use http::{Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use paimon_query::Engine;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::Metrics;

const CONCURRENT_CONNECTIONS: usize = 256;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(5);
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve_http(
    connections: impl Stream<Item = TcpStream>,
    metrics: Arc<Metrics>,
    engine: Arc<Engine>,
    stopping: CancellationToken,
) {
    let answer = |request: Request<_>| {
        let plain = |status, text: &str| (status, PLAIN_TEXT, format!("{text}\n"));
        let (status, kind, body) = match request.uri().path() {
            "/metrics" => match metrics.encode(&engine) {
                Ok(page) => (StatusCode::OK, OPEN_METRICS, page),
                Err(_) => plain(StatusCode::INTERNAL_SERVER_ERROR, "cannot encode the metrics"),
            },
            "/ready" if stopping.is_cancelled() => plain(StatusCode::SERVICE_UNAVAILABLE, "stopping"),
            "/health" | "/ready" => plain(StatusCode::OK, "ok"),
            _ => plain(StatusCode::NOT_FOUND, "try /metrics, /health or /ready"),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        future::ok::<_, Infallible>(response)
    };
    let serve = |stream| async move {
        let connection =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service_fn(answer));
        // A probe that hangs up or dawdles concerns nobody else.
        let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
    };
    connections.for_each_concurrent(CONCURRENT_CONNECTIONS, serve).await;
}
