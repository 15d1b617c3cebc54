//! The merge itself: walking the keys of several files in order, and finding where they meet.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use super::cursor::Cursor;
use crate::Result;

/// Orders a heap by smallest key first.
pub(in crate::read) struct Rival {
    pub cursor: Box<Cursor>,
    /// The file's place among those of the contest.
    pub file: usize,
    fresh: bool,
    /// Of the cursor's key, so that most comparisons follow no pointer.
    prefix: i128,
    is_whole_key: bool,
}

impl Rival {
    /// To be called when the cursor has moved, and is not done.
    #[inline]
    fn note_key(&mut self) {
        let (keys, row) = self.cursor.key();
        (self.prefix, self.is_whole_key) = keys.prefix(row);
    }
}

impl Ord for Rival {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match other.prefix.cmp(&self.prefix) {
            Ordering::Equal if !self.is_whole_key => other.cursor.compare_key(&self.cursor),
            order => order,
        }
    }
}

impl PartialOrd for Rival {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Rival {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Rival {}

pub(in crate::read) enum Step<'a> {
    /// Rows of a fresh file whose keys no other file has.
    Alone { file: usize, rows: Range<usize> },
    /// The versions of one key, from the earliest to the latest.
    Rivals(&'a mut [Rival]),
}

/// Visits the keys of the fresh files only. The others are just probed for them.
///
/// A key meets all of its versions, dead or alive. That is why an old tombstone, or an old row with a higher
/// sequence field, still beats a new row although no bitmap remembers it.
#[derive(Default)]
pub(in crate::read) struct Contest {
    fresh: BinaryHeap<Rival>,
    probed: BinaryHeap<Rival>,
    rivals: Vec<Rival>,
    done: Vec<Rival>,
    descending: bool,
}

impl Contest {
    /// Each cursor comes with whether its file is fresh.
    pub fn new(cursors: impl IntoIterator<Item = (Cursor, bool)>, descending: bool) -> Result<Self> {
        let rival =
            |(file, (cursor, fresh))| Rival { cursor: Box::new(cursor), file, fresh, prefix: 0, is_whole_key: false };
        let (fresh, probed): (Vec<_>, Vec<_>) = cursors.into_iter().enumerate().map(rival).partition(|r| r.fresh);
        let mut contest = Self { descending, ..Self::default() };
        for mut rival in fresh {
            rival.cursor.load()?;
            contest.enter(rival);
        }
        for mut rival in probed {
            match contest.fresh.peek() {
                Some(first) => rival.cursor.seek(first.cursor.key(), false)?,
                None => rival.cursor.finish(),
            }
            contest.enter(rival);
        }
        Ok(contest)
    }

    #[inline]
    fn enter(&mut self, mut rival: Rival) {
        if rival.cursor.is_done() {
            return self.done.push(rival);
        }
        rival.note_key();
        if rival.fresh { &mut self.fresh } else { &mut self.probed }.push(rival);
    }

    pub fn next(&mut self) -> Result<Option<Step<'_>>> {
        while let Some(mut rival) = self.rivals.pop() {
            rival.cursor.advance()?;
            self.enter(rival);
        }
        let Some(mut leader) = self.fresh.pop() else { return Ok(None) };
        while let Some(mut behind) = self.probed.peek_mut().filter(|top| **top > leader) {
            behind.cursor.seek(leader.cursor.key(), false)?;
            if behind.cursor.is_done() {
                self.done.push(PeekMut::pop(behind));
            } else {
                behind.note_key();
            }
        }
        for heap in [&mut self.fresh, &mut self.probed] {
            while heap.peek().is_some_and(|top| *top == leader) {
                self.rivals.extend(heap.pop());
            }
        }
        if self.rivals.is_empty() {
            let (file, start) = (leader.file, leader.cursor.row());
            match self.fresh.peek().max(self.probed.peek()) {
                Some(next) => leader.cursor.seek(next.cursor.key(), false)?,
                None => leader.cursor.finish(),
            }
            let rows = start..leader.cursor.row();
            self.enter(leader);
            return Ok(Some(Step::Alone { file, rows }));
        }
        self.rivals.push(leader);
        self.order_rivals()?;
        Ok(Some(Step::Rivals(&mut self.rivals)))
    }

    /// An insertion sort, because comparing can read a file. The order of the files leaves it little to do.
    fn order_rivals(&mut self) -> Result<()> {
        if self.rivals.len() > 2 {
            self.rivals.sort_unstable_by_key(|rival| rival.cursor.meta().max_sequence_number);
        }
        for mut index in 1..self.rivals.len() {
            while let [.., before, after] = &mut self.rivals[..=index]
                && before.cursor.is_later(&mut after.cursor, self.descending)?
            {
                std::mem::swap(before, after);
                index -= 1;
            }
        }
        Ok(())
    }

    /// Drops the cursors that have no more keys, and names their files.
    pub fn release_done(&mut self) -> impl Iterator<Item = usize> {
        self.done.drain(..).map(|rival| rival.file)
    }

    /// The cursors, in the order in which they were given.
    pub fn finish(self) -> Vec<Cursor> {
        let mut all: Vec<Rival> =
            [self.done, self.rivals, self.fresh.into_vec(), self.probed.into_vec()].into_iter().flatten().collect();
        all.sort_unstable_by_key(|rival| rival.file);
        all.into_iter().map(|rival| *rival.cursor).collect()
    }
}
