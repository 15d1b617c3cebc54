//! The ten calls of the Flight service, each handed to the module that answers it.

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightService;
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, HandshakeResponse,
    PollInfo, PutResult, SchemaResult, Ticket,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tonic::{Request, Response, Status, Streaming};

use super::gateway::FramedBody;
use super::{Service, actions, wire};
use crate::error::Error;
use crate::session::Caller;

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub struct Grpc(pub Arc<Service>);

impl Grpc {
    fn split<T>(&self, request: Request<T>) -> Result<(Arc<Service>, Caller, T), Error> {
        let (_, mut extensions, message) = request.into_parts();
        let caller = extensions.remove().ok_or_else(|| Error::internal("The call has no session"))?;
        Ok((self.0.clone(), caller, message))
    }
}

fn replies<T: Send + 'static>(messages: impl IntoIterator<Item = T, IntoIter: Send + 'static>) -> Reply<Replies<T>> {
    Ok(Response::new(stream::iter(messages).map(Ok).boxed()))
}

#[tonic::async_trait]
impl FlightService for Grpc {
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListFlightsStream = Replies<FlightInfo>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type DoExchangeStream = Replies<FlightData>;
    type DoActionStream = Replies<arrow_flight::Result>;
    type ListActionsStream = Replies<ActionType>;

    /// The session's token travels in the response headers. Each message gets an answer, but ADBC sends none.
    async fn handshake(&self, request: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        let (_, _, messages) = self.split(request)?;
        Ok(Response::new(messages.map_ok(|_| HandshakeResponse::default()).boxed()))
    }

    async fn list_flights(&self, request: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        let (service, caller, criteria) = self.split(request)?;
        replies(service.executor.spawn(super::tables::list_flights(caller, criteria)).await?)
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let (service, caller, descriptor) = self.split(request)?;
        let info = self.0.executor.spawn(async move { service.flight_info(&caller, descriptor, None).await });
        Ok(Response::new(info.await?))
    }

    async fn poll_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        let (service, caller, descriptor) = self.split(request)?;
        Ok(Response::new(service.poll(caller, descriptor).await?))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        let (service, caller, descriptor) = self.split(request)?;
        let schema = self.0.executor.spawn(async move { service.schema(&caller, &descriptor).await }).await?;
        Ok(Response::new(SchemaResult { schema: wire::serialize_schema(&schema)? }))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        let options = wire::options_for(request.metadata())?;
        let (service, caller, ticket) = self.split(request)?;
        let body = service.redeem(caller, ticket, options).await?;
        let mut response = replies([])?;
        response.extensions_mut().insert(FramedBody::new(body));
        Ok(response)
    }

    /// Detached, so that a write whose upload breaks off sees the error and removes its files.
    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let (service, caller, messages) = self.split(request)?;
        let result = self.0.executor.spawn_detached(async move { service.put(&caller, messages).await });
        replies([PutResult { app_metadata: result.await?.into() }])
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        Err(Error::unsupported("DoExchange").into())
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        let (service, caller, action) = self.split(request)?;
        replies(service.act(caller, action).await?.map(arrow_flight::Result::new))
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        replies(actions::list())
    }
}
