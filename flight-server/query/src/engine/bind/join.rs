//! Joins: ON, USING, NATURAL and LATERAL.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, JoinType, Operator};
use paimon_storage::names::same_name;

use super::aggregate::check_row_wise;
use super::padding::padded;
use super::scope::find_column;
use super::subquery::{Arguments, is_subquery};
use super::{Attribute, Binder, Relation, Scope, excerpt, extend, holds, join_on, refuse};
use crate::engine::functions;
use crate::sql::{ast, name_parts};
use crate::{Error, Result};

impl Binder<'_> {
    pub(super) fn joined(&mut self, table: &ast::TableWithJoins) -> Result<Relation> {
        use ast::{JoinOperator as J, TableFactor as F};
        let mut left = self.factor(&table.relation)?;
        for join in &table.joins {
            let (kind, constraint) = match &join.join_operator {
                J::Inner(on) => (JoinType::Inner, on),
                J::Left(on) => (JoinType::Left, on),
                J::Right(on) => (JoinType::Right, on),
                J::FullOuter(on) => (JoinType::Full, on),
                J::Semi(on) => (JoinType::LeftSemi, on),
                J::Anti(on) => (JoinType::LeftAnti, on),
                _ => return Err(Error::unsupported(excerpt(join).trim())),
            };
            let (right, arguments) = if let F::Derived { lateral: true, .. } | F::Function { .. } = join.relation {
                refuse([(matches!(kind, JoinType::Right | JoinType::Full), "LATERAL in a right or full join")])?;
                self.in_scope(Scope::of(left.columns.clone()), |binder| {
                    let right = binder.factor(&join.relation)?;
                    binder.arguments(&right.plan).map(|arguments| (right, arguments))
                })?
            } else {
                (self.factor(&join.relation)?, Arguments::new())
            };
            left = self.join(left, right, kind, constraint, arguments)?;
        }
        Ok(left)
    }

    /// `arguments` are what a lateral `right` reads of `left`.
    pub(super) fn join(
        &mut self,
        left: Relation,
        right: Relation,
        kind: JoinType,
        constraint: &ast::JoinConstraint,
        arguments: Arguments,
    ) -> Result<Relation> {
        let shared: Vec<String> = match constraint {
            ast::JoinConstraint::Using(names) => names.iter().map(|name| name_parts(name).join(".")).collect(),
            ast::JoinConstraint::Natural => {
                let in_right =
                    |name| right.columns.iter().any(|column| !column.hidden && same_name(&column.name, name));
                left.columns.iter().filter(|c| !c.hidden && in_right(&c.name)).map(|c| c.name.clone()).collect()
            }
            _ => Vec::new(),
        };
        let mut columns = [left.columns.as_slice(), &right.columns].concat();
        let mut conditions = Vec::new();
        if let ast::JoinConstraint::On(condition) = constraint {
            let condition = self.in_scope(Scope::of(columns.clone()), |binder| binder.predicate(condition))?;
            check_row_wise(&condition, "a join condition")?;
            conditions.push(condition);
        }
        let (mut merged, mut computed) = (Vec::new(), Vec::new());
        for name in &shared {
            let [a, b] = [(&left, "left"), (&right, "right")].map(|(side, which)| {
                let missing = || Error::invalid(format!("The USING column `{name}` is not on the {which} of the join"));
                find_column(&side.columns, &[name])?.map(|(column, _)| column).ok_or_else(missing)
            });
            let (a, b) = (a?, b?);
            conditions.push(self.compare(padded(a.value()), Operator::Eq, padded(b.value()))?.expr);
            columns.iter_mut().filter(|c| c.column == a.column || c.column == b.column).for_each(|c| c.hidden = true);
            let column = match kind {
                JoinType::Right => b.clone(),
                JoinType::Full => {
                    let either = functions::call(self, "coalesce", vec![a.value(), b.value()])?;
                    let (column, expr) = self.define(&a.name, either);
                    computed.push(expr);
                    column
                }
                _ => a.clone(),
            };
            merged.push(Attribute { qualifier: Arc::default(), ..column });
        }
        if matches!(kind, JoinType::LeftSemi | JoinType::LeftAnti) {
            columns.truncate(left.columns.len());
        }
        // As in Spark, `side.*` lists the shared columns first.
        columns
            .sort_by_key(|c| shared.iter().position(|name| c.hidden && same_name(name, &c.name)).unwrap_or(usize::MAX));
        let mut condition = conditions.into_iter().reduce(Expr::and);
        let has_subquery = condition.as_ref().is_some_and(|condition| holds(condition, is_subquery));
        let plan = if !arguments.is_empty() || (has_subquery && kind == JoinType::Inner) {
            let (outer, rows) = self.connect(left.plan, right.plan, arguments)?;
            self.dependent_join(&outer, rows, kind, condition)?
        } else {
            let (left, right) = self.lift_into_sides(left.plan, right.plan, &mut condition)?;
            join_on(left, right, kind, condition)?
        };
        merged.extend(columns);
        Ok(Relation { plan: extend(plan, computed)?, columns: merged })
    }
}
