//! Errors, classed by what the caller can do about them.

use std::fmt::Display;

use arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each kind maps to the gRPC code of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum ErrorKind {
    /// The statement or its data is wrong: syntax, types, overflow, NULL in a NOT NULL column.
    InvalidArgument,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    /// The request is well formed, but the state of the table or session forbids it.
    FailedPrecondition,
    /// Valid Spark SQL or a valid Paimon feature that is not implemented.
    Unimplemented,
    /// A concurrent commit won; running the statement again may succeed.
    Aborted,
    ResourceExhausted,
    /// A file of the table is damaged or missing.
    DataLoss,
    /// Storage could not be reached.
    Unavailable,
    /// The statement was killed, or its client left.
    Cancelled,
    DeadlineExceeded,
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
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// Refuses `feature` by name.
    pub fn unsupported(feature: impl Display) -> Self {
        Self::new(ErrorKind::Unimplemented, format!("{feature} is not supported"))
    }

    pub fn internal(message: impl Display) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says where the error arose, keeping its kind.
    pub(crate) fn context(self, context: impl Display) -> Self {
        Self::new(self.kind, format!("{context}: {}", self.message))
    }

    fn from_source(source: &(dyn std::error::Error + 'static)) -> Self {
        if let Some(error) = source.downcast_ref::<Self>() {
            error.clone()
        } else if let Some(error) = source.downcast_ref::<paimon_storage::Error>() {
            error.clone().into()
        } else if let Some(error) = source.downcast_ref::<DataFusionError>() {
            error.into()
        } else if let Some(error) = source.downcast_ref::<ArrowError>() {
            error.into()
        } else {
            // DataFusion's functions wrap their libraries' complaints about arguments, such as a bad regex.
            Self::invalid(source)
        }
    }
}

impl From<paimon_storage::Error> for Error {
    fn from(error: paimon_storage::Error) -> Self {
        use paimon_storage::ErrorKind as Storage;
        let kind = match error.kind() {
            Storage::InvalidInput => ErrorKind::InvalidArgument,
            Storage::NotFound => ErrorKind::NotFound,
            Storage::AlreadyExists => ErrorKind::AlreadyExists,
            Storage::PermissionDenied => ErrorKind::PermissionDenied,
            Storage::Unsupported => ErrorKind::Unimplemented,
            Storage::Conflict => ErrorKind::Aborted,
            Storage::Corrupt => ErrorKind::DataLoss,
            Storage::ResourceExhausted => ErrorKind::ResourceExhausted,
            Storage::Io => ErrorKind::Unavailable,
            Storage::Internal => ErrorKind::Internal,
        };
        Self::new(kind, error)
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        (&error).into()
    }
}

impl From<&ParserError> for Error {
    fn from(error: &ParserError) -> Self {
        match error {
            // Inside an expression, a refusal has to travel as the parser's error.
            ParserError::ParserError(message) if message.ends_with(" is not supported") => {
                Self::new(ErrorKind::Unimplemented, message)
            }
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                Self::invalid(format!("Syntax error: {message}"))
            }
            ParserError::RecursionLimitExceeded => Self::invalid("The statement is nested too deeply"),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        (&error).into()
    }
}

impl From<&ArrowError> for Error {
    fn from(error: &ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(source) => Self::from_source(source.as_ref()),
            ArrowError::DivideByZero => Self::invalid("Division by zero"),
            ArrowError::MemoryError(_) | ArrowError::OffsetOverflowError(_) => {
                Self::new(ErrorKind::ResourceExhausted, error)
            }
            ArrowError::NotYetImplemented(_) => Self::new(ErrorKind::Unimplemented, error),
            ArrowError::IoError(..) => Self::new(ErrorKind::Unavailable, error),
            _ => Self::invalid(error),
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        (&error).into()
    }
}

impl From<&DataFusionError> for Error {
    fn from(error: &DataFusionError) -> Self {
        use DataFusionError as E;
        match error {
            E::External(source) => Self::from_source(source.as_ref()),
            E::Context(kind, inner) if let Ok(kind) = serde_json::from_str(kind) => {
                Self { kind, ..inner.as_ref().into() }
            }
            E::Context(_, inner) | E::Diagnostic(_, inner) => inner.as_ref().into(),
            E::Shared(inner) => inner.as_ref().into(),
            E::Collection(errors) => errors.first().map_or_else(|| Self::internal(error), Into::into),
            E::ArrowError(inner, _) => inner.as_ref().into(),
            E::SQL(inner, _) => inner.as_ref().into(),
            E::SchemaError(inner, _) => Self::invalid(inner),
            E::Plan(message) | E::Execution(message) | E::Configuration(message) => Self::invalid(message),
            E::NotImplemented(message) => Self::new(ErrorKind::Unimplemented, format!("Not supported: {message}")),
            E::ResourcesExhausted(message) => Self::new(ErrorKind::ResourceExhausted, message),
            E::IoError(_) => Self::new(ErrorKind::Unavailable, error),
            _ => Self::internal(error),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        // Between processes only text survives, so the kind is spelled out.
        Self::Context(serde_json::to_string(&error.kind).unwrap_or_default(), Box::new(Self::External(Box::new(error))))
    }
}

impl From<Error> for paimon_storage::Error {
    fn from(error: Error) -> Self {
        use paimon_storage::ErrorKind as Storage;
        let kind = match error.kind {
            ErrorKind::InvalidArgument | ErrorKind::FailedPrecondition => Storage::InvalidInput,
            ErrorKind::NotFound => Storage::NotFound,
            ErrorKind::AlreadyExists => Storage::AlreadyExists,
            ErrorKind::PermissionDenied => Storage::PermissionDenied,
            ErrorKind::Unimplemented => Storage::Unsupported,
            ErrorKind::Aborted => Storage::Conflict,
            ErrorKind::DataLoss => Storage::Corrupt,
            ErrorKind::ResourceExhausted => Storage::ResourceExhausted,
            ErrorKind::Unavailable | ErrorKind::Cancelled | ErrorKind::DeadlineExceeded => Storage::Io,
            ErrorKind::Internal => Storage::Internal,
        };
        Self::new(kind, error)
    }
}
