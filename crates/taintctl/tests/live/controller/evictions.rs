//! Who goes, when and how.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

#[test]
fn deadlines_follow_taints_and_tolerations_in_both_directions() {
    let plane = plane_with("plain edited added removed swapped planned", ENFORCE);
    let [not_ready, unreachable] = ["not-ready", "unreachable"].map(|it| format!("node.kubernetes.io/{it}"));
    for (name, node, tolerated) in [
        ("at-once", "plain", ""),
        ("for-ever", "plain", "a"),
        ("huge", "plain", "a=9223372036854775807"),
        ("timed", "plain", "a=3"),
        ("shortened", "edited", "a=3600"),
        ("lengthened", "edited", "a=8"),
        ("limited", "edited", "a"),
        ("second-taint", "added", "a=3600 b=2"),
        ("spared", "removed", "a=3600 b=8"),
        ("planned", "planned", "a=3600 b=1800"),
        ("swapped", "swapped", &format!("{not_ready}=8 {unreachable}=8")),
    ] {
        place(&plane, name, node, tolerated);
    }
    let (deletions, controller) = (Deletions::record(&plane), leader(&plane, "controller"));
    let began = taint(&plane, "plain", "a");
    [("edited", "a"), ("added", "a"), ("removed", "a b"), ("swapped", &not_ready), ("planned", "a b")]
        .iter()
        .for_each(|(node, keys)| _ = taint(&plane, node, keys));
    pause(4);
    let changed = taint(&plane, "added", "a b");
    taint(&plane, "removed", "a");
    taint(&plane, "swapped", &unreachable);
    for (name, seconds) in [("shortened", 6), ("lengthened", 3600), ("limited", 3)] {
        // On a busy machine, kubectl would start too slowly to get ahead of the old deadline.
        let path = format!("{PODS}/{name}");
        let mut tolerations = plane.api.get(&path)["spec"]["tolerations"].take();
        tolerations[0]["tolerationSeconds"] = seconds.into();
        plane.api.patch(&path, &json!({"spec": {"tolerations": tolerations}}));
    }
    place(&plane, "latecomer", "plain", "a=3");
    let latecomer = Deletions::record(&plane);

    deletions.not_before("at-once", began, 0);
    deletions.not_before("timed", began, 3);
    deletions.not_before("shortened", began, 6);
    deletions.not_before("limited", changed, 3);
    deletions.not_before("second-taint", changed, 2);
    latecomer.not_before("latecomer", changed, 3);
    assert!(deletions.not_before("swapped", began, 8) < changed - began, "the swap began the countdown again");
    pause(3);
    assert_eq!(deletions.names(), ["at-once", "limited", "second-taint", "shortened", "swapped", "timed"]);

    let conditions = &plane.api.get(&format!("{PODS}/timed"))["status"]["conditions"];
    assert_eq!(rows(conditions, &["type", "status", "reason"]), ["DisruptionTarget True DeletionByTaintManager"]);
    wait_for_event(&plane, "huge", "Will be evicted at 9999");
    wait_for_event(&plane, "timed", "Normal TaintEvictionScheduled Will be evicted at 20");
    wait_for_event(&plane, "timed", "Normal TaintManagerEviction Marking for deletion Pod default/timed");
    controller.measures("taint_eviction_controller_pod_deletions_total 7");
    controller.measures("taint_eviction_controller_pod_deletion_duration_seconds_count 7");
    assert_eq!([controller.get("/healthz").0, controller.get("/readyz").0], [200, 200]);

    // Without `b` the pod has what is left of its hour under `a`, which only the stored clocks can tell.
    let planned = ask(&plane, "plan taint nodes planned b-");
    assert_eq!(rows(&planned["evictions"], &["pod", "taint"]), ["planned a:NoExecute"]);
    let used = 3600 - planned["evictions"][0]["afterSeconds"].as_u64().unwrap();
    assert!((5..=began.elapsed().as_secs() + 2).contains(&used), "{used} s of {:?}", began.elapsed());

    controller.signal("TERM");
    let log = controller.outcome().ended(0, &["stopping"]).stderr.clone();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["level"] == "INFO"), "{log}");
    let lease = plane.api.get("/apis/coordination.k8s.io/v1/namespaces/taintctl/leases/taintctl");
    assert_eq!(lease["spec"]["holderIdentity"], "");
}

#[test]
fn taking_a_taint_back_stops_the_evictions_not_yet_sent() {
    let plane = plane_with("a", "controller.mode=enforce,controller.maxEvictionsPerSecond=2");
    (0..40).for_each(|number| place(&plane, &format!("pod-{number}"), "a", ""));
    let (deletions, _controller) = (Deletions::record(&plane), leader(&plane, "controller"));
    let began = taint(&plane, "a", "oops");
    wait_until("some evictions", || deletions.names().len() >= 3);
    taint(&plane, "a", "");
    let allowed = began.elapsed().as_secs_f64() * 2.0 + 2.0;
    pause(4);
    assert!(deletions.names().len() as f64 <= allowed, "{:?}", deletions.names());
}

#[test]
fn a_failed_deletion_is_reported_and_retried_and_never_hits_a_namesake() {
    let plane = plane_with("a b", ENFORCE);
    ["stubborn", "db-0"].iter().for_each(|name| place(&plane, name, "a", ""));
    let is_broken = Arc::new(AtomicBool::new(true));
    let broken = Arc::clone(&is_broken);
    let _webhook = Webhook::start(&plane, ("DELETE", "pods"), move |request| {
        (request["userInfo"]["username"] != "admin" && broken.load(Ordering::SeqCst)).then_some(500)
    });
    let controller = leader(&plane, "controller");
    taint(&plane, "a", "repair");
    ["stubborn", "db-0"].iter().for_each(|name| wait_for_event(&plane, name, "Warning TaintEvictionFailed"));
    kubectl(&plane, "delete pod db-0 --force").ended(0, &[]);
    place(&plane, "db-0", "b", "");
    let deletions = Deletions::record(&plane);
    pause(6);
    is_broken.store(false, Ordering::SeqCst);
    controller.measures("taint_eviction_controller_pod_deletions_total 1");
    controller.measures("taintctl_pods_due 0");
    assert_eq!(deletions.names(), ["stubborn"]);
}

#[test]
fn budgets_hold_until_the_deadline() {
    let (plane, _kubelets) = cluster("a", "", &[], Pace::default());
    deploy(&plane, &deployment("web", 5, json!({})), 5);
    protect(&plane, &budget("web", json!({"minAvailable": 4})));
    install(
        &plane,
        "controller.mode=enforce,controller.respectPdb=true,controller.pdbDeadline=8s,controller.replicas=0",
    );
    let (deletions, _controller) = (Deletions::record(&plane), leader(&plane, "controller"));
    let began = taint(&plane, "a", "repair");
    wait_until("all five", || deletions.names().len() == 5);
    let (soon, held): (Vec<_>, Vec<_>) =
        deletions.times().into_iter().partition(|(_, at)| *at < began + Duration::from_secs(8));
    assert_eq!(soon.len(), 1);
    wait_for_event(&plane, &held[0].0, "Warning TaintEvictionHeldByBudget");
}

#[test]
fn plans_and_verbs_find_out_which_evictor_runs() {
    let plane = plane_with("a", ENFORCE);
    place(&plane, "app", "a", "a=3600 b=60");
    taint(&plane, "a", "a");
    // Only taintctl's controller brings a running countdown forward for a second taint.
    let command = "taint nodes a b:NoExecute";
    let assert_moved = |is_moved: bool| {
        let planned = rows(&ask(&plane, &format!("plan {command}"))["evictions"], &["pod", "afterSeconds"]);
        assert_eq!(planned, Vec::from_iter(is_moved.then_some("app 60")));
        let said = if is_moved { "would evict 1 pod" } else { "would evict no pods" };
        act(&plane, &format!("{command} --dry-run=client")).ended(0, &[said]);
        act(&plane, &format!("{command} --dry-run=client --safe")).ended(is_moved.into(), &[said]);
    };
    assert_moved(false);

    let controller = leader(&plane, "controller");
    wait_for_stamp(&plane, "a");
    assert_moved(true);
    assert_eq!(ask(&plane, &format!("plan {command} --evictor kubernetes"))["evictions"], json!([]));

    // Its clocks stay on the node, but it has given up its Lease.
    controller.signal("TERM");
    controller.outcome().ended(0, &[]);
    assert_moved(false);
}
