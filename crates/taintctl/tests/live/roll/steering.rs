//! The soak, jobs, full pools, and which nodes a roll takes when.

use super::*;

const EXEC: (&str, &str) = ("--exec", "REBOOT");

#[test]
fn an_agent_that_restarts_during_the_soak_stops_the_roll() {
    let fleet = Fleet::new("a b");
    deploy(&fleet.plane, &daemon_set("agent", json!({})), 2);
    let roll = fleet.steered("roll", "--all --soak 10m", &[EXEC]);
    roll.says("--soak watches");
    // It is ready before and after, so only its container shows the crash.
    let container = json!({"name": "app", "containerID": "another", "restartCount": 2, "ready": true});
    let agent = format!("{PODS}/{}/status", pods_on(&fleet.plane, "a")[0]);
    fleet.plane.api.patch(&agent, &json!({"status": {"containerStatuses": [container]}}));
    roll.outcome().ended(1, &["during its soak pod default/agent"]);
    assert_eq!(
        (phases(&fleet.result("roll")).as_str(), fleet.cordoned().as_str()),
        ("failed: a failed, b waiting", "a")
    );
}

#[test]
fn a_rerun_is_no_way_around_the_soak() {
    let fleet = Fleet::new("a b");
    let first = fleet.steered("first", "--all --soak 10m", &[EXEC]);
    first.says("waiting: --soak watches");
    first.signal("INT");
    first.outcome().ended(1, &[]);
    let second = fleet.steered("second", "--all --soak 10m", &[EXEC]);
    second.says("waiting: --soak watches");
    fleet.machines.boot("a");
    second.outcome().ended(1, &["it has booted again"]);
    assert_eq!(fleet.rebooted(), "a");
}

#[test]
fn a_canary_stays_failed_while_its_new_trouble_lasts_and_time_between_runs_is_no_soak() {
    let fleet = Fleet::new("a b");
    let set = |kind: &str, status: &str| {
        let conditions = json!({"status": {"conditions": [{"type": kind, "status": status}]}});
        let patch = ["patch", "node", "a", "--subresource=status", "--patch", &conditions.to_string()];
        run(fleet.plane.kubectl().args(patch), b"").ended(0, &[]);
    };
    set("ReadonlyFilesystem", "True");
    let first = fleet.steered("first", "--all --soak 10m", &[EXEC]);
    first.says("waiting: --soak watches");
    set("KernelDeadlock", "True");
    first.outcome().ended(1, &["it has reported KernelDeadlock"]);
    let second = fleet.steered("second", "--all --soak 1s --return-timeout 2s", &[EXEC]);
    second.outcome().ended(1, &["still waits for the condition KernelDeadlock to end"]);
    assert_eq!((fleet.rebooted().as_str(), fleet.cordoned().as_str()), ("a", "a"));

    set("KernelDeadlock", "False");
    let third = fleet.steered("third", "--all --soak 10m", &[EXEC]);
    third.says("waiting: --soak watches");
    third.signal("INT");
    third.outcome().ended(1, &[]);
    std::thread::sleep(Duration::from_secs(4));
    let log = fleet.steered("fourth", "--all --soak 2s", &[EXEC]).outcome().ended(0, &[]).stderr.clone();
    assert!(
        log.find("waiting: --soak watches") < log.find("node/b draining") && log.contains("waiting: --soak"),
        "{log}"
    );
}

#[test]
fn an_interrupt_ends_the_questions_with_a_result() {
    let fleet = Fleet::new("a");
    let roll = fleet.steered("roll", "a", &[EXEC, ("--only-if", "echo asked; sleep 2; echo late >> log")]);
    roll.says("a | asked");
    roll.signal("INT");
    roll.outcome().ended(1, &["nothing was changed"]);
    std::thread::sleep(Duration::from_secs(3));
    assert_eq!((&fleet.result("roll")["result"], fleet.log().as_str()), (&json!("interrupted"), ""));
}

#[test]
fn undo_tells_an_owed_hook_what_its_node_has_had_and_a_run_without_nodes_lifts_no_pause() {
    let fleet = Fleet::new("a b");
    kubectl(&fleet.plane, "label nodes a b pool=old").ended(0, &[]);
    fleet.steered("first", "-l pool=old", &[EXEC, ("--after", "false")]).outcome().ended(1, &[]);
    fleet.steered("undo", "a --undo", &[("--after", "echo $NODE $RESULT >> log")]).outcome().ended(0, &[]);
    assert_eq!(fleet.log(), "a done");

    act(&fleet.plane, "roll --pause").ended(0, &[]);
    kubectl(&fleet.plane, "label --overwrite nodes a b pool=new").ended(0, &[]);
    fleet.steered("none", "-l pool=old --ignore-not-found --restart", &[EXEC]).outcome().ended(0, &["nothing to do"]);
    assert_eq!(fleet.status()[0]["pauses"].as_array().map(Vec::len), Some(1));
}

#[test]
fn jobs_get_their_time_on_a_cordoned_node_and_one_that_needs_more_is_left_alone() {
    let fleet = Fleet::new("a b");
    let plane = &fleet.plane;
    deploy(plane, &job("backup", json!({"backoffLimit": 0, "template": {"spec": preferring("a")}})), 1);
    deploy(plane, &deployment("web", 1, preferring("a")), 1);
    let (pods, deletions) = (pods_on(plane, "a"), Deletions::record(plane));
    fleet.steered("short", "a --wait-for-jobs 1s", &[EXEC]).outcome().ended(1, &["has not ended in the 1s"]);
    assert_eq!((phases(&fleet.result("short")).as_str(), fleet.cordoned().as_str()), ("skipped: a skipped", ""));

    let roll = fleet.steered("long", "a --wait-for-jobs 1h --safe", &[EXEC]);
    roll.says("may take 1h to end");
    assert_eq!((pods.len(), fleet.cordoned().as_str(), deletions.names().len()), (2, "a", 0));
    plane.api.patch(&format!("{PODS}/{}/status", pods[0]), &json!({"status": {"phase": "Succeeded"}}));
    roll.outcome().ended(0, &[]);
    let backup = || plane.api.get("/apis/batch/v1/namespaces/default/jobs/backup")["status"].take();
    wait_until("the Job", || backup()["succeeded"] == 1);
}

#[test]
fn a_full_pool_is_rolled_with_its_pods_pending_in_turn() {
    let fleet = Fleet::new("a b c");
    let size = json!({"status": {"allocatable": {"cpu": "4"}}});
    ["a", "b", "c"].iter().for_each(|node| _ = fleet.plane.api.patch(&format!("/api/v1/nodes/{node}/status"), &size));
    deploy(&fleet.plane, &deployment("model", 3, cpu("3")), 3);
    protect(&fleet.plane, &budget("model", json!({"maxUnavailable": 1})));
    let low = LowWater::of(&fleet.plane, "model");
    fleet.steered("without", "--all --safe", &[EXEC]).outcome().ended(1, &["With --allow-pending"]);
    assert_eq!(phases(&fleet.result("without")), "refused: a skipped, b skipped, c skipped");
    fleet.steered("with", "--all --safe --allow-pending --max-unavailable 3", &[EXEC]).outcome().ended(0, &[]);
    assert_eq!((low.least(), fleet.rebooted().as_str()), (2, "a b c"));
}

#[test]
fn only_the_nodes_that_need_it_are_touched_and_a_night_with_none_is_exit_0() {
    let fleet = Fleet::new("a b c");
    // This would refuse any roll that had to drain b.
    fleet.plane.api.create(&pod("bare", json!({"nodeName": "b"})));
    let versions = || {
        rows(
            &json!(fleet.plane.api.list("/api/v1/nodes").iter().map(|it| &it["metadata"]).collect::<Vec<_>>()),
            &["resourceVersion"],
        )
    };
    let before = versions();
    fleet.steered("none", "--all --safe", &[EXEC, ("--only-if", "false"), ("--gate", "false")]).outcome().ended(0, &[]);
    assert_eq!(
        (phases(&fleet.result("none")).as_str(), versions()),
        ("done: a not-needed, b not-needed, c not-needed", before)
    );

    let broken = "case $NODE in a) exit 0;; b) exit 1;; c) exit 255;; esac";
    fleet.steered("some", "--all", &[EXEC, ("--only-if", broken)]).outcome().ended(1, &["--only-if exited with 255"]);
    assert_eq!(phases(&fleet.result("some")), "skipped: a done, b not-needed, c skipped");
    fleet.steered("rest", "--all --safe", &[EXEC, ("--only-if", "test $NODE != b")]).outcome().ended(0, &[]);
    assert_eq!(fleet.rebooted(), "a c");
    fleet.assert_tidy("");
}

#[test]
fn no_node_starts_outside_the_hours_and_no_match_can_be_exit_0() {
    let fleet = Fleet::new("a");
    let hours = |from: i64, to: i64| {
        let clock = |hours| {
            (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours))
                .in_tz("Asia/Tokyo")
                .unwrap()
                .strftime("%H:%M")
                .to_string()
        };
        format!("--between {}-{} --time-zone Asia/Tokyo", clock(from), clock(to))
    };
    fleet.steered("early", &format!("a --safe {}", hours(1, 3)), &[EXEC]).outcome().ended(1, &["Still to do: a"]);
    assert_eq!(phases(&fleet.result("early")), "window: a waiting");
    fleet.steered("typo", "-l pool=none", &[EXEC]).outcome().ended(2, &["no node matches"]);
    fleet.steered("none", "-l pool=none --ignore-not-found", &[EXEC]).outcome().ended(0, &["nothing to do"]);
    assert_eq!(fleet.rebooted(), "");
    fleet.steered("in", &format!("a gone --ignore-not-found {}", hours(-1, 1)), &[EXEC]).outcome().ended(0, &[]);
    fleet.assert_tidy("");
}
