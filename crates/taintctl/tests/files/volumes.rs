//! Attach limits, and disks that another node still holds.

use taintctl_testbed::objects::deployment;

use super::*;

/// A Deployment with one pod, and its own disk.
fn with_disk(name: &str, node: &str, mode: &str) -> Vec<Value> {
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {"accessModes": [mode], "csi": {"driver": "disk.example.com", "volumeHandle": name}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name},
        "spec": {"accessModes": [mode], "volumeName": name}, "status": {"phase": "Bound"}});
    let spec = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]});
    [running(deployment(name, 1, spec), &[node]), vec![volume, claim]].concat()
}

fn attaching(node: &str, most: u32) -> Value {
    let driver = json!({"name": "disk.example.com", "nodeID": node, "allocatable": {"count": most}});
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node}, "spec": {"drivers": [driver]}})
}

#[test]
fn a_node_takes_no_more_disks_than_its_driver_attaches() {
    let disks = [("one", "a"), ("two", "a"), ("three", "a"), ("own", "b")]
        .map(|(name, on)| with_disk(name, on, "ReadWriteOnce"));
    let cluster = |most| [nodes("a b"), disks.concat(), vec![attaching("b", most)]].concat();
    assert_eq!(plan("drain a", &cluster(4))["hazards"], json!([]));
    assert_only_hazard(&plan("drain a", &cluster(3)), "pending", "disk.example.com");
    assert_eq!(
        rows(&ask("explain pod/one-0", &cluster(1)).json()["excluded"], &["reason", "nodes"]),
        ["NodeVolumeLimits b"]
    );
    // A copy has the limits of its node.
    assert_eq!(hazards(&plan("drain a --add-nodes b=1", &cluster(1))).len(), 2);
}

#[test]
fn a_dead_node_keeps_a_disk_that_attaches_only_once() {
    let cluster = |mode| [nodes("a b"), with_disk("db", "a", mode)].concat();
    assert_only_hazard(&plan("fail a", &cluster("ReadWriteOnce")), "pending", "stays attached to a");
    assert_eq!(plan("fail a", &cluster("ReadWriteMany"))["hazards"], json!([]));
    // In a drain it waits only for the old pod to stop.
    assert_eq!(plan("drain a", &cluster("ReadWriteOnce"))["workloads"][0]["leastForSeconds"], 15);
}

#[test]
fn replacements_that_share_a_disk_cannot_start_on_two_nodes() {
    let mut objects = with_disk("db", "a", "ReadWriteOnce");
    let spec = merged(objects[1]["spec"]["template"]["spec"].clone(), cpu("9"));
    objects.splice(..2, running(deployment("db", 2, spec), &["a", "a"]));
    let plan = plan("drain a", &[nodes("a b c"), objects].concat());
    assert_eq!(evictions(&plan), ["db-0 0 placed", "db-1 0 pending"]);
    assert_says(&plan["evictions"][1]["message"], "attaches to one node only");
}

#[test]
fn a_pod_does_not_start_where_its_driver_does_not_run() {
    let without = merged(attaching("b", 8), json!({"spec": {"drivers": []}}));
    let cluster =
        [nodes("a b c"), with_disk("db", "a", "ReadWriteOnce"), vec![attaching("a", 8), without, attaching("c", 8)]]
            .concat();
    assert_only_hazard(&plan("drain a", &cluster), "pending", "driver disk.example.com does not run");
    assert_eq!(hazards(&plan("drain a b", &cluster)), [""; 0]);
    assert_eq!(rows(&plan("roll a", &cluster)["skipped"], &["node"]), ["a"]);
}

#[test]
fn a_driver_that_attaches_nothing_leaves_nothing_on_a_dead_node() {
    let driver = json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": "disk.example.com"},
        "spec": {"attachRequired": false}});
    let cluster = [nodes("a b"), with_disk("db", "a", "ReadWriteOnce"), vec![driver]].concat();
    assert_eq!(hazards(&plan("fail a", &cluster)), [""; 0]);
}
