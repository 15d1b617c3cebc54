//! Reaching a server, and proving who we are.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

use crate::error::{Error, Result, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Lets the server send several batches ahead while the caller works on one.
const STREAM_WINDOW: u32 = 16 << 20;

/// Certificates in PEM. Giving any turns TLS on.
#[derive(Clone, Default)]
pub struct Tls {
    /// Trusted instead of the system's authorities.
    pub authority: Option<Vec<u8>>,
    /// The client's certificate and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

/// Not `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub enum Credentials {
    None,
    Password {
        user: String,
        password: String,
    },
    /// An API token or a JWT.
    Token(String),
}

impl Credentials {
    pub(super) fn header(&self) -> Result<Option<AsciiMetadataValue>> {
        let text = match self {
            Self::None => return Ok(None),
            Self::Password { user, password } => format!("Basic {}", STANDARD.encode(format!("{user}:{password}"))),
            Self::Token(token) => format!("Bearer {}", token.trim()),
        };
        text.parse().map(Some).map_err(|_| Error::Input("The token holds a character that no token has".to_owned()))
    }
}

/// Connects to `HOST:PORT`, `grpc://HOST:PORT` or `grpc+tls://HOST:PORT`.
pub async fn connect(address: &str) -> Result<Channel> {
    connect_with(address, Tls::default()).await
}

pub async fn connect_with(address: &str, tls: Tls) -> Result<Channel> {
    let failed = |cause: String| Error::Connect { address: address.to_owned(), cause };
    let (secure, authority) = match address.split_once("://") {
        None => (false, address),
        Some(("grpc" | "grpc+tcp" | "http", authority)) => (false, authority),
        Some(("grpc+tls" | "https", authority)) => (true, authority),
        Some((scheme, _)) => return Err(failed(format!("{scheme}:// is not supported; write HOST:PORT"))),
    };
    let secure = secure || tls.authority.is_some() || tls.identity.is_some();
    let mut endpoint = Endpoint::from_shared(format!("{}://{authority}", if secure { "https" } else { "http" }))
        .ok()
        .filter(|endpoint| endpoint.uri().port().is_some())
        .ok_or_else(|| failed("write the address as HOST:PORT".to_owned()))?;
    if secure {
        endpoint = endpoint.tls_config(tls.into_config()).map_err(|error| failed(root_cause(&error)))?;
    }
    endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(4 * STREAM_WINDOW)
        .max_frame_size(1 << 20)
        .connect()
        .await
        .map_err(|error| failed(root_cause(&error)))
}

impl Tls {
    fn into_config(self) -> ClientTlsConfig {
        let config = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
        let config = match self.authority {
            Some(authority) => config.ca_certificate(Certificate::from_pem(authority)),
            None => config.with_native_roots(),
        };
        match self.identity {
            Some((certificate, key)) => config.identity(Identity::from_pem(certificate, key)),
            None => config,
        }
    }
}
