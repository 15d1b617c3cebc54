//! The cheapest tree of joins, found by trying every split of every set of inputs.

use std::sync::Arc;

use datafusion::common::{NullEquality, Result};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType};

use super::estimate::{pairs_per_match, share_of_conditions};
use super::graph::{Equality, Graph, Key, Set};
use super::{Input, joined};

/// What a row of the hash table costs, in rows that probe it or come out.
const BUILD_COST: f64 = 4.0;
/// A join without keys is ruinous if an estimate is wrong, so it is chosen only where the query leaves no other.
const KEYLESS_COST: f64 = 1e13;

#[derive(Clone, Copy)]
struct Best {
    cost: f64,
    rows: f64,
    left: Set,
}

pub(super) fn cheapest(graph: &Graph) -> Result<Input> {
    let mut best = vec![Best { cost: f64::INFINITY, rows: 1.0, left: 0 }; 1 << graph.inputs.len()];
    for (at, input) in graph.inputs.iter().enumerate() {
        best[1 << at] = Best { cost: 0.0, rows: input.estimate.rows, left: 0 };
    }
    let mut domains = Vec::new();
    for set in (1..best.len()).filter(|set| !set.is_power_of_two()) {
        // The lowest input stays on the left, so that each split comes once.
        let rest = set & (set - 1);
        for right in std::iter::successors(Some(rest), |right| Some((right - 1) & rest).filter(|&next| next != 0)) {
            let (left, one, other) = (set ^ right, best[set ^ right], best[right]);
            if one.cost + other.cost > best[set].cost {
                continue;
            }
            domains.clear();
            domains.extend(keys(graph, left, right).map(|(one, other)| (one.domain, other.domain)));
            let (pairs, share) = (one.rows * other.rows, share_of_conditions(conditions(graph, left, right).count()));
            let rows = (pairs / pairs_per_match(&domains) * share).max(1.0);
            let keyless = if domains.is_empty() { KEYLESS_COST + pairs } else { 0.0 };
            let own = BUILD_COST * one.rows.min(other.rows) + one.rows.max(other.rows) + rows + keyless;
            if one.cost + other.cost + own < best[set].cost || best[set].left == 0 {
                best[set] = Best { cost: one.cost + other.cost + own, rows, left };
            }
        }
    }
    build(graph, &best, best.len() - 1)
}

fn build(graph: &Graph, best: &[Best], set: Set) -> Result<Input> {
    if set.is_power_of_two() {
        return Ok(graph.inputs[set.trailing_zeros() as usize].clone());
    }
    let (left, right) = (best[set].left, set ^ best[set].left);
    let on = keys(graph, left, right).map(|(one, other)| (one.expr.clone(), other.expr.clone())).collect();
    // A side of these reads both inputs, so they can be no keys.
    let straddling = graph.equalities.iter().filter(|equality| {
        is_new(equality.sides[0].reads | equality.sides[1].reads, left, right) && split(equality, left, right).is_none()
    });
    let straddling = straddling.map(|Equality { sides: [one, other], .. }| one.expr.clone().eq(other.expr.clone()));
    let filter = conjunction(conditions(graph, left, right).cloned().chain(straddling));
    let (left, right) = (build(graph, best, left)?, build(graph, best, right)?);
    let (one, other, nulls) =
        (Arc::new(left.plan.clone()), Arc::new(right.plan.clone()), NullEquality::NullEqualsNothing);
    joined(&Join::try_new(one, other, on, filter, JoinType::Inner, JoinConstraint::On, nulls, false)?, left, right)
}

/// Whether the join of `left` and `right` is the first to have all of `reads`.
fn is_new(reads: Set, left: Set, right: Set) -> bool {
    reads & !(left | right) == 0 && reads & left != 0 && reads & right != 0
}

fn split(equality: &Equality, left: Set, right: Set) -> Option<(&Key, &Key)> {
    let [a, b] = &equality.sides;
    [(a, b), (b, a)].into_iter().find(|(one, other)| one.reads & !left == 0 && other.reads & !right == 0)
}

/// One pair for each class. The equalities of a class are next to each other.
fn keys(graph: &Graph, left: Set, right: Set) -> impl Iterator<Item = (&Key, &Key)> {
    let classes = graph.equalities.chunk_by(|one, other| one.class == other.class);
    classes.filter_map(move |class| class.iter().find_map(|equality| split(equality, left, right)))
}

fn conditions(graph: &Graph, left: Set, right: Set) -> impl Iterator<Item = &Expr> {
    graph.conditions.iter().filter(move |(_, reads)| is_new(*reads, left, right)).map(|(condition, _)| condition)
}
