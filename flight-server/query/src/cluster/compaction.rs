//! Large compactions on the workers. Each bucket goes to the worker that also scans it.

use std::sync::{Arc, Weak};

use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::DistributedLeafExec;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use paimon_storage::compact::{Crew, Report, Round};

use super::errand::{Errand, ErrandExec, reports};
use super::members::Roster;
use super::{Cluster, placement};
use crate::engine::executor::Joins;
use crate::{BatchStream, Error, ErrorKind, Result};

/// Weak, because the cluster's tables hold the storage that holds this.
pub(crate) struct Compactions(pub Weak<Cluster>);

impl Crew for Compactions {
    fn compact(&self, round: &Round) -> Option<BoxStream<'static, paimon_storage::Result<Report>>> {
        let cluster = self.0.upgrade().filter(|cluster| round.rows() >= cluster.min_rows)?;
        let roster = Some(cluster.members.roster()).filter(|roster| !roster.workers.is_empty())?;
        let batches = start(&cluster, roster.clone(), round).unwrap_or_else(|error| stream::iter([Err(error)]).boxed());
        let reported =
            batches.and_then(|batch| async move { Ok(stream::iter(reports(&batch)?).map(Ok)) }).try_flatten();
        let judged = reported.or_else(move |error: Error| {
            let (cluster, before) = (cluster.clone(), roster.workers.clone());
            async move {
                cluster.members.refresh().await;
                let has_lost_worker =
                    error.kind() == ErrorKind::Unavailable && cluster.members.roster().workers != before;
                Err(if has_lost_worker { paimon_storage::Error::conflict(error) } else { error.into() })
            }
        });
        Some(judged.boxed())
    }
}

fn start(cluster: &Cluster, roster: Roster, round: &Round) -> Result<BatchStream> {
    let errand =
        |tasks: Vec<usize>| ErrandExec::plan(Arc::new(Errand::Compact(round.portion(&tasks)?)), Vec::new(), None);
    let shares = placement::divide(&round.table, &round.splits, &roster.workers);
    let errands: Vec<_> = shares.into_iter().map(errand).collect::<Result<_>>()?;
    let leaf = Arc::new(DistributedLeafExec::try_new(errands[0].clone(), errands)?);
    let (outing, schema) = (cluster.planner.outing(roster, Joins::Hashing, Arc::default(), false)?, leaf.schema());
    let batches = async move {
        let plan =
            outing.distribute_errand(leaf).await?.ok_or_else(|| Error::internal("The compaction has no stage"))?;
        Ok::<_, Error>(outing.run(plan, schema))
    };
    Ok(stream::once(batches).try_flatten().boxed())
}
