//! Does a kubelet's part for every node: reports pods ready, finishes their deletion, and sends heartbeats.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::Client;

/// A pod with this label runs, but never becomes ready.
pub const NEVER_READY: &str = "never-ready";
const WORKERS: usize = 4;
/// How soon an idle worker notices that the plane is gone.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

/// How long pods take to start and to stop.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub start: Duration,
    pub stop: Duration,
}

struct Chore {
    node: String,
    method: &'static str,
    path: String,
    body: Value,
}

#[derive(Default)]
struct State {
    chores: BTreeMap<(Instant, usize), Chore>,
    silent: HashSet<String>,
    paces: HashMap<String, Pace>,
}

#[derive(Clone)]
pub struct Kubelets {
    api: Client,
    state: Arc<Mutex<State>>,
    chore_added: Arc<Condvar>,
}

impl Kubelets {
    pub fn start(api: &Client, pace: Pace) -> Self {
        let kubelets = Self { api: api.clone(), state: Arc::default(), chore_added: Arc::default() };
        let chore_added = Arc::clone(&kubelets.chore_added);
        let (state, mut taken) = (Arc::clone(&kubelets.state), HashSet::new());
        api.watch("/api/v1/pods", move |event, pod| {
            let mut state = state.lock().unwrap();
            let pace = pod["spec"]["nodeName"].as_str().and_then(|node| state.paces.get(node)).copied().unwrap_or(pace);
            let Some((wait, chore)) = chore_for(pod, pace).filter(|_| event != "DELETED") else { return };
            if taken.insert((
                pod["metadata"]["uid"].to_string(),
                chore.method,
                chore.body["status"]["phase"].to_string(),
            )) {
                state.chores.insert((Instant::now() + wait, taken.len()), chore);
                chore_added.notify_all();
            }
        });
        for worker in std::iter::repeat_n(kubelets.clone(), WORKERS) {
            std::thread::spawn(move || worker.work());
        }
        kubelets
    }

    fn work(&self) {
        while !self.api.is_stopped() {
            let mut state = self.state.lock().unwrap();
            let next_due = state.chores.first_key_value().map(|((due, _), _)| *due);
            let wait = next_due.map_or(LONGEST_SLEEP, |due| due.saturating_duration_since(Instant::now()));
            if !wait.is_zero() {
                drop(self.chore_added.wait_timeout(state, wait.min(LONGEST_SLEEP)).unwrap());
                continue;
            }
            let ((_, number), chore) = state.chores.pop_first().expect("a chore is due");
            if state.silent.contains(&chore.node) {
                continue;
            }
            drop(state);
            if self
                .api
                .call(chore.method, &chore.path, Some(&chore.body))
                .is_err_and(|it| matches!(it.code, 0 | 401 | 403 | 429 | 500..))
            {
                self.state.lock().unwrap().chores.insert((Instant::now() + Duration::from_millis(200), number), chore);
                self.chore_added.notify_all();
            }
        }
    }

    /// Keeps every node's Lease fresh, which only the node lifecycle controller cares about.
    pub fn send_heartbeats(&self) {
        let kubelets = self.clone();
        std::thread::spawn(move || {
            while let Ok(nodes) = kubelets.api.call("GET", "/api/v1/nodes", None) {
                for name in
                    nodes["items"].as_array().into_iter().flatten().filter_map(|node| node["metadata"]["name"].as_str())
                {
                    if !kubelets.state.lock().unwrap().silent.contains(name) {
                        renew_lease(&kubelets.api, name);
                    }
                }
                std::thread::sleep(Duration::from_millis(250));
            }
        });
    }

    /// Gives one node a pace of its own.
    pub fn set_pace(&self, node: &str, pace: Pace) {
        self.state.lock().unwrap().paces.insert(node.to_owned(), pace);
    }

    /// Takes back `silence`. What was due meanwhile stays undone.
    pub fn revive(&self, node: &str) {
        self.state.lock().unwrap().silent.remove(node);
    }

    /// The node's kubelet does nothing from now on.
    pub fn silence(&self, node: &str) {
        self.state.lock().unwrap().silent.insert(node.to_owned());
    }
}

pub(crate) fn renew_lease(api: &Client, node: &str) {
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": node, "namespace": "kube-node-lease"},
        "spec": {"renewTime": format!("{:.6}", jiff::Timestamp::now())},
    });
    api.call("PATCH", &crate::path_of(&lease), Some(&lease)).or_else(|_| api.try_create(&lease)).ok();
}

fn chore_for(pod: &Value, pace: Pace) -> Option<(Duration, Chore)> {
    let (metadata, node) = (&pod["metadata"], pod["spec"]["nodeName"].as_str()?.to_owned());
    let path = format!("/api/v1/namespaces/{}/pods/{}", metadata["namespace"].as_str()?, metadata["name"].as_str()?);
    let is_deleted = metadata["deletionTimestamp"].is_string();
    // The Job controller can wait for a pod's last phase.
    if is_deleted && metadata["ownerReferences"][0]["kind"] == "Job" && pod["status"]["phase"] == "Running" {
        let body = json!({"metadata": {"uid": metadata["uid"]}, "status": {"phase": "Failed"}});
        return Some((pace.stop, Chore { node, method: "PATCH", path: format!("{path}/status"), body }));
    }
    if is_deleted {
        let body = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}});
        return Some((pace.stop, Chore { node, method: "DELETE", path, body }));
    }
    let ready = if metadata["labels"][NEVER_READY].is_null() { "True" } else { "False" };
    let mut conditions = pod["status"]["conditions"].as_array().cloned().unwrap_or_default();
    conditions.push(json!({"type": "Ready", "status": ready, "lastTransitionTime": format!("{:.0}", jiff::Timestamp::now() + pace.start)}));
    // kubectl's READY column counts these.
    let running = |it: &Value| json!({"name": it["name"], "containerID": metadata["uid"], "ready": ready == "True", "state": {"running": {}}});
    let containers = Vec::from_iter(pod["spec"]["containers"].as_array()?.iter().map(running));
    // A pod without an address is no endpoint. This one is reserved for examples.
    let status =
        json!({"phase": "Running", "podIP": "192.0.2.1", "conditions": conditions, "containerStatuses": containers});
    let body = json!({"metadata": {"uid": metadata["uid"]}, "status": status});
    (pod["status"]["phase"] == "Pending")
        .then_some((pace.start, Chore { node, method: "PATCH", path: format!("{path}/status"), body }))
}
