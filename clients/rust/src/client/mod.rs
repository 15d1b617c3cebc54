//! The connection and its session.

mod connection;
mod execution;
mod metadata;
mod prepared;
mod rows;
mod transaction;
mod upload;

use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::ProstMessageExt;
use arrow_flight::{Action, FlightDescriptor, FlightInfo, HandshakeRequest};
use bytes::Bytes;
use futures::stream;
use prost::Message;
use tonic::Request;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::Channel;

pub use self::connection::{Credentials, Tls, connect, connect_with};
pub use self::execution::{Execution, Outcome};
pub use self::prepared::Prepared;
pub use self::rows::Rows;
pub use self::transaction::Isolation;
pub use self::upload::IngestMode;
use crate::error::{Error, Result};

const AUTHORIZATION: &str = "authorization";

/// One session on a server. Clones share it, and so see each other's `USE` and `SET`.
#[derive(Clone)]
pub struct Client {
    service: FlightServiceClient<Channel>,
    token: AsciiMetadataValue,
}

impl Client {
    /// Starts a session on a server that needs no login.
    pub async fn open(channel: Channel) -> Result<Self> {
        Self::log_in(channel, &Credentials::None).await
    }

    pub async fn log_in(channel: Channel, credentials: &Credentials) -> Result<Self> {
        // A single row may be larger than gRPC's default limit.
        let mut service = FlightServiceClient::new(channel).max_decoding_message_size(usize::MAX);
        let mut request = Request::new(stream::iter([HandshakeRequest::default()]));
        if let Some(header) = credentials.header()? {
            request.metadata_mut().insert(AUTHORIZATION, header);
        }
        let response = service.handshake(request).await?;
        let token = response.metadata().get(AUTHORIZATION).cloned();
        let mut replies = response.into_inner();
        while replies.message().await?.is_some() {}
        let token = token.ok_or_else(|| Error::Protocol("the handshake returned no session token".to_owned()))?;
        Ok(Self { service, token })
    }

    /// Ends the session, which otherwise lasts until the server finds it idle.
    pub async fn close(self) -> Result<()> {
        self.action("CloseSession", Bytes::new()).await.map(drop)
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.metadata_mut().insert(AUTHORIZATION, self.token.clone());
        request
    }

    async fn flight_info(&self, command: impl ProstMessageExt) -> Result<FlightInfo> {
        Ok(self.service.clone().get_flight_info(self.request(descriptor(&command))).await?.into_inner())
    }

    /// Runs an action and returns the body of its result, which is empty if it has none.
    async fn action(&self, name: &str, body: impl Into<Bytes>) -> Result<Bytes> {
        let mut results = self.service.clone().do_action(self.request(Action::new(name, body))).await?.into_inner();
        let mut body = Bytes::new();
        while let Some(result) = results.message().await? {
            body = result.body;
        }
        Ok(body)
    }
}

fn descriptor(command: &impl ProstMessageExt) -> FlightDescriptor {
    FlightDescriptor::new_cmd(command.as_any().encode_to_vec())
}
