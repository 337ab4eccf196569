//! `plan roll --allow-pending`.

use taintctl_testbed::objects::{budget, deployment, job};

use super::*;

/// More than half of a node.
const LARGE: &str = "5";

fn pool(names: &str) -> Vec<Value> {
    let size = json!({"status": {"allocatable": {"cpu": "8"}}});
    nodes(names).into_iter().map(|node| merged(node, size.clone())).collect()
}

fn models(on: &[&str], rule: Value) -> Vec<Value> {
    [running(deployment("model", on.len() as u32, cpu(LARGE)), on), vec![budget("model", rule)]].concat()
}

fn skipped(plan: &Value) -> Vec<String> {
    rows(&plan["skipped"], &["node", "reason"])
}

#[test]
fn a_pod_with_no_room_elsewhere_waits_for_its_node_while_its_budget_holds() {
    let cluster = [pool("a b c"), models(&["a", "b", "c"], json!({"maxUnavailable": 1}))].concat();
    assert_eq!(skipped(&plan("roll --all", &cluster)), ["a pending", "b pending", "c pending"]);
    let plan = plan("roll --all --allow-pending --max-unavailable 3 --canary 0", &cluster);
    assert_eq!(
        (&plan["safe"], rows(&plan["workloads"], &["leastReady", "readyAfter"])),
        (&json!(true), vec!["2 3".to_owned()])
    );
    assert_eq!(plan["steps"].as_array().unwrap().len(), 3);
}

#[test]
fn as_many_nodes_of_a_full_pool_are_out_as_the_budget_allows() {
    let names = ["a", "b", "c", "d", "e", "f"];
    let cluster = [pool(&names.join(" ")), models(&names, json!({"maxUnavailable": 2}))].concat();
    let plan = plan("roll --all --allow-pending --max-unavailable 6 --canary 0", &cluster);
    assert_eq!(
        (&plan["safe"], rows(&plan["workloads"], &["leastReady", "readyAfter"])),
        (&json!(true), vec!["4 6".to_owned()])
    );
}

#[test]
fn no_pod_waits_for_room_against_its_budget_or_its_pace() {
    let guarded = [pool("a b"), models(&["a", "b"], json!({"minAvailable": 2}))].concat();
    assert_eq!(skipped(&plan("roll --all --allow-pending", &guarded)), ["a budget", "b budget"]);
    // Its rollout takes one of the four down at a time, and each node has two.
    let paced = [pool("a b"), running(deployment("web", 4, cpu("4")), &["a", "a", "b", "b"])].concat();
    assert_eq!(skipped(&plan("roll --all --allow-pending", &paced)), ["a refused", "b refused"]);
}

#[test]
fn no_pod_waits_for_room_that_a_backlog_would_take_and_no_job_does() {
    let cluster = [pool("a b"), models(&["a", "b"], json!({"maxUnavailable": 1})), vec![pod("queued", cpu(LARGE))]];
    assert_eq!(skipped(&plan("roll --all --allow-pending", &cluster.concat())), ["a pending", "b pending"]);
    let training =
        [pool("a b"), running(job("training", json!({"template": {"spec": cpu(LARGE)}})), &["a", "b"])].concat();
    assert_eq!(skipped(&plan("roll a --allow-pending", &training)), ["a pending"]);
}

#[test]
fn the_plan_offers_it_only_where_it_would_help() {
    let offers = |rule| {
        let cluster = [pool("a b"), models(&["a", "b"], rule)].concat();
        rows(&plan("roll --all", &cluster)["remedies"], &["flag", "nodes"])
    };
    assert_eq!(offers(json!({"maxUnavailable": 1})), ["--allow-pending a,b"]);
    assert_eq!(offers(json!({"minAvailable": 2})), [""; 0]);
}
