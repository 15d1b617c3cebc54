//! Filters that a scan applies to rows.

use std::fmt::Debug;

use arrow::array::{ArrayRef, BooleanArray};

use crate::Result;
use crate::format::ColumnStats;
use crate::scan::Predicate;
use crate::spec::Datum;

/// One conjunct of a query's filter.
pub trait RowFilter: Debug + Send + Sync {
    /// The view's columns that it reads.
    fn columns(&self) -> &[usize];

    /// A predicate that every passing row satisfies.
    fn predicate(&self) -> Predicate;

    /// NULL counts as false.
    fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanArray>;

    /// Whether it is quick and cannot fail, and so may see rows that are deleted or already filtered out.
    fn is_harmless(&self) -> bool;

    /// Whether it only saves work, may be skipped, and can tighten while the scan runs.
    fn is_dynamic(&self) -> bool {
        false
    }
}

/// A predicate applied row by row, for callers without an expression engine.
#[derive(Debug)]
pub(crate) struct PredicateFilter {
    predicate: Predicate,
    columns: Vec<usize>,
}

impl PredicateFilter {
    pub fn new(predicate: Predicate) -> Self {
        Self { columns: predicate.columns(), predicate }
    }
}

impl RowFilter for PredicateFilter {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    fn predicate(&self) -> Predicate {
        self.predicate.clone()
    }

    fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanArray> {
        let passes = |row| {
            let value = |array: &ArrayRef| Datum::from_array(array, row).map(ColumnStats::of_value);
            let values: Vec<ColumnStats> = columns.iter().map(value).collect::<Result<_>>()?;
            Ok(Some(self.predicate.may_match(&|column| values.get(self.columns.binary_search(&column).ok()?))))
        };
        (0..rows).map(passes).collect()
    }

    fn is_harmless(&self) -> bool {
        false
    }
}
