//! A tree of inner joins as a set of inputs and the conditions between them.

use std::collections::HashMap;

use datafusion::common::{Column, NullEquality, Result};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};
use itertools::Itertools;

use super::estimate::{Domain, Scans};
use super::{Input, arranged};
use crate::engine::bind::can_fail;

/// The search tries every way to split every subset. Joins beyond these count as one input, and are ordered apart.
const MAX_INPUTS: usize = 10;

/// Inputs, a bit each.
pub(super) type Set = usize;

pub(super) struct Graph {
    pub inputs: Vec<Input>,
    pub equalities: Vec<Equality>,
    /// The other conditions, with the inputs that each reads.
    pub conditions: Vec<(Expr, Set)>,
    owners: HashMap<Column, usize>,
}

pub(super) struct Equality {
    pub sides: [Key; 2],
    /// Equalities of one class follow from each other, so a join needs only one of them.
    pub class: usize,
}

#[derive(Clone)]
pub(super) struct Key {
    pub expr: Expr,
    pub reads: Set,
    pub domain: Domain,
}

/// The inner join that `plan` is, if it can be moved.
fn movable(plan: &LogicalPlan) -> Option<&Join> {
    match plan {
        LogicalPlan::Projection(step) if step.expr.iter().all(|expr| matches!(expr, Expr::Column(_))) => {
            movable(&step.input)
        }
        LogicalPlan::Join(join) => {
            let is_plain = join.join_type == JoinType::Inner && join.null_equality == NullEquality::NullEqualsNothing;
            (is_plain && !is_pinned(join)).then_some(join)
        }
        _ => None,
    }
}

/// Whether it must see just the rows that it was written for, as when an earlier join keeps bad values from a cast.
fn is_pinned(join: &Join) -> bool {
    exprs(join).any(|expr| expr.is_volatile() || can_fail(expr))
}

fn exprs(join: &Join) -> impl Iterator<Item = &Expr> {
    join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter)
}

impl Graph {
    pub fn of(plan: &LogicalPlan, scans: &Scans) -> Result<Option<Self>> {
        let (mut plans, mut joins) = (vec![plan], Vec::new());
        while let Some((at, join)) = plans.iter().enumerate().find_map(|(at, plan)| Some((at, movable(plan)?)))
            && plans.len() < MAX_INPUTS
        {
            plans.splice(at..=at, [join.left.as_ref(), join.right.as_ref()]);
            joins.push(join);
        }
        let columns = plans
            .iter()
            .enumerate()
            .flat_map(|(at, plan)| plan.schema().columns().into_iter().zip([at].into_iter().cycle()));
        let owners: HashMap<Column, usize> = columns.collect();
        // Two copies of one plan share names, which only the projections between the joins keep apart.
        if joins.is_empty() || owners.len() < plans.iter().map(|plan| plan.schema().fields().len()).sum() {
            return Ok(None);
        }
        let inputs = plans.into_iter().map(|plan| arranged(plan.clone(), scans)).try_collect()?;
        let mut graph = Self { inputs, equalities: Vec::new(), conditions: Vec::new(), owners };
        for condition in joins.iter().flat_map(|join| &join.filter).flat_map(split_conjunction) {
            graph.add_condition(condition.clone());
        }
        graph.add_equalities(joins.iter().flat_map(|join| &join.on));
        Ok(Some(graph))
    }

    /// The one input that the conditions of `join`, a join above these, read.
    pub fn only_input_of(&mut self, join: &Join) -> Option<&mut Input> {
        let read = exprs(join).flat_map(Expr::column_refs).filter(|column| join.left.schema().has_column(column));
        let at = read.map(|column| self.owners.get(column).copied()).all_equal_value().ok()??;
        let input = &mut self.inputs[at];
        let shares_name = join.right.schema().columns().iter().any(|column| input.plan.schema().has_column(column));
        (!shares_name && !is_pinned(join)).then_some(input)
    }

    fn reads(&self, expr: &Expr) -> Set {
        expr.column_refs().into_iter().filter_map(|column| self.owners.get(column)).fold(0, |set, at| set | 1 << at)
    }

    /// One that reads a single input was left above it for a reason, and so goes to the top.
    fn add_condition(&mut self, condition: Expr) {
        let reads = Some(self.reads(&condition)).filter(|reads| reads.count_ones() > 1);
        self.conditions.push((condition, reads.unwrap_or((1 << self.inputs.len()) - 1)));
    }

    /// Also adds those that follow from them, which let more pairs of inputs be joined.
    fn add_equalities<'a>(&mut self, pairs: impl Iterator<Item = &'a (Expr, Expr)>) {
        let mut classes: Vec<Vec<&(Expr, Expr)>> = Vec::new();
        for pair in pairs {
            let touches = |(a, b): &&(Expr, Expr)| [a, b].iter().any(|side| [&pair.0, &pair.1].contains(side));
            let mut class = classes.extract_if(.., |class| class.iter().any(touches)).concat();
            class.push(pair);
            classes.push(class);
        }
        for pairs in classes {
            let members = pairs.iter().flat_map(|(left, right)| [left, right]).unique().collect_vec();
            let reads = members.iter().map(|member| self.reads(member)).collect_vec();
            if reads.iter().all(|reads| reads.count_ones() == 1) && reads.iter().all_unique() {
                let class = self.equalities.len();
                for pair in members.into_iter().combinations(2) {
                    self.add_equality(pair[0], pair[1], class);
                }
            } else {
                pairs.into_iter().for_each(|(left, right)| self.add_equality(left, right, self.equalities.len()));
            }
        }
    }

    fn add_equality(&mut self, left: &Expr, right: &Expr, class: usize) {
        let (one, other) = (self.reads(left), self.reads(right));
        if one == 0 || other == 0 || one & other != 0 {
            return self.add_condition(left.clone().eq(right.clone()));
        }
        let key = |expr: &Expr, reads: Set| {
            let domain = self.inputs[reads.trailing_zeros() as usize].estimate.domain(expr);
            Key { expr: expr.clone(), reads, domain }
        };
        self.equalities.push(Equality { sides: [key(left, one), key(right, other)], class });
    }
}
