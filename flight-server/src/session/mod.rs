//! Who is calling: sessions that last from one call to the next, with or without credentials or cookies.
//!
//! Every call that names no session is offered a token. The session is stored only once that token comes back,
//! so a client that ignores tokens costs nothing between its calls.

pub mod headers;
pub mod options;
mod token;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use paimon_query::{Access, Engine, Session};
use parking_lot::Mutex;
use tonic::Code;

use self::token::{Signer, Token};
use crate::auth::{Authenticator, Identity, refused};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::registry::{Id, Registry};

const FOREIGN_TOKEN: &str =
    "The token is not one that this server issued. No authentication is configured, so connect without it";

struct State {
    token: Token,
    user: Arc<str>,
    session: Session,
    /// The settings that headers last asked for.
    applied: tokio::sync::Mutex<Vec<(String, String)>>,
}

/// The session of one call.
#[derive(Clone)]
pub struct Caller {
    state: Arc<State>,
    /// `None` on a server without logins.
    identity: Option<Arc<Identity>>,
    /// The token that the client has yet to learn, unless it has just sent one back.
    new_token: Option<Arc<str>>,
    settings: Vec<(String, String)>,
}

impl Caller {
    pub fn id(&self) -> Id {
        self.state.token.id
    }

    /// The owner of whatever this call leaves on the server.
    pub fn user(&self) -> &Arc<str> {
        &self.state.user
    }

    pub fn new_token(&self) -> Option<Arc<str>> {
        self.new_token.clone()
    }

    /// The SQL session, with this call's headers in effect.
    ///
    /// Drivers repeat their headers on every call. Only a change in them is applied, or it would undo each `USE`.
    pub async fn session(&self) -> Result<&Session> {
        let session = &self.state.session;
        if !self.settings.is_empty() {
            let mut applied = self.state.applied.lock().await;
            if *applied != self.settings {
                applied.clear();
                for (name, value) in &self.settings {
                    options::set(session, name, Some(value)).await?;
                }
                applied.clone_from(&self.settings);
            }
        }
        Ok(session)
    }

    /// The session for listing catalogs and their contents, which headers cannot affect.
    pub fn session_for_metadata(&self) -> &Session {
        &self.state.session
    }

    /// Refuses to change a session that the client's next call would not find.
    pub fn require_lasting_session(&self) -> Result<()> {
        if self.new_token.is_none() {
            return Ok(());
        }
        Err(Error::new(
            Code::FailedPrecondition,
            "This statement changes the session, but the client sent no session token or cookie, so its next call \
             would not see the change. Send back the `authorization` header of a response, log in with a user \
             name and password, or send the `catalog`, `database` or setting as a header on every call",
        ))
    }
}

pub struct Sessions {
    engine: Arc<Engine>,
    authenticator: Option<Authenticator>,
    signer: Signer,
    timeout: Duration,
    open: Registry<State>,
    /// Tokens that would otherwise pass for new ones.
    closed: Registry<Token>,
    /// Tokens issued before this may belong to an evicted session. The lock also orders opening and closing.
    forgotten_before: Mutex<u64>,
}

impl Sessions {
    pub fn new(engine: Arc<Engine>, limits: &Limits, authenticator: Option<Authenticator>) -> Self {
        Self {
            engine,
            authenticator,
            signer: Signer::new(),
            timeout: limits.session_timeout,
            open: Registry::new("sessions", limits.max_sessions, limits.session_timeout),
            closed: Registry::new("closed sessions", limits.max_sessions, limits.session_timeout),
            forgotten_before: Mutex::new(0),
        }
    }

    /// Finds the session that a request names, or starts one if it names none.
    ///
    /// A handshake starts one whatever the request names, which is how a client recovers from an expired session.
    pub async fn identify(&self, request: &HeaderMap, client: Option<SocketAddr>, handshake: bool) -> Result<Caller> {
        let named = headers::session_token(request).filter(|_| !handshake);
        let resumed = named.map(|text| self.decode(text)).transpose()?;
        let identity = match &self.authenticator {
            Some(authenticator) => {
                let earlier = resumed.as_ref().and_then(|(_, identity)| identity.clone());
                Some(authenticate(authenticator, request, client, earlier).await?)
            }
            None if named.is_none() && !handshake && headers::foreign_token(request).is_some() => {
                return Err(refused(FOREIGN_TOKEN));
            }
            None => None,
        };
        let (access, identity) = (self.access(identity.as_ref())?, identity.map(Arc::new));
        let settings = headers::settings(request)?;
        Ok(match resumed {
            Some((token, _)) => {
                Caller { state: self.resume(token, access, client)?, identity, new_token: None, settings }
            }
            None => {
                let token = self.signer.issue();
                let new_token = Some(self.signer.encode(token, identity.as_deref()).into());
                Caller { state: self.start(token, access, client), identity, new_token, settings }
            }
        })
    }

    /// What the user of a long call is granted by now. Fails if its login has ended.
    pub fn current_access(&self, caller: &Caller) -> Result<Access> {
        self.access(caller.identity.as_deref())
    }

    fn access(&self, identity: Option<&Identity>) -> Result<Access> {
        match self.authenticator.as_ref().zip(identity) {
            Some((authenticator, identity)) => authenticator.access(identity),
            None => Ok(Access::unrestricted()),
        }
    }

    /// Stores the caller's session without waiting for its token to come back.
    pub fn keep(&self, caller: &Caller) -> Result<()> {
        if caller.new_token.is_none() {
            return Ok(());
        }
        self.store(caller.state.clone(), &mut self.forgotten_before.lock())
    }

    pub fn close(&self, caller: &Caller) -> Result<()> {
        let token = caller.state.token;
        let mut forgotten_before = self.forgotten_before.lock();
        if let Some(evicted) = self.closed.insert(caller.user(), token.id, Arc::new(token))? {
            forget(*evicted, &mut forgotten_before);
        }
        self.open.remove(token.id);
        Ok(())
    }

    pub fn sweep(&self) {
        self.open.sweep();
        self.closed.sweep();
    }

    fn start(&self, token: Token, access: Access, client: Option<SocketAddr>) -> Arc<State> {
        let user = access.user().clone();
        Arc::new(State { token, user, session: self.engine.session(access, client), applied: Default::default() })
    }

    fn decode(&self, text: &str) -> Result<(Token, Option<Identity>)> {
        let unknown =
            || refused("The session is unknown: it began on another server, or before a restart. Connect again");
        self.signer.decode(text).ok_or_else(unknown)
    }

    fn resume(&self, token: Token, access: Access, client: Option<SocketAddr>) -> Result<Arc<State>> {
        let user = access.user().clone();
        if let Some(state) = self.open.get(&user, token.id) {
            state.session.set_access(access);
            return Ok(state);
        }
        let mut forgotten_before = self.forgotten_before.lock();
        // Another call with the same token may have stored the session meanwhile.
        if let Some(state) = self.open.get(&user, token.id) {
            state.session.set_access(access);
            return Ok(state);
        }
        if self.closed.get(&user, token.id).is_some() {
            return Err(refused("The session was closed. Connect again"));
        }
        // A session that expired has a token older than the timeout, so it cannot pass for a new one.
        if self.signer.age(token) > self.timeout || token.issued < *forgotten_before {
            return Err(refused("The session has expired. Connect again"));
        }
        let state = self.start(token, access, client);
        self.store(state.clone(), &mut forgotten_before)?;
        Ok(state)
    }

    fn store(&self, state: Arc<State>, forgotten_before: &mut u64) -> Result<()> {
        if let Some(evicted) = self.open.insert(&state.user, state.token.id, state.clone())? {
            forget(evicted.token, forgotten_before);
        }
        Ok(())
    }
}

/// `earlier` is the login that the request's session token carries. A fresh JWT beside it outlasts that login.
async fn authenticate(
    authenticator: &Authenticator,
    request: &HeaderMap,
    client: Option<SocketAddr>,
    earlier: Option<Identity>,
) -> Result<Identity> {
    match (headers::credential(request)?, earlier) {
        (None, Some(earlier)) => Ok(earlier),
        (Some(credential), Some(earlier)) if credential.claimed_user() == earlier.user => Ok(earlier),
        (Some(credential), earlier) => {
            authenticator.log_in(credential, client, earlier.as_ref().map(|earlier| earlier.user.as_str())).await
        }
        (None, None) => Err(refused("This server needs a login: a user name and password, an API token or a JWT")),
    }
}

fn forget(token: Token, forgotten_before: &mut u64) {
    *forgotten_before = (token.issued + 1).max(*forgotten_before);
}
