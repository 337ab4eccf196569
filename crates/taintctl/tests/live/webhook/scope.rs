//! Which pods the API server asks the webhook about.

use super::*;

/// A pod is created, or patched if there is a patch. Nothing is stored.
struct Case {
    pod: Value,
    patch: Option<Value>,
}

#[derive(Debug, PartialEq)]
struct Fate {
    /// The spec, or the refusal.
    result: Result<Value, String>,
    warnings: u64,
}

/// No controller runs, so every review is one that the test has caused.
struct Bench<'a>(&'a Running<'a>);

impl Bench<'_> {
    /// The reviews so far on `/mutate`, those on `/validate`, and those that warned.
    fn reviews(&self) -> [u64; 3] {
        let metrics = self.0.get("/metrics").1;
        let samples = || metrics.lines().filter(|line| line.starts_with("taintctl_webhook_reviews_total"));
        let value = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
        ["mutate", "validate", "warned"].map(|label| samples().filter(|line| line.contains(label)).map(value).sum())
    }

    /// With how often `/mutate` and `/validate` were asked.
    fn play(&self, Case { pod, patch }: &Case) -> (Fate, [u64; 2]) {
        let (api, path, before) = (&self.0.plane.api, path_of(pod), self.reviews());
        let answer = match patch {
            None => api.call("POST", &format!("{}?dryRun=All", path.rsplit_once('/').unwrap().0), Some(pod)),
            Some(patch) => api.call("PATCH", &format!("{path}?dryRun=All"), Some(patch)),
        };
        let after = self.reviews();
        let [mutated, validated, warnings] = std::array::from_fn(|index| after[index] - before[index]);
        // Which of the validating webhooks refuses makes no difference.
        let refusal = |it: Refused| it.message.replace("pools.taintctl.dev", "pods.taintctl.dev");
        (Fate { result: answer.map(|mut it| it["spec"].take()).map_err(refusal), warnings }, [mutated, validated])
    }

    fn calls(&self, pod: &Value) -> [u64; 2] {
        self.play(&creating(pod)).1
    }

    fn result(&self, pod: &Value) -> Result<Value, String> {
        self.play(&creating(pod)).0.result
    }

    fn refuses(&self, pod: &Value, words: &str) -> bool {
        self.result(pod).is_err_and(|refusal| refusal.contains(words))
    }
}

fn creating(pod: &Value) -> Case {
    Case { pod: pod.clone(), patch: None }
}

fn adding(stored: &Value, spec: &Value) -> Case {
    let all = [&stored["spec"], spec].into_iter().filter_map(|spec| spec["tolerations"].as_array()).flatten();
    Case { pod: stored.clone(), patch: Some(json!({"spec": {"tolerations": all.cloned().collect::<Value>()}})) }
}

fn of(kind: &str, is_controller: bool, pod: Value) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": "x", "uid": "x", "controller": is_controller});
    merged(pod, json!({"metadata": {"ownerReferences": [owner]}}))
}

fn mirror(hash: &str, pod: Value) -> Value {
    merged(
        pod,
        json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": hash}}, "spec": {"nodeName": "red-1"}}),
    )
}

fn with_effect(key: &str, effect: &str) -> Value {
    json!({"tolerations": [{"key": key, "operator": "Exists", "effect": effect}]})
}

/// Members, visitors and outsiders, with every kind of toleration, owner and placement.
fn every_case(plane: &ControlPlane) -> Vec<Case> {
    let device =
        json!({"containers": [{"name": "app", "image": "app:1", "resources": {"limits": {"example.com/fpga": "1"}}}]});
    let specs = [
        json!({}),
        wildcard(),
        tolerating("red"),
        with_effect("dedicated", ""),
        with_effect("", "NoSchedule"),
        with_effect("", "NoExecute"),
        with_effect("dedicated", "NoExecute"),
        with_effect("dedicated", "PreferNoSchedule"),
        with_effect("node.kubernetes.io/unschedulable", "NoSchedule"),
        with_effect("example.com/fpga", "NoSchedule"),
    ];
    let only_red = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["red-1"]}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only_red]}});
    let mut cases = Vec::new();
    for namespace in ["default", "red", "guests", "kube-system", "patient"] {
        let stored = plane.api.create(&within(namespace, pod("stored", device.clone())));
        for spec in &specs {
            let with = |more: Value| within(namespace, pod("new", merged(spec.clone(), more)));
            let pods = [
                with(json!({})),
                of("ReplicaSet", true, with(json!({}))),
                of("ReplicaSet", false, with(json!({}))),
                of("ReplicaSet", true, with(device.clone())),
                of("ReplicaSet", true, with(json!({"nodeName": "red-1"}))),
                of("DaemonSet", true, with(json!({"affinity": {"nodeAffinity": required}}))),
                mirror("", with(json!({}))),
            ];
            cases.extend(pods.iter().map(creating).chain([adding(&stored, spec)]));
        }
    }
    cases
}

fn is_steered(spec: &Value) -> bool {
    spec["affinity"].to_string().contains("\"pool\"")
}

#[test]
fn pods_are_kept_away_only_where_that_changes_nothing_or_was_asked_for() {
    let plane = ControlPlane::start(&[]);
    let (api, port) = (&plane.api, chart::install_with_webhook(&plane, ""));
    ["red", "blue", "guests"].iter().for_each(|name| _ = api.create(&namespace(name)));
    let forgiving = json!({"metadata": {"annotations": {"taintctl.dev/default-toleration-seconds": "45"}}});
    api.create(&merged(namespace("patient"), forgiving));
    for name in ["red", "blue"] {
        api.create(&pool(name, json!({"visitors": {"namespaces": ["guests"]}})));
    }
    api.plant(&merged(node("red-1", json!({"pool": "red"})), json!({"spec": {"taints": [taint_of("red")]}})));
    let file = |name| plane.folder().join(name);
    let webhook = start_webhook(&plane, port, &file("server.crt"), &file("server.key"));
    let bench = Bench(&webhook);
    let intruder = |namespace| within(namespace, pod("intruder", wildcard()));
    wait_until("both webhooks", || bench.calls(&intruder("guests")) == [1, 1]);

    let cases = every_case(&plane);
    let fates = Vec::from_iter(cases.iter().map(|case| bench.play(case).0));
    assert!(fates.iter().any(|it| it.result.as_ref().is_err_and(|refusal| refusal.contains("is closed"))));
    assert!(fates.iter().any(|it| it.result.as_ref().is_ok_and(is_steered)) && fates.iter().any(|it| it.warnings > 0));

    let (ordinary, patient) = (pod("web", json!({})), with_effect("repair", "NoExecute"));
    let static_pod = mirror("1", ordinary.clone());
    assert_eq!(bench.calls(&ordinary), [1, 0]);
    assert_eq!(bench.calls(&of("ReplicaSet", true, pod("web", patient.clone()))), [1, 0]);
    assert_eq!(bench.play(&adding(&api.get(&format!("{PODS}/stored")), &patient)).1, [1, 0]);
    assert_eq!(bench.calls(&static_pod), [0, 1]);

    // A webhook that is asked about every pod decides the same.
    for kind in ["mutating", "validating"] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations/taintctl");
        let hooks = api.get(&path)["webhooks"].as_array().cloned().unwrap();
        let for_pods = hooks.into_iter().find(|hook| hook["name"] == "pods.taintctl.dev").unwrap();
        let always = json!({"matchConditions": [], "failurePolicy": "Fail"});
        api.patch(&path, &json!({"webhooks": [merged(for_pods, always)]}));
    }
    wait_until("every pod to be reviewed", || [&ordinary, &static_pod].map(|it| bench.calls(it)) == [[1, 1]; 2]);
    for (case, fate) in cases.iter().zip(fates) {
        assert_eq!(fate, bench.play(case).0, "{} {:?}", case.pod, case.patch);
    }

    let upgrade = |values: &str| {
        let trial = "webhook.namespaceSelector.matchLabels.trial=pools";
        chart::install_with_webhook(&plane, &format!("webhook.url=https://127.0.0.1:{port},{trial},{values}"));
    };
    for name in ["red", "patient"] {
        api.patch(&path_of(&namespace(name)), &json!({"metadata": {"labels": {"trial": "pools"}}}));
    }
    upgrade("");
    wait_until("the trial", || bench.calls(&intruder("default")) == [0, 0]);
    let member = |namespace| bench.result(&within(namespace, ordinary.clone())).unwrap();
    wait_until("a steered member", || is_steered(&member("red")));
    wait_until("a refused outsider", || bench.refuses(&intruder("patient"), "is closed"));
    assert!(!is_steered(&member("blue")));
    let before = bench.reviews();
    api.create(&daemon_set("agent", json!({})));
    let binding =
        json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "stored"}, "target": {"name": "red-1"}});
    api.call("POST", &format!("{PODS}/stored/binding"), Some(&binding)).unwrap();
    assert_eq!(bench.reviews(), before);

    plane.kill("webhook");
    let create = |pod: &Value| api.try_create(pod).map_err(|it| it.message);
    assert!(create(&intruder("patient")).unwrap_err().contains("failed calling webhook"));
    create(&intruder("default")).unwrap();
    upgrade("webhook.failurePolicy=Ignore");
    wait_until("it to fail open", || create(&intruder("patient")).is_ok());
}
