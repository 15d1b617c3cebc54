//! The steps of a commit one by one, for a transaction, which plans many changes and publishes them as one.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::folders::new_buckets;
use super::plan::{Verdict, plan};
use super::precedence::Claim;
use super::publish::{Outcome, publish};
use super::{Change, DEFAULT_TIMEOUT, Failure, LONGEST_PAUSE_MILLIS, RETRIES_BEFORE_CLAIM, snapshot};
use crate::spec::{CommitKind, FileKind, IndexManifestEntry, ManifestEntry, Snapshot};
use crate::write::{Layout, NewFiles, Staged};
use crate::{Error, Result, Table};

/// What one state of a table differs by from the one before.
#[derive(Debug, Default)]
pub(crate) struct Effect {
    pub entries: Vec<ManifestEntry>,
    pub changelog: Vec<ManifestEntry>,
    /// All index files, unless they stay as they are.
    pub index: Option<Vec<IndexManifestEntry>>,
    /// Whether it replaces partitions or hides rows.
    pub overwrites: bool,
}

pub(crate) enum Published {
    Yes,
    /// The table moved on, and is untouched by this attempt.
    No,
    Unknown(Error),
}

/// What `change` does to `latest`, with its new indexes in `files`. `None` if its files have to be written again.
pub(crate) async fn effect_of(change: &Change, latest: Option<&Snapshot>, files: &NewFiles) -> Result<Option<Effect>> {
    let Verdict::Fits(mut plan) = plan(change, latest).await? else { return Ok(None) };
    let overwrites = !matches!(change.replaced, super::Replaced::Nothing) || !plan.vectors.new.is_empty();
    let index = snapshot::write_indexes(&change.staged.layout().table, &mut plan, files).await?;
    Ok(Some(Effect { entries: plan.entries, changelog: plan.changelog, index, overwrites }))
}

/// The snapshot after `parent` that has this effect, with its manifests in `files`.
pub(crate) async fn snapshot_of(
    table: &Table,
    parent: Option<&Snapshot>,
    effect: Effect,
    files: &NewFiles,
) -> Result<Snapshot> {
    // Planning no change still checks that the table's schema takes rows of the writer's.
    let nothing = Change::new(Staged::empty(Layout::new(table.clone())?));
    let Verdict::Fits(mut plan) = plan(&nothing, parent).await? else {
        return Err(Error::internal("a change without files was overtaken"));
    };
    if effect.overwrites || effect.entries.iter().any(|entry| entry.kind == FileKind::Delete) {
        plan.kind = CommitKind::Overwrite;
    }
    plan.new_buckets = new_buckets(&effect.entries, |_, _| false);
    (plan.entries, plan.changelog, plan.kept_indexes) = (effect.entries, effect.changelog, effect.index);
    snapshot::prepare(table, parent, plan, files).await
}

/// An error means that the table is as it was.
pub(crate) async fn publish_snapshot(
    table: &Table,
    parent: Option<&Snapshot>,
    snapshot: &Snapshot,
    files: &NewFiles,
) -> Result<Published> {
    match publish(table, parent, snapshot, [files; 2], &|| true).await {
        Ok(Outcome::Published) => Ok(Published::Yes),
        Ok(Outcome::Lost) => Ok(Published::No),
        Err(Failure::Clean(error)) => Err(error),
        Err(unknown) => Ok(Published::Unknown(unknown.into())),
    }
}

pub(crate) fn unknown_outcome(cause: Error) -> Error {
    Failure::Unknown(cause).into()
}

/// How long a commit contends with other processes.
pub(crate) fn timeout(table: &Table) -> Result<Duration> {
    Ok(table.schema().options.duration("commit.timeout")?.unwrap_or(DEFAULT_TIMEOUT))
}

/// The tries of one commit that other processes keep getting ahead of.
pub(crate) struct Contention {
    started: Instant,
    losses: u32,
    claims: HashMap<String, Claim>,
}

impl Contention {
    pub fn start() -> Self {
        Self { started: Instant::now(), losses: 0, claims: HashMap::new() }
    }

    /// Waits before the next try on `table`, or fails if there have been enough.
    pub async fn lost(&mut self, table: &Table) -> Result<()> {
        let max_retries = table.schema().options.parse("commit.max-retries")?.unwrap_or(u32::MAX);
        if self.losses >= max_retries || self.started.elapsed() > timeout(table)? {
            let (name, limits) = (table.name(), "'commit.max-retries' and 'commit.timeout'");
            return Err(Error::conflict(format!("other writers kept table {name} busy beyond {limits}")));
        }
        self.losses += 1;
        if self.losses >= RETRIES_BEFORE_CLAIM
            && !self.claims.contains_key(table.metadata_dir())
            && let Some(claim) = Claim::try_take(table).await
        {
            self.claims.insert(table.metadata_dir().to_owned(), claim);
        }
        let longest = LONGEST_PAUSE_MILLIS.min(1 << self.losses.min(16));
        tokio::time::sleep(Duration::from_millis(rand::random_range(0..=longest))).await;
        Ok(())
    }
}
