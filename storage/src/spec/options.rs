//! Table options.

use std::str::FromStr;

use indexmap::IndexMap;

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
        let invalid = |value| Error::invalid(format!("option '{key}' cannot be '{value}'"));
        self.get(key).map(|value| value.trim().to_ascii_lowercase().parse().map_err(|_| invalid(value))).transpose()
    }

    /// The names in a comma-separated option.
    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).into_iter().flat_map(|list| list.split(',')).map(str::trim).filter(|s| !s.is_empty()).collect()
    }
}
