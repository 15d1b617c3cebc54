//! Compaction: fewer and larger files with the same rows, and the changelogs and deletion vectors that come of it.
//!
//! It reads a snapshot, streams each bucket's files into new ones, and commits the exchange like any other change.
//! If another writer got to the same files first, its own are deleted and it starts over.

mod after_write;
mod backlog;
mod bucket;
mod changes;
mod crew;
mod expiry;
mod job;
mod merge_tree;
mod pace;
mod postponed;
mod round;
mod schedule;
mod settings;
mod small_files;
mod task;
mod universal;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub(crate) use after_write::Written;
pub(crate) use backlog::Backlog;
use bucket::BucketId;
pub use crew::{Crew, Portion, Report, Round};
use round::Request;
pub(crate) use schedule::Compactors;

use crate::merge::MergeRules;
use crate::spec::{BinaryRow, Options, SchemaChange, TableSchema};
use crate::{ErrorKind, Result, Table, features};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Strategy {
    /// Every bucket of a primary-key table becomes one sorted run, at the top level.
    #[default]
    Full,
    /// Only what the table's triggers ask for, as after a write. That empties level 0 of a table with lookups.
    Minor,
}

/// A compaction on request. It also runs under `write-only`.
#[derive(Debug, Clone, Default)]
pub struct Compaction {
    pub strategy: Strategy,
    /// `None` is all of them.
    pub partitions: Option<HashSet<BinaryRow>>,
    /// Leaves out the partitions that got a file within this time.
    pub idle_time: Option<Duration>,
    /// These take the place of the table's own options.
    pub options: Options,
}

impl Table {
    pub async fn compact(&self, mut compaction: Compaction) -> Result<()> {
        compaction.options.0.insert("write-only".to_owned(), "false".to_owned());
        let table = self.with_options(&compaction.options);
        features::check_write(table.schema())?;
        settings::Settings::new(table.schema())?;
        let mut buckets = table.chosen_buckets(&compaction).await?;
        let waiting: Vec<_> = buckets.extract_if(|&(_, bucket)| bucket == crate::spec::POSTPONED_BUCKET).collect();
        for (partition, _) in &waiting {
            match postponed::settle(&table, partition).await {
                // Another compaction took the same files, and may have left later ones.
                Err(error) if error.kind() == ErrorKind::Conflict => postponed::settle(&table, partition).await?,
                outcome => outcome?,
            }
        }
        if !waiting.is_empty() {
            let partitions = Some(waiting.into_iter().map(|(partition, _)| partition).collect());
            let placed = table.chosen_buckets(&Compaction { partitions, ..Compaction::default() }).await?;
            buckets.extend(placed.into_iter().filter(|&(_, bucket)| bucket != crate::spec::POSTPONED_BUCKET));
        }
        let request = Request { options: compaction.options, ..Request::new(table, buckets, compaction.strategy) };
        self.storage().compactors.run_now(request).await
    }

    /// Compacts fully if these changes would give the levels another meaning, since one run reads alike under all.
    ///
    /// Deletion vectors hide level 0, and lookups take a folded row above it for the sum of all older ones.
    pub(crate) async fn compact_before(&self, changes: &[SchemaChange]) -> Result<()> {
        let Some(next) = self.schema().changed(changes, self.latest_snapshot().await?.is_some())? else {
            return Ok(());
        };
        features::check_change(self.schema(), &next)?;
        if changes_levels(self.schema(), &next) { self.compact(Compaction::default()).await } else { Ok(()) }
    }

    /// Catches up with the writes that landed between [`Self::compact_before`] and the schema `next`.
    pub(crate) async fn compact_after(&self, next: &TableSchema) -> Result<()> {
        if !changes_levels(self.schema(), next) {
            return Ok(());
        }
        let compacted = self.with_schema(next.clone().into()).compact(Compaction::default()).await;
        compacted.map_err(|error| {
            let cause = "the table is altered, but rows that were written meanwhile need CALL sys.compact";
            crate::Error::new(ErrorKind::Io, format!("{cause}: {error}"))
        })
    }

    async fn chosen_buckets(&self, compaction: &Compaction) -> Result<HashSet<BucketId>> {
        let Some(snapshot) = self.latest_snapshot().await? else { return Ok(HashSet::new()) };
        let is_chosen = |row: &BinaryRow| Ok(compaction.partitions.as_ref().is_none_or(|chosen| chosen.contains(row)));
        let files = self.live_files(&self.data_manifests(&snapshot).await?, is_chosen).await?;
        let mut newest: HashMap<&BinaryRow, Option<i64>> = HashMap::new();
        for entry in &files {
            let time = newest.entry(&entry.partition).or_default();
            *time = entry.file.creation_time_millis.max(*time);
        }
        let now = chrono::Utc::now().timestamp_millis();
        let is_idle = |partition| match (compaction.idle_time, newest[partition]) {
            (Some(idle), Some(newest)) => i128::from(now - newest) >= idle.as_millis() as i128,
            _ => true,
        };
        let idle = files.iter().filter(|entry| is_idle(&entry.partition));
        Ok(idle.map(|entry| (entry.partition.clone(), entry.bucket)).collect())
    }
}

fn changes_levels(now: &TableSchema, next: &TableSchema) -> bool {
    let meaning =
        |schema| MergeRules::new(schema).map(|rules| (rules.hides_level_zero(), rules.lookup && rules.folds()));
    matches!((meaning(now), meaning(next)), (Ok(now), Ok(then)) if now != then)
}

/// The level that a full compaction of a primary-key table writes.
pub(crate) fn top_level(schema: &crate::spec::TableSchema) -> Result<i32> {
    Ok(settings::Settings::new(schema)?.top_level)
}
