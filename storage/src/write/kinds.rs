//! What each incoming row does to its key, and which of those the table takes.

use arrow::array::{ArrayRef, AsArray, UInt64Array};
use arrow::compute::take_arrays;

use crate::merge::{MergeRules, Versions};
use crate::spec::{RowKind, TableSchema};
use crate::{Error, Result};

const SPELLINGS: [(&str, RowKind); 4] =
    [("+I", RowKind::Insert), ("-U", RowKind::UpdateBefore), ("+U", RowKind::UpdateAfter), ("-D", RowKind::Delete)];

/// The kinds that the column named by `rowkind.field` spells, if there is one.
pub(super) fn from_column(schema: &TableSchema, columns: &[ArrayRef]) -> Result<Option<Vec<RowKind>>> {
    let Some(&column) = schema.positions(schema.options.list("rowkind.field"))?.first() else { return Ok(None) };
    let name = &schema.fields[column].name;
    let Some(texts) = columns[column].as_string_opt::<i32>() else {
        return Err(Error::invalid(format!("'rowkind.field' names `{name}`, which is not a string")));
    };
    let kind = |text: Option<&str>| {
        let known =
            SPELLINGS.iter().find(|(spelling, _)| text.is_some_and(|t| t.trim().eq_ignore_ascii_case(spelling)));
        known.map(|&(_, kind)| kind).ok_or_else(|| {
            let found = text.map_or("NULL".to_owned(), |text| format!("'{text:.20}'"));
            Error::invalid(format!("column `{name}` holds the row kind, so it must be +I, -U, +U or -D, not {found}"))
        })
    };
    texts.iter().map(kind).collect::<Result<_>>().map(Some)
}

/// Whether retractions of this kind, like the one in `row`, are stored.
///
/// Java stores some that its merge engine then fails on, in every read. A trial merge lets us refuse those instead.
pub(super) fn is_kept(
    schema: &TableSchema,
    rules: &MergeRules,
    kind: RowKind,
    columns: &[ArrayRef],
    row: usize,
) -> Result<bool> {
    if rules.ignore_deletes || (kind == RowKind::UpdateBefore && schema.options.is("ignore-update-before", "true")) {
        return Ok(false);
    }
    if !schema.has_primary_key() {
        return Err(Error::invalid("a table without a primary key takes no deletes"));
    }
    let columns = take_arrays(columns, &UInt64Array::from_value(row as u64, 2), None)?;
    rules
        .merge(&Versions { columns, kinds: vec![RowKind::Insert as i8, kind as i8], offsets: vec![0, 2] })
        .map(|_| true)
}
