//! The merge itself: wherever files share a key, all versions but the latest lose their bit.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::Merger;
use super::cursor::Cursor;
use crate::Result;

/// Orders a heap by smallest key first.
struct ByKey<'a>(&'a mut Cursor);

impl Ord for ByKey<'_> {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.compare_key(self.0)
    }
}

impl PartialOrd for ByKey<'_> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByKey<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ByKey<'_> {}

/// The files of `settled` have already met each other, so only the keys of `fresh` files are visited.
///
/// A version is compared with every other, dead or alive. That is why an old tombstone or an old row with a
/// higher sequence field still beats a new row, although no bitmap remembers it.
pub(super) fn contest(merger: &Merger, fresh: Vec<&mut Cursor>, settled: Vec<&mut Cursor>) -> Result<()> {
    let mut fresh: BinaryHeap<ByKey> = fresh.into_iter().filter(|cursor| !cursor.is_done()).map(ByKey).collect();
    let mut waiting = settled;
    if let Some(first) = fresh.peek() {
        waiting.iter_mut().try_for_each(|cursor| cursor.seek(first.0.key(), false))?;
    } else {
        return Ok(());
    }
    let mut settled: BinaryHeap<ByKey> = waiting.into_iter().filter(|cursor| !cursor.is_done()).map(ByKey).collect();
    let mut rivals: Vec<(ByKey, bool)> = Vec::new();

    while let Some(leader) = fresh.pop() {
        while let Some(mut behind) = settled.peek_mut().filter(|top| top.0.compare_key(leader.0).is_lt()) {
            behind.0.seek(leader.0.key(), false)?;
            if behind.0.is_done() {
                PeekMut::pop(behind);
            }
        }
        for (heap, is_fresh) in [(&mut fresh, true), (&mut settled, false)] {
            while heap.peek().is_some_and(|top| *top == leader) {
                rivals.extend(heap.pop().map(|rival| (rival, is_fresh)));
            }
        }
        if rivals.is_empty() {
            // The leader owns every key up to the next file's.
            let Some(next) = fresh.peek().max(settled.peek()) else { break };
            leader.0.seek(next.0.key(), false)?;
            if !leader.0.is_done() {
                fresh.push(leader);
            }
            continue;
        }
        rivals.push((leader, true));
        keep_latest(merger, &mut rivals)?;
        for (rival, is_fresh) in rivals.drain(..) {
            rival.0.advance()?;
            if !rival.0.is_done() {
                if is_fresh { &mut fresh } else { &mut settled }.push(rival);
            }
        }
    }
    Ok(())
}

fn keep_latest(merger: &Merger, rivals: &mut [(ByKey, bool)]) -> Result<()> {
    let mut latest: Option<&mut Cursor> = None;
    for (ByKey(rival), _) in rivals {
        let mut rival: &mut Cursor = rival;
        if merger.ignore_deletes && rival.is_retraction()? {
            rival.alive.set_bit(rival.row(), false);
        } else if let Some(latest) = &mut latest {
            if rival.is_later(latest, merger.descending)? {
                std::mem::swap(latest, &mut rival);
            }
            rival.alive.set_bit(rival.row(), false);
        } else {
            latest = Some(rival);
        }
    }
    Ok(())
}
