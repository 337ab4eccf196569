//! Follows some objects for as long as it is kept: a list, then a watch, with every recovery that takes.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use taintctl_core::api::intern::Interner;
use taintctl_core::api::{Object, Unreadable};
use taintctl_core::ops::Refusal;
use taintctl_manifest::{Page, decode_item, decode_items, decode_page};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::{Api, JSON};
use crate::error::{Error, refused};
use crate::list::{FirstPage, each_page};
use crate::query::{Query, escaped};
use crate::retry::Retries;
use crate::unreadable::Unreadables;

/// The server ends each watch after this long, with a bookmark just before. Few balancers cut a connection sooner.
const WATCH_SECONDS: u64 = 25;
/// A connection that is silent for this long is dead.
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS + 10);
/// A view counts as current for this long while its watch is being opened again.
const RESUME_LIMIT: Duration = Duration::from_secs(5);
/// A watch that ends sooner, and has brought nothing, has failed.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const BETWEEN_WATCHES: Duration = Duration::from_millis(10);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Between tries, once a single request would have been given up.
const LONG_OUTAGE_PAUSE: Duration = Duration::from_secs(3);

pub(crate) enum Event<T> {
    /// All that there is now, in place of whatever was known.
    Listed(Vec<T>),
    Changed(T),
    Removed(T),
    /// What was known of this object no longer holds.
    LeftOut(Unreadable),
    /// The view is stale until the next `Listed`. It keeps trying.
    Lost(Error),
}

/// A model type that can be watched.
pub(crate) trait Watched: Sized + Send + 'static {
    fn of(object: Object) -> Option<Self>;
}

macro_rules! watched {
    ($($name:ident),*) => {$(
        impl Watched for taintctl_core::api::$name {
            fn of(object: Object) -> Option<Self> {
                if let Object::$name(it) = object { Some(it) } else { None }
            }
        }
    )*};
}

watched!(Node, Pod, Budget, Workload, Namespace, RuntimeClass, DedicatedPool);

impl Watched for Object {
    fn of(object: Object) -> Option<Self> {
        Some(object)
    }
}

pub(crate) struct Watch<T> {
    events: mpsc::Receiver<Event<T>>,
    task: JoinHandle<()>,
}

impl<T: Watched> Watch<T> {
    /// For an operation. Where RBAC forbids a watch, it polls. It is lost while an object would be left out.
    pub(crate) fn start(api: &Api, query: Query, interner: &Arc<Interner>) -> Self {
        Self::follow(api, query, interner, Purpose::Operation)
    }

    /// For a server, whose objects are too many to poll, so a forbidden watch is a lost one. No object stops it.
    pub(crate) fn for_server(api: &Api, query: Query, interner: &Arc<Interner>, unreadable: &Unreadables) -> Self {
        Self::follow(api, query, interner, Purpose::Server(unreadable.clone()))
    }

    fn follow(api: &Api, query: Query, interner: &Arc<Interner>, purpose: Purpose) -> Self {
        let (sender, events) = mpsc::channel(1024);
        let follower = Follower { api: api.clone(), query, interner: Arc::clone(interner), purpose, sender };
        Self { events, task: tokio::spawn(follower.run()) }
    }

    pub(crate) async fn next(&mut self) -> Event<T> {
        self.events.recv().await.expect("the follower runs until it is aborted")
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Everything that `query` selects now, and the version to watch it from.
pub(crate) async fn list<T: Watched>(api: &Api, query: &Query, interner: &Interner) -> Result<(Vec<T>, String), Error> {
    let mut all = Vec::new();
    let last = each_page(api, query, FirstPage::Once, |reply| {
        decode_page(interner, &reply.body, |object| all.extend(T::of(object)))
    })
    .await?;
    Ok((all, version_of(last)?))
}

fn version_of(last: Page) -> Result<String, Error> {
    last.resource_version.ok_or_else(|| Refusal::new(Refusal::GONE, "the list took too long").into())
}

enum Purpose {
    Operation,
    Server(Unreadables),
}

struct Follower<T> {
    api: Api,
    query: Query,
    interner: Arc<Interner>,
    purpose: Purpose,
    sender: mpsc::Sender<Event<T>>,
}

#[derive(Deserialize)]
struct Notice<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stamped {
    metadata: Stamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stamp {
    namespace: String,
    name: String,
    resource_version: String,
}

impl<T: Watched> Follower<T> {
    async fn run(self) {
        let (mut relists, mut may_watch) = (Retries::new(), true);
        loop {
            let error = match self.list().await {
                Err(error) => error,
                Ok((all, version)) => {
                    self.send(Event::Listed(all)).await;
                    if !may_watch {
                        relists = Retries::new();
                        sleep(POLL_INTERVAL).await;
                        continue;
                    }
                    let error = self.watch_from(version, &mut relists).await;
                    if matches!(self.purpose, Purpose::Operation) && error.status() == Some(Refusal::FORBIDDEN) {
                        may_watch = false;
                        continue;
                    }
                    error
                }
            };
            self.send(Event::Lost(error.clone())).await;
            if relists.wait_after(&self.api, error).await.is_err() {
                sleep(LONG_OUTAGE_PAUSE).await;
            }
        }
    }

    async fn list(&self) -> Result<(Vec<T>, String), Error> {
        let Purpose::Server(unreadables) = &self.purpose else {
            return list(&self.api, &self.query, &self.interner).await;
        };
        let (mut all, mut unreadable) = (Vec::new(), Vec::new());
        let last = each_page(&self.api, &self.query, FirstPage::Once, |reply| {
            decode_items(&self.interner, &reply.body, |item| {
                all.extend(item.object.and_then(T::of));
                unreadable.extend(item.unreadable);
            })
        })
        .await?;
        unreadables.listed(self.query.kind, unreadable);
        Ok((all, version_of(last)?))
    }

    async fn send(&self, event: Event<T>) {
        // The receiver is gone only when this task is about to be aborted.
        self.sender.send(event).await.ok();
    }

    /// Goes on from one watch to the next, which misses no event, until that has failed for too long.
    async fn watch_from(&self, mut version: String, relists: &mut Retries) -> Error {
        // When to give up, and the waits until then.
        let mut trouble: Option<(Instant, Retries)> = None;
        let mut time_to_open = SILENCE_LIMIT;
        loop {
            let before = version.clone();
            let (lasted, outcome) = self.watch_once(&mut version, time_to_open).await;
            let is_plain_end = matches!(outcome, Ok(()) | Err(Error::Unreachable { .. }));
            if version != before || (is_plain_end && lasted >= SHORTEST_WATCH) {
                (trouble, *relists) = (None, Retries::new());
                if is_plain_end {
                    time_to_open = if outcome.is_ok() { SILENCE_LIMIT } else { RESUME_LIMIT };
                    sleep(BETWEEN_WATCHES).await;
                    continue;
                }
            }
            let error = outcome.err().unwrap_or_else(|| self.unreadable("it ends as soon as it is opened"));
            if !(is_plain_end || error.is_transient()) {
                return error;
            }
            let (limit, retries) = trouble.get_or_insert_with(|| (Instant::now() + RESUME_LIMIT, Retries::new()));
            if !matches!(timeout_at(*limit, retries.wait_after(&self.api, error.clone())).await, Ok(Ok(()))) {
                return error;
            }
            time_to_open = RESUME_LIMIT;
        }
    }

    /// Also returns how long the watch was open.
    async fn watch_once(&self, version: &mut String, time_to_open: Duration) -> (Duration, Result<(), Error>) {
        let more = format!(
            "watch=1&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            escaped(version)
        );
        let path = self.query.path(&more);
        match self.api.within(time_to_open, self.api.open(Method::GET, &path, JSON, Vec::new())).await {
            Err(error) => (Duration::ZERO, Err(error)),
            Ok(response) => {
                let opened = Instant::now();
                let outcome = self.read_events(response.into_body(), version).await;
                (opened.elapsed(), outcome)
            }
        }
    }

    async fn read_events(&self, mut body: kube::client::Body, version: &mut String) -> Result<(), Error> {
        let mut buffer = Vec::new();
        while self.api.within(SILENCE_LIMIT, self.api.read_more(&mut body, &mut buffer)).await? {
            let complete = buffer.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
            for line in String::from_utf8_lossy(&buffer[..complete]).lines() {
                if let Some(event) = self.decode(line, version)? {
                    self.send(event).await;
                }
            }
            buffer.drain(..complete);
        }
        Ok(())
    }

    fn decode(&self, line: &str, version: &mut String) -> Result<Option<Event<T>>, Error> {
        let notice: Notice<'_> = serde_json::from_str(line).map_err(|error| self.unreadable(error))?;
        let json = notice.object.get();
        if notice.r#type == "ERROR" {
            let status: Status = serde_json::from_str(json).map_err(|error| self.unreadable(error))?;
            return Err(refused(status.code, None, json.as_bytes()));
        }
        let Stamped { metadata } = serde_json::from_str(json).map_err(|error| self.unreadable(error))?;
        let event = match notice.r#type {
            "BOOKMARK" => None,
            other => self.event(json, &metadata, other == "DELETED").map_err(|cause| self.unreadable(cause))?,
        };
        *version = metadata.resource_version;
        Ok(event)
    }

    fn event(&self, json: &str, stamp: &Stamp, is_deleted: bool) -> Result<Option<Event<T>>, String> {
        let item = decode_item(&self.interner, self.query.kind, json)?;
        if let Purpose::Server(unreadables) = &self.purpose {
            match item.unreadable.clone().filter(|_| !is_deleted) {
                Some(unreadable) => unreadables.add(unreadable),
                None => unreadables.remove(self.query.kind, &stamp.namespace, &stamp.name),
            }
            if item.object.is_none() {
                return Ok(item.unreadable.map(Event::LeftOut));
            }
        }
        Ok(T::of(item.required()?).map(if is_deleted { Event::Removed } else { Event::Changed }))
    }

    fn unreadable(&self, cause: impl ToString) -> Error {
        Error::Unreadable { what: format!("watch of {}", self.query.kind.resource()), cause: cause.to_string() }
    }
}
