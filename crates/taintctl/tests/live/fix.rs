//! The commands that `fix` prints, run by a real shell and the real kubectl.

use super::*;

#[test]
fn the_printed_patches_keep_what_is_there_and_close_the_gap() {
    let (plane, _kubelets) = cluster("plain spot", "", &[], Pace::default());
    kubectl(&plane, "taint node spot spot=yes:NoSchedule").ended(0, &[]);
    let own = json!([{"key": "own", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}]);
    let alpha = json!({"metadata": {"annotations": {"scheduler.alpha.kubernetes.io/tolerations": r#"[{"key": "old", "value": "1"}]"#}}});
    deploy(&plane, &daemon_set("bare", json!({})), 1);
    deploy(&plane, &merged(daemon_set("rich", json!({"tolerations": own})), json!({"spec": {"template": alpha}})), 1);

    let script = act(&plane, "fix").ended(0, &["Run the kubectl commands"]).stdout.clone();
    let snapshot = plane.write("snapshot.json", &act(&plane, "snapshot").stdout);
    assert_eq!(act(&plane, &format!("fix --write -f {}", snapshot.display())).ended(0, &[]).stdout, script);
    let shell = |script: &str| {
        let mut shell = std::process::Command::new("/bin/sh");
        shell.env("PATH", binary("kubectl").parent().unwrap()).env("HOME", plane.folder());
        run(shell.arg("-e").env("KUBECONFIG", plane.kubeconfig("admin")), script.as_bytes())
    };
    shell(&script).ended(0, &[]);
    wait_until("both agents", || pods_on(&plane, "spot").len() == 2);
    let rich = plane.api.get(&path_of(&daemon_set("rich", json!({}))))["spec"]["template"].take();
    assert_eq!(rows(&rich["spec"]["tolerations"], &["key", "tolerationSeconds"]), ["own 5", "old null", "spot null"]);
    assert_eq!(act(&plane, "fix").ended(0, &["Nothing was changed"]).stdout, "");
    script.lines().filter(|line| line.starts_with("kubectl")).for_each(|again| _ = shell(again).ended(1, &[]));
}
