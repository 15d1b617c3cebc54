//! TLS and mutual TLS. Each new connection gets the certificates that the files hold then.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::Fatal;
use crate::cluster::Protection;
use crate::watched::Watched;

#[derive(Args)]
pub struct TlsArgs {
    /// The server's certificate chain, in PEM; turns TLS on
    #[arg(long, value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// The key of that certificate, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Accept only clients with a certificate from one of these authorities
    #[arg(long, value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,
    /// Serve beyond loopback without TLS, because a proxy in front provides it
    #[arg(long)]
    pub behind_tls_proxy: bool,
}

impl TlsArgs {
    /// For calls to workers.
    pub fn protection(&self) -> Protection {
        Protection {
            identity: self.tls_cert.clone().zip(self.tls_key.clone()),
            behind_tls_proxy: self.behind_tls_proxy,
        }
    }
}

pub struct Tls(Watched<ServerConfig>);

impl Tls {
    /// `None` if TLS is not configured.
    pub fn open(args: TlsArgs) -> Result<Option<Self>, Fatal> {
        let (chain, key, clients) = match (args.tls_cert, args.tls_key, args.tls_client_ca) {
            (None, None, None) => return Ok(None),
            (Some(chain), Some(key), clients) => (chain, key, clients),
            _ => return Err("TLS needs both --tls-cert and --tls-key".into()),
        };
        let paths = [&chain, &key].into_iter().chain(&clients).cloned().collect();
        Ok(Some(Self(Watched::open(paths, move || configure(&chain, &key, clients.as_deref()))?)))
    }

    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        TlsAcceptor::from(self.0.get()).accept(stream).await
    }
}

fn configure(chain: &Path, key: &Path, clients: Option<&Path>) -> Result<ServerConfig, Fatal> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = match clients {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let mut authorities = RootCertStore::empty();
            for certificate in certificates(path)? {
                authorities.add(certificate).map_err(|error| unusable(path, error))?;
            }
            WebPkiClientVerifier::builder_with_provider(Arc::new(authorities), provider.clone()).build()?
        }
    };
    let private = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| unusable(key, format!("expected a private key in PEM, without a passphrase: {error}")))?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(chain)?, private)
        .map_err(|error| unusable(key, format!("it does not go with {}: {error}", chain.display())))?;
    config.alpn_protocols = vec![b"h2".to_vec()];
    Ok(config)
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Fatal> {
    let all: Vec<_> =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|error| unusable(path, error))?;
    if all.is_empty() { Err(unusable(path, "expected a certificate in PEM")) } else { Ok(all) }
}

fn unusable(path: &Path, cause: impl Display) -> Fatal {
    format!("Cannot use {}: {cause}", path.display()).into()
}
