//! Drains beside kubectl, and beside the floor: only the cordons, one list and the evictions.
//!
//! `cargo bench --bench drain`

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use taintctl_testbed::objects::{budget, deployment, node};
use taintctl_testbed::{ControlPlane, Kubelets, Pace, UNTHROTTLED, WORKLOAD_CONTROLLERS, path_of, wait_until};

const PACE: Pace = Pace { start: Duration::from_millis(500), stop: Duration::from_secs(1) };
const PODS: &str = "/api/v1/namespaces/default/pods";
const SENDERS: usize = 16;

struct Scenario {
    name: &'static str,
    nodes: usize,
    pods: u32,
    has_budget: bool,
}

const SCENARIOS: [Scenario; 3] = [
    Scenario { name: "one node with 110 pods", nodes: 1, pods: 110, has_budget: false },
    Scenario { name: "10 replicas, maxUnavailable: 1", nodes: 1, pods: 10, has_budget: true },
    Scenario { name: "10 nodes of 30 pods", nodes: 10, pods: 300, has_budget: false },
];

/// Sets the scenario up on a fresh control plane, and times `drain`.
fn timed(scenario: &Scenario, drain: impl FnOnce(&ControlPlane)) -> f64 {
    let plane = ControlPlane::start(&[]);
    plane.start_controllers(WORKLOAD_CONTROLLERS, &UNTHROTTLED);
    plane.start_scheduler();
    let (api, _kubelets) = (&plane.api, Kubelets::start(&plane.api, PACE));
    (0..scenario.nodes).for_each(|number| _ = api.plant(&node(&format!("old-{number}"), json!({"pool": "old"}))));
    let web = api.create(&deployment("web", scenario.pods, json!({})));
    wait_until("the pods", || api.get(&path_of(&web))["status"]["readyReplicas"] == scenario.pods);
    (0..scenario.nodes).for_each(|number| _ = api.plant(&node(&format!("new-{number}"), json!({}))));
    if scenario.has_budget {
        let budget = api.create(&budget("web", json!({"maxUnavailable": 1})));
        wait_until("the budget", || api.get(&path_of(&budget))["status"]["disruptionsAllowed"] == 1);
    }
    std::thread::sleep(Duration::from_secs(2));

    let began = Instant::now();
    drain(&plane);
    let seconds = began.elapsed().as_secs_f64();
    assert!(api.list(PODS).iter().all(|pod| !is_on_old_node(pod)), "{} left pods behind", scenario.name);
    seconds
}

fn is_on_old_node(pod: &Value) -> bool {
    pod["spec"]["nodeName"].as_str().is_some_and(|node| node.starts_with("old-"))
}

fn floor(plane: &ControlPlane, scenario: &Scenario) {
    let api = &plane.api;
    (0..scenario.nodes)
        .for_each(|n| _ = api.patch(&format!("/api/v1/nodes/old-{n}"), &json!({"spec": {"unschedulable": true}})));
    let paths: Vec<_> =
        api.list(PODS).iter().map(|pod| format!("{PODS}/{}", pod["metadata"]["name"].as_str().unwrap())).collect();
    let evict = |path: &String| {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": path.rsplit('/').next()}});
        while api.call("POST", &format!("{path}/eviction"), Some(&eviction)).is_err() {
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    let share = if scenario.has_budget { paths.len() } else { paths.len().div_ceil(SENDERS) };
    std::thread::scope(|scope| paths.chunks(share).for_each(|share| _ = scope.spawn(|| share.iter().for_each(evict))));
    for number in 0..scenario.nodes {
        wait_until("an empty node", || {
            api.list(&format!("{PODS}?limit=1&fieldSelector=spec.nodeName%3Dold-{number}")).is_empty()
        });
    }
}

fn run(plane: &ControlPlane, mut command: Command, flags: &[&str]) {
    let output = command
        .env("KUBECONFIG", plane.kubeconfig("admin"))
        .args(["drain", "-l", "pool=old"])
        .args(flags)
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn main() {
    println!("{:<32} {:>9} {:>9} {:>9}", "", "kubectl", "floor", "taintctl");
    for scenario in &SCENARIOS {
        let kubectl = timed(scenario, |plane| run(plane, plane.kubectl(), &[]));
        let floor = timed(scenario, |plane| floor(plane, scenario));
        let ours =
            timed(scenario, |plane| run(plane, Command::new(env!("CARGO_BIN_EXE_taintctl")), &["--parallel", "10"]));
        println!(
            "{:<32} {kubectl:7.1} s {floor:7.1} s {ours:7.1} s   {:.2} times the floor",
            scenario.name,
            ours / floor
        );
    }
}
