//! A surge leaves nothing behind, however its drain ends and whoever else writes.

use super::surge::{assert_unmarked, single, stuck_cluster};
use super::*;

fn stored(plane: &ControlPlane) -> Value {
    plane.api.get(&path_of(&single("app")))
}

/// A server-side apply of the count alone, which fails on a conflict.
#[track_caller]
fn owner_applies(plane: &ControlPlane, replicas: u32) {
    let count = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"}, "spec": {"replicas": replicas}});
    let arguments = ["apply", "--server-side", "--field-manager=owner", "-f", "-"];
    run(plane.kubectl().args(arguments), count.to_string().as_bytes()).ended(0, &[]);
}

/// What a killed drain of the first release has written.
fn leave_surge(plane: &ControlPlane, node: &str) {
    let labels = json!({"taintctl.dev/surged-from": "1", "taintctl.dev/surged-for": node});
    let path = format!("{}?fieldManager=taintctl", path_of(&single("app")));
    plane.api.patch(&path, &json!({"metadata": {"labels": labels}, "spec": {"replicas": 2}}));
    wait_until("two ready pods", || pods_of(plane, "app").iter().filter(|pod| is_ready(pod)).count() == 2);
}

/// A drain whose extra replica has no node, so that its surge stands.
fn surging<'a>(plane: &'a ControlPlane, name: &str) -> Running<'a> {
    kubectl(plane, "cordon spare").ended(0, &[]);
    let drain = Running::start(plane, name, "drain a --surge");
    drain.says("will retry");
    drain
}

#[test]
fn check_reports_a_killed_surge_and_uncordon_or_a_plain_drain_undoes_it() {
    let (plane, _kubelets) = stuck_cluster();
    let low = LowWater::of(&plane, "app");
    let rules = json!([
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "patch"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
    ]);
    grant("alice", rules).iter().for_each(|it| _ = plane.api.create(it));
    let killed = surging(&plane, "killed");
    killed.signal("KILL");
    killed.outcome();
    assert!(
        rows(&ask(&plane, "check")["findings"], &["rule", "name", "nodes"]).contains(&"surge-left app a".to_owned())
    );

    assert!(!act(&plane, "uncordon spare --dry-run=server").ended(0, &[]).stderr.contains("is back at"));
    ask_as(&plane, "alice", "uncordon a").ended(0, &["Warning: cannot undo a surge"]);
    assert_eq!(stored(&plane)["spec"]["replicas"], 2);
    act(&plane, "uncordon a").ended(0, &["Deployment default/app is back at 1 replica"]);
    assert_unmarked(&plane, 1, "a");

    let killed = surging(&plane, "killed again");
    killed.signal("KILL");
    killed.outcome();
    assert!(!act(&plane, "uncordon spare").ended(0, &[]).stderr.contains("is back at"));
    act(&plane, "drain a").ended(0, &["is back at 1 replica"]);
    assert_unmarked(&plane, 1, "spare");
    assert_eq!(low.least(), 1);
    owner_applies(&plane, 3);
}

#[test]
fn a_hang_up_and_a_ctrl_c_during_the_raise_take_it_back() {
    let (plane, _kubelets) = stuck_cluster();
    let drain = surging(&plane, "hung up");
    drain.signal("HUP");
    drain.outcome().ended(1, &["interrupted"]);
    assert_unmarked(&plane, 1, "a");

    let (raising, raised) = std::sync::mpsc::channel();
    let proxy = Proxy::start(&plane, move |request| {
        if !String::from_utf8_lossy(&request.body).contains(r#""replicas":2"#) {
            return Fault::None;
        }
        raising.send(()).unwrap();
        Fault::DelayRequest(Duration::from_secs(2))
    });
    let generation = stored(&plane)["metadata"]["generation"].as_u64().unwrap();
    let drain = Running::through(&proxy, &plane, "interrupted", "drain a --surge");
    raised.recv_timeout(Duration::from_secs(120)).unwrap();
    drain.signal("INT");
    drain.outcome().ended(1, &["interrupted"]);
    assert!(stored(&plane)["metadata"]["generation"].as_u64().unwrap() > generation);
    assert_unmarked(&plane, 1, "a");
}

#[test]
fn a_count_that_its_owner_has_made_theirs_stays() {
    let (plane, _kubelets) = stuck_cluster();
    let drain = surging(&plane, "applied");
    owner_applies(&plane, 2);
    kubectl(&plane, "uncordon spare").ended(0, &[]);
    drain.outcome().ended(0, &[]);
    assert_unmarked(&plane, 2, "spare");

    // Scaled to zero, it must not be started again.
    owner_applies(&plane, 1);
    leave_surge(&plane, "a");
    kubectl(&plane, "scale deployment app --replicas 0").ended(0, &[]);
    act(&plane, "uncordon a").ended(0, &[]);
    assert_unmarked(&plane, 0, "");
}

#[test]
fn an_old_mark_is_adopted_unless_a_budget_rests_on_its_count() {
    let (plane, _kubelets) = stuck_cluster();
    kubectl(&plane, "cordon spare").ended(0, &[]);
    leave_surge(&plane, "elsewhere");
    kubectl(&plane, "uncordon spare").ended(0, &[]);
    let low = LowWater::of(&plane, "app");
    act(&plane, "drain a --surge").ended(0, &["has 2 replicas"]);
    assert_unmarked(&plane, 1, "spare");
    assert_eq!(low.least(), 1);

    // The owner has since settled on the two replicas that were there, which leaves no trace on the Deployment.
    leave_surge(&plane, "spare");
    let rule = budget("app", json!({"minAvailable": 2}));
    plane.api.patch(&path_of(&rule), &json!({"spec": {"minAvailable": 2}}));
    wait_until("the budget", || plane.api.get(&path_of(&rule))["status"]["desiredHealthy"] == 2);
    let low = LowWater::of(&plane, "app");
    act(&plane, "uncordon spare").ended(0, &["keeps the 2 replicas"]);
    plane.api.patch(&path_of(&single("app")), &json!({"spec": {"replicas": 3}}));
    leave_surge(&plane, "spare");
    let long = format!("{}.example", "n".repeat(63));
    plane.api.plant(&merged(node("long", json!({})), json!({"metadata": {"name": long}})));
    wait_until("the Deployment", || stored(&plane)["status"]["replicas"] == 2);
    act(&plane, "drain spare --surge").ended(0, &["has 3 replicas"]);
    assert_unmarked(&plane, 2, &long);

    kubectl(&plane, "uncordon a").ended(0, &[]);
    act(&plane, &format!("drain {long} --surge")).ended(0, &["has 3 replicas"]);
    assert_unmarked(&plane, 2, "a");
    assert_eq!(low.least(), 2);
}
