//! Writing manifests, and merging them so that a snapshot's list stays short.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::spec::{
    BinaryRow, Datum, FileKind, IndexManifestEntry, Manifest, ManifestEntry, ManifestMeta, ManifestRecord, SimpleStats,
    TypeKind, encode_manifest,
};
use crate::write::NewFiles;
use crate::{Result, Table};

const DEFAULT_TARGET_BYTES: u64 = 8 << 20;
const DEFAULT_MERGE_MIN_COUNT: usize = 30;
/// Below Java's size, so that a query of one partition decodes little that it does not need.
const MOST_ENTRIES: usize = 4096;
/// A manifest of up to this many entries is cached as it is written.
const CACHED_ENTRIES: usize = 256;
/// A guess at how much statistics shrink.
const COMPRESSION_RATIO: usize = 4;
/// With fewer DELETE entries than this, rewriting every manifest to be rid of them does not pay.
const FULL_MERGE_DELETES: i64 = 256;

pub(super) struct ManifestWriter<'a> {
    table: &'a Table,
    files: &'a NewFiles,
    schema_id: i64,
    partition_types: Vec<TypeKind>,
    target_bytes: usize,
}

impl<'a> ManifestWriter<'a> {
    pub fn new(table: &'a Table, files: &'a NewFiles, schema_id: i64) -> Result<Self> {
        let schema = table.schema();
        let target_bytes = schema.options.size("manifest.target-file-size")?.unwrap_or(DEFAULT_TARGET_BYTES) as usize;
        let partition_types = schema.types_of(&schema.partition_columns()?);
        Ok(Self { table, files, schema_id, partition_types, target_bytes })
    }

    /// Returns the new file's name and size.
    async fn write_file<'r, T: ManifestRecord + 'r>(
        &self,
        prefix: &str,
        records: impl IntoIterator<Item = &'r T>,
    ) -> Result<(String, i64)> {
        let compression = self.table.schema().options.get("manifest.compression").unwrap_or("zstd");
        let content = encode_manifest(records, compression)?;
        let name = format!("{prefix}-{}-0", uuid::Uuid::new_v4());
        self.files.write(self.table.manifest_path(&name), &content).await?;
        Ok((name, content.len() as i64))
    }

    pub async fn write_list(&self, manifests: Vec<ManifestMeta>) -> Result<(String, i64)> {
        let (name, size) = self.write_file("manifest-list", &manifests).await?;
        self.table.keep_manifest_list(&name, manifests);
        Ok((name, size))
    }

    pub async fn write_index(&self, entries: Vec<IndexManifestEntry>) -> Result<String> {
        let (name, _) = self.write_file("index-manifest", &entries).await?;
        self.table.keep_index_manifest(&name, entries);
        Ok(name)
    }

    /// Entries keep their order within a partition. Partitions are sorted, so that each manifest covers a narrow range.
    pub async fn write_entries(&self, entries: Vec<&ManifestEntry>) -> Result<Vec<ManifestMeta>> {
        let mut partitions: BTreeMap<Vec<Datum>, Vec<&ManifestEntry>> = BTreeMap::new();
        for run in entries.chunk_by(|a, b| a.partition == b.partition) {
            partitions.entry(run[0].partition.decode(&self.partition_types)?).or_default().extend(run);
        }
        let (mut manifests, mut pending, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (values, entries) in &partitions {
            for &entry in entries {
                pending.push((values.as_slice(), entry));
                bytes += 2 * entry.file.value_stats.min.serialized().len() / COMPRESSION_RATIO;
                if pending.len() == MOST_ENTRIES || bytes >= self.target_bytes {
                    manifests.push(self.write_manifest(&std::mem::take(&mut pending)).await?);
                    bytes = 0;
                }
            }
        }
        if !pending.is_empty() {
            manifests.push(self.write_manifest(&pending).await?);
        }
        Ok(manifests)
    }

    /// Each entry comes with its partition's values.
    async fn write_manifest(&self, entries: &[(&[Datum], &ManifestEntry)]) -> Result<ManifestMeta> {
        let records: Vec<&ManifestEntry> = entries.iter().map(|&(_, entry)| entry).collect();
        let (file_name, file_size) = self.write_file("manifest", records.clone()).await?;
        if records.len() <= CACHED_ENTRIES {
            self.table.keep_manifest(&file_name, Manifest::of(&records)?);
        }
        let (mut min, mut max, mut null_counts) = (Vec::new(), Vec::new(), Vec::new());
        for field in 0..self.partition_types.len() {
            let (nulls, values): (Vec<_>, Vec<_>) =
                entries.iter().map(|(row, _)| &row[field]).partition(|v| v.is_null());
            let (low, high) = values.into_iter().minmax().into_option().unwrap_or((&Datum::Null, &Datum::Null));
            min.push(low.clone());
            max.push(high.clone());
            null_counts.push(Some(nulls.len() as i64));
        }
        let types = &self.partition_types;
        let (min, max) = (BinaryRow::encode(&min, types)?, BinaryRow::encode(&max, types)?);
        let (min_bucket, max_bucket) = records.iter().map(|entry| entry.bucket).minmax().into_option().unzip();
        let (min_level, max_level) = records.iter().map(|entry| entry.file.level).minmax().into_option().unzip();
        let added_files = records.iter().filter(|entry| entry.kind == FileKind::Add).count() as i64;
        Ok(ManifestMeta {
            file_name,
            file_size,
            added_files,
            deleted_files: records.len() as i64 - added_files,
            partition_stats: SimpleStats { min, max, null_counts },
            schema_id: records.iter().map(|entry| entry.file.schema_id).fold(self.schema_id, i64::max),
            min_bucket,
            max_bucket,
            min_level,
            max_level,
        })
    }

    /// The same files in fewer manifests, if it is time for that or `all` are to be merged.
    pub async fn merge(&self, mut manifests: Vec<ManifestMeta>, all: bool) -> Result<Vec<ManifestMeta>> {
        let mut merged = Vec::new();
        for meta in manifests.split_off(if all { 0 } else { self.merge_from(&manifests)? }) {
            merged.push(self.table.manifest(&meta).await?);
        }
        // A DELETE whose ADD is in an earlier manifest has to stay.
        let (mut entries, mut added) = (Vec::new(), HashMap::new());
        for entry in merged.iter().flat_map(|manifest| manifest.entries()) {
            if entry.kind == FileKind::Add {
                added.insert(entry.identity(), entries.len());
            } else if let Some(position) = added.remove(&entry.identity()) {
                entries[position] = None;
                continue;
            }
            entries.push(Some(&**entry));
        }
        manifests.extend(self.write_entries(entries.into_iter().flatten().collect()).await?);
        Ok(manifests)
    }

    /// Where the manifests to merge start. They run to the end of the list.
    fn merge_from(&self, manifests: &[ManifestMeta]) -> Result<usize> {
        let added: i64 = manifests.iter().map(|meta| meta.added_files).sum();
        let deleted: i64 = manifests.iter().map(|meta| meta.deleted_files).sum();
        if deleted >= FULL_MERGE_DELETES && deleted * 3 >= added {
            return Ok(0);
        }
        let size = |meta: &ManifestMeta| meta.added_files + meta.deleted_files;
        let is_large = |meta: &ManifestMeta| {
            size(meta) >= MOST_ENTRIES as i64 / 2 || meta.file_size >= self.target_bytes as i64 / 2
        };
        let mut start = manifests.iter().rposition(is_large).map_or(0, |large| large + 1);
        let min_count = self.table.schema().options.parse("manifest.merge-min-count")?;
        if manifests.len() - start < min_count.unwrap_or(DEFAULT_MERGE_MIN_COUNT).max(2) {
            return Ok(manifests.len());
        }
        // One that outweighs all after it is left alone, so an entry is rewritten a logarithmic number of times.
        while start + 2 < manifests.len() && size(&manifests[start]) > manifests[start + 1..].iter().map(size).sum() {
            start += 1;
        }
        Ok(start)
    }
}
