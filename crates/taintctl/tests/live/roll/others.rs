//! What people, autoscalers and other rolls do while a node is out.

use super::*;

#[test]
fn a_node_that_is_uncordoned_after_its_drain_gets_no_command() {
    let fleet = Fleet::new("a");
    fleet.set_attached("a", true);
    let roll = fleet.start("roll", "a", "REBOOT");
    fleet.await_drain("a");
    kubectl(&fleet.plane, "uncordon a").ended(0, &[]);
    fleet.set_attached("a", false);
    roll.outcome().ended(1, &["Skipped: a"]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), (String::new(), String::new()));
}

#[test]
fn a_pod_that_is_bound_after_the_drain_is_evicted_before_the_command() {
    let fleet = Fleet::new("a b");
    fleet.set_attached("a", true);
    let roll = fleet.start("roll", "a --force", &format!("{UNTIL_TOLD}; REBOOT"));
    fleet.await_drain("a");
    fleet.plane.api.plant(&pod("late", json!({"nodeName": "a"})));
    fleet.set_attached("a", false);
    roll.says("node/a running the command");
    assert_eq!(pods_on(&fleet.plane, "a"), [""; 0]);
    fleet.let_command_end();
    roll.outcome().ended(0, &["with 1 eviction"]);
}

fn control_plane() -> Fleet {
    let fleet = Fleet::new("a b c");
    kubectl(&fleet.plane, "label nodes --all node-role.kubernetes.io/control-plane=").ended(0, &[]);
    fleet
}

#[test]
fn a_control_plane_node_gets_no_command_if_another_has_died_during_its_drain() {
    let fleet = control_plane();
    fleet.set_attached("a", true);
    let roll = fleet.start("roll", "a --timeout 3s", "REBOOT");
    fleet.await_drain("a");
    fleet.set_ready("b", "Unknown");
    fleet.set_attached("a", false);
    roll.outcome().ended(1, &["Skipped: a: control-plane node b is down"]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), (String::new(), String::new()));
}

#[test]
fn two_rolls_take_their_control_plane_nodes_in_turn() {
    let fleet = control_plane();
    let rolls = ["a", "b"].map(|node| fleet.start(node, node, &format!("echo begun; {UNTIL_TOLD}; REBOOT")));
    let says = |words: &str| ["a", "b"].into_iter().filter(|name| fleet.plane.log(name).contains(words)).count();
    wait_until("one to begin, and one to wait", || says("| begun") > 0 && says("is down") > 0);
    std::thread::sleep(Duration::from_secs(2));
    assert_eq!(says("| begun"), 1);
    fleet.let_command_end();
    rolls.into_iter().for_each(|roll| _ = roll.outcome().ended(0, &[]));
    assert_eq!(fleet.rebooted(), "a b");
}

fn fleet_with_pair() -> (Fleet, LowWater) {
    let fleet = Fleet::new("a b");
    deploy(&fleet.plane, &deployment("pair", 2, apart("pair", "kubernetes.io/hostname")), 2);
    for spare in ["x", "y"] {
        fleet.plane.api.plant(&node(spare, json!({})));
        fleet.kubelets.set_pace(spare, Pace { start: Duration::from_secs(2), ..PACE });
    }
    let low = LowWater::of(&fleet.plane, "pair");
    (fleet, low)
}

#[test]
fn two_rolls_leave_a_pair_one_replica() {
    let (fleet, low) = fleet_with_pair();
    let rolls = ["a", "b"].map(|node| fleet.start(node, node, "REBOOT"));
    rolls.into_iter().for_each(|roll| _ = roll.outcome().ended(0, &[]));
    assert_eq!((low.least(), fleet.rebooted()), (1, "a b".to_owned()));
}

#[test]
fn a_replica_on_a_node_that_an_autoscaler_is_emptying_is_not_counted_on() {
    let (fleet, low) = fleet_with_pair();
    let plane = &fleet.plane;
    kubectl(plane, "taint nodes b karpenter.sh/disrupted:NoSchedule").ended(0, &[]);
    let (kept, roll) = (pods_on(plane, "a"), fleet.start("roll", "a", "REBOOT"));
    roll.says("has no other replica to serve in its place");
    act(plane, "drain a --safe --timeout 2s").ended(1, &[]);
    kubectl(plane, "uncordon a").ended(0, &[]);
    assert_eq!(pods_on(plane, "a"), kept);

    kubectl(plane, "delete pods --field-selector spec.nodeName=b").ended(0, &[]);
    roll.outcome().ended(0, &[]);
    assert_eq!(low.least(), 1);
}

#[test]
fn no_successor_is_awaited_for_a_node_of_karpenter() {
    let fleet = Fleet::new("a b");
    kubectl(&fleet.plane, "label nodes --all karpenter.sh/nodepool=general").ended(0, &[]);
    let delete = format!("{} delete node $NODE --cache-dir $FOLDER/cache", binary("kubectl").display());
    fleet.roll("roll", "--all --until replaced", &delete).ended(0, &["2 of 2 nodes done"]);
}

#[test]
fn a_daemon_set_that_is_deleted_meanwhile_is_not_waited_for() {
    let fleet = Fleet::new("a");
    deploy(&fleet.plane, &daemon_set("agent", json!({})), 1);
    let roll = fleet.start("roll", "a --return-timeout 20s", &format!("{UNTIL_TOLD}; REBOOT"));
    roll.says("node/a running the command");
    kubectl(&fleet.plane, "delete daemonset agent").ended(0, &[]);
    kubectl(&fleet.plane, "delete pods --all").ended(0, &[]);
    fleet.let_command_end();
    roll.outcome().ended(0, &[]);
}
