//! Replaces the subqueries of expressions with joins beneath them.

use std::collections::HashMap;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, JoinType, LogicalPlan, Operator, lit};

use super::keyed::Keyed;
use super::{Arguments, Pending, row_count};
use crate::engine::bind::{Binder, Typed, extend, filtered, holds, join_on, projection};
use crate::{Error, Result};

/// Each join makes the plan deeper and wider, so the time to plan grows faster than their number.
const MAX_JOINS: usize = 256;

/// The rows that a subquery runs for, and the columns of theirs that its outer references name.
pub(in crate::engine::bind) struct Outer {
    pub plan: LogicalPlan,
    pub(super) columns: Vec<Column>,
}

impl Outer {
    pub(super) fn is_read_by(&self, expr: &Expr) -> bool {
        holds(expr, |node| matches!(node, Expr::OuterReferenceColumn(_, column) if self.columns.contains(column)))
    }

    pub(super) fn is_read_in(&self, plan: &LogicalPlan) -> bool {
        !self.columns.is_empty() && plan.all_out_ref_exprs().iter().any(|reference| self.is_read_by(reference))
    }
}

fn has_pending(expr: &Expr) -> bool {
    holds(expr, |node| Pending::of(node).is_some())
}

impl Binder<'_> {
    /// The rows of `input` that meet a condition. It may have more columns than `input`.
    pub(in crate::engine::bind) fn filter(&mut self, input: LogicalPlan, condition: Expr) -> Result<LogicalPlan> {
        if !has_pending(&condition) {
            return filtered(input, [condition]);
        }
        let (tests, plain): (Vec<_>, Vec<_>) =
            split_conjunction_owned(must_hold(condition, false)).into_iter().partition(has_pending);
        // Correlated conditions stay on top, where a join with the outer query can take them over.
        let (mut correlated, plain): (Vec<_>, Vec<_>) = plain.into_iter().partition(Expr::contains_outer);
        let mut plan = filtered(input, plain)?;
        for mut test in tests {
            let (operand, kind) = match &test {
                Expr::Not(operand) => (operand.as_ref(), JoinType::LeftAnti),
                operand => (operand, JoinType::LeftSemi),
            };
            plan = match Pending::of(operand) {
                Some((pending, values)) if pending.value.is_none() && !values.iter().any(has_pending) => {
                    let (outer, rows) = self.connect(plan, pending.plan.clone(), pending.arguments(values))?;
                    self.dependent_join(&outer, rows, kind, None)?
                }
                _ => {
                    let plan = self.lift(plan, [&mut test])?;
                    if test.contains_outer() {
                        correlated.push(test);
                        plan
                    } else {
                        filtered(plan, [test])?
                    }
                }
            };
        }
        filtered(plan, correlated)
    }

    /// Adds a column to `input` for each subquery of `exprs`, and rewrites them to read it.
    pub(in crate::engine::bind) fn lift<'e>(
        &mut self,
        input: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<LogicalPlan> {
        let mut plan = input;
        let mut lifted: HashMap<Expr, Expr> = HashMap::new();
        for expr in exprs.into_iter().filter(|expr| has_pending(expr)) {
            let rewrite = |node: Expr| {
                // One whose arguments `input` cannot give yet is left for a later step, or for a join's other side.
                let is_later = |node: &Expr| match node {
                    Expr::Column(column) => !plan.schema().has_column(column),
                    _ => {
                        matches!(node, Expr::WindowFunction(_) | Expr::AggregateFunction(_))
                            || Pending::of(node).is_some()
                    }
                };
                let ready = Pending::of(&node).filter(|(_, values)| !values.iter().any(|value| holds(value, is_later)));
                let Some((pending, values)) = ready else { return Ok(Transformed::no(node)) };
                if !lifted.contains_key(&node) {
                    let value;
                    (plan, value) = self.with_value(std::mem::take(&mut plan), pending, values)?;
                    lifted.insert(node.clone(), value);
                }
                Ok(Transformed::yes(lifted[&node].clone()))
            };
            *expr = std::mem::take(expr).transform_up(rewrite)?.data;
        }
        Ok(plan)
    }

    /// Lifts each subquery of a join's condition into the side that it reads.
    pub(in crate::engine::bind) fn lift_into_sides(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        condition: &mut Option<Expr>,
    ) -> Result<(LogicalPlan, LogicalPlan)> {
        *condition = condition.take().map(|test| if has_pending(&test) { must_hold(test, false) } else { test });
        let sides = (self.lift(left, condition.as_mut())?, self.lift(right, condition.as_mut())?);
        let reads_both = condition.as_ref().is_some_and(has_pending);
        crate::engine::bind::refuse([(reads_both, "A subquery that reads both sides of an outer, semi or anti join")])?;
        Ok(sides)
    }

    fn with_value(&mut self, input: LogicalPlan, pending: &Pending, values: &[Expr]) -> Result<(LogicalPlan, Expr)> {
        let mut columns: Vec<Expr> = input.schema().columns().into_iter().map(Expr::Column).collect();
        let (outer, mut row) = self.connect(input, pending.plan.clone(), pending.arguments(values))?;
        let value = if pending.value.is_some() {
            Expr::from(row.schema().qualified_field(0))
        } else {
            let (rows, conditions) = self.correlated_conditions(&outer, row)?;
            let found;
            (row, [found]) = self.summary(filtered(rows, conditions)?, [row_count()])?;
            found.expr.gt(lit(0i64))
        };
        let joined = self.attach(&outer, &Keyed::outer(&outer), row)?;
        // A fresh name, because the same subquery may be joined again further up.
        let name = self.unique_name("subquery");
        columns.push(value.alias(&name));
        Ok((projection(joined, columns)?, Expr::Column(Column::new_unqualified(name))))
    }

    /// Makes each argument a column of `input`, and has the outer references of `plan` name those columns.
    pub(in crate::engine::bind) fn connect(
        &mut self,
        input: LogicalPlan,
        plan: LogicalPlan,
        arguments: Arguments,
    ) -> Result<(Outer, LogicalPlan)> {
        self.subquery_joins += 1;
        if self.subquery_joins > MAX_JOINS {
            return Err(Error::invalid(format!(
                "The statement has more than {MAX_JOINS} IN and correlated subqueries"
            )));
        }
        let (mut computed, mut columns) = (Vec::new(), indexmap::IndexMap::new());
        for (reference, value) in arguments {
            let column = if let Expr::Column(column) = value {
                column
            } else {
                let name = self.unique_name("argument");
                computed.push(value.alias(&name));
                Column::new_unqualified(name)
            };
            columns.insert(reference, column);
        }
        let rename = |node| match node {
            Expr::OuterReferenceColumn(field, old) if columns.contains_key(&old) => {
                Ok(Transformed::yes(Expr::OuterReferenceColumn(field, columns[&old].clone())))
            }
            node => Ok(Transformed::no(node)),
        };
        self.count_copy(&plan)?;
        let plan = plan.transform_up(|node| node.map_expressions(|expr| expr.transform_up(rename)))?.data;
        Ok((Outer { plan: extend(input, computed)?, columns: columns.into_values().collect() }, plan))
    }

    /// Joins each outer row with the rows that `plan` has for it.
    pub(in crate::engine::bind) fn dependent_join(
        &mut self,
        outer: &Outer,
        plan: LogicalPlan,
        kind: JoinType,
        condition: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let left = Keyed::outer(outer);
        let (plan, mut conditions) = match (kind, &condition) {
            (JoinType::Inner, _) => {
                let joined = self.attach(outer, &left, plan)?;
                return condition.into_iter().try_fold(joined, |joined, condition| self.filter(joined, condition));
            }
            (JoinType::LeftSemi | JoinType::LeftAnti, None) => self.correlated_conditions(outer, plan)?,
            _ => (plan, Vec::new()),
        };
        let right = self.keyed(outer, plan)?;
        conditions = conditions.into_iter().map(|test| left.resolve(test)).collect::<Result<_>>()?;
        conditions.extend(left.same_keys(&right));
        let mut condition = conditions.into_iter().chain(condition).reduce(Expr::and);
        let (left, right) = self.lift_into_sides(left.plan, right.plan, &mut condition)?;
        join_on(left, right, kind, condition)
    }

    /// Takes the correlated conditions off the top of a plan of which it only matters whether it has rows.
    fn correlated_conditions(&mut self, outer: &Outer, mut plan: LogicalPlan) -> Result<(LogicalPlan, Vec<Expr>)> {
        let mut conditions: Vec<Expr> = Vec::new();
        while outer.is_read_in(&plan) {
            let input = match &plan {
                LogicalPlan::Filter(filter) => {
                    conditions.splice(0..0, split_conjunction_owned(filter.predicate.clone()));
                    &filter.input
                }
                LogicalPlan::Projection(projection) if !projection.expr.iter().any(Expr::is_volatile) => {
                    let mut inline = |node: Expr| {
                        let position =
                            node.try_as_col().and_then(|column| projection.schema.maybe_index_of_column(column));
                        let Some(position) = position else { return Ok(Transformed::no(node)) };
                        let value = Typed::boolean(projection.expr[position].clone().unalias());
                        Ok(Transformed::yes(self.copy(&value)?.expr))
                    };
                    for condition in &mut conditions {
                        *condition = std::mem::take(condition).transform_up(&mut inline)?.data;
                    }
                    &projection.input
                }
                LogicalPlan::Sort(sort) => &sort.input,
                LogicalPlan::Distinct(Distinct::All(input)) => input,
                _ => break,
            };
            plan = input.as_ref().clone();
        }
        let (correlated, plain): (Vec<_>, Vec<_>) = conditions.into_iter().partition(|test| outer.is_read_by(test));
        Ok((filtered(plan, plain)?, correlated))
    }
}

/// A condition that is TRUE just when this one (or its negation) is, with NOT moved down to the subqueries. It is free
/// to be FALSE in place of NULL, which makes a plain join of IN.
fn must_hold(condition: Expr, negated: bool) -> Expr {
    let never = lit(false);
    match condition {
        Expr::Not(operand) => must_hold(*operand, !negated),
        Expr::Literal(ScalarValue::Boolean(None), _) => never,
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let (left, right) = (must_hold(*left, negated), must_hold(*right, negated));
            match ((op == Operator::And) != negated, left == never, right == never) {
                (true, false, false) => left.and(right),
                (true, ..) => never,
                (false, true, _) => right,
                (false, _, true) => left,
                (false, ..) => left.or(right),
            }
        }
        other if negated => !other,
        other => other,
    }
}
