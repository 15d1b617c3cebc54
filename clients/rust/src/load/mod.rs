//! `paimon-flight load`: files into a table, as one commit.
//!
//! Text files are read twice. The survey sees every value before any type or notation is settled, so the last line
//! counts as much as the first. The second pass converts the values, exactly or not at all, and uploads them.

mod columns;
mod parquet;
mod source;
mod text;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::{Schema, SchemaRef};
use chrono::format::StrftimeItems;
use encoding_rs::Encoding;
use futures::future::{self, FutureExt};
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::oneshot;
use tonic::Code;
use tonic::transport::Channel;

use self::source::{FileFormat, Source};
use crate::client::{Client, IngestMode};
use crate::error::{Error, Result};
use crate::table_name::TableName;
use crate::terminal::{Interrupts, conclude, counted, elapsed, say};

#[derive(clap::Args, Debug)]
#[group(id = "load")]
pub struct Args {
    /// Parquet, CSV or JSON Lines files; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The table to load, as [[CATALOG.]DATABASE.]TABLE
    #[arg(long, value_name = "NAME")]
    table: TableName,
    /// Create the table, with the columns and types that the files have
    #[arg(long)]
    create: bool,
    /// The primary key of the new table
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "create")]
    primary_key: Vec<String>,
    /// The partition columns of the new table
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "create")]
    partition_by: Vec<String>,
    /// An option of the new table, such as bucket=4; repeatable
    #[arg(long = "option", value_name = "KEY=VALUE", value_parser = parse_option, requires = "create")]
    options: Vec<(String, String)>,
    /// Columns of CSV or JSON to create as STRING, whatever they look like
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "create")]
    text: Vec<String>,
    /// The format of the files [default: by extension]
    #[arg(long, ignore_case = true)]
    format: Option<FileFormat>,
    /// What separates the fields of CSV: one character, or tab [default: found in the header]
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// The encoding of text files that have no byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
    /// The decimal separator in CSV; the other one may group thousands [default: as the values show]
    #[arg(long)]
    decimal: Option<text::DecimalMark>,
    /// How dates other than 2024-12-31 are written, such as %d/%m/%Y [default: as the values show]
    #[arg(long, value_name = "PATTERN", value_parser = parse_date_format)]
    date_format: Option<String>,
    /// Unquoted text in CSV that means NULL, such as NA, besides the empty field; repeatable
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    nulls: Vec<String>,
    /// The zone of times that have no offset, in TIMESTAMP columns [default: the session's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    time_zone: Option<String>,
}

fn parse_option(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.to_owned())).ok_or("write KEY=VALUE")
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'"' | b'\r' | b'\n') => Ok(byte),
        _ => Err("write one ASCII character other than a quote, or tab"),
    }
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or("try windows-1252, shift_jis, gbk or utf-16le")
}

fn parse_date_format(pattern: &str) -> Result<String, &'static str> {
    StrftimeItems::new(pattern).parse().map(|_| pattern.to_owned()).map_err(|_| "write a pattern such as %d/%m/%Y")
}

/// Runs the command and reports its errors.
pub async fn run(args: Args, channel: Channel, credentials: crate::Credentials) -> ExitCode {
    let result = async {
        let client = Client::log_in(channel, &credentials).await?;
        let result = load(Arc::new(args), &client).await;
        // The load has had its effect, and a session that stays open expires.
        let _ = client.close().await;
        result
    };
    conclude(result.await, "")
}

async fn load(args: Arc<Args>, client: &Client) -> Result<()> {
    let began = Instant::now();
    let existing = existing_schema(&args, client).await?;
    let zone = match args.time_zone.clone() {
        Some(zone) => zone,
        None => client.setting("spark.sql.session.timeZone").await?.unwrap_or_else(|| "UTC".to_owned()),
    };
    let zone = zone.parse().map_err(|_| Error::Input(format!("`{zone}` is not a time zone; pass --time-zone")))?;
    let mut sources = args.files.iter().map(|path| Source::open(path, &args, zone)).collect::<Result<Vec<_>>>()?;

    let style = ProgressStyle::with_template("{msg:8} {wide_bar} {percent:>3}% of {total_bytes}, {eta} left");
    let bar = ProgressBar::new(sources.iter().map(Source::size).sum())
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
        .with_message("Checking");
    let result = async {
        let mut interrupts = Interrupts::listen()?;
        for source in &mut sources {
            interrupts.cancel(source.survey(existing.as_ref(), &bar)).await?;
        }
        let (schema, mode) = match &existing {
            Some(table) => (columns::to_append(table, &sources)?, IngestMode::Append),
            None => {
                let schema = columns::to_create(&args, &sources)?;
                let options = table_options(&args, &schema)?;
                (schema, IngestMode::Create(options))
            }
        };
        let blank_rows: u64 = sources.iter().map(Source::blank_rows).sum();
        bar.reset();
        bar.set_message("Loading");
        let schema = Arc::new(schema);
        let rows = upload(client, &args.table, mode, schema.clone(), sources, &bar, interrupts).await?;
        Ok::<_, Error>((schema, rows, blank_rows))
    };
    let result = result.await;
    bar.finish_and_clear();
    let (schema, rows, blank_rows) = result?;

    if args.create {
        say(format_args!("Created {} ({})", args.table, columns::describe(&schema)));
    }
    let skipped =
        if blank_rows > 0 { format!(", skipping {}", counted(blank_rows, "blank row")) } else { String::new() };
    let (rows, files) = (counted(rows.unsigned_abs(), "row"), counted(args.files.len() as u64, "file"));
    say(format_args!("Loaded {rows} from {files} into {}{skipped} ({})", args.table, elapsed(began.elapsed())));
    Ok(())
}

/// Fails before any file is read if `--create` is wrong either way.
async fn existing_schema(args: &Args, client: &Client) -> Result<Option<Schema>> {
    match client.table_schema(&args.table).await {
        Ok(_) if args.create => {
            Err(Error::Input(format!("table {} already exists; leave out --create to add to it", args.table)))
        }
        Ok(schema) => Ok(Some(schema)),
        Err(error) if error.code() != Some(Code::NotFound) => Err(error),
        Err(_) if args.create => Ok(None),
        Err(error) => Err(Error::Input(format!("{error}\nPass --create to create the table."))),
    }
}

fn table_options(args: &Args, schema: &Schema) -> Result<HashMap<String, String>> {
    let mut options: HashMap<_, _> = args.options.iter().cloned().collect();
    for (option, flag, names) in
        [("primary-key", "--primary-key", &args.primary_key), ("partition", "--partition-by", &args.partition_by)]
    {
        if !names.is_empty()
            && options.insert(option.to_owned(), columns::spell(flag, names, schema)?.join(",")).is_some()
        {
            return Err(Error::Input(format!("{flag} and --option {option}=… say the same thing; pass one")));
        }
    }
    Ok(options)
}

/// Ctrl-C aborts the upload as an error in a file would. Once all is sent, the outcome is awaited instead.
async fn upload(
    client: &Client,
    table: &TableName,
    mode: IngestMode,
    schema: SchemaRef,
    sources: Vec<Source>,
    bar: &ProgressBar,
    mut interrupts: Interrupts,
) -> Result<i64> {
    let (cancel, cancelled) = oneshot::channel::<()>();
    let cancelled = cancelled.shared();
    let (target, reading, committing) = (schema.clone(), bar.clone(), bar.clone());
    let ending = stream::once(future::lazy({
        let cancelled = cancelled.clone();
        move |_| {
            committing.set_message("Committing");
            cancelled.now_or_never().map(|_| Err(Error::Cancelled))
        }
    }));
    let batches = stream::iter(sources)
        .flat_map(move |source| source.batches(target.clone(), &reading))
        .take_until(cancelled)
        .chain(ending.filter_map(future::ready));
    let mut ingest = std::pin::pin!(client.ingest(table, mode, schema, batches));
    tokio::select! {
        result = &mut ingest => result,
        () = interrupts.next() => {
            drop(cancel);
            interrupts.abandon(ingest).await
        }
    }
}
