//! `plan roll`.

use taintctl_testbed::objects::{
    apart, budget, daemon_set, deployment, job, preferring, priority_class, running_pinned, workload,
};

use super::*;

/// Without a canary, so that the rounds show only what the test is about.
fn roll(flags: &str, cluster: &[Value]) -> Value {
    roll_with_canary(&format!("{flags} --canary 0"), cluster)
}

fn roll_with_canary(flags: &str, cluster: &[Value]) -> Value {
    plan(&format!("roll {flags} --assume-maintenance 100s"), cluster)
}

/// The nodes that are out together, round by round.
fn rounds(plan: &Value) -> Vec<String> {
    let mut rounds = std::collections::BTreeMap::<_, Vec<_>>::new();
    for step in plan["steps"].as_array().unwrap() {
        rounds.entry(step["startSeconds"].as_u64().unwrap() / 100).or_default().push(plain(&step["node"]));
    }
    rounds
        .into_values()
        .map(|mut nodes| {
            nodes.sort();
            nodes.join(" ")
        })
        .collect()
}

fn skipped(plan: &Value) -> Vec<String> {
    rows(&plan["skipped"], &["node", "reason"])
}

fn guarded_set(name: &str, on: &[&str]) -> Vec<Value> {
    [running_pinned(name, on), vec![budget(name, json!({"maxUnavailable": 1}))]].concat()
}

fn with_node(mut cluster: Vec<Value>, name: &str, patch: Value) -> Vec<Value> {
    let node = cluster.iter_mut().find(|it| it["kind"] == "Node" && it["metadata"]["name"] == name).unwrap();
    *node = merged(node.take(), patch);
    cluster
}

#[test]
fn max_unavailable_sets_the_pace_where_nothing_else_does() {
    let cluster = [nodes("a b c d e"), running(daemon_set("agent", json!({})), &["a", "b", "c", "d", "e"])].concat();
    assert_eq!(rounds(&roll("--all", &cluster)), ["a", "b", "c", "d", "e"]);
    let plan = roll("--all --max-unavailable 50%", &cluster);
    assert_eq!(rounds(&plan), ["a b", "c d", "e"]);
    assert_eq!(rows(&json!([plan]), &["safe", "totalSeconds", "lowerBoundSeconds", "moves"]), ["true 300 300 0"]);
    assert_eq!(plan["pace"], "--max-unavailable allows 2 nodes at a time");
}

#[test]
fn a_slow_node_holds_only_its_own_slot() {
    let slow = deployment("web", 8, json!({}));
    let cluster = [nodes("a b c d spare"), running(slow, &["a"; 8]), vec![budget("web", json!({"maxUnavailable": 1}))]];
    let marked = json!({"metadata": {"annotations": {"taintctl.dev/roll": "roll=1 began=1 stage=draining set=cordon"}}, "spec": {"unschedulable": true}});
    let plan = roll("a b c d --max-unavailable 2 --assume-start 30s", &with_node(cluster.concat(), "a", marked));
    assert_eq!(
        rows(&plan["steps"], &["node", "startSeconds", "doneSeconds"]),
        ["a 0 315", "b 0 100", "c 100 200", "d 200 300"]
    );
}

#[test]
fn pinned_replicas_are_taken_as_a_colouring_would() {
    // Taken by name, a and b would go together, and it would take three rounds.
    let pairs = [["a", "c"], ["c", "d"], ["d", "b"]];
    let sets = pairs.iter().enumerate().flat_map(|(number, on)| running_pinned(&format!("db{number}"), on));
    let plan = roll("--all --max-unavailable 100%", &[nodes("a b c d"), sets.collect()].concat());
    assert!(rounds(&plan) == ["b c", "a d"] || rounds(&plan) == ["a d", "b c"], "{:?}", rounds(&plan));
    assert_eq!((&plan["hazards"], &plan["lowerBoundSeconds"]), (&json!([]), &json!(200)));
    assert_eq!(rows(&plan["workloads"], &["leastReady", "readyAfter"]), ["1 2"; 3]);
}

#[test]
fn a_budget_over_pinned_pods_sets_the_pace_and_without_one_a_set_goes_one_by_one() {
    let plan = roll("--all --max-unavailable 3", &[nodes("a b c"), guarded_set("db", &["a", "b", "c"])].concat());
    assert_eq!((rounds(&plan).len(), &plan["pace"]), (3, &json!("PDB default/db allows one node at a time")));
    let plan = roll("--all --max-unavailable 3", &[nodes("a b c"), running_pinned("db", &["a", "b", "c"])].concat());
    assert_eq!((rounds(&plan).len(), rows(&plan["workloads"], &["leastReady"])), (3, vec!["2".to_owned()]));
}

#[test]
fn replicas_that_keep_apart_wait_for_their_nodes_too() {
    let web = running(deployment("web", 3, apart("web", "kubernetes.io/hostname")), &["a", "b", "c"]);
    let plan = roll(
        "--all --max-unavailable 3",
        &[nodes("a b c"), web, vec![budget("web", json!({"minAvailable": 2}))]].concat(),
    );
    assert_eq!((rounds(&plan).len(), &plan["hazards"]), (3, &json!([])));
}

#[test]
fn a_pinned_pod_without_another_replica_is_a_hazard_and_its_node_is_still_done() {
    let cluster = [nodes("a b"), running_pinned("solo", &["a"])].concat();
    let plan = ask("plan roll --all", &cluster).ended(0, &[]).json();
    assert_eq!((hazards(&plan), skipped(&plan)), (vec!["outage StatefulSet solo".to_owned()], vec![]));
    ask("plan roll --all --safe", &cluster).ended(1, &[]);
    assert_eq!(skipped(&roll("--all --no-downtime", &cluster)), ["a outage"]);
}

#[test]
fn room_limits_the_nodes_that_are_out_and_most_pods_move_once() {
    let names: Vec<_> = (0..20).map(|number| format!("n{number:02}")).collect();
    let homes: Vec<_> = names.iter().flat_map(|name| [name.as_str(); 8]).collect();
    let cluster = [nodes(&names.join(" ")), running(deployment("web", 160, cpu("1600m")), &homes)].concat();
    let plan = roll("--all --max-unavailable 100%", &cluster);
    assert_eq!((rounds(&plan).len(), &plan["moves"], &plan["safe"]), (5, &json!(195), &json!(true)));
    assert_eq!(plan["pace"], "the other nodes have no room for more pods");
}

#[test]
fn placeholders_are_room_and_other_pods_of_low_priority_are_not() {
    let plan = |priority: i32| {
        let filler = running(deployment("filler", 1, merged(cpu("10"), json!({"priority": priority}))), &["b"]);
        let web = running(deployment("web", 1, merged(cpu("10"), json!({"priorityClassName": "high"}))), &["a"]);
        roll("a", &[nodes("a b"), web, filler, vec![priority_class("high", 100)]].concat())
    };
    assert_eq!((skipped(&plan(-1)), skipped(&plan(1))), (vec![], vec!["a pending".to_owned()]));
}

#[test]
fn a_node_that_cannot_be_drained_is_skipped_and_the_others_go_on() {
    let kept =
        [running(deployment("kept", 1, json!({})), &["b"]), vec![budget("kept", json!({"minAvailable": 1}))]].concat();
    let sticky = running(deployment("sticky", 1, tolerating(json!([{"operator": "Exists"}]))), &["d"]);
    let fragile = running(job("fragile", json!({"backoffLimit": 0})), &["e"]);
    let cluster = [nodes("a b c d e"), kept, vec![on("c", "bare", json!({}))], sticky, fragile].concat();
    let plan = ask("plan roll --all", &cluster).ended(1, &[]).json();
    assert_eq!(skipped(&plan), ["b budget", "c no-controller", "d returns", "e lost"]);
    assert_says(&plan["skipped"][0]["message"], "pod default/kept-0: PDB kept (minAvailable: 1)");
    assert_eq!(
        (rows(&plan["steps"], &["node"]), rows(&plan["blocked"], &["pod"]).join(" ")),
        (vec!["a".to_owned()], "bare kept-0".to_owned())
    );
    assert_eq!(skipped(&roll("--all --surge --force --ignore-returning", &cluster)), [""; 0]);
}

#[test]
fn nodes_that_are_down_count_against_max_unavailable() {
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let cluster = with_node([nodes("a b c d"), running(deployment("web", 1, json!({})), &["d"])].concat(), "d", down);
    let plan = roll("--all --max-unavailable 2", &cluster);
    assert_eq!((rounds(&plan).len(), skipped(&plan)), (3, vec!["d unreachable".to_owned()]));
    assert_says(&roll("--all", &cluster)["skipped"][0]["message"], "d is down, and --max-unavailable is 1");
}

#[test]
fn control_plane_nodes_go_one_at_a_time_and_first_in_an_upgrade() {
    let role = json!({"node-role.kubernetes.io/control-plane": ""});
    let cluster = [nodes("a b"), ["m1", "m2", "m3"].map(|name| node(name, role.clone())).into()].concat();
    assert_eq!(rounds(&roll("--all --max-unavailable 5", &cluster)), ["a b m1", "m2", "m3"]);
    assert_eq!(rounds(&roll("--all --max-unavailable 5 --until version=1.35", &cluster)), ["m1", "m2", "m3", "a b"]);
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    assert_eq!(
        skipped(&roll("m1 m2 --max-unavailable 5", &with_node(cluster, "m3", down))),
        ["m1 refused", "m2 refused"]
    );
}

#[test]
fn a_node_that_has_the_version_needs_nothing() {
    let upgraded = json!({"status": {"nodeInfo": {"kubeletVersion": "v1.34.2-eks-1"}}});
    let cluster = with_node(nodes("a b"), "a", upgraded);
    assert_eq!(rounds(&roll("--all --until version=v1.34", &cluster)), ["b"]);
    assert_eq!(rounds(&roll("--all --until version=1.34.21", &cluster)), ["a", "b"]);
}

#[test]
fn by_finishes_one_value_first() {
    let cluster = nodes("x-1 y-1 x-2 y-2 x-3");
    let plan = roll("--all --max-unavailable 2 --by pool", &cluster);
    assert_eq!(
        (rounds(&plan), &plan["lowerBoundSeconds"]),
        (["x-1 x-2", "x-3", "y-1 y-2"].map(String::from).into(), &json!(300))
    );
}

#[test]
fn retired_nodes_stay_out_and_take_no_slot() {
    let web = running(deployment("web", 3, json!({})), &["blue-1", "blue-2", "blue-3"]);
    let cluster = [nodes("blue-1 blue-2 blue-3 green-1"), web].concat();
    let plan = roll("-l pool=blue --retire", &cluster);
    assert_eq!(
        (rows(&plan["steps"], &["doneSeconds"]), &plan["moves"]),
        (["10", "20", "30"].map(String::from).into(), &json!(3))
    );
    let pinned = [cluster, running_pinned("db", &["blue-1", "green-1"])].concat();
    assert_eq!(skipped(&roll("-l pool=blue --retire", &pinned)), ["blue-1 pending"]);
}

#[test]
fn a_pinned_pod_needs_a_node_that_comes_back() {
    let cluster = [nodes("a b"), running_pinned("db", &["a", "b"])].concat();
    assert_eq!(skipped(&roll("a --until replaced", &cluster)), ["a pending"]);
    let cordoned = with_node(cluster, "a", json!({"spec": {"unschedulable": true}}));
    assert_says(&roll("a", &cordoned)["skipped"][0]["message"], "somebody else has cordoned");
}

#[test]
fn mistakes_in_the_arguments_are_named() {
    let cluster = nodes("a");
    for (arguments, words) in [
        ("", "--all"),
        ("a --all", "only one"),
        ("b", "no node b"),
        ("-l pool=b", "no node matches"),
        ("a --max-unavailable 0", "more than 0"),
        ("a --max-unavailable 200%", "percentage"),
        ("a --until ready", "rebooted, replaced"),
        ("a --max-surge 2", "--like"),
    ] {
        ask(&format!("plan roll {arguments}"), &cluster).ended(2, &[words]);
    }
    run(&mut taintctl("roll a"), b"").ended(2, &["--exec", "--retire", "--undo"]);
}

fn marked(cluster: Vec<Value>, name: &str, mark: &str) -> Vec<Value> {
    let spec = json!({"unschedulable": mark.contains("set=cordon")});
    with_node(cluster, name, json!({"metadata": {"annotations": {"taintctl.dev/roll": mark}}, "spec": spec}))
}

fn control_plane() -> Vec<Value> {
    ["m1", "m2", "m3"].map(|name| node(name, json!({"node-role.kubernetes.io/control-plane": ""}))).into()
}

/// The first words of the marks of a `roll --all` that began just before `NOW`.
const ALL: &str = "roll=ec80ac14 began=1772452000";

#[test]
fn a_control_plane_node_waits_for_the_etcd_of_the_others() {
    let mirror = json!({"annotations": {"kubernetes.io/config.mirror": "1"}});
    let unready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]});
    let etcd = merged(pod("etcd-m3", json!({"nodeName": "m3"})), json!({"metadata": mirror, "status": unready}));
    let plan = roll("m1 m2", &[control_plane(), vec![etcd]].concat());
    assert_eq!(skipped(&plan), ["m1 refused", "m2 refused"]);
}

#[test]
fn no_worker_is_upgraded_past_a_control_plane_node_that_is_skipped() {
    let cluster = [control_plane(), nodes("a"), vec![pod("alone", json!({"nodeName": "m1"}))]].concat();
    let plan = roll("--all --until version=1.35", &cluster);
    assert_eq!(skipped(&plan), ["a refused", "m1 no-controller"]);
    assert_says(&plan["skipped"][0]["message"], "m1 is not upgraded");
}

#[test]
fn a_node_that_an_earlier_run_has_deleted_counts_as_down_until_another_is_ready() {
    let mark = |cluster, name, stage| marked(cluster, name, &format!("{ALL} stage={stage} nodes=3"));
    let cluster = mark(mark(nodes("a b"), "a", "done"), "b", "waiting");
    assert_eq!(skipped(&roll("--all --until replaced", &cluster)), ["b refused"]);
    assert_eq!(rounds(&roll("--all --until replaced --max-unavailable 2", &cluster)), ["b"]);
    assert_eq!(rounds(&roll("--all --until replaced", &[cluster, nodes("new")].concat())), ["b"]);
}

#[test]
fn a_node_whose_mark_has_been_taken_off_is_still_to_do() {
    let mark = |cluster, name, stage| marked(cluster, name, &format!("{ALL} stage={stage}"));
    assert_eq!(rounds(&roll("--all", &mark(mark(nodes("a b c"), "a", "done"), "c", "waiting"))), ["b", "c"]);
}

#[test]
fn what_another_roll_has_done_counts_for_nothing_and_what_it_has_retired_stays_so() {
    let cluster = marked(nodes("a b"), "b", "roll=abc began=1 stage=back set=cordon");
    assert_eq!(rows(&roll("--all", &cluster)["steps"], &["node", "doneSeconds"]), ["b 100", "a 200"]);
    let cluster = [nodes("a b"), running(deployment("web", 2, json!({})), &["b", "b"])].concat();
    let plan = roll("--all", &marked(cluster, "a", "roll=abc began=1 stage=done set=cordon"));
    assert_eq!(skipped(&plan), ["b outage"]);
}

#[test]
fn a_replica_that_stays_on_a_node_in_maintenance_counts_as_down() {
    let slow =
        [running(deployment("slow", 3, json!({})), &["a"; 3]), vec![budget("slow", json!({"maxUnavailable": 1}))]];
    let cluster = [nodes("a b c spare"), running(deployment("web", 2, json!({})), &["a", "c"]), slow.concat()].concat();
    let plan = roll("a b c --max-unavailable 2 --pod-selector app=slow", &cluster);
    let time = |node: &str, field: &str| {
        plan["steps"].as_array().unwrap().iter().find(|step| step["node"] == node).unwrap()[field].as_u64()
    };
    assert!(
        time("a", "doneSeconds") <= time("c", "startSeconds") || time("c", "doneSeconds") <= time("a", "startSeconds")
    );
}

#[test]
fn a_node_that_is_down_is_left_to_the_end() {
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let plan =
        roll("--all --max-unavailable 2 --by pool --return-timeout 50s", &with_node(nodes("x-1 x-2 y-1"), "x-1", down));
    assert_eq!((rounds(&plan), skipped(&plan)), (vec!["x-2".into(), "y-1".into()], vec!["x-1 refused".to_owned()]));
}

#[test]
fn a_node_whose_drain_has_used_up_the_window_goes_back_into_service() {
    let web = [running(deployment("web", 4, json!({})), &["a"; 4]), vec![budget("web", json!({"maxUnavailable": 1}))]];
    let plan = roll("a --window 150s --assume-start 30s", &[nodes("a b"), web.concat()].concat());
    assert_eq!(rows(&plan["steps"], &["node", "window"]), ["a 2"]);
}

#[test]
fn only_a_pod_that_waits_for_its_node_is_back_later() {
    let web = running(deployment("web", 2, json!({})), &["a", "b"]);
    let cluster = [nodes("a b"), web, guarded_set("db", &["a", "b"])].concat();
    let plan = roll("--all", &cluster);
    let evictions = rows(&plan["evictions"], &["pod", "message"]);
    let waiting = evictions.iter().filter(|it| it.contains("once that is back")).map(|it| &it[..4]);
    assert_eq!((Vec::from_iter(waiting), &plan["moves"]), (vec!["db-0", "db-1"], &json!(5)));
    let text = text("roll --all", &cluster);
    assert!(text.contains("Some pods move more than once"), "{text}");
}

#[test]
fn the_first_node_goes_alone() {
    let cluster = nodes("a b c d e");
    assert_eq!(rounds(&roll_with_canary("--all --max-unavailable 5", &cluster)), ["a", "b c d e"]);
    assert_eq!(rounds(&roll_with_canary("--all --max-unavailable 5 --canary 2", &cluster)), ["a b", "c d e"]);
}

#[test]
fn progress_does_not_count_if_it_is_old_or_was_made_for_another_proof() {
    let left = |mark: &str, flags: &str| {
        let cluster = marked(nodes("a b"), "a", &format!("{mark} stage=done"));
        rounds(&roll(flags, &marked(cluster, "b", &format!("{mark} stage=waiting")))).join(" ")
    };
    assert_eq!(left(&format!("{ALL} until=rebooted"), "--all"), "b");
    assert_eq!(left(&format!("{ALL} until=rebooted"), "--all --restart"), "a b");
    assert_eq!(left("roll=ec80ac14 began=1768800000", "--all"), "a b");
    assert_eq!(left(&format!("{ALL} until=version=1.33"), "--all --until version=1.34"), "a b");
    assert_eq!(left(ALL, "--all --until version=1.34"), "a b");
}

#[test]
fn a_deployment_without_a_budget_keeps_what_its_own_rollout_would() {
    let web = running(deployment("web", 10, json!({})), &["a"; 10]);
    let plan = roll("a", &[nodes("a b"), web].concat());
    assert_eq!(rows(&plan["workloads"], &["leastReady"]), ["8"]);
}

#[test]
fn pinned_members_of_one_owner_are_kept_apart_although_their_budgets_differ() {
    let mut set = running_pinned("db", &["a", "b", "c"]);
    for (pod, app) in set.iter_mut().filter(|it| it["kind"] == "Pod").zip(["primary", "replica", "replica"]) {
        pod["metadata"]["labels"]["role"] = json!(app);
    }
    let of_role = |role, least: u32| {
        let spec = json!({"minAvailable": least, "selector": {"matchLabels": {"app": "db", "role": role}}});
        budget(role, spec)
    };
    let cluster = [nodes("a b c"), set, vec![of_role("primary", 0), of_role("replica", 1)]].concat();
    assert_eq!(rounds(&roll("--all --max-unavailable 3", &cluster)).len(), 3);
}

#[test]
fn a_pod_that_runs_to_completion_and_asks_to_stay_keeps_its_node() {
    let cluster = |value: &str| {
        let annotations = json!({"template": {"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}}}});
        [nodes("a b"), running(job("backup", annotations), &["a"])].concat()
    };
    assert_eq!(skipped(&roll("a", &cluster("true"))), ["a lost"]);
    assert_eq!(
        (skipped(&roll("a --force", &cluster("true"))), skipped(&roll("a", &cluster("false")))),
        (vec![], vec![])
    );
}

#[test]
fn an_upgrade_takes_no_kubelet_back() {
    let newer = json!({"status": {"nodeInfo": {"kubeletVersion": "v1.35.1"}}});
    let plan = roll("--all --until version=1.34", &with_node(nodes("a b"), "a", newer));
    assert_eq!((rounds(&plan), skipped(&plan)), (vec!["b".to_owned()], vec!["a refused".to_owned()]));
}

#[test]
fn a_pod_selector_does_not_take_the_only_ready_replica_down() {
    let mut web = running(deployment("web", 2, json!({})), &["a", "b"]);
    let starting = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]});
    web[1] = merged(web[1].take(), json!({"metadata": {"creationTimestamp": NOW}, "status": starting}));
    let plan = roll("a --pod-selector app=other", &[nodes("a b"), web].concat());
    assert!(rows(&plan["workloads"], &["leastReady"]).iter().all(|least| least != "0"), "{plan}");
    assert!(plan["steps"][0]["doneSeconds"].as_u64().is_none_or(|done| done > 100), "{plan}");
}

#[test]
fn skipped_nodes_are_grouped_by_cause_with_every_blocker() {
    let kept =
        [running(deployment("kept", 2, json!({})), &["a", "b"]), vec![budget("kept", json!({"minAvailable": 2}))]];
    let cluster = json!([nodes("a b c"), kept.concat(), vec![on("a", "bare", json!({}))]].concat());
    let ran = run(&mut taintctl("plan roll --all -f -"), cluster.to_string().as_bytes());
    let text = Vec::from_iter(ran.ended(1, &[]).stdout.split_whitespace()).join(" ");
    for words in ["would leave 2 nodes not done", "a and b each of pods default/kept-0 and", "a pod default/bare"] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
    assert!(!text.contains("would not start"), "{text}");
}

#[test]
fn an_agent_whose_status_names_its_containers_is_taken_to_come_back() {
    let mut agent = running(daemon_set("agent", json!({})), &["a"]);
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let containers = json!([{"name": "app", "containerID": "containerd://1", "ready": true}]);
    agent[0]["status"] = json!({"phase": "Running", "conditions": ready, "containerStatuses": containers});
    let booted = json!({"status": {"nodeInfo": {"bootID": "1"}}});
    assert_eq!(rounds(&roll("a", &with_node([nodes("a"), agent].concat(), "a", booted))), ["a"]);
}

#[test]
fn a_replica_on_a_node_that_is_down_is_not_counted_on() {
    let down = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    let cluster = [nodes("a b spare"), running(deployment("web", 2, json!({})), &["a", "b"])].concat();
    assert_eq!(skipped(&roll("a", &with_node(cluster, "b", down))), ["a outage"]);
}

#[test]
fn a_replica_whose_node_has_been_deleted_is_not_counted_on() {
    let cluster = [nodes("a spare"), running(deployment("web", 2, json!({})), &["a", "deleted"])].concat();
    assert_eq!(skipped(&roll("a", &cluster)), ["a outage"]);
}

#[test]
fn no_more_nodes_are_cordoned_to_wait_behind_a_long_queue_for_one_budget() {
    let names = Vec::from_iter((0..12).map(|number| format!("n{number:02}")));
    let homes = Vec::from_iter(names.iter().flat_map(|name| [name.as_str(); 20]));
    let started_at_once = |most| {
        let web = running(deployment("web", 240, json!({})), &homes);
        let cluster = [nodes(&names.join(" ")), web, vec![budget("web", json!({"maxUnavailable": most}))]].concat();
        let plan = roll("--all --max-unavailable 6", &cluster);
        assert_eq!((&plan["safe"], plan["steps"].as_array().unwrap().len()), (&json!(true), 12));
        plan["steps"].as_array().unwrap().iter().filter(|step| step["startSeconds"] == 0).count()
    };
    assert_eq!([1, 2].map(started_at_once).map(|started| started < 6), [true, false]);
}

#[test]
fn a_node_on_which_pods_start_well_one_after_another_for_an_hour_has_not_failed() {
    let web = running(deployment("web", 30, json!({})), &["b"; 30]);
    let cluster = [nodes("a b"), web, vec![budget("web", json!({"maxUnavailable": 1}))]].concat();
    let plan = roll("--all --assume-start 2m", &cluster);
    assert_eq!((skipped(&plan), &plan["safe"]), (vec![], &json!(true)));
    assert!(plan["totalSeconds"].as_u64() > Some(3600));
}

#[test]
fn room_under_a_taint_that_evicts_again_is_no_room() {
    let spec = merged(cpu("10"), tolerating(json!([timed("spot", 60)])));
    let web = running(deployment("web", 2, spec), &["a", "b"]);
    let cluster = [nodes("a b"), vec![tainted("c", "spot:NoExecute")], web].concat();
    let plan = roll("a", &cluster);
    assert_eq!(skipped(&plan), ["a returns"]);
    assert_says(&plan["skipped"][0]["message"], "only under the taint spot:NoExecute");
    assert_eq!(rounds(&roll("a --ignore-returning", &cluster)), ["a"]);
}

#[test]
fn a_retired_node_whose_mark_was_taken_off_as_the_roll_ended_is_emptied_again() {
    let web = running(deployment("web", 2, json!({})), &["a", "c"]);
    let mark = "roll=91ad1249 began=1772452000 stage=done until=retired set=cordon closing=true";
    let plan = roll("a b --retire", &marked([nodes("a b c"), web].concat(), "b", mark));
    assert_eq!(rows(&plan["evictions"], &["pod"]), ["web-0"]);
}

#[test]
fn a_pinned_replica_that_is_expendable_is_not_called_the_only_one() {
    let expendable = |it: Value| if it["kind"] == "Pod" { merged(it, json!({"spec": {"priority": -1}})) } else { it };
    let set = running_pinned("cache", &["a", "b"]).into_iter().map(expendable).collect();
    let text = text("roll --all", &[nodes("a b"), set].concat());
    assert!(text.contains("is expendable") && !text.contains("only replica"), "{text}");
}

#[test]
fn a_roll_may_break_a_budget_only_if_it_is_told_to_pass_over_them() {
    let cluster = [nodes("a b"), running(deployment("web", 2, json!({})), &["a", "b"])].concat();
    let cluster = [cluster, vec![budget("web", json!({"minAvailable": 2}))]].concat();
    let plan = ask("plan roll a --disable-eviction", &cluster).ended(0, &[]).json();
    assert_eq!(hazards(&plan), ["budget PodDisruptionBudget web"]);
    assert_eq!(skipped(&roll("a", &cluster)), ["a budget"]);
}

#[test]
fn a_pod_whose_other_choice_would_evict_it_again_gets_the_contested_room() {
    let ssd = |name| node(name, json!({"disk": "ssd"}));
    let large = |node| merged(node, json!({"status": {"allocatable": {"cpu": "64"}}}));
    let spot = merged(tainted("spot", "spot:NoExecute"), json!({"metadata": {"labels": {"disk": "ssd"}}}));
    let on_ssd = merged(json!({"nodeSelector": {"disk": "ssd"}}), tolerating(json!([timed("spot", 3600)])));
    let db = running(workload("StatefulSet", "db", Some(1), merged(cpu("8"), on_ssd)), &["a"]);
    let web = running(deployment("web", 1, merged(cpu("7"), preferring("b"))), &["a"]);
    let others = vec![ssd("a"), ssd("b"), large(node("c", json!({}))), large(spot), on("b", "filler", cpu("6"))];
    let plan = roll("a", &[others, db, web].concat());
    assert_eq!((rounds(&plan), hazards(&plan)), (vec!["a".to_owned()], vec![]));
}
