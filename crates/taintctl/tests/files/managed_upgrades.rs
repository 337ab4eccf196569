//! `plan roll --like`.

use taintctl_testbed::objects::{budget, daemon_set, deployment, running_pinned};

use super::*;

const NODES: [&str; 3] = ["web-1", "web-2", "web-3"];

fn pool(more: Vec<Value>) -> Vec<Value> {
    [nodes(&NODES.join(" ")), running(daemon_set("agent", json!({})), &NODES), more].concat()
}

fn like(flags: &str, cluster: &[Value]) -> Value {
    plan(&format!("roll --all --assume-node-start 100s --like {flags}"), cluster)
}

fn kept_on(node: &str) -> Vec<Value> {
    [running(deployment("kept", 1, json!({})), &[node]), vec![budget("kept", json!({"minAvailable": 1}))]].concat()
}

#[test]
fn the_surge_gives_a_full_pool_room_and_sets_the_pace() {
    let cluster = pool(running(deployment("web", 3, cpu("15")), &NODES));
    let starts = |flags| {
        let plan = like(flags, &cluster);
        assert_eq!((&plan["hazards"], &plan["newPods"]), (&json!([]), &json!([])), "{flags}");
        format!("{}; {} moves", rows(&plan["steps"], &["startSeconds"]).join(" "), plan["moves"])
    };
    assert_eq!(starts("gke"), "100 205 310; 3 moves");
    // These two end by draining the nodes that they have too many.
    assert_eq!(starts("aks --max-surge 50%"), "100 100 205; 5 moves");
    assert_eq!(starts("eks"), "100 165 265; 5 moves");
}

#[test]
fn eks_and_aks_fail_on_the_node_whose_budget_holds() {
    for (cloud, words) in
        [("eks", "after 15m the upgrade fails with PodEvictionFailure"), ("aks", "after 30m the upgrade stops")]
    {
        let plan = ask(&format!("plan roll --all --like {cloud}"), &pool(kept_on("web-2"))).ended(1, &[]).json();
        assert_eq!(rows(&plan["skipped"], &["node", "reason"]), ["web-2 budget", "web-3 refused"]);
        assert_says(&plan["skipped"][0]["message"], &format!("{words}; pod default/kept-0: PDB kept"));
    }
}

#[test]
fn gke_breaks_the_budget_after_an_hour() {
    let plan = like("gke", &pool(kept_on("web-3")));
    assert_eq!((rows(&plan["forced"], &["node"]), &plan["skipped"]), (vec!["web-3".to_owned()], &json!([])));
    assert_eq!(hazards(&plan), ["budget PodDisruptionBudget kept"]);
    assert_eq!(evictions(&plan), ["kept-0 3900 placed"]);
}

#[test]
fn a_cloud_does_not_pace_and_keeps_no_local_volume() {
    let together = running(deployment("web", 2, json!({})), &["web-1", "web-1"]);
    assert_eq!(hazards(&like("aks", &pool(together))), ["outage Deployment web"]);
    let expected = ["outage StatefulSet db", "pending StatefulSet db"];
    assert_eq!(hazards(&like("gke", &pool(running_pinned("db", &NODES[..2])))), expected);
}
