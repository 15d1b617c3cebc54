use std::fmt;
use std::str::FromStr;

use crate::error::Error;
use crate::lexer::{Escapes, Kind, quote_name, tokens};

/// A table's name. The session supplies the parts that are left out. It parses from, and displays as, SQL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    pub catalog: Option<String>,
    pub database: Option<String>,
    pub table: String,
}

impl TableName {
    pub(crate) fn from_parts(mut parts: Vec<String>) -> Option<Self> {
        let name = Self { table: parts.pop()?, database: parts.pop(), catalog: parts.pop() };
        parts.is_empty().then_some(name)
    }
}

impl FromStr for TableName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let tokens: Vec<_> = tokens(text.trim(), Escapes::On).collect();
        let parts = tokens.split(|token| token.kind == Kind::Symbol('.')).map(|part| match part {
            [token] if !token.open => token.name().map(String::from),
            _ => None,
        });
        parts.collect::<Option<_>>().and_then(Self::from_parts).ok_or_else(|| {
            Error::Input("write [[CATALOG.]DATABASE.]TABLE, with backticks around a part that is not one word".into())
        })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for qualifier in self.catalog.iter().chain(&self.database) {
            write!(f, "{}.", quote_name(qualifier))?;
        }
        f.write_str(&quote_name(&self.table))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_and_quotes() {
        let name: TableName = "shop.`a.b``c`".parse().unwrap();
        assert_eq!((name.database.as_deref(), name.table.as_str()), (Some("shop"), "a.b`c"));
        assert_eq!(name.to_string(), "`shop`.`a.b``c`");
        for bad in ["", "a.", "a b", "a.b.c.d", "`open", "t; DROP TABLE t"] {
            assert!(bad.parse::<TableName>().is_err(), "{bad}");
        }
    }
}
