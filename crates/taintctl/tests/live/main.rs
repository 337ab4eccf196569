//! The commands against a real control plane, which is the judge.

mod autoscalers;
#[path = "../common/mod.rs"]
mod common;
mod comparison;
mod compatibility;
mod connecting;
mod controller;
mod devices;
mod drain;
mod drain_flags;
mod faults;
mod fix;
mod forecasts;
mod gateway;
mod install;
mod lagging;
mod last_look;
mod leftovers;
mod new_nodes;
mod placement;
mod protobuf;
mod reading;
mod recipes;
mod rehearsals;
mod roll;
mod safe;
mod surge;
mod surviving;
mod terminal;
mod webhook;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use common::{Ran, plain, rows, run, taintctl};
use serde_json::{Value, json};
use taintctl_testbed::objects::*;
use taintctl_testbed::*;

const PODS: &str = "/api/v1/namespaces/default/pods";

fn ask_as(plane: &ControlPlane, user: &str, arguments: &str) -> Ran {
    run(taintctl(arguments).env("KUBECONFIG", plane.kubeconfig(user)), b"")
}

#[track_caller]
fn ask(plane: &ControlPlane, arguments: &str) -> Value {
    ask_as(plane, "admin", &format!("{arguments} -o json")).json()
}

fn kubectl(plane: &ControlPlane, arguments: &str) -> Ran {
    run(plane.kubectl().args(arguments.split_whitespace()), b"")
}

/// Seeds for the random tests. `TAINTCTL_SEEDS=100..200` tries others.
fn seeds() -> std::ops::Range<u64> {
    let asked = std::env::var("TAINTCTL_SEEDS").unwrap_or_else(|_| "1..3".to_owned());
    let (first, end) = asked.split_once("..").expect("FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

/// A plane with the workload controllers, these `more`, a scheduler, kubelets and these nodes.
fn cluster(nodes: &str, more: &str, flags: &[&str], pace: Pace) -> (ControlPlane, Kubelets) {
    populate(ControlPlane::start(&[]), nodes, more, flags, pace)
}

fn populate(plane: ControlPlane, nodes: &str, more: &str, flags: &[&str], pace: Pace) -> (ControlPlane, Kubelets) {
    plane.start_controllers(
        format!("{WORKLOAD_CONTROLLERS},{more}").trim_end_matches(','),
        &[&UNTHROTTLED, flags].concat(),
    );
    plane.start_scheduler();
    nodes.split_whitespace().for_each(|name| _ = plane.api.plant(&node(name, json!({}))));
    let kubelets = Kubelets::start(&plane.api, pace);
    (plane, kubelets)
}

fn name_of(object: &Value) -> String {
    plain(&object["metadata"]["name"])
}

fn pods_of(plane: &ControlPlane, app: &str) -> Vec<Value> {
    plane.api.list(&format!("{PODS}?labelSelector=app%3D{app}"))
}

/// Creates a workload, and waits until it has this many ready pods.
fn deploy(plane: &ControlPlane, workload: &Value, ready: usize) {
    let app = name_of(&plane.api.create(workload));
    wait_until(&format!("{ready} pods of {app}"), || {
        pods_of(plane, &app).iter().filter(|pod| is_ready(pod)).count() == ready
    });
}

/// Creates a budget, and waits until the disruption controller has counted its pods.
fn protect(plane: &ControlPlane, budget: &Value) {
    plane.api.create(budget);
    wait_until("the budget's status", || plane.api.get(&path_of(budget))["status"]["observedGeneration"] == 1);
}

/// When the deletion of each pod began. A later pod of the same name does not count.
#[derive(Clone)]
struct Deletions(Arc<Mutex<BTreeMap<String, Instant>>>);

impl Deletions {
    fn record(plane: &ControlPlane) -> Self {
        let (deletions, known) = (Self(Arc::default()), plane.api.list("/api/v1/pods"));
        let seen = deletions.clone();
        plane.api.watch("/api/v1/pods", move |event, pod| {
            let is_known = known.iter().any(|old| old["metadata"]["uid"] == pod["metadata"]["uid"]);
            if is_known && (event == "DELETED" || pod["metadata"]["deletionTimestamp"].is_string()) {
                seen.0.lock().unwrap().entry(name_of(pod)).or_insert_with(Instant::now);
            }
        });
        deletions
    }

    fn times(&self) -> BTreeMap<String, Instant> {
        self.0.lock().unwrap().clone()
    }

    fn names(&self) -> Vec<String> {
        self.times().into_keys().collect()
    }
}

fn act(plane: &ControlPlane, arguments: &str) -> Ran {
    ask_as(plane, "admin", arguments)
}

/// A run of taintctl that the test goes on beside. It ends with the plane at the latest.
struct Running<'a> {
    plane: &'a ControlPlane,
    name: String,
    id: u32,
}

impl<'a> Running<'a> {
    fn start(plane: &'a ControlPlane, name: &str, arguments: &str) -> Self {
        Self::with_kubeconfig(plane, name, arguments, &plane.kubeconfig("admin"))
    }

    fn through(proxy: &Proxy, plane: &'a ControlPlane, name: &str, arguments: &str) -> Self {
        Self::with_kubeconfig(plane, name, arguments, &proxy.reroute(plane.kubeconfig("admin")))
    }

    fn with_kubeconfig(plane: &'a ControlPlane, name: &str, arguments: &str, kubeconfig: &std::path::Path) -> Self {
        let id = plane.adopt(name, taintctl(arguments).env("KUBECONFIG", kubeconfig));
        Self { plane, name: name.to_owned(), id }
    }

    #[track_caller]
    fn says(&self, words: &str) {
        wait_until(&format!("{} to say {words:?}", self.name), || self.plane.log(&self.name).contains(words));
    }

    fn signal(&self, signal: &str) {
        let sent = std::process::Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.id)]).status();
        assert!(sent.unwrap().success());
    }

    /// Waits for its end. Both of its streams are in `stderr`.
    fn outcome(self) -> Ran {
        let code = wait_for(&format!("{} to end", self.name), || self.plane.exit_code(&self.name));
        Ran { code, stdout: String::new(), stderr: self.plane.log(&self.name) }
    }
}

fn node_of(plane: &ControlPlane, name: &str) -> Value {
    plane.api.get(&format!("/api/v1/nodes/{name}"))
}

fn pods_on(plane: &ControlPlane, node: &str) -> Vec<String> {
    plane.api.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}")).iter().map(name_of).collect()
}

/// `DrainInProgress` and `Drained`, with `-` for one that is absent.
fn drain_conditions(plane: &ControlPlane, node: &str) -> String {
    let all = rows(&node_of(plane, node)["status"]["conditions"], &["type", "status"]);
    ["DrainInProgress ", "Drained "]
        .map(|kind| all.iter().find_map(|row| row.strip_prefix(kind)).unwrap_or("-"))
        .join(" ")
}

/// A pod that is bound to `node` and that a controller seems to own.
fn owned(name: &str, node: &str, kind: &str) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true});
    merged(pod(name, json!({"nodeName": node})), json!({"metadata": {"ownerReferences": [owner]}}))
}

/// Defines a custom kind that takes any fields, and waits until it is served.
fn install_kind(plane: &ControlPlane, api_version: &str, kind: &str, scope: &str) {
    let ((group, version), plural) = (api_version.split_once('/').unwrap(), format!("{}s", kind.to_lowercase()));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    plane.api.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"plural": plural, "kind": kind},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    }));
    let paths = [format!("/apis/{api_version}"), format!("/apis/{api_version}/{plural}")];
    wait_until("the CRD to be served", || paths.iter().all(|path| plane.api.call("GET", path, None).is_ok()));
}
