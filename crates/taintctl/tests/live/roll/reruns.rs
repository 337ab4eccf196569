//! Kills, second rolls and `--undo`.

use super::*;

const HANG_ON_B: &str = "[ $NODE != b ] || until [ ! -e $FOLDER ]; do sleep 0.2; done; REBOOT";

#[test]
fn a_second_roll_is_refused_while_the_first_is_alive_and_carries_on_once_it_is_dead() {
    let fleet = Fleet::new("a b c");
    deploy(&fleet.plane, &deployment("web", 3, json!({})), 3);
    fleet.machines.set_broken("b", true);
    let first = fleet.start("first", "--all", "REBOOT");
    first.says("node/b running the command");
    for (name, nodes) in [("same", "--all"), ("overlapping", "b c")] {
        fleet.roll(name, nodes, "REBOOT").ended(1, &["another roll over these nodes is alive"]);
    }
    act(&fleet.plane, "roll --all --undo").ended(1, &["is alive"]);

    first.signal("KILL");
    fleet.machines.set_broken("b", false);
    let rerun = fleet.roll("rerun", "--all --return-timeout 3s", "REBOOT");
    rerun.ended(
        0,
        &["carrying on", "node/b shows no proof that counts, so running the command again", "3 of 3 nodes done"],
    );
    assert_eq!(fleet.rebooted(), "a b b c");
    fleet.assert_tidy("");
}

#[test]
fn a_roll_that_was_only_paused_stops_once_another_has_taken_over() {
    let fleet = Fleet::new("a b c");
    let first = fleet.start("first", "--all", &format!("echo begun; [ $NODE != b ] || {UNTIL_TOLD}; REBOOT"));
    first.says("b | begun");
    first.signal("STOP");
    fleet.let_command_end();
    fleet.roll("second", "--all", "REBOOT").ended(0, &[]);
    first.signal("CONT");
    first.outcome().ended(1, &["has taken the roll over"]);
    assert_eq!(fleet.rebooted(), "a b c");
    fleet.assert_tidy("");
}

#[test]
fn undo_takes_back_only_what_the_roll_has_set() {
    let fleet = Fleet::new("a b c");
    let plane = &fleet.plane;
    kubectl(plane, "cordon c").ended(0, &[]);
    kubectl(plane, "taint nodes b c own:NoSchedule").ended(0, &[]);
    kubectl(plane, "annotate node b karpenter.sh/do-not-disrupt=true").ended(0, &[]);
    let state = || {
        let own = |node: &Value| json!([node["metadata"]["labels"], node["metadata"]["annotations"], node["spec"]]);
        Vec::from_iter(plane.api.list("/api/v1/nodes").iter().map(own))
    };
    kubectl(plane, "annotate node a b cluster-autoscaler.kubernetes.io/scale-down-disabled=false").ended(0, &[]);
    let before = state();

    let roll = fleet.start("roll", "--all --leave-load-balancers 0s", &format!("echo begun; {HANG_ON_B}"));
    roll.says("b | begun");
    let annotations = node_of(plane, "b")["metadata"]["annotations"].take();
    assert_eq!(annotations["cluster-autoscaler.kubernetes.io/scale-down-disabled"], "true");
    assert_eq!(
        node_of(plane, "c")["spec"]["taints"][1],
        json!({"key": "taintctl.dev/roll", "effect": "PreferNoSchedule"})
    );
    roll.signal("KILL");
    let refused = act(plane, "roll --all --undo");
    assert!(refused.ended(1, &[]).stdout.contains("b, as the command of an earlier run is still running"));
    assert_eq!(fleet.cordoned(), "b c");
    assert!(act(plane, "roll --all --undo --assume-ended").ended(0, &[]).stdout.contains("1 node undone"));
    assert_eq!((state(), drain_conditions(plane, "b")), (before, "- -".to_owned()));
}

#[test]
fn an_interrupt_sees_a_node_that_is_out_back_into_service_and_gives_a_draining_node_back() {
    let fleet = Fleet::new("a b spare");
    deploy(&fleet.plane, &deployment("web", 1, preferring("b")), 1);
    deploy(&fleet.plane, &deployment("shop", 1, preferring("a")), 1);
    let refuses_web = |review: &Value| review.to_string().contains("web-").then_some(429);
    let _webhook = Webhook::start(&fleet.plane, ("CREATE", "pods/eviction"), refuses_web);
    let roll = fleet.start("roll", "a b --max-unavailable 2 --canary 0", "sleep 2; REBOOT");
    roll.says("node/a running the command");
    roll.signal("INT");
    roll.outcome().ended(1, &["node/b put back", "1 of 2 nodes done", "with 1 eviction.", "Still to do: b\n"]);
    assert_eq!((fleet.rebooted(), fleet.cordoned()), ("a".to_owned(), String::new()));
}

#[test]
fn no_command_begins_after_an_interrupt_that_came_while_the_api_server_was_away() {
    let fleet = Fleet::new("a");
    let is_away = Arc::new(Mutex::new(None::<bool>));
    let state = Arc::clone(&is_away);
    let proxy = Proxy::start(&fleet.plane, move |request| {
        let is_away = &mut *state.lock().unwrap();
        if String::from_utf8_lossy(&request.body).contains("stage=started") {
            is_away.get_or_insert(true);
        }
        if *is_away == Some(true) { Fault::plain(503) } else { Fault::None }
    });
    let roll = fleet.start_through(&proxy, "roll", "a", "REBOOT");
    wait_until("the write before the command", || is_away.lock().unwrap().is_some());
    roll.signal("INT");
    roll.says("it was interrupted");
    *is_away.lock().unwrap() = Some(false);
    roll.outcome().ended(1, &["node/a put back"]);
    assert_eq!(fleet.rebooted(), "");
    fleet.assert_tidy("");
}

#[test]
fn a_second_interrupt_names_the_command_that_goes_on_and_why_names_the_node() {
    let fleet = Fleet::new("a b c");
    let roll = fleet.start("roll", "--all", &format!("echo group $$; {HANG_ON_B}"));
    roll.says("b | group");
    roll.signal("INT");
    roll.says("unless you interrupt again");
    roll.signal("INT");
    let ran = roll.outcome();
    let group = ran.stderr.split("b | group ").nth(1).unwrap().lines().next().unwrap();
    ran.ended(130, &[&format!("node/b stays cordoned, and its command goes on as process group {group}:")]);
    assert!(!ran.stderr.contains("node/a stays"), "{}", ran.stderr);

    let of_roll = |question| {
        let caveats = ask(&fleet.plane, question)["caveats"].take();
        caveats.as_array().unwrap().iter().map(plain).find(|it| it.contains("a roll"))
    };
    assert!(of_roll("why").is_some_and(|it| it.ends_with(": b")));
    assert_eq!((of_roll("why node/b"), of_roll("why node/a")), (of_roll("why"), None));
}

#[test]
fn a_window_ends_the_starts_and_the_next_run_does_the_rest() {
    let fleet = Fleet::new("a b c");
    let flags = "--all --assume-maintenance 3s --window 5s --safe";
    fleet.roll("first", flags, "sleep 3; REBOOT").ended(1, &["within --window", "Still to do: b and c"]);
    fleet.roll("second", "--all", "REBOOT").ended(0, &["1 done already"]);
    assert_eq!(fleet.rebooted(), "a b c");
    fleet.assert_tidy("");
}
