//! Which marks count as a roll's progress.

use super::*;

const FAILS_ON_C: &str = "[ $NODE != c ] || exit 3; REBOOT";

#[test]
fn a_roll_whose_last_node_was_done_by_name_is_over() {
    let fleet = Fleet::new("a b c");
    fleet.roll("first", "--all", FAILS_ON_C).ended(1, &["2 of 3 nodes done"]);
    fleet.roll("by name", "c", "REBOOT").ended(0, &[]);
    fleet.roll("next", "--all", "REBOOT").ended(0, &["anew, as the last roll over these nodes has none left to do"]);
    assert_eq!(fleet.rebooted(), "a a b b c c");
    fleet.assert_tidy("");
}

#[test]
fn the_same_nodes_are_the_same_roll_however_they_are_spelt_until_it_is_restarted() {
    let fleet = Fleet::new("a b c other");
    let roll = |name, nodes, command| fleet.roll(name, nodes, command);
    roll("first", "a b c", FAILS_ON_C).ended(1, &["2 of 3 nodes done"]);
    roll("second", "-l kubernetes.io/hostname!=other", FAILS_ON_C).ended(1, &["carrying on with 1 node"]);
    assert_eq!(fleet.rebooted(), "a b");
    roll("third", "c b a --restart", "REBOOT").ended(0, &["beginning with 3 nodes, anew"]);
    assert_eq!(fleet.rebooted(), "a a b b c");
    fleet.assert_tidy("");
}

#[test]
fn a_node_that_loses_its_mark_is_still_uncordoned() {
    let fleet = Fleet::new("a b");
    let roll = fleet.start("roll", "--all", &format!("{UNTIL_TOLD}; REBOOT"));
    roll.says("node/a running the command");
    fleet.set_mark("a", Value::Null);
    fleet.let_command_end();
    roll.outcome().ended(0, &["2 of 2 nodes done"]);
    fleet.assert_tidy("");
}

#[test]
fn a_cordon_that_somebody_has_lifted_and_set_again_is_theirs() {
    let fleet = Fleet::new("a b");
    fleet.roll("first", "--all", "exit 3").ended(1, &["still cordoned: a"]);
    kubectl(&fleet.plane, "uncordon a").ended(0, &[]);
    kubectl(&fleet.plane, "cordon a").ended(0, &[]);
    fleet.roll("second", "--all", "REBOOT").ended(0, &["Done, and cordoned by somebody else: a"]);
    fleet.assert_tidy("a");
}

#[test]
fn a_retired_node_that_has_been_filled_again_is_emptied_again() {
    let fleet = Fleet::new("a b spare");
    let plane = &fleet.plane;
    plane.api.plant(&pod("bare", json!({"nodeName": "b"})));
    act(plane, "roll a b --retire").ended(1, &["node/a retired"]);
    kubectl(plane, "uncordon a").ended(0, &[]);
    deploy(plane, &deployment("web", 1, preferring("a")), 1);
    act(plane, "roll a b --retire --force").ended(0, &["marked as done, and showing otherwise: a"]);
    assert_eq!(pods_on(plane, "a"), [""; 0]);
    fleet.assert_tidy("a b");
}

/// Leaves what the first release does when it is killed during the command on `b`, this long ago.
fn kill_first_release(fleet: &Fleet, ago: Duration) {
    let (plane, then) = (&fleet.plane, jiff::Timestamp::now() - ago);
    let roll = format!("roll=ec80ac14 began={}", jiff::Timestamp::now().as_second());
    fleet.set_mark("a", json!(format!("{roll} stage=done")));
    fleet.set_mark("c", json!(format!("{roll} stage=waiting")));
    kubectl(plane, "taint node c taintctl.dev/roll:PreferNoSchedule").ended(0, &[]);
    plane.api.patch("/api/v1/nodes/b/status", &json!({"status": {"nodeInfo": {"bootID": "first"}}}));
    let annotations = json!({
        "taintctl.dev/roll": format!("{roll} stage=started set=cordon,scale-down,do-not-disrupt boot=4881d841"),
        "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
        "karpenter.sh/do-not-disrupt": "true",
    });
    plane
        .api
        .patch("/api/v1/nodes/b", &json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}}));
    let metadata = json!({"name": "taintctl-roll-ec80ac14", "namespace": "kube-system"});
    let spec = json!({"holderIdentity": "root (process 7, 5e11aa00)", "renewTime": format!("{then:.6}")});
    plane
        .api
        .create(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}));
}

#[test]
fn a_roll_in_the_first_format_carries_on_once_its_command_has_shown_the_proof() {
    let fleet = Fleet::new("a b c");
    kill_first_release(&fleet, Duration::ZERO);
    let early = fleet.roll("early", "--all --return-timeout 1s", "REBOOT");
    early.ended(1, &["carrying on with 2 nodes", "b, as the command of an earlier run may still be running"]);
    act(&fleet.plane, "roll b --undo").ended(1, &[]);

    fleet.machines.boot("b");
    fleet.roll("rerun", "--all", "REBOOT").ended(0, &["3 of 3 nodes done"]);
    assert_eq!(fleet.rebooted(), "c");
    fleet.assert_tidy("");
}

#[test]
fn a_command_in_the_first_format_is_repeated_once_its_time_is_over() {
    let fleet = Fleet::new("a b c");
    kill_first_release(&fleet, Duration::from_secs(3600));
    fleet.roll("rerun", "--all --return-timeout 3s", "REBOOT").ended(0, &["3 of 3 nodes done"]);
    assert_eq!(fleet.rebooted(), "b c");
    fleet.assert_tidy("");
}
