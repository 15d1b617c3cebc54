//! Subqueries that read the columns of the query around them.
//!
//! DataFusion's decorrelation is incomplete and in places wrong, so none of them reaches it. Each is bound to a
//! [`Pending`] call whose arguments are what it reads from outside. Grouping then rewrites those like any other
//! expression, and `lift` replaces the call with a join, which `keyed` makes possible. Only a scalar subquery that reads
//! nothing from outside is left to DataFusion, which runs it once.

mod keyed;
mod lift;
mod pending;

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ScalarValue, Spans};
use datafusion::functions_aggregate::expr_fn::{count, min};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr, cast,
    lit,
};
use indexmap::IndexMap;
use itertools::Itertools;
pub(super) use lift::Outer;
use pending::Pending;

use super::aggregate::has_aggregate;
use super::coerce::common_type;
use super::{Binder, Relation, Typed, filtered, holds, kernel};
use crate::sql::ast;
use crate::{Error, Result};

/// DataFusion takes twice as long to plan each further level, and cannot be stopped meanwhile.
const MAX_NESTING: usize = 10;

/// What each outer reference of a plan stands for in the query around it.
pub(super) type Arguments = IndexMap<Column, Expr>;

pub(super) fn is_subquery(node: &Expr) -> bool {
    matches!(node, Expr::ScalarSubquery(_)) || Pending::of(node).is_some()
}

pub(super) fn outer_reference(column: Column, data_type: DataType) -> Expr {
    Expr::OuterReferenceColumn(Arc::new(Field::new(&column.name, data_type, true)), column)
}

fn row_count() -> Typed {
    Typed::new(count(lit(1i64)), DataType::Int64)
}

fn unknown() -> Expr {
    lit(ScalarValue::Boolean(None))
}

impl Binder<'_> {
    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        let Relation { plan, columns } = self.query(query)?;
        let [column] = &columns[..] else {
            return Err(Error::invalid(format!("The subquery must return one column, not {}", columns.len())));
        };
        let value = column.value();
        if is_one_row(&plan) {
            return self.value_of(plan, value);
        }
        let first = Typed { expr: first_value_udaf().call(vec![value.expr.clone()]), ..value };
        let (plan, [first, rows]) = self.summary(plan, [first, row_count()])?;
        let data_type = first.data_type.clone();
        let only = kernel("only_row", [first, rows], data_type, |arrays| {
            match arrow::compute::max(arrays[1].as_primitive::<Int64Type>()) {
                Some(2..) => Err(Error::invalid("A subquery that is used as a value returned more than one row")),
                _ => Ok(arrays[0].clone()),
            }
        });
        self.value_of(plan, only)
    }

    pub(super) fn exists(&mut self, query: &ast::Query, negated: bool) -> Result<Typed> {
        let plan = self.query(query)?.plan;
        let found = self.any_row(plan, Arguments::new())?;
        Ok(Typed::boolean(if negated { !found } else { found }))
    }

    /// TRUE if a row is equal, else NULL if NULLs leave that open for some row, else FALSE.
    pub(super) fn in_subquery(&mut self, value: &ast::Expr, query: &ast::Query, negated: bool) -> Result<Typed> {
        let Relation { plan, columns } = self.query(query)?;
        let values = match value {
            ast::Expr::Tuple(values) if columns.len() > 1 => self.expressions(values)?,
            _ => vec![self.expression(value)?],
        };
        if values.len() != columns.len() {
            let (left, right) = (values.len(), columns.len());
            return Err(Error::invalid(format!("IN has {left} values on its left, and its subquery {right} columns")));
        }
        let (mut arguments, mut pairs) = (Arguments::new(), Vec::new());
        for (value, column) in values.into_iter().zip(&columns) {
            let common = common_type([&value.data_type, &column.data_type].into_iter())?;
            let value = super::select::ordered(self.cast(value, &common)?)?;
            let name = Column::new_unqualified(self.unique_name("tested"));
            arguments.insert(name.clone(), self.copy(&value)?.expr);
            pairs.push((outer_reference(name, common.clone()), self.cast(column.value(), &common)?.expr));
        }
        let equal = pairs.iter().map(|(value, column)| value.clone().eq(column.clone()));
        let found = self.any_row(filtered(plan.clone(), equal.clone())?, arguments.clone())?;
        self.count_copy(&plan)?;
        let open = if let [(_, column)] = &pairs[..] {
            // NULL without rows, 0 if one of them is NULL, and otherwise 1.
            let rank = Typed::new(min(cast(column.clone().is_not_null(), DataType::Int8)), DataType::Int8);
            let (plan, [rank]) = self.summary(plan, [rank])?;
            self.value_of(plan, rank)?.expr.lt_eq(cast(arguments[0].clone().is_null(), DataType::Int8)).is_true()
        } else {
            // Only rows with a NULL on one side or the other are compared pair by pair.
            self.count_copy(&plan)?;
            let (values, columns): (Vec<_>, Vec<_>) = pairs.iter().cloned().unzip();
            let mut with_null = |side: Vec<Expr>| {
                let has_null = side.into_iter().map(Expr::is_null).reduce(Expr::or);
                let conditions = has_null.into_iter().chain(equal.clone().map(Expr::is_not_false));
                self.any_row(filtered(plan.clone(), conditions)?, arguments.clone())
            };
            with_null(values)?.or(with_null(columns)?)
        };
        let result = found.or(open.and(unknown()));
        Ok(Typed::boolean(if negated { !result } else { result }))
    }

    /// Aggregates over all of `plan`, and the columns that hold them.
    fn summary<const N: usize>(&mut self, plan: LogicalPlan, calls: [Typed; N]) -> Result<(LogicalPlan, [Typed; N])> {
        let defined = calls.map(|call| self.define("summary", call));
        let calls = defined.iter().map(|(_, call)| call.clone()).collect();
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(plan), Vec::new(), calls)?);
        Ok((plan, defined.map(|(column, _)| column.value())))
    }

    /// `value` for the one row of `plan`.
    fn value_of(&mut self, plan: LogicalPlan, value: Typed) -> Result<Typed> {
        let Relation { plan, columns } = self.project(plan, vec![("subquery".into(), value)])?;
        let value = columns[0].value();
        if plan.all_out_ref_exprs().is_empty() {
            if nesting(&plan)? >= MAX_NESTING {
                return Err(Error::invalid(format!(
                    "Subqueries are nested more than {MAX_NESTING} deep in expressions"
                )));
            }
            return Ok(Typed { expr: run_once(plan), ..value });
        }
        let arguments = self.arguments(&plan)?;
        Ok(Typed { expr: self.pending(plan, Some(value.data_type.clone()), arguments), ..value })
    }

    fn any_row(&mut self, plan: LogicalPlan, mut arguments: Arguments) -> Result<Expr> {
        if plan.all_out_ref_exprs().is_empty() {
            let first = LogicalPlanBuilder::from(plan).limit(0, Some(1))?.build()?;
            let (plan, [rows]) = self.summary(first, [row_count()])?;
            return Ok(self.value_of(plan, rows)?.expr.gt(lit(0i64)));
        }
        arguments.extend(self.arguments(&plan)?);
        Ok(self.pending(plan, None, arguments))
    }

    /// What `plan` reads of the innermost scope. What it reads of those further out waits for their turn.
    pub(super) fn arguments(&self, plan: &LogicalPlan) -> Result<Arguments> {
        let is_own =
            |column: &Column| self.scopes.last().is_some_and(|s| s.columns.iter().any(|c| c.column == *column));
        let mut arguments = Arguments::new();
        for reference in plan.all_out_ref_exprs() {
            let Expr::OuterReferenceColumn(_, name) = &reference else { continue };
            let local = self.hoisted.get(name).unwrap_or(&reference).clone().transform_up(|node| match node {
                Expr::OuterReferenceColumn(_, column) if is_own(&column) => Ok(Transformed::yes(Expr::Column(column))),
                node => Ok(Transformed::no(node)),
            })?;
            if local.transformed {
                arguments.insert(name.clone(), local.data);
            }
        }
        Ok(arguments)
    }

    /// Leaves to the outer query each aggregate of nothing but its columns, since that aggregates its rows.
    pub(super) fn hoist_aggregates(&mut self, expr: &mut Expr) -> Result<()> {
        if expr.contains_outer() {
            let rewrite = |node: Expr| match node {
                Expr::AggregateFunction(_) if is_outer_only(&node) => {
                    Ok(Transformed::new(self.hoist(node)?, true, TreeNodeRecursion::Jump))
                }
                node => Ok(Transformed::no(node)),
            };
            *expr = std::mem::take(expr).transform_down(rewrite)?.data;
        }
        Ok(())
    }

    /// Has the outer query compute its side of an equality, which can then be the key of a join.
    pub(super) fn hoist_keys(&mut self, condition: Expr) -> Result<Expr> {
        let Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Eq), right }) = condition else {
            return Ok(condition);
        };
        let sides = [*left, *right].into_iter().map(|side| {
            let is_plain = matches!(side, Expr::OuterReferenceColumn(..)) || side.is_volatile() || has_aggregate(&side);
            match op {
                Operator::And => self.hoist_keys(side),
                _ if !is_plain && is_outer_only(&side) => self.hoist(side),
                _ => Ok(side),
            }
        });
        let sides: Vec<Expr> = sides.try_collect()?;
        Ok(sides.into_iter().reduce(|left, right| binary_expr(left, op, right)).unwrap_or_default())
    }

    fn hoist(&mut self, expr: Expr) -> Result<Expr> {
        let (name, data_type) =
            (Column::new_unqualified(self.unique_name("outer")), expr.get_type(&DFSchema::empty())?);
        self.hoisted.insert(name.clone(), expr);
        Ok(outer_reference(name, data_type))
    }

    /// Counts a second use of `plan` towards the limit on a statement's size.
    fn count_copy(&mut self, plan: &LogicalPlan) -> Result<()> {
        plan.apply_with_subqueries(|node| {
            if node.inputs().is_empty() {
                self.count_relation()?;
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok(())
    }
}

fn is_outer_only(expr: &Expr) -> bool {
    expr.contains_outer() && !expr.any_column_refs() && !holds(expr, is_subquery)
}

fn is_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_one_row(&projection.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        _ => false,
    }
}

/// DataFusion takes the value for one that cannot be NULL if its column cannot, so `plan` must have exactly one row.
fn run_once(plan: LogicalPlan) -> Expr {
    Expr::ScalarSubquery(Subquery { subquery: Arc::new(plan), outer_ref_columns: Vec::new(), spans: Spans::new() })
}

/// How many levels of subqueries that run once `plan` holds.
fn nesting(plan: &LogicalPlan) -> datafusion::common::Result<usize> {
    let mut deepest = 0;
    plan.apply(|node| {
        node.apply_subqueries(|subquery| {
            if let LogicalPlan::Subquery(inner) = subquery {
                deepest = deepest.max(1 + nesting(&inner.subquery)?);
            }
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(deepest)
}

/// Whether two runs of `plan` could give different rows because it draws random values.
pub(super) fn is_random(plan: &LogicalPlan) -> bool {
    matches!(plan.exists(|node| Ok(node.expressions().iter().any(Expr::is_volatile))), Ok(true))
}
