//! Subqueries inside expressions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Spans;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, Subquery, lit};

use super::{Binder, Relation, Typed, holds};
use crate::sql::ast;
use crate::{Error, Result};

impl Binder<'_> {
    pub(super) fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Typed> {
        let relation = self.query(query)?;
        let data_type = only_column(&relation)?.data_type;
        Ok(Typed::new(Expr::ScalarSubquery(subquery(relation.plan)), data_type))
    }

    pub(super) fn exists(&mut self, query: &ast::Query, negated: bool) -> Result<Typed> {
        Ok(Typed::boolean(Expr::Exists(Exists::new(subquery(self.query(query)?.plan), negated))))
    }

    pub(super) fn in_subquery(&mut self, value: &ast::Expr, query: &ast::Query, negated: bool) -> Result<Typed> {
        let (value, relation) = (self.expression(value)?, self.query(query)?);
        let column = only_column(&relation)?;
        let common = super::coerce::common_type([&value.data_type, &column.data_type].into_iter())?;
        let (value, column) = (self.cast(value, &common)?, self.cast(column, &common)?);
        let plan = self.project(relation.plan, vec![("value".into(), column)])?.plan;
        Ok(Typed::boolean(Expr::InSubquery(InSubquery::new(Box::new(value.expr), subquery(plan), negated))))
    }

    /// Prepares a condition that keeps rows. DataFusion answers FALSE where IN should be NULL, which shows once
    /// it is negated; it gets that right only for an uncorrelated NOT IN that must hold (`required`).
    pub(super) fn with_exact_in(&mut self, condition: Expr, required: bool) -> Result<Expr> {
        Ok(match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                let required = required && op == Operator::And;
                let (left, right) = (self.with_exact_in(*left, required)?, self.with_exact_in(*right, required)?);
                Expr::BinaryExpr(BinaryExpr::new(Box::new(left), op, Box::new(right)))
            }
            Expr::InSubquery(test)
                if !test.negated
                    || (required
                        && test.subquery.outer_ref_columns.is_empty()
                        && matches!(*test.expr, Expr::Column(_))) =>
            {
                Expr::InSubquery(test)
            }
            other => {
                let rewrite = |node| match node {
                    Expr::InSubquery(test) => Ok(Transformed::yes(self.three_valued_in(test)?)),
                    node => Ok(Transformed::no(node)),
                };
                other.transform_up(rewrite)?.data
            }
        })
    }

    fn three_valued_in(&mut self, test: InSubquery) -> Result<Expr> {
        let plan = test.subquery.subquery.clone();
        plan.apply_with_subqueries(|_| {
            (0..2).try_for_each(|_| self.count_relation())?;
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        })?;
        let any = |plan| Expr::Exists(Exists::new(subquery(plan), false));
        let is_null = Expr::from(plan.schema().qualified_field(0)).is_null();
        let has_null = any(LogicalPlan::Filter(Filter::try_new(is_null, plan.clone())?));
        let unknown = has_null.or(test.expr.clone().is_null().and(any(plan.as_ref().clone())));
        let found = Expr::InSubquery(InSubquery { negated: false, ..test });
        let branches = vec![
            (Typed::boolean(found), Typed::boolean(lit(!test.negated))),
            (Typed::boolean(unknown), Typed::null(&DataType::Boolean)?),
        ];
        Ok(self.case(branches, Some(Typed::literal(test.negated)))?.expr)
    }
}

/// DataFusion plans these only as joins below a filter.
pub(super) fn refuse_predicate_subquery(expr: &Expr) -> Result<()> {
    let found = holds(expr, |node| matches!(node, Expr::InSubquery(_) | Expr::Exists(_)));
    super::refuse([(found, "IN or EXISTS with a subquery outside WHERE and HAVING")])
}

fn only_column(relation: &Relation) -> Result<Typed> {
    match relation.columns.as_slice() {
        [column] => Ok(column.value()),
        columns => Err(Error::invalid(format!("The subquery must return one column, not {}", columns.len()))),
    }
}

fn subquery(plan: LogicalPlan) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: Arc::new(plan), spans: Spans::new() }
}
