//! A Kubernetes Event on the wire.

use serde_json::json;
use taintctl_core::api::time::Time;
use taintctl_core::api::{Kind, Uid};
use taintctl_core::ops::controller::PodName;

use crate::api::Api;
use crate::clock::api_time;
use crate::error::Error;
use crate::query::escaped;

const LONGEST_MESSAGE: usize = 1000;
/// The reason and source of Kubernetes' own controller, which alerts and dashboards select by.
pub(crate) const EVICTION: &str = "TaintManagerEviction";
const EVICTION_SOURCE: &str = "taint-eviction-controller";

pub struct Event {
    pub(crate) kind: Kind,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) uid: Option<Uid>,
    pub(crate) is_warning: bool,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Event {
    pub fn on_node(node: &str, is_warning: bool, reason: &'static str, message: String) -> Self {
        Self {
            kind: Kind::Node,
            namespace: String::new(),
            name: node.to_owned(),
            uid: None,
            is_warning,
            reason,
            message,
        }
    }

    pub(crate) fn on_pod(pod: &PodName, reason: &'static str, message: String) -> Self {
        let (namespace, name) = (pod.namespace.to_string(), pod.name.to_string());
        Self { kind: Kind::Pod, namespace, name, uid: Some(pod.uid.clone()), is_warning: false, reason, message }
    }
}

impl Api {
    pub async fn send_event(&self, event: &Event, at: Time) -> Result<(), Error> {
        let Event { kind, namespace, name, .. } = event;
        let source = if event.reason == EVICTION { EVICTION_SOURCE } else { "taintctl" };
        // A kubelet gives a node's name as its UID, and `kubectl describe` looks for that too.
        let uid = event.uid.as_ref().map(Uid::to_string).or_else(|| (*kind == Kind::Node).then(|| name.clone()));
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
        self.retrying(Error::is_transient, || self.post(&path, &body)).await.map(drop)
    }
}
