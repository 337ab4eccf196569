//! Reads a watch from a version on, and opens it again whenever it ends, without missing an event.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use http::Response;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use taintctl_core::api::Object;
use taintctl_core::api::intern::Interner;
use taintctl_core::ops::WatchEvent;
use taintctl_manifest::{decode_item, protobuf};
use tokio::time::{Instant, sleep, timeout_at};

use crate::api::{Api, Call, is_protobuf};
use crate::error::{Error, refused};
use crate::query::{Query, escaped};
use crate::retry::Retries;
use crate::unreadable::Unreadables;
use crate::versions::{Stamp, Stamped};

/// The server ends each watch after this long, with a bookmark just before. Few balancers cut a connection sooner.
const WATCH_TIME: Duration = Duration::from_secs(25);
/// A connection that is silent for this much longer is dead.
const TIME_TO_END: Duration = Duration::from_secs(10);
/// A view counts as current for this long while its watch is being opened again.
const RESUME_LIMIT: Duration = Duration::from_secs(5);
/// A watch that ends sooner, and has brought nothing, has failed.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const BETWEEN_WATCHES: Duration = Duration::from_millis(10);

/// A model type that can be watched.
pub(crate) trait Watched: TryFrom<Object> + Send + Sync + 'static {}

impl<T: TryFrom<Object> + Send + Sync + 'static> Watched for T {}

/// Where a watch's events go.
pub(crate) trait Sink<T>: Send + Sync + 'static {
    /// The watch has come to `version`. There is no event for a bookmark, or when the server has ended a watch.
    fn send(&self, event: Option<WatchEvent<T>>, version: &str) -> impl Future<Output = ()> + Send;
}

pub(crate) struct Follower<T, S> {
    pub(crate) api: Api,
    pub(crate) query: Query,
    pub(crate) interner: Arc<Interner>,
    /// Takes the objects that cannot be decoded. Without it, such an object ends the watch.
    pub(crate) unreadable: Option<Unreadables>,
    pub(crate) sink: S,
    /// How long each watch lasts.
    pub(crate) watch_time: Duration,
    model: PhantomData<T>,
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

impl<T: Watched, S: Sink<T>> Follower<T, S> {
    pub(crate) fn new(
        api: &Api,
        query: Query,
        interner: &Arc<Interner>,
        unreadable: Option<&Unreadables>,
        sink: S,
    ) -> Self {
        let (interner, unreadable) = (Arc::clone(interner), unreadable.cloned());
        Self { api: api.clone(), query, interner, unreadable, sink, watch_time: WATCH_TIME, model: PhantomData }
    }

    fn silence_limit(&self) -> Duration {
        self.watch_time + TIME_TO_END
    }

    /// Goes on from one watch to the next, which misses no event, until that has failed for too long.
    pub(crate) async fn watch_from(&self, mut version: String, relists: &mut Retries) -> Error {
        // When to give up, and the waits until then.
        let mut trouble: Option<(Instant, Retries)> = None;
        let mut time_to_open = self.silence_limit();
        loop {
            let before = version.clone();
            let (lasted, outcome) = self.watch_once(&mut version, time_to_open).await;
            let is_plain_end = matches!(outcome, Ok(()) | Err(Error::Unreachable { .. }));
            if version != before || (is_plain_end && lasted >= SHORTEST_WATCH) {
                (trouble, *relists) = (None, Retries::new());
                if is_plain_end {
                    time_to_open = if outcome.is_ok() { self.silence_limit() } else { RESUME_LIMIT };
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
            "watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            self.watch_time.as_secs(),
            escaped(version)
        );
        let path = self.api.list_path(&self.query, &more);
        match self.api.within(time_to_open, self.api.open(Call::list(self.query.kind, &path))).await {
            Err(error) => (Duration::ZERO, Err(error)),
            Ok(response) => {
                let opened = Instant::now();
                let outcome = self.read_events(response, version).await;
                (opened.elapsed(), outcome)
            }
        }
    }

    async fn read_events(&self, mut response: Response<Body>, version: &mut String) -> Result<(), Error> {
        let next_event = if is_protobuf(&response) { protobuf::event_to_json } else { next_line };
        let mut buffer = Vec::new();
        while self.api.within(self.silence_limit(), self.api.read_more(response.body_mut(), &mut buffer)).await? {
            let mut read = 0;
            while let Some((json, length)) = next_event(&buffer[read..]).map_err(|cause| self.unreadable(cause))? {
                let event = self.decode(&String::from_utf8_lossy(&json), version)?;
                self.sink.send(event, version).await;
                read += length;
            }
            buffer.drain(..read);
        }
        self.sink.send(None, version).await;
        Ok(())
    }

    fn decode(&self, line: &str, version: &mut String) -> Result<Option<WatchEvent<T>>, Error> {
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
        if event.is_some() {
            self.api.observed().versions.note(self.query.kind, &metadata.resource_version);
        }
        *version = metadata.resource_version;
        Ok(event)
    }

    fn event(&self, json: &str, stamp: &Stamp, is_deleted: bool) -> Result<Option<WatchEvent<T>>, String> {
        let item = decode_item(&self.interner, self.query.kind, json)?;
        if let Some(unreadables) = &self.unreadable {
            match item.unreadable.clone().filter(|_| !is_deleted) {
                Some(unreadable) => unreadables.add(unreadable),
                None => unreadables.remove(self.query.kind, &stamp.namespace, &stamp.name),
            }
            if item.object.is_none() {
                return Ok(item.unreadable.map(Box::new).map(WatchEvent::LeftOut));
            }
        }
        Ok(T::try_from(item.required()?).ok().map(Box::new).map(if is_deleted {
            WatchEvent::Removed
        } else {
            WatchEvent::Changed
        }))
    }

    fn unreadable(&self, cause: impl ToString) -> Error {
        Error::Unreadable { what: format!("watch of {}", self.query.kind.resource()), cause: cause.to_string() }
    }
}

/// The first event of a watch in JSON, and how many bytes it took.
fn next_line(stream: &[u8]) -> Result<Option<(Vec<u8>, usize)>, String> {
    Ok(stream.iter().position(|&byte| byte == b'\n').map(|end| (stream[..end].to_vec(), end + 1)))
}
