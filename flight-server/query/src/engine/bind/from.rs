//! The FROM clause: tables, table functions and subqueries.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, LogicalPlanBuilder};
use paimon_storage::names::same_name;

use super::generate::generator_name;
use super::{Attribute, Binder, Parameters, Relation, Scope, excerpt};
use crate::engine::scan::Range;
use crate::engine::source::{Found, plain_arguments, reads_table};
use crate::sql::ast::PivotValueSource::List;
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
    pub(super) fn from(&mut self, select: &ast::Select) -> Result<Relation> {
        self.count_relation()?;
        let tables = match select.from.first() {
            Some(tables) => self.joined(tables)?,
            None => Relation { plan: one_row(), columns: Vec::new() },
        };
        select.lateral_views.iter().try_fold(tables, |input, view| self.lateral_view(input, view))
    }

    pub(super) fn factor(&mut self, factor: &ast::TableFactor) -> Result<Relation> {
        use ast::TableFactor as F;
        self.count_relation()?;
        let (relation, alias) = match factor {
            F::Table { name, alias, args: Some(ast::TableFunctionArgs { args, .. }), .. }
            | F::Function { name, alias, args, .. }
                if let Some(name) = generator_name(name) =>
            {
                let generator = self.in_scope(Scope::default(), |binder| binder.generator(name, args))?;
                (self.with_generated(Relation { plan: one_row(), columns: Vec::new() }, generator)?, alias)
            }
            F::Table { name, alias, args, version, .. } => (self.table(name, args.as_ref(), version.is_some())?, alias),
            F::Function { name, args, alias, .. } => {
                let arguments = ast::TableFunctionArgs { args: args.clone(), settings: None };
                (self.table(name, Some(&arguments), false)?, alias)
            }
            F::Derived { subquery, alias, .. } => (self.query(subquery)?, alias),
            F::NestedJoin { table_with_joins, alias } => (self.joined(table_with_joins)?, alias),
            F::Pivot { table, aggregate_functions, value_column, value_source: List(values), alias, .. } => {
                let input = self.factor(table)?;
                (self.pivot(input, aggregate_functions, value_column, values)?, alias)
            }
            F::Unpivot { table, value, name, columns, null_inclusion, alias } => {
                let input = self.factor(table)?;
                (self.unpivot(input, (name, value), columns, null_inclusion.is_some())?, alias)
            }
            other => return Err(Error::unsupported(format!("FROM {}", excerpt(other)))),
        };
        relation.aliased(alias.as_ref())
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
        let mut columns: Vec<Attribute> = schema.fields().iter().map(attribute).collect();
        let plan = LogicalPlanBuilder::scan(table, provider_as_source(provider), None)?.build()?;
        // A physical plan has no qualifiers, and DataFusion moves filters through it by name. One on `b.x` would land
        // on `a.x`, so no two scans may give a column the same name.
        let mut exprs = Vec::new();
        for column in &mut columns {
            let stored = Expr::Column(column.column.clone());
            if self.column_names.insert(column.name.clone()) {
                exprs.push(stored);
            } else {
                column.column = Column::new_unqualified(self.unique_name(&column.name));
                exprs.push(stored.alias(&column.column.name));
            }
        }
        let is_renamed = exprs.iter().any(|expr| matches!(expr, Expr::Alias(_)));
        Ok(Relation { plan: if is_renamed { super::projection(plan, exprs)? } else { plan }, columns })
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
        self.scan("range", Arc::new(Range::new(start, end, step)))
    }
}
