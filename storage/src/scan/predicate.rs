//! The part of a filter that statistics can decide.

use std::borrow::Borrow;
use std::ops::Bound;

use crate::format::ColumnStats;
use crate::spec::Datum;

/// A condition on columns of a view. It has no NOT, so leaving a part out only ever widens it.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Predicate {
    #[default]
    True,
    And(Vec<Predicate>),
    /// False when empty.
    Or(Vec<Predicate>),
    Leaf {
        column: usize,
        test: Test,
    },
}

/// As in SQL, NULL passes no test but `IsNull`. Operands have the column's type.
#[derive(Debug, Clone, PartialEq)]
pub enum Test {
    Eq(Datum),
    NotEq(Datum),
    Lt(Datum),
    LtEq(Datum),
    Gt(Datum),
    GtEq(Datum),
    In(Vec<Datum>),
    IsNull,
    IsNotNull,
}

pub(crate) type Interval = (Bound<Datum>, Bound<Datum>);

impl ColumnStats {
    /// The statistics of rows that all hold `value`.
    pub(crate) fn of_value(value: Datum) -> Self {
        let known = (!value.is_null()).then_some(value);
        Self { no_nulls: known.is_some(), all_null: known.is_none(), min: known.clone(), max: known }
    }
}

impl Test {
    fn may_match(&self, stats: &ColumnStats) -> bool {
        let (min, max) = (stats.min.as_ref(), stats.max.as_ref());
        let within = |v: &Datum| !v.is_null() && min.is_none_or(|min| min <= v) && max.is_none_or(|max| max >= v);
        match self {
            Self::IsNull => !stats.no_nulls,
            _ if stats.all_null => false,
            Self::IsNotNull => true,
            Self::NotEq(v) | Self::Lt(v) | Self::LtEq(v) | Self::Gt(v) | Self::GtEq(v) if v.is_null() => false,
            Self::Eq(v) => within(v),
            Self::In(values) => values.iter().any(within),
            Self::NotEq(v) => min != Some(v) || max != Some(v),
            Self::Lt(v) => min.is_none_or(|min| min < v),
            Self::LtEq(v) => min.is_none_or(|min| min <= v),
            Self::Gt(v) => max.is_none_or(|max| max > v),
            Self::GtEq(v) => max.is_none_or(|max| max >= v),
        }
    }
}

impl Predicate {
    /// False only if no row with these statistics can match. Exact on the statistics of single values.
    pub(crate) fn may_match<S: Borrow<ColumnStats>>(&self, stats: &impl Fn(usize) -> Option<S>) -> bool {
        match self {
            Self::True => true,
            Self::And(parts) => parts.iter().all(|part| part.may_match(stats)),
            Self::Or(parts) => parts.iter().any(|part| part.may_match(stats)),
            Self::Leaf { column, test } => stats(*column).is_none_or(|stats| test.may_match(stats.borrow())),
        }
    }

    /// The columns that it tests, in ascending order.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = match self {
            Self::True => Vec::new(),
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::columns).collect(),
            Self::Leaf { column, .. } => vec![*column],
        };
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The values, in order, that `column` can have in a matching row, if it lists them.
    pub(crate) fn points(&self, column: usize) -> Option<Vec<Datum>> {
        let mut points = match self {
            Self::Leaf { column: tested, test: Test::Eq(value) } if *tested == column => vec![value.clone()],
            Self::Leaf { column: tested, test: Test::In(values) } if *tested == column => values.clone(),
            Self::And(parts) => parts.iter().filter_map(|part| part.points(column)).min_by_key(Vec::len)?,
            Self::Or(parts) => parts.iter().map(|part| part.points(column)).collect::<Option<Vec<_>>>()?.concat(),
            Self::Leaf { .. } | Self::True => return None,
        };
        points.retain(|point| !point.is_null());
        points.sort();
        points.dedup();
        Some(points)
    }

    /// Ascending, disjoint intervals that hold `column` in every matching row, if it is limited at all.
    pub(crate) fn intervals(&self, column: usize) -> Option<Vec<Interval>> {
        if let Some(points) = self.points(column) {
            return Some(points.into_iter().map(|v| (Bound::Included(v.clone()), Bound::Included(v))).collect());
        }
        let mut interval = (Bound::Unbounded, Bound::Unbounded);
        self.narrow(column, &mut interval);
        (interval != (Bound::Unbounded, Bound::Unbounded)).then(|| vec![interval])
    }

    /// Any one bound of a conjunction holds, so the last on each side is kept.
    fn narrow(&self, column: usize, interval: &mut Interval) {
        match self {
            Self::And(parts) => parts.iter().for_each(|part| part.narrow(column, interval)),
            Self::Leaf { column: tested, test } if *tested == column => match test {
                Test::Gt(v) if !v.is_null() => interval.0 = Bound::Excluded(v.clone()),
                Test::GtEq(v) if !v.is_null() => interval.0 = Bound::Included(v.clone()),
                Test::Lt(v) if !v.is_null() => interval.1 = Bound::Excluded(v.clone()),
                Test::LtEq(v) if !v.is_null() => interval.1 = Bound::Included(v.clone()),
                _ => {}
            },
            _ => {}
        }
    }
}
