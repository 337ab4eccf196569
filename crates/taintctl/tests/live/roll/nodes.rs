//! Nodes that others have cordoned, and nodes that appear, vanish or are replaced.

use super::*;

#[test]
fn a_node_that_somebody_else_has_cordoned_is_done_and_stays_cordoned() {
    let fleet = Fleet::new("a b");
    kubectl(&fleet.plane, "cordon a").ended(0, &[]);
    fleet.roll("roll", "--all --until exited", "REBOOT").ended(0, &[]);
    assert_eq!(fleet.rebooted(), "a b");
    fleet.assert_tidy("a");
}

#[test]
fn nodes_are_replaced_under_any_name_while_others_appear_and_vanish() {
    let fleet = Fleet::new("a b c d");
    let api = &fleet.plane.api;
    deploy(&fleet.plane, &daemon_set("agent", json!({})), 4);
    let roll = fleet.start("roll", "--all --until replaced", "true");
    roll.says("node/a running the command");
    api.delete("/api/v1/nodes/c");
    api.plant(&node("other", json!({"pool": "other"})));
    api.delete("/api/v1/nodes/a");
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(fleet.cordoned(), "", "a node of another pool was taken for the successor");
    api.plant(&node("new", json!({})));

    roll.says("node/b running the command");
    api.delete("/api/v1/nodes/b");
    api.plant(&node("b", json!({})));
    fleet.machines.boot("b");

    roll.says("node/d running the command");
    api.patch("/api/v1/nodes/d/status", &json!({"status": {"nodeInfo": {"systemUUID": "another machine"}}}));
    let ran = roll.outcome();
    ran.ended(0, &["node/a replaced by new", "Deleted meanwhile: c", "3 of 4 nodes done"]);
    assert!(!ran.stderr.contains("node/other") && !ran.stderr.contains("node/new draining"), "{}", ran.stderr);
    fleet.assert_tidy("");
}

#[test]
fn a_rerun_takes_no_replacement_for_a_node_to_do() {
    let fleet = Fleet::new("a b");
    let roll = fleet.start("first", "a b --until replaced", "true");
    roll.says("node/a running the command");
    roll.signal("KILL");
    fleet.plane.api.delete("/api/v1/nodes/a");
    fleet.plane.api.plant(&node("new", json!({})));
    fleet.roll("second", "a b", "REBOOT").ended(0, &[]);
    assert_eq!(fleet.rebooted(), "b");
    fleet.roll("third", "a b", "REBOOT").ended(2, &["no node a"]);
}

#[test]
fn an_upgrade_waits_for_the_version() {
    let fleet = Fleet::new("a b");
    let report = |node: &str, version: &str| {
        let status = json!({"status": {"nodeInfo": {"kubeletVersion": version}}});
        fleet.plane.api.patch(&format!("/api/v1/nodes/{node}/status"), &status);
    };
    report("a", "v1.34.3");
    report("b", "v1.33.9");
    let roll = fleet.start("roll", "--all --until version=v1.34.3", "REBOOT");
    roll.says("node/b running the command");
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(fleet.cordoned(), "b");
    report("b", "v1.34.3");
    roll.outcome().ended(0, &["1 not needed"]);
    assert_eq!(fleet.rebooted(), "b");
}

#[test]
fn the_documented_rights_are_enough() {
    let fleet = Fleet::new("a b");
    deploy(&fleet.plane, &deployment("web", 2, json!({})), 2);
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "watch", "patch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
        {"apiGroups": ["apps"], "resources": ["daemonsets"], "verbs": ["get"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "patch", "delete"]},
    ]);
    grant("alice", rules).iter().for_each(|it| _ = fleet.plane.api.create(it));
    wait_until("the grant", || ask_as(&fleet.plane, "alice", "check").code == 0);
    ask_as(&fleet.plane, "alice", "roll --all --exec true --until exited").ended(0, &["done (2 of 2)"]);
    fleet.assert_tidy("");
}

#[test]
fn no_kubelet_is_taken_past_the_api_server() {
    let fleet = Fleet::new("a");
    let ran = fleet.roll("roll", "a --until version=1.99 --timeout 1s", "REBOOT");
    ran.ended(1, &["no kubelet may be newer: upgrade the control plane first"]);
    assert_eq!(fleet.rebooted(), "");
}
