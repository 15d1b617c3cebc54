//! Which workers answer.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use datafusion_distributed::{GetWorkerInfoRequest, WorkerResolver};
use futures::future::join_all;
use parking_lot::Mutex;
use url::Url;

use super::{Network, channel};
use crate::{Error, ErrorKind, Result};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// What a worker says of itself.
pub(super) fn introduction(cores: usize) -> String {
    format!("{}/{cores}", release())
}

/// Plans and the hashes of a shuffle mean the same only within one release, on one kind of processor.
fn release() -> String {
    format!("{} for {}", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH)
}

/// The workers of one attempt. Task `n` of a stage runs on worker `n`.
#[derive(Clone, Default)]
pub(super) struct Roster {
    pub workers: Arc<[Url]>,
    /// Those of the largest worker.
    pub cores: usize,
}

impl WorkerResolver for Roster {
    fn get_urls(&self) -> datafusion::common::Result<Vec<Url>> {
        Ok(self.workers.to_vec())
    }
}

pub(super) struct Members {
    network: Arc<dyn Network>,
    state: Mutex<State>,
}

struct State {
    roster: Roster,
    /// Why each of the others is left out.
    absent: HashMap<Url, String>,
    /// When the probes behind this began.
    asked: Instant,
}

impl Members {
    pub async fn watch(network: Arc<dyn Network>) -> Arc<Self> {
        let state = State { roster: Roster::default(), absent: HashMap::new(), asked: Instant::now() };
        let members = Arc::new(Self { network, state: state.into() });
        members.refresh().await;
        tokio::spawn(keep_fresh(Arc::downgrade(&members)));
        members
    }

    pub fn roster(&self) -> Roster {
        self.state.lock().roster.clone()
    }

    pub async fn refresh(&self) {
        let (asked, mut addresses) = (Instant::now(), self.network.addresses().await);
        addresses.sort();
        addresses.dedup();
        let answers = join_all(addresses.iter().map(|worker| self.cores_of(worker))).await;
        let mut state = self.state.lock();
        if asked < state.asked {
            return;
        }
        let (mut workers, mut absent, mut cores) = (Vec::new(), HashMap::new(), 0);
        for (worker, answer) in addresses.into_iter().zip(answers) {
            match answer {
                Ok(own) => {
                    if !state.roster.workers.contains(&worker) {
                        tracing::info!(worker = worker.authority(), cores = own, "A worker has joined");
                    }
                    cores = cores.max(own);
                    workers.push(worker);
                }
                Err(error) => {
                    if state.absent.get(&worker) != Some(&error.to_string()) {
                        tracing::warn!(worker = worker.authority(), %error, "A worker is left out");
                    }
                    absent.insert(worker, error.to_string());
                }
            }
        }
        // The library sends out no stage of just one task, so a lone worker takes two.
        if let [only] = &workers[..] {
            workers.push(only.clone());
        }
        *state = State { roster: Roster { workers: workers.into(), cores }, absent, asked };
    }

    async fn cores_of(&self, worker: &Url) -> Result<usize> {
        let unusable = |cause: String| Error::new(ErrorKind::Unavailable, cause);
        let ask = async {
            let mut channel = channel::open(self.network.as_ref(), worker).await?;
            Ok::<_, Error>(channel.get_worker_info(GetWorkerInfoRequest {}).await?.version)
        };
        let answer = tokio::time::timeout(PROBE_TIMEOUT, ask).await;
        let answer = answer.map_err(|_| unusable(format!("No answer within {PROBE_TIMEOUT:?}")))??;
        let (theirs, cores) = answer.split_once('/').unwrap_or((&answer, ""));
        let mismatch = || unusable(format!("It runs release {theirs}, and this server {}", release()));
        cores.parse().ok().filter(|_| theirs == release()).ok_or_else(mismatch)
    }
}

async fn keep_fresh(members: Weak<Members>) {
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        let Some(members) = members.upgrade() else { return };
        members.refresh().await;
    }
}
