//! The verbs behind a gateway that fails.

use std::sync::atomic::{AtomicUsize, Ordering};

use taintctl_testbed::http::Request;

use super::*;

/// Does `fault` to the first `times` requests that `hits` picks.
fn failing(plane: &ControlPlane, times: usize, hits: fn(&Request) -> bool, fault: Fault) -> Proxy {
    let seen = AtomicUsize::new(0);
    Proxy::start(plane, move |request| {
        if hits(request) && seen.fetch_add(1, Ordering::SeqCst) < times { fault.clone() } else { Fault::None }
    })
}

fn is_eviction(request: &Request) -> bool {
    request.path.contains("/eviction")
}

#[test]
fn only_a_status_about_the_pod_proves_it_gone() {
    let plane = ControlPlane::start(&[]);
    let _kubelets = Kubelets::start(&plane.api, Pace::default());
    plane.api.plant(&node("a", json!({})));
    let details = json!({"name": "web", "group": "policy", "kind": "poddisruptionbudgets"});
    let body = json!({"kind": "Status", "reason": "NotFound", "message": "no budget", "details": details}).to_string();
    for (name, fault) in [("plain", Fault::plain(404)), ("budget", Fault::Answer { code: 404, headers: vec![], body })]
    {
        plane.api.create(&owned("web", "a", "ReplicaSet"));
        let proxy = failing(&plane, 4, is_eviction, fault);
        Running::through(&proxy, &plane, name, "drain a").outcome().ended(0, &["will retry", "pod/web evicted"]);
        assert_eq!(pods_on(&plane, "a"), [""; 0]);
    }
}

#[test]
fn the_verbs_outlast_overload_and_lost_replies() {
    let plane = ControlPlane::start(&[]);
    plane.api.plant(&node("a", json!({})));
    let is_read: fn(&Request) -> bool = |request| request.method == "GET" && request.path.contains("/nodes/a");
    let is_patch: fn(&Request) -> bool = |request| request.method == "PATCH";
    let overload = Fault::Answer { code: 429, headers: vec!["Retry-After: 1".to_owned()], body: String::new() };
    let headers = vec!["Content-Type: application/vnd.kubernetes.protobuf".to_owned()];
    let cut_status = Fault::Answer { code: 503, headers, body: "k8s".to_owned() };
    let faults = [
        (is_read, cut_status),
        (is_read, overload.clone()),
        (is_read, Fault::Reset),
        (is_patch, overload),
        (is_patch, Fault::LoseReply),
    ];
    let verbs = [
        ("taint nodes a x:NoSchedule", "node/a tainted", json!([{"key": "x", "effect": "NoSchedule"}])),
        ("taint nodes a x- --safe", "node/a untainted", Value::Null),
        ("cordon a", "node/a cordoned", Value::Null),
        ("uncordon a", "node/a uncordoned", Value::Null),
    ];
    for (hits, fault) in faults {
        for (verb, said, taints) in &verbs {
            let proxy = failing(&plane, 1, hits, fault.clone());
            let ran = run(taintctl(verb).env("KUBECONFIG", proxy.reroute(plane.kubeconfig("admin"))), b"");
            assert_eq!(ran.ended(0, &[]).stdout.trim(), *said, "{fault:?}");
            let spec = node_of(&plane, "a")["spec"].take();
            assert_eq!((&spec["taints"], spec["unschedulable"] == true), (taints, *verb == "cordon a"), "{fault:?}");
        }
    }
}

#[test]
fn a_whole_drain_ends_cleanly_when_three_requests_in_ten_fail() {
    let (plane, _kubelets) = cluster("a", "taint-eviction-controller", &[], Pace::default());
    deploy(&plane, &deployment("app", 1, json!({})), 1);
    deploy(&plane, &deployment("web", 3, json!({})), 3);
    plane.api.plant(&node("spare", json!({})));
    deploy(&plane, &daemon_set("agent", json!({})), 2);
    for (app, least) in [("app", 1), ("web", 2), ("agent", 1)] {
        protect(&plane, &budget(app, json!({"minAvailable": least})));
    }
    let lows = ["app", "web", "agent"].map(|app| LowWater::of(&plane, app));
    let faults = [Fault::plain(404), Fault::plain(429), Fault::plain(502), Fault::Reset, Fault::LoseReply];
    let seen = AtomicUsize::new(0);
    let proxy = Proxy::start(&plane, move |_| match seen.fetch_add(1, Ordering::SeqCst) {
        number if [0, 1, 5].contains(&(number % 10)) => faults[number / 3 % faults.len()].clone(),
        _ => Fault::None,
    });
    let drain = Running::through(&proxy, &plane, "drain", "drain a --surge --wait-ready --evict-daemonsets");
    let ran = drain.outcome();
    assert!(!ran.ended(0, &["node/a drained"]).stderr.contains("Warning: cannot"), "{}", ran.stderr);
    let app = plane.api.get(&path_of(&deployment("app", 1, json!({}))));
    assert_eq!((&app["spec"]["replicas"], &app["metadata"]["labels"]), (&json!(1), &Value::Null));
    assert_eq!((pods_on(&plane, "a").len(), drain_conditions(&plane, "a").as_str()), (0, "False True"));
    assert_eq!(lows.map(|low| low.least()), [1, 2, 1]);
}
