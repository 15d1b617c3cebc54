//! The parts of a Flight call that happen at the level of HTTP.

use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow_flight::flight_service_server::FlightServiceServer;
use futures::future::BoxFuture;
use http::{Request, Response};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;

use super::Service;
use super::grpc::Grpc;
use crate::session::headers;

/// A response extension that replaces the body tonic made.
///
/// tonic copies each message into a buffer of its own, after Arrow has copied the columns into the message.
/// Results avoid both copies by framing their own messages.
#[derive(Clone)]
pub struct FramedBody(Arc<Mutex<Body>>);

impl FramedBody {
    pub fn new(body: Body) -> Self {
        Self(Arc::new(Mutex::new(body)))
    }
}

/// Gives each request its [`crate::session::Caller`], and each new caller a token.
#[derive(Clone)]
pub struct Gateway {
    service: Arc<Service>,
    grpc: FlightServiceServer<Grpc>,
}

impl Gateway {
    pub fn new(service: Arc<Service>, max_message_size: usize) -> Self {
        let grpc = FlightServiceServer::new(Grpc(service.clone())).max_decoding_message_size(max_message_size);
        Self { service, grpc }
    }
}

impl NamedService for Gateway {
    const NAME: &'static str = FlightServiceServer::<Grpc>::NAME;
}

impl tower::Service<Request<Body>> for Gateway {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let Self { service, mut grpc } = self.clone();
        Box::pin(async move {
            let (client, handshake) =
                (request.extensions().get().copied(), request.uri().path().ends_with("/Handshake"));
            // Nothing of a stranger's message is read, let alone decoded.
            let headers = std::mem::take(request.headers_mut());
            let caller = match service.sessions.identify(&headers, client, handshake).await {
                Ok(caller) => caller,
                Err(error) => return Ok(Status::from(error).into_http()),
            };
            let new_token = caller.new_token();
            *request.headers_mut() = headers;
            request.extensions_mut().insert(caller);

            // tonic presents a cancelled upload as one that ended normally, which would commit half an ingest.
            let request = request.map(|body| body.map_err(|_| Status::aborted("The client broke off its upload")));
            let mut response = grpc.call(request).await?;
            if let Some(token) = new_token {
                headers::offer_token(response.headers_mut(), &token);
            }
            if let Some(FramedBody(body)) = response.extensions_mut().remove() {
                *response.body_mut() = std::mem::take(&mut *body.lock());
            }
            Ok(response)
        })
    }
}
