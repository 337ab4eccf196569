//! The commands on files, with no cluster.

mod admission;
mod budget_advice;
mod check;
mod ci;
#[path = "../common/mod.rs"]
mod common;
mod dependencies;
mod devices;
mod docs;
mod drain_flags;
mod evidence;
mod explain;
mod fix;
mod full_pools;
mod jobs;
mod lasting_harm;
mod left_behind;
mod managed_upgrades;
mod new_nodes;
mod operators;
mod order;
mod other_controllers;
mod output;
mod owners;
mod pending;
mod plan;
mod pool_taints;
mod pools;
mod preemption;
mod reading;
mod release;
mod repositories;
mod roll;
mod rollouts;
mod spread;
mod steering;
mod survive;
mod times;
mod unknowns;
mod verdict;
mod volumes;
mod why;

use common::{Ran, plain, rows, run, taintctl};
use serde_json::{Value, json};
use taintctl_testbed::objects::{cpu, merged, node, pod, running};

const EXAMPLE: &str = include_str!("../../../../examples/cluster.yaml");
const NOW: &str = "2026-03-02T12:00:00Z";

fn ask(arguments: &str, objects: &[Value]) -> Ran {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    run(&mut taintctl(&format!("{arguments} -f - -o json --now {NOW}")), list.to_string().as_bytes())
}

/// A node in the pool that its name begins with, with taints written as for kubectl.
fn tainted(name: &str, taints: &str) -> Value {
    let taint = |written: &str| {
        let (pair, effect) = written.split_once(':').unwrap();
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        json!({"key": key, "value": value, "effect": effect})
    };
    let taints: Value = taints.split_whitespace().map(taint).collect();
    merged(node(name, json!({"pool": name.split('-').next()})), json!({"spec": {"taints": taints}}))
}

fn tolerating(tolerations: Value) -> Value {
    json!({"tolerations": tolerations})
}

fn timed(key: &str, seconds: i64) -> Value {
    json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds})
}

fn nodes(names: &str) -> Vec<Value> {
    names.split_whitespace().map(|name| tainted(name, "")).collect()
}

fn evictions(plan: &Value) -> Vec<String> {
    rows(&plan["evictions"], &["pod", "afterSeconds", "replacement"])
}

fn on(node: &str, name: &str, spec: Value) -> Value {
    pod(name, merged(spec, json!({"nodeName": node})))
}

fn apply(changes: &[Value], cluster: &[Value]) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, json!(changes).to_string()).unwrap();
    ask(&format!("plan apply {}", file.path().display()), cluster).json()
}

/// What `check` finds under one rule.
fn found(rule: &str, objects: &[Value]) -> Value {
    let answer = ask("check", objects).json();
    answer["findings"].as_array().unwrap().iter().filter(|finding| finding["rule"] == rule).cloned().collect()
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(plain(text).contains(words), "no {words:?} in {text}");
}

fn hazards(plan: &Value) -> Vec<String> {
    rows(&plan["hazards"], &["reason", "kind", "name"])
}

/// Asserts that the plan has one hazard, for this reason and with these words.
#[track_caller]
fn assert_only_hazard(plan: &Value, reason: &str, words: &str) {
    let found = rows(&plan["hazards"], &["reason", "message"]);
    assert!(matches!(&found[..], [only] if only.starts_with(reason) && only.contains(words)), "{found:?}");
}

fn plan(arguments: &str, cluster: &[Value]) -> Value {
    ask(&format!("plan {arguments}"), cluster).json()
}

fn text(command: &str, cluster: &[Value]) -> String {
    let ran = run(&mut taintctl(&format!("plan {command} -f -")), json!(cluster).to_string().as_bytes());
    ran.ended(0, &[]).stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn relied_on(plan: &Value) -> Vec<String> {
    rows(&plan["reliesOn"], &["what", "name"])
}

#[track_caller]
fn assert_caveat(answer: &Value, words: &[&str]) {
    let has_all = |caveat: &Value| words.iter().all(|word| plain(caveat).contains(word));
    assert!(
        answer["caveats"].as_array().unwrap().iter().any(has_all),
        "no caveat with {words:?}: {}",
        answer["caveats"]
    );
}
