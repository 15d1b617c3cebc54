//! Which worker gets a split: rendezvous hashing, with a bound on each worker's load.
//!
//! Plain rendezvous hashing would often give three of four buckets to one of two workers. Here the pairs of a bucket
//! and a worker are taken from the highest score down, and a worker that has its share takes no more.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, Hash};

use itertools::Itertools;
use paimon_storage::portable::PortableTable;
use paimon_storage::scan::Split;
use twox_hash::XxHash64;
use url::Url;

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<XxHash64>::default().hash_one(value)
}

/// For each worker, the positions of its splits.
pub(super) fn divide(table: &PortableTable, splits: &[Split], workers: &[Url]) -> Vec<Vec<usize>> {
    let names = workers.iter().map(|worker| hash(worker.authority())).collect_vec();
    let mut shares = vec![Vec::new(); workers.len()];
    let (mut homes, mut loose) = (HashMap::new(), Vec::new());
    for (position, split) in splits.iter().enumerate() {
        let key = |bucket: i32| hash((table.key(), &split.partition, bucket));
        match split.files.first().map_or(0, |file| file.entry.total_buckets) {
            // All buckets of the partition are placed, so that a bucket's worker does not depend on a query's filter.
            buckets @ 2.. if (0..buckets).contains(&split.bucket) => {
                let all = || assign(&(0..buckets).map(|bucket| (key(bucket), 1)).collect_vec(), &names);
                shares[homes.entry((&split.partition, buckets)).or_insert_with(all)[split.bucket as usize]]
                    .push(position);
            }
            _ => {
                let file = split.files.first().filter(|_| !split.merged).map(|file| &file.entry.file.file_name);
                let rows = split.files.iter().map(|file| file.entry.file.row_count as u64).sum::<u64>();
                loose.push((position, (hash((key(split.bucket), file)), rows.max(1))));
            }
        }
    }
    let (positions, items): (Vec<_>, Vec<_>) = loose.into_iter().unzip();
    positions.into_iter().zip(assign(&items, &names)).for_each(|(position, worker)| shares[worker].push(position));
    shares
}

/// The worker for something that only one of them does.
pub(super) fn home(key: impl Hash, workers: &[Url]) -> Option<&Url> {
    workers.iter().max_by_key(|worker| hash((&key, worker.authority())))
}

/// A worker's position for each item, which is a key and a weight.
fn assign(items: &[(u64, u64)], workers: &[u64]) -> Vec<usize> {
    let total: u64 = items.iter().map(|(_, weight)| weight).sum();
    let (share, mut loads) = (total.div_ceil(workers.len() as u64), vec![0; workers.len()]);
    let mut homes = vec![None; items.len()];
    let pairs = (0..items.len()).cartesian_product(0..workers.len());
    for (item, worker) in pairs.sorted_by_cached_key(|&(item, worker)| Reverse(hash((items[item].0, workers[worker]))))
    {
        if homes[item].is_none() && loads[worker] + items[item].1 / 2 < share {
            loads[worker] += items[item].1;
            homes[item] = Some(worker);
        }
    }
    let mut least_loaded = |weight: u64| {
        let worker = loads.iter().position_min().unwrap_or_default();
        loads[worker] += weight;
        worker
    };
    homes.into_iter().zip(items).map(|(home, item)| home.unwrap_or_else(|| least_loaded(item.1))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn homes(buckets: u64, workers: u64) -> Vec<usize> {
        assign(&(0..buckets).map(|bucket| (hash(bucket), 1)).collect_vec(), &(0..workers).map(hash).collect_vec())
    }

    #[test]
    fn no_worker_gets_more_than_its_share() {
        for (buckets, workers) in [(4, 2), (5, 2), (16, 3), (3, 7), (256, 10)] {
            let most = homes(buckets, workers).into_iter().counts().into_values().max();
            assert_eq!(most, Some(buckets.div_ceil(workers) as usize));
        }
    }

    #[test]
    fn a_new_worker_moves_little_more_than_its_own_share() {
        let moved = homes(256, 10).into_iter().zip(homes(256, 11)).filter(|(before, after)| before != after).count();
        assert!((1..2 * 256 / 11).contains(&moved), "{moved}");
    }
}
