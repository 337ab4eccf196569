//! Asks the real scheduler which nodes pass all its filters.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::http::Server;
use crate::{Client, ControlPlane, path_of, wait_for};

/// A scheduler whose last filter notes the nodes that are left and refuses them all, so that no pod is ever bound.
pub struct Extender {
    feasible: Arc<Mutex<HashMap<String, Vec<String>>>>,
    _server: Server,
}

impl Extender {
    pub fn start_scheduler(plane: &ControlPlane) -> Self {
        let feasible: Arc<Mutex<HashMap<_, _>>> = Arc::default();
        let seen = Arc::clone(&feasible);
        let server = Server::start(move |request| {
            let asked: Value = serde_json::from_slice(&request.body).expect("the scheduler sends JSON");
            let mut nodes: Vec<String> = serde_json::from_value(asked["NodeNames"].clone()).expect("node names");
            nodes.sort();
            seen.lock().unwrap().insert(asked["Pod"]["metadata"]["uid"].to_string(), nodes);
            (200, br#"{"NodeNames": []}"#.into())
        });
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": plane.kubeconfig("system"), "qps": 1000, "burst": 1000},
            "leaderElection": {"leaderElect": false},
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
            "extenders": [{"urlPrefix": server.url(), "filterVerb": "filter", "nodeCacheCapable": true}],
        });
        let config = plane.write("scheduler.json", &config.to_string());
        plane.spawn("kube-scheduler", &[&format!("--config={}", config.display()), "--secure-port=0"]);
        Self { feasible, _server: server }
    }

    /// The nodes that `pod` could be bound to now.
    pub fn feasible_nodes(&self, api: &Client, pod: &Value) -> Vec<String> {
        let (uid, path) = (api.create(pod)["metadata"]["uid"].to_string(), path_of(pod));
        wait_for("the scheduler's verdict", || api.get(&path)["status"]["conditions"].get(0).cloned());
        api.delete(&path);
        self.feasible.lock().unwrap().remove(&uid).unwrap_or_default()
    }
}
