//! Passwords and API tokens, and the hashes that stand for them in the users file.

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::Fatal;

const API_TOKEN_PREFIX: &str = "pft_";

pub fn hash_password(password: &str) -> Result<String, Fatal> {
    Ok(Argon2::default().hash_password(password.as_bytes()).map_err(|error| error.to_string())?.to_string())
}

pub fn is_password_hash(text: &str) -> bool {
    text.starts_with("$argon2") && PasswordHash::new(text).is_ok()
}

/// Takes as long without a hash, so that the time does not tell which users exist.
pub fn verify_password(password: &str, hash: Option<&str>) -> bool {
    match hash.and_then(|hash| PasswordHash::new(hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        None => {
            let _ = std::hint::black_box(hash_password(password));
            false
        }
    }
}

pub fn new_api_token() -> String {
    format!("{API_TOKEN_PREFIX}{}", URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
}

pub fn is_api_token(text: &str) -> bool {
    text.strip_prefix(API_TOKEN_PREFIX)
        .is_some_and(|rest| URL_SAFE_NO_PAD.decode(rest).is_ok_and(|bytes| bytes.len() == 32))
}

/// A token has 256 random bits, so a fast hash protects it as well as a slow one.
pub fn hash_api_token(token: &str) -> String {
    blake3::hash(token.as_bytes()).to_string()
}

pub fn is_api_token_hash(text: &str) -> bool {
    blake3::Hash::from_hex(text).is_ok()
}

/// Tells one stored hash from another, without giving it away.
pub fn fingerprint(hash: &str) -> u64 {
    let mut bytes = [0; 8];
    blake3::Hasher::new().update(hash.as_bytes()).finalize_xof().fill(&mut bytes);
    u64::from_le_bytes(bytes)
}
