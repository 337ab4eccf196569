//! Random clusters: taintctl says where pods can go and which ones a taint evicts, and then Kubernetes does.

use std::collections::BTreeSet;

use taintctl_testbed::random::{APPS, Dice, TAINT_KEYS, ZONE};

use super::*;

fn plant_nodes(plane: &ControlPlane, dice: &mut Dice, effects: &[&str]) -> Vec<String> {
    (0..10).map(|number| name_of(&plane.api.plant(&dice.node(&format!("n{number}"), effects)))).collect()
}

#[test]
fn daemon_sets_land_and_stay_where_explain_says() {
    for seed in seeds() {
        let (plane, dice) = (ControlPlane::start(&[]), &mut Dice::new(seed));
        let nodes = plant_nodes(&plane, dice, &["NoSchedule", "NoSchedule", "PreferNoSchedule", "NoExecute"]);
        for (node, key) in nodes.iter().zip(["not-ready", "disk-pressure", "network-unavailable"]) {
            kubectl(&plane, &format!("taint nodes {node} node.kubernetes.io/{key}:NoSchedule")).ended(0, &[]);
        }
        // With a pod planted on every node, the controller shows both of its decisions: what it counts, and what it leaves.
        let agents: Vec<_> = (0..12)
            .map(|number| {
                merged(
                    daemon_set(&format!("agent{number}"), dice.placement()),
                    json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}),
                )
            })
            .collect();
        let mut expected = Vec::new();
        for agent in &agents {
            let name = name_of(&plane.api.create(agent));
            expected.push((ask(&plane, &format!("explain ds/{name}")), name));
        }
        plane.start_controllers("daemonset-controller", &UNTHROTTLED);

        for (agent, (answer, name)) in agents.iter().zip(&expected) {
            let desired = wait_for("its status", || {
                let status = plane.api.get(&path_of(agent))["status"].take();
                (status["observedGeneration"] == 1
                    && status["currentNumberScheduled"] == status["desiredNumberScheduled"])
                    .then_some(status)
            });
            let target = |pod: &Value| {
                plain(
                    &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
                        [0]["matchFields"][0]["values"],
                )
            };
            let made: BTreeSet<_> = pods_of(&plane, name).iter().map(target).collect();
            assert_eq!(answer["fits"], json!(made), "seed {seed}: {agent} {desired}");
            for node in nodes.iter().filter(|node| !made.contains(*node)) {
                plane.api.create(&merged(
                    pod(&format!("{name}-{node}"), json!({"nodeName": node})),
                    json!({"metadata": {"labels": {"app": name}}}),
                ));
            }
        }
        for (agent, (answer, name)) in agents.iter().zip(&expected) {
            let planted = nodes.len() - answer["fits"].as_array().unwrap().len();
            wait_until("all planted pods to be counted", || {
                plane.api.get(&path_of(agent))["status"]["numberMisscheduled"] == planted
            });
            let left = pods_of(&plane, name).into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            let kept: BTreeSet<_> = left.filter_map(|pod| Some(pod["spec"]["nodeName"].as_str()?.to_owned())).collect();
            assert_eq!(answer["keeps"], json!(kept), "seed {seed}: {agent}");
        }
    }
}

#[test]
fn taints_evict_the_pods_that_plan_lists_when_it_says() {
    const STEP: u64 = 5;
    for seed in seeds() {
        let (plane, dice) = (ControlPlane::start(&[]), &mut Dice::new(seed));
        plane.start_evictor(&UNTHROTTLED);
        let nodes = plant_nodes(&plane, dice, &["NoSchedule"]);
        for number in 0..80 {
            let tolerations = dice.tolerations(&[-1, 0, STEP as i64, 2 * STEP as i64]);
            plane.api.create(&pod(
                &format!("p{number:02}"),
                json!({"nodeName": dice.pick(&nodes[..4]), "tolerations": tolerations}),
            ));
        }
        let deletions = Deletions::record(&plane);
        plane.api.create(&pod("canary", json!({"nodeName": "n9"})));
        kubectl(&plane, "taint nodes n9 canary:NoExecute").ended(0, &[]);
        wait_until("the controller", || pods_of(&plane, "canary")[0]["metadata"]["deletionTimestamp"].is_string());

        let specs: Vec<_> = TAINT_KEYS[..seed as usize % 2 + 1]
            .iter()
            .map(|key| format!("{key}={}:NoExecute", dice.pick(&["", "1"])))
            .collect();
        let command = format!("taint nodes n0 n1 n2 {}", specs.join(" "));
        let planned = rows(&ask(&plane, &format!("plan {command}"))["evictions"], &["pod", "afterSeconds"]);
        let began = Instant::now();
        kubectl(&plane, &command).ended(0, &[]);
        std::thread::sleep(Duration::from_secs(3 * STEP));

        // A deletion is never early, and on a busy machine a little late.
        let real: Vec<_> = deletions
            .times()
            .iter()
            .map(|(pod, at)| format!("{pod} {}", (*at - began).as_secs() / STEP * STEP))
            .collect();
        assert_eq!(planned, real, "seed {seed}: {command}");
        assert!(planned.iter().any(|row| !row.ends_with(" 0")), "seed {seed} has no timed eviction");
    }
}

/// A LimitRange, a RuntimeClass, and claims bound to a local and to a zonal volume.
fn plant_support(plane: &ControlPlane) {
    let limits = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]});
    plane.api.create(&namespace("limited"));
    plane.api.create(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "cpu", "namespace": "limited"}, "spec": limits}));
    plane.api.create(&json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"}, "handler": "sandbox",
        "overhead": {"podFixed": {"cpu": "1"}},
        "scheduling": {"nodeSelector": {"gen": "1"}, "tolerations": [{"key": "a", "operator": "Exists"}]},
    }));
    let local = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": "pool", "operator": "In", "values": ["x"]}]}]}});
    for (name, more) in
        [("local", json!({"spec": {"nodeAffinity": local}})), ("zonal", json!({"metadata": {"labels": {ZONE: "z1"}}}))]
    {
        let size = json!({"storage": "1Gi"});
        let spec = json!({"capacity": size, "accessModes": ["ReadWriteMany"], "hostPath": {"path": "/data"}, "claimRef": {"namespace": "default", "name": name}});
        plane.api.create(&merged(
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}),
            more,
        ));
        plane.api.plant(&json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": size}, "volumeName": name}, "status": {"phase": "Bound"},
        }));
    }
}

#[test]
fn the_scheduler_accepts_exactly_the_nodes_that_explain_lists() {
    let mut reasons = BTreeSet::new();
    for seed in seeds() {
        let (plane, dice) = (ControlPlane::start(&[]), &mut Dice::new(seed));
        let nodes = plant_nodes(&plane, dice, &["NoSchedule", "PreferNoSchedule", "NoExecute"]);
        plant_support(&plane);
        let identity = |dice: &mut Dice| json!({"namespace": dice.pick(&["default", "default", "limited"]), "labels": {"role": dice.pick(&APPS)}});
        for number in 0..12 {
            let spec = merged(dice.full_spec(), json!({"nodeName": dice.pick(&nodes), "hostNetwork": false}));
            plane.api.create(&merged(pod(&format!("resident{number}"), spec), json!({"metadata": identity(dice)})));
        }
        let scheduler = Extender::start_scheduler(&plane);

        for number in 0..80 {
            let (mut spec, metadata) = (dice.full_spec(), identity(dice));
            if dice.one_in(8) {
                spec["runtimeClassName"] = "sandbox".into();
            }
            if dice.one_in(4) && metadata["namespace"] == "default" {
                spec["volumes"] =
                    json!([{"name": "data", "persistentVolumeClaim": {"claimName": dice.pick(&["local", "zonal"])}}]);
            }
            let name = format!("probe{number}");
            let placed = json!({"metadata": {"namespace": metadata["namespace"]}, "spec": {"template": {"metadata": {"labels": metadata["labels"]}}}});
            plane.api.create(&merged(deployment(&name, 0, spec.clone()), placed));
            let answer = ask(&plane, &format!("explain deploy/{name} -n {}", plain(&metadata["namespace"])));
            let feasible =
                scheduler.feasible_nodes(&plane.api, &merged(pod(&name, spec.clone()), json!({"metadata": metadata})));
            assert_eq!(answer["fits"], json!(feasible), "seed {seed}: {spec}\n{}", answer["excluded"]);

            // Only a filter that alone rules a node out has been put to the test.
            let excluded = answer["excluded"].as_array().unwrap();
            for node in &nodes {
                let against: BTreeSet<_> = excluded
                    .iter()
                    .filter(|it| it["nodes"].as_array().unwrap().contains(&json!(node)))
                    .map(|it| plain(&it["reason"]))
                    .collect();
                reasons.extend(against.first().cloned().filter(|_| against.len() == 1));
            }
        }
    }
    let filters = "InterPodAffinity NodeAffinity NodePorts NodeResourcesFit NodeUnschedulable PodTopologySpread TaintToleration VolumeBinding VolumeZone";
    assert_eq!(Vec::from_iter(reasons).join(" "), filters);
}
