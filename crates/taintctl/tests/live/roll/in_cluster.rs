//! A roll that runs in a pod, on a schedule, or beside kured. The suite on real kubelets has the pods on the host.

use std::process::Command;

use super::*;
use crate::controller::leader;

const EXEC: (&str, &str) = ("--exec", "REBOOT");

/// A roll that takes itself for the one pod of `app`.
fn in_pod_of<'a>(fleet: &'a Fleet, app: &str, name: &str, arguments: &str) -> Running<'a> {
    let pod = pods_of(&fleet.plane, app).into_iter().find(is_ready).unwrap();
    let mut roll = taintctl(&format!("roll {arguments}"));
    roll.args(["--exec", &fleet.machines.command()]).env("KUBECONFIG", fleet.plane.kubeconfig("admin"));
    roll.env("POD_NAMESPACE", "default").env("HOSTNAME", name_of(&pod));
    Running { plane: &fleet.plane, name: name.to_owned(), id: fleet.plane.adopt(name, &mut roll) }
}

#[test]
fn a_roll_leaves_its_own_node_to_its_jobs_next_pod_which_stays_if_it_comes_there_too() {
    let fleet = Fleet::new("a b c");
    deploy(&fleet.plane, &job("roll", json!({"template": {"spec": preferring("a")}})), 1);
    let deletions = Deletions::record(&fleet.plane);
    in_pod_of(&fleet, "roll", "first", "--all --scheduled night")
        .outcome()
        .ended(3, &["it runs on node a, which is next"]);
    assert_eq!((fleet.rebooted().as_str(), fleet.cordoned().as_str()), ("b c", ""));
    assert_eq!(node_of(&fleet.plane, "a")["spec"]["taints"][0]["key"], "taintctl.dev/roll");

    in_pod_of(&fleet, "roll", "second", "--all --scheduled night").outcome().ended(0, &["3 of 3 nodes done"]);
    assert_eq!((fleet.rebooted().as_str(), deletions.names().len()), ("a b c", 0));
    fleet.assert_tidy("");
}

#[test]
fn a_roll_that_nothing_would_carry_on_skips_its_own_node() {
    let fleet = Fleet::new("a b");
    deploy(&fleet.plane, &deployment("toolbox", 1, preferring("a")), 1);
    deploy(&fleet.plane, &job("once", json!({"backoffLimit": 0, "template": {"spec": preferring("b")}})), 1);
    in_pod_of(&fleet, "toolbox", "first", "a").outcome().ended(1, &["Skipped: a: the roll runs on it"]);
    in_pod_of(&fleet, "once", "second", "b").outcome().ended(1, &["Skipped: b: the roll runs on it"]);
    assert_eq!(fleet.rebooted(), "");
}

#[test]
fn the_pods_of_a_job_share_one_window() {
    let fleet = Fleet::new("a b");
    deploy(&fleet.plane, &job("roll", json!({"template": {"spec": preferring("a")}})), 1);
    std::thread::sleep(Duration::from_secs(5));
    in_pod_of(&fleet, "roll", "late", "b --window 4s --assume-maintenance 0s").outcome().ended(1, &["--window"]);
    assert_eq!(fleet.rebooted(), "");
}

#[test]
fn a_scheduled_roll_that_has_failed_waits_for_somebody_and_the_controller_tells() {
    let fleet = Fleet::new("a b");
    let rolls = json!([{"name": "night", "schedule": "0 2 * * *", "args": ["--all", "--exec", "true"]}]);
    chart::install_with(&fleet.plane, &json!({"controller": {"replicas": 0}, "rolls": rolls}));
    let (controller, account) = (leader(&fleet.plane, "controller"), chart::kubeconfig(&fleet.plane, "roll-night"));
    deploy(&fleet.plane, &deployment("web", 2, json!({})), 2);
    let night = |name, command| fleet.start_with(&account, name, "--all --scheduled night", command).outcome();

    night("first", "exit 4").ended(1, &["exited with 4", "until somebody has looked"]);
    controller.measures(r#"taintctl_roll_result{roll="night",result="failed"} 1"#);
    controller.measures(r#"taintctl_roll_nodes{roll="night",phase="waiting"} 1"#);
    night("second", "REBOOT").ended(1, &["the last run has failed", "--resume --reason failed"]);
    act(&fleet.plane, "roll --resume").ended(1, &["still paused"]);
    assert_eq!(fleet.rebooted(), "");

    act(&fleet.plane, "roll --resume --reason failed").ended(0, &[]);
    night("third", "REBOOT").ended(0, &["2 of 2 nodes done"]);
    fleet.assert_tidy("");

    let labels = json!({"taintctl.dev/scheduled": "night", "taintctl.dev/role": "forecast"});
    let forecast = merged(job("friday", json!({"activeDeadlineSeconds": 1})), json!({"metadata": {"labels": labels}}));
    fleet.plane.api.create(&within("taintctl", forecast));
    controller.measures(r#"taintctl_roll_would_finish{roll="night"} 0"#);
    assert!(!controller.get("/metrics").1.contains("taintctl_roll_result{"));
}

#[test]
fn a_scheduled_roll_that_is_refused_still_brings_back_the_node_that_is_out() {
    let fleet = Fleet::new("a b");
    let first = fleet.start("first", "--all --scheduled night", "true");
    wait_until("the command's end", || fleet.mark_of("a").contains("command=succeeded"));
    first.signal("KILL");
    fleet.machines.boot("a");
    fleet.plane.api.create(&pod("bare", json!({"nodeName": "b"})));
    fleet.roll("second", "--all --scheduled night --safe", "REBOOT").ended(1, &["--safe refuses", "node/a done"]);
    assert_eq!((fleet.rebooted().as_str(), fleet.cordoned().as_str()), ("", ""));
}

#[test]
fn no_node_starts_while_kured_has_its_lock() {
    let fleet = Fleet::new("a b");
    let kured = daemon_set("reboots", json!({"containers": [{"name": "kured", "image": "kubereboot/kured:1.20.0"}]}));
    deploy(&fleet.plane, &kured, 2);
    let set_lock = |lock: Value| {
        let annotations = json!({"weave.works/kured-node-lock": lock.to_string()});
        fleet.plane.api.patch(
            "/apis/apps/v1/namespaces/default/daemonsets/reboots",
            &json!({"metadata": {"annotations": annotations}}),
        );
    };
    set_lock(json!({"nodeID": "manual"}));
    fleet
        .steered("short", "--all --gate-timeout 1s", &[EXEC])
        .outcome()
        .ended(1, &["kured is installed", "held for manual"]);
    assert_eq!(
        (phases(&fleet.result("short")).as_str(), fleet.rebooted().as_str()),
        ("gate: a waiting, b waiting", "")
    );

    let roll = fleet.steered("long", "--all", &[EXEC, ("--only-if", "test ! -e $NODE.done")]);
    roll.says("waiting: kured's lock");
    fleet.plane.write("b.done", "");
    fleet.machines.boot("b");
    set_lock(
        json!({"maxOwners": 2, "locks": [{"nodeID": "b", "created": "2020-01-01T00:00:00Z", "TTL": 1_000_000_000}]}),
    );
    roll.outcome().ended(0, &["node/b has no need of the roll any more"]);
    assert_eq!(fleet.rebooted(), "a");
    fleet.assert_tidy("");
}

#[test]
fn only_a_roll_that_needs_them_may_make_pods_and_a_forecast_writes_nothing() {
    let plane = ControlPlane::start(&[]);
    let roll = |name: &str, args: Value| json!({"name": name, "schedule": "0 2 * * 6", "forecastSchedule": "0 9 * * 5", "args": args});
    let mut rolls = vec![roll("ssh", json!(["--all", "--exec", "ssh $NODE reboot"]))];
    chart::install_with(&plane, &json!({"rolls": rolls}));
    assert!(plane.api.call("GET", "/api/v1/namespaces/taintctl-host", None).is_err());

    rolls.push(roll("pod", json!(["--all", "--reboot"])));
    chart::install_with(&plane, &json!({"rolls": rolls}));
    let may = |account: &str, right: &str| {
        kubectl(&plane, &format!("auth can-i {right} --as system:serviceaccount:taintctl:taintctl-{account}")).code == 0
    };
    assert!(
        may("roll-pod", "create pods -n taintctl-host")
            && may("roll-ssh", "patch nodes")
            && may("forecast-pod", "list pods")
    );
    for (account, right) in [
        ("roll-pod", "create pods -n taintctl"),
        ("roll-pod", "delete pods -n default"),
        ("roll-pod", "get secrets -n taintctl-host"),
        ("roll-ssh", "create pods -n taintctl-host"),
        ("forecast-pod", "create pods -n taintctl-host"),
        ("forecast-pod", "patch nodes"),
        ("forecast-pod", "create leases -n kube-system"),
    ] {
        assert!(!may(account, right), "{account} may {right}");
    }
}

#[test]
fn the_alerts_fire_as_promtool_plays_them() {
    let folder = tempfile::tempdir().unwrap();
    let mut helm =
        chart::template("monitoring.enabled=true,rolls[0].name=a,rolls[0].schedule=@daily,rolls[0].args[0]=--all");
    let rendered = run(helm.arg("--show-only=templates/monitoring.yaml"), b"");
    let rules =
        rendered.ended(0, &[]).stdout.split("kind: PrometheusRule").nth(1).and_then(|it| it.split_once("\nspec:\n"));
    std::fs::write(folder.path().join("rules.yaml"), rules.unwrap().1).unwrap();

    let mut series = vec![json!({"series": "taintctl_roll_waiting{roll='soaking',reason='soak'}", "values": "1x200"})];
    for (roll, result, progress, would_finish) in [
        ("done", "done", "0x200", 1),
        ("window", "window", "0x200", 0),
        ("failed", "failed", "0x200", 1),
        ("refused", "refused", "0x200", 1),
        ("busy", "running", "0+60x200", 1),
        ("soaking", "running", "0x200", 1),
        ("held", "running", "0x200", 1),
        ("dead", "interrupted", "0x200", 1),
    ] {
        let other = if result == "failed" { "running" } else { "failed" };
        series.extend([
            json!({"series": format!("taintctl_roll_result{{roll='{roll}',result='{result}'}}"), "values": "1x200"}),
            json!({"series": format!("taintctl_roll_result{{roll='{roll}',result='{other}'}}"), "values": "0x200"}),
            json!({"series": format!("taintctl_roll_last_progress_timestamp_seconds{{roll='{roll}'}}"), "values": progress}),
            json!({"series": format!("taintctl_roll_would_finish{{roll='{roll}'}}"), "values": format!("{would_finish}x200")}),
        ]);
    }
    let firing = |time: &str, alerts: &[(&str, &str)]| {
        let sample = |(alert, roll): &(&str, &str)| json!({"labels": format!("{{alertname='TaintctlRoll{alert}',roll='{roll}'}}"), "value": 1});
        let expression = "count by (alertname, roll) (ALERTS{alertstate='firing'})";
        json!({"expr": expression, "eval_time": time, "exp_samples": Vec::from_iter(alerts.iter().map(sample))})
    };
    let early = [("Failed", "failed"), ("Failed", "refused"), ("WouldNotFinish", "window")];
    let checks = [
        firing("2m", &[]),
        firing("1h", &early),
        firing("3h", &[&early[..], &[("Held", "held"), ("Held", "dead")]].concat()),
    ];
    let test = json!({"rule_files": ["rules.yaml"], "tests": [{"interval": "1m", "input_series": series, "promql_expr_test": checks}]});
    std::fs::write(folder.path().join("test.yaml"), test.to_string()).unwrap();
    run(Command::new("promtool").args(["test", "rules", "test.yaml"]).current_dir(folder.path()), b"").ended(0, &[]);
}
