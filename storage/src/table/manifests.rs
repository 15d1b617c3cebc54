//! Reading manifests through the cache, and adding them up to the live files.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use indexmap::IndexMap;

use super::Table;
use crate::cache::CacheKey;
use crate::spec::{
    BinaryRow, FileKind, IndexManifestEntry, ManifestEntry, ManifestMeta, ManifestRecord, Snapshot, decode_manifest,
};
use crate::{Error, Result};

/// Manifests from this size are decoded on their own tasks.
const PARALLEL_BYTES: i64 = 16 << 10;
const PARALLEL_MANIFESTS: usize = 16;

/// A manifest's entries by partition, each group in file order, so that a filter is tested once a partition.
#[derive(Debug)]
pub struct Manifest {
    pub partitions: Vec<(BinaryRow, Vec<Arc<ManifestEntry>>)>,
}

impl Manifest {
    pub fn entries(&self) -> impl Iterator<Item = &Arc<ManifestEntry>> {
        self.partitions.iter().flat_map(|(_, entries)| entries)
    }
}

impl Table {
    pub fn manifest_path(&self, name: &str) -> String {
        format!("{}/manifest/{name}", self.location)
    }

    /// Avro has no end mark, so only the recorded `size` shows that a file was cut between two blocks.
    async fn read_cached<R: ManifestRecord, T: Send + Sync + 'static>(
        &self,
        name: &str,
        size: Option<i64>,
        build: impl FnOnce(Vec<R>) -> (T, usize),
    ) -> Result<Arc<T>> {
        let path: Arc<str> = self.manifest_path(name).into();
        let key = CacheKey::File(path.clone());
        if let Some(cached) = self.storage.cache.get(&key) {
            return Ok(cached);
        }
        let file = self.io.read(&path).await?;
        if let Some(size) = size.filter(|&size| size != file.len() as i64) {
            return Err(Error::corrupt(format!("file {path} has {} bytes instead of {size}", file.len())));
        }
        let (value, bytes) = build(decode_manifest(file).map_err(|error| error.in_file(&path))?);
        let value = Arc::new(value);
        self.storage.cache.insert(key, value.clone(), bytes + path.len());
        Ok(value)
    }

    pub async fn manifest_list(&self, name: &str, size: Option<i64>) -> Result<Arc<Vec<ManifestMeta>>> {
        self.read_cached(name, size, |list: Vec<ManifestMeta>| {
            let bytes = list.len() * (size_of::<ManifestMeta>() + 256);
            (list, bytes)
        })
        .await
    }

    pub async fn index_manifest(&self, snapshot: &Snapshot) -> Result<Arc<Vec<IndexManifestEntry>>> {
        let Some(name) = &snapshot.index_manifest else { return Ok(Arc::default()) };
        self.read_cached(name, None, |entries: Vec<IndexManifestEntry>| {
            let vectors: usize = entries.iter().flat_map(|entry| &entry.deletion_vectors).map(Vec::len).sum();
            let bytes = entries.len() * (size_of::<IndexManifestEntry>() + 192) + vectors * 160;
            (entries, bytes)
        })
        .await
    }

    pub async fn manifest(&self, meta: &ManifestMeta) -> Result<Arc<Manifest>> {
        self.read_cached(&meta.file_name, Some(meta.file_size), |entries: Vec<ManifestEntry>| {
            let mut bytes = 0;
            let mut partitions: IndexMap<BinaryRow, Vec<Arc<ManifestEntry>>> = IndexMap::new();
            for entry in entries {
                bytes += entry_size(&entry);
                partitions.entry(entry.partition.clone()).or_default().push(Arc::new(entry));
            }
            (Manifest { partitions: partitions.into_iter().collect() }, bytes)
        })
        .await
    }

    /// The manifests that a snapshot added.
    pub async fn delta_manifests(&self, snapshot: &Snapshot) -> Result<Arc<Vec<ManifestMeta>>> {
        self.manifest_list(&snapshot.delta_manifest_list, snapshot.delta_manifest_list_size).await
    }

    /// All manifests of a snapshot's data files, oldest first.
    pub async fn data_manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestMeta>> {
        let base = self.manifest_list(&snapshot.base_manifest_list, snapshot.base_manifest_list_size).await?;
        Ok(base.iter().chain(self.delta_manifests(snapshot).await?.iter()).cloned().collect())
    }

    /// The files that these manifests add and do not delete, in the partitions that `keep` accepts.
    pub async fn live_files(
        &self,
        manifests: &[ManifestMeta],
        mut keep: impl FnMut(&BinaryRow) -> Result<bool> + Send,
    ) -> Result<Vec<Arc<ManifestEntry>>> {
        let reads: Vec<_> = manifests.iter().map(|meta| self.manifest_in_parallel(meta)).collect();
        let manifests: Vec<_> = futures::stream::iter(reads).buffered(PARALLEL_MANIFESTS).try_collect().await?;
        let mut entries = Vec::new();
        for (partition, group) in manifests.iter().flat_map(|manifest| &manifest.partitions) {
            if keep(partition)? {
                entries.extend(group);
            }
        }
        // Walking backwards, a DELETE cancels the nearest earlier ADD.
        let mut deleted = HashSet::new();
        let mut live = Vec::with_capacity(entries.len());
        for entry in entries.into_iter().rev() {
            if entry.kind == FileKind::Delete {
                deleted.insert(entry.identity());
            } else if deleted.is_empty() || !deleted.remove(&entry.identity()) {
                live.push(entry.clone());
            }
        }
        live.reverse();
        Ok(live)
    }

    async fn manifest_in_parallel(&self, meta: &ManifestMeta) -> Result<Arc<Manifest>> {
        if meta.file_size < PARALLEL_BYTES {
            return self.manifest(meta).await;
        }
        if let Some(cached) = self.storage.cache.get(&CacheKey::File(self.manifest_path(&meta.file_name).into())) {
            return Ok(cached);
        }
        let (table, meta) = (self.clone(), meta.clone());
        tokio::spawn(async move { table.manifest(&meta).await }).await?
    }
}

fn entry_size(entry: &ManifestEntry) -> usize {
    let file = &entry.file;
    let stats = [&file.key_stats, &file.value_stats];
    let rows = [&entry.partition, &file.min_key, &file.max_key].into_iter();
    let rows = rows.chain(stats.into_iter().flat_map(|stats| [&stats.min, &stats.max]));
    size_of::<ManifestEntry>()
        + 2 * file.file_name.len()
        + rows.map(|row| row.serialized().len()).sum::<usize>()
        + stats.into_iter().map(|stats| 16 * stats.null_counts.capacity()).sum::<usize>()
        + file.embedded_index.as_ref().map_or(0, |index| index.len())
        + file.value_stats_columns.as_ref().map_or(0, |names| 48 * names.len())
}
