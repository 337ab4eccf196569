//! How text behaves on its way to a person.

use std::process::Stdio;

use taintctl_testbed::dump;
use taintctl_testbed::objects::daemon_set;

use super::*;

fn large_cluster() -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    dump::write_json(50, &mut std::io::BufWriter::new(&mut file)).unwrap();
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
