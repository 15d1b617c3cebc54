//! Errors, sorted by what the caller can do about them.

use std::fmt::Display;

use arrow::error::ArrowError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request is wrong, and would be wrong again.
    InvalidInput,
    /// A database, table, snapshot or tag does not exist.
    NotFound,
    AlreadyExists,
    /// A service refused the credentials that the catalog has.
    PermissionDenied,
    /// The request needs a feature that is not implemented.
    Unsupported,
    /// Another writer got in the way. Nothing changed, and a rerun may succeed.
    Conflict,
    /// A file that the table needs is damaged or missing.
    Corrupt,
    /// A limit of memory or size was reached.
    ResourceExhausted,
    /// The store failed.
    Io,
    /// A fault of ours.
    Internal,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn already_exists(message: impl Display) -> Self {
        Self::new(ErrorKind::AlreadyExists, message)
    }

    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn corrupt(message: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts what was being done in front of the message.
    pub fn context(self, context: impl Display) -> Self {
        Self::new(self.kind, format!("{context}: {}", self.message))
    }

    /// Names the file whose decoding failed. A decoder's own complaints mean that the file is damaged.
    pub fn in_file(self, path: &str) -> Self {
        let kind = if self.kind == ErrorKind::Internal { ErrorKind::Corrupt } else { self.kind };
        if self.message.contains(path) {
            return Self { kind, ..self };
        }
        Self::new(kind, format!("cannot read {path}: {}", self.message))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(source) => source.downcast().map_or_else(Self::internal, |ours| *ours),
            ArrowError::IoError(message, _) => Self::new(ErrorKind::Io, message),
            ArrowError::OffsetOverflowError(_) => Self::new(ErrorKind::ResourceExhausted, error),
            other => Self::internal(other),
        }
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        match error {
            parquet::errors::ParquetError::External(source) => match source.downcast::<std::io::Error>() {
                Ok(io) => (*io).into(),
                Err(source) => source.downcast().map_or_else(Self::internal, |ours| *ours),
            },
            other => Self::internal(other),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|error: std::io::Error| match error.raw_os_error() {
            Some(_) => Self::new(ErrorKind::Io, error),
            // Codecs report bad bytes as I/O errors.
            None => Self::internal(error),
        })
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::internal(error)
    }
}
