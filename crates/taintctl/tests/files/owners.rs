//! Owners that do not simply make a copy.

use taintctl_testbed::objects::{budget, workload};

use super::*;

fn owned(name: &str, node: &str, (kind, owner): (&str, &str), labels: Value, spec: Value) -> Value {
    let version = if kind == "Pod" { "v1" } else { "example.com/v1" };
    let owner = json!({"apiVersion": version, "kind": kind, "name": owner, "uid": owner, "controller": true});
    merged(on(node, name, spec), json!({"metadata": {"labels": labels, "ownerReferences": [owner]}}))
}

fn once() -> Value {
    json!({"restartPolicy": "Never"})
}

fn causes(plan: &Value) -> Vec<String> {
    rows(&plan["evictions"], &["pod", "cause", "replacement"])
}

#[test]
fn a_spark_application_ends_with_its_driver_and_outlives_an_executor() {
    let driver = owned("driver", "a", ("SparkApplication", "etl"), json!({"spark-role": "driver"}), once());
    let executor = owned("executor", "b", ("Pod", "driver"), json!({"spark-role": "executor"}), once());
    let cluster = [nodes("a b c"), vec![driver, executor]].concat();
    let drain = plan("drain a", &cluster);
    assert_eq!(causes(&drain), ["driver drain none", "executor group none"]);
    assert_says(&drain["hazards"][0]["message"], "Spark application fails");
    assert_eq!(hazards(&plan("drain b", &cluster)), [""; 0]);
}

#[test]
fn a_pod_that_runs_to_completion_is_lost_under_an_unknown_owner() {
    let cluster = |kind, spec| [nodes("a b"), vec![owned("step", "a", (kind, "run"), json!({}), spec)]].concat();
    assert_only_hazard(&plan("drain a", &cluster("Workflow", once())), "lost", "step fails");
    assert_only_hazard(&plan("drain a", &cluster("Simulation", once())), "lost", "runs to completion");
    let drain = plan("drain a", &cluster("Simulation", json!({})));
    assert_eq!((hazards(&drain), relied_on(&drain)), (vec![], vec!["operator Simulation".to_owned()]));
}

#[test]
fn a_ray_head_takes_its_workers_along_unless_it_is_fault_tolerant() {
    let member = |name, node| {
        let labels = json!({"ray.io/cluster": "train", "ray.io/node-type": name});
        owned(name, node, ("RayCluster", "train"), labels, json!({}))
    };
    let cluster = |head| [nodes("a b c"), vec![merged(member("head", "a"), head), member("worker", "b")]].concat();
    assert_eq!(causes(&plan("drain a", &cluster(json!({})))), ["head drain placed", "worker group placed"]);
    let tolerant = json!({"metadata": {"annotations": {"ray.io/ft-enabled": "true"}}});
    assert_eq!(causes(&plan("drain a", &cluster(tolerant))), ["head drain placed"]);
}

#[test]
fn a_leader_worker_set_restarts_one_whole_group() {
    let set = |name: &str, on: &[&str]| {
        let labels =
            json!({"spec": {"template": {"metadata": {"labels": {"leaderworkerset.sigs.k8s.io/name": "llm"}}}}});
        running(merged(workload("StatefulSet", name, Some(on.len() as u32), json!({})), labels), on)
    };
    let mut cluster = [nodes("a b c d"), set("llm", &["a", "c"]), set("llm-0", &["b"]), set("llm-1", &["d"])].concat();
    assert_eq!(causes(&plan("drain b", &cluster)), ["llm-0 group placed", "llm-0-0 drain placed"]);
    cluster.push(
        json!({"apiVersion": "leaderworkerset.x-k8s.io/v1", "kind": "LeaderWorkerSet", "metadata": {"name": "llm"},
        "spec": {"leaderWorkerTemplate": {"restartPolicy": "None"}}}),
    );
    assert_eq!(causes(&plan("drain b", &cluster)), ["llm-0-0 drain placed"]);
}

#[test]
fn longhorns_instance_managers_return_with_their_nodes() {
    let manager = |node: &str| {
        let (name, labels) =
            (format!("manager-{node}"), json!({"longhorn.io/component": "instance-manager", "longhorn.io/node": node}));
        let mut budget = budget(&name, json!({"minAvailable": 1}));
        budget["spec"]["selector"]["matchLabels"] = labels.clone();
        vec![owned(&name, node, ("InstanceManager", &name), labels, once()), budget]
    };
    let cluster = [nodes("a b c"), manager("a"), manager("b"), manager("c")].concat();
    let roll = plan("roll --all", &cluster);
    assert_eq!((hazards(&roll), rows(&roll["steps"], &["node"]).len()), (vec![], 3));
    ask("survive", &cluster).ended(0, &[]);
}

#[test]
fn a_rook_daemon_that_serves_one_node_is_no_weakness() {
    let daemon = |name: &str| {
        let pinned = json!({"nodeSelector": {"kubernetes.io/hostname": "a"}});
        [nodes("a b"), running(workload("Deployment", name, Some(1), pinned), &["a"])].concat()
    };
    ask("survive", &daemon("rook-ceph-osd")).ended(0, &[]);
    ask("survive", &daemon("other")).ended(1, &[]);
}
