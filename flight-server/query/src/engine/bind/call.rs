//! A call's tree to the arguments and clauses that `functions` builds it from.

use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::Sort;

use super::expression::own_name;
use super::{Binder, Typed, excerpt};
use crate::engine::functions::{self, Call, Clauses};
use crate::sql::{ast, name_parts};
use crate::{Error, Result};

/// With three arguments, the first is a bare word such as MONTH.
const TAKE_UNITS: [&str; 6] = ["timestampadd", "dateadd", "date_add", "timestampdiff", "datediff", "date_diff"];

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &ast::Function) -> Result<Typed> {
        let name = name_parts(&call.name).join(".").to_lowercase();
        let aggregates = call.over.is_none() && functions::is_aggregate(&name);
        if !aggregates || !self.scopes.last().is_some_and(|scope| scope.aliases_first) {
            return self.call_named(&name, call);
        }
        // In `sum(x) AS x ... ORDER BY sum(x)`, the x inside the aggregate is the column.
        self.scope()?.aliases_first = false;
        let value = self.call_named(&name, call);
        self.scope()?.aliases_first = true;
        value
    }

    fn call_named(&mut self, name: &str, tree: &ast::Function) -> Result<Typed> {
        use ast::{FunctionArg::Unnamed, FunctionArgExpr as Argument};
        let ast::FunctionArguments::List(list) = &tree.args else {
            return Err(Error::unsupported(format!("The call {}", excerpt(tree))));
        };
        let mut call = Call { clauses: self.clauses(tree, list)?, ..Call::default() };
        for (position, argument) in list.args.iter().enumerate() {
            match argument {
                Unnamed(Argument::Expr(ast::Expr::Lambda(lambda))) => call.lambdas.push(lambda.clone()),
                _ if !call.lambdas.is_empty() => return Err(Error::invalid(format!("The lambdas of {name} go last"))),
                Unnamed(Argument::Expr(ast::Expr::Identifier(unit)))
                    if position == 0 && list.args.len() == 3 && TAKE_UNITS.contains(&name) =>
                {
                    call.arguments.push(Typed::literal(unit.value.as_str()));
                }
                Unnamed(Argument::Wildcard) if name == "count" && !call.clauses.distinct && list.args.len() == 1 => {
                    call.arguments.push(Typed::literal(1i64));
                }
                Unnamed(Argument::Wildcard) => self.add_star(&mut call, &[])?,
                Unnamed(Argument::QualifiedWildcard(table)) => self.add_star(&mut call, &name_parts(table))?,
                Unnamed(Argument::Expr(argument)) => {
                    call.labels.push(own_name(argument).map(str::to_owned));
                    call.arguments.push(self.expression(argument)?);
                }
                other => return Err(Error::unsupported(format!("The argument {} of {name}", excerpt(other)))),
            }
        }
        functions::invoke(self, name, call)
    }

    fn add_star(&mut self, call: &mut Call, qualifier: &[String]) -> Result<()> {
        for (label, value) in self.star(qualifier)? {
            call.labels.push(Some(label));
            call.arguments.push(self.copy(&value)?);
        }
        Ok(())
    }

    /// `struct(a, b AS name, t.*)`, or the same in bare parentheses.
    pub(super) fn row(&mut self, values: &[ast::Expr]) -> Result<Typed> {
        let mut call = Call::default();
        for value in values {
            let (label, value) = match value {
                ast::Expr::Wildcard(_) => {
                    self.add_star(&mut call, &[])?;
                    continue;
                }
                ast::Expr::QualifiedWildcard(table, _) => {
                    self.add_star(&mut call, &name_parts(table))?;
                    continue;
                }
                ast::Expr::Named { expr, name } => (Some(name.value.as_str()), expr.as_ref()),
                _ => (own_name(value), value),
            };
            call.labels.push(label.map(str::to_owned));
            call.arguments.push(self.settled(value)?);
        }
        functions::invoke(self, "struct", call)
    }

    fn clauses(&mut self, call: &ast::Function, list: &ast::FunctionArgumentList) -> Result<Clauses> {
        let mut clauses = Clauses {
            distinct: list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct),
            ignore_nulls: call.null_treatment == Some(ast::NullTreatment::IgnoreNulls),
            filter: call.filter.as_ref().map(|filter| self.predicate(filter)).transpose()?,
            window: call.over.as_ref().map(|window| self.window(window)).transpose()?,
            within_group: match call.within_group.as_slice() {
                [] => None,
                [key] => Some((self.expression(&key.expr)?, key.options.asc.unwrap_or(true))),
                _ => return Err(Error::invalid("WITHIN GROUP takes one key")),
            },
        };
        for clause in &list.clauses {
            let ast::FunctionArgumentClause::IgnoreOrRespectNulls(nulls) = clause else {
                return Err(Error::unsupported(format!("{} inside a call", excerpt(clause))));
            };
            clauses.ignore_nulls = *nulls == ast::NullTreatment::IgnoreNulls;
        }
        Ok(clauses)
    }
}

/// NULL is the lowest value.
pub(super) fn sort(key: Expr, options: ast::OrderByOptions) -> Sort {
    let ascending = options.asc.unwrap_or(true);
    Sort::new(key, ascending, options.nulls_first.unwrap_or(ascending))
}
