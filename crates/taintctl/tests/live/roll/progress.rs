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

/// As the first release with `roll` has left a roll that was killed while `b` rebooted.
#[test]
fn a_roll_in_the_first_format_carries_on() {
    let fleet = Fleet::new("a b c");
    let plane = &fleet.plane;
    let roll = format!("roll=ec80ac14 began={}", jiff::Timestamp::now().as_second());
    fleet.set_mark("a", json!(format!("{roll} stage=done")));
    fleet.set_mark("c", json!(format!("{roll} stage=waiting")));
    kubectl(plane, "taint node c taintctl.dev/roll:PreferNoSchedule").ended(0, &[]);
    let annotations = json!({
        "taintctl.dev/roll": format!("{roll} stage=started set=cordon,scale-down,do-not-disrupt boot=0b5e61d2"),
        "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
        "karpenter.sh/do-not-disrupt": "true",
    });
    plane
        .api
        .patch("/api/v1/nodes/b", &json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}}));
    let metadata = json!({"name": "taintctl-roll-ec80ac14", "namespace": "kube-system"});
    let spec = json!({"holderIdentity": "root (process 7, 5e11aa00)", "renewTime": "2026-03-02T12:00:00.000000Z"});
    plane
        .api
        .create(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}));

    fleet.roll("rerun", "--all", "REBOOT").ended(0, &["carrying on with 2 nodes", "3 of 3 nodes done"]);
    assert_eq!(fleet.rebooted(), "c");
    fleet.assert_tidy("");
}
