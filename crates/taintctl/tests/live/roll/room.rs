//! Pods that compete for room.

use super::*;

/// Only `b` can take `db`, and `api` and `web` like it best. Either would leave `db` no room there.
fn contested() -> Fleet {
    let fleet = Fleet::new("a");
    let plane = &fleet.plane;
    kubectl(plane, "label node a disk=ssd").ended(0, &[]);
    deploy(
        plane,
        &workload("StatefulSet", "db", Some(1), merged(cpu("8"), json!({"nodeSelector": {"disk": "ssd"}}))),
        1,
    );
    for name in ["api", "web"] {
        deploy(plane, &deployment(name, 1, merged(cpu("3"), preferring("b"))), 1);
    }
    plane.api.plant(&node("b", json!({"disk": "ssd"})));
    plane.api.plant(&node("c", json!({})));
    deploy(plane, &deployment("filler", 1, merged(cpu("6"), json!({"nodeName": "b"}))), 1);
    fleet
}

#[test]
fn the_pod_with_the_fewest_choices_goes_first() {
    for command in ["drain", "roll"] {
        let fleet = contested();
        let plane = &fleet.plane;
        assert_eq!(rows(&ask(plane, "plan drain a")["hazards"], &["reason", "name"]), ["pending db"]);
        let ran = if command == "roll" { fleet.roll("roll", "a", "REBOOT") } else { act(plane, "drain a --safe") };
        ran.ended(0, &[]);
        let homes = || {
            ["db", "api", "web"].map(|app| {
                rows(&json!(pods_of(plane, app).iter().map(|it| &it["spec"]).collect::<Vec<_>>()), &["nodeName"])
                    .concat()
            })
        };
        wait_until("every pod to have its node", || homes() == ["b", "c", "c"]);
    }
}

#[test]
fn room_under_a_taint_that_is_tolerated_for_a_time_is_used_only_on_request() {
    let fleet = Fleet::on(ControlPlane::start(&[]), "a", "taint-eviction-controller");
    let plane = &fleet.plane;
    let toleration = json!({"key": "spot", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1});
    deploy(plane, &deployment("web", 1, json!({"tolerations": [toleration]})), 1);
    plane.api.plant(&node("b", json!({})));
    kubectl(plane, "taint node b spot:NoExecute").ended(0, &[]);
    let first = pods_on(plane, "a");
    fleet.roll("careful", "a", "REBOOT").ended(1, &["under the taint spot:NoExecute"]);
    assert_eq!((pods_on(plane, "a"), fleet.rebooted()), (first, String::new()));

    let _roll = fleet.start("told", "a --ignore-returning", UNTIL_TOLD);
    let mut guests = std::collections::BTreeSet::new();
    wait_until("Kubernetes to evict a replacement from b", || {
        guests.extend(pods_on(plane, "b"));
        guests.len() > 1
    });
}
