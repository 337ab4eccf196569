//! Success means that the node is empty, whatever happens while the drain waits.

use super::*;

#[test]
fn what_happens_during_wait_ready_is_seen() {
    let (plane, _kubelets) = cluster("a", "", &[], Pace::default());
    deploy(&plane, &deployment("web", 1, json!({})), 1);
    let waiting = Running::start(&plane, "arrival", "drain a --wait-ready");
    waiting.says(" evicted");
    plane.api.create(&pod("late", json!({"nodeName": "a"})));
    plane.api.plant(&node("b", json!({})));
    waiting.outcome().ended(1, &["declare no controller", "default/late"]);

    let waiting = Running::start(&plane, "uncordoned", "drain b --wait-ready");
    waiting.says(" evicted");
    kubectl(&plane, "uncordon b").ended(0, &[]);
    waiting.outcome().ended(1, &["uncordoned meanwhile"]);
    assert_eq!(drain_conditions(&plane, "b"), "False False");
}

#[test]
fn wait_ready_starts_no_node_after_a_timeout_and_gives_up_on_an_owner_that_replaces_nothing() {
    let (plane, _kubelets) = cluster("a b", "", &[], Pace::default());
    deploy(&plane, &deployment("web", 2, apart("web", "kubernetes.io/hostname")), 2);
    act(&plane, "drain a b --wait-ready --timeout 5s").ended(1, &["global timeout", "no more nodes are drained"]);
    assert_eq!(pods_on(&plane, "b").len(), 1);

    deploy(&plane, &owned("step", "a", "Workflow"), 1);
    act(&plane, "drain a --wait-ready").ended(0, &["no longer waiting for Workflow default/step"]);
}
