//! The webhook with 5,000 nodes and 100 pools: reviews a second, latency, and what it adds to creating a pod.
//!
//! `cargo bench --bench webhook`

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use taintctl_testbed::objects::{merged, namespace, node, pod, pool, within};
use taintctl_testbed::{Connection, ControlPlane, chart, dump, wait_until};

const CONNECTIONS: usize = 8;
const RUN: Duration = Duration::from_secs(12);
const CREATIONS: usize = 500;

/// A route, a review, and words that its answer must have.
type Case = (&'static str, String, &'static str);

/// Whole pods as Deployments make them: steered, let in, refused by every pool, and ruled out by a selector.
fn cases() -> Vec<Case> {
    let mut sample = Value::Null;
    dump::objects(dump::EVEN, 50, |object| {
        if object["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet" {
            sample = object;
        }
    });
    let sample =
        merged(sample, json!({"spec": {"nodeName": null, "nodeSelector": null, "affinity": null}, "status": null}));
    let review = |namespace: &str, spec: Value| {
        let object = within(namespace, merged(sample.clone(), json!({"spec": spec})));
        let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
        json!({"request": {"uid": "1", "kind": kind, "namespace": namespace, "operation": "CREATE", "object": object}})
            .to_string()
    };
    let wildcard = json!({"tolerations": [{"operator": "Exists"}]});
    let of_pool = |name: String| {
        let own = json!({"tolerations": [{"key": "dedicated", "value": name}]});
        [
            ("/mutate", review(&name, json!({})), "\"patch\""),
            ("/validate", review(&name, own), "\"allowed\":true"),
            ("/validate", review("default", wildcard.clone()), "97 more pools"),
            (
                "/validate",
                review("default", merged(wildcard.clone(), json!({"nodeSelector": {"pool": "other"}}))),
                "\"allowed\":true",
            ),
        ]
    };
    (0..100).flat_map(|number| of_pool(format!("team-{number}"))).collect()
}

/// Sorted latencies. At a fixed rate each counts from when its request was due, so that a stall cannot hide.
fn load(plane: &ControlPlane, port: u16, cases: &[Case], rate: Option<u32>) -> Vec<Duration> {
    let began = Instant::now() + Duration::from_millis(200);
    let send = |lane: usize| {
        let (mut connection, mut latencies) = (Connection::open(port, &plane.identity.authority).unwrap(), Vec::new());
        connection.post(cases[0].0, &cases[0].1).unwrap();
        for number in (lane..).step_by(CONNECTIONS) {
            let due = rate.map_or(Instant::now().max(began), |rate| began + Duration::from_secs(number as u64) / rate);
            if due > began + RUN {
                break;
            }
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            let (route, review, expected) = &cases[(number / CONNECTIONS + lane) % cases.len()];
            let (_, answer) = connection.post(route, review).unwrap();
            latencies.push(due.elapsed());
            assert!(answer.contains(expected), "{answer}");
        }
        latencies
    };
    let mut all: Vec<_> = std::thread::scope(|scope| {
        let lanes: Vec<_> = (0..CONNECTIONS).map(|lane| scope.spawn(move || send(lane))).collect();
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    all.sort();
    all
}

fn percentile(sorted: &[Duration], percent: usize) -> f64 {
    sorted[sorted.len() * percent / 100].as_secs_f64() * 1000.0
}

/// The median milliseconds to create an ordinary pod, and a member's.
fn creation_times(plane: &ControlPlane, round: &str) -> [f64; 2] {
    std::thread::sleep(Duration::from_secs(5));
    ["default", "team-0"].map(|namespace| {
        let create = |number| {
            let (object, began) = (within(namespace, pod(&format!("{round}-{number}"), json!({}))), Instant::now());
            plane.api.create(&object);
            began.elapsed()
        };
        let mut times: Vec<_> = (0..CREATIONS).map(create).collect();
        times.sort();
        percentile(&times, 50)
    })
}

fn main() {
    let plane = ControlPlane::start(&[]);
    chart::install(&plane, "image.tag=any");
    for name in (0..100).map(|number| format!("team-{number}")) {
        plane.api.create(&namespace(&name));
        plane.api.create(&pool(&name, json!({})));
        let taints = json!({"spec": {"taints": [{"key": "dedicated", "value": name, "effect": "NoSchedule"}]}});
        for number in 0..50 {
            plane.api.create(&merged(node(&format!("{name}-{number}"), json!({"pool": name})), taints.clone()));
        }
    }
    let without = creation_times(&plane, "without");

    let port = chart::install_with_webhook(&plane, "");
    let mut command = Command::new(env!("CARGO_BIN_EXE_taintctl"));
    command.args(["webhook", &format!("--listen=127.0.0.1:{port}"), "--tls-cert=server.crt", "--tls-key=server.key"]);
    let process = plane
        .adopt("webhook", command.current_dir(plane.folder()).env("KUBECONFIG", chart::kubeconfig(&plane, "webhook")));
    wait_until("the webhook", || plane.log("webhook").contains("\"ready\""));
    for (who, (with, without)) in
        ["an ordinary", "a member's"].iter().zip(creation_times(&plane, "with").iter().zip(without))
    {
        println!(
            "creating {who} pod: {without:.2} ms without the webhook, {with:.2} ms with it, {:.2} times",
            with / without
        );
    }

    let cases = cases();
    let bytes = cases.iter().map(|case| case.1.len()).sum::<usize>() / cases.len();
    let reviews = load(&plane, port, &cases, None).len() as u64 / RUN.as_secs();
    println!("flat out: {reviews} reviews a second, of {bytes} bytes each");
    let paced = load(&plane, port, &cases, Some(1000));
    println!(
        "at 1,000 a second: median {:.2} ms, 99th percentile {:.2} ms",
        percentile(&paced, 50),
        percentile(&paced, 99)
    );
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let figure = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    let [peak, heap, code] = ["VmHWM:", "RssAnon:", "RssFile:"].map(figure);
    println!("peak memory: {peak}. At the end, {heap} is its own, and {code} is its code and the system's");
}
