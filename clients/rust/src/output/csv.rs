//! CSV. NULL is an empty field, the empty string is `""`, and a nested value is JSON.

use std::sync::OnceLock;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Schema;
use arrow::json::writer::make_encoder;

use crate::error::Result;

pub struct Csv {
    /// The file is for a spreadsheet, which needs a byte order mark to read UTF-8 and evaluates text such as `=A1`.
    excel: bool,
    terminal: bool,
    /// The first column in which text was left as it is although a spreadsheet would evaluate it.
    formula_column: OnceLock<String>,
}

impl Csv {
    pub fn new(excel: bool, terminal: bool) -> Self {
        Self { excel, terminal, formula_column: OnceLock::new() }
    }

    pub fn header(&self, schema: &Schema) -> Vec<u8> {
        let mut out = Vec::from(if self.excel && !self.terminal { "\u{feff}" } else { "" });
        for (index, field) in schema.fields().iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            self.push_text(field.name().as_bytes(), field.name(), &mut out);
        }
        self.end_line(&mut out);
        out
    }

    pub fn encode(&self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let options = super::json::options();
        let mut columns = Vec::new();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let nested = field.data_type().is_nested();
            columns.push((field.name(), array.as_string_opt::<i32>(), nested, make_encoder(field, array, &options)?));
        }
        let mut out = Vec::new();
        for row in 0..batch.num_rows() {
            for (index, (name, strings, nested, encoder)) in columns.iter_mut().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                if encoder.is_null(row) {
                    continue;
                }
                if let Some(strings) = strings {
                    self.push_text(strings.value(row).as_bytes(), name, &mut out);
                    continue;
                }
                let start = out.len();
                encoder.encode(row, &mut out);
                if *nested {
                    let json = out.split_off(start);
                    self.push_text(&json, name, &mut out);
                } else if out[start] == b'"' && out.len() > start + 2 {
                    // Dates, times and hexadecimal need quotes in JSON only.
                    out.pop();
                    out.remove(start);
                }
            }
            self.end_line(&mut out);
        }
        Ok(out)
    }

    pub fn warning(&self) -> Option<String> {
        self.formula_column.get().map(|column| {
            format!("warning: column `{column}` has text that a spreadsheet would run as a formula; --format excel prevents that")
        })
    }

    fn push_text(&self, text: &[u8], column: &str, out: &mut Vec<u8>) {
        let is_formula = matches!(text.trim_ascii_start(), [b'=' | b'+' | b'-' | b'@', _, ..]);
        if is_formula && !self.excel && !self.terminal {
            self.formula_column.get_or_init(|| column.to_owned());
        }
        let defuse = is_formula && self.excel;
        // Some spreadsheets split at semicolons or tabs. Without an early exit the compiler vectorises the search.
        let special = |found, byte: &u8| found | matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t');
        if !(defuse || text.is_empty() || text.iter().fold(false, special)) {
            return out.extend_from_slice(text);
        }
        out.extend_from_slice(if defuse { b"\"'" } else { b"\"" });
        for part in text.split_inclusive(|&byte| byte == b'"') {
            out.extend_from_slice(part);
            if part.ends_with(b"\"") {
                out.push(b'"');
            }
        }
        out.push(b'"');
    }

    fn end_line(&self, out: &mut Vec<u8>) {
        if self.excel && !self.terminal {
            out.push(b'\r');
        }
        out.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Date32Array, Int32Array, StringArray};

    use super::*;

    fn write(csv: &Csv) -> String {
        let batch = RecordBatch::try_from_iter([
            ("s", Arc::new(StringArray::from(vec![Some("a,\"b\""), Some(""), None, Some("=1+1")])) as ArrayRef),
            ("n", Arc::new(Int32Array::from(vec![Some(-1), None, Some(3), Some(4)]))),
            ("d", Arc::new(Date32Array::from(vec![Some(0), None, None, None]))),
        ])
        .unwrap();
        String::from_utf8([csv.header(&batch.schema()), csv.encode(&batch).unwrap()].concat()).unwrap()
    }

    #[test]
    fn plain_csv_is_exact_and_warns_of_formulas() {
        let csv = Csv::new(false, false);
        assert_eq!(write(&csv), "s,n,d\n\"a,\"\"b\"\"\",-1,1970-01-01\n\"\",,\n,3,\n=1+1,4,\n");
        assert!(csv.warning().unwrap().contains("`s`"));
    }

    #[test]
    fn excel_csv_defuses_text_but_not_numbers() {
        let text = write(&Csv::new(true, false));
        assert!(text.starts_with("\u{feff}s,n,d\r\n") && text.contains(",-1,") && text.ends_with("\"'=1+1\",4,\r\n"));
    }
}
