//! The committer of each table: a queue, and a task that lives while the queue is not empty.
//!
//! The task outlives the statements that wait for it, so a commit is never cut off half-way.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::precedence::notice_claim;
use super::{Change, Failure, commit, off_the_path};
use crate::compact::Written;
use crate::write::{Base, Buffer, Layout, Staged, Stager};
use crate::{Error, Result, Storage, Table};

/// The most rows, in bytes, that share a commit.
const GROUP_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub(crate) enum Work {
    /// A small append that read nothing. It is routed and numbered only when its turn comes.
    Rows(Arc<Layout>, Buffer),
    Change(Box<Change>),
    /// Is answered when its turn begins, and keeps the turn until the sender is dropped.
    Hold(oneshot::Receiver<()>),
}

type Reply = oneshot::Sender<Result<()>>;

#[derive(Debug, Default)]
pub(crate) struct Committers {
    /// By table location.
    queues: Mutex<HashMap<String, VecDeque<(Work, Reply)>>>,
    /// The paths of the claims that were there when last looked for.
    pub(super) claimed: Mutex<HashSet<String>>,
}

pub(crate) async fn submit(table: &Table, work: Work) -> Result<()> {
    let (reply, outcome) = oneshot::channel();
    let (storage, location) = (table.storage().clone(), table.metadata_dir().to_owned());
    let idle = match storage.committers.queues.lock().entry(location.clone()) {
        Entry::Occupied(mut queue) => {
            queue.get_mut().push_back((work, reply));
            false
        }
        Entry::Vacant(vacant) => {
            vacant.insert([(work, reply)].into());
            true
        }
    };
    if idle {
        let runtime = storage.commit_runtime.clone().unwrap_or_else(tokio::runtime::Handle::current);
        runtime.spawn(Committer { storage, location, retired: false }.run());
    }
    outcome.await.unwrap_or_else(|_| Err(Failure::Unknown(Error::internal("its committer stopped")).into()))
}

/// While it lives, this process commits nothing to a table.
pub(crate) type Hold = oneshot::Sender<()>;

pub(crate) async fn hold(table: &Table) -> Result<Hold> {
    let (hold, released) = oneshot::channel();
    submit(table, Work::Hold(released)).await.map(|()| hold)
}

struct Committer {
    storage: Arc<Storage>,
    location: String,
    retired: bool,
}

enum Turn {
    Group(Arc<Layout>, Vec<(Buffer, Reply)>),
    Single(Box<Change>, Reply),
    Hold(oneshot::Receiver<()>, Reply),
}

impl Committer {
    async fn run(mut self) {
        while let Some(turn) = self.next_turn() {
            match turn {
                Turn::Group(layout, members) => commit_group(&layout, members).await,
                Turn::Hold(released, reply) => {
                    let _ = reply.send(Ok(()));
                    let _ = released.await;
                }
                Turn::Single(change, reply) => {
                    let outcome = commit(*change, &|| !reply.is_closed()).await;
                    acknowledge(outcome, vec![reply]);
                }
            }
        }
    }

    fn next_turn(&mut self) -> Option<Turn> {
        let mut queues = self.storage.committers.queues.lock();
        let queue = queues.get_mut(&self.location)?;
        let (layout, buffer, reply) = match queue.pop_front() {
            Some((Work::Change(change), reply)) => return Some(Turn::Single(change, reply)),
            Some((Work::Hold(released), reply)) => return Some(Turn::Hold(released, reply)),
            Some((Work::Rows(layout, buffer), reply)) => (layout, buffer, reply),
            None => {
                queues.remove(&self.location);
                self.retired = true;
                return None;
            }
        };
        let mut bytes = buffer.bytes();
        let mut members = vec![(buffer, reply)];
        let mut joins = |(work, _): &mut (Work, Reply)| match work {
            Work::Rows(other, buffer) => {
                bytes += buffer.bytes();
                bytes <= GROUP_BYTES && other.table.schema() == layout.table.schema()
            }
            Work::Change(_) | Work::Hold(_) => false,
        };
        while let Some((Work::Rows(_, buffer), reply)) = queue.pop_front_if(&mut joins) {
            members.push((buffer, reply));
        }
        Some(Turn::Group(layout, members))
    }
}

impl Drop for Committer {
    /// If the task dies, those who wait are told, and the next write starts another.
    fn drop(&mut self) {
        if !self.retired {
            self.storage.committers.queues.lock().remove(&self.location);
        }
    }
}

async fn commit_group(layout: &Arc<Layout>, members: Vec<(Buffer, Reply)>) {
    let mut groups = vec![members];
    while let Some(mut members) = groups.pop() {
        members.retain(|(_, reply)| !reply.is_closed());
        if members.is_empty() {
            continue;
        }
        match commit_rows(layout, &members).await {
            // One member may be to blame, or may have left, and must not fail the others.
            Err(Failure::Clean(_)) if members.len() > 1 => {
                let later = members.split_off(members.len() / 2);
                groups.extend([later, members]);
            }
            outcome => acknowledge(outcome, members.into_iter().map(|(_, reply)| reply).collect()),
        }
    }
}

/// Replies from another task, because the compaction that a write may have to wait for needs the committer too.
fn acknowledge(outcome: Result<Written, Failure>, replies: Vec<Reply>) {
    tokio::spawn(async move {
        let outcome = match outcome {
            Ok(written) => follow_up(written).await,
            Err(failure) => Err(Error::from(failure)),
        };
        replies.into_iter().for_each(|reply| drop(reply.send(outcome.clone())));
    });
}

/// What comes between a commit and its acknowledgement. Fails only if the commit's rows stay hidden.
pub(crate) async fn follow_up(written: Written) -> Result<()> {
    let (table, schema_id) = (written.table.clone(), written.snapshot.schema_id);
    let compacted = written.compact().await;
    let upkeep = table.clone();
    let upkeep = async move {
        notice_claim(&upkeep).await;
        crate::maintain::after_commit(&upkeep, schema_id).await;
    };
    // A client may ask for its commit's tag at once.
    match table.schema().options.get("tag.automatic-creation") {
        Some(_) => upkeep.await,
        None => off_the_path(&table, upkeep).await,
    }
    compacted
}

async fn commit_rows(layout: &Arc<Layout>, members: &[(Buffer, Reply)]) -> Result<Written, Failure> {
    let wanted = || members.iter().all(|(_, reply)| !reply.is_closed());
    commit(Change::new(stage_rows(layout, members).await?), &wanted).await
}

async fn stage_rows(layout: &Arc<Layout>, members: &[(Buffer, Reply)]) -> Result<Staged> {
    let empty = || Buffer::new(layout.table.storage().write_budget.reservation());
    let (mut stager, mut rows) =
        (Stager::new(layout.clone(), Base::Latest { headroom: 0 }, 0, CancellationToken::new()), empty());
    for (buffer, _) in members {
        // Folding two statements together can differ from applying them in turn, once rows retract.
        if layout.rules.folds() && rows.rows() > 0 {
            stager = stager.flush(std::mem::replace(&mut rows, empty())).await?;
        }
        buffer.batches().iter().for_each(|batch| rows.push(batch.clone()));
    }
    stager.finish(rows).await
}
