//! A table as CREATE TABLE describes it, and the first schema that follows from that.

use itertools::Itertools;

use super::options::{COLUMN_LISTS, parse_list, split_field_option};
use super::validation::validate;
use super::{DataField, DataType, Options, TableSchema, TypeKind, check_option};
use crate::names::{did_you_mean, find_name};
use crate::{Error, Result};

#[derive(Debug, Clone, Default)]
pub struct TableDefinition {
    /// Their ids are ignored.
    pub fields: Vec<DataField>,
    pub partition_keys: Vec<String>,
    pub primary_keys: Vec<String>,
    /// May hold `primary-key`, `partition` and `comment` in place of the fields here.
    pub options: Options,
    pub comment: Option<String>,
}

impl TableDefinition {
    /// Checks the definition, numbers its fields, and spells the columns that it names as the fields do.
    pub fn into_schema(self) -> Result<TableSchema> {
        let Self { mut fields, partition_keys, primary_keys, mut options, comment } = self;
        let mut keys = |option: &str, given: Vec<String>| {
            let names = match options.0.shift_remove(option) {
                Some(_) if !given.is_empty() => {
                    return Err(Error::invalid(format!("'{option}' is given both as a clause and as a property")));
                }
                Some(list) if parse_list(&list).next().is_none() => {
                    return Err(Error::invalid(format!("option '{option}' names no column")));
                }
                Some(list) => parse_list(&list).map(str::to_owned).collect(),
                None => given,
            };
            let spelled: Result<Vec<String>> = names.iter().map(|name| column_spelling(&fields, name)).collect();
            spelled.map_err(|error| error.context(format!("'{option}'")))
        };
        let primary_keys = keys("primary-key", primary_keys)?;
        let partition_keys = keys("partition", partition_keys)?;
        let comment = comment.or(options.0.shift_remove("comment"));
        let options = options.0.iter().map(|(key, value)| stored_option(&fields, key, value)).try_collect()?;

        let mut highest_field_id = -1;
        for field in &mut fields {
            number_field(field, &mut highest_field_id);
            field.data_type.nullable &= !primary_keys.contains(&field.name);
        }
        let schema = TableSchema {
            version: TableSchema::VERSION,
            id: 0,
            fields,
            highest_field_id,
            partition_keys,
            primary_keys,
            options: Options(options),
            comment,
            time_millis: chrono::Utc::now().timestamp_millis(),
        };
        validate(&schema)?;
        Ok(schema)
    }
}

impl From<&TableSchema> for TableDefinition {
    /// The definition of an empty table like this one, wherever that may live.
    fn from(schema: &TableSchema) -> Self {
        let TableSchema { fields, partition_keys, primary_keys, mut options, comment, .. } = schema.clone();
        options.0.shift_remove("path");
        Self { fields, partition_keys, primary_keys, options, comment }
    }
}

impl DataField {
    /// The column's default, as text to cast to its type. Java stores it with or without single quotes.
    pub fn default_text(&self) -> Option<&str> {
        let stored = self.default_value.as_deref()?;
        Some(stored.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(stored))
    }
}

/// The position of the field that a user means by `name`.
pub fn find_field(fields: &[DataField], name: &str) -> Result<usize> {
    let names = || fields.iter().map(|field| field.name.as_str());
    find_name(name, names())?
        .ok_or_else(|| Error::invalid(format!("column `{name}` does not exist.{}", did_you_mean(name, names()))))
}

fn column_spelling(fields: &[DataField], name: &str) -> Result<String> {
    Ok(fields[find_field(fields, name)?].name.clone())
}

/// Checks an option, and writes the columns in it as Java needs them: exactly spelled and without spaces.
pub(super) fn stored_option(fields: &[DataField], key: &str, value: &str) -> Result<(String, String)> {
    if matches!(key, "path" | "location") {
        return Err(Error::invalid(format!(
            "option '{key}' cannot be set: only CREATE TABLE in a Hive catalog takes a LOCATION"
        )));
    }
    map_option_columns(key, check_option(key, value)?, |name| column_spelling(fields, name))
}

/// Replaces each column that an option names, in its key or its value.
pub(super) fn map_option_columns(
    key: &str,
    value: &str,
    replace: impl Fn(&str) -> Result<String>,
) -> Result<(String, String)> {
    let columns = |list: &str| {
        let names: Result<Vec<String>> = parse_list(list).map(&replace).collect();
        names.map(|names| names.join(",")).map_err(|error| error.context(format!("option '{key}'")))
    };
    Ok(match split_field_option(key) {
        Some((names, "sequence-group")) => (format!("fields.{}.sequence-group", columns(names)?), columns(value)?),
        Some((names, setting)) => (format!("fields.{}.{setting}", columns(names)?), value.to_owned()),
        // An index on the keys of a map is written `column[key]`.
        None if key.starts_with("file-index.") && key.ends_with(".columns") && !value.contains('[') => {
            (key.to_owned(), columns(value)?)
        }
        None if COLUMN_LISTS.contains(&key) => (key.to_owned(), columns(value)?),
        None => (key.to_owned(), value.to_owned()),
    })
}

/// Gives a new column and the fields inside it fresh ids, in Java's order.
pub(crate) fn number_field(field: &mut DataField, highest_id: &mut i32) {
    *highest_id += 1;
    field.id = *highest_id;
    number_nested(&mut field.data_type, highest_id);
}

fn number_nested(data_type: &mut DataType, highest_id: &mut i32) {
    match &mut data_type.kind {
        TypeKind::Array(element) | TypeKind::Multiset(element) => number_nested(element, highest_id),
        TypeKind::Map(key, value) => {
            number_nested(key, highest_id);
            number_nested(value, highest_id);
        }
        TypeKind::Row(fields) => {
            for field in fields {
                number_nested(&mut field.data_type, highest_id);
                *highest_id += 1;
                field.id = *highest_id;
            }
        }
        _ => {}
    }
}
