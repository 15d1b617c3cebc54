//! The partitions that a procedure's `partitions` or `where` argument chooses.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat;
use itertools::Itertools;
use paimon_storage::Table;
use paimon_storage::spec::{BinaryRow, Datum};
use paimon_storage::write::PartitionSpec;

use crate::command::partition;
use crate::engine::bind::{Binder, Parameters};
use crate::engine::source::Sources;
use crate::sql::{ast, parse_expression};
use crate::{Error, Result, Session};

/// Reads `a=1,b='x';a=2`, in which a comma means AND and a semicolon means OR.
pub(super) fn parse(session: &Session, table: &Table, text: &str) -> Result<Vec<PartitionSpec>> {
    let condition = |pair: &str| {
        let malformed = || Error::invalid(format!("'{pair}' is not of the form column=value"));
        let (name, value) = pair.split_once('=').ok_or_else(malformed)?;
        // A bare value is text, so that a date is not taken for a subtraction.
        let value = match value.trim() {
            quoted if quoted.ends_with(['\'', '"']) => parse_expression(quoted)?,
            null if null.eq_ignore_ascii_case("null") => ast::Expr::value(ast::Value::Null),
            bare => ast::Expr::value(ast::Value::SingleQuotedString(bare.to_owned())),
        };
        Ok::<_, Error>((name.trim().trim_matches('`').to_owned(), Some(value)))
    };
    let spec = |text| match split(text, ',').map(condition).collect::<Result<Vec<_>>>()? {
        none if none.is_empty() => Err(Error::invalid(format!("'{text}' names no partition"))),
        clause => partition::resolve(session, table, &clause),
    };
    split(text, ';').map(spec).collect()
}

/// The parts between separators that stand outside quotes, but for blank ones.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut quote = None;
    let parts = text.split(move |character| {
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            _ => {}
        }
        quote.is_none() && character == separator
    });
    parts.filter(|part| !part.trim().is_empty())
}

/// A partition's values, each with its column's position in the table.
pub(super) fn values(table: &Table, partition: &BinaryRow) -> Result<Vec<(usize, Datum)>> {
    let columns = table.schema().partition_columns()?;
    Ok(partition.decode(&table.schema().types_of(&columns))?.into_iter().zip(columns).map(|(v, c)| (c, v)).collect())
}

pub(super) fn matching(table: &Table, all: Vec<BinaryRow>, specs: &[PartitionSpec]) -> Result<Vec<BinaryRow>> {
    let values: Vec<_> = all.iter().map(|partition| values(table, partition)).try_collect()?;
    let matches = |values: &Vec<_>| specs.iter().any(|spec| spec.0.iter().all(|value| values.contains(value)));
    Ok(all.into_iter().zip(&values).filter(|(_, values)| matches(values)).map(|(partition, _)| partition).collect())
}

pub(super) fn satisfying(session: &Session, table: &Table, all: Vec<BinaryRow>, text: &str) -> Result<Vec<BinaryRow>> {
    let schema = table.schema();
    if schema.partition_keys.is_empty() {
        return Err(Error::invalid(format!("`where` chooses partitions, and table {} has none", table.name())));
    }
    let column = |(index, position): (usize, usize)| {
        let (field, kind) = (&schema.fields[position], &schema.fields[position].data_type.kind);
        let mut cells: Vec<ArrayRef> = all.iter().map(|row| row.get(index, kind)?.to_array(kind, 1)).try_collect()?;
        cells.push(Datum::Null.to_array(kind, 0)?);
        Ok((&field.name, concat(&cells.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>())?, true))
    };
    let columns = schema.partition_columns()?.into_iter().enumerate().map(column).collect::<Result<Vec<_>>>()?;
    let (context, sources) = (session.context(), Sources::default());
    let condition = parse_expression(text)?;
    let passed = Binder::new(&context, &sources, Parameters::Unknown)
        .test_rows(&condition, &RecordBatch::try_from_iter_with_nullable(columns)?)
        .map_err(|error| {
            let names = schema.partition_keys.join(", ");
            Error::invalid(format!("`where` must be a condition on the partition columns ({names}): {error}"))
        })?;
    Ok(all.into_iter().zip(passed.as_boolean()).filter(|(_, passes)| *passes == Some(true)).map(|row| row.0).collect())
}
