//! `why`, and what `explain` leads with.

use taintctl_testbed::objects::{budget, deployment, quota};

use super::*;

fn cordoned(name: &str, labels: Value) -> Value {
    merged(node(name, labels), json!({"spec": {"unschedulable": true}}))
}

/// A Deployment with a pod on each of these nodes, where "" is none.
fn web(spec: Value, on: &[&str]) -> Vec<Value> {
    let mut objects = running(deployment("web", on.len() as u32, spec), on);
    for pod in objects.iter_mut().filter(|it| it["spec"]["nodeName"] == "") {
        pod["spec"].as_object_mut().unwrap().remove("nodeName");
        pod["status"] = json!({"phase": "Pending"});
    }
    objects
}

fn stuck(cluster: &[Value]) -> Value {
    ask("why", cluster).ended(0, &[]).json()["stuck"].take()
}

fn chain(stuck: &Value) -> String {
    rows(&stuck["chain"], &["name"]).join(" ")
}

fn commands(stuck: &Value) -> Vec<String> {
    stuck["remedies"].as_array().unwrap().iter().filter_map(|it| it["command"].as_str().map(str::to_owned)).collect()
}

fn one_at_a_time() -> Vec<Value> {
    vec![budget("web", json!({"maxUnavailable": 1}))]
}

#[test]
fn what_will_pass_by_itself_is_not_stuck() {
    let cluster =
        [vec![cordoned("a", json!({}))], nodes("b"), web(json!({}), &["a", "a", ""]), one_at_a_time()].concat();
    assert_eq!(stuck(&cluster), json!([]));
}

#[test]
fn a_node_waits_for_a_budget_that_waits_for_a_pod_whose_only_node_is_cordoned() {
    let labels = json!({"web": "yes"});
    let nodes = vec![node("a", json!({})), cordoned("b", labels.clone()), cordoned("c", labels.clone())];
    let spec = merged(cpu("9"), json!({"nodeSelector": labels}));
    let mut objects = web(spec, &["c", ""]);
    let cluster = [nodes.clone(), objects.clone(), one_at_a_time()].concat();
    let found = stuck(&cluster);
    assert_eq!([&found[0], &found[1]].map(chain), ["c web web-1 b", "web-1 b"]);
    assert_eq!(commands(&found[0])[0], "taintctl uncordon b");
    assert_eq!(commands(&found[0]).last().unwrap(), "taintctl uncordon c");

    // A change that would not help is not offered.
    objects.push(pod("hog", merged(cpu("9"), json!({"nodeName": "b"}))));
    let found = stuck(&[nodes, objects, one_at_a_time()].concat());
    assert!(!commands(&found[0]).contains(&"taintctl uncordon b".to_owned()));
}

#[test]
fn a_drain_that_keeps_out_the_pod_that_it_waits_for_is_a_circle() {
    let found = stuck(&[vec![cordoned("a", json!({}))], web(json!({}), &["a", ""]), one_at_a_time()].concat());
    assert_eq!(chain(&found[0]), "a web web-1");
    assert_says(&found[0]["chain"][2]["message"], "a circle, back to Node a");
    assert_says(&found[0]["remedies"][0]["message"], "add 1 node like a");
}

#[test]
fn a_budget_that_allows_nothing_yields_to_a_surge() {
    let strict = vec![budget("web", json!({"minAvailable": 1}))];
    let found = stuck(&[vec![cordoned("a", json!({}))], nodes("b"), web(json!({}), &["a"]), strict].concat());
    assert_eq!(chain(&found[0]), "a web");
    assert_eq!(commands(&found[0])[0], "taintctl drain a --ignore-daemonsets --surge");
    assert_says(&found[0]["remedies"][1]["command"], r#""maxUnavailable":1"#);
}

#[test]
fn a_taint_is_the_cause_though_more_nodes_are_of_the_wrong_pool() {
    let taint = json!({"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}});
    let nodes = [nodes("a b c"), vec![merged(node("gpu", json!({"gpu": "yes"})), taint)]].concat();
    let cluster = [nodes, web(json!({"nodeSelector": {"gpu": "yes"}}), &[""])].concat();
    let found = stuck(&cluster);
    assert_eq!(
        (chain(&found[0]), commands(&found[0])),
        ("web-0 gpu".into(), vec!["taintctl taint nodes gpu repair:NoSchedule-".to_owned()])
    );
}

#[test]
fn a_terminating_pod_waits_for_its_finalizer_or_its_kubelet() {
    let deleted = |name, node, finalizers: Value| {
        let metadata = json!({"deletionTimestamp": "2020-01-01T00:00:00Z", "finalizers": finalizers});
        merged(pod(name, json!({"nodeName": node})), json!({"metadata": metadata}))
    };
    let silent =
        merged(node("b", json!({})), json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));
    let pods = vec![silent, deleted("held", "a", json!(["example.com/hold"])), deleted("lost", "b", json!([]))];
    let found = stuck(&[nodes("a"), pods].concat());
    assert_eq!([&found[0], &found[1], &found[2]].map(chain), ["b", "held", "lost b"]);
    assert_says(&found[1]["remedies"][0]["command"], "kubectl patch pod held");
    assert_says(&found[2]["remedies"][0]["command"], "out-of-service");
}

#[test]
fn a_workload_whose_next_pod_is_refused_has_stalled() {
    let objects = running(deployment("web", 2, json!({})), &["a"]);
    let found = stuck(&[nodes("a"), objects, vec![quota("small", json!({"pods": "1"}))]].concat());
    assert_eq!(rows(&found, &["kind", "name"]), ["Deployment web"]);
    assert_says(&found[0]["chain"][0]["message"], "ResourceQuota small");
}

#[test]
fn a_budget_explains_its_sum_and_the_nodes_that_it_holds() {
    let answer =
        ask("explain pdb/web", &[nodes("a b"), web(json!({}), &["a", "a", "b"]), one_at_a_time()].concat()).json();
    let sum = ["expectedPods", "desiredHealthy", "currentHealthy", "disruptionsAllowed"];
    assert_eq!((rows(&json!([answer]), &sum), &answer["holds"]), (vec!["3 2 3 1".to_owned()], &json!(["a"])));
}

#[test]
fn a_full_pool_gets_as_many_nodes_as_its_pods_need_and_no_other_pool_is_opened() {
    let taint = json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}});
    let found =
        stuck(&[nodes("a"), vec![merged(node("gpu", json!({})), taint)], web(cpu("9"), &["a", "", "", ""])].concat());
    let remedies = Vec::from_iter((0..3).flat_map(|place| rows(&found[place]["remedies"], &["message"])));
    assert_eq!(remedies, ["add 1 node like a", "add 2 nodes like a", "add 3 nodes like a"]);
}

#[test]
fn a_budget_is_not_relaxed_into_an_outage_and_a_lack_of_room_is_no_circle() {
    let hog = pod("hog", merged(cpu("15"), json!({"nodeName": "b"})));
    let found =
        stuck(&[vec![cordoned("a", json!({})), hog], nodes("b"), web(cpu("4"), &["a", "a"]), one_at_a_time()].concat());
    assert_eq!((chain(&found[0]), commands(&found[0])), ("a web web-0".into(), vec!["taintctl uncordon a".to_owned()]));
    assert_says(&found[0]["chain"][2]["message"], "less than 4 cpu is free");
}

#[test]
fn a_first_rollout_whose_pods_never_run_has_stalled() {
    let mut objects = web(json!({}), &["a"]);
    let old = json!({"metadata": {"creationTimestamp": "2020-01-01T00:00:00Z"}, "status": {"phase": "Pending"}});
    objects[0] = merged(objects[0].take(), old);
    assert_eq!(rows(&stuck(&[nodes("a"), objects].concat()), &["kind"]), ["Deployment", "Pod"]);
}

#[test]
fn the_command_for_a_surge_has_the_flags_that_the_drain_needs() {
    let spec = json!({"volumes": [{"name": "cache", "emptyDir": {}}]});
    let strict = vec![budget("web", json!({"minAvailable": 1}))];
    let found = stuck(&[vec![cordoned("a", json!({}))], nodes("b"), web(spec, &["a"]), strict].concat());
    assert_eq!(commands(&found[0])[0], "taintctl drain a --ignore-daemonsets --surge --delete-emptydir-data");
}

#[test]
fn a_budget_that_selects_only_some_replicas_blames_its_selector() {
    let mut pods = web(json!({}), &["b", "a", "b"]);
    pods[0]["metadata"]["labels"]["role"] = json!("primary");
    let followers = json!({"matchExpressions": [{"key": "role", "operator": "DoesNotExist"}]});
    let budget = budget("web", json!({"maxUnavailable": 1, "selector": followers}));
    let stuck = stuck(&[vec![cordoned("a", json!({})), budget], nodes("b"), pods].concat());
    assert_eq!(chain(&stuck[0]), "a web");
    assert_says(&stuck[0]["chain"][1]["message"], "its selector does not match pod web-0");
}
