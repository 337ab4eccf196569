//! Budgets that an operator lifts, and webhooks that judge evictions.

use taintctl_testbed::objects::{budget, deployment, quota, workload};

use super::*;

fn labelled(mut pods: Vec<Value>, labels: impl Fn(usize) -> Value) -> Vec<Value> {
    for (number, pod) in pods.iter_mut().filter(|it| it["kind"] == "Pod").enumerate() {
        pod["metadata"]["labels"] = merged(pod["metadata"]["labels"].clone(), labels(number));
    }
    pods
}

fn budget_over(name: &str, labels: Value, rule: Value) -> Value {
    let mut budget = budget(name, rule);
    budget["spec"]["selector"]["matchLabels"] = labels;
    budget
}

/// A CloudNativePG cluster whose primary is on the first node.
fn postgres(on: &[&str]) -> Vec<Value> {
    let role = |number| json!({"cnpg.io/cluster": "db", "cnpg.io/instanceRole": if number == 0 { "primary" } else { "replica" }});
    let mut pods = labelled(running(workload("StatefulSet", "db", Some(on.len() as u32), json!({})), on), role);
    pods.push(budget_over("db-primary", role(0), json!({"minAvailable": 1})));
    [nodes("a b c"), pods].concat()
}

fn webhook(name: &str, more: Value) -> Value {
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]});
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name}, "webhooks": [merged(json!({"name": name, "rules": [rule]}), more)]})
}

#[test]
fn a_primary_is_switched_over_if_another_instance_stays() {
    let pair = postgres(&["a", "b"]);
    let safe = ask("plan drain a --safe", &pair).ended(0, &[]).json();
    assert_eq!(relied_on(&safe), ["operator CloudNativePG"]);
    assert_eq!(found("budget-blocks-drain", &pair), json!([]));
    assert_only_hazard(&plan("drain a --rely-on=none", &pair), "blocked", "--rely-on is none");
    assert_says(&plan("drain a b", &pair)["blocked"][0]["message"], "no other instance is ready on a node that stays");
}

#[test]
fn a_single_instance_really_blocks() {
    let single = postgres(&["a"]);
    assert_only_hazard(&plan("drain a", &single), "blocked", "no other instance to take over");
    assert_eq!(rows(&found("budget-blocks-drain", &single), &["severity", "name"]), ["warning db-primary"]);
}

#[test]
fn an_annotation_names_any_other_operator() {
    let annotation = json!({"metadata": {"annotations": {"taintctl.dev/lifted-by": "queue-operator"}}});
    let held = merged(budget("queue", json!({"maxUnavailable": 0})), annotation);
    let cluster = [nodes("a b"), running(deployment("queue", 2, json!({})), &["a", "b"]), vec![held]].concat();
    let drain = plan("drain a", &cluster);
    assert_eq!((relied_on(&drain), hazards(&drain)), (vec!["operator queue-operator".to_owned()], vec![]));
    // No operator hears of a taint in time.
    assert_eq!(hazards(&plan("taint nodes a x:NoExecute", &cluster)), ["budget PodDisruptionBudget queue"]);
}

#[test]
fn rook_lets_one_node_go_at_a_time() {
    let osd = json!({"app": "rook-ceph-osd"});
    let osds = |(name, node): (&str, &str)| {
        let pinned = deployment(name, 1, json!({"nodeSelector": {"pool": node}}));
        running(merged(pinned, json!({"spec": {"template": {"metadata": {"labels": osd}}}})), &[node])
    };
    let pods = [("osd0", "a"), ("osd1", "a"), ("osd2", "b"), ("osd3", "c")].map(osds).concat();
    let cluster =
        [nodes("a b c"), pods, vec![budget_over("rook-ceph-osd", osd.clone(), json!({"maxUnavailable": 1}))]].concat();
    assert_eq!(plan("drain a", &cluster)["blocked"], json!([]));
    assert_eq!(rows(&plan("drain a b", &cluster)["blocked"], &["pod"]), ["osd2-0"]);
}

#[test]
fn a_webhook_on_evictions_is_named_where_it_is_asked() {
    let drain = |flags: &str, more: Value| {
        let pods = running(deployment("web", 2, json!({})), &["a", "b"]);
        plan(&format!("drain a {flags}"), &[nodes("a b"), pods, vec![webhook("guard.example.com", more)]].concat())
    };
    assert_eq!(relied_on(&drain("", json!({}))), ["webhook guard.example.com"]);
    assert_only_hazard(&drain("--rely-on=none", json!({})), "unknown", "guard.example.com");
    let elsewhere = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kafka"}}});
    assert_eq!(drain("", elsewhere)["reliesOn"], json!([]));
    assert_eq!(drain("--disable-eviction", json!({}))["reliesOn"], json!([]));
}

/// One pod on `a` with these labels, under a budget that selects by them and allows nothing.
fn held(labels: Value, others: &[Value]) -> Vec<Value> {
    let pods = labelled(running(deployment("held", 1, json!({})), &["a"]), |_| labels.clone());
    [&nodes("a b"), &pods, &[budget_over("held", labels.clone(), json!({"minAvailable": 1}))][..], others].concat()
}

#[test]
fn strimzi_restarts_only_brokers_and_only_if_it_hears_of_the_eviction() {
    let drain = |name: &str, others: &[Value]| {
        plan("drain a", &held(json!({"strimzi.io/kind": "Kafka", "strimzi.io/name": name}), others))
    };
    let cleaner = [webhook("strimzi-drain-cleaner.strimzi.io", json!({}))];
    assert_eq!(drain("k-kafka", &cleaner)["hazards"], json!([]));
    assert_eq!(hazards(&drain("k-cruise-control", &cleaner)), ["blocked Deployment held"]);
    assert_caveat(&drain("k-kafka", &[]), &["webhooks were not read", "Strimzi"]);
}

#[test]
fn a_migration_has_no_downtime_and_needs_quota_for_a_second_pod() {
    let drain = |pods: u32| {
        plan("drain a", &held(json!({"kubevirt.io/created-by": "1"}), &[quota("team", json!({"pods": pods}))]))
    };
    assert_eq!((relied_on(&drain(2)), &drain(2)["workloads"]), (vec!["operator KubeVirt".to_owned()], &json!([])));
    assert_only_hazard(&drain(1), "blocked", "second pod");
}

#[test]
fn a_webhook_counts_only_for_the_evictions_that_its_conditions_match() {
    let only_machines = json!({"matchConditions": [{"name": "machines", "expression": "object.metadata.name.startsWith('virt-launcher')"}]});
    let cluster = |name| {
        [nodes("a b"), running(deployment(name, 1, json!({})), &["a"]), vec![webhook("virt", only_machines.clone())]]
            .concat()
    };
    assert_eq!(relied_on(&plan("drain a", &cluster("web"))), [""; 0]);
    assert_eq!(relied_on(&plan("drain a", &cluster("virt-launcher"))), ["webhook virt"]);
}

#[test]
fn zalando_restarts_a_single_instance_on_the_cordon_and_misses_an_old_one() {
    let role = |number| json!({"cluster-name": "db", "spilo-role": if number == 0 { "master" } else { "replica" }});
    let database = |on: &[&str]| {
        let pods = labelled(running(workload("StatefulSet", "db", Some(on.len() as u32), json!({})), on), role);
        [nodes("a b"), pods, vec![budget_over("db", role(0), json!({"minAvailable": 1}))]].concat()
    };
    assert_eq!(rows(&plan("cordon a", &database(&["a"]))["evictions"], &["pod", "cause"]), ["db-0 operator"]);
    let mut pair = database(&["a", "b"]);
    assert_eq!(hazards(&plan("drain a", &pair)), [""; 0]);
    pair[0]["spec"]["unschedulable"] = json!(true);
    assert_only_hazard(&plan("drain a", &pair), "blocked", "uncordon it first");
}
