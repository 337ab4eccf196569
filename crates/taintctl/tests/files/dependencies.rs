//! What must be up for a new pod to be made and to start.

use taintctl_testbed::objects::{deployment, gate, service, workload};

use super::*;

fn gated(backends: &[&str], webhook: Value) -> Vec<Value> {
    let web = running(deployment("web", 2, json!({})), &["a", "b"]);
    [nodes("a b c"), running(deployment("gate", backends.len() as u32, json!({})), backends), web, gate(webhook)]
        .concat()
}

#[test]
fn a_webhook_that_loses_its_last_backend_refuses_every_pod_that_it_is_asked_about() {
    let drain = plan("drain a", &gated(&["a"], json!({})));
    assert_eq!(hazards(&drain), ["pending Deployment gate", "pending Deployment web"]);
    assert_says(&drain["hazards"][0]["message"], "webhook gate.example.com fails closed");
    assert_eq!(hazards(&plan("drain a", &gated(&["a", "b"], json!({})))), [""; 0]);
    assert_eq!(hazards(&plan("drain a --safe --surge", &gated(&["a"], json!({})))), [""; 0]);
    assert_eq!(rows(&plan("roll --all", &gated(&["a"], json!({})))["skipped"], &["node"]), ["a"]);
    let survival = ask("survive", &gated(&["a"], json!({}))).json();
    assert_eq!(rows(&survival["scenarios"], &["name", "survives"]), ["node a false", "node b true", "node c true"]);
}

#[test]
fn a_webhook_that_leaves_its_own_pods_out_only_delays_the_others() {
    let others = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["gate"]}]});
    let condition = |expression: &str| json!({"matchConditions": [{"name": "only", "expression": expression}]});
    let elsewhere = json!({"matchLabels": {"kubernetes.io/metadata.name": "shop"}});
    for (webhook, locks, web_is_short_for) in [
        (json!({"objectSelector": others}), false, json!(20)),
        (condition("object.metadata.labels['app'] != 'gate'"), false, json!(20)),
        (condition("request.namespace != 'default'"), false, json!(10)),
        (json!({"namespaceSelector": elsewhere}), false, json!(10)),
        (json!({"failurePolicy": "Ignore"}), false, json!(10)),
        (condition("!has(object.spec.hostNetwork)"), true, Value::Null),
        (condition("has(object.spec.containers)"), true, Value::Null),
        (condition("not ( CEL"), true, Value::Null),
    ] {
        let cluster = gated(&["a"], webhook.clone());
        let drain = plan("drain a", &cluster);
        let web = drain["workloads"].as_array().unwrap().iter().find(|it| it["name"] == "web").unwrap();
        assert_eq!((&drain["safe"], &web["leastForSeconds"]), (&json!(!locks), &web_is_short_for), "{webhook}");
        assert_eq!(
            rows(&found("webhook-locks-itself-out", &cluster), &["name"]).len(),
            usize::from(locks),
            "{webhook}"
        );
    }
}

fn servers(names: &str) -> Vec<Value> {
    let roles = json!({"node-role.kubernetes.io/etcd": "true", "node-role.kubernetes.io/control-plane": "true"});
    let servers = names.split_whitespace().map(|name| node(name, roles.clone())).collect();
    [servers, nodes("worker"), running(deployment("web", 2, json!({})), &["a", "worker"])].concat()
}

#[test]
fn without_etcds_majority_nothing_is_evicted() {
    let lost = plan("fail a b", &servers("a b c"));
    assert_eq!((&hazards(&lost)[0], evictions(&lost)), (&"quorum Node a".to_owned(), vec![]));
    assert!(text("fail a b", &servers("a b c")).contains("etcd is left with 1 of 3 members"));
    assert_eq!(hazards(&plan("fail a", &servers("a b c"))), [""; 0]);
    assert_eq!(hazards(&plan("roll --all", &servers("a b c"))), [""; 0]);
    assert_eq!(rows(&plan("roll --all", &servers("a b"))["skipped"], &["node", "reason"]), ["a quorum", "b quorum"]);
    assert_eq!(rows(&ask("survive", &servers("a b")).json()["scenarios"][0]["weaknesses"], &["reason"])[0], "quorum");
}

#[test]
fn a_registry_in_the_cluster_cannot_serve_its_own_image() {
    let cluster = |image: &str| {
        let spec = json!({"containers": [{"name": "app", "image": image}]});
        let address = json!({"clusterIP": "10.0.0.9", "ports": [{"port": 80, "nodePort": 30500}]});
        [nodes("a b"), running(deployment("registry", 1, spec), &["a"]), vec![service("registry", address)]].concat()
    };
    for image in ["registry.default.svc:5000/r:1", "10.0.0.9/r:1", "localhost:30500/r:1"] {
        assert_only_hazard(&plan("drain a", &cluster(image)), "pending", "Service default/registry has no ready pod");
    }
    assert_eq!(hazards(&plan("drain a", &cluster("localhost:5000/r:1"))), [""; 0]);
}

#[test]
fn a_snapshot_keeps_what_pods_depend_on_and_no_address_or_command() {
    let mut cluster = gated(&["a"], json!({}));
    let mut outside =
        gate(json!({"clientConfig": {"service": null, "url": "https://hook.invalid/?token=hunter2"}})).remove(1);
    outside["metadata"]["name"] = json!("outside");
    let script = json!({"exec": {"command": ["sh", "-c", "sleep 25; login hunter2"]}});
    let container =
        json!({"name": "app", "image": "app:1", "lifecycle": {"preStop": script}, "readinessProbe": script});
    cluster.push(outside);
    cluster.extend(running(deployment("slow", 1, json!({"containers": [container]})), &["c"]));

    let saved = run(&mut taintctl("snapshot -f -"), json!(cluster).to_string().as_bytes()).stdout;
    assert!(!saved.contains("hunter2"), "{saved}");
    let items = serde_json::from_str::<Value>(&saved).unwrap()["items"].as_array().unwrap().clone();
    assert_eq!(hazards(&plan("drain a", &items)), hazards(&plan("drain a", &cluster)));
    assert_eq!(plan("drain c", &items)["totalSeconds"], 25);
}

/// The webhooks `one` and `two`, each of which leaves out only its own pods.
fn mutual(kind: &str) -> Vec<Value> {
    let own = |name: &str| {
        let others =
            json!({"objectSelector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [name]}]}});
        let objects = json!(gate(others)).to_string().replace("gate", name);
        [running(workload(kind, name, Some(1), json!({})), &["a"]), serde_json::from_str(&objects).unwrap()].concat()
    };
    [nodes("a b"), own("one"), own("two")].concat()
}

#[test]
fn backends_that_depend_on_each_other_go_in_turn() {
    for kind in ["Deployment", "StatefulSet"] {
        assert_eq!(
            hazards(&plan("drain a", &mutual(kind))),
            [format!("pending {kind} one"), format!("pending {kind} two")]
        );
        for change in ["drain a --safe", "roll --all --max-unavailable 2 --canary 0"] {
            let plan = plan(change, &mutual(kind));
            assert_eq!(
                (hazards(&plan), rows(&plan["workloads"], &["readyAfter"])),
                (vec![], vec!["1".to_owned(); 2]),
                "{kind}: {change}"
            );
            assert_ne!(plan["evictions"][0]["afterSeconds"], plan["evictions"][1]["afterSeconds"]);
        }
    }
}

#[test]
fn agents_that_are_the_last_backends_are_kept() {
    let cluster = |on: &[&str]| {
        let selector = json!({"nodeSelector": {"gate": "yes"}});
        let own = on.iter().map(|name| node(name, json!({"gate": "yes"}))).collect();
        [own, nodes("c"), running(workload("DaemonSet", "gate", None, selector), on), gate(json!({}))].concat()
    };
    assert_only_hazard(&plan("drain a b --evict-daemonsets", &cluster(&["a", "b"])), "outage", "last backend");
    let roll = plan("roll a b --max-unavailable 2 --canary 0", &cluster(&["a", "b"]));
    assert!(roll["steps"][1]["startSeconds"].as_u64() >= roll["steps"][0]["doneSeconds"].as_u64(), "{roll}");
    assert_eq!(rows(&plan("roll a", &cluster(&["a"]))["skipped"], &["node"]), [""; 0]);
    assert_eq!(rows(&plan("roll a --until replaced", &cluster(&["a"]))["skipped"], &["node"]), ["a"]);
}

#[test]
fn a_gate_that_goes_by_labels_which_the_input_lacks_is_unknown() {
    let cluster = gated(&["a"], json!({"namespaceSelector": {"matchLabels": {"policy": "on"}}}));
    assert_only_hazard(&plan("drain a", &cluster), "unknown", "labels of a Namespace");
}
