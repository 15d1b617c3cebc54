//! The FROM clause: tables, subqueries and joins.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::logical_expr::{EmptyRelation, Expr, JoinType, LogicalPlan, LogicalPlanBuilder, Operator};
use paimon_storage::names::same_name;

use super::aggregate::check_row_wise;
use super::padding::padded;
use super::scope::find_column;
use super::{Attribute, Binder, Parameters, Relation, Scope, excerpt, extend, refuse};
use crate::engine::functions;
use crate::engine::source::{Found, plain_arguments, reads_table};
use crate::sql::{ast, name_parts};
use crate::{Error, Result};

pub(super) fn one_row() -> LogicalPlan {
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema: Arc::new(DFSchema::empty()) })
}

impl Relation {
    pub(super) fn aliased(mut self, alias: Option<&ast::TableAlias>) -> Result<Self> {
        let Some(alias) = alias else { return Ok(self) };
        self.columns.retain(|column| !column.hidden);
        let (given, width) = (alias.columns.len(), self.columns.len());
        if given != 0 && given != width {
            return Err(Error::invalid(format!("The alias `{}` names {given} columns of {width}", alias.name.value)));
        }
        let qualifier: Arc<[String]> = Arc::new([alias.name.value.clone()]);
        self.columns.iter_mut().for_each(|column| column.qualifier = qualifier.clone());
        self.columns.iter_mut().zip(&alias.columns).for_each(|(column, new)| column.name.clone_from(&new.name.value));
        Ok(self)
    }
}

impl Binder<'_> {
    pub(super) fn from(&mut self, tables: &[ast::TableWithJoins]) -> Result<Relation> {
        const MAX_TABLES: usize = 256;
        if tables.len() > MAX_TABLES {
            return Err(Error::invalid(format!("A FROM clause can list at most {MAX_TABLES} tables")));
        }
        self.count_relation()?;
        let mut all = None;
        for table in tables {
            all = Some(self.joined(all, table)?);
        }
        Ok(all.unwrap_or_else(|| Relation { plan: one_row(), columns: Vec::new() }))
    }

    /// As in Spark, a comma binds as tightly as JOIN, so a later ON sees the tables before it.
    fn joined(&mut self, before: Option<Relation>, table: &ast::TableWithJoins) -> Result<Relation> {
        use ast::JoinOperator as J;
        let mut left = self.factor(&table.relation)?;
        if let Some(before) = before {
            left = self.join(before, left, JoinType::Inner, &ast::JoinConstraint::None)?;
        }
        for join in &table.joins {
            let (kind, constraint) = match &join.join_operator {
                J::Join(on) | J::Inner(on) | J::CrossJoin(on) => (JoinType::Inner, on),
                J::Left(on) | J::LeftOuter(on) => (JoinType::Left, on),
                J::Right(on) | J::RightOuter(on) => (JoinType::Right, on),
                J::FullOuter(on) => (JoinType::Full, on),
                J::Semi(on) | J::LeftSemi(on) => (JoinType::LeftSemi, on),
                J::Anti(on) | J::LeftAnti(on) => (JoinType::LeftAnti, on),
                _ => return Err(Error::unsupported(excerpt(join).trim())),
            };
            let right = self.factor(&join.relation)?;
            left = self.join(left, right, kind, constraint)?;
        }
        Ok(left)
    }

    pub(super) fn join(
        &mut self,
        left: Relation,
        right: Relation,
        kind: JoinType,
        constraint: &ast::JoinConstraint,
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
            conditions.push(self.with_exact_in(condition, false)?);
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
        let builder = LogicalPlanBuilder::from(left.plan);
        let plan = match conditions.into_iter().reduce(Expr::and) {
            None if kind == JoinType::Inner => builder.cross_join(right.plan)?,
            condition => {
                builder.join_on(right.plan, kind, [condition.unwrap_or(datafusion::logical_expr::lit(true))])?
            }
        };
        merged.extend(columns);
        Ok(Relation { plan: extend(plan.build()?, computed)?, columns: merged })
    }

    pub(super) fn factor(&mut self, factor: &ast::TableFactor) -> Result<Relation> {
        self.count_relation()?;
        match factor {
            ast::TableFactor::Table { name, alias, args, with_hints, sample, with_ordinality, version, .. } => {
                refuse([
                    (sample.is_some(), "TABLESAMPLE"),
                    (!with_hints.is_empty() || *with_ordinality, "WITH after a table name"),
                ])?;
                self.table(name, args.as_ref(), version.is_some())?.aliased(alias.as_ref())
            }
            ast::TableFactor::Derived { lateral, subquery, alias, sample } => {
                refuse([(*lateral, "LATERAL"), (sample.is_some(), "TABLESAMPLE")])?;
                self.query(subquery)?.aliased(alias.as_ref())
            }
            ast::TableFactor::NestedJoin { table_with_joins, alias } => {
                self.joined(None, table_with_joins)?.aliased(alias.as_ref())
            }
            ast::TableFactor::Pivot { .. } | ast::TableFactor::Unpivot { .. } => {
                Err(Error::unsupported("PIVOT or UNPIVOT"))
            }
            other => Err(Error::unsupported(format!("FROM {}", excerpt(other)))),
        }
    }

    fn table(
        &mut self,
        name: &ast::ObjectName,
        arguments: Option<&ast::TableFunctionArgs>,
        travels: bool,
    ) -> Result<Relation> {
        let parts = name_parts(name);
        let last = parts.last().map_or("", String::as_str);
        let local = match arguments {
            Some(arguments) if same_name(last, "range") => Some(self.range(&plain_arguments(arguments)?)?),
            Some(_) if !reads_table(last) => {
                return Err(Error::unsupported(format!("The table function {name}")));
            }
            None if parts.len() == 1 => self.cte(last)?,
            _ => None,
        };
        if let Some(relation) = local {
            if travels || self.sources.has_hint(name) {
                return Err(Error::invalid(format!(
                    "`{last}` is not a Paimon table, so it has no versions or options"
                )));
            }
            return Ok(relation);
        }
        let sources = self.sources;
        let source = match sources.get(name)? {
            Found::Table(source) => source,
            Found::View(expansion) => return self.view(expansion),
        };
        let mut relation = self.scan(source.name.last().unwrap_or(&parts[0]), source.provider.clone())?;
        for (position, column) in relation.columns.iter_mut().enumerate() {
            column.qualifier = source.name.clone();
            column.char_length = source.char_lengths.get(position).copied().flatten();
        }
        Ok(relation)
    }

    pub(super) fn scan(&mut self, name: &str, provider: Arc<dyn TableProvider>) -> Result<Relation> {
        let name = if self.scan_names.insert(name.to_owned()) { name.to_owned() } else { self.unique_name(name) };
        let table = TableReference::bare(name);
        let schema = provider.schema();
        let attribute = |f: &Arc<Field>| {
            Attribute::new(f.name(), Column::new(Some(table.clone()), f.name()), f.data_type().clone())
        };
        let columns = schema.fields().iter().map(attribute).collect();
        Ok(Relation { plan: LogicalPlanBuilder::scan(table, provider_as_source(provider), None)?.build()?, columns })
    }

    /// `range([start,] end [, step [, partitions]])`
    fn range(&mut self, arguments: &[&ast::Expr]) -> Result<Relation> {
        let mut numbers = Vec::new();
        for argument in arguments {
            numbers.push(match self.constant(argument, &DataType::Int64)? {
                ScalarValue::Int64(Some(number)) => number,
                _ if matches!(self.parameters, Parameters::Unknown) => 1,
                _ => return Err(Error::invalid("The arguments of range cannot be NULL")),
            });
        }
        let (start, end, step) = match numbers[..] {
            [end] => (0, end, 1),
            [start, end] => (start, end, 1),
            [start, end, step] | [start, end, step, _] if step != 0 => (start, end, step),
            _ => return Err(Error::invalid("Expected range([start,] end [, step]), with a step other than 0")),
        };
        let schema = Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, false)]));
        let series = GenSeriesArgs::Int64Args { start, end, step, include_end: false, name: "range" };
        self.scan("range", Arc::new(GenerateSeriesTable::new(schema, series)))
    }
}
