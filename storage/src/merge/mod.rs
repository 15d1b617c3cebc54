//! What the versions of a key add up to, under each merge engine. Reads, writes and compaction all ask here.

mod aggregate;
mod collections;
mod fold;
mod numbers;
mod rules;

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take_arrays;
pub(crate) use fold::Fold;
pub use rules::{MergeEngine, MergeRules};

use crate::spec::RowKind;
use crate::{Error, Result};

/// Rows grouped by key, each group from its earliest version to its latest.
#[derive(Debug, Clone)]
pub struct Versions {
    /// The table's columns.
    pub columns: Vec<ArrayRef>,
    /// Each row's [`RowKind`].
    pub kinds: Vec<i8>,
    /// Where each group starts, and then the number of rows.
    pub offsets: Vec<u32>,
}

/// One row for each key, retractions included.
#[derive(Debug, Clone)]
pub struct Merged {
    pub columns: Vec<ArrayRef>,
    pub kinds: Vec<i8>,
    /// The version whose sequence number each row takes.
    pub sources: Vec<u32>,
}

impl MergeRules {
    pub fn merge(&self, versions: &Versions) -> Result<Merged> {
        let groups = || versions.offsets.windows(2).map(|group| group[0]..group[1]);
        if versions.offsets.len() == versions.kinds.len() + 1 && !(self.folds_lone_versions && self.folds()) {
            let sources = groups().map(|group| group.start).collect();
            return Ok(Merged { columns: versions.columns.clone(), kinds: versions.kinds.clone(), sources });
        }
        if self.folds() {
            let column = |index: usize| Ok(versions.columns[index].clone());
            let fold = Fold::plan(self, versions.offsets.clone(), &versions.kinds, column)?;
            let columns = versions.columns.iter().enumerate().map(|(index, values)| fold.column(self, index, values));
            let sources = groups().map(|group| group.end - 1).collect();
            return Ok(Merged { columns: columns.collect::<Result<_>>()?, kinds: fold.kinds, sources });
        }
        let winner = |group: std::ops::Range<u32>| {
            let retracts = |index: usize| Ok(RowKind::is_retraction(versions.kinds[group.start as usize + index]));
            self.winner(group.len(), retracts).map(|index| group.start + index as u32)
        };
        let sources: Vec<u32> = groups().map(winner).collect::<Result<_>>()?;
        Ok(Merged {
            columns: take_arrays(&versions.columns, &UInt32Array::from(sources.clone()), None)?,
            kinds: sources.iter().map(|&source| versions.kinds[source as usize]).collect(),
            sources,
        })
    }

    /// Which of a key's versions stands, under an engine that does not fold.
    #[inline]
    pub(crate) fn winner(&self, versions: usize, mut retracts: impl FnMut(usize) -> Result<bool>) -> Result<usize> {
        let first_row = self.engine == MergeEngine::FirstRow;
        if !first_row && !self.ignore_deletes {
            return Ok(versions - 1);
        }
        let mut winner = None;
        for version in 0..versions {
            if !retracts(version)? {
                winner = winner.filter(|_| first_row).or(Some(version));
            } else if !self.ignore_deletes {
                return Err(Error::invalid(
                    "the first-row merge engine accepts no deletes unless 'ignore-delete' is set",
                ));
            }
        }
        Ok(winner.unwrap_or(versions - 1))
    }
}
