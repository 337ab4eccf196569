//! HTTPS, with limits on size and time.

use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpListener;
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tracing::{info, warn};

use super::decide::Route;
use super::review::{Request, Verdict};
use super::{Certificate, Webhook};
use crate::probes;

/// An update carries two objects, and the API server takes 3 MiB for each.
const LARGEST_BODY: usize = 7 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(2);
/// From the first byte of a handshake, or of a request, to the answer.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// Longer than the API server's own 90 s, so that it never sends on a connection that is being closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) async fn serve(
    listener: TcpListener,
    certificate: Arc<Certificate>,
    webhook: Arc<Webhook>,
    stop: impl Future<Output = ()>,
) {
    let on =
        |route| post(async move |State(webhook): State<Arc<Webhook>>, body: Body| webhook.handle(route, body).await);
    let routes = probes::health().route("/mutate", on(Route::Mutate)).route("/validate", on(Route::Validate));
    let service = TowerToHyperService::new(routes.with_state(webhook));
    let (tls, open, mut stop) =
        (TlsAcceptor::from(Arc::new(certificate.into_config())), GracefulShutdown::new(), pin!(stop));
    loop {
        let accepted = tokio::select! {
            () = &mut stop => break,
            accepted = listener.accept() => accepted,
        };
        let Ok((stream, _)) = accepted.inspect_err(|error| warn!(%error, "cannot accept a connection")) else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let (handshake, service, watcher) =
            (timeout(REQUEST_TIMEOUT, tls.accept(stream)), service.clone(), open.watcher());
        tokio::spawn(async move {
            match handshake.await {
                Ok(Ok(stream)) => {
                    let connection =
                        http1::Builder::new().serve_connection(TokioIo::new(Impatient::new(stream)), service);
                    // A client that goes away has nobody left to tell.
                    watcher.watch(connection).await.ok();
                }
                Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => warn!(%error, "a TLS handshake failed"),
                _ => {}
            }
        });
    }
    drop(listener);
    timeout(REQUEST_TIMEOUT, open.shutdown()).await.ok();
}

impl Webhook {
    async fn handle(&self, route: Route, body: Body) -> Response {
        let began = Instant::now();
        let (outcome, response) = match self.review(route, body).await {
            Ok((outcome, json)) => (outcome, ([(CONTENT_TYPE, "application/json")], json).into_response()),
            // The API server then follows the webhook's failure policy.
            Err((status, cause)) => {
                warn!(status = status.as_u16(), cause, "a request got no verdict");
                ("failed", (status, cause).into_response())
            }
        };
        let route = if route == Route::Mutate { "mutate" } else { "validate" };
        self.metrics.reviews.get_or_create(&[("route", route), ("outcome", outcome)]).inc();
        self.metrics.seconds.observe(began.elapsed().as_secs_f64());
        response
    }

    async fn review(&self, route: Route, body: Body) -> Result<(&'static str, String), (StatusCode, String)> {
        let too_large =
            || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body broke off, or is over {LARGEST_BODY} bytes"));
        if body.size_hint().lower() > LARGEST_BODY as u64 {
            return Err(too_large());
        }
        let bytes = timeout(BODY_TIMEOUT, to_bytes(body, LARGEST_BODY)).await;
        let bytes = bytes.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body took too long".to_owned()))?;
        let bytes = bytes.map_err(|_| too_large())?;
        let request = Request::parse(&bytes).map_err(|cause| (StatusCode::BAD_REQUEST, cause))?;
        let verdict = match request.subject() {
            Ok(subject) => self.decide(route, &request, &subject).await,
            // Validation comes next, and Kubernetes' own words for what is wrong are the ones that people know.
            Err(_) if route == Route::Mutate => Some(Verdict::default()),
            Err(cause) => return Err((StatusCode::BAD_REQUEST, cause)),
        };
        let verdict = verdict.ok_or((StatusCode::SERVICE_UNAVAILABLE, "the caches are not complete yet".to_owned()))?;
        if let Some(refusal) = &verdict.refusal {
            info!(user = request.requester().name, namespace = request.namespace, refusal, "refused");
        }
        Ok((verdict.outcome(), request.answer(verdict)))
    }
}

/// A connection that may rest for long between requests, and not within one. hyper has one timeout for both.
struct Impatient<S> {
    stream: S,
    deadline: Pin<Box<Sleep>>,
    is_resting: bool,
}

impl<S> Impatient<S> {
    fn new(stream: S) -> Self {
        Self { stream, deadline: Box::pin(sleep(IDLE_TIMEOUT)), is_resting: true }
    }

    fn set_resting(&mut self, is_resting: bool) {
        if std::mem::replace(&mut self.is_resting, is_resting) != is_resting {
            self.deadline.as_mut().reset(Instant::now() + if is_resting { IDLE_TIMEOUT } else { REQUEST_TIMEOUT });
        }
    }

    fn or_time_out<T>(&mut self, context: &mut Context<'_>, progress: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if progress.is_pending() {
            ready!(self.deadline.as_mut().poll(context));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        progress
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Impatient<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.stream).poll_read(context, buffer);
        if progress.is_ready() {
            self.set_resting(false);
        }
        self.or_time_out(context, progress)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Impatient<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let progress = Pin::new(&mut self.stream).poll_write(context, bytes);
        if progress.is_ready() {
            self.set_resting(true);
        }
        self.or_time_out(context, progress)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.stream).poll_flush(context);
        self.or_time_out(context, progress)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let progress = Pin::new(&mut self.stream).poll_shutdown(context);
        self.or_time_out(context, progress)
    }
}
