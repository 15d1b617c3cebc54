//! The first merge of a bucket in which the latest file simply wins, a stretch of keys at a time.
//!
//! A contest pays for a few mispredicted heap steps at every key that two files share. Hashing the keys of a stretch,
//! the latest file's first, costs several times less.

use std::cmp::Ordering;

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};
use itertools::Itertools;

use super::cursor::Cursor;
use super::settle::Entrant;
use crate::Result;

/// Whether each file's rows are all later than those of another, or all earlier.
pub(super) fn are_in_order<'a>(cursors: impl Iterator<Item = &'a Cursor>) -> bool {
    let ranges = cursors.map(|cursor| (cursor.meta().min_sequence_number, cursor.meta().max_sequence_number));
    ranges.sorted().tuple_windows().all(|(earlier, later)| earlier.1 < later.0)
}

/// Clears the bit of every row whose key a later file has.
pub(super) fn sweep(entrants: &mut [Entrant], cursors: impl Iterator<Item = Cursor>) -> Result<()> {
    let mut files = cursors.zip(entrants).collect_vec();
    files.sort_by_key(|(cursor, _)| -cursor.meta().max_sequence_number);
    files.iter_mut().try_for_each(|(cursor, _)| cursor.load())?;
    let (hasher, mut hashes, mut ends) = (DefaultHashBuilder::default(), Vec::new(), Vec::new());
    // A key's hash, its file's place in `files`, and its row in that file's block.
    let mut seen: HashTable<(u64, u32, u32)> = HashTable::new();
    loop {
        files.retain(|(cursor, _)| !cursor.is_done());
        let by_key = |&a: &usize, &b: &usize| files[a].0.compare_key(&files[b].0);
        let Some((first, second)) = (0..files.len()).k_smallest_by(2, by_key).collect_tuple() else { return Ok(()) };
        // No other file has the keys before that, so their blocks need not even be read.
        let (keys, row) = files[second].0.key();
        let next = (keys.clone(), row);
        files[first].0.seek((&next.0, next.1), false)?;
        files.retain(|(cursor, _)| !cursor.is_done());

        let blocks = files.iter().map(|(cursor, _)| cursor.key()).map(|(keys, row)| (keys.clone(), row)).collect_vec();
        let last_keys = blocks.iter().map(|(keys, _)| (keys, keys.len() - 1));
        let Some(limit) = last_keys.min_by(|a, b| a.0.compare(a.1, b.0, b.1)) else { return Ok(()) };
        seen.clear();
        ends.clear();
        for (place, ((cursor, entrant), (keys, start))) in files.iter_mut().zip(&blocks).enumerate() {
            let rows = *start..keys.find(*start..keys.len(), limit, Ordering::Equal);
            let block_start = cursor.row() - start;
            ends.push(block_start + rows.end);
            keys.hash(rows.clone(), &hasher, &mut hashes);
            for (row, &hash) in rows.zip(&hashes) {
                let is_same = |&(other_hash, file, other): &(u64, u32, u32)| {
                    hash == other_hash && keys.compare(row, &blocks[file as usize].0, other as usize).is_eq()
                };
                let is_superseded = match place + 1 == blocks.len() {
                    true => seen.find(hash, is_same).is_some(),
                    false => match seen.entry(hash, is_same, |known| known.0) {
                        Entry::Occupied(_) => true,
                        Entry::Vacant(free) => {
                            free.insert((hash, place as u32, row as u32));
                            false
                        }
                    },
                };
                if is_superseded {
                    entrant.alive.set_bit(block_start + row, false);
                }
            }
        }
        for ((cursor, entrant), &end) in files.iter_mut().zip(&ends) {
            cursor.cover(end..entrant.file.rows())?;
        }
    }
}
