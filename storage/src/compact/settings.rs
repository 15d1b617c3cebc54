//! The table options that steer compaction, with Java's defaults.

use std::time::Duration;

use super::expiry::Expiry;
use crate::merge::MergeRules;
use crate::spec::{BucketMode, TableSchema};
use crate::write::target_file_bytes;
use crate::{Error, Result};

/// When a compaction writes a changelog.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) enum Producer {
    Never,
    /// As rows leave level 0.
    Lookup,
    /// As rows reach the top level.
    FullCompaction,
}

#[derive(Debug, Clone)]
pub(super) struct Settings {
    pub rules: MergeRules,
    pub keyed: bool,
    /// Whether the order of an append table's files is part of its contents.
    pub ordered: bool,
    pub write_only: bool,
    /// Whether a write is acknowledged only after its compaction.
    pub awaited: bool,
    pub target_file_bytes: i64,
    pub rewrites_all: bool,
    pub full_every_commits: Option<usize>,

    pub trigger_runs: usize,
    pub stop_runs: usize,
    pub top_level: i32,
    pub size_amplification_percent: i64,
    pub size_ratio_percent: i64,
    pub empties_level_zero: bool,
    pub optimization_interval: Option<Duration>,
    pub expiry: Option<Expiry>,

    pub producer: Producer,
    /// The columns that must differ for an update to enter the changelog, if any must.
    pub compared_columns: Option<Vec<usize>>,

    pub min_files: usize,
    pub deleted_ratio: f64,
}

impl Settings {
    pub fn new(schema: &TableSchema) -> Result<Self> {
        let (options, rules, keyed) = (&schema.options, MergeRules::new(schema)?, schema.has_primary_key());
        let flag = |key| Ok::<_, Error>(options.parse(key)?.unwrap_or(false));
        let number = |key| Ok::<_, Error>(options.parse::<i32>(key)?.map(i64::from));
        let count = |key| Ok::<_, Error>(number(key)?.map(|count| count.max(1) as usize));
        let producer = match options.parse::<String>("changelog-producer")?.as_deref() {
            Some("lookup") if keyed => Producer::Lookup,
            Some("full-compaction") if keyed => Producer::FullCompaction,
            _ => Producer::Never,
        };
        let trigger_runs = count("num-sorted-run.compaction-trigger")?.unwrap_or(5);
        let top_level = count("num-levels")?.map_or(trigger_runs, |levels| levels - 1) as i32;
        if keyed && top_level < 1 {
            return Err(Error::invalid("option 'num-levels' must be at least 2"));
        }
        let mut compared_columns = None;
        if flag("changelog-producer.row-deduplicate")? {
            let ignored = options.list("changelog-producer.row-deduplicate-ignore-fields");
            let counts = |column: &usize| !ignored.contains(&schema.fields[*column].name.as_str());
            compared_columns = Some((0..schema.fields.len()).filter(counts).collect());
        }
        let always_full = (producer == Producer::FullCompaction).then_some(1);
        Ok(Self {
            keyed,
            ordered: schema.bucket_mode()? != BucketMode::Unaware,
            write_only: options.parse("write-only")?.map_or_else(|| flag("write.compaction-skip"), Ok)?,
            awaited: rules.lookup || flag("commit.force-compact")?,
            target_file_bytes: target_file_bytes(schema)?.min(i64::MAX as u64 / 4) as i64,
            rewrites_all: flag("compaction.force-rewrite-all-files")?,
            full_every_commits: count("full-compaction.delta-commits")?.or(always_full),
            trigger_runs,
            stop_runs: count("num-sorted-run.stop-trigger")?.unwrap_or(trigger_runs + 3).max(trigger_runs),
            top_level,
            size_amplification_percent: number("compaction.max-size-amplification-percent")?.unwrap_or(200),
            size_ratio_percent: number("compaction.size-ratio")?.unwrap_or(1),
            empties_level_zero: rules.lookup || flag("compaction.force-up-level-0")?,
            optimization_interval: options.duration("compaction.optimization-interval")?,
            expiry: Expiry::new(schema)?,
            producer,
            compared_columns,
            min_files: count("compaction.min.file-num")?.unwrap_or(5).max(2),
            deleted_ratio: options.parse("compaction.delete-ratio-threshold")?.unwrap_or(0.2),
            rules,
        })
    }

    /// Files below this size are worth rewriting. It is under the target, which a full file can just miss.
    pub fn small_file_bytes(&self) -> i64 {
        self.target_file_bytes / 10 * 7
    }
}
