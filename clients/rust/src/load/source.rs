//! One input file, of any format.

use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::{Schema, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use indicatif::ProgressBar;
use tempfile::NamedTempFile;
use tokio::task::spawn_blocking;

use super::Args;
use super::columns::Found;
use super::parquet::ParquetFile;
use super::text::TextFile;
use crate::error::{Error, Result};
use crate::output::parallelism;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum FileFormat {
    Parquet,
    Csv,
    /// JSON Lines
    #[value(alias = "jsonl")]
    Json,
}

/// Bytes that can be read more than once. Files are opened one at a time, so there may be any number.
pub struct Input {
    pub path: PathBuf,
    pub size: u64,
    /// What a pipe held.
    copy: Option<NamedTempFile>,
}

impl Input {
    fn new(path: &Path) -> io::Result<Self> {
        let mut pipe: Box<dyn io::Read> = match (path != Path::new("-")).then(|| path.metadata()).transpose()? {
            None => Box::new(io::stdin()),
            Some(metadata) if metadata.is_file() => {
                return Ok(Self { path: path.to_owned(), size: metadata.len(), copy: None });
            }
            Some(_) => Box::new(File::open(path)?),
        };
        let mut copy = NamedTempFile::new()?;
        io::copy(&mut pipe, &mut copy)?;
        Ok(Self { path: path.to_owned(), size: copy.stream_position()?, copy: Some(copy) })
    }

    pub fn open(&self) -> Result<File> {
        File::open(self.copy.as_ref().map_or(&*self.path, NamedTempFile::path)).map_err(|error| self.error(error))
    }

    pub fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::in_file(&self.path, cause)
    }
}

pub enum Source {
    Parquet(ParquetFile),
    Text(TextFile),
}

impl Source {
    pub fn open(path: &Path, args: &Arc<Args>, zone: Tz) -> Result<Self> {
        let input = Input::new(path).map_err(|error| Error::in_file(path, error))?;
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = match (args.format, extension.as_str()) {
            (Some(format), _) => format,
            (None, "parquet" | "pq") => FileFormat::Parquet,
            (None, "csv" | "tsv" | "txt") => FileFormat::Csv,
            (None, "json" | "jsonl" | "ndjson") => FileFormat::Json,
            (None, "gz" | "zst" | "bz2" | "xz" | "zip") => return Err(input.error("decompress the file first")),
            (None, "xls" | "xlsx" | "ods") => return Err(input.error("save the sheet as CSV first")),
            (None, _) => return Err(input.error("the name does not tell the format; pass --format")),
        };
        Ok(match format {
            FileFormat::Parquet => Self::Parquet(ParquetFile::open(input)?),
            FileFormat::Csv | FileFormat::Json => Self::Text(TextFile::new(input, format, args.clone(), zone)),
        })
    }

    pub fn input(&self) -> &Input {
        match self {
            Self::Parquet(file) => &file.input,
            Self::Text(file) => file.input(),
        }
    }

    pub fn size(&self) -> u64 {
        self.input().size
    }

    pub fn blank_rows(&self) -> u64 {
        match self {
            Self::Parquet(_) => 0,
            Self::Text(file) => file.blank_rows,
        }
    }

    /// Learns what must be known of the whole file before it is loaded into `table`, or into a new table.
    pub async fn survey(&mut self, table: Option<&Schema>, bar: &ProgressBar) -> Result<()> {
        match self {
            Self::Parquet(file) => bar.inc(file.input.size),
            Self::Text(file) => file.survey(table, bar).await?,
        }
        Ok(())
    }

    /// The columns that opening and surveying found.
    pub fn columns(&self) -> Vec<(String, Found)> {
        match self {
            Self::Parquet(file) => {
                let fields = file.schema.fields().iter();
                fields.map(|field| (field.name().clone(), Found::Typed(field.data_type().clone()))).collect()
            }
            Self::Text(file) => file.kinds().map(|(name, kind)| (name.to_owned(), Found::Text(kind.clone()))).collect(),
        }
    }

    /// The rows, in order, with the columns of `schema`.
    pub fn batches(self, schema: SchemaRef, bar: &ProgressBar) -> BoxStream<'static, Result<RecordBatch>> {
        let batches = match self {
            Self::Parquet(file) => file.batches(schema, bar),
            Self::Text(file) => file.batches(schema, bar),
        };
        batches.unwrap_or_else(|error| stream::iter([Err(error)]).boxed())
    }
}

/// Takes pieces from `read` one after another and works on them on all cores. Results keep their order.
pub fn in_parallel<Piece: Send + 'static, T: Send + 'static>(
    read: impl FnMut() -> Result<Option<Piece>> + Send + 'static,
    work: impl Fn(Piece) -> Result<T> + Send + Sync + 'static,
) -> BoxStream<'static, Result<T>> {
    let work = Arc::new(work);
    let pieces = stream::try_unfold(read, |mut read| async move {
        spawn_blocking(move || Ok::<_, Error>(read()?.map(|piece| (piece, read)))).await?
    });
    // Errors queue up like results, so the first in the file is the one reported.
    let results = pieces.into_stream().map(move |piece| {
        let work = work.clone();
        let task = spawn_blocking(move || work(piece?));
        async move { task.await? }
    });
    results.buffered(parallelism()).boxed()
}
