use std::fmt::Display;
use std::io;
use std::path::Path;

use arrow::error::ArrowError;
use arrow_flight::error::FlightError;
use parquet::errors::ParquetError;
use tonic::{Code, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: String },
    /// The server refused the call, or the connection broke during it.
    #[error("{}", describe(.0))]
    Server(#[from] Status),
    #[error("the server's reply is not valid Flight SQL: {0}")]
    Protocol(String),
    /// An argument or the content of a file is wrong.
    #[error("{0}")]
    Input(String),
    #[error("cancelled")]
    Cancelled,
    #[error("stopped waiting for the server; the change may still take effect")]
    Abandoned,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    #[error(transparent)]
    Parquet(#[from] ParquetError),
}

impl Error {
    /// The gRPC code, if the error came from a call.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Server(status) => Some(status.code()),
            _ => None,
        }
    }

    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::Input(format!("{}: {cause}", path.display()))
    }
}

fn describe(status: &Status) -> String {
    match std::error::Error::source(status) {
        // Only the local transport attaches a source.
        Some(source) => format!("the connection to the server failed: {}", root_cause(source)),
        None if status.message().is_empty() => status.code().description().to_owned(),
        None => status.message().to_owned(),
    }
}

/// The innermost error: the outer ones say little more than "transport error".
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

impl From<FlightError> for Error {
    fn from(error: FlightError) -> Self {
        match error {
            FlightError::Tonic(status) => Self::Server(*status),
            FlightError::Arrow(error) => Self::Arrow(error),
            FlightError::ExternalError(error) => match error.downcast() {
                Ok(ours) => *ours,
                Err(other) => Self::Io(io::Error::other(other)),
            },
            other => Self::Protocol(other.to_string()),
        }
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::Protocol(error.to_string())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Io(error.into())
    }
}
