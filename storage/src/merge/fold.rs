//! Folding a column at a time.
//!
//! What a version does to a column depends only on its kind and on the column's sequence group. That is worked
//! out once, as a list of steps, and then each wanted column runs through the steps alone.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, DynComparator, make_comparator};
use arrow::compute::SortOptions;

use super::aggregate::{Aggregate, Function};
use super::rules::{ColumnRule, MergeEngine, MergeRules};
use crate::spec::RowKind;
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Step {
    Skip,
    Add,
    Retract,
    /// The version is behind its sequence group. Only aggregates take it in.
    AddOlder,
    RetractOlder,
    /// The row is emptied.
    Clear,
}

#[derive(Debug)]
pub(crate) struct Fold {
    offsets: Vec<u32>,
    /// A step for each version: first for columns outside any sequence group, then for each group.
    steps: Vec<Vec<Step>>,
    /// The keys whose NOT NULL columns start from a retraction's values.
    seeded: Vec<bool>,
    folds_lone_versions: bool,
    /// The kind of each key's result.
    pub kinds: Vec<i8>,
}

/// A sequence group, as one key's versions go by.
struct GroupState {
    columns: Vec<(ArrayRef, DynComparator)>,
    removes_row: bool,
    not_null: bool,
    /// The version that holds the highest sequence so far.
    latest: Option<usize>,
}

impl GroupState {
    fn step(&mut self, version: usize, retracts: bool) -> Step {
        if self.columns.iter().all(|(values, _)| values.is_null(version)) {
            return Step::Skip;
        }
        let order = |latest| self.columns.iter().map(|(_, compare)| compare(version, latest)).find(|o| o.is_ne());
        if self.latest.and_then(order) == Some(Ordering::Less) {
            return if retracts { Step::RetractOlder } else { Step::AddOlder };
        }
        self.latest = Some(version);
        if retracts { Step::Retract } else { Step::Add }
    }
}

impl Fold {
    /// `column` gives all versions of a table column, and is asked only for group sequences.
    pub fn plan(
        rules: &MergeRules,
        offsets: Vec<u32>,
        kinds: &[i8],
        mut column: impl FnMut(usize) -> Result<ArrayRef>,
    ) -> Result<Self> {
        let mut groups = Vec::new();
        for group in &rules.groups {
            let comparable = |&index: &usize| {
                let values = column(index)?;
                Ok((values.clone(), make_comparator(&values, &values, SortOptions::default())?))
            };
            groups.push(GroupState {
                columns: group.sequence.iter().map(comparable).collect::<Result<_>>()?,
                removes_row: group.removes_row,
                not_null: group.sequence.iter().all(|&index| !rules.columns[index].field.data_type.nullable),
                latest: None,
            });
        }
        let steps = vec![vec![Step::Skip; kinds.len()]; 1 + groups.len()];
        let mut fold = Self {
            offsets: Vec::new(),
            steps,
            seeded: Vec::new(),
            folds_lone_versions: rules.folds_lone_versions,
            kinds: Vec::new(),
        };
        for versions in offsets.windows(2).map(|key| key[0] as usize..key[1] as usize) {
            let first = kinds[versions.start];
            fold.seeded.push(rules.engine == MergeEngine::PartialUpdate && RowKind::is_retraction(first));
            // A lone version stands as it is.
            if versions.len() == 1 && !fold.folds_lone_versions {
                fold.kinds.push(first);
                continue;
            }
            groups.iter_mut().for_each(|group| group.latest = None);
            let (mut added, mut cleared) = (rules.engine == MergeEngine::Aggregation, false);
            for version in versions {
                cleared = fold.plan_version(rules, &mut groups, version, kinds[version])?;
                added |= !RowKind::is_retraction(kinds[version]);
            }
            fold.kinds.push(if added && !cleared { RowKind::Insert } else { RowKind::Delete } as i8);
        }
        Ok(Self { offsets, ..fold })
    }

    /// Returns whether the version empties the row.
    fn plan_version(
        &mut self,
        rules: &MergeRules,
        groups: &mut [GroupState],
        version: usize,
        kind: i8,
    ) -> Result<bool> {
        let (retracts, deletes) = (RowKind::is_retraction(kind), kind == RowKind::Delete as i8);
        self.steps[0][version] = match rules.engine {
            _ if !retracts => Step::Add,
            MergeEngine::Aggregation => Step::Retract,
            _ if rules.ignore_deletes => return Ok(false),
            _ if rules.remove_on_delete || !groups.is_empty() => Step::Skip,
            _ => {
                return Err(Error::invalid(
                    "the partial-update merge engine accepts no deletes unless 'ignore-delete', \
                     'partial-update.remove-record-on-delete' or a sequence group is set",
                ));
            }
        };
        let mut clears = deletes && rules.remove_on_delete;
        for (group, steps) in groups.iter_mut().zip(&mut self.steps[1..]) {
            steps[version] = group.step(version, retracts);
            clears |= deletes && group.removes_row && steps[version] == Step::Retract;
        }
        if clears {
            self.steps.iter_mut().for_each(|steps| steps[version] = Step::Clear);
            groups.iter_mut().for_each(|group| group.latest = group.not_null.then_some(version));
        }
        Ok(clears)
    }

    /// One value for each key, from all versions of a table column.
    pub fn column(&self, rules: &MergeRules, column: usize, values: &ArrayRef) -> Result<ArrayRef> {
        let rule = &rules.columns[column];
        let folded = rule.function.fold(&ColumnFold { fold: self, rule }, values);
        folded.map_err(|error| error.context(format!("cannot merge column `{}`", rule.field.name)))
    }

    pub fn memory_size(&self) -> usize {
        self.offsets.len() * 6 + self.steps.iter().map(Vec::len).sum::<usize>()
    }
}

pub(super) struct ColumnFold<'a> {
    fold: &'a Fold,
    pub rule: &'a ColumnRule,
}

impl ColumnFold<'_> {
    /// The latest version of each key.
    pub fn latest(&self) -> impl Iterator<Item = u32> {
        self.fold.offsets[1..].iter().map(|end| end - 1)
    }

    pub fn run<A: Aggregate>(&self, mut aggregate: A) -> Result<Vec<Option<A::Value>>> {
        let Self { fold, rule } = self;
        let steps = &fold.steps[rule.group.map_or(0, |group| group + 1)];
        let not_null = !rule.field.data_type.nullable;
        let aggregates = rule.function.is_aggregate();
        // Java appends an older version's elements after the others, though it prepends for every other function.
        let appends_older = matches!(rule.function, Function::Collect { .. }) && !rule.ignore_retract;
        let mut results = Vec::with_capacity(fold.kinds.len());
        for (key, &seeded) in fold.offsets.windows(2).zip(&fold.seeded) {
            let versions = key[0] as usize..key[1] as usize;
            if versions.len() == 1 && !fold.folds_lone_versions {
                results.push(aggregate.value(versions.start)?);
                continue;
            }
            aggregate.reset();
            let mut state = if seeded && not_null { aggregate.value(versions.start)? } else { None };
            for version in versions {
                let value = aggregate.value(version)?;
                state = match steps[version] {
                    Step::Add => aggregate.add(state, value)?,
                    Step::Skip => state,
                    Step::Clear => value.filter(|_| not_null),
                    Step::AddOlder | Step::RetractOlder if !aggregates => state,
                    Step::AddOlder if appends_older => aggregate.add(state, value)?,
                    Step::AddOlder => aggregate.add(value, state)?,
                    Step::Retract | Step::RetractOlder if rule.ignore_retract => state,
                    Step::Retract | Step::RetractOlder => aggregate.retract(state, value)?,
                };
            }
            results.push(state);
        }
        Ok(results)
    }
}
