//! What a roll shows to a second terminal, and what that can do to it.

use super::*;

fn held_command() -> String {
    format!("{UNTIL_TOLD}; REBOOT # password=hunter2")
}

fn maintenance(fleet: &Fleet, node: &str) -> Vec<String> {
    let conditions = rows(&node_of(&fleet.plane, node)["status"]["conditions"], &["type", "status"]);
    conditions
        .iter()
        .filter_map(|row| Some(row.strip_prefix("Maintenance")?.strip_suffix(" True")?.to_owned()))
        .collect()
}

#[test]
fn the_status_tells_a_live_roll_from_a_dead_one_and_holds_no_command() {
    let fleet = Fleet::new("a b");
    assert_eq!(fleet.status(), json!([]));
    let roll = fleet.steered("roll", "--all", &[("--exec", &held_command())]);
    roll.says("running the command");
    let alive = &fleet.status()[0];
    assert_eq!((phases(alive).as_str(), &alive["alive"]), ("running: a maintaining, b waiting", &json!(true)));
    assert!(
        plain(&alive["runBy"]).contains(&roll.id.to_string()) && alive["waitingFor"]["message"].is_string(),
        "{alive}"
    );
    assert_eq!([maintenance(&fleet, "a"), maintenance(&fleet, "b")], [["InProgress"], ["Planned"]]);
    assert!(
        !format!("{:?}{:?}", fleet.plane.api.list(LEASES), fleet.plane.api.list("/api/v1/nodes")).contains("hunter2")
    );

    roll.signal("KILL");
    let dead = &fleet.status()[0];
    assert_eq!((phases(dead).as_str(), &dead["alive"]), ("interrupted: a maintaining, b waiting", &json!(false)));
    let text = act(&fleet.plane, "roll b --status").ended(0, &[]).stdout.clone();
    assert!(
        text.contains("its process has died") && text.contains("run the same command again, with its --exec"),
        "{text}"
    );
}

#[test]
fn the_result_has_real_times_beside_the_forecasts_and_nodes_get_events() {
    let fleet = Fleet::new("a b");
    let others = json!([{"type": "MaintenancePlanned", "status": "True", "reason": "Firmware"}]);
    let conditions = [
        node_of(&fleet.plane, "b")["status"]["conditions"].as_array().unwrap().clone(),
        others.as_array().unwrap().clone(),
    ];
    fleet.plane.api.patch("/api/v1/nodes/b/status", &json!({"status": {"conditions": conditions.concat()}}));
    let ran = fleet.steered("roll", "--all --assume-maintenance 1h", &[("--exec", "sleep 1; REBOOT")]).outcome();
    let left = ran.ended(0, &["2 of 2 nodes done"]).stderr.split("(1 of 2); about ").nth(1).unwrap();
    assert!(left.trim_start_matches(|it: char| it.is_ascii_digit()).starts_with("s left"), "{left}");

    let result = fleet.result("roll");
    assert_eq!((phases(&result).as_str(), &result["waitingFor"]), ("done: a done, b done", &Value::Null));
    let took = |times: &Value| {
        let [start, done] =
            ["startedAt", "doneAt"].map(|field| plain(&times[field]).parse::<jiff::Timestamp>().unwrap());
        done.as_second() - start.as_second()
    };
    let first = &result["nodes"][0];
    assert!((1..60).contains(&took(first)) && took(&first["forecast"]) == 3600, "{first}");
    let described = kubectl(&fleet.plane, "describe node a").stdout;
    assert!(["RollStarted", "RollCommand", "RollDone"].iter().all(|reason| described.contains(reason)), "{described}");
    assert_eq!((maintenance(&fleet, "a").len(), maintenance(&fleet, "b")), (0, vec!["Planned".to_owned()]));
}

#[test]
fn a_pause_lets_the_node_finish_outlives_the_process_and_is_lifted_only_by_its_own_party() {
    let fleet = Fleet::new("a b");
    let by = |user: &str, arguments: &str| {
        run(taintctl(arguments).env("KUBECONFIG", fleet.plane.kubeconfig("admin")).env("USER", user), b"")
    };
    by("alice", "roll --pause").ended(1, &["nothing was paused"]);
    let flags = [("--exec", &*held_command())];
    let first = fleet.steered("first", "--all", &flags);
    first.says("running the command");
    by("alice", "roll --pause --reason incident").ended(0, &[]);
    by("bob", "roll a --pause").ended(0, &[]);
    fleet.let_command_end();
    first.says("node/a done");
    let paused = &fleet.status()[0];
    assert_eq!(
        (phases(paused).as_str(), &paused["waitingFor"]["reason"]),
        ("paused: a done, b waiting", &json!("paused"))
    );
    first.signal("INT");
    first.outcome().ended(1, &["Paused by alice"]);

    fleet.steered("other", "b", &flags).outcome().ended(1, &["is paused by alice"]);
    let second = fleet.steered("second", "a b", &flags);
    second.says("the roll is paused");
    by("bob", "roll --resume")
        .ended(1, &["Lifted the pause by bob", r#"still paused by alice as admin for "incident""#]);
    assert_eq!((fleet.rebooted().as_str(), fleet.cordoned().as_str()), ("a", ""));
    by("bob", "roll --resume --reason incident").ended(0, &["Lifted the pause by alice"]);
    second.outcome().ended(0, &["the pause is lifted"]);
    fleet.assert_tidy("");
}
