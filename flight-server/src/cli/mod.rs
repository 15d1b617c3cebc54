//! The command line, the environment and the settings file.

mod engine;
mod memory;
mod settings;
mod target;
mod user;

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, Parser};
use paimon_flight_client::{load, sql};

use self::engine::EngineArgs;
pub use self::target::Target;
use self::user::UserArgs;
use crate::Fatal;
use crate::auth::AuthArgs;
use crate::cluster::{ClusterArgs, WorkersArgs};
use crate::limits::Limits;
use crate::monitor::LogArgs;
use crate::server::TlsArgs;

const DEFAULT_ADDRESS: &str = "127.0.0.1:32010";
const DEFAULT_WORKER_ADDRESS: &str = "127.0.0.1:32020";

/// An Arrow Flight SQL server for Apache Paimon tables. With no command, it serves.
#[derive(Parser)]
#[command(name = "paimon-flight", version)]
pub enum Command {
    /// Serve Flight SQL (the default)
    Serve(Box<ServeArgs>),
    /// Run large queries, writes and compactions for servers that list it under --workers
    Worker(Box<WorkerArgs>),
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
    /// Manage users, passwords and API tokens
    User(UserArgs),
}

impl Command {
    pub fn from_arguments() -> Result<Self, Fatal> {
        let mut words: Vec<OsString> = env::args_os().skip(1).collect();
        match words.first().map(|word| word.to_string_lossy()).as_deref() {
            Some("serve") => drop(words.remove(0)),
            Some("worker") => {
                let flags = words.split_off(1);
                return Ok(Self::Worker(Box::new(settings::read("worker", flags, |args: &WorkerArgs| &args.node)?)));
            }
            Some("-h" | "--help" | "-V" | "--version") => return Ok(Self::parse()),
            Some(word) if !word.starts_with('-') => return Ok(Self::parse()),
            _ => {}
        }
        Ok(Self::Serve(Box::new(settings::read("serve", words, |args: &ServeArgs| &args.node)?)))
    }

    pub fn node(&self) -> Option<&NodeArgs> {
        match self {
            Self::Serve(args) => Some(&args.node),
            Self::Worker(args) => Some(&args.node),
            _ => None,
        }
    }
}

/// Serve Flight SQL. Each flag is also a key of the settings file, and a variable: --read-only is PAIMON_FLIGHT_READ_ONLY
#[derive(Args)]
pub struct ServeArgs {
    /// The address to listen on; port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
    pub listen: String,
    #[command(flatten)]
    pub node: NodeArgs,
    #[command(flatten, next_help_heading = "Cluster")]
    pub workers: WorkersArgs,
    #[command(flatten, next_help_heading = "Security")]
    pub auth: AuthArgs,
    /// Refuse every statement that would change a table or a database
    #[arg(long)]
    pub read_only: bool,
    #[command(flatten, next_help_heading = "Limits")]
    pub limits: Limits,
}

/// Work for coordinators. Give it their catalogs. Each flag is also a key of the settings file, and a variable
#[derive(Args)]
pub struct WorkerArgs {
    /// The address to listen on; port 0 picks a free port
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_WORKER_ADDRESS)]
    pub listen: String,
    #[command(flatten)]
    pub node: NodeArgs,
}

// What a server and a worker have in common. A doc comment here would become the description of both.
#[derive(Args)]
pub struct NodeArgs {
    /// A TOML file of settings, which variables and flags override
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The directory of the catalog `paimon`, created if missing
    #[arg(long, value_name = "DIR", default_value = "./warehouse")]
    pub warehouse: String,
    /// Stop when standard input closes, for a server that another program runs
    #[arg(long)]
    pub stop_with_stdin: bool,
    #[command(flatten)]
    pub engine: EngineArgs,
    #[command(flatten, next_help_heading = "Security")]
    pub tls: TlsArgs,
    #[command(flatten, next_help_heading = "Monitoring")]
    pub log: LogArgs,
    /// Serve /metrics, /health and /ready over plain HTTP at this address
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics_listen: Option<String>,
    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: ClusterArgs,
}
