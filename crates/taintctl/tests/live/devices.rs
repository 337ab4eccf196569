//! Resource claims and device taints, against the real scheduler and controllers. No driver runs.

use std::collections::BTreeSet;

use fastrand::Rng;
use taintctl_testbed::devices::*;

use super::*;

const GATE: &str = "--feature-gates=DRADeviceTaints=true";
const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const RULES: &str = "/apis/resource.k8s.io/v1alpha3/devicetaintrules";
const SCENES_PER_SEED: u64 = 4;
const TIME_TO_SETTLE: Duration = Duration::from_secs(3);

fn plane_with_devices() -> (ControlPlane, Kubelets) {
    let plane = ControlPlane::start(&[GATE, "--runtime-config=resource.k8s.io/v1alpha3=true"]);
    let more = "resourceclaim-controller,device-taint-eviction-controller,garbage-collector-controller";
    plane.start_controllers(&format!("{WORKLOAD_CONTROLLERS},{more}"), &[&UNTHROTTLED[..], &[GATE]].concat());
    plane.start_scheduler_with(&[GATE]);
    plane.api.create(&class());
    let kubelets =
        Kubelets::start(&plane.api, Pace { start: Duration::from_millis(50), stop: Duration::from_millis(50) });
    (plane, kubelets)
}

fn random_devices(rng: &mut Rng) -> Value {
    let model = |model: &str| selectors(&format!("device.attributes['{DRIVER}'].model == '{model}'"));
    let tolerations = json!([{"key": "worn", "operator": "Exists"}]);
    match rng.u8(..8) {
        0 => exactly(json!({"count": 2})),
        1 => merged(
            exactly(json!({"count": 2})),
            json!({"constraints": [{"matchAttribute": format!("{DRIVER}/socket")}]}),
        ),
        2 => exactly(json!({"allocationMode": "All", "selectors": model("large")})),
        3 => exactly(
            json!({"selectors": selectors(&format!("device.capacity['{DRIVER}'].memory.compareTo(quantity('40Gi')) > 0"))}),
        ),
        4 => json!({"requests": [{"name": "main", "firstAvailable": [
            {"name": "large", "deviceClassName": "gpu", "selectors": model("large")},
            {"name": "small", "deviceClassName": "gpu", "selectors": model("small"), "count": 2},
        ]}]}),
        5 => exactly(json!({"tolerations": tolerations})),
        _ => exactly(json!({})),
    }
}

/// Each scene has nodes of its own, and its workloads select them.
fn populate_scene(plane: &ControlPlane, scene: &str, rng: &mut Rng) -> Vec<String> {
    let nodes = Vec::from_iter((0..rng.usize(3..5)).map(|number| format!("{scene}-n{number}")));
    for name in &nodes {
        plane.api.plant(&node(name, json!({"scene": scene})));
        let devices = (0..rng.usize(2..6)).map(|number| {
            let taints = if rng.u8(..8) == 0 { json!([{"key": "worn", "effect": "NoSchedule"}]) } else { json!([]) };
            merged(device(number, if rng.bool() { "large" } else { "small" }), json!({"taints": taints}))
        });
        plane.api.create(&slice(name, Vec::from_iter(devices)));
    }
    for number in 0..rng.usize(3..6) {
        let (name, devices, is_shared) = (format!("{scene}-w{number}"), random_devices(rng), rng.u8(..5) == 0);
        plane.api.create(&if is_shared { claim(&name, devices) } else { template(&name, devices) });
        let claims = if is_shared { using_claim(&name) } else { using_template(&name) };
        let workload = deployment(&name, rng.u32(1..3), merged(claims, json!({"nodeSelector": {"scene": scene}})));
        plane.api.create(&workload);
    }
    nodes
}

/// The pods, once each has been tried and none has changed for a while.
fn settled(plane: &ControlPlane) -> Vec<Value> {
    let mut last = (Instant::now(), Vec::new());
    wait_for("the pods to settle", || {
        let pods = plane.api.list(PODS);
        let wanted = plane
            .api
            .list("/apis/apps/v1/deployments")
            .iter()
            .filter_map(|it| it["spec"]["replicas"].as_u64())
            .sum::<u64>();
        let is_tried = |pod: &Value| is_ready(pod) || pod["status"]["conditions"][0]["reason"] == "Unschedulable";
        if pods != last.1 || pods.len() as u64 != wanted || !pods.iter().all(is_tried) {
            last = (Instant::now(), pods);
        }
        (last.0.elapsed() > TIME_TO_SETTLE).then(|| last.1.clone())
    })
}

/// The workloads that have a pod with no node, once for each.
fn unbound(pods: &[Value]) -> Vec<String> {
    Vec::from_iter(
        pods.iter().filter(|pod| pod["spec"]["nodeName"].is_null()).map(|pod| plain(&pod["metadata"]["labels"]["app"])),
    )
}

fn clear(plane: &ControlPlane) {
    kubectl(plane, "delete deployments,devicetaintrules,resourceslices,nodes --all --wait=false").ended(0, &[]);
    wait_until("the pods to go", || {
        kubectl(plane, "delete pods --all --force --wait=false");
        plane.api.list(PODS).is_empty()
    });
}

/// Which pod fits may turn on the order, and a plan tries several. So it may call pending what starts, but only with "may".
#[test]
fn random_clusters_agree_on_what_fits_what_is_evicted_and_what_starts_again() {
    let (plane, _kubelets) = plane_with_devices();
    let mut tally = BTreeMap::<&str, usize>::new();
    for seed in seeds().flat_map(|seed| seed * SCENES_PER_SEED..(seed + 1) * SCENES_PER_SEED) {
        let (mut rng, scene) = (Rng::with_seed(seed), format!("s{seed}"));
        let nodes = populate_scene(&plane, &scene, &mut rng);
        let mut before = settled(&plane);
        for workload in BTreeSet::from_iter(unbound(&before)) {
            assert_eq!(
                ask(&plane, &format!("explain deploy/{workload}"))["fits"],
                json!([]),
                "seed {seed}: {workload}"
            );
            *tally.entry("fit nowhere").or_default() += 1;
            kubectl(&plane, &format!("delete deployment {workload}")).ended(0, &[]);
            before = settled(&plane);
        }

        let (target, deletions) = (&nodes[rng.usize(..nodes.len())], Deletions::record(&plane));
        let (planned, real) = if seed % 2 == 0 {
            (format!("drain {target}"), format!("drain {target}"))
        } else {
            let selector = if rng.bool() { json!({"pool": target}) } else { json!({"device": "gpu-0"}) };
            let file = plane.write("rule.json", &taint_rule(&scene, selector, "NoExecute").to_string());
            (format!("apply {}", file.display()), format!("apply -f {}", file.display()))
        };
        let plan = ask(&plane, &format!("plan {planned}"));
        kubectl(&plane, &real).ended(0, &[]);
        let (stuck, mut evicted) = (unbound(&settled(&plane)), rows(&plan["evictions"], &["pod"]));
        evicted.sort();
        assert_eq!(evicted, deletions.names(), "seed {seed}: {plan}");

        let hazards = rows(&plan["hazards"], &["reason", "message"]);
        assert!(!hazards.iter().any(|it| it.starts_with("unknown")), "seed {seed}: {plan}");
        let pending = rows(&plan["evictions"], &["replacement"]).iter().filter(|it| *it == "pending").count();
        let is_by_chance = hazards.iter().any(|it| it.contains(" may "));
        assert!(is_by_chance || (pending == 0) == stuck.is_empty(), "seed {seed}: {stuck:?} are pending: {plan}");
        let outcome = [
            ("left to chance", is_by_chance),
            ("pending", pending > 0),
            ("placed", !evicted.is_empty()),
            ("untouched", true),
        ];
        *tally.entry(outcome.into_iter().find(|&(_, holds)| holds).unwrap().0).or_default() += 1;
        clear(&plane);
    }
    eprintln!("{tally:?}");
    assert!(tally.contains_key("pending") && tally.contains_key("placed"), "{tally:?}");
}

#[test]
fn the_recipe_takes_a_broken_gpu_out_of_service_and_a_toleration_does_not_reach_the_evictor() {
    let (plane, _kubelets) = plane_with_devices();
    let tolerant = json!({"tolerations": [{"key": "example.com/broken", "operator": "Exists", "effect": "NoExecute"}]});
    plane.api.create(&template("one", exactly(json!({}))));
    plane.api.create(&template("tolerant", exactly(tolerant)));
    plane.api.plant(&node("gpu-1", json!({})));
    plane.api.create(&slice("gpu-1", [device(3, "large"), device(4, "large")]));
    deploy(&plane, &deployment("train", 1, using_template("one")), 1);

    let page = include_str!("../../../../docs/devices.md");
    let recipe = page.split("```sh\n").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let programs = [std::path::PathBuf::from(env!("CARGO_BIN_EXE_taintctl")), binary("kubectl")];
    let path = Vec::from_iter(programs.iter().map(|it| it.parent().unwrap().display().to_string())).join(":");
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", recipe]).current_dir(plane.folder()).env_clear().env("HOME", plane.folder());
    shell.env("PATH", format!("{path}:/usr/bin:/bin")).env("KUBECONFIG", plane.kubeconfig("admin"));
    assert!(run(&mut shell, b"").ended(0, &[]).stdout.contains("gpu.example.com/gpu-1/gpu-3"));
    let held = || {
        Vec::from_iter(
            plane
                .api
                .list(CLAIMS)
                .iter()
                .map(|it| plain(&it["status"]["allocation"]["devices"]["results"][0]["device"])),
        )
    };
    wait_until("the other device", || held() == ["gpu-4"]);

    // On 1.34 the scheduler leaves a request's tolerations out of the allocation, which is all that eviction reads.
    let rule = plane.api.list(RULES).remove(0);
    plane.api.delete(&format!("{RULES}/{}", name_of(&rule)));
    deploy(&plane, &deployment("tolerant", 1, using_template("tolerant")), 1);
    let (victim, deletions) = (name_of(&pods_of(&plane, "tolerant")[0]), Deletions::record(&plane));
    let file = plane.folder().join("broken.yaml").display().to_string();
    assert_eq!(rows(&ask(&plane, &format!("plan apply {file}"))["evictions"], &["pod"]), [victim.as_str()]);
    kubectl(&plane, &format!("apply -f {file}")).ended(0, &[]);
    wait_until("the eviction", || deletions.names() == [victim.as_str()]);
}
