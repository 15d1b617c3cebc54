//! The work that a round of compaction has chosen, and doing it on this machine's cores.

use std::sync::Arc;

use futures::StreamExt;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use super::Strategy;
use super::bucket::Bucket;
use super::job::{Job, Outcome};
use super::merge_tree::MergeTree;
use super::pace::Control;
use super::settings::{Producer, Settings};
use super::universal::Unit;
use crate::cores::cores;
use crate::scan::SplitFile;
use crate::write::{Layout, Staged};
use crate::{Error, Result, Table};

#[derive(Clone)]
pub(super) struct Task {
    pub bucket: Arc<Bucket>,
    pub action: Action,
    pub strategy: Strategy,
    pub producer: Producer,
}

#[derive(Clone)]
pub(super) enum Action {
    Merge(Unit),
    Concatenate(Vec<SplitFile>),
}

impl Task {
    /// Those that it replaces.
    pub fn files(&self) -> &[SplitFile] {
        let (Action::Merge(Unit { files, .. }) | Action::Concatenate(files)) = &self.action;
        files
    }

    fn run(self, job: &Job) -> Result<Outcome> {
        job.control.check()?;
        match self.action {
            Action::Merge(unit) => MergeTree::compact(job, &unit, self.strategy, self.producer),
            Action::Concatenate(files) => job.concatenate(files),
        }
    }
}

/// The files to add, and what else came of each task.
pub(super) async fn run_all(table: &Table, tasks: &[Task], control: &Control) -> Result<(Staged, Vec<Outcome>)> {
    let settings = Arc::new(Settings::new(table.schema())?);
    let staged = Arc::new(Staged::empty(Layout::new(table.clone())?));
    // A failure stops the other jobs, and so does a caller that goes away.
    let control = Control { cancelled: control.cancelled.child_token(), ..control.clone() };
    let _stop_on_drop = control.cancelled.clone().drop_guard();
    let jobs = tasks.iter().cloned().enumerate().map(|(index, task)| {
        let (table, settings, staged, control) = (table.clone(), settings.clone(), staged.clone(), control.clone());
        let job = Job { table, settings, bucket: task.bucket.clone(), staged, control, runtime: Handle::current() };
        move || task.run(&job).map(|outcome| (index, outcome))
    });
    let jobs: Vec<_> = jobs.collect();
    let at_once = if control.hurried.is_cancelled() { cores() } else { cores().div_ceil(2) };
    let mut running = futures::stream::iter(jobs).map(spawn_blocking).buffer_unordered(at_once).boxed();
    let mut outcomes: Vec<Outcome> = tasks.iter().map(|_| Outcome::default()).collect();
    let mut failure = None;
    // All jobs end before an error is returned, so that no file appears after the clean-up.
    while let Some(outcome) = running.next().await {
        match outcome.unwrap_or_else(|error| Err(error.into())) {
            Ok((index, outcome)) => outcomes[index] = outcome,
            Err(error) => {
                control.cancelled.cancel();
                failure.get_or_insert(error);
            }
        }
    }
    failure.map_or(Ok(()), Err)?;
    let mut staged = Arc::into_inner(staged).ok_or_else(|| Error::internal("a compaction outlived its jobs"))?;
    for (task, outcome) in tasks.iter().zip(&mut outcomes).filter(|(_, outcome)| !outcome.removed.is_empty()) {
        staged.entries.extend(outcome.added.drain(..).map(|file| task.bucket.entry(file)));
        staged.changelog.extend(outcome.changelog.drain(..).map(|file| task.bucket.entry(file)));
    }
    Ok((staged, outcomes))
}
