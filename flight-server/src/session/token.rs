//! Session tokens. They are signed, so the server can hand one to every stranger and remember none.

use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::auth::Identity;
use crate::registry::Id;

const PREFIX: &str = "pf1-";

#[derive(Clone, Copy)]
pub struct Token {
    pub id: Id,
    /// Microseconds from the start of the server to the making of the token.
    pub issued: u64,
}

/// Its key lives and dies with the process, as the sessions do.
pub struct Signer {
    key: [u8; blake3::KEY_LEN],
    started: Instant,
}

impl Signer {
    pub fn new() -> Self {
        Self { key: rand::random(), started: Instant::now() }
    }

    pub fn issue(&self) -> Token {
        Token { id: rand::random(), issued: self.started.elapsed().as_micros() as u64 }
    }

    pub fn age(&self, token: Token) -> Duration {
        self.started.elapsed().saturating_sub(Duration::from_micros(token.issued))
    }

    pub fn encode(&self, token: Token, identity: Option<&Identity>) -> String {
        let mut bytes = [&token.id.to_le_bytes()[..], &token.issued.to_le_bytes()].concat();
        bytes.extend(identity.and_then(|identity| serde_json::to_vec(identity).ok()).unwrap_or_default());
        bytes.extend(blake3::keyed_hash(&self.key, &bytes).as_bytes());
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(bytes))
    }

    /// Returns the token, and its user if there are logins, provided that this process signed it.
    pub fn decode(&self, text: &str) -> Option<(Token, Option<Identity>)> {
        let bytes = URL_SAFE_NO_PAD.decode(text.strip_prefix(PREFIX)?).ok()?;
        let (content, signature) = bytes.split_last_chunk::<{ blake3::OUT_LEN }>()?;
        // blake3 compares hashes in constant time.
        if blake3::keyed_hash(&self.key, content) != *signature {
            return None;
        }
        let (id, rest) = content.split_first_chunk()?;
        let (issued, identity) = rest.split_first_chunk()?;
        let identity = if identity.is_empty() { None } else { Some(serde_json::from_slice(identity).ok()?) };
        Some((Token { id: Id::from_le_bytes(*id), issued: u64::from_le_bytes(*issued) }, identity))
    }
}

/// Whether `text` claims to be a session token, as opposed to some other system's credential.
pub fn is_session_token(text: &str) -> bool {
    text.starts_with(PREFIX)
}
