//! Requests to one API server.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::header::{ACCEPT, CONTENT_TYPE, DATE, HeaderName, RETRY_AFTER, USER_AGENT};
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde_json::Value;
use taintctl_core::api::Kind;
use taintctl_core::api::prose::span;
use taintctl_core::api::time::Time;
use taintctl_manifest::protobuf;

use crate::connect::{ConnectOptions, Connection, Warnings, cause_of, provider_error};
use crate::error::{Error, refused};
use crate::query::{Query, escaped};
use crate::versions::{Stamped, Versions};

/// A little more than the server's own limit for one request, so that only a dead connection reaches it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// A server that has just started again refuses everyone until it has loaded its roles.
const WARM_UP: Duration = Duration::from_secs(10);
pub(crate) const CONCURRENT_READS: usize = 8;
const JSON: &str = "application/json";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const STRATEGIC_PATCH: &str = "application/strategic-merge-patch+json";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DryRun {
    #[default]
    None,
    /// No write is sent.
    Client,
    /// The server checks each write, and stores nothing.
    Server,
}

#[derive(Default)]
pub(crate) struct Observed {
    /// The server's clock, which its answers give to the second, and when it read so.
    pub(crate) date: Option<(Time, Instant)>,
    pub(crate) has_answered: bool,
    last_outage: Option<Instant>,
    pub(crate) versions: Versions,
    /// Those in which the server was found to have the kinds that it may lack.
    pub(crate) api_versions: BTreeMap<Kind, &'static str>,
}

#[derive(Clone)]
pub struct Api {
    connection: Arc<Connection>,
    warnings: Arc<Warnings>,
    server: String,
    pub(crate) timeout: Duration,
    observed: Arc<Mutex<Observed>>,
    pub dry_run: DryRun,
    /// The name under which the server records the fields that are written.
    pub field_manager: String,
}

pub(crate) struct Reply {
    pub(crate) body: Vec<u8>,
}

impl Reply {
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        serde_json::from_slice(&self.body)
            .map_err(|error| Error::Unreadable { what: "answer".to_owned(), cause: error.to_string() })
    }
}

pub(crate) struct Call<'a> {
    method: Method,
    path: &'a str,
    accept: &'a str,
    content_type: &'a str,
    body: Vec<u8>,
}

impl<'a> Call<'a> {
    pub(crate) fn get(path: &'a str) -> Self {
        Self { method: Method::GET, path, accept: JSON, content_type: JSON, body: Vec::new() }
    }

    /// A list or a watch. Protobuf costs the server less than half as much.
    pub(crate) fn list(kind: Kind, path: &'a str) -> Self {
        Self { accept: if protobuf::is_read(kind) { PROTOBUF_OR_JSON } else { JSON }, ..Self::get(path) }
    }
}

impl Api {
    /// Opens no connection yet, but may run a credential plugin.
    pub async fn new(options: &ConnectOptions) -> Result<Self, Error> {
        let warnings = Arc::new(Warnings::new(options.show_warning));
        let connection = Arc::new(options.connection(&warnings)?);
        // Outside any request's time limit, since a plugin may wait for the user to log in.
        connection.login().await?;
        Ok(Self {
            server: connection.config.cluster_url.to_string().trim_end_matches('/').to_owned(),
            connection,
            warnings,
            timeout: options.request_timeout.unwrap_or(REQUEST_TIMEOUT),
            observed: Arc::default(),
            dry_run: DryRun::None,
            field_manager: "taintctl".to_owned(),
        })
    }

    /// Without the path and the user that its address may have.
    pub(crate) fn host(&self) -> Option<String> {
        let url = &self.connection.config.cluster_url;
        Some(url.host()?.to_owned() + &url.port_u16().map(|port| format!(":{port}")).unwrap_or_default())
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        &self.connection.config.default_namespace
    }

    /// The user has asked to stop, so from now on a credential plugin gets only a moment.
    pub(crate) fn interrupt(&self) {
        self.connection.interrupt();
    }

    pub(crate) fn observed(&self) -> MutexGuard<'_, Observed> {
        self.observed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn list_path(&self, query: &Query, parameters: &str) -> String {
        query.path(self.observed().api_versions.get(&query.kind).unwrap_or(&query.kind.api_version()), parameters)
    }

    /// Notes and returns the version of the object in a reply. It is empty after a dry run that has sent nothing.
    pub(crate) fn note_version(&self, kind: Kind, reply: &Reply) -> String {
        let version = reply.json::<Stamped>().unwrap_or_default().metadata.resource_version;
        self.observed().versions.note(kind, &version);
        version
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Reply, Error> {
        self.call(Call::get(path)).await
    }

    /// The reply is JSON, whatever the server has sent.
    pub(crate) async fn get_list(&self, kind: Kind, path: &str) -> Result<Reply, Error> {
        self.call(Call::list(kind, path)).await
    }

    /// A JSON merge patch, which replaces lists whole.
    pub(crate) async fn patch(&self, path: &str, patch: &Value) -> Result<Reply, Error> {
        self.write(Method::PATCH, path, MERGE_PATCH, patch).await
    }

    /// A strategic merge patch, which merges conditions by their type.
    pub(crate) async fn patch_status(&self, path: &str, patch: &Value) -> Result<Reply, Error> {
        self.write(Method::PATCH, &format!("{path}/status"), STRATEGIC_PATCH, patch).await
    }

    pub(crate) async fn post(&self, path: &str, object: &Value) -> Result<Reply, Error> {
        self.write(Method::POST, path, JSON, object).await
    }

    /// A dry run must be named in `options`, since the server then ignores the query.
    pub(crate) async fn delete(&self, path: &str, options: &Value) -> Result<Reply, Error> {
        self.write(Method::DELETE, path, JSON, options).await
    }

    async fn write(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Reply, Error> {
        let dry_run = match self.dry_run {
            DryRun::None => "",
            DryRun::Server => "&dryRun=All",
            DryRun::Client => return Ok(Reply { body: b"null".into() }),
        };
        let path = format!("{path}?fieldManager={}{dry_run}", escaped(&self.field_manager));
        let call = Call { method, path: &path, accept: JSON, content_type, body: body.to_string().into() };
        self.call(call).await.map_err(Error::of_write)
    }

    async fn call(&self, call: Call<'_>) -> Result<Reply, Error> {
        let exchange = async { Ok(Reply { body: self.read(self.open(call).await?).await? }) };
        self.within(self.timeout, exchange).await
    }

    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::time::timeout(limit, work).await.map_err(|_| {
            let awaited = if self.connection.is_logging_in() { "credentials" } else { "answer" };
            self.unreachable(format!("no {awaited} within {}", span(limit)))
        })?
    }

    /// Sends a request, and returns as soon as a successful answer begins.
    pub(crate) async fn open(&self, call: Call<'_>) -> Result<Response<Body>, Error> {
        let Call { method, path, accept, content_type, body } = call;
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(ACCEPT, accept)
            .header(CONTENT_TYPE, content_type)
            .header(USER_AGENT, concat!("taintctl/", env!("CARGO_PKG_VERSION")))
            .body(body)
            .map_err(|error| Error::Config(format!("cannot ask for {path}: {error}")))?;
        let response = self.connection.send(&request).await?.map_err(|error| self.failed(&error))?;
        self.warnings.show_from(response.headers());
        if let Some(date) = header(&response, DATE).and_then(|date| jiff::fmt::rfc2822::parse(date).ok()) {
            self.note_date(Time::from_millis(date.timestamp().as_millisecond()));
        }
        self.observed().has_answered = true;
        let is_warming_up = self.observed().last_outage.is_some_and(|outage| outage.elapsed() < WARM_UP);
        match response.status().as_u16() {
            200..300 => Ok(response),
            401 | 403 if is_warming_up => {
                Err(Error::Unreachable { server: self.server.clone(), cause: "it is still starting".to_owned() })
            }
            401 => Err(Error::Unauthorized { server: self.server.clone() }),
            code => {
                let wait =
                    header(&response, RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
                match self.read(response).await {
                    // The code says enough.
                    Err(Error::Unreadable { .. }) => Err(refused(code, wait, &[])),
                    body => Err(refused(code, wait, &body?)),
                }
            }
        }
    }

    async fn read(&self, mut response: Response<Body>) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        while self.read_more(response.body_mut(), &mut bytes).await? {}
        if !is_protobuf(&response) {
            return Ok(bytes);
        }
        protobuf::to_json(&bytes).map_err(|cause| Error::Unreadable { what: "answer".to_owned(), cause })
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
        causes.find_map(|cause| cause.downcast_ref()).map_or_else(|| self.unreachable(cause_of(error)), provider_error)
    }

    fn unreachable(&self, cause: String) -> Error {
        self.observed().last_outage = Some(Instant::now());
        Error::Unreachable { server: self.server.clone(), cause }
    }
}

pub(crate) fn is_protobuf(response: &Response<Body>) -> bool {
    header(response, CONTENT_TYPE).is_some_and(|it| it.starts_with(protobuf::MEDIA_TYPE))
}

fn header(response: &Response<Body>, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}
