//! A pool's nodes, its status and its schema.

use super::*;

#[test]
fn nodes_get_their_taint_and_only_admins_take_it_away() {
    let site = Site::new("");
    let (plane, only_admins) = (&site.plane, ["only the admins of dedicated pool red"]);
    let on = |node| taints_on(plane, node);
    site.apply(&node("red-2", json!({"pool": "red"}))).ended(0, &[]);
    assert_eq!(on("red-2"), ["dedicated red"]);
    let taken = merged(node("red-3", json!({"pool": "red"})), json!({"spec": {"taints": [taint_of("legacy")]}}));
    site.apply(&taken).ended(0, &["without its taint"]);
    assert_eq!(on("red-3"), ["dedicated legacy"]);

    let status = r#"patch node red-1 --subresource=status -p={"metadata":{"labels":{"pool":"mine"}}}"#;
    let forbidden = [
        "taint node red-1 dedicated-",
        "taint node red-1 dedicated=mine:NoSchedule --overwrite",
        "label node red-1 pool-",
        "label node plain pool=red",
        status,
    ];
    for command in forbidden {
        kubectl(plane, &format!("{command} --as=alice")).ended(1, &only_admins);
    }
    kubectl(plane, &format!("{status} --as=system:node:red-1")).ended(1, &only_admins);
    ask_as(plane, "alice", "taint node red-1 dedicated-").ended(1, &only_admins);
    for command in
        ["taint node red-1 repair:NoSchedule", "taint node red-1 repair-", "label node red-1 rack=4", "cordon red-1"]
    {
        kubectl(plane, &format!("{command} --as=alice")).ended(0, &[]);
    }

    kubectl(plane, "label node plain pool=red --as=bob").ended(0, &[]);
    assert_eq!(on("plain"), ["dedicated red"]);
    kubectl(plane, "label node plain pool=blue --overwrite --as=bob").ended(0, &[]);
    assert_eq!(on("plain"), ["dedicated blue"]);
    kubectl(plane, "taint node red-1 dedicated- --as=bob").ended(0, &[]);
    assert_eq!(on("red-1"), [""; 0]);
}

#[test]
fn the_controller_taints_and_reports_and_never_evicts() {
    let site = Site::new("");
    let (plane, api) = (&site.plane, &site.plane.api);
    api.plant(&node("green-1", json!({"pool": "green", "disk": "ssd"})));
    api.plant(&merged(node("green-2", json!({"pool": "green"})), json!({"spec": {"taints": [taint_of("legacy")]}})));
    let squatter = api.create(&pod("squatter", json!({"nodeName": "green-1"})));
    deploy(plane, &daemon_set("agent", json!({})), 2);
    let (deletions, controller) = (Deletions::record(plane), controller::leader(plane, "controller"));

    let green = path_of(&api.create(&pool("green", json!({}))));
    let fast = pool(
        "fast",
        json!({"nodeSelector": {"matchLabels": {"pool": "green", "disk": "ssd"}}, "taint": {"key": "fast"}}),
    );
    api.create(&fast);
    wait_until("the table", || {
        let table = kubectl(plane, "get dedicatedpools").stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        table.starts_with("NAME KEY VALUE MODE NODES INTRUDERS SHUT-OUT CONFLICTS")
            && table.contains("green dedicated green Enforce 2 2 1 2")
    });
    wait_until("the taints", || {
        api.get(&green)["status"]["untaintedNodes"] == 1 && taints_on(plane, "green-1").len() == 2
    });
    let status = api.get(&green)["status"].take();
    assert_eq!(
        (plain(&status["intruderPods"][1]), plain(&status["shutOutDaemonSets"])),
        ("default/squatter".into(), "default/agent".into())
    );
    let conflicts =
        ["pool fast also selects green-1", "dedicated=legacy:NoSchedule on green-2 has the key of this pool's taint"];
    assert_eq!(status["conflictMessages"], json!(conflicts));
    api.patch(&path_of(&squatter), &json!({"metadata": {"labels": {"still": "editable"}}}));

    plane.kill("webhook");
    api.plant(&node("green-3", json!({"pool": "green"})));
    wait_until("the late node's taint", || taints_on(plane, "green-3") == ["dedicated green"]);
    api.patch(&green, &json!({"spec": {"members": {"namespaces": ["other"]}}}));
    wait_until("the change", || api.get(&green)["status"]["observedGeneration"] == 2);
    api.delete(&green);
    wait_until("the conflict to go", || api.get(&path_of(&fast))["status"]["conflicts"] == 0);
    assert_eq!((taints_on(plane, "green-1").len(), deletions.names()), (2, vec![]));
    assert!(!plane.log(&controller.name).contains("forbidden"));
}

#[test]
fn the_schema_and_the_file_reader_refuse_the_same_pools() {
    let plane = ControlPlane::start(&[]);
    chart::install(&plane, "image.tag=any");
    let expression = |it: Value| json!({"nodeSelector": {"matchExpressions": [it]}});
    let bad = [
        json!({"nodeSelector": {"matchLabels": null}}),
        json!({"nodeSelector": null}),
        json!({"nodeSelector": {"matchLabels": {"a b": "c"}}}),
        json!({"nodeSelector": {"matchLabels": {"a": "b c"}}}),
        expression(json!({"key": "a", "operator": "In"})),
        expression(json!({"key": "a", "operator": "Exists", "values": ["b"]})),
        expression(json!({"key": "a", "operator": "Like"})),
        json!({"taint": {"effect": "NoExecute"}}),
        json!({"taint": {"key": "node.kubernetes.io/unschedulable"}}),
        json!({"taint": {"key": format!("{}/a", "b".repeat(254))}}),
        json!({"taint": {"key": ""}}),
        json!({"taint": {"value": "-"}}),
        json!({"mode": "Audit"}),
    ];
    let check = |pool: &Value| run(&mut taintctl("check -f -"), pool.to_string().as_bytes());
    for pool in bad.map(|spec| pool("bad", spec)) {
        assert_eq!(plane.api.try_create(&pool).map_err(|refused| refused.code), Err(422), "{pool}");
        check(&pool).ended(2, &["<stdin>:1: DedicatedPool"]);
    }
    let good = plane.api.create(&pool("good", json!({"taint": {"effect": null, "value": null}})));
    check(&good).ended(0, &[]);
    let changed = plane.api.call("PATCH", &path_of(&good), Some(&json!({"spec": {"taint": {"value": "other"}}})));
    assert!(changed.unwrap_err().message.contains("cannot be changed"));
}
