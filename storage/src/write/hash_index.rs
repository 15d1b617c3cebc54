//! Dynamic buckets: the `HASH` index files that say which bucket each key's hash is in, and giving new keys one.
//!
//! A bucket's hashes are held as a sorted list, which takes four bytes a key and is cached by its file.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;

use crate::cache::CacheKey;
use crate::spec::{BinaryRow, IndexManifestEntry, Options, Snapshot, bucket_of};
use crate::{Error, ErrorKind, Result, Table};

pub(crate) const INDEX_TYPE: &str = "HASH";
pub(super) const DEFAULT_TARGET_KEYS: usize = 2_000_000;
/// Java holds a bucket number in a short.
const MOST_BUCKETS: usize = i16::MAX as usize;

/// The index of one partition in one snapshot.
#[derive(Debug, Clone, Default)]
pub(crate) struct HashIndex(BTreeMap<i32, IndexFile>);

#[derive(Debug, Clone)]
struct IndexFile {
    name: String,
    hashes: Arc<Vec<i32>>,
}

impl HashIndex {
    /// The indexes of the partitions that `keep` accepts.
    pub async fn load(
        table: &Table,
        snapshot: Option<&Snapshot>,
        keep: impl Fn(&BinaryRow) -> bool,
    ) -> Result<HashMap<BinaryRow, Self>> {
        let mut indexes: HashMap<BinaryRow, Self> = HashMap::new();
        let Some(snapshot) = snapshot else { return Ok(indexes) };
        for entry in table.index_manifest(snapshot).await?.iter() {
            if entry.index_type == INDEX_TYPE && keep(&entry.partition) {
                let file = IndexFile { name: entry.file_name.clone(), hashes: read_hashes(table, entry).await? };
                indexes.entry(entry.partition.clone()).or_default().0.insert(entry.bucket, file);
            }
        }
        Ok(indexes)
    }
}

async fn read_hashes(table: &Table, entry: &IndexManifestEntry) -> Result<Arc<Vec<i32>>> {
    let path = table.index_path(&entry.file_name);
    if let Some(hashes) = table.storage().cache.get(&CacheKey::File(path.as_str().into())) {
        return Ok(hashes);
    }
    let file = table.io().read(&path).await?;
    if file.len() as i64 != entry.file_size || !(0..MOST_BUCKETS as i32).contains(&entry.bucket) {
        return Err(Error::corrupt(format!("index file {path} does not match its manifest entry")));
    }
    let decode = move || file.as_chunks().0.iter().map(|&hash| i32::from_be_bytes(hash)).sorted_unstable().collect();
    Ok(remember(table, &path, tokio::task::spawn_blocking(decode).await?))
}

fn remember(table: &Table, path: &str, hashes: Vec<i32>) -> Arc<Vec<i32>> {
    let hashes = Arc::new(hashes);
    table.storage().cache.insert(CacheKey::File(path.into()), hashes.clone(), size_of_val(hashes.as_slice()));
    hashes
}

/// The content of a new index file at `path`, which is cached for the next write.
pub(crate) fn encode_hashes(table: &Table, path: &str, hashes: Vec<i32>) -> Bytes {
    let hashes = remember(table, path, hashes);
    hashes.iter().map(|hash| hash.to_be_bytes()).collect::<Vec<_>>().into_flattened().into()
}

/// A new index file, among `files`, with the keys of two that are for the same bucket.
pub(crate) async fn unite(
    table: &Table,
    ours: &IndexManifestEntry,
    theirs: &IndexManifestEntry,
    files: &super::NewFiles,
) -> Result<IndexManifestEntry> {
    let hashes = union(&read_hashes(table, ours).await?, &read_hashes(table, theirs).await?);
    let (file_name, row_count) = (format!("index-{}-0", uuid::Uuid::new_v4()), hashes.len() as i64);
    let content = encode_hashes(table, &table.index_path(&file_name), hashes);
    files.write(table.index_path(&file_name), &content).await?;
    Ok(IndexManifestEntry { file_name, row_count, file_size: content.len() as i64, ..ours.clone() })
}

/// Chooses buckets for one write to one partition.
#[derive(Debug, Clone)]
pub(crate) struct Assigner {
    known: HashIndex,
    /// Every hash of this write, new or not, sorted.
    written: BTreeMap<i32, Vec<i32>>,
    space: Space,
}

impl Assigner {
    pub fn new(known: HashIndex, options: &Options) -> Result<Self> {
        let positive = |key| Ok::<_, Error>(options.parse::<i64>(key)?.filter(|&n| n > 0).map(|n| n as usize));
        let limit = positive("dynamic-bucket.max-buckets")?.map(|limit| limit.min(MOST_BUCKETS));
        let initial = positive("dynamic-bucket.initial-buckets")?.unwrap_or(1).min(limit.unwrap_or(MOST_BUCKETS));
        let target = positive("dynamic-bucket.target-row-num")?.unwrap_or(DEFAULT_TARGET_KEYS);
        let mut space = Space { keys: Vec::new(), first_open: 0, target, initial: initial as i32, limit };
        for (&bucket, file) in &known.0 {
            *space.keys_in(bucket as usize) = file.hashes.len();
        }
        Ok(Self { known, written: BTreeMap::new(), space })
    }

    /// The bucket of each hash. New keys fill buckets in order of arrival, so sorted input gives narrow key ranges.
    pub fn assign(&mut self, hashes: &[i32]) -> Result<Vec<i32>> {
        let mut by_hash: Vec<i64> = hashes.iter().zip(0..).map(|(&hash, row)| i64::from(hash) << 32 | row).collect();
        by_hash.sort_unstable();
        let (mut distinct, mut rank_of_row) = (Vec::with_capacity(hashes.len()), vec![0u32; hashes.len()]);
        for entry in by_hash {
            if distinct.last() != Some(&((entry >> 32) as i32)) {
                distinct.push((entry >> 32) as i32);
            }
            rank_of_row[entry as u32 as usize] = distinct.len() as u32 - 1;
        }
        let mut buckets: Vec<Option<u16>> = vec![None; distinct.len()];
        let known = self.known.0.iter().map(|(bucket, file)| (bucket, &*file.hashes));
        for (&bucket, held) in known.chain(&self.written) {
            for_each_shared(&distinct, held, |rank| buckets[rank] = Some(bucket as u16));
        }
        let mut assigned = Vec::with_capacity(hashes.len());
        for (&hash, rank) in hashes.iter().zip(rank_of_row) {
            let slot = &mut buckets[rank as usize];
            let bucket = slot.map_or_else(|| self.space.place(hash), Ok)?;
            *slot = Some(bucket);
            assigned.push(bucket.into());
        }
        let mut added = vec![Vec::new(); self.space.keys.len()];
        for (hash, bucket) in distinct.into_iter().zip(buckets.into_iter().flatten()) {
            added[usize::from(bucket)].push(hash);
        }
        for (bucket, added) in (0..).zip(added).filter(|(_, added)| !added.is_empty()) {
            let written = self.written.entry(bucket).or_default();
            *written = union(written, &added);
        }
        Ok(assigned)
    }

    /// Whether no other writer has since put one of these keys in another bucket.
    pub fn agrees_with(&self, latest: &HashIndex) -> bool {
        let mut agrees = true;
        for (bucket, file) in &latest.0 {
            if self.known.0.get(bucket).is_none_or(|known| known.name != file.name) {
                for (_, ours) in self.written.iter().filter(|(ours, _)| *ours != bucket) {
                    for_each_shared(ours, &file.hashes, |_| agrees = false);
                }
            }
        }
        agrees
    }

    /// The buckets to which this write adds keys, each with all of its hashes.
    pub fn grown_buckets(&self, latest: &HashIndex) -> Vec<(i32, Vec<i32>)> {
        let grown = |(&bucket, ours): (&i32, &Vec<i32>)| {
            let held = latest.0.get(&bucket).map_or(&[][..], |file| &file.hashes);
            let mut shared = 0;
            for_each_shared(ours, held, |_| shared += 1);
            (shared < ours.len()).then(|| (bucket, union(held, ours)))
        };
        self.written.iter().filter_map(grown).collect()
    }
}

/// How full each bucket is.
#[derive(Debug, Clone)]
struct Space {
    keys: Vec<usize>,
    /// All buckets below this one are full.
    first_open: usize,
    target: usize,
    initial: i32,
    limit: Option<usize>,
}

impl Space {
    fn keys_in(&mut self, bucket: usize) -> &mut usize {
        if bucket >= self.keys.len() {
            self.keys.resize(bucket + 1, 0);
        }
        &mut self.keys[bucket]
    }

    fn place(&mut self, hash: i32) -> Result<u16> {
        let mut bucket = bucket_of(hash, self.initial) as usize;
        while *self.keys_in(bucket) >= self.target {
            self.first_open += usize::from(bucket == self.first_open);
            bucket = self.first_open;
        }
        match self.limit {
            Some(limit) if bucket >= limit => bucket = bucket_of(hash, limit as i32) as usize,
            None if bucket >= MOST_BUCKETS => {
                let message =
                    format!("a partition needs over {MOST_BUCKETS} buckets: raise 'dynamic-bucket.target-row-num'");
                return Err(Error::new(ErrorKind::ResourceExhausted, message));
            }
            _ => {}
        }
        *self.keys_in(bucket) += 1;
        Ok(bucket as u16)
    }
}

/// How many of the sorted `values` are below `limit`, in time that grows with the answer's logarithm.
fn count_below(values: &[i32], limit: i32) -> usize {
    let mut end = 1;
    while end <= values.len() && values[end - 1] < limit {
        end *= 2;
    }
    end / 2 + values[end / 2..(end - 1).min(values.len())].partition_point(|&value| value < limit)
}

/// Reports the positions in `left` of the values that two sorted lists share.
fn for_each_shared(left: &[i32], right: &[i32], mut found: impl FnMut(usize)) {
    let (mut l, mut r) = (0, 0);
    while let (Some(&a), Some(&b)) = (left.get(l), right.get(r)) {
        match a.cmp(&b) {
            std::cmp::Ordering::Less => l += count_below(&left[l..], b),
            std::cmp::Ordering::Greater => r += count_below(&right[r..], a),
            std::cmp::Ordering::Equal => {
                found(l);
                l += 1;
            }
        }
    }
}

fn union(mut held: &[i32], added: &[i32]) -> Vec<i32> {
    let mut all = Vec::with_capacity(held.len() + added.len());
    for &hash in added {
        let (below, rest) = held.split_at(count_below(held, hash));
        all.extend_from_slice(below);
        all.push(hash);
        held = rest.strip_prefix(&[hash]).unwrap_or(rest);
    }
    all.extend_from_slice(held);
    all
}
