//! CSV and JSON Lines. Both are cut into [`Cell`]s, and share everything from there on.

mod cell;
mod convert;
mod csv;
mod json;
mod kind;
mod moment;
mod number;
mod survey;

use std::io::Read;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use indexmap::IndexMap;
use indicatif::ProgressBar;

use self::cell::{Cells, Fault};
pub use self::kind::Kind;
use self::moment::DateStyle;
pub use self::number::DecimalMark;
use self::survey::Survey;
use super::Args;
use super::columns::{find, fold};
use super::source::{FileFormat, Input, in_parallel};
use crate::error::Result;

/// Files are cut into chunks of about this size, at the end of a record.
const CHUNK_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 64 << 20;
const NOT_UTF8: &str = "the text is not UTF-8; pass --encoding, such as windows-1252 for Excel's plain CSV";

/// How a column writes numbers, dates and times.
#[derive(Clone, Debug)]
pub struct Notation {
    mark: DecimalMark,
    dates: DateStyle,
    zone: Tz,
}

enum Chunk {
    Csv(csv::Chunk),
    Json(json::Chunk),
}

struct Reader {
    input: Input,
    format: FileFormat,
    args: Arc<Args>,
}

pub struct TextFile {
    reader: Arc<Reader>,
    /// For JSON, and for CSV columns that need no other.
    notation: Notation,
    /// By folded name: the name, what the values look like, and how to read them.
    columns: IndexMap<String, (String, Kind, Notation)>,
    pub blank_rows: u64,
}

impl TextFile {
    pub fn new(input: Input, format: FileFormat, args: Arc<Args>, zone: Tz) -> Self {
        let notation = Notation {
            mark: args.decimal.filter(|_| format == FileFormat::Csv).unwrap_or(DecimalMark::Point),
            dates: args.date_format.as_deref().map_or(DateStyle::YearFirst, DateStyle::pattern),
            zone,
        };
        Self { reader: Arc::new(Reader { input, format, args }), notation, columns: IndexMap::new(), blank_rows: 0 }
    }

    pub fn input(&self) -> &Input {
        &self.reader.input
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&str, &Kind)> {
        self.columns.values().map(|(name, kind, _)| (name.as_str(), kind))
    }

    pub async fn survey(&mut self, table: Option<&Schema>, bar: &ProgressBar) -> Result<()> {
        let is_csv = self.reader.format == FileFormat::Csv;
        if !is_csv && table.is_some() {
            // JSON has one notation, and the table has the types.
            bar.inc(self.input().size);
            return Ok(());
        }
        let plan = Arc::new(survey::Plan::new(&self.reader.args, &self.notation, is_csv, table.cloned()));
        let chunk_plan = plan.clone();
        let mut chunks = self.reader.map_chunks(bar, move |cells| chunk_plan.survey(&cells))?;
        let mut survey = Survey::default();
        while let Some(chunk) = chunks.try_next().await? {
            survey.merge(chunk).map_err(|fault| self.input().error(fault))?;
        }
        self.blank_rows = survey.blank_rows;
        self.columns = plan.conclude(survey).map_err(|fault| self.input().error(fault))?;
        Ok(())
    }

    pub fn batches(self, schema: SchemaRef, bar: &ProgressBar) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let notation = |key| self.columns.get(key).map_or(&self.notation, |(_, _, notation)| notation).clone();
        let keys: Vec<_> = schema.fields().iter().map(|field| fold(field.name())).collect();
        let targets: IndexMap<_, _> = keys.iter().map(|key| (key.clone(), notation(key))).collect();
        self.reader.map_chunks(bar, move |cells| {
            for (_, column) in cells.columns.iter().filter(|(key, _)| !targets.contains_key(*key)) {
                find(&schema, &column.name).map_err(|cause| Fault::new(cells.first_line_of(column), cause))?;
            }
            let rows = cells.lines.len();
            let (mut arrays, mut faults) = (Vec::new(), Vec::new());
            for (field, (key, notation)) in schema.fields().iter().zip(&targets) {
                let values = cells.columns.get(key).map_or(&[][..], |column| &column.values);
                match convert::to_array(values, rows, field, notation) {
                    Ok(array) => arrays.push(array),
                    Err((row, cause)) => faults.push(Fault::in_column(cells.lines[row], field.name(), cause)),
                }
            }
            if let Some(first) = faults.into_iter().min_by_key(|fault| fault.line) {
                return Err(first);
            }
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            RecordBatch::try_new_with_options(schema.clone(), arrays, &options)
                .map_err(|error| Fault::new(cells.lines.first().copied().unwrap_or(1), error))
        })
    }
}

impl Reader {
    fn map_chunks<T: Send + 'static>(
        self: &Arc<Self>,
        bar: &ProgressBar,
        work: impl Fn(Cells<'_>) -> Result<T, Fault> + Send + Sync + 'static,
    ) -> Result<BoxStream<'static, Result<T>>> {
        // UTF-8 passes through unrepaired, so that a file in another encoding is refused instead of garbled.
        let text: Box<dyn Read + Send> = Box::new(
            DecodeReaderBytesBuilder::new()
                .encoding(self.args.encoding.filter(|&encoding| encoding != UTF_8))
                .bom_override(true)
                .utf8_passthru(true)
                .strip_bom(true)
                .build(bar.wrap_read(self.input.open()?)),
        );
        let mut next: Box<dyn FnMut() -> Result<Option<Chunk>, Fault> + Send> = if self.format == FileFormat::Csv {
            let mut chunks = csv::Chunks::new(text, self.args.delimiter);
            Box::new(move || Ok(chunks.next()?.map(Chunk::Csv)))
        } else {
            let mut chunks = json::Chunks::new(text);
            Box::new(move || Ok(chunks.next()?.map(Chunk::Json)))
        };
        let (reading, working) = (self.clone(), self.clone());
        Ok(in_parallel(
            move || next().map_err(|fault| reading.input.error(fault)),
            move |chunk| {
                let cells = match &chunk {
                    Chunk::Csv(chunk) => chunk.cells(&working.args.nulls),
                    Chunk::Json(chunk) => chunk.cells(),
                };
                cells.and_then(&work).map_err(|fault| working.input.error(fault))
            },
        ))
    }
}
