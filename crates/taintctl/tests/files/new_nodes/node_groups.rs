//! cluster-autoscaler's status.

use super::*;

fn config_map(name: &str, data: Value) -> Value {
    within("kube-system", json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}))
}

fn status(patch: Value, group: Value) -> Value {
    let health = json!({"status": "Healthy", "cloudProviderTarget": 2, "maxSize": 3});
    let group = merged(json!({"name": "eks-general-1a2b", "health": health}), group);
    let usual = json!({"time": "2026-03-02 11:59:55.5 +0000 UTC", "autoscalerStatus": "Running",
        "clusterWide": {"health": {"status": "Healthy"}}, "nodeGroups": [group]});
    config_map("cluster-autoscaler-status", json!({"status": merged(usual, patch).to_string()}))
}

fn in_group(is_zoned: bool, pods: Vec<Value>, status: Value) -> Vec<Value> {
    [pair("eks.amazonaws.com/nodegroup", is_zoned), pods, vec![status]].concat()
}

#[test]
fn cluster_autoscaler_is_relied_on_only_while_its_status_is_sound() {
    let plan = |patch, group| drain("", &in_group(false, web(json!({})), status(patch, group)));
    assert_grows(&plan(json!({}), json!({})), "general");
    for (patch, group, words) in [
        (json!({"time": "2026-03-02 11:00:00 +0000 UTC"}), json!({}), "stale"),
        (json!({"clusterWide": {"health": {"status": "Unhealthy"}}}), json!({}), "unhealthy"),
        (json!({}), json!({"health": {"status": "Unhealthy"}}), "unhealthy"),
        (json!({}), json!({"scaleUp": {"status": "Backoff"}}), "backoff"),
        (json!({}), json!({"health": {"maxSize": 2}}), "maxSize limit of 2 nodes"),
        (json!({}), json!({"name": "eks-other-1a2b"}), "no node is known"),
        (json!({}), json!({"name": "eks-general-gpu-1a2b", "health": {"cloudProviderTarget": 0}}), "no node is known"),
    ] {
        assert_pending(&plan(patch, group), words);
    }
    assert_caveat(&plan(json!({"time": "soon"}), json!({})), &["status cannot be understood"]);

    let sound = || status(json!({}), json!({}));
    assert_eq!(
        fates(&ask("plan drain a b", &in_group(false, web(json!({})), sound())).json()),
        ["new-node", "pending"]
    );
    let placeholders = drain("", &in_group(false, web(json!({"priority": -11})), sound()));
    assert_says(&placeholders["evictions"][0]["message"], "priority below -10");
    assert_pending(&drain("", &in_group(true, with_volume_in_zone_a(), sound())), "the cloud picks the zone");
    let zonal = status(json!({}), json!({"name": "eks-general-zone-a-1a2b"}));
    assert_grows(&drain("", &in_group(true, with_volume_in_zone_a(), zonal)), "general");
}

#[test]
fn no_other_config_map_is_read_or_saved() {
    let others = [
        config_map("settings", json!({"status": "hunter2", "tolerations": 1})),
        merged(config_map("odd", json!("hunter2")), json!({"metadata": {"labels": 7}, "taints": "hunter2"})),
        within("shop", config_map("cluster-autoscaler-status", json!({"status": "hunter2"}))),
    ];
    let own = merged(status(json!({}), json!({})), json!({"data": {"token": "hunter2"}}));
    let cluster = [in_group(false, web(json!({})), own), others.into()].concat();
    let saved = run(&mut taintctl("snapshot -f -"), json!(cluster).to_string().as_bytes());
    assert_eq!((saved.ended(0, &[]).stdout.matches("ConfigMap").count(), saved.stderr.as_str()), (2, ""));
    assert!(!saved.stdout.contains("hunter2"));
    assert_eq!(drain("", saved.json()["items"].as_array().unwrap()), drain("", &cluster));
}
