//! One line of CSV to and from a struct. As in Spark, a backslash escapes a quote.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray};
use arrow::datatypes::{DataType, Fields};
use itertools::Itertools;

use super::Function;
use super::json::{Settings, settings};
use crate::engine::bind::kernel;
use crate::engine::kernels::json::write::spell;
use crate::engine::types;
use crate::{Error, Result, sql};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("from_csv", "line, schema, [options]", |b, mut c| {
        let settings = settings(b, &mut c, 2, true)?;
        let [text, schema] = c.take()?;
        let result = sql::parse_schema(schema.text("The schema")?)?;
        let (fields, name) = (flat_fields(&result)?, format!("from_csv_as_{}{}", types::name(&result), settings.label));
        Ok(kernel(name, [b.implicit(text, &DataType::Utf8)?], result, move |a| {
            read(a[0].as_string(), &fields, &settings)
        }))
    }),
    Function("to_csv", "struct, [options]", |b, mut c| {
        let settings = settings(b, &mut c, 1, false)?;
        flat_fields(&c.type_of(0))?;
        Ok(kernel(format!("to_csv{}", settings.label), c.arguments, DataType::Utf8, move |a| {
            write(a[0].as_struct(), &settings)
        }))
    }),
];

fn flat_fields(data_type: &DataType) -> Result<Fields> {
    let is_plain = |data_type: &DataType| !data_type.is_nested() && *data_type != DataType::Binary;
    match data_type {
        DataType::Struct(fields) if fields.iter().all(|field| is_plain(field.data_type())) => Ok(fields.clone()),
        _ => Err(Error::invalid(format!("CSV needs a struct of plain values, not {}", types::name(data_type)))),
    }
}

fn cells(line: &str, separator: char) -> Vec<String> {
    let (mut cells, mut cell, mut quoted, mut chars) = (Vec::new(), String::new(), false, line.chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '\\' if quoted => cell.push(chars.next_if(|next| matches!(next, '"' | '\\')).unwrap_or(c)),
            '"' if quoted && chars.peek().is_none_or(|next| *next == separator) => quoted = false,
            '"' if !quoted && cell.is_empty() => quoted = true,
            _ if c == separator && !quoted => cells.push(std::mem::take(&mut cell)),
            _ => cell.push(c),
        }
    }
    cells.push(cell);
    cells
}

/// A cell that is empty, missing or of another type is NULL.
fn read(lines: &StringArray, fields: &Fields, settings: &Settings) -> Result<ArrayRef> {
    let records: Vec<_> = lines.iter().map(|line| line.map(|line| cells(line, settings.separator))).collect();
    let mut is_sound = records.iter().flatten().all(|record| record.len() == fields.len());
    let mut columns = Vec::new();
    for (position, field) in fields.iter().enumerate() {
        let to = field.data_type();
        let is_strict = to.is_integer() || matches!(to, DataType::Decimal128(..) | DataType::Boolean);
        let cell =
            |record: &Option<Vec<String>>| record.as_ref()?.get(position).filter(|cell| !cell.is_empty()).cloned();
        let present = records.iter().filter_map(cell).count();
        // A cast would trim these, and take more words for a boolean.
        let fits = |cell: &String| match to {
            DataType::Boolean => matches!(cell.to_lowercase().as_str(), "true" | "false"),
            _ => !is_strict || cell.trim() == cell,
        };
        let column = settings.options.parse(records.iter().map(|record| cell(record).filter(fits)).collect(), to)?;
        is_sound &= column.len() - column.null_count() == present;
        columns.push(column);
    }
    if settings.options.fail_fast && !is_sound {
        return Err(Error::invalid("Malformed record: the CSV does not fit the schema, and the mode is FAILFAST"));
    }
    Ok(Arc::new(StructArray::try_new(fields.clone(), columns, lines.nulls().cloned())?))
}

fn write(records: &StructArray, settings: &Settings) -> Result<ArrayRef> {
    let columns: Vec<_> = records.columns().iter().map(|column| spell(column, &settings.options)).try_collect()?;
    let cell = |column: &StringArray, row| match column.value(row).trim_matches(|c| c <= ' ') {
        _ if column.is_null(row) => String::new(),
        text if text.is_empty() || column.value(row).contains([settings.separator, '"', '\n', '\r']) => {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        }
        text => text.to_owned(),
    };
    let separator = settings.separator.to_string();
    let line = |row| records.is_valid(row).then(|| columns.iter().map(|column| cell(column, row)).join(&separator));
    Ok(Arc::new((0..records.len()).map(line).collect::<StringArray>()))
}
