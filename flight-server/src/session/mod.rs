//! Who is calling: sessions that last from one call to the next, with or without credentials or cookies.
//!
//! Every call that names no session is offered a token. The session is stored only once that token comes back,
//! so a client that ignores tokens costs nothing between its calls.

pub mod headers;
pub mod options;
mod token;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use paimon_query::{Engine, Session};
use parking_lot::Mutex;
use tonic::Code;

use self::token::{Signer, Token, is_session_token};
use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::registry::{Id, Registry};

struct State {
    token: Token,
    session: Session,
    /// The settings that headers last asked for.
    applied: tokio::sync::Mutex<Vec<(String, String)>>,
}

/// The session of one call.
#[derive(Clone)]
pub struct Caller {
    state: Arc<State>,
    /// Whether the client has shown that it sends the token back.
    returning: bool,
    settings: Vec<(String, String)>,
}

impl Caller {
    pub fn id(&self) -> Id {
        self.state.token.id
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
        if self.returning {
            return Ok(());
        }
        Err(Error::new(
            Code::FailedPrecondition,
            "This statement changes the session, but the client sent no session token or cookie, so its next call \
             would not see the change. Send back the `authorization` header of a response, connect with any user \
             name and password, or send the `catalog`, `database` or setting as a header on every call",
        ))
    }
}

pub struct Sessions {
    engine: Arc<Engine>,
    signer: Signer,
    timeout: Duration,
    open: Registry<State>,
    /// Tokens that would otherwise pass for new ones.
    closed: Registry<Token>,
    /// Tokens issued before this may belong to an evicted session. The lock also orders opening and closing.
    forgotten_before: Mutex<u64>,
}

impl Sessions {
    pub fn new(engine: Arc<Engine>, limits: &Limits) -> Self {
        Self {
            engine,
            signer: Signer::new(),
            timeout: limits.session_timeout,
            open: Registry::new("sessions", limits.max_sessions, limits.session_timeout),
            closed: Registry::new("closed sessions", limits.max_sessions, limits.session_timeout),
            forgotten_before: Mutex::new(0),
        }
    }

    /// Finds the session that a request names, or starts one if it names none.
    pub fn identify(&self, request: &HeaderMap) -> Result<Caller> {
        let settings = headers::settings(request)?;
        Ok(match headers::presented_token(request) {
            Some(token) => Caller { state: self.resume(token)?, returning: true, settings },
            None => Caller { state: self.start(self.signer.issue()), returning: false, settings },
        })
    }

    /// Starts a session whatever the request names, which is how a client recovers from an expired one.
    pub fn log_in(&self, request: &HeaderMap) -> Result<Caller> {
        Ok(Caller { state: self.start(self.signer.issue()), returning: false, settings: headers::settings(request)? })
    }

    /// The token that the client has yet to learn, if any.
    pub fn new_token(&self, caller: &Caller) -> Option<String> {
        (!caller.returning).then(|| self.signer.encode(caller.state.token))
    }

    /// Stores the caller's session without waiting for its token to come back.
    pub fn keep(&self, caller: &Caller) -> Result<()> {
        if caller.returning {
            return Ok(());
        }
        self.store(caller.state.clone(), &mut self.forgotten_before.lock())
    }

    pub fn close(&self, caller: &Caller) -> Result<()> {
        let token = caller.state.token;
        let mut forgotten_before = self.forgotten_before.lock();
        if let Some(evicted) = self.closed.insert(token.id, Arc::new(token))? {
            forget(*evicted, &mut forgotten_before);
        }
        self.open.remove(token.id);
        Ok(())
    }

    pub fn sweep(&self) {
        self.open.sweep();
        self.closed.sweep();
    }

    fn start(&self, token: Token) -> Arc<State> {
        Arc::new(State { token, session: self.engine.session(), applied: Default::default() })
    }

    fn resume(&self, text: &str) -> Result<Arc<State>> {
        let refuse = |message| Error::new(Code::Unauthenticated, message);
        let token = self.signer.decode(text).ok_or_else(|| {
            refuse(if is_session_token(text) {
                "The session is unknown: it began on another server, or before a restart. Connect again"
            } else {
                "The token is not one that this server issued. No authentication is configured, so connect without it"
            })
        })?;
        if let Some(state) = self.open.get(token.id) {
            return Ok(state);
        }
        let mut forgotten_before = self.forgotten_before.lock();
        if let Some(state) = self.open.get(token.id) {
            return Ok(state);
        }
        if self.closed.get(token.id).is_some() {
            return Err(refuse("The session was closed. Connect again"));
        }
        // A session that expired has a token older than the timeout, so it cannot pass for a new one.
        if self.signer.age(token) > self.timeout || token.issued < *forgotten_before {
            return Err(refuse("The session has expired. Connect again"));
        }
        let state = self.start(token);
        self.store(state.clone(), &mut forgotten_before)?;
        Ok(state)
    }

    fn store(&self, state: Arc<State>, forgotten_before: &mut u64) -> Result<()> {
        if let Some(evicted) = self.open.insert(state.token.id, state)? {
            forget(evicted.token, forgotten_before);
        }
        Ok(())
    }
}

fn forget(token: Token, forgotten_before: &mut u64) {
    *forgotten_before = (token.issued + 1).max(*forgotten_before);
}
