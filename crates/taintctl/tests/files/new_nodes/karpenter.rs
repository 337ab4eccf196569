//! Which node a Karpenter pool brings, if any.

use super::*;

#[test]
fn new_nodes_are_shared_and_use_up_the_limits() {
    // Three pods fit on a node. What is left of a limit may still allow a smaller machine, of 8 CPUs, for one.
    let pods = [running(deployment("web", 9, cpu("5")), &["a"; 9]), vec![on("b", "filler", cpu("16"))]].concat();
    for (limits, expected) in [
        (json!({"cpu": 32}), 0),
        (json!({"cpu": 39}), 0),
        (json!({"cpu": 40}), 1),
        (json!({"cpu": 48}), 3),
        (json!({"cpu": 72}), 7),
        (json!({"nodes": 4}), 6),
        (json!({"memory": "192Gi"}), 3),
        (json!({}), 9),
    ] {
        let plan =
            drain("", &[karpenters(), pods.clone(), vec![node_pool("general", json!({"limits": limits}))]].concat());
        assert_eq!(fates(&plan).iter().filter(|it| *it == "new-node").count(), expected, "{limits}");
        assert_eq!(hazards(&plan).contains(&"pending Deployment web".to_owned()), expected < 9);
    }
}

#[test]
fn a_pool_that_cannot_take_the_pod_says_why() {
    let status = |status: Value| json!({"status": status});
    let spec = |spec: Value| json!({"spec": spec});
    let taint = json!([{"key": "team", "value": "ml", "effect": "NoSchedule"}]);
    for (change, words) in [
        (spec(json!({"limits": {"cpu": "40"}})), "NodePool general past its limit of 40 cpu"),
        (
            merged(spec(json!({"limits": {"cpu": "64"}})), status(json!({"resources": {"cpu": "64"}}))),
            "limit of 64 cpu",
        ),
        (spec(template(json!({"taints": taint}))), "taint team=ml:NoSchedule of NodePool general"),
        (spec(json!({"replicas": 2})), "static"),
        (status(json!({"conditions": [{"type": "Ready", "status": "False"}]})), "not Ready"),
        (json!({"metadata": {"uid": "stored-and-never-reconciled"}}), "not Ready"),
        (json!({"metadata": {"deletionTimestamp": NOW}}), "not Ready"),
    ] {
        let plan =
            drain("", &[karpenters(), web(json!({})), vec![merged(node_pool("general", json!({})), change)]].concat());
        assert_pending(&plan, words);
        assert_eq!((fates(&plan), relied_on(&plan)), (vec!["pending".to_owned()], vec![]));
    }
}

#[test]
fn the_heaviest_pool_that_fits_wins_and_may_be_empty() {
    let pools = |spec| [full(json!({})), vec![node_pool("empty", merged(json!({"weight": 10}), spec))]].concat();
    let cpus = "karpenter.k8s.aws/instance-cpu";
    assert_grows(&drain("", &pools(json!({}))), "empty");
    assert_grows(&drain("", &pools(requiring(cpus, "Lte", "16"))), "empty");
    assert_grows(&drain("", &pools(requiring(cpus, "Lt", "16"))), "general");
    assert_grows(&drain("", &pools(requiring("node.kubernetes.io/instance-type", "In", "m7i.large"))), "general");
}

#[test]
fn older_kinds_of_pool_grow_too() {
    let beta = merged(
        node_pool("general", json!({})),
        json!({"apiVersion": "karpenter.sh/v1beta1", "metadata": {"uid": "1"}}),
    );
    assert_grows(&drain("", &[karpenters(), web(json!({})), vec![beta]].concat()), "general");
    let provisioner = |most: u32| {
        let kind = json!({"apiVersion": "karpenter.sh/v1alpha5", "kind": "Provisioner"});
        let pool = merged(node_pool("general", json!({"limits": {"resources": {"cpu": most}}})), kind);
        drain("", &[pair("karpenter.sh/provisioner-name", false), web(json!({})), vec![pool]].concat())
    };
    assert_grows(&provisioner(48), "general");
    assert_pending(&provisioner(32), "Provisioner general past its limit");
}

#[test]
fn nothing_is_relied_on_that_no_object_shows() {
    let asking = |spec: Value, pool: Value| {
        let mut nodes = karpenters();
        nodes[0]["metadata"]["labels"]["disk"] = json!("ssd");
        apply(
            &[deployment("new", 1, merged(cpu("10"), spec))],
            &[nodes, web(json!({})), vec![node_pool("general", pool)]].concat(),
        )
    };
    let gpu =
        json!({"containers": [{"name": "app", "image": "app:1", "resources": {"limits": {"nvidia.com/gpu": 1}}}]});
    assert_pending(&asking(gpu.clone(), json!({})), "1 nvidia.com/gpu");
    assert_grows(&asking(gpu, requiring("karpenter.k8s.aws/instance-family", "In", "g5")), "general");
    assert_pending(&asking(cpu("40"), json!({})), "would have 40 cpu free");
    let ssd = json!({"nodeSelector": {"disk": "ssd"}});
    assert_pending(&asking(ssd.clone(), json!({})), "requirement disk=ssd");
    assert_grows(&asking(ssd, requiring("disk", "In", "ssd")), "general");
    let arm = json!({"nodeSelector": {"kubernetes.io/arch": "arm64"}});
    assert_pending(&asking(arm, requiring("kubernetes.io/arch", "In", "amd64")), "kubernetes.io/arch=arm64");
    assert_pending(&asking(json!({"nodeSelector": {"kubernetes.io/hostname": "a"}}), json!({})), "hostname=a");
}

#[test]
fn agents_take_their_room_first() {
    let plan = |agent| drain("", &[full(json!({"limits": {"cpu": 48}})), vec![daemon_set("agent", agent)]].concat());
    assert_grows(&plan(cpu("6")), "general");
    assert_pending(&plan(cpu("7")), "limit of 48 cpu");
    assert_grows(&plan(merged(cpu("7"), json!({"nodeSelector": {"other": "pool"}}))), "general");
}

#[test]
fn karpenter_passes_over_some_pods_and_pools() {
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "NotIn", "values": ["c"]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let cluster = [karpenters(), web(json!({"affinity": affinity})), vec![node_pool("general", json!({}))]].concat();
    assert_pending(&drain("", &cluster), "kubernetes.io/hostname");

    let few =
        json!({"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.4xlarge"], "minValues": 2});
    assert_pending(&drain("", &full(template(json!({"requirements": [few]})))), "minValues of 2");

    let conditions =
        json!([{"type": "Ready", "status": "True"}, {"type": "NodeRegistrationHealthy", "status": "False"}]);
    let pool = merged(node_pool("general", json!({})), json!({"status": {"conditions": conditions}}));
    assert_pending(&drain("", &[karpenters(), web(json!({})), vec![pool]].concat()), "fail to join");
}

#[test]
fn a_new_node_has_the_labels_of_its_cloud_and_node_class() {
    let class =
        template(json!({"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"}}));
    for selector in
        [json!({"eks.amazonaws.com/compute-type": "auto"}), json!({"eks.amazonaws.com/nodeclass": "default"})]
    {
        let cluster = [karpenters(), web(json!({"nodeSelector": selector})), vec![node_pool("general", class.clone())]];
        assert_grows(&drain("", &cluster.concat()), "general");
    }
}

#[test]
fn a_changed_pool_replaces_its_nodes_unless_something_holds_them() {
    let changed = [node_pool("general", json!({"template": {"metadata": {"labels": {"image": "v2"}}}}))];
    assert_eq!(rows(&apply(&changed, &full(json!({})))["evictions"], &["pod"]), ["web-0", "web-1"]);
    assert_eq!(apply(&[node_pool("general", json!({"weight": 5}))], &full(json!({})))["evictions"], json!([]));

    let spelled = |time: &str| template(json!({"expireAfter": time}));
    let evicted = |old, new| apply(&[node_pool("general", new)], &full(old))["evictions"].as_array().unwrap().len();
    assert_eq!([evicted(spelled("720h0m0s"), json!({})), evicted(spelled("Never"), json!({}))], [0, 2]);
    let at_limit = merged(changed[0].clone(), json!({"spec": {"limits": {"cpu": 32}}}));
    assert_caveat(&apply(&[at_limit], &full(json!({}))), &["drift", "past its limit"]);

    let held = apply(&changed, &[full(json!({})), vec![budget("web", json!({"maxUnavailable": 0}))]].concat());
    assert_eq!(held["evictions"], json!([]));
    assert_caveat(&held, &["drift", "a PDB allows no eviction"]);
}

#[test]
fn a_node_that_comes_during_a_roll_is_no_part_of_its_next_window() {
    let plan = plan("roll --all --window 10m", &full(json!({})));
    assert_eq!(rows(&plan["steps"], &["node", "window"]), ["a 1", "b 2"]);
}

fn spot_pool() -> Value {
    node_pool("spot", template(json!({"taints": [{"key": "spot", "effect": "NoExecute"}]})))
}

#[test]
fn a_roll_skips_a_node_whose_pod_would_be_evicted_from_a_new_one() {
    let cluster = [karpenters(), web(tolerating(json!([timed("spot", 3600)]))), vec![spot_pool()]].concat();
    let plan = ask("plan roll a", &cluster).ended(1, &[]).json();
    assert_eq!(rows(&plan["skipped"], &["node", "reason"]), ["a returns"]);
    assert_eq!(plan["evictions"], json!([]));
    ask("plan roll a --ignore-returning", &cluster).ended(0, &[]);
}

#[test]
fn a_roll_is_refused_for_a_hazard_that_only_its_forecast_shows() {
    // Each pod by itself would get the one node that is left in the heavier pool.
    let general = node_pool("general", json!({"weight": 10, "limits": {"nodes": 3}}));
    let spec = merged(cpu("10"), tolerating(json!([timed("spot", 3600)])));
    let pods =
        [running(deployment("web", 2, spec.clone()), &["a", "b"]), running(deployment("api", 2, spec), &["a", "b"])];
    let cluster = [karpenters(), pods.concat(), vec![general, spot_pool()]].concat();
    let plan = ask("plan roll a", &cluster).ended(1, &[]).json();
    assert_eq!(rows(&plan["hazards"], &["reason"]), ["returns"]);
    assert_eq!(plan["skipped"], json!([]));
    ask("plan roll a --ignore-returning", &cluster).ended(0, &[]);
}
