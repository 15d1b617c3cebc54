//! A REST catalog's options: checking ours, and settling them with the server's.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use tokio::sync::watch;

use super::client::{self, Client};
use super::{DataTokens, RestCatalog};
use crate::catalog::{Catalog, DEFAULT_DATABASE, DEFAULT_DATABASE_OPTION};
use crate::spec::Options;
use crate::{Error, ErrorKind, Result, Storage};

pub(in crate::catalog) const OPTIONS: &[&str] =
    &["uri", "token", "token.provider", "prefix", "header.*", DATA_TOKENS, "dlf.*"];
const DATA_TOKENS: &str = "data-token.enabled";
const KEPT_DATA_TOKENS: usize = 1024;

#[derive(Deserialize)]
struct Config {
    defaults: Option<BTreeMap<String, Option<String>>>,
    overrides: Option<BTreeMap<String, Option<String>>>,
}

/// Finds what is wrong with a catalog's options, without asking its server.
pub(in crate::catalog) fn check(options: &Options) -> Result<()> {
    check_signing(options)?;
    if options.get("token.provider").is_some() && options.get("token").is_none_or(str::is_empty) {
        return Err(Error::invalid("'token' is not set"));
    }
    options.parse::<bool>(DATA_TOKENS)?;
    client::server_url(options)?;
    client::headers(options).map(drop)
}

fn check_signing(options: &Options) -> Result<()> {
    let provider = options.get("token.provider").map(|provider| provider.trim().to_ascii_lowercase());
    let has_keys = options.0.keys().any(|key| key.starts_with("dlf."));
    match provider.as_deref() {
        Some("bear" | "bearer") => Ok(()),
        None if !has_keys => Ok(()),
        None | Some("dlf") => {
            Err(Error::unsupported("DLF request signing is not supported; use 'token.provider' = 'bear'"))
        }
        Some(_) => Err(Error::unsupported("a 'token.provider' other than 'bear' is not supported")),
    }
}

impl RestCatalog {
    pub async fn connect(storage: Arc<Storage>, name: &str, ours: &Options) -> Result<Self> {
        let client = Client::new(name, ours)?;
        let warehouse = ours.get("warehouse").map(|warehouse| ("warehouse", warehouse));
        let Config { defaults, overrides } =
            client.get(&["config"], warehouse.as_slice()).await.map_err(|failure| {
                // Whatever is not found here, it is not the table that the user asked for.
                let lost = failure.is(ErrorKind::NotFound);
                let hint = || Error::new(ErrorKind::Io, format!("{}; check 'uri' and 'warehouse'", failure.error));
                if lost { hint() } else { failure.error.clone() }
            })?;
        let set = |theirs: Option<BTreeMap<String, Option<String>>>| {
            theirs.into_iter().flatten().filter_map(|(key, value)| Some((key, value?)))
        };
        let options = Options(set(defaults).chain(ours.0.clone()).chain(set(overrides)).collect());
        if options.get("token.provider").is_some() {
            check_signing(&options)?;
        }
        let data_tokens = options.parse(DATA_TOKENS)?.unwrap_or(false);
        let catalog = Self {
            name: name.into(),
            io: storage.file_io(&options),
            storage,
            client: Arc::new(client.configured(&options)?),
            options: Arc::new(options),
            data_tokens: data_tokens.then(|| Arc::new(DataTokens::new(KEPT_DATA_TOKENS))),
            abandoned: watch::Sender::new(0),
        };
        // Spark creates it too. A token that may not is still worth serving.
        let first = catalog.options.get(DEFAULT_DATABASE_OPTION).unwrap_or(DEFAULT_DATABASE);
        if catalog.database(first).await.is_err_and(|error| error.kind() == ErrorKind::NotFound)
            && let Err(error) = catalog.create_database(first, BTreeMap::new()).await
        {
            tracing::warn!(%error, "the catalog has no default database");
        }
        Ok(catalog)
    }
}
