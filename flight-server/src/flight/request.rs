//! Decodes what a descriptor asks for.

use arrow_flight::FlightDescriptor;
use arrow_flight::flight_descriptor::DescriptorType;
use arrow_flight::sql::{Any, Command, CommandStatementIngest, ProstMessageExt};
use bytes::Bytes;
use paimon_flight_proto::handles::Handle;
use paimon_query::TableName;
use prost::Message;

use super::metadata::Metadata;
use super::transactions::decode_id;
use crate::error::{Error, Result};
use crate::registry::Id;

const POLL_TYPE_URL: &str = "type.googleapis.com/paimon.flight.Handle";

pub enum Request {
    /// A statement sent by the query path: its reply is a result set, whatever it does.
    Query(Statement),
    /// A statement sent by the update path: its reply is a count.
    Update(Statement),
    Ingest(CommandStatementIngest),
    Metadata(Metadata),
    Table(TableName),
    /// The next poll of a statement that is running.
    Poll(Id),
}

pub enum Statement {
    /// With the id of its transaction, if it names one.
    Text(String, Option<Id>),
    Prepared(Id),
}

impl Request {
    pub fn decode(descriptor: &FlightDescriptor) -> Result<Self> {
        match descriptor.r#type() {
            DescriptorType::Cmd => Self::from_command(descriptor.cmd.clone()),
            DescriptorType::Path => table_name(&descriptor.path).map(Self::Table),
            DescriptorType::Unknown => Err(Error::invalid("The descriptor is neither a command nor a path")),
        }
    }

    pub fn from_command(bytes: Bytes) -> Result<Self> {
        let any: Any = decode(bytes, "Flight SQL command")?;
        if any.type_url == POLL_TYPE_URL {
            return decode_handle(any.value).map(Self::Poll);
        }
        Ok(match Command::try_from(any)? {
            Command::CommandStatementQuery(command) => {
                Self::Query(Statement::Text(command.query, decode_id(command.transaction_id)?))
            }
            Command::CommandStatementUpdate(command) => {
                Self::Update(Statement::Text(command.query, decode_id(command.transaction_id)?))
            }
            Command::CommandPreparedStatementQuery(command) => {
                Self::Query(Statement::Prepared(decode_handle(command.prepared_statement_handle)?))
            }
            Command::CommandPreparedStatementUpdate(command) => {
                Self::Update(Statement::Prepared(decode_handle(command.prepared_statement_handle)?))
            }
            Command::CommandStatementIngest(command) => Self::Ingest(command),
            Command::CommandStatementSubstraitPlan(_) => return Err(Error::unsupported("Substrait")),
            other => Self::Metadata(Metadata::try_from(other)?),
        })
    }

    /// The error for a request that arrived by another call than its own.
    pub fn misdirected(&self) -> Error {
        Error::invalid(match self {
            Self::Update(_) | Self::Ingest(_) => "An update or an ingest must be sent with DoPut",
            Self::Poll(_) => "The descriptor of a poll must be sent with PollFlightInfo",
            Self::Query(_) | Self::Metadata(_) | Self::Table(_) => "This command must be sent with GetFlightInfo",
        })
    }
}

/// The command that decodes to [`Request::Poll`].
pub fn poll_command(id: Id) -> Bytes {
    Any { type_url: POLL_TYPE_URL.to_owned(), value: encode_handle(id) }.encode_to_vec().into()
}

pub fn encode_handle(id: Id) -> Bytes {
    Handle::from(id).encode_to_vec().into()
}

pub fn decode_handle(bytes: Bytes) -> Result<Id> {
    decode::<Handle>(bytes, "handle").map(Id::from)
}

pub fn decode<M: Message + Default>(bytes: Bytes, what: &str) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::invalid(format!("Not a valid {what}: {error}")))
}

/// Decodes a Flight SQL message, which comes wrapped in `Any`.
pub fn unpack<M: ProstMessageExt>(bytes: Bytes) -> Result<M> {
    let any: Any = decode(bytes, "Flight SQL message")?;
    any.unpack()?.ok_or_else(|| Error::invalid(format!("Expected {}, but got `{}`", M::type_url(), any.type_url)))
}

fn table_name(path: &[String]) -> Result<TableName> {
    let (catalog, database, table) = match path {
        [table] => (None, None, table),
        [database, table] => (None, Some(database), table),
        [catalog, database, table] => (Some(catalog), Some(database), table),
        _ => return Err(Error::invalid("A path is [table], [database, table] or [catalog, database, table]")),
    };
    Ok(TableName { catalog: catalog.cloned(), database: database.cloned(), table: table.clone() })
}
