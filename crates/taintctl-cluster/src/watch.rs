//! Follows some objects for as long as it is kept: a list, then a watch, with every recovery that takes.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use taintctl_core::api::intern::Interner;
use taintctl_core::api::{Kind, Object};
use taintctl_core::ops::Refusal;
use taintctl_manifest::{decode_object, decode_page};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::api::{Api, JSON};
use crate::error::{Error, refused};
use crate::list::{FirstPage, each_page};
use crate::query::{Query, escaped};

/// The server ends each watch after this long, so a connection that is silent for much longer is dead.
const WATCH_SECONDS: u64 = 50;
const SILENCE_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS + 10);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(2);

pub(crate) enum Event<T> {
    /// All that there is now, in place of whatever was known.
    Listed(Vec<T>),
    Changed(T),
    Removed(T),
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
    /// Where RBAC forbids a watch, it polls.
    pub(crate) fn start(api: &Api, query: Query, interner: &Arc<Interner>) -> Self {
        Self::follow(api, query, interner, true)
    }

    /// For a whole cluster's objects, which are too many to poll. A forbidden watch is a lost one.
    pub(crate) fn without_polling(api: &Api, query: Query, interner: &Arc<Interner>) -> Self {
        Self::follow(api, query, interner, false)
    }

    fn follow(api: &Api, query: Query, interner: &Arc<Interner>, may_poll: bool) -> Self {
        let (sender, events) = mpsc::channel(1024);
        let follower = Follower { api: api.clone(), query, interner: Arc::clone(interner), sender };
        Self { events, task: tokio::spawn(follower.run(may_poll)) }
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
    let mixed = || Error::from(Refusal::new(Refusal::GONE, "the list took too long"));
    Ok((all, last.resource_version.ok_or_else(mixed)?))
}

struct Follower<T> {
    api: Api,
    query: Query,
    interner: Arc<Interner>,
    sender: mpsc::Sender<Event<T>>,
}

#[derive(Deserialize)]
struct Notice<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stamp {
    code: u16,
    metadata: Option<Box<Stamp>>,
    resource_version: String,
}

impl<T: Watched> Follower<T> {
    async fn run(self, may_poll: bool) {
        let (mut backoff, mut may_watch) = (FIRST_BACKOFF, true);
        loop {
            let error = match list(&self.api, &self.query, &self.interner).await {
                Err(error) => error,
                Ok((all, version)) => {
                    self.send(Event::Listed(all)).await;
                    if !may_watch {
                        tokio::time::sleep(POLL_INTERVAL).await;
                        continue;
                    }
                    match self.watch_from(version, &mut backoff).await {
                        error if may_poll && error.status() == Some(403) => {
                            may_watch = false;
                            continue;
                        }
                        error => error,
                    }
                }
            };
            self.send(Event::Lost(error)).await;
            tokio::time::sleep(backoff).await;
            backoff = (backoff * 2).min(LONGEST_BACKOFF);
        }
    }

    async fn send(&self, event: Event<T>) {
        // The receiver is gone only when this task is about to be aborted.
        self.sender.send(event).await.ok();
    }

    /// Goes on from one watch to the next, as a server that drops a slow reader requires.
    async fn watch_from(&self, mut version: String, backoff: &mut Duration) -> Error {
        loop {
            if let Err(error) = self.watch_once(&mut version).await {
                return error;
            }
            *backoff = FIRST_BACKOFF;
            tokio::time::sleep(FIRST_BACKOFF / 10).await;
        }
    }

    async fn watch_once(&self, version: &mut String) -> Result<(), Error> {
        let more = format!(
            "watch=1&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            escaped(version)
        );
        let path = self.query.path(&more);
        let opened = self.api.within(SILENCE_LIMIT, self.api.open(Method::GET, &path, JSON, Vec::new())).await?;
        let (mut body, mut buffer) = (opened.into_body(), Vec::new());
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
        let kind: Kind = self.query.kind;
        let unreadable = |cause: String| Error::Unreadable { what: format!("watch of {}", kind.resource()), cause };
        let notice: Notice<'_> = serde_json::from_str(line).map_err(|error| unreadable(error.to_string()))?;
        let json = notice.object.get();
        let stamp: Stamp = serde_json::from_str(json).map_err(|error| unreadable(error.to_string()))?;
        let event = match notice.r#type {
            "ERROR" => return Err(refused(stamp.code, None, json.as_bytes())),
            "BOOKMARK" => None,
            "DELETED" => T::of(decode_object(&self.interner, kind, json).map_err(unreadable)?).map(Event::Removed),
            _ => T::of(decode_object(&self.interner, kind, json).map_err(unreadable)?).map(Event::Changed),
        };
        *version = stamp.metadata.unwrap_or_default().resource_version;
        Ok(event)
    }
}
