//! Where start times come from, and grace periods that outlast a drain.

use taintctl_testbed::objects::{daemon_set, deployment};

use super::*;

/// Its pods took these many seconds from getting a node to being ready.
fn started_in(seconds: &[u32], spec: Value) -> Vec<Value> {
    let mut objects = running(deployment("web", 3, spec), &["a", "b", "b"]);
    for (pod, seconds) in objects.iter_mut().zip(seconds) {
        let at =
            |seconds: u32| format!("2026-03-01T{:02}:{:02}:{:02}Z", seconds / 3600, seconds / 60 % 60, seconds % 60);
        let condition =
            |kind: &str, seconds| json!({"type": kind, "status": "True", "lastTransitionTime": at(seconds)});
        let conditions = [condition("PodScheduled", 0), condition("Ready", *seconds)];
        pod["status"] = json!({"phase": "Running", "startTime": at(0), "conditions": conditions});
    }
    [nodes("a b"), objects].concat()
}

fn start(flags: &str, cluster: &[Value]) -> String {
    let plan = plan(&format!("drain a {flags}"), cluster);
    rows(&plan["workloads"], &["leastForSeconds", "startSeconds", "startSource"]).concat()
}

#[test]
fn a_start_time_comes_from_the_flag_the_pods_or_the_probes() {
    let probe =
        json!({"containers": [{"name": "app", "image": "app:1", "readinessProbe": {"initialDelaySeconds": 45}}]});
    assert_eq!(start("", &started_in(&[], json!({}))), "10 10.0 default");
    assert_eq!(start("", &started_in(&[], probe)), "55 55.0 probes");
    assert_eq!(start("", &started_in(&[80, 90, 400], json!({}))), "90 90.0 pods");
    assert_eq!(start("--assume-start 3s", &started_in(&[80, 90, 400], json!({}))), "3 3.0 flag");
    assert_eq!(start("", &started_in(&[2, 600], json!({}))), "600 600.0 pods");
    // These were unready again long after their start.
    assert_eq!(start("", &started_in(&[70, 40_000, 50_000], json!({}))), "70 70.0 pods");
}

#[test]
fn a_taint_counts_on_no_start_that_is_quicker_than_usual() {
    let cluster = started_in(&[2, 2, 2], json!({}));
    assert_eq!(start("", &cluster), "2 2.0 pods");
    assert_eq!(plan("taint nodes a x:NoExecute", &cluster)["workloads"][0]["startSeconds"], 10.0);
}

#[test]
fn a_grace_period_that_may_outlast_the_timeout_is_said() {
    let cluster = started_in(&[], json!({"terminationGracePeriodSeconds": 600}));
    assert_caveat(&plan("drain a --timeout 5m", &cluster), &["10m may outlast --timeout 5m", "default/web"]);
    assert!(!plain(&plan("drain a --timeout 5m --grace-period 20", &cluster)["caveats"]).contains("outlast"));
}

#[test]
fn a_kubelets_restart_does_not_count_as_a_slow_start() {
    let mut cluster = started_in(&[120, 120, 120], json!({}));
    let container = json!({"name": "app", "state": {"running": {"startedAt": "2026-03-01T00:00:05Z"}}});
    cluster
        .iter_mut()
        .filter(|it| it["kind"] == "Pod")
        .for_each(|pod| pod["status"]["containerStatuses"] = json!([container]));
    assert_eq!(start("", &cluster), "120 120.0 pods");
    // An agent on each node became ready at that very moment.
    let mut agents = running(daemon_set("agent", json!({})), &["a", "b"]);
    agents[..2].iter_mut().for_each(|agent| agent["status"] = cluster[2]["status"].clone());
    assert_eq!(start("--ignore-daemonsets", &[cluster, agents].concat()), "5 5.0 pods");
}

#[test]
fn a_pre_stop_sleep_is_the_least_time_to_stop() {
    let total = |hook: Value| {
        let container = json!({"name": "app", "image": "app:1", "lifecycle": {"preStop": hook}});
        plan("drain a", &started_in(&[], json!({"containers": [container]})))["totalSeconds"].take()
    };
    assert_eq!(total(json!({"sleep": {"seconds": 20}})), 20);
    assert_eq!(total(json!({"exec": {"command": ["/bin/sleep", "25"]}})), 25);
    assert_eq!(total(json!({"exec": {"command": ["sh", "-c", "sleep 600 && true"]}})), 30);
    assert_eq!(total(json!({"exec": {"command": ["sh", "-c", "nginx -s quit; sleep 11 && sleep 11"]}})), 22);
    assert_eq!(total(json!({"exec": {"command": ["sh", "-c", "test -e x && sleep 20"]}})), 10);
}
