//! How many rounds nodes with pinned sets of three take, where the best number is known.

use std::process::Command;

use fastrand::Rng;
use serde_json::json;
use taintctl_testbed::objects::{budget, node, running_pinned};

use super::{folder, forecast, number};

/// Nodes, sets, and the best number of rounds.
const CASES: [(usize, usize, usize); 3] = [(90, 100, 3), (120, 300, 4), (200, 900, 6)];
const SEEDS: u64 = 3;

/// No set has two nodes of one of `best` groups, so that many rounds suffice. One node of each group shares a set
/// with each of the others, so no fewer do.
fn sets(nodes: usize, count: usize, best: usize, rng: &mut Rng) -> Vec<[usize; 3]> {
    let pairs = (0..best).flat_map(|a| (0..a).map(move |b| (a, b)));
    let mut sets: Vec<_> = pairs.map(|(a, b)| [a, b, (0..best).find(|&c| c != a && c != b).unwrap()]).collect();
    while sets.len() < count {
        let [a, b, c] = [(); 3].map(|()| rng.usize(..nodes));
        if a % best != b % best && b % best != c % best && a % best != c % best {
            sets.push([a, b, c]);
        }
    }
    // The names must not give the groups away.
    let mut renamed = Vec::from_iter(0..nodes);
    rng.shuffle(&mut renamed);
    sets.into_iter().map(|set| set.map(|node| renamed[node])).collect()
}

fn ours(nodes: usize, sets: &[[usize; 3]]) -> f64 {
    let names: Vec<_> = (0..nodes).map(|number| format!("n{number}")).collect();
    let mut objects: Vec<_> = names.iter().map(|name| node(name, json!({}))).collect();
    for (number, set) in sets.iter().enumerate() {
        let name = format!("set-{number}");
        objects.extend(running_pinned(&name, &set.map(|node| names[node].as_str())));
        objects.push(budget(&name, json!({"maxUnavailable": 1})));
    }
    (number(&forecast(&objects, "--max-unavailable 100% --canary 0 --assume-maintenance 1h")["totalSeconds"]) / 3600.0)
        .floor()
}

/// Each two nodes of a set are the primary and the secondary of one instance.
fn hroller(nodes: usize, sets: &[[usize; 3]]) -> usize {
    const GROUP: &str = "00000000-0000-0000-0000-000000000001";
    let mut text = format!("default|{GROUP}|preferred||\n\n");
    for node in 0..nodes {
        let role = if node == 0 { "M" } else { "N" };
        text += &format!("n{node}|1000000|0|900000|1000000|900000|64|{role}|{GROUP}|1\n");
    }
    text += "\n";
    for (number, (a, b)) in sets.iter().flat_map(|&[a, b, c]| [(a, b), (b, c), (a, c)]).enumerate() {
        text += &format!("i{number}|1|1|1|running|Y|n{a}|n{b}|drbd||1\n");
    }
    let folder = folder();
    let file = folder.path().join("cluster.data");
    std::fs::write(&file, text + "\n\n").unwrap();
    let output = Command::new("hroller").args(["--offline-maintenance", "--no-headers", "-t"]).arg(file).output();
    let output = output.expect("hroller is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).lines().count()
}

pub(super) fn compare() {
    for (nodes, count, best) in CASES {
        let clusters = Vec::from_iter((0..SEEDS).map(|seed| sets(nodes, count, best, &mut Rng::with_seed(seed))));
        let theirs = Vec::from_iter(clusters.iter().map(|sets| hroller(nodes, sets)));
        let own = Vec::from_iter(clusters.iter().map(|sets| ours(nodes, sets) as usize));
        println!("{nodes} nodes, {count} sets: at best {best} rounds, hroller {theirs:?}, taintctl {own:?}");
    }
}
