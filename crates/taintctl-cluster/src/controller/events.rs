//! Kubernetes Events, sent from a bounded queue that gives way to evictions.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::Duration;

use serde_json::json;
use taintctl_core::api::time::Time;
use taintctl_core::api::{Kind, Uid};
use taintctl_core::ops::controller::PodName;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::Metrics;
use crate::api::Api;
use crate::clock::api_time;
use crate::error::Error;
use crate::query::escaped;

const QUEUE_LENGTH: usize = 20_000;
/// Under evictions that never pause, an event still goes after this long.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_MESSAGE: usize = 1000;
/// The reason and source of Kubernetes' own controller, which alerts and dashboards select by.
pub(super) const EVICTION: &str = "TaintManagerEviction";
const EVICTION_SOURCE: &str = "taint-eviction-controller";

pub(super) struct Event {
    pub(super) kind: Kind,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: Option<Uid>,
    pub(super) is_warning: bool,
    pub(super) reason: &'static str,
    pub(super) message: String,
}

impl Event {
    pub(super) fn on_pod(pod: &PodName, reason: &'static str, message: String) -> Self {
        let (namespace, name) = (pod.namespace.to_string(), pod.name.to_string());
        Self { kind: Kind::Pod, namespace, name, uid: Some(pod.uid.clone()), is_warning: false, reason, message }
    }
}

type Queued = (Event, Time, Instant);

pub(super) struct Events<'a> {
    api: &'a Api,
    metrics: &'a Metrics,
    queue: mpsc::Sender<Queued>,
    /// Set while evictions are in flight.
    pub(super) gives_way: Cell<bool>,
}

impl<'a> Events<'a> {
    pub(super) fn new(api: &'a Api, metrics: &'a Metrics) -> (Self, mpsc::Receiver<Queued>) {
        let (queue, queued) = mpsc::channel(QUEUE_LENGTH);
        (Self { api, metrics, queue, gives_way: Cell::new(false) }, queued)
    }

    pub(super) fn record(&self, event: Event) {
        if self.queue.try_send((event, self.api.now(), Instant::now())).is_err() {
            self.metrics.dropped_events.inc();
        }
    }

    pub(super) async fn send_all(&self, mut queued: mpsc::Receiver<Queued>) -> Infallible {
        loop {
            let (event, at, recorded) = queued.recv().await.expect("this holds the sender");
            while self.gives_way.get() && recorded.elapsed() < LONGEST_WAIT {
                sleep(Duration::from_millis(50)).await;
            }
            if self.send(&event, at).await.is_err() {
                self.metrics.dropped_events.inc();
            }
        }
    }

    async fn send(&self, event: &Event, at: Time) -> Result<(), Error> {
        let Event { kind, namespace, name, .. } = event;
        let source = if event.reason == EVICTION { EVICTION_SOURCE } else { "taintctl" };
        let uid = event.uid.as_ref().map(Uid::to_string);
        let body = json!({
            "metadata": {"name": format!("{}.{:x}", name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.']), fastrand::u64(..))},
            "involvedObject": {"apiVersion": kind.api_version(), "kind": kind.name(), "namespace": namespace, "name": name, "uid": uid},
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": event.message[..event.message.floor_char_boundary(LONGEST_MESSAGE)],
            "source": {"component": source},
            "reportingComponent": source,
            "firstTimestamp": api_time(at),
            "lastTimestamp": api_time(at),
            "count": 1,
        });
        // The API server takes events about an object without a namespace only in this one.
        let home = if namespace.is_empty() { "default" } else { namespace };
        let path = format!("/api/v1/namespaces/{}/events", escaped(home));
        self.api.retrying(Error::is_transient, || self.api.post(&path, &body)).await.map(drop)
    }
}
