//! UPDATE, DELETE and MERGE as a query whose rows say what to change.
//!
//! DataFusion's own path takes filters from the optimized plan, where `WHERE false` or a subquery leaves none, and
//! then changes every row.

use std::sync::Arc;

use arrow::compute::kernels::cmp::distinct;
use arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::logical_expr::{Filter, JoinType, LogicalPlan, lit};
use itertools::Itertools;
use paimon_storage::names::same_name;
use paimon_storage::spec::{DataField, TableSchema, TypeKind, find_field};

use super::aggregate::check_row_wise;
use super::subquery::is_subquery;
use super::{Attribute, Binder, Relation, Scope, Typed, extend, holds, is_default, kernel};
use crate::engine::kernels::cast::{CastMode, Caster};
use crate::engine::zone::Zone;
use crate::engine::{functions, types};
use crate::sql::ast;
use crate::sql::change::{Action, Change, Clause, When};
use crate::{Error, Result};

/// The clause number of a matched row that no clause applies to.
const NO_CLAUSE: i32 = -1;

pub(crate) struct Target<'a> {
    /// The catalog, database and table.
    pub name: Vec<String>,
    pub schema: &'a TableSchema,
    /// The table's columns, and then a row id.
    pub provider: Arc<dyn TableProvider>,
}

pub(crate) struct BoundChange {
    /// The number of the clause that applies, the id of the target's row, and the row as it is to be.
    pub relation: Relation,
    /// The columns that updates assign.
    pub updated: Vec<usize>,
    /// The columns that WHERE reads. `None` if more than those decide which rows change.
    pub filtered: Option<Vec<usize>>,
}

/// The columns that the clauses of a statement can see.
struct Sides<'a> {
    schema: &'a TableSchema,
    target: Vec<Attribute>,
    source: Vec<Attribute>,
}

impl Sides<'_> {
    fn scope(&self, when: When) -> Scope {
        Scope::of(match when {
            When::Matched => [self.target.as_slice(), &self.source].concat(),
            When::NotMatched => self.source.clone(),
            When::NotMatchedBySource => self.target.clone(),
        })
    }
}

impl Binder<'_> {
    pub fn change(&mut self, change: &Change, target: Target) -> Result<BoundChange> {
        self.define_ctes(change.with.as_ref())?;
        let mut relation = self.scan(&target.name[2], target.provider)?;
        let row_id = relation.columns.pop().ok_or_else(|| Error::internal("The target has no row ids"))?.value();
        let qualifier: Arc<[String]> = change.alias.clone().map_or(target.name, |alias| vec![alias]).into();
        for (column, field) in relation.columns.iter_mut().zip(&target.schema.fields) {
            column.qualifier = qualifier.clone();
            column.char_length = if let TypeKind::Char(length) = field.data_type.kind { Some(length) } else { None };
        }
        let mut sides = Sides { schema: target.schema, target: relation.columns.clone(), source: Vec::new() };
        let (mut filtered, plan, clause);
        if let (Some(source), Some(condition)) = (&change.source, &change.condition) {
            (plan, clause) = self.merge(relation, &row_id, source, condition, &change.clauses, &mut sides)?;
            filtered = None;
        } else {
            let bind = |binder: &mut Self| {
                change.condition.as_ref().map_or(Ok(lit(true)), |condition| binder.predicate(condition))
            };
            let condition = self.in_scope(sides.scope(When::Matched), bind)?;
            check_row_wise(&condition, "WHERE")?;
            let read = condition.column_refs();
            filtered = Some(sides.target.iter().positions(|column| read.contains(&column.column)).collect());
            if condition.is_volatile() || holds(&condition, is_subquery) {
                filtered = None;
            }
            (plan, clause) = (self.filter(relation.plan, condition)?, Typed::literal(0));
        }
        let mut updated = Vec::new();
        let mut assigned = Vec::new();
        for clause in &change.clauses {
            let values = self.in_scope(sides.scope(clause.when), |binder| binder.action(change, clause, &sides))?;
            if matches!(clause.action, Action::Update(_)) {
                updated.extend(values.iter().positions(Option::is_some));
            }
            assigned.push(values);
        }
        let mut outputs = vec![("clause".to_owned(), clause.clone()), ("row".to_owned(), row_id)];
        let only_deletes = change.clauses.iter().all(|clause| matches!(clause.action, Action::Delete));
        for (position, old) in
            sides.target.iter().enumerate().filter(|_| sides.schema.has_primary_key() || !only_deletes)
        {
            let new = assigned
                .iter_mut()
                .enumerate()
                .filter_map(|(number, values)| Some((number as i32, values[position].take()?)));
            let mut branches: Vec<_> =
                new.map(|(number, value)| (Typed::boolean(clause.expr.clone().eq(lit(number))), value)).collect();
            let value = match branches.pop() {
                None => old.value(),
                Some((_, only)) if change.source.is_none() => only,
                Some(last) => self.case(branches.into_iter().chain([last]).collect(), Some(old.value()))?,
            };
            check_row_wise(&value.expr, "an assignment")?;
            outputs.push((old.name.clone(), value));
        }
        let plan = self.lift(plan, outputs.iter_mut().map(|(_, value)| &mut value.expr))?;
        Ok(BoundChange { relation: self.project(plan, outputs)?, updated, filtered })
    }

    /// Joins the sides, and gives each row that matters the number of its clause.
    fn merge(
        &mut self,
        target: Relation,
        row_id: &Typed,
        source: &ast::TableFactor,
        condition: &ast::Expr,
        clauses: &[Clause],
        sides: &mut Sides,
    ) -> Result<(LogicalPlan, Typed)> {
        let Relation { plan, columns } = self.factor(source)?;
        sides.source.clone_from(&columns);
        let (in_source, marker) = self.define("in_source", Typed::literal(true));
        let source = Relation { plan: extend(plan, vec![marker])?, columns };
        let has = |when| clauses.iter().any(|clause| clause.when == when);
        let kind = match (has(When::NotMatchedBySource), has(When::NotMatched)) {
            (true, true) => JoinType::Full,
            (true, false) => JoinType::Left,
            (false, true) => JoinType::Right,
            (false, false) => JoinType::Inner,
        };
        let joined =
            self.join(target, source, kind, &ast::JoinConstraint::On(condition.clone()), Default::default())?;
        let mut first_of = |when: When| {
            let mut branches = Vec::new();
            for (number, clause) in clauses.iter().enumerate().filter(|(_, clause)| clause.when == when) {
                let bind =
                    |binder: &mut Self| clause.condition.as_ref().map_or(Ok(lit(true)), |test| binder.predicate(test));
                branches.push((Typed::boolean(self.in_scope(sides.scope(when), bind)?), Typed::literal(number as i32)));
            }
            // Matched rows are reported even if left alone, so that a second match is always noticed.
            let otherwise = (when == When::Matched).then(|| Typed::literal(NO_CLAUSE));
            if branches.is_empty() { Typed::null(&DataType::Int32) } else { self.case(branches, otherwise) }
        };
        let branches = vec![
            (Typed::boolean(row_id.expr.clone().is_null()), first_of(When::NotMatched)?),
            (Typed::boolean(in_source.value().expr.is_null()), first_of(When::NotMatchedBySource)?),
        ];
        let matched = first_of(When::Matched)?;
        let mut number = self.case(branches, Some(matched))?;
        check_row_wise(&number.expr, "a WHEN condition")?;
        let joined = self.lift(joined.plan, [&mut number.expr])?;
        let (clause, number) = self.define("clause", number);
        let numbered = Arc::new(extend(joined, vec![number])?);
        Ok((LogicalPlan::Filter(Filter::try_new(clause.value().expr.is_not_null(), numbered)?), clause.value()))
    }

    /// The new value of each column, or `None` for one that stays.
    fn action(&mut self, change: &Change, clause: &Clause, sides: &Sides) -> Result<Vec<Option<Typed>>> {
        let fields = &sides.schema.fields;
        let mut paths: Vec<Vec<(&[String], Typed)>> = vec![Vec::new(); fields.len()];
        match (&clause.action, clause.action.assignments()) {
            (Action::Delete, _) => {}
            (_, None) => {
                for (field, paths) in fields.iter().zip(&mut paths) {
                    let missing = || Error::invalid(format!("* needs a column `{}` in the source", field.name));
                    let (column, _) = super::scope::find_column(&sides.source, &[&field.name])?.ok_or_else(missing)?;
                    paths.push((&[], column.value()));
                }
            }
            (_, Some(assignments)) => {
                for (name, value) in assignments {
                    let parts: Vec<&str> = name.iter().map(String::as_str).collect();
                    let (position, used) = match super::scope::find_column(&sides.target, &parts)? {
                        Some((column, used)) => (find_field(fields, &column.name)?, used),
                        None => (find_field(fields, &parts.join("."))?, parts.len()),
                    };
                    let value = if is_default(value) { default(&fields[position])? } else { self.expression(value)? };
                    paths[position].push((&name[used..], value));
                }
            }
        }
        let inserts = matches!(clause.action, Action::Insert(_));
        let mut values = Vec::new();
        for ((field, old), paths) in fields.iter().zip(&sides.target).zip(paths) {
            let assign = |binder: &mut Self, old| binder.assign(field, old, paths.clone());
            values.push(if inserts {
                let value = assign(self, Typed::null(&old.data_type)?)?;
                // As in INSERT, a column's default replaces NULL.
                Some(match field.default_text() {
                    Some(_) => functions::call(self, "coalesce", vec![value, default(field)?])?,
                    None => value,
                })
            } else if paths.is_empty() {
                None
            } else if !sides.schema.primary_keys.contains(&field.name) {
                Some(assign(self, old.value())?)
            } else if change.source.is_some() {
                Some(unchanged_key(field, old.value(), assign(self, old.value())?))
            } else {
                return Err(key_changed(&field.name));
            });
        }
        Ok(values)
    }

    /// `old` with values put at these paths of fields. An empty path is the whole.
    fn assign(&mut self, column: &DataField, old: Typed, mut paths: Vec<(&[String], Typed)>) -> Result<Typed> {
        if paths.iter().any(|(path, _)| path.is_empty()) {
            return match paths.pop() {
                Some((_, value)) if paths.is_empty() => self.store(column, value, &old.data_type),
                _ => Err(Error::invalid(format!("Column `{}` is assigned twice", column.name))),
            };
        }
        let Some((first, _)) = paths.first() else { return Ok(old) };
        let DataType::Struct(fields) = &old.data_type else {
            return Err(Error::invalid(format!("`{}` cannot be assigned: it is not the field of a struct", first[0])));
        };
        for (path, _) in &paths {
            self.field(old.clone(), &path[0])?;
        }
        let mut named = Vec::new();
        for field in fields {
            let inner = paths
                .extract_if(.., |(path, _)| same_name(&path[0], field.name()))
                .map(|(path, value)| (&path[1..], value));
            let (inner, old) = (inner.collect(), self.field(old.clone(), field.name())?);
            named.push((field.name().clone(), self.assign(column, old, inner)?));
        }
        functions::make_struct(named)
    }

    /// A cast whose errors name the column.
    fn store(&mut self, column: &DataField, value: Typed, to: &DataType) -> Result<Typed> {
        if value.data_type == *to || value.data_type.is_null() {
            return self.cast(value, to);
        }
        let place = format!("Cannot write column `{}`", column.name);
        if !types::assignable(&value.data_type, to) {
            let (wanted, found) = (types::name(to), types::name(&value.data_type));
            return Err(Error::invalid(format!("{place}: it is {wanted}, and the value is {found}")));
        }
        let (caster, target) = (Caster { zone: self.context.zone.clone(), mode: CastMode::Strict }, to.clone());
        Ok(kernel(format!("cast_as_{}_for_{}", types::name(to), column.name), [value], to.clone(), move |arrays| {
            caster.cast(&arrays[0], &target).map_err(|error| error.context(&place))
        }))
    }
}

fn default(field: &DataField) -> Result<Typed> {
    let Some(text) = field.default_text() else { return Typed::null(&DataType::Null) };
    let value = Caster { zone: Zone::utc(), mode: CastMode::Strict }.parse(text, &field.data_type.to_arrow())?;
    Ok(Typed::literal(datafusion::common::ScalarValue::try_from_array(&value, 0)?))
}

fn key_changed(column: &str) -> Error {
    Error::invalid(format!("Column `{column}` is part of the primary key, so it cannot be changed: delete and insert"))
}

/// A MERGE may assign a key, as `SET *` does, so long as its value stays.
fn unchanged_key(field: &DataField, old: Typed, new: Typed) -> Typed {
    let (name, data_type) = (field.name.clone(), old.data_type.clone());
    let pad = |value| super::padding::padded(Typed { char_length: old.char_length, ..value });
    let arguments = [old.clone(), pad(old.clone()), pad(new)];
    kernel(format!("unchanged_{name}"), arguments, data_type, move |arrays| {
        if distinct(&arrays[1], &arrays[2])?.true_count() > 0 { Err(key_changed(&name)) } else { Ok(arrays[0].clone()) }
    })
}
