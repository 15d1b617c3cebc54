//! A worker's service, behind the cluster's secret.

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use http::header::AUTHORIZATION;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::BodyExt;
use tonic::Status;
use tonic::body::Body;
use tonic::server::NamedService;
use tower::{Service, ServiceExt};

use super::Secret;
use crate::executor::Executor;
use crate::panics;

#[derive(Clone)]
pub struct WorkerService<S> {
    pub inner: S,
    pub secret: Secret,
    pub executor: Executor,
}

impl<S: NamedService> NamedService for WorkerService<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<Request<Body>> for WorkerService<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        if !request.headers().get(AUTHORIZATION).is_some_and(|header| self.secret.is(header)) {
            return ready(Ok(Status::unauthenticated("the caller lacks this worker's cluster secret").into_http()))
                .boxed();
        }
        let (panics, inner) = (panics::count(), self.inner.clone());
        let answer = self.executor.spawn(inner.oneshot(request).map(Ok));
        let answer = answer.map(move |answer| match answer {
            Ok(Ok(response)) => {
                response.map(|body| Body::new(body.map_frame(move |frame| unless_panicked(frame, panics))))
            }
            Err(error) => Status::internal(error.to_string()).into_http(),
        });
        answer.map(Ok).boxed()
    }
}

/// The library ends a stream whose task panicked as if it were complete. So no stream that saw a panic ends well.
fn unless_panicked<T>(frame: Frame<T>, panics_before: usize) -> Frame<T> {
    let ends_well =
        frame.trailers_ref().and_then(|trailers| trailers.get(Status::GRPC_STATUS)).is_some_and(|code| code == "0");
    let mut trailers = HeaderMap::new();
    if ends_well
        && panics::count() != panics_before
        && Status::internal("it met a bug").add_header(&mut trailers).is_ok()
    {
        return Frame::trailers(trailers);
    }
    frame
}
