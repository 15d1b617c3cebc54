//! A worker: it runs the stages that it is sent, on tables that it opens through its own catalogs.

use std::sync::Arc;

use datafusion_distributed::{DistributedExt, Worker, WorkerQueryContext};
use paimon_storage::Table;
use paimon_storage::catalog::Catalog;
use paimon_storage::names::same_name;
use paimon_storage::portable::PortableTable;

use super::Network;
use super::channel::Channels;
use super::codec::Codec;
use super::members::introduction;
use crate::engine::executor::{Executor, Joins};
use crate::{Error, Result};

pub(super) struct Tables(Vec<Arc<dyn Catalog>>);

impl Tables {
    pub async fn open(&self, table: &PortableTable) -> Result<Table> {
        let (catalog, database, name) = table.key();
        let opened = match self.0.iter().find(|own| same_name(own.name(), catalog)) {
            Some(catalog) => table.open(catalog.as_ref()).await.map_err(Error::from),
            None => Err(Error::not_found("it has no such catalog")),
        };
        opened.map_err(|error| error.context(format!("A worker cannot open `{catalog}.{database}.{name}`")))
    }
}

pub(crate) fn worker(executor: &Executor, catalogs: Vec<Arc<dyn Catalog>>, network: Arc<dyn Network>) -> Worker {
    let (tables, state) = (Arc::new(Tables(catalogs)), executor.state(Joins::Hashing));
    let execution = state.config_options().execution.clone();
    let session = move |WorkerQueryContext { mut builder, .. }| {
        let config = builder.config().get_or_insert_default();
        let options = &mut config.options_mut().execution;
        *options = datafusion::config::ExecutionOptions { batch_size: options.batch_size, ..execution.clone() };
        config.set_extension(tables.clone());
        let builder = builder.with_distributed_channel_resolver(Channels(network.clone()));
        std::future::ready(Ok(builder.with_distributed_user_codec(Codec::default()).build()))
    };
    Worker::from_session_builder(session)
        .with_runtime_env(state.runtime_env().clone())
        .with_version(introduction(state.config().target_partitions()))
}
