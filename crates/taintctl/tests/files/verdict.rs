//! `hazards`, `reliesOn`, `totalSeconds`, and the headline that goes by them.

use taintctl_testbed::objects::{budget, daemon_set, deployment};

use super::*;

fn web(on: &[&str], spec: Value) -> Vec<Value> {
    [nodes("a b c"), running(deployment("web", on.len() as u32, spec), on)].concat()
}

/// Also asserts that `safe`, and the exit code under `--safe`, go by the hazards.
#[track_caller]
fn assert_hazards(command: &str, cluster: &[Value], expected: &[&str]) {
    let ran = ask(&format!("plan {command} --safe"), cluster);
    assert_eq!(hazards(&ran.json()), expected, "{command}");
    assert_eq!(ran.ended((!expected.is_empty()).into(), &[]).json()["safe"], expected.is_empty());
}

#[test]
fn an_outage_is_a_fall_to_none_of_a_workload_that_wants_two() {
    assert_hazards("fail a", &web(&["a", "a"], json!({})), &["outage Deployment web"]);
    assert_hazards("fail a", &web(&["a", "b"], json!({})), &[]);
    assert_hazards("fail a", &web(&["a"], json!({})), &[]);
}

#[test]
fn a_safe_drain_avoids_an_outage_by_pacing() {
    let cluster = web(&["a", "a", "a"], json!({}));
    assert_eq!(hazards(&ask("plan drain a", &cluster).ended(0, &[]).json()), ["outage Deployment web"]);
    assert_hazards("drain a", &cluster, &[]);
    assert_eq!(rows(&ask("plan drain a --safe", &cluster).json()["workloads"], &["leastReady"]), ["2"]);
}

#[test]
fn with_no_downtime_a_single_replica_that_cannot_be_surged_is_an_outage() {
    let recreated = merged(deployment("web", 1, json!({})), json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let cluster = [nodes("a b"), running(recreated, &["a"])].concat();
    assert_hazards("drain a", &cluster, &[]);
    assert_hazards("drain a --no-downtime", &cluster, &["outage Deployment web", "refused Deployment web"]);
}

#[test]
fn a_pod_that_nothing_recreates_is_lost_unless_it_is_a_daemon_sets_or_forced() {
    let cluster =
        [nodes("a b"), vec![on("a", "bare", json!({}))], running(daemon_set("agent", json!({})), &["a"])].concat();
    assert_hazards("taint nodes a x:NoExecute", &cluster, &["lost Pod bare"]);
    assert_hazards("drain a --ignore-daemonsets --force", &cluster, &[]);
}

#[test]
fn a_budget_is_broken_by_a_taint_and_blocks_a_drain() {
    let keeping =
        |ready: u32| [web(&["a", "b"], json!({})), vec![budget("web", json!({"minAvailable": ready}))]].concat();
    assert_hazards("taint nodes a x:NoExecute", &keeping(2), &["budget PodDisruptionBudget web"]);
    assert_hazards("drain a", &keeping(2), &["blocked Deployment web"]);
    assert_hazards("taint nodes a x:NoExecute", &keeping(1), &[]);
    assert_hazards("drain a", &keeping(1), &[]);
}

#[test]
fn a_replacement_is_pending_or_returns() {
    assert_hazards("drain a", &web(&["a"], json!({"nodeSelector": {"pool": "a"}})), &["pending Deployment web"]);
    assert_hazards("drain a", &web(&["a"], tolerating(json!([{"operator": "Exists"}]))), &["returns Deployment web"]);
}

#[test]
fn a_kind_that_could_not_be_read_is_unknown_only_where_it_matters() {
    let plan = |node: &str| {
        let annotations = json!({"taintctl.dev/snapshot": "1", "taintctl.dev/forbidden": "poddisruptionbudgets"});
        let items = web(&["a"], json!({}));
        let list =
            json!({"apiVersion": "v1", "kind": "List", "metadata": {"annotations": annotations}, "items": items});
        run(&mut taintctl(&format!("plan drain {node} --safe -f - -o json")), list.to_string().as_bytes())
    };
    assert_eq!(rows(&plan("a").ended(1, &[]).json()["hazards"], &["reason", "kind"]), ["unknown PodDisruptionBudget"]);
    assert_eq!(plan("b").ended(0, &[]).json()["hazards"], json!([]));
}

#[test]
fn the_worst_hazard_comes_first_in_the_list_and_in_the_headline() {
    let cluster = [web(&["a", "a"], json!({"nodeSelector": {"pool": "a"}})), vec![on("a", "bare", json!({}))]].concat();
    let command = "taint nodes a x:NoExecute";
    assert_hazards(command, &cluster, &["outage Deployment web", "lost Pod bare", "pending Deployment web"]);
    let text = text(command, &cluster);
    assert!(text.contains("Not safe: Deployment default/web would have no ready replica, 1 running pod"), "{text}");
}

#[test]
fn another_scheduler_is_relied_on_and_is_no_hazard() {
    let cluster = web(&["a"], json!({"schedulerName": "batch"}));
    let relies_on =
        |node: &str| rows(&ask(&format!("plan drain {node}"), &cluster).json()["reliesOn"], &["what", "name"]);
    assert_eq!((relies_on("a"), relies_on("b").len()), (vec!["scheduler batch".to_owned()], 0));
    assert_hazards("drain a", &cluster, &[]);
    let text = text("drain a", &web(&["a", "b"], json!({"schedulerName": "batch"})));
    assert!(text.contains("Safe if scheduler batch places the new pods of Deployment default/web"), "{text}");
}

#[test]
fn total_seconds_is_when_the_last_thing_happens() {
    let total =
        |command: &str, cluster: &[Value]| ask(&format!("plan {command}"), cluster).json()["totalSeconds"].clone();
    let cluster = web(&["a", "a"], tolerating(json!([timed("x", 60)])));
    assert_eq!(total("drain b", &cluster), 0);
    assert_eq!(total("drain a --assume-start 20s --assume-stop 3s", &cluster), 20);
    assert_eq!(total("drain a --assume-start 2s --assume-stop 7s", &cluster), 7);
    assert_eq!(total("drain a --assume-start 20s --safe", &cluster), 40);
    assert_eq!(total("taint nodes a x:NoExecute x:NoSchedule --assume-start 20s", &cluster), 80);
}

#[test]
fn the_headline_of_a_forced_drain_owns_up_to_the_lost_pod() {
    let text = text("drain a --force", &[nodes("a b"), vec![on("a", "bare", json!({}))]].concat());
    let (headline, section) = text.split_once("Lost permanently").unwrap_or_else(|| panic!("{text}"));
    assert!(headline.contains("Take care: 1 running pod would be lost permanently under --force."), "{text}");
    assert!(section.contains("default/bare") && !text.contains("no pod is lost"), "{text}");
}

#[test]
fn a_namespace_does_not_hide_evictions_from_the_heading() {
    let web = running(deployment("web", 3, json!({})), &["a", "a", "b"])
        .into_iter()
        .map(|it| taintctl_testbed::objects::within("team", it));
    let cluster = [nodes("a b"), web.collect()].concat();
    assert!(text("drain a -n shop", &cluster).starts_with("Draining a would evict 2 pods (2 in other namespaces)."));
}
