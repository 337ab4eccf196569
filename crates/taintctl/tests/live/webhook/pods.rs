//! Members, outsiders and visitors.

use super::*;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn either(keys: [&str; 2]) -> Value {
    let terms = keys.map(|key| json!({"matchExpressions": [{"key": key, "operator": "Exists"}]}));
    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}})
}

#[test]
fn members_are_steered_and_forgiven_as_their_namespace_says() {
    let site = Site::new("");
    let api = &site.plane.api;
    let forgive = |seconds| json!({"metadata": {"annotations": {"taintctl.dev/default-toleration-seconds": seconds}}});
    api.create(&merged(namespace("both"), merged(forgive("45"), json!({"metadata": {"labels": {"team": "all"}}}))));
    for name in ["red", "blue"] {
        site.change_pool(name, json!({"members": {"namespaceSelector": {"matchLabels": {"team": "all"}}}}));
    }
    let shared = |name, spec| within("both", pod(name, spec));
    wait_until("both pools", || site.rehearse(&shared("x", json!({}))).stdout.matches("\"dedicated\"").count() == 2);

    assert_eq!(site.lands(&within("red", pod("simple", json!({})))), "red-1");
    assert_eq!(site.lands(&shared("to-blue", json!({"nodeSelector": {"pool": "blue"}}))), "blue-1");
    assert_eq!(site.lands(&shared("to-red", json!({"nodeSelector": {"pool": "red"}}))), "red-1");
    let choosy = within("blue", pod("choosy", merged(either(["none", "kubernetes.io/hostname"]), tolerating("none"))));
    assert_eq!(site.lands(&choosy), "blue-1");
    let stored = api.get(&path_of(&choosy))["spec"].take();
    let terms = stored["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array().unwrap();
    let keys: Vec<_> = terms.iter().map(|term| rows(&term["matchExpressions"], &["key"]).join(" ")).collect();
    assert_eq!(keys, ["none pool", "kubernetes.io/hostname pool"]);

    // A second pass, by a copy and by applying the manifest again, changes nothing.
    let copy = within("blue", pod("copy", merged(stored.clone(), json!({"nodeName": null}))));
    let copied = site.rehearse(&copy).json()["spec"].take();
    assert_eq!((&copied["affinity"], &copied["tolerations"]), (&stored["affinity"], &stored["tolerations"]));
    site.apply(&choosy).ended(0, &[]);
    assert_eq!(api.get(&path_of(&choosy))["spec"]["affinity"], stored["affinity"]);
    site.rehearse(&within("red", pod("lost", json!({"nodeSelector": {"pool": "other"}})))).ended(0, &["cannot start"]);

    let gated = |keys: &[&str]| {
        let tests: Value = keys.iter().map(|key| json!({"key": key, "operator": "Exists"})).collect();
        let affinity = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": tests}]}}});
        within("red", pod("gated", json!({"affinity": affinity, "schedulingGates": [{"name": "example.com/wait"}]})))
    };
    for keys in [&["a"][..], &["a", "b"]] {
        site.apply(&gated(keys)).ended(0, &[]);
    }
    let narrowed = api.get(&path_of(&gated(&[])))["spec"]["affinity"]["nodeAffinity"][REQUIRED].take();
    assert_eq!(rows(&narrowed["nodeSelectorTerms"][0]["matchExpressions"], &["key"]), ["a", "pool", "b"]);

    let seconds = |pod: &Value| plain(&rows(&pod["spec"]["tolerations"], &["tolerationSeconds"]).into());
    let own = json!({"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 20});
    let patient = shared("patient", json!({"tolerations": [own]}));
    for _ in 0..2 {
        site.apply(&patient).ended(0, &[]);
        assert_eq!(seconds(&api.get(&path_of(&patient))), "20,45,null,null");
    }
    assert_eq!(seconds(&site.rehearse(&pod("usual", json!({}))).json()), "300,300");
    api.create(&merged(namespace("typo"), forgive("5m")));
    let misread = site.rehearse(&within("typo", pod("web", json!({}))));
    assert_eq!(seconds(&misread.ended(0, &["\"5m\" is not a number"]).json()), "300,300");

    let agent = within("red", daemon_set("agent", json!({})));
    site.apply(&agent).ended(0, &["to cover dedicated pool red, its template needs {key: dedicated"]);
    wait_until("its pod", || site.homes("agent") == ["plain"]);
    site.apply(&within("red", daemon_set("agent", tolerating("red")))).ended(0, &[]);
    wait_until("its pods", || site.homes("agent") == ["plain", "red-1"]);

    // The forecast from the same objects agrees with the scheduler.
    site.apply(&within("both", deployment("web", 0, json!({})))).ended(0, &[]);
    assert_eq!(plain(&ask(&site.plane, "explain deploy/web -n both")["fits"]), "blue-1,red-1");
}

#[test]
fn outsiders_are_kept_out_and_visitors_are_let_in() {
    let site = Site::new("");
    let api = &site.plane.api;
    let closed = ["dedicated pool red is closed to namespace", "members or visitors"];
    let any_value = json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]});
    for spec in [tolerating("red"), wildcard(), any_value, merged(wildcard(), either(["none", "pool"]))] {
        site.apply(&pod("web", spec)).ended(1, &closed);
    }
    let elsewhere = json!({"nodeSelector": {"kubernetes.io/hostname": "plain"}});
    assert_eq!(site.lands(&pod("modest", merged(wildcard(), elsewhere))), "plain");
    assert_eq!(site.lands(&within("blue", pod("neighbour", wildcard()))), "blue-1");
    let to_red = merged(tolerating("red"), json!({"nodeSelector": {"pool": "red"}}));
    assert_eq!(site.lands(&within("guests", pod("guest", to_red))), "red-1");
    assert!(site.rehearse(&within("guests", pod("free", tolerating("red")))).json()["spec"]["affinity"].is_null());

    assert_eq!(site.lands(&pod("late", json!({}))), "plain");
    let add = |toleration: Value| {
        let patch = json!([{"op": "add", "path": "/spec/tolerations/-", "value": toleration}]);
        kubectl(&site.plane, &format!("patch pod late --as=alice --type=json -p={patch}"))
    };
    add(taint_of("red")).ended(1, &closed);
    add(taint_of("green")).ended(0, &[]);

    // Each of a DaemonSet's pods is judged by its node, and one that only claims to be such a pod by its tolerations.
    site.apply(&daemon_set("agent", wildcard())).ended(0, &["pool-intruder", "refuses its new pods there"]);
    site.apply(&within("guests", daemon_set("network", wildcard()))).ended(0, &[]);
    wait_until("the pods", || site.homes("network").len() == 3 && site.homes("agent") == ["plain"]);
    wait_until("the event", || plain(&api.get("/api/v1/events")).contains("is closed to namespace default"));
    site.apply(&merged(owned("forged", "", "DaemonSet"), json!({"spec": wildcard()}))).ended(1, &closed);
    assert_eq!(plain(&ask(&site.plane, "explain ds/agent")["fits"]), "plain");

    // What a RuntimeClass adds does not count, and still opens no pool.
    let class =
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "box"}, "handler": "box"});
    api.create(&merged(class, json!({"scheduling": tolerating("red")})));
    let boxed = pod("boxed", json!({"runtimeClassName": "box", "nodeSelector": {"pool": "red"}}));
    wait_until("the class", || site.apply(&boxed).code == 0);
    wait_until("the scheduler", || plain(&api.get(&path_of(&boxed))["status"]).contains("is closed to namespace"));

    site.change_pool("red", json!({"mode": "Warn"}));
    wait_until("the mode", || site.rehearse(&pod("web", tolerating("red"))).code == 0);
    site.apply(&pod("web", tolerating("red")))
        .ended(0, &["Warning: mode: Enforce would refuse this: dedicated pool red"]);
}

#[test]
fn neither_node_name_nor_a_binding_walks_past_a_guarded_taint() {
    let site = Site::new("");
    for (name, key) in [("gpu-1", "gpu"), ("spot-1", "spot")] {
        site.plane
            .api
            .plant(&merged(node(name, json!({})), json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}})));
    }
    let gpu = json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]});
    let cases = [
        ("default", json!({}), "red-1", Some("of dedicated pool red is closed to namespace default")),
        ("blue", json!({}), "red-1", Some("is closed to namespace blue")),
        ("guests", json!({}), "red-1", Some("add the toleration {key: dedicated")),
        ("guests", tolerating("red"), "red-1", None),
        ("red", json!({}), "red-1", None),
        ("default", json!({}), "gpu-1", Some("has the taint gpu:NoSchedule, which holds")),
        ("default", gpu, "gpu-1", None),
        ("default", json!({}), "spot-1", None),
    ];
    for (number, (namespace, spec, node, refusal)) in cases.into_iter().enumerate() {
        let expect = |ran: Ran| _ = ran.ended(refusal.is_some().into(), refusal.as_slice());
        let pinned = merged(spec.clone(), json!({"nodeName": node}));
        expect(site.apply(&within(namespace, pod(&format!("pinned-{number}"), pinned))));
        for route in ["bindings", "pods/NAME/binding"] {
            let name = format!("bound-{number}-{}", route.len());
            site.plane
                .api
                .create(&within(namespace, pod(&name, merged(spec.clone(), json!({"schedulerName": "none"})))));
            let binding =
                json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node}});
            let path = format!("/api/v1/namespaces/{namespace}/{}", route.replace("NAME", &name));
            expect(site.apply_as("alice", &format!("create --raw={path}"), &binding));
        }
    }
    let mirror = merged(
        pod("static", json!({"nodeName": "red-1"})),
        json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}}),
    );
    site.apply(&mirror).ended(1, &["is closed"]);
    site.apply_as("system:node:red-1", "create", &mirror).ended(0, &[]);
}

#[test]
fn applying_warns_of_what_check_knows() {
    let site = Site::new("");
    site.apply(&within("guests", daemon_set("logs", json!({}))))
        .ended(0, &["daemonset-gap: it skips blue-1 and red-1"]);
    site.apply(&within("guests", daemon_set("network", tolerating("reed")))).ended(0, &["toleration-near-miss"]);
    let master = json!({"tolerations": [{"key": "node-role.kubernetes.io/master", "operator": "Exists", "effect": "NoSchedule"}]});
    let head = json!({"spec": {"taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]}});
    site.plane.api.plant(&merged(node("head", json!({})), head));
    for object in [deployment("old", 0, master.clone()), pod("old", master)] {
        wait_until("the warning", || site.rehearse(&object).stderr.contains("toleration-outdated"));
    }
    let ignoring = json!({"metadata": {"annotations": {"taintctl.dev/ignore": "daemonset-gap"}}});
    for quiet in
        [deployment("web", 1, json!({})), pod("web", json!({})), merged(daemon_set("quiet", json!({})), ignoring)]
    {
        assert_eq!(site.apply(&quiet).ended(0, &[]).stderr, "");
    }

    site.plane.api.create(&daemon_set("spy", wildcard()));
    let green = pool("green", json!({"visitors": {"namespaces": ["guests"]}}));
    let named = [
        "shuts 4 DaemonSets out",
        "the toleration: guests/logs, guests/network",
        "among the visitors: default/quiet",
        "need their namespace among the visitors: default/spy",
    ];
    let warned = || site.apply_as("admin --as-group=system:masters", "create --dry-run=server", &green);
    wait_until("all four", || warned().stderr.contains(named[0]));
    warned().ended(0, &named);
    let file = site.plane.write("green.json", &green.to_string());
    let gaps = ask(&site.plane, &format!("plan apply {}", file.display()))["daemonSetGaps"].take();
    assert_eq!(rows(&gaps, &["name", "closedPools"]), ["quiet green", "spy green", "logs ", "network "]);
}
