//! Logins: who a caller is, and what that user is granted now.

mod credential;
mod jwt;
pub mod secret;
mod throttle;
pub mod users;

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use paimon_query::Access;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tonic::Code;

pub use self::credential::Credential;
use self::jwt::{JwtArgs, Verifier};
use self::throttle::Throttle;
use self::users::Users;
use crate::Fatal;
use crate::error::{Error, Result};
use crate::monitor::Metrics;
use crate::watched::Watched;

/// Each check takes a core and 19 MiB for tens of milliseconds.
const CONCURRENT_PASSWORD_CHECKS: usize = 2;

#[derive(Args)]
pub struct AuthArgs {
    /// Users and their grants, as `paimon-flight user` writes them; turns authentication on
    #[arg(long, value_name = "FILE")]
    pub users_file: Option<PathBuf>,
    #[command(flatten)]
    jwt: JwtArgs,
}

/// A user who has logged in. Session tokens carry it, signed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Identity {
    pub user: String,
    proof: Proof,
}

/// What must stay true for a login to last.
#[derive(Clone, Serialize, Deserialize)]
enum Proof {
    /// The users file holds the password or API token with this fingerprint.
    Secret(u64),
    Jwt {
        expires: u64,
        groups: Vec<String>,
    },
}

pub struct Authenticator {
    users: Watched<Users>,
    jwt: Option<Verifier>,
    throttle: Throttle,
    password_checks: Arc<Semaphore>,
    metrics: Arc<Metrics>,
}

impl Authenticator {
    /// `None` if no authentication is configured.
    pub async fn open(args: AuthArgs, metrics: Arc<Metrics>) -> Result<Option<Self>, Fatal> {
        let jwt = Verifier::open(args.jwt).await?;
        let Some(path) = args.users_file else {
            return jwt.map_or(Ok(None), |_| Err("--jwks needs --users-file, which holds the grants".into()));
        };
        let users = Watched::open(vec![path.clone()], move || Users::read(&path))?;
        let password_checks = Arc::new(Semaphore::new(CONCURRENT_PASSWORD_CHECKS));
        Ok(Some(Self { users, jwt, throttle: Throttle::default(), password_checks, metrics }))
    }

    /// `current` is the user of the session that the call continues. Only a new login, or a failure, is audited.
    pub async fn log_in(
        &self,
        credential: Credential,
        client: Option<SocketAddr>,
        current: Option<&str>,
    ) -> Result<Identity> {
        let claimed = credential.claimed_user().to_owned();
        let outcome = self.verify(credential, client.map(|client| client.ip())).await.and_then(|identity| {
            let is_own = current.is_none_or(|user| user == identity.user);
            if is_own { Ok(identity) } else { Err(refused("The session is another user's. Connect again")) }
        });
        match &outcome {
            Ok(_) if current.is_some() => {}
            Ok(identity) => self.metrics.logged_in(&identity.user, client, None),
            Err(error) => self.metrics.logged_in(&claimed, client, Some(error)),
        }
        outcome
    }

    async fn verify(&self, credential: Credential, client: Option<IpAddr>) -> Result<Identity> {
        let token = match credential {
            Credential::Token(token) => token,
            // Some BI tools have no other field for a token.
            Credential::Password { password, .. } if secret::is_api_token(&password) => password,
            Credential::Password { password, .. } if self.jwt.is_some() && jwt::is_jwt(&password) => password,
            Credential::Password { user, password } => return self.verify_password(user, password, client).await,
        };
        // A token cannot be guessed, so a good one is accepted even from an address that is locked out.
        let outcome = match &self.jwt {
            Some(verifier) if !secret::is_api_token(&token) => verifier.verify(&token).await,
            _ => self.verify_api_token(&token),
        };
        if outcome.as_ref().is_err_and(|error| error.code() == Code::Unauthenticated) {
            self.throttle.check(client, "")?;
            self.throttle.record_failure(client, "");
        }
        outcome
    }

    /// Asked at every call, so that a change to the users file reaches open sessions.
    pub fn access(&self, identity: &Identity) -> Result<Access> {
        let users = self.users.get();
        let groups = match &identity.proof {
            Proof::Secret(fingerprint) if users.has_secret(&identity.user, *fingerprint) => &[][..],
            Proof::Secret(_) => return Err(refused("The password or API token of this session was withdrawn")),
            Proof::Jwt { expires, groups } if !jwt::has_expired(*expires) => groups,
            Proof::Jwt { .. } => return Err(refused("The JWT of this session has expired. Connect with a new one")),
        };
        Ok(Access::new(&identity.user, users.grants(&identity.user, groups)))
    }

    fn verify_api_token(&self, token: &str) -> Result<Identity> {
        let hash = secret::hash_api_token(token);
        let user = self.users.get().owner_of_token(&hash).ok_or_else(|| refused("The API token is not valid"))?;
        Ok(Identity { user, proof: Proof::Secret(secret::fingerprint(&hash)) })
    }

    async fn verify_password(&self, user: String, password: String, client: Option<IpAddr>) -> Result<Identity> {
        self.throttle.check(client, &user)?;
        let turn = self.password_checks.clone().acquire_owned().await.map_err(Error::internal)?;
        // Guesses that arrived together all passed the first check.
        self.throttle.check(client, &user)?;
        let hash = self.users.get().password_of(&user);
        let (throttle, name) = (self.throttle.clone(), user.clone());
        // The task counts the failure itself, since a client may hang up rather than wait for it.
        let check = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let is_right = secret::verify_password(&password, hash.as_deref());
            if !is_right {
                throttle.record_failure(client, &name);
            }
            hash.filter(|_| is_right)
        });
        let hash = check.await.map_err(Error::internal)?.ok_or_else(|| refused("Wrong user name or password"))?;
        Ok(Identity { user, proof: Proof::Secret(secret::fingerprint(&hash)) })
    }
}

pub fn refused(message: impl std::fmt::Display) -> Error {
    Error::new(Code::Unauthenticated, message)
}
