//! Which column a name means.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use paimon_storage::names::{did_you_mean, same_name};

use super::padding::padded;
use super::subquery::outer_reference;
use super::{Binder, Typed};
use crate::engine::kernels::interval::Span;
use crate::sql::ast;
use crate::{Error, Result};

/// A column of a relation.
#[derive(Debug, Clone)]
pub(crate) struct Attribute {
    /// The catalog, database and table, or an alias. Any tail of it may precede the name.
    pub qualifier: Arc<[String]>,
    pub name: String,
    /// Its name in the plan.
    pub column: Column,
    pub data_type: DataType,
    pub char_length: Option<u32>,
    pub span: Option<Span>,
    /// One side's copy of a USING column, which only a qualified name reaches.
    pub hidden: bool,
}

impl Attribute {
    pub(super) fn new(name: &str, column: Column, data_type: DataType) -> Self {
        Self {
            qualifier: Arc::default(),
            name: name.to_owned(),
            column,
            data_type,
            char_length: None,
            span: None,
            hidden: false,
        }
    }

    pub(super) fn value(&self) -> Typed {
        Typed {
            expr: Expr::Column(self.column.clone()),
            data_type: self.data_type.clone(),
            char_length: self.char_length,
            span: self.span,
            folded: false,
        }
    }

    pub(super) fn is_under(&self, qualifier: &[&str]) -> bool {
        if qualifier.is_empty() {
            return !self.hidden;
        }
        qualifier.len() <= self.qualifier.len()
            && qualifier.iter().rev().zip(self.qualifier.iter().rev()).all(|(a, b)| same_name(a, b))
    }
}

/// What the expressions of one SELECT can see.
#[derive(Default)]
pub(super) struct Scope {
    pub columns: Vec<Attribute>,
    /// The items of the SELECT list so far.
    pub aliases: Vec<(String, Typed)>,
    /// Outside their aggregates, HAVING and ORDER BY prefer an alias to a column of the same name.
    pub aliases_first: bool,
    pub windows: Vec<ast::NamedWindowDefinition>,
}

impl Scope {
    pub fn of(columns: Vec<Attribute>) -> Self {
        Self { columns, ..Self::default() }
    }

    fn alias(&self, name: &str) -> Result<Option<&Typed>> {
        let mut matches = self.aliases.iter().filter(|(alias, _)| same_name(alias, name)).map(|(_, value)| value);
        let first = matches.next();
        if first.is_some_and(|first| matches.any(|other| other.expr != first.expr)) {
            return Err(Error::invalid(format!("The name `{name}` is ambiguous: the SELECT list has it twice")));
        }
        Ok(first)
    }
}

/// The column that `parts` starts with, and how many parts name it. The longest qualifier wins.
pub(super) fn find_column<'a>(columns: &'a [Attribute], parts: &[&str]) -> Result<Option<(&'a Attribute, usize)>> {
    for qualified in (0..parts.len().min(4)).rev() {
        let matches =
            || columns.iter().filter(|c| same_name(&c.name, parts[qualified]) && c.is_under(&parts[..qualified]));
        match matches().at_most_one() {
            Ok(None) => {}
            Ok(Some(column)) => return Ok(Some((column, qualified + 1))),
            Err(_) => {
                let full_name = |c: &Attribute| c.qualifier.last().into_iter().chain([&c.name]).join(".");
                let candidates = matches().take(5).map(full_name).join(" or ");
                return Err(Error::invalid(format!(
                    "The name `{}` is ambiguous: it could be {candidates}",
                    parts.join(".")
                )));
            }
        }
    }
    Ok(None)
}

impl Binder<'_> {
    pub(super) fn in_scope<T>(&mut self, scope: Scope, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(scope);
        let result = bind(self);
        self.scopes.pop();
        result
    }

    pub(super) fn scope(&mut self) -> Result<&mut Scope> {
        self.scopes.last_mut().ok_or_else(|| Error::invalid("The expression is only allowed in a SELECT"))
    }

    /// A column or alias, followed by the fields of its structs.
    pub(super) fn lookup(&mut self, parts: &[&str]) -> Result<Option<Typed>> {
        let Some((value, used)) = self.find(parts)? else { return Ok(None) };
        let value = if matches!(value.expr, Expr::Column(_) | Expr::OuterReferenceColumn(..)) {
            padded(value)
        } else {
            self.copy(&value)?
        };
        parts[used..].iter().try_fold(value, |value, field| self.field(value, field)).map(Some)
    }

    fn find(&self, parts: &[&str]) -> Result<Option<(Typed, usize)>> {
        if let Some((_, variable)) = self.lambda_variables.iter().rfind(|(name, _)| same_name(name, parts[0])) {
            return Ok(Some((variable.clone(), 1)));
        }
        let Some((own, outer)) = self.scopes.split_last() else { return Ok(None) };
        let alias = || Ok::<_, Error>(own.alias(parts[0])?.map(|value| (value.clone(), 1)));
        if own.aliases_first
            && parts.len() == 1
            && let Some(found) = alias()?
        {
            return Ok(Some(found));
        }
        if let Some((column, used)) = find_column(&own.columns, parts)? {
            return Ok(Some((column.value(), used)));
        }
        if let Some(found) = alias()? {
            return Ok(Some(found));
        }
        for scope in outer.iter().rev() {
            if let Some((found, used)) = find_column(&scope.columns, parts)? {
                let expr = outer_reference(found.column.clone(), found.data_type.clone());
                return Ok(Some((Typed { expr, ..found.value() }, used)));
            }
        }
        Ok(None)
    }

    /// A column named `all`, which GROUP BY ALL and ORDER BY ALL then mean. One of an outer query does not count.
    pub(super) fn column_named_all(&mut self) -> Result<Option<Typed>> {
        Ok(self.lookup(&["all"])?.filter(|column| !column.expr.contains_outer()))
    }

    pub(super) fn unknown_column(&self, parts: &[&str]) -> Error {
        let columns = self.scopes.iter().flat_map(|scope| &scope.columns).map(|column| column.name.as_str());
        let aliases = self.scopes.iter().flat_map(|scope| &scope.aliases).map(|(name, _)| name.as_str());
        let hint = did_you_mean(parts[parts.len() - 1], columns.chain(aliases));
        Error::invalid(format!("Column `{}` does not exist.{hint}", parts.join(".")))
    }
}
