//! The headers that carry a session and its settings.

use http::header::{AUTHORIZATION, COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue};

use super::token::is_session_token;
use crate::auth::Credential;
use crate::error::{Error, Result};

/// The name that the Flight specification suggests.
const COOKIE_NAME: &str = "arrow_flight_session_id";

/// The token by which a request names its session: the bearer token, or else the cookie.
///
/// JDBC keeps sending a token that its user configured, so a cookie outranks a bearer token that is not ours.
pub fn session_token(headers: &HeaderMap) -> Option<&str> {
    authorizations(headers, "bearer").find(|token| is_session_token(token)).or_else(|| {
        let cookies =
            values(headers, COOKIE).flat_map(|value| value.split(';')).filter_map(|pair| pair.split_once('='));
        cookies.filter(|(name, _)| name.trim() == COOKIE_NAME).map(|(_, value)| value.trim().trim_matches('"')).next()
    })
}

/// A bearer token that is not a session's.
pub fn foreign_token(headers: &HeaderMap) -> Option<&str> {
    // Without a token, flightsql-dbapi sends Python's `None`.
    authorizations(headers, "bearer").find(|&token| token != "None" && !is_session_token(token))
}

pub fn credential(headers: &HeaderMap) -> Result<Option<Credential>> {
    match foreign_token(headers) {
        Some(token) => Ok(Some(Credential::Token(token.to_owned()))),
        None => authorizations(headers, "basic").next().map(Credential::basic).transpose(),
    }
}

fn authorizations<'a>(headers: &'a HeaderMap, scheme: &'static str) -> impl Iterator<Item = &'a str> {
    let all = values(headers, AUTHORIZATION).filter_map(|value| value.split_once(' '));
    all.filter(move |(given, _)| given.eq_ignore_ascii_case(scheme)).map(|(_, content)| content.trim())
}

fn values(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}

/// Offers `token` both ways: ADBC adopts the bearer token, while JDBC and ODBC keep cookies.
pub fn offer_token(headers: &mut HeaderMap, token: &str) {
    for (name, value) in [(AUTHORIZATION, format!("Bearer {token}")), (SET_COOKIE, format!("{COOKIE_NAME}={token}"))] {
        if let Ok(value) = HeaderValue::try_from(value) {
            headers.insert(name, value);
        }
    }
}

/// The session options that a request sets, the catalog ahead of the database that it contains.
pub fn settings(headers: &HeaderMap) -> Result<Vec<(String, String)>> {
    let text = |name: &str| match headers.get(name).filter(|value| !value.is_empty()) {
        Some(value) => str::from_utf8(value.as_bytes())
            .map(Some)
            .map_err(|_| Error::invalid(format!("The header `{name}` is not UTF-8"))),
        None => Ok(None),
    };
    if let (Some(schema), Some(database)) = (text("schema")?, text("database")?)
        && !schema.eq_ignore_ascii_case(database)
    {
        return Err(Error::invalid(format!(
            "The headers `schema` and `database` mean the same thing, but name `{schema}` and `{database}`"
        )));
    }
    let mut spark: Vec<_> =
        headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("spark.")).collect();
    spark.sort_unstable();
    let mut settings = Vec::new();
    for name in ["catalog", "schema", "database"].into_iter().chain(spark) {
        if let Some(value) = text(name)? {
            settings.push((name.to_owned(), value.to_owned()));
        }
    }
    Ok(settings)
}
