//! Table options.

mod keys;
mod known;
mod value;

#[cfg(test)]
mod tests;

use std::str::FromStr;

use indexmap::IndexMap;
pub(super) use known::{COLUMN_LISTS, is_immutable};
pub use known::{check_option, known_options};
pub(super) use value::parse_list;
pub use value::{parse_duration, parse_size};

use crate::{Error, Result};

#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(transparent)]
pub struct Options(pub IndexMap<String, String>);

impl Options {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// A number, or a boolean in any letter case.
    pub fn parse<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.parsed(key, |value| value.trim().to_ascii_lowercase().parse().ok())
    }

    /// A size such as `256 MB`, in bytes.
    pub fn size(&self, key: &str) -> Result<Option<u64>> {
        self.parsed(key, parse_size)
    }

    /// A duration such as `7 d`.
    pub fn duration(&self, key: &str) -> Result<Option<std::time::Duration>> {
        self.parsed(key, parse_duration)
    }

    /// A setting for each level, such as `0:avro,5:parquet`.
    pub fn per_level(&self, key: &str) -> Result<Vec<(i32, &str)>> {
        Ok(self.parsed(key, value::parse_per_level)?.unwrap_or_default())
    }

    /// The names in a comma-separated option.
    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).into_iter().flat_map(parse_list).collect()
    }

    /// Whether the option is set to `value`, in any letter case.
    pub fn is(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|found| found.trim().eq_ignore_ascii_case(value))
    }

    fn parsed<'a, T>(&'a self, key: &str, parse: impl FnOnce(&'a str) -> Option<T>) -> Result<Option<T>> {
        let invalid = |value| Error::invalid(format!("option '{key}' cannot be '{value}'"));
        self.get(key).map(|value| parse(value).ok_or_else(|| invalid(value))).transpose()
    }
}

/// Splits a key such as `fields.a,b.sequence-group` into its columns and its setting.
pub(super) fn split_field_option(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix("fields.")?.split_once('.')
}
