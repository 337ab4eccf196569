//! Commands that fail, outlive their roll, or misbehave.

use super::*;

#[test]
fn a_reboot_after_a_failed_command_proves_nothing() {
    let fleet = Fleet::new("a b");
    fleet.roll("first", "--all", "exit 100").ended(1, &["a, as its command exited with 100"]);
    fleet.machines.boot("a");
    fleet.roll("second", "--all", "REBOOT").ended(0, &["node/a shows no proof that counts"]);
    assert_eq!(fleet.rebooted(), "a b");
}

#[test]
fn a_reboot_during_a_command_does_not_release_its_node() {
    let fleet = Fleet::new("a b");
    fleet.machines.set_broken("a", true);
    let roll = fleet.start("roll", "--all", &format!("{UNTIL_TOLD}; REBOOT"));
    roll.says("node/a running the command");
    fleet.machines.boot("a");
    fleet.let_command_end();
    roll.says("waiting for its kubelet to report since the command");
    assert_eq!((fleet.rebooted(), fleet.cordoned()), ("a".to_owned(), "a".to_owned()));
    fleet.machines.boot("a");
    roll.outcome().ended(0, &["2 of 2 nodes done"]);
}

#[test]
fn a_command_that_outlives_a_kill_holds_its_node_until_it_ends() {
    let fleet = Fleet::new("a b");
    let command = format!("echo begun; {UNTIL_TOLD}; echo to nobody; REBOOT");
    let first = fleet.start("first", "--all", &command);
    first.says("a | begun");
    first.signal("KILL");

    let mut elsewhere = taintctl("roll --all --return-timeout 1s --exec false");
    elsewhere.env("KUBECONFIG", fleet.plane.kubeconfig("admin")).env("TMPDIR", fleet.plane.folder());
    let refused = run(&mut elsewhere, b"");
    assert!(refused.ended(1, &[]).stdout.contains("may still be running: once"), "{}", refused.stdout);

    let rerun = fleet.start("rerun", "--all --safe", &command);
    rerun.says("node/a had its command started by an earlier run");
    assert_eq!((fleet.rebooted(), fleet.cordoned()), (String::new(), "a".to_owned()));
    fleet.let_command_end();
    rerun.outcome().ended(0, &["2 of 2 nodes done"]);
    assert_eq!(fleet.rebooted(), "a b");
    fleet.assert_tidy("");
}

#[test]
fn output_without_a_line_end_is_shown_as_it_comes() {
    let fleet = Fleet::new("a");
    let roll = fleet.start("roll", "a", &format!("head -c 20000 /dev/zero | tr '\\0' x; {UNTIL_TOLD}; REBOOT"));
    roll.says("a | xxx");
    fleet.let_command_end();
    assert_eq!(roll.outcome().ended(0, &[]).stderr.matches("xxxx").count(), 5000);
}

#[test]
fn a_command_that_asks_the_terminal_fails_at_once() {
    let fleet = Fleet::new("a");
    let ran = terminal::on_terminal(&fleet.plane, "", "roll a --exec 'read answer </dev/tty' --exec-timeout 1m", "");
    assert!(ran.ended(1, &[]).stdout.contains("its command exited with"), "{}", ran.stdout);
}
