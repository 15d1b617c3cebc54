//! Turning the meetings of a contest into bits: losers die, and versions that fold are set aside.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use tokio_util::sync::CancellationToken;

use super::contest::{Contest, Rival, Step};
use super::cursor::Cursor;
use super::{Alive, Merger};
use crate::read::file::DataFile;
use crate::read::folded::Groups;
use crate::scan::SplitFile;
use crate::{Result, Table};

/// A file whose survivors are being worked out.
pub(super) struct Entrant {
    pub file: DataFile,
    /// Its number in the positions of folded keys.
    number: u32,
    deleted: Option<BooleanBuffer>,
    pub alive: BooleanBufferBuilder,
}

impl Entrant {
    pub async fn open(table: &Table, dir: &str, meta: &SplitFile, number: usize, alive: &Alive) -> Result<Self> {
        let file = DataFile::open(table, dir, meta).await?;
        let (alive, deleted) = (alive.to_builder(file.rows()), table.deleted_rows(meta).await?);
        Ok(Self { file, number: number as u32, deleted, alive })
    }

    pub fn cursor(&self, merger: &Merger, cancelled: &CancellationToken) -> Result<Cursor> {
        Cursor::new(merger, &self.file, cancelled.clone())
    }

    pub fn is_deleted(&self, row: usize) -> bool {
        self.deleted.as_ref().is_some_and(|deleted| deleted.value(row))
    }
}

impl Merger {
    /// Runs a contest among the entrants' cursors, and hands the cursors back.
    pub(super) fn settle(
        &self,
        entrants: &mut [Entrant],
        cursors: impl IntoIterator<Item = (Cursor, bool)>,
        folded: &mut Groups,
    ) -> Result<Vec<Cursor>> {
        let mut contest = Contest::new(cursors, self.rules.descending)?;
        let mut counted = Vec::new();
        while let Some(step) = contest.next()? {
            let Step::Rivals(rivals) = step else { continue };
            self.find_counted(entrants, rivals, &mut counted);
            let winner = match counted.len() {
                0 => None,
                1 => Some(counted[0]),
                _ if self.rules.folds() => {
                    let position =
                        |&index: &usize| (entrants[rivals[index].file].number, rivals[index].cursor.row() as u32);
                    folded.positions.extend(counted.iter().map(position));
                    folded.ends.push(folded.positions.len() as u32);
                    None
                }
                versions => {
                    Some(counted[self.rules.winner(versions, |index| rivals[counted[index]].cursor.is_retraction())?])
                }
            };
            for (_, loser) in rivals.iter().enumerate().filter(|&(index, _)| Some(index) != winner) {
                entrants[loser.file].alive.set_bit(loser.cursor.row(), false);
            }
        }
        Ok(contest.finish())
    }

    /// The rivals that take part: not those that a vector hides, nor those that a lower level has absorbed.
    #[inline]
    fn find_counted(&self, entrants: &[Entrant], rivals: &[Rival], counted: &mut Vec<usize>) {
        counted.clear();
        counted.extend(0..rivals.len());
        if self.rules.lookup {
            counted.retain(|&index| !entrants[rivals[index].file].is_deleted(rivals[index].cursor.row()));
            let level = |index: &usize| rivals[*index].cursor.meta().level;
            let lowest = counted.iter().map(level).filter(|&level| level > 0).min();
            counted.retain(|index| level(index) == 0 || Some(level(index)) == lowest);
        }
    }
}
