//! Rolls beside a kubectl loop and beside Ganeti's hroller. Needs hroller.
//!
//! `cargo bench --bench roll [-- live|crowded|rounds|full]`

mod live;
mod rounds;

use std::fs::{self};
use std::process::Command;

use fastrand::Rng;
use serde_json::{Value, json};
use taintctl_testbed::objects::{budget, cpu, deployment, node, running};

const TAINTCTL: &str = env!("CARGO_BIN_EXE_taintctl");

fn folder() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// The forecast for a roll of all nodes, which must be safe.
fn forecast(objects: &[Value], flags: &str) -> Value {
    let folder = folder();
    let file = folder.path().join("cluster.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();
    let mut command = Command::new(TAINTCTL);
    let output = command.args(["plan", "roll", "--all", "-o", "json", "-f"]).arg(file).args(flags.split(' ')).output();
    let plan: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(plan["hazards"], json!([]));
    plan
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

/// 100 nodes whose CPU is 80% requested, by Deployments of several sizes.
fn full() {
    const MILLICORES_PER_NODE: u32 = 12_800;
    let rng = &mut Rng::with_seed(1);
    let names: Vec<_> = (0..100).map(|number| format!("node-{number}")).collect();
    let mut objects: Vec<_> = names.iter().map(|name| node(name, json!({}))).collect();
    let (mut used, mut pods) = (vec![0; names.len()], 0);
    while used.iter().sum::<u32>() < MILLICORES_PER_NODE * 100 {
        let (name, replicas, size) = (format!("app-{pods}"), rng.u32(2..=10), [100, 250, 500, 1000][rng.usize(..4)]);
        let place = |_| {
            let emptiest = (0..names.len()).min_by_key(|&node| used[node] + rng.u32(..1000)).unwrap();
            used[emptiest] += size;
            names[emptiest].as_str()
        };
        let nodes: Vec<_> = (0..replicas).map(place).collect();
        objects.extend(running(deployment(&name, replicas, cpu(&format!("{size}m"))), &nodes));
        objects.push(budget(&name, json!({"maxUnavailable": 1})));
        pods += replicas;
    }
    let plan = forecast(&objects, "--max-unavailable 100% --canary 0 --assume-maintenance 10m");
    println!(
        "100 nodes, 80% full: {:.2} maintenances long, {:.2} moves a pod",
        number(&plan["totalSeconds"]) / 600.0,
        number(&plan["moves"]) / f64::from(pods)
    );
}

fn main() {
    let asked: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts =
        [("live", live::compare as fn()), ("crowded", live::crowded), ("rounds", rounds::compare), ("full", full)];
    for (name, part) in parts {
        if asked.is_empty() || asked.iter().any(|word| word == name) {
            part();
        }
    }
}
