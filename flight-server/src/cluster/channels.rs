//! Connections to workers.
//!
//! A worker's URL holds one address, and as its path the name that its certificate must have. Workers get the URLs of
//! their peers with each plan.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use async_trait::async_trait;
use futures::future::join_all;
use futures::{StreamExt, stream};
use http::header::AUTHORIZATION;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use paimon_query::{Error, ErrorKind, Network};
use parking_lot::Mutex;
use tonic::Status;
use tonic::body::Body;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;
use url::Url;

use super::{Protection, Secret};
use crate::Fatal;
use crate::server::{FRAME_BYTES, STREAM_WINDOW_BYTES};

pub(super) const PLAIN: &str = "grpc";
pub(super) const SECURE: &str = "grpc+tls";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// A worker that hangs or vanishes fails a ping, which ends the calls to it.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(8);
/// After this, calls go over a new connection, with the certificates that the files hold then.
const CHANNEL_LIFETIME: Duration = Duration::from_secs(60);

pub(super) struct Channels {
    /// As they were listed.
    workers: Vec<Url>,
    secret: Secret,
    authority: Option<PathBuf>,
    protection: Protection,
    open: Mutex<HashMap<Url, (Channel, Instant)>>,
}

pub(super) async fn resolve(worker: &Url) -> io::Result<Vec<SocketAddr>> {
    let found = tokio::time::timeout(CONNECT_TIMEOUT, tokio::net::lookup_host(worker.authority())).await??;
    let mut addresses: Vec<SocketAddr> = found.collect();
    // A name with addresses of both families gives each machine twice.
    if addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.retain(SocketAddr::is_ipv4);
    }
    Ok(addresses)
}

/// The secret and the rows leave this machine only encrypted.
pub(super) fn check_protected(worker: &Url, addresses: &[SocketAddr], protection: &Protection) -> Result<(), Fatal> {
    let is_here = addresses.iter().all(|address| address.ip().to_canonical().is_loopback());
    if is_here || worker.scheme() == SECURE || protection.behind_tls_proxy {
        return Ok(());
    }
    Err(format!(
        "The worker {} is on another machine, so it needs TLS: add --worker-tls-ca FILE, or --behind-tls-proxy if a \
         proxy provides it",
        worker.authority()
    )
    .into())
}

impl Channels {
    pub fn new(
        workers: Vec<Url>,
        secret: Secret,
        authority: Option<PathBuf>,
        protection: Protection,
    ) -> Result<Self, Fatal> {
        authority.as_deref().map(crate::server::certificates).transpose()?;
        Ok(Self { workers, secret, authority, protection, open: Mutex::default() })
    }

    fn connection(&self, worker: &Url) -> Result<Channel, Fatal> {
        let mut open = self.open.lock();
        open.retain(|_, (_, since)| since.elapsed() < CHANNEL_LIFETIME);
        if let Some((channel, _)) = open.get(worker) {
            return Ok(channel.clone());
        }
        let channel = self.endpoint(worker)?.connect_lazy();
        open.insert(worker.clone(), (channel.clone(), Instant::now()));
        Ok(channel)
    }

    fn endpoint(&self, worker: &Url) -> Result<Endpoint, Fatal> {
        let address: SocketAddr = worker.authority().parse()?;
        check_protected(worker, &[address], &self.protection)?;
        let is_secure = worker.scheme() == SECURE;
        let endpoint = Endpoint::from_shared(format!("{}://{address}", if is_secure { "https" } else { "http" }))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            // Streams that wait for a join's other side must not use up the window of those that it reads.
            .initial_connection_window_size(i32::MAX as u32)
            .max_frame_size(FRAME_BYTES);
        if !is_secure {
            return Ok(endpoint);
        }
        let read = |path: &Path| fs::read(path).map_err(|error| format!("Cannot read {}: {error}", path.display()));
        let mut tls =
            ClientTlsConfig::new().timeout(CONNECT_TIMEOUT).domain_name(worker.path().trim_matches(['/', '[', ']']));
        tls = match &self.authority {
            Some(path) => tls.ca_certificate(Certificate::from_pem(read(path)?)),
            None => tls.with_native_roots(),
        };
        if let Some((chain, key)) = &self.protection.identity {
            tls = tls.identity(Identity::from_pem(read(chain)?, read(key)?));
        }
        Ok(endpoint.tls_config(tls)?)
    }
}

#[async_trait]
impl Network for Channels {
    async fn addresses(&self) -> Vec<Url> {
        let mut all = Vec::new();
        for (worker, found) in self.workers.iter().zip(join_all(self.workers.iter().map(resolve)).await) {
            let found = found.inspect_err(|error| tracing::debug!(%worker, %error, "A name has no address"));
            let (scheme, name) = (worker.scheme(), worker.host_str().unwrap_or_default());
            let url = |address| Url::parse(&format!("{scheme}://{address}/{name}")).ok();
            all.extend(found.into_iter().flatten().filter_map(url));
        }
        all
    }

    async fn channel(
        &self,
        worker: &Url,
    ) -> paimon_query::Result<BoxCloneSyncService<Request<Body>, Response<Body>, tonic::transport::Error>> {
        let channel = self.connection(worker).map_err(|error| Error::new(ErrorKind::Unavailable, error))?;
        let Secret(secret) = self.secret.clone();
        let signed = channel.map_request(move |mut request: Request<Body>| {
            request.headers_mut().insert(AUTHORIZATION, secret.clone());
            request
        });
        Ok(BoxCloneSyncService::new(signed.map_response(with_proper_end)))
    }
}

/// hyper takes a stream that the other side cancels for one that has ended, which would make a short result.
fn with_proper_end(response: Response<Body>) -> Response<Body> {
    if response.headers().contains_key(Status::GRPC_STATUS) {
        return response;
    }
    response.map(|body| {
        let frames = stream::unfold(Some(BodyStream::new(body)), |frames| async {
            let mut frames = frames?;
            let frame = frames.next().await.unwrap_or_else(|| Err(Status::unavailable("its answer broke off")));
            let goes_on = frame.as_ref().is_ok_and(Frame::is_data);
            Some((frame, goes_on.then_some(frames)))
        });
        Body::new(StreamBody::new(frames.fuse()))
    })
}
