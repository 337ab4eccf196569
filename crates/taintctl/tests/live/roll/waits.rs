//! Every wait is named in the log, and ends.

use super::*;

#[test]
fn an_eviction_that_is_always_refused_and_a_pod_that_never_stops_end_in_a_skip() {
    let fleet = Fleet::new("a b spare");
    deploy(&fleet.plane, &deployment("web", 1, preferring("a")), 1);
    deploy(&fleet.plane, &deployment("shop", 1, preferring("b")), 1);
    fleet.kubelets.silence("b");
    let refuses_web = |review: &Value| review.to_string().contains("web-").then_some(429);
    let _webhook = Webhook::start(&fleet.plane, ("CREATE", "pods/eviction"), refuses_web);
    let flags = "a b --max-unavailable 2 --canary 0 --return-timeout 7s --grace-period 1";
    let ran = fleet.roll("roll", flags, "REBOOT");
    ran.ended(1, &["node/a after ", "node/b after ", "Skipped: a: its drain fails", "Skipped: b: its drain fails"]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), (String::new(), String::new()));
}

#[test]
fn a_retirement_excuses_a_pod_that_was_broken_and_fails_on_one_that_breaks() {
    let fleet = Fleet::new("a b");
    let plane = &fleet.plane;
    let broken = json!({"spec": {"template": {"metadata": {"labels": {NEVER_READY: "yes"}}}}});
    plane.api.create(&merged(deployment("broken", 1, preferring("a")), broken));
    wait_until("its pod", || pods_of(plane, "broken").iter().any(|it| it["status"]["phase"] == "Running"));
    deploy(plane, &deployment("web", 1, preferring("b")), 1);
    plane.api.plant(&node("spare", json!({})));
    act(plane, "roll a --retire --return-timeout 3s").ended(0, &["node/a retired"]);

    fleet.kubelets.silence("spare");
    act(plane, "roll b --retire --return-timeout 3s").ended(1, &["its pods do not get ready elsewhere"]);
}

#[test]
fn a_drain_that_waits_for_agents_ends_when_its_node_is_uncordoned() {
    let fleet = Fleet::new("a");
    deploy(&fleet.plane, &daemon_set("agent", json!({})), 1);
    fleet.kubelets.silence("a");
    let drain = Running::start(&fleet.plane, "drain", "drain a --evict-daemonsets");
    wait_until("the agent to stop", || pods_of(&fleet.plane, "agent")[0]["metadata"]["deletionTimestamp"].is_string());
    kubectl(&fleet.plane, "uncordon a").ended(0, &[]);
    drain.outcome().ended(1, &["has been uncordoned meanwhile"]);
}
