//! The command line.

mod engine;

use clap::{Args, Parser, Subcommand};
use paimon_flight_client::{load, sql};

use self::engine::EngineArgs;
use crate::limits::Limits;

const DEFAULT_ADDRESS: &str = "127.0.0.1:32010";

/// An Arrow Flight SQL server for Apache Paimon tables. With no command, it serves.
#[derive(Parser)]
#[command(name = "paimon-flight", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: ServeArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve Flight SQL (the default)
    Serve(ServeArgs),
    /// Run SQL interactively, from the command line or from a script
    Sql {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        args: sql::Args,
    },
    /// Load Parquet, CSV or JSON Lines files into a table, as one commit
    Load {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        args: load::Args,
    },
}

impl Command {
    pub fn from_arguments() -> Self {
        let cli = Cli::parse();
        cli.command.unwrap_or(Self::Serve(cli.serve))
    }
}

#[derive(Args)]
pub struct ServeArgs {
    /// The directory of the catalog `paimon`, created if missing
    #[arg(long, value_name = "DIR", default_value = "./warehouse")]
    pub warehouse: String,
    /// The address to listen on; port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    pub listen: String,
    #[command(flatten)]
    pub engine: EngineArgs,
    #[command(flatten, next_help_heading = "Limits")]
    pub limits: Limits,
}

/// Where a client command runs its statements.
#[derive(Args)]
#[command(mut_group(EngineArgs::GROUP, |group| group.requires("warehouse")))]
pub struct Target {
    /// The server to connect to
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    pub server: String,
    /// Open this warehouse directly instead of connecting to a server
    #[arg(long, value_name = "DIR", conflicts_with = "server")]
    pub warehouse: Option<String>,
    #[command(flatten)]
    pub engine: EngineArgs,
}
