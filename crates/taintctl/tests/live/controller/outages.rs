//! Countdowns through restarts. A deadline was kept if the pod goes before a fresh countdown could have ended.

use super::*;

#[test]
fn killing_the_leader_loses_no_deadline() {
    let plane = plane_with("a", ENFORCE);
    place(&plane, "web", "a", "repair=25");
    let (deletions, first, second) = (Deletions::record(&plane), leader(&plane, "first"), replica(&plane, "second"));
    wait_until("the standby", || second.get("/readyz").0 == 200);
    let began = taint(&plane, "a", "repair");
    wait_for_stamp(&plane, "a");
    second.measures("taintctl_leader 0");
    first.signal("KILL");
    second.measures("taintctl_enforcing 1");
    let took_over = began.elapsed();
    assert!(deletions.not_before("web", began, 25) < took_over - Duration::from_secs(2));
}

#[test]
fn restarting_the_api_server_loses_no_deadline() {
    let plane = plane_with("a", ENFORCE);
    place(&plane, "web", "a", "repair=40");
    let controller = leader(&plane, "controller");
    let began = taint(&plane, "a", "repair");
    wait_for_stamp(&plane, "a");
    plane.kill("kube-apiserver");
    controller.measures("taintctl_enforcing 0");
    pause(5);
    plane.start_api_server();
    let (back, deletions) = (began.elapsed(), Deletions::record(&plane));
    assert!(deletions.not_before("web", began, 40) < back);
}

#[test]
fn what_happened_while_it_was_away_is_read_with_doubt() {
    let plane = plane_with("again forged dead found", ENFORCE);
    let unreachable = "node.kubernetes.io/unreachable";
    [("again", "repair=8"), ("forged", "repair=8"), ("dead", &format!("{unreachable}=1")), ("found", "")]
        .iter()
        .for_each(|(name, tolerated)| place(&plane, name, name, tolerated));
    let (deletions, first) = (Deletions::record(&plane), leader(&plane, "first"));
    taint(&plane, "again", "repair");
    wait_for_stamp(&plane, "again");
    first.signal("TERM");
    first.outcome().ended(0, &[]);

    taint(&plane, "dead", unreachable);
    taint(&plane, "found", "repair");
    let ancient = json!([{"key": "repair", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}]);
    plane.api.patch("/api/v1/nodes/forged", &json!({"spec": {"taints": ancient}}));
    pause(8);
    taint(&plane, "again", "");
    let returned = taint(&plane, "again", "repair");
    let _second = leader(&plane, "second");
    for (name, seconds) in [("found", 0), ("again", 8), ("forged", 8), ("dead", 60)] {
        deletions.not_before(name, returned, seconds);
    }
}

#[test]
fn it_stamps_only_for_a_countdown_and_does_not_fight_for_the_stamp() {
    let plane = plane_with("idle busy", ENFORCE);
    place(&plane, "agent", "idle", "repair");
    place(&plane, "web", "busy", "repair=8");
    let (deletions, _controller) = (Deletions::record(&plane), leader(&plane, "controller"));
    let began = taint(&plane, "idle", "repair");
    taint(&plane, "busy", "repair");
    wait_for_stamp(&plane, "busy");
    pause(4);
    let bare = json!([{"key": "repair", "effect": "NoExecute"}]);
    plane.api.patch("/api/v1/nodes/busy", &json!({"spec": {"taints": bare}}));
    let dropped = began.elapsed();
    assert!(deletions.not_before("web", began, 8) < dropped);
    assert_eq!(["idle", "busy"].map(|name| node_of(&plane, name)["spec"]["taints"].take()), [bare.clone(), bare]);
}
