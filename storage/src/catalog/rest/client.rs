//! HTTP to a REST catalog: paths, the bearer token, retries, paging, and the server's errors as ours.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::spec::Options;
use crate::{Error, ErrorKind, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Dropping or rolling back a large table keeps a server busy.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(60);
const RETRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_PAGES: usize = 100_000;
const PAGE_SIZE: &str = "1000";

/// A request that did not succeed.
#[derive(Debug)]
pub(super) struct Failure {
    pub error: Error,
    /// What the server says is missing or taken, such as `TABLE`.
    pub resource: Option<String>,
    /// Whether the server may have acted on it all the same.
    pub in_doubt: bool,
    worth_retrying: bool,
}

impl Failure {
    pub fn is(&self, kind: ErrorKind) -> bool {
        self.error.kind() == kind
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Refusal {
    message: Option<String>,
    resource_type: Option<String>,
}

#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::Client,
    catalog: String,
    /// Up to `/v1`, and then the server's prefix.
    base: Url,
    headers: HeaderMap,
    token: Option<String>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("catalog", &self.catalog).finish_non_exhaustive()
    }
}

pub(super) fn server_url(options: &Options) -> Result<Url> {
    let uri = options.get("uri").ok_or_else(|| Error::invalid("'uri' is not set"))?.trim();
    // Java takes a bare host for plain HTTP.
    let url = Url::parse(&if uri.contains("://") { uri.to_owned() } else { format!("http://{uri}") }).ok();
    url.filter(|url| {
        matches!(url.scheme(), "http" | "https") && url.query().is_none() && url.authority().find('@').is_none()
    })
    .ok_or_else(|| Error::invalid("'uri' must be like http://HOST:PORT or https://HOST/PATH"))
}

pub(super) fn headers(options: &Options) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut add = |key: &str, name: Option<HeaderName>, value: &str| {
        let pair = name.zip(HeaderValue::from_str(value).ok());
        let (name, mut value) = pair.ok_or_else(|| Error::invalid(format!("'{key}' is not a valid HTTP header")))?;
        value.set_sensitive(true);
        headers.insert(name, value);
        Ok::<_, Error>(())
    };
    for (key, value) in &options.0 {
        if let Some(name) = key.strip_prefix("header.") {
            add(key, name.parse().ok(), value)?;
        }
    }
    if let Some(token) = options.get("token") {
        add("token", Some(AUTHORIZATION), &format!("Bearer {token}"))?;
    }
    Ok(headers)
}

impl Client {
    pub fn new(catalog: &str, options: &Options) -> Result<Self> {
        let base = joined(&server_url(options)?, &["v1"]);
        // A redirect would take the token and the other headers to a server that nobody configured.
        let mut http =
            reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).redirect(reqwest::redirect::Policy::none());
        if base.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        Ok(Self {
            http: http.build().map_err(|error| Error::new(ErrorKind::Io, root_cause(&error)))?,
            catalog: catalog.to_owned(),
            base,
            headers: headers(options)?,
            token: options.get("token").filter(|token| !token.is_empty()).map(str::to_owned),
        })
    }

    /// The client for all calls after the first, given the options that the server has added to.
    pub fn configured(self, options: &Options) -> Result<Self> {
        let base = joined(&self.base, options.get("prefix").filter(|prefix| !prefix.is_empty()).as_slice());
        let mut headers = headers(options)?;
        headers.extend(self.headers.get(AUTHORIZATION).map(|ours| (AUTHORIZATION, ours.clone())));
        Ok(Self { base, headers, ..self })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<T, Failure> {
        let mut url = joined(&self.base, path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        self.decode(&self.send(Method::GET, url, None).await?)
    }

    /// `None` if the server does not have it.
    pub async fn find<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>> {
        match self.get(path, &[]).await {
            Err(failure) if failure.is(ErrorKind::NotFound) => Ok(None),
            other => Ok(Some(other?)),
        }
    }

    /// The names of all pages, sorted. Each page holds them under the last word of the path.
    pub async fn list(&self, path: &[&str]) -> Result<Vec<String>> {
        let (mut names, mut tokens, mut token) = (Vec::new(), HashSet::new(), None::<String>);
        loop {
            let mut query = vec![("maxResults", PAGE_SIZE)];
            query.extend(token.as_deref().map(|token| ("pageToken", token)));
            let page: Value = self.get(path, &query).await?;
            let listed = path.last().and_then(|&key| page[key].as_array());
            names.extend(listed.into_iter().flatten().filter_map(Value::as_str).map(str::to_owned));
            token = page["nextPageToken"].as_str().filter(|next| !next.is_empty()).map(str::to_owned);
            match &token {
                None => break,
                Some(next) if tokens.insert(next.clone()) && tokens.len() < MAX_PAGES => {}
                Some(_) => return Err(self.failure(ErrorKind::Io, "its pages never end").error),
            }
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    pub async fn post(&self, path: &[&str], body: &Value) -> Result<Vec<u8>, Failure> {
        self.send(Method::POST, joined(&self.base, path), Some(body.to_string())).await
    }

    pub async fn delete(&self, path: &[&str]) -> Result<(), Failure> {
        self.send(Method::DELETE, joined(&self.base, path), None).await.map(drop)
    }

    pub fn decode<T: DeserializeOwned>(&self, answer: &[u8]) -> Result<T, Failure> {
        serde_json::from_slice(answer).map_err(|error| match error.to_string() {
            message if message.contains("is not supported") => self.failure(ErrorKind::Unsupported, &message),
            // The parser's own words may quote a token.
            _ => Failure {
                in_doubt: true,
                ..self.failure(ErrorKind::Io, "its answer is not that of a Paimon REST catalog")
            },
        })
    }

    /// A change is sent again only if the server cannot have acted on it.
    async fn send(&self, method: Method, url: Url, body: Option<String>) -> Result<Vec<u8>, Failure> {
        let mut retries = 0;
        loop {
            match self.send_once(&method, &url, &body).await {
                Err(failure)
                    if retries < RETRIES && failure.worth_retrying && (method == Method::GET || !failure.in_doubt) => {}
                outcome => return outcome,
            }
            tokio::time::sleep(FIRST_PAUSE * (1 << retries)).await;
            retries += 1;
        }
    }

    async fn send_once(&self, method: &Method, url: &Url, body: &Option<String>) -> Result<Vec<u8>, Failure> {
        let timeout = if method == Method::GET { READ_TIMEOUT } else { CHANGE_TIMEOUT };
        let mut request = self.http.request(method.clone(), url.clone()).headers(self.headers.clone()).timeout(timeout);
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
        }
        let broken = |error: reqwest::Error| {
            let cause = format!("cannot reach {}: {}", url.origin().ascii_serialization(), root_cause(&error));
            let sent = !error.is_connect();
            Failure {
                in_doubt: sent,
                worth_retrying: sent && !error.is_timeout(),
                ..self.failure(ErrorKind::Io, &cause)
            }
        };
        let mut response = request.send().await.map_err(broken)?;
        let mut answer = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if answer.len() + chunk.len() > MAX_ANSWER_BYTES {
                let cause = format!("its answer is longer than {} MiB", MAX_ANSWER_BYTES >> 20);
                return Err(Failure { in_doubt: true, ..self.failure(ErrorKind::ResourceExhausted, &cause) });
            }
            answer.extend_from_slice(&chunk);
        }
        if response.status().is_success() { Ok(answer) } else { Err(self.refusal(response.status(), &answer)) }
    }

    fn refusal(&self, status: StatusCode, answer: &[u8]) -> Failure {
        let Refusal { message, resource_type } = serde_json::from_slice(answer).unwrap_or_default();
        let kind = match status.as_u16() {
            400 => ErrorKind::InvalidInput,
            401 | 403 => ErrorKind::PermissionDenied,
            404 => ErrorKind::NotFound,
            409 => ErrorKind::AlreadyExists,
            405 | 501 => ErrorKind::Unsupported,
            _ => ErrorKind::Io,
        };
        let cause = match message.filter(|message| !message.is_empty()) {
            _ if status == StatusCode::UNAUTHORIZED => "its server does not accept the 'token'".to_owned(),
            Some(message) => format!("{message:.2000}"),
            None => format!("its server answered {status}"),
        };
        Failure {
            resource: resource_type,
            in_doubt: kind == ErrorKind::Io && status != StatusCode::TOO_MANY_REQUESTS,
            worth_retrying: matches!(status.as_u16(), 429 | 502..=504),
            ..self.failure(kind, &cause)
        }
    }

    fn failure(&self, kind: ErrorKind, cause: &str) -> Failure {
        let cause = self.token.as_ref().map_or_else(|| cause.to_owned(), |token| cause.replace(token, "******"));
        let error = Error::new(kind, format!("REST catalog `{}`: {cause}", self.catalog));
        Failure { error, resource: None, in_doubt: false, worth_retrying: false }
    }
}

/// Java decodes each part as a form field, in which `+` is a space, so `+` is escaped too.
fn joined(base: &Url, parts: &[&str]) -> Url {
    let mut path = base.path().trim_end_matches('/').to_owned();
    for part in parts {
        path.push('/');
        path.extend(
            form_urlencoded::byte_serialize(part.as_bytes()).map(|piece| if piece == "+" { "%20" } else { piece }),
        );
    }
    let mut url = base.clone();
    url.set_path(&path);
    url
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
