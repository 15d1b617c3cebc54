//! `paimon-flight sql`: scripts and the interactive shell.

mod complete;
mod interactive;
mod runner;
mod split;
mod status;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use encoding_rs_io::DecodeReaderBytesBuilder;
use tonic::transport::Channel;

use self::runner::Runner;
use self::split::Script;
use crate::Credentials;
use crate::error::{Error, Result};
use crate::output::{Format, Output};
use crate::terminal::{Interrupts, conclude};

#[derive(clap::Args, Debug)]
#[group(id = "shell")]
pub struct Args {
    /// Run these statements and exit
    #[arg(short, long, value_name = "SQL", conflicts_with = "file", allow_hyphen_values = true)]
    execute: Option<String>,
    /// Run this script, stop at its first error, and exit; - is standard input
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// How to print results [default: by the extension of --output, or table]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// Write results to this file, which appears only if every statement succeeds
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The most rows of a table to show on a terminal; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_rows: usize,
    /// Report row counts and times even if standard error is not a terminal
    #[arg(long)]
    timing: bool,
}

/// Runs the command and reports its errors. It blocks the calling thread, which must be that of a multi-thread runtime.
pub async fn run(args: Args, channel: Channel, credentials: Credentials) -> ExitCode {
    let mut place = String::new();
    conclude(try_run(args, channel, credentials, &mut place).await, &place)
}

/// Leaves the file and line of a failed statement in `place`.
async fn try_run(args: Args, channel: Channel, credentials: Credentials, place: &mut String) -> Result<()> {
    let script = match (args.execute, args.file) {
        (Some(sql), _) => Some(("-e".to_owned(), sql)),
        (None, Some(path)) if path != Path::new("-") => {
            let text = File::open(&path).and_then(read_text).map_err(|error| Error::in_file(&path, error))?;
            Some((path.display().to_string(), text))
        }
        (None, None) if io::stdin().is_terminal() => None,
        (None, _) => Some(("stdin".to_owned(), read_text(io::stdin())?)),
    };
    if script.is_none() && args.output.is_some() {
        return Err(Error::Input("--output needs statements from -e, -f or standard input".to_owned()));
    }
    let output = Output::open(args.output, args.format, args.max_rows)?;
    let mut runner = Runner::open(channel, credentials, output, args.timing || io::stderr().is_terminal()).await?;
    let result = match script {
        Some((name, text)) => run_script(&mut runner, &text).await.map_err(|(line, error)| {
            if name != "-e" || text.trim_end().contains('\n') {
                *place = format!("{name}:{line}: ");
            }
            error
        }),
        None => interactive::run(&mut runner).await,
    };
    let is_unfinished = runner.is_in_transaction().await;
    let output = runner.close().await;
    result?;
    if is_unfinished {
        return Err(Error::Input("the open transaction was rolled back, because no COMMIT ended it".to_owned()));
    }
    output.commit()
}

/// Stops at the first error, and returns it with the line on which its statement starts.
async fn run_script(runner: &mut Runner, text: &str) -> Result<(), (usize, Error)> {
    let mut script = Script::new(text);
    let mut interrupts = Interrupts::listen().map_err(|error| (1, error.into()))?;
    while let Some(statement) = script.next(runner.escapes) {
        runner.run(&statement, &mut interrupts).await.map_err(|error| (statement.line, error))?;
    }
    Ok(())
}

/// Reads UTF-8, or what a byte order mark announces.
fn read_text(input: impl Read) -> io::Result<String> {
    io::read_to_string(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input))
}
