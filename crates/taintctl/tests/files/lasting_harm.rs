//! Changes whose harm shows in no single eviction.

use taintctl_testbed::objects::deployment;

use super::*;

#[test]
fn a_replacement_that_fits_only_under_a_countdown_returns() {
    let web = running(deployment("web", 1, tolerating(json!([timed("x", 5)]))), &["a"]);
    let mut cluster = [vec![tainted("a", ""), tainted("b", "x:NoExecute")], web].concat();
    assert_eq!(rows(&ask("plan drain a", &cluster).json()["hazards"], &["reason"]), ["returns"]);

    cluster.push(tainted("c", ""));
    let plan = ask("plan drain a", &cluster).json();
    assert_eq!(plan["hazards"], json!([]));
    assert_caveat(&plan, &["only for a time", "default/web"]);
}

#[test]
fn a_last_replica_that_stays_on_a_failed_node_is_lost() {
    let hazards = |placed_on: &[&str]| {
        let web = deployment("web", placed_on.len() as u32, tolerating(json!([{"operator": "Exists"}])));
        let cluster = [vec![tainted("a", ""), tainted("b", "")], running(web, placed_on)].concat();
        rows(&ask("plan fail a", &cluster).json()["hazards"], &["reason"])
    };
    assert_eq!(hazards(&["a"]), ["lost"]);
    assert_eq!(hazards(&["a", "b"]), [""; 0]);
}

#[test]
fn an_extra_replica_that_never_starts_is_the_pending_replacement() {
    let cluster = [vec![tainted("a", "")], running(deployment("web", 1, json!({})), &["a"])].concat();
    let plan = ask("plan drain a --no-downtime", &cluster).json();
    assert_eq!(rows(&plan["evictions"], &["pod", "replacement"]), ["web-0 pending"]);
    assert_eq!(plan["newPods"], json!([]));
}
