//! JSON Web Tokens, checked against the public keys of an identity provider.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::Args;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation};
use parking_lot::Mutex;
use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::{Identity, Proof, refused};
use crate::Fatal;
use crate::error::Result;

const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
/// A token with an unknown key suggests a rotation, but anyone can send one.
const UNKNOWN_KEY_REFRESH_INTERVAL: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
const CLOCK_SKEW_SECONDS: u64 = 30;

#[derive(Args)]
pub struct JwtArgs {
    /// Accept JWTs signed by these keys: an https URL or a file
    #[arg(long, value_name = "URL")]
    jwks: Option<String>,
    /// The `iss` that a JWT must have
    #[arg(long, value_name = "TEXT")]
    jwt_issuer: Option<String>,
    /// The `aud` that a JWT must have
    #[arg(long, value_name = "TEXT")]
    jwt_audience: Option<String>,
    /// The claim that names the user
    #[arg(long, value_name = "CLAIM", default_value = "sub")]
    jwt_user_claim: String,
    /// The claim that lists the user's groups
    #[arg(long, value_name = "CLAIM", default_value = "groups")]
    jwt_groups_claim: String,
}

/// Each with its id, if it has one.
type Keys = Vec<(Option<String>, DecodingKey)>;

pub struct Verifier {
    source: String,
    issuer: String,
    audience: String,
    user_claim: String,
    groups_claim: String,
    keys: Mutex<Arc<Keys>>,
    last_fetch: tokio::sync::Mutex<Instant>,
}

impl Verifier {
    pub async fn open(args: JwtArgs) -> Result<Option<Self>, Fatal> {
        let (source, issuer, audience) = match (args.jwks, args.jwt_issuer, args.jwt_audience) {
            (None, None, None) => return Ok(None),
            (Some(source), Some(issuer), Some(audience)) => (source, issuer, audience),
            _ => return Err("--jwks, --jwt-issuer and --jwt-audience must be given together".into()),
        };
        let keys = fetch(&source).await.map_err(|error| format!("Cannot read the keys of --jwks: {error}"))?;
        Ok(Some(Self {
            source,
            issuer,
            audience,
            user_claim: args.jwt_user_claim,
            groups_claim: args.jwt_groups_claim,
            keys: Mutex::new(Arc::new(keys)),
            last_fetch: Instant::now().into(),
        }))
    }

    pub async fn verify(&self, token: &str) -> Result<Identity> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| refused("The token is neither an API token nor a JWT"))?;
        let fits = |(id, key): &&(Option<String>, DecodingKey)| {
            key.family() == header.alg.family() && (header.kid.is_none() || *id == header.kid)
        };
        let is_known = self.keys.lock().iter().any(|key| fits(&key));
        self.refresh(is_known).await;

        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, CLOCK_SKEW_SECONDS);
        let keys = self.keys.lock().clone();
        let mut outcomes =
            keys.iter().filter(fits).map(|(_, key)| jsonwebtoken::decode::<Value>(token, key, &validation));
        match outcomes
            .find(|outcome| !matches!(outcome, Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature)))
        {
            Some(Ok(decoded)) => self.identity(&decoded.claims),
            Some(Err(error)) => Err(refused(match error.kind() {
                ErrorKind::ExpiredSignature => "The JWT has expired".to_owned(),
                ErrorKind::ImmatureSignature => "The JWT is not valid yet".to_owned(),
                ErrorKind::InvalidIssuer => "The JWT is from another issuer".to_owned(),
                ErrorKind::InvalidAudience => "The JWT is for another audience".to_owned(),
                _ => format!("The JWT is not valid: {error}"),
            })),
            None => Err(refused("The JWT is not signed by a key that this server trusts")),
        }
    }

    fn identity(&self, claims: &Value) -> Result<Identity> {
        let user = claims[&self.user_claim].as_str().filter(|user| !user.is_empty());
        let user =
            user.ok_or_else(|| refused(format!("The JWT has no claim `{}` to name its user", self.user_claim)))?;
        let groups = match &claims[&self.groups_claim] {
            Value::Array(groups) => groups.iter().filter_map(Value::as_str).map(str::to_owned).collect(),
            other => other.as_str().map(str::to_owned).into_iter().collect(),
        };
        let expires = claims["exp"].as_f64().unwrap_or_default() as u64;
        Ok(Identity { user: user.to_owned(), proof: Proof::Jwt { expires, groups } })
    }

    /// While the provider is down, the last keys stay in force. A caller whose key is known never waits in line.
    async fn refresh(&self, key_is_known: bool) {
        let (turn, interval) = match key_is_known {
            true => (self.last_fetch.try_lock().ok(), REFRESH_INTERVAL),
            false => (Some(self.last_fetch.lock().await), UNKNOWN_KEY_REFRESH_INTERVAL),
        };
        let Some(mut last_fetch) = turn.filter(|last_fetch| last_fetch.elapsed() >= interval) else { return };
        *last_fetch = Instant::now();
        match fetch(&self.source).await {
            Ok(keys) => *self.keys.lock() = Arc::new(keys),
            Err(error) => tracing::error!(error = ?error.to_string(), "Cannot refresh the keys of --jwks"),
        }
        *last_fetch = Instant::now();
    }
}

pub fn is_jwt(text: &str) -> bool {
    jsonwebtoken::decode_header(text).is_ok()
}

pub fn has_expired(expires: u64) -> bool {
    expires.saturating_add(CLOCK_SKEW_SECONDS) < jsonwebtoken::get_current_timestamp()
}

async fn fetch(source: &str) -> Result<Keys, Fatal> {
    #[derive(Deserialize)]
    struct KeySet {
        keys: Vec<Value>,
    }
    let content =
        if source.contains("://") { download(source.parse()?).await? } else { tokio::fs::read(source).await? };
    let set: KeySet = serde_json::from_slice(&content)?;
    // Providers also list keys for other uses. A symmetric key would let any reader of the set sign.
    let keys: Keys = (set.keys.into_iter().filter_map(|key| serde_json::from_value::<Jwk>(key).ok()))
        .filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption))
        .filter_map(|key| Some((key.common.key_id.clone(), DecodingKey::from_jwk(&key).ok()?)))
        .filter(|(_, key)| key.family() != AlgorithmFamily::Hmac)
        .collect();
    if keys.is_empty() { Err("there is no RSA, EC or Ed25519 signing key".into()) } else { Ok(keys) }
}

async fn download(url: Url) -> Result<Vec<u8>, Fatal> {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    if url.scheme() != "https" && !is_loopback {
        return Err("the URL must start with https://, or anyone on the way could swap the keys".into());
    }
    let client = reqwest::Client::builder().timeout(FETCH_TIMEOUT).https_only(!is_loopback).build()?;
    Ok(client.get(url).send().await?.error_for_status()?.bytes().await?.into())
}
