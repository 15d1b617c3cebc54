//! The `paimon-flight` binary: an Arrow Flight SQL server for Apache Paimon tables, with its shell and loader.

mod auth;
mod cli;
mod cluster;
mod error;
mod executor;
mod flight;
mod limits;
mod monitor;
mod panics;
mod procfs;
mod registry;
mod server;
mod session;
mod toml_text;
mod watched;

use std::process::ExitCode;

use paimon_flight_client::{Credentials, load, sql};
use tonic::transport::Channel;

use crate::cli::{Command, Target};
use crate::executor::{Executor, Runtimes};
use crate::server::Server;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Why the program cannot go on.
type Fatal = Box<dyn std::error::Error + Send + Sync>;

fn main() -> ExitCode {
    let outcome = Command::from_arguments().and_then(|command| {
        monitor::start_logging(command.node().map(|node| &node.log));
        panics::log_unexpected();
        let runtimes = Runtimes::start()?;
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
        Command::Serve(args) => server::serve(*args, executor).await.map(|()| ExitCode::SUCCESS),
        Command::Worker(args) => server::work(*args, executor).await.map(|()| ExitCode::SUCCESS),
        Command::Sql { target, args } => {
            connected(target, executor, |channel, login| sql::run(args, channel, login)).await
        }
        Command::Load { target, args } => {
            connected(target, executor, |channel, login| load::run(args, channel, login)).await
        }
        Command::User(args) => args.run().map(|()| ExitCode::SUCCESS),
    }
}

async fn connected<F: Future<Output = ExitCode>>(
    target: Target,
    executor: Executor,
    client: impl FnOnce(Channel, Credentials) -> F,
) -> Result<ExitCode, Fatal> {
    let Some(warehouse) = &target.warehouse else {
        let channel = paimon_flight_client::connect_with(&target.server, target.tls()?).await?;
        return Ok(client(channel, target.credentials()?).await);
    };
    let config = target.engine.config(warehouse)?;
    let server = Server::open(config, limits::Limits::embedded(), None, executor).await?;
    let engine = server.engine();
    let code = client(server.embed().await?, Credentials::None).await;
    engine.shut_down().await;
    Ok(code)
}
