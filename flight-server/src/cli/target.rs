//! Where the shell and the loader run their statements, and as whom.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::{env, fs};

use clap::Args;
use paimon_flight_client::{Credentials, Tls};

use super::DEFAULT_ADDRESS;
use super::engine::EngineArgs;
use crate::Fatal;

/// Secrets come from the environment, since other users of a machine can read a command line.
const PASSWORD_VARIABLE: &str = "PAIMON_FLIGHT_PASSWORD";
const TOKEN_VARIABLE: &str = "PAIMON_FLIGHT_TOKEN";

#[derive(Args)]
#[command(mut_group(EngineArgs::GROUP, |group| group.requires("warehouse")))]
pub struct Target {
    /// The server to connect to; grpc+tls://HOST:PORT for TLS
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    pub server: String,
    /// Log in as this user, with the password in PAIMON_FLIGHT_PASSWORD or typed. Without it, the API token or JWT in
    /// PAIMON_FLIGHT_TOKEN is used, if set
    #[arg(long, short, value_name = "NAME", conflicts_with = "warehouse")]
    user: Option<String>,
    /// Use TLS, and trust this certificate authority instead of the system's
    #[arg(long, value_name = "FILE", conflicts_with = "warehouse")]
    tls_ca: Option<PathBuf>,
    /// Use TLS, and show this client certificate
    #[arg(long, value_name = "FILE", conflicts_with = "warehouse", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The key of the client certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Open this warehouse directly instead of connecting to a server
    #[arg(long, value_name = "DIR", conflicts_with = "server")]
    pub warehouse: Option<String>,
    #[command(flatten)]
    pub engine: EngineArgs,
}

impl Target {
    pub fn tls(&self) -> Result<Tls, Fatal> {
        let read = |path: &Path| fs::read(path).map_err(|error| format!("Cannot read {}: {error}", path.display()));
        let pem = |path: &Option<PathBuf>| path.as_deref().map(read).transpose();
        Ok(Tls { authority: pem(&self.tls_ca)?, identity: pem(&self.tls_cert)?.zip(pem(&self.tls_key)?) })
    }

    pub fn credentials(&self) -> Result<Credentials, Fatal> {
        let Some(user) = self.user.clone() else {
            let token = env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
            return Ok(token.map_or(Credentials::None, Credentials::Token));
        };
        let password = match env::var(PASSWORD_VARIABLE) {
            Ok(password) => password,
            Err(_) if io::stdin().is_terminal() => rpassword::prompt_password(format!("Password for {user}: "))?,
            Err(_) => return Err(format!("--user needs a password: set {PASSWORD_VARIABLE}").into()),
        };
        Ok(Credentials::Password { user, password })
    }
}
