//! Laying deletion vectors out in index files.
//!
//! A bucket has one index file for all its vectors. A table without buckets has any number for each partition.
//! Either way, an index file with a vector that changes is replaced as a whole.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use roaring::RoaringTreemap;

use super::FileEdits;
use crate::spec::{
    BinaryRow, BucketMode, DeletionVectorMeta, IndexManifestEntry, ManifestEntry, encode_deletion_vector,
    stored_deletion_vector,
};
use crate::{Error, Result, Table};

const INDEX_TYPE: &str = "DELETION_VECTORS";
const FORMAT_VERSION: u8 = 1;
const DEFAULT_TARGET_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub(super) struct VectorFiles {
    /// The names of the index files that go.
    pub replaced: HashSet<String>,
    pub new: Vec<(IndexManifestEntry, Vec<u8>)>,
}

/// A file that is removed and also `added` only changes its level, and keeps its vector.
pub(super) async fn lay_out(
    table: &Table,
    index: &[IndexManifestEntry],
    edits: &FileEdits,
    added: &[ManifestEntry],
) -> Result<VectorFiles> {
    let options = &table.schema().options;
    let bucketed = table.schema().bucket_mode()? != BucketMode::Unaware;
    let added: HashSet<&str> = added.iter().map(|entry| entry.file.file_name.as_str()).collect();
    let goes = |name: &str| edits.removed.contains_key(name) && !added.contains(name);
    let changes = |name: &str| goes(name) || edits.hidden.contains_key(name);

    let mut buckets: HashMap<(&BinaryRow, i32), Vec<(DeletionVectorMeta, Bytes)>> = HashMap::new();
    for (name, (file, rows)) in edits.hidden.iter().filter(|(name, _)| !goes(name)) {
        if rows.max().is_some_and(|last| last >= file.entry.file.row_count as u64) {
            return Err(Error::invalid(format!("a row to hide is past the end of file {name}")));
        }
        let earlier = table.deleted_rows(file).await?;
        let rows =
            rows | earlier.iter().flat_map(|bits| bits.set_indices()).map(|row| row as u64).collect::<RoaringTreemap>();
        let cardinality = Some(rows.len() as i64);
        let (bytes, length) = encode_deletion_vector(rows, options.is("deletion-vectors.bitmap64", "true"))?;
        let meta = DeletionVectorMeta { data_file: name.clone(), offset: 0, length, cardinality };
        buckets.entry((&file.entry.partition, file.entry.bucket)).or_default().push((meta, bytes.into()));
    }

    let mut files = VectorFiles::default();
    for entry in index.iter().filter(|entry| entry.index_type == INDEX_TYPE) {
        let (bucket, vectors) = ((&entry.partition, entry.bucket), entry.deletion_vectors.iter().flatten());
        if !(bucketed && buckets.contains_key(&bucket) || vectors.clone().any(|meta| changes(&meta.data_file))) {
            continue;
        }
        files.replaced.insert(entry.file_name.clone());
        let path = table.index_path(&entry.file_name);
        let content = table.io().read(&path).await?;
        for meta in vectors.filter(|meta| !changes(&meta.data_file)) {
            let stored = stored_deletion_vector(content.get(meta.offset as usize..).unwrap_or_default());
            let stored = content.slice_ref(stored.map_err(|error| error.in_file(&path))?);
            buckets.entry(bucket).or_default().push((meta.clone(), stored));
        }
    }

    let target_bytes = options.size("deletion-vector.index-file.target-size")?.unwrap_or(DEFAULT_TARGET_BYTES);
    for ((partition, bucket), vectors) in buckets {
        let mut vectors = vectors.into_iter().peekable();
        while vectors.peek().is_some() {
            let (mut metas, mut content) = (Vec::new(), vec![FORMAT_VERSION]);
            while let Some((meta, bytes)) =
                vectors.next_if(|_| bucketed || metas.is_empty() || content.len() as u64 <= target_bytes)
            {
                let too_large = |_| Error::unsupported("the deletion vectors of one bucket cannot exceed 2 GiB");
                metas.push(DeletionVectorMeta { offset: content.len().try_into().map_err(too_large)?, ..meta });
                content.extend_from_slice(&bytes);
            }
            let entry = IndexManifestEntry {
                partition: partition.clone(),
                bucket,
                index_type: INDEX_TYPE.to_owned(),
                file_name: format!("index-{}-0", uuid::Uuid::new_v4()),
                file_size: content.len() as i64,
                row_count: metas.len() as i64,
                deletion_vectors: Some(metas),
                ..IndexManifestEntry::default()
            };
            files.new.push((entry, content));
        }
    }
    Ok(files)
}
