//! What all sessions of a process share: the catalogs, the caches and the memory pool.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use paimon_storage::catalog::{Catalog, FileSystemCatalog};
use paimon_storage::names::{did_you_mean, same_name};
use paimon_storage::{Storage, StorageConfig};

use super::Session;
use super::settings::Settings;
use crate::engine::executor::Executor;
use crate::{Error, Result};

const DEFAULT_CATALOG: &str = "paimon";
const CATALOG_PREFIX: &str = "spark.sql.catalog.";
const DEFAULT_CATALOG_KEY: &str = "spark.sql.defaultCatalog";
const DEFAULT_MEMORY_LIMIT: usize = 4 << 30;

#[derive(Debug, Clone, Default)]
pub struct EngineConfig {
    /// The root of the catalog named `paimon`, unless `conf` gives one.
    pub warehouse: String,
    /// Spark settings: `spark.sql.catalog.NAME.KEY` defines catalogs, and the rest are session defaults.
    pub conf: BTreeMap<String, String>,
    /// Bytes that running queries may hold before they spill. The default is 4 GiB.
    pub memory_limit: Option<usize>,
    pub storage: StorageConfig,
}

pub struct Engine {
    pub(super) catalogs: Vec<Arc<dyn Catalog>>,
    pub(super) defaults: Arc<Settings>,
    pub(super) executor: Executor,
    storage: Arc<Storage>,
    /// For each table whose rows a statement is changing, the lock that the next one waits on.
    pub(super) turns: parking_lot::Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

impl Engine {
    pub async fn open(config: EngineConfig) -> Result<Arc<Self>> {
        let mut warehouses = BTreeMap::from([(DEFAULT_CATALOG, Some(config.warehouse.as_str()))]);
        let mut defaults = Settings::new(DEFAULT_CATALOG);
        for (key, value) in &config.conf {
            let Some(rest) = key.strip_prefix(CATALOG_PREFIX) else {
                if key != DEFAULT_CATALOG_KEY {
                    defaults.set(key, value)?;
                }
                continue;
            };
            let (name, option) = rest.split_once('.').unwrap_or((rest, ""));
            let warehouse = warehouses.entry(name).or_default();
            match option {
                "warehouse" => *warehouse = Some(value),
                "" if value.starts_with("org.apache.paimon.") => {}
                "metastore" if value.eq_ignore_ascii_case("filesystem") => {}
                // Java's catalog cache; ours is never stale, and has no settings.
                _ if option.starts_with("cache") => {}
                _ => return Err(Error::unsupported(format!("The catalog setting {key}"))),
            }
        }
        let storage = Storage::new(&config.storage)?;
        let mut catalogs: Vec<Arc<dyn Catalog>> = Vec::new();
        for (name, warehouse) in warehouses {
            let warehouse =
                warehouse.ok_or_else(|| Error::invalid(format!("{CATALOG_PREFIX}{name}.warehouse is not set")))?;
            catalogs.push(Arc::new(FileSystemCatalog::open(storage.clone(), name, warehouse).await?));
        }
        if let Some(name) = config.conf.get(DEFAULT_CATALOG_KEY) {
            defaults.catalog = find_catalog(&catalogs, name)?.name().to_owned();
        }
        let executor = Executor::new(config.memory_limit.unwrap_or(DEFAULT_MEMORY_LIMIT))?;
        Ok(Arc::new(Self { catalogs, defaults: Arc::new(defaults), executor, storage, turns: Default::default() }))
    }

    /// Ends the background work, leaving no unfinished file behind.
    pub async fn shut_down(&self) {
        self.storage.shut_down().await;
    }

    pub fn session(self: &Arc<Self>) -> Session {
        Session { engine: self.clone(), settings: self.defaults.clone().into(), watcher: None }
    }
}

pub(super) fn find_catalog(catalogs: &[Arc<dyn Catalog>], name: &str) -> Result<Arc<dyn Catalog>> {
    catalogs.iter().find(|catalog| same_name(catalog.name(), name)).cloned().ok_or_else(|| {
        let hint = did_you_mean(name, catalogs.iter().map(|catalog| catalog.name()));
        Error::not_found(format!("Catalog `{name}` does not exist.{hint}"))
    })
}
