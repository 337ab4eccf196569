//! Whether a replacement is ever made, and what is added to it.

use taintctl_testbed::objects::{budget, deployment, namespace, priority_class, quota};

use super::*;

fn web(spec: Value, others: &[Value]) -> Vec<Value> {
    [&nodes("a b"), &running(deployment("web", 2, spec), &["a", "b"]), others].concat()
}

/// The plan, `explain` and `check` all have to say so.
#[track_caller]
fn assert_refused(cluster: &[Value], words: &str) {
    assert_only_hazard(&plan("drain a", cluster), "pending", words);
    assert_eq!(ask("explain deploy/web", cluster).json()["fits"], json!([]));
    assert_says(&found("would-be-refused", cluster)[0]["message"], words);
}

#[track_caller]
fn assert_admitted(cluster: &[Value]) {
    assert_eq!(evictions(&plan("drain a", cluster)), ["web-0 0 placed"]);
    assert_eq!(found("would-be-refused", cluster), json!([]));
}

#[test]
fn a_full_quota_holds_the_replacement_until_the_old_pod_is_gone() {
    let down_for = |change: &str, pods: u32| {
        let plan = plan(change, &web(json!({}), &[quota("team", json!({"pods": pods}))]));
        assert_eq!(plan["hazards"], json!([]));
        plan["workloads"][0]["leastForSeconds"].as_u64().unwrap()
    };
    assert_eq!((down_for("drain a", 3), down_for("drain a", 2)), (10, 15));
    // On a dead node that takes twice the grace period, and the next recount.
    assert_eq!(down_for("fail a", 2) - down_for("fail a", 3), 2 * 30 + 300);
}

#[test]
fn a_quota_that_was_lowered_refuses_the_replacement() {
    assert_refused(&web(cpu("2"), &[quota("team", json!({"requests.cpu": "3"}))]), "ResourceQuota team");
    assert_refused(&web(json!({}), &[quota("team", json!({"limits.memory": "1Ti"}))]), "set limits.memory");
    assert_admitted(&web(cpu("2"), &[quota("team", json!({"requests.nvidia.com/gpu": "0"}))]));
    let for_best_effort = merged(quota("team", json!({"pods": 0})), json!({"spec": {"scopes": ["BestEffort"]}}));
    assert_admitted(&web(cpu("2"), std::slice::from_ref(&for_best_effort)));
    assert_refused(&web(json!({}), &[for_best_effort]), "allows 0 pods");
}

#[test]
fn the_object_of_a_pod_on_a_dead_node_counts_for_ever() {
    let cluster = web(json!({}), &[quota("team", json!({"count/pods": 2}))]);
    assert_only_hazard(&plan("fail a", &cluster), "pending", "count/pods");
}

#[test]
fn a_full_quota_has_no_room_for_a_surge() {
    let drain = |pods: u32| {
        let objects = [quota("team", json!({"pods": pods})), budget("web", json!({"minAvailable": 2}))];
        plan("drain a --surge", &web(json!({}), &objects))
    };
    assert_eq!(drain(3)["hazards"], json!([]));
    assert_says(&drain(2)["hazards"], "ResourceQuota team");
}

#[test]
fn a_limit_range_judges_containers_and_whole_pods() {
    let range = |limits: Value| {
        [json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "sizes"}, "spec": {"limits": [limits]}})]
    };
    assert_admitted(&web(cpu("2"), &range(json!({"type": "Container", "min": {"cpu": "2"}}))));
    assert_refused(&web(cpu("2"), &range(json!({"type": "Container", "min": {"cpu": "3"}}))), "below the min 3");
    assert_refused(&web(cpu("2"), &range(json!({"type": "Container", "default": {"cpu": "1"}}))), "above its limit");
    assert_refused(&web(cpu("2"), &range(json!({"type": "Pod", "max": {"cpu": "4"}}))), "has no limit");
}

#[test]
fn a_class_is_gone_only_if_the_input_shows_all_classes() {
    let spec = json!({"priorityClassName": "urgent"});
    assert_refused(
        &web(spec.clone(), &[priority_class("system-node-critical", 2_000_001_000)]),
        "urgent does not exist",
    );
    assert_admitted(&web(spec.clone(), &[priority_class("other", 1)]));
    assert_caveat(&plan("drain a", &web(spec, &[])), &["lacks", "priorityclasses"]);
}

#[test]
fn pod_security_refuses_what_was_let_in_before() {
    let enforcing = |level: &str| {
        [merged(namespace("default"), json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}))]
    };
    assert_admitted(&web(json!({"hostNetwork": true}), &enforcing("privileged")));
    assert_refused(&web(json!({"hostNetwork": true}), &enforcing("baseline")), "level baseline");
    assert_admitted(&web(json!({}), &enforcing("baseline")));
    assert_refused(&web(json!({}), &enforcing("restricted")), "level restricted");
    let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let strict = json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "app", "image": "app:1", "securityContext": context}],
    });
    assert_admitted(&web(strict, &enforcing("restricted")));
}

#[test]
fn a_snapshot_that_kept_no_security_contexts_is_not_judged_by_them() {
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    let items = web(json!({}), &[merged(namespace("default"), labels)]);
    let metadata = json!({"annotations": {"taintctl.dev/snapshot": "1"}});
    let list = json!({"apiVersion": "v1", "kind": "List", "metadata": metadata, "items": items});
    let plan = run(&mut taintctl("plan drain a -f - -o json"), list.to_string().as_bytes()).json();
    assert_only_hazard(&plan, "unknown", "the snapshot is too old");
    assert_caveat(&plan, &["too old", "Pod Security", "default"]);
}

#[test]
fn a_toleration_that_admission_added_is_taken_to_be_added_again() {
    let mut pods = running(
        merged(deployment("web", 1, json!({})), json!({"status": {"replicas": 1, "updatedReplicas": 1}})),
        &["a"],
    );
    pods[0]["spec"]["tolerations"] = json!([{"key": "kubernetes.io/arch", "value": "arm64", "effect": "NoSchedule"}]);
    let arm = ["a", "b"].map(|name| tainted(name, "kubernetes.io/arch=arm64:NoSchedule"));
    let cluster = [&arm[..], &pods].concat();
    assert_admitted(&cluster);
    assert_caveat(&plan("drain a", &cluster), &["add the toleration", "default/web"]);
    assert_eq!(found("runs-nowhere", &cluster), json!([]));
}

#[test]
fn an_openshift_project_keeps_its_pods_to_its_nodes() {
    let annotations = json!({"metadata": {"annotations": {"openshift.io/node-selector": "pool=a"}}});
    let plan = plan("drain a", &web(json!({}), &[merged(namespace("default"), annotations)]));
    assert_eq!(evictions(&plan), ["web-0 0 pending"]);
    assert_caveat(&plan, &["OpenShift", "default"]);
}

/// A Deployment that has rolled out, and whose pod on `a` has containers with these resources.
fn admitted_with(template: &str, containers: &[Value], others: &[Value]) -> Vec<Value> {
    let status = json!({"status": {"replicas": 1, "updatedReplicas": 1}});
    let mut pods = running(merged(deployment("web", 1, cpu(template)), status), &["a"]);
    let container =
        |(number, resources)| json!({"name": format!("c{number}"), "image": "app:1", "resources": resources});
    pods[0]["spec"]["containers"] = containers.iter().enumerate().map(container).collect();
    [&nodes("a b"), &pods, &[on("b", "resident", cpu("6"))][..], others].concat()
}

#[test]
fn injected_sidecars_come_on_top_of_the_template_and_are_judged_too() {
    let requesting = |cpus: &str| json!({"requests": {"cpu": cpus}});
    let fate =
        |template| evictions(&plan("drain a", &admitted_with(template, &[requesting("1"), requesting("2")], &[])));
    assert_eq!((fate("8"), fate("9")), (vec!["web-0 0 placed".to_owned()], vec!["web-0 0 pending".to_owned()]));

    let cluster = admitted_with("1", &[requesting("1"), json!({})], &[quota("team", json!({"requests.cpu": "100"}))]);
    assert_only_hazard(&plan("drain a", &cluster), "pending", "set requests.cpu");
    assert_says(&found("would-be-refused", &cluster)[0]["message"], "set requests.cpu");
}

#[test]
fn requests_that_admission_raised_are_taken_to_be_raised_again() {
    let plan = plan("drain a", &admitted_with("1", &[json!({"requests": {"cpu": "11"}})], &[]));
    assert_only_hazard(&plan, "pending", "less than 11 cpu");
    assert_caveat(&plan, &["raise the requests", "default/web"]);
}

#[test]
fn applying_a_quota_names_the_workloads_that_it_leaves_no_replacement() {
    let stranded =
        |pods: u32| rows(&apply(&[quota("team", json!({"pods": pods}))], &web(json!({}), &[]))["stranded"], &["name"]);
    assert_eq!((stranded(2).len(), stranded(1)), (0, vec!["web".to_owned()]));
}

#[test]
fn a_toleration_that_only_the_running_pods_have_is_no_error() {
    let gpu = tolerating(json!([{"key": "gpu", "operator": "Exists"}]));
    let mut objects = running(deployment("web", 2, gpu), &["a", "a"]);
    let stored = std::mem::replace(&mut objects[2], deployment("web", 2, json!({})));
    let cluster = [objects.clone(), vec![tainted("a", "gpu:NoSchedule")]].concat();
    assert_eq!(rows(&found("runs-nowhere", &cluster), &["severity"]), ["note"]);

    // Here the template had it, and a change takes it away.
    let change = objects.pop().unwrap();
    let plan = apply(&[change], &[objects, vec![stored, tainted("a", "gpu:NoSchedule")]].concat());
    assert_eq!(hazards(&plan), ["pending Deployment web"]);
}
