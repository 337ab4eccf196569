//! `--respect-pdb` where a budget allows nothing.

use super::*;

/// Ready pods on node `a`, under a budget that refuses every eviction.
fn hold(plane: &ControlPlane, pods: usize, tolerated: &str) {
    let status =
        json!({"observedGeneration": 1, "disruptionsAllowed": 0, "desiredHealthy": pods, "currentHealthy": pods});
    plane.api.plant(&merged(budget("held", json!({"maxUnavailable": 0})), json!({"status": status})));
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    for number in 0..pods {
        let held = pod("held", json!({"nodeName": "a", "tolerations": tolerating(tolerated)}));
        plane.api.plant(&merged(held, json!({"metadata": {"name": format!("held-{number}")}, "status": status})));
    }
}

#[test]
fn held_pods_do_not_keep_others_waiting() {
    let plane = bare_plane("a b");
    hold(&plane, 20, "");
    place(&plane, "free", "b", "");
    let deletions = Deletions::record(&plane);
    let flags = format!("{ALONE} --respect-pdb --max-evictions-per-second 0.1");
    let controller = Running::start(&plane, "controller", &flags);
    taint(&plane, "a", "repair");
    controller.says("cannot evict yet");
    deletions.not_before("free", taint(&plane, "b", "repair"), 0);
    assert_eq!(deletions.names(), ["free"]);
}

#[test]
fn a_pod_that_is_long_overdue_still_waits_for_its_budget() {
    let plane = bare_plane("a");
    hold(&plane, 1, "repair=3600");
    let deletions = Deletions::record(&plane);
    let _controller = Running::start(&plane, "controller", &format!("{ALONE} --respect-pdb --pdb-deadline 2s"));
    taint(&plane, "a", "repair");
    wait_for_stamp(&plane, "a");
    pause(4);
    let (edit, shortened) =
        (json!([{"op": "add", "path": "/spec/tolerations/0/tolerationSeconds", "value": 1}]), Instant::now());
    kubectl(&plane, &format!("patch pod held-0 --type=json -p {edit}")).ended(0, &[]);
    deletions.not_before("held-0", shortened, 2);
    wait_for_event(&plane, "held-0", "Warning TaintEvictionHeldByBudget");
}
