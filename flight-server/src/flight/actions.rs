//! DoAction: preparing, cancelling and the session actions.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_flight::sql::{
    ActionCancelQueryRequest, ActionCancelQueryResult, ActionClosePreparedStatementRequest,
    ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult, ProstMessageExt,
};
use arrow_flight::{Action, ActionType, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo};
use bytes::Bytes;
use paimon_flight_proto::flight::session_option_value::OptionValue;
use paimon_flight_proto::flight::set_session_options_result::{self, ErrorValue};
use paimon_flight_proto::flight::{
    CloseSessionResult, GetSessionOptionsResult, SessionOptionValue, SetSessionOptionsRequest, SetSessionOptionsResult,
    close_session_result,
};
use prost::Message;
use tonic::Code;

use super::request::{self, Request, decode, unpack};
use super::statements::dataset_schema;
use super::{Service, wire};
use crate::error::{Error, Result};
use crate::session::{Caller, options};

const PREPARE: &str = "CreatePreparedStatement";
const CLOSE_PREPARED: &str = "ClosePreparedStatement";
const CANCEL: &str = "CancelFlightInfo";
const CANCEL_QUERY: &str = "CancelQuery";
const SET_OPTIONS: &str = "SetSessionOptions";
const GET_OPTIONS: &str = "GetSessionOptions";
const CLOSE_SESSION: &str = "CloseSession";
const BEGIN_TRANSACTION: &str = "BeginTransaction";
const END_TRANSACTION: &str = "EndTransaction";
const BEGIN_SAVEPOINT: &str = "BeginSavepoint";
const END_SAVEPOINT: &str = "EndSavepoint";

pub fn list() -> [ActionType; 11] {
    [
        (PREPARE, "Checks a statement and returns its handle, its columns and its parameters"),
        (CLOSE_PREPARED, "Frees a prepared statement"),
        (CANCEL, "Stops the statement behind a FlightInfo"),
        (CANCEL_QUERY, "The older form of CancelFlightInfo"),
        (SET_OPTIONS, "Sets the catalog, the schema or any option that SET accepts"),
        (GET_OPTIONS, "Returns the catalog, the schema and every option that is set"),
        (CLOSE_SESSION, "Ends the session, frees its prepared statements and rolls back its transactions"),
        (BEGIN_TRANSACTION, "Starts a transaction and returns its id"),
        (END_TRANSACTION, "Commits a transaction or rolls it back"),
        (BEGIN_SAVEPOINT, "Marks a point in a transaction and returns its id"),
        (END_SAVEPOINT, "Releases a savepoint or rolls back to it"),
    ]
    .map(|(name, description)| ActionType { r#type: name.to_owned(), description: description.to_owned() })
}

impl Service {
    /// Returns the body of the action's result, if it has one.
    pub(super) async fn act(self: Arc<Self>, caller: Caller, action: Action) -> Result<Option<Vec<u8>>> {
        let executor = self.executor.clone();
        let body = action.body;
        Ok(Some(match action.r#type.as_str() {
            PREPARE => executor.spawn(async move { self.prepare(&caller, body).await }).await?,
            CLOSE_PREPARED => {
                let request: ActionClosePreparedStatementRequest = unpack(body)?;
                self.prepared.close(&caller, request::decode_handle(request.prepared_statement_handle)?);
                return Ok(None);
            }
            CANCEL => {
                let request: CancelFlightInfoRequest = decode(body, "CancelFlightInfoRequest")?;
                CancelFlightInfoResult::new(self.cancel(&caller, request.info.unwrap_or_default()).await?)
                    .encode_to_vec()
            }
            CANCEL_QUERY => {
                let info = decode(unpack::<ActionCancelQueryRequest>(body)?.info, "FlightInfo")?;
                // The two actions number their outcomes alike.
                ActionCancelQueryResult { result: self.cancel(&caller, info).await?.into() }.as_any().encode_to_vec()
            }
            SET_OPTIONS => {
                self.sessions.keep(&caller)?;
                executor.spawn(set_options(caller, body)).await?
            }
            GET_OPTIONS => executor.spawn(get_options(caller)).await?,
            CLOSE_SESSION => {
                self.sessions.close(&caller)?;
                self.prepared.close_all_of(caller.id());
                self.stop_polls_of(caller.id());
                CloseSessionResult { status: close_session_result::Status::Closed.into() }.encode_to_vec()
            }
            BEGIN_TRANSACTION => self.begin_transaction(&caller, body)?,
            END_TRANSACTION => {
                let end = async move { self.end_transaction(&caller, body).await };
                return executor.spawn_detached(end).await.map(|()| None);
            }
            BEGIN_SAVEPOINT => executor.spawn(async move { self.begin_savepoint(&caller, body).await }).await?,
            END_SAVEPOINT => {
                return executor.spawn(async move { self.end_savepoint(&caller, body).await }).await.map(|()| None);
            }
            "CreatePreparedSubstraitPlan" => return Err(Error::unsupported("Substrait")),
            other => return Err(Error::unsupported(format!("The action `{other}`"))),
        }))
    }

    async fn prepare(&self, caller: &Caller, body: Bytes) -> Result<Vec<u8>> {
        let request: ActionCreatePreparedStatementRequest = unpack(body)?;
        let transaction = super::transactions::decode_id(request.transaction_id)?;
        transaction.map(|id| self.transaction(caller, id)).transpose()?;
        let statement = caller.session().await?.prepare(&request.query).await?;
        let result = ActionCreatePreparedStatementResult {
            dataset_schema: wire::serialize_schema(&dataset_schema(&statement))?,
            parameter_schema: wire::serialize_schema(&wire::described(statement.parameter_schema()))?,
            prepared_statement_handle: request::encode_handle(self.prepared.add(
                caller,
                &request.query,
                statement,
                transaction,
            )?),
        };
        Ok(result.as_any().encode_to_vec())
    }

    async fn cancel(&self, caller: &Caller, info: FlightInfo) -> Result<CancelStatus> {
        match Request::from_command(info.app_metadata.clone()) {
            Ok(Request::Poll(id)) => self.cancel_polled(caller, id).await,
            _ => self.cancel_endpoints(caller, info),
        }
    }

    pub(super) fn cancel_endpoints(&self, caller: &Caller, info: FlightInfo) -> Result<CancelStatus> {
        let ticket = info.endpoint.into_iter().find_map(|endpoint| endpoint.ticket);
        self.cancel_result(caller, ticket.ok_or_else(|| Error::invalid("The FlightInfo to cancel names no statement"))?)
    }
}

async fn set_options(caller: Caller, body: Bytes) -> Result<Vec<u8>> {
    let request: SetSessionOptionsRequest = decode(body, "SetSessionOptionsRequest")?;
    let session = caller.session().await?;
    let mut requested: Vec<_> = request.session_options.into_iter().collect();
    requested.sort_by_key(|(name, _)| !options::is_catalog(name));
    let mut errors = HashMap::new();
    for (name, value) in requested {
        if let Err(error) = options::set(session, &name, value.option_value.map(as_text).as_deref()).await {
            let value = match error.code() {
                Code::NotFound | Code::Unimplemented if options::is_setting(&name) => ErrorValue::InvalidName,
                Code::NotFound | Code::InvalidArgument => ErrorValue::InvalidValue,
                _ => ErrorValue::Error,
            };
            // The reply has no room for the reason.
            tracing::info!(option = ?name, reason = ?error.to_string(), "A session option was refused");
            errors.insert(name, set_session_options_result::Error { value: value.into() });
        }
    }
    Ok(SetSessionOptionsResult { errors }.encode_to_vec())
}

fn as_text(value: OptionValue) -> String {
    match value {
        OptionValue::StringValue(text) => text,
        OptionValue::BoolValue(flag) => flag.to_string(),
        OptionValue::Int64Value(number) => number.to_string(),
        OptionValue::DoubleValue(number) => number.to_string(),
        OptionValue::StringListValue(list) => list.values.join(","),
    }
}

async fn get_options(caller: Caller) -> Result<Vec<u8>> {
    let session_options = options::all(caller.session().await?)
        .map(|(name, value)| (name, SessionOptionValue { option_value: Some(OptionValue::StringValue(value)) }))
        .collect();
    Ok(GetSessionOptionsResult { session_options }.encode_to_vec())
}
