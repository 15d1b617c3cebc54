//! The constants that choose a table and its version: `AS OF` clauses, and the arguments of table functions.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use paimon_storage::names::same_name;

use super::options::Version;
use super::references::{self, Reference, plain_arguments};
use super::{INCREMENTAL_BY_TIME, INCREMENTAL_TO_AUTO_TAG, Loader, Sources};
use crate::engine::bind::{Binder, Parameters};
use crate::engine::types;
use crate::sql::{ast, name_parts, parse_name};
use crate::{Error, Result};

impl Loader<'_> {
    pub(super) fn name_and_version(&mut self, reference: &Reference) -> Result<(Vec<String>, Option<Version>)> {
        if let Some(arguments) = &reference.arguments {
            let to_auto_tag = same_name(&reference.name.to_string(), INCREMENTAL_TO_AUTO_TAG);
            let (table, start, end) = match (&plain_arguments(arguments)?[..], to_auto_tag, &reference.version) {
                (&[table, start, end], false, None) => (table, Some(start), end),
                (&[table, tag], true, None) => (table, None, tag),
                _ => {
                    let bounds = if to_auto_tag { "tag" } else { "start, end" };
                    return Err(Error::invalid(format!("Expected {}('table', {bounds})", reference.name)));
                }
            };
            let table = self.text(table)?.ok_or_else(|| Error::invalid("The table's name cannot be a parameter"))?;
            let Some(start) = start else { return Ok((parse_name(&table)?, self.text(end)?.map(Version::ToAutoTag))) };
            let bounds = self.text(start)?.zip(self.text(end)?);
            let version =
                bounds.map(|(start, end)| match same_name(&reference.name.to_string(), INCREMENTAL_BY_TIME) {
                    true => {
                        Version::parse("incremental-between-timestamp", &format!("{start},{end}"), &self.context.zone)
                    }
                    false => Ok(Version::Between(start, end)),
                });
            return Ok((parse_name(&table)?, version.transpose()?));
        }
        let version = match &reference.version {
            None => None,
            Some(ast::TableVersion::VersionAsOf(ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Number(text, _),
                ..
            }))) => Some(Version::Named(text.clone())),
            Some(ast::TableVersion::VersionAsOf(version)) => self.text(version)?.map(Version::Named),
            Some(ast::TableVersion::TimestampAsOf(time)) => match self.constant(time, &types::timestamp())? {
                Some(ScalarValue::TimestampMicrosecond(Some(micros), _)) => Some(Version::At(micros.div_euclid(1000))),
                _ => None,
            },
            Some(other) => return Err(Error::unsupported(other)),
        };
        Ok((name_parts(&reference.name), version))
    }

    pub(super) fn text(&mut self, expression: &ast::Expr) -> Result<Option<String>> {
        Ok(self.constant(expression, &DataType::Utf8)?.map(|value| value.to_string()))
    }

    /// `None` if it depends on a parameter that has no value yet.
    pub(super) fn constant(&mut self, expression: &ast::Expr, to: &DataType) -> Result<Option<ScalarValue>> {
        let parameterized = references::has_parameter(expression);
        self.sources.parameterized |= parameterized;
        if parameterized && matches!(self.parameters, Parameters::Unknown) {
            return Ok(None);
        }
        let value = Binder::new(&self.context, &Sources::default(), self.parameters).constant(expression, to)?;
        if value.is_null() {
            return Err(Error::invalid("The version of a table, or an argument of a table function, cannot be NULL"));
        }
        Ok(Some(value))
    }
}
