//! What a person at a terminal sees, and is asked.

use std::process::Command;

use super::*;

/// Runs taintctl on a terminal of 50 columns that `script` provides, with `typed` as its input.
pub(super) fn on_terminal(plane: &ControlPlane, variable: &str, arguments: &str, typed: &str) -> Ran {
    let command = format!("stty cols 50 rows 30; {variable} '{}' {arguments}", env!("CARGO_BIN_EXE_taintctl"));
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", &command, "/dev/null"]);
    script.env("KUBECONFIG", plane.kubeconfig("admin")).env("TERM", "xterm").env("SHELL", "/bin/sh");
    run(script.env("NO_COLOR", "1").env_remove("COLUMNS"), typed.as_bytes())
}

#[test]
fn a_plan_with_a_hazard_is_confirmed_only_where_that_is_asked_for() {
    let (plane, _kubelets) = cluster("a", "", &[], Pace::default());
    deploy(&plane, &deployment("web", 2, json!({})), 2);
    let answering = |arguments: &str, typed: &str| {
        let mut command = taintctl(arguments);
        run(command.env("KUBECONFIG", plane.kubeconfig("admin")).env("TAINTCTL_CONFIRM", "true"), typed.as_bytes())
    };
    for verb in ["drain a", "taint nodes a x:NoExecute", "roll a --exec true"] {
        for typed in ["", "n\n", "yes please\n"] {
            answering(&format!("{verb} --confirm"), typed).ended(1, &["Go on? [y/N]", "nothing was changed"]);
        }
    }
    let asked = on_terminal(&plane, "TAINTCTL_CONFIRM=true", "drain a", "n\n");
    assert!(asked.ended(1, &[]).stdout.contains("Go on?"), "{}", asked.stdout);
    assert_eq!(node_of(&plane, "a")["spec"], json!({}));

    for unasked in ["taint nodes a y:PreferNoSchedule --confirm", "drain a --confirm --dry-run=client", "drain a"] {
        assert!(!answering(unasked, "").ended(0, &[]).stderr.contains("Go on?"), "{unasked}");
    }
    answering("uncordon a", "").ended(0, &[]);
    wait_until("the pods", || pods_of(&plane, "web").iter().filter(|pod| is_ready(pod)).count() == 2);
    assert!(answering("drain a --confirm", "y\n").ended(0, &["Go on?"]).stdout.contains("node/a drained"));
}

#[test]
fn a_single_replica_is_named_and_asked_about() {
    let (plane, _kubelets) = cluster("a b", "", &[], Pace::default());
    deploy(&plane, &deployment("only", 1, preferring("a")), 1);
    for verb in ["drain a", "roll a --exec true"] {
        let said = ["Take care: Deployment default/only would have no ready replica", "Go on?"];
        act(&plane, &format!("{verb} --confirm")).ended(1, &said);
    }
    assert!(!act(&plane, "drain a --confirm --no-downtime").ended(0, &["One more replica"]).stderr.contains("Go on?"));
}

#[test]
fn a_drain_shows_a_whole_reason_warns_once_and_ends_with_its_undo() {
    let (plane, _kubelets) = cluster("a b c", "", &[], Pace::default());
    deploy(&plane, &daemon_set("agent", json!({})), 3);
    deploy(&plane, &deployment("held", 1, json!({"nodeSelector": {"kubernetes.io/hostname": "c"}})), 1);
    protect(&plane, &budget("held", json!({"minAvailable": 1})));
    act(&plane, "cordon b").ended(0, &[]);

    let ran = act(&plane, "drain a b --ignore-daemonsets");
    ran.ended(0, &["2 of 2 nodes drained in", "with 0 evictions.\nTo undo the cordon: taintctl uncordon a\n"]);
    assert_eq!(ran.stderr.matches("ignoring DaemonSet-managed Pods").count(), 1, "{}", ran.stderr);

    let shown = on_terminal(&plane, "", "drain c --ignore-daemonsets --timeout 3s", "").stdout;
    let live = shown.rsplit_once("c: 1 to go").unwrap_or_else(|| panic!("{shown}")).1;
    let live = Vec::from_iter(live.split('\u{1b}').next().unwrap().split_whitespace()).join(" ");
    assert!(live.len() > 50 && live.ends_with("has 1 currently"), "{live}");
    assert!(shown.contains("2s spent") && shown.contains("taintctl uncordon c"), "{shown}");
}
