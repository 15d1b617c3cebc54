//! Scale-out on `datafusion-distributed`: large queries, writes and compactions run on workers.
//!
//! The coordinator plans, pins snapshots and commits. A worker keeps nothing but caches, so any failure before the
//! first row can be answered by running the work again on those that remain.

mod channel;
mod codec;
mod compaction;
mod errand;
mod members;
mod placement;
mod query;
mod stages;
mod statement;
mod worker;

use std::sync::Arc;

use async_trait::async_trait;
pub(crate) use compaction::Compactions;
use datafusion_distributed::grpc::BoxCloneSyncChannel;
use itertools::Itertools;
use members::Members;
pub(crate) use query::Query;
use stages::Planner;
pub(crate) use statement::Statement;
use url::Url;
pub(crate) use worker::worker;

use crate::Result;
use crate::engine::executor::Executor;

/// How this process finds and reaches workers.
#[async_trait]
pub trait Network: Send + Sync {
    /// Where workers should be now.
    async fn addresses(&self) -> Vec<Url>;

    /// Its calls carry the cluster's secret.
    async fn channel(&self, worker: &Url) -> Result<BoxCloneSyncChannel>;
}

#[derive(Clone)]
pub struct ClusterConfig {
    pub network: Arc<dyn Network>,
    /// Work on fewer stored rows stays on the coordinator.
    pub min_rows: usize,
}

pub(crate) struct Cluster {
    executor: Arc<Executor>,
    members: Arc<Members>,
    planner: Planner,
    min_rows: usize,
}

impl Cluster {
    pub async fn join(config: ClusterConfig, executor: Arc<Executor>) -> Result<Arc<Self>> {
        let planner = Planner::new(&executor, config.network.clone(), config.min_rows)?;
        let members = Members::watch(config.network).await;
        Ok(Arc::new(Self { executor, members, planner, min_rows: config.min_rows }))
    }

    pub fn workers(&self) -> usize {
        self.members.roster().workers.iter().dedup().count()
    }
}
