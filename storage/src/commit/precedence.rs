//! Letting a writer through that keeps losing to others.
//!
//! Commits are optimistic, so a slow statement could lose for ever to a stream of quick ones. After a few losses it
//! *claims* the table with a file, and the writers of all our servers wait until that is gone. A claim is only a
//! request: no commit is any less safe for one that is missed, doubled or left behind.

use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;

use crate::Table;

const LOSSES_BEFORE_CLAIM: u32 = 2;
/// Only writers that heed no claim, such as Java's, can make a statement lose this often.
const MOST_LOSSES: u32 = 50;
/// How often a claim is renewed within the time after which it counts as abandoned.
const RENEWALS: u32 = 4;
const LONGEST_POLL: Duration = Duration::from_millis(25);

tokio::task_local! {
    /// Whether the running statement holds a claim.
    static CLAIMANT: bool;
}

/// Ends when it is dropped.
pub(super) struct Claim {
    table: Table,
    renewal: AbortOnDropHandle<()>,
}

impl Claim {
    /// `None` if another writer has one, or the store fails.
    pub async fn try_take(table: &Table) -> Option<Self> {
        let (table, path, owner) = (table.anchored(), claim_path(table), uuid::Uuid::new_v4());
        if table.io().exists(&path).await.ok()? {
            return None;
        }
        table.io().replace_hint(&path, owner.to_string().into()).await.ok()?;
        table.storage().committers.claimed.lock().insert(path.clone());
        let (io, pause) = (table.io().clone(), table.storage().transaction_lease / RENEWALS);
        let renewal = AbortOnDropHandle::new(tokio::spawn(async move {
            for count in 0u64.. {
                tokio::time::sleep(pause).await;
                if io.exists(&path).await.unwrap_or(false) {
                    let _ = io.replace_hint(&path, format!("{owner} {count}").into()).await;
                }
            }
        }));
        Some(Self { table, renewal })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.renewal.abort();
        self.table.io().discard(&claim_path(&self.table));
    }
}

fn claim_path(table: &Table) -> String {
    format!("{}/.claim", table.snapshot_dir())
}

/// Looks for a claim after a commit, so that no commit waits for the look.
pub(super) async fn notice_claim(table: &Table) {
    let path = claim_path(table);
    if table.io().exists(&path).await.unwrap_or(false) {
        table.storage().committers.claimed.lock().insert(path);
    }
}

/// Waits for the end of a claim that this process knows of, unless the running statement has one itself.
pub(crate) async fn give_way(table: &Table) {
    let (claimed, path) = (&table.storage().committers.claimed, claim_path(table));
    if claimed.lock().contains(&path) && !CLAIMANT.try_with(|&holds| holds).unwrap_or(false) {
        outlast_claim(table).await;
        claimed.lock().remove(&path);
    }
}

/// Waits for one claim only, so that a run of them cannot starve the waiter. No two clocks are compared.
async fn outlast_claim(table: &Table) {
    let (io, path) = (table.io(), claim_path(table));
    let Ok(Some(mut seen)) = io.try_read(&path).await else { return };
    let (mut renewed, mut pause) = (Instant::now(), Duration::from_millis(1));
    while renewed.elapsed() < table.storage().transaction_lease {
        tokio::time::sleep(pause).await;
        pause = LONGEST_POLL.min(pause * 3 / 2);
        match io.try_read(&path).await {
            Ok(Some(now)) if now == seen => {}
            Ok(Some(now)) if owner(&now) == owner(&seen) => (seen, renewed) = (now, Instant::now()),
            _ => return,
        }
    }
    let _ = io.delete(&path).await;
}

fn owner(claim: &[u8]) -> Option<&[u8]> {
    claim.split(|&byte| byte == b' ').next()
}

/// The tries of one statement, which runs again whenever another writer changed what it read.
#[derive(Default)]
pub struct Reruns {
    losses: u32,
    claim: Option<Claim>,
}

impl Reruns {
    /// Runs one try.
    pub async fn run<T>(&self, attempt: impl Future<Output = T>) -> T {
        CLAIMANT.scope(self.claim.is_some(), attempt).await
    }

    /// Takes note of a conflict on `table`, and returns whether to try again.
    pub async fn lost(&mut self, table: &Table) -> bool {
        self.losses += 1;
        if self.claim.is_some() {
            tokio::time::sleep(Duration::from_millis(rand::random_range(0..self.losses).into())).await;
        } else if self.losses >= LOSSES_BEFORE_CLAIM {
            outlast_claim(table).await;
            self.claim = Claim::try_take(table).await;
        }
        self.losses < MOST_LOSSES
    }
}
