//! A roll's view of the cluster and its Lease, behind a gateway that goes wrong.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::*;

fn fleet_with_a_pair() -> Fleet {
    let fleet = Fleet::new("a b c");
    deploy(&fleet.plane, &deployment("pair", 2, json!({})), 2);
    fleet
}

fn forbidden() -> Fault {
    let body = json!({"kind": "Status", "status": "Failure", "reason": "Forbidden", "code": 403}).to_string();
    Fault::Answer { code: 403, headers: Vec::new(), body }
}

/// Rolls through a gateway that does this to each watch of all pods. Returns how often all pods were listed.
fn lists_of_a_roll(fleet: &Fleet, watches: Fault) -> usize {
    let (low, lists) = (LowWater::of(&fleet.plane, "pair"), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&lists);
    let proxy = Proxy::start(&fleet.plane, move |request| {
        if !request.path.starts_with("/api/v1/pods?") || request.path.contains("spec.nodeName") {
            Fault::None
        } else if request.path.contains("watch=") {
            watches.clone()
        } else {
            counted.fetch_add(1, SeqCst);
            Fault::None
        }
    });
    fleet.start_through(&proxy, "roll", "--all", "REBOOT").outcome().ended(0, &["3 of 3 nodes done"]);
    assert_eq!((fleet.rebooted().as_str(), low.least()), ("a b c", 1));
    lists.load(SeqCst)
}

#[test]
fn a_roll_lists_all_pods_once() {
    assert_eq!(lists_of_a_roll(&fleet_with_a_pair(), Fault::None), 1);
}

#[test]
fn a_roll_that_may_not_watch_all_pods_lists_them_for_each_choice() {
    assert!(lists_of_a_roll(&fleet_with_a_pair(), forbidden()) >= 3);
}

#[test]
fn a_roll_whose_watch_of_all_pods_hangs_does_not_choose_on_its_old_view() {
    assert!(lists_of_a_roll(&fleet_with_a_pair(), Fault::DelayRequest(Duration::from_secs(20))) >= 2);
}

#[test]
fn a_roll_that_cannot_renew_its_lease_waits_until_it_can() {
    let fleet = fleet_with_a_pair();
    let is_cut = Arc::new(AtomicBool::new(false));
    let cut = Arc::clone(&is_cut);
    let proxy = Proxy::start(&fleet.plane, move |request| match cut.load(SeqCst) && request.path.starts_with(LEASES) {
        true => Fault::plain(503),
        false => Fault::None,
    });
    let roll = fleet.start_through(&proxy, "roll", "a b", "until [ -e $FOLDER/go ]; do sleep 0.1; done; REBOOT");
    roll.says("running the command");
    is_cut.store(true, SeqCst);
    roll.says("renew");
    let cordoned = fleet.cordoned();
    std::fs::write(fleet.plane.folder().join("go"), "").unwrap();
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!((fleet.cordoned(), fleet.rebooted()), (cordoned.clone(), cordoned));

    is_cut.store(false, SeqCst);
    roll.outcome().ended(0, &["2 of 2 nodes done"]);
    fleet.assert_tidy("");
}

#[test]
fn a_control_plane_node_does_not_start_on_a_view_whose_watch_has_fallen_silent() {
    let fleet = Fleet::new("a b c");
    let plane = &fleet.plane;
    kubectl(plane, "label nodes --all node-role.kubernetes.io/control-plane=").ended(0, &[]);
    let mirror = json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}});
    plane.api.create(&merged(pod("etcd-c", json!({"nodeName": "c"})), mirror));
    wait_until("etcd", || pods_of(plane, "etcd-c").iter().any(is_ready));
    let proxy = Proxy::start(plane, |request| {
        let is_of_all_pods = request.path.starts_with("/api/v1/pods?") && !request.path.contains("spec.nodeName");
        if is_of_all_pods && request.path.contains("watch=") {
            Fault::DelayRequest(Duration::from_secs(30))
        } else {
            Fault::None
        }
    });
    let roll = fleet.start_through(&proxy, "roll", "a b --timeout 1s", "sleep 6; REBOOT");
    roll.says("running the command");
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    plane.api.patch(&format!("{PODS}/etcd-c/status"), &unready);
    roll.outcome().ended(1, &["control-plane node c is down"]);
    assert_eq!(fleet.machines.requested().len(), 1);
}

#[test]
fn a_kind_that_is_forbidden_for_a_moment_is_not_done_without() {
    let fleet = Fleet::new("a b");
    deploy(&fleet.plane, &deployment("kept", 1, preferring("b")), 1);
    protect(&fleet.plane, &budget("kept", json!({"minAvailable": 1})));
    let lists = AtomicUsize::new(0);
    let proxy = Proxy::start(&fleet.plane, move |request| {
        let is_of_all =
            request.path.starts_with("/apis/apps/v1/deployments?") && !request.path.contains("labelSelector");
        let is_refused = is_of_all && (request.path.contains("watch=") || lists.fetch_add(1, SeqCst) == 1);
        if is_refused { forbidden() } else { Fault::None }
    });
    fleet.start_through(&proxy, "roll", "--all --surge", "REBOOT").outcome().ended(0, &["2 of 2 nodes done"]);
}
