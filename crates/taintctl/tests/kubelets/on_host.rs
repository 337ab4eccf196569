//! Commands on the host, through privileged pods. n1 has a stand-in for systemd, and n2 has none.

use std::process::Command;

use super::*;

const KILL_OWN_POD: &str = r#"ctr -n k8s.io tasks kill --all --signal KILL \
    $(ctr -n k8s.io tasks ls | grep RUNNING | cut -d' ' -f1 | grep -F "$(ctr -n k8s.io containers ls -q 'labels."io.kubernetes.container.name"==host')")"#;

fn command(lab: &Lab, arguments: &str, flags: &[&str]) -> Command {
    let image = if arguments.contains("--image") { String::new() } else { format!("--image {IMAGE}") };
    let mut roll = taintctl(&format!("roll {arguments} {image}"));
    roll.args(flags).env("KUBECONFIG", lab.plane.kubeconfig("admin"));
    roll
}

/// Both streams end up in `stderr`.
fn on_host(lab: &Lab, arguments: &str, flags: &[&str]) -> Ran {
    let ran = run(&mut command(lab, arguments, flags), b"");
    Ran { stderr: ran.stderr + &ran.stdout, ..ran }
}

fn undo(lab: &Lab) {
    on_host(lab, "--all --undo", &[]).ended(0, &[]);
    assert_nothing_is_left(lab);
}

#[test]
fn a_command_arrives_whole_and_no_failure_of_it_is_followed_by_a_reboot() {
    Lab::run(2, QUICK_REBOOT, |lab| {
        let text = r#"$(HOME) $$ $PATH %h "a  b" \n `id`"#;
        let script = format!(
            "printf '%s\\n' '{text}' > /var/lib/lab/got; echo on $(hostname) as $(id -u) for $NODE; printf end; exit 255"
        );
        for node in ["n1", "n2"] {
            let ran = on_host(lab, &format!("{node} --reboot"), &["--exec-on-host", &script]);
            ran.ended(1, &[&format!("{node} | on {node} as 0 for {node}"), "| end", "its command exited with 255"]);
            assert_eq!((lab.shell(node, "cat /var/lib/lab/got"), host_pods(lab).len()), (format!("{text}\n"), 0));
            undo(lab);
        }

        let script = format!("echo first; {KILL_OWN_POD}; sleep 2; echo survived; exit 5");
        let ran = on_host(lab, "n1 --reboot", &["--exec-on-host", &script]);
        assert_eq!(ran.ended(1, &["n1 | survived", "exited with 5"]).stderr.matches("n1 | first").count(), 1);
        undo(lab);
        on_host(lab, "n2 --reboot", &["--exec-on-host", &script]).ended(1, &["was cut off before --reboot"]);
        undo(lab);

        on_host(lab, "n1 --reboot --exec-timeout 12s", &["--exec-on-host", "sleep 987"])
            .ended(1, &["its --exec-timeout"]);
        assert!(!lab.shell("n1", "cat /proc/[0-9]*/cmdline | tr '\\0' ' '").contains("sleep 987"));
        undo(lab);
        assert_eq!(lab.reboots.requested(), [""; 0]);
    });
}

#[test]
fn a_pod_that_cannot_run_refuses_the_roll_and_a_signal_has_three_answers() {
    Lab::run(2, QUICK_REBOOT, |lab| {
        let baseline = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "baseline"}}});
        lab.plane.api.create(&merged(namespace("strict"), baseline));
        wait_until("its account", || !lab.plane.api.list("/api/v1/namespaces/strict/serviceaccounts").is_empty());
        for flags in ["", "--dry-run=server"] {
            on_host(lab, &format!("--all --reboot --host-namespace strict {flags}"), &[])
                .ended(1, &["nothing was changed", "PodSecurity"]);
        }
        on_host(lab, "--all --reboot --image lab.invalid/missing:1", &[])
            .ended(1, &["cannot get the image lab.invalid/missing:1"]);
        assert_nothing_is_left(lab);

        let ask = || on_host(lab, "--all --reboot --if-reboot-required --canary 0", &[]);
        let install = |node, script: &str| {
            lab.shell(
                node,
                &format!("cd /usr/local/sbin; echo '{script}' > needs-restarting; chmod +x needs-restarting"),
            )
        };
        install("n1", "echo No module named dnf; exit 1");
        ask().ended(1, &["n1 | needs-restarting: No module", "Skipped: n1: --if-reboot-required exited with 2"]);
        on_host(lab, "--all --undo", &[]).ended(0, &[]);
        install("n1", "exit 0");
        ask().ended(0, &["none needs the roll"]);
        install("n1", "echo Reboot is required to fully utilize these updates.; exit 1");
        lab.shell("n1", "echo touch /run/reboot-required > /var/lib/lab/on_boot.sh");
        ask().ended(1, &["Failed: n1, as it has been rebooted, and still asks for a reboot"]);
        ask().ended(1, &["node n1 has been rebooted"]);
        assert_eq!((lab.reboots.requested(), cordoned(lab).len()), (vec!["n1".to_owned()], 0));
        lab.shell("n1", "rm /run/reboot-required");
        lab.shell("n1", "rm /var/lib/lab/on_boot.sh");

        // The roll stays open for n2, and n1, which it has done, asks anew.
        install("n2", "exit 7");
        ask().ended(1, &["Skipped: n2"]);
        lab.shell("n1", "touch /run/reboot-required");
        install("n2", "exit 0");
        ask().ended(0, &["node/n1 done"]);
        assert_eq!(lab.reboots.requested(), ["n1", "n1"]);
        assert_nothing_is_left(lab);
    });
}

fn has_pod(lab: &Lab, purpose: &str) -> bool {
    host_pods(lab).iter().any(|pod| plain(&pod["metadata"]["name"]).starts_with(&format!("taintctl-{purpose}")))
}

#[test]
fn after_a_kill_at_each_step_the_command_and_the_reboot_have_run_once() {
    Lab::run(1, QUICK_REBOOT, |lab| {
        let flags = ["--exec-on-host", "echo ran >> /var/lib/lab/runs; sleep 12"];
        let runs = || lab.shell("n1", "cat /var/lib/lab/runs 2>/dev/null || true");
        let steps: [(&str, &dyn Fn() -> bool); 4] = [
            ("trial", &|| has_pod(lab, "ask")),
            ("pod", &|| has_pod(lab, "exec-on-host")),
            ("command", &|| !runs().is_empty()),
            ("reboot", &|| !lab.reboots.requested().is_empty()),
        ];
        for (step, has_come) in steps {
            lab.plane.adopt(step, &mut command(lab, "n1 --reboot", &flags));
            wait_until(step, || has_come() || lab.plane.exit_code(step).is_some());
            assert_eq!(lab.plane.exit_code(step), None, "{}", lab.plane.log(step));
            lab.plane.kill(step);
        }
        on_host(lab, "n1 --reboot", &flags).ended(0, &["1 of 1 node done"]);
        assert_eq!((runs().as_str(), lab.reboots.requested().len()), ("ran\n", 1));
        assert_nothing_is_left(lab);

        lab.plane.adopt(
            "undone",
            &mut command(lab, "n1 --reboot", &["--exec-on-host", "echo ran >> /var/lib/lab/runs; sleep 2"]),
        );
        wait_until("the command", || runs() == "ran\nran\n");
        lab.plane.kill("undone");
        wait_until("--undo", || on_host(lab, "n1 --undo --image lab.invalid/missing:1", &[]).code == 0);
        assert_eq!(lab.reboots.requested().len(), 1);
        assert_nothing_is_left(lab);
    });
}

#[test]
fn a_pod_that_starts_late_does_not_reboot_a_node_that_is_back_in_service() {
    Lab::run(1, QUICK_REBOOT, |lab| {
        let signal = |name| {
            format!(
                "for process in /proc/[0-9]*; do [ $(cat $process/comm) != kubelet ] || kill -{name} ${{process#/proc/}}; done 2>/dev/null; true"
            )
        };
        lab.plane.adopt("roll", &mut command(lab, "n1 --reboot", &["--before", &signal("STOP")]));
        wait_until("the pod", || has_pod(lab, "reboot"));
        run(lab.plane.kubectl().args(["uncordon", "n1"]), b"").ended(0, &[]);
        run(Command::new("sh").args(["-c", &signal("CONT")]), b"").ended(0, &[]);
        let code = wait_for("the roll's end", || lab.plane.exit_code("roll"));
        let ran = Ran { code, stdout: String::new(), stderr: lab.plane.log("roll") };
        ran.ended(1, &["Failed: n1, as its command has not begun, as somebody has uncordoned the node"]);
        assert_eq!((lab.reboots.requested().len(), host_pods(lab).len(), cordoned(lab).len()), (0, 0, 0));
    });
}
