//! Views of some of a snapshot's files: those that differ from another's, the top level, or a fallback's share.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::scan::{DeletionFile, deletion_files};
use crate::spec::{DataField, ManifestEntry, Snapshot};
use crate::{Contents, Error, Result, Table, TableView, compact, features};

/// A snapshot's files by name, each with its deletion vector.
pub(super) type Files = HashMap<String, (Arc<ManifestEntry>, Option<DeletionFile>)>;

impl Table {
    pub(super) async fn files_by_name(&self, snapshot: &Snapshot) -> Result<Files> {
        let index = self.index_manifest(snapshot).await?;
        let mut vectors = deletion_files(&index);
        let files = self.live_files(&self.data_manifests(snapshot).await?, |_| Ok(true)).await?;
        let named = files.into_iter().map(|entry| {
            let vector = vectors.remove(entry.file.file_name.as_str());
            (entry.file.file_name.clone(), (entry, vector))
        });
        Ok(named.collect())
    }
}

impl TableView {
    pub(super) fn part(&self, snapshot: &Arc<Snapshot>, files: &Files, keep: impl Fn(&ManifestEntry) -> bool) -> Self {
        let names: HashSet<String> = files.iter().filter(|(_, file)| keep(&file.0)).map(|f| f.0.clone()).collect();
        let contents = match names.is_empty() {
            true => Contents::Snapshot(None),
            false => Contents::Files(snapshot.clone(), Arc::new(names)),
        };
        Self { contents, ..self.clone() }
    }

    /// The states before and after a difference, without the rows that their manifests show to be in both.
    pub async fn sides(&self) -> Result<Option<[Self; 2]>> {
        let Contents::Difference { before, after } = &self.contents else { return Ok(None) };
        let (old, new) = (self.table.files_by_name(before).await?, self.table.files_by_name(after).await?);
        Ok(Some(self.differing((before, &old), (after, &new))))
    }

    pub(super) fn differing(
        &self,
        (before, old): (&Arc<Snapshot>, &Files),
        (after, new): (&Arc<Snapshot>, &Files),
    ) -> [Self; 2] {
        let changed = |entry: &ManifestEntry| old.get(&entry.file.file_name) != new.get(&entry.file.file_name);
        let entries = old.values().chain(new.values()).map(|(entry, _)| entry);
        let buckets: HashSet<_> = entries.filter(|entry| changed(entry)).map(|e| (&e.partition, e.bucket)).collect();
        let differs = |entry: &ManifestEntry| match self.table.schema().has_primary_key() {
            true => buckets.contains(&(&entry.partition, entry.bucket)),
            false => changed(entry),
        };
        [self.part(before, old, differs), self.part(after, new, differs)]
    }

    /// `$ro`: only what the last full compaction of each bucket left, which needs no merge.
    pub async fn read_optimized(self) -> Result<Self> {
        let (snapshot, names) = match &self.contents {
            _ if !self.table.schema().has_primary_key() => return Ok(self),
            Contents::Snapshot(None) => return Ok(self),
            Contents::Snapshot(Some(snapshot)) => (snapshot, None),
            Contents::Files(snapshot, names) => (snapshot, Some(names)),
            Contents::Deltas(none) if none.is_empty() => return Ok(self),
            _ => return Err(Error::invalid("only compactions change `$ro`, so its one incremental mode is 'diff'")),
        };
        let (top, files) = (compact::top_level(self.table.schema())?, self.table.files_by_name(snapshot).await?);
        Ok(self.part(snapshot, &files, |entry| {
            entry.file.level == top && names.is_none_or(|names| names.contains(&entry.file.file_name))
        }))
    }

    /// The partitions that this snapshot lacks, from the branch `name`: as it was at `millis`, or else as it is.
    pub async fn fallback(&self, name: &str, millis: Option<i64>) -> Result<Self> {
        let table = self.table.branch(name).await.map_err(|error| error.context("option 'scan.fallback-branch'"))?;
        features::check_read(table.schema())?;
        let snapshot = match millis {
            Some(millis) => table.last_snapshot_by(millis).await?,
            None => table.latest_snapshot().await?,
        };
        let table = match &snapshot {
            Some(snapshot) if millis.is_some() => table.view_of(snapshot.clone()).await?.table,
            _ => table,
        };
        let Some(snapshot) = snapshot else { return Ok(Self { contents: Contents::Snapshot(None), ..self.clone() }) };
        let (ours, theirs) = (self.table.schema(), table.schema());
        let types = |fields: &[DataField]| fields.iter().map(|field| field.data_type.to_arrow()).collect::<Vec<_>>();
        if types(&ours.fields) != types(&theirs.fields) || ours.partition_columns()? != theirs.partition_columns()? {
            let table = self.table.name();
            return Err(Error::invalid(format!("{table} and its fallback branch '{name}' have different columns")));
        }
        let present: HashSet<_> = self.partitions().await?.into_iter().collect();
        let files = table.files_by_name(&snapshot).await?;
        Ok(Self { table, ..self.clone() }.part(&snapshot, &files, |entry| !present.contains(&entry.partition)))
    }
}
