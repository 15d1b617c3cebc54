//! What all sessions of a process share: the catalogs, the caches and the memory pool.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use paimon_storage::catalog::{SPARK_CATALOG, SparkCatalog};
use paimon_storage::names::same_name;
use paimon_storage::{Storage, StorageConfig, catalog};

use super::Session;
use super::catalogs::Catalogs;
use super::conf::Conf;
use super::settings::Settings;
use super::transaction::AllTransactions;
use crate::activity::Activity;
use crate::cluster::{self, Cluster, Compactions};
use crate::engine::executor::Executor;
use crate::{Access, ClusterConfig, Load, Network, Privilege, Result, Supervision};

#[derive(Clone, Default)]
pub struct EngineConfig {
    /// The root of the catalog named `paimon`, unless `conf` gives one.
    pub warehouse: String,
    /// Spark settings: `spark.sql.catalog.NAME.KEY` defines catalogs, and the rest are session defaults.
    pub conf: BTreeMap<String, String>,
    /// Bytes that running queries may hold before they spill.
    pub query_memory: usize,
    pub storage: StorageConfig,
    pub read_only: bool,
    pub supervision: Supervision,
    /// How long a transaction that holds files or snapshots may go without a statement.
    pub transaction_timeout: Option<Duration>,
    /// Set for a coordinator.
    pub cluster: Option<ClusterConfig>,
}

pub struct Engine {
    pub(super) catalogs: Catalogs,
    pub(super) defaults: Arc<Settings>,
    pub(super) executor: Arc<Executor>,
    pub(super) cluster: Option<Arc<Cluster>>,
    pub(super) activity: Arc<Activity>,
    pub(super) read_only: bool,
    pub(super) transactions: AllTransactions,
    storage: Arc<Storage>,
    /// For each table whose rows a statement is changing, the lock that the next one waits on.
    pub(super) turns: parking_lot::Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
}

impl Engine {
    pub async fn open(config: EngineConfig) -> Result<Arc<Self>> {
        let Conf { catalogs: configured, hadoop, mut defaults } = Conf::read(&config.conf, &config.warehouse)?;
        let storage = Storage::new(&config.storage)?;
        let mut catalogs = Vec::new();
        for (name, options) in configured {
            catalogs.push(catalog::open(storage.clone(), &name, options).await?);
        }
        if !catalogs.iter().any(|catalog| same_name(catalog.name(), SPARK_CATALOG)) {
            catalogs.extend(SparkCatalog::open(storage.clone(), &hadoop)?.map(|catalog| Arc::new(catalog) as _));
            catalogs.sort_by(|one, other| one.name().cmp(other.name()));
        }
        let catalogs = Catalogs::new(catalogs);
        let first = catalogs.find(&defaults.catalog)?;
        (defaults.catalog, defaults.database) = (first.name().to_owned(), super::first_database(first.as_ref()));
        let executor = Arc::new(Executor::new(config.query_memory)?);
        let mut cluster = None;
        if let Some(config) = config.cluster {
            let joined = cluster.insert(Cluster::join(config, executor.clone()).await?);
            storage.employ(Compactions(Arc::downgrade(joined)));
        }
        Ok(Arc::new(Self {
            catalogs,
            defaults: Arc::new(defaults),
            executor,
            cluster,
            activity: Activity::new(config.supervision),
            read_only: config.read_only,
            transactions: AllTransactions::new(config.transaction_timeout),
            storage,
            turns: Default::default(),
        }))
    }

    /// The gRPC service of a worker with this engine's catalogs, caches and memory.
    pub fn worker(&self, network: Arc<dyn Network>) -> datafusion_distributed::Worker {
        cluster::worker(&self.executor, self.catalogs.all(), network)
    }

    /// How many workers answer, if this is a coordinator.
    pub fn workers(&self) -> Option<usize> {
        self.cluster.as_ref().map(|cluster| cluster.workers())
    }

    /// Fails the queries that follow a change feed, which would otherwise never end.
    pub fn stop_followers(&self) {
        self.storage.stop_followers();
    }

    /// Ends the background work, leaving no unfinished file behind.
    pub async fn shut_down(&self) {
        self.transactions.expire_after(Duration::ZERO).await;
        self.storage.shut_down().await;
    }

    /// Rolls back the transactions that have been idle for too long.
    pub async fn expire_transactions(&self) {
        self.transactions.expire().await;
    }

    pub fn load(&self) -> Load {
        self.activity.load(self.executor.reserved_bytes(), self.storage.cached_bytes() as usize)
    }

    pub fn session(self: &Arc<Self>, access: Access, client: Option<SocketAddr>) -> Session {
        let (presence, opening) = (self.activity.enter(access, client), Privilege::Read);
        Session {
            engine: self.clone(),
            settings: self.defaults.clone().into(),
            views: Default::default(),
            transactions: Default::default(),
            joined: None,
            current: None,
            presence,
            opening,
            running: None,
            watcher: None,
        }
    }
}
