//! Autoscalers' objects on a real API server. The test adds the node, as the autoscaler would.

use super::*;

const NODE_POOLS: &str = "/apis/karpenter.sh/v1/nodepools";

fn install_node_pool(plane: &ControlPlane) {
    install_kind(plane, "karpenter.sh/v1", "NodePool", "Cluster");
    let pool = json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "general"},
        "spec": {"limits": {"cpu": "32"}},
        "status": {"conditions": [{"type": "Ready", "status": "True"}], "resources": {"cpu": "16"}},
    });
    plane.api.call("POST", NODE_POOLS, Some(&pool)).unwrap();
}

fn config_map(name: &str, status: &str) -> Value {
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"status": status}});
    within("kube-system", map)
}

#[test]
fn autoscalers_count_live_and_in_snapshots_unless_rbac_hides_them() {
    let (plane, _kubelets) = cluster("", "", &[], Pace::default());
    plane.api.plant(&node("a", json!({"karpenter.sh/nodepool": "general"})));
    let large = json!({"containers": [{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "10"}}}]});
    deploy(&plane, &deployment("web", 1, large.clone()), 1);
    plane.api.plant(&node("b", json!({"eks.amazonaws.com/nodegroup": "workers"})));
    deploy(&plane, &deployment("db", 1, large), 1);
    install_node_pool(&plane);
    let status = format!(
        "Cluster-autoscaler status at {} +0000 UTC:\nCluster-wide:\n  Health: Healthy (ready=2)\n\nNodeGroups:\n  \
         Name: eks-workers-1a2b\n  Health: Healthy (ready=1 cloudProviderTarget=1 (minSize=1, maxSize=2))\n",
        jiff::Timestamp::now().strftime("%F %T")
    );
    plane.api.create(&config_map("cluster-autoscaler-status", &status));
    plane.api.create(&config_map("settings", "hunter2"));

    let asked = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&asked);
    let proxy = Proxy::start(&plane, move |request| {
        noted.lock().unwrap().push(request.path.clone());
        Fault::None
    });
    let live =
        run(taintctl("plan drain a b -o json").env("KUBECONFIG", proxy.reroute(plane.kubeconfig("admin"))), b"").json();
    assert_eq!(rows(&live["evictions"], &["replacement"]), ["new-node"; 2]);
    assert_eq!(rows(&live["reliesOn"], &["what", "name"]), ["autoscaler general", "autoscaler workers"]);
    let mut asked = asked.lock().unwrap().clone();
    asked.retain(|path| {
        path == "/apis" || ["configmaps", "provisioners", "eksctl", "keda"].iter().any(|it| path.contains(it))
    });
    assert_eq!(asked, ["/apis", "/api/v1/configmaps?fieldSelector=metadata.name%3Dcluster-autoscaler-status"]);

    let saved = act(&plane, "snapshot").ended(0, &[]).stdout.clone();
    assert!(!saved.contains("hunter2"));
    assert_eq!(run(&mut taintctl("plan drain a b -o json -f -"), saved.as_bytes()).json(), live);

    let core = ["nodes", "pods", "namespaces", "limitranges"];
    let rules = json!([
        {"apiGroups": [""], "resources": core, "verbs": ["list"]},
        {"apiGroups": ["apps", "policy"], "resources": ["*"], "verbs": ["list"]},
    ]);
    grant("alice", rules).iter().for_each(|it| _ = plane.api.create(it));
    let hidden =
        wait_for("the grant", || Some(ask_as(&plane, "alice", "plan drain a -o json")).filter(|it| it.code == 0));
    assert_eq!(rows(&hidden.json()["hazards"], &["reason", "name"]), ["pending web"]);
    for name in ["nodepools", "kube-system/cluster-autoscaler-status"] {
        assert!(plain(&hidden.json()["caveats"]).contains(name), "{}", hidden.stdout);
    }

    for verb in ["drain a", "taint nodes a k:NoExecute"] {
        act(&plane, &format!("{verb} --safe --rely-on=none"))
            .ended(1, &["--safe refuses", "1 new pod would not start"]);
    }
    assert_eq!(node_of(&plane, "a")["spec"], json!({}));
    let drain = Running::start(&plane, "drain", "drain a --safe --wait-ready");
    drain.says("evicted");
    plane.api.plant(&node("new", json!({"karpenter.sh/nodepool": "general"})));
    drain.outcome().ended(0, &["Karpenter grows NodePool general", "node/a drained"]);
    assert_eq!(pods_on(&plane, "new").len(), 1);
}
