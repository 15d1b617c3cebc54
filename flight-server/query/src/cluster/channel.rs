//! Calls to a worker. They carry our own encoding of plans, and a broken connection becomes an error that names it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion_distributed::grpc::create_worker_client;
use datafusion_distributed::{
    ChannelResolver, CoordinatorToWorkerMsg, ExecuteTaskRequest, GetWorkerInfoRequest, GetWorkerInfoResponse,
    MaybeEncoded, ProducerHead, SetPlanRequest, WorkerChannel, WorkerToCoordinatorMsg,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use http::HeaderMap;
use url::Url;

use super::Network;
use super::codec::Codec;
use crate::{Error, ErrorKind};

#[derive(Clone)]
pub(super) struct Channels(pub Arc<dyn Network>);

#[async_trait]
impl ChannelResolver for Channels {
    async fn get_worker_client_for_url(&self, url: &Url) -> Result<Box<dyn WorkerChannel>> {
        Ok(open(self.0.as_ref(), url).await?)
    }
}

pub(super) async fn open(network: &dyn Network, worker: &Url) -> crate::Result<Box<dyn WorkerChannel>> {
    Ok(Box::new(Channel { inner: create_worker_client(network.channel(worker).await?), worker: worker.clone() }))
}

struct Channel {
    inner: Box<dyn WorkerChannel>,
    worker: Url,
}

impl Channel {
    /// What the worker itself reports stays as it is.
    fn blame(&self) -> impl Fn(DataFusionError) -> DataFusionError + use<> {
        let worker = self.worker.clone();
        move |error| {
            let DataFusionError::External(source) = &error else { return error };
            let Some(status) = source.downcast_ref::<tonic::Status>() else { return error };
            let message = format!("The worker at {} failed: {}", worker.authority(), status.message());
            Error::new(ErrorKind::Unavailable, message).into()
        }
    }
}

#[async_trait]
impl WorkerChannel for Channel {
    async fn coordinator_channel(
        &mut self,
        headers: HeaderMap,
        mut request: SetPlanRequest,
        messages: BoxStream<'static, CoordinatorToWorkerMsg>,
        metrics: ExecutionPlanMetricsSet,
        task: &Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<WorkerToCoordinatorMsg>>> {
        if let (MaybeEncoded::Decoded(plan), Some(codec)) = (&mut request.plan, task.session_config().get_extension()) {
            *plan = Codec::seal(&codec, plan.clone())?;
        }
        let answers = self.inner.coordinator_channel(headers, request, messages, metrics, task).await;
        Ok(answers.map_err(self.blame())?.map_err(self.blame()).boxed())
    }

    async fn execute_task(
        &mut self,
        headers: HeaderMap,
        request: ExecuteTaskRequest,
        metrics: ExecutionPlanMetricsSet,
        task: &Arc<TaskContext>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let ExecuteTaskRequest { task_key, target_partition_start: start, target_partition_end: end, producer_head } =
            request;
        // The partitions of one call share a buffer. A merge of sorted ones would wait for ever on one that is behind
        // the others, so those that are gathered get a call each.
        let step = if matches!(producer_head, ProducerHead::None) { 1 } else { (end - start).max(1) };
        let mut all = Vec::new();
        for first in (start..end).step_by(step) {
            let (target_partition_start, target_partition_end, producer_head) =
                (first, first + step, producer_head.clone());
            let request = ExecuteTaskRequest { task_key, target_partition_start, target_partition_end, producer_head };
            let partitions = self.inner.execute_task(headers.clone(), request, metrics.clone(), task).await;
            all.extend(
                partitions.map_err(self.blame())?.into_iter().map(|batches| batches.map_err(self.blame()).boxed()),
            );
        }
        Ok(all)
    }

    async fn get_worker_info(&mut self, request: GetWorkerInfoRequest) -> Result<GetWorkerInfoResponse> {
        self.inner.get_worker_info(request).await.map_err(self.blame())
    }
}
