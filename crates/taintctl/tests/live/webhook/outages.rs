//! The cluster without its webhook.

use super::*;

#[test]
fn a_cluster_starts_cold_while_the_webhook_is_dead() {
    let site = Site::new("webhook.exemptNamespaces={storage}");
    let (plane, api) = (&site.plane, &site.plane.api);
    api.create(&namespace("storage"));
    let old = within("guests", pod("old", wildcard()));
    site.lands(&old);
    plane.kill("webhook");

    let starting = json!({"spec": {"taints": [{"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}]}});
    api.plant(&merged(node("new", json!({})), starting));
    api.patch(
        "/api/v1/nodes/new/status",
        &json!({"metadata": {"labels": {"rack": "4"}}, "status": {"capacity": {"cpu": "8"}}}),
    );
    site.apply(&within("guests", daemon_set("network", wildcard()))).ended(0, &[]);
    wait_until("the network agent", || site.homes("network") == ["blue-1", "new", "plain", "red-1"]);
    kubectl(plane, "taint node new node.cilium.io/agent-not-ready-").ended(0, &[]);

    for namespace in ["kube-system", "taintctl", "storage"] {
        site.lands(&within(namespace, pod("vital", wildcard())));
    }
    let patient = json!({"tolerations": [{"key": "repair", "operator": "Exists", "effect": "NoExecute"}]});
    site.lands(&pod("ordinary", json!({})));
    site.lands(&within("red", pod("member", patient)));
    let device =
        json!({"containers": [{"name": "app", "image": "app:1", "resources": {"limits": {"example.com/fpga": "1"}}}]});
    let automatic = json!({"tolerations": [{"key": "example.com/fpga", "operator": "Exists", "effect": "NoSchedule"}]});
    site.apply(&pod("device", merged(device, automatic.clone()))).ended(0, &[]);
    kubectl(plane, "label pod old -n guests edited=yes --as=alice").ended(0, &[]);
    let mirror = json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}, "spec": wildcard()});
    let mirror = merged(pod("static", json!({"nodeName": "red-1"})), mirror);
    site.apply_as("system:node:red-1", "create --dry-run=server", &mirror).ended(0, &[]);

    let down = ["failed calling webhook \"pools.taintctl.dev\""];
    let forged = merged(owned("forged", "", "DaemonSet"), json!({"spec": wildcard()}));
    let pinned = pod("pinned", json!({"nodeName": "red-1"}));
    for refused in [pod("a", wildcard()), pod("b", tolerating("red")), pod("c", automatic), pinned, mirror, forged] {
        site.apply(&refused).ended(1, &down);
    }
    let patch = json!([{"op": "add", "path": "/spec/tolerations/-", "value": taint_of("red")}]);
    kubectl(plane, &format!("patch pod ordinary --as=alice --type=json -p={patch}")).ended(1, &down);

    let manual = std::fs::read_to_string(format!("{}/../../docs/pools.md", chart::PATH)).unwrap();
    let removal = manual.lines().find_map(|line| line.strip_prefix("kubectl delete validating")).unwrap();
    kubectl(plane, &format!("delete validating{removal}")).ended(0, &[]);
    wait_until("the way to be free", || site.apply(&pod("a", wildcard())).code == 0);
}

#[test]
fn it_is_ready_once_its_caches_are_and_stays_so_without_the_api_server() {
    let plane = ControlPlane::start(&[]);
    let port = chart::install_with_webhook(&plane, "");
    let mut command = taintctl(&format!("webhook --metrics-addr 127.0.0.1:0 --listen 127.0.0.1:{port}"));
    command.args(["--tls-cert=server.crt", "--tls-key=server.key"]).current_dir(plane.folder());
    let id = plane.adopt("early", command.env("KUBECONFIG", plane.kubeconfig("alice")));
    let webhook = Running { plane: &plane, name: "early".to_owned(), id };
    let allow = |resources: Value| json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["list", "watch"]}]);
    let [role, _] = grant("alice", allow(json!(["nodes", "pods", "namespaces", "daemonsets", "runtimeclasses"])))
        .map(|it| plane.api.create(&it));
    webhook.says("cannot watch dedicatedpools");
    assert_eq!((webhook.get("/readyz").0, webhook.get("/healthz").0), (503, 200));
    wait_until("a refusal", || {
        plane.api.try_create(&pod(&format!("web-{}", plane.api.list(PODS).len()), wildcard())).is_err()
    });

    plane.api.patch(&path_of(&role), &json!({"rules": allow(json!(["*"]))}));
    wait_until("readiness", || webhook.get("/readyz").0 == 200);
    plane.api.create(&pod("web", wildcard()));
    plane.kill("kube-apiserver");
    webhook.measures("taintctl_webhook_view_fresh 0");
    assert_eq!(webhook.get("/readyz").0, 200);
    webhook.signal("TERM");
    webhook.outcome().ended(0, &["stopping"]);
}

#[test]
fn a_webhook_that_has_lost_its_watches_lets_the_scheduler_bind() {
    let site = Site::new("");
    site.plane.api.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/taintctl-webhook");
    // A watch that is open outlives the right to it.
    site.plane.kill("kube-apiserver");
    site.plane.start_api_server();
    assert_eq!(site.lands(&within("red", pod("member", json!({})))), "red-1");
    let to_red = merged(tolerating("red"), json!({"nodeSelector": {"pool": "red"}}));
    assert_eq!(site.lands(&within("guests", pod("guest", to_red))), "red-1");
    site.apply(&pod("web", wildcard())).ended(1, &["is closed"]);
}
