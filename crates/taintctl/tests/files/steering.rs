//! The forecast of a roll with gates, hooks, a soak, jobs and windows.

use taintctl_testbed::objects::{daemon_set, deployment, job};

use super::*;

fn roll(flags: &str, cluster: &[Value]) -> Ran {
    ask(&format!("plan roll {flags} --assume-maintenance 100s"), cluster)
}

fn steps(plan: &Value) -> Vec<String> {
    rows(&plan["steps"], &["node", "startSeconds", "doneSeconds", "window"])
}

#[test]
fn the_soak_comes_between_the_canary_and_the_next_node() {
    let plan = roll("--all --max-unavailable 2 --soak 10m", &nodes("a b c")).json();
    assert_eq!(steps(&plan), ["a 0 100 1", "b 700 800 1", "c 700 800 1"]);
    assert_eq!(plan["lowerBoundSeconds"], 800);
    assert_eq!(roll("a --soak 10m", &nodes("a")).json()["totalSeconds"], 700);
    roll("a --soak 10m --canary 0", &nodes("a")).ended(2, &["--canary is 0"]);
}

#[test]
fn gates_and_hooks_are_relied_on_and_no_command_is_run_or_shown() {
    let folder = tempfile::tempdir().unwrap();
    let command = format!(">{}/secret", folder.path().display());
    let flags = ["gate", "before", "after", "only-if"].map(|flag| format!("--{flag} {command}")).join(" ");
    let others = "--gate-object nodes/a:condition=Ready --gate-query up==0 --prometheus http://u:secret@127.0.0.1:1";
    let ran = roll(&format!("--all --safe --rely-on none {flags} {others}"), &nodes("a b"));
    let relied = [
        "gate --gate",
        "gate --gate-object nodes/a:condition=Ready",
        "gate --gate-query up==0",
        "hook --before",
        "hook --after",
    ];
    assert_eq!(relied_on(&ran.ended(0, &[]).json()), relied);
    assert_caveat(&ran.json(), &["--only-if was not run"]);
    assert!(!ran.stdout.contains("secret") && !folder.path().join("secret").exists());
}

#[test]
fn a_second_window_is_no_hazard_and_has_its_own_canary() {
    let ran = roll("--all --max-unavailable 2 --window 250s --safe", &nodes("a b c d e f"));
    let plan = ran.ended(0, &[]).json();
    assert_eq!(steps(&plan), ["a 0 100 1", "b 100 200 1", "c 100 200 1", "d 200 300 2", "e 300 400 2", "f 300 400 2"]);
    assert_eq!((&plan["windows"], &plan["safe"]), (&json!(2), &json!(true)));
    assert_eq!(hazards(&roll("a --window 90s", &nodes("a")).ended(1, &[]).json()), ["timeout Node a"]);
}

#[test]
fn the_hours_count_from_now_and_for_as_long_as_progress_does() {
    // It is noon in UTC, and 13:00 in Berlin.
    let windows = |hours: &str, names| roll(&format!("--all --between {hours}"), &nodes(names)).json();
    assert_eq!(windows("12:00-13:04 --time-zone Europe/Berlin", "a b c")["windows"], 2);
    assert_eq!(windows("12:00-13:04 --time-zone UTC", "a b c")["windows"], 1);
    let tonight = windows("22:00-04:00 --time-zone Europe/Berlin", "a b c");
    assert_caveat(&tonight, &["22:00-04:00 Europe/Berlin begin in 9h"]);
    let too_slow = windows("01:00-01:02 --time-zone UTC", "a b c d e f g h");
    assert_eq!((&too_slow["windows"], hazards(&too_slow)), (&json!(7), vec!["timeout Node h".to_owned()]));
    roll("--all --between 22:00-04:00 --time-zone Mars/Olympus", &nodes("a")).ended(2, &["expected a zone"]);
}

#[test]
fn jobs_are_taken_to_end_in_the_time_that_they_get() {
    let backup = running(job("backup", json!({"backoffLimit": 0})), &["a"]);
    let runner = on("a", "runner", json!({"restartPolicy": "Never"}));
    let cluster = [nodes("a b"), backup, vec![runner], running(deployment("web", 2, json!({})), &["a", "b"])].concat();
    assert_says(&roll("a", &cluster).ended(1, &[]).json()["skipped"][0]["message"], "--wait-for-jobs would let it end");

    let plan = roll("a --wait-for-jobs 1h --safe", &cluster).ended(0, &[]).json();
    assert_eq!(relied_on(&plan), ["job --wait-for-jobs"]);
    assert!(rows(&plan["evictions"], &["afterSeconds"]).iter().all(|time| time == "3600"), "{}", plan["evictions"]);
    roll("a --wait-for-jobs 1h --rely-on none", &cluster).ended(1, &[]);
    // A bare pod that is restarted for ever does not end.
    roll("a --wait-for-jobs 1h", &[nodes("a b"), vec![on("a", "server", json!({}))]].concat()).ended(1, &[]);
}

#[test]
fn no_matching_node_is_an_error_unless_that_is_expected() {
    roll("-l pool=none", &nodes("a")).ended(2, &["no node matches"]);
    assert_eq!(steps(&roll("-l pool=none --ignore-not-found", &nodes("a")).ended(0, &[]).json()), [""; 0]);
    assert_eq!(steps(&roll("a gone --ignore-not-found", &nodes("a")).ended(0, &[]).json()), ["a 0 100 1"]);
}

#[test]
fn the_plan_says_who_else_reboots_nodes() {
    let with_image = |image: &str| json!({"containers": [{"name": "main", "image": image}]});
    let mut cluster = nodes("a");
    cluster.push(daemon_set("reboots", with_image("kubereboot/kured:1.20.0")));
    cluster.push(deployment("upgrades", 1, with_image("rancher/system-upgrade-controller:v0.16.0")));
    let plan = roll("--all --reboot --if-reboot-required", &cluster).ended(0, &[]).json();
    assert_caveat(&plan, &["kured is installed", "reboots", "does not wait for the roll"]);
    assert_caveat(&plan, &["system-upgrade-controller is installed"]);
    assert_caveat(&plan, &["--if-reboot-required was not run"]);
}

#[test]
fn flags_for_the_host_that_contradict_each_other_are_refused() {
    for flags in [
        "--reboot --until exited",
        "--reboot --retire",
        "--reboot --undo",
        "--exec a --exec-on-host b",
        "--exec-on-host=",
        "--exec-on-host (",
        "--if-reboot-required",
        "--reboot --host-namespace A",
    ] {
        let ran = run(&mut taintctl(&format!("roll --all {flags}")), b"");
        assert!(ran.code == 2 && !ran.stderr.contains("kubeconfig"), "{flags}: {}", ran.stderr);
    }
}

#[test]
fn a_roll_spares_no_pod_for_its_label_alone() {
    let labelled = |role: &str| json!({"metadata": {"labels": {"taintctl.dev/role": role}}});
    let skipped = |pod: Value| rows(&roll("a", &[nodes("a b"), vec![pod]].concat()).json()["skipped"], &["node"]);
    for role in ["roll", "forecast", "host"] {
        assert_eq!(skipped(merged(on("a", "mine", json!({})), labelled(role))), ["a"]);
    }
    assert_eq!(skipped(merged(on("a", "probe", json!({"hostNetwork": true})), labelled("host"))), [""; 0]);
}
