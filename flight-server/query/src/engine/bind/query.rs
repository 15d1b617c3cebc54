//! Whole queries: WITH, set operations and LIMIT.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Union, binary_expr};
use itertools::Itertools;
use paimon_storage::names::same_name;

use super::coerce::{common_span, common_type};
use super::select::ordered;
use super::subquery::is_random;
use super::{Binder, MAX_RELATIONS, Relation, excerpt, join_on, projection, refuse};
use crate::sql::ast::{self, SetOperator, SetQuantifier};
use crate::{Error, Result};

/// Subqueries are limited by the parser, but each CTE may be built on the one before.
const MAX_QUERY_DEPTH: usize = 128;

pub(super) struct Cte {
    definition: ast::Cte,
    /// How many scopes were open where it was defined. It sees no later ones.
    scopes: usize,
    used: Cell<bool>,
}

impl Binder<'_> {
    pub fn query(&mut self, query: &ast::Query) -> Result<Relation> {
        let is_partial = query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties || fetch.percent);
        refuse([(is_partial, "FETCH with TIES or PERCENT")])?;
        if self.depth == MAX_QUERY_DEPTH {
            return Err(Error::invalid(format!("Queries are built on one another more than {MAX_QUERY_DEPTH} deep")));
        }
        let outer_ctes = self.ctes.len();
        self.define_ctes(query.with.as_ref())?;
        self.depth += 1;
        let relation = match (query.body.as_ref(), &query.order_by) {
            (ast::SetExpr::Select(select), order) => self.select(select, order.as_ref()),
            (body, None) => self.body(body),
            (body, Some(order)) => self.body(body).and_then(|relation| self.sorted(relation, order)),
        };
        self.depth -= 1;
        self.ctes.truncate(outer_ctes);
        self.limit(relation?, query)
    }

    pub(super) fn define_ctes(&mut self, with: Option<&ast::With>) -> Result<()> {
        refuse([(with.is_some_and(|with| with.recursive), "WITH RECURSIVE")])?;
        let scopes = self.scopes.len();
        let definitions = with.iter().flat_map(|with| &with.cte_tables).cloned();
        self.ctes.extend(definitions.map(|definition| Rc::new(Cte { definition, scopes, used: Cell::new(false) })));
        Ok(())
    }

    /// Binds the CTE of this name anew, so that each use has columns of its own.
    pub(super) fn cte(&mut self, name: &str) -> Result<Option<Relation>> {
        let Some(position) = self.ctes.iter().rposition(|cte| same_name(&cte.definition.alias.name.value, name)) else {
            return Ok(None);
        };
        let later = self.ctes.split_off(position);
        let (cte, open) = (later[0].clone(), self.scopes.len());
        let inner_scopes = self.scopes.split_off(cte.scopes.min(open));
        let relation = self.query(&cte.definition.query);
        self.ctes.extend(later);
        self.scopes.extend(inner_scopes);
        let relation = relation?;
        // Spark gives both uses the same values.
        refuse([(
            cte.used.replace(true) && is_random(&relation.plan),
            "A second use of a CTE that draws random values",
        )])?;
        relation.aliased(Some(&cte.definition.alias)).map(Some)
    }

    pub(super) fn count_relation(&mut self) -> Result<()> {
        self.relations += 1;
        if self.relations > MAX_RELATIONS {
            return Err(Error::invalid(format!("The statement reads more than {MAX_RELATIONS} tables and subqueries")));
        }
        Ok(())
    }

    fn body(&mut self, body: &ast::SetExpr) -> Result<Relation> {
        match body {
            ast::SetExpr::Select(select) => self.select(select, None),
            ast::SetExpr::Query(query) => self.query(query),
            ast::SetExpr::Values(values) => self.inline_table(values),
            ast::SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let all = *set_quantifier == SetQuantifier::All;
                if *op == SetOperator::Union {
                    return self.union(body, all);
                }
                let sides = vec![self.body(left)?, self.body(right)?];
                let (left, right) =
                    self.align(sides)?.into_iter().collect_tuple().ok_or_else(|| Error::internal("lost a side"))?;
                let kind = if *op == SetOperator::Intersect { JoinType::LeftSemi } else { JoinType::LeftAnti };
                self.matching(if all { left } else { left.distinct()? }, right, kind, all)
            }
            other => Err(Error::unsupported(format!("{} as a query", excerpt(other)))),
        }
    }

    /// INTERSECT or EXCEPT. With `all`, the copies of a row are numbered, so that each matches at most one.
    fn matching(&mut self, left: Relation, right: Relation, kind: JoinType, all: bool) -> Result<Relation> {
        let mut side = |plan, columns: &[super::Attribute]| {
            let mut values: Vec<_> = columns.iter().map(|c| ordered(c.value()).map(|c| c.expr)).try_collect()?;
            if !all {
                return Ok::<_, Error>((plan, values));
            }
            let (plan, number) = self.numbered(plan, values.clone(), Vec::new())?;
            values.push(number);
            Ok((plan, values))
        };
        let ((kept, values), (others, other_values)) =
            (side(left.plan, &left.columns)?, side(right.plan, &right.columns)?);
        let same = values.into_iter().zip(other_values).map(|(a, b)| binary_expr(a, Operator::IsNotDistinctFrom, b));
        let shown = left.columns.iter().map(|column| column.value().expr).collect();
        Ok(Relation { plan: projection(join_on(kept, others, kind, same)?, shown)?, columns: left.columns })
    }

    /// A chain of UNIONs of one kind becomes one node.
    fn union(&mut self, chain: &ast::SetExpr, all: bool) -> Result<Relation> {
        let (mut branches, mut rest) = (Vec::new(), chain);
        while let ast::SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = rest
            && (*set_quantifier == SetQuantifier::All
                || (!all && matches!(set_quantifier, SetQuantifier::None | SetQuantifier::Distinct)))
        {
            branches.push(right.as_ref());
            rest = left;
        }
        branches.push(rest);
        let branches = branches.into_iter().rev().map(|branch| self.body(branch)).try_collect()?;
        let branches = self.align(branches)?;
        let columns = branches[0].columns.clone();
        let inputs = branches.into_iter().map(|branch| {
            let renamed =
                branch.columns.iter().zip(&columns).map(|(own, first)| own.value().expr.alias(&first.column.name));
            projection(branch.plan, renamed.collect()).map(Arc::new)
        });
        let plan = LogicalPlan::Union(Union::try_new_with_loose_types(inputs.try_collect()?)?);
        let union = Relation { plan, columns };
        if all { Ok(union) } else { union.distinct() }
    }

    /// Casts the sides of a set operation to the same column types.
    fn align(&mut self, sides: Vec<Relation>) -> Result<Vec<Relation>> {
        let width = sides[0].columns.len();
        if let Some(other) = sides.iter().map(|side| side.columns.len()).find(|other| *other != width) {
            return Err(Error::invalid(format!("The sides of a set operation have {width} and {other} columns")));
        }
        let types: Vec<_> =
            (0..width).map(|i| common_type(sides.iter().map(|side| &side.columns[i].data_type))).try_collect()?;
        let span = |i: usize| common_span(sides.iter().map(|side| (&side.columns[i].data_type, side.columns[i].span)));
        let spans: Vec<_> = (0..width).map(span).collect();
        let mut aligned = Vec::new();
        for side in sides {
            let values = side
                .columns
                .iter()
                .zip(&types)
                .map(|(column, to)| Ok((column.name.clone(), self.cast(column.value(), to)?)));
            let values = values.collect::<Result<_>>()?;
            let mut side = self.project(side.plan, values)?;
            for (column, span) in side.columns.iter_mut().zip(&spans) {
                (column.char_length, column.span) = (None, *span);
            }
            aligned.push(side);
        }
        Ok(aligned)
    }

    fn limit(&mut self, relation: Relation, query: &ast::Query) -> Result<Relation> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(ast::LimitClause::LimitOffset { limit, offset, .. }) => {
                (limit.as_ref(), offset.as_ref().map(|o| &o.value))
            }
            Some(ast::LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
        };
        let mut count = |count: Option<&ast::Expr>, what| {
            Ok::<_, Error>(count.map(|n| self.row_count(n, what)).transpose()?.flatten())
        };
        let fetch =
            query.fetch.as_ref().map(|fetch| Ok::<_, Error>(count(fetch.quantity.as_ref(), "FETCH")?.unwrap_or(1)));
        let limit = fetch.transpose()?.into_iter().chain(count(limit, "LIMIT")?).min();
        let offset = count(offset, "OFFSET")?;
        if limit.is_none() && offset.is_none() {
            return Ok(relation);
        }
        let plan = LogicalPlanBuilder::from(relation.plan).limit(offset.unwrap_or(0), limit)?.build()?;
        Ok(Relation { plan, columns: relation.columns })
    }

    /// `None` for a parameter that has no value yet.
    pub(super) fn row_count(&mut self, count: &ast::Expr, what: &str) -> Result<Option<usize>> {
        let value = self.expression(count)?;
        let is_parameter = matches!(value.expr, datafusion::logical_expr::Expr::Placeholder(_));
        let is_integer = value.data_type.is_integer() || is_parameter;
        match self.cast(value, &DataType::Int32).and_then(|value| value.into_constant()) {
            _ if is_parameter => Ok(None),
            Ok(ScalarValue::Int32(Some(count @ 0..))) if is_integer => Ok(Some(count as usize)),
            _ => Err(Error::invalid(format!("{what} must be a constant integer from 0 to {}", i32::MAX))),
        }
    }
}
