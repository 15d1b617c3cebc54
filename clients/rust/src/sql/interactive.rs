//! The prompt: editing, history and the shell's own commands.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use rustyline::completion::{Completer, Pair};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Behavior, CompletionType, Config, Context, Editor, Helper, Highlighter, Hinter};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tonic::Code;

use super::runner::Runner;
use super::{complete, run_script, split};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::lexer::Escapes;
use crate::output::Format;
use crate::table_name::TableName;
use crate::terminal::{printable, say};

const HELP: &str = "\
End a statement with ; to run it. Tab completes, Ctrl-R searches the history, Ctrl-C cancels.
  \\d            list tables
  \\d TABLE      describe a table
  \\tail TABLE   show a table's changes as they are committed, until Ctrl-C
  \\format NAME  print results as table, vertical, csv or json
  \\?            show this help
  \\q            quit, as do quit, exit and Ctrl-D";
const HISTORY_SIZE: usize = 10_000;
/// The prompt and completion do without a server that takes longer than this.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn run(runner: &mut Runner) -> Result<()> {
    let mut editor = editor().map_err(io::Error::other)?;
    let mut history = history_path();
    if let Some(path) = history.as_ref().filter(|path| path.exists())
        && let Err(error) = editor.load_history(path)
    {
        say(format_args!("warning: cannot read the history in {}: {error}", path.display()));
    }
    say(format_args!("paimon-flight {}. End statements with ; and type \\? for help.", env!("CARGO_PKG_VERSION")));
    loop {
        let star = if runner.is_in_transaction().await { "*" } else { "" };
        let prompt = match timeout(LOOKUP_TIMEOUT, runner.client.current_database()).await {
            Ok(Ok((catalog, database))) => format!("{}.{}{star}> ", printable(&catalog), printable(&database)),
            _ => "> ".to_owned(),
        };
        editor.set_helper(Some(SqlHelper { client: runner.client.clone(), escapes: runner.escapes }));
        let input = match tokio::task::block_in_place(|| editor.readline(&prompt)) {
            Ok(input) => input,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(io::Error::other(error).into()),
        };
        if editor.add_history_entry(input.trim_end()).unwrap_or(false)
            && let Some(path) = &history
            && let Err(error) = editor.append_history(path)
        {
            say(format_args!("warning: cannot save the history in {}: {error}", path.display()));
            history = None;
        }
        let result = match command(&input) {
            Some(("\\q", "")) => return Ok(()),
            Some((name, argument)) => run_command(runner, name, argument).await,
            None => run_sql(runner, &input).await,
        };
        if let Err(error) = result {
            report(runner, error).await;
        }
    }
}

fn editor() -> rustyline::Result<Editor<SqlHelper, FileHistory>> {
    let config = Config::builder()
        .max_history_size(HISTORY_SIZE)?
        .history_ignore_space(true)
        .completion_type(CompletionType::List)
        .behavior(Behavior::PreferTerm);
    Editor::with_config(config.build())
}

fn history_path() -> Option<PathBuf> {
    match std::env::var_os("PAIMON_FLIGHT_HISTORY") {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Some(std::env::home_dir()?.join(".paimon_flight_history")),
    }
}

/// The name and argument of a command of the shell itself, which needs no semicolon.
fn command(input: &str) -> Option<(&str, &str)> {
    let input = input.trim().trim_end_matches(';').trim_end();
    match input.to_ascii_lowercase().as_str() {
        "quit" | "exit" => Some(("\\q", "")),
        "help" => Some(("\\?", "")),
        _ if input.starts_with('\\') => {
            let (name, argument) = input.split_once(char::is_whitespace).unwrap_or((input, ""));
            Some((name, argument.trim()))
        }
        _ => None,
    }
}

async fn run_command(runner: &mut Runner, name: &str, argument: &str) -> Result<()> {
    match (name, argument) {
        ("\\?" | "\\h", _) => say(HELP),
        ("\\d", "") => run_sql(runner, "SHOW TABLES").await?,
        ("\\d", table) => run_sql(runner, &format!("DESCRIBE TABLE {}", table.parse::<TableName>()?)).await?,
        ("\\tail", table) => run_sql(runner, &tail_query(&table.parse()?, runner.escapes)).await?,
        ("\\format", name) => match Format::from_str(name, true) {
            Ok(format) => runner.output.set_format(format)?,
            Err(_) => return Err(Error::Input("\\format takes table, vertical, csv or json".to_owned())),
        },
        _ => return Err(Error::Input(format!("there is no command {name}; \\? lists them"))),
    }
    Ok(())
}

fn tail_query(table: &TableName, escapes: Escapes) -> String {
    let name = table.to_string().replace('\'', "''");
    let name = if matches!(escapes, Escapes::On) { name.replace('\\', "\\\\") } else { name };
    format!("SELECT * FROM paimon_changes('{name}', full => false, follow => true)")
}

async fn run_sql(runner: &mut Runner, sql: &str) -> Result<()> {
    run_script(runner, sql).await.map_err(|(_, error)| error)
}

async fn report(runner: &mut Runner, error: Error) {
    match error {
        Error::Cancelled => say("Cancelled."),
        // The statement is not retried: without the old session's USE it could reach another table.
        _ if error.code() == Some(Code::Unauthenticated) && runner.reopen().await.is_ok() => {
            say("error: the session had expired, so the statement did not run. This is a new one: repeat USE and SET.");
            if std::mem::take(&mut runner.has_begun) {
                say("Any open transaction was rolled back.");
            }
        }
        _ => say(format_args!("error: {error}")),
    }
}

#[derive(Helper, Highlighter, Hinter)]
struct SqlHelper {
    client: Client,
    escapes: Escapes,
}

impl Validator for SqlHelper {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let complete = command(context.input()).is_some() || split::is_complete(context.input(), self.escapes);
        Ok(if complete { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for SqlHelper {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<Pair>)> {
        let Some(request) = complete::Request::at(line, cursor, self.escapes) else { return Ok((cursor, Vec::new())) };
        let candidates = Handle::current().block_on(async { timeout(LOOKUP_TIMEOUT, request.run(&self.client)).await });
        let pairs = candidates.into_iter().flatten().map(|text| Pair { display: text.clone(), replacement: text });
        Ok((request.start, pairs.collect()))
    }
}
