//! Cutting JSON Lines, and the JSON inside a cell, into cells. Numbers stay text, so no digit is lost on the way.

use std::borrow::Cow;
use std::fmt;
use std::io::{BufRead, BufReader, Read};

use indexmap::IndexMap;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::cell::{Cell, Cells, Column, Fault};
use super::{CHUNK_BYTES, MAX_RECORD_BYTES, NOT_UTF8};
use crate::load::columns::fold;

/// More distinct keys than this are data, not columns.
pub const MAX_KEYS: usize = 5000;
pub const TOO_MANY_KEYS: &str = "there are more than 5,000 different keys; create the table first, with a MAP column";
/// Each key costs a cell in every row of the chunk, even where it is absent.
const CHUNK_LINES: u64 = 4096;

pub struct Chunks<R> {
    input: BufReader<R>,
    line: u64,
}

pub struct Chunk {
    bytes: Vec<u8>,
    first_line: u64,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(CHUNK_BYTES, input), line: 1 }
    }

    pub fn next(&mut self) -> Result<Option<Chunk>, Fault> {
        let mut chunk = Chunk { bytes: Vec::new(), first_line: self.line };
        while chunk.bytes.len() < CHUNK_BYTES && self.line - chunk.first_line < CHUNK_LINES {
            let read = (&mut self.input).take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut chunk.bytes);
            match read.map_err(|error| Fault::new(self.line, error))? {
                0 => break,
                MAX_RECORD_BYTES => return Err(Fault::new(self.line, "the line is longer than 64 MiB")),
                _ => self.line += 1,
            }
        }
        Ok((!chunk.bytes.is_empty()).then_some(chunk))
    }
}

impl Chunk {
    pub fn cells(&self) -> Result<Cells<'_>, Fault> {
        let (mut fields, mut lines) = (Fields::default(), Vec::new());
        for (line, bytes) in (self.first_line..).zip(self.bytes.split(|&byte| byte == b'\n')) {
            let text =
                str::from_utf8(bytes).map_err(|error| Fault::at_position(line, error.valid_up_to() + 1, NOT_UTF8))?;
            match text.trim_ascii() {
                "" => continue,
                trimmed if trimmed == "{" || !trimmed.starts_with('{') => {
                    return Err(Fault::new(
                        line,
                        "JSON Lines has one whole object on each line; `jq -c` converts to it",
                    ));
                }
                _ => {}
            }
            let entries = entries(text).map_err(|error| Fault::at_position(line, error.column(), cause(&error)))?;
            fields.push(lines.len(), entries).map_err(|cause| Fault::new(line, cause))?;
            lines.push(line);
        }
        Ok(Cells { columns: fields.columns, lines, ..Cells::default() })
    }
}

/// Serde's message without its position, which counts from the start of the value.
pub fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!("bad JSON: {}", message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause))
}

/// Turns objects into columns.
#[derive(Default)]
pub struct Fields<'a> {
    /// By folded name.
    pub columns: IndexMap<String, Column<'a>>,
}

impl<'a> Fields<'a> {
    pub fn push(&mut self, row: usize, entries: Entries<'a>) -> Result<(), String> {
        for (position, (name, cell)) in entries.into_iter().enumerate() {
            // Objects nearly always repeat the keys of the first, in order.
            let column = if self.columns.get_index(position).is_some_and(|(_, column)| column.name == name) {
                &mut self.columns[position]
            } else if self.columns.len() > MAX_KEYS {
                return Err(TOO_MANY_KEYS.to_owned());
            } else {
                self.columns.entry(fold(&name)).or_insert_with(|| Column { name: name.to_string(), values: Vec::new() })
            };
            if column.values.len() > row {
                return Err(format!("the object has the key `{name}` twice"));
            }
            column.values.resize(row, Cell::Null);
            column.values.push(cell);
        }
        Ok(())
    }
}

pub type Entries<'a> = Vec<(Cow<'a, str>, Cell<'a>)>;

/// The members of an object, repeated keys included.
pub fn entries(text: &str) -> serde_json::Result<Entries<'_>> {
    serde_json::from_str::<Object<'_>>(text).map(|object| object.0)
}

pub fn elements(text: &str) -> serde_json::Result<Vec<Cell<'_>>> {
    serde_json::from_str(text)
}

impl<'de> Deserialize<'de> for Cell<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = <&RawValue>::deserialize(deserializer)?.get();
        Ok(match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(plain) if !plain.contains('\\') => Self::String(plain.into()),
            Some(_) => Self::String(serde_json::from_str::<String>(raw).map_err(serde::de::Error::custom)?.into()),
            None if raw == "null" => Self::Null,
            None => Self::Json(raw),
        })
    }
}

#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Object<'a>(Entries<'a>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((Key(name), cell)) = map.next_entry()? {
            self.0.push((name, cell));
        }
        Ok(self)
    }
}
