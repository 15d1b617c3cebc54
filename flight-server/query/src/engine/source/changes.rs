//! The arguments of `paimon_changes`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use paimon_storage::features;
use paimon_storage::history::{FeedRequest, FeedStart, branch_of_suffix};
use paimon_storage::names::same_name;
use paimon_storage::spec::{DataField, TypeKind};

use super::references::Reference;
use super::table::take_suffixes;
use super::{Loader, Source};
use crate::engine::bind::Parameters;
use crate::engine::feed::{FeedTable, OWN_COLUMNS};
use crate::engine::types;
use crate::sql::{ast, parse_name};
use crate::{Error, Privilege, Result};

pub(super) const CHANGES: &str = "paimon_changes";
const ARGUMENTS: [&str; 7] = ["table", "after", "until", "after_time", "full", "follow", "consumer"];

impl Loader<'_> {
    pub(super) async fn changes(&mut self, reference: &Reference, arguments: &[ast::FunctionArg]) -> Result<Source> {
        if reference.version.is_some() || !reference.options.is_empty() {
            return Err(Error::invalid(format!("{CHANGES} has no versions or options, only its arguments")));
        }
        let [table, after, until, after_time, full, follow, consumer] = by_name(arguments)?;
        let table = table.ok_or_else(|| Error::invalid(format!("{CHANGES} needs the name of a table")))?;
        let table = self.text(table)?.ok_or_else(|| Error::invalid("The table's name cannot be a parameter"))?;
        let mut text = |argument: Option<&ast::Expr>| argument.map_or(Ok(None), |argument| self.text(argument));
        let (version, until, consumer) = (text(after)?, text(until)?, text(consumer)?);
        let mut value = |argument: Option<&ast::Expr>, to| argument.map_or(Ok(None), |it| self.constant(it, &to));
        let start = match (version, value(after_time, types::timestamp())?) {
            _ if after.is_some() && after_time.is_some() => {
                return Err(Error::invalid(format!("{CHANGES} takes `after` or `after_time`, not both")));
            }
            (Some(version), _) => FeedStart::Version(version),
            (_, Some(ScalarValue::TimestampMicrosecond(Some(micros), _))) => FeedStart::Time(micros.div_euclid(1000)),
            _ => FeedStart::Latest,
        };
        let is_true = |value: ScalarValue| value == ScalarValue::Boolean(Some(true));
        let full = value(full, DataType::Boolean)?.map_or(matches!(start, FeedStart::Latest), is_true);
        let follow = value(follow, DataType::Boolean)?.is_some_and(is_true);
        let request = match self.parameters {
            // Only the columns are asked for, and the versions may not be known yet.
            Parameters::Unknown => FeedRequest::default(),
            _ => FeedRequest { after: start, full, until, follow, consumer },
        };

        let mut parts = self.qualified(parse_name(&table)?);
        let suffix = take_suffixes(&mut parts);
        // A consumer is a file of the table's, and holds back its expiry.
        let session =
            self.session.opening_with(if request.consumer.is_some() { Privilege::Write } else { Privilege::Read });
        let reader = std::mem::replace(&mut self.session, session);
        let opened = self.table(&parts).await;
        self.session = reader;
        let (name, mut table) = opened?;
        if table.layout().is_some() {
            return Err(Error::invalid(format!("`{}` is no Paimon table, so it has no change feed", table.name())));
        }
        if let Some(suffix) = suffix {
            let is_system = || Error::invalid(format!("{CHANGES} reads a table or a branch, and not `${suffix}`"));
            table = table.branch(branch_of_suffix(&suffix).ok_or_else(is_system)?).await?;
        }
        features::check_read(table.schema())?;
        let char_length = |field: &DataField| match field.data_type.kind {
            TypeKind::Char(length) => Some(length),
            _ => None,
        };
        let char_lengths = OWN_COLUMNS.iter().map(|_| None).chain(table.schema().fields.iter().map(char_length));
        let char_lengths = char_lengths.collect();
        let provider = Arc::new(FeedTable::new(table.feed(request).await?, self.session.executor().clone())?);
        Ok(Source { name: name.into(), provider, char_lengths })
    }
}

/// In the order of [`ARGUMENTS`].
fn by_name(arguments: &[ast::FunctionArg]) -> Result<[Option<&ast::Expr>; ARGUMENTS.len()]> {
    let wrong = |problem: String| Error::invalid(format!("{problem}: {CHANGES} takes {}", ARGUMENTS.join(", ")));
    let mut values = [None; ARGUMENTS.len()];
    for (position, argument) in arguments.iter().enumerate() {
        let (position, value) = match argument {
            ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(value)) => (position, value),
            ast::FunctionArg::Named { name, arg: ast::FunctionArgExpr::Expr(value), .. } => {
                let known = ARGUMENTS.iter().position(|known| same_name(known, &name.value));
                (known.ok_or_else(|| wrong(format!("There is no argument `{}`", name.value)))?, value)
            }
            _ => return Err(wrong("An argument must be a value".to_owned())),
        };
        let slot = values.get_mut(position).ok_or_else(|| wrong("Too many arguments".to_owned()))?;
        if slot.replace(value).is_some() {
            return Err(Error::invalid(format!("The argument `{}` is given twice", ARGUMENTS[position])));
        }
    }
    Ok(values)
}
