//! Nodes that cannot be drained, commands that fail, and nodes that do not come back well.

use super::*;

#[test]
fn a_node_that_can_never_be_drained_is_skipped_and_safe_starts_nothing() {
    let fleet = Fleet::new("a b c");
    deploy(&fleet.plane, &deployment("kept", 1, preferring("b")), 1);
    protect(&fleet.plane, &budget("kept", json!({"minAvailable": 1})));
    let pod = pods_on(&fleet.plane, "b").concat();

    fleet.roll("safe", "--all --safe", "REBOOT").ended(1, &["--safe refuses, and nothing was changed"]);
    assert_eq!(fleet.rebooted(), "");
    fleet.roll("roll", "--all", "REBOOT").ended(1, &[&format!("Skipped: b: pod default/{pod}: PDB kept")]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), ("a c".to_owned(), String::new()));

    let low = LowWater::of(&fleet.plane, "kept");
    let retry = fleet.roll("surge", "--all --surge", "REBOOT");
    retry.ended(0, &["carrying on with 1 node", "has 2 replicas until node b is drained"]);
    assert_eq!((low.least(), fleet.rebooted()), (1, "a b c".to_owned()));
    fleet.assert_tidy("");
}

#[test]
fn a_drain_that_runs_out_of_time_gives_its_node_back() {
    let fleet = Fleet::new("a b");
    deploy(&fleet.plane, &deployment("web", 1, preferring("a")), 1);
    let _webhook = Webhook::start(&fleet.plane, ("CREATE", "pods/eviction"), |_| Some(429));
    fleet.roll("roll", "--all --timeout 2s", "REBOOT").ended(1, &["Skipped: a: its drain fails: global timeout"]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), ("b".to_owned(), String::new()));
}

#[test]
fn a_command_that_fails_or_hangs_stops_the_roll_and_a_rerun_carries_on() {
    let fleet = Fleet::new("a b c");
    let failing = fleet.roll("failing", "--all", "[ $NODE != b ] || exit 3; REBOOT");
    failing.ended(1, &["Failed, and still cordoned: b, as its command exited with 3", "Still to do: c"]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), ("a".to_owned(), "b".to_owned()));
    assert_eq!(node_of(&fleet.plane, "c")["spec"]["taints"], Value::Null);

    let hanging = fleet.roll("hanging", "--all --return-timeout 1s --exec-timeout 1s", "(sleep 2; REBOOT) & wait");
    hanging.ended(1, &["running the command again", "killed after 1s"]);
    fleet.roll("repaired", "--all --return-timeout 3s", "REBOOT").ended(0, &["3 of 3 nodes done"]);
    assert_eq!(fleet.rebooted(), "a b c");
    fleet.assert_tidy("");
}

#[test]
fn a_node_that_does_not_come_back_stops_the_roll_and_counts_as_done_once_it_has() {
    let fleet = Fleet::new("a b c");
    fleet.machines.set_broken("b", true);
    let ran = fleet.roll("first", "--all --return-timeout 3s", "REBOOT; exit 255");
    ran.ended(1, &["still cordoned: b, as it has not shown a new boot ID within 3s, and its command exited with 255"]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), ("a b".to_owned(), "b".to_owned()));

    fleet.machines.boot("b");
    fleet.roll("second", "--all", "REBOOT").ended(0, &[]);
    assert_eq!(fleet.rebooted(), "a b c");
    fleet.assert_tidy("");
}

#[test]
fn a_finished_node_on_which_pods_do_not_get_ready_is_cordoned_again() {
    let fleet = Fleet::new("a b c d");
    deploy(&fleet.plane, &deployment("web", 8, json!({})), 8);
    let first = fleet.start("first", "--all --return-timeout 4s", &format!("{UNTIL_TOLD}; REBOOT"));
    first.says("running the command");
    let canary = fleet.cordoned();
    fleet.kubelets.silence(&canary);
    fleet.let_command_end();
    let failure = format!("still cordoned: {canary}, as pod default/web-");
    first.outcome().ended(1, &[&failure, "has not got ready on it within 4s"]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), (canary.clone(), canary.clone()));

    fleet.roll("second", "--all --return-timeout 1s", "REBOOT").ended(1, &[&format!("still cordoned: {canary}")]);
    assert_eq!(fleet.rebooted(), canary);

    fleet.kubelets.revive(&canary);
    kubectl(&fleet.plane, &format!("delete pods --field-selector spec.nodeName={canary}")).ended(0, &[]);
    fleet.roll("third", "--all", "REBOOT").ended(0, &[]);
    assert_eq!(fleet.rebooted(), "a b c d");
    fleet.assert_tidy("");
}

#[test]
fn a_workload_that_was_never_ready_blames_no_node() {
    let fleet = Fleet::new("a b");
    let broken = json!({"spec": {"template": {"metadata": {"labels": {NEVER_READY: "yes"}}}}});
    fleet.plane.api.create(&merged(deployment("broken", 2, json!({})), broken));
    wait_until("its pods", || {
        pods_of(&fleet.plane, "broken").iter().filter(|it| it["status"]["phase"] == "Running").count() == 2
    });
    fleet.roll("roll", "--all --return-timeout 2s", "REBOOT").ended(0, &["2 of 2 nodes done"]);
}

#[test]
fn control_plane_nodes_go_one_at_a_time_while_the_api_server_is_away() {
    let fleet = Fleet::new("a b");
    kubectl(&fleet.plane, "label nodes --all node-role.kubernetes.io/control-plane=").ended(0, &[]);
    let roll = fleet.start("roll", "--all --max-unavailable 2 --canary 0", &format!("{UNTIL_TOLD}; REBOOT"));
    roll.says("node/a running the command");
    assert_eq!(fleet.cordoned(), "a");
    fleet.plane.kill("kube-apiserver");
    fleet.let_command_end();
    std::thread::sleep(Duration::from_secs(6));
    fleet.plane.start_api_server();
    roll.outcome().ended(0, &["control-plane nodes go one at a time"]);
    assert_eq!(fleet.machines.requested(), ["a", "b"]);
    fleet.assert_tidy("");
}

#[test]
fn a_patch_that_breaks_an_agent_costs_one_node_although_its_old_status_stands_for_a_while() {
    let fleet = Fleet::new("a b c");
    deploy(&fleet.plane, &daemon_set("agent", json!({})), 3);
    fleet.machines.break_agents(true);
    let ran = fleet.roll("roll", "--all --max-unavailable 3 --return-timeout 5s", "REBOOT");
    ran.ended(1, &["it still waits for a ready pod of default/agent", "0 of 3 nodes done"]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), ("a".to_owned(), "a".to_owned()));
}

#[test]
fn a_finished_node_that_dies_fails_the_roll() {
    let fleet = Fleet::new("a b");
    let command = format!("[ $NODE = a ] || {UNTIL_TOLD}; REBOOT");
    let roll = fleet.start("roll", "--all --return-timeout 3s", &command);
    roll.says("node/b running the command");
    fleet.set_ready("a", "Unknown");
    fleet.let_command_end();
    roll.outcome().ended(1, &["a, as it was back, and has not been Ready for 3s"]);
}

#[test]
fn a_missing_right_or_shell_is_found_before_the_first_write() {
    let fleet = Fleet::new("a b");
    let plane = &fleet.plane;
    deploy(plane, &deployment("web", 2, json!({})), 2);
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["", "coordination.k8s.io"], "resources": ["nodes", "leases"], "verbs": ["create", "patch"]},
    ]);
    grant("alice", rules).iter().for_each(|it| _ = plane.api.create(it));
    wait_until("the grant", || ask_as(plane, "alice", "check").code == 0);
    let version = || node_of(plane, "a")["metadata"]["resourceVersion"].take();
    let before = version();

    ask_as(plane, "alice", "roll --all --exec true")
        .ended(1, &["nothing was changed", "create on pods/eviction in default", "delete on leases in kube-system"]);
    let mut without_shell = taintctl("roll --all --exec true");
    run(without_shell.env("KUBECONFIG", plane.kubeconfig("admin")).env("PATH", plane.folder()), b"")
        .ended(2, &["--exec needs sh"]);
    fleet.roll("unparsed", "--all", "echo 'open").ended(2, &["sh cannot parse --exec"]);
    assert_eq!(version(), before);
}

#[test]
fn a_node_without_pods_does_not_follow_a_canary_that_no_pod_has_tried() {
    let fleet = Fleet::new("a b c");
    kubectl(&fleet.plane, "taint nodes c dedicated:NoSchedule").ended(0, &[]);
    deploy(&fleet.plane, &deployment("web", 4, json!({})), 4);
    let first = fleet.start("first", "--all --max-unavailable 3 --return-timeout 4s", &format!("{UNTIL_TOLD}; REBOOT"));
    first.says("running the command");
    let canary = fleet.cordoned();
    fleet.kubelets.silence(&canary);
    fleet.let_command_end();
    first.outcome().ended(1, &["With --restart it gets the command again"]);
    assert_eq!(fleet.rebooted(), canary);

    fleet.kubelets.revive(&canary);
    kubectl(&fleet.plane, &format!("delete pods --field-selector spec.nodeName={canary}")).ended(0, &[]);
    fleet.roll("repair", "--all --restart --safe", "REBOOT").ended(0, &["3 of 3 nodes done"]);
}

#[test]
fn a_restart_does_not_pass_a_node_whose_pinned_pod_is_still_broken() {
    let fleet = Fleet::new("a");
    fleet.deploy_pinned("db", &["a"]);
    let never_ready = json!({"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}, "template": {"metadata": {"labels": {NEVER_READY: "yes"}}}}});
    fleet.plane.api.patch("/apis/apps/v1/namespaces/default/statefulsets/db", &never_ready);
    for (name, flag) in [("first", ""), ("second", "--restart")] {
        let ran = fleet.roll(name, &format!("a --return-timeout 4s {flag}"), "REBOOT");
        ran.ended(1, &["a, as pod default/db-0 has not got ready on it"]);
    }
    assert_eq!(fleet.rebooted(), "a a");
}

#[test]
fn a_rerun_starts_no_other_node_while_its_canary_stays_dead() {
    let fleet = Fleet::new("a b c");
    fleet.machines.set_broken("a", true);
    let flags = "--all --max-unavailable 2 --return-timeout 2s";
    fleet.roll("first", flags, "REBOOT").ended(1, &["still cordoned: a"]);
    fleet.set_ready("a", "Unknown");
    fleet.roll("second", flags, "REBOOT").ended(1, &["still cordoned: a"]);
    assert_eq!(fleet.rebooted(), "a a");
}
