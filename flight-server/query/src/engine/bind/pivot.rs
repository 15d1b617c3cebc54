//! PIVOT and UNPIVOT.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::{Expr, Operator, lit};
use itertools::Itertools;

use super::aggregate::has_aggregate;
use super::expression::own_name;
use super::grouping::Grouping;
use super::select::{Items, default_name, ordered};
use super::{Binder, Relation, Scope, Typed, excerpt, filtered};
use crate::engine::functions;
use crate::sql::ast;
use crate::{Error, Result};

fn parts(value: &ast::Expr) -> &[ast::Expr] {
    if let ast::Expr::Tuple(parts) = value { parts } else { std::slice::from_ref(value) }
}

/// The columns of `input` that none of `used` reads.
fn others<'a>(input: &Relation, used: impl Iterator<Item = &'a Typed>) -> Items {
    let used: Vec<_> = used.flat_map(|value| value.expr.column_refs()).collect();
    let unused = input.columns.iter().filter(|column| !column.hidden && !used.contains(&&column.column));
    unused.map(|column| (column.name.clone(), column.value())).collect()
}

impl Binder<'_> {
    /// Groups by all other columns, and computes each aggregate over the rows of each value.
    pub(super) fn pivot(
        &mut self,
        input: Relation,
        aggregates: &[ast::ExprWithAlias],
        columns: &[ast::Expr],
        values: &[ast::ExprWithAlias],
    ) -> Result<Relation> {
        self.in_scope(Scope::of(input.columns.clone()), |binder| {
            let calls = binder.expressions(aggregates.iter().map(|aggregate| &aggregate.expr))?;
            if let Some(position) = calls.iter().position(|call| !has_aggregate(&call.expr)) {
                return Err(Error::invalid(format!(
                    "PIVOT needs an aggregate, not {}",
                    excerpt(&aggregates[position].expr)
                )));
            }
            let columns = binder.expressions(columns)?;
            let mut items = others(&input, calls.iter().chain(&columns));
            let keys = items.iter().map(|(_, key)| Ok(ordered(key.clone())?.expr)).collect::<Result<_>>()?;
            // Spark then leaves a cell without rows NULL, even for a count.
            let is_sparse = calls.iter().all(|call| call.data_type.is_numeric() || call.data_type == DataType::Boolean);
            for value in values {
                let (label, matches) = binder.pivot_value(value, &columns)?;
                for (call, aggregate) in calls.iter().zip(aggregates) {
                    let mut cell = binder.copy(call)?;
                    cell.expr = only_where(cell.expr, &matches)?;
                    if is_sparse {
                        let has_rows = only_where(count(lit(1i64)), &matches)?.gt(lit(0i64));
                        cell = binder.case(vec![(Typed::boolean(has_rows), cell)], None)?;
                    }
                    let own = || {
                        aggregate
                            .alias
                            .as_ref()
                            .map_or_else(|| default_name(&aggregate.expr), |name| name.value.clone())
                    };
                    items.push((if calls.len() == 1 { label.clone() } else { format!("{label}_{}", own()) }, cell));
                }
            }
            let mut outputs: Vec<_> = items.iter_mut().map(|(_, item)| &mut item.expr).collect();
            let plan = binder.aggregate(input.plan, Grouping::of(keys), &mut outputs)?;
            let plan = binder.lift(plan, outputs)?;
            binder.project(plan, items)
        })
    }

    /// The name of a value's column, and the condition on the rows that have that value.
    fn pivot_value(&mut self, value: &ast::ExprWithAlias, columns: &[Typed]) -> Result<(String, Expr)> {
        let written = if columns.len() == 1 { std::slice::from_ref(&value.expr) } else { parts(&value.expr) };
        if written.len() != columns.len() {
            return Err(Error::invalid(format!(
                "The PIVOT value {} needs {} parts",
                excerpt(&value.expr),
                columns.len()
            )));
        }
        let (mut literals, mut conditions) = (Vec::new(), Vec::new());
        for (part, column) in written.iter().zip(columns) {
            let part = self.expression(part)?;
            if part.expr.any_column_refs() {
                return Err(Error::invalid(format!("The PIVOT value {} is not a constant", excerpt(&value.expr))));
            }
            literals.push((String::new(), part.clone()));
            let part = self.cast(part, &column.data_type)?;
            conditions.push(self.compare(column.clone(), Operator::IsNotDistinctFrom, part)?.expr);
        }
        let label = match (&value.alias, &literals[..]) {
            (Some(alias), _) => alias.value.clone(),
            (None, [(_, only)]) => self.label(only.clone())?,
            _ => self.label(functions::make_struct(literals)?)?,
        };
        Ok((label, conditions.into_iter().reduce(Expr::and).unwrap_or_default()))
    }

    fn label(&mut self, value: Typed) -> Result<String> {
        let text = self.cast(value, &DataType::Utf8)?.into_constant()?;
        Ok(text.try_as_str().flatten().unwrap_or("null").to_owned())
    }

    /// Makes a row of each group of columns, with the group's name and its values.
    pub(super) fn unpivot(
        &mut self,
        input: Relation,
        (name, values): (&ast::Ident, &ast::Expr),
        groups: &[ast::ExprWithAlias],
        keeps_nulls: bool,
    ) -> Result<Relation> {
        let spelled = |columns| parts(columns).iter().filter_map(own_name).map(str::to_owned).collect::<Vec<_>>();
        let names = [vec![name.value.clone()], spelled(values)].concat();
        let mut rows: Vec<Vec<Typed>> = Vec::new();
        for group in groups {
            let values =
                self.in_scope(Scope::of(input.columns.clone()), |binder| binder.expressions(parts(&group.expr)))?;
            if values.len() + 1 != names.len() {
                return Err(Error::invalid(format!("Each entry of UNPIVOT must have {} columns", names.len() - 1)));
            }
            let label =
                group.alias.as_ref().map_or_else(|| spelled(&group.expr).iter().join("_"), |name| name.value.clone());
            rows.push([Typed::literal(label)].into_iter().chain(values).collect());
        }
        let mut items = others(&input, rows.iter().flatten());
        let mut generator = self.rows_of(names, rows)?;
        let plan = self.generate(input.plan, &mut generator)?;
        let has_value = generator.columns[1..].iter().map(|(_, value)| value.expr.clone().is_not_null());
        let plan = filtered(plan, has_value.reduce(Expr::or).filter(|_| !keeps_nulls))?;
        items.extend(generator.columns);
        self.project(plan, items)
    }
}

/// `expr` with its aggregates limited to the rows that meet a condition.
fn only_where(expr: Expr, condition: &Expr) -> Result<Expr> {
    let limit = |node| match node {
        Expr::AggregateFunction(mut call) => {
            let own = call.params.filter.take().map(|own| *own);
            call.params.filter = Some(Box::new(own.into_iter().fold(condition.clone(), Expr::and)));
            Ok(Transformed::yes(Expr::AggregateFunction(call)))
        }
        node => Ok(Transformed::no(node)),
    };
    Ok(expr.transform_up(limit)?.data)
}
