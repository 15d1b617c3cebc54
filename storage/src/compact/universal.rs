//! Universal compaction: which sorted runs of a primary-key bucket to merge, and into which level.
//!
//! The choices are Java's, so that a table has the same shape whoever compacts it. Each file of level 0 is a run,
//! and so is each level above. A unit is always the newest runs, and always ends above level 0.

use std::cmp::Reverse;

use super::Strategy;
use super::bucket::{Bucket, level, size, total_size};
use super::settings::Settings;
use crate::scan::SplitFile;

/// A merge holds about a page of each column of each run, or all of a small file.
const RUN_MEMORY_BYTES: i64 = 4 << 20;
const FILE_OVERHEAD_BYTES: i64 = 64 << 10;
/// Level 0 is merged in steps, the oldest files first, if its runs would hold more than this.
const LEVEL_ZERO_MEMORY_BYTES: i64 = 128 << 20;

#[derive(Debug, Clone)]
pub(super) struct Unit {
    pub files: Vec<SplitFile>,
    pub level: i32,
    /// Whether `level` is the bucket's top one.
    pub to_top: bool,
    /// Whether newer files of level 0 are left for another step.
    pub partial: bool,
}

/// From the newest run to the oldest.
fn sorted_runs(bucket: &Bucket) -> Vec<Vec<SplitFile>> {
    let mut files = bucket.files.clone();
    files.sort_by_key(|file| (level(file), Reverse(file.entry.file.max_sequence_number)));
    files.chunk_by(|a, b| level(a) > 0 && level(a) == level(b)).map(<[_]>::to_vec).collect()
}

pub(super) fn run_count(bucket: &Bucket) -> usize {
    sorted_runs(bucket).len()
}

pub(super) fn pick(settings: &Settings, bucket: &Bucket, strategy: Strategy) -> Option<Unit> {
    let mut runs = sorted_runs(bucket);
    let mut memory = 0;
    let too_many = runs.iter().rposition(|run| {
        memory += if level(&run[0]) == 0 { size(&run[0]).clamp(FILE_OVERHEAD_BYTES, RUN_MEMORY_BYTES) } else { 0 };
        memory > LEVEL_ZERO_MEMORY_BYTES
    });
    runs.drain(..too_many.map_or(0, |newest_left| newest_left + 1));

    let top = settings.top_level.max(bucket.highest_level());
    let shapes: Vec<Run> = runs.iter().map(|run| Run { level: level(&run[0]), bytes: total_size(run) }).collect();
    let count = match strategy {
        Strategy::Minor if !is_due_for_optimization(settings, bucket, top) => count_to_merge(settings, &shapes)?,
        _ => runs.len(),
    };
    let (count, level) = output(&shapes, count, top);
    Some(Unit { files: runs[..count].concat(), level, to_top: level == top, partial: too_many.is_some() })
}

fn is_due_for_optimization(settings: &Settings, bucket: &Bucket, top: i32) -> bool {
    settings.optimization_interval.is_some_and(|interval| {
        let at_top = bucket.files.iter().filter(|file| level(file) == top);
        let last = at_top.filter_map(|file| file.entry.file.creation_time_millis).max();
        last.is_none_or(|last| i128::from(chrono::Utc::now().timestamp_millis() - last) > interval.as_millis() as i128)
    })
}

#[derive(Debug, Clone, Copy)]
struct Run {
    level: i32,
    bytes: i64,
}

/// How many of the newest runs the triggers ask to merge.
fn count_to_merge(settings: &Settings, runs: &[Run]) -> Option<usize> {
    let bytes = |runs: &[Run]| runs.iter().map(|run| i128::from(run.bytes)).sum::<i128>();
    // Takes in each next run that is not much larger than those before it together.
    let grown = |count: usize| {
        let mut taken = bytes(&runs[..count]);
        let similar = runs[count..].iter().take_while(|next| {
            let fits = taken * i128::from(100 + settings.size_ratio_percent) >= i128::from(next.bytes) * 100;
            taken += i128::from(next.bytes);
            fits
        });
        count + similar.count()
    };
    if runs.len() >= settings.trigger_runs {
        let (newer, oldest) = runs.split_at(runs.len() - 1);
        if bytes(newer) * 100 > bytes(oldest) * i128::from(settings.size_amplification_percent) {
            return Some(runs.len());
        }
        if let similar @ 2.. = grown(1) {
            return Some(similar);
        }
        if runs.len() > settings.trigger_runs {
            return Some(grown(runs.len() - settings.trigger_runs + 1));
        }
    }
    let at_level_zero = runs.iter().take_while(|run| run.level == 0).count();
    (settings.empties_level_zero && at_level_zero > 0).then(|| grown(at_level_zero))
}

/// The level for the first `count` runs: just below the next run. Where that is level 0, more runs have to join.
fn output(runs: &[Run], count: usize, top: i32) -> (usize, i32) {
    let above_zero = runs[count..].iter().position(|run| run.level > 0).map(|offset| count + offset);
    match above_zero {
        Some(next) if next == count && runs[next].level > 1 => (count, runs[next].level - 1),
        Some(next) if next + 1 < runs.len() => (next + 1, runs[next].level),
        _ => (runs.len(), top),
    }
}
