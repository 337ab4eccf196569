//! Requests to one API server.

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
use taintctl_core::ops::RETRY_LIMIT;

use crate::connect::{ConnectOptions, client, credentials_error};
use crate::error::{Error, refused, root_cause};

/// A little more than the server's own limit for one request, so that only a dead connection reaches it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);
/// A server that has just started again refuses everyone until it has loaded its roles.
const WARM_UP: Duration = Duration::from_secs(10);
pub(crate) const CONCURRENT_READS: usize = 8;
pub(crate) const JSON: &str = "application/json";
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
struct Observed {
    /// The server's clock, which its answers give to the second, and when it read so.
    date: Option<(Time, Instant)>,
    last_outage: Option<Instant>,
}

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    server: String,
    timeout: Duration,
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

impl Api {
    /// Opens no connection yet, but may run a credential plugin.
    pub async fn new(options: &ConnectOptions) -> Result<Self, Error> {
        let config = options.config().await?;
        Ok(Self {
            server: config.cluster_url.to_string().trim_end_matches('/').to_owned(),
            client: client(config)?,
            timeout: options.request_timeout.unwrap_or(REQUEST_TIMEOUT),
            observed: Arc::default(),
            dry_run: DryRun::None,
            field_manager: "taintctl".to_owned(),
        })
    }

    /// The namespace of the kubeconfig's context.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// The time by the server's clock, once it has answered. It is up to a second behind, and never ahead.
    pub fn now(&self) -> Time {
        self.observed().date.map_or_else(local_time, |(date, then)| date + then.elapsed())
    }

    /// The time, and how far behind the server's it may be. This machine's finer clock is used if the server's agrees.
    pub(crate) async fn reference_time(&self) -> Result<(Time, Duration), Error> {
        const PRECISION: Duration = Duration::from_secs(1);
        let asked = Instant::now();
        self.get("/version").await?;
        let (server, local, lag) = (self.now(), local_time(), PRECISION + asked.elapsed());
        Ok(if (server..=server + lag).contains(&local) { (local, Duration::ZERO) } else { (server, lag) })
    }

    fn observed(&self) -> MutexGuard<'_, Observed> {
        self.observed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Reply, Error> {
        self.call(Method::GET, path, JSON, Vec::new()).await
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
        self.call(method, &path, content_type, body.to_string().into()).await
    }

    async fn call(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<Reply, Error> {
        let exchange = async {
            let response = self.open(method, path, content_type, body).await?;
            Ok(Reply { body: self.read(response.into_body()).await? })
        };
        self.within(self.timeout, exchange).await
    }

    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        tokio::time::timeout(limit, work)
            .await
            .map_err(|_| self.unreachable(format!("no answer within {}", span(limit))))?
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
        if let Some(date) = header(&response, DATE).and_then(|date| jiff::fmt::rfc2822::parse(date).ok()) {
            self.note_date(Time::from_millis(date.timestamp().as_millisecond()));
        }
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
                Err(refused(code, wait, &self.read(response.into_body()).await?))
            }
        }
    }

    /// Each date is a lower bound. One far below the best so far means that a clock was set.
    fn note_date(&self, date: Time) {
        let mut observed = self.observed();
        let best = observed.date.map(|(best, then)| best + then.elapsed());
        if best.is_none_or(|best| date > best || best.since(date) > self.timeout) {
            observed.date = Some((date, Instant::now()));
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
        self.observed().last_outage = Some(Instant::now());
        Error::Unreachable { server: self.server.clone(), cause }
    }
}

fn local_time() -> Time {
    Time::from_millis(jiff::Timestamp::now().as_millisecond())
}

fn header(response: &Response<Body>, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// Repeats a request while `is_worth_it` holds for its error, for a bounded time. The waits are random, so that rival
/// writers fall out of step.
pub(crate) async fn retrying<T, E>(
    is_worth_it: impl Fn(&E) -> bool,
    mut request: impl AsyncFnMut() -> Result<T, E>,
) -> Result<T, E> {
    let (began, mut longest_millis) = (Instant::now(), 20);
    loop {
        match request().await {
            Err(error) if is_worth_it(&error) && began.elapsed() < RETRY_LIMIT => {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..longest_millis))).await;
                longest_millis = (longest_millis * 2).min(1000);
            }
            result => return result,
        }
    }
}

/// Some objects of one kind.
#[derive(Clone)]
pub(crate) struct Query {
    pub(crate) kind: Kind,
    namespace: Option<String>,
    selectors: String,
}

impl Query {
    pub(crate) fn all(kind: Kind) -> Self {
        Self { kind, namespace: None, selectors: String::new() }
    }

    pub(crate) fn pods_on(node: &str) -> Self {
        Self::all(Kind::Pod).with_field("spec.nodeName", node)
    }

    pub(crate) fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    pub(crate) fn with_field(self, field: &str, value: &str) -> Self {
        Self { selectors: format!("{}&fieldSelector={field}%3D{}", self.selectors, escaped(value)), ..self }
    }

    pub(crate) fn with_labels(self, selector: impl ToString) -> Self {
        Self { selectors: format!("{}&labelSelector={}", self.selectors, escaped(&selector.to_string())), ..self }
    }

    pub(crate) fn path(&self, parameters: &str) -> String {
        format!("{}?{parameters}{}", collection(self.kind, self.namespace.as_deref()), self.selectors)
    }
}

fn collection(kind: Kind, namespace: Option<&str>) -> String {
    let root = if kind.api_version().contains('/') { "apis" } else { "api" };
    let scope = namespace.map(|namespace| format!("/namespaces/{}", escaped(namespace))).unwrap_or_default();
    format!("/{root}/{}{scope}/{}", kind.api_version(), kind.resource())
}

/// The path of one object. `namespace` is empty for a kind that has none.
pub(crate) fn path_of(kind: Kind, (namespace, name): (&str, &str)) -> String {
    format!("{}/{}", collection(kind, kind.is_namespaced().then_some(namespace)), escaped(name))
}

/// Text made safe for one segment of a path, or for a query's value.
pub(crate) fn escaped(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}

/// A time as the API writes it, rounded down to the second. A huge toleration ends in the year 9999.
pub(crate) fn api_time(time: Time) -> String {
    format!("{:.0}", jiff::Timestamp::from_second(time.millis().div_euclid(1000)).unwrap_or(jiff::Timestamp::MAX))
}
