//! `survive` and `why`, with Kubernetes as the judge.

use super::*;

const ZONE: &str = "topology.kubernetes.io/zone";

#[test]
fn a_zone_is_stopped_and_deleted_and_the_outcome_is_as_survive_said() {
    // The garbage collector deletes pods one by one, and no replacement is to be ready before the last has gone.
    let pace = Pace { start: Duration::from_secs(3), ..Pace::default() };
    let (plane, kubelets) = cluster("", "pod-garbage-collector-controller", &[], pace);
    let add = |name: &str| plane.api.plant(&node(name, json!({ZONE: name[..1]})));
    add("a1");
    add("a2");
    deploy(&plane, &deployment("pair", 2, json!({})), 2);
    deploy(&plane, &deployment("single", 1, json!({})), 1);
    add("b1");
    deploy(&plane, &deployment("large", 3, cpu("9")), 3);
    let objects = pinned_set("db", &["a1", "b1"]);
    let (set, volumes) = objects.split_last().unwrap();
    volumes.iter().for_each(|object| _ = plane.api.plant(object));
    deploy(&plane, set, 2);

    let answer = ask(&plane, "survive --each zone");
    let zone = &answer["scenarios"][0];
    assert_eq!(rows(&zone["weaknesses"], &["reason", "name"]), ["outage pair", "no-room large"]);
    let apps = ["db", "large", "pair", "single"];
    let lows = apps.map(|app| LowWater::of(&plane, app));
    kubelets.silence("a1");
    kubelets.silence("a2");
    // In one request, so that the garbage collector finds both nodes gone in the same round.
    plane.api.delete("/api/v1/nodes?labelSelector=topology.kubernetes.io/zone%3Da");
    wait_until("the orphans to go", || pods_on(&plane, "a1").is_empty() && pods_on(&plane, "a2").is_empty());
    let ready = |app| pods_of(&plane, app).iter().filter(|pod| is_ready(pod)).count();
    wait_until("the replacements", || ready("pair") == 2 && ready("single") == 1);
    std::thread::sleep(Duration::from_secs(2));
    let real = apps.iter().zip(&lows).map(|(app, low)| format!("{app} {} {}", low.least(), ready(app)));
    assert_eq!(Vec::from_iter(real), rows(&zone["workloads"], &["name", "leastReady", "readyAfter"]));

    let remedy = &zone["remedies"][0];
    assert_eq!(remedy["like"], "b1");
    (0..remedy["addNodes"].as_u64().unwrap()).for_each(|number| _ = add(&format!("b{}", number + 2)));
    wait_until("the remedy to work", || ready("large") == 3);
}

#[test]
fn a_stuck_drain_says_why_and_is_freed_by_the_first_command() {
    let (plane, _kubelets) = cluster("b c", "", &[], Pace::default());
    deploy(&plane, &deployment("web", 2, cpu("9")), 2);
    protect(&plane, &budget("web", json!({"maxUnavailable": 1})));
    assert_eq!(act(&plane, "why").stdout, "Nothing is stuck.\n");
    act(&plane, "drain b").ended(0, &[]);
    let drain = Running::start(&plane, "drain", "drain c");
    drain.says("node/c is stuck");
    drain.says("Node b: it is cordoned");

    let stuck = ask(&plane, "why node/c")["stuck"][0].take();
    assert_eq!(rows(&stuck["chain"], &["kind"]), ["Node", "PodDisruptionBudget", "Pod", "Node"]);
    let command = plain(&stuck["remedies"][0]["command"]);
    act(&plane, command.strip_prefix("taintctl ").unwrap()).ended(0, &[]);
    drain.outcome().ended(0, &["node/c drained"]);
}
