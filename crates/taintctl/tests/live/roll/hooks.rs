//! `--before` and `--after`.

use super::*;

const BEFORE: (&str, &str) = ("--before", "echo before $NODE >>log");
const AFTER: (&str, &str) = ("--after", "echo after $NODE $RESULT >>log");
const EXEC: (&str, &str) = ("--exec", "REBOOT");

#[test]
fn the_hooks_run_while_the_node_is_in_service_and_a_gate_that_they_close_holds_the_next() {
    let fleet = Fleet::new("a b");
    let cordon = format!(
        "$({} get node $NODE --cache-dir cache -o jsonpath={{.spec.unschedulable}})",
        binary("kubectl").display()
    );
    let before = format!("touch noout; echo before $NODE {cordon} >>log");
    let after = format!("echo after $NODE $RESULT {cordon} >>log; rm noout");
    let flags = [EXEC, ("--before", &before), ("--after", &after), ("--gate", "sleep 0.3; test ! -e noout")];
    fleet.steered("roll", "--all --max-unavailable 2 --canary 0", &flags).outcome().ended(0, &[]);
    assert_eq!(fleet.log(), "before a, after a done, before b, after b done");
    fleet.assert_tidy("");
}

#[test]
fn after_follows_a_failed_before_a_failed_command_and_an_interrupt() {
    let fleet = Fleet::new("a b");
    let failing = ("--before", "echo before $NODE >>log; exit 3");
    fleet
        .steered("before", "--all", &[EXEC, failing, AFTER])
        .outcome()
        .ended(1, &["Failed: a, as its --before exited with 3"]);
    assert_eq!(
        (phases(&fleet.result("before")), fleet.cordoned()),
        ("failed: a failed, b waiting".to_owned(), String::new())
    );
    assert_eq!(phases(&fleet.status()[0]), "failed: a failed, b waiting");

    fleet.set_attached("a", true);
    let roll = fleet.steered("interrupt", "--all", &[EXEC, BEFORE, AFTER]);
    fleet.await_drain("a");
    roll.signal("INT");
    roll.outcome().ended(1, &["not as in the last run: --before"]);
    assert_eq!(phases(&fleet.result("interrupt")), "interrupted: a waiting, b waiting");

    fleet.set_attached("a", false);
    fleet.steered("command", "--all", &[("--exec", "exit 7"), BEFORE, AFTER]).outcome().ended(1, &[]);
    assert_eq!(fleet.log(), "before a, after a failed, before a, after a waiting, before a, after a failed");
}

#[test]
fn an_after_that_fails_stops_the_roll_and_stays_owed() {
    let fleet = Fleet::new("a b");
    fleet
        .steered("first", "--all", &[EXEC, BEFORE, ("--after", "false")])
        .outcome()
        .ended(1, &["Still owed their --after: a"]);
    assert_eq!(phases(&fleet.result("first")), "failed: a done, b waiting");
    fleet.steered("without", "--all", &[EXEC]).outcome().ended(1, &["still owes a its --after"]);
    fleet.steered("other", "a", &[EXEC, AFTER]).outcome().ended(1, &["still owes a its --after"]);
    assert_eq!(fleet.result("other")["result"], "refused");
    fleet.steered("second", "--all", &[EXEC, BEFORE, AFTER]).outcome().ended(0, &[]);
    assert_eq!(
        (fleet.log().as_str(), fleet.rebooted().as_str()),
        ("before a, after a done, before b, after b done", "a b")
    );
    fleet.assert_tidy("");
}

#[test]
fn after_a_kill_the_rerun_lets_before_end_and_then_runs_after_first() {
    let fleet = Fleet::new("a b");
    let slow = format!("touch begun; {UNTIL_TOLD}; echo before $NODE >>log");
    let first = fleet.steered("first", "--all", &[EXEC, ("--before", &slow), AFTER]);
    wait_until("the hook", || fleet.plane.folder().join("begun").exists());
    first.signal("KILL");
    let second = fleet.steered("second", "--all", &[EXEC, BEFORE, AFTER]);
    second.says("carrying on");
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(fleet.log(), "");
    fleet.let_command_end();
    second.outcome().ended(0, &[]);
    assert_eq!(fleet.log(), "before a, after a waiting, before a, after a done, before b, after b done");
    fleet.assert_tidy("");
}

#[test]
fn an_owed_after_runs_although_the_rerun_is_refused_or_the_node_is_gone() {
    let fleet = Fleet::new("a b c");
    ["a", "b"].iter().for_each(|node| fleet.set_attached(node, true));
    let first = fleet.steered("first", "--all --max-unavailable 2 --canary 0", &[EXEC, BEFORE, AFTER]);
    ["a", "b"].iter().for_each(|node| fleet.await_drain(node));
    first.signal("KILL");
    fleet.plane.api.delete("/api/v1/nodes/b");
    fleet.plane.api.create(&pod("bare", json!({"nodeName": "c"})));
    fleet.plane.write("log", "");
    fleet
        .steered("second", "--all --safe", &[EXEC, BEFORE, AFTER])
        .outcome()
        .ended(1, &["--safe refuses, and no further node"]);
    assert_eq!(phases(&fleet.result("second")), "refused: a waiting, c waiting");
    assert!(["after a waiting", "after b not-needed"].iter().all(|it| fleet.log().contains(it)), "{}", fleet.log());
    fleet.assert_tidy("");
}

#[test]
fn undo_runs_the_after_that_any_roll_over_its_nodes_owes() {
    let fleet = Fleet::new("a b");
    fleet.steered("first", "a", &[EXEC, BEFORE, ("--after", "false")]).outcome().ended(1, &[]);
    fleet.steered("without", "--all --undo", &[]).outcome().ended(1, &["still owes"]);
    fleet.steered("undo", "--all --undo", &[AFTER]).outcome().ended(0, &[]);
    assert_eq!(fleet.log(), "before a, after a done");
    fleet.assert_tidy("");
}
