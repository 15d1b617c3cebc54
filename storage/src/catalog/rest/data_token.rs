//! The short-lived store credentials that a server hands out for one table.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::client::Client;
use crate::Result;
use crate::catalog::Identifier;
use crate::io::Credentials;
use crate::spec::Options;

/// A token is renewed an hour before it ends, as in Java, but not before half of its life is over.
const MARGIN_MILLIS: i64 = 3_600_000;
const LEAST_WAIT_MILLIS: i64 = 500;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Token {
    token: BTreeMap<String, String>,
    expires_at_millis: i64,
}

impl Token {
    fn options(&self) -> Options {
        Options(self.token.clone().into_iter().collect())
    }

    fn renewal_millis(&self, now: i64) -> i64 {
        let left = self.expires_at_millis.saturating_sub(now).max(0);
        now + (left - MARGIN_MILLIS).max(left / 2).max(LEAST_WAIT_MILLIS)
    }
}

pub(super) struct DataToken {
    client: Arc<Client>,
    table: Identifier,
    /// With the time at which to ask for the next.
    held: Mutex<Option<(Token, i64)>>,
}

impl DataToken {
    pub fn new(client: Arc<Client>, table: Identifier) -> Self {
        Self { client, table, held: Mutex::default() }
    }
}

impl fmt::Debug for DataToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DataToken").field("table", &self.table).finish_non_exhaustive()
    }
}

#[async_trait]
impl Credentials for DataToken {
    async fn options(&self) -> Result<Options> {
        let now = || chrono::Utc::now().timestamp_millis();
        let mut held = self.held.lock().await;
        if let Some((token, _)) = held.as_ref().filter(|(_, renewal)| now() < *renewal) {
            return Ok(token.options());
        }
        let path = ["databases", &self.table.database, "tables", &self.table.table, "token"];
        let token = match self.client.get::<Token>(&path, &[]).await {
            Ok(token) => token,
            // The old one serves for as long as it lasts.
            Err(failure) => {
                held.take().map(|(old, _)| old).filter(|old| now() < old.expires_at_millis).ok_or(failure)?
            }
        };
        let (options, renewal) = (token.options(), token.renewal_millis(now()));
        *held = Some((token, renewal));
        Ok(options)
    }
}
