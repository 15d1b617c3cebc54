//! Finding what changed after one version of a table, up to and including another.

use crate::spec::CommitKind;
use crate::{Contents, Error, Result, Table, TableView};

/// A value of `incremental-between-scan-mode`, with `auto` resolved.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Delta,
    Changelog,
    Diff,
}

impl Table {
    /// `start` and `end` are two snapshot ids, or two tags, between which the answer is always the difference.
    pub async fn incremental(&self, start: &str, end: &str, scan_mode: Option<&str>) -> Result<TableView> {
        let mode = self.scan_mode(scan_mode)?;
        let backwards =
            || Error::invalid(format!("an incremental read cannot end at '{end}', before its start '{start}'"));
        let tags = (self.tag(start).await?, self.tag(end).await?);
        match (tags, start.trim().parse::<i64>(), end.trim().parse::<i64>()) {
            ((Some(before), Some(after)), ..) if after.snapshot.id < before.snapshot.id => Err(backwards()),
            ((Some(before), Some(after)), ..) => {
                Ok(self.changes(Contents::Difference { before: before.snapshot, after: after.snapshot }))
            }
            (_, Ok(start), Ok(end)) if end < start => Err(backwards()),
            (_, Ok(start), Ok(end)) => self.between_ids(start, end, mode).await,
            ((None, _), Err(_), _) => Err(self.no_such_version(start).await),
            ((_, None), _, Err(_)) => Err(self.no_such_version(end).await),
            _ => Err(Error::invalid(format!(
                "'{start}' and '{end}' must be two tags or two snapshot ids, not one of each"
            ))),
        }
    }

    /// The changes committed after `start` and up to `end`, both in milliseconds since 1970.
    pub async fn incremental_by_time(&self, start: i64, end: i64, scan_mode: Option<&str>) -> Result<TableView> {
        let mode = self.scan_mode(scan_mode)?;
        if end < start {
            return Err(Error::invalid("an incremental read cannot end before its start"));
        }
        let ids = self.snapshot_ids().await?;
        let before = self.count_leading(&ids, |snapshot| snapshot.time_millis <= start).await?;
        let through = self.count_leading(&ids, |snapshot| snapshot.time_millis <= end).await?;
        match ids.get(before..through) {
            // A difference needs a state to start from, so as in Java it starts at the earliest that there is.
            Some(&[first, .., last]) if mode == Mode::Diff && before == 0 => self.between_ids(first, last, mode).await,
            Some(&[_]) if mode == Mode::Diff && before == 0 => Ok(self.changes(Contents::Deltas(Vec::new()))),
            Some(&[first, .., last]) => self.between_ids(first - 1, last, mode).await,
            Some(&[only]) => self.between_ids(only - 1, only, mode).await,
            _ => Ok(self.changes(Contents::Deltas(Vec::new()))),
        }
    }

    async fn between_ids(&self, start: i64, end: i64, mode: Mode) -> Result<TableView> {
        if start == end {
            return Ok(self.changes(Contents::Deltas(Vec::new())));
        }
        let after = self.existing_snapshot(end).await?;
        if mode == Mode::Diff {
            return Ok(self.changes(Contents::Difference { before: self.existing_snapshot(start).await?, after }));
        }
        let mut snapshots = Vec::new();
        for id in start + 1..=end {
            let snapshot = self.existing_snapshot(id).await?;
            // As in Java, an overwrite is not a change, and a compaction has one only in its changelog.
            if snapshot.commit_kind == CommitKind::Append
                || (mode == Mode::Changelog && snapshot.commit_kind != CommitKind::Overwrite)
            {
                snapshots.push(snapshot);
            }
        }
        Ok(self.changes(if mode == Mode::Delta {
            Contents::Deltas(snapshots)
        } else {
            Contents::Changelogs(snapshots)
        }))
    }

    fn scan_mode(&self, name: Option<&str>) -> Result<Mode> {
        let options = &self.schema().options;
        let name = name.or(options.get("incremental-between-scan-mode")).unwrap_or("auto");
        let has_changelog = options.get("changelog-producer").is_some() && !options.is("changelog-producer", "none");
        match name.trim().to_ascii_lowercase().as_str() {
            "auto" if has_changelog => Ok(Mode::Changelog),
            "auto" | "delta" => Ok(Mode::Delta),
            "changelog" => Ok(Mode::Changelog),
            "diff" => Ok(Mode::Diff),
            _ => Err(Error::invalid(format!(
                "option 'incremental-between-scan-mode' must be auto, delta, changelog or diff, not '{name}'"
            ))),
        }
    }

    pub(super) fn changes(&self, contents: Contents) -> TableView {
        TableView { table: self.clone(), contents, audit_log: false }
    }
}
