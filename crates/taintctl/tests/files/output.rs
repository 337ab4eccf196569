//! How text behaves on its way to a person.

use std::process::{Command, Stdio};

use taintctl_testbed::dump;
use taintctl_testbed::objects::{daemon_set, deployment};

use super::*;

fn large_cluster() -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    dump::write_json(dump::EVEN, 50, &mut std::io::BufWriter::new(&mut file)).unwrap();
    file
}

#[test]
fn a_large_plan_fits_two_screens_unless_all_is_asked_for() {
    let file = large_cluster();
    let plan = |flags| {
        run(
            taintctl(&format!("plan drain -l {}=zone-0 {flags} -f", taintctl_testbed::random::ZONE)).arg(file.path()),
            b"",
        )
        .stdout
    };
    let (short, full) = (plan(""), plan("--full"));
    assert!(short.lines().count() <= 100 && short.lines().all(|line| line.chars().count() <= 80), "{short}");
    assert!(full.lines().count() > 300 && !full.contains("--full"), "{full}");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let file = large_cluster();
    for format in ["text", "json"] {
        let mut command = taintctl(&format!("plan taint nodes --all x:NoExecute --full -o {format} -f"));
        let mut child = command.arg(file.path()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        drop(child.stdout.take());
        assert_eq!(Ran::from(child.wait_with_output().unwrap()).ended(0, &[]).stderr, "");
    }
}

#[test]
fn names_cannot_steer_the_terminal_and_colour_is_only_on_request() {
    let cluster = json!([
        tainted("a", ""),
        tainted("b\u{1b}[2J", "x:NoSchedule"),
        daemon_set("agent\u{1b}]0;owned\u{7}", json!({}))
    ])
    .to_string();
    let coloured = run(taintctl("check -f -").env("CLICOLOR_FORCE", "1"), cluster.as_bytes()).stdout;
    assert!(
        coloured.contains("\u{1b}[1m") && !coloured.contains("\u{1b}[2J") && !coloured.contains("\u{1b}]"),
        "{coloured:?}"
    );
    let piped = run(&mut taintctl("check -f -"), cluster.as_bytes()).stdout;
    assert!(!piped.contains('\u{1b}') && piped.contains(r"b\u{1b}[2J"), "{piped}");
}

#[test]
fn out_never_overwrites_an_input() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, EXAMPLE).unwrap();
    for command in ["report", "snapshot"] {
        run(&mut taintctl(&format!("{command} -f {0} --out {0}", file.path().display())), b"").ended(2, &["overwrite"]);
    }
    assert_eq!(std::fs::read_to_string(&file).unwrap(), EXAMPLE);
}

#[test]
fn out_adds_to_a_file_that_the_shell_has_opened() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.json"), tainted("a", "").to_string()).unwrap();
    std::os::unix::fs::symlink("/dev/stdout", folder.path().join("link")).unwrap();
    for (command, words) in [("snapshot", "\"Node\""), ("report", "</html>")] {
        for script in [
            "echo before >log; save /dev/stdout >>log; echo after >>log",
            "echo before >log; save /dev/fd/3 3>>log; echo after >>log",
            "{ echo before; save link; echo after; } >log",
            "{ echo before; save /dev/stderr 2>&1 >/dev/null; echo after; } >log",
        ] {
            let script = format!(r#"set -e; save() {{ "$TAINTCTL" {command} -f in.json --out "$1"; }}; {script}"#);
            let mut shell = Command::new("sh");
            shell.args(["-c", &script]).env("TAINTCTL", env!("CARGO_BIN_EXE_taintctl")).current_dir(&folder);
            run(shell.env("KUBECONFIG", "/nonexistent"), b"").ended(0, &[]);
            let log = std::fs::read_to_string(folder.path().join("log")).unwrap();
            assert!(log.starts_with("before\n") && log.contains(words) && log.ends_with("after\n"), "{script}");
        }
    }
}

#[test]
fn a_name_of_any_length_is_printed_and_widens_no_other_row() {
    let long = "x".repeat(70_000);
    let mut cluster = vec![tainted("a", ""), tainted(&long, "spot:NoSchedule"), on("a", &long, json!({}))];
    cluster.extend([on("a", "short", json!({})), on(&long, "far", json!({})), daemon_set(&long, json!({}))]);
    cluster.extend(running(deployment(&long, 2, json!({})), &["a", "a"]));
    for command in [
        "plan drain a --force",
        "plan taint nodes --all x:NoExecute --full",
        "plan fail a",
        "check",
        "explain node/a",
        &format!("explain node/{long}"),
        &format!("explain deployment/{long}"),
    ] {
        let ran = run(&mut taintctl(&format!("{command} -f -")), json!(cluster).to_string().as_bytes());
        assert!(matches!(ran.code, 0 | 1), "{command:.40}: {}", ran.stderr);
        assert!(ran.stdout.contains(&long) && !ran.stdout.contains(&" ".repeat(400)), "{command:.40}");
    }
}

/// The arguments that a shell gives the program, if nothing else in the line runs.
fn arguments(line: &str) -> Vec<String> {
    let script = format!(r#"taintctl() {{ printf '%s\0' "$@"; }}; kubectl() {{ taintctl "$@"; }}; {line}"#);
    let ran = run(Command::new("bash").args(["-c", &script]), b"");
    ran.ended(0, &[]).stdout.split_terminator('\0').map(str::to_owned).collect()
}

#[test]
fn a_shell_reads_each_name_in_a_printed_command_as_one_word() {
    let wider_than_the_page = "a b ".repeat(30) + "c";
    for name in ["a;echo x", "$(echo x)`echo y`", r#"it's "a\" *"#, "a\necho x\u{85}", "~", &wider_than_the_page] {
        let cluster = json!([tainted(name, "taintctl.dev/drained:NoExecute")]).to_string();
        let text = run(&mut taintctl("check -f -"), cluster.as_bytes()).stdout;
        let printed = text.lines().find_map(|line| line.split_once("= fix: ")).unwrap().1;
        assert_eq!(arguments(printed), ["uncordon", name]);
        let findings = run(&mut taintctl("check -f - -o json"), cluster.as_bytes()).json();
        assert_eq!(findings["findings"][0]["fix"], printed);

        let metadata = json!({"annotations": {"taintctl.dev/snapshot": "1", "taintctl.dev/taken-at": NOW}});
        let items = [tainted("a", "spot:NoSchedule"), daemon_set(name, json!({}))];
        let snapshot = json!({"apiVersion": "v1", "kind": "List", "metadata": metadata, "items": items});
        let commands = run(&mut taintctl("fix -f -"), snapshot.to_string().as_bytes()).stdout;
        assert_eq!(arguments(&commands)[..2], ["patch", &format!("daemonset/{name}")]);
        // zsh runs the comment too.
        let heading = commands.lines().next().unwrap().replacen('#', "taintctl", 1);
        assert_eq!(arguments(&heading), ["DaemonSet", &format!("default/{name}:"), "daemonset-gap"]);
    }
}
