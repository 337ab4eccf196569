//! Resource claims and the taints of devices.

use taintctl_testbed::devices::*;
use taintctl_testbed::objects::{budget, deployment, running};

use super::*;

/// `train` has a pod on `a`, with its only device. `b` has these.
fn cluster(request: Value, on_b: Vec<Value>) -> Vec<Value> {
    let held = allocated(claim("train-0-gpu", exactly(request.clone())), ("a", 0), &["train-0"]);
    let held = merged(
        held,
        json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "train-0"}]}}),
    );
    let devices =
        vec![class(), slice("a", [device(0, "large")]), slice("b", on_b), template("one", exactly(request)), held];
    [nodes("a b"), running(deployment("train", 1, using_template("one")), &["a"]), devices].concat()
}

fn large() -> Value {
    json!({"selectors": selectors("device.capacity['gpu.example.com'].memory.isGreaterThan(quantity('40Gi'))")})
}

fn broken(device: Value, effect: &str) -> Value {
    merged(device, json!({"taints": [{"key": "broken", "effect": effect}]}))
}

#[test]
fn a_replacement_needs_a_free_device_that_matches_and_the_answer_names_the_closest() {
    assert_eq!(hazards(&plan("drain a", &cluster(large(), vec![device(0, "large")]))), [""; 0]);
    let held = allocated(claim("other", exactly(json!({}))), ("b", 0), &["elsewhere"]);
    for (on_b, more, words) in [
        (vec![], None, "request one/main needs 1 device of class gpu"),
        (vec![device(0, "small")], None, "does not hold for such as gpu.example.com/b/gpu-0"),
        (vec![broken(device(0, "large"), "NoSchedule")], None, "does not tolerate broken:NoSchedule"),
        (vec![device(0, "large")], Some(held), "/gpu-0 are in use"),
    ] {
        let objects = [cluster(large(), on_b), Vec::from_iter(more)].concat();
        assert_only_hazard(&plan("drain a", &objects), "pending", words);
        assert_says(&ask("explain deploy/train", &objects).json(), words);
        assert_eq!(rows(&plan("roll a --retire", &objects)["skipped"], &["node", "reason"]), ["a pending"]);
        assert_eq!(ask("survive --each node", &objects).json()["scenarios"][0]["survives"], false);
    }
}

#[test]
fn a_copy_of_a_node_has_its_devices_and_a_pod_that_only_its_own_node_can_serve_waits_for_it() {
    let objects = cluster(large(), vec![device(0, "small")]);
    assert_eq!(hazards(&plan("drain a --add-nodes a=1", &objects)), [""; 0]);
    assert_eq!(rows(&plan("roll a", &objects)["steps"], &["node"]), ["a"]);
}

#[test]
fn older_versions_are_read_alike() {
    let mut objects = cluster(large(), vec![device(0, "small")]);
    for object in objects.iter_mut().filter(|object| object["apiVersion"] == "resource.k8s.io/v1") {
        object["apiVersion"] = json!("resource.k8s.io/v1beta1");
        if object["kind"] == "ResourceSlice" {
            let basic = object["spec"]["devices"][0].take();
            object["spec"]["devices"][0] = json!({"name": basic["name"], "basic": basic});
        } else if object["kind"] == "ResourceClaimTemplate" {
            let request = &mut object["spec"]["spec"]["devices"]["requests"][0];
            *request = merged(request["exactly"].take(), json!({"name": "main"}));
        }
    }
    assert_only_hazard(&plan("drain a", &objects), "pending", "does not hold for such as");
}

#[test]
fn a_rule_evicts_past_the_pdb_and_only_a_toleration_that_names_the_effect_delays_it() {
    let rule = [taint_rule("broken", json!({"pool": "a"}), "NoExecute")];
    let after =
        |tolerations: Value| evictions(&apply(&rule, &cluster(tolerating(tolerations), vec![device(0, "large")])));
    let for_ever = json!({"key": "broken", "operator": "Exists", "effect": "NoExecute"});
    assert_eq!(after(json!([{"operator": "Exists"}])), ["train-0 0 placed"]);
    assert_eq!(after(json!([timed("broken", 90), timed("broken", 30)])), ["train-0 30 placed"]);
    assert_eq!(after(json!([timed("broken", 30), for_ever])), [""; 0]);

    let guarded = [cluster(json!({}), vec![]), vec![budget("train", json!({"minAvailable": 1}))]].concat();
    let plan = apply(&rule, &guarded);
    assert_eq!(rows(&plan["evictions"], &["cause", "taint", "replacement"]), ["device-taint broken:NoExecute pending"]);
    assert!(hazards(&plan).iter().any(|hazard| hazard.starts_with("budget")), "{plan}");
    for (selector, effect) in [(json!(null), "NoExecute"), (json!({}), "None"), (json!({}), "NoSchedule")] {
        assert_eq!(evictions(&apply(&[taint_rule("broken", selector, effect)], &guarded)), [""; 0]);
    }
    ask("check", &[taint_rule("broken", json!({"devcie": "gpu-0"}), "NoExecute")]).ended(2, &["devcie"]);
}

#[test]
fn what_is_not_modelled_or_not_there_is_unknown_by_name() {
    let free = || vec![device(0, "large")];
    let partition = merged(device(0, "large"), json!({"consumesCounters": [{"counterSet": "gpu-0"}]}));
    let without =
        |kind: &str| Vec::from_iter(cluster(json!({}), free()).into_iter().filter(|object| object["kind"] != kind));
    for (objects, words) in [
        (cluster(json!({}), vec![partition]), "device gpu.example.com/b/gpu-0, as a partition"),
        (cluster(json!({}), vec![merged(device(0, "large"), json!({"taint": []}))]), "an unknown field"),
        (cluster(json!({"selector": []}), free()), "an unknown or misplaced field"),
        (cluster(json!({"count": -1}), free()), "a negative count"),
        (cluster(json!({"capacity": {"requests": {"memory": "1Gi"}}}), free()), "a request for capacity"),
        (cluster(json!({"selectors": selectors("device.absent")}), free()), "cannot be evaluated"),
        (
            cluster(tolerating(json!([timed("broken", 5)])), vec![broken(device(0, "large"), "NoExecute")]),
            "and then evict them",
        ),
        (without("ResourceClaim"), "ResourceClaims are not in the input"),
        (without("ResourceSlice"), "ResourceSlices are not in the input"),
        (without("DeviceClass"), "DeviceClass gpu"),
    ] {
        assert_only_hazard(&plan("drain a", &objects), "unknown", words);
    }
}

#[test]
fn check_finds_a_claim_that_nothing_satisfies_and_a_toleration_that_nearly_matches() {
    assert_eq!(found("claim-unsatisfiable", &cluster(large(), vec![])), json!([]));
    let too_many = found("claim-unsatisfiable", &cluster(json!({"count": 2}), vec![device(0, "large")]));
    assert_eq!(rows(&too_many, &["kind", "name"]), ["ResourceClaimTemplate one"]);
    for (toleration, words) in [
        (json!({"key": "borken", "operator": "Exists"}), "the spelling of its key"),
        (json!({"key": "broken", "operator": "Exists"}), "naming no effect"),
    ] {
        let objects = cluster(tolerating(json!([toleration])), vec![broken(device(0, "large"), "NoExecute")]);
        assert_says(&found("toleration-near-miss", &objects)[0]["message"], words);
    }
}

#[test]
fn a_rule_reaches_a_device_that_is_no_longer_published_and_one_without_a_name_is_refused() {
    let mut objects = cluster(json!({}), vec![device(0, "large")]);
    objects.retain(|object| *object != slice("a", [device(0, "large")]));
    let mut rule = taint_rule("broken", json!({"pool": "a"}), "NoExecute");
    assert_eq!(evictions(&apply(&[rule.clone()], &objects)), ["train-0 0 placed"]);
    rule["metadata"] = json!({"generateName": "broken-"});
    ask("check", &[rule]).ended(2, &["metadata.name"]);
}

#[test]
fn an_incomplete_pool_counts_where_the_pod_could_go_and_for_all_whatever_it_selects() {
    let incomplete = |node| {
        let pool = json!({"name": "other", "resourceSliceCount": 2});
        merged(slice(node, [device(0, "small")]), json!({"metadata": {"name": "other"}, "spec": {"pool": pool}}))
    };
    let drain =
        |request, node| plan("drain a", &[cluster(request, vec![device(0, "large")]), vec![incomplete(node)]].concat());
    assert_eq!(hazards(&drain(large(), "b")), [""; 0]);
    assert_eq!(hazards(&drain(json!({}), "gone")), [""; 0]);
    assert_only_hazard(
        &drain(merged(large(), json!({"allocationMode": "All"})), "b"),
        "unknown",
        "some slices are missing",
    );
}

/// One pod of `a` takes any device, and one only a large one.
fn rivals([any, picky]: [&str; 2], on_b: Vec<Value>) -> Vec<Value> {
    let workloads = [(any, json!({}), 0), (picky, large(), 1)].map(|(name, request, number)| {
        let held = allocated(
            claim(&format!("{name}-0-gpu"), exactly(request.clone())),
            ("a", number),
            &[&format!("{name}-0")],
        );
        [running(deployment(name, 1, using_template(name)), &["a"]), vec![template(name, exactly(request)), held]]
            .concat()
    });
    [nodes("a b"), workloads.concat(), on_b, vec![class(), slice("a", [device(0, "large"), device(1, "large")])]]
        .concat()
}

#[test]
fn pods_that_compete_for_unlike_devices_may_not_fit_whatever_their_names_and_safe_orders_them() {
    let second =
        merged(slice("b", [device(1, "large")]), json!({"metadata": {"name": "b2"}, "spec": {"pool": {"name": "b2"}}}));
    let in_one_slice = vec![slice("b", [device(0, "large"), device(1, "small")])];
    let in_two_slices = vec![slice("b", [device(0, "small")]), second];
    for on_b in [in_one_slice, in_two_slices] {
        for names in [["x", "y"], ["y", "x"]] {
            let objects = rivals(names, on_b.clone());
            assert_says(&plan("drain a", &objects)["hazards"], "finds too few free devices");
            assert_eq!(hazards(&plan("drain a --safe", &objects)), [""; 0], "{names:?}");
        }
    }
    let small_first = rivals(["x", "y"], vec![slice("b", [device(0, "small"), device(1, "large")])]);
    assert_eq!(hazards(&plan("drain a", &small_first)), [""; 0]);
}
