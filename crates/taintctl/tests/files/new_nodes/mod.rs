//! Autoscalers, declared pools and `--add-nodes`.

mod declared;
mod karpenter;
mod node_groups;

use taintctl_testbed::objects::{apart, budget, daemon_set, deployment, preferring, within};

use super::*;

const ZONE: &str = "topology.kubernetes.io/zone";

/// The nodes `a` and `b`, of 16 CPUs, in the zones `zone-a` and `zone-b` or in none.
fn pair(pool_label: &str, is_zoned: bool) -> Vec<Value> {
    let zone = |name: &str| if is_zoned { json!({ZONE: format!("zone-{name}")}) } else { json!({}) };
    ["a", "b"].map(|name| node(name, merged(json!({pool_label: "general"}), zone(name)))).into()
}

fn karpenters() -> Vec<Value> {
    pair("karpenter.sh/nodepool", false)
}

fn node_pool(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

fn template(spec: Value) -> Value {
    json!({"template": {"spec": spec}})
}

fn requiring(key: &str, operator: &str, value: &str) -> Value {
    template(json!({"requirements": [{"key": key, "operator": operator, "values": [value]}]}))
}

/// Two replicas that each fill most of a node.
fn web(spec: Value) -> Vec<Value> {
    running(deployment("web", 2, merged(cpu("10"), spec)), &["a", "b"])
}

/// A full cluster with one NodePool.
fn full(pool: Value) -> Vec<Value> {
    [karpenters(), web(json!({})), vec![node_pool("general", pool)]].concat()
}

fn drain(flags: &str, cluster: &[Value]) -> Value {
    ask(&format!("plan drain a --ignore-daemonsets {flags}"), cluster).json()
}

fn fates(plan: &Value) -> Vec<String> {
    rows(&plan["evictions"], &["replacement"])
}

#[track_caller]
fn assert_grows(plan: &Value, pool: &str) {
    assert_eq!((&plan["hazards"], relied_on(plan)), (&json!([]), vec![format!("autoscaler {pool}")]));
}

#[track_caller]
fn assert_pending(plan: &Value, words: &str) {
    let found = rows(&plan["hazards"], &["reason", "message"]);
    assert!(found.iter().any(|it| it.starts_with("pending") && it.contains(words)), "no {words:?} in {found:?}");
}

#[test]
fn a_replacement_waits_for_a_new_node_as_long_as_that_takes() {
    let cluster = [full(json!({})), running(daemon_set("agent", cpu("1")), &["a", "b"])].concat();
    let plan = drain("--assume-node-start 70s", &cluster);
    assert_grows(&plan, "general");
    assert_eq!(evictions(&plan), ["web-0 0 new-node"]);
    assert_eq!(rows(&plan["workloads"], &["name", "leastReady", "leastForSeconds", "readyAfter"]), ["web 1 80 2"]);
    assert_eq!((&plan["newPods"], &plan["assumed"]["nodeStartSeconds"]), (&json!([]), &json!(70.0)));
    for change in ["taint nodes a k:NoExecute", "fail a"] {
        let plan = ask(&format!("plan {change}"), &cluster).json();
        assert_grows(&plan, "general");
        assert_eq!(plan["newPods"], json!([]));
    }
}

#[test]
fn a_budget_makes_the_drain_wait_for_each_new_node() {
    let cluster = [full(json!({})), vec![budget("web", json!({"maxUnavailable": 1}))]].concat();
    let plan = ask("plan drain a b --safe", &cluster).json();
    assert_eq!(evictions(&plan), ["web-0 0 new-node", "web-1 130 new-node"]);
    assert_eq!((&plan["safe"], &plan["totalSeconds"]), (&json!(true), &json!(260)));
    assert_eq!(hazards(&ask("plan drain a b --safe --timeout 1m", &cluster).json()), ["timeout Node b"]);
}

fn with_volume_in_zone_a() -> Vec<Value> {
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["zone-a"]}]});
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"},
        "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"volumeName": "disk"}, "status": {"phase": "Bound"}});
    let spec = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    [running(deployment("db", 1, spec), &["a"]), vec![volume, claim]].concat()
}

#[test]
fn a_new_node_has_to_pass_the_schedulers_filters() {
    let plan = |pods: &[Value], pool| {
        drain("", &[&pair("karpenter.sh/nodepool", true), pods, &[node_pool("general", pool)]].concat())
    };
    for (pods, words) in [(with_volume_in_zone_a(), "volume disk"), (web(apart("web", ZONE)), "anti-affinity")] {
        assert_grows(&plan(&pods, json!({})), "general");
        assert_pending(&plan(&pods, requiring(ZONE, "In", "zone-b")), words);
    }
    assert_grows(&plan(&web(apart("web", ZONE)), requiring(ZONE, "In", "zone-c")), "general");

    // The old pod holds its zone until it is gone, and the pool is asked again then.
    let cluster = [pair("karpenter.sh/nodepool", true), web(apart("web", ZONE)), vec![node_pool("general", json!({}))]];
    assert_grows(&drain("--assume-node-start 0", &cluster.concat()), "general");
}

#[test]
fn a_pod_that_waits_already_is_none_of_the_changes_doing() {
    let small = running(deployment("small", 2, merged(cpu("1"), preferring("a"))), &["a", "a"]);
    let waiting = vec![pod("waiting", cpu("15500m")), node_pool("general", json!({}))];
    let pods = [small, vec![on("b", "filler", cpu("8")), budget("small", json!({"maxUnavailable": 1}))], waiting];
    let cluster = [karpenters(), pods.concat()].concat();
    // The second replacement is made when the waiting pod's node is there.
    let plan = drain("--assume-start 5m", &cluster);
    assert_eq!(evictions(&plan), ["small-0 0 placed", "small-1 300 placed"]);
    assert_eq!((&plan["reliesOn"], &plan["newPods"]), (&json!([]), &json!([])));
    let plan = ask("plan cordon a", &cluster).json();
    assert_eq!((&plan["reliesOn"], &plan["newPods"], &plan["totalSeconds"]), (&json!([]), &json!([]), &json!(0)));
}

#[test]
fn a_new_node_is_no_gap_of_the_changes_making() {
    let taints = template(json!({"taints": [{"key": "team", "effect": "NoSchedule"}]}));
    let pods = [web(tolerating(json!([{"key": "team", "operator": "Exists"}]))), vec![daemon_set("agent", json!({}))]];
    let cluster = [karpenters(), pods.concat(), vec![node_pool("general", taints)]].concat();
    let plan = ask("plan taint nodes a k:NoExecute", &cluster).json();
    assert_grows(&plan, "general");
    assert_eq!(gaps(&plan), ["agent a k:NoExecute"]);
}

#[test]
fn a_surge_may_need_a_new_node() {
    let pods = [running(deployment("web", 1, cpu("10")), &["a"]), vec![on("b", "filler", cpu("10"))]].concat();
    let plan = drain("--no-downtime", &[karpenters(), pods, vec![node_pool("general", json!({}))]].concat());
    assert_grows(&plan, "general");
    assert_eq!(evictions(&plan), ["web-0 130 new-node"]);
}

#[test]
fn an_autoscaler_cannot_bring_a_node_for_its_own_last_pod() {
    let own = running(deployment("karpenter", 1, cpu("7")), &["a"]);
    let cluster = [karpenters(), own, vec![on("b", "filler", cpu("10")), node_pool("general", json!({}))]].concat();
    assert_pending(&drain("", &cluster), "Karpenter has no ready pod");
}

#[test]
fn with_rely_on_none_what_needs_others_is_pending() {
    let plan = drain("--rely-on=none", &full(json!({})));
    assert_pending(&plan, "NodePool general could add a node, but --rely-on is none");
    assert_eq!((fates(&plan), relied_on(&plan)), (vec!["pending".to_owned()], vec![]));

    let cluster =
        [nodes("a b"), running(deployment("web", 2, json!({"schedulerName": "volcano"})), &["a", "b"])].concat();
    assert_eq!(relied_on(&drain("", &cluster)), ["scheduler volcano"]);
    let plan = drain("--rely-on=none", &cluster);
    assert_pending(&plan, "scheduler volcano");
    assert_eq!(plan["reliesOn"], json!([]));
}

#[test]
fn added_nodes_are_empty_copies_with_their_agents() {
    let cordoned =
        merged(tainted("b", "node.kubernetes.io/disk-pressure:NoSchedule"), json!({"spec": {"unschedulable": true}}));
    let spread_out =
        running(deployment("web", 2, merged(cpu("5"), apart("web", "kubernetes.io/hostname"))), &["a", "a"]);
    let cluster =
        |agent| [nodes("a"), vec![cordoned.clone(), daemon_set("agent", cpu(agent))], spread_out.clone()].concat();
    assert_eq!(fates(&drain("--add-nodes b=1", &cluster("1"))), ["placed", "pending"]);
    assert_eq!(fates(&drain("--add-nodes b=1 --add-nodes b=1", &cluster("1"))), ["placed", "placed"]);
    assert_eq!(fates(&drain("--add-nodes b=2", &cluster("12"))), ["pending", "pending"]);

    let plan = ask("plan drain -l pool=a --add-nodes a=2", &cluster("1")).json();
    assert_eq!(
        (&plan["nodes"], &plan["newPods"], fates(&plan)),
        (&json!(["a"]), &json!([]), vec!["placed".to_owned(); 2])
    );
    ask("plan drain a --add-nodes c=1", &cluster("1")).ended(2, &["no node c"]);
    ask("plan drain a --add-nodes b", &cluster("1")).ended(2, &["worker-1=2"]);
}

fn gaps(plan: &Value) -> Vec<String> {
    rows(&plan["daemonSetGaps"], &["name", "nodes", "taints"])
}

#[test]
fn evicted_pods_that_ask_to_stay_are_named() {
    for (key, value, is_named) in [
        ("karpenter.sh/do-not-disrupt", "true", true),
        ("karpenter.sh/do-not-disrupt", "2h", true),
        ("karpenter.sh/do-not-disrupt", "false", false),
        ("karpenter.sh/do-not-evict", "true", true),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false", true),
        ("cluster-autoscaler.kubernetes.io/safe-to-evict", "true", false),
    ] {
        let marked = json!({"spec": {"template": {"metadata": {"annotations": {key: value}}}}});
        let plan =
            drain("", &[nodes("a b"), running(merged(deployment("web", 2, json!({})), marked), &["a", "b"])].concat());
        let caveats = plain(&plan["caveats"]);
        assert_eq!(caveats.contains(key) && caveats.contains(": default/web-0"), is_named, "{caveats}");
        assert_eq!(plan["safe"], true);
    }
}

#[test]
fn check_can_ask_which_pool_brings_a_node() {
    use taintctl_core::kube::autoscaler::Pools;
    use taintctl_core::state::Cluster;

    let pool_for = |spec: Value, pool: Value| {
        let waiting = merged(pod("waiting", merged(cpu("10"), spec)), json!({"metadata": {"labels": {"app": "web"}}}));
        let objects = [pair("karpenter.sh/nodepool", true), web(json!({})), vec![waiting, node_pool("general", pool)]];
        let mut reader = taintctl_manifest::Reader::new("default");
        reader.read_stream("cluster", json!(objects.concat()).to_string().as_bytes());
        let cluster = Cluster::new(reader.take().unwrap());
        let pools = Pools::of(&cluster, taintctl_manifest::parse_time(NOW).unwrap());
        let waiting = cluster.find_pod("default", "waiting").unwrap();
        pools.bringing_node_for(&cluster, waiting).ok().map(|(pool, _)| pool.to_string())
    };
    assert_eq!(pool_for(apart("web", "kubernetes.io/hostname"), json!({})).as_deref(), Some("NodePool general"));
    assert_eq!(pool_for(apart("web", ZONE), json!({})), None);
    assert_eq!(pool_for(json!({}), json!({"limits": {"cpu": 32}})), None);
}
