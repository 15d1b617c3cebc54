//! Failures of a call, and the one place where they become gRPC statuses.

use std::fmt::Display;

use arrow::error::ArrowError;
use paimon_query::ErrorKind;
use tonic::{Code, Status};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A status travels in a header. Clients replace one above 8 KiB, after escaping, with an error of their own.
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    code: Code,
    message: String,
}

impl Error {
    pub fn new(code: Code, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(Code::InvalidArgument, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(Code::NotFound, message)
    }

    pub fn exhausted(message: impl Display) -> Self {
        Self::new(Code::ResourceExhausted, message)
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(Code::Internal, message)
    }

    pub fn cancelled() -> Self {
        Self::new(Code::Cancelled, "The statement was cancelled")
    }

    /// Refuses `feature` by name.
    pub fn unsupported(feature: impl Display) -> Self {
        paimon_query::Error::unsupported(feature).into()
    }

    pub fn code(&self) -> Code {
        self.code
    }
}

impl From<paimon_query::Error> for Error {
    fn from(error: paimon_query::Error) -> Self {
        Self::new(code_of(error.kind()), error)
    }
}

pub fn code_of(kind: ErrorKind) -> Code {
    match kind {
        ErrorKind::InvalidArgument => Code::InvalidArgument,
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::AlreadyExists => Code::AlreadyExists,
        ErrorKind::PermissionDenied => Code::PermissionDenied,
        ErrorKind::FailedPrecondition => Code::FailedPrecondition,
        ErrorKind::Unimplemented => Code::Unimplemented,
        ErrorKind::Aborted => Code::Aborted,
        ErrorKind::ResourceExhausted => Code::ResourceExhausted,
        ErrorKind::DataLoss => Code::DataLoss,
        ErrorKind::Unavailable => Code::Unavailable,
        ErrorKind::Cancelled => Code::Cancelled,
        ErrorKind::DeadlineExceeded => Code::DeadlineExceeded,
        ErrorKind::Internal => Code::Internal,
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        paimon_query::Error::from(error).into()
    }
}

impl From<Error> for Status {
    fn from(Error { code, message }: Error) -> Self {
        let message = shorten(message);
        match code {
            Code::Internal | Code::DataLoss | Code::Unavailable => tracing::error!(?code, error = ?message),
            _ => tracing::debug!(?code, error = ?message),
        }
        Self::new(code, message)
    }
}

/// Cuts out the middle, because the cause usually follows the long name or value that it is about.
fn shorten(message: String) -> String {
    const CUT: &str = " … ";
    const TAIL_BYTES: usize = MAX_MESSAGE_BYTES / 4;
    if message.len() <= MAX_MESSAGE_BYTES {
        return message;
    }
    let head = message.floor_char_boundary(MAX_MESSAGE_BYTES - TAIL_BYTES - CUT.len());
    let tail = message.ceil_char_boundary(message.len() - TAIL_BYTES);
    [&message[..head], CUT, &message[tail..]].concat()
}
