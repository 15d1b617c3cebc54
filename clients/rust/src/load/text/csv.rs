//! Cutting CSV into cells.
//!
//! The `csv` crate is not used because it cannot tell `""` from an empty field, and because it accepts any quoting:
//! one stray quote would silently turn the following rows into a single value.

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use super::cell::{Cell, Cells, Column, Fault, excerpt};
use super::{CHUNK_BYTES, MAX_RECORD_BYTES, NOT_UTF8};
use crate::load::columns::fold;

const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many records are compared when the header has several possible delimiters.
const SAMPLE_RECORDS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Quoting {
    None,
    Quoted,
    /// Quoted, with `""` inside.
    Escaped,
}

/// The content of a field. Chunks are far smaller than 4 GiB.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
    quoting: Quoting,
}

impl Span {
    fn text(self, chunk: &str) -> Cow<'_, str> {
        let text = &chunk[self.start as usize..self.end as usize];
        if self.quoting == Quoting::Escaped { text.replace("\"\"", "\"").into() } else { text.into() }
    }

    fn bytes(self, chunk: &[u8]) -> &[u8] {
        &chunk[self.start as usize..self.end as usize]
    }
}

/// Walks through the records of a buffer.
#[derive(Clone, Copy)]
struct Scanner<'a> {
    bytes: &'a [u8],
    /// Whether the file ends where the buffer does.
    is_last: bool,
    delimiter: u8,
    at: usize,
    line: u64,
}

impl Scanner<'_> {
    /// Appends the fields of the next record. Returns `false`, and changes nothing, if there is no whole record.
    fn record(&mut self, fields: &mut Vec<Span>) -> Result<bool, (u64, usize, &'static str)> {
        let (bytes, delimiter, first) = (self.bytes, self.delimiter, fields.len());
        let (mut at, mut line) = (self.at, self.line);
        let after_spaces = |at: usize| at + bytes[at..].iter().take_while(|&&b| b == b' ' && b != delimiter).count();
        let ends_field = |&byte: &u8| byte == delimiter || byte == b'\n' || byte == b'\r';
        'fields: while self.at < bytes.len() {
            let opening = after_spaces(at);
            let (start, end, quoting) = if bytes.get(opening) == Some(&b'"') {
                let mut quoting = Quoting::Quoted;
                at = opening + 1;
                loop {
                    match bytes[at..].iter().position(|&byte| byte == b'"') {
                        Some(offset) => at += offset,
                        None if self.is_last => return Err((line, fields.len() - first, "the quote is never closed")),
                        None => break 'fields,
                    }
                    if bytes.get(at + 1) != Some(&b'"') {
                        break;
                    }
                    (at, quoting) = (at + 2, Quoting::Escaped);
                }
                let end = at;
                at = after_spaces(end + 1);
                if !bytes.get(at).is_none_or(ends_field) {
                    let cause = "text follows the closing quote; a quote inside a quoted value is written twice";
                    return Err((line, fields.len() - first, cause));
                }
                line += line_ends(&bytes[opening..end]);
                (opening + 1, end, quoting)
            } else {
                let start = at;
                at = bytes[at..].iter().position(ends_field).map_or(bytes.len(), |offset| at + offset);
                (start, at, Quoting::None)
            };
            fields.push(Span { start: start as u32, end: end as u32, quoting });
            self.at = match bytes[at..] {
                [byte, ..] if byte == delimiter => {
                    at += 1;
                    continue;
                }
                [] | [b'\r'] if !self.is_last => break,
                [] => at,
                [b'\r', b'\n', ..] => at + 2,
                _ => at + 1,
            };
            self.line = line + 1;
            return Ok(true);
        }
        fields.truncate(first);
        Ok(false)
    }

    fn is_blank(&self, record: &[Span]) -> bool {
        let is_blank = |span: &Span| span.bytes(self.bytes).trim_ascii().is_empty();
        // A lone `""` is the empty string in a table of one column.
        record.iter().all(is_blank) && !matches!(record, [only] if only.quoting != Quoting::None)
    }

    /// The numbers of fields in the first records, up to the first fault.
    fn widths(mut self) -> Vec<usize> {
        let (mut fields, mut widths) = (Vec::new(), Vec::new());
        while widths.len() < SAMPLE_RECORDS && self.record(&mut fields) == Ok(true) {
            widths.extend((!self.is_blank(&fields)).then_some(fields.len()));
            fields.clear();
        }
        widths
    }

    /// The delimiter that splits the header, and if several do, the one that splits the next records alike.
    fn find_delimiter(self) -> Result<u8, Fault> {
        let mut candidates = Vec::from(DELIMITERS.map(|delimiter| (delimiter, Self { delimiter, ..self }.widths())));
        candidates.retain(|(_, widths)| widths.first().is_some_and(|&header| header > 1));
        if candidates.len() > 1 {
            candidates.retain(|(_, widths)| widths.iter().all(|&width| width == widths[0]));
            if candidates.len() != 1 {
                return Err(Fault::new(self.line, "the header has several possible delimiters; pass --delimiter"));
            }
        }
        Ok(candidates.first().map_or(b',', |&(delimiter, _)| delimiter))
    }
}

fn line_ends(bytes: &[u8]) -> u64 {
    let ends = |&(at, &byte): &(usize, &u8)| byte == b'\n' || (byte == b'\r' && bytes.get(at + 1) != Some(&b'\n'));
    bytes.iter().enumerate().filter(ends).count() as u64
}

struct Header {
    /// Empty for the spare columns that spreadsheets leave.
    names: Vec<String>,
    delimiter: u8,
}

impl Header {
    fn fault(&self, line: u64, index: usize, cause: &str) -> Fault {
        match self.names.get(index).filter(|name| !name.is_empty()) {
            Some(name) => Fault::in_column(line, name, cause),
            None => Fault::at_position(line, index + 1, cause),
        }
    }

    /// Takes the first record that is not blank, after Excel's `sep=;` line if there is one.
    fn read(scanner: &mut Scanner<'_>, mut delimiter: Option<u8>) -> Result<Option<Self>, Fault> {
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', declared, end @ (b'\r' | b'\n'), rest @ ..] = scanner.bytes
            && declared.is_ascii()
        {
            delimiter = delimiter.or(Some(*declared));
            (scanner.at, scanner.line) = (6 + usize::from(*end == b'\r' && rest.starts_with(b"\n")), 2);
        }
        scanner.delimiter = delimiter.map_or_else(|| scanner.find_delimiter(), Ok)?;
        let (mut fields, mut line) = (Vec::new(), scanner.line);
        while scanner.is_blank(&fields) {
            fields.clear();
            line = scanner.line;
            if !scanner
                .record(&mut fields)
                .map_err(|(line, index, cause)| Fault::at_position(line, index + 1, cause))?
            {
                return Ok(None);
            }
        }
        let mut keys = std::collections::HashSet::new();
        let names = fields.iter().enumerate().map(|(index, span)| {
            let fault = |cause: &str| Fault::at_position(line, index + 1, cause);
            let name = str::from_utf8(span.bytes(scanner.bytes)).map_err(|_| fault(NOT_UTF8))?;
            let name = Span { start: 0, end: name.len() as u32, ..*span }.text(name).trim().to_owned();
            if name.contains('\0') {
                return Err(fault("the header has NUL bytes; if the file is UTF-16, pass --encoding utf-16le"));
            }
            if !name.is_empty() && !keys.insert(fold(&name)) {
                return Err(fault(&format!("two columns are called `{name}`")));
            }
            Ok(name)
        });
        Ok(Some(Self { names: names.collect::<Result<_, _>>()?, delimiter: scanner.delimiter }))
    }
}

pub struct Chunks<R> {
    input: R,
    delimiter: Option<u8>,
    header: Option<Arc<Header>>,
    /// Read, but not yet in a chunk. It starts a record, on `line`.
    pending: Vec<u8>,
    line: u64,
    at_end: bool,
}

pub struct Chunk {
    header: Arc<Header>,
    bytes: Vec<u8>,
    /// Row after row.
    fields: Vec<Span>,
    lines: Vec<u64>,
    blank_rows: u64,
}

impl<R: Read> Chunks<R> {
    pub fn new(input: R, delimiter: Option<u8>) -> Self {
        Self { input, delimiter, header: None, pending: Vec::new(), line: 1, at_end: false }
    }

    /// The first chunk may have no rows.
    pub fn next(&mut self) -> Result<Option<Chunk>, Fault> {
        while !self.at_end {
            if self.pending.len() >= MAX_RECORD_BYTES {
                return Err(Fault::new(self.line, "the record is longer than 64 MiB; is a closing quote missing?"));
            }
            // Doubling keeps the rescans of a long record linear.
            let wanted = self.pending.len().max(CHUNK_BYTES);
            self.pending.reserve(wanted);
            let read = (&mut self.input).take(wanted as u64).read_to_end(&mut self.pending);
            self.at_end = read.map_err(|error| Fault::new(self.line, error))? < wanted;
            if let Some(chunk) = self.cut()? {
                return Ok(Some(chunk));
            }
        }
        self.header.as_ref().map(|_| None).ok_or_else(|| Fault::new(1, "the file is empty; it needs a header"))
    }

    /// Takes the whole records out of `pending`, if there are any.
    fn cut(&mut self) -> Result<Option<Chunk>, Fault> {
        let mut scanner =
            Scanner { bytes: &self.pending, is_last: self.at_end, delimiter: b',', at: 0, line: self.line };
        if self.header.is_none() {
            self.header = Header::read(&mut scanner, self.delimiter)?.map(Arc::new);
        }
        let Some(header) = self.header.clone() else { return Ok(None) };
        scanner.delimiter = header.delimiter;
        let (mut fields, mut lines, mut blank_rows) = (Vec::new(), Vec::new(), 0);
        loop {
            let (first, line) = (fields.len(), scanner.line);
            if !scanner.record(&mut fields).map_err(|(line, index, cause)| header.fault(line, index, cause))? {
                break;
            }
            let (found, expected) = (fields.len() - first, header.names.len());
            if scanner.is_blank(&fields[first..]) {
                fields.truncate(first);
                blank_rows += 1;
            } else if found == expected {
                lines.push(line);
            } else {
                let hint = if found > expected { "; a value with the delimiter in it needs quotes" } else { "" };
                let cause = format!("the header has {expected} fields and this row has {found}{hint}");
                return Err(header.fault(line, found.min(expected), &cause));
            }
        }
        let Scanner { at, line, .. } = scanner;
        if at == 0 {
            return Ok(None);
        }
        self.line = line;
        let rest = self.pending.split_off(at);
        Ok(Some(Chunk { header, bytes: std::mem::replace(&mut self.pending, rest), fields, lines, blank_rows }))
    }
}

impl Chunk {
    /// An unquoted field is NULL if it is empty or one of `nulls`.
    pub fn cells(&self, nulls: &[String]) -> Result<Cells<'_>, Fault> {
        let width = self.header.names.len();
        let fault = |field: usize, cause: &str| {
            self.header.fault(self.lines.get(field / width).copied().unwrap_or(1), field % width, cause)
        };
        let text = str::from_utf8(&self.bytes).map_err(|error| {
            fault(self.fields.partition_point(|span| span.end as usize <= error.valid_up_to()), NOT_UTF8)
        })?;
        let cell = |span: &Span| match span.text(text) {
            text if span.quoting == Quoting::None
                && (text.is_empty() || nulls.iter().any(|null| null == text.trim())) =>
            {
                Cell::Null
            }
            text => Cell::Field(text),
        };
        let mut cells = Cells {
            lines: self.lines.clone(),
            blank_rows: self.blank_rows,
            delimiter: Some(self.header.delimiter),
            ..Cells::default()
        };
        for (index, name) in self.header.names.iter().enumerate() {
            let values: Vec<_> = self.fields.chunks_exact(width).map(|row| cell(&row[index])).collect();
            if !name.is_empty() {
                cells.columns.insert(fold(name), Column { name: name.clone(), values });
            } else if let Some((row, text)) =
                values.iter().enumerate().find_map(|(row, cell)| Some((row, cell.trimmed()?)))
            {
                let cause = format!("{} is in a column that has no name in the header", excerpt(text));
                return Err(fault(row * width + index, &cause));
            }
        }
        Ok(cells)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row as `line:value|value`.
    fn read(text: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
        let (mut chunks, mut rows) = (Chunks::new(text.as_ref(), None), Vec::new());
        while let Some(chunk) = chunks.next().map_err(|fault| fault.to_string())? {
            let cells = chunk.cells(&[]).map_err(|fault| fault.to_string())?;
            for (row, line) in cells.lines.iter().enumerate() {
                let values: Vec<_> = cells.columns.values().map(|c| c.values[row].text().unwrap_or("NULL")).collect();
                rows.push(format!("{line}:{}", values.join("|")));
            }
        }
        Ok(rows)
    }

    #[test]
    fn quotes_and_line_ends() {
        let rows = read("a,b\r\n\"x\r\ny\",\"\"\r\n\r\n,,\r5\" disk, \"p,\"\"q\"\"\" \n1,").unwrap();
        assert_eq!(rows, ["2:x\r\ny|", "6:5\" disk|p,\"q\"", "7:1|NULL"]);
    }

    #[test]
    fn the_delimiter_comes_from_the_header() {
        for text in ["a;b\n1,5;x", "a\tb\n1,5\tx", "\"a\";\"b\"\n1,5;x", "a, b, c;d\n1,5;x", "a;b;;\n1,5;x;;"] {
            assert_eq!(read(text).unwrap(), ["2:1,5|x"], "{text}");
        }
        assert_eq!(read("sep=;\r\na,b;c\r\n1,5;x").unwrap(), ["3:1,5|x"]);
        assert!(read("a,b;c\n1,5;x").unwrap_err().contains("--delimiter"));
    }

    #[test]
    fn faults_name_their_place() {
        for (text, expected) in [
            (&b"a,b\n1,\"x\n2,y\n"[..], "line 2, column `b`: the quote is never closed"),
            (b"a,b\n1,\"x\n2,\"y\"\n", "line 2, column `b`: text follows the closing quote"),
            (b"a,b\n1,2\n3\n", "line 3, column `b`: the header has 2 fields and this row has 1"),
            (b"a,b\n1,2,3\n", "line 2, column 3: the header has 2 fields and this row has 3"),
            (b"a,b\n1,2\n3,caf\xe9\n", "line 3, column `b`: the text is not UTF-8"),
            (b",b\n0,2\n", "line 2, column 1: \"0\" is in a column that has no name"),
            (b"a,A\n", "line 1, column 2: two columns are called"),
            (b"\n", "line 1: the file is empty"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_chunk_may_end_at_any_byte_of_a_record() {
        let record = "\"é\"\"\r\n\" ,z\r\n";
        for shift in 0..=record.len() {
            let filler = "x".repeat(CHUNK_BYTES - "a,b\n,\n".len() - shift);
            let rows = read(format!("a,b\n{filler},\n{record}1,2")).unwrap();
            assert_eq!(rows[1..], ["3:é\"\r\n|z", "5:1|2"], "{shift}");
        }
    }

    #[test]
    fn any_value_survives_quoting_and_any_text_is_read_or_refused() {
        for text in crate::fuzz::texts("a é \" , ; \t \r \n ␣ sep=", 12, 3000) {
            let quoted = format!("a,b\n1,\"{}\"", text.replace('"', "\"\""));
            assert_eq!(read(quoted).unwrap(), [format!("2:1|{text}")]);
            assert!(read(&text).err().is_none_or(|error| error.starts_with("line ")), "{text:?}");
        }
    }
}
