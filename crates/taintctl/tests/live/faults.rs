//! Drains while things go wrong. In none of them may a budget break or a wrong pod go.

use std::sync::atomic::{AtomicU16, Ordering};

use super::*;

const EVICTIONS: (&str, &str) = ("CREATE", "pods/eviction");

#[test]
fn a_drain_outlasts_a_restart_of_the_api_server() {
    let (plane, _kubelets) = cluster("a", "", &[], Pace { start: Duration::from_millis(700), ..Pace::default() });
    deploy(&plane, &deployment("web", 5, json!({})), 5);
    protect(&plane, &budget("web", json!({"maxUnavailable": 1})));
    plane.api.plant(&node("spare", json!({})));
    let (low, drain) = (LowWater::of(&plane, "web"), Running::start(&plane, "drain", "drain a"));
    drain.says(" evicted");
    plane.kill("kube-apiserver");
    plane.start_api_server();
    drain.outcome().ended(0, &["node/a drained"]);
    assert_eq!((pods_on(&plane, "a").len(), low.least()), (0, 4));
}

#[test]
fn passing_errors_are_retried_and_a_refusal_ends_it_at_once() {
    let plane = ControlPlane::start(&[]);
    let _kubelets = Kubelets::start(&plane.api, Pace::default());
    plane.api.plant(&node("a", json!({})));
    let refusal = Arc::new(AtomicU16::new(0));
    let current = Arc::clone(&refusal);
    let _webhook =
        Webhook::start(&plane, EVICTIONS, move |_| Some(current.load(Ordering::SeqCst)).filter(|&code| code != 0));

    for code in [500, 429] {
        refusal.store(code, Ordering::SeqCst);
        plane.api.create(&owned("web", "a", "ReplicaSet"));
        let drain = Running::start(&plane, &code.to_string(), "drain a");
        drain.says("the test says no");
        refusal.store(0, Ordering::SeqCst);
        drain.outcome().ended(0, &["pod/web evicted"]);
    }
    deploy(&plane, &owned("web", "a", "ReplicaSet"), 1);
    refusal.store(403, Ordering::SeqCst);
    assert!(!act(&plane, "drain a").ended(1, &["web", "the test says no"]).stderr.contains("will retry"));

    refusal.store(0, Ordering::SeqCst);
    let named = |name| merged(budget("web", json!({"minAvailable": 0})), json!({"metadata": {"name": name}}));
    ["one", "two"].iter().for_each(|name| _ = plane.api.create(&named(name)));
    assert!(!act(&plane, "drain a").ended(1, &["more than one PodDisruptionBudget"]).stderr.contains("will retry"));
    assert_eq!(pods_on(&plane, "a"), ["web"]);
}

#[test]
fn a_pod_recreated_elsewhere_under_its_name_is_not_evicted() {
    let plane = ControlPlane::start(&[]);
    let _kubelets = Kubelets::start(&plane.api, Pace::default());
    ["a", "b"].iter().for_each(|name| _ = plane.api.plant(&node(name, json!({}))));
    let (api, first) = (plane.api.clone(), plane.api.create(&owned("db-0", "a", "StatefulSet")));
    // The swap happens while the eviction is already inside the server, where no watch can help.
    let _webhook = Webhook::start(&plane, EVICTIONS, move |_| {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": first["metadata"]["uid"]}});
        if api.call("DELETE", &path_of(&first), Some(&options)).is_ok() {
            api.create(&owned("db-0", "b", "StatefulSet"));
        }
        None
    });
    act(&plane, "drain a").ended(0, &[]);
    wait_until("the new pod to run", || {
        pods_of(&plane, "db-0").iter().any(|pod| is_ready(pod) && pod["spec"]["nodeName"] == "b")
    });
}

#[test]
fn kubectls_rights_are_enough_and_fewer_are_a_failure() {
    let (plane, _kubelets) = cluster("a", "", &[], Pace::default());
    deploy(&plane, &deployment("web", 2, json!({})), 2);
    deploy(&plane, &daemon_set("agent", json!({})), 1);
    protect(&plane, &budget("web", json!({"maxUnavailable": 1})));
    plane.api.plant(&node("spare", json!({})));
    let rule = |group: &str, resource: &str, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    let on_pods = [
        rule("", "pods", &["get", "list"]),
        rule("", "pods/eviction", &["create"]),
        rule("apps", "daemonsets", &["get"]),
    ];
    for (user, verbs) in [("bob", &["get"][..]), ("alice", &["get", "patch"])] {
        grant(user, on_pods.iter().cloned().chain([rule("", "nodes", verbs)]).collect())
            .iter()
            .for_each(|it| _ = plane.api.create(it));
    }
    wait_until("the grants", || kubectl(&plane, "auth can-i patch nodes --as alice").code == 0);

    let (low, before) = (LowWater::of(&plane, "web"), pods_on(&plane, "a"));
    ask_as(&plane, "bob", "cordon a").ended(1, &["unable to cordon"]);
    ask_as(&plane, "bob", "drain a --ignore-daemonsets").ended(1, &["unable to cordon"]);
    ask_as(&plane, "alice", "drain a --ignore-daemonsets --safe").ended(1, &["poddisruptionbudgets could not be read"]);
    assert_eq!(pods_on(&plane, "a"), before);

    ask_as(&plane, "alice", "taint nodes a x:PreferNoSchedule").ended(0, &[]);
    ask_as(&plane, "alice", "drain a --ignore-daemonsets").ended(0, &["RBAC forbids", "not checked"]);
    assert_eq!((pods_on(&plane, "a").len(), low.least(), drain_conditions(&plane, "a").as_str()), (1, 1, "- -"));
}
