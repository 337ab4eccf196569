//! What `drain` does beyond kubectl.

use super::*;

const BRISK: Pace = Pace { start: Duration::from_millis(300), stop: Duration::from_millis(200) };

#[test]
fn budgets_are_kept_and_replacements_awaited_on_several_nodes_at_once() {
    let (plane, _kubelets) = cluster("a b", "", &[], BRISK);
    deploy(&plane, &deployment("web", 8, json!({})), 8);
    protect(&plane, &budget("web", json!({"maxUnavailable": 1})));
    plane.api.plant(&node("spare", json!({})));
    let (low, old) = (LowWater::of(&plane, "web"), pods_of(&plane, "web"));

    let ran = act(&plane, "drain a b --parallel 2 --wait-ready --safe");
    let ready = pods_of(&plane, "web").iter().filter(|pod| is_ready(pod) && pod["spec"]["nodeName"] == "spare").count();
    assert_eq!((ran.ended(0, &[]).code, ready, low.least()), (0, 8, 7));
    // Both nodes were under way before either was done.
    let first_done = ran.stdout.find(" drained").unwrap();
    assert!(
        old.iter().all(|pod| ran.stdout[..first_done].contains(&format!("evicting pod default/{}\n", name_of(pod))))
    );
    assert_eq!(ran.stdout.lines().count(), 2 + 8 + 8 + 2, "{}", ran.stdout);
}

#[test]
fn the_conditions_tell_a_drain_from_a_cordon_and_a_rerun_completes_it() {
    let (plane, _kubelets) = cluster("a", "", &[], BRISK);
    deploy(&plane, &deployment("single", 1, json!({})), 1);
    protect(&plane, &budget("single", json!({"minAvailable": 1})));
    plane.api.plant(&node("spare", json!({})));
    act(&plane, "cordon a").ended(0, &[]);
    assert_eq!(drain_conditions(&plane, "a"), "- -");

    let timed_out = act(&plane, "drain a --timeout 2s");
    timed_out.ended(1, &["is blocked", "global timeout reached: 2s", "needs 1 healthy pods"]);
    assert!(timed_out.stdout.contains("evicting pod default/single-"));
    assert_eq!(drain_conditions(&plane, "a"), "False False");

    for (signal, left) in [("INT", "False False"), ("KILL", "True False")] {
        let drain = Running::start(&plane, signal, "drain a");
        drain.says("will retry");
        assert_eq!(drain_conditions(&plane, "a"), "True False");
        drain.signal(signal);
        assert_ne!(drain.outcome().code, 0);
        assert_eq!((drain_conditions(&plane, "a").as_str(), pods_on(&plane, "a").len()), (left, 1));
    }
    let drain = Running::start(&plane, "rerun", "drain a");
    drain.says("will retry");
    plane.api.patch(&path_of(&deployment("single", 1, json!({}))), &json!({"spec": {"replicas": 2}}));
    drain.outcome().ended(0, &["node/a drained"]);
    assert_eq!(drain_conditions(&plane, "a"), "False True");

    kubectl(&plane, "uncordon a").ended(0, &[]);
    act(&plane, "cordon a").ended(0, &[]);
    assert_eq!(drain_conditions(&plane, "a"), "- -", "a cordon must not revive an old drain's conditions");
    act(&plane, "drain a").ended(0, &[]);
    act(&plane, "uncordon a").ended(0, &[]);
    assert_eq!(drain_conditions(&plane, "a"), "- -");
}

#[test]
fn an_uncordon_ends_a_drain_that_is_waiting() {
    let (plane, _kubelets) = cluster("a", "", &[], Pace::default());
    deploy(&plane, &deployment("single", 1, json!({})), 1);
    protect(&plane, &budget("single", json!({"minAvailable": 1})));
    let drain = Running::start(&plane, "held", "drain a");
    drain.says("will retry");
    kubectl(&plane, "uncordon a").ended(0, &[]);
    drain.outcome().ended(1, &["uncordoned meanwhile"]);

    plane.api.plant(&node("b", json!({})));
    let attach = |volumes| plane.api.patch("/api/v1/nodes/b/status", &json!({"status": {"volumesAttached": volumes}}));
    attach(json!([{"name": "disk-1", "devicePath": ""}]));
    let drain = Running::start(&plane, "detaching", "drain b --evict-daemonsets");
    wait_until("the drain", || drain_conditions(&plane, "b") == "True False");
    std::thread::sleep(Duration::from_secs(2));
    kubectl(&plane, "uncordon b").ended(0, &[]);
    attach(Value::Null);
    drain.outcome().ended(1, &["uncordoned meanwhile"]);
    assert_eq!(node_of(&plane, "b")["spec"]["taints"], Value::Null);
}

#[test]
fn a_pod_that_keeps_coming_back_is_named() {
    let (plane, _kubelets) = cluster("a b", "", &[], Pace::default());
    deploy(&plane, &deployment("pinned", 1, json!({"nodeName": "a"})), 1);
    let sticky = json!({"nodeSelector": {"kubernetes.io/hostname": "b"}, "tolerations": [{"operator": "Exists"}]});
    deploy(&plane, &workload("StatefulSet", "sticky", Some(1), sticky), 1);
    for (node, app) in [("a", "pinned"), ("b", "sticky")] {
        let evictions = |ran: &Ran| ran.stdout.matches("evicting pod").count();
        assert_eq!(evictions(act(&plane, &format!("drain {node}")).ended(1, &[app, "keeps coming back"])), 3);
        assert_eq!(
            evictions(act(&plane, &format!("drain {node} --ignore-returning")).ended(0, &[app, "came back"])),
            1
        );
    }
}

#[test]
fn latecomers_go_through_the_same_filters() {
    let plane = ControlPlane::start(&[]);
    let _kubelets = Kubelets::start(&plane.api, Pace::default());
    let finalizers = |names: Value| json!({"metadata": {"finalizers": names}});
    for (node_name, latecomer, code, said) in [
        ("a", owned("welcome", "a", "ReplicaSet"), 0, "pod/welcome evicted"),
        ("b", pod("bare", json!({"nodeName": "b"})), 1, "use --force to override): default/bare"),
    ] {
        plane.api.plant(&node(node_name, json!({})));
        let slow = plane.api.create(&merged(
            owned(&format!("slow-{node_name}"), node_name, "ReplicaSet"),
            finalizers(json!(["example.com/hold"])),
        ));
        let drain = Running::start(&plane, node_name, &format!("drain {node_name}"));
        drain.says("evicting pod");
        plane.api.create(&latecomer);
        plane.api.patch(&path_of(&slow), &finalizers(Value::Null));
        drain.outcome().ended(code, &[said]);
        assert_eq!(pods_on(&plane, node_name).contains(&name_of(&latecomer)), code == 1);
    }
}

#[test]
fn daemon_sets_are_evicted_last_and_only_when_that_is_safe() {
    let (plane, _kubelets) = cluster("a", "taint-eviction-controller", &[], BRISK);
    deploy(&plane, &daemon_set("agent", json!({})), 1);
    deploy(
        &plane,
        &daemon_set("network", json!({"tolerations": [{"key": "taintctl.dev/drained", "operator": "Exists"}]})),
        1,
    );
    deploy(&plane, &pod("app", json!({})), 1);
    let is_tainted = || plain(&node_of(&plane, "a")["spec"]["taints"]).contains("taintctl.dev/drained");
    let refuses = |flags: &str, cause: &str| {
        act(&plane, &format!("drain a --force --evict-daemonsets {flags}")).ended(1, &[cause]);
        assert!(!is_tainted(), "{cause}");
    };
    let planned = ask(&plane, "plan drain a --force --evict-daemonsets");
    assert_eq!(rows(&planned["evictions"], &["afterSeconds", "cause"]), ["5 taint", "0 drain"]);

    refuses("--pod-selector app=other", "would also evict default/app");
    let attach =
        |volumes: Value| plane.api.patch("/api/v1/nodes/a/status", &json!({"status": {"volumesAttached": volumes}}));
    attach(json!([{"name": "disk-1", "devicePath": ""}]));
    refuses("--timeout 3s", "disk-1");
    attach(Value::Null);
    let keeps_one = budget("agent", json!({"minAvailable": 1}));
    protect(&plane, &keeps_one);
    refuses("", "would break PDB default/agent");
    plane.api.delete(&path_of(&keeps_one));

    act(&plane, "drain a --evict-daemonsets").ended(0, &["taintctl uncordon a"]);
    assert_eq!(pods_on(&plane, "a"), [name_of(&pods_of(&plane, "network")[0])]);
    act(&plane, "check --fail-on warning").ended(0, &[]);
    kubectl(&plane, "uncordon a").ended(0, &[]);
    assert_eq!(rows(&ask(&plane, "check")["findings"], &["rule", "name"])[0], "drained-taint-left a");
    act(&plane, "uncordon a").ended(0, &[]);
    wait_until("the agent to return", || !is_tainted() && pods_on(&plane, "a").len() == 2);
}

#[test]
fn the_pods_under_one_budget_do_not_all_ask_for_each_allowance() {
    const REPLICAS: usize = 16;
    let (plane, _kubelets) = cluster("a", "", &[], BRISK);
    deploy(&plane, &deployment("web", REPLICAS as u32, json!({})), REPLICAS);
    protect(&plane, &budget("web", json!({"maxUnavailable": 1})));
    plane.api.plant(&node("spare", json!({})));
    let asked = Arc::new(Mutex::new(0));
    let counted = Arc::clone(&asked);
    let proxy = Proxy::start(&plane, move |request| {
        *counted.lock().unwrap() += usize::from(request.path.contains("/eviction"));
        Fault::None
    });
    let began = Instant::now();
    Running::through(&proxy, &plane, "drain", "drain a").outcome().ended(0, &["node/a drained"]);
    // Each pod asks at first, every 5 seconds, and when it may go. A watch that lags lets one more ask with it.
    let most = REPLICAS * (4 + began.elapsed().as_secs() as usize / 10);
    assert!(*asked.lock().unwrap() <= most, "{asked:?} requests");
}
