//! The credential in a request's `authorization` header.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::refused;
use crate::error::Result;

/// Not `Debug`, so that it cannot reach a log.
pub enum Credential {
    Password {
        user: String,
        password: String,
    },
    /// An API token or a JWT.
    Token(String),
}

impl Credential {
    /// From what follows `Basic`. ADBC leaves out the padding.
    pub fn basic(encoded: &str) -> Result<Self> {
        let text =
            STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let (user, password) = (text.as_deref().and_then(|text| text.split_once(':')))
            .ok_or_else(|| refused("Basic credentials must be `user:password` in UTF-8 and Base64"))?;
        Ok(Self::Password { user: user.to_owned(), password: password.to_owned() })
    }

    /// The user whom the caller claims to be, if the credential says so openly.
    pub fn claimed_user(&self) -> &str {
        match self {
            Self::Password { user, .. } => user,
            Self::Token(_) => "",
        }
    }
}
