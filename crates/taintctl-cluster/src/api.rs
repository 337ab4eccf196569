//! Requests to one API server.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, DATE, RETRY_AFTER, USER_AGENT};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use taintctl_core::model::Kind;
use taintctl_core::time::Time;

use crate::connect::{ConnectOptions, client, credentials_error};
use crate::error::{Error, Refusal, root_cause};

/// A little more than the server's own limit for one request, so that only a dead connection reaches it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
const JSON: &str = "application/json";

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    server: String,
    timeout: Duration,
}

pub(crate) struct Reply {
    pub(crate) body: Vec<u8>,
    /// The server's clock, to the second.
    pub(crate) date: Option<Time>,
}

impl Api {
    /// Opens no connection yet, but may run a credential plugin.
    pub async fn new(options: &ConnectOptions) -> Result<Self, Error> {
        let config = options.config().await?;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        Ok(Self { client: client(config)?, server, timeout: options.request_timeout.unwrap_or(REQUEST_TIMEOUT) })
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Reply, Error> {
        self.call(Method::GET, path, JSON, Vec::new()).await
    }

    pub(crate) async fn call(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Reply, Error> {
        let exchange = async {
            let response = self.open(method, path, content_type, body).await?;
            let date =
                response.headers().get(DATE).and_then(|date| jiff::fmt::rfc2822::parse(date.to_str().ok()?).ok());
            let date = date.map(|date| Time::from_millis(date.timestamp().as_millisecond()));
            Ok(Reply { body: self.read(response.into_body()).await?, date })
        };
        let late = |_| self.unreachable(format!("no answer within {}", taintctl_core::prose::span(self.timeout)));
        tokio::time::timeout(self.timeout, exchange).await.map_err(late)?
    }

    /// Sends a request, and returns as soon as a successful answer begins.
    pub(crate) async fn open(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Response<Body>, Error> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(ACCEPT, JSON)
            .header(CONTENT_TYPE, content_type)
            .header(USER_AGENT, concat!("taintctl/", env!("CARGO_PKG_VERSION")))
            .body(Body::from(body))
            .map_err(|error| Error::Config(format!("cannot ask for {path}: {error}")))?;
        let response = self.client.send(request).await.map_err(|error| self.failed(&error))?;
        match response.status().as_u16() {
            200..300 => Ok(response),
            401 => Err(Error::Unauthorized { server: self.server.clone() }),
            code => {
                let seconds = response.headers().get(RETRY_AFTER).and_then(|wait| wait.to_str().ok()?.parse().ok());
                let body = self.read(response.into_body()).await?;
                Err(Error::Refused(Refusal::new(code, seconds.map(Duration::from_secs), &body)))
            }
        }
    }

    async fn read(&self, mut body: Body) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        while self.read_more(&mut body, &mut bytes).await? {}
        Ok(bytes)
    }

    /// Appends the next part of a body, unless it has ended.
    pub(crate) async fn read_more(&self, body: &mut Body, bytes: &mut Vec<u8>) -> Result<bool, Error> {
        let Some(frame) = body.frame().await else { return Ok(false) };
        bytes.extend_from_slice(frame.map_err(|error| self.failed(&error))?.data_ref().map_or(&[], |data| data));
        Ok(true)
    }

    fn failed(&self, error: &kube::Error) -> Error {
        let mut causes =
            std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |error| error.source());
        causes
            .find_map(|cause| cause.downcast_ref())
            .map_or_else(|| self.unreachable(root_cause(error)), credentials_error)
    }

    fn unreachable(&self, cause: String) -> Error {
        Error::Unreachable { server: self.server.clone(), cause }
    }
}

/// The path of all objects of a kind, or of those in one namespace.
pub(crate) fn collection(kind: Kind, namespace: Option<&str>) -> String {
    let root = if kind.api_version().contains('/') { "apis" } else { "api" };
    let scope = namespace.map(|namespace| format!("/namespaces/{}", escaped(namespace))).unwrap_or_default();
    format!("/{root}/{}{scope}/{}", kind.api_version(), kind.resource())
}

/// Text made safe for one segment of a path, or for a query's value.
pub(crate) fn escaped(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}
