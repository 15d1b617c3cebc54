//! Merging only the keys that one query wants, so that a lookup never waits for a bucket's bitmaps.

use std::ops::{Bound, Range};

use tokio_util::sync::CancellationToken;

use super::cursor::Cursor;
use super::keys::Keys;
use super::settle::Entrant;
use super::{Alive, Merger, Narrowing, Survivors};
use crate::read::file::BLOCK_ROWS;
use crate::read::folded::{Folded, Groups};
use crate::scan::{Interval, Split, SplitFile};
use crate::spec::Datum;
use crate::{Result, Table};

/// Past this much work, the whole merge costs little more and can be kept.
const MAX_ROWS: usize = 8 * BLOCK_ROWS;
const MAX_INTERVALS: usize = 64;

impl Narrowing<'_> {
    pub(super) fn is_worthwhile(self, split: &Split) -> bool {
        let rows: i64 = split.files.iter().map(|file| file.entry.file.row_count).sum();
        let files = split.files.iter().filter(|file| file.has_keys).count();
        match self {
            Self::Keys(intervals) => {
                intervals.len() <= MAX_INTERVALS && (rows > BLOCK_ROWS as i64 || files < split.files.len())
            }
            Self::Limit(limit) => limit <= BLOCK_ROWS && rows > MAX_ROWS as i64,
            Self::None => false,
        }
    }
}

impl Merger {
    /// Survivors in which rows outside the narrowing are dead too. `None` if it is not narrow after all.
    pub(super) async fn merge_narrowly(
        &self,
        table: &Table,
        dir: &str,
        split: &Split,
        narrowing: Narrowing<'_>,
    ) -> Result<Option<Survivors>> {
        let candidates = split.files.iter().filter(|file| file.has_keys).collect();
        table.open_ahead(candidates).await;
        let mut entrants = Vec::new();
        for file in split.files.iter().filter(|file| file.has_keys) {
            entrants.push(Entrant::open(table, dir, file, entrants.len(), &Alive::NONE).await?);
        }
        let open = |entrant: &Entrant| entrant.cursor(self, &CancellationToken::new());
        let mut cursors: Vec<Cursor> = entrants.iter().map(open).collect::<Result<_>>()?;
        let (intervals, wanted) = match narrowing {
            Narrowing::Keys(intervals) => (intervals.to_vec(), 0),
            Narrowing::Limit(limit) => (first_keys(&mut cursors, limit)?, limit),
            Narrowing::None => return Ok(None),
        };
        let mut rows = 0;
        let mut ranges: Vec<Vec<Range<usize>>> = Vec::new();
        cursors.iter_mut().for_each(Cursor::rewind);
        for interval in &intervals {
            let found: Vec<_> =
                cursors.iter_mut().map(|cursor| self.rows_in(cursor, interval)).collect::<Result<_>>()?;
            rows += found.iter().map(Range::len).sum::<usize>();
            if rows > MAX_ROWS {
                return Ok(None);
            }
            ranges.push(found);
        }
        let mut groups = Groups::default();
        for found in ranges {
            for ((cursor, entrant), rows) in cursors.iter_mut().zip(&mut entrants).zip(found) {
                rows.clone().for_each(|row| entrant.alive.set_bit(row, !entrant.is_deleted(row)));
                if !self.keep_retractions {
                    cursor.drop_retractions(rows.clone(), &mut entrant.alive)?;
                }
                cursor.cover(rows)?;
            }
            cursors = self.settle(&mut entrants, cursors.into_iter().map(|cursor| (cursor, true)), &mut groups)?;
        }
        let folded = Folded::new(self, entrants.iter().map(|entrant| entrant.file.clone()).collect(), &groups)?;
        let mut found = entrants.into_iter().map(|mut entrant| Alive::new(entrant.alive.finish()));
        let of_file = |file: &SplitFile| file.has_keys.then(|| found.next()).flatten().unwrap_or(Alive::NONE);
        let survivors = Survivors { files: split.files.iter().map(of_file).collect(), folded };
        Ok((survivors.rows(split) >= wanted).then_some(survivors))
    }

    fn rows_in(&self, cursor: &mut Cursor, (low, high): &Interval) -> Result<Range<usize>> {
        let mut seek = |value: &Datum, beyond: bool| {
            let key = Keys::new(&[value.to_array(&self.keys[0].data_type.kind, 1)?])?;
            cursor.seek((&key, 0), beyond).map(|()| cursor.row())
        };
        let start = match low {
            Bound::Included(value) => seek(value, false)?,
            Bound::Excluded(value) => seek(value, true)?,
            Bound::Unbounded => 0,
        };
        let end = match high {
            Bound::Included(value) => seek(value, true)?,
            Bound::Excluded(value) => seek(value, false)?,
            Bound::Unbounded => cursor.meta().row_count as usize,
        };
        Ok(start..end)
    }
}

/// The lowest keys of the bucket, probably enough of them to give `limit` rows.
fn first_keys(cursors: &mut [Cursor], limit: usize) -> Result<Vec<Interval>> {
    let mut last: Option<Datum> = None;
    let row = 2 * limit + 16;
    for cursor in cursors.iter_mut().filter(|cursor| cursor.meta().row_count as usize > row) {
        cursor.cover(row..row + 1)?;
        let (keys, row) = cursor.key();
        last = last.into_iter().chain([keys.first_value(row)?]).min();
    }
    Ok(vec![(Bound::Unbounded, last.map_or(Bound::Unbounded, Bound::Included))])
}
