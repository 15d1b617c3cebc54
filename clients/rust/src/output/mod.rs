//! Writing query results, in bounded memory whatever their size.

mod csv;
mod destination;
mod json;
mod parquet;
mod table;

use std::collections::HashSet;
use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;

use self::csv::Csv;
use self::destination::Destination;
use crate::client::Rows;
use crate::error::{Error, Result};
use crate::terminal::{counted, printable_lines, say};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns that fit the terminal
    Table,
    /// A line for each value
    Vertical,
    /// RFC 4180, with every value as it is
    Csv,
    /// CSV to open in a spreadsheet, in which no text becomes a formula
    Excel,
    /// JSON Lines
    #[value(alias = "jsonl")]
    Json,
    /// One Parquet file
    Parquet,
}

pub struct Output {
    destination: Destination,
    format: Format,
    max_rows: usize,
    holds_parquet: bool,
}

pub struct Written {
    pub rows: u64,
    /// The result has more rows than were shown.
    pub cut_short: bool,
}

impl Output {
    pub fn open(path: Option<PathBuf>, format: Option<Format>, max_rows: usize) -> Result<Self> {
        let extension = path.as_ref().and_then(|path| path.extension()).map(|extension| extension.to_ascii_lowercase());
        let format = format.unwrap_or(match extension.as_ref().and_then(|extension| extension.to_str()) {
            Some("csv") => Format::Csv,
            Some("json" | "jsonl" | "ndjson") => Format::Json,
            Some("parquet") => Format::Parquet,
            _ => Format::Table,
        });
        let destination = Destination::open(path)?;
        let max_rows = if destination.is_terminal() && max_rows > 0 { max_rows } else { usize::MAX };
        let mut output = Self { destination, format, max_rows, holds_parquet: false };
        output.set_format(format)?;
        Ok(output)
    }

    pub fn is_terminal(&self) -> bool {
        self.destination.is_terminal()
    }

    pub fn set_format(&mut self, format: Format) -> Result<()> {
        if format == Format::Parquet && self.is_terminal() {
            return Err(Error::Input("Parquet is not for a terminal; pass --output FILE".to_owned()));
        }
        self.format = format;
        Ok(())
    }

    /// Writes one result, and counts its rows on `status`.
    pub async fn write(&mut self, rows: Rows, status: &ProgressBar) -> Result<Written> {
        let (schema, follows) = (rows.schema().clone(), rows.follows());
        let mut count = 0;
        let batches = rows.inspect_ok(|batch| {
            count += batch.num_rows() as u64;
            status.set_message(format!("{}; Ctrl-C cancels", counted(count, "row")));
        });
        match self.format {
            Format::Table | Format::Vertical => {
                let layout =
                    table::Layout { width: self.destination.width(), vertical: self.format == Format::Vertical };
                if follows {
                    return table::follow(&schema, batches, layout, |text| self.print(text.as_bytes(), status)).await;
                }
                let max_rows = self.max_rows;
                return table::write(&schema, batches, layout, max_rows, |text| self.print(text.as_bytes(), status))
                    .await;
            }
            Format::Csv | Format::Excel => {
                let csv = Arc::new(Csv::new(self.format == Format::Excel, self.is_terminal()));
                let (header, encoder) = (csv.header(&schema), csv.clone());
                self.write_text(header, batches, move |batch| encoder.encode(&batch), status).await?;
                if let Some(warning) = csv.warning() {
                    status.suspend(|| say(warning));
                }
            }
            Format::Json => {
                let schema = with_unique_names(&schema);
                self.write_text(Vec::new(), batches, move |batch| json::encode(&schema, &batch), status).await?;
            }
            Format::Parquet if self.holds_parquet => {
                return Err(Error::Input("a Parquet file holds one result, and this is a second query".to_owned()));
            }
            Format::Parquet => {
                self.holds_parquet = true;
                parquet::write(with_unique_names(&schema), batches, &mut self.destination).await?;
            }
        }
        self.destination.flush()?;
        Ok(Written { rows: count, cut_short: false })
    }

    /// Gives an output file its name.
    pub fn commit(self) -> Result<()> {
        self.destination.commit()
    }

    /// Encodes batches on all cores, and writes them in order. A query that fails at once writes nothing.
    async fn write_text(
        &mut self,
        header: Vec<u8>,
        batches: impl futures::Stream<Item = Result<RecordBatch>> + Unpin,
        encode: impl Fn(RecordBatch) -> Result<Vec<u8>> + Clone + Send + 'static,
        status: &ProgressBar,
    ) -> Result<()> {
        let mut texts = batches
            .map(|batch| {
                let encode = encode.clone();
                async move { tokio::task::spawn_blocking(move || encode(batch?)).await? }
            })
            .buffered(parallelism());
        let mut next = texts.try_next().await?;
        self.print(&header, status)?;
        while let Some(text) = next {
            self.print(&text, status)?;
            next = texts.try_next().await?;
        }
        Ok(())
    }

    fn print(&mut self, text: &[u8], status: &ProgressBar) -> Result<()> {
        if self.is_terminal() {
            let text = String::from_utf8_lossy(text);
            status.suspend(|| self.destination.write_all(printable_lines(&text).as_bytes()))?;
        } else {
            self.destination.write_all(text)?;
        }
        Ok(())
    }
}

/// How many batches to work on at once: enough to keep the cores busy while one is being written.
pub fn parallelism() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get).min(16) + 1
}

/// Readers of JSON and Parquet drop or refuse a repeated name, so a second `id` becomes `id_2`.
fn with_unique_names(schema: &Schema) -> SchemaRef {
    let mut taken: HashSet<_> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let mut seen = HashSet::new();
    let fields = schema.fields().iter().map(|field| {
        let mut name = field.name().clone();
        if !seen.insert(field.name()) {
            name = (2_u64..).map(|n| format!("{name}_{n}")).find(|free| taken.insert(free.clone())).unwrap_or_default();
        }
        arrow::datatypes::Field::new(name, field.data_type().clone(), field.is_nullable())
    });
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}
