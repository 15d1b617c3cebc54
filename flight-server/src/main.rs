//! The `paimon-flight` binary: an Arrow Flight SQL server for Apache Paimon tables, with its shell and loader.

mod cli;
mod error;
mod executor;
mod flight;
mod limits;
mod registry;
mod server;
mod session;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use paimon_flight_client::{load, sql};
use tonic::transport::Channel;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

use crate::cli::{Command, Target};
use crate::executor::{Executor, Runtimes};
use crate::server::Server;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why the program cannot go on.
type Fatal = Box<dyn std::error::Error + Send + Sync>;

fn main() -> ExitCode {
    let command = Command::from_arguments();
    start_logging(if matches!(command, Command::Serve(_)) { LevelFilter::INFO } else { LevelFilter::WARN });
    let outcome = Runtimes::start().map_err(Fatal::from).and_then(|runtimes| {
        let executor = runtimes.executor();
        runtimes.run(run(command, executor))
    });
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

async fn run(command: Command, executor: Executor) -> Result<ExitCode, Fatal> {
    match command {
        Command::Serve(args) => {
            let config = args.engine.config(&args.warehouse)?;
            let listener = server::bind(&args.listen).await?;
            let server = Server::open(config, args.limits, executor).await?;
            let engine = server.engine();
            let outcome = server.serve(listener).await;
            engine.shut_down().await;
            outcome.map(|()| ExitCode::SUCCESS)
        }
        Command::Sql { target, args } => connected(target, executor, |channel| sql::run(args, channel)).await,
        Command::Load { target, args } => connected(target, executor, |channel| load::run(args, channel)).await,
    }
}

async fn connected<F: Future<Output = ExitCode>>(
    target: Target,
    executor: Executor,
    client: impl FnOnce(Channel) -> F,
) -> Result<ExitCode, Fatal> {
    let Some(warehouse) = target.warehouse else {
        return Ok(client(paimon_flight_client::connect(&target.server).await?).await);
    };
    let server = Server::open(target.engine.config(&warehouse)?, limits::Limits::embedded(), executor).await?;
    let engine = server.engine();
    let code = client(server.embed().await?).await;
    engine.shut_down().await;
    Ok(code)
}

fn start_logging(default: LevelFilter) {
    let filter = EnvFilter::builder().with_default_directive(default.into()).from_env_lossy();
    let ansi = io::stderr().is_terminal();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr).with_ansi(ansi).init();
}
