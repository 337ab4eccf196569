//! `--safe` judges the cluster as it is at each step.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn a_loop_of_taints_is_refused_because_running_countdowns_count() {
    let (plane, kubelets) = cluster("a b c", "taint-eviction-controller", &[], Pace::default());
    let toleration = json!({"key": "k", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 8});
    let spec = merged(apart("web", "kubernetes.io/hostname"), json!({"tolerations": [toleration]}));
    deploy(&plane, &deployment("web", 3, spec), 3);
    protect(&plane, &budget("web", json!({"minAvailable": 2})));
    for spare in ["d", "e", "f"] {
        plane.api.plant(&node(spare, json!({})));
        // Replacements stay starting, so the answers hold however slowly the loop runs.
        kubelets.silence(spare);
    }
    let taint = |node: &str| format!("taint nodes {node} k:NoSchedule k:NoExecute --safe");
    for node in ["b", "c"] {
        act(&plane, &format!("plan {}", taint(node))).ended(0, &[]);
    }

    let (first, deletions) = (pods_on(&plane, "a"), Deletions::record(&plane));
    act(&plane, &taint("a")).ended(0, &[]);
    for node in ["b", "c"] {
        act(&plane, &taint(node)).ended(1, &["--safe refuses", "1 PodDisruptionBudget would be broken"]);
        assert_eq!(node_of(&plane, node)["spec"]["taints"], Value::Null);
    }
    wait_until("the countdown to end", || !deletions.names().is_empty());
    assert_eq!(deletions.names(), first);
}

#[test]
fn a_drain_judges_again_before_each_node() {
    let (plane, _kubelets) = cluster("a", "", &[], Pace::default());
    deploy(&plane, &deployment("web", 1, json!({})), 1);
    plane.api.plant(&node("b", json!({"disk": "ssd"})));
    deploy(&plane, &deployment("db", 1, json!({"nodeSelector": {"disk": "ssd"}})), 1);
    let spare = plane.api.plant(&node("spare", json!({"disk": "ssd"})));
    let is_held = Arc::new(AtomicBool::new(true));
    let held = Arc::clone(&is_held);
    let _webhook =
        Webhook::start(&plane, ("CREATE", "pods/eviction"), move |_| held.load(Ordering::SeqCst).then_some(429));
    let db = pods_on(&plane, "b");

    let drain = Running::start(&plane, "drain", "drain a b --safe");
    drain.says("will retry");
    plane.api.patch(&path_of(&spare), &json!({"metadata": {"labels": {"disk": null}}}));
    is_held.store(false, Ordering::SeqCst);
    drain.outcome().ended(1, &["node/a drained", "--safe refuses to go on: 1 new pod would not start"]);
    assert_eq!((pods_on(&plane, "a").len(), pods_on(&plane, "b")), (0, db));
}

#[test]
fn a_safe_taint_that_is_interrupted_on_its_way_is_still_reported() {
    let (plane, _kubelets) = cluster("a", "", &[], Pace::default());
    deploy(&plane, &deployment("web", 1, json!({})), 1);
    plane.api.plant(&node("b", json!({})));
    let proxy = Proxy::start(&plane, |request| match String::from_utf8_lossy(&request.body).contains("NoExecute") {
        true => Fault::DelayReply(Duration::from_secs(2)),
        false => Fault::None,
    });
    let taint = Running::through(&proxy, &plane, "taint", "taint nodes a x:NoExecute --safe");
    wait_until("the taint", || node_of(&plane, "a")["spec"]["taints"].is_array());
    taint.signal("INT");
    taint.outcome().ended(1, &["node/a tainted", "interrupted"]);
}
