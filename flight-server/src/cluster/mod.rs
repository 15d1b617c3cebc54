//! The network between a coordinator and its workers: where they are, TLS, and the secret that every call carries.

mod channels;
mod service;

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use channels::Channels;
use clap::Args;
use http::HeaderValue;
use paimon_query::{ClusterConfig, Network};
pub use service::WorkerService;
use url::Url;

use crate::Fatal;

const SECRET_VARIABLE: &str = "PAIMON_FLIGHT_CLUSTER_SECRET";

/// Flags of a coordinator.
#[derive(Args)]
pub struct WorkersArgs {
    /// Workers for large queries, writes and compactions. A name stands for all of its addresses
    #[arg(long, value_name = "HOST:PORT,…", value_delimiter = ',')]
    workers: Vec<String>,
    /// Work on fewer stored rows than this stays on this server
    #[arg(long, value_name = "N", default_value = "2000000")]
    worker_min_rows: usize,
}

/// Flags of every process that calls workers, which workers do too.
#[derive(Args)]
pub struct ClusterArgs {
    /// A file with the secret that the coordinators and workers share, in place of PAIMON_FLIGHT_CLUSTER_SECRET
    #[arg(long, value_name = "FILE")]
    cluster_secret_file: Option<PathBuf>,
    /// Reach workers over TLS, trusting these authorities
    #[arg(long, value_name = "FILE")]
    worker_tls_ca: Option<PathBuf>,
}

/// How this process protects its calls.
pub struct Protection {
    /// Its certificate chain and key, for a worker that asks.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub behind_tls_proxy: bool,
}

/// Not `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Secret(HeaderValue);

impl Secret {
    fn new(text: &str) -> Result<Self, Fatal> {
        // Hashed, so that any text makes a valid header.
        let mut header = HeaderValue::from_str(&format!("Bearer {}", blake3::hash(text.as_bytes()).to_hex()))?;
        header.set_sensitive(true);
        Ok(Self(header))
    }

    /// blake3 compares hashes in constant time.
    fn is(&self, header: &HeaderValue) -> bool {
        blake3::hash(header.as_bytes()) == blake3::hash(self.0.as_bytes())
    }
}

impl ClusterArgs {
    pub fn secret(&self) -> Result<Secret, Fatal> {
        let text = match &self.cluster_secret_file {
            Some(path) => {
                fs::read_to_string(path).map_err(|error| format!("Cannot read {}: {error}", path.display()))?
            }
            None => env::var(SECRET_VARIABLE).unwrap_or_default(),
        };
        if text.trim().is_empty() {
            return Err(format!(
                "A cluster needs a secret: set {SECRET_VARIABLE} or --cluster-secret-file, alike on all of its servers"
            )
            .into());
        }
        Secret::new(text.trim())
    }

    pub fn network(&self, workers: Vec<Url>, protection: Protection) -> Result<Arc<dyn Network>, Fatal> {
        Ok(Arc::new(Channels::new(workers, self.secret()?, self.worker_tls_ca.clone(), protection)?))
    }
}

impl WorkersArgs {
    /// `None` without workers.
    pub async fn config(self, cluster: &ClusterArgs, protection: Protection) -> Result<Option<ClusterConfig>, Fatal> {
        let listed = self.workers.iter().map(|address| address.trim()).filter(|address| !address.is_empty());
        let has_authority = cluster.worker_tls_ca.is_some();
        let workers: Vec<Url> =
            listed.map(|address| parse_address(address, has_authority)).collect::<Result<_, _>>()?;
        if workers.is_empty() {
            return Ok(None);
        }
        for worker in &workers {
            channels::check_protected(worker, &channels::resolve(worker).await.unwrap_or_default(), &protection)?;
        }
        Ok(Some(ClusterConfig { network: cluster.network(workers, protection)?, min_rows: self.worker_min_rows }))
    }
}

fn parse_address(address: &str, has_authority: bool) -> Result<Url, Fatal> {
    let wrong = || format!("Write each of --workers as HOST:PORT or grpc+tls://HOST:PORT, not `{address}`");
    let (scheme, authority) = address.split_once("://").unwrap_or(("grpc", address));
    let scheme = match scheme.to_ascii_lowercase().as_str() {
        "grpc" | "grpc+tcp" | "http" if !has_authority => channels::PLAIN,
        "grpc" | "grpc+tcp" | "http" | "grpc+tls" | "https" => channels::SECURE,
        _ => return Err(wrong().into()),
    };
    let url = Url::parse(&format!("{scheme}://{}", authority.trim_end_matches('/'))).ok();
    Ok(url
        .filter(|url| url.port().is_some() && url.username().is_empty() && url.path().is_empty())
        .ok_or_else(wrong)?)
}
