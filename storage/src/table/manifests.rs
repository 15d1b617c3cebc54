//! Reading manifests through the cache, and adding them up to the live files.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};

use super::Table;
use crate::cache::CacheKey;
use crate::spec::{
    BinaryRow, FileKind, IndexManifestEntry, Manifest, ManifestEntry, ManifestMeta, Snapshot, decode_manifest,
};
use crate::{Error, Result};

/// Manifests from this size are decoded on their own tasks.
const PARALLEL_BYTES: i64 = 16 << 10;
const PARALLEL_MANIFESTS: usize = 16;

impl Table {
    pub fn manifest_path(&self, name: &str) -> String {
        format!("{}/manifest/{name}", self.location)
    }

    /// Avro has no end mark, so only the recorded `size` shows that a file was cut between two blocks.
    async fn read_cached<T: Send + Sync + 'static>(
        &self,
        name: &str,
        size: Option<i64>,
        decode: impl FnOnce(Bytes) -> Result<(T, usize)>,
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
        let (value, bytes) = decode(file).map_err(|error| error.in_file(&path))?;
        let value = Arc::new(value);
        self.storage.cache.insert(key, value.clone(), bytes + path.len());
        Ok(value)
    }

    /// Spares the next statement from reading a file that this process has just written.
    fn keep_written<T: Send + Sync + 'static>(&self, name: &str, value: T, bytes: usize) {
        let path = self.manifest_path(name);
        self.storage.cache.insert(CacheKey::File(path.as_str().into()), Arc::new(value), bytes + path.len());
    }

    pub(crate) fn keep_manifest_list(&self, name: &str, list: Vec<ManifestMeta>) {
        let bytes = list_bytes(&list);
        self.keep_written(name, list, bytes);
    }

    pub(crate) fn keep_index_manifest(&self, name: &str, entries: Vec<IndexManifestEntry>) {
        let bytes = index_bytes(&entries);
        self.keep_written(name, entries, bytes);
    }

    pub(crate) fn keep_manifest(&self, name: &str, manifest: Manifest) {
        let bytes = manifest.memory_size();
        self.keep_written(name, manifest, bytes);
    }

    pub async fn manifest_list(&self, name: &str, size: Option<i64>) -> Result<Arc<Vec<ManifestMeta>>> {
        self.read_cached(name, size, |file| {
            let list: Vec<ManifestMeta> = decode_manifest(file)?;
            let bytes = list_bytes(&list);
            Ok((list, bytes))
        })
        .await
    }

    pub async fn index_manifest(&self, snapshot: &Snapshot) -> Result<Arc<Vec<IndexManifestEntry>>> {
        if let Some(tip) = self.uncommitted(snapshot) {
            return Ok(tip.index.clone());
        }
        let Some(name) = &snapshot.index_manifest else { return Ok(Arc::default()) };
        self.read_cached(name, None, |file| {
            let entries: Vec<IndexManifestEntry> = decode_manifest(file)?;
            let bytes = index_bytes(&entries);
            Ok((entries, bytes))
        })
        .await
    }

    pub async fn manifest(&self, meta: &ManifestMeta) -> Result<Arc<Manifest>> {
        let manifest = self.open_manifest(meta).await?;
        manifest.decode_all().map_err(|error| error.in_file(&self.manifest_path(&meta.file_name)))?;
        Ok(manifest)
    }

    async fn open_manifest(&self, meta: &ManifestMeta) -> Result<Arc<Manifest>> {
        if let Some(manifest) = self.uncommitted_manifest(meta) {
            return Ok(manifest);
        }
        self.read_cached(&meta.file_name, Some(meta.file_size), |file| {
            let manifest = Manifest::open(file)?;
            let bytes = manifest.memory_size();
            Ok((manifest, bytes))
        })
        .await
    }

    /// The manifests that a snapshot added.
    pub async fn delta_manifests(&self, snapshot: &Snapshot) -> Result<Arc<Vec<ManifestMeta>>> {
        self.manifest_list(&snapshot.delta_manifest_list, snapshot.delta_manifest_list_size).await
    }

    /// All manifests of a snapshot's data files, oldest first.
    pub async fn data_manifests(&self, snapshot: &Snapshot) -> Result<Vec<ManifestMeta>> {
        if let Some(tip) = self.uncommitted(snapshot) {
            return Ok(tip.manifests.clone());
        }
        let base = self.manifest_list(&snapshot.base_manifest_list, snapshot.base_manifest_list_size);
        let (base, delta) = futures::try_join!(base, self.delta_manifests(snapshot))?;
        Ok(base.iter().chain(delta.iter()).cloned().collect())
    }

    /// The files that these manifests add and do not delete, in the partitions that `keep` accepts.
    pub async fn live_files(
        &self,
        manifests: &[ManifestMeta],
        mut keep: impl FnMut(&BinaryRow) -> Result<bool> + Send,
    ) -> Result<Vec<Arc<ManifestEntry>>> {
        let reads: Vec<_> = manifests.iter().map(|meta| self.manifest_in_parallel(meta)).collect();
        let opened: Vec<_> = futures::stream::iter(reads).buffered(PARALLEL_MANIFESTS).try_collect().await?;
        let mut entries = Vec::new();
        for (meta, manifest) in manifests.iter().zip(&opened) {
            for (index, partition) in manifest.partitions().enumerate() {
                if keep(partition)? {
                    let named = |error: Error| error.in_file(&self.manifest_path(&meta.file_name));
                    entries.extend(manifest.decode(index).map_err(named)?);
                }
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
            return self.open_manifest(meta).await;
        }
        if let Some(cached) = self.storage.cache.get(&CacheKey::File(self.manifest_path(&meta.file_name).into())) {
            return Ok(cached);
        }
        let (table, meta) = (self.clone(), meta.clone());
        tokio::spawn(async move { table.open_manifest(&meta).await }).await?
    }
}

fn list_bytes(list: &[ManifestMeta]) -> usize {
    list.len() * (size_of::<ManifestMeta>() + 256)
}

fn index_bytes(entries: &[IndexManifestEntry]) -> usize {
    let vectors: usize = entries.iter().flat_map(|entry| &entry.deletion_vectors).map(Vec::len).sum();
    entries.len() * (size_of::<IndexManifestEntry>() + 192) + vectors * 160
}
