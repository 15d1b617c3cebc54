use std::borrow::Cow;
use std::fmt::{self, Display};

use indexmap::IndexMap;

/// A value as a file writes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell<'a> {
    #[default]
    Null,
    /// A field of CSV, which may be a value of any type.
    Field(Cow<'a, str>),
    /// The content of a JSON string.
    String(Cow<'a, str>),
    /// A JSON number, boolean, array or object, not yet parsed.
    Json(&'a str),
}

impl Cell<'_> {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Null => None,
            Self::Field(text) | Self::String(text) => Some(text),
            Self::Json(text) => Some(text),
        }
    }

    /// The text for a type other than STRING, where space around a value means nothing and a blank field is NULL.
    pub fn trimmed(&self) -> Option<&str> {
        match self {
            Self::Field(text) => Some(text.trim_ascii()).filter(|text| !text.is_empty()),
            _ => self.text(),
        }
    }
}

pub struct Column<'a> {
    pub name: String,
    /// NULLs at the end may be left out.
    pub values: Vec<Cell<'a>>,
}

/// The rows of one chunk.
#[derive(Default)]
pub struct Cells<'a> {
    /// By folded name.
    pub columns: IndexMap<String, Column<'a>>,
    /// The line on which each row starts.
    pub lines: Vec<u64>,
    pub blank_rows: u64,
    pub delimiter: Option<u8>,
}

impl Cells<'_> {
    /// Where a column is first named: in the header of CSV, or beside its first value in JSON.
    pub fn first_line_of(&self, column: &Column<'_>) -> u64 {
        let row = column.values.iter().position(|cell| *cell != Cell::Null).unwrap_or(column.values.len().max(1) - 1);
        self.lines.get(row).filter(|_| self.delimiter.is_none()).copied().unwrap_or(1)
    }
}

/// Something wrong at a place in a file.
#[derive(Debug)]
pub struct Fault {
    pub line: u64,
    /// A name in backticks, or a number.
    column: Option<String>,
    cause: String,
}

impl Fault {
    pub fn new(line: u64, cause: impl Display) -> Self {
        Self { line, column: None, cause: cause.to_string() }
    }

    pub fn in_column(line: u64, name: &str, cause: impl Display) -> Self {
        Self { column: Some(format!("`{name}`")), ..Self::new(line, cause) }
    }

    /// `number` counts from 1.
    pub fn at_position(line: u64, number: usize, cause: impl Display) -> Self {
        Self { column: Some(number.to_string()), ..Self::new(line, cause) }
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.column {
            Some(column) => write!(f, "line {}, column {column}: {}", self.line, self.cause),
            None => write!(f, "line {}: {}", self.line, self.cause),
        }
    }
}

/// The start of a value, in quotes, for a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}
